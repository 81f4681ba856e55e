"""Works out which of a user's folders are splits and which are classes, and refuses to guess."""

import shlex
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from seqdraw.data.listing import images_under, subfolders
from seqdraw.data.names import composed, respellings, split_role
from seqdraw.data.phrases import some
from seqdraw.errors import UserError

# Tiny ImageNet's list of its validation images' classes.
ANNOTATIONS = "val_annotations.txt"
_MOST_WRAPPERS = 8
_EXACT_TEST_NAMES = ("test", "val", "valid", "validation")


@dataclass(frozen=True)
class Layout:
    """Folders of class folders. A test folder may have `ANNOTATIONS` instead."""

    train: list[Path]
    test: list[Path]
    notes: tuple[str, ...] = ()


class Tree:
    """The folders under `top` that hold images, each listed once."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self.children = cache(self._children)

    def _children(self, parent: Path) -> dict[str, Path]:
        return {composed(folder.name): folder for folder in subfolders(parent) if any(images_under(folder, parent))}

    def unwrapped(self, folder: Path, classes: frozenset[str] = frozenset()) -> Path:
        """Steps into folders that only wrap one other, but not into one of the `classes`."""
        for _ in range(_MOST_WRAPPERS):
            inside = self.children(folder)
            if len(inside) != 1 or inside.keys() & classes or not self.children(only := next(iter(inside.values()))):
                break
            folder = only
        return folder

    def groups(self, folder: Path) -> dict[str, Path]:
        """Its subfolders, if it has two or more and so could hold classes."""
        inside = self.children(self.unwrapped(folder))
        return inside if len(inside) > 1 else {}

    def is_labelled(self, folder: Path, classes: frozenset[str]) -> bool:
        """One unknown subfolder, such as `test/images`, is no class."""
        inside = self.children(self.unwrapped(folder, classes))
        return len(inside) > 1 or bool(inside.keys() & classes or respellings(inside, classes))

    def typed(self, folder: Path) -> str:
        """As the value of a key."""
        name = folder.relative_to(self.top).as_posix()
        return name if shlex.quote(name) == name else f"\"'{name}'\""


def find_layout(tree: Tree, train: list[str], test: list[str], all_classes: bool) -> Layout:
    """`train` and `test` are the folders that the user named, if any."""
    root = tree.unwrapped(tree.top)
    if all_classes:
        if train or test:
            raise UserError("dataset.layout=classes has no split folders. Drop it, or dataset.train and dataset.test.")
        return Layout([root], [])
    trains = [_named(tree, root, "dataset.train", name) for name in train]
    tests = [_named(tree, root, "dataset.test", name) for name in test]
    if not trains:
        beside = tests[0].parent if tests else root
        if (found := _training_folder(tree, beside, tests)) is None:
            if tests:
                raise UserError(f"Found no training folder beside {tests[0]}. Name it with dataset.train.")
            return Layout([root], [], _check_classes(tree, root))
        trains = [found]
    for first, second in ((one, other) for one in trains for other in tests):
        if first.resolve().is_relative_to(second.resolve()) or second.resolve().is_relative_to(first.resolve()):
            raise UserError(f"{first} and {second} overlap. Set dataset.train and dataset.test to separate folders.")
    classes = frozenset(name for folder in trains for name in tree.children(tree.unwrapped(folder)))
    notes: list[str] = []
    if not tests:
        tests, notes = _test_folder(tree, trains, classes, guessed=not train)
    for folder in tests:
        if not (tree.is_labelled(folder, classes) or (folder / ANNOTATIONS).is_file()):
            raise UserError(f"{folder} has no <class>/ folders of images. Sort them by class, or change dataset.test.")
    inner_tests = [tree.unwrapped(folder, classes) if tree.is_labelled(folder, classes) else folder for folder in tests]
    return Layout([tree.unwrapped(folder) for folder in trains], inner_tests, tuple(notes))


def _named(tree: Tree, root: Path, key: str, name: str) -> Path:
    for folder in (tree.top / Path(name).expanduser(), root / name):
        if folder.is_dir():
            return folder
    there = some(tree.children(root), 6) or "no folder of images"
    raise UserError(f"{key}={name} is no folder in {tree.top}, which has {there}. Give its path from data_dir.")


def _training_folder(tree: Tree, parent: Path, taken: list[Path]) -> Path | None:
    """One with such a name that holds class folders. A class may be called `train` too."""
    named = [folder for name, folder in tree.children(parent).items() if split_role(name) == "train"]
    found = [folder for folder in named if tree.groups(folder) and folder not in taken]
    if len(found := [folder for folder in found if folder.name.lower() == "train"] or found) > 1:
        raise UserError(
            f"{parent} has several folders that could train: {some([folder.name for folder in found])}. "
            f"Choose, as with dataset.train={tree.typed(found[0])}."
        )
    return found[0] if found else None


def _test_folder(
    tree: Tree, trains: list[Path], classes: frozenset[str], guessed: bool
) -> tuple[list[Path], list[str]]:
    """A labelled test folder beside the training one, else a validation folder, else none."""
    parent = trains[0].parent
    if not parent.is_relative_to(tree.top) or trains[0] == tree.top:
        return [], []
    others = [folder for folder in tree.children(parent).values() if folder not in trains]
    labelled = [folder for folder in others if tree.is_labelled(folder, classes) or (folder / ANNOTATIONS).is_file()]
    tests, vals = ([folder for folder in labelled if split_role(folder.name) == role] for role in ("test", "val"))
    exact = [folder for name in _EXACT_TEST_NAMES for folder in tests or vals if folder.name.lower() == name]
    if len(found := exact[:1] or tests or vals) > 1:
        raise UserError(
            f"{parent} has several folders that could test: {some([folder.name for folder in found])}. "
            f"Choose, as with dataset.test={tree.typed(found[0])}."
        )
    notes = [
        f"{folder.name}/ has no class folders, so it cannot test."
        for folder in others
        if folder not in labelled and split_role(folder.name, strict=True) in ("test", "val")
    ]
    if tests and vals:
        name = tree.typed(vals[0])
        notes.append(
            f"{vals[0].name}/ is not used. dataset.test={name} tests on it, and "
            f"dataset.train=[{tree.typed(trains[0])},{name}] trains on it too."
        )
    if guessed and not found and (unknown := [folder for folder in others if not split_role(folder.name, strict=True)]):
        raise UserError(
            f"{parent} has {trains[0].name}/ beside {some([f'{folder.name}/' for folder in unknown])}. Are they splits "
            f"or classes? Set dataset.train={tree.typed(trains[0])}, with dataset.test=<folder> if one tests, "
            "or dataset.layout=classes."
        )
    return found, notes


def _check_classes(tree: Tree, root: Path) -> tuple[str, ...]:
    """Refuses folders that look more like splits than classes."""
    folders = tree.children(root)
    groups = {name: inside for name, folder in folders.items() if (inside := tree.groups(folder))}
    roles = {name: role for name in folders if (role := split_role(name, strict=True))}
    if len(set(roles.values())) > 1 and not groups.keys() & roles.keys():
        raise UserError(
            f"{root} has {some([f'{name}/' for name in roles])} without class folders in them. Sort the images by "
            "class, or list their labels for dataset=table. If these are the classes, set dataset.layout=classes."
        )
    counts = Counter(name for inside in groups.values() for name in inside)
    suspects = [
        *(folder for inside in groups.values() for name, folder in inside.items() if split_role(name, strict=True)),
        *(folders[name] for name in groups if name in roles),
        *(folders[name] for name, inside in groups.items() if any(counts[inner] > 1 for inner in inside)),
        *(folders[name] for name, inside in groups.items() if inside.keys() & (folders.keys() - {name})),
    ]
    if suspects:
        raise UserError(
            f"{some([f'{folder.relative_to(root)}/' for folder in dict.fromkeys(suspects)])} in {root} could be splits "
            "rather than classes. Name them with dataset.train=<folder> and dataset.test=<folder>, "
            f"or set dataset.layout=classes if the classes are {some(folders)}."
        )
    if not groups:
        return ()
    return (f"The folders inside {some([f'{name}/' for name in groups])} count as that class, not as classes.",)
