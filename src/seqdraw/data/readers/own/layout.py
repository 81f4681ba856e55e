"""Works out which of a user's folders are splits and which are classes, and refuses to guess."""

import shlex
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, product
from pathlib import Path

from seqdraw.data.disk.listing import images_under, subfolders
from seqdraw.data.phrases import some
from seqdraw.data.readers.own.names import composed, respellings, search_role, split_role
from seqdraw.errors import UserError

# Tiny ImageNet's list of its validation images' classes.
ANNOTATIONS = "val_annotations.txt"
_MOST_WRAPPERS = 8
_EXACT_NAMES = ("test", "val", "valid", "validation")


@dataclass(frozen=True)
class Layout:
    """Folders of class folders. A test folder may have `ANNOTATIONS` instead."""

    train: list[Path]
    test: list[Path]
    notes: tuple[str, ...] = ()
    val: list[Path] = field(default_factory=list)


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
            if len(inside) != 1 or inside.keys() & classes:
                break
            (only,) = inside.values()
            if not self.children(only):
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


def find_layout(tree: Tree, train: list[str], test: list[str], val: list[str], all_classes: bool) -> Layout:
    """`train`, `test` and `val` are the folders that the user named, if any."""
    root = tree.unwrapped(tree.top)
    wants_validation, wants_test = val != ["none"], not is_untested(tree, test)
    vals = [_named(tree, root, "dataset.val", name) for name in val if wants_validation]
    if all_classes:
        if train or (test and wants_test) or vals:
            raise UserError("dataset.layout=classes has no split folders. Drop it, or the keys that name them.")
        return Layout([root], [])
    trains = [_named(tree, root, "dataset.train", name) for name in train]
    tests = [_named(tree, root, "dataset.test", name) for name in test if wants_test]
    if not trains:
        named = [*tests, *vals]
        if (found := _training_folder(tree, named[0].parent if named else root, named)) is None:
            if named:
                raise UserError(f"Found no training folder beside {named[0]}. Name it with dataset.train.")
            return Layout([root], [], _check_classes(tree, root))
        trains = [found]
    _refuse_overlap({"train": trains, "test": tests, "val": vals})
    classes = frozenset(name for folder in trains for name in tree.children(tree.unwrapped(folder)))
    others = _siblings(tree, trains[0], [*trains, *tests, *vals])
    notes: list[str] = []
    if wants_test and not tests:
        tests, notes = _test_folders(tree, trains[0], others, classes, guessed=not (train or vals))
    if wants_validation and not vals:
        vals = _validation_folder(tree, [folder for folder in others if folder not in tests], classes)

    def inside(key: str, folder: Path) -> Path:
        if tree.is_labelled(folder, classes):
            return tree.unwrapped(folder, classes)
        if not (folder / ANNOTATIONS).is_file():
            raise UserError(f"{folder} has no <class>/ folders of images. Sort them by class, or change dataset.{key}.")
        return folder

    return Layout(
        [tree.unwrapped(folder) for folder in trains],
        [inside("test", folder) for folder in tests],
        tuple(notes),
        [inside("val", folder) for folder in vals],
    )


def named_folders(tree: Tree, test: list[str], val: list[str]) -> Layout:
    """Where a list gives the training images, no folder is guessed."""
    root = tree.unwrapped(tree.top)
    tests = [_named(tree, root, "dataset.test", name) for name in test if not is_untested(tree, test)]
    return Layout([], tests, val=[_named(tree, root, "dataset.val", name) for name in val if val != ["none"]])


def is_untested(tree: Tree, test: list[str]) -> bool:
    """`dataset.test=none`, where no folder has that name."""
    return test == ["none"] and not any((place / "none").is_dir() for place in (tree.top, tree.unwrapped(tree.top)))


def _refuse_overlap(sides: dict[str, list[Path]]) -> None:
    for one, other in combinations(sides, 2):
        for first, second in product(sides[one], sides[other]):
            if first.resolve().is_relative_to(second.resolve()) or second.resolve().is_relative_to(first.resolve()):
                raise UserError(
                    f"{first} and {second} overlap. Set dataset.{one} and dataset.{other} to separate folders."
                )


