"""The one scan: every entry of a log from some point on, checked, in log order.

An audit, a mirror, a rebuild, a query and the comparison of a store all read a log through here.
"""

from collections import Counter
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from ..concurrency import ahead
from ..concurrency import start as begin
from ..log.entry import CHECKS, Entry, Withheld, examine, settle
from ..log.notice import Notice, parse_notice
from ..log.records import MAX_RECORDS_BYTES, USUAL_RECORDS_BYTES
from ..log.signed_entry import Heads
from ..log.site import Site, record_at
from ..log.statement import parse_statement
from ..ports import Progress, Verify
from ..problems import Contradiction, Malformed, Problem, TooLarge, Unproven
from ..scitt import cose
from ..text import counted
from ..tlog.merkle import Frontier, fold, leaf_hash
from ..tlog.note import VerifierKey
from ..tlog.tiles import WIDTH, bundles_between
from ..tlog.tree import Tree
from .logged import receipt_size
from .notices import Notices, check_place, open_notices
from .report import NOBODY_SIGNED
from .standing import explain_withheld, prefer_own_keys
from .view import View

SCAN_CHECKS = ("tiles", *CHECKS)
_AHEAD = 4
_GIVE_UP_AFTER = 8  # bundles in a row that cannot be read; a checkpoint may claim 2^64 entries


class Fault(NamedTuple):
    """A problem, with the check that met it and the entry that has it."""

    check: str
    problem: Problem
    where: str


@dataclass
class CheckedEntries:
    """One entry bundle, after every check of its tiles, entries, records and signatures."""

    number: int
    raw: list[bytes] = field(default_factory=list)
    """Every entry, authenticated by the checkpoint."""
    entries: list[Entry] = field(default_factory=list)
    """Those that register a capsule."""
    malformed: list[tuple[int, Malformed]] = field(default_factory=list)
    """Those that say they do, and do not."""
    notices: list[Notice] = field(default_factory=list)
    """The notices that hold."""
    misnamed: list[tuple[int, Problem]] = field(default_factory=list)
    """Those that do not, and the entries that misname the notices before them."""
    not_understood: list[int] = field(default_factory=list)
    """The positions of those of another kind."""
    unread: Problem | None = None
    """Why the entries themselves could not be had."""

    @property
    def end(self) -> int:
        """The position after the last entry that was read."""
        return self.number * WIDTH + len(self.raw)

    def faults(self) -> Iterator[Fault]:
        """All that stands between these entries and `verified`, but for those not understood."""
        if self.unread:
            yield Fault("tiles", self.unread, "")
        for position, error in self.malformed:
            yield Fault("statement", error, f"entry {position:,}")
        for position, problem in self.misnamed:
            yield Fault("notices", problem, f"entry {position:,}")
        for entry in self.entries:
            for check, problem in entry.problems:
                yield Fault(check, problem, f"entry {entry.position:,}")

    def defects(self) -> list[Fault]:
        """What makes these entries unfit to copy or to build on. A withheld text does not."""
        return [fault for fault in self.faults() if not isinstance(fault.problem, Withheld)]


