"""What people who know Hydra expect of it, and the ways in which a fork must not be misled."""

import importlib
import shutil
import sys

import hydra
import pytest
import yaml

from seqdraw import api
from seqdraw.cli import report
from seqdraw.cli.job import RunFailed
from seqdraw.cli.plan import plan
from seqdraw.config.composer import composer_for
from seqdraw.config.directions import refuse_opposite_direction
from seqdraw.paths import config_dir
from tests.data.test_leaks import CLASSIFY, SMALL
from tests.data.trees import class_tree
from tests.running import ROOT, TINY, assert_same_ending, only_run, planned, result_of, run_folders, start, train

pytestmark = pytest.mark.integration

QUICK = [*TINY, "dataset.image_size=8", "trainer.epochs=1"]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a user's file, in a folder that is the working one and on the path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        importlib.invalidate_caches()

    yield write
    for name in ("own", "own_scale"):
        sys.modules.pop(name, None)


def stored_config(folder):
    return yaml.safe_load((folder / "config.yaml").read_text())


GLOBAL = """# @package _global_
defaults:
  - override /dataset: demo
  - override /loss: svm
  - override /optimizer: adamw
width: 2
model:
  width: ${width}
trainer:
  epochs: 1
"""


def test_a_global_experiment_chooses_options_and_sets_keys_and_typed_ones_win(write):
    write("mine/experiment/plain.yaml", GLOBAL)
    assert train("runs", "-cd", "mine", "+experiment=plain", "width=3", "dataset.max_classes=8") == 0
    config = stored_config(only_run("runs"))
    assert (config["loss"]["name"], config["optimizer"]["lr"], config["model"]["width"]) == ("svm", 1e-3, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trainer:\n  epochs: 1\n", "needs `# @package _global_`"),
        ("grids:\n  - {dataset: demo, loss.mm: 3}\n", "has no key loss.mm"),
        ("grids: {dataset: demo}\n", "not a list"),
    ],
)
def test_an_experiment_whose_keys_would_do_nothing_is_refused(write, capsys, text, message):
    write("mine/experiment/wrong.yaml", text)
    assert train("runs", "--config-dir", "mine", "experiment=wrong") == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--config-dir", "--config-path"])
def test_another_main_config_builds_on_ours(write, tmp_path, flag):
    write("mine/short.yaml", "defaults:\n  - config\n  - override loss: ce\n  - _self_\nseed: 7\n")
    assert train("runs", flag, "mine", "--config-name", "short", *QUICK) == 0
    assert "-ce-seed7-" in only_run(tmp_path / "runs").name


def test_a_run_replays_from_its_config_file(write, tmp_path):
    train("first", *QUICK, "protocol=reduced", "noise=0.5", "schedule=cosine", "augment=strong")
    folder = only_run(tmp_path / "first")
    assert train("again", "--config-path", folder, "--config-name", "config") == 0
    assert only_run(tmp_path / "again").name == folder.name
    assert_same_ending(only_run(tmp_path / "again"), folder)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["again", "first"]


def test_paths_begin_where_the_command_was_typed_though_hydra_changes_folder(write, tmp_path):
    train("first", *QUICK)
    weights = only_run(tmp_path / "first").relative_to(tmp_path) / "checkpoint.pt"
    assert train("runs", *QUICK, f"model.weights={weights}", "hydra.job.chdir=true", "hydra.run.dir=elsewhere") == 0
    assert result_of(only_run(tmp_path / "runs"))["status"] == "finished" and (tmp_path / "elsewhere").is_dir()


@pytest.mark.parametrize("flag", ["--local-rank=0", "--local_rank=0"])
def test_the_local_rank_of_torch_distributed_launch_is_accepted(tmp_path, flag):
    assert train(tmp_path, flag, *QUICK) == 0


