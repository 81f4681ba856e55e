"""`sampler=asr_pads`. The JSON file holds the first histograms that PADS's code computes, at its commit 5725887."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F

from seqdraw.config.instantiate import instantiate
from seqdraw.data.batching import BatchesWithReplacement
from seqdraw.data.images import ImageData, Split
from seqdraw.models import small_cnn
from seqdraw.runs.name import settings
from seqdraw.runs.reading import split_data
from seqdraw.samplers import ASRSampler
from tests.running import ROOT, TINY, checkpoint_of, only_run, planned, train
from tests.samplers.test_draws import assert_fits

FIRST = json.loads(Path(__file__).with_name("pads_first_histograms.json").read_text())


def shipped(group, *arguments):
    (config,) = planned("dataset=cub", "sampler=asr_pads", *arguments)
    return instantiate(group, getattr(config, group))


@pytest.mark.parametrize("init", FIRST)
def test_the_first_histograms_are_those_of_pads(init):
    np.testing.assert_allclose(ASRSampler(init=init, histogram="pads").log_histogram.exp(), FIRST[init], rtol=1e-4)


@pytest.mark.parametrize("init", ["normal_low", "distance"])
def test_the_anchor_may_be_its_own_positive_and_any_image_the_negative(init):
    angles = torch.tensor([0.0, 0.43, 0.38, 0.47, 0.52, 0.57, 0.3, 2.5])
    points, labels = torch.stack([angles.cos(), angles.sin()], 1), torch.arange(4).repeat_interleave(2)
    sampler, counts = shipped("sampler", f"sampler.init={init}"), np.zeros((8, 8), int)
    for _ in range(2000):
        _, positives, negatives = sampler(points, labels)
        counts[positives[0], negatives[0]] += 1
    bins = np.digitize((points - points[0]).norm(dim=1), np.linspace(0.1, 1.4, 30)[1:-1])
    assert_fits(counts.ravel(), np.outer(labels == 0, np.array(FIRST[init])[bins]).ravel())


def test_the_triplet_loss_squares_its_distances():
    points, labels = F.normalize(torch.randn(16, 4)).requires_grad_(), torch.arange(8).repeat(2)
    triplets = shipped("sampler", "sampler.init=distance")(points, labels)
    assert (triplets[0] == triplets[1]).any() and (triplets[0] == triplets[2]).any()
    ours = shipped("loss")(points, labels, triplets)
    theirs = F.triplet_margin_with_distance_loss(
        *(points[indices] for indices in triplets),
        distance_function=lambda one, other: (one - other).square().sum(1),
        margin=0.2,
        reduction="sum",
    )
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, points), torch.autograd.grad(theirs, points))


@pytest.mark.parametrize(("sampler", "moving"), [("asr_pads", {"weight", "bias"}), ("asr_ppo", set())])
def test_what_a_pretrained_batch_norm_learns(tmp_path, sampler, moving):
    first = small_cnn(128, width=4)
    safetensors.torch.save_file(first.state_dict(), tmp_path / "first.safetensors")
    arguments = f"sampler={sampler}", "sampler.interval=2", f"model.weights={tmp_path / 'first.safetensors'}"
    assert train(tmp_path / "runs", *TINY, "loss=triplet", *arguments) == 0
    checkpoint = checkpoint_of(only_run(tmp_path / "runs"))
    last = {name: checkpoint["model"][f"backbone.2.{name}"] for name in first[2].state_dict()}
    assert {name for name, value in first[2].state_dict().items() if not torch.equal(value, last[name])} == moving
    rewards = {record["reward"] for record in checkpoint["sampler"]["_extra_state"]["history"]}
    assert (rewards <= {-1, 0, 1}) == (sampler == "asr_pads")


@pytest.mark.parametrize("arguments", ["dataset=cub", "dataset=sop", "dataset=cars loss=margin"])
def test_it_counts_as_the_papers_recipe(arguments):
    assert planned("sampler=asr_pads", *arguments.split())[0].protocol == "paper"


@pytest.mark.parametrize(
    "arguments",
    [
        "sampler=asr_pads loss.squared=false",
        "sampler=asr_pads task.with_replacement=false",
        "sampler=asr_pads task.train_batch_norm_affine=false",
        "sampler=asr_ppo loss.squared=true",
        "sampler=distance task.train_batch_norm_affine=true",
    ],
)
def test_a_mixture_of_the_two_readings_does_not(arguments):
    assert planned("dataset=cub", *arguments.split())[0].protocol == "custom"


def test_it_differs_from_the_default_in_the_keys_that_the_manual_lists():
    default, pads = (settings(planned("dataset=cub", f"sampler={name}")[0]) for name in ("asr_ppo", "asr_pads"))
    manual = (
        (ROOT / "docs" / "asr.md").read_text(encoding="utf-8").partition("## Two readings")[2].partition("\n## ")[0]
    )
    differing = {key for key in pads if pads[key] != default[key]} - {"sampler.name"}
    assert len(differing) == 8 and all(f"`{key}`" in manual for key in differing)


def test_its_batches_repeat_classes_and_images_as_often_as_draws_with_replacement_do():
    labels = np.arange(100).repeat(50)
    batching = BatchesWithReplacement(labels, 112, 2, steps=300)
    batches = np.stack(batching.epoch(np.random.RandomState(0)))
    classes = labels[batches[:, ::2]]
    assert (classes == labels[batches[:, 1::2]]).all()
    assert (classes[:, 2:] != classes[:, 1:-1]).all() and (classes[:, 2:] != classes[:, :-2]).all()
    # A class that has not come yet is drawn with a chance of 1/100, then 1/99, and from then on 1/98.
    expected = 100 * (1 - 0.99 * (98 / 99) * (97 / 98) ** 54)
    assert np.mean([len(set(own)) for own in classes]) == pytest.approx(expected, abs=0.5) and round(expected) == 44
    assert (batches[:, ::2] == batches[:, 1::2]).mean() == pytest.approx(1 / 50, abs=0.005)


@pytest.mark.parametrize("classes", [2, 3, 9])
def test_no_batch_has_more_of_a_class_than_averaging_allows_for(classes):
    labels = np.arange(classes).repeat(20)
    batching = BatchesWithReplacement(labels, 21, 2, steps=200)
    batches = batching.epoch(np.random.RandomState(0))
    assert max(np.bincount(labels[batch]).max() for batch in batches) <= batching.most_of_a_class()
    assert {len(batch) for batch in batches} == {21}


@pytest.mark.parametrize(("sampler", "is_last"), [("asr_pads", True), ("asr_ppo", False)])
def test_on_sop_it_validates_on_the_last_classes(sampler, is_last):
    labels = np.arange(2 * 11_318).repeat(2)
    train, test = (Split(np.zeros((len(half), 1, 1, 3), np.uint8), half) for half in np.split(labels, 2))
    splits = split_data(planned("dataset=sop", f"sampler={sampler}")[0], ImageData(train, test, 2 * 11_318))
    assert (np.unique(splits.validation.labels).tolist() == list(range(9620, 11_318))) == is_last
