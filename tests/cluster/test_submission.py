"""What is handed to SLURM, seen through a stand-in for sbatch that refuses it."""

import shutil
from unittest.mock import Mock

import pytest

from seqdraw.cluster import snapshot
from seqdraw.errors import UserError
from seqdraw.paths import config_dir
from tests.running import ROOT, TINY, python, run_folders, train

pytestmark = pytest.mark.integration

PRESET = "hydra/launcher=slurm_v100"


@pytest.fixture
def submitted(slurm, tmp_path):
    (slurm / "refuse").touch()

    def submit(*arguments):
        assert train(tmp_path / "runs", "-m", *TINY, *arguments) == 2
        return (slurm / "script").read_text().splitlines()

    return submit


@pytest.fixture
def flags(slurm, launcher):
    """Of the toy program's batch script."""
    (slurm / "refuse").touch()

    def submit(*overrides, site=""):
        (slurm.parent / "slurm" / "local.yaml").write_text(site)
        with pytest.raises(UserError, match=r"^SLURM refused the jobs: .*invalid account.*$"):
            launcher(PRESET, *overrides).sweep("quick")
        lines = (slurm / "script").read_text().splitlines()
        return {line.removeprefix("#SBATCH --") for line in lines if line.startswith("#SBATCH")}

    return submit


def test_a_preset_is_a_capped_array_that_requeues_and_skips_what_is_done(submitted, tmp_path, capsys):
    train(tmp_path / "runs", *TINY)
    capsys.readouterr()
    script = submitted("seed=0,1,2,3", "hydra/launcher=slurm_v100", "hydra.launcher.array_parallelism=2")
    flags = ["array=0-2%2", "requeue", "signal=USR2@300", "constraint=v100", "gpus-per-node=1"]
    assert {f"#SBATCH --{flag}" for flag in flags} <= set(script)
    assert any(line.startswith(f"export PYTHONPATH={tmp_path}/runs/.snapshots/") for line in script)
    (refusal,) = capsys.readouterr().err.splitlines()
    assert "invalid account" in refusal and len(run_folders(tmp_path / "runs")) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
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


def test_a_table_is_packed_into_fewer_jobs(submitted):
    assert "#SBATCH --array=0-2%3" in submitted("seed=0,1,2,3,4", PRESET, "runs_per_gpu=2")


def test_hydras_own_slurm_launcher_gets_the_site_file_and_the_snapshot(submitted, slurm, tmp_path):
    (tmp_path / "slurm" / "local.yaml").write_text("account: lab\n")
    assert train(tmp_path / "runs", *TINY, "hydra/launcher=submitit_slurm", "hydra.launcher.partition=short") == 2
    script = (slurm / "script").read_text()
    assert all(text in script for text in ("#SBATCH --partition=short", "#SBATCH --account=lab", "/.snapshots/"))


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ("gpu:a100:1", "gpu:a100:4"),
        ("gpu", "gpu:4"),
        ("gpu:1", "gpu:4"),
        ("gpu:2080ti", "gpu:2080ti:4"),
        ("scratch:10,gpu:v100:2", "scratch:10,gpu:v100:4"),
        ("gpu:8", "gpu:8"),
        ("gpumem:1", "gpumem:1"),
    ],
)
def test_each_task_gets_a_gpu_where_gres_names_them(flags, asked, given):
    assert f"gres={given}" in flags("hydra.launcher.tasks_per_node=4", site=f"gres: {asked}\ngpus_per_node: null")


def test_the_site_file_reaches_the_keys_that_follow_from_it(flags, launcher):
    assert {"gpus-per-node=4", "ntasks-per-node=4"} <= flags(site="tasks_per_node: 4\nnodes: 2")
    assert launcher(PRESET).devices_per_run == 8


@pytest.mark.parametrize(
    ("typed", "site", "gb"),
    [
        ([], "", 48),
        (["hydra.launcher.tasks_per_node=4", "hydra.launcher.nodes=2"], "", 192),  # as in multinode.sbatch
        ([], "tasks_per_node: 8", 384),
        (["runs_per_gpu=4"], "", 72),
        ([], "runs_per_gpu: 4", 72),
        (["hydra.launcher.tasks_per_node=8", "hydra.launcher.mem_gb=48"], "mem_gb: 100", 48),
        (["hydra.launcher.tasks_per_node=8"], "mem_gb: 100", 100),
        (["runs_per_gpu=4"], "slurm_v100: {mem_gb: 20}", 20),
    ],
)
def test_memory_follows_the_tasks_and_the_packed_runs_unless_it_is_given(flags, typed, site, gb):
    assert f"mem={gb}GB" in flags(*typed, site=site)


