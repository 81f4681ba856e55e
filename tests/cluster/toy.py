"""A Hydra program whose runs need no torch, so that the launchers can be tested in little time."""

import json
import os
import signal
import sys
import time
from pathlib import Path

from hydra.core.hydra_config import HydraConfig

import seqdraw
from seqdraw.engine.signals import DeferredSignals

CONFIG = """
defaults: [_self_, {override hydra/job_logging: none}, {override hydra/hydra_logging: none}]
run: null
colour: red
out_dir: ???
runs_per_gpu: 1
hydra: {output_subdir: null, sweep: {dir: "${out_dir}", subdir: ""}}
"""
_SEEN = ("CUDA_VISIBLE_DEVICES", "SEQDRAW_RUNS_SHARING_CPUS", "SRUN_CPUS_PER_TASK")


class Awkward(Exception):
    def __init__(self, one, other):
        super().__init__(f"{one} {other}")


def task(config):
    """The run's name, less its digits, says what it does. It writes what happens to it in NAME.events."""
    folder, rank = Path(config.out_dir), os.environ.get("SLURM_PROCID", "0")

    def note(event, **facts):
        with (folder / f"{config.run}.events").open("a") as file:
            print(json.dumps({"event": event, "time": time.monotonic(), "rank": rank, **facts}), file=file)

    kind = config.run.rstrip("0123456789")
    facts = {name: os.environ.get(name) for name in _SEEN} | {"colour": config.colour, "code": seqdraw.__file__}
    with DeferredSignals() as signals:
        note("began", pid=os.getpid(), number=HydraConfig.get().job.num, **facts)
        print(f"{config.run} speaks")
        if kind == "raises" or (kind == "second_rank_raises" and rank == "1"):
            raise ValueError("no good")
        if kind == "awkward":
            raise Awkward("hard to", "unpickle")
        if kind == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if kind == "exits":
            os._exit(3)
        if kind == "imports":
            return __import__("users_module").VALUE
        while kind != "quick" and not (folder / f"{config.run}.go").exists():
            if (number := signals.pending) and kind != "deaf":
                time.sleep(0.5 * (kind == "slow"))
                note("saved")
                signals.deliver(number, rank == "0")
            time.sleep(0.01)
    note("ended")
    return float(HydraConfig.get().job.num)


def events(folder, run, event=None):
    path = folder / f"{run}.events"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [record for record in map(json.loads, lines) if event in (None, record["event"])]


def story(folder, run):
    return [record["event"] for record in events(folder, run)]


if __name__ == "__main__":
    import hydra

    from seqdraw.engine.signals import Stopped

    try:
        hydra.main(sys.argv.pop(1), "config", version_base="1.3")(task)()
    except Stopped as stop:
        sys.exit(f"stopped by {stop}")
