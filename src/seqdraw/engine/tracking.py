"""Mirrors a run to Weights & Biases. The run folder is the record, so nothing here may stop training."""

import logging
import netrc
import os
import shlex
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from seqdraw.engine.schema import WandbConfig

log = logging.getLogger(__name__)
MODES = ("auto", "online", "offline", "disabled")


def resolve_mode(mode: str) -> str:
    """Online needs a login and a server that answers, or W&B would prompt or retry for minutes."""
    if mode == "auto":
        mode = os.environ.get("WANDB_MODE", "online").replace("dryrun", "offline")
    if mode in ("offline", "disabled"):
        return mode
    server = os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")
    return "online" if _logged_in(server) and _answers(server) else "offline"


def _logged_in(server: str) -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    try:
        return urllib.parse.urlsplit(server).netloc in netrc.netrc(os.environ.get("NETRC")).hosts
    except (OSError, netrc.NetrcParseError):
        return False


def _answers(server: str) -> bool:
    try:
        urllib.request.urlopen(urllib.request.Request(server, method="HEAD"), timeout=3).close()
    except urllib.error.HTTPError:
        return True
    except (OSError, ValueError):
        return False
    return True


class Tracker:
    """Does nothing until `start`, which only rank 0 calls."""

    def __init__(self) -> None:
        self._run: Any = None
        self._muted = False

    def start(self, options: WandbConfig, folder: Path, run_id: str, config: dict[str, Any], tags: list[str]) -> None:
        mode = resolve_mode(options.mode)
        if mode == "disabled":
            return
        with self._guarded():
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
            import wandb

            self._run = wandb.init(
                project=options.project,
                entity=options.entity,
                group=options.group,
                name=folder.name,
                id=run_id,
                dir=folder,
                config=config,
                tags=tags,
                mode="online" if mode == "online" else "offline",
                resume="allow" if mode == "online" else None,
                reinit="create_new",
                settings=wandb.Settings(silent=True, console="off", init_timeout=30),
            )
            # W&B drops a `step=` that goes back, as it does when a resume replays an epoch.
            self._run.define_metric("epoch")
            self._run.define_metric("*", step_metric="epoch")
            if mode == "online":
                log.info("W&B: %s", self._run.url)
            else:
                log.info("W&B is offline. To upload: wandb sync %s/wandb/offline-run-*", shlex.quote(str(folder)))

    def log(self, values: dict[str, Any]) -> None:
        """A list is a histogram, and a path a picture."""
        if self._run is None or self._muted:
            return
        with self._guarded():
            import wandb

            def wrapped(value: Any) -> Any:
                if isinstance(value, list):
                    return wandb.Histogram(np_histogram=(np.array(value), np.arange(len(value) + 1)))
                return wandb.Image(str(value)) if isinstance(value, Path) else value

            self._run.log({name: wrapped(value) for name, value in values.items()})

    def finish(self, summary: dict[str, Any], failed: bool = False) -> None:
        run, self._run = self._run, None
        if run is not None:
            with self._guarded():
                run.summary.update(summary)
            with self._guarded():
                run.finish(exit_code=int(failed))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._muted:
                log.warning("W&B failed (%s: %s). Training goes on without it.", type(error).__name__, error)
            self._muted = True
