"""A query: the trails of a whole log, from entries that were all checked, and never from the index.

What one run has checked stays checked, so the next reads only what was added, once it has proved
that the log still extends the checkpoint of the last.
"""

import json
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Self

from ..log.entry import Entry
from ..log.permalink import page_path, permalink
from ..log.records import parse_record
from ..log.site import Site
from ..ports import Progress, Verify, quiet
from ..problems import Problem, Unproven
from ..tlog.checkpoint import Checkpoint
from ..tlog.tiles import WIDTH
from ..trails.fold import Filed, Fold, MemoryStore, TrailStore, member_from_json, member_to_json
from ..trails.trail import EVERY_TRAIL, Filter, Trail
from .evidence import read_checkpoint
from .gather import Gatherer
from .quorum import check_quorum
from .registry import Registry, names_in
from .report import Report
from .scan import SCAN_CHECKS, scan, scan_view
from .standing import prefer_own_keys
from .trust import Trust
from .view import View, open_view, owed_checks

_LAYOUT = 2
"""Raise it when a check, the fold or a stored member changes, so that all is read again."""


@dataclass
class Coverage:
    """Which entries a store's members come from, and under what trust they were checked."""

    checkpoint: str = ""
    binding: str = ""
    read: int = 0
    """Every entry before this one was read, or is in a gap."""
    gaps: list[int] = field(default_factory=list)
    """The entry bundles that had any problem. Each run reads them again, and says so again."""


