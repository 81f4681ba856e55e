"""How version 0.1 read a user's folders. The runs that it began keep that split and class order."""

from collections.abc import Iterator
from pathlib import Path

from seqdraw.data.images import ImageData, Split
from seqdraw.data.layout import Layout, Tree
from seqdraw.data.listing import class_entries, file_split, subfolders
from seqdraw.data.splits import hold_out_images

_NOTE = "This run keeps the split and class order that it began with. A run with another tag or out_dir gets today's."


def earlier_readings(top: Path, layout: Layout, today: ImageData, typed: bool) -> Iterator[ImageData]:
    """Nothing if it refused these folders or read them as `today`, or if the user has `typed` other folders."""
    root = top
    while len(inside := subfolders(root)) == 1 and subfolders(inside[0]) and not inside[0].is_symlink():
        root = inside[0]
    parts = {folder.name.lower(): folder for folder in subfolders(root)}
    train = parts.get("train", root)
    tests = [parts[name] for name in ("test", "val", "valid", "validation") if name in parts and "train" in parts][:1]
    tree = Tree(root)
    train_classes, test_classes = tree.children(train), tree.children(tests[0]) if tests else {}
    unseen = sorted(test_classes.keys() - train_classes.keys())
    names = (*sorted(train_classes), *unseen)
    refused = len(train_classes) < 2 or (tests and not test_classes) or 0 < len(unseen) < len(test_classes)
    same_folders = ([train], tests) == (layout.train, layout.test)
    if refused or (typed and not same_folders) or (same_folders and tests and names == today.class_names):
        return
    numbers = {name: number for number, name in enumerate(names)}

    def read(classes: dict[str, Path]) -> Split:
        entries = class_entries(((folder, numbers[name]) for name, folder in classes.items()), root)
        return file_split(root, entries, upright=True)

    splits = (
        (read(train_classes), read(test_classes)) if tests else hold_out_images(read(train_classes), 0.2, 0, "test")
    )
    origins = (str(train), str(tests[0]) if tests else "the same place: a fifth of each class")
    reading = ImageData(*splits, len(names), class_names=names, origins=origins, notes=(_NOTE,))
    if reading.fingerprint != today.fingerprint:
        yield reading
