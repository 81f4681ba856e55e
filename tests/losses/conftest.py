import pytest

from seqdraw.losses import devices


@pytest.fixture
def gpu_formulas(monkeypatch):
    """The CPU takes the paths that were written for few launches."""
    monkeypatch.setattr(devices, "launch_bound", lambda tensor: True)


@pytest.fixture(params=["cpu formulas", "gpu formulas"])
def either_formulas(request):
    if request.param == "gpu formulas":
        request.getfixturevalue("gpu_formulas")
