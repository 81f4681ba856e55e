"""`protocol=NAME` stands for overrides, which the data set's file lists, or else the task's."""

from collections.abc import Collection
from typing import Any

from seqdraw.cli.overrides import Point, spelled
from seqdraw.engine.identity import settings
from seqdraw.engine.parsing import dotted
from seqdraw.engine.schema import Config
from seqdraw.errors import UserError, check_choice
from seqdraw.papers import follows_a_paper
from seqdraw.settings import IMPLIED_BY_OLDER_RUNS

# Labels that stand for no overrides.
_PLAIN = ("paper", "custom")
# Their keys vary with the option, so an override may not apply to every run.
_VARYING_GROUPS = ("loss.", "sampler.", "model.", "optimizer.", "schedule.")


def overrides_of(tree: dict[str, Any]) -> Point:
    if not isinstance(tree.get("task"), dict) or not isinstance(tree.get("dataset"), dict):
        raise UserError("This config has no task or no dataset. Begin its file with `defaults: [config, _self_]`.")
    listed = _listed(tree)
    if "protocols" not in tree["task"] and not listed:
        return {}  # A stored run's config, in which they are applied already.
    check_choice("protocol", tree["protocol"], [*_PLAIN, *listed])
    return {key: spelled(value) for key, value in listed.get(tree["protocol"], {}).items()}


def is_pending(tree: dict[str, Any], given: Collection[str]) -> bool:
    """Whether one of them would still change this config. What was `given` wins."""
    known, overrides = dict(dotted(tree)), overrides_of(tree)
    for key in overrides:
        if key not in known and not key.startswith(_VARYING_GROUPS):
            raise UserError(f"protocol={tree['protocol']} sets {key}, which is no key. Correct the file that lists it.")
    return any(key in known and key not in given for key in overrides)


def label(config: Config, tree: dict[str, Any]) -> str:
    """`paper` only for a locked recipe. Otherwise the protocol that was asked for, or whose values were typed."""
    if follows_a_paper(actual := settings(config)):
        return "paper"
    if config.protocol not in _PLAIN:
        return config.protocol
    actual = IMPLIED_BY_OLDER_RUNS | actual
    for name, values in _listed(tree).items():
        sizing = {key: value for key, value in values.items() if key != "trainer.eval_every"}
        if sizing and all(actual.get(key, actual.get(f"{key}.name", value)) == value for key, value in sizing.items()):
            return name
    return "custom"


def _listed(tree: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By protocol. A data set's entry may be split by task."""
    task, dataset = tree["task"], tree["dataset"]
    listed = dict(task.get("protocols", {}))
    for name, values in dataset.get("protocols", {}).items():
        if not any(isinstance(value, dict) for value in values.values()):
            listed[name] = values
        elif task["name"] in values:
            listed[name] = values[task["name"]]
    return listed
