"""Says in plain words why a host failed, and asks again if the failure may pass."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.client import responses
from typing import TypeVar

from seqdraw.errors import UserError

log = logging.getLogger(__name__)
Answer = TypeVar("Answer")
# In seconds, before each further try, unless the host says how long to wait.
PAUSES = (1.0, 2.0, 4.0)
# Hugging Face counts requests over five minutes. Past twice that, the next source is quicker.
_LONGEST_WAIT = 600
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class HostError(Exception):
    """A source did not deliver a file. `status` is HTTP's, and `wait` is the number of seconds that it asks for."""

    def __init__(self, reason: str, status: int | None = None, wait: float | None = None, may_pass: bool = False):
        super().__init__(reason)
        self.status, self.wait, self.may_pass = status, wait, may_pass


def patiently(ask: Callable[[], Answer], has_answered: Callable[[], bool]) -> Answer:
    """Returns what `ask` does, or raises HostError.

    A host that has never answered gets no second try, so that a machine without internet hears of it soon.
    """
    pauses = list(PAUSES)
    while True:
        try:
            return ask()
        except UserError:
            raise
        except Exception as error:  # The clients, and the HTTP libraries below them, have no base class in common.
            failure = _host_error(error, has_answered())
        if not (failure.may_pass and pauses):
            raise failure
        pause = max(pauses.pop(0), failure.wait or 0)
        log.info("The download stopped, as %s. Trying again in %.0f s.", failure, pause)
        time.sleep(pause)


def _host_error(error: BaseException, has_answered: bool) -> HostError:
    if isinstance(error, HostError):
        return error
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) is not None and cause not in causes:
        causes.append(cause)
    for cause in causes:
        response = getattr(cause, "response", None)
        if response is not None and response.status_code >= 400:
            return _refusal(response.status_code, response.headers)
    if any(isinstance(cause, TimeoutError) for cause in causes):
        reason = "it fell silent"
    else:
        detail = str(causes[-1]).partition("\n")[0].rstrip(".") or type(causes[-1]).__name__
        reason = f"the transfer broke ({detail})" if has_answered else f"it could not be reached ({detail})"
    return HostError(reason, may_pass=has_answered)


def _refusal(status: int, headers: Mapping[str, str]) -> HostError:
    reason, wait = f"it answered {status} {responses.get(status, '')}".strip(), _requested_wait(headers)
    if wait is not None and wait > _LONGEST_WAIT:
        return HostError(f"{reason}, and asks to wait {wait / 60:.0f} minutes", status)
    return HostError(reason, status, wait, may_pass=status in _PASSING_STATUSES)


def _requested_wait(headers: Mapping[str, str]) -> float | None:
    from huggingface_hub.utils import parse_ratelimit_headers
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    limit = parse_ratelimit_headers(headers)
    if limit is not None and limit.remaining == 0:
        return limit.reset_in_seconds
    with suppress(InvalidHeader):
        return Retry().parse_retry_after(headers.get("Retry-After", ""))
    return None
