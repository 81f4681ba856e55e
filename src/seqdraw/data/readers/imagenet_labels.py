"""The WordNet ids of ImageNet's images that lie in no class folder: from their names, or from a file of labels."""

import re
from pathlib import Path, PurePosixPath

from seqdraw.data.disk import archives
from seqdraw.data.disk.index_files import by_key, numbered_rows, read_records
from seqdraw.data.phrases import counted, some
from seqdraw.errors import UserError

OFFICIAL_SIZES = (1_281_167, 50_000)
WORDNET_ID = re.compile(r"n\d{8}")
SOLUTION, _TRUTH = "LOC_val_solution.csv", "ILSVRC2012_validation_ground_truth.txt"
_ID_IN_NAME = re.compile(r"(?<![^_])n\d{8}(?![^_.])")


def id_in_name(path: str) -> str:
    """Empty if the name has none. Official training images have it first, and Hugging Face adds it last to all."""
    found = _ID_IN_NAME.findall(path.rpartition("/")[2])
    return found[-1] if found else ""


def find_label_files(roots: list[Path], cache_dir: Path) -> list[Path]:
    """Kaggle's solution file, or the devkit's ground truth and its table of classes."""
    root = roots[0].absolute()
    places = [root, *root.parents[: 3 if root.name == "CLS-LOC" else 1], *roots[1:]]
    for place in places:
        if (place / SOLUTION).is_file():
            return [place / SOLUTION]
    for place in places:
        for devkit in sorted(place.glob("*devkit*")):
            packed = archives.is_archive(devkit) and archives.contains(devkit, [_TRUTH])
            folder = archives.unpacked(devkit, cache_dir) if packed else devkit
            for truth in folder.glob(f"**/{_TRUTH}"):
                if (truth.parent / "meta.mat").is_file():
                    return [truth, truth.parent / "meta.mat"]
    raise UserError(
        f"ImageNet's validation images under {root} have no class folders and no labels. "
        f"Put {SOLUTION} or ILSVRC2012_devkit_t12.tar.gz in {root}."
    )


def listed_labels(source: Path, paths: list[str], files: list[Path]) -> tuple[dict[str, str], list[str]]:
    """The WordNet id of each validation image, and notes."""
    if not paths:
        raise UserError(f"{source} has no images. Get ILSVRC2012_img_val.tar again.")
    stems = {path: PurePosixPath(path).stem for path in paths}
    if len(files) == 1:
        listed = by_key(files[0], numbered_rows(files[0], "ImageId PredictionString", _solution_row, "ImageId"))
    else:
        listed = _ground_truth(files[0], files[1], set(stems.values()))
    if unlisted := [path for path in paths if stems[path] not in listed]:
        raise UserError(f"{files[0]} has no label for {some(unlisted, 1)} in {source}. Restore the list or the images.")
    wordnet_ids = {path: listed[stems[path]][0] for path in paths}
    notes = []
    if unused := sorted(listed[stem][1] for stem in listed.keys() - stems.values()):
        notes.append(f"Left out {counted(len(unused), 'row')} of {files[0]} without an image: line {some(unused)}.")
    return wordnet_ids, notes


def _ground_truth(truth: Path, meta: Path, stems: set[str]) -> dict[str, tuple[str, int]]:
    """Only a line's place ties it to an image, so one line too many or too few would shift the rest."""
    # The devkit's numbers are not in the order of the sorted ids.
    synsets = dict(read_records(meta, "synsets", "ILSVRC2012_ID", "WNID"))
    rows = numbered_rows(truth, "class", lambda row: synsets[int(row[0])])
    listed = {f"ILSVRC2012_val_{place:08d}": (name, line) for place, (line, name) in enumerate(rows.items(), 1)}
    if len(rows) != OFFICIAL_SIZES[1] and listed.keys() != stems:
        line = list(rows)[min(len(stems), len(rows) - 1)]
        raise UserError(
            f"{truth}, line {line}: it has {counted(len(rows), 'label')} for {counted(len(stems), 'image')}, "
            "so they cannot be matched. Restore it from the devkit."
        )
    return listed


def _solution_row(row: list[str]) -> tuple[str, str]:
    image, prediction = row[1::-1] if WORDNET_ID.match(row[0]) else row[:2]
    wordnet_id = prediction.split()[0]
    if not (image and WORDNET_ID.fullmatch(wordnet_id)):
        raise ValueError
    return image, wordnet_id
