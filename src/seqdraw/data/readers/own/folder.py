"""The user's own images, a folder per class."""

from pathlib import Path, PurePosixPath

from seqdraw.data.disk.archives import is_archive, unpacked
from seqdraw.data.disk.index_files import by_key, listed_path, numbered_rows
from seqdraw.data.disk.listing import images_under, is_image, left_out, subfolders
from seqdraw.data.disk.sources import not_found
from seqdraw.data.images import ImageData
from seqdraw.data.phrases import some
from seqdraw.data.readers.own.labelled import Labelled, labelled_data
from seqdraw.data.readers.own.layout import ANNOTATIONS, Tree, find_layout, is_untested, named_folders
from seqdraw.data.readers.own.lists import Lists, list_files, read_lists
from seqdraw.data.readers.own.names import Names, composed, listed, search_role
from seqdraw.data.readers.own.text import ENCODING_KEY, own_text
from seqdraw.errors import UserError, check_choice
from seqdraw.files import check_encoding


def read_folder(
    data_dir: Path,
    cache_dir: Path,
    train: Names = None,
    test: Names = None,
    layout: str = "auto",
    val: Names = None,
    encoding: str | None = None,
) -> ImageData:
    """Tests on test/, else val/, else about a fifth of the images. Beside test/, val/ validates.

    `train`, `val` and `test` name folders of class folders, or text files that list images, from `data_dir`.
    "none" leaves val or test out.
    `layout="classes"` says that no folder is a split. Class numbers come from training.
    `encoding` is that of the lists, if not UTF-8.
    """
    check_choice("dataset.layout", layout, ("auto", "classes"))
    check_encoding(ENCODING_KEY, encoding)
    top = top_folder(data_dir, cache_dir)
    tree = Tree(top)
    named = {side: listed(f"dataset.{side}", names) for side, names in (("train", train), ("test", test), ("val", val))}
    root, untested = tree.unwrapped(top), is_untested(tree, named["test"])
    lists = _lists(tree, root, named, encoding)
    unlisted = {side: [] if side in lists.files else names for side, names in named.items()}
    if "train" in lists.files:
        found = named_folders(tree, unlisted["test"], unlisted["val"])
    else:
        # A list takes the place of a test/ or val/ that would be found.
        unlisted |= {side: ["none"] for side in lists.files}
        found = find_layout(tree, unlisted["train"], unlisted["test"], unlisted["val"], all_classes=layout == "classes")
    folders = {"train": found.train, "test": found.test, "val": found.val}
    sides = {"train": [image for folder in found.train for image in _by_folder(tree, folder)]}
    from_lists = _listed_images(lists, top)
    sides["train"] = _without_listed(sides["train"], lists, top) + from_lists["train"]
    classes = frozenset(image.label for image in sides["train"])
    if len(classes) < 2:
        expected = "two or more <class>/ folders, alone or under train/"
        missing = not_found("folders of images", [*found.train, top][0] if train else data_dir, expected)
        raise UserError(" ".join([str(missing), *left_out(top, [], "too few classes")[:3]]))
    for side in ("test", "val"):
        scored = [image for folder in folders[side] for image in _scored(tree, folder, classes, encoding)]
        sides[side] = _without_listed(scored, lists, top) + from_lists[side]
    used = (image.path for images in sides.values() for image in images)
    why = "in no list or class folder that is used" if lists.files else "not in a class folder that is used"
    notes = [*found.notes, *lists.notes, *left_out(top, used, why)]

    def where(side: str, name: str) -> str:
        if side in lists.files:
            return f"{name} in {some(lists.files[side])}"
        places = (tree.children(folder).get(name) for folder in folders[side])
        return str(next(filter(None, places), f"{name} in {folders[side][0] / ANNOTATIONS}"))

    origins = {side: some(lists.files.get(side) or folders[side]) for side in sides}
    return labelled_data(top, sides, origins, notes, where, cache_dir, untested)


def _lists(tree: Tree, root: Path, named: dict[str, list[str]], encoding: str | None) -> Lists:
    """Their paths start in data_dir, in a folder that wraps the rest, or one level below, as in images/."""
    wrappers = [root, *(folder for folder in root.parents if folder.is_relative_to(tree.top))]
    files = list_files(named, [*reversed(wrappers), Path()])
    return read_lists(files, [*reversed(wrappers), *tree.children(root).values()] if files else [], encoding)


def _listed_images(lists: Lists, top: Path) -> dict[str, list[Labelled]]:
    """An image's class is the folder that holds it."""
    sides: dict[str, list[Labelled]] = {"train": [], "test": [], "val": []}
    folders: dict[tuple[Path, str], Path] = {}
    base = top.absolute()
    for image, entry in lists.entries.items():
        name = composed(image.parent.name)
        if (first := folders.setdefault((entry.file, name), image.parent)) != image.parent:
            raise UserError(
                f"{entry.file}, line {entry.line}: are {first} and {image.parent} one class? "
                "Give each image its label, with dataset=table."
            )
        sides[entry.side].append(
            Labelled((image.relative_to(base) if image.is_relative_to(base) else image).as_posix(), name)
        )
    return sides


def _without_listed(images: list[Labelled], lists: Lists, top: Path) -> list[Labelled]:
    base = top.absolute()
    return [image for image in images if base / image.path not in lists.entries] if lists.entries else images


def _scored(tree: Tree, folder: Path, classes: frozenset[str], encoding: str | None) -> list[Labelled]:
    images = _by_folder(tree, folder) if tree.is_labelled(folder, classes) else _annotated(folder, tree.top, encoding)
    role = search_role(folder.name)
    return [image._replace(is_query=role == "query", is_gallery=role == "gallery") for image in images]


def top_folder(data_dir: Path, cache_dir: Path) -> Path:
    """Steps into an archive, if that is all there is."""
    if data_dir.is_file():
        files = [data_dir]
    elif subfolders(data_dir):
        return data_dir
    else:
        files = sorted(data_dir.glob("*"))
    archives = list(filter(is_archive, files))
    if len(archives) > 1:
        raise UserError(
            f"{data_dir} has several archives: {some(archives)}. Set data_dir to one, or unpack them there."
        )
    return unpacked(archives[0], cache_dir) if archives else data_dir


def _by_folder(tree: Tree, parent: Path) -> list[Labelled]:
    classes = tree.children(parent).items()
    return [Labelled(path, name) for name, folder in classes for path in images_under(folder, tree.top)]


def _annotated(folder: Path, top: Path, encoding: str | None) -> list[Labelled]:
    file = folder / ANNOTATIONS

    def parse(row: list[str]) -> tuple[str, str]:
        if not is_image(row[0]):
            raise ValueError
        return PurePosixPath(listed_path(row[0])).name, composed(row[1].split()[0])

    labels = by_key(file, numbered_rows(file, "image class", parse, delimited=True, text=own_text(file, encoding)))
    paths = list(images_under(folder, top))
    names = [PurePosixPath(path).name for path in paths]
    if unlisted := [path for path, name in zip(paths, names, strict=True) if name not in labels]:
        raise UserError(f"{file} has no label for {some(unlisted)}. Restore the list, or remove those images.")
    # A listed image that is missing is refused or skipped later, like any other.
    missing = {str(folder.absolute() / "images" / name): name for name in sorted(labels.keys() - names)}
    found = dict(zip(paths, names, strict=True))
    return [Labelled(path, labels[name][0]) for path, name in (found | missing).items()]
