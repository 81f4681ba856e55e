"""Gets a data set that `data_dir` lacks into the cache, from the first of its sources that works."""

import logging
from collections.abc import Sequence
from pathlib import Path

from seqdraw.data.disk.cache import building
from seqdraw.data.disk.hosts import HubFiles, Link, hub_is_offline
from seqdraw.data.disk.purpose import current_purpose
from seqdraw.data.disk.retries import HostError
from seqdraw.errors import UserError

log = logging.getLogger(__name__)
# In GB. A dry run starts no large download, and only fetch=true a huge one.
_LARGE, _HUGE = 1, 10


def download(missing: UserError, gigabytes: float, sources: Sequence[Link | HubFiles], cache_dir: Path) -> Path:
    """The folder with a source's files. `missing` says that the user has no copy, and where one would go."""

    def found() -> Path | None:
        for source in sources:
            if folder := source.found(cache_dir):
                return folder
        return None

    if folder := found():
        return folder
    if obstacle := _obstacle(gigabytes):
        raise UserError(f"{missing} {obstacle}")
    log.info("%s Or wait: its %g GB are now downloaded into %s.", missing, gigabytes, cache_dir / "downloads")
    failures = []
    with building(sources[0].folder(cache_dir), "cache_dir"):
        if folder := found():  # Another process held the lock.
            return folder
        for source in sources:
            try:
                source.get(cache_dir)
                return source.folder(cache_dir)
            except HostError as error:
                failures.append(f"From {source}: {error}.")
                if source is not sources[-1]:
                    log.info("%s Trying the next source.", failures[-1])
    raise UserError(
        f"{missing} Downloading it failed too. {' '.join(failures)} The next try keeps the files that are whole. "
        "If this machine has no internet, run the command with fetch=true on one that shares its cache_dir."
    )


def _obstacle(gigabytes: float) -> str | None:
    if gigabytes >= _HUGE and current_purpose() != "fetch":
        return (
            f"Or download its {gigabytes:g} GB: run this command with fetch=true and no dry_run. "
            f"That needs {2 * gigabytes:g} GB in cache_dir."
        )
    if gigabytes >= _LARGE and current_purpose() == "dry_run":
        return f"A dry run does not download its {gigabytes:g} GB: the run itself does, and so does fetch=true."
    if gigabytes >= _LARGE and hub_is_offline():
        return (
            f"HF_HUB_OFFLINE is set, so its {gigabytes:g} GB are not downloaded. "
            "Run this command with fetch=true, without that variable, on a machine with internet."
        )
    return None
