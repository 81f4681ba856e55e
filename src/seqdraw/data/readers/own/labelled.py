"""From a user's files and the names of their classes to a data set, the same for folders and tables."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seqdraw.data.disk.changes import content_keys, too_many_to_read
from seqdraw.data.disk.listing import file_split
from seqdraw.data.hold_out import hold_out_by_key, units_of
from seqdraw.data.images import Array, ImageData, ImageFiles, Split
from seqdraw.data.phrases import counted, percent, some
from seqdraw.data.readers.own.names import in_order, respellings
from seqdraw.errors import UserError

TEST_SHARE = 0.2
BY_CONTENT = "chosen by each file's content"
MADE_SPLIT = f"the same place: about a fifth, {BY_CONTENT}"


class Labelled(NamedTuple):
    path: str  # relative to the root, or absolute
    label: str
    group: str | None = None
    is_query: bool = False
    is_gallery: bool = False


def labelled_data(
    root: Path,
    sides: dict[str, list[Labelled]],
    origins: dict[str, str],
    notes: Sequence[str],
    where: Callable[[str, str], str],
    cache_dir: Path,
    is_untested: bool = False,
) -> ImageData:
    """The sides are "train", "test" and "val". With no test images, about a fifth of the training ones test,
    unless it `is_untested`.

    `where(side, name)` finds a class, for messages.
    """
    names = _class_names(sides, where)
    numbers = {name: number for number, name in enumerate(names)}
    parts = {
        side: file_split(root, [(image.path, numbers[image.label]) for image in images], upright=True)
        for side, images in sides.items()
        if images or side != "val"
    }
    by_location = {os.path.join(root, image.path): image for images in sides.values() for image in images}  # noqa: PTH118
    listed = {side: [by_location[location] for location in _files(part).locations()] for side, part in parts.items()}
    notes, has_split = list(notes), bool(sides["test"]) or is_untested
    contents = {}
    if has_split and too_many_to_read([_files(part) for part in parts.values()]):
        notes.append("There are too many files to look for copies among them.")
    else:
        contents = {side: content_keys(_files(part), cache_dir) for side, part in parts.items()}
    if not has_split:
        whole, images, keys = parts["train"], listed["train"], contents["train"]
        places = Split(np.arange(len(whole)), whole.labels)
        halves = hold_out_by_key(places, units_of(keys, _group_keys(images)), TEST_SHARE)
        for side, half in zip(("train", "test"), halves, strict=True):
            parts[side], contents[side] = whole.take(half.numbers), keys[half.numbers]
            listed[side] = [images[place] for place in half.numbers]
        chooser = BY_CONTENT if images[0].group is None else "in whole groups"
        origins = origins | {"test": f"the same place: {percent(len(halves[1]) / len(whole))} of the images, {chooser}"}

    order = [side for side in ("train", "test", "val") if side in parts]
    images = [image for side in order for image in listed[side]]
    data = ImageData(
        parts["train"],
        parts["test"],
        len(names),
        class_names=tuple(names),
        notes=(*notes, *_class_notes(parts["train"], parts["test"], names)),
        origins=tuple(origins[side] for side in order),
        validation=parts.get("val"),
        keeps_split=has_split,
        contents=np.concatenate([contents[side] for side in order]) if contents else None,
        groups=_group_keys(images),
        is_untested=is_untested,
    )
    if not any(image.is_query or image.is_gallery for image in images):
        return data
    queries, gallery = np.array([(image.is_query, image.is_gallery) for image in images]).T
    return replace(data, is_query=queries, is_gallery=gallery)


def _files(split: Split) -> ImageFiles:
    assert isinstance(split.images, ImageFiles)
    return split.images


def _group_keys(images: list[Labelled]) -> Array | None:
    """From the groups' names, so that a group keeps its side when images are added."""
    if images[0].group is None:
        return None
    digests = (hashlib.sha256(str(image.group).encode()).digest()[:8] for image in images)
    return np.frombuffer(b"".join(digests), "<u8")


def _class_names(sides: dict[str, list[Labelled]], where: Callable[[str, str], str]) -> list[str]:
    known = {image.label for image in sides["train"]}
    names = in_order(known)
    for side, purpose in (("test", "testing"), ("val", "validation")):
        own = {image.label for image in sides[side]}
        unseen = in_order(own - known)
        for name, other in respellings(unseen, known).items():
            raise UserError(
                f"{where(side, name)} is spelled {name!r} for {purpose} and {other!r} for training. Use one spelling."
            )
        # With no class in common with training, it is a split for retrieval.
        is_for_retrieval = len(unseen) == len(own) if side == "test" else len(names) > len(known)
        if unseen and not is_for_retrieval:
            raise UserError(
                f"{where(side, unseen[0])} is not a training class. Add training images of it, or remove it. "
                "If they lie in another part of the data, pool the parts, as with dataset.train=[one,other]."
            )
        names += in_order(own - set(names))
    return names


def _class_notes(train: Split, test: Split, names: list[str]) -> list[str]:
    notes, trained = [], [names[label] for label in np.unique(train.labels)]
    if alike := respellings(trained, trained):
        pairs = [f"{name!r} and {other!r}" for name, other in alike.items()]
        notes.append(f"These are separate classes: {some(pairs)}.")
    untested = [names[label] for label in np.setdiff1d(train.labels, test.labels)]
    if untested and len(test) and np.isin(test.labels, train.labels).all():
        notes.append(f"No test image for {counted(len(untested), 'class', 'classes')}: {some(untested)}.")
    return notes
