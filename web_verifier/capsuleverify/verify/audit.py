"""The audit: every tile, entry and record of a log, its chains and its index."""

import heapq
from collections import Counter
from typing import Any

from ..capsule.chain import link_of
from ..capsule.findings import block
from ..capsule.vocabulary import OPEN_VERDICTS
from ..concurrency import ahead
from ..log import roster
from ..log.entry import CHECKS, Entry
from ..log.index import child_line
from ..log.site import Site
from ..ports import Progress, Verify, quiet
from ..problems import Contradiction, Problem, Unproven
from ..text import counted, is_digest, visible
from ..tlog.tiles import WIDTH, bundles_between
from .index_audit import check_index
from .logged import NOT_ACCEPTED
from .quorum import check_quorum
from .report import Report
from .scan import Bundle, check_bundle
from .trust import Trust
from .view import View, open_view, owed_checks

MAX_LISTED = 1000
_GIVE_UP_AFTER = 8  # bundles in a row that cannot be read; a checkpoint may claim 2^64 entries


async def audit_log(site: Site, trust: Trust, verify: Verify, progress: Progress = quiet) -> Report:
    report = Report(*owed_checks(trust, "tiles", *CHECKS, "chain", "index"))
    view = await open_view(site, trust, verify, report)
    if view is None:
        return report
    size, census = view.checkpoint.size, _Census(view)

    async def read(number: int) -> Bundle | Problem:
        try:
            return await check_bundle(site, number, view.key, verify)
        except Problem as problem:
            return problem

    unread = in_a_row = 0
    progress("Auditing", 0, size)
    async for bundle in ahead(map(read, bundles_between(0, size)), 4):
        if isinstance(bundle, Problem):
            report.problem("tiles", bundle)
            unread, in_a_row = unread + 1, in_a_row + 1
            if in_a_row == _GIVE_UP_AFTER:
                break
        else:
            in_a_row = 0
            census.take(bundle)
            progress("Auditing", min(size, (bundle.number + 1) * WIDTH), size)
    await check_index(site.fetch, census.roster, report, 0 if unread else size)
    census.finish(whole=not unread)

    await check_quorum(view, size)
    if view.largest_known > size:
        behind = f"the log has signed {view.largest_known:,} entries, but the host shows {size:,}"
        report.problem("current", Unproven(behind))
    return report


class _Census:
    """What the entries add up to. It is fed bundles in log order."""

    def __init__(self, view: View) -> None:
        self._view, self._report = view, view.report
        self.roster = roster.Roster()
        self._counts: Counter[str] = Counter()
        self._verdicts: Counter[str] = Counter()
        self._withheld: list[dict[str, Any]] = []
        self._superseded_early: set[str] = set()

    def take(self, bundle: Bundle) -> None:
        self._counts["not_understood"] += bundle.not_understood
        for position, error in bundle.malformed:
            self._report.problem("statement", error, f"entry {position:,}")
        for entry in bundle.entries:
            for name, problem in entry.problems:
                self._report.problem(name, problem, f"entry {entry.position:,}")
            self._take(entry)

    def _take(self, entry: Entry) -> None:
        capsule_id, counts = entry.statement.capsule_id, self._counts
        verdict = block(entry.capsule, "disposition").get("verdict_class")
        link = link_of(entry.capsule)
        duplicate = link is not None and link.relation == "duplicates"
        flags = roster.OPEN if verdict in OPEN_VERDICTS and not duplicate else 0
        if entry.record is None or not self._view.trust.producers.isdisjoint(entry.signers):
            flags |= roster.ACCEPTED  # An unread record is reported as that, not as a stranger's.
        if entry.capsule is None:
            counts["unread"] += 1
            self.roster.unplaced.add(entry.position)
        if not self.roster.add(capsule_id, entry.position, flags):
            counts["further_entries"] += 1
            return

        counts["capsules"] += 1
        counts["unsigned"] += not entry.statement.envelope_digests
        counts["duplicates"] += duplicate
        counts["withheld"] += entry.withheld
        if entry.withheld and len(self._withheld) < MAX_LISTED:
            self._withheld.append({"capsule_id": capsule_id, "entry": entry.position})
        if entry.capsule and not duplicate:
            label = visible(verdict, 40) if isinstance(verdict, str) else "none"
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

    def finish(self, *, whole: bool) -> None:
        report, counts, producers = self._report, self._counts, self._view.trust.producers
        still_open: list[tuple[int, str]] = []
        for line, flags in self.roster.capsules():
            if producers and not flags & roster.ACCEPTED:
                report.problem("producer", Contradiction(NOT_ACCEPTED), f"entry {line.entry:,}")
            superseded = flags & roster.SUPERSEDED or line.capsule_id in self._superseded_early
            if flags & roster.OPEN and not superseded:
                counts["open"] += 1
                push = heapq.heappush if len(still_open) < MAX_LISTED else heapq.heappushpop
                push(still_open, (line.entry, line.capsule_id))

        if whole:
            for name in ("tiles", *CHECKS, "chain", "index", *(["producer"] if producers else [])):
                report.ran(name)
        if counts["not_understood"]:
            strange = counted(counts["not_understood"], "entry is", "entries are")
            report.warn(f"{strange} not understood: in the tree, but not a capsule's registration.")
        if counts["unread"] or not whole:
            report.warn("Some capsules could not be read, so the counts and open items may be off.")
        names = ("capsules", "further_entries", "unsigned", "withheld", "duplicates", "open")
        report.facts |= {
            "counts": {"entries": self._view.checkpoint.size}
            | {name: counts[name] for name in (*names, "not_understood")},
            "verdict_classes": dict(self._verdicts.most_common()),
            "withheld": self._withheld,
            "open_items": [{"capsule_id": id_, "entry": at} for at, id_ in sorted(still_open)],
        }
