"""Asking witnesses in the background, so that a slow one holds up no append."""

import threading
import time
from collections.abc import Callable

from ..errors import CapsulelogError
from ..result import Result
from .sources import Warn

_LEAST_PAUSE = 5.0
_LONGEST_PAUSE = 300.0
_FAREWELL = 2.0  # seconds for a round to end. One that is cut short is like any other crash.


class Cosigning:
    """Runs `cosign` after appends, and again, ever more rarely, until it has nothing to warn of."""

    def __init__(self, cosign: Callable[[], Result], interval: float, warn: Warn) -> None:
        self._cosign, self._interval, self._warn = cosign, max(interval, _LEAST_PAUSE), warn
        self._grown, self._stop = threading.Event(), threading.Event()
        self._quiet_until = 0.0
        self.alarm = ""
        """What a witness has shown of another history, if one has."""
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def nudge(self) -> None:
        """There is a new checkpoint."""
        self._grown.set()

    def close(self) -> None:
        """Start no further round."""
        self._stop.set()
        self._grown.set()
        self._thread.join(_FAREWELL)

    def _run(self) -> None:
        pause: float | None = None
        while not self.alarm:
            if self._grown.wait(pause):
                pause = None
            self._grown.clear()
            if self._stop.is_set():
                return
            pause = None if self._round() else min(2 * (pause or self._interval), _LONGEST_PAUSE)
            self._stop.wait(self._interval)

    def _round(self) -> bool:
        try:
            result = self._cosign()
        except (CapsulelogError, OSError) as error:
            self._tell([f"no cosignature was collected: {error}"])
            return False
        if result.verdict == "failed":
            self.alarm = result.reason
        # That the log grew meanwhile is no news here, and another round is due in any case.
        self._tell([text for text in result.warnings if not text.startswith("The log grew")])
        return not result.warnings

    def _tell(self, warnings: list[str]) -> None:
        """A witness that lags a busy log does so at every round, so that is seldom told."""
        if warnings and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _LONGEST_PAUSE
            for warning in warnings:
                self._warn(warning)
