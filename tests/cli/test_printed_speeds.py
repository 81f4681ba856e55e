"""Without a device check, a dry run's hours come from the speeds in WSWR's Tables 2 and 3."""

from types import SimpleNamespace

import pytest

from seqdraw.cli import sweep_summary
from seqdraw.papers.speeds import printed_speed
from seqdraw.runs import timings
from seqdraw.runs.name import settings
from tests.running import planned


@pytest.mark.parametrize(
    ("command", "speed"),
    [
        ("loss=ce", 29.3),
        ("loss=wswr noise=0.5", 19.713),
        ("loss=wswr loss.m=1000", 5.288),
        ("loss=softsort", 29.029),
        ("loss=svm loss.k=50", 4.573),
        ("loss=wswr loss.m=7", None),
        ("loss=wswr loss.k=10", None),
        ("loss=wswr_exact", None),
        ("loss=ce dataset=imagenet", None),
    ],
)
def test_a_run_has_the_speed_of_its_own_row(command, speed):
    (config,) = planned(*command.split())
    found = printed_speed(settings(config))
    assert (found and found.steps_per_second) == speed


def test_a_dry_run_uses_it_only_at_full_size_and_until_the_device_is_timed(tmp_path, monkeypatch):
    lines = []
    monkeypatch.setattr(sweep_summary.log, "info", lambda text, *values: lines.append(text % values))
    monkeypatch.setattr(sweep_summary, "count_steps", lambda *_: 78_200)
    monkeypatch.setattr(sweep_summary, "count_work", lambda *_: (78_200, 0))

    def summary(*words):
        (config,) = planned("loss=wswr", f"cache_dir={tmp_path}", "rerun=true", *words)
        run = SimpleNamespace(config=config, data=None, splits=None)
        entry = SimpleNamespace(planned=run, run=run, result=None, error=None, name="run", hours=None)
        sweep_summary.list_runs([entry])
        return lines[-1]

    assert "About 1.1 hours on one V100, at the paper's speeds" in summary()
    assert "hours" not in summary("protocol=laptop") + summary("model=small_cnn")
    (config,) = planned("loss=wswr")
    timings.save(timings.Timings("an A100", {timings.step_key(config): 0.023}), str(tmp_path))
    assert "About 0.5 hours on an A100." in summary()
