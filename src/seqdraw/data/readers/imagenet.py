"""ImageNet-1K (Deng et al., 2009). Classes are the sorted WordNet ids."""

import re
from pathlib import Path, PurePosixPath

import numpy as np

from seqdraw.data.disk import archives
from seqdraw.data.disk.cache import Arrays, cached_arrays, source_key
from seqdraw.data.disk.downloads import download
from seqdraw.data.disk.listing import (
    cached_split,
    class_entries,
    file_split,
    images_under,
    is_clutter,
    is_image,
    subfolders,
)
from seqdraw.data.disk.sources import locate, locate_shards, not_found
from seqdraw.data.images import ImageData, Split
from seqdraw.data.listed import with_listed_training_images
from seqdraw.data.phrases import counted, some
from seqdraw.data.readers import imagenet_layout as layout
from seqdraw.data.readers import imagenet_shards
from seqdraw.data.readers.imagenet_labels import (
    OFFICIAL_SIZES,
    SOLUTION,
    find_label_files,
    id_in_name,
    listed_labels,
)
from seqdraw.data.readers.imagenet_tars import class_images, class_tars, unpack_tars
from seqdraw.errors import UserError

_HINTS = ("imagenet", "ilsvrc")
_EXPECTED = "ILSVRC2012_img_train.tar and ILSVRC2012_img_val.tar, train/<wnid>/ and val/, Kaggle's ILSVRC/, or shards"
_OTHER_CONTENTS = (r"(?i)train[^/]*/(.*[/_])?n\d{8}", r"(?i)val[^/]*/(.*[/_])?n\d{8}[/._]")


def read_imagenet(data_dir: Path, cache_dir: Path, train: str | None = None) -> ImageData:
    """`train` is a file that lists the only training images to keep."""
    data = _read_whole(data_dir, cache_dir)
    return with_listed_training_images(data, str(train), data_dir, _training_name) if train else data


def _training_name(path: str) -> str:
    """Returns a name such as n01440764_10026, which every layout keeps, with more before or after it."""
    name = re.split(r"[/\\]", path)[-1]
    match = re.search(r"n\d{8}_\d+", name)
    return match[0] if match else name


def _read_whole(data_dir: Path, cache_dir: Path) -> ImageData:
    """Looks for the official names, then for shards, then for any other folders of the splits, and else downloads."""
    if root := _usual_root(data_dir, cache_dir):
        return _read_folders(root, data_dir, cache_dir)
    if folder := locate_shards(data_dir, cache_dir, _HINTS, imagenet_shards.holds_shards):
        return imagenet_shards.read_shards(folder, cache_dir)
    if root := locate(data_dir, cache_dir, _HINTS, layout.holds_both_splits, _OTHER_CONTENTS, imagenet_shards.is_shard):
        return _read_folders(root, data_dir, cache_dir)
    missing = not_found("ImageNet with labels", data_dir, _EXPECTED)
    folder = download(missing, imagenet_shards.GIGABYTES, imagenet_shards.SOURCES, cache_dir)
    return imagenet_shards.read_shards(folder, cache_dir)


def _usual_root(data_dir: Path, cache_dir: Path) -> Path | None:
    if data_dir.is_file() and data_dir in [layout.official_archive(data_dir.parent, name) for name in ("train", "val")]:
        return data_dir.parent
    # One archive of everything, as Kaggle's is, must have the images and their labels.
    contents = [r"(^|/)train/n\d{8}/", "(^|/)val/"]
    if not ((data_dir if data_dir.is_dir() else data_dir.parent) / SOLUTION).is_file():
        contents += [] if any(data_dir.glob("*devkit*")) else [rf"(^|/)val/n\d{{8}}/|{SOLUTION}|devkit"]
    return locate(data_dir, cache_dir, _HINTS, layout.holds_usual_names, tuple(contents), imagenet_shards.is_shard)


def _read_folders(root: Path, data_dir: Path, cache_dir: Path) -> ImageData:
    """Layout, labels and free space are checked before any image is unpacked."""
    sources = layout.find_sources(root)
    training = _Training(sources, cache_dir)
    validation = _Validation(
        sources, training.numbers, [root, data_dir if data_dir.is_dir() else data_dir.parent], cache_dir
    )
    unpack_tars(training.tars, sources.val[0], cache_dir)
    altered = ["The folders' names say that these are not the official images."] if sources.are_altered else []
    return ImageData(
        training.split(),
        validation.split(),
        len(training.numbers),
        official_sizes=OFFICIAL_SIZES,
        class_names=tuple(training.numbers),
        notes=(*validation.notes, *training.notes, *altered),
        origins=(some(sources.train), validation.origin),
        altered=sources.are_altered,
    )


