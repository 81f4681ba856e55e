"""`images.json`: the path, class and role of each of a user's own images, from which a run's split is restored."""

import json
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from seqdraw.data.disk.changes import content_keys, statuses, too_many_to_read
from seqdraw.data.images import ImageData, ImageFiles, Source, Split
from seqdraw.data.rendering import Rendering
from seqdraw.data.splits import Splits
from seqdraw.files import FORMAT

IMAGES_FILE = "images.json"


def describe_images(data: ImageData, splits: Splits, data_dir: Path, cache_dir: Path) -> bytes:
    """Paths start at `data_dir` where they can, so that it may move. A role lists images by their place in `paths`."""
    everything = reduce(Split.join, data.parts)
    files = _files(data)
    start = f"{data_dir.absolute()}/"
    record = {
        "format": FORMAT,
        "class_names": data.class_names,
        "upright": files[0].upright,
        "rendering": data.rendering,
        "sizes_as_read": [len(part) for part in data.parts],
        "paths": [path.removeprefix(start) for path in _absolute_paths(files)],
        "classes": everything.labels.tolist(),
        "contents": _contents(files, cache_dir),
        "training_classes": splits.classes,
        "shares_classes": splits.shares_classes,
        "roles": {name: _describe_role(splits, name) for name in splits.parts},
    }
    return json.dumps(record).encode()


def _files(data: ImageData) -> list[ImageFiles]:
    return [part.images for part in data.parts if isinstance(part.images, ImageFiles)]


def _absolute_paths(files: list[ImageFiles]) -> list[str]:
    return [path for part in files for path in replace(part, root=part.root.absolute()).locations()]


def _contents(files: list[ImageFiles], cache_dir: Path) -> list[str]:
    return [] if too_many_to_read(files) else [f"{key:016x}" for part in files for key in content_keys(part, cache_dir)]


def with_paths_in(data: ImageData, record: dict[str, Any], cache_dir: Path) -> dict[str, Any]:
    """Returns the record with each image at the path where `data` has its bytes."""
    files = _files(data)
    by_content = dict(zip(_contents(files, cache_dir), _absolute_paths(files), strict=False))
    found = [by_content.get(content, path) for content, path in zip(record["contents"], record["paths"], strict=False)]
    return record | {"paths": found or record["paths"]}


def _describe_role(splits: Splits, name: str) -> dict[str, Any]:
    part = splits.parts[name]
    role = {"images": part.numbers.tolist(), "labels": part.labels.tolist()}
    if name in splits.true_labels:
        role["labels_before_noise"] = splits.true_labels[name].tolist()
    if name in splits.galleries:
        role["is_query"], role["is_gallery"] = (marks.tolist() for marks in splits.galleries[name])
    return role


def restore_images(record: dict[str, Any], data_dir: Path) -> tuple[ImageData, Splits]:
    """Returns the recorded data and split. The caller checks that the files are unchanged."""
    paths = record["paths"]
    sizes = statuses([str(data_dir / path) for path in paths])[:, 0]
    files = replace(ImageFiles.pack(data_dir, paths, sizes), upright=record["upright"])
    if record["rendering"]:
        levels, has_transparency = record["rendering"]
        files = replace(files, rendering=Rendering(levels and tuple(levels), has_transparency))
    everything = Split(files, np.array(record["classes"], np.int64))
    as_read = np.split(np.arange(len(paths)), np.cumsum(record["sizes_as_read"])[:-1])
    train, test, *validation = map(everything.take, as_read)
    data = ImageData(
        train,
        test,
        len(record["class_names"]),
        class_names=tuple(record["class_names"]),
        validation=validation[0] if validation else None,
        is_untested=not len(test),
    )
    parts, true_labels, galleries = {}, {}, {}
    for name, role in record["roles"].items():
        numbers = np.array(role["images"], np.int64)
        parts[name] = Split(numbers, np.array(role["labels"], np.int64), Source(data, numbers))
        if "labels_before_noise" in role:
            true_labels[name] = np.array(role["labels_before_noise"], np.int64)
        if "is_query" in role:
            galleries[name] = np.array(role["is_query"], bool), np.array(role["is_gallery"], bool)
    splits = Splits(
        parts["train"],
        parts.get("validation"),
        parts["test"],
        record["training_classes"],
        origins=dict.fromkeys(parts, "the run's record"),
        galleries=galleries,
        true_labels=true_labels,
        shares_classes=record["shares_classes"],
    )
    return data, splits
