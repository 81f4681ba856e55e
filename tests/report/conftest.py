import pytest

from seqdraw.report import build


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Builds the report of `tmp_path`, without its slow plots."""
    monkeypatch.setattr(build, "plots_of", lambda table: ())
    return lambda: build.build_report(tmp_path)
