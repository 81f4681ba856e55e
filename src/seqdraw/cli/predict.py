"""`scripts/predict.py` and `seqdraw-predict`: classify, embed or search new images with a finished run."""

import argparse
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch

from seqdraw.cli import list_advice
from seqdraw.cli import prediction_tables as tables
from seqdraw.cli.console import command, log
from seqdraw.data.disk.listing import find_images
from seqdraw.data.phrases import counted, some
from seqdraw.engine import hardware
from seqdraw.errors import UserError, check_count, check_number
from seqdraw.files import atomic_write, check_writable
from seqdraw.inference import gallery
from seqdraw.inference.image_files import ImageReader
from seqdraw.inference.stored import StoredRun
from seqdraw.inference.trained import TrainedModel
from seqdraw.metrics.noisy_lists import MOST_NOISE


def main(argv: Sequence[str] | None = None) -> None:
    """Exits with 1 if an image could not be read, after writing the others."""
    parser = argparse.ArgumentParser(description="Classify, embed or search new images with a finished run.")
    add = parser.add_argument
    add("run", type=Path, help="the run's folder")
    add("images", type=Path, nargs="+", help="files, or folders to search")
    add("--to", type=Path, metavar="FILE", help="default: predictions.csv, embeddings.npz or matches.csv")
    add("--top", type=int, help="classes or matches for each image (default: 5)")
    add("--coverage", type=float, metavar="SHARE", help="write short lists that hold the true class this often")
    add("--label-noise", metavar="SHARE", help="with --coverage: allow for this share of random labels, or auto")
    add("--gallery", type=Path, metavar="IMAGES_OR_NPZ", help="one folder or file, to find each image's nearest in")
    add("--sheet", type=Path, metavar="PNG", help="with --gallery: draw the first queries and their matches")
    add("--batch-size", type=int, default=64)
    add("--device", default="auto")
    add("--data-dir", help="for a run that stores no class names: where its data is now")
    add("--config-dir", type=Path, help="your own options, if the run's model is one")
    with command():
        unreadable = _predict(_checked(parser.parse_intermixed_args(argv)))
        if unreadable:
            log.error("Left out %s that cannot be read: %s.", counted(len(unreadable), "file"), some(unreadable, 10))
            raise SystemExit(1)


def _checked(arguments: argparse.Namespace) -> argparse.Namespace:
    runs = [path for path in arguments.images if (path / "run.json").exists() and (path / "config.yaml").exists()]
    if runs:
        listed = "".join(f"\n  {path}" for path in [arguments.run, *runs])
        raise UserError(f"The command names {1 + len(runs)} runs. Name one of them:{listed}")
    if arguments.coverage is not None and (arguments.top is not None or arguments.gallery):
        raise UserError("--coverage sizes each list for itself. Drop --top and --gallery.")
    if arguments.label_noise is not None and arguments.coverage is None:
        raise UserError("--label-noise corrects short lists. Add --coverage 0.95.")
    with suppress(ValueError):
        arguments.label_noise = float(arguments.label_noise or 0)
    if arguments.label_noise != "auto":
        check_number("--label-noise", arguments.label_noise, 0, MOST_NOISE)
    if arguments.sheet and not (arguments.gallery and arguments.sheet.suffix.lower() == ".png"):
        raise UserError("--sheet draws a search. Add --gallery, and end the sheet's name in .png.")
    arguments.top = 5 if arguments.top is None else arguments.top
    check_count("--top", arguments.top, maximum=gallery.MOST_MATCHES if arguments.gallery else None)
    check_count("--batch-size", arguments.batch_size, maximum=4096)
    return arguments


def _predict(arguments: argparse.Namespace) -> list[str]:
    """Returns the files that could not be read."""
    run = StoredRun(arguments.run, arguments.config_dir, arguments.data_dir)
    model, device = run.model(), hardware.choose_device(arguments.device)
    log.info("Model: %s", run.folder.path)
    if arguments.coverage is not None:
        # Each of these refuses what it cannot serve, before any image is read.
        model.threshold(arguments.coverage)
        share = model.noise_share(arguments.label_noise)
        model.threshold(arguments.coverage, share)
        list_advice.warn_of_a_weak_promise(run, share)
    target = _target(arguments, model)
    files, notes = find_images(arguments.images)
    for note in notes:
        log.warning("%s", note)
    paths = [str(file) for file in files]
    reader = ImageReader(model.to(device).preprocess, device, arguments.batch_size, hardware.default_workers(device))
    check_writable(target, "--to")
    if arguments.gallery:
        _search(target, model, reader, paths, arguments)
    elif arguments.coverage is not None:
        sizes = Counter[int]()
        tables.save_csv(target, tables.short_lists(model, reader.batches(paths), arguments.coverage, share, sizes))
        list_advice.report_sizes(sizes, model, arguments.coverage, share)
    elif model.classes:
        tables.save_csv(target, tables.likeliest_classes(model, reader.batches(paths), arguments.top))
    else:
        with atomic_write(target, "--to") as file:
            gallery.save_embeddings(file, gallery.embedded(model, reader.batches(paths)), model.digest(), target.parent)
    log.info("Wrote %s for %s.", target, counted(len(set(paths) - set(reader.unreadable)), "image"))
    return list(dict.fromkeys(reader.unreadable))


def _target(arguments: argparse.Namespace, model: TrainedModel) -> Path:
    if arguments.gallery:
        default, kind = Path("matches.csv"), "A search"
    elif model.classes:
        default, kind = Path("predictions.csv"), "A classifier"
    else:
        default, kind = Path("embeddings.npz"), "An embedder"
    target = (arguments.to or default).expanduser()
    if target.suffix.lower() != default.suffix:
        raise UserError(f"{kind} writes a {default.suffix} file. Use --to {target.with_suffix(default.suffix)}.")
    return target


def _search(
    target: Path, model: TrainedModel, reader: ImageReader, paths: list[str], arguments: argparse.Namespace
) -> None:
    sheet = arguments.sheet and arguments.sheet.expanduser()
    if sheet:
        check_writable(sheet, "--sheet")
    blocks = gallery.gallery_blocks(model, arguments.gallery, reader)
    log.info(
        "Queries: %s from %s\nGallery: %s", counted(len(paths), "image"), some(arguments.images, 10), arguments.gallery
    )
    batches = list(gallery.embedded(model, reader.batches(paths)))
    queries = [path for names, _ in batches for path in names]
    matches = gallery.nearest_images(torch.cat([embeddings for _, embeddings in batches]), blocks, arguments.top)
    tables.save_csv(target, tables.nearest_matches(queries, matches))
    if sheet:
        from seqdraw.inference.contact_sheet import contact_sheet  # matplotlib is slow to import.

        with atomic_write(sheet, "--sheet") as picture:
            contact_sheet(queries, matches).savefig(picture, format="png", dpi=110)
        log.info("Drew %s", sheet)
