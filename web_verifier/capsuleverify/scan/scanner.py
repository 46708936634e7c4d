"""The one scan: every entry of a log from some point on, checked, in log order.

It is a map and a fold. A task reads a range of bundles and sums each one up, wherever the site's
executor runs it. The caller folds the summaries in log order. An audit, a mirror, a rebuild, a
query and the comparison of a store differ only in their summaries, and in what they fold them into.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Generic, Self, TypeVar

from ..capsule.texts import FindTexts, Text, no_texts
from ..concurrency import ahead, batched
from ..gather.live import Gatherer, attempt
from ..gather.site import Site
from ..kernel.entry import Entry
from ..kernel.view import View, read_notices
from ..log.entry import parse_statement
from ..log.records import USUAL_RECORDS_BYTES
from ..log.succession import authenticate
from ..ports import Executor, Fetch, Verify
from ..problems import Malformed, Problem
from ..tlog.note import VerifierKey
from ..tlog.tiles import HEIGHT, WIDTH, bundles_between, tile_path
from .reading import BundleReader, CheckedEntries

T = TypeVar("T")

Job = Callable[[BundleReader], Awaitable[T]]
"""Some reading of a log. It and its result can be pickled."""
Summarise = Callable[[CheckedEntries, View], T]
"""What a scan's caller keeps of a bundle. It is pure, and it and its result can be pickled."""

_AHEAD = 4  # jobs under way inline, so that this process seldom waits for the host
_AHEAD_IN_A_RANGE = 2  # bundles. With more, many workers on one slow line would all time out.
_GIVE_UP_AFTER = 8  # bundles in a row that cannot be read; a checkpoint may claim 2^64 entries


@dataclass(frozen=True)
class _Task(Generic[T]):
    """A job, with all that another process needs to see the log as this one does."""

    job: Job[T]
    view: View
    edge: Mapping[str, bytes]
    """Tiles that every task needs, and that a growing log may delete. They are checked again."""

    async def __call__(self, fetch: Fetch, verify: Verify) -> T:
        async def fetch_others(path: str, limit: int) -> bytes:
            return self.edge.get(path) or await fetch(path, limit)

        site = Site(fetch_others, as_of=self.view.checkpoint)
        return await self.job(BundleReader(site, self.view, verify))


async def _read_range(
    texts: Mapping[int, Sequence[Text] | Problem],
    limit: int,
    summarise: Summarise[T],
    reader: BundleReader,
) -> dict[int, tuple[T, bool]]:
    """By number, each bundle's summary and whether it was unread, unless it is over the limit.

    `texts` has the bundles' numbers, each with the reader's texts or with why it cannot be read.
    """

    async def read(number: int, given: Sequence[Text] | Problem) -> CheckedEntries | None:
        if isinstance(given, Problem):
            return CheckedEntries.unread_for(number, given)
        return await reader.read(number, limit, lambda _: given)

    return {
        checked.number: (summarise(checked, reader.view), checked.unread)
        async for checked in ahead((read(*bundle) for bundle in texts.items()), _AHEAD_IN_A_RANGE)
        if checked
    }


def in_full(checked: CheckedEntries, _: View) -> CheckedEntries:
    """The summary for a caller who needs every byte."""
    return checked


