"""The audit: every tile, entry and record of a log, its chains and its index."""

import heapq
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, replace

from ..capsule.outline import Outline
from ..gather.site import Index, Site
from ..kernel.entry import Entry
from ..kernel.question import Question
from ..kernel.report import Checklist, Report
from ..log.index import Line
from ..text import counted, visible
from ..trails.fold import Fold, TrailStore
from ..trails.trail import Filter
from .filing import Filer
from .index import RootCheck
from .old_index import OldIndexCheck
from .repeats import check_repeats
from .scanner import SCAN_CHECKS, CheckedEntries, Scan
from .texts import MAX_LISTED, Listed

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
        size, last, fold = scan.view.checkpoint.size, scan.view.last, Fold(store)
        census, filer, roots = _Census(size), Filer(scan, fold), RootCheck(scan)
        old = None if last and last.index_root else OldIndexCheck()
        repeats = await site.repeats()
        async for judged in scan.judged("Auditing"):
            await filer.take(judged)
            await roots.take(judged.checked)
            census.take(judged.checked, filer.firsts)
            further = (one for one in judged.checked.entries if one.position not in filer.firsts)
            check_repeats(
                repeats, (Line(e.statement.capsule_id, e.position) for e in further), checks
            )
            if old:
                old.take(judged.checked.entries, filer.firsts)
        filer.finish()
        index = Index(site.fetch, cached=16)
        if old:
            await old.check(index, checks, size if scan.whole else 0)
        elif roots.holds:
            await roots.check_files(index)
        checks.learn(census.finish(fold, scan))
        await scan.finish()
    return checks.close()


class _Census:
    """It is fed entries in log order."""

    def __init__(self, size: int) -> None:
        self._counts, self._unread = Counts(size), False
        self._duplicates = 0
        self._verdicts: Counter[str] = Counter()
        self._withheld: list[Listed] = []

    def take(self, checked: CheckedEntries, firsts: Container[int]) -> None:
        self._counts.not_understood += len(checked.not_understood)
        for entry in checked.entries:
            self._unread |= entry.outline is None
            if entry.position in firsts:
                self._take(entry)
            else:
                self._counts.further_entries += 1

    def _take(self, entry: Entry) -> None:
        capsule_id, counts = entry.statement.capsule_id, self._counts
        outline = entry.outline or Outline()
        verdict, link = outline.verdict_class, outline.link
        duplicate = link is not None and link.relation == "duplicates"
        counts.capsules += 1
        counts.unsigned += not entry.statement.envelope_digests
        self._duplicates += duplicate
        counts.withheld += entry.withheld
        if entry.withheld and len(self._withheld) < MAX_LISTED:
            self._withheld.append(Listed(capsule_id, entry.position))
        if entry.outline and not duplicate:
            label = visible(verdict, 40) or "none"
            self._verdicts[
                label if label in self._verdicts or len(self._verdicts) < 50 else "…"
            ] += 1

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
