"""Against servers that the tests start."""

import errno
import hashlib
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from email.utils import formatdate
from unittest.mock import Mock

import numpy as np
import pytest
from huggingface_hub import constants

from seqdraw.cli.console import start_logging
from seqdraw.data.disk import hosts, progress
from seqdraw.data.disk.downloads import download
from seqdraw.data.disk.hosts import HubFiles, Link
from seqdraw.data.disk.purpose import reading_for
from seqdraw.data.readers import read_cifar100
from seqdraw.errors import UserError
from tests.data import trees
from tests.data.host import Host, hub_path
from tests.data.test_cifar100 import write as cifar_tree
from tests.running import wait_for

CONTENT = np.random.default_rng(0).bytes(100_000)
MD5 = hashlib.md5(CONTENT).hexdigest()
MISSING = UserError("Found none.")
SHARDS = HubFiles("maker/set", "a" * 40, {"data/one.bin": (), "data/two.bin": ()})


@pytest.fixture
def host(host):
    host.files = dict.fromkeys(["/first", "/second", *(hub_path(SHARDS, file) for file in SHARDS.files)], CONTENT)
    return host


def from_links(host, cache, gigabytes=0.1):
    links = [Link(f"{host.url}/{name}", "file", MD5) for name in ("first", "second")]
    return (download(MISSING, gigabytes, links, cache) / "file").read_bytes()


ONE = hub_path(SHARDS, "data/one.bin")


def from_hub(cache):
    return [file.read_bytes() for file in download(MISSING, 0.1, [SHARDS], cache).iterdir()]


@pytest.mark.parametrize(
    ("faults", "first", "second"),
    [
        ([], 1, 0),
        ([429], 2, 0),
        ([503, "cut", 502], 4, 0),
        (["cut"] * 9, 4, 1),
        (["cut", 403], 2, 1),
        (["page"], 1, 1),
        ([403], 1, 1),
        (["flip"], 1, 1),
        (["short"], 1, 1),
        ([(429, {"Retry-After": 3600})], 1, 1),
    ],
)
def test_a_fault_that_may_pass_is_tried_again_and_then_the_next_source(host, cache, faults, first, second):
    host.faults["/first"] = list(faults)
    assert from_links(host, cache) == from_links(host, cache) == CONTENT
    assert (len(host.starts("/first")), len(host.starts("/second"))) == (first, second)
    assert not list(cache.rglob("*.partial"))


def test_a_host_that_never_answers_is_asked_once_and_one_that_stalls_again(host, cache, monkeypatch):
    monkeypatch.setattr(hosts, "SILENT_SECONDS", 1)
    host.faults |= {"/first": ["silence"], "/second": ["stall"]}
    assert from_links(host, cache) == CONTENT
    assert len(host.starts("/first")) == 1 and len(host.starts("/second")) >= 2


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("where", ["link", "hub's HEAD", "hub's GET"])
def test_a_busy_host_is_given_the_time_that_it_asks_for(host, cache, waits, status, where):
    faults = {"link": host.faults["/first"], "hub's HEAD": host.head_faults[ONE], "hub's GET": host.faults[ONE]}
    faults[where].append((status, {"Retry-After": 40}))
    assert from_links(host, cache) == CONTENT and from_hub(cache) == [CONTENT] * 2
    assert waits in ([40], [41]) and not host.starts("/second")  # The hub's client adds a second.


def test_the_hubs_own_rate_limit_and_a_date_are_waited_for_too(host, cache, waits):
    later = formatdate(time.time() + 300, usegmt=True)
    host.head_faults[ONE] = [(429, {"RateLimit": '"resolvers";r=0;t=55'}), (503, {"Retry-After": later})]
    assert from_hub(cache) == [CONTENT] * 2
    assert waits[0] == 55 and 200 < waits[1] <= 300


def test_a_stale_token_does_not_stand_in_the_way_of_a_public_file(host, cache, monkeypatch):
    host.stale_token = "hf_stale"
    monkeypatch.setenv("HF_TOKEN", "hf_stale")
    assert from_hub(cache) == [CONTENT] * 2
    assert {login for *_, login in host.requests} == {None}


@pytest.mark.parametrize("fault", ["cut", "short", "splice", "page"])
def test_a_file_of_the_wrong_size_is_never_kept_though_no_checksum_is_stated(host, cache, fault):
    host.states_checksums = False
    host.faults[ONE] = [fault] * 99
    with pytest.raises(UserError, match="From maker/set on Hugging Face: the transfer broke"):
        from_hub(cache)
    assert not list(cache.rglob("one.bin"))
    host.faults[ONE] = [fault]
    assert from_hub(cache) == [CONTENT] * 2


def test_a_file_that_could_not_be_checked_is_not_downloaded(host, cache):
    host.head_faults[ONE] = [(302, {"X-Repo-Commit": SHARDS.commit, "X-Linked-Etag": "1", "Location": "/first"})]
    with pytest.raises(UserError, match="neither a size nor a checksum"):
        from_hub(cache)


def test_each_sources_failure_is_named_and_nothing_is_left(host, cache):
    host.faults |= {"/first": ["cut", 404], "/second": [403]}
    with pytest.raises(UserError, match=r"Found none\. Downloading it failed too\. From 127.* 404 .* 403 .*fetch=true"):
        from_links(host, cache)
    assert not [file for file in cache.rglob("*") if file.suffix != ".lock" and file.name != "downloads"]


