import copy
import errno
import json
import os
import signal
from itertools import count

import pytest
import torch
import yaml

from seqdraw.data.loaders import Loader
from seqdraw.runs.folder import RunFolder
from seqdraw.runs.tracking import Tracker
from seqdraw.tasks.classification import Classification
from tests.data.trees import Trap
from tests.running import (
    TINY,
    assert_same_ending,
    checkpoint_of,
    history_of,
    only_run,
    result_of,
    run_folders,
    train,
)


def send(number):
    return lambda trainer: os.kill(os.getpid(), number)


def test_a_run_learns_and_leaves_its_files(tmp_path, capsys):
    assert (
        train(
            tmp_path,
            *TINY,
            "loss=wswr_exact",
            "loss.k=2",
            "trainer.epochs=5",
            "trainer.eval_every=2",
            "trainer.plots=true",
        )
        == 0
    )
    folder = only_run(tmp_path)
    result = result_of(folder)
    assert (result["format"], result["status"], result["protocol"], result["synthetic"]) == (
        2,
        "finished",
        "custom",
        True,
    )
    assert list(result["metrics"])[:3] == ["top1", "top2", "top5"] and result["metrics"]["top2"] > 50
    assert result["steps_per_second"] > 0 and result["provenance"]["versions"]["torch"]
    assert [(line["epoch"], "top1" in line) for line in history_of(folder)] == [
        (e, e in (2, 4, 5)) for e in range(1, 6)
    ]
    assert yaml.safe_load((folder / "config.yaml").read_text())["loss"]["k"] == 2
    assert "0.weight" in checkpoint_of(folder)["model"] and (folder / "curves.png").stat().st_size > 5000
    assert str(folder / "curves.png") in capsys.readouterr().out


def test_a_retrieval_run_has_an_epoch_0_its_pictures_and_its_policy(tmp_path):
    assert train(tmp_path, *TINY, "loss=margin", "trainer.plots=true") == 0
    folder = only_run(tmp_path)
    assert [line["epoch"] for line in history_of(folder)] == [0, 1, 2]
    assert {"recall@1", "recall@8", "nmi", "f1"} <= result_of(folder)["metrics"].keys()
    assert {path.stem for path in folder.glob("*.png")} == {"curves", "sampling", "reward", "neighbours"}
    checkpoint = checkpoint_of(folder)
    assert {"policy", "optimizer"} <= checkpoint["sampler"]["_extra_state"]["learner"].keys()
    assert (checkpoint["loss"]["beta"] != 0.6).all()


def test_the_same_command_prints_the_result_and_a_rerun_repeats_it(tmp_path, capsys):
    train(tmp_path, *TINY)
    folder = only_run(tmp_path)
    written, _ = (folder / "checkpoint.pt").stat().st_mtime_ns, capsys.readouterr()
    assert train(tmp_path, *TINY, "noise=0.0", "trainer.workers=1") == 0
    printed = capsys.readouterr()
    assert "already finished" in printed.out and "top5" in printed.out and not printed.err
    assert (folder / "checkpoint.pt").stat().st_mtime_ns == written
    train(tmp_path, *TINY, "rerun=true")
    assert_same_ending(only_run(tmp_path), only_run(tmp_path / ".replaced"))


@pytest.mark.integration
@pytest.mark.parametrize(
    ("loss", "step", "number", "status"),
    [("wswr", 13, signal.SIGUSR2, 75), ("wswr", 10, signal.SIGTERM, 75), ("triplet", 7, signal.SIGINT, 130)],
)
def test_a_signal_saves_inside_an_epoch_and_the_run_resumes_bit_for_bit(tmp_path, at_step, loss, step, number, status):
    train(tmp_path / "whole", *TINY, f"loss={loss}")
    at_step(step, send(number))
    assert train(tmp_path / "broken", *TINY, f"loss={loss}") == status
    assert checkpoint_of(only_run(tmp_path / "broken"))["progress"]["step"] == step
    assert train(tmp_path / "broken", *TINY, f"loss={loss}") == 0
    assert_same_ending(only_run(tmp_path / "whole"), only_run(tmp_path / "broken"))


def test_an_earlier_handler_is_called_after_the_checkpoint(tmp_path, at_step):
    saved_steps = []
    at_step(3, send(signal.SIGTERM))
    previous = signal.signal(signal.SIGTERM, lambda *_: saved_steps.append(RunFolder(only_run(tmp_path)).steps_saved()))
    try:
        assert train(tmp_path, *TINY) == 0
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert saved_steps == [3]


