"""The page's command, read as train.py reads it, makes the runs that the report misses."""

import shlex
from pathlib import Path

import pytest

from seqdraw.cli.train import main
from seqdraw.report.build import Report
from seqdraw.report.commands import remainder_of
from seqdraw.report.stored import pack
from seqdraw.runs.name import identity
from tests.report.made_up import make_run, make_seeds, store_run
from tests.running import planned
from tests.tiers import slow_after


def remainder(out_dir, name, config_dirs=()):
    report = Report(out_dir, config_dirs)
    (experiment,) = (one for one in report.experiments if one.name == name)
    return remainder_of(report.section(experiment), out_dir, report.options)


def runs_of(command):
    python, script, *words = shlex.split(command)
    assert (python, script) == ("python", "train.py")
    return planned(*words)


@pytest.mark.parametrize(
    "name",
    slow_after(
        2, ["wswr_table3", "asr_table3", "wswr_table1", "wswr_table2", "wswr_table4", "asr_table2", "asr_table4"]
    ),
)
def test_the_command_fills_what_is_missing(tmp_path, name):
    make_seeds(tmp_path, "protocol=laptop loss=ce", [1], noise__rate=1, loss__k=50)
    before = remainder(tmp_path, name)
    *others, last = configs = runs_of(before.command)
    assert before.missing == before.planned == len(configs)
    scores = dict.fromkeys(("top1", "top5", "recall@1", "nmi"), 1)
    for config in others:
        store_run(Path(config.out_dir), identity(config, "data"), config.protocol, False, scores)
    store_run(tmp_path, identity(last, "data"), last.protocol, False, status="failed", name="failed")
    assert remainder(tmp_path, name).missing == 1
    store_run(Path(last.out_dir), identity(last, "data"), last.protocol, False, scores)
    assert remainder(tmp_path, name).missing == 0


@pytest.mark.parametrize("text", ["007", "a b,c", "it's $(ls) ${seed} é"])
def test_it_joins_the_runs_that_exist_whatever_their_folder_and_tag(tmp_path, text):
    make_run(tmp_path / text, "dataset=cub sampler=asr_ppo trainer.epochs=150", {"nmi": 1}, tag=text, name="run")
    left = remainder(tmp_path, "asr_table4")
    assert left.missing == 2
    assert {(one.out_dir, one.tag) for one in runs_of(left.command)} == {(str(tmp_path / text), text)}


def test_the_usual_folder_goes_unsaid_and_a_packed_file_gives_way_to_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_seeds(Path("runs"), "loss=ce", [1])
    assert remainder(Path("runs"), "wswr_table1").command == "python train.py experiment=wswr_table1"
    pack([run.stored for run in Report(Path("runs")).runs], file := tmp_path / "kept" / "mine.jsonl")
    assert runs_of(remainder(file, "asr_table4").command)[0].out_dir == str(file.parent)


def test_an_experiment_of_your_own_names_its_folder(tmp_path, capsys):
    (folder := tmp_path / ".my configs" / "experiment").mkdir(parents=True)
    (folder / "mine.yaml").write_text("grids: [{dataset: demo, loss: ce}]\ntable: {metrics: top1}\n")
    make_seeds(tmp_path, "loss=svm", [1])
    words = shlex.split(remainder(tmp_path, "mine", [folder.parent]).command)
    main([*words[2:], "dry_run=true"])
    assert "demo" in capsys.readouterr().out


@pytest.mark.parametrize("ppo", ["replay", "lagged"])
def test_a_learner_that_never_reads_the_ppo_setting_fills_its_cell_with_either_value(tmp_path, ppo):
    for sampler in ("asr_frozen", "asr_ppo"):
        make_run(tmp_path, f"dataset=cub sampler={sampler}", {"recall@1": 1}, sampler__ppo=ppo)
    left = remainder(tmp_path, "asr_table3")
    assert left.planned - left.missing == (2 if ppo == "lagged" else 1)
