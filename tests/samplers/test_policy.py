import ast
import io
import runpy

import numpy as np
import pytest
import torch
from scipy.stats import ttest_ind

from benchmarks.toy_environment import play
from seqdraw.samplers import ASRSampler
from seqdraw.samplers.asr.state import READINGS, take_reading
from tests.running import ROOT


def observe(sampler, scores):
    return [sampler.observe(dict.fromkeys(READINGS, score)) for score in scores]


@pytest.mark.parametrize("target", ["low", "high"])
def test_both_learners_move_the_mass_to_the_target_and_beat_random_actions(target):
    def final_masses(learner):
        return [play(learner, target, seed).history[-1]["score"] for seed in range(100, 106)]

    control = final_masses("random")
    for learner in ("ppo", "reinforce"):
        masses = final_masses(learner)
        assert np.mean(masses) > 0.6
        assert ttest_ind(masses, control, equal_var=False, alternative="greater").pvalue < 0.025


def test_ppo_clips():
    assert any(record.get("clipped") for record in play("ppo", "low", 0, updates=60).history)


def test_the_frozen_control_keeps_its_histogram():
    sampler = ASRSampler("frozen")
    observe(sampler, [0.1, 0.5, 0.2])
    torch.testing.assert_close(sampler.log_histogram, ASRSampler().log_histogram)


def test_an_action_multiplies_each_bin_by_one_of_three_factors():
    histogram = np.array(observe(ASRSampler("random", init="random"), [0.5])[0]["histogram"])
    assert histogram.sum() == pytest.approx(1)
    assert np.unique((histogram / histogram.max()).round(4)).tolist() == pytest.approx([0.64, 0.8, 1])


def test_rewards():
    scores = [0.5, 0.53, 0.49, 0.49]
    assert [r["reward"] for r in observe(ASRSampler(reward="sign", state="score"), scores)] == [0, 1, -1, 0]
    assert [r["reward"] for r in observe(ASRSampler(), scores)] == pytest.approx([0, 1, -4 / 12.5**0.5, 0])


def test_the_score_is_the_weighted_mean():
    reading = dict.fromkeys(READINGS, 0.0) | {"recall@1": 0.2, "nmi": 0.6, "f1": 1.0}
    assert ASRSampler().observe(reading)["score"] == pytest.approx(0.4)
    assert ASRSampler(f1_weight=2).observe(reading)["score"] == pytest.approx(0.7)


def test_a_reading_has_the_mean_distances():
    points, labels = torch.randn(30, 5), torch.arange(5).repeat(6)
    distances, same = torch.cdist(points.double(), points.double()), labels[:, None] == labels
    reading = take_reading(points, labels)
    assert reading["within"] == pytest.approx(distances[same & ~torch.eye(30).bool()].mean().item(), rel=1e-4)
    assert reading["between"] == pytest.approx(distances[~same].mean().item(), rel=1e-4)


@pytest.mark.parametrize("learner", ["ppo", "reinforce", "random"])
def test_a_restored_sampler_goes_on_alike(learner):
    original, restored, file = ASRSampler(learner), ASRSampler(learner, seed=9), io.BytesIO()
    observe(original, np.random.default_rng(0).random(8))
    torch.save(original.state_dict(), file)
    file.seek(0)
    restored.load_state_dict(torch.load(file, weights_only=True))
    with torch.no_grad():  # As in an evaluation loop.
        assert observe(restored, [0.3, 0.9, 0.1]) == observe(original, [0.3, 0.9, 0.1])


def test_the_example_learns(capsys):
    sampler = runpy.run_path(str(ROOT / "examples" / "asr_with_pml.py"))["sampler"]
    before, after = (ast.literal_eval(line.split(" ", 1)[1]) for line in capsys.readouterr().out.splitlines())
    assert after["recall@1"] > before["recall@1"] + 15
    assert len(sampler.history) == 15
