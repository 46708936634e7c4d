"""A scan's tasks on this machine's other cores, and what any worker does with a task."""

import asyncio
import gc
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from capsuleverify.log.records import USUAL_RECORDS_BYTES
from capsuleverify.ports import Executor, Fetch, Task

from ..keys.signatures import verify_here
from ..system.files import StrPath
from ..system.loop import wait
from ..system.workers import Workers
from .remote import Fetcher

_SPAN = 4  # bundles, which take about a third of a second
_WORTH_STARTING = 6  # bundles
_MOST_UNDER_WAY = 32  # tasks. With that many workers busy, the fold is the slower part.

_connections = threading.local()
_freeze_once = cache(gc.freeze)


@dataclass(frozen=True)
class Source:
    """Where a worker fetches a log's files from. It uses its own credentials and proxy."""

    log: str
    retries: int

    @classmethod
    def of(cls, log: StrPath, retries: int = 2) -> "Source":
        """A folder is named in full, since a worker may have started in another."""
        return cls(str(log if "://" in str(log) else Path(log).absolute()), retries)

    def open(self) -> Fetch:
        """The fetch port. Each thread of a worker stays connected to the last log that it read."""
        source, fetcher = getattr(_connections, "last", (None, None))
        if fetcher is None or source != self:
            if fetcher:
                fetcher.close()
            _connections.last = self, (fetcher := Fetcher(self.log, self.retries))
        return fetcher


def run_task(open_log: Callable[[], Fetch], task: Task) -> Any:
    """In a worker."""

    async def run(fetch: Fetch) -> Any:
        return await task(fetch, verify_here)

    return wait(run(open_log()))


def _run_on_pool(open_log: Callable[[], Fetch], task: Task) -> Any:
    """A task's caches form cycles, which our workers would seldom look for by themselves."""
    _freeze_once()  # What has been imported stays, so a collection need not look at it.
    gc.collect()
    return run_task(open_log, task)


def on_pool(workers: Workers, open_log: Callable[[], Fetch]) -> Executor[Task] | None:
    """None if there is only one core. `open_log` is called in the workers."""

    def run(task: Task) -> Awaitable[Any]:
        return asyncio.wrap_future(workers.submit(_run_on_pool, open_log, task))

    width = min(2 * workers.count, _MOST_UNDER_WAY)
    executor = Executor(run, width, _SPAN, USUAL_RECORDS_BYTES, _WORTH_STARTING)
    return executor if workers.count > 1 else None
