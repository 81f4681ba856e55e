"""Names for tables. A method is its options and each setting that is not their usual one: `loss (argument=3)`."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import mode
from typing import Any

from seqdraw.papers.declared import read_yaml
from seqdraw.papers.recipes import METHOD_GROUPS, is_ours, locked_method
from seqdraw.settings import IMPLIED_BY_OLDER_RUNS, config_dir

# These choose a table or a size, not a method, and a run that lacks one stands beside any value of it.
OPTIONAL_KEYS = ("loss.k", "sampler.interval", "noise.kind")
_HEADINGS = {"nmi": "NMI", "f1": "F1", "map@r": "MAP@R", "train_loss": "training loss", "noise.rate": "noise"}
Settings = dict[str, Any]
Options = dict[tuple[str, str], Settings]  # the settings in each method's YAML file, by group and name


def read_options(config_dirs: Sequence[Path] = ()) -> Options:
    options = {}
    for root in (config_dir(), *config_dirs):
        for group in METHOD_GROUPS:
            for path in root.glob(f"{group}/[!.]*.yaml"):
                settings = _of_file(path, group)
                options[group, settings.get(f"{group}.name", path.stem)] = settings
    return options


def _of_file(path: Path, group: str, heirs: tuple[Path, ...] = ()) -> Settings:
    content, is_global = read_yaml(path)
    settings: Settings = {}
    for parent in filter(lambda entry: isinstance(entry, str), content.get("defaults") or ()):
        for folder in (config_dir() / group, path.parent):
            if (file := folder / f"{parent.partition('@')[0]}.yaml").is_file() and file not in heirs:
                settings |= _of_file(file, group, (*heirs, file))
    # `tuned.sgd.lr` is the method's own optimizer.lr.
    for option, values in content.get("tuned", {}).items() if is_global else ():
        for file in config_dir().glob(f"*/{option}.yaml"):
            settings |= _flat({file.parent.name: values})
    own = {key: value for key, value in content.items() if key != "defaults"}
    return settings | _flat(own if is_global else {group: own})


def _flat(tree: dict[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for key, value in tree.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def scalar(value: Any) -> Any:
    """A list as text, so that it fits one cell and can be grouped by."""
    return json.dumps(value, separators=(",", ":")) if isinstance(value, list | dict) else value


def spelled(value: Any) -> str:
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


def label(value: Any) -> str:
    """Marks a method that is not in the papers."""
    return f"{value} [ours]" if isinstance(value, str) and is_ours(value.partition(" ")[0]) else spelled(value)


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
        group = "dataset" if key == "data" else key.partition(".")[0]
        return key in self.extra or (group in self.groups and key not in OPTIONAL_KEYS and key not in self.apart)

    def plain(self, settings: Settings) -> str:
        return " + ".join(str(settings[key]) for group in self.groups if (key := f"{group}.name") in settings) or "none"

    def __call__(self, settings: Settings, without: str = "") -> str:
        name, changes = self.plain(settings), []
        for key in sorted(filter(self.owns, settings)):
            group, _, argument = key.partition(".")
            if argument != "name" and key != without and self._is_named(settings, name, key):
                changes.append(f"{argument if group in self.groups else key}={spelled(settings[key])}")
        return f"{name} ({', '.join(changes)})" if changes else name

    def usual_settings(self, settings: Settings) -> Settings:
        """Those of a run of these options that changes nothing."""
        keys = {key for group in self.groups for key in self._defaults(settings, group)}
        return {key: usual[0] for key in sorted(keys) if self.owns(key) and (usual := self._usual(settings, key))}

    def _is_named(self, settings: Settings, name: str, key: str) -> bool:
        varies = len(self._seen[name, key]) > 1
        if self.by_variation:
            return varies
        if usual := self._usual(settings, key):
            return settings[key] not in usual
        if key in self.extra:
            return settings[key] != self._commonest.get(key, settings[key])
        is_added = bool(known := self._defaults(settings, key.partition(".")[0])) and key not in known
        return (varies or is_added) and (key, settings[key]) not in IMPLIED_BY_OLDER_RUNS.items()

    def _usual(self, settings: Settings, key: str) -> list[Any]:
        return next((found[key] for group in self.groups if key in (found := self._defaults(settings, group))), [])

    def _defaults(self, settings: Settings, group: str) -> dict[str, list[Any]]:
        name = settings.get(f"{group}.name", "")
        # What an interpolation gives is unknown here, so such a key has no usual value.
        in_file = {key: [one] * ("${" not in str(one)) for key, one in self.options.get((group, name), {}).items()}
        return in_file | locked_method(group, name, settings.get("dataset.name"))
