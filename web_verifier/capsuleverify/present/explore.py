"""Explore's requests. The worker holds one `Explorer`, so no entry is read twice."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..kernel.report import Checklist, Report
from ..ports import Fetch, Progress, Verify
from ..problems import Malformed
from ..scan.query import Coverage, Trails
from ..strictjson import JsonObject
from ..text import counted
from ..tlog.tiles import WIDTH
from ..trails.rules import log_order
from ..trails.trail import Trail
from .found import Found, Matches, unread_among
from .meaning import why_not_verified
from .page import Visit
from .report_file import Asked, query_command, query_report
from .results import to_json
from .rows import csv_lines, row_of
from .search import Change, Search, Terms, filters_in

_GROWTH = 1.25
"""Rows are sent again when this much more is read, so that all the sendings cost as five do."""


@dataclass(frozen=True)
class _Answered:
    """The last query, of which more may be asked."""

    asked: Asked
    report: Report
    meaning: str
    matches: Matches


class Explorer:
    """One log's verified trails, between the page's requests."""

    def __init__(self) -> None:
        self._log, self._trails = "", Trails()
        self._last: _Answered | None = None

    async def answer(
        self,
        request: JsonObject,
        ports: tuple[Callable[[str], Fetch], Verify, Progress],
        send: Callable[[JsonObject], None],
        interrupted: Callable[[], bool],
    ) -> JsonObject:
        """`send` takes the rows so far. Once `interrupted`, fetches fail, and so the scan ends."""
        try:
            if "follow_up" in request:
                return await self._follow_up(request)
            return await self._query(Visit(request, *ports), request, send, interrupted)
        except Malformed as error:
            return {"error": str(error)}

    async def _query(
        self,
        visit: Visit,
        request: JsonObject,
        send: Callable[[JsonObject], None],
        interrupted: Callable[[], bool],
    ) -> JsonObject:
        self._last = None
        terms: Terms = request["explore"]
        site, log = visit.site, visit.address.log or ""
        filters = filters_in(terms)  # A mistake is told before the wait, not after it.
        if "kept" in request or log != self._log:
            self._log, self._trails = log, Trails.restore(request.get("kept"))
        question = await visit.about_this_log()
        accepted = "accept" in terms.get("takedowns", ())
        question = replace(question, trust=replace(question.trust, accept_withheld=accepted))
        trails, before = self._trails, repr(self._trails.coverage)
        due: float | None = None

        def progress(task: str, done: int, total: int | None) -> None:
            nonlocal due
            if interrupted():
                return
            read = _covered(trails.coverage)
            question.progress(task, read, total)
            if due is None or due < read < (total or 0):
                partial: JsonObject = {"kept": None if due is None else trails.save()}
                due = read * _GROWTH
                if trails.usable and 0 < read < (total or 0):
                    so_far = self._matches(terms, midway=True)
                    found = so_far.found(request["rows"], trails.fold, None, whole=False)
                    partial |= {"found": to_json(found), **_in_words(so_far.search, accepted)}
                send(partial)

        report = await trails.update(site, replace(question, progress=progress), filters)
        stopped = interrupted() and report.verdict == "incomplete"
        matches = self._matches(terms, midway=stopped)
        is_id = matches.search.wanted.capsule != filters.capsule
        if is_id and not stopped and report.cause and report.cause.code == "withheld":
            # The search turned out to be for an id, which other trails' takedowns cannot spoil.
            report = await trails.update(site, question, matches.search.wanted)
            matches = self._matches(terms, midway=False)
        cut_short = stopped or (trails.usable and report.checks["tiles"].status != "passed")
        found: Found | None = None
        if trails.usable:
            without_text = matches.without_text
            notices = await trails.takedowns() if without_text else {}
            unread = unread_among(without_text, notices, accepted=accepted)
            found = matches.found(request["rows"], trails.fold, unread, whole=not cut_short)

        asked = Asked(log, visit.now, question.trust)
        meaning = _meaning(report, trails, matches, stopped=stopped, cut_short=cut_short)
        self._last = _Answered(asked, report, meaning, matches)
        return {
            **visit.answer(report),
            **_in_words(matches.search, accepted),
            "meaning": meaning,
            "found": to_json(found),
            "command": query_command(asked, matches.search.wanted),
            "cut_short": cut_short,
            "kept": trails.save() if trails.usable and repr(trails.coverage) != before else None,
        }

    def _matches(self, terms: Terms, *, midway: bool) -> Matches:
        every = sorted(self._trails.matching(), key=lambda trail: -trail.root.entry)
        if midway:  # An entry whose record has yet to be fetched would pass for a withheld one.
            every = [trail for trail in every if trail.outlines]
        return Matches(Search(terms, every), every, self._trails.names)

    async def _follow_up(self, request: JsonObject) -> JsonObject:
        """More rows of the last answer, or all of it as a file."""
        if (last := self._last) is None:
            raise Malformed("that answer is no longer held; ask again")
        kind, matches = request["follow_up"], last.matches
        if kind == "rows":
            more = matches.lines(request["start"], request["rows"], possible=request["possible"])
            return {"rows": to_json(more)}

        trails = sorted(matches.certain + matches.possible, key=log_order)
        if kind == "report":
            text = query_report(last.asked, last.report, matches.search.wanted, trails, self._link)
            return {"name": last.asked.file, "file": text}
        mark = "" if last.report.verdict == "verified" else "-incomplete"
        if kind == "csv":
            rows = (row_of(trail, self._link, self._trails.names) for trail in trails)
            caveat = f"Not fully checked. {last.meaning}" if mark else ""
            return {"name": f"trails{mark}.csv", "file": "".join(csv_lines(rows, caveat))}
        return {"name": f"capsules{mark}.jsonl", "file": await self._ledger(trails)}

    def _link(self, capsule_id: str) -> str:
        return self._trails.link(self._log, capsule_id)

    async def _ledger(self, trails: list[Trail]) -> str:
        lines = [line async for line in self._trails.ledger(trails, Checklist())]
        read = {one.capsule_id for trail in trails for one in trail.members if one.outline}
        if read - {json.loads(line)["capsule_id"] for line in lines}:
            raise Malformed("the host no longer gives every record as it was verified")
        return "".join(lines)


def _in_words(search: Search, accepted: bool) -> JsonObject:
    """The question: for the banner, and as conditions that can each be lifted."""
    conditions = search.conditions
    about = "; ".join(one.label for one in conditions) or "Every trail in the log"
    if accepted:
        conditions.append(Change("Takedowns with a notice are accepted", {"takedowns": []}))
    return {"about": about, "conditions": to_json(conditions)}


def _covered(coverage: Coverage) -> int:
    """How many entries lie in bundles that were read with no problem."""
    read = coverage.read
    return read - sum(min(WIDTH, max(0, read - gap * WIDTH)) for gap in coverage.gaps)


def _meaning(
    report: Report, trails: Trails, matches: Matches, *, stopped: bool, cut_short: bool
) -> str:
    """The verdict's reason, and how much of the log the answer covers."""
    why = why_not_verified(report)
    if stopped:
        why = "You stopped the query."
    elif report.cause and report.cause.code == "withheld":
        why = "The text of some records is withheld, so nothing is known of what they say."
    if report.log is None or not trails.usable:
        return why
    size = counted(report.log.size, "entry", "entries")
    if report.verdict == "verified":
        if taken_down := len(matches.without_text):
            return (
                f"It covers all {size} of the log, but not the text of "
                f"{counted(taken_down, 'record')}, because this question accepts takedowns."
            )
        return f"It covers all {size} of the log. Each was checked, so no match is left out."
    if not cut_short:
        but = "Apart from what could not be checked, the" if trails.coverage.gaps else "The"
        return f"{why} {but} answer covers all {size} of the log."
    sound = _covered(trails.coverage)
    return f"{why} The answer is sure to cover only {sound:,} of the log's {size}."