def test_the_timer_saves_inside_an_epoch_and_a_failed_run_is_tried_again(tmp_path, at_step, capsys):
    at_step(4, lambda trainer: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, *TINY, "trainer.checkpoint_minutes=0")
    folder = only_run(tmp_path)
    assert (result_of(folder)["status"], checkpoint_of(folder)["progress"]["step"]) == ("failed", 3)
    assert train(tmp_path, *TINY) == 0
    assert [stretch["first_step"] for stretch in result_of(folder)["provenance"]["stretches"]] == [0, 3]
    assert "Resuming at step 3 of 20 steps" in capsys.readouterr().out


@pytest.mark.integration
@pytest.mark.parametrize(("first", "second"), [("bf16", "fp16"), ("fp16", "fp32")])
def test_a_run_resumes_in_another_precision(tmp_path, at_step, first, second):
    small = [*TINY, "dataset.fraction=0.2", "dataset.max_classes=6", "dataset.image_size=8"]
    at_step(2, send(signal.SIGUSR2))
    train(tmp_path, *small, f"trainer.precision={first}")
    assert bool(checkpoint_of(only_run(tmp_path))["scaler"]) == (first == "fp16")
    assert train(tmp_path, *small, f"trainer.precision={second}") == 0
    result = result_of(only_run(tmp_path))
    assert result["status"] == "finished"
    assert [stretch["precision"] for stretch in result["provenance"]["stretches"]] == [first, second]


@pytest.mark.integration
def test_a_requeued_job_does_not_rerun_its_own_work(tmp_path, at_step, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    at_step(3, send(signal.SIGUSR2))
    train(tmp_path, *TINY, "rerun=true")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    train(tmp_path, *TINY, "rerun=true")
    assert len(result_of(only_run(tmp_path))["provenance"]["stretches"]) == 2


@pytest.mark.integration
@pytest.mark.parametrize("loss", ["wswr", "triplet"])
def test_nan_ends_a_run_for_good_keeps_its_checkpoint_and_spares_the_sweep(tmp_path, at_step, loss):
    at_step(12 if loss == "wswr" else 7, lambda trainer: next(trainer.task.model.parameters()).data.fill_(torch.nan))
    for _ in range(2):
        assert train(tmp_path, "-m", *TINY, f"loss={loss}", "seed=0,1", "trainer.checkpoint_minutes=0") == 0
        diverged, finished = run_folders(tmp_path)
        assert [result_of(folder)["status"] for folder in (diverged, finished)] == ["diverged", "finished"]
    assert all(value.isfinite().all() for value in checkpoint_of(diverged)["model"].values())
    assert history_of(diverged)[-1]["epoch"] == 1


@pytest.mark.integration
def test_a_failure_spares_the_sweep_and_runs_do_not_affect_each_other(tmp_path, at_step):
    train(tmp_path / "alone", *TINY, "seed=1")
    at_step(2, lambda trainer: 1 / 0)
    assert train(tmp_path / "sweep", "-m", *TINY, "seed=0,1") == 1
    failed, finished = run_folders(tmp_path / "sweep")
    assert "ZeroDivisionError" in result_of(failed)["error"]
    assert_same_ending(finished, only_run(tmp_path / "alone"))


@pytest.mark.integration
def test_a_full_disk_leaves_the_last_checkpoint_good(tmp_path, at_step, capsys):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    train(tmp_path / "whole", *TINY)
    at_step(12, lambda trainer: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1])))
    try:
        assert train(tmp_path / "full", *TINY, "trainer.checkpoint_minutes=0") == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    folder = only_run(tmp_path / "full")
    assert f"No room for {folder}/checkpoint.pt ({os.strerror(errno.EFBIG)})" in capsys.readouterr().err
    assert checkpoint_of(folder)["progress"]["step"] == 11 and not list(folder.glob(".*partial"))
    train(tmp_path / "full", *TINY)
    assert_same_ending(folder, only_run(tmp_path / "whole"))


@pytest.mark.integration
@pytest.mark.parametrize("damage", ["cut", "zeroed", "code", "future"])
def test_a_bad_checkpoint_is_named_and_left_alone(tmp_path, at_step, capsys, damage):
    at_step(3, send(signal.SIGUSR2))
    train(tmp_path, *TINY)
    file = only_run(tmp_path) / "checkpoint.pt"
    if damage == "cut":
        file.write_bytes(file.read_bytes()[:9000])
    elif damage == "zeroed":
        weights = checkpoint_of(file.parent)["model"]["17.weight"].numpy().tobytes()
        assert weights in file.read_bytes()
        file.write_bytes(file.read_bytes().replace(weights, bytes(len(weights))))
    else:
        torch.save({"format": Trap(tmp_path / "sprung") if damage == "code" else 3}, file)
    content = file.read_bytes()
    assert train(tmp_path, *TINY) == 1
    assert f"error: {file}" in capsys.readouterr().err
    assert file.read_bytes() == content and not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("batch_size", [1, 59])
