"""Makes small data sets on disk, and compares what readers make of them."""

import os
import shutil

import numpy as np
from PIL import Image

from seqdraw.data.images import ImageFiles


class Trap:
    """Unpickling this makes a folder."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def write_image(path, seed, size=(24, 20)):
    """The same seed gives the same bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)).save(path, "JPEG")
    return path


def add_clutter(root):
    for folder in [root, *(path for path in root.rglob("*") if path.is_dir())]:
        for name in (".DS_Store", "._0001.jpg", "Thumbs.db"):
            (folder / name).write_bytes(b"junk")
        for name in ("__MACOSX", ".ipynb_checkpoints"):
            write_image(folder / name / "copy.jpg", 0)


def archived(folder, target, kind="gztar"):
    """A folder that holds only the archive."""
    shutil.make_archive(str(target / folder.name), kind, folder.parent, folder.name)
    return target


def contents(data):
    def pixels(images):
        if isinstance(images, ImageFiles):
            return [images.path(index).read_bytes() for index in range(len(images))]
        return images.tobytes()

    return data.fingerprint, [(split.labels.tolist(), pixels(split.images)) for split in (data.train, data.test)]


def classes_by_path(data, split, root):
    """The name of each image's class, by its path from `root`."""
    images, labels = getattr(data, split).images, getattr(data, split).labels
    return {images.path(i).relative_to(root).as_posix(): data.class_names[label] for i, label in enumerate(labels)}


def class_tree(root, classes, per_class=8, suffix="jpg"):
    for label, name in enumerate(classes):
        for number in range(per_class):
            write_image(root / name / f"{number}.{suffix}", [label, number])
    return root


def cub_tree(root, classes=8, per_class=6, lists=True):
    names = [f"{label:03d}.Bird_{label}" for label in range(1, classes + 1)]
    class_tree(root / "images", names, per_class)
    rows = list(enumerate(((name, number) for name in names for number in range(per_class)), 1))
    if lists:
        (root / "images.txt").write_text("".join(f"{i} {name}/{number}.jpg\n" for i, (name, number) in rows))
        (root / "image_class_labels.txt").write_text("".join(f"{i} {int(name[:3])}\n" for i, (name, _) in rows))
    return root


def sop_tree(root, classes=16, nested=False):
    lists, images = (root / "Info_Files", root / "images") if nested else (root, root)
    lists.mkdir(parents=True)
    for split, labels in (("train", range(1, classes + 1)), ("test", range(classes + 1, classes + 5))):
        lines = ["image_id class_id super_class_id path"]
        for label in labels:
            for number in range(2 + label % 2):
                write_image(images / (path := f"tea pot_final/{label}_{number}.JPG"), [label, number])
                lines.append(f"{len(lines)} {label} 1 {path}")
        (lists / f"Ebay_{split}.txt").write_text("\n".join(lines) + "\n")
    return root


def imagenet_tree(root, classes=7, per_class=4):
    names = [f"n{label:08d}" for label in range(classes)]
    class_tree(root / "train", names, per_class, "JPEG")
    for number, name in enumerate(names[::-1], 1):
        write_image(root / "val" / name / f"ILSVRC2012_val_{number:08d}.JPEG", 1000 + number)
    return root


def other_imagenet_layout(source, root, layout):
    """Kaggle's, or a flat `val` with the devkit. Links stand for the images."""
    from scipy.io import savemat

    images = root / "ILSVRC" / "Data" / "CLS-LOC" if layout == "kaggle" else root
    (images / "val").mkdir(parents=True)
    (images / "train").symlink_to(source / "train")
    files = sorted((source / "val").glob("n*/*"), key=lambda path: path.name)
    ids = [file.parent.name for file in files]
    for number, file in enumerate(files, 1):
        (images / "val" / f"ILSVRC2012_val_{number:08d}.JPEG").symlink_to(file)
    if layout == "kaggle":
        rows = "".join(f"ILSVRC2012_val_{n:08d},{wnid} 1 2 3 4 {wnid} 5 6 7 8 \n" for n, wnid in enumerate(ids, 1))
        (root / "LOC_val_solution.csv").write_text("ImageId,PredictionString\n" + rows)
    else:
        (devkit := root / "ILSVRC2012_devkit_t12" / "data").mkdir(parents=True)
        order = np.random.default_rng(0).permutation(sorted(set(ids))).tolist()
        synsets = np.array(list(enumerate(order, 1)), dtype=[("ILSVRC2012_ID", "O"), ("WNID", "O")])
        savemat(devkit / "meta.mat", {"synsets": synsets[:, None]})
        (devkit / "ILSVRC2012_validation_ground_truth.txt").write_text("".join(f"{order.index(i) + 1}\n" for i in ids))
    return root


def resave(path, style):
    """As another program might save a text file."""
    text = path.read_text()
    path.write_bytes(
        {
            "crlf": lambda: text.replace("\n", "\r\n").encode(),
            "bom": lambda: text.encode("utf-8-sig"),
            "tabs": lambda: text.replace("," if path.suffix == ".csv" else " ", "\t").replace("tea\t", "tea ").encode(),
            "blank": lambda: ("\n" + text.replace("\n", " \n\n")).encode(),
        }[style]()
    )


def as_read_before(root, cache, *overrides):
    """Returns the folder as the first release read it."""
    from seqdraw.migrate.readings import as_version_0_1
    from tests.running import planned

    (config,) = planned("dataset=folder", f"data_dir={root}", f"cache_dir={cache}", *overrides)
    return next(data for data in as_version_0_1(config) if "a fifth of each class" in data.origins[1])