class Trails:
    """The trails of one log. `update` reads the log, and `matching` then answers questions."""

    def __init__(self, store: TrailStore | None = None, coverage: Coverage | None = None) -> None:
        self.fold, self.coverage = Fold(store), coverage or Coverage()
        self._open: tuple[Site, View] | None = None
        self._fragment = ""

    async def update(
        self, site: Site, trust: Trust, verify: Verify, progress: Progress = quiet
    ) -> Report:
        """Check the entries that are not yet covered. `progress` follows each entry bundle."""
        report, self._open = Report(*owed_checks(trust, *SCAN_CHECKS, "chain")), None
        view = await open_view(site, trust, verify, report)
        if view is None or not await self._continue_in(view):
            return report
        if view.notices.producers:
            report.learn(Registry.of(view.notices.producers))
        self._open, coverage, gatherer = (site, view), self.coverage, Gatherer(view, self.fold)
        keyed = permalink("", "", str(view.key))  # Spelt once, since every row has a link.
        self._fragment = keyed[keyed.index("#") :] if trust.policy else ""
        gaps, start = coverage.gaps, coverage.read
        async for checked in scan_view(view, site, "Reading", progress, start, sorted(gaps)):
            settled = gatherer.take(checked)
            if checked.number in gaps:
                gaps.remove(checked.number)
            if not settled:
                gaps.append(checked.number)
            coverage.read = max(coverage.read, checked.end)
        gatherer.finish()
        for trail in self.fold.store.cut_short():
            report.problem("chain", Unproven("it has too many capsules to fold"), f"trail {trail}")
        await check_quorum(view, view.checkpoint.size)
        view.check_current()
        return report

    async def _continue_in(self, view: View) -> bool:
        """Hold the log to the last run's checkpoint. False if the two cannot be joined."""
        report, earlier = view.report, await self._earlier(view)
        if not view.notices.opened:  # What is read now could not be judged, and must not be kept.
            return False
        if earlier:
            with report.checking("history"):
                await view.check_history(earlier, "the last run's checkpoint cannot be used")
            if report.checks["history"].status != "passed":
                return False
            if earlier.size > view.checkpoint.size:
                return view.check_current()
            try:
                await view.notices.check_none_dropped(earlier.size)
            except Problem as problem:
                report.problem("notices", problem)
                return False
        # A key that is declared compromised casts doubt on entries that were sound when read,
        # and from then on any change to the list may take away the key that vouched for one.
        listed, trust = view.notices.producers.listed.values(), view.trust
        doubt = any(one.standing == "compromised" for one in listed)
        scopes = [(one.key.hex(), one.standing, one.agents, one.operators) for one in listed]
        disowned = sorted(scopes) if doubt else []
        own = sorted(key.hex() for key in trust.producers)
        terms = [_LAYOUT, str(view.notices.succession.first), own, trust.accept_withheld, disowned]
        binding = sha256(json.dumps(terms).encode()).hexdigest()
        if not earlier or binding != self.coverage.binding:
            self.fold.settle()
            self.fold.store.clear()
            self.coverage = Coverage(binding=binding)
        self.coverage.checkpoint = str(view.checkpoint)
        return True

    async def _earlier(self, view: View) -> Checkpoint | None:
        if not self.coverage.checkpoint:
            return None
        try:
            earlier = read_checkpoint(self.coverage.checkpoint)
            await view.recognise(earlier)
        except Problem:
            view.report.warn("What was kept is not signed by this key, so all is read afresh.")
            return None
        return earlier

    @property
    def usable(self) -> bool:
        """Whether the store is of the history that the log now shows, and nothing has failed."""
        return self._open is not None and self._open[1].report.verdict != "failed"

    @property
    def names(self) -> dict[str, str]:
        """The names that the log gives its producers, by their keys in hex."""
        return names_in(self._open[1].report) if self._open else {}

    def matching(self, wanted: Filter = EVERY_TRAIL, *, changed: bool = False) -> Iterator[Trail]:
        """The trails so far. With `changed`, those that differ from what the store first held."""
        return self.fold.trails(wanted, changed=changed) if self.usable else iter(())

    def link(self, home: str, capsule_id: str) -> str:
        """A permalink. It carries the log's key only if that came from the reader."""
        return f"{home.rstrip('/')}/{page_path(capsule_id)}{self._fragment}"

    async def ledger(self, trails: Iterable[Trail]) -> AsyncGenerator[str, None]:
        """The trails' capsules in log order, a JSON line for each envelope.

        Their records are read and checked again. Any that is now amiss is added to the report.
        """
        wanted: defaultdict[int, int] = defaultdict(int)  # A bit for each entry of a bundle.
        for member in (member for trail in trails for member in trail.members if member.outline):
            for position in (member.entry, *member.further):
                wanted[position // WIDTH] |= 1 << position % WIDTH
        if not self._open:
            return
        site, view = self._open
        async for checked in scan(site, view.key, view.verify, end=0, also=sorted(wanted)):
            if checked.unread:
                view.report.problem("tiles", checked.unread)
            for entry in checked.entries:
                if wanted[checked.number] >> entry.position % WIDTH & 1:
                    prefer_own_keys(view, entry)
                    for check, problem in entry.problems:
                        view.report.problem(check, problem, f"entry {entry.position:,}")
                    for line in () if entry.problems else _ledger_lines(entry):
                        yield line

    def save(self) -> str:
        """For `restore`, if the store is in memory. It may be called between any two bundles."""
        assert isinstance(self.fold.store, MemoryStore)
        self.fold.settle()
        filed = [(group, member_to_json(one)) for group, one in self.fold.store.filed.values()]
        text = json.dumps([vars(self.coverage), filed])
        return _seal(text) + text

    @classmethod
    def restore(cls, saved: str | None) -> Self:
        """What `save` gave, in memory. Anything else, such as a damaged copy, is as nothing."""
        digest, text = (saved or "")[:64], (saved or "")[64:]
        if digest != _seal(text):
            return cls()
        coverage, filed = json.loads(text)
        members = (Filed(trail, member_from_json(member)) for trail, member in filed)
        return cls(MemoryStore(members), Coverage(**coverage))


def _seal(text: str) -> str:
    return sha256(f"{_LAYOUT} {text}".encode(errors="replace")).hexdigest()


def _ledger_lines(entry: Entry) -> Iterator[str]:
    capsule, envelopes, *_ = parse_record(entry.line or b"")
    signed = [
        capsule | {"signature": envelope.hex(), "key_id": key.hex()}
        for envelope, key in zip(envelopes, entry.signers, strict=True)
    ]
    return (json.dumps(row, separators=(",", ":")) + "\n" for row in signed or [capsule])
