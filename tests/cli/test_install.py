import os
import re
import shlex
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
import yaml
from packaging.requirements import Requirement

from tests.running import ROOT, TINY, only_run, result_of

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([*pip, ROOT], check=True)
    return site


def test_the_wheel_trains_from_any_folder(tmp_path, site):
    assert (site / "seqdraw" / "configs" / "hydra" / "launcher" / "slurm_v100.yaml").is_file()
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([site / "bin" / "seqdraw-train", *TINY, "loss=ce"], cwd=tmp_path, env=environment, check=True)
    result = result_of(only_run(tmp_path / "runs"))
    assert result["status"] == "finished" and result["provenance"]["commit"] is None


def link_with_its_needs(requirement, folder):
    """Puts an installed package in `folder`, with all that pip would install for it."""
    package = metadata.distribution(requirement.name)
    for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
        if not (folder / top).exists():
            (folder / top).symlink_to(package.locate_file(top))
    for need in map(Requirement, package.requires or ()):
        if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *requirement.extras)):
            link_with_its_needs(need, folder)


USE_THE_LIBRARY = """
import importlib, importlib.util, pkgutil, torch
from seqdraw import losses, metrics, samplers

assert not [name for name in ("hydra", "yaml", "scipy", "PIL", "pandas", "tqdm") if importlib.util.find_spec(name)]
for package in (losses, metrics, samplers):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not any(word in module.name for word in ("triton", "pictures", "miner")):  # Each serves another package.
            importlib.import_module(module.name)
logits, labels = torch.randn(16, 10, requires_grad=True), torch.arange(16) // 2
assert torch.allclose(losses.ExactWSWRLoss(1)(logits, labels), torch.nn.functional.cross_entropy(logits, labels))
for loss in (losses.ExactWSWRLoss, losses.WSWRLoss, losses.SmoothTopKSVMLoss, losses.RelaxedTopKLoss):
    loss(k=3, label_smoothing=0.1)(logits, labels).backward()
assert logits.grad.isfinite().all() and logits.grad.any()
"""


def test_the_library_works_with_only_the_packages_that_the_manual_installs(tmp_path, site):
    manual = (ROOT / "docs" / "losses.md").read_text(encoding="utf-8")
    needs, ours = re.findall(r"^pip install (.*)", manual, re.MULTILINE)
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert ours == "--no-deps ." and set(shlex.split(needs)) < set(declared)
    for need in shlex.split(needs):
        link_with_its_needs(Requirement(need), tmp_path)
    environment = os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{tmp_path}"}
    pages = manual + (ROOT / "docs" / "asr.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", pages, re.DOTALL | re.MULTILINE)
    code = "\n".join([USE_THE_LIBRARY, *(one for one in examples if "torchvision" not in one)])
    assert "ASRSampler()" in code
    subprocess.run([sys.executable, "-S", "-c", code], cwd=tmp_path, env=environment, check=True)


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