def test_batch_norm_survives_a_batch_of_one(tmp_path, batch_size, monkeypatch):
    seen, loss = [], Classification.loss
    monkeypatch.setattr(Classification, "loss", lambda task, batch: seen.append(batch.own) or loss(task, batch))
    tiny = [*TINY, "dataset.fraction=0.2", "dataset.image_size=8", "trainer.epochs=1", "optimizer.lr=0.001"]
    assert train(tmp_path, *tiny, f"trainer.batch_size={batch_size}") == 0
    assert sum(seen) == 60 and json.loads((only_run(tmp_path) / "result.json").read_text())["status"] == "finished"


def test_checkpoints_follow_the_clock_and_not_the_epochs(tmp_path, monkeypatch):
    saved, save = [], RunFolder.save_checkpoint
    monkeypatch.setattr(
        RunFolder, "save_checkpoint", lambda *given: saved.append(given[1]["progress"]["step"]) or save(*given)
    )
    assert train(tmp_path, *TINY, "trainer.epochs=3") == 0
    assert saved == [30]


@pytest.mark.integration
@pytest.mark.parametrize("name", ["run.json", "result.json"])
def test_a_damaged_record_does_not_cost_the_training(tmp_path, at_step, capsys, name):
    at_step(13, send(signal.SIGUSR2))
    for _ in range(1 + (name == "result.json")):
        train(tmp_path, *TINY)
    (only_run(tmp_path) / name).write_text('{"format": 1, "id')
    assert train(tmp_path, *TINY) == 0
    assert f"Resuming at step {13 if name == 'run.json' else 20} of 20" in capsys.readouterr().out
    assert result_of(only_run(tmp_path))["status"] == "finished"


def test_a_dry_run_lists_the_others_beside_a_damaged_run(tmp_path, at_step, capsys):
    at_step(3, send(signal.SIGUSR2))
    train(tmp_path, *TINY)
    (only_run(tmp_path) / "checkpoint.pt").write_text("cut")
    capsys.readouterr()
    assert train(tmp_path, "-m", *TINY, "seed=0,1", "dry_run=true") == 1
    printed = capsys.readouterr()
    assert "cannot start" in printed.out and "20 of 20 steps left" in printed.out and "is damaged" in printed.err


@pytest.mark.parametrize(("overflows", "status"), [({2}, "finished"), (set(range(2, 99)), "diverged")])
def test_in_fp16_only_a_lasting_overflow_is_final(tmp_path, monkeypatch, overflows, status):
    steps, load = count(), Loader.load

    def overflowing(loader, inputs):
        images, labels = load(loader, inputs)
        return images * (1e6 if inputs.uniforms is not None and next(steps) in overflows else 1), labels

    monkeypatch.setattr(Loader, "load", overflowing)
    assert train(tmp_path, *TINY, "loss=ce", "dataset.image_size=8", "trainer.precision=fp16") == 0
    assert result_of(only_run(tmp_path))["status"] == status
    assert all(1 < line["train_loss"] < 3 for line in history_of(only_run(tmp_path)))


@pytest.mark.parametrize("stop_at", [None, 35])
def test_early_stopping_ends_with_the_weights_and_scores_of_the_best_epoch(tmp_path, at_step, monkeypatch, stop_at):
    scores, weights = [5, 9, 9, 7, 8, 99], []

    def evaluate(task):
        weights.append(copy.deepcopy(task.model.state_dict()))
        return {"top1": float(len(weights)), "val_top1": scores[len(weights) - 1]}

    monkeypatch.setattr(Classification, "evaluate", evaluate)
    arguments = [*TINY, "trainer.epochs=6", "dataset.val_fraction=0.1", "trainer.patience=3"]
    if stop_at:
        at_step(stop_at, send(signal.SIGUSR2))
        assert train(tmp_path, *arguments) == 75
    assert train(tmp_path, *arguments) == 0
    result = result_of(only_run(tmp_path))
    assert (result["epoch"], result["metrics"], len(weights)) == (2, {"top1": 2, "val_top1": 9}, 5)
    torch.testing.assert_close(checkpoint_of(only_run(tmp_path))["model"], weights[1], rtol=0, atol=0)


def test_the_result_is_on_disk_before_wandb_is_asked_to_finish(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(Tracker, "finish", lambda *_, **__: seen.append(result_of(only_run(tmp_path))["status"]))
    assert train(tmp_path, *TINY) == 0 and seen[0] == "finished"