def test_hydras_basic_sweeper_serves_too_with_a_protocol(tmp_path):
    arguments = ["-m", "hydra/sweeper=basic", "dataset=cifar100", "dataset._target_=seqdraw.data.readers.read_demo"]
    arguments += ["loss=triplet", "sampler=semihard", "dataset.image_size=8", "dataset.val_fraction=0"]
    assert train(tmp_path, *arguments, "protocol=reduced", "model.width=2", "trainer.epochs=1", "noise=0,0.5") == 0
    configs = [stored_config(folder) for folder in run_folders(tmp_path)]
    assert [(c["model"]["name"], c["model"]["width"], c["dataset"]["fraction"]) for c in configs] == [
        ("small_cnn", 2, 0.1)
    ] * 2


def test_the_optuna_search_finds_the_best_objective_of_its_runs(tmp_path):
    assert train(tmp_path, "experiment=search", *QUICK, "noise=0.5", "hydra.sweeper.n_trials=3") == 0
    scores = [result_of(folder)["metrics"]["val_top5"] for folder in run_folders(tmp_path)]
    best = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())
    assert len(scores) == 3 and best["best_value"] == max(scores)


def test_a_search_resumes_from_sqlite_and_minimises_where_lower_is_better(tmp_path):
    search = ["experiment=search", *QUICK, "objective=val_nll", "hydra.sweeper.n_trials=2"]
    search += [f"hydra.sweeper.storage=sqlite:///{tmp_path}/study.db", "hydra.sweeper.study_name=study"]
    assert [train(tmp_path, *search, f"hydra.sweeper.sampler.seed={seed}") for seed in (0, 1)] == [0, 0]
    scores = [result_of(folder)["metrics"]["val_nll"] for folder in run_folders(tmp_path)]
    best = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())
    assert len(scores) == 4 and best["best_value"] == min(scores)


@pytest.mark.parametrize(("objective", "best"), [("null", max), ("val_nll", min)])
def test_optuna_with_no_direction_follows_the_objective(tmp_path, objective, best):
    """Of the two rates that the seed draws, one is too small to learn anything."""
    search = ["-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "hydra.sweeper.n_jobs=1"]
    search += ["hydra.sweeper.sampler.seed=0", "optimizer.lr=choice(1e-12,0.1)", f"objective={objective}"]
    assert train(tmp_path, *search, *TINY, "loss=ce", "dataset.val_fraction=0.2", "trainer.epochs=6") == 0
    name = "val_top1" if objective == "null" else objective
    scores = {result_of(folder)["metrics"][name] for folder in run_folders(tmp_path)}
    found = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())
    assert len(scores) == 2 and (found["best_value"], found["best_params"]) == (best(scores), {"optimizer.lr": 0.1})


@pytest.mark.parametrize(("objective", "direction"), [("val_top5", "minimize"), ("val_nll", "maximize")])
def test_a_search_for_the_worst_score_is_refused(tmp_path, capsys, objective, direction):
    search = ["experiment=search", f"objective={objective}", f"hydra.sweeper.direction={direction}"]
    assert train(tmp_path, *search, *QUICK) == 2
    assert f"worst {objective}" in capsys.readouterr().err and not run_folders(tmp_path)


def test_a_metric_of_ones_own_that_declares_no_direction_may_be_minimised():
    (config,) = planned(*QUICK, "dataset.val_fraction=0.2", "objective=val_errors")
    config.metrics["errors"] = {"_target_": "mine.errors"}
    refuse_opposite_direction(config, "minimize")
    config.metrics["errors"]["higher_is_better"] = True
    with pytest.raises(ValueError, match="worst val_errors"):
        refuse_opposite_direction(config, "minimize")


def test_a_search_without_validation_images_is_refused(tmp_path, capsys):
    arguments = ["experiment=search", *QUICK, "dataset.val_fraction=0", "objective=null"]
    assert train(tmp_path, *arguments) == 2
    assert "never tunes on the test set" in capsys.readouterr().err and not run_folders(tmp_path)


