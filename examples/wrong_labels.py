"""Measures the probe, its short lists and the suspects where the true labels are known, over seeds.

python examples/wrong_labels.py lists 10 dataset=folder data_dir=birds noise=symmetric noise.rate=0.15

The first word is `probe`, `lists` or `suspects`, and the second the number of seeds. The rest are `train.py`'s
arguments. Each seed draws other noise, and holds other validation images out, whose labels are as noisy as the rest.
"""

import sys
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import torch
from cleanlab.classification import CleanLearning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from seqdraw import api
from seqdraw.cli.plan import plan
from seqdraw.config.composer import composer_for
from seqdraw.config.overrides import typed_axes
from seqdraw.data.images import Array
from seqdraw.data.splits import Splits
from seqdraw.engine.features import store_for
from seqdraw.errors import UserError
from seqdraw.inference.suspects import find_suspects
from seqdraw.inference.trained import TrainedModel
from seqdraw.paths import config_dir
from seqdraw.runs.reading import read_data, split_data
from seqdraw.tasks.runtime import Runtime

COVERAGE = 0.95
Scores = dict[str, float]


def embedded(arguments: list[str]) -> Splits:
    with composer_for(config_dir()) as composer:
        ((_, config),) = plan(composer, typed_axes(arguments))
    data = read_data(config)
    return split_data(config, data).with_images(store_for(config, data, Runtime(torch.device("cpu"))).features)


def trained_head(arguments: list[str]) -> TrainedModel:
    model = api.load(api.train(*arguments)["folder"])
    model.network = model.network.get_submodule("head")
    return model


def true_counts(splits: Splits) -> Array:
    return np.bincount(splits.true_labels.get("train", splits.train.labels))


def probe(arguments: list[str]) -> Scores:
    """Top-1 on all the classes, and on the rarest third of them."""
    splits = embedded(arguments)
    scores: Scores = {}
    train, test = np.asarray(splits.train.images), np.asarray(splits.test.images)
    guesses = {"probe": trained_head(arguments)(torch.from_numpy(test)).argmax(1).numpy()}
    for c in (1, 2, 3):
        peer = LogisticRegression(C=c, class_weight="balanced", max_iter=1000)
        peer.fit(normalize(train - train.mean(0)), splits.train.labels)
        guesses[f"scikit-learn, C = {c}"] = peer.predict(normalize(test - train.mean(0)))
    is_rare = np.isin(splits.test.labels, np.argsort(true_counts(splits), kind="stable")[: splits.classes // 3])
    for name, guessed in guesses.items():
        hits = 100 * (guessed == splits.test.labels)
        scores |= {name: hits.mean(), f"{name}, rare classes": hits[is_rare].mean()}
    return scores


def lists(arguments: list[str]) -> Scores:
    """Lists assume new images from the same source, so a test image counts as often as its class trains."""
    arguments = ["dataset.val_fraction=0.15", "noise.validation=true", *arguments]
    splits, model, scores = embedded(arguments), trained_head(arguments), {}
    assert splits.validation is not None and model.classes
    labels, given = splits.test.labels, splits.validation.labels
    weights = (true_counts(splits) / np.bincount(labels))[labels]
    wrong = float((given != splits.true_labels.get("validation", given)).mean())
    shares = {"plain": 0.0}
    asked: dict[str, float | str] = {"the share of wrong labels": min(wrong, 0.5), "auto": "auto"}
    for name, label_noise in asked.items():
        with suppress(UserError):  # A refusal shows in the count.
            shares[name] = model.noise_share(label_noise)
    for name, share in shares.items():
        try:
            found = model.short_lists(torch.from_numpy(np.asarray(splits.test.images)), COVERAGE, share)
        except UserError:
            continue
        covered = [100 * (model.classes[label] in own) for label, own in zip(labels, found, strict=True)]
        scores[f"{name}: share"] = 100 * share
        scores[f"{name}: covered"] = float(np.average(covered, weights=weights))
        scores[f"{name}: size"] = float(np.average([*map(len, found)], weights=weights))
    return scores


def suspects(arguments: list[str]) -> Scores:
    """Of the training images. The first are as many as are wrong."""
    splits, scores = embedded(arguments), {}
    features, labels = np.asarray(splits.train.images), splits.train.labels
    is_wrong = labels != splits.true_labels["train"]
    ours = find_suspects(features, labels, np.arange(len(labels)))
    theirs = CleanLearning(seed=0, find_label_issues_kwargs={"n_jobs": 1}).find_label_issues(features, labels)
    for name, order, flagged, suggested in (
        ("ours", ours.order(), ours.flagged, ours.suggested),
        ("cleanlab", np.argsort(theirs.label_quality), theirs.is_label_issue, theirs.predicted_label),
    ):
        scores[f"{name}: wrong among the first"] = 100 * is_wrong[order[: is_wrong.sum()]].mean()
        scores[f"{name}: wrong among the flagged"] = 100 * is_wrong[flagged].mean()
        scores[f"{name}: flagged among the wrong"] = 100 * flagged[is_wrong].mean()
        scores[f"{name}: rightly suggested"] = 100 * (suggested == splits.true_labels["train"])[is_wrong].mean()
    return scores | {"wrong": is_wrong.sum()}


def main(what: str, seeds: str, *arguments: str) -> None:
    measures: dict[str, Callable[[list[str]], Scores]] = {"probe": probe, "lists": lists, "suspects": suspects}
    commands = [["recipe=probe", f"seed={seed}", *arguments] for seed in range(int(seeds))]
    if what == "lists":
        commands = [[*command, f"dataset.split_seed={seed}"] for seed, command in enumerate(commands)]
    scores = pd.DataFrame([measures[what](command) for command in commands])
    print(scores.agg(["mean", "std", "min", "count"]).T.round(1).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