def test_a_full_disk_is_not_blamed_on_the_host(host, cache, monkeypatch):
    monkeypatch.setattr(shutil, "move", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(UserError, match=r"^Cannot write .*No space left.*cache_dir"):
        from_links(host, cache)
    assert len(host.requests) == 1


def test_whoever_may_read_a_new_file_may_read_a_download(host, cache):
    from_links(host, cache)
    (cache / "new").touch()
    assert (cache / "downloads" / MD5 / "file").stat().st_mode == (cache / "new").stat().st_mode


def test_after_a_kill_one_of_the_waiting_jobs_downloads_for_all(host, cache):
    host.faults["/first"] = ["stall"]
    code = "import pathlib, sys; from seqdraw.data.disk.downloads import Link, download"
    code += "; download('', 0.1, [Link(*sys.argv[1:4])], pathlib.Path(sys.argv[4]))"
    link = (f"{host.url}/first", "first", MD5)
    with subprocess.Popen([sys.executable, "-c", code, *link, cache]) as holder, ThreadPoolExecutor(3) as pool:
        try:
            wait_for(lambda: any(file.stat().st_size for file in cache.glob("downloads/*.partial/*")), 60)
            waiting = [pool.submit(download, MISSING, 0.1, [Link(*link)], cache) for _ in range(3)]
        finally:
            holder.kill()
    assert [(job.result() / "first").read_bytes() for job in waiting] == [CONTENT] * 3
    assert len(host.starts("/first")) == 2 and not list(cache.rglob("*.partial"))


def test_a_download_tells_a_log_file_its_progress(host, cache, monkeypatch, capsys):
    start_logging()
    monkeypatch.setattr(progress, "NEWS_SECONDS", -1)
    from_links(host, cache)
    assert "download:  66% 65.5k/100k" in capsys.readouterr().out
    from_hub(cache)
    assert "one.bin: 100% 100k/100k" in capsys.readouterr().out


def test_a_hub_file_is_checked_against_its_pin_or_else_the_hubs_own_hash(host, cache):
    host.faults[hub_path(SHARDS, "data/two.bin")] = ["flip"]
    host.head_faults[hub_path(SHARDS, "data/two.bin")] = [429, 503]
    with pytest.raises(UserError, match="From maker/set on Hugging Face: the file arrived with a wrong checksum"):
        download(MISSING, 0.1, [SHARDS], cache)
    with pytest.raises(UserError, match="wrong checksum"):
        download(MISSING, 0.1, [replace(SHARDS, files={"data/two.bin": ("0" * 64,)})], cache)
    assert [file.read_bytes() for file in download(MISSING, 0.1, [SHARDS], cache).iterdir()] == [CONTENT] * 2
    assert host.starts(hub_path(SHARDS, "data/one.bin")) == [0]


def test_a_gated_data_set_gets_the_steps_and_the_token_stays_with_the_hub(host, cache, monkeypatch):
    host.token = "hf_right"
    with pytest.raises(UserError, match=r"has no login: .*datasets/maker/set and accept.*hf auth login.*HF_TOKEN"):
        download(MISSING, 0.1, [SHARDS], cache)
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(UserError, match=r"refused this machine's login: .*accept the terms") as refusal:
        download(MISSING, 0.1, [SHARDS], cache)
    assert [login for *_, login in host.requests] == [None, None, "Bearer hf_wrong"]
    assert "hf_wrong" not in str(refusal.value)
    monkeypatch.setenv("HF_TOKEN", "hf_right")
    with Host() as host.storage:
        stored = f"/{hashlib.sha256(CONTENT).hexdigest()}"
        host.storage.faults[stored] = ["flip", "cut"]
        with pytest.raises(UserError, match="wrong checksum"):
            download(MISSING, 0.1, [SHARDS], cache)
        assert (download(MISSING, 0.1, [SHARDS], cache) / "one.bin").read_bytes() == CONTENT
    assert {login for *_, login in host.storage.requests} == {None}


def test_the_room_for_the_unpacked_copy_is_checked_before_a_byte_is_kept(host, cache, monkeypatch):
    usage = shutil.disk_usage(cache)
    for needed, get in (
        (400_000, lambda: download(MISSING, 0.1, [SHARDS], cache)),
        (200_000, lambda: from_links(host, cache)),
    ):
        monkeypatch.setattr(shutil, "disk_usage", Mock(return_value=usage._replace(free=needed - 1)))
        with pytest.raises(UserError, match=rf"Downloading and unpacking .* needs {needed / 1e9} GB.*cache_dir"):
            get()
        assert not list(cache.rglob("*.partial"))
        monkeypatch.setattr(shutil, "disk_usage", Mock(return_value=usage._replace(free=needed)))
        assert get()


def test_offline_no_large_download_starts_and_a_small_one_skips_the_hub(host, cache, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match=r"HF_HUB_OFFLINE is set.*fetch=true"):
        from_links(host, cache, gigabytes=1.2)
    assert download(MISSING, 0.1, [SHARDS, Link(f"{host.url}/first", "file", MD5)], cache)
    with reading_for(dry_run=True, fetch=False):
        assert from_links(host, cache, gigabytes=155) == CONTENT
    assert [path for _, path, *_ in host.requests] == ["/first"]


def test_files_in_the_folders_of_downloads_are_used_without_a_request(host, tmp_path, cache):
    """Users have these folders, so their names must stay."""
    tree = cifar_tree(tmp_path / "cifar-100-python", "python")
    trees.archived(tree, cache / "downloads" / "eb9058c3a382ffc7106e4002c42a8d85")
    assert read_cifar100(tmp_path / "a" / "none", cache).fingerprint == read_cifar100(tree, cache).fingerprint
    assert not host.requests
    (cache / "downloads" / "set-aaaaaaaaaaaa").mkdir()
    (cache / "downloads" / "set-aaaaaaaaaaaa" / "one.bin").write_bytes(CONTENT)
    assert from_hub(cache) == [CONTENT] * 2
    assert {path for _, path, *_ in host.requests} == {hub_path(SHARDS, "data/two.bin")}
