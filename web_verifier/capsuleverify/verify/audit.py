"""The audit: every tile, entry and record of a log, its chains and its index."""

import heapq
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ..capsule.outline import Outline
from ..capsule.vocabulary import OPEN_VERDICTS
from ..log import roster
from ..log.entry import Entry
from ..log.index import child_line
from ..log.site import Site
from ..ports import Progress, Verify, quiet
from ..problems import Contradiction, Unproven
from ..text import is_digest, visible
from .index_audit import check_index
from .logged import NOT_ACCEPTED
from .quorum import check_quorum
from .report import Report
from .scan import SCAN_CHECKS, CheckedEntries, scan_view
from .trust import Trust, accepts
from .view import View, open_view, owed_checks

MAX_LISTED = 1000


class Listed(NamedTuple):
    """A capsule in one of an audit's lists."""

    capsule_id: str
    entry: int


@dataclass
class Counts:
    """What a log's entries add up to."""

    entries: int
    capsules: int = 0
    further_entries: int = 0
    unsigned: int = 0
    withheld: int = 0
    duplicates: int = 0
    open: int = 0
    not_understood: int = 0


@dataclass(frozen=True)
class AuditFacts:
    """What an audit saw. Each list has at most `MAX_LISTED` items."""

    counts: Counts
    verdict_classes: dict[str, int]
    withheld: list[Listed]
    open_items: list[Listed]


async def audit_log(site: Site, trust: Trust, verify: Verify, progress: Progress = quiet) -> Report:
    """Check every tile, entry and record under the checkpoint, every chain, and the index."""
    report = Report(*owed_checks(trust, *SCAN_CHECKS, "chain", "index"))
    view = await open_view(site, trust, verify, report)
    if view is None:
        return report
    size, census, whole = view.checkpoint.size, _Census(view), True
    async for checked in scan_view(view, site, "Auditing", progress):
        whole &= not checked.unread
        census.take(checked)
    await check_index(site.fetch, census.roster, report, size if whole else 0)
    report.learn(census.finish(whole=whole))
    await check_quorum(view, size)
    view.check_current()
    return report


class _Census:
    """It is fed entries in log order."""

    def __init__(self, view: View) -> None:
        self._producers, self._report = view.trust.producers, view.report
        self.roster = roster.Roster()
        self._counts, self._unread = Counts(view.checkpoint.size), False
        self._verdicts: Counter[str] = Counter()
        self._withheld: list[Listed] = []
        self._superseded_early: set[str] = set()

    def take(self, checked: CheckedEntries) -> None:
        self._counts.not_understood += len(checked.not_understood)
        for entry in checked.entries:
            self._take(entry)

    def _take(self, entry: Entry) -> None:
        capsule_id, counts = entry.statement.capsule_id, self._counts
        outline = entry.outline or Outline()
        verdict, link = outline.verdict_class, outline.link
        duplicate = link is not None and link.relation == "duplicates"
        flags = roster.OPEN if verdict in OPEN_VERDICTS and not duplicate else 0
        if entry.line is None or accepts(self._producers, entry.signers):
            flags |= roster.ACCEPTED  # An unread record is reported as that, not as a stranger's.
        if entry.outline is None:
            self._unread = True
            self.roster.unplaced.add(entry.position)
        if not self.roster.add(capsule_id, entry.position, flags):
            counts.further_entries += 1
            return

        counts.capsules += 1
        counts.unsigned += not entry.statement.envelope_digests
        counts.duplicates += duplicate
        counts.withheld += entry.withheld
        if entry.withheld and len(self._withheld) < MAX_LISTED:
            self._withheld.append(Listed(capsule_id, entry.position))
        if entry.outline and not duplicate:
            label = visible(verdict, 40) or "none"
            self._verdicts[
                label if label in self._verdicts or len(self._verdicts) < 50 else "…"
            ] += 1
        if link and is_digest(link.parent):
            closes = roster.SUPERSEDED if link.relation == "supersedes" else 0
            if not self.roster.mention(child_line(link, entry.position), closes):
                self.roster.unplaced.add(entry.position)
                absent = Unproven(f"its parent {link.parent[:12]} is not in the log before it")
                self._report.problem("chain", absent, f"entry {entry.position:,}")
                if closes:
                    self._superseded_early.add(link.parent)

    def finish(self, *, whole: bool) -> AuditFacts:
        report, counts = self._report, self._counts
        still_open: list[tuple[int, str]] = []
        for line, flags in self.roster.capsules():
            if not flags & roster.ACCEPTED:
                kind = Contradiction if whole else Unproven  # It may be signed in an unread entry.
                report.problem("producer", kind(NOT_ACCEPTED), f"entry {line.entry:,}")
            superseded = flags & roster.SUPERSEDED or line.capsule_id in self._superseded_early
            if flags & roster.OPEN and not superseded:
                counts.open += 1
                push = heapq.heappush if len(still_open) < MAX_LISTED else heapq.heappushpop
                push(still_open, (line.entry, line.capsule_id))

        if whole:
            for name in ("chain", "index", *(["producer"] if self._producers else [])):
                report.ran(name)
        if self._unread or not whole:
            report.warn("Some capsules could not be read, so the counts and open items may be off.")
        open_items = [Listed(capsule_id, at) for at, capsule_id in sorted(still_open)]
        return AuditFacts(counts, dict(self._verdicts.most_common()), self._withheld, open_items)
