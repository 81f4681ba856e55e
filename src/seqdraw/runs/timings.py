"""The seconds per step and per scored image that the device check measured, kept for dry runs."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from seqdraw.config.schema import Config
from seqdraw.files import read_text, write_json, writing
from seqdraw.runs.name import settings

_FILE = "timings.json"
# What the time of a step depends on.
NETWORK_KEYS = (
    "task.name",
    "model.",
    "dataset.image_size",
    "trainer.batch_size",
    "optimizer.name",
    "augment.",
    "trainer.ema",
)
METHOD_KEYS = ("loss.", "sampler.name")
_FREE_OF_COST = ("loss.temperature", "loss.q", "loss.tau", "loss.alpha", "loss.inverse_temperature")
# An image's forward pass over its share of a step, whose backward pass costs twice as much.
_FORWARD_SHARE = 1 / 3


class Work(NamedTuple):
    steps: int
    images: int  # that pass through the network outside the steps: in scoring, or for a sampler


@dataclass
class Timings:
    device: str = ""
    seconds: dict[str, float] = field(default_factory=dict)
    image_seconds: dict[str, float] = field(default_factory=dict)  # by network

    def hours(self, config: Config, steps: int, images: int = 0) -> float | None:
        step = self.seconds.get(step_key(config))
        if step is None:
            return None
        usual = _FORWARD_SHARE * step / config.trainer.batch_size
        return (steps * step + images * self.image_seconds.get(step_key(config, NETWORK_KEYS), usual)) / 3600


def step_key(config: Config, prefixes: tuple[str, ...] = (*NETWORK_KEYS, *METHOD_KEYS)) -> str:
    named = settings(config)
    return json.dumps({key: named[key] for key in named if key.startswith(prefixes) and key not in _FREE_OF_COST})


def load(cache_dir: str) -> Timings:
    try:
        return Timings(**json.loads(read_text(Path(cache_dir).expanduser() / _FILE)))
    except (OSError, ValueError, TypeError):  # It is only a cache.
        return Timings()


def save(timings: Timings, cache_dir: str) -> None:
    path = Path(cache_dir).expanduser() / _FILE
    with writing(path, "cache_dir"):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, asdict(timings), "cache_dir")
