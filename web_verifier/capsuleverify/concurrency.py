"""Fetching ahead, and fetching once."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Hashable, Iterable
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


def start(work: Coroutine[Any, Any, V]) -> "asyncio.Future[V]":
    task = asyncio.ensure_future(work)
    # A result may never be wanted. Whoever does await it still gets the exception.
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


class Memo(Generic[K, V]):
    """An async function that remembers its latest results, so that each file is read once."""

    def __init__(self, load: Callable[[K], Coroutine[Any, Any, V]], capacity: int) -> None:
        self._load, self._capacity = load, capacity
        self._tasks: OrderedDict[K, asyncio.Future[V]] = OrderedDict()

    def __call__(self, key: K) -> "asyncio.Future[V]":
        """Start loading now. The result can be awaited later, or never."""
        if key in self._tasks:
            self._tasks.move_to_end(key)
        else:
            self._tasks[key] = start(self._load(key))
            if len(self._tasks) > self._capacity:
                self._tasks.popitem(last=False)
        return self._tasks[key]

    async def get(self, key: K) -> V:
        return await self(key)


async def ahead(works: Iterable[Coroutine[Any, Any, V]], window: int) -> AsyncGenerator[V, None]:
    """Results in order, with up to `window` of the works under way at once."""
    running: deque[asyncio.Future[V]] = deque()
    for work in works:
        running.append(start(work))
        if len(running) >= window:
            yield await running.popleft()
    while running:
        yield await running.popleft()
