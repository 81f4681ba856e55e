"""The user's own images, a folder per class."""

from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from seqdraw.data.archives import is_archive, unpacked
from seqdraw.data.images import ImageData
from seqdraw.data.index_files import by_key, listed_path, numbered_rows
from seqdraw.data.labelled import TEST_SHARE, Labelled, labelled_data
from seqdraw.data.layout import ANNOTATIONS, Tree, find_layout
from seqdraw.data.listing import images_under, is_image, left_out, subfolders
from seqdraw.data.names import Names, composed, listed
from seqdraw.data.phrases import some
from seqdraw.data.readers.folder_v01 import earlier_readings
from seqdraw.data.sources import not_found
from seqdraw.errors import UserError, check_choice

__all__ = ["TEST_SHARE", "read_folder"]


def read_folder(
    data_dir: Path, cache_dir: Path, train: Names = None, test: Names = None, layout: str = "auto"
) -> ImageData:
    """Tests on test/, else val/, else about a fifth of the images. Class numbers come from training.

    `train` and `test` name folders of class folders, from `data_dir`. `layout="classes"` says that there are none.
    """
    check_choice("dataset.layout", layout, ("auto", "classes"))
    top = _top(data_dir, cache_dir)
    tree = Tree(top)
    found = find_layout(tree, listed("dataset.train", train), listed("dataset.test", test), layout == "classes")
    training = [image for folder in found.train for image in _by_folder(tree, folder)]
    classes = frozenset(name for _, name in training)
    if len(classes) < 2:
        expected = "two or more <class>/ folders, alone or under train/"
        missing = not_found("folders of images", found.train[0] if train else data_dir, expected)
        raise UserError(" ".join([str(missing), *left_out(top, [], "too few classes")[:3]]))
    testing = [
        image
        for folder in found.test
        for image in (_by_folder(tree, folder) if tree.is_labelled(folder, classes) else _annotated(folder, top))
    ]
    used = (path for path, _ in [*training, *testing])
    notes = [*found.notes, *left_out(top, used, "not in a class folder that is used")]

    def where(name: str) -> str:
        folders = (tree.children(folder).get(name) for folder in found.test)
        return str(next(filter(None, folders), f"{name} in {found.test[0] / ANNOTATIONS}"))

    data = labelled_data(top, training, testing, (some(found.train), some(found.test)), notes, where, cache_dir)
    typed = train is not None or test is not None or layout != "auto"
    return replace(data, earlier=partial(earlier_readings, top, found, data, typed))


def _top(data_dir: Path, cache_dir: Path) -> Path:
    """Steps into an archive, if that is all there is."""
    files = [data_dir] if data_dir.is_file() else [] if subfolders(data_dir) else sorted(data_dir.glob("*"))
    if len(archives := list(filter(is_archive, files))) > 1:
        raise UserError(
            f"{data_dir} has several archives: {some(archives)}. Set data_dir to one, or unpack them there."
        )
    return unpacked(archives[0], cache_dir) if archives else data_dir


def _by_folder(tree: Tree, parent: Path) -> list[Labelled]:
    return [(path, name) for name, folder in tree.children(parent).items() for path in images_under(folder, tree.top)]


def _annotated(folder: Path, top: Path) -> list[Labelled]:
    file = folder / ANNOTATIONS

    def parse(row: list[str]) -> Labelled:
        if not is_image(row[0]):
            raise ValueError
        return PurePosixPath(listed_path(row[0])).name, composed(row[1].split()[0])

    labels = by_key(file, numbered_rows(file, "image class", parse, delimited=True))
    paths = list(images_under(folder, top))
    names = [PurePosixPath(path).name for path in paths]
    if unlisted := [path for path, name in zip(paths, names, strict=True) if name not in labels]:
        raise UserError(f"{file} has no label for {some(unlisted)}. Restore the list, or remove those images.")
    # A listed image that is missing is refused or skipped later, like any other.
    missing = [(str(folder.absolute() / "images" / name), labels[name][0]) for name in sorted(labels.keys() - names)]
    return [(path, labels[name][0]) for path, name in zip(paths, names, strict=True)] + missing
