"""Says how runs ended."""

from seqdraw.cli.console import format_metrics, log
from seqdraw.config.schema import Config
from seqdraw.runs.locating import Run
from seqdraw.runs.provenance import run_digest
from seqdraw.runs.records import Result

STALE = "%s, wholly or partly, from other source code than this. Add rerun=true to set it aside and train afresh."
# Of the validation metrics, and of the test ones, where a run gets one short line.
_HEADLINE_METRICS = 2


def label_of(result: Result) -> str:
    return ", ".join([result["protocol"], *(["synthetic data"] if result["synthetic"] else [])])


def headline(result: Result, most: int | None = _HEADLINE_METRICS) -> dict[str, float]:
    """Validation scores come first: they are the ones to choose by."""
    validation = [name for name in result["metrics"] if name.startswith("val_")]
    test = [name for name in result["metrics"] if name not in validation]
    return {name: result["metrics"][name] for name in (*validation[:most], *test[:most])}


def describe(result: Result, most: int | None = _HEADLINE_METRICS) -> str:
    return f"{result['status']} ({label_of(result)}): {format_metrics(headline(result, most)) or result['error']}"


def announce(run: Run, result: Result) -> None:
    config, path = run.config, run.folder.path
    log.info("%s\n  results: %s", describe(result, None), path / "result.json")
    if (path / "curves.png").exists():
        log.info("  curves:  %s", path / "curves.png")
    if config.trainer.patience and result.get("epoch") is not None:
        log.info("  These are the scores and the weights of epoch %d, the best on validation.", result["epoch"])
    lacking = [name for name, entry in config.metrics.items() if entry and name not in result["metrics"]]
    if lacking and result["status"] == "finished":
        log.info("  It ended without %s. scripts/evaluate.py scores it again.", ", ".join(lacking))
    if is_stale(config, result):
        log.warning(STALE, "This result comes")
    note = other_precision(config, result)
    if note:
        log.warning("%s", note)


def is_stale(config: Config, result: Result) -> bool:
    return {segment["source_digest"] for segment in result["provenance"]["stretches"]} != {run_digest(config)}


def other_precision(config: Config, result: Result) -> str | None:
    asked, used = config.trainer.precision, sorted({part["precision"] for part in result["provenance"]["stretches"]})
    if asked == "auto" or used == [asked]:
        return None
    return f"This result is in {' and '.join(used)}, as precision does not make another run. Add tag={asked} for both."
