import time
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, file_download
from huggingface_hub.utils import _http

from seqdraw.data.disk import hosts, retries
from tests.data.host import Host


@pytest.fixture
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def waits(monkeypatch):
    """The seconds for which our code and the hub's client would have slept."""
    waits = []
    for module in (retries, file_download, _http):
        monkeypatch.setattr(module, "time", SimpleNamespace(**vars(time) | {"sleep": waits.append}))
    return waits


@pytest.fixture
def host(tmp_path, monkeypatch, waits):
    """It is the hub too, for a user with no login and an empty cache."""
    monkeypatch.setattr(hosts, "SILENT_SECONDS", 60)  # So that a busy machine fails no test.
    monkeypatch.setattr(retries, "PAUSES", (0, 0, 0))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    with Host() as host:
        monkeypatch.setattr(constants, "ENDPOINT", host.url)
        template = host.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        yield host
