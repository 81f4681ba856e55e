"""Mirrors a run to Weights & Biases. The run folder is the record, so nothing here may stop or stall training."""

import logging
import os
import queue
import shlex
import ssl
import sys
import threading
import urllib.error
import urllib.request
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from seqdraw.config.schema import WandbConfig

log = logging.getLogger(__name__)
DEFAULT_PROJECT = "seqdraw"
PROBE_SECONDS = 3.0
SERVER_SECONDS = 30.0  # For a start, and for the last uploads.
CLIENT_SECONDS = 30.0  # On top of that, for the client's own work.
CLOSE_SECONDS = 10.0


class Session:
    """W&B's client, called in order from one thread, which is left behind if it hangs.

    The client waits without limit in several places. An executor would not do: Python joins its threads at exit.
    """

    def __init__(self) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self.wandb: Any = wandb
        # The variable names a running service and its owner: this process if the user has a run of their own, as in a
        # notebook. Another's, such as a sweep agent's, could not be restarted, and may be on another node.
        self._is_ours = os.environ.get("WANDB_SERVICE", "").split("-")[1:2] != [str(os.getpid())]
        if self._is_ours:
            os.environ.pop("WANDB_SERVICE", None)
        self._exit_hooks = (sys.exit, sys.excepthook)
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="wandb", daemon=True).start()

    def _serve(self) -> None:
        while call := self._calls.get():
            action, future = call
            try:
                future.set_result(action())
            except Exception as error:
                future.set_exception(error)

    def submit(self, action: Callable[[], Any]) -> Future[Any]:
        future = Future[Any]()
        self._calls.put((action, future))
        return future

    def wait_for(self, action: Callable[[], Any], seconds: float) -> Any:
        return self.submit(action).result(seconds)

    def close(self) -> None:
        """Ends W&B's service now, within a limit. It would otherwise be ended at exit, with none."""
        self._calls.put(None)
        if self._is_ours:
            closing = threading.Thread(target=self._tear_down, daemon=True)
            closing.start()
            closing.join(CLOSE_SECONDS)
            sys.exit, sys.excepthook = self._exit_hooks  # Each start of the service wraps them once more.

    def _tear_down(self) -> None:
        with suppress(Exception):
            self.wandb.teardown()


def resolve_mode(mode: str) -> str:
    """Online needs a login and a server that answers, or W&B would prompt or retry for minutes."""
    if mode == "auto" and os.environ.get("WANDB_MODE") == "disabled":
        return "disabled"  # Importing W&B takes seconds.
    if mode in ("offline", "disabled"):
        return mode
    session = Session()
    try:
        return str(session.wait_for(partial(_ask_wandb, session.wandb, mode), PROBE_SECONDS + CLIENT_SECONDS))
    except Exception as error:
        log.warning("W&B cannot go online (%s).", _describe(error))
        return "offline"
    finally:
        session.close()


def _ask_wandb(wandb: Any, mode: str) -> str:
    """Its settings cover its variables, `wandb login --host`, `wandb offline` and `wandb disabled`."""
    # Silent, or finding a login would ask the server for the user's name.
    settings = wandb.setup(wandb.Settings(silent=True, **({} if mode == "auto" else {"mode": mode}))).settings
    if settings.mode in ("offline", "dryrun", "disabled"):
        return "disabled" if settings.mode == "disabled" else "offline"
    logged_in = wandb.login(prompt=False, verify=False) if wandb.run is None else not wandb.run.offline
    has_own_proxy = settings.http_proxy or settings.https_proxy
    return "online" if logged_in and (has_own_proxy or _answers(settings.base_url)) else "offline"


def _answers(server: str) -> bool:
    try:
        urllib.request.urlopen(urllib.request.Request(server, method="HEAD"), timeout=PROBE_SECONDS).close()
    except urllib.error.HTTPError:
        return True
    except (OSError, ValueError) as error:
        # W&B's service may trust a certificate that this Python does not.
        return isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError)
    return True


def _patience(variable: str) -> float:
    """W&B's own variables set these limits too, but 0 does not mean for ever."""
    return float(os.environ.get(variable) or 0) or SERVER_SECONDS


def _describe(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text}" if text else "no answer in time"


