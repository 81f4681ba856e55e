import logging
import os
import shutil
import signal
import sys
from contextlib import suppress

import pytest
from hydra import initialize_config_dir
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode

from seqdraw.cluster import waiting
from seqdraw.paths import config_dir
from tests.cluster import toy
from tests.running import ROOT


@pytest.fixture
def toy_configs(tmp_path):
    shutil.copytree(config_dir() / "hydra" / "launcher", tmp_path / "configs" / "hydra" / "launcher")
    (tmp_path / "configs" / "config.yaml").write_text(toy.CONFIG)
    return tmp_path / "configs"


@pytest.fixture
def out(tmp_path):
    """Whatever a failed test has left waiting is let go."""
    yield tmp_path / "out"
    for path in (tmp_path / "out").glob("*.events"):
        path.with_suffix(".go").touch()


@pytest.fixture
def launcher(toy_configs, out):
    """Makes a launcher for the toy program, as a sweeper does. Its `sweep` takes the runs' names."""

    def make(*overrides):
        shared = [f"out_dir={out}", *overrides]
        loader = GlobalHydra.instance().config_loader()
        config = loader.load_configuration("config", shared, RunMode.MULTIRUN)
        made = Plugins.instance().instantiate_launcher(HydraContext(loader, Callbacks(config)), toy.task, config)
        own = [override for override in shared if not override.lstrip("+").startswith("hydra")]
        made.sweep = lambda *runs, first=0: made.launch([[*own, f"run={run}"] for run in runs], first)
        return made

    with initialize_config_dir(str(toy_configs), version_base="1.3"):
        yield make


@pytest.fixture
def said(monkeypatch):
    """What the launchers log, however the command line has left its logger."""
    lines, handler, log = [], logging.Handler(), logging.getLogger("seqdraw.cluster")
    handler.emit = lambda record: lines.append(record.getMessage())
    monkeypatch.setattr(log, "handlers", [handler])
    log.setLevel(logging.INFO)
    yield lines
    log.setLevel(logging.NOTSET)


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """The state folder of `fake_slurm.py`, in a working folder with an empty site file."""
    for name in ("slurm", "bin", "state"):
        (tmp_path / name).mkdir()
    (tmp_path / "slurm" / "local.yaml").touch()
    for name in ("sbatch", "srun", "scontrol", "squeue"):
        command = f'exec "{sys.executable}" -IS "{ROOT}/tests/cluster/fake_slurm.py" {name} "$@"'
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{command}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("FAKE_SLURM", str(tmp_path / "state"))
    monkeypatch.setattr(waiting, "FIRST_POLL_SECONDS", 0.2)
    monkeypatch.setattr(waiting, "SLOWEST_POLL_SECONDS", 0.3)
    monkeypatch.chdir(tmp_path)
    yield tmp_path / "state"
    for group in (tmp_path / "state").glob("*.group"):
        if (state := group.with_suffix("")).exists() and state.read_text().startswith("RUNNING"):
            with suppress(ProcessLookupError):
                os.killpg(int(group.read_text()), signal.SIGKILL)