def test_the_command_of_the_wandb_sweep_trains_and_reports_its_metric(tmp_path, monkeypatch):
    sweep, summaries = yaml.safe_load((ROOT / "examples" / "wandb_sweep.yaml").read_text()), []
    monkeypatch.setattr("seqdraw.runs.tracking.Tracker.finish", lambda _, summary, **__: summaries.append(summary))
    chosen = [f"{key}={space.get('value', space.get('max'))}" for key, space in sweep["parameters"].items()]
    assert train(tmp_path, *(word for word in sweep["command"] if word[0] != "$"), *chosen, *QUICK) == 0
    assert summaries[0][sweep["metric"]["name"]] == result_of(only_run(tmp_path))["metrics"]["val_top5"]
    monkeypatch.setenv("WANDB_SWEEP_ID", "a sweep that draws the same values again")
    assert train(tmp_path, *(word for word in sweep["command"] if word[0] != "$"), *chosen, *QUICK) == 0
    assert summaries[-1] == summaries[0]


def test_an_objective_that_is_no_metric_is_refused_at_the_first_evaluation(tmp_path, capsys):
    assert train(tmp_path, *QUICK, "trainer.epochs=50", "objective=accuracy") == 1
    assert "objective=accuracy is not a metric" in capsys.readouterr().err
    assert result_of(only_run(tmp_path))["steps"] == 10


def test_a_sweeps_summary_has_the_swept_keys_and_validation_scores_first(tmp_path, capsys):
    assert train(tmp_path, "-m", *QUICK, "dataset.val_fraction=0.1", "optimizer.lr=0.01,0.02") == 0
    header, *rows = capsys.readouterr().out.splitlines()[-4:-1]
    assert header.split() == ["optimizer.lr", "val_top1", "val_top5", "top1", "top5", "status", "run"]
    assert [row.split()[0] for row in rows] == ["0.01", "0.02"] and max(map(len, rows)) < 100
    assert {row.split()[-1] for row in rows} == {folder.name[-10:] for folder in run_folders(tmp_path)}


def test_an_edited_recipe_is_not_the_papers(tmp_path):
    configs = shutil.copytree(config_dir(), tmp_path / "configs")
    recipe = configs / "recipe" / "imagenet_classification.yaml"
    recipe.write_text(recipe.read_text().replace("epochs: 90", "epochs: 9"))
    with composer_for(configs) as composer:
        assert [run.config.protocol for run in plan(composer, {"dataset": ["cifar100", "imagenet"]})] == [
            "paper",
            "custom",
        ]


OWN = """import torch
from own_scale import SCALE


class Scaled(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, logits, target):
        return SCALE * self.inner(logits, target)
"""


@pytest.mark.parametrize("edited", ["own.py", "own_scale.py"])
def test_a_nested_target_is_built_and_an_edit_to_your_own_loss_is_noticed(write, tmp_path, capsys, edited):
    write("own.py", OWN)
    write("own_scale.py", "SCALE = 2\n")
    write(
        "mine/loss/scaled.yaml", "_target_: own.Scaled\nname: scaled\ninner:\n  _target_: torch.nn.CrossEntropyLoss\n"
    )
    arguments = ["--config-dir", "mine", *QUICK, "loss=scaled"]
    assert [train("runs", *arguments) for _ in range(2)] == [0, 0] and "rerun=true" not in capsys.readouterr().err
    write(edited, (tmp_path / edited).read_text() + "SCALE = 3\n")
    assert train("runs", *arguments) == 1
    assert f"an edit to {tmp_path / edited}." in capsys.readouterr().err


