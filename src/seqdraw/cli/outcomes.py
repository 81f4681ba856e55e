"""Says how runs ended."""

import seqdraw
from seqdraw.cli.console import format_metrics, log
from seqdraw.runs.locating import Run
from seqdraw.runs.records import Result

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
    scored = {name.removeprefix("fitted_") for name in result["metrics"]}
    lacking = [name for name, entry in config.metrics.items() if entry and name not in scored]
    if lacking and result["status"] == "finished":
        log.info("  It ended without %s. Add rerun=true to train it afresh with that.", ", ".join(lacking))
    version = other_version(result)
    if version:
        log.info("  It was trained with seqdraw %s.", version)


def other_version(result: Result) -> str | None:
    """Returns the versions of seqdraw that trained the run, unless this one alone did."""
    versions = dict.fromkeys(segment["versions"]["seqdraw"] for segment in result["provenance"]["stretches"])
    return None if list(versions) == [seqdraw.__version__] else " and ".join(versions)
