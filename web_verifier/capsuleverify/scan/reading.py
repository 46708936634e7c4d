"""Reading one entry bundle: every check of its tiles, entries, records and signatures.

The result follows from the log's bytes, the view and the reader's texts. It does not depend on any
other bundle having been read, so bundles can be read in any order and in any process.
"""

from collections.abc import AsyncGenerator, Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..capsule.texts import UNNUMBERED, FindTexts, no_texts
from ..concurrency import Memo
from ..concurrency import start as begin
from ..gather.live import Gatherer, attempt
from ..gather.site import Site
from ..kernel.entry import MIXED_PRIVACY, Entry, Unchecked, check_entries, receipt_size
from ..kernel.view import (
    View,
    check_place,
    check_reached,
    check_signed_notice,
    last_understood,
    notice_at,
    producers_at,
)
from ..log.entry import Heads, parse_statement
from ..log.notice import (
    AMENDMENT,
    PRODUCERS,
    WITHHELD,
    Notice,
    Takedown,
    latest_amendment,
    parse_notice,
)
from ..log.producers import Amendment, Producers
from ..log.records import MAX_RECORDS_BYTES, record_at
from ..ports import Signature, Verify
from ..problems import Contradiction, Malformed, Problem, TooLarge, Unproven
from ..scitt import cose
from ..tlog.merkle import Frontier, fold, leaf_hash
from ..tlog.tiles import WIDTH

MAX_TAKEDOWNS = 100_000

_LISTED_PRODUCERS = 20_000
_NO_LIST = Producers()
_CHECKED = Signature(b"", b"", b"")


class Defect(NamedTuple):
    """A problem, with the check that met it and the entry that has it."""

    check: str
    problem: Problem
    where: str


class CheckedEntries(NamedTuple):
    """One entry bundle, after every check of its tiles, entries, records and signatures."""

    number: int
    raw: Sequence[bytes] = ()
    """Every entry, authenticated by the checkpoint."""
    entries: Sequence[Entry] = ()
    """Those that register a capsule."""
    notices: Sequence[Notice] = ()
    """The notices that hold."""
    not_understood: Sequence[int] = ()
    """The positions of those of another kind."""
    faults: Sequence[Defect] = ()
    """What is wrong apart from the problems of `entries`."""
    texts: Sequence[int] = ()
    """The numbers of those of the reader's texts that the entries were held to."""

    @classmethod
    def unread_for(cls, number: int, problem: Problem) -> "CheckedEntries":
        """A bundle whose entries could not be had."""
        return cls(number, faults=[Defect("tiles", problem, "")])

    @property
    def end(self) -> int:
        """The position after the last entry that was read."""
        return self.number * WIDTH + len(self.raw)

    @property
    def unread(self) -> bool:
        """Whether the entries themselves could not be had."""
        return not self.raw

    def defects(self) -> Iterator[Defect]:
        """What makes these entries unfit to copy or to build on. A withheld text does not."""
        yield from self.faults
        for entry in self.entries:
            objections = [("registered", entry.objection)] if entry.objection else []
            for check, problem in (*entry.problems, *objections):
                yield Defect(check, problem, f"entry {entry.position:,}")


