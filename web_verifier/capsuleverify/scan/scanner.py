"""The one scan: every entry of a log from some point on, checked, in log order.

An audit, a mirror, a rebuild, a query and the comparison of a store all read a log through a
`Scanner`. Those that end in a reader's verdict do so through a `Scan`.
"""

from collections import Counter
from collections.abc import AsyncGenerator, Callable, Container, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, Self

from ..capsule.texts import FindTexts, no_texts
from ..concurrency import Memo, ahead
from ..concurrency import start as begin
from ..gather.live import Gatherer, attempt, gather_head, gather_vouchers
from ..gather.site import Site
from ..kernel.entry import (
    CHECKS,
    MIXED_PRIVACY,
    NO_TEXT,
    Entry,
    Problems,
    Unchecked,
    check_entries,
    problems_for,
    receipt_size,
)
from ..kernel.question import Question
from ..kernel.report import Checklist
from ..kernel.view import (
    View,
    check_current,
    check_place,
    check_reached,
    check_signed_notice,
    last_understood,
    notice_at,
    open_view,
    producers_at,
    read_notices,
)
from ..kernel.vouchers import check_vouchers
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
from ..log.records import MAX_RECORDS_BYTES, USUAL_RECORDS_BYTES, record_at
from ..log.succession import authenticate
from ..ports import Signature, Verify
from ..problems import Contradiction, Malformed, Problem, TooLarge, Unproven
from ..scitt import cose
from ..text import counted
from ..tlog.merkle import Frontier, fold, leaf_hash
from ..tlog.note import VerifierKey
from ..tlog.tiles import WIDTH, bundles_between
from .texts import TextFacts, TextTally

SCAN_CHECKS = ("key", "checkpoint", "tiles", *CHECKS)
MAX_TAKEDOWNS = 100_000

_AHEAD = 4
_GIVE_UP_AFTER = 8  # bundles in a row that cannot be read; a checkpoint may claim 2^64 entries
_LISTED_PRODUCERS = 20_000
_ASK_FOR_THE_LEDGER = "the log is private, so ask its operator for the ledger, and give that too"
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


