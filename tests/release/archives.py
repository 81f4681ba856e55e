"""What each release stored. A release wrote the archive and the JSON file of its name: never edit their values.

An archive has a stopped and a finished run of each command, with their images, caches and predictions. `own/` has
the config files of the classes in `written_for_241b023.py`.
"""

import json
import shutil
from pathlib import Path

from tests.running import history_of

HERE = Path(__file__).parent
RELEASES = ("9302e3d", "63f9ee9", "241b023", "4ba1574")
RECORDED = {release: json.loads((HERE / f"{release}.json").read_text()) for release in RELEASES}
RUNS = [(release, run) for release in RELEASES for run in RECORDED[release]["runs"]]
# CPUs round differently. A wrong batch, rate or random stream moves these losses by over ten times as much.
ROUNDING = 1e-3


def unpack(release, folder, monkeypatch):
    shutil.unpack_archive(HERE / f"{release}.tar.xz", folder, filter="data")
    (folder / "own").mkdir(exist_ok=True)
    monkeypatch.chdir(folder)


def arguments(release, command):
    words = [word for word in command.split() if word not in ("--config-dir", "own")]
    return [*RECORDED[release]["base"].split(), *words, "--config-dir", "own"]


def command_of(release, run):
    return arguments(release, RECORDED[release]["runs"][run])


def losses(folder):
    return [line["train_loss"] for line in history_of(folder) if "train_loss" in line]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
