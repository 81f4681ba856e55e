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
    "loss.temperature": 1,
    "loss.q": 0,
    "loss.label_smoothing": 0,
    "loss.weight": None,
    "model.frozen": False,
    "model.head_width": 0,
    "sampler.ppo": "replay",
    "schedule._target_": "seqdraw.schedules.stepped",
    "trainer.patience": None,
}


def config_dir() -> Path:
    """Inside the package once installed, and beside `src/` in a checkout."""
    return PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parents[1] / "configs"
