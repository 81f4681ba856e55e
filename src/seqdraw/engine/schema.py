"""The keys of a config and their types. Their values, and what they mean, are in `configs/`."""

from dataclasses import dataclass, field
from typing import Any

from omegaconf import MISSING


@dataclass
class DatasetConfig:
    _target_: str = MISSING
    name: str = MISSING
    num_classes: int | None = MISSING
    has_superclasses: bool = MISSING
    synthetic: bool = MISSING
    tasks: list[str] = MISSING
    image_size: int = MISSING
    mean: list[float] = MISSING
    std: list[float] = MISSING
    square_test_resize: bool = MISSING
    fraction: float = MISSING
    max_classes: int | None = MISSING
    val_fraction: float = MISSING
    val_whole_classes: bool = MISSING
    split_seed: int = MISSING
    skip_broken: bool = MISSING


@dataclass
class NoiseConfig:
    kind: str = MISSING
    rate: float = MISSING


@dataclass
class ScheduleConfig:
    length: float = MISSING
    warmup: float = MISSING
    milestones: list[float] = MISSING
    factor: float = MISSING


@dataclass
class TrainerConfig:
    epochs: int = MISSING
    batch_size: int = MISSING
    eval_every: int = MISSING
    device: str = MISSING
    precision: str = MISSING
    compile: bool = MISSING
    workers: int | None = MISSING
    checkpoint_minutes: float = MISSING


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
    dry_run: bool = MISSING
    fetch: bool = MISSING
    protocol: str = MISSING
    runs_per_gpu: int = MISSING
    dataset: DatasetConfig = field(default_factory=DatasetConfig)
    noise: NoiseConfig = field(default_factory=NoiseConfig)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)
    task: Any = MISSING
    model: Any = MISSING
    loss: Any = MISSING
    sampler: Any = MISSING
    optimizer: Any = MISSING
    paper: Any = MISSING
