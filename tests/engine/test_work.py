"""What a dry run counts, against what the network then sees."""

import signal

import pytest

from seqdraw.engine.trainer import Trainer
from seqdraw.engine.work import count_work
from seqdraw.runs.locating import Locator
from seqdraw.tasks import classification
from seqdraw.tasks.task import Task
from tests.engine.test_runs import send
from tests.running import TINY, planned, train

SHORT = [*TINY, "dataset.fraction=0.5", "dataset.val_fraction=0.2", "trainer.epochs=3"]


def work_of(*arguments, steps_done=0):
    run = Locator().run_of(*planned(*arguments))
    return count_work(run.config, run.data, run.splits, steps_done)


@pytest.mark.parametrize("method", ["loss=ce noise=0.5", "loss=triplet sampler.interval=3 trainer.curve_points=2"])
def test_the_counted_work_is_what_a_run_does_from_its_start_and_from_a_stop(tmp_path, monkeypatch, at_step, method):
    arguments, stretches, fit = [*SHORT, *method.split()], [], Trainer.fit

    def watched(trainer, recorder):
        calls = []
        hook = trainer.model.register_forward_pre_hook(lambda net, given: calls.append((net.training, len(given[0]))))
        try:
            fit(trainer, recorder)
        finally:
            hook.remove()
            stretches.append((sum(trains for trains, _ in calls), sum(size for trains, size in calls if not trains)))

    monkeypatch.setattr(Trainer, "fit", watched)
    monkeypatch.setattr(classification, "_WRONG_LABELS_FOR_CURVES", 10)
    at_step(5, send(signal.SIGUSR2))
    assert [train(tmp_path, *arguments) for _ in range(2)] == [75, 0]
    assert work_of(*arguments, steps_done=5) == stretches[1]
    assert work_of(*arguments) == tuple(map(sum, zip(*stretches, strict=True)))


class Bare(Task):
    steps_per_epoch = 7


def test_a_task_that_says_nothing_is_taken_to_score_its_test_images():
    command = [*TINY, "dataset.max_classes=null", "trainer.batch_size=300", f"task._target_={__name__}.Bare"]
    assert work_of(*command) == (2 * 7, 2 * 1000)
