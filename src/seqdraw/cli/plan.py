"""From a command line to its runs: expanded, checked, labelled and deduplicated."""

import json
from dataclasses import dataclass, replace

from seqdraw.cli.checks import check
from seqdraw.cli.composer import Composer
from seqdraw.cli.overrides import Axes, Point, listed_axes, points
from seqdraw.engine.identity import settings
from seqdraw.engine.schema import Config
from seqdraw.errors import UserError, check_choice

# Which of the papers' runs this is. Any value of these keeps the recipe.
_CHOICES = ("dataset", "loss", "sampler")
_FREE = ("seed", "tag", "noise.rate", "loss.k", "loss.m", "sampler.init", "trainer.eval_every")


@dataclass(frozen=True)
class PlannedRun:
    overrides: Point  # Hydra composes `config` from these alone
    config: Config


def plan(composer: Composer, typed: Axes, devices: int = 1) -> list[PlannedRun]:
    """A key that only some runs have, like `loss.m`, applies to those. A key that none has is an error."""
    runs: dict[str, PlannedRun] = {}
    unused: set[str] | None = None
    for chosen in points(typed):
        experiment, protocol = chosen.pop("experiment", None), chosen.pop("protocol", "paper")
        check_choice("protocol", protocol, ("paper", "reduced"))
        for cell in _cells(composer, experiment, protocol, chosen):
            run, unknown = _planned(composer, cell | chosen, protocol)
            check(run.config, devices)
            runs.setdefault(json.dumps([settings(run.config), run.config.data_dir, run.config.out_dir]), run)
            ignored = set(unknown) & chosen.keys()
            unused = ignored if unused is None else unused & ignored
    if not runs:
        raise UserError("The sweep is empty. Check its ranges.")
    if unused:
        raise composer.unknown_key(min(unused), run.config)
    return list(runs.values())


def _cells(composer: Composer, experiment: str | None, protocol: str, chosen: Point) -> list[Point]:
    """An experiment is a union of grids. What was typed replaces that axis in each."""
    if experiment is None:
        return [{}]
    definition = composer.read("experiment", experiment)
    cells = []
    for grid in definition["grids"]:
        axes = listed_axes({"wandb.group": experiment} | grid | definition.get(protocol, {}))
        for point in points(axes):
            cell = {key: value for key, value in point.items() if key not in chosen}
            if cell not in cells:
                cells.append(cell)
    return cells


def _planned(composer: Composer, point: Point, protocol: str) -> tuple[PlannedRun, list[str]]:
    config, unknown = composer.compose(point)
    reductions = points(listed_axes(composer.read("reduced", config.task["name"]).get(config.dataset.name, {})))[0]
    if protocol == "reduced":
        point = reductions | point
        config, unknown = composer.compose(point)
    choices = {key: value for key, value in point.items() if key in _CHOICES}
    if _follows(config, composer.recipe(choices)):
        label = "paper"
    elif protocol == "reduced" or _follows(config, composer.recipe(reductions | choices)):
        label = "reduced"
    else:
        label = "custom"
    overrides = {key: value for key, value in point.items() if key not in unknown}
    return PlannedRun(overrides | {"protocol": label}, replace(config, protocol=label)), unknown


def _follows(config: Config, recipe: Config) -> bool:
    """Whether the run is a paper's `recipe`, apart from what that paper's tables vary."""
    if recipe.paper is None:
        return False
    actual, expected = settings(config), settings(recipe)
    varied = {"noise.kind": ["superclass"]} | recipe.paper
    return all(
        key in _FREE or actual.get(key) in [expected.get(key), *varied.get(key, [])]
        for key in expected.keys() | actual.keys()
    )
