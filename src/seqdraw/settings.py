"""What the engine and the report both know about settings. It imports neither torch nor Hydra."""

from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent

# A setting added after a release goes here, with the value that older runs implied, so they keep their names.
IMPLIED_BY_OLDER_RUNS: dict[str, Any] = {
    "augment.name": "paper",
    "augment.crop_and_flip": True,
    "augment.image": None,
    "augment.batch": None,
    "augment.inputs": None,
    "loss.temperature": 1,
    "loss.q": 0,
    "loss.label_smoothing": 0,
    "loss.weight": None,
    "model.frozen": False,
    "model.head_width": 0,
    "model.head_depth": 1,
    "model.head_components": 0,
    "sampler.ppo": "replay",
    "schedule._target_": "seqdraw.schedules.stepped",
    "task.steps_per_epoch": None,
    "trainer.patience": None,
}
# What a run's folder spells out before its hash: the word in front of each value, and the value to leave out.
SPELLED_IN_NAMES: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(("dataset.name", "model.name", "loss.name", "sampler.name", "sampler.init"), ("", None)),
    "loss.k": ("k", 5),
    "loss.m": ("m", None),
    "noise.rate": ("noise", 0),
    "dataset.fraction": ("frac", 1),
}


def config_dir() -> Path:
    """Inside the package once installed, and beside `src/` in a checkout."""
    return PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parents[1] / "configs"
