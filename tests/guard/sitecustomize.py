"""Keeps data sets' downloads on this machine. tests/conftest.py runs it, and so does each Python that a test starts.

pooch asks through requests, and released code through urllib: both may reach 127.0.0.1 only. huggingface_hub asks
through httpx2, which may get pretrained weights from anywhere, and nothing else. Its Xet client, which is not Python,
starts only after such a request has been answered.

A client is wrapped when it is imported, because importing them all would slow down every process.
"""

import sys
from importlib.machinery import PathFinder
from urllib.parse import urlsplit

# A data set's files and listings, and what the hub's client asks for its telemetry.
_HUB_PATHS = ("/datasets/", "/api/agent-harnesses")


def _check(url, paths=("",)):
    address = urlsplit(str(url))
    if address.hostname not in (None, "127.0.0.1") and any(path in address.path for path in paths):
        raise ConnectionError(f"tests may not reach {address.hostname}")


def _wrap(owner, name, check):
    original = getattr(owner, name)

    def checked(self, request, *arguments, **options):
        check(request)
        return original(self, request, *arguments, **options)

    setattr(owner, name, checked)


def _guard_urllib(module):
    _wrap(module.OpenerDirector, "open", lambda request: _check(getattr(request, "full_url", request)))


def _guard_requests(module):
    _wrap(module.HTTPAdapter, "send", lambda request: _check(request.url))


def _guard_httpx(module):
    _wrap(module.HTTPTransport, "handle_request", lambda request: _check(request.url, _HUB_PATHS))


_GUARDS = {"urllib.request": _guard_urllib, "requests.adapters": _guard_requests, "httpx2": _guard_httpx}


class _GuardingFinder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = PathFinder.find_spec(name, path) if name in _GUARDS else None
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_guard(module):
                execute(module)
                _GUARDS[name](module)

            spec.loader.exec_module = execute_and_guard
        return spec


for _name in _GUARDS.keys() & sys.modules.keys():
    _GUARDS[_name](sys.modules[_name])
sys.meta_path.insert(0, _GuardingFinder)
