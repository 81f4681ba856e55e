"""`scripts/check_labels.py` and `seqdraw-check-labels`: rank every image by how likely its label is wrong."""

import argparse
from collections.abc import Iterator, Sequence
from functools import reduce
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from seqdraw.cli.console import command, log
from seqdraw.cli.plan import composed_runs
from seqdraw.cli.prediction_tables import Row, save_csv
from seqdraw.config.composer import composer_for
from seqdraw.config.overrides import for_hydra, typed_axes
from seqdraw.config.schema import Config
from seqdraw.data.images import ImageData, Split
from seqdraw.data.phrases import counted, sized, some
from seqdraw.data.splits import linked_units, whole
from seqdraw.engine import features, hardware
from seqdraw.errors import UserError
from seqdraw.files import atomic_write, check_writable
from seqdraw.inference.suspects import FOLDS, Suspects, find_suspects, judged
from seqdraw.paths import config_dir
from seqdraw.runs.completion import complete
from seqdraw.runs.description import class_names
from seqdraw.runs.reading import read_data
from seqdraw.tasks.label_noise import with_noise

_ON_THE_SHEET = 48
_SHEET_MARK = "seqdraw check_labels"
_FOR_TRAINING = ("loss", "sampler", "task", "algorithm", "optimizer", "schedule", "augment", "trainer", "wandb", "tag")
_FOR_EMBEDDING = ("trainer.device", "trainer.workers")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Rank every image by how likely its label is wrong. Moves nothing.")
    add = parser.add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE", help="train.py's, for the data and the backbone")
    add("--to", type=Path, default=Path("suspects.csv"), metavar="CSV", help="a PNG of the worst goes beside it")
    add("--config-dir", type=Path, help="your own options")
    with command():
        arguments = parser.parse_intermixed_args(argv)
        if not (find_spec("cleanlab") and find_spec("sklearn")):
            raise UserError('Checking labels needs cleanlab and scikit-learn. Run `pip install ".[labels]"`.')
        config, target = _config(arguments.overrides, arguments.config_dir), arguments.to.expanduser()
        _check_target(target, config)
        _check_labels(config, target)


def _config(words: list[str], own_configs: Path | None) -> Config:
    typed = typed_axes([for_hydra(word, False) for word in words])
    unread = [key for key in typed if key.lstrip("+~").partition(".")[0] in _FOR_TRAINING and key not in _FOR_EMBEDDING]
    if unread:
        log.warning("Only the data and the backbone count here, so these change nothing: %s.", some(unread, 10))
    axes = {"recipe": ["probe"]} | {key: values for key, values in typed.items() if key not in unread}
    with composer_for(config_dir(), own_configs) as composer:
        # Any data set can be checked, though it serves only retrieval.
        first, *others = composed_runs(composer, axes | {"model.frozen": ["true"], "dataset.tasks": ["null"]})
    if others:
        raise UserError(f"These arguments make {1 + len(others)} runs. Give each key one value.")
    return complete(first.config)


def _check_target(target: Path, config: Config) -> None:
    if target.suffix.lower() != ".csv":
        raise UserError(f"The suspects are a CSV file. Use --to {target.with_suffix('.csv')}.")
    named = [Path(value).expanduser() for value in config.dataset.arguments.values() if isinstance(value, str)]
    read = [folder / file for folder in (Path(config.data_dir).expanduser(), Path()) for file in named]
    if target.exists() and any(file.is_file() and file.samefile(target) for file in read):
        raise UserError(f"{target} holds the labels themselves. Give --to another name.")
    sheet = target.with_suffix(".png")
    if sheet.exists() and _SHEET_MARK.encode() not in sheet.read_bytes():
        raise UserError(f"The sheet of suspects would replace {sheet}, which is another file. Give --to another name.")
    for file in (target, sheet):
        check_writable(file, "--to")


def _check_labels(config: Config, target: Path) -> None:
    data = read_data(config)
    splits = with_noise(config, data, whole(data, config.dataset))
    pooled, units = reduce(Split.join, splits.parts.values()), linked_units(data)
    log.info("%s", "\n".join([sized("checking", pooled.labels, config.data_dir), *data.notes]))
    units = pooled.numbers if units is None else units[pooled.numbers]
    names = class_names(data, int(pooled.labels.max()) + 1)
    if small := [names[label] for label in np.unique(pooled.labels[~judged(pooled.labels, units)])]:
        count = counted(len(small), "class has", "classes have")
        log.warning("%s under %d images or groups, too few to check: %s.", count, FOLDS, some(small, len(small)))

    runtime = hardware.choose_runtime(config)
    hardware.prepare(runtime)
    rows = features.store_for(config, data, runtime).features(pooled.numbers)
    suspects, sheet = find_suspects(rows, pooled.labels, units, config.seed), target.with_suffix(".png")
    save_csv(target, _rows(pooled, suspects, names))
    _draw(sheet, data, pooled, suspects, names)
    flagged = f"{suspects.flagged.sum():,} of all {len(pooled):,} images"
    log.info("Flagged %s, for you to look at. Wrote %s and %s.", flagged, target, sheet)


def _rows(pooled: Split, suspects: Suspects, names: list[str]) -> Iterator[Row]:
    paths = pooled.paths() or [f"image {number}" for number in pooled.numbers]
    yield ["path", "label", "suggested", "score", "flagged"]
    for place in suspects.order():
        score, flagged = float(suspects.scores[place]), str(suspects.flagged[place]).lower()
        label, suggested = names[pooled.labels[place]], names[suspects.suggested[place]]
        yield [paths[place], label, suggested, "" if np.isnan(score) else round(score, 6), flagged]


def _draw(file: Path, data: ImageData, pooled: Split, suspects: Suspects, names: list[str]) -> None:
    from seqdraw.inference.contact_sheet import suspects_sheet  # matplotlib is slow to import.

    worst = suspects.order()[: min(_ON_THE_SHEET, np.isfinite(suspects.scores).sum())]
    pairs = zip(pooled.labels[worst], suspects.suggested[worst], strict=True)
    captions = [f"label: {names[label][:26]}\nsuggested: {names[other][:26]}" for label, other in pairs]
    title = f"The {len(worst)} most suspect of {len(pooled):,} labels. {suspects.flagged.sum():,} are flagged."
    with atomic_write(file, "--to") as picture:
        sheet = suspects_sheet(data.images(pooled.numbers[worst]), captions, title)
        sheet.savefig(picture, format="png", dpi=110, metadata={"Software": _SHEET_MARK})
