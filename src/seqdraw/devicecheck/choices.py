"""Times the default step with each choice whose speed depends on the device, and says which keys to type."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from seqdraw.config.composer import Composer
from seqdraw.config.overrides import Point, as_arguments
from seqdraw.devicecheck.hours import Stopwatch
from seqdraw.engine import hardware
from seqdraw.runs.completion import complete
from seqdraw.tasks.runtime import Runtime

# A choice must be this much faster than the default to be worth typing.
_WORTH_TYPING = 1.05


def alternatives(runtime: Runtime) -> Iterator[Point]:
    """Each differs from the default in one choice: precision, compiling, or the loss's kernel."""
    on_gpu = runtime.device.type == "cuda"
    if runtime.precision == "bf16":
        yield {"trainer.precision": "fp16" if on_gpu else "fp32"}
    if on_gpu:
        yield {"trainer.compile": "true"}
    yield {"loss.backend": "triton" if on_gpu else "torch"}  # At m = 100 a GPU's default is a Gumbel top-k.


def steps_a_second(composer: Composer, point: Point, runtime: Runtime, graphed_losses: Collection[str]) -> float:
    config = complete(composer.compose(point).config)
    precision = runtime.precision if config.trainer.precision == "auto" else config.trainer.precision
    runtime = replace(runtime, precision=precision, compile=config.trainer.compile)
    return 1 / Stopwatch(runtime, hardware.device_name(runtime.device), graphed_losses).seconds(config)


def name_of(point: Point) -> str:
    return " ".join(as_arguments(point)) or "the defaults"


def advice(speeds: dict[str, float]) -> str:
    """`speeds` is by `name_of`, the defaults' first."""
    (_, default), *others = speeds.items()
    faster = [name for name, speed in sorted(others, key=lambda pair: -pair[1]) if speed > _WORTH_TYPING * default]
    return (
        f"Faster here than the defaults, so type: {' '.join(faster)}"
        if faster
        else "The defaults are the fastest here."
    )
