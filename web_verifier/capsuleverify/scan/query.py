"""A query: the trails of a whole log, from entries that were all checked, and never from the index.

What one run has checked stays checked, so the next reads only what was added, once it has proved
that the log still extends the checkpoint of the last.
"""

import json
from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from typing import NamedTuple, Self

from ..gather.files import read_checkpoint
from ..gather.site import Site
from ..kernel.entry import Entry, problems_for
from ..kernel.question import Question
from ..kernel.report import Checklist, Report
from ..kernel.trust import TrustState
from ..kernel.view import check_current
from ..log.notice import Notice, Takedown
from ..log.permalink import page_path, permalink
from ..log.records import parse_record
from ..problems import Problem, Unproven
from ..tlog.checkpoint import Checkpoint
from ..tlog.tiles import WIDTH
from ..trails.fold import Filed, Fold, MemoryStore, TrailStore, member_from_json, member_to_json
from ..trails.trail import ABSENT, EVERY_TRAIL, Filter, Member, Trail
from .filing import Filer, Filing, Sorter
from .judging import SCAN_CHECKS, Scan, Sifted
from .picks import Picks, picks_of
from .producers import Registry
from .texts import MAX_LISTED

_LAYOUT = 4
"""Raise it when a check, the fold or a stored member changes, so that all is read again."""
_UNFINISHED = "unfinished"
"""It is no digest, so what is kept midway through some texts is read again."""


@dataclass
class Coverage:
    """Which entries a store's members come from, and under what trust they were checked."""

    checkpoint: str = ""
    binding: str = ""
    read: int = 0
    """Every entry before this one was read, or is in a gap."""
    gaps: list[int] = field(default_factory=list)
    """The entry bundles that had any problem. Each run reads them again, and says so again."""
    texts: str = ""
    """A digest of the reader's texts that those entries were checked with."""
    sources: list[str] = field(default_factory=list)
    """What was picked from each capsule. A question that needs more has all read again."""


class TakenDown(NamedTuple):
    """A takedown notice. Its time and reason are the operator's word."""

    capsule_id: str
    entry: int
    time: int
    reason: str


@dataclass(frozen=True)
class Takedowns:
    """How many capsules the log has taken down, and the first `MAX_LISTED` notices."""

    taken_down: int
    takedowns: list[TakenDown]


