"""The audit: every tile, entry and record of a log, its chains and its index."""

import heapq
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ..capsule.outline import Outline
from ..gather.site import Index, Site
from ..kernel.question import Question
from ..kernel.report import Checklist, Report
from ..kernel.view import View
from ..text import counted, visible
from ..trails.fold import Fold, TrailStore
from ..trails.trail import Filter
from .filing import Filer, Filing, Sorter
from .index import IndexSteps, RootCheck, index_steps
from .judging import SCAN_CHECKS, Judged, Scan, Sifted
from .old_index import OldEntry, OldIndexCheck, old_entry
from .repeats import check_repeats
from .texts import MAX_LISTED, Listed

_UNREAD = Outline()
_NO_TEXTS = (
    "The log is private, and no capsule's text was seen. So nothing is known of what they say or "
    "whether they follow their format's rules, and the links of {} could not be checked against a "
    "text. Those are the operator's word until an auditor holds the ledger."
)


@dataclass
class Counts:
    """What a log's entries add up to."""

    entries: int
    capsules: int = 0
    further_entries: int = 0
    unsigned: int = 0
    withheld: int = 0
    duplicates: int | None = 0
    open: int | None = 0
    """Both are None for a private log of which no text was given."""
    not_understood: int = 0


@dataclass(frozen=True)
class AuditFacts:
    """What an audit saw. Each list has at most `MAX_LISTED` items."""

    counts: Counts
    verdict_classes: dict[str, int]
    withheld: list[Listed]
    open_items: list[Listed]
    """The trails in the state `open`, each by the capsule that waits."""


async def audit_log(site: Site, question: Question, store: TrailStore | None = None) -> Report:
    """Check every tile, entry and record under the checkpoint, every chain, and the index.

    The trails are kept in `store`, or else in memory.
    """
    checks = Checklist(*SCAN_CHECKS, "chain", "index", question=question)
    if scan := await Scan.start(site, question, checks):
        size, fold = scan.view.checkpoint.size, Fold(store)
        census, filer, roots = _Census(size), Filer(scan, fold), RootCheck(scan)
        old, repeats = OldIndexCheck(), await site.repeats()
        async for judged in scan.judged("Auditing", partial(_summarise, filer.sorter)):
            await filer.take(judged.summary.filing)
            await roots.take(judged, judged.summary.steps)
            census.take(judged, filer.further)
            check_repeats(repeats, filer.further, checks)
            old.take(judged.summary.old, filer.further)
        filer.finish()
        if _has_old_index(scan.view):
            await old.check(Index(site.fetch, cached=16), checks, size if scan.whole else 0)
        elif roots.holds:
            await roots.check_files()
        checks.learn(census.finish(fold, scan))
        await scan.finish()
    return checks.close()


def _has_old_index(view: View) -> bool:
    return not (view.last and view.last.index_root)


class _Sort(NamedTuple):
    """All that the census asks of an entry."""

    read: bool
    unsigned: bool
    withheld: bool
    duplicate: bool
    verdict_class: str


class _Summary(NamedTuple):
    filing: Filing
    steps: IndexSteps
    old: list[OldEntry]
    sorts: dict[_Sort, list[int]]
    """The positions of the entries of each sort."""


def _summarise(sorter: Sorter, sifted: Sifted) -> _Summary:
    entries = sifted.checked.entries
    sorts: dict[tuple[bool, bool, bool, bool, str], list[int]] = {}
    for entry in entries:
        outline, unsigned = entry.outline or _UNREAD, not entry.statement.envelope_digests
        duplicate = outline.link is not None and outline.link.relation == "duplicates"
        sort = outline is not _UNREAD, unsigned, entry.withheld, duplicate, outline.verdict_class
        sorts.setdefault(sort, []).append(entry.position)
    old = list(map(old_entry, entries)) if _has_old_index(sifted.view) else []
    named = {_Sort(*sort): positions for sort, positions in sorts.items()}
    return _Summary(sorter(sifted), index_steps(sifted.checked), old, named)


class _Census:
    """It is fed bundles in log order."""

    def __init__(self, size: int) -> None:
        self._counts, self._unread = Counts(size), False
        self._duplicates = 0
        self._verdicts: Counter[str] = Counter()
        self._withheld: list[Listed] = []

    def take(self, judged: Judged[_Summary], further: Collection[int]) -> None:
        counts = self._counts
        counts.not_understood += len(judged.not_understood)
        counts.further_entries += len(further)
        for sort, positions in judged.summary.sorts.items():
            self._unread |= not sort.read
            if firsts := len(set(positions).difference(further)):
                self._count(sort, firsts)
        for entry in judged.doubtful:
            if entry.withheld and entry.position not in further:
                self._withheld.append(Listed(entry.statement.capsule_id, entry.position))
        del self._withheld[MAX_LISTED:]

    def _count(self, sort: _Sort, capsules: int) -> None:
        counts, verdicts = self._counts, self._verdicts
        counts.capsules += capsules
        counts.unsigned += capsules * sort.unsigned
        counts.withheld += capsules * sort.withheld
        self._duplicates += capsules * sort.duplicate
        if sort.read and not sort.duplicate:
            label = visible(sort.verdict_class, 40) or "none"
            verdicts[label if label in verdicts or len(verdicts) < 50 else "…"] += capsules

    def finish(self, fold: Fold, scan: Scan) -> AuditFacts:
        counts, checks, whole = self._counts, scan.checks, scan.whole
        if whole:
            checks.ran("index")
        if scan.view.last and scan.view.last.private and scan.question.texts is None:
            checks.warn(
                _NO_TEXTS.format(counted(scan.tally.counts.without_text, "entry", "entries"))
            )
            return AuditFacts(replace(counts, duplicates=None, open=None), {}, [], [])

        counts.duplicates, counts.open = self._duplicates, 0
        latest: list[tuple[int, str]] = []
        for trail in fold.trails(Filter(state="open")):
            if (item := trail.waiting) is None:
                continue
            counts.open += 1
            push = heapq.heappush if len(latest) < MAX_LISTED else heapq.heappushpop
            push(latest, (item.entry, item.capsule_id))

        if self._unread or not whole or fold.store.cut_short():
            checks.warn("Some capsules could not be read, so the counts and open items may be off.")
        open_items = [Listed(capsule_id, at) for at, capsule_id in sorted(latest)]
        return AuditFacts(counts, dict(self._verdicts.most_common()), self._withheld, open_items)
