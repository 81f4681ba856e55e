import errno
import fcntl
import os
import signal
import subprocess
import sys
import time

import pytest
from filelock import FileLock, Timeout

from seqdraw import locks
from seqdraw.locks import lock

HOLDER = """
import errno, fcntl, os, socket, sys, time
from pathlib import Path
path, kind = Path(sys.argv[1]), sys.argv[2]
if kind == "remote":
    def refuse(*_):
        raise OSError(errno.ENOSYS, "no flock")
    fcntl.flock, socket.gethostname = refuse, lambda: "another-node"
from seqdraw import locks
locks.LEASE_SECONDS, locks.HEARTBEAT_SECONDS = float(sys.argv[3]), 0.05
with locks.lock(path):
    if kind == "forking" and os.fork() == 0:
        print("held", flush=True)
    elif kind != "forking":
        print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def hold(tmp_path):
    holders = []

    def start(kind):
        command = [sys.executable, "-c", HOLDER, tmp_path / "lock", kind, str(locks.LEASE_SECONDS)]
        holders.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        assert holders[-1].stdout.readline() == "held\n"
        return holders[-1]

    yield start
    for holder in holders:
        holder.communicate()


def without_flock(monkeypatch, number=errno.ENOSYS):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.05)


def test_it_excludes_and_is_excluded_by_a_plain_flock(tmp_path):
    with lock(tmp_path / "lock"), pytest.raises(Timeout):
        FileLock(tmp_path / "lock").acquire(timeout=0)
    with FileLock(tmp_path / "lock"), pytest.raises(Timeout), lock(tmp_path / "lock", timeout=0):
        pass


def test_a_forked_worker_does_not_keep_a_killed_holders_lock(tmp_path, hold):
    holder = hold("forking")
    with pytest.raises(Timeout), lock(tmp_path / "lock", timeout=0):
        pass
    holder.kill()
    holder.wait()
    with lock(tmp_path / "lock", timeout=0):
        assert holder.returncode == -signal.SIGKILL


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_a_living_holder_on_another_node_keeps_the_lock(tmp_path, hold, monkeypatch, number):
    without_flock(monkeypatch, number)
    hold("remote")
    began = time.monotonic()
    with pytest.raises(Timeout), lock(tmp_path / "lock", timeout=0):
        pass
    assert time.monotonic() - began < locks.LEASE_SECONDS / 2


def test_without_flock_a_dead_holder_on_another_node_loses_the_lock(tmp_path, hold, monkeypatch):
    without_flock(monkeypatch)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)
    holder = hold("remote")
    holder.kill()
    holder.wait()
    lease = tmp_path / "lock.lease"
    assert "another-node" in lease.read_text()
    with lock(tmp_path / "lock", timeout=0):
        assert "another-node" not in lease.read_text()
    assert not lease.exists()
