"""Refuses a stored run that is not the answer to a command, although it has the command's settings."""

from typing import Any

import seqdraw
from seqdraw.config.instantiate import targets
from seqdraw.config.schema import Config, as_tree
from seqdraw.data.phrases import some
from seqdraw.errors import UserError
from seqdraw.runs.defaults import is_built_in
from seqdraw.runs.folder import RunFolder
from seqdraw.runs.source_code import modules_of
from seqdraw.runs.stored_config import stored_config

SOURCES_FILE = "sources.json"
_AFRESH = "Add rerun=true to set it aside and train afresh"


def describe_sources(config: Config) -> dict[str, Any]:
    modules = modules_of(targets(as_tree(config)))
    return {"seqdraw": seqdraw.__version__, "modules": {name: modules[name].digest for name in sorted(modules)}}


def refuse_edited_code(config: Config, folder: RunFolder) -> None:
    """A failed run is retried, since the edit may be its fix. Our own files count until seqdraw is upgraded."""
    result = folder.read_if_whole("result.json")
    has_training = result["status"] != "failed" if result else folder.checkpoint.exists()
    stored = folder.read_if_whole(SOURCES_FILE) if has_training and not config.reuse else None
    if stored is None:
        return
    is_upgraded = stored["seqdraw"] != seqdraw.__version__
    edited = [
        module.path
        for name, module in sorted(modules_of(targets(as_tree(config))).items())
        if stored["modules"].get(name, module.digest) != module.digest and not (is_upgraded and is_built_in(name))
    ]
    if edited:
        raise UserError(
            f"The stored run was trained before an edit to {some(edited)}. {_AFRESH}, "
            "or reuse=true if the edit does not change the result."
        )


def refuse_other_scores(config: Config, folder: RunFolder, result: dict[str, Any]) -> None:
    """The precision and the metrics make no other run, so an ended run may have other ones than were asked for."""
    asked, used = config.trainer.precision, result["provenance"]["precision"]
    if asked not in ("auto", used):
        raise UserError(
            f"The stored run ended in {used}, not in {asked}. {_AFRESH}, or tag={asked} to have both, "
            "or trainer.precision=auto to take it as it is."
        )
    stored = stored_config(folder.path).get("metrics", {}) if (folder.path / "config.yaml").exists() else {}
    for name, options in config.metrics.items():
        if options and stored.get(name) and _computation(options) != _computation(stored[name]):
            raise UserError(f"The stored run has another metrics.{name}. {_AFRESH}, or a tag= to have both.")


def _computation(metric: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in metric.items() if key != "higher_is_better"}
