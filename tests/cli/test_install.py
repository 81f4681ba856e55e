import os
import subprocess
import sys

import pytest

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
