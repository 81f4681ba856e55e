"""Subsets that a published list gives: some of a data set's classes, or some of its training images."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from seqdraw.data.images import Array, ImageData, ImageFiles, Split
from seqdraw.data.phrases import counted
from seqdraw.errors import UserError
from seqdraw.files import read_text


def with_listed_classes(data: ImageData, name: str, data_dir: Path) -> ImageData:
    """The classes keep their order, whatever the list's, and are numbered from 0."""
    names = data.class_names or tuple(map(str, range(data.num_classes)))
    numbers = {name: number for number, name in enumerate(names)}
    file, lines = _lines("dataset.classes", name, data_dir)
    chosen = set()
    for line, text in lines.items():
        for word in [text] if text in numbers else text.split():  # One list of ImageNet-100 is a single line.
            if word not in numbers:
                raise UserError(f"{file}, line {line}: the data has no class {word!r}. Correct it, or remove it.")
            chosen.add(numbers[word])
    kept = np.array(sorted(chosen))
    if len(kept) < 2:
        raise UserError(f"{file} lists one class. List two or more.")
    labels = reduce(Split.join, data.numbered()).labels
    data = _only(data, np.isin(labels, kept), f"Kept the {len(kept):,} classes that {file} lists.")
    train, test, *validation = (replace(part, labels=np.searchsorted(kept, part.labels)) for part in data.parts)
    return replace(
        data,
        train=train,
        test=test,
        validation=validation[0] if validation else None,
        num_classes=len(kept),
        class_names=tuple(names[number] for number in kept),
        superclasses=None if data.superclasses is None else data.superclasses[kept],
    )


def with_listed_training_images(data: ImageData, name: str, data_dir: Path, key_of: Callable[[str], str]) -> ImageData:
    """`key_of` gives what identifies an image, from its path or from a line of the list."""
    assert isinstance(data.train.images, ImageFiles)
    places = {key_of(path): place for place, path in enumerate(data.train.images.locations())}
    if len(places) < len(data.train):
        raise UserError("This copy's training images do not have their official names. Use one that has, or no list.")
    file, lines = _lines("dataset.train", name, data_dir)
    kept = np.arange(sum(map(len, data.parts))) >= len(data.train)
    for line, text in lines.items():
        if key_of(text) not in places:
            raise UserError(f"{file}, line {line}: the data has no training image {text!r}. Correct it, or remove it.")
        kept[places[key_of(text)]] = True
    count = counted(int(kept[: len(data.train)].sum()), "training image")
    return _only(data, kept, f"Kept the {count} that {file} lists.")


def _lines(key: str, name: str, data_dir: Path) -> tuple[Path, dict[int, str]]:
    """Returns the file, which is in the working folder or in `data_dir`, and its lines by number."""
    file = next(filter(Path.is_file, [Path(name).expanduser(), data_dir / name]), None)
    if file is None:
        raise UserError(f"There is no file {name}, here or in {data_dir}. Correct {key}.")
    lines = {number: line.strip(' \t,;"') for number, line in enumerate(read_text(file).splitlines(), 1)}
    lines = {number: line for number, line in lines.items() if line and not line.startswith("#")}
    if not lines:
        raise UserError(f"{file} lists nothing. Correct {key}.")
    return file, lines


def _only(data: ImageData, kept: Array, note: str) -> ImageData:
    """A subset of the official data set is no partial copy."""
    subset = data.only(kept)
    return replace(subset, official_sizes=None, altered=data.partial, places_in_files=None, notes=(*data.notes, note))