class Tracker:
    """Does nothing until `start`, which only rank 0 calls."""

    def __init__(self) -> None:
        self._session: Session | None = None
        self._run: Any = None
        self._how_to_upload = ""
        self._muted = False

    def start(self, options: WandbConfig, folder: Path, run_id: str, config: dict[str, Any], tags: list[str]) -> None:
        begin = partial(
            self._begin, partial(_init, options=options, folder=folder, run_id=run_id, config=config, tags=tags)
        )
        try:
            mode = resolve_mode(options.mode)
            if mode == "online":
                try:
                    begin("online")
                except Exception as error:
                    log.warning("W&B could not start online (%s).", _describe(error))
                    mode = "offline"
                else:
                    self._how_to_upload = f"wandb sync --include-online {shlex.quote(self._run.settings.sync_dir)}"
                    log.info("W&B: %s", self._run.url)
            if mode == "offline":
                begin("offline")
                log.info("W&B is offline. To upload: wandb sync %s/wandb/offline-run-*", shlex.quote(str(folder)))
        except Exception as error:
            self._give_up(error)

    def _begin(self, init: Callable[[Any, str], Any], mode: str) -> None:
        """Each attempt has a session of its own, since a failed one keeps hold of the run's id."""
        session = Session()
        try:
            seconds = _patience("WANDB_INIT_TIMEOUT") + CLIENT_SECONDS
            self._run, self._session = session.wait_for(partial(init, session.wandb, mode), seconds), session
        except BaseException:
            session.close()
            raise

    def log(self, values: dict[str, Any]) -> None:
        """Returns at once. A list is a histogram, and a path a picture."""
        if self._session is not None and not self._muted:
            logged = self._session.submit(partial(_log, self._session.wandb, self._run, dict(values)))
            logged.add_done_callback(self._check)

    def _check(self, call: Future[Any]) -> None:
        if error := call.exception():
            self._give_up(error)

    def finish(self, summary: dict[str, Any], failed: bool = False) -> None:
        session, run, self._session, self._run = self._session, self._run, None, None
        if session is None:
            return
        try:
            summarised = session.submit(lambda: run.summary.update(summary))
            session.wait_for(
                lambda: run.finish(exit_code=int(failed)), _patience("WANDB_FINISH_TIMEOUT") + CLIENT_SECONDS
            )
            summarised.result()
        except Exception as error:
            if self._how_to_upload:
                log.warning("W&B did not get all of the run (%s). To upload: %s", _describe(error), self._how_to_upload)
            else:
                self._give_up(error)
        finally:
            session.close()

    def _give_up(self, error: BaseException) -> None:
        if not self._muted:
            log.warning("W&B failed (%s). Training goes on without it.", _describe(error))
        self._muted = True


def _init(
    wandb: Any, mode: str, *, options: WandbConfig, folder: Path, run_id: str, config: dict[str, Any], tags: list[str]
) -> Any:
    """A typed key wins over W&B's settings, and those over our defaults."""
    theirs = wandb.setup(wandb.Settings(silent=True)).settings
    # A sweep's agent has chosen the project, the entity and the id.
    ours = {"project": options.project or theirs.project or DEFAULT_PROJECT, "entity": options.entity, "id": run_id}
    run = wandb.init(
        **({} if theirs.sweep_id else ours),
        resume="allow",  # Offline too: `wandb sync` then adds a resumed run's later part to the earlier one.
        group=options.group,
        name=options.name or theirs.run_name or folder.name,
        tags=list(dict.fromkeys([*tags, *(options.tags or theirs.run_tags or ())])),
        dir=folder,
        config=config,
        mode=mode,
        reinit="create_new",
        settings=wandb.Settings(
            silent=True,
            console="off",
            init_timeout=_patience("WANDB_INIT_TIMEOUT"),
            finish_timeout=_patience("WANDB_FINISH_TIMEOUT"),
            finish_timeout_raises=True,
        ),
    )
    # W&B drops a `step=` that goes back, as it does when a resume replays an epoch.
    run.define_metric("epoch")
    run.define_metric("*", step_metric="epoch")
    return run


def _log(wandb: Any, run: Any, values: dict[str, Any]) -> None:
    def wrapped(value: Any) -> Any:
        if isinstance(value, list):
            return wandb.Histogram(np_histogram=(np.array(value), np.arange(len(value) + 1)))
        return wandb.Image(str(value)) if isinstance(value, Path) else value

    run.log({name: wrapped(value) for name, value in values.items()})
