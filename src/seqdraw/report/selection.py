"""`--where`: keeps only some of the stored runs."""

from collections.abc import Sequence

from seqdraw.config.overrides import parse, typed_axes
from seqdraw.errors import UserError
from seqdraw.report.experiments import Conditions, check_names, setting_key, unmet
from seqdraw.report.runs import Run


def conditions_of(typed: Sequence[str]) -> Conditions:
    """Each is written as for a sweep: `loss=ce,wswr`."""
    return {key: [parse(f"key={text}").value() for text in texts] for key, texts in typed_axes(typed).items()}


def selected(runs: list[Run], where: Conditions) -> list[Run]:
    if not where:
        return runs
    settings = {run: run.settings | {"protocol": run.protocol} for run in runs}
    known = {key for own in settings.values() for key in own}
    check_names("--where", "setting", [setting_key(key, values) for key, values in where.items()], known)
    kept = [run for run in runs if not unmet(settings[run], where)]
    if not kept:
        raise UserError(f"None of the {len(runs)} runs meets --where. Correct it: runs.csv lists their settings.")
    return kept
