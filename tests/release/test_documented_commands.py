"""Each command of release 4ba1574's manual resolves to the settings that it had then.

That release wrote `4ba1574_commands.json`: never edit it. It gives each run of a command as its changes from the run
before it, and the first as its changes from `usual`.
"""

import json
from pathlib import Path

import pytest

from seqdraw.config.schema import as_tree, flattened
from tests.running import planned
from tests.tiers import slow_unless

pytestmark = pytest.mark.integration

RECORDED = json.loads((Path(__file__).parent / "4ba1574_commands.json").read_text())


def recorded_runs(command):
    runs, settings = [], RECORDED["usual"]
    for changes in RECORDED["commands"][command]:
        settings = {key: value for key, value in (settings | changes).items() if value != "(absent)"}
        runs.append(settings)
    return runs


def in_order(runs):
    return sorted(runs, key=lambda settings: json.dumps(settings, sort_keys=True))


@pytest.mark.parametrize("command", slow_unless(lambda command: "experiment=" not in command, RECORDED["commands"]))
def test_a_documented_command_has_the_recorded_settings(command):
    recorded = recorded_runs(command)
    keys = {key for settings in recorded for key in settings}
    resolved = [flattened(as_tree(config)) for config in planned(*command.split())]
    assert in_order({key: one[key] for key in keys & one.keys()} for one in resolved) == in_order(recorded)
