"""Each paper's settings, from its `recipe.yaml`."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

FOLDER = Path(__file__).parent
METHOD_GROUPS = ("sampler", "loss", "algorithm")
# Any value of these keeps a recipe. `data` is the fingerprint of the images.
_FREE = ("seed", "tag", "trainer.eval_every", "data", "dataset.name", *(f"{group}.name" for group in METHOD_GROUPS))
Allowed = dict[str, list[Any]]  # by dotted key, the usual value first


def locked_recipes(settings: Mapping[str, Any], apart_from: Collection[str] = ()) -> Iterator[tuple[Allowed, set[str]]]:
    """Yields, for each paper with this run's data set, the values that it allows and the keys that may have any.

    A loss or sampler with a name of its own may have any arguments.
    """
    dataset = settings.get("dataset.name")
    for paper in _papers():
        if dataset not in paper["datasets"]:
            continue
        allowed = _allowed(paper["settings"] | paper["datasets"][dataset], dataset)
        free = {*_FREE, *paper["varied"], *apart_from}
        for group in METHOD_GROUPS:
            locked = locked_method(group, settings.get(f"{group}.name"), dataset)
            allowed |= locked
            free |= {key for key in settings if key.startswith(f"{group}.") and not locked}
        lacking = {key for key, loss in paper.get("of_one_loss", {}).items() if loss != settings.get("loss.name")}
        yield {key: values for key, values in allowed.items() if key not in lacking}, free


@cache
def locked_method(group: str, name: str | None, dataset: str | None) -> Allowed:
    """Returns the arguments of a built-in loss or sampler, and the settings that it brings. Any other has none."""
    for paper in _papers():
        if name in paper.get(group, {}):
            entries = paper[group][name].items()
            return _allowed({key if "." in key else f"{group}.{key}": value for key, value in entries}, dataset)
    return {}


def locked_keys() -> set[str]:
    """Returns the settings that any paper fixes, apart from its methods' arguments."""
    parts = (part for paper in _papers() for part in (paper["settings"], paper["varied"], *paper["datasets"].values()))
    return {*_FREE, *(key for part in parts for key in part)}


def is_ours(name: str) -> bool:
    """Whether this repo adds the loss or sampler to the papers'."""
    return any(name in paper["ours"] for paper in _papers())


def _allowed(entries: dict[str, Any], dataset: str | None) -> Allowed:
    def values(entry: Any) -> list[Any]:
        if not isinstance(entry, dict):
            return [entry]
        return entry.get("any_of") or [entry["by_dataset"].get(dataset, entry["otherwise"])]

    return {key: values(entry) for key, entry in entries.items()}


@cache
def _papers() -> list[dict[str, Any]]:
    return [yaml.safe_load(path.read_text(encoding="utf-8")) for path in sorted(FOLDER.glob("*/recipe.yaml"))]
