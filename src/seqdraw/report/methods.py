"""Names for tables. A method is its options and each setting that is not their usual one: `loss (argument=3)`."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from statistics import mode
from typing import Any

from seqdraw.config.own_tasks import shipped_tasks
from seqdraw.config.schema import flattened
from seqdraw.papers.recipes import METHOD_GROUPS, locked_method
from seqdraw.report.options import Options, Settings
from seqdraw.runs.name import defaults_of

# These choose a table or a size, not a method, and a run that lacks one stands beside any value of it.
OPTIONAL_KEYS = ("loss.k", "sampler.interval", "noise.kind")
_HEADINGS = {"nmi": "NMI", "f1": "F1", "map@r": "MAP@R", "train_loss": "training loss", "noise.rate": "noise"}
_HEADINGS |= {"nll": "NLL", "ece": "calibration error", "macro_top1": "macro top-1", "macro_top5": "macro top-5"}
_HEADINGS |= {f"{size}_top1": f"top-1, {size}" for size in ("many", "medium", "few")}


def scalar(value: Any) -> Any:
    """A list as text, so that it fits one cell and can be grouped by."""
    return json.dumps(value, separators=(",", ":")) if isinstance(value, list | dict) else value


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def heading(name: str) -> str:
    """A metric or a setting in plain words."""
    if "/" in name:
        return f"speed over {name.partition('/')[2]}"
    if name.startswith("val_"):
        return f"validation {heading(name[4:])}"
    if name.startswith("top") and name[3:].isdigit():
        return f"top-{name[3:]}"
    plain = re.sub(r"^(loss|dataset|sampler|trainer)\.", "", name.replace("recall@", "R@").removesuffix(".name"))
    return _HEADINGS.get(name) or re.sub(r"[._]", " ", plain)


def has_effect(settings: Settings, key: str) -> bool:
    """Whether a setting changes the result of a run. Some act only together with another."""
    if key == "trainer.eval_every":
        return settings.get("trainer.patience") is not None
    if key in ("noise.kind", "noise.validation"):
        return bool(settings.get("noise.rate"))
    if key == "trainer.ema_warmup":
        return bool(settings.get("trainer.ema"))
    return True


@cache
def _built_in_task_keys() -> set[str]:
    tasks = [flattened({"task": task}) for task in shipped_tasks().values()]
    return {key for task in tasks for key in task | defaults_of(task)}


def _is_task_class_or_own_argument(key: str) -> bool:
    """A user's task is a method, so its class and the arguments that our tasks lack belong to the method's name."""
    return key == "task._target_" or (key.startswith("task.") and key not in _built_in_task_keys())


class Namer:
    """Names the values of one axis, `method` or a key like `model.name`, among `peers`."""

    def __init__(
        self,
        axis: str,
        options: Options,
        peers: Sequence[Settings] = (),
        extra: Collection[str] = (),
        apart: Collection[str] = (),
        by_variation: bool = False,
    ) -> None:
        """`extra` keys belong to the method, and those `apart` do not. `by_variation` names all that peers vary."""
        self.groups = METHOD_GROUPS if axis == "method" else (axis.removesuffix(".name"),)
        self.options, self.extra, self.apart, self.by_variation = options, extra, apart, by_variation
        self._seen: dict[tuple[str, str], set[Any]] = defaultdict(set)
        for settings in peers:
            name = self.plain(settings)
            for key in filter(self.owns, settings):
                self._seen[name, key].add(scalar(settings[key]))
        self._commonest = {
            key: mode(values)
            for key in extra
            if (values := [one[key] for one in peers if key in one and not self._usual(one, key)])
        }

    def owns(self, key: str) -> bool:
        if self.groups == METHOD_GROUPS and _is_task_class_or_own_argument(key) and key not in self.apart:
            return True
        group = "dataset" if key == "data" else key.partition(".")[0]
        return key in self.extra or (group in self.groups and key not in OPTIONAL_KEYS and key not in self.apart)

    def plain(self, settings: Settings) -> str:
        return " + ".join(str(settings[key]) for group in self.groups if (key := f"{group}.name") in settings) or "none"

    def __call__(self, settings: Settings, without: str = "") -> str:
        name, defaults, changes = self.plain(settings), defaults_of(settings), []
        for key in sorted(filter(self.owns, settings)):
            group, _, argument = key.partition(".")
            if argument != "name" and key != without and self._is_named(settings, name, key, defaults):
                shown = argument if group in self.groups else key.replace("task._target_", "task")
                changes.append(f"{shown}={as_text(settings[key])}")
        return f"{name} ({', '.join(changes)})" if changes else name

    def usual_settings(self, settings: Settings) -> Settings:
        """Those of a run of these options that changes nothing."""
        keys = {key for group in self.groups for key in self._defaults(settings, group)}
        return {key: usual[0] for key in sorted(keys) if self.owns(key) and (usual := self._usual(settings, key))}

    def brought_keys(self, settings: Settings) -> list[str]:
        """Settings of other groups that its options bring, such as `asr_pads` does of the task."""
        keys = [key for group in self.groups if group in METHOD_GROUPS for key in self._defaults(settings, group)]
        return [key for key in keys if key.partition(".")[0] not in METHOD_GROUPS]

    def _is_named(self, settings: Settings, name: str, key: str, defaults: Settings) -> bool:
        if key == "task._target_":
            return all(settings[key] != task["_target_"] for task in shipped_tasks().values())
        if _is_task_class_or_own_argument(key):
            return True
        varies = len(self._seen[name, key]) > 1
        if self.by_variation:
            return varies
        if usual := self._usual(settings, key):
            return settings[key] not in usual
        if key in self.extra:
            # An optimiser's usual values vary with the recipe, so they are those that most of the peers have.
            if key.startswith("optimizer.") or key not in defaults:
                dataset = flattened({"dataset": self.options.tree({}, built_in=True)["dataset"]})
                defaults = self._commonest | dataset
            return settings[key] != defaults.get(key, settings[key])
        known = self._defaults(settings, key.partition(".")[0])
        is_added = bool(known) and key not in known
        return (varies or is_added) and not (key in defaults and settings[key] == defaults[key])

    def _usual(self, settings: Settings, key: str) -> list[Any]:
        for group in self.groups:
            defaults = self._defaults(settings, group)
            if key in defaults:
                return defaults[key]
        return []

    def _defaults(self, settings: Settings, group: str) -> dict[str, list[Any]]:
        name = settings.get(f"{group}.name", "")
        in_papers = locked_method(group, name, settings.get("dataset.name"))
        if in_papers or not name:
            return in_papers
        # What an interpolation gives is unknown here, so such a key has no usual value.
        in_file = self.options.settings_of(group, name)
        return {key: [] if "${" in str(value) else [value] for key, value in in_file.items()}
