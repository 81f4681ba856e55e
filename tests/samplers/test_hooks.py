"""What a task sees of a sampler, and what a CUDA graph needs of it."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.spatial.distance import cdist

from benchmarks.launches import Launches
from seqdraw.samplers import ASRSampler, SemihardSampler
from seqdraw.samplers.asr.state import READINGS
from tests.running import python
from tests.samplers.test_draws import CENTRES, SAMPLERS

READING = dict.fromkeys(READINGS, 0.5)


def batch():
    return F.normalize(torch.randn(13, 3)), torch.arange(13) // 2  # The last image has no positive.


def test_a_fixed_rule_asks_for_nothing():
    sampler = SemihardSampler()
    assert not sampler.needs_validation and sampler.after_step(30, 60, lambda: 1 / 0) is None
    assert sampler.figures() == sampler.summary() == {}


def test_asr_validates_only_at_its_interval_and_then_has_figures():
    sampler = ASRSampler(interval=3)
    assert sampler.needs_validation and sampler.after_step(2, 12, lambda: 1 / 0) is None
    assert sampler.figures() == sampler.summary() == {}
    logged = sampler.after_step(3, 12, batch)
    names = ("progress", "score", "reward", "entropy", "histogram", "drawn", "moved")
    assert logged == {f"asr/{name}": sampler.history[0][name] for name in names} and logged["asr/progress"] == 0.25
    figures = sampler.figures()
    assert list(figures) == ["sampling", "reward"]
    assert figures["reward"].axes[1].lines[0].get_ydata() == [logged["asr/score"]]


def test_importing_the_samplers_loads_no_optional_library():
    code = "import sys, seqdraw.samplers; print({'matplotlib', 'pytorch_metric_learning'} & set(sys.modules))"
    assert python(code).strip() == "set()"


def test_moved_is_the_total_variation_from_the_first_histograms_draws():
    sampler = ASRSampler("random", init="uniform_low")
    first = sampler.log_histogram.double().exp().numpy()
    sampler(*batch())
    assert sampler.observe(READING)["moved"] == 0
    for _ in range(5):
        current = np.array(sampler.observe(READING)["histogram"])
    variations = []
    for points, labels in (batch(), batch()):
        sampler(points, labels)
        bins = abs(cdist(points, points)[:, :, None] - CENTRES).argmin(2)
        for anchor in range(12):
            now, before = (
                histogram[bins[anchor, (labels != labels[anchor]).numpy()]] for histogram in (current, first)
            )
            variations.append(abs(now / now.sum() - before / before.sum()).sum() / 2)
    restored = ASRSampler("random", init="random")
    restored.load_state_dict(sampler.state_dict())
    assert (
        sampler.observe(READING)["moved"]
        == restored.observe(READING)["moved"]
        == pytest.approx(np.mean(variations), rel=1e-4)
    )
    assert np.mean(variations) > 0.01
    # The last two of seven updates, of which the first saw no batch.
    assert sampler.summary() == pytest.approx({"draws_moved": 100 * np.mean(variations) / 2}, rel=1e-4)


def test_asr_changes_its_device_tensors_only_in_place():
    sampler = ASRSampler()
    sampler.draw(*batch())

    def addresses():
        return {name: value.data_ptr() for name, value in vars(sampler).items() if isinstance(value, torch.Tensor)}

    held, start, saved = sampler.log_histogram, addresses(), sampler.state_dict()
    first = held.clone()
    for act in (lambda: sampler.draw(*batch()), lambda: sampler.observe(READING), lambda: sampler.update(*batch())):
        act()
        assert addresses() == start
    assert not torch.equal(held, first)
    sampler.load_state_dict(saved)
    assert addresses() == start and torch.equal(held, first)
    assert sum(sampler.observe(READING)["drawn"]) == 12


@pytest.mark.parametrize("make", SAMPLERS)
def test_after_the_first_draw_nothing_waits_for_the_host_or_comes_from_it(make):
    sampler, on_device = make(), [tensor.to("meta") for tensor in batch()]
    sampler.draw(*on_device)
    with Launches() as counted:
        sampler.draw(*on_device)
    assert counted.operations and counted.on_host == []
