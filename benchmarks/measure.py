"""Timing, peak memory, and the record of one comparison."""

import ctypes
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch

Value = TypeVar("Value")


@dataclass(frozen=True)
class Setup:
    device: torch.device
    data_dir: Path | None
    seconds: float  # spent on each quick case


class Cost(NamedTuple):
    seconds: float
    megabytes: float | None


Row = dict[str, Any]


def compare(work: str, ours: Cost, peer: str, theirs: Cost, target: float | None = None) -> Row:
    """`speed` is the peer's time over ours, and the target its least value."""
    speed = theirs.seconds / ours.seconds
    row = {"work": work, "ours": ours._asdict(), "peer": peer, "theirs": theirs._asdict(), "speed": speed}
    return row | {"target": target, "met": None if target is None else speed >= target}


def bounded(work: str, value: float, unit: str, at_most: float | None = None, at_least: float | None = None) -> Row:
    met = value <= at_most if at_most is not None else value >= at_least if at_least is not None else None
    return {"work": work, "value": value, "unit": unit, "at_most": at_most, "at_least": at_least, "met": met}


def race(cases: dict[str, Callable[[], object]], setup: Setup, rounds: int = 5) -> dict[str, Cost]:
    """Median times. The cases take turns, so that a drift in the machine's speed falls on all alike."""
    memory = {}
    for name, case in cases.items():
        first = timed(case, setup.device)
        memory[name] = (first if first.seconds > 3 and rounds < 5 else timed(case, setup.device)).megabytes
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            deadline = time.perf_counter() + setup.seconds / rounds
            times[name].append(_seconds(case, setup.device))
            while time.perf_counter() < deadline:
                times[name].append(_seconds(case, setup.device))
    return {name: Cost(statistics.median(times[name]), memory[name]) for name in cases}


def timed(case: Callable[[], object], device: torch.device) -> Cost:
    """One call, and how far it raised the memory in use: the allocator's on a GPU, else the resident set."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return Cost(_seconds(case, device), (torch.cuda.max_memory_allocated() - before) / 1e6)
    resident = None
    with suppress(OSError, AttributeError):  # Linux with glibc only.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        resident = status_megabytes("VmRSS")
    return Cost(_seconds(case, device), None if resident is None else status_megabytes("VmHWM") - resident)


def status_megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def _seconds(case: Callable[[], object], device: torch.device) -> float:
    started = time.perf_counter()
    case()
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - started


def in_fresh_process(function: Callable[..., Value], *arguments: Any) -> Value:
    """For work that changes, or must not inherit, the process's allocator and threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
