"""A lock between processes, on any nodes that share a disk, which a killed holder does not keep."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

LEASE_SECONDS = 60.0
HEARTBEAT_SECONDS = 2.0
# Lustre without its flock option, NFS without its lock daemon, and some FUSE mounts.
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def lock(path: Path, timeout: float = -1) -> Iterator[None]:
    """Raises `filelock.Timeout` if a living holder keeps it for `timeout` seconds. A negative timeout waits for ever.

    Forked children do not inherit it. Without flock, a holder that died on another node takes a minute to notice.
    """
    held: BaseFileLock = FileLock(path, fallback_to_soft=False)
    try:
        held.acquire(timeout=timeout)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        held = _lease(path.with_name(f"{path.name}.lease"), timeout)
    try:
        yield
    finally:
        held.release()


def _lease(path: Path, timeout: float) -> SoftFileLease:
    """filelock's own fallback cannot tell that a process on another node is dead. A lease can, by its heartbeat."""
    lease = SoftFileLease(path, lease_duration=LEASE_SECONDS, heartbeat_interval=HEARTBEAT_SECONDS)
    first_beat = _last_beat(path)
    while True:
        try:
            lease.acquire(timeout=timeout)
            return lease
        except Timeout:
            if _last_beat(path) != first_beat:
                raise
            timeout = HEARTBEAT_SECONDS  # No sign of life yet: wait for one, or for the lease to run out.


def _last_beat(path: Path) -> int | None:
    try:
        with path.open("rb") as file:  # Opening makes NFS ask the server, where `stat` may answer from a cache.
            return os.fstat(file.fileno()).st_mtime_ns
    except FileNotFoundError:
        return None