def test_the_site_file_sets_switches_and_a_typed_one_wins(flags):
    site = "additional_parameters: {exclusive: true, requeue: false, mail-type: END, nice: 5}"
    given = flags("+hydra.launcher.additional_parameters.nice=9", site=site)
    assert {"exclusive", "mail-type=END", "nice=9"} <= given and not any("requeue" in flag for flag in given)


def test_a_typed_runs_per_gpu_wins_over_the_site_file(launcher, slurm, monkeypatch):
    (slurm.parent / "slurm" / "local.yaml").write_text("slurm_v100: {runs_per_gpu: 3}")
    monkeypatch.setenv("PATH", "")  # A dry run sets a launcher up where there may be no SLURM.
    typed = ([], ["runs_per_gpu=2"], ["runs_per_gpu=2", "hydra.launcher.runs_per_gpu=1"])
    assert [launcher(PRESET, *overrides).runs_per_gpu for overrides in typed] == [3, 2, 1]
    with pytest.raises(UserError, match="slurm_v100 needs sbatch"):
        launcher(PRESET).sweep("quick")


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        (["runs_per_gpu=0"], "runs_per_gpu=0"),
        (["runs_per_gpu=2", "hydra.launcher.tasks_per_node=2"], "one or the other"),
        (["+hydra.launcher.partiton=gpu"], "partiton"),
        (["out_dir='top5%'"], "Set out_dir"),
        (["out_dir='at%j'"], "Set out_dir"),
        (["out_dir='a\ntouch made'"], "Set out_dir"),
        (["hydra.launcher.comment='a\ntouch made'"], "comment"),
        (["+hydra.launcher.additional_parameters.wckey='a\ntouch made'"], "wckey"),
    ],
)
def test_what_slurm_would_misread_is_refused_in_a_line(launcher, slurm, overrides, named):
    with pytest.raises(UserError, match=named) as refusal:
        launcher(PRESET, *overrides).sweep("quick")
    assert "\n" not in str(refusal.value) and not (slurm / "script").exists()


def test_a_snapshot_keeps_the_code_and_configs_as_they_were(tmp_path, monkeypatch):
    configs = shutil.copytree(config_dir(), tmp_path / "configs")
    monkeypatch.setattr(snapshot, "config_dir", lambda: configs)
    folder = snapshot.snapshot(tmp_path)
    assert snapshot.snapshot(tmp_path) == folder
    (configs / "loss" / "wswr.yaml").write_text("edited: [")
    assert snapshot.snapshot(tmp_path) != folder
    code = "from seqdraw.paths import config_dir as at; print((at() / 'loss/wswr.yaml').read_text(), at())"
    printed = python(code, PYTHONPATH=str(folder))
    assert "m: 100" in printed and str(folder) in printed
    assert (folder / "hydra_plugins" / "seqdraw_launchers.py").is_file()


def test_other_hydra_programs_do_not_pay_for_the_launchers():
    code = "import sys, hydra_plugins.seqdraw_launchers; print({'torch', 'seqdraw', 'submitit'} & set(sys.modules))"
    assert python(code, PYTHONPATH=str(ROOT / "src")) == "set()\n"


def test_fetch_prepares_data_and_weights_and_trains_nothing(tmp_path, monkeypatch):
    from tests.data.trees import archived, cub_tree

    data = archived(cub_tree(tmp_path / "CUB_200_2011"), tmp_path / "data")
    monkeypatch.setattr(
        "timm.create_model", lambda name, **options: asked.append((name, options["pretrained"])) or Mock()
    )
    asked = []
    assert (
        train(tmp_path / "runs", "experiment=asr_table2", f"data_dir={data}", f"cache_dir={tmp_path}", "fetch=true")
        == 0
    )
    assert asked == [("resnet50.tv_in1k", True)]
    assert list(tmp_path.glob("unpacked/*/CUB_200_2011/images.txt")) and not (tmp_path / "runs").exists()


def test_the_h100_preset_asks_for_one_and_packing_without_mps_is_warned_of(submitted, capsys):
    assert "#SBATCH --constraint=h100" in submitted("hydra/launcher=slurm_h100", "runs_per_gpu=2", "seed=0,1")
    assert "gains little without MPS" in capsys.readouterr().err
    submitted("hydra/launcher=slurm_h100", "runs_per_gpu=2", "hydra.launcher.setup=[nvidia-cuda-mps-control -d]")
    assert "MPS" not in capsys.readouterr().err