class Trails:
    """The trails of one log. `update` reads the log, and `matching` then answers questions."""

    def __init__(self, store: TrailStore | None = None, coverage: Coverage | None = None) -> None:
        self.fold, self.coverage = Fold(store), coverage or Coverage()
        self._scan: Scan | None = None
        self._fragment = ""
        self._taken_down: Collection[str] = ()

    async def update(
        self,
        site: Site,
        question: Question,
        wanted: Filter = EVERY_TRAIL,
        sources: Collection[str] = (),
    ) -> Report:
        """Check the entries that are not yet covered. Progress follows each entry bundle.

        A withheld capsule spoils the verdict only if the trails that are `wanted` might have it.
        `sources` says what `picked` must give.
        """
        earlier, self._scan = self._earlier(), None
        question = question.knowing(TrustState((earlier,) if earlier else ()))
        checks = Checklist(*SCAN_CHECKS, "chain", question=question)
        scan = await Scan.start(site, question, checks)
        if scan is None or not await self._continue_in(scan, earlier):
            return checks.close()
        if scan.view.producers:
            checks.learn(Registry.of(scan.view.producers))
        self._scan, coverage, filer = scan, self.coverage, Filer(scan, self.fold)
        keyed = permalink("", "", str(scan.view.key))  # Spelt once, since every row has a link.
        self._fragment = keyed[keyed.index("#") :] if question.trust.policy else ""
        await self._meet_takedowns(scan)
        if (coverage.read or coverage.texts) and not scan.tally.resume(
            self._logged, coverage.texts
        ):
            if coverage.texts:  # What was read from them must not outlive the reader's texts.
                self.fold.settle()
                self.fold.store.clear()
                coverage.texts, coverage.gaps = "", []
            coverage.read = 0
        if not set(sources) <= set(coverage.sources):
            coverage.sources, coverage.read = sorted({*sources, *coverage.sources}), 0
        if question.texts is not None:
            coverage.texts = _UNFINISHED
        gaps, scan.set_aside, scan.needs_texts = coverage.gaps, [], True
        summarise = partial(_summarise, filer.sorter, coverage.sources)
        async for judged in scan.judged("Reading", summarise, coverage.read, sorted(gaps)):
            filing, picks = judged.summary
            settled = await filer.take(filing) and judged.is_sound
            self.fold.store.pick(picks)
            if judged.number in gaps:
                gaps.remove(judged.number)
            if not settled:
                gaps.append(judged.number)
            coverage.read = max(coverage.read, judged.end)
        filer.finish()
        coverage.texts = scan.tally.digest()
        # Any filter but one on ids might match a text that was not read.
        asked = self.fold.trails(wanted) if wanted.capsule and scan.set_aside else ()
        ids = self._joined_to(asked, [one.capsule_id for one in scan.set_aside])
        scan.own_up(lambda one: not (wanted.capsule and one.linked) or one.capsule_id in ids)
        for trail in self.fold.store.cut_short():
            many = Unproven("it has too many capsules to fold", "too_many_members")
            checks.problem("chain", many, f"trail {trail}")
        await scan.finish()
        return checks.close()

    async def _meet_takedowns(self, scan: Scan) -> None:
        self._taken_down = ()
        with scan.checks.checking("notices") if scan.view.heads else nullcontext():
            notices = await scan.takedowns()
            listed = [
                TakenDown(capsule_id, notice.position, notice.time, notice.body.reason)
                for capsule_id, notice in notices.items()
                if isinstance(notice.body, Takedown)
            ]
            listed.sort(key=lambda one: one.entry)
            scan.checks.learn(Takedowns(len(listed), listed[:MAX_LISTED]))
            self._taken_down = notices.keys()
        self.forget_taken_down()

    def forget_taken_down(self) -> None:
        """Drop the text of each capsule that has a takedown notice, and owe its entries again.

        Call it before the store is kept, since a host may serve a text for a while after that.
        """
        bundles = {entry // WIDTH for entry in self.fold.drop_texts(self._taken_down)}
        self.coverage.gaps += sorted(bundles.difference(self.coverage.gaps))

    def _logged(self, capsule_ids: list[str]) -> set[str]:
        found = self.fold.store.find(capsule_ids)
        return {name for name, filed in found.items() if filed.member.entry != ABSENT}

    def _joined_to(self, trails: Iterable[Trail], capsule_ids: list[str]) -> set[str]:
        """Those of the capsules that answering links join to one of these trails that's unknown."""
        find = self.fold.store.find
        roots = [trail.root.capsule_id for trail in trails if trail.state == "unknown"]
        groups = {filed.group for filed in find(roots).values()}
        return {name for name, filed in find(capsule_ids).items() if filed.group in groups}

    def _earlier(self) -> Checkpoint | None:
        with suppress(Problem):
            return read_checkpoint(self.coverage.checkpoint)
        return None

    async def _continue_in(self, scan: Scan, earlier: Checkpoint | None) -> bool:
        """Whether the store can follow the log: the two are of one history, or it is emptied."""
        view, trust, checks = scan.view, scan.question.trust, scan.checks
        if not view.notices_read:  # What is read now could not be judged, and must not be kept.
            return False
        if earlier and earlier in view.joined:
            if earlier.size > view.checkpoint.size:
                return check_current(view, 0, checks)
            try:
                await scan.check_none_dropped(earlier.size)
            except Problem as problem:
                checks.problem("notices", problem)
                return False
        elif earlier in checks.state.checkpoints:  # It is this log's, and is not joined.
            return False
        elif self.coverage.checkpoint:
            checks.warn("What was kept is not signed by this key, so all is read afresh.")
        # A key that is declared compromised casts doubt on entries that were sound when read,
        # and from then on any change to the list may take away the key that vouched for one.
        listed = view.producers.listed.values()
        doubt = any(one.standing == "compromised" for one in listed)
        scopes = [(one.key.hex(), one.standing, one.agents, one.operators) for one in listed]
        disowned = sorted(scopes) if doubt else []
        own = sorted(key.hex() for key in trust.producers)
        terms = [_LAYOUT, str(view.succession.first), own, trust.accept_withheld, disowned]
        binding = sha256(json.dumps(terms).encode()).hexdigest()
        if earlier not in view.joined or binding != self.coverage.binding:
            self.fold.settle()
            self.fold.store.clear()
            self.coverage = Coverage(binding=binding)
        self.coverage.checkpoint = str(view.checkpoint)
        return True

    @property
    def usable(self) -> bool:
        """Whether the store is of the history that the log now shows, and nothing has failed."""
        return self._scan is not None and not self._scan.checks.failed

    @property
    def names(self) -> dict[str, str]:
        """The names that the log gives its producers, by their keys in hex."""
        return Registry.of(self._scan.view.producers).names if self._scan else {}

    async def takedowns(self) -> Mapping[str, Notice]:
        """The log's takedown notices, by capsule id. `update` reports any that cannot be read."""
        with suppress(Problem):
            if self._scan:
                return await self._scan.takedowns()
        return {}

    def matching(self, wanted: Filter = EVERY_TRAIL, *, changed: bool = False) -> Iterator[Trail]:
        """The trails so far. With `changed`, those that differ from what the store first held."""
        return self.fold.trails(wanted, changed=changed) if self.usable else iter(())

    @property
    def private(self) -> bool:
        """Whether the log publishes no text."""
        return bool(self._scan and self._scan.view.last and self._scan.view.last.private)

    @property
    def last_logged(self) -> int | None:
        """The log's word for when it made its last entry."""
        return self._scan.view.last.time if self._scan and self._scan.view.last else None

    def picked(self, member: Member) -> Picks:
        """What the `sources` took from a member. It is empty if the text was not read."""
        for entry in (member.entry, *member.further) if member.outline else ():
            if picks := self.fold.store.picked(entry):
                return picks
        return {}

    def link(self, home: str, capsule_id: str) -> str:
        """A permalink. It carries the log's key only if that came from the reader."""
        return f"{home.rstrip('/')}/{page_path(capsule_id)}{self._fragment}"

    async def ledger(self, trails: Iterable[Trail], checks: Checklist) -> AsyncGenerator[str, None]:
        """The trails' capsules in log order, a JSON line for each envelope.

        Their records are read and checked again. What is now amiss goes to `checks`.
        """
        wanted: defaultdict[int, int] = defaultdict(int)  # A bit for each entry of a bundle.
        for member in (member for trail in trails for member in trail.members if member.outline):
            for position in (member.entry, *member.further):
                wanted[position // WIDTH] |= 1 << position % WIDTH
        if (scan := self._scan) is None:
            return
        async for checked in scan.bundles(end=0, also=sorted(wanted)):
            for defect in checked.faults if checked.unread else ():
                checks.problem(*defect)
            for entry in checked.entries:
                if wanted[checked.number] >> entry.position % WIDTH & 1:
                    problems = problems_for(entry, None, scan.view, scan.question.trust, checks)
                    for check, problem in problems:
                        checks.problem(check, problem, f"entry {entry.position:,}")
                    # The scan has named each entry that has no text, which a cache may outlive.
                    for line in () if problems or entry.left_out else _ledger_lines(entry):
                        yield line

    def save(self) -> str:
        """For `restore`, if the store is in memory. It may be called between any two bundles."""
        assert isinstance(self.fold.store, MemoryStore)
        self.fold.settle()
        filed = [(group, member_to_json(one)) for group, one in self.fold.store.filed.values()]
        text = json.dumps([vars(self.coverage), filed, list(self.fold.store.picks.items())])
        return _seal(text) + text

    @classmethod
    def restore(cls, saved: str | None) -> Self:
        """What `save` gave, in memory. Anything else, such as a damaged copy, is as nothing."""
        digest, text = (saved or "")[:64], (saved or "")[64:]
        if digest != _seal(text):
            return cls()
        coverage, filed, picks = json.loads(text)
        members = (Filed(trail, member_from_json(member)) for trail, member in filed)
        store = MemoryStore(members)
        store.pick(dict(picks))
        return cls(store, Coverage(**coverage))


def _summarise(
    sorter: Sorter, sources: Collection[str], sifted: Sifted
) -> tuple[Filing, dict[int, Picks]]:
    entries = sifted.checked.entries if sources else ()
    read = (one for one in entries if one.outline and one.position not in sifted.spoilt)
    return sorter(sifted), {one.position: picks_of(one, sources) for one in read}


def _seal(text: str) -> str:
    return sha256(f"{_LAYOUT} {text}".encode(errors="replace")).hexdigest()


def _ledger_lines(entry: Entry) -> Iterator[str]:
    capsule, envelopes, *_ = parse_record(entry.line or b"")
    signed = [
        capsule | {"signature": envelope.hex(), "key_id": key.hex()}
        for envelope, key in zip(envelopes, entry.signers, strict=True)
    ]
    return (json.dumps(row, separators=(",", ":")) + "\n" for row in signed or [capsule])
