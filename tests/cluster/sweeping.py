"""Watches a sweep of the toy program."""

import threading
from concurrent.futures import Future

from hydra.core.utils import JobStatus

from tests.cluster.toy import events
from tests.running import wait_for


def in_background(function, *arguments):
    """Returns a function that waits for the result."""
    future = Future()

    def call():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return lambda: future.result(180)


def await_event(out, event, *runs, times=1):
    wait_for(lambda: all(len(events(out, run, event)) >= times for run in runs))


def let_go(out, *runs):
    for run in runs:
        (out / f"{run}.go").touch()


def outcomes(returns):
    """Each run's value, or its error as text."""

    def outcome(returned):
        try:
            return returned.return_value
        except Exception as error:
            assert returned.status == JobStatus.FAILED
            return f"{type(error).__name__}: {error}"

    return [outcome(returned) for returned in returns]
