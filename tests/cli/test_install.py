import os
import subprocess
import sys

import pytest
import yaml

from tests.running import ROOT, TINY, only_run, result_of

pytestmark = pytest.mark.integration


def test_the_wheel_trains_from_any_folder(tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([*pip, ROOT], check=True)
    assert (site / "seqdraw" / "configs" / "hydra" / "launcher" / "slurm_v100.yaml").is_file()
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([site / "bin" / "seqdraw-train", *TINY, "loss=ce"], cwd=tmp_path, env=environment, check=True)
    result = result_of(only_run(tmp_path / "runs"))
    assert result["status"] == "finished" and result["provenance"]["commit"] is None


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("driver", "capabilities", "is_pinned"),
    [
        ("580.65.06", "7.0", True),
        ("580.65.06", "8.0 7.0", True),
        ("535.183.01", "8.0", True),
        ("470.256.02", "'Field compute_cap is not valid'", True),
        ("580.65.06", "8.0 12.0", False),
        ("'NVIDIA-SMI has failed'", "'NVIDIA-SMI has failed'", False),
    ],
)
def test_the_first_command_installs_a_torch_for_the_gpus(tmp_path, driver, capabilities, is_pinned):
    answers = f'case "$1" in *driver*) echo {driver};; *) printf "%s\\n" {capabilities};; esac'
    script(tmp_path / "tools" / "nvidia-smi", answers)
    script(tmp_path / "venv" / "bin" / "python", f'echo "$@" >> {tmp_path / "calls"}')
    environment = os.environ | {"PATH": f"{tmp_path / 'tools'}:{os.environ['PATH']}", "SEQDRAW_VENV": tmp_path / "venv"}
    for _ in range(2):
        subprocess.run([ROOT / "scripts" / "run.sh"], env=environment, check=True)
    (install,) = (line for line in (tmp_path / "calls").read_text().splitlines() if "pip install" in line)
    pins = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"][-1]["pip"][:2]
    assert install.endswith(" ".join(pins)) == is_pinned
