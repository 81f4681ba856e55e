"""Each named data set comes from servers that the tests start, and trains."""

import hashlib
import os
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest

from seqdraw.data.disk.hosts import HubFiles, Link
from seqdraw.data.disk.shard_sets import parquet_names
from seqdraw.data.readers import cars, cifar10, cifar100, cub, imagenet_shards, read_cars, sop
from seqdraw.runs.locating import Locator
from tests.data import sharding, test_cifar10, trees
from tests.data.host import hub_path
from tests.data.test_cifar100 import write as cifar_tree
from tests.running import ROOT, only_run, planned, result_of, train

SMALL = "model=small_cnn model.width=2 dataset.image_size=16 trainer.epochs=1 trainer.workers=0 trainer.plots=false"
CLASSIFY = "loss=ce loss.k=1 trainer.batch_size=32"
RETRIEVE = "sampler=semihard trainer.batch_size=8 dataset.val_fraction=0 task.recall_ks=[1]"


def publish(name, host, folder, monkeypatch):
    """Serves a small copy in place of each source, pinned as that is. Gives the copy, and each source's paths."""

    def link(source, archive, number):
        host.files[f"/{name}{number}"] = content = archive.read_bytes()
        checksum = hashlib.new("md5" if len(source.checksum) == 32 else "sha256", content).hexdigest()
        paths.append([f"/{name}{number}"])
        return replace(source, url=f"{host.url}/{name}{number}", checksum=checksum)

    def hub(source, shards):
        contents = {file: (shards / file.removeprefix("data/")).read_bytes() for file in source.files}
        host.files |= {hub_path(source, file): content for file, content in contents.items()}
        paths.append([hub_path(source, file) for file in contents])
        pins = {file: (hashlib.sha256(contents[file]).hexdigest(),) for file, pinned in source.files.items() if pinned}
        return replace(source, files=source.files | pins)

    paths, shards = [], folder / "shards"
    if name == "cifar100":
        tree = cifar_tree(folder / "cifar-100-python", "python")
        archive = trees.archived(tree, shards) / "cifar-100-python.tar.gz"
        hub(HubFiles(*cifar100.MIRROR, {archive.name: ()}), shards)
        toronto = link(Link(cifar100.URL, archive.name, cifar100.MD5), archive, 0)
        monkeypatch.setattr(cifar100, "URL", toronto.url)
        monkeypatch.setattr(cifar100, "MD5", toronto.checksum)
    elif name == "cifar10":
        tree = test_cifar10.write(folder / "cifar-10-batches-py", "python")
        archive = trees.archived(tree, folder / "packed") / "cifar-10-batches-py.tar.gz"
        test_cifar10.write(shards / "plain_text", "parquet")
        monkeypatch.setattr(cifar10, "SOURCES", (hub(cifar10.SOURCES[0], shards), link(cifar10.SOURCES[1], archive, 0)))
    elif name == "cub":
        tree = trees.cub_tree(folder / "CUB_200_2011")
        archive = trees.archived(tree, shards) / "CUB_200_2011.tar.gz"
        monkeypatch.setattr(cub, "SOURCES", [link(source, archive, n) for n, source in enumerate(cub.SOURCES)])
    elif name == "cars":
        tree, _ = sharding.cars_tree_and_shards(folder / "tree", shards)
        monkeypatch.setattr(cars, "SOURCES", [hub(cars.SOURCES[0], shards)])
    elif name == "sop":
        tree, _ = sharding.sop_tree_and_shards(folder / "Stanford_Online_Products", shards)
        archive = trees.archived(tree, folder / "zipped", "zip") / "Stanford_Online_Products.zip"
        monkeypatch.setattr(sop, "SOURCES", [hub(sop.SOURCES[0], shards), link(sop.SOURCES[1], archive, 0)])
    else:
        tree = trees.imagenet_tree(folder / "tree", classes=12)
        files = dict.fromkeys([*parquet_names("train", 3), *parquet_names("validation", 2)], ())
        source = replace(imagenet_shards.SOURCES[0], files=files)
        monkeypatch.setattr(
            imagenet_shards, "SOURCES", [hub(source, sharding.imagenet_shards(tree, shards, "parquet"))]
        )
    return tree, paths