class Scanner:
    """Reads a log as of one view."""

    def __init__(
        self, site: Site, view: View, verify: Verify, texts_of: FindTexts = no_texts
    ) -> None:
        self.site, self.view, self._verify = site, view, verify
        self._texts_of = texts_of
        self._lists = Memo(self._read_list, _LISTED_PRODUCERS, lambda one: len(one.listed))
        self._takedowns = Memo(self._read_takedowns, 1)

    @classmethod
    async def open(cls, site: Site, key: VerifierKey, verify: Verify) -> Self:
        """For a log's own keeper, who has or had this key. Raises a `Problem`."""
        checkpoint = await site.checkpoint()
        view = View(checkpoint, await authenticate(checkpoint, [key], verify))
        await (gatherer := Gatherer(site, checkpoint)).notices()
        return cls(site, await read_notices(view, gatherer.evidence(), verify), verify)

    async def bundles(
        self, start: int = 0, end: int | None = None, also: Sequence[int] = ()
    ) -> AsyncGenerator[CheckedEntries, None]:
        """Each entry bundle with an entry from `start` up to `end`, or else up to the checkpoint.

        The bundles numbered in `also`, which a reader has reason to see again, come first. Several
        usual bundles are under way at once. One with large records is read alone, in its turn.
        """
        size = self.view.checkpoint.size
        numbers = bundles_between(start, size if end is None else min(end, size))
        earlier = (number for number in also if number not in numbers)
        reads = (self._read(number, USUAL_RECORDS_BYTES) for number in chain(earlier, numbers))
        unread_in_a_row = 0
        async for checked in ahead(reads, _AHEAD):
            while isinstance(checked, int):
                checked = await self._read(checked, MAX_RECORDS_BYTES)
            yield checked
            unread_in_a_row = unread_in_a_row + 1 if checked.unread else 0
            if unread_in_a_row == _GIVE_UP_AFTER:
                return

    async def entry(self, position: int) -> Entry | None:
        """One entry by itself, if it is a capsule's. Raises a `Problem` if it cannot be had."""
        number = position // WIDTH
        lines = self.site.records(number)
        raw = await (await self.site.tree()).bundle(number)
        checked = await self._check(number, raw, await attempt(lines), only=[position])
        return next(iter(checked.entries), None)

    async def _read(self, number: int, limit: int) -> CheckedEntries | int:
        """Just the number, if the records are over a limit that can still be raised."""
        # Another kind of log has no records, so it is not asked for them on the off chance.
        foreign = self.view.notices_read and self.view.last is None
        records = None if foreign else begin(self.site.read_records(number, limit))
        try:
            raw = await (await self.site.tree()).bundle(number)
            lines: list[bytes] | Problem = []
            if records or any(data.startswith(cose.TAG) for data in raw):
                lines = await attempt(records or self.site.read_records(number, limit))
            if isinstance(lines, TooLarge) and limit < MAX_RECORDS_BYTES:
                return number
            return await self._check(number, raw, lines)
        except Problem as problem:
            return CheckedEntries(number, faults=[Defect("tiles", problem, "")])

    async def _check(
        self,
        number: int,
        raw: list[bytes],
        lines: list[bytes] | Problem,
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

        entries = await check_entries(batch, view, self._verify, self._texts_of)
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
        return CheckedEntries(number, raw, entries, notices, strange, faults)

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


class Judged(NamedTuple):
    """An entry bundle, and what keeps each of its entries from `verified` for one reader."""

    checked: CheckedEntries
    problems: Mapping[int, Problems]
    """By position. An entry that has none is left out."""

    @property
    def is_sound(self) -> bool:
        """Whether nothing in it needs to be read again."""
        return not (self.problems or self.checked.faults or self.checked.not_understood)


class Withheld(NamedTuple):
    """An entry whose text is withheld."""

    capsule_id: str
    position: int
    linked: bool
    """Whether it names its links, so that its place in chains and trails is known."""
    problem: Problem


class Scan(Scanner):
    """A scan for a verdict: `SCAN_CHECKS` pass only if every entry is understood and sound."""

    def __init__(self, site: Site, view: View, question: Question, checks: Checklist) -> None:
        self.tally = TextTally(question)
        super().__init__(site, view, question.verify, self.tally.find)
        self.needs_texts = question.texts is not None
        """Whether an entry of a private log that has no text keeps the verdict from `verified`."""
        self.question, self.checks = question, checks
        self.whole = True
        """Whether every bundle so far could be had."""
        self.set_aside: list[Withheld] | None = None
        """If it is a list, withheld entries go there, and count only as `own_up` says."""

    @classmethod
    async def start(cls, site: Site, question: Question, checks: Checklist) -> Self | None:
        """None if there is no signed checkpoint to go on from. The checks then say why."""
        view = await open_view(await gather_head(site, question.trust), question, checks)
        return cls(site, view, question, checks) if view else None

    async def judged(
        self, task: str, start: int = 0, also: Sequence[int] = ()
    ) -> AsyncGenerator[Judged, None]:
        """As `bundles`, with every problem recorded. Progress is shown under the name `task`."""
        checks, size = self.checks, self.view.checkpoint.size
        signed: Counter[bool] = Counter()
        self.question.progress(task, start, size)
        async for checked in self.bundles(start, None, also):
            self.whole &= not checked.unread
            signed.update(bool(entry.statement.envelope_digests) for entry in checked.entries)
            yield await self.judge(checked)
            self.question.progress(task, max(start, checked.end), size)
        self._account_for_texts()
        if not self.whole:
            return
        for name in ("tiles", *CHECKS, *(["registered"] if self.view.producers else [])):
            checks.ran(name)
        if signed[False]:
            note = f"{counted(signed[False], 'entry has', 'entries have')} no signature"
            checks.ran("envelopes", note, "" if signed[True] or start else "unsigned")
        if self.view.last and self.view.last.private:
            self._say_what_was_not_seen()

    def _account_for_texts(self) -> None:
        self.tally.finish(self.checks, whole=self.whole)
        if self.question.texts is not None or (self.view.last and self.view.last.private):
            self.checks.learn(TextFacts(self.tally.counts))

    def _say_what_was_not_seen(self) -> None:
        """No check of a text may show as passed because there was none to fail it."""
        checks, unseen = self.checks, self.tally.counts.without_text
        if not self.tally.any_read:
            checks.waive("id", "class1")
        if not self.needs_texts:
            entries = counted(unseen, "entry", "entries")
            note = f"the log is private, so the text of {entries} was not seen" if unseen else ""
            checks.ran("record", note, "no_texts")
        if unseen and self.view.producers:
            checks.ran("registered", "with no text, agents, operators and fields were not checked")

    async def judge(self, checked: CheckedEntries) -> Judged:
        """Record the problems of one bundle."""
        checks, trust, found = self.checks, self.question.trust, {}
        for defect in checked.faults:
            checks.problem(*defect)
        for entry in checked.entries:
            self.tally.take(entry)
            lacks = entry.left_out and self.needs_texts
            if entry.problems or entry.withheld or entry.objection or trust.producers or lacks:
                takedown = await self.takedown_of(entry)
                problems = [*problems_for(entry, takedown, self.view, trust, checks)]
                problems += [("record", self._no_text(entry))] if lacks else []
                if problems:
                    found[entry.position] = problems
                for check, problem in problems:
                    if problem.code == "withheld" and self.set_aside is not None:
                        linked = entry.links is not None
                        name = entry.statement.capsule_id
                        self.set_aside.append(Withheld(name, entry.position, linked, problem))
                    else:
                        checks.problem(check, problem, f"entry {entry.position:,}")
        for position in checked.not_understood:
            strange = "it is in the tree, but is not understood; is this verifier old?"
            checks.problem("statement", Unproven(strange, "unsupported"), f"entry {position:,}")
        return Judged(checked, found)

    def _no_text(self, entry: Entry) -> Unproven:
        if self.question.texts is None:
            return Unproven(_ASK_FOR_THE_LEDGER, NO_TEXT)
        return Unproven(f"your texts lack the capsule {entry.statement.capsule_id}", NO_TEXT)

    def own_up(self, matters: Callable[[Withheld], bool]) -> None:
        """Record those of the entries that were set aside which the answer might depend on."""
        for one in filter(matters, self.set_aside or ()):
            self.checks.problem("record", one.problem, f"entry {one.position:,}")

    async def takedown_of(self, entry: Entry) -> Notice | None:
        """The notice that says why an entry's text is withheld, if there is one."""
        if entry.withheld and self.view.heads:
            with self.checks.checking("notices"):
                return (await self.takedowns()).get(entry.statement.capsule_id)
        return None

    async def finish(self, needed: int | None = None) -> None:
        """The reader's vouchers have seen the first `needed` entries, and none has seen more."""
        evidence = await gather_vouchers(self.site, self.question.trust)
        needed = self.view.checkpoint.size if needed is None else needed
        vouched = await check_vouchers(self.view, evidence, self.question, self.checks, needed)
        check_current(self.view, vouched.largest, self.checks)