class Scanner(BundleReader):
    """Reads any number of bundles, here or through the site's executor."""

    def __init__(
        self, site: Site, view: View, verify: Verify, texts_of: FindTexts = no_texts
    ) -> None:
        super().__init__(site, view, verify)
        self._texts_of = texts_of

    @classmethod
    async def open(cls, site: Site, key: VerifierKey, verify: Verify) -> Self:
        """For a log's own keeper, who has or had this key. Raises a `Problem`."""
        checkpoint = await site.checkpoint()
        view = View(checkpoint, await authenticate(checkpoint, [key], verify))
        await (gatherer := Gatherer(site, checkpoint)).notices()
        return cls(site, await read_notices(view, gatherer.evidence(), verify), verify)

    async def entry(self, position: int) -> Entry | None:
        """One entry by itself, if it is a capsule's. Raises a `Problem` if it cannot be had."""
        return await self.read_entry(position, self._texts_of)

    def bundles(
        self, start: int = 0, end: int | None = None, also: Sequence[int] = ()
    ) -> AsyncGenerator[CheckedEntries, None]:
        """As `summaries`, in full."""
        return self.summaries(in_full, start, end, also)

    async def summaries(
        self,
        summarise: Summarise[T],
        start: int = 0,
        end: int | None = None,
        also: Sequence[int] = (),
    ) -> AsyncGenerator[T, None]:
        """Of each bundle with an entry from `start` up to `end`, or else up to the checkpoint.

        The bundles numbered in `also`, which a reader has reason to see again, come first. Many
        usual bundles are under way at once. One that is too large for that is read alone, here.
        """
        size = self.view.checkpoint.size
        fresh = bundles_between(start, size if end is None else min(end, size))
        count = fresh.stop - fresh.start + len(also)
        executor = self._executor_for(count)
        # The ranges are short enough that all the workers finish at about the same time.
        span = max(1, min(executor.span, count // (2 * executor.width)))
        numbers = chain((number for number in also if number not in fresh), fresh)
        ranges = batched(numbers, span)

        async def run(numbers: list[int]) -> tuple[list[int], dict[int, tuple[T, bool]]]:
            texts = {}
            for number in numbers:
                if (given := await self._texts_for(number)) is not None:
                    texts[number] = given
            job = partial(_read_range, texts, executor.records_limit, summarise)
            return numbers, await executor.run(job)

        unread_in_a_row = 0
        async for asked, done in ahead(map(run, ranges), executor.width):
            for number in asked:
                alone = number not in done
                summary, unread = await self._alone(number, summarise) if alone else done[number]
                yield summary
                unread_in_a_row = unread_in_a_row + 1 if unread else 0
                if unread_in_a_row == _GIVE_UP_AFTER:
                    return

    def results(self, jobs: Iterable[Job[T]]) -> AsyncGenerator[T, None]:
        """Of other jobs, in order. They run wherever a scan of the whole log would."""
        executor = self._executor_for(-(-self.view.checkpoint.size // WIDTH))

        async def run(job: Job[T]) -> T:
            result: T = await executor.run(job)
            return result

        return ahead(map(run, jobs), executor.width)

    def _executor_for(self, bundles: int) -> Executor[Job[Any]]:
        """Inline, jobs share the tiles and notices that this process has read already."""
        elsewhere = self.site.executor
        if elsewhere is None or bundles < elsewhere.least:
            return Executor(lambda job: job(self), _AHEAD, 1, USUAL_RECORDS_BYTES)

        async def hand_over(job: Job[Any]) -> Any:
            return await elsewhere.run(_Task(job, self.view, await self._edge()))

        return Executor(hand_over, elsewhere.width, elsewhere.span, elsewhere.records_limit)

    async def _edge(self) -> dict[str, bytes]:
        """The tree's partial tiles, by path. Without them, each task will meet the same problem."""
        tree, found = await self.site.tree(), {}
        with suppress(Problem):
            for level, hashes in (await tree.edge()).items():
                number = tree.size >> HEIGHT * (level + 1)
                found[tile_path(level, number, len(hashes))] = b"".join(hashes)
        return found

    async def _alone(self, number: int, summarise: Summarise[T]) -> tuple[T, bool]:
        checked = await self.read(number, texts_of=self._texts_of)
        assert checked
        return summarise(checked, self.view), checked.unread

    async def _texts_for(self, number: int) -> Sequence[Text] | Problem | None:
        """The reader's texts of a bundle's capsules. None if they are too large to hand on."""
        if self._texts_of is no_texts:
            return ()
        raw = await attempt((await self.site.tree()).bundle(number))
        if isinstance(raw, Problem):
            return raw
        ids = []
        for data in raw:
            with suppress(Malformed):
                if statement := parse_statement(data):
                    ids.append(statement.capsule_id)
        texts = self._texts_of(ids)
        return texts if sum(len(text.data) for text in texts) <= USUAL_RECORDS_BYTES else None