@pytest.mark.parametrize("is_first_dead", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["cifar10", "cifar100", "cub", "cars", "sop", "imagenet"])
def test_a_data_set_arrives_through_a_broken_transfer_and_trains(
    host, tmp_path, cache, monkeypatch, capsys, name, is_first_dead
):
    """A data set with one source fails while that is dead, and arrives with the next command."""
    tree, sources = publish(name, host, tmp_path / "published", monkeypatch)
    (tmp_path / "data").mkdir()
    command = [f"dataset={name}", f"cache_dir={cache}", *SMALL.split()]
    command += (CLASSIFY if name in ("cifar10", "cifar100", "imagenet") else RETRIEVE).split()

    def run(*more):
        return train(tmp_path / "runs", *command, f"data_dir={tmp_path}/data", *more)

    fetch = ["fetch=true"] if name == "imagenet" else []
    if name in ("cub", "imagenet"):
        run("dry_run=true", *fetch)
        assert "fetch=true" in "".join(capsys.readouterr()) and not host.requests
    if fetch:
        assert run() and "155 GB: run this command with fetch=true" in capsys.readouterr().err and not host.requests
    if is_first_dead:
        host.dead = set(sources[0])
    if is_first_dead and len(sources) == 1:
        assert run(*fetch) and "on Hugging Face: it answered 503" in capsys.readouterr().err
        host.dead = set()
    breaking = sources[-1 if is_first_dead else 0][-1]
    host.faults[breaking] = ["cut"]
    if fetch:
        assert run(*fetch) == 0
    assert run() == 0 and result_of(only_run(tmp_path / "runs"))["status"] == "finished"
    assert f"Downloading {host.url}{breaking}" in capsys.readouterr().out
    assert len(host.starts(breaking)) == 2
    assert not list((tmp_path / "data").iterdir())
    (with_own_copy,) = planned(*command, f"data_dir={tree}", f"out_dir={tmp_path}/runs")
    assert Locator().run_of(with_own_copy).folder.path == only_run(tmp_path / "runs")


@pytest.mark.slow
def test_the_command_itself_gets_imagenets_308_files_from_a_mirror_with_a_login(host, tmp_path, cache):
    """Nothing is patched: the variables are those that a user would set."""
    tree = trees.imagenet_tree(tmp_path / "tree", classes=14, per_class=21)
    shards = sharding.imagenet_shards(tree, tmp_path / "shards", "parquet", (294, 14))
    host.files = {
        hub_path(imagenet_shards.SOURCES[0], f"data/{one.name}"): one.read_bytes() for one in shards.iterdir()
    }
    host.token = "hf_right"
    environment = os.environ | {"HF_ENDPOINT": host.url, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0"}
    environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
    command = [sys.executable, ROOT / "train.py", "dataset=imagenet", *SMALL.split(), *CLASSIFY.split()]
    command += [f"data_dir={tmp_path}/none", f"cache_dir={cache}", f"out_dir={tmp_path}/runs"]
    refused = subprocess.run([*command, "fetch=true"], env=environment, capture_output=True, text=True)
    assert refused.returncode and "hf auth login" in refused.stderr
    subprocess.run([*command, "fetch=true"], env=environment | {"HF_TOKEN": host.token}, check=True)
    assert sum(method == "GET" for method, *_ in host.requests) == 308
    host.requests.clear()
    subprocess.run(command, env=environment, check=True)
    assert result_of(only_run(tmp_path / "runs"))["provenance"]["data"]["train"] == 294 and not host.requests


def test_fetch_gets_all_data_sets_of_an_experiment_though_one_fails(host, tmp_path, cache, monkeypatch, capsys):
    monkeypatch.setattr("timm.create_model", lambda *_, **__: Mock())
    sources = {name: publish(name, host, tmp_path / name, monkeypatch)[1] for name in ("cub", "cars", "sop")}
    host.dead = {path for source in sources["cub"] for path in source}
    command = [
        "experiment=asr_table3",
        "seed=0",
        "sampler=semihard",
        f"data_dir={tmp_path}/none",
        f"cache_dir={cache}",
        "fetch=true",
    ]
    assert train(tmp_path / "runs", *command) != 0 and "Found no CUB" in capsys.readouterr().err
    assert sorted(folder.name for folder in (cache / "shards").iterdir()) == ["cars", "sop"]
    assert [host.starts(path) for path in sorted(host.dead)] == [[0] * 4] * 2


def test_hugging_faces_own_cache_is_read_where_it_lies(host, tmp_path, cache):
    repository = tmp_path / "hub" / "datasets--tanganke--stanford_cars"
    tree, folder = sharding.cars_tree_and_shards(
        tmp_path / "tree", repository / "snapshots" / cars.SOURCES[0].commit / "data"
    )
    for number, shard in enumerate(sorted(folder.iterdir())):
        shard.symlink_to(shard.rename(repository / f"blob{number}"))
    assert read_cars(tmp_path / "none", cache).fingerprint == read_cars(tree, cache).fingerprint
    assert not host.requests
