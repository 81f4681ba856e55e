"""The one place that decides which images a run trains, validates and tests on.

What a run prints, the counts that it stores and its loaders all come from the `Splits` made here.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Protocol

import numpy as np

from seqdraw.data import hold_out
from seqdraw.data.images import Array, ImageData, ImageFiles, Source, Split
from seqdraw.data.phrases import counted, percent
from seqdraw.errors import UserError


class SplitOptions(Protocol):
    """The `dataset` keys of the same names."""

    fraction: float
    imbalance: float
    max_classes: int | None
    val_fraction: float
    val_whole_classes: bool
    val_last_classes: bool
    unseen_classes: bool | None
    split_seed: int


@dataclass(frozen=True)
class Splits:
    """Each part holds its images' numbers in the data set, until `with_images` puts the images in their place."""

    train: Split
    validation: Split | None
    test: Split
    classes: int  # above every training label
    origins: dict[str, str] = field(default_factory=dict)  # where each part came from
    notes: tuple[str, ...] = ()
    # What `dataset.fraction` chose `train` from. Noise is drawn for all of it, so that a label is the same at any size.
    pool: Split | None = None
    # For each part that has them, which of its images are queries, and which are in the gallery.
    galleries: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    # Under label noise, the labels that each part had before it.
    true_labels: dict[str, Array] = field(default_factory=dict)
    # Whether noise may give an image any class, or only one that its own part has.
    shares_classes: bool = True
    # Its digest, if the training and the test images and the settings decided it with no other fact about the data.
    usual_digest: str | None = None

    @property
    def parts(self) -> dict[str, Split]:
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: part for name, part in parts.items() if part is not None}

    def with_images(self, images_of: Callable[[Array], Array | ImageFiles], data: ImageData | None = None) -> "Splits":
        """`data` is for a part that a task has put together from numbers alone."""

        def filled(part: Split) -> Split:
            return Split(images_of(part.numbers), part.labels, Source(data, part.numbers) if data else part.source)

        validation = self.validation and filled(self.validation)
        return replace(self, train=filled(self.train), validation=validation, test=filled(self.test))

    def digest(self) -> str:
        """Equal for two splits of one data set only if each image has the same role in both."""
        digest = hashlib.sha256()
        for name, part in self.parts.items():
            digest.update(name.encode() + part.numbers.astype("<i8").tobytes())
            for mask in self.galleries.get(name, ()):
                digest.update(mask.tobytes())
        return digest.hexdigest()[:16]

    def counts(self) -> dict[str, int]:
        counts = {name: len(part) for name, part in self.parts.items()}
        if "test" in self.galleries:
            counts["queries"], counts["gallery"] = (int(marks.sum()) for marks in self.galleries["test"])
        return counts


def as_given(data: ImageData) -> Splits:
    train, test, *validation = data.numbered()
    origins = dict(zip(("train", "test", "validation"), data.origins or (), strict=False))
    splits = Splits(train, validation[0] if validation else None, test, data.num_classes, origins)
    return splits if validation else replace(splits, usual_digest=splits.digest())


def whole(data: ImageData, options: SplitOptions) -> Splits:
    """As given, whatever the task, but for `max_classes`, `fraction` and `imbalance`."""
    return _long_tailed(_with_fraction(_first_classes(as_given(data), options), options, minimum=1), options)


def _first_classes(splits: Splits, options: SplitOptions) -> Splits:
    if options.max_classes and options.max_classes < splits.classes:
        return replace(_only_classes(splits, np.arange(options.max_classes)), classes=options.max_classes)
    return splits


def for_classification(data: ImageData, options: SplitOptions) -> Splits:
    if not (_share_classes(data) or data.is_untested):
        raise UserError("No test class is a training class, so nothing can be classified. Use loss=triplet.")
    splits = _with_validation(_first_classes(as_given(data), options), data, options, minimum=1)
    if data.is_query is not None:
        splits = _noted(splits, "A classifier searches no gallery, so it is scored on every test image.")
    return _sealed(_long_tailed(_with_fraction(splits, options, minimum=1), options))


