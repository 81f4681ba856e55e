"""From a command line to its runs: composed, checked and deduplicated."""

import json

from seqdraw.config.checks import check_values
from seqdraw.config.composer import Composed, Composer
from seqdraw.config.grids import compose_all
from seqdraw.config.overrides import Axes
from seqdraw.errors import UserError


def composed_runs(composer: Composer, typed: Axes) -> list[Composed]:
    """As far as it goes without torch."""
    runs = compose_all(composer, typed)
    for run in runs:
        check_values(run.config)
    return runs


def plan(composer: Composer, typed: Axes, devices: int | None = 1) -> list[Composed]:
    """`devices` is for each run. None stands for those that this process was started with."""
    composed = composed_runs(composer, typed)

    # Only now, so that a mistyped key does not wait for torch.
    from seqdraw.engine import distributed
    from seqdraw.engine.checks import check_parts
    from seqdraw.runs.completion import complete
    from seqdraw.runs.name import NOT_DECISIVE, settings

    for key, values in typed.items():
        name = key.lstrip("+")
        is_idle = name in NOT_DECISIVE or name.partition(".")[0] in NOT_DECISIVE
        if is_idle and len(set(values)) > 1 and name not in ("data_dir", "out_dir", "protocol"):
            raise UserError(
                f"{name} does not make another run, so its values cannot be swept. "
                "Run a command for each, with a tag= of its own."
            )
    runs: dict[str, Composed] = {}
    for overrides, config in composed:
        config = complete(config)
        dataset = config.dataset
        key = json.dumps([settings(config), config.data_dir, config.out_dir, repr(dataset)])
        if key not in runs:
            check_parts(config, devices or distributed.place().world_size)
            runs[key] = Composed(overrides, config)
    return list(runs.values())
