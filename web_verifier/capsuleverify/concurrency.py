"""Fetching ahead, fetching once, and dividing work into batches."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Hashable, Iterable, Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


def batched(items: Iterator[V], size: int) -> Iterator[list[V]]:
    """The items in order, in lists of `size`."""
    while batch := list(islice(items, size)):
        yield batch


def start(work: Coroutine[Any, Any, V]) -> "asyncio.Future[V]":
    """Run `work` in the background."""
    task = asyncio.ensure_future(work)
    # A result may never be wanted. Whoever does await it still gets the exception.
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


class Memo(Generic[K, V]):
    """An async function that remembers its latest results, so that each file is read once.

    `capacity` counts results or, given `weigh`, their bytes. The latest is kept whatever it weighs.
    """

    def __init__(
        self,
        load: Callable[[K], Coroutine[Any, Any, V]],
        capacity: int,
        weigh: Callable[[V], int] = lambda _: 0,
    ) -> None:
        self._load, self._room, self._weigh = load, capacity, weigh
        self._tasks: OrderedDict[K, asyncio.Future[V]] = OrderedDict()
        self._weights: dict[K, int] = {}

    def __call__(self, key: K) -> "asyncio.Future[V]":
        """Start loading now. The result can be awaited later, or never."""
        if key in self._tasks:
            self._tasks.move_to_end(key)
        else:
            self._tasks[key] = start(self._weighed(key))
            self._charge(key, 1)
        return self._tasks[key]

    async def get(self, key: K) -> V:
        """The same as calling, for a caller that needs a coroutine."""
        return await self(key)

    async def _weighed(self, key: K) -> V:
        value = await self._load(key)
        if key in self._tasks:
            self._charge(key, self._weigh(value))
        return value

    def _charge(self, key: K, weight: int) -> None:
        self._weights[key] = self._weights.get(key, 0) + weight
        self._room -= weight
        while self._room < 0 and len(self._tasks) > 1:
            self._room += self._weights.pop(self._tasks.popitem(last=False)[0])


async def ahead(works: Iterable[Coroutine[Any, Any, V]], window: int) -> AsyncGenerator[V, None]:
    """Results in order, with up to `window` of the works under way at once."""
    running: deque[asyncio.Future[V]] = deque()
    for work in works:
        running.append(start(work))
        if len(running) >= window:
            yield await running.popleft()
    while running:
        yield await running.popleft()
