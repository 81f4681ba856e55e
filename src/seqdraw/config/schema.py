"""The keys of a config and their types. Their values, and what they mean, are in `configs/`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from omegaconf import MISSING


@dataclass
class DatasetConfig:
    _target_: str = MISSING
    name: str = MISSING
    num_classes: int | None = MISSING
    has_superclasses: bool = MISSING
    synthetic: bool = MISSING
    tasks: list[str] | None = MISSING
    image_size: int = MISSING
    mean: list[float] = MISSING
    std: list[float] = MISSING
    square_test_resize: bool = MISSING
    fraction: float = MISSING
    imbalance: float = MISSING
    max_classes: int | None = MISSING
    classes: str | None = MISSING
    val_fraction: float = MISSING
    val_whole_classes: bool = MISSING
    val_last_classes: bool = MISSING
    unseen_classes: bool | None = MISSING
    split_seed: int = MISSING
    skip_broken: bool = MISSING
    # The group's other keys, which go to its reader.
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass
class NoiseConfig:
    _target_: str = MISSING
    kind: str = MISSING
    rate: float = MISSING
    validation: bool = MISSING
    # False if the command names no noise model, not even one at a rate of 0. It is not stored.
    is_chosen: bool = field(default=True, compare=False)
    # The group's other keys, which go to its function.
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass
class AugmentConfig:
    name: str = MISSING
    crop_and_flip: bool = MISSING
    padding: int = MISSING
    degrees: float = MISSING
    image: Any = MISSING
    batch: Any = MISSING
    inputs: Any = MISSING


@dataclass
class TrainerConfig:
    epochs: int = MISSING
    batch_size: int = MISSING
    eval_every: int = MISSING
    patience: int | None = MISSING
    monitor: str | None = MISSING
    ema: float | None = MISSING
    device: str = MISSING
    precision: str = MISSING
    compile: bool = MISSING
    graph: str = MISSING
    workers: int | None = MISSING
    checkpoint_minutes: float = MISSING
    plots: bool = MISSING
    curve_points: int | None = MISSING
    ema_warmup: bool = MISSING
    grad_clip: float | None = MISSING
    grad_accum_steps: int = MISSING


@dataclass
class WandbConfig:
    mode: str = MISSING
    project: str | None = MISSING
    name: str | None = MISSING
    tags: list[str] = MISSING
    entity: str | None = MISSING
    group: str | None = MISSING


@dataclass
class Config:
    """The `Any` groups are arguments of their `_target_`, which checks them."""

    data_dir: str = MISSING
    out_dir: str = MISSING
    cache_dir: str = MISSING
    seed: int = MISSING
    tag: str | None = MISSING
    rerun: bool = MISSING
    reuse: bool = MISSING
    dry_run: bool = MISSING
    fetch: bool = MISSING
    protocol: str = MISSING
    objective: str | None = MISSING
    runs_per_gpu: int = MISSING
    dataset: DatasetConfig = field(default_factory=DatasetConfig)
    noise: NoiseConfig = field(default_factory=NoiseConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)
    task: Any = MISSING
    model: Any = MISSING
    loss: Any = MISSING
    sampler: Any = MISSING
    optimizer: Any = MISSING
    schedule: Any = MISSING
    metrics: Any = MISSING
    algorithm: Any = field(default_factory=dict)

    @property
    def noise_file(self) -> Path:
        """`noise.file`, in the working folder or else in `data_dir`."""
        file = Path(str(self.noise.arguments["file"])).expanduser()
        return next((path for path in (file, Path(self.data_dir).expanduser() / file) if path.is_file()), file)


def as_tree(config: Config) -> dict[str, Any]:
    """The keys as users write them."""
    tree = asdict(config)
    del tree["noise"]["is_chosen"]
    for group in ("dataset", "noise"):
        tree[group] |= tree[group].pop("arguments")
    return tree


def flattened(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted key, with each number written one way."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = _plain(value)
    return flat


def _plain(value: Any) -> Any:
    """1.0 is 1, and 0.7000000000000001 is 0.7."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        value = float(f"{value:.12g}")
        return int(value) if value.is_integer() else value
    return value
