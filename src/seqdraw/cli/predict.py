"""`scripts/predict.py` and `seqdraw-predict`: classify or embed new images with a finished run."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from seqdraw.cli.console import command, log
from seqdraw.data.listing import find_images
from seqdraw.data.phrases import counted, some
from seqdraw.engine import hardware
from seqdraw.engine.prediction import predict
from seqdraw.engine.stored import StoredRun
from seqdraw.errors import UserError, check_count


def main(argv: Sequence[str] | None = None) -> None:
    """Exits with 1 if an image could not be read, after writing the others."""
    parser = argparse.ArgumentParser(description="Classify or embed new images with a finished run.")
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("images", type=Path, nargs="+", help="files, or folders to search")
    parser.add_argument("--to", type=Path, metavar="FILE", help="default: predictions.csv, or embeddings.npz")
    parser.add_argument("--top", type=int, default=5, help="classes for each image (default: 5)")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--data-dir", help="for a run that stores no class names: where its data is now")
    parser.add_argument("--config-dir", type=Path, help="your own options, if the run's model is one")
    with command():
        if unreadable := _predict(parser.parse_intermixed_args(argv)):
            log.error("Left out %s that cannot be read: %s.", counted(len(unreadable), "file"), some(unreadable, 10))
            raise SystemExit(1)


def _predict(arguments: argparse.Namespace) -> list[str]:
    check_count("--top", arguments.top)
    check_count("--batch-size", arguments.batch_size, maximum=4096)
    model = StoredRun(arguments.run, arguments.config_dir, arguments.data_dir).model()
    default, kind = (
        (Path("predictions.csv"), "A classifier") if model.classes else (Path("embeddings.npz"), "An embedder")
    )
    target = (arguments.to or default).expanduser()
    if target.suffix.lower() != default.suffix:
        raise UserError(f"{kind} writes a {default.suffix} file. Use --to {target.with_suffix(default.suffix)}.")
    files, notes = find_images(arguments.images)
    for note in notes:
        log.warning("%s", note)
    paths = [str(file) for file in files]
    device = hardware.choose_device(arguments.device)
    unreadable = predict(model, paths, target, device, arguments.batch_size, arguments.top)
    log.info("Wrote %s for %s.", target, counted(len(paths) - len(unreadable), "image"))
    return unreadable
