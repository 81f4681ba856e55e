"""Who sees which image, and what two runs with one seed have in common."""

import numpy as np
import torch

from seqdraw.engine.train import build_trainer
from seqdraw.runs.locating import Locator
from seqdraw.runs.reading import read_data, split_data
from seqdraw.runs.records import Recorder
from seqdraw.tasks.runtime import Runtime
from tests.running import TINY, planned, task_of

CPU = Runtime(torch.device("cpu"))


def trained_with_scrambled(part, folder, *overrides):
    """The weights and the policy's history after training with one part's pixels replaced."""
    (config,) = planned(*TINY, "loss=triplet", "sampler.interval=2", "model.width=16", f"out_dir={folder}", *overrides)
    run = Locator().run_of(config)
    run.folder.path.mkdir(exist_ok=True)
    data = run.data
    if part:
        chosen = {image.tobytes() for image in data.images(run.splits.parts[part].numbers)}
        for image in (*data.train.images, *data.test.images):
            if image.tobytes() in chosen:
                image[:] = np.random.default_rng(int(image.sum())).integers(0, 256, image.shape)
    task = task_of(config, CPU, data)
    trainer = build_trainer(config, task, CPU)
    trainer.fit(Recorder(run))
    weights = torch.cat([value.flatten() for value in task.parts["model"].state_dict().values()])
    return weights, task.sampler.history, trainer.history[-1]["recall@1"]


def test_no_test_image_reaches_the_policy_or_the_weights(tmp_path):
    clean, scrambled = (trained_with_scrambled(part, tmp_path) for part in (None, "test"))
    assert torch.equal(clean[0], scrambled[0]) and clean[1] == scrambled[1]
    assert clean[2] > scrambled[2] + 20


def test_no_validation_image_reaches_a_gradient(tmp_path):
    # A frozen histogram closes the one road that validation may take to the weights.
    clean, scrambled = (trained_with_scrambled(part, tmp_path, "sampler=asr_frozen") for part in (None, "validation"))
    assert torch.equal(clean[0], scrambled[0])
    assert clean[1] != scrambled[1]


def test_every_sampler_trains_on_the_same_85_percent_of_the_first_classes():
    configs = planned("dataset=demo", "loss=triplet", "sampler=asr_ppo,semihard", "seed=0,1")
    first, *others = (split_data(config, read_data(config)) for config in configs)
    assert (len(first.train), len(first.validation), len(first.test)) == (1700, 300, 2000)
    assert first.train.labels.max() == 49 < first.test.labels.min()
    assert all(np.array_equal(first.train.images, other.train.images) for other in others)


def test_two_losses_see_the_same_weights_labels_and_batches():
    def beginning(config):
        task = task_of(config)
        return task.model.state_dict(), [task.train.load(batch.inputs) for batch in task.batches(2, 0)]

    ce, wswr, other_seed, _ = map(beginning, planned(*TINY, "noise=0.5", "seed=0,1", "loss=ce,wswr"))
    torch.testing.assert_close(ce, wswr, rtol=0, atol=0)
    assert not torch.equal(ce[1][0][1], other_seed[1][0][1])


def test_noise_touches_training_labels_alone():
    clean, noisy = planned("dataset=demo", "dataset.val_fraction=0.1", "dataset.fraction=0.5", "noise=0,1")
    data = read_data(clean)
    before, after = (split_data(config, data).parts.values() for config in (clean, noisy))
    for old, new, changed in zip(before, after, (True, False, False), strict=True):
        assert np.array_equal(old.images, new.images)
        assert (old.labels != new.labels).any() == changed
