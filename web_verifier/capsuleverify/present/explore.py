"""Explore's questions. The worker holds one `Explorer`, so no entry is read twice."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ..kernel.report import Checklist, Report
from ..ports import Fetch, Progress, Verify
from ..problems import Malformed
from ..scan.query import Coverage, Trails
from ..strictjson import JsonObject
from ..text import counted
from ..tlog.tiles import WIDTH
from ..trails.rules import log_order
from ..trails.trail import Filter, Trail
from .found import Found, found_among, line_of, read_query
from .meaning import why_not_verified
from .page import Visit
from .report_file import Asked, query_command, query_report
from .results import to_json
from .rows import csv_lines, row_of

_GROWTH = 1.25
"""Rows are sent again when this much more is read, so that all the sendings cost as five do."""


@dataclass(frozen=True)
class _Answered:
    """The last query, of which more may be asked."""

    asked: Asked
    report: Report
    wanted: Filter
    matching: list[Trail]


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
        terms, self._last = request["explore"], None
        site, log = visit.site, visit.address.log or ""
        Filter.of(terms)  # A mistake is told before the wait, not after it.
        if "kept" in request or log != self._log:
            self._log, self._trails = log, Trails.restore(request.get("kept"))
        trails, question = self._trails, await visit.about_this_log()
        asked, before = Asked(log, visit.now, question.trust), repr(trails.coverage)
        due: float | None = None

        def progress(task: str, done: int, total: int | None) -> None:
            nonlocal due
            if interrupted():
                return
            read = _covered(trails.coverage)
            question.progress(task, read, total)
            if due is None or due < read < (total or 0):
                kept, due = due is not None and trails.save(), read * _GROWTH
                waits = trails.usable and 0 < read < (total or 0)
                found = waits and self._search(asked, terms, request["rows"], midway=True)[0]
                send({"found": to_json(found or None), "kept": kept or None})

        report = await trails.update(site, replace(question, progress=progress))
        stopped = interrupted() and report.verdict == "incomplete"
        found, wanted, matching = self._search(asked, terms, request["rows"], midway=stopped)
        self._last = _Answered(asked, report, wanted, matching)
        cut_short = stopped or (trails.usable and report.checks["tiles"].status != "passed")
        return visit.answer(report) | {
            "meaning": _meaning(report, trails, stopped=stopped, cut_short=cut_short),
            "found": to_json(found) if trails.usable else None,
            "cut_short": cut_short,
            "kept": trails.save() if trails.usable and repr(trails.coverage) != before else None,
        }

    def _search(
        self, asked: Asked, terms: Mapping[str, str], rows: int, *, midway: bool
    ) -> tuple[Found, Filter, list[Trail]]:
        every = sorted(self._trails.matching(), key=lambda trail: -trail.root.entry)
        if midway:  # An entry whose record has yet to be fetched would pass for a withheld one.
            every = [trail for trail in every if trail.outlines]
        wanted, readings = read_query(terms, every)
        # Those that only might match come last, or a lost file's would push the rest out of sight.
        matching = sorted(filter(wanted.matches, every), key=lambda one: not wanted.is_met_by(one))
        command = query_command(asked, wanted)
        found = found_among(every, matching, rows, readings, command, self._trails.names)
        return found, wanted, matching

    async def _follow_up(self, request: JsonObject) -> JsonObject:
        """More rows of the last answer, or all of it as a file."""
        if (last := self._last) is None:
            raise Malformed("that answer is no longer held; ask again")
        kind, names = request["follow_up"], self._trails.names
        in_log_order = sorted(last.matching, key=log_order)
        if kind == "rows":
            more = last.matching[request["start"] :][: request["rows"]]
            return {"rows": to_json([line_of(trail, names) for trail in more])}

        def link(capsule_id: str) -> str:
            return self._trails.link(self._log, capsule_id)

        if kind == "csv":
            rows = (row_of(trail, link, names) for trail in in_log_order)
            return {"file": "".join(csv_lines(rows))}
        if kind == "report":
            return {"file": query_report(last.asked, last.report, last.wanted, in_log_order, link)}
        lines = [line async for line in self._trails.ledger(in_log_order, Checklist())]
        if len({json.loads(line)["capsule_id"] for line in lines}) < sum(
            len(trail.outlines) for trail in in_log_order
        ):
            raise Malformed("the host no longer gives every capsule as it was verified")
        return {"file": "".join(lines)}


def _covered(coverage: Coverage) -> int:
    """How many entries lie in bundles that were read with no problem."""
    read = coverage.read
    return read - sum(min(WIDTH, max(0, read - gap * WIDTH)) for gap in coverage.gaps)


def _meaning(report: Report, trails: Trails, *, stopped: bool, cut_short: bool) -> str:
    """The verdict's reason, and how much of the log the answer covers."""
    why = "You stopped the query." if stopped else why_not_verified(report)
    if report.log is None or not trails.usable:
        return why
    size = counted(report.log.size, "entry", "entries")
    if report.verdict == "verified":
        return f"It covers all {size} of the log. Each was checked, so no match is left out."
    if not cut_short:
        but = "Apart from what could not be checked, the" if trails.coverage.gaps else "The"
        return f"{why} {but} answer covers all {size} of the log."
    sound = _covered(trails.coverage)
    return f"{why} The answer is sure to cover only {sound:,} of the log's {size}."