OWN_TASK = """import torch
from seqdraw.tasks.task import Task


class Centre(Task):
    steps_per_epoch = 20

    def __init__(self, goal):
        self.goal = goal

    def setup(self, splits, model, loss, runtime):
        self.parts = {"model": torch.nn.Linear(1, 1)}

    def batches(self, epoch, start):
        yield from range(start, self.steps_per_epoch)

    def loss(self, batch):
        return (self.parts["model"](torch.zeros(1)) - self.goal).square().sum()

    def evaluate(self):
        return {"bias": self.parts["model"].bias.item()}
"""


def test_a_task_is_a_class_and_a_file(write):
    write("own.py", OWN_TASK)
    keys = "task: {_target_: own.Centre, name: centre, goal: 3}\ntrainer: {epochs: 5, batch_size: 1}\n"
    write("mine/task/centre.yaml", f"# @package _global_\n{keys}")
    result = api.train("--config-dir=mine", "dataset=demo", "task=centre", "schedule=constant", "optimizer.momentum=0")
    assert result["metrics"]["bias"] == pytest.approx(3, abs=0.01)


def test_a_dry_run_says_what_it_needs_of_a_task_that_counts_its_steps_in_setup(write):
    late = OWN_TASK.replace("    steps_per_epoch = 20\n", "").replace(
        "self.parts = ", "self.steps_per_epoch = 20; self.parts = "
    )
    write("late.py", late)
    keys = "task: {_target_: late.Centre, name: centre, goal: 3}\ntrainer: {epochs: 5, batch_size: 1}\n"
    write("mine/task/centre.yaml", f"# @package _global_\n{keys}")
    with pytest.raises(RunFailed, match="Add count_steps"):
        api.train("--config-dir=mine", "dataset=demo", "task=centre", "dry_run=true")


def test_the_api_trains_inside_another_hydra_program_and_loads_the_runs(tmp_path):
    with hydra.initialize(None, version_base="1.3"):
        result = api.train(f"out_dir={tmp_path}", *QUICK, "noise=0.5")
        assert hydra.compose(overrides=["+theirs=1"]) == {"theirs": 1}
    assert result == result_of(only_run(tmp_path)) | {"folder": str(only_run(tmp_path))}
    assert api.train("-m", f"out_dir={tmp_path}", *QUICK, "noise=0.5,1")[0] == result
    assert sorted(api.load_runs(tmp_path)["noise.rate"]) == [0.5, 1]
    with pytest.raises(ValueError, match="Did you mean loss"):
        api.train("los=ce")


def test_a_file_of_your_own_with_one_of_our_names_is_refused_by_training_and_by_the_report(write, capsys):
    assert train("runs", *QUICK, "loss=ce") == 0
    write("mine/loss/ce.yaml", "_target_: seqdraw.losses.CrossEntropyLoss\nname: ce\ntemperature: 7\n")
    assert train("runs", "--config-dir", "mine", *QUICK, "loss=ce") == 2
    with pytest.raises(SystemExit):
        report.main(["runs", "--config-dir", "mine"])
    assert capsys.readouterr().err.count("mine/loss/ce.yaml has the name of") == 2


@pytest.mark.slow
def test_the_joblib_launcher_trains_on_image_files(tmp_path):
    command = ["dataset=folder", f"data_dir={class_tree(tmp_path / 'photos', 'ab')}", *SMALL, *CLASSIFY]
    launcher = ["-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    process = start(tmp_path / "runs", *launcher, *command, "trainer.workers=1")
    said = process.communicate()[0]
    assert process.returncode == 0 and result_of(only_run(tmp_path / "runs"))["status"] == "finished", said


def test_a_replay_with_another_loss_is_told_the_spelling_that_works(tmp_path, capsys):
    assert train(tmp_path / "runs", *QUICK, "loss=wswr") == 0
    replay = [tmp_path / "again", "--config-path", only_run(tmp_path / "runs")]
    assert train(*replay, "loss=ce") == 2
    said = capsys.readouterr().err
    assert "use +loss=ce" in said and "++" not in said
    assert train(*replay, "+loss=ce") == 0 and "-ce-" in only_run(tmp_path / "again").name
