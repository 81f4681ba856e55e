"""From a command line to its runs: expanded, composed, checked and deduplicated."""

import json
from dataclasses import dataclass

from seqdraw.cli.composer import Composer
from seqdraw.cli.console import log
from seqdraw.cli.overrides import Axes, Point, check_size, listed_axes, points
from seqdraw.engine.checks import check
from seqdraw.engine.identity import NOT_DECISIVE, settings
from seqdraw.engine.schema import Config
from seqdraw.errors import UserError


@dataclass(frozen=True)
class PlannedRun:
    overrides: Point  # Hydra composes `config` from these alone
    config: Config


def plan(composer: Composer, typed: Axes, devices: int = 1) -> list[PlannedRun]:
    """A key that only some runs have, like `loss.m`, applies to those.

    A key that none has is added to all, and so is either read as a class's argument or refused.
    """
    wanted = expand(composer, typed)
    composed = [composer.compose(point) for point in wanted]
    used = {key for _, applied in composed for key in applied}
    # A grid's key may be for options that the command has narrowed away.
    unused = {key for point in wanted for key in point if key in typed or key.partition(".")[0] not in typed} - used
    if unused:
        composed = [composer.compose({"++" * (key in unused) + key: point[key] for key in point}) for point in wanted]
    runs: dict[str, PlannedRun] = {}
    for config, applied in composed:
        key = json.dumps([settings(config), config.data_dir, config.out_dir, config.dataset.arguments])
        if key not in runs:
            check(config, devices)
            runs[key] = PlannedRun(applied, config)
    for key in typed.keys() & {*NOT_DECISIVE} - {"data_dir", "out_dir", "protocol"}:
        if len(typed[key]) > 1:
            log.warning(
                "%s does not make another run, so only %s is used. For each value, give a command a tag= of its own.",
                *(key, typed[key][0]),
            )
    return list(runs.values())


def expand(composer: Composer, typed: Axes) -> list[Point]:
    """The overrides of each run, before anything is composed."""
    wanted = [cell | chosen for chosen in points(typed) for cell in _cells(composer, chosen)]
    wanted = list({json.dumps(point, sort_keys=True): point for point in wanted}.values())
    check_size(len(wanted), typed or {"the experiment": []})
    if not wanted:
        raise UserError("The sweep is empty. Check its ranges.")
    return wanted


def _cells(composer: Composer, chosen: Point) -> list[Point]:
    """An experiment is a union of grids. What was typed replaces that axis in each."""
    tree = composer.tree({key: text for key, text in chosen.items() if key in ("experiment", "protocol")})[0]
    experiment = tree.get("experiment") or {}
    shared = {"wandb.group": chosen["experiment"]} if "experiment" in chosen and not tree["wandb"]["group"] else {}
    grids = experiment.get("grids", [{}])
    if not isinstance(grids, list) or not all(isinstance(grid, dict) for grid in grids):
        raise UserError("The experiment's grids are not a list of mappings. Start each with `- `.")
    axes = (listed_axes(shared | grid | experiment.get(tree["protocol"], {})) for grid in grids)
    return [{key: text for key, text in point.items() if key not in chosen} for own in axes for point in points(own)]