class BundleReader:
    """Reads a log's bundles and notices as of one view."""

    def __init__(self, site: Site, view: View, verify: Verify) -> None:
        self.site, self.view, self._verify = site, view, verify
        self._lists = Memo(self._read_list, _LISTED_PRODUCERS, lambda one: len(one.listed))
        self._takedowns = Memo(self._read_takedowns, 1)

    async def read(
        self, number: int, limit: int = MAX_RECORDS_BYTES, texts_of: FindTexts = no_texts
    ) -> CheckedEntries | None:
        """None if the records are over a limit that can still be raised."""
        # Another kind of log has no records, so it is not asked for them on the off chance.
        foreign = self.view.notices_read and self.view.last is None
        records = None if foreign else begin(self.site.read_records(number, limit))
        try:
            raw = await (await self.site.tree()).bundle(number)
            lines: list[bytes] | Problem = []
            if records or any(data.startswith(cose.TAG) for data in raw):
                lines = await attempt(records or self.site.read_records(number, limit))
            if isinstance(lines, TooLarge) and limit < MAX_RECORDS_BYTES:
                return None
            return await self._check(number, raw, lines, texts_of)
        except Problem as problem:
            return CheckedEntries.unread_for(number, problem)

    async def read_entry(self, position: int, texts_of: FindTexts) -> Entry | None:
        """One entry by itself, if it is a capsule's. Raises a `Problem` if it cannot be had."""
        number = position // WIDTH
        lines = self.site.records(number)
        raw = await (await self.site.tree()).bundle(number)
        checked = await self._check(number, raw, await attempt(lines), texts_of, only=[position])
        return next(iter(checked.entries), None)

    async def _check(
        self,
        number: int,
        raw: list[bytes],
        lines: list[bytes] | Problem,
        texts_of: FindTexts,
        only: Container[int] | None = None,
    ) -> CheckedEntries:
        view, tree, start = self.view, await self.site.tree(), number * WIDTH
        frontier = Frontier(start, await tree.peaks(0, start))
        # What the next entry must name. If that is not known, the bundle before this one says why.
        heads: Heads | Problem | None = {}
        if view.heads or not view.notices_read:
            heads = None if only else await attempt(self.heads_at(start))
        batch, paths, notices, strange, faults = [], [], [], [], []
        for position, data in enumerate(raw, start):
            path = frontier.append(leaf_hash(data))
            if only is not None and position not in only:
                continue
            try:
                statement = parse_statement(data)
            except Malformed as error:
                faults.append(Defect("statement", error, f"entry {position:,}"))
                continue
            try:
                entry = statement or await self._notice(data, position, fold(path[::-1]))
            except Problem as problem:
                faults.append(Defect("notices", problem, f"entry {position:,}"))
                heads = None
                continue
            if entry is None:
                strange.append(position)
                continue
            if isinstance(heads, Mapping) and entry.heads != heads:
                misnamed = Contradiction("it misnames the notices before it", "misnamed_notices")
                faults.append(Defect("notices", misnamed, f"entry {position:,}"))
            if isinstance(entry, Notice) or not isinstance(heads, Mapping):
                heads = entry.heads_after
            if isinstance(entry, Notice):
                notices.append(entry)
                continue
            listed = await attempt(self.producers_at(entry.heads)) if entry.heads else _NO_LIST
            batch.append(Unchecked(position, data, entry, _line_at(lines, position), listed))
            paths.append(path)

        texts = texts_of([one.statement.capsule_id for one in batch])
        entries = await check_entries(batch, view, self._verify, lambda _: texts)
        for at, (checked, path) in enumerate(zip(entries, paths, strict=True)):
            # Our receipts are for the tree that ends with their entry, and then the true path gives
            # the true root. Any other receipt's root is looked up in the tiles.
            receipt, position = checked.receipt, checked.position
            if receipt and receipt.inclusion != (position + 1, position, path):
                try:
                    if await tree.root_at(receipt_size(receipt, view)) != receipt.root:
                        other = "the receipt's root is not in the log's history"
                        raise Contradiction(other, "bad_receipt")
                except Problem as problem:
                    entries[at] = checked.having_met("receipt", problem)
        judged = [text.number for text in texts if text.number != UNNUMBERED]
        return CheckedEntries(number, raw, entries, notices, strange, faults, judged)

    async def _notice(self, data: bytes, position: int, root: bytes) -> Notice | None:
        """`root` is that of the tree before it. None for an entry that is not understood."""
        if notice := parse_notice(data):
            check_place(notice, position, root)
            await check_signed_notice(self.view, notice, self._verify)
            check_reached(self.view, notice.heads_after, position + 1)
            if self.view.last and notice.private != self.view.last.private:
                raise Contradiction(MIXED_PRIVACY, "false_privacy")
            if isinstance(notice.body, Amendment):
                await self._check_previous(notice.body, latest_amendment(notice.heads))
        return notice

    async def _check_previous(self, amendment: Amendment, position: int | None) -> None:
        true = None if position is None else leaf_hash(await self.site.entry(position))
        if amendment.previous != true:
            raise Contradiction("it misnames the amendment before it", "bad_notice")

    async def heads_at(self, position: int) -> Heads:
        """What the entry at this position must name, going by the entry before it."""
        await (gatherer := Gatherer(self.site, self.view.checkpoint)).heads_before(position)
        last = last_understood(self.view, gatherer.entries, position)
        return last.heads_after if last else {}

    async def check_none_dropped(self, size: int) -> None:
        """For a reader who goes on from `size`: if the log now has no notices, it had none then.

        A scan finds an entry that misnames notices only in a log whose last entry names some.
        """
        view = self.view
        if not view.heads and 0 < size < view.checkpoint.size and await self.heads_at(size):
            hidden = f"the last entry hides the notices before entry {size:,}"
            raise Contradiction(hidden, "misnamed_notices")

    async def producers_at(self, heads: Heads) -> Producers:
        """The list in force for an entry that names these notices."""
        named = heads.get(PRODUCERS), latest_amendment(heads)
        latest = self.view.heads.get(PRODUCERS), latest_amendment(self.view.heads)
        return self.view.producers if named == latest else await self._lists(named)

    async def _read_list(self, named: tuple[int | None, int | None]) -> Producers:
        kinds = zip((PRODUCERS, AMENDMENT), named, strict=True)
        heads = {kind: position for kind, position in kinds if position is not None}
        await (gatherer := Gatherer(self.site, self.view.checkpoint)).producers(heads)
        return await producers_at(self.view, gatherer.evidence(), heads, self._verify)

    async def all_of(self, kind: str) -> AsyncGenerator[Notice, None]:
        """Every notice of a kind, newest first."""
        heads = self.view.heads
        while kind in heads:
            await (gatherer := Gatherer(self.site, self.view.checkpoint)).entry(heads[kind])
            notice = await notice_at(self.view, gatherer.entries, heads[kind], kind, self._verify)
            yield notice
            heads = notice.heads

    async def takedowns(self) -> dict[str, Notice]:
        """The first notice, without its bytes, of each capsule that was taken down."""
        return await self._takedowns(None)

    async def _read_takedowns(self, _: None) -> dict[str, Notice]:
        found: dict[str, Notice] = {}
        count = 0
        async for notice in self.all_of(WITHHELD):
            if (count := count + 1) > MAX_TAKEDOWNS:
                raise Unproven(f"the log has more than {MAX_TAKEDOWNS:,} takedowns", "too_large")
            if isinstance(notice.body, Takedown):
                # Its bytes have been checked, and would take three times the room of its reason.
                bare = notice._replace(data=b"", heads={}, signature=_CHECKED)
                found[notice.body.capsule_id] = bare
        return found


def _line_at(lines: list[bytes] | Problem, position: int) -> bytes | Problem:
    try:
        return lines if isinstance(lines, Problem) else record_at(lines, position)
    except Problem as problem:
        return problem
