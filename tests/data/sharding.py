"""Packs the small data sets of `trees` into shards, as Hugging Face and timm publish them."""

import io
import json
import tarfile

import numpy as np
import pyarrow
import pyarrow.parquet
from scipy.io import savemat

from tests.data import trees

MODELS = [f"Make {letter} Coupe 2012" for letter in "ABCDEFGHIJKL"]


def contents(data):
    """The fingerprint, and each split's labels and images' bytes, wherever those lie."""
    splits = (data.train, data.test)
    return data.fingerprint, [(one.labels.tolist(), list(map(one.images.read, range(len(one))))) for one in splits]


def dealt(rows, count):
    """Shuffled, so that every shard mixes the classes."""
    rows = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]
    return [rows[number::count] for number in range(count)]


def write_parquet(folder, split, rows, count=2, class_names=None):
    folder.mkdir(parents=True, exist_ok=True)
    features = {"info": {"features": {"label": {"names": class_names, "_type": "ClassLabel"}}}}
    for number, part in enumerate(dealt(rows, count)):
        table = pyarrow.Table.from_pylist(part, metadata={"huggingface": json.dumps(features)} if class_names else None)
        file = folder / f"{split}-{number:05}-of-{count:05}.parquet"
        pyarrow.parquet.write_table(table, file, row_group_size=4)
    return folder


def write_tar(file, members):
    file.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(file, "w:gz" if file.suffix == ".gz" else "w") as tar:
        for name, content in members:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))


def row(file, name, **columns):
    return {"image": {"bytes": file.read_bytes(), "path": name}, **columns}


def imagenet_shards(tree, folder, form, counts=(3, 2)):
    """`form` is parquet, nameless, flat or webdataset. Each gets a test shard without labels too."""
    ids = sorted(path.name for path in (tree / "train").iterdir())
    for source, split, count in (("train", "train", counts[0]), ("val", "validation", counts[1]), ("val", "test", 1)):
        images = []
        for file in sorted((tree / source).glob("*/*")):
            wordnet_id = file.parent.name
            stem = f"{wordnet_id}_{file.stem}" if split == "train" else file.stem
            name = f"{stem}.JPEG" if split == "test" else f"{stem}_{wordnet_id}.JPEG"
            images.append((file, stem, name, -1 if split == "test" else ids.index(wordnet_id)))
        if form in ("parquet", "nameless"):
            rows = [row(file, name if form == "parquet" else None, label=label) for file, _, name, label in images]
            write_parquet(folder, split, rows, count)
        elif form == "flat":
            for number, part in enumerate(dealt(images, count if split == "train" else 1)):
                archive = f"train_images_{number}" if split == "train" else f"{split.removesuffix('idation')}_images"
                write_tar(folder / f"{archive}.tar.gz", [(name, file.read_bytes()) for file, _, name, _ in part])
        else:
            for number, part in enumerate(dealt(images, count)):
                members = []
                for file, stem, _, label in part:
                    members += [(f"{stem}.cls", b"%d" % label), (f"{stem}.jpg", file.read_bytes())]
                    members.append((f"{stem}.json", b"{}"))
                write_tar(folder / f"imagenet1k-{split}-{number:0{4 if split == 'train' else 2}}.tar", members)
    return folder


def cars_tree_and_shards(tree, folder):
    images = [(f"car_ims/{number:06}.jpg", number % len(MODELS)) for number in range(8 * len(MODELS))]
    rows = [
        row(trees.write_image(tree / path, number, (16 + number % 7, 20)), None, label=label)
        for number, (path, label) in enumerate(images)
    ]
    annotations = np.array([(path, label + 1) for path, label in images], [("relative_im_path", "O"), ("class", "O")])
    savemat(tree / "cars_annos.mat", {"annotations": annotations, "class_names": np.array(MODELS, object)})
    for split, part in zip(("train", "test"), dealt(rows, 2), strict=True):
        write_parquet(folder, split, part, class_names=MODELS)
    return tree, folder


def sop_tree_and_shards(tree, folder):
    """As in the real lists, classes go by category, and then by an item's number, which starts again in each."""
    label = 0
    for split, first in (("train", 110), ("test", 250)):
        lines, rows = ["image_id class_id super_class_id path"], []
        for place, category in enumerate(("bicycle", "chair", "mug")):
            for item in range(first + 9 - place, first + 40, 10):
                label += 1
                for number in range(3):
                    path = f"{category}_final/{item}_{number}.JPG"
                    lines.append(f"{len(lines)} {label} {place + 1} {path}")
                    file = trees.write_image(tree / path, [label, number])
                    rows.append(row(file, file.name, image_path=path, item_id=str(item), category=category))
        (tree / f"Ebay_{split}.txt").write_text("\n".join(lines) + "\n")
        write_parquet(folder, split, rows, 4)
    return tree, folder