def for_retrieval(data: ImageData, options: SplitOptions) -> Splits:
    if data.is_untested:
        raise UserError("Retrieval needs test images. Drop dataset.test=none.")
    splits, is_shared = as_given(data), _share_classes(data)
    if options.unseen_classes is False and not is_shared:
        raise UserError("dataset.unseen_classes=false needs test images of the training classes. This data has none.")
    halves = is_shared and (not data.keeps_split if options.unseen_classes is None else options.unseen_classes)
    if halves != is_shared:
        splits = _unusual(splits)
    if halves:
        splits = _without_links(_halved(splits), data, "test")
    if options.max_classes and is_shared and not halves:
        splits = _only_classes(splits, np.unique(splits.train.labels)[: options.max_classes])
    elif options.max_classes:
        train, test = (hold_out.first_classes(half, options.max_classes // 2) for half in (splits.train, splits.test))
        splits = replace(splits, train=train, test=test)
    # Four images leave a pair to train on and a pair to validate with.
    splits = _with_validation(_with_fraction(splits, options, minimum=4), data, options, minimum=2)
    if data.is_query is not None and halves:
        splits = _noted(splits, "The classes were halved, so the gallery is not used: every test image is searched.")
    elif data.is_query is not None:
        splits = _with_galleries(splits, data)
    return _sealed(replace(splits, classes=int(splits.train.labels.max(initial=0)) + 1, shares_classes=False))


def _unusual(splits: Splits) -> Splits:
    return replace(splits, usual_digest=None)


def _sealed(splits: Splits) -> Splits:
    """A task that changes the split after this makes it an unusual one."""
    return replace(splits, usual_digest=splits.usual_digest and splits.digest())


def _share_classes(data: ImageData) -> bool:
    return bool(np.intersect1d(data.train.labels, data.test.labels).size)


def _noted(splits: Splits, note: str) -> Splits:
    return replace(splits, notes=(*splits.notes, note))


def _only_classes(splits: Splits, classes: Array) -> Splits:
    kept = {name: part.take(np.flatnonzero(np.isin(part.labels, classes))) for name, part in splits.parts.items()}
    return replace(splits, train=kept["train"], validation=kept.get("validation"), test=kept["test"])


def _halved(splits: Splits) -> Splits:
    others = [splits.test] if splits.validation is None else [splits.test, splits.validation]
    train, test, _ = hold_out.halve_classes(reduce(Split.join, others, splits.train))
    origins = {"train": "the first half of the classes, with all their images", "test": "the second half"}
    return replace(splits, train=train, validation=None, test=test, origins=origins)


def _with_fraction(splits: Splits, options: SplitOptions, minimum: int) -> Splits:
    chosen = hold_out.balanced_subset(splits.train.labels, options.fraction, options.split_seed, minimum)
    origins = dict(splits.origins)
    if options.fraction < 1:
        kept, source = len(chosen) / len(splits.train), origins.get("train", "the training images")
        origins["train"] = f"{percent(kept)} of each class in {source}"
        if abs(kept - options.fraction) > 0.05 * options.fraction:
            asked = f"dataset.fraction={options.fraction:g} is rounded for each class, and leaves it at least {minimum}"
            origins["train"] = f"{percent(kept)} of the images in {source} ({asked})"
    return replace(splits, train=splits.train.take(chosen), pool=splits.train, origins=origins)


def _long_tailed(splits: Splits, options: SplitOptions) -> Splits:
    if options.imbalance == 1:
        return splits
    chosen = hold_out.long_tailed_subset(splits.train.labels, options.imbalance, options.split_seed)
    origin = f"{splits.origins.get('train', 'the training images')}, cut to an imbalance of {options.imbalance:g}"
    return replace(splits, train=splits.train.take(chosen), origins=splits.origins | {"train": origin})


def _with_validation(splits: Splits, data: ImageData, options: SplitOptions, minimum: int) -> Splits:
    if not options.val_fraction:
        return splits
    if splits.validation is not None:
        return _noted(splits, "The data has its own validation images, so dataset.val_fraction holds none out.")
    fraction, seed, units = options.val_fraction, options.split_seed, linked_units(data)
    if options.val_whole_classes:
        if options.val_last_classes:
            train, validation = hold_out.hold_out_last_classes(splits.train, fraction)
        else:
            train, validation = hold_out.hold_out_classes(splits.train, fraction, seed)
        share = len(np.unique(validation.labels)) / len(np.unique(splits.train.labels))
        origin = f"{percent(share)} of the training classes, held out whole"
    else:
        own_units = None if units is None else units[splits.train.numbers]
        if own_units is not None and len(np.unique(own_units)) < len(own_units):
            splits = _unusual(splits)
        train, validation = hold_out.hold_out_images(splits.train, fraction, seed, "validation", minimum, own_units)
        origin = f"{percent(len(validation) / len(splits.train))} of the training images, held out"
    if not len(validation):
        return _noted(splits, "The classes are too small to hold validation images out of.")
    splits = replace(splits, train=train, validation=validation, origins=splits.origins | {"validation": origin})
    return _without_links(splits, data, "validation")


def linked_units(data: ImageData) -> Array | None:
    """A key for each image, shared by those that no split may part."""
    if data.contents is None:
        return data.groups
    return hold_out.units_of(data.contents, data.groups)


def _without_links(splits: Splits, data: ImageData, other: str) -> Splits:
    """A split by class parts a copy or a group that has several classes, so its training images are left out."""
    units = linked_units(data)
    if units is None:
        return splits
    linked = np.isin(units[splits.train.numbers], units[splits.parts[other].numbers])
    if not linked.any():
        return splits
    note = f"Left out {counted(int(linked.sum()), 'training image')} with a copy or a group among the {other} images."
    return _noted(_unusual(replace(splits, train=splits.train.take(np.flatnonzero(~linked)))), note)


def _with_galleries(splits: Splits, data: ImageData) -> Splits:
    assert data.is_query is not None and data.is_gallery is not None
    galleries = {}
    for name, part in splits.parts.items():
        queries, gallery = data.is_query[part.numbers], data.is_gallery[part.numbers]
        if name == "train" or not (queries.any() or gallery.any()):
            continue
        if not (queries.any() and gallery.any()):
            raise UserError(f"The {name} images have {'no gallery' if queries.any() else 'no queries'}. Mark both.")
        galleries[name] = (queries, gallery)
    return _unusual(replace(splits, galleries=galleries))
