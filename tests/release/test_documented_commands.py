"""Each command of release 4ba1574's manual resolves to the settings that it had then, or is in the changelog.

That release wrote `4ba1574_commands.json`: never edit it. It gives each run of a command as its changes from the run
before it, and the first as its changes from `usual`.
"""

import json
import re
from pathlib import Path

import pytest

from seqdraw.config.schema import as_tree, flattened
from seqdraw.runs.name import defaults_of, settings
from tests.running import ROOT, planned
from tests.tiers import slow_after

pytestmark = pytest.mark.integration

RECORDED = json.loads((Path(__file__).parent / "4ba1574_commands.json").read_text())
CHANGELOG = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
REPLACED = dict(re.findall(r"^\| `([^`]+)` \| `([^`]+)` \|$", CHANGELOG, re.MULTILINE))
REMOVED_EXPERIMENTS = ("wswr_tuning", "wswr_contest", "wswr_mixing", "asr_tuning", "own_images")
REMOVED = [*REPLACED, *(f"experiment={name} seed=0" for name in REMOVED_EXPERIMENTS)]
# Settings that a correction has added, each with the value of the runs that it concerns. The changelog undoes them.
CORRECTED = {
    "model.head_calibrated": ("optimizer.name", "ridge"),
    "task.with_replacement": ("sampler.name", "asr_pads"),
    "dataset.val_last_classes": ("sampler.name", "asr_pads"),
}
KEPT = [command for command in RECORDED["commands"] if command not in REMOVED]


def recorded_runs(command):
    runs, run = [], RECORDED["usual"]
    for changes in RECORDED["commands"][command]:
        run = {key: value for key, value in (run | changes).items() if value != "(absent)"}
        runs.append(run)
    return runs


def assert_resolves_to(command, recorded, apart_from=()):
    """A setting that the release lacked must have its default, unless it is a correction."""
    keys = {key for run in recorded for key in run}

    def resolved(config):
        decisive, typed = settings(config), flattened(as_tree(config))
        defaults = defaults_of(decisive)
        later = {key: value for key, value in decisive.items() if key not in keys and defaults.get(key, ...) != value}
        for key, (concerned, value) in CORRECTED.items():
            if decisive.get(concerned) == value and f"`{key}=false`" in CHANGELOG:
                later.pop(key, None)
        return {key: typed[key] for key in keys & typed.keys()} | later

    def in_order(runs):
        kept = [{key: value for key, value in run.items() if key not in apart_from} for run in runs]
        return sorted(kept, key=lambda run: json.dumps(run, sort_keys=True))

    assert in_order(map(resolved, planned(*command.split()))) == in_order(recorded)


@pytest.mark.parametrize("command", slow_after(25, [one for one in KEPT if "experiment=" not in one]))
def test_a_documented_command_has_the_recorded_settings(command):
    assert_resolves_to(command, recorded_runs(command))


@pytest.mark.slow
@pytest.mark.parametrize("command", [one for one in KEPT if "experiment=" in one])
def test_a_documented_experiment_has_the_recorded_runs(command):
    assert_resolves_to(command, recorded_runs(command))


@pytest.mark.parametrize("command", REMOVED)
def test_a_removed_command_is_refused_and_the_changelogs_overrides_equal_it(command):
    with pytest.raises(ValueError, match=r"is unknown|protocol=laptop"):
        planned(*command.split())
    if command in REPLACED:
        assert_resolves_to(REPLACED[command], recorded_runs(command), apart_from=("loss.name", "protocol"))
    else:
        assert f"`{command.split()[0].removeprefix('experiment=')}`" in CHANGELOG
