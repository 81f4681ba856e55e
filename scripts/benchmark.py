"""Times our code beside its peers, and writes results.json and results.png. Needs the dev extra."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))

import torch

from benchmarks import (
    commands,
    label_checks,
    launches,
    loading,
    losses,
    output,
    packing,
    retrieval,
    training,
    unpacking,
)
from benchmarks.measure import Setup
from seqdraw.cli.console import command
from seqdraw.engine import hardware
from seqdraw.files import write_json
from seqdraw.runs import provenance

ONE_THREAD = {
    "losses": losses.against_peers,
    "launches": launches.launches,
    "growth": losses.growth,
    "soft": losses.soft_targets,
    "samplers": retrieval.samplers,
    "averaged": retrieval.averaged,
    "policy": retrieval.policy,
}
SUITES = ONE_THREAD | {
    "startup": losses.start_up,
    "commands": commands.quick_answers,
    "search": commands.search,
    "labels": label_checks.growth,
    "metrics": retrieval.metrics,
    "loaders": loading.loaders,
    "index": loading.index,
    "shards": unpacking.shards,
    "steps": training.steps,
    "training": training.training,
    "averaging": training.averaging,
    "packing": packing.packing,
    "asr": training.asr,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES), help="suites to run")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--data-dir", type=Path, help="a folder with CIFAR-100; without it, generated images")
    parser.add_argument("--seconds", type=float, default=1.0, help="time to spend on each quick case")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"), help="the folder to write to")
    arguments = parser.parse_args()
    setup = Setup(hardware.choose_device(arguments.device), arguments.data_dir, arguments.seconds)
    threads, name = min(torch.get_num_threads(), hardware.allocated_cpus()), hardware.device_name(setup.device)
    arguments.out.mkdir(parents=True, exist_ok=True)
    report = {"hardware": name, "threads": threads, "commit": provenance.commit(), "versions": provenance.versions()}
    print(f"{name}, {threads} threads")
    rows = []
    for suite in arguments.only:
        torch.set_num_threads(1 if suite in ONE_THREAD else threads)
        for row in SUITES[suite](setup):
            print(output.line(row), flush=True)
            rows.append({"suite": suite} | row)
        write_json(arguments.out / "results.json", report | {"rows": rows})
    output.plot(rows, f"{name}, {threads} threads", arguments.out / "results.png")
    print(f"Wrote {arguments.out / 'results.json'} and {arguments.out / 'results.png'}")


if __name__ == "__main__":
    with command():
        main()
