"""Run folders with chosen scores. Their settings come from the real configs."""

import json
from functools import cache

import yaml

from seqdraw.files import FORMAT
from seqdraw.runs.name import identity, run_name
from tests.running import planned

STRETCH = {"source_digest": "a", "hardware": "V100", "threads": None, "devices": 1, "precision": "fp16"}


@cache
def _composed(overrides):
    (config,) = planned(*overrides.split())
    return identity(config, "data"), config.protocol, config.dataset.synthetic


def make_run(
    out_dir,
    overrides,
    metrics=None,
    status="finished",
    history=(),
    speed=None,
    stretch=(),
    name=None,
    protocol=None,
    **changes,
):
    """`changes` are settings, with `__` for the dot. They spare a composition for each seed and level."""
    # Only the choices of groups are composed, which is slow.
    typed = dict(
        word.replace("noise=0", "noise.rate=0").replace("noise=1", "noise.rate=1").split("=")
        for word in overrides.split()
    )
    values = {key.replace(".", "__"): yaml.safe_load(typed.pop(key)) for key in [*typed] if "." in key or key == "tag"}
    changes = values | changes
    settings, label, synthetic = _composed(" ".join(f"{key}={value}" for key, value in sorted(typed.items())))
    settings = settings | {key.replace("__", "."): value for key, value in changes.items()}
    if "noise__rate" in changes:
        settings["noise.kind"] = "superclass" if changes["noise__rate"] else "none"
    return store_run(out_dir, settings, protocol or label, synthetic, metrics, status, history, speed, stretch, name)


def store_run(
    out_dir,
    settings,
    protocol,
    synthetic,
    metrics=None,
    status="finished",
    history=(),
    speed=None,
    stretch=(),
    name=None,
):
    provenance = {"data": {"partial": False}, "stretches": [STRETCH | {"compiled": False} | dict(stretch)]}
    shared = {"format": FORMAT, "protocol": protocol, "synthetic": synthetic, "provenance": provenance}
    folder = out_dir / (name or run_name(settings))
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(shared | {"settings": settings, "defaults": {}}))
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in history))
    if status != "running":
        result = {"status": status, "metrics": metrics or {}, "steps_per_second": speed}
        (folder / "result.json").write_text(json.dumps(shared | result))
    return folder


def make_seeds(out_dir, overrides, scores, **options):
    """A run per score, which it gets in every metric."""
    names = ("top1", "top5", "top50", "recall@1", "recall@4", "recall@10", "recall@100", "nmi", "f1")
    for seed, score in enumerate(scores):
        outcome = {"status": score} if isinstance(score, str) else {"metrics": dict.fromkeys(names, score)}
        make_run(out_dir, overrides, seed=seed, **outcome, **options)


def pivots(report, name):
    return next(section.pivots for section in report.sections if section.experiment.name == name)


def cell(pivot, row, column):
    return pivot.rows[row][pivot.columns.index(column)]
