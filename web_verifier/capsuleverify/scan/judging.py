"""A scan for a reader's verdict: each bundle's problems are recorded, and its summary passed on."""

from collections import Counter
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

from ..capsule.texts import no_texts
from ..gather.live import gather_head, gather_vouchers
from ..gather.site import Site
from ..kernel.entry import CHECKS, NO_TEXT, Entry, Problems, problems_for
from ..kernel.question import Question
from ..kernel.report import Checklist
from ..kernel.trust import Trust
from ..kernel.view import View, check_current, open_view
from ..kernel.vouchers import check_vouchers
from ..log.notice import Notice
from ..problems import Problem, Unproven
from ..text import counted
from .reading import CheckedEntries, Defect
from .scanner import Scanner
from .texts import TextFacts, TextTally

T = TypeVar("T")

SCAN_CHECKS = ("key", "checkpoint", "tiles", *CHECKS)

_ASK_FOR_THE_LEDGER = "the log is private, so ask its operator for the ledger, and give that too"


class Sifted(NamedTuple):
    """A checked bundle, as one reader sees it in the process that checked it."""

    checked: CheckedEntries
    spoilt: frozenset[int]
    """The positions of the entries that have a problem, other than the want of their text."""
    view: View
    trust: Trust


@dataclass
class Judged(Generic[T]):
    """All that a verdict needs of one bundle. An entry that raises no question is only counted."""

    number: int
    end: int
    """The position after the last entry that was read."""
    unread: bool
    faults: Sequence[Defect]
    not_understood: Sequence[int]
    doubtful: Sequence[Entry]
    """The entries that may have a problem or deserve a warning, without the host's records."""
    signed: Counter[bool]
    """How many entries have a producer's signature, and how many have none."""
    texts: Sequence[int]
    """The numbers of those of the reader's texts that were judged."""
    any_text: bool
    """Whether any entry has its text, from the log or from the reader."""
    without_text: Sequence[tuple[str, int]]
    """The ids and positions of the entries that have none."""
    summary: T
    """What the scan's caller asked for."""
    is_sound: bool = False
    """Whether nothing in it needs to be read again. It is set once its problems are recorded."""


@dataclass(frozen=True)
class _Sieve(Generic[T]):
    """The map of a scan for a verdict."""

    trust: Trust
    needs_texts: bool
    summarise: Callable[[Sifted], T]

    def __call__(self, checked: CheckedEntries, view: View) -> Judged[T]:
        entries, doubtful, spoilt = checked.entries, [], set()
        unheard = Checklist()  # The fold judges the doubtful again, and gives their warnings.
        for entry in entries:
            if (
                entry.problems
                or entry.withheld
                or entry.objection
                or (entry.left_out and self.needs_texts)
                or (self.trust.producers and view.producers.compromised(entry.signers))
            ):
                # A host may make every record huge. A reader's own text is kept for evidence.
                doubtful.append(entry if entry.supplied else entry._replace(line=None))
                problems = problems_for(entry, None, view, self.trust, unheard)
                if any(problem.code != "withheld" for _, problem in problems):
                    spoilt.add(entry.position)
        bare = (entry for entry in entries if entry.left_out or entry.withheld)
        return Judged(
            number=checked.number,
            end=checked.end,
            unread=checked.unread,
            faults=checked.faults,
            not_understood=checked.not_understood,
            doubtful=doubtful,
            signed=Counter(bool(entry.statement.envelope_digests) for entry in entries),
            texts=checked.texts,
            any_text=any(entry.outline for entry in entries),
            without_text=[(entry.statement.capsule_id, entry.position) for entry in bare],
            summary=self.summarise(Sifted(checked, frozenset(spoilt), view, self.trust)),
        )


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
        has_texts = question.texts is not None or question.copies is not no_texts
        super().__init__(site, view, question.verify, self.tally.find if has_texts else no_texts)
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
        self,
        task: str,
        summarise: Callable[[Sifted], T],
        start: int = 0,
        also: Sequence[int] = (),
    ) -> AsyncGenerator[Judged[T], None]:
        """As `summaries`, with every problem recorded. Progress is shown under the name `task`."""
        checks, size = self.checks, self.view.checkpoint.size
        # Of all that the reader trusts, only their producers bear on single entries.
        sieve = _Sieve(Trust(producers=self.question.trust.producers), self.needs_texts, summarise)
        signed: Counter[bool] = Counter()
        self.question.progress(task, start, size)
        async for judged in self.summaries(sieve, start, None, also):
            self.whole &= not judged.unread
            signed.update(judged.signed)
            self.tally.take(judged.texts, judged.without_text, any_text=judged.any_text)
            judged.is_sound = await self._record(judged)
            yield judged
            self.question.progress(task, max(start, judged.end), size)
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

    async def _record(self, judged: Judged[T]) -> bool:
        """Record the problems of one bundle. Returns whether it has none."""
        checks, sound = self.checks, not (judged.faults or judged.not_understood)
        for defect in judged.faults:
            checks.problem(*defect)
        for entry in judged.doubtful:
            for check, problem in await self._problems_of(entry):
                sound = False
                if problem.code == "withheld" and self.set_aside is not None:
                    name, linked = entry.statement.capsule_id, entry.links is not None
                    self.set_aside.append(Withheld(name, entry.position, linked, problem))
                else:
                    checks.problem(check, problem, f"entry {entry.position:,}")
        for position in judged.not_understood:
            strange = "it is in the tree, but is not understood; is this verifier old?"
            checks.problem("statement", Unproven(strange, "unsupported"), f"entry {position:,}")
        return sound

    async def _problems_of(self, entry: Entry) -> Problems:
        takedown, trust = await self.takedown_of(entry), self.question.trust
        problems = problems_for(entry, takedown, self.view, trust, self.checks)
        lacks = entry.left_out and self.needs_texts
        return [*problems, ("record", self._no_text(entry))] if lacks else problems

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
