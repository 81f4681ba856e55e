"""Shows how many bytes of a long job are done: as a bar on a terminal, and as a line now and then in a log file."""

import logging
import time
from typing import Any

from tqdm import tqdm

log = logging.getLogger(__name__)
NEWS_SECONDS = 30


class Progress(tqdm):
    """It takes tqdm's arguments, so that pooch and huggingface_hub can drive it too."""

    def __init__(self, desc: str, **options: Any) -> None:
        super().__init__(desc=desc, **options | {"unit": "B", "unit_scale": True, "leave": False, "disable": None})
        self._job = desc
        self._started = self._told = time.monotonic()

    def __bool__(self) -> bool:
        """pooch asks this of a bar whose total is not known yet, which tqdm refuses."""
        return True

    def update(self, n: float | None = 1) -> None:
        if not self.disable:
            super().update(n)
            return
        self.n += n or 0
        now = time.monotonic()
        if now > self._told + NEWS_SECONDS:
            self._told = now
            log.info(
                self.format_meter(self.n, self.total, now - self._started, 0, self._job, unit="B", unit_scale=True)
            )