async def scan(
    site: Site,
    key: VerifierKey,
    verify: Verify,
    start: int = 0,
    end: int | None = None,
    also: Sequence[int] = (),
) -> AsyncGenerator[CheckedEntries, None]:
    """Each entry bundle with an entry from `start` up to `end`, or else up to the checkpoint.

    The bundles numbered in `also`, which a reader has reason to see again, come first.
    Several usual bundles are under way at once. One with large records is read alone, in its turn.
    """
    try:
        notices = await open_notices(site, key, verify)
    except Problem as problem:
        yield CheckedEntries(start // WIDTH, unread=problem)
        return
    async for checked in scan_under(site, notices, verify, start, end, also):
        yield checked


async def scan_under(
    site: Site,
    notices: Notices,
    verify: Verify,
    start: int,
    end: int | None = None,
    also: Sequence[int] = (),
) -> AsyncGenerator[CheckedEntries, None]:
    """`scan`, for a caller who has opened the log's notices already."""
    tree = await site.tree()

    async def read(number: int, limit: int) -> CheckedEntries | int:
        """Just the number, if the records are over a limit that can still be raised."""
        # Another kind of log has no records, so it is not asked for them on the off chance.
        records = None if notices.foreign else begin(site.read_records(number, limit))
        try:
            checked = CheckedEntries(number, await tree.bundle(number))
            lines: list[bytes] | Problem = []
            try:
                if records or any(data.startswith(cose.TAG) for data in checked.raw):
                    lines = await (records or site.read_records(number, limit))
            except Problem as problem:
                if isinstance(problem, TooLarge) and limit < MAX_RECORDS_BYTES:
                    return number
                lines = problem
            await _examine(checked, tree, lines, notices)
        except Problem as problem:
            return CheckedEntries(number, unread=problem)
        await settle(checked.entries, verify)
        await notices.judge(checked.entries)
        return checked

    numbers = bundles_between(start, tree.size if end is None else min(end, tree.size))
    earlier = (number for number in also if number not in numbers)
    reads = (read(number, USUAL_RECORDS_BYTES) for number in chain(earlier, numbers))
    unread_in_a_row = 0
    async for checked in ahead(reads, _AHEAD):
        while isinstance(checked, int):
            checked = await read(checked, MAX_RECORDS_BYTES)
        yield checked
        unread_in_a_row = unread_in_a_row + 1 if checked.unread else 0
        if unread_in_a_row == _GIVE_UP_AFTER:
            return


async def _examine(
    checked: CheckedEntries, tree: Tree, lines: list[bytes] | Problem, notices: Notices
) -> None:
    start = checked.number * WIDTH
    frontier = Frontier(start, await tree.peaks(0, start))
    heads: Heads | None = {}
    if notices.heads or not notices.opened:
        try:
            heads = await notices.heads_at(start)
        except Problem:  # Whoever reads the bundle before this one hears of it.
            heads = None
    for position, data in enumerate(checked.raw, start):
        path = frontier.append(leaf_hash(data))
        try:
            statement = parse_statement(data)
        except Malformed as error:
            checked.malformed.append((position, error))
            continue
        if statement is None:
            heads = await _take_notice(checked, position, fold(path[::-1]), heads, notices)
            continue
        heads = _check_heads(checked, position, statement.heads, heads)
        try:
            line = lines if isinstance(lines, Problem) else record_at(lines, position)
        except Problem as problem:
            line = problem
        entry = examine(position, data, statement, line, notices.succession)
        checked.entries.append(entry)

        # Our receipts are for the tree that ends with their entry, and then the true path gives
        # the true root. Any other receipt's root is looked up in the tiles.
        if entry.receipt and entry.receipt.inclusion != (position + 1, position, path):
            try:
                if await tree.root_at(receipt_size(entry, tree.size)) != entry.receipt.root:
                    raise Contradiction("the receipt's root is not in the log's history")
            except Problem as problem:
                entry.problems.append(("receipt", problem))


async def _take_notice(
    checked: CheckedEntries, position: int, root: bytes, heads: Heads | None, notices: Notices
) -> Heads | None:
    """`root` and `heads` are those before this entry. Returns the heads after it, if known."""
    try:
        notice = parse_notice(checked.raw[position % WIDTH])
        if notice is None:
            checked.not_understood.append(position)
            return heads
        check_place(notice, position, root)
        await notices.check_signed(notice)
        notices.check_reached(notice.heads_after, position + 1)
    except Problem as problem:
        checked.misnamed.append((position, problem))
        return None
    _check_heads(checked, position, notice.heads, heads)
    checked.notices.append(notice)
    return notice.heads_after


def _check_heads(checked: CheckedEntries, position: int, named: Heads, true: Heads | None) -> Heads:
    if true is not None and named != true:
        checked.misnamed.append((position, Contradiction("it misnames the notices before it")))
    return named if true is None else true


async def scan_view(
    view: View, site: Site, task: str, progress: Progress, start: int = 0, also: Sequence[int] = ()
) -> AsyncGenerator[CheckedEntries, None]:
    """A scan for a verdict: `SCAN_CHECKS` pass only if every entry is understood and sound."""
    report, size, whole = view.report, view.checkpoint.size, True
    signed: Counter[bool] = Counter()
    progress(task, start, size)
    async for checked in scan_under(site, view.notices, view.verify, start, None, also):
        for entry in checked.entries:
            signed[bool(entry.statement.envelope_digests)] += 1
            prefer_own_keys(view, entry)
            if entry.withheld and view.notices.heads:
                with report.checking("notices"):
                    takedowns = await view.notices.takedowns()
                    explain_withheld(view, entry, takedowns.get(entry.statement.capsule_id))
        for fault in checked.faults():
            report.problem(*fault)
        for position in checked.not_understood:
            strange = Unproven("it is in the tree, but is not understood; is this verifier old?")
            report.problem("statement", strange, f"entry {position:,}")
        whole &= not checked.unread
        yield checked
        progress(task, max(start, checked.end), size)
    for name in SCAN_CHECKS if whole else ():
        report.ran(name)
    if whole and signed[False]:
        report.ran(
            "envelopes", f"{counted(signed[False], 'entry has', 'entries have')} no signature"
        )
        report.owe("envelopes").heading = "" if signed[True] or start else NOBODY_SIGNED
    if whole and view.notices.producers:
        report.ran("registered")
