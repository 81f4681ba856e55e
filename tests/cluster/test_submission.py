"""What is handed to SLURM, seen through a stand-in for sbatch that refuses it."""

import os
import shutil

import pytest

from seqdraw.cli import cluster
from seqdraw.cli.composer import config_dir
from tests.running import ROOT, TINY, python, run_folders, train


@pytest.fixture
def submitted(tmp_path, monkeypatch):
    (tmp_path / "slurm").mkdir()
    (tmp_path / "slurm" / "local.yaml").touch()
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(f'#!/bin/sh\ncp "$1" {tmp_path}/script\necho invalid account >&2\nexit 1\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)

    def submit(*arguments):
        assert train(tmp_path / "runs", "-m", *TINY, *arguments) == 2
        return (tmp_path / "script").read_text().splitlines()

    return submit


def test_a_preset_is_a_capped_array_that_requeues_and_skips_what_is_done(submitted, tmp_path, capsys):
    train(tmp_path / "runs", *TINY)
    script = submitted("seed=0,1,2,3", "hydra/launcher=slurm_v100", "hydra.launcher.array_parallelism=2")
    flags = ["array=0-2%2", "requeue", "signal=USR2@300", "constraint=v100", "gpus-per-node=1"]
    assert {f"#SBATCH --{flag}" for flag in flags} <= set(script)
    assert any(line.startswith(f"export PYTHONPATH={tmp_path}/runs/.snapshots/") for line in script)
    assert "invalid account" in capsys.readouterr().err and len(run_folders(tmp_path / "runs")) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_site_file_sets_launcher_keys_and_typed_ones_win(submitted, tmp_path, encoding):
    site = (ROOT / "slurm" / "local.example.yaml").read_text().replace("my-lab", "0123") + "timeout_min: 30\nqos: low\n"
    (tmp_path / "slurm" / "local.yaml").write_text(site, encoding, newline="\r\n")
    script = submitted("hydra/launcher=slurm_a100", "hydra.launcher.qos=high")
    flags = ["partition=gpu-large", "account=0123", "gres=gpu:a100:1", "time=30", "qos=high", "cpus-per-task=16"]
    assert {f"#SBATCH --{flag}" for flag in flags} <= set(script)
    assert not any("constraint" in line or "gpus-per-node" in line for line in script)


@pytest.mark.parametrize("text", ["partiton: gpu", "partition=gpu", "timeout_min: long", "a: [1"])
def test_a_bad_site_file_is_named(submitted, tmp_path, capsys, text):
    (tmp_path / "slurm" / "local.yaml").write_text(text)
    assert train(tmp_path / "runs", *TINY, "hydra/launcher=slurm_v100") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "slurm/local.yaml" in line


def test_a_snapshot_keeps_the_code_and_configs_as_they_were(tmp_path):
    configs = shutil.copytree(config_dir(), tmp_path / "configs")
    folder = cluster.snapshot(tmp_path, configs, None)
    assert cluster.snapshot(tmp_path, configs, None) == folder
    (configs / "loss" / "wswr.yaml").write_text("edited: [")
    assert cluster.snapshot(tmp_path, configs, None) != folder
    code = "from seqdraw.cli.composer import config_dir as at; print((at() / 'loss/wswr.yaml').read_text(), at())"
    printed = python(code, PYTHONPATH=str(folder))
    assert "m: 100" in printed and str(folder) in printed


def test_fetch_prepares_data_and_weights_and_trains_nothing(tmp_path, monkeypatch):
    from tests.data.trees import archived, cub_tree

    data = archived(cub_tree(tmp_path / "CUB_200_2011"), tmp_path / "data")
    monkeypatch.setattr("timm.create_model", lambda name, **options: asked.append((name, options["pretrained"])))
    asked = []
    assert (
        train(tmp_path / "runs", "experiment=asr_table2", f"data_dir={data}", f"cache_dir={tmp_path}", "fetch=true")
        == 0
    )
    assert asked == [("resnet50.tv_in1k", True)]
    assert list(tmp_path.glob("unpacked/*/CUB_200_2011/images.txt")) and not (tmp_path / "runs").exists()