class _Training:
    """The training images: in class folders, in a tar for each class, or loose with the class in each name."""

    def __init__(self, sources: layout.Sources, cache_dir: Path) -> None:
        self._sources, self._cache_dir = sources, cache_dir
        self.tars = [tar for source in sources.train for tar in class_tars(source, cache_dir)]
        self.notes: list[str] = []
        self._folders = [tar.target for tar in self.tars]
        self._flat: list[Path] = []
        names = {folder.name for folder in self._folders}
        for source in filter(Path.is_dir, sources.train):
            folders = layout.class_folders(source)
            if folders or any(tar.archive.parent == source for tar in self.tars):
                self._folders += folders
                names.update(folder.name for folder in folders)
                self.notes += _beside_class_folders(source)
            else:
                self._flat.append(source)
                names.update(self._loose_classes(source))
            stray = [f"{path}/" for path in subfolders(source) if path not in folders and path not in sources.val]
            if stray:
                self.notes.append(f"Left out {counted(len(stray), 'folder')} not named by a WordNet id: {some(stray)}.")
        self._folders.sort(key=lambda path: path.name)
        self.numbers = {name: number for number, name in enumerate(sorted(names))}

    def _loose_classes(self, folder: Path) -> list[str]:
        def scan() -> Arrays:
            classes, others = set(), []
            for name in layout.loose_images(folder):
                if wordnet_id := layout.training_id(name):
                    classes.add(wordnet_id)
                elif not (name.startswith(layout.VALIDATION_PREFIX) and folder in self._sources.val):
                    others.append(name)
            note = f"Left out {counted(len(others), 'image')} of {folder} that do not train: {some(sorted(others))}."
            return {"classes": np.array(sorted(classes), str), "notes": np.array([note] if others else [], str)}

        stored = cached_arrays(self._cache_dir / "indexes" / f"loose-v1-{source_key([folder])}.npz", scan)
        self.notes += stored["notes"].tolist()
        return stored["classes"].tolist()

    def split(self) -> Split:
        root = self._sources.folder if self._sources.train[0].is_dir() else self._folders[0].parent

        def build() -> Split:
            named = [(path, folder.name) for folder in self._folders for path in class_images(folder, root)]
            for folder in self._flat:
                prefix = folder.relative_to(root).as_posix()
                loose = ((name, layout.training_id(name)) for name in sorted(layout.loose_images(folder)))
                named += [(f"{prefix}/{name}", wordnet_id) for name, wordnet_id in loose if wordnet_id]
            if len(self._sources.train) > 1:
                _refuse_repeats(root, named)
            return file_split(root, [(path, self.numbers[name]) for path, name in named])

        return cached_split(root, self._cache_dir, [*self._folders, *self._flat], build)


class _Validation:
    """The validation images: in class folders, loose with the class in each name, or with a file of labels."""

    def __init__(self, sources: layout.Sources, numbers: dict[str, int], roots: list[Path], cache_dir: Path) -> None:
        """`numbers` are those of the training classes, and `roots` the places to look for a file of labels."""
        (source,) = sources.val
        self._sources, self._numbers, self._cache_dir = sources, numbers, cache_dir
        self._root = archives.place_for(source, cache_dir) if source.is_file() else source
        self._folders = layout.class_folders(self._root)
        self._label_files: list[Path] = []
        self._wordnet_ids: dict[str, str] = {}
        self.origin = str(source)
        if self._folders:
            stray = [f"{folder}/" for folder in subfolders(self._root) if folder.name not in numbers]
            self.notes = (
                [f"Left out {counted(len(stray), 'folder')} of no training class: {some(stray)}."] if stray else []
            )
            self.notes += _beside_class_folders(self._root)
            return
        paths = self._paths(source)
        if paths and all(map(id_in_name, paths)):
            self._wordnet_ids, self.notes = {path: id_in_name(path) for path in paths}, []
        else:
            self._label_files = find_label_files(roots, cache_dir)
            self._wordnet_ids, self.notes = listed_labels(source, paths, self._label_files)
            self.origin += f" with {self._label_files[0].name}"
        if foreign := [path for path, name in self._wordnet_ids.items() if name not in numbers]:
            if len(foreign) == len(paths):
                raise UserError(f"{self.origin} has none of the training classes. Get the labels of ILSVRC 2012.")
            count = counted(len(foreign), "validation image")
            self.notes.append(f"Left out {count} of no training class: {some(foreign)}.")

    def _paths(self, source: Path) -> list[str]:
        """From the archive's own list until it is unpacked."""
        if source in self._sources.train:
            return sorted(name for name in layout.loose_images(source) if name.startswith(layout.VALIDATION_PREFIX))
        if self._root.is_dir():
            return [path.removeprefix("./") for path in images_under(self._root, self._root)]
        paths = map(PurePosixPath, archives.entry_names(source))
        return sorted(str(path) for path in paths if is_image(path.name) and not any(map(is_clutter, path.parts)))

    def split(self) -> Split:
        numbers = self._numbers

        def build() -> Split:
            known = [(folder, numbers[folder.name]) for folder in self._folders if folder.name in numbers]
            loose = [(path, numbers[name]) for path, name in self._wordnet_ids.items() if name in numbers]
            return file_split(self._root, class_entries(known, self._root) + loose)

        # The training images decide the numbers, so this index watches their sources too.
        watched = [*self._sources.train, self._root, *self._folders, *self._label_files]
        return cached_split(self._root, self._cache_dir, watched, build)


def _beside_class_folders(folder: Path) -> list[str]:
    loose = sorted(layout.loose_images(folder))
    note = f"Left out {counted(len(loose), 'image')} beside the class folders of {folder}: {some(loose)}."
    return [note] if loose else []


def _refuse_repeats(root: Path, named: list[tuple[str, str]]) -> None:
    """Folders that look like parts of the training images may be two copies of them."""
    seen: dict[tuple[str, str], str] = {}
    for path, wordnet_id in named:
        first = seen.setdefault((wordnet_id, path.rpartition("/")[2]), path)
        if first != path:
            raise UserError(f"{root} has one training image as {first} and as {path}. Move one of the copies away.")
