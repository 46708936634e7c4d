"""Calling the async core from ordinary code, even in a thread that has its own event loop."""

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

_callers = threading.local()


class _Companion:
    """An event loop for one calling thread, so that no thread's work holds up another's."""

    def __init__(self) -> None:
        self.process, self.loop = os.getpid(), asyncio.new_event_loop()
        threading.Thread(target=_run, args=[self.loop], daemon=True).start()
        stop = weakref.finalize(self, _stop, self.loop, self.process)
        stop.atexit = False


def _run(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()


def _stop(loop: asyncio.AbstractEventLoop, process: int) -> None:
    if process == os.getpid():
        loop.call_soon_threadsafe(loop.stop)


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end. What it starts belongs to the calling thread from then on."""
    companion = getattr(_callers, "companion", None)
    if companion is None or companion.process != os.getpid():  # A fork inherits no thread.
        companion = _callers.companion = _Companion()
    future = asyncio.run_coroutine_threadsafe(work, companion.loop)
    try:
        return future.result()
    finally:
        future.cancel()


def each(items: AsyncIterator[T]) -> Iterator[T]:
    """An async iterator as an ordinary one."""

    async def step() -> list[T]:
        async for item in items:
            return [item]
        return []

    while found := wait(step()):
        yield found.pop()
