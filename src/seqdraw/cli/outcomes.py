"""Says how runs ended."""

from pathlib import Path

from seqdraw.cli.console import format_metrics, log
from seqdraw.engine.provenance import run_digest
from seqdraw.engine.run import Result
from seqdraw.engine.schema import Config

STALE = "%s, wholly or partly, from other source code than this. Add rerun=true to set it aside and train afresh."


def describe(result: Result) -> str:
    """Validation scores come first: they are the ones to choose by."""
    labels = [result["protocol"], *(["synthetic data"] if result["synthetic"] else [])]
    metrics = dict(sorted(result["metrics"].items(), key=lambda item: not item[0].startswith("val_")))
    return f"{result['status']} ({', '.join(labels)}): {format_metrics(metrics) or result['error']}"


def announce(config: Config, path: Path, result: Result) -> None:
    log.info("%s\n  results: %s", describe(result), path / "result.json")
    if (path / "curves.png").exists():
        log.info("  curves:  %s", path / "curves.png")
    if config.trainer.patience and result.get("epoch") is not None:
        log.info("  These are the scores and the weights of epoch %d, the best on validation.", result["epoch"])
    if is_stale(config, result):
        log.warning(STALE, "This result comes")
    if note := other_precision(config, result):
        log.warning("%s", note)


def is_stale(config: Config, result: Result) -> bool:
    return {segment["source_digest"] for segment in result["provenance"]["stretches"]} != {run_digest(config)}


def other_precision(config: Config, result: Result) -> str | None:
    asked, used = config.trainer.precision, sorted({part["precision"] for part in result["provenance"]["stretches"]})
    if asked == "auto" or used == [asked]:
        return None
    return f"This result is in {' and '.join(used)}, as precision does not make another run. Add tag={asked} for both."