def _named(tree: Tree, root: Path, key: str, name: str) -> Path:
    for folder in (tree.top / Path(name).expanduser(), root / name):
        if folder.is_dir():
            return folder
    there = some(tree.children(root), 6) or "no folder of images"
    raise UserError(f"{key}={name} is no folder or list in {tree.top}, which has {there}. Give its path from data_dir.")


def _training_folder(tree: Tree, parent: Path, taken: list[Path]) -> Path | None:
    """One with such a name that holds class folders. A class may be called `train` too."""
    named = [folder for name, folder in tree.children(parent).items() if split_role(name) == "train"]
    found = [folder for folder in named if tree.groups(folder) and folder not in taken]
    found = [folder for folder in found if folder.name.lower() == "train"] or found
    if len(found) > 1:
        raise UserError(
            f"{parent} has several folders that could train: {some([folder.name for folder in found])}. "
            f"{_pool_or_choose(tree, found, 'train')}"
        )
    return found[0] if found else None


def _pool_or_choose(tree: Tree, folders: list[Path], key: str) -> str:
    names = [folder.relative_to(tree.top).as_posix() for folder in folders]
    pooled = ",".join(name if shlex.quote(name) == name else f"'{name}'" for name in names)
    return (
        f'If they are parts of one split, pool them with "dataset.{key}=[{pooled}]". '
        f"Otherwise choose, as with dataset.{key}={tree.typed(folders[0])}."
    )


def _siblings(tree: Tree, train: Path, taken: list[Path]) -> list[Path]:
    """The folders beside the training one that neither are nor hold one that is `taken`."""
    if not train.parent.is_relative_to(tree.top) or train == tree.top:
        return []
    folders = tree.children(train.parent).values()
    return [folder for folder in folders if not any(other.is_relative_to(folder) for other in taken)]


def _labelled(tree: Tree, folders: list[Path], classes: frozenset[str]) -> list[Path]:
    return [folder for folder in folders if tree.is_labelled(folder, classes) or (folder / ANNOTATIONS).is_file()]


def _the_one(tree: Tree, folders: list[Path], key: str, verb: str) -> list[Path]:
    """Of folders that could have one role, the one with a usual name, or the only one."""
    exact = [folder for name in _EXACT_NAMES for folder in folders if folder.name.lower() == name]
    found = exact[:1] or folders
    if len(found) > 1:
        raise UserError(
            f"{found[0].parent} has several folders that could {verb}: {some([folder.name for folder in found])}. "
            f"{_pool_or_choose(tree, found, key)}"
        )
    return found


def _test_folders(
    tree: Tree, train: Path, others: list[Path], classes: frozenset[str], guessed: bool
) -> tuple[list[Path], list[str]]:
    """Queries and a gallery, else a labelled test folder, else a validation folder, else none."""
    labelled = _labelled(tree, others, classes)
    tests, vals = ([folder for folder in labelled if split_role(folder.name) == role] for role in ("test", "val"))
    searched = [folder for folder in labelled if search_role(folder.name)]
    found = searched if len(searched) == 2 and not tests else _the_one(tree, tests or vals, "test", "test")
    notes = [
        f"{folder.name}/ has no class folders, so it cannot test."
        for folder in others
        if folder not in labelled and split_role(folder.name, strict=True) in ("test", "val")
    ]
    unknown = [folder for folder in others if not split_role(folder.name, strict=True)]
    if guessed and unknown and not found:
        raise UserError(
            f"{train.parent} has {train.name}/ beside {some([f'{folder.name}/' for folder in unknown])}. Are they "
            f"splits or classes? Set dataset.train={tree.typed(train)}, with dataset.test=<folder> if one tests, "
            "or dataset.layout=classes."
        )
    return found, notes


def _validation_folder(tree: Tree, others: list[Path], classes: frozenset[str]) -> list[Path]:
    vals = [folder for folder in _labelled(tree, others, classes) if split_role(folder.name) == "val"]
    return _the_one(tree, vals, "val", "validate")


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
