"""Pyodide returns to the browser after every step of a task. This runs all that are ready."""

from asyncio import AbstractEventLoop, Handle
from collections import deque
from collections.abc import Callable
from contextvars import Context
from typing import Any


def run_steps_together(loop: AbstractEventLoop) -> None:
    """The browser still gets its turn whenever every task is waiting for a fetch or a signature."""
    ready: deque[Handle] = deque()
    schedule = loop.call_soon

    def run_ready() -> None:
        try:
            while ready:
                if not ready[0].cancelled():
                    ready[0]._run()
                ready.popleft()  # Only now, so that no step schedules another run.
        except BaseException:
            ready.popleft()
            schedule(run_ready)
            raise

    def call_soon(
        step: Callable[..., object], *args: Any, context: Context | None = None
    ) -> Handle:
        if not ready:
            schedule(run_ready)
        ready.append(Handle(step, args, loop, context))
        return ready[-1]

    vars(loop)["call_soon"] = call_soon
