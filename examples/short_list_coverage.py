"""Measures how often short lists hold the true class, over seeds, against a fixed top 5.

python examples/short_list_coverage.py dataset=folder data_dir=photos protocol=features

The arguments are `train.py`'s. Each seed holds other validation images out, and all are scored on the test images.
"""

import sys
from pathlib import Path

import pandas as pd
import torch

from seqdraw import api
from seqdraw.data.decode import decode
from seqdraw.data.images import ImageFiles
from seqdraw.inference.stored import StoredRun

LOSSES, SEEDS, COVERAGES = ("ce", "wswr_exact"), range(10), (0.9, 0.95)


def measure(folder: str) -> list[dict[str, object]]:
    model, (data, _) = api.load(folder), StoredRun(Path(folder)).data()
    assert isinstance(data.test.images, ImageFiles) and model.classes
    truths = [model.classes[label] for label in data.test.labels]
    with torch.no_grad():
        logits = torch.cat([model(model.preprocess(decode(path))[None]) for path in data.test.images.locations()])
    model.network = torch.nn.Identity()  # The images go through the network once, for all the lists.
    lists = {f"coverage {share}": model.short_lists(logits, share) for share in COVERAGES}
    lists["top 5"] = [[model.classes[number] for number in row] for row in logits.topk(5).indices.tolist()]
    return [
        {"lists": name, "covered": 100.0 * (truth in classes), "size": len(classes)}
        for name, own in lists.items()
        for truth, classes in zip(truths, own, strict=True)
    ]


def main(arguments: list[str]) -> None:
    rows = []
    for loss in LOSSES:
        for seed in SEEDS:
            own = [f"loss={loss}", f"seed={seed}", f"dataset.split_seed={seed}", "dataset.val_fraction=0.15"]
            rows += [{"loss": loss, "seed": seed} | row for row in measure(api.train(*own, *arguments)["folder"])]
    by_seed = pd.DataFrame(rows).groupby(["loss", "lists", "seed"]).mean()
    print(by_seed.groupby(["loss", "lists"]).agg(["mean", "std"]).round(1))


if __name__ == "__main__":
    main(sys.argv[1:])
