"""Runs the command line, in this process or another, and reads what it left."""

import json
import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import torch

ROOT = Path(__file__).parents[1]
TINY = ["dataset=demo", "dataset.max_classes=10", "model.width=4", "trainer.batch_size=32", "trainer.epochs=2"]
TINY += ["trainer.plots=false"]


def train(out_dir, *arguments):
    """The exit status."""
    from seqdraw.cli.train import main

    try:
        main([f"out_dir={out_dir}", *map(str, arguments)])
    except SystemExit as stop:
        return stop.code
    return 0


def start(out_dir, *arguments, launcher=(), **options):
    command = [sys.executable, *launcher, str(ROOT / "train.py"), f"out_dir={out_dir}", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@cache
def _composer():
    """One for all the tests, since it remembers what it has composed."""
    from seqdraw.config.composer import composer_for
    from seqdraw.paths import config_dir

    with composer_for(config_dir()) as composer:
        return composer


def planned(*arguments):
    from seqdraw.cli.plan import plan
    from seqdraw.config.overrides import typed_axes

    return [run.config for run in plan(_composer(), typed_axes(arguments))]


def run_folders(out_dir):
    return sorted(path.parent for path in Path(out_dir).glob("[!.]*/run.json"))


def only_run(out_dir):
    (folder,) = run_folders(out_dir)
    return folder


def result_of(folder):
    return json.loads((folder / "result.json").read_text())


def history_of(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def checkpoint_of(folder):
    return torch.load(folder / "checkpoint.pt", weights_only=True)


def assert_same_ending(first, second):
    one, other = checkpoint_of(first), checkpoint_of(second)
    torch.testing.assert_close(one["model"], other["model"], rtol=0, atol=0)
    if one.get("sampler"):
        assert one["sampler"]["_extra_state"]["history"] == other["sampler"]["_extra_state"]["history"]
    assert history_of(first) == history_of(second)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


def task_of(config, runtime=None, data=None):
    from seqdraw.engine.train import build_task
    from seqdraw.runs.reading import read_data, split_data
    from seqdraw.tasks.runtime import Runtime

    data = data or read_data(config)
    return build_task(config, data, split_data(config, data), runtime or Runtime(torch.device("cpu")))
