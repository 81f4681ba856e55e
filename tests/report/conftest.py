import pytest

from seqdraw.report import build


@pytest.fixture
def report(tmp_path):
    """Builds the report of `tmp_path`."""
    return lambda **options: build.Report(tmp_path, **options)


@pytest.fixture
def no_plots(monkeypatch):
    """They are slow."""
    monkeypatch.setattr(build, "draw_pictures", lambda section: [])
