"""Explore's requests. The worker holds one `Explorer`, so no entry is read twice."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from ..gather.site import Site
from ..inputs.fields import Fields
from ..inputs.recognise import File
from ..kernel.entry import NO_TEXT
from ..kernel.report import Checklist, Report
from ..ports import Progress, Verify
from ..problems import Malformed
from ..scan.query import Coverage, Trails
from ..strictjson import JsonObject
from ..text import counted, unb64
from ..tlog.tiles import WIDTH
from ..trails.rules import log_order
from ..trails.trail import Trail
from .found import Found, Matches, unread_among
from .meaning import why_not_verified
from .own_files import DIGEST_SOURCES, OwnFiles, is_for_verify
from .page import Visit
from .report_file import (
    Asked,
    Listing,
    Paper,
    counts_of,
    list_trail,
    query_command,
    which_trails,
    work_paper,
)
from .results import to_json
from .rows import Row, Tally, csv_lines, row_of
from .search import Change, Search, Terms, fields_in, filters_in

_GROWTH = 1.25
"""Rows are sent again when this much more is read, so that all the sendings cost as five do."""
_USUAL_COLUMNS = 6
_PRIVATE = (
    "This log is private, so it does not show what its records say. Ask its operator for the "
    "ledger, and drop that on this page."
)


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
        self._own = OwnFiles()
        self._last: _Answered | None = None

    async def answer(
        self,
        request: JsonObject,
        ports: tuple[Callable[[str], Site], Verify, Progress],
        send: Callable[[JsonObject], None],
        interrupted: Callable[[], bool],
    ) -> JsonObject:
        """`send` takes the rows so far. Once `interrupted`, fetches fail, and so the scan ends."""
        try:
            if request.get("follow_up") == "files":
                return self._take_files(request)
            if "follow_up" in request:
                return await self._follow_up(request)
            return await self._query(Visit(request, *ports), request, send, interrupted)
        except Malformed as error:
            return {"error": str(error)}

    def _take_files(self, request: JsonObject) -> JsonObject:
        files = [File(file["name"], unb64(file["data"])) for file in request["files"]]
        if request["added"] and is_for_verify(files[-request["added"] :]):
            return {"for_verify": True}
        own = OwnFiles(files)
        if own.ledgers != self._own.ledgers:  # No text may outlast the ledger that gave it.
            self._trails = Trails()
        self._own, self._last = own, None
        return {"contents": own.contents}

    def _kept(self) -> str | None:
        """What the page may store, which is nothing that was read with a ledger."""
        return self._trails.save() if self._trails.usable and not self._own.ledgers else None

    async def _query(
        self,
        visit: Visit,
        request: JsonObject,
        send: Callable[[JsonObject], None],
        interrupted: Callable[[], bool],
    ) -> JsonObject:
        self._last = None
        terms: Terms = request["explore"]
        site, log, own = visit.site, visit.address.log or "", self._own
        # A mistake in either is told before the wait, not after it.
        filters, sources = filters_in(terms), fields_in(terms, own.values).sources
        sources += DIGEST_SOURCES if own.values else ()
        if "kept" in request or log != self._log:
            self._log = log
            self._trails = Trails() if own.ledgers else Trails.restore(request.get("kept"))
        question = await visit.about_this_log()
        accepted = "accept" in terms.get("takedowns", ())
        trust = replace(question.trust, accept_withheld=accepted)
        question = replace(question, trust=trust, texts=own.texts)
        trails, before = self._trails, repr(self._trails.coverage)
        due: float | None = None

        def progress(task: str, done: int, total: int | None) -> None:
            nonlocal due
            if interrupted():
                return
            read = _covered(trails.coverage)
            question.progress(task, read, total)
            if due is None or due < read < (total or 0):
                trails.forget_taken_down()
                partial: JsonObject = {"kept": None if due is None else self._kept()}
                due = read * _GROWTH
                if trails.usable and 0 < read < (total or 0):
                    so_far = self._matches(terms, midway=True)
                    found = so_far.found(request["rows"], trails.fold, None, whole=False)
                    partial |= {"found": to_json(found), **_in_words(so_far.search, accepted)}
                send(partial)

        report = await trails.update(site, replace(question, progress=progress), filters, sources)
        stopped = interrupted() and report.verdict == "incomplete"
        matches = self._matches(terms, midway=stopped)
        is_id = matches.search.wanted.capsule != filters.capsule
        if is_id and not stopped and report.cause and report.cause.code in ("withheld", NO_TEXT):
            # The search turned out to be for an id, which other trails' takedowns cannot spoil.
            report = await trails.update(site, question, matches.search.wanted, sources)
            matches = self._matches(terms, midway=False)
        cut_short = stopped or (trails.usable and report.checks["tiles"].status != "passed")
        lacks_texts = trails.private and not own.ledgers and report.verdict == "incomplete"
        found: Found | None = None
        if trails.usable and not lacks_texts:
            report = _with_values(report, matches.search.fields)
            members = matches.without_text
            notices = await trails.takedowns() if members else {}
            unread = unread_among(members, notices, accepted=accepted, private=trails.private)
            found = matches.found(request["rows"], trails.fold, unread, whole=not cut_short)

        options = [*own.options, *_field_options(matches.search.fields)]
        asked = Asked(log, visit.now, trust, options=options)
        meaning = _meaning(report, trails, matches, stopped=stopped, cut_short=cut_short)
        if lacks_texts:
            meaning = _PRIVATE
        self._last = _Answered(asked, report, meaning, matches)
        trails.forget_taken_down()
        return {
            **visit.answer(report),
            **_in_words(matches.search, accepted),
            "meaning": meaning,
            "private_log": trails.private,
            "lacks_texts": lacks_texts,
            "found": to_json(found),
            "command": query_command(asked, matches.search.wanted),
            "cut_short": cut_short,
            "kept": self._kept() if repr(trails.coverage) != before else None,
        }

    def _matches(self, terms: Terms, *, midway: bool) -> Matches:
        trails = self._trails
        every = sorted(trails.matching(), key=lambda trail: -trail.root.entry)
        if midway:  # An entry whose record has yet to be fetched would pass for a withheld one.
            every = [trail for trail in every if trail.outlines]
        offered = self._own.fields(every, trails.picked)
        fields = fields_in(terms, self._own.values, offered[:_USUAL_COLUMNS])
        return Matches(Search(terms, every, fields, trails.picked), trails.names, offered)

    async def _follow_up(self, request: JsonObject) -> JsonObject:
        """More rows of the last answer, or all of it as a file."""
        if (last := self._last) is None:
            raise Malformed("that answer is no longer held; ask again")
        kind, matches = request["follow_up"], last.matches
        if kind == "rows":
            more = matches.lines(request["start"], request["rows"], possible=request["possible"])
            return {"rows": to_json(more)}

        trails = sorted(matches.certain + matches.possible, key=log_order)
        names = self._trails.names
        rows = (row_of(trail, self._link, names, matches.cells(trail)) for trail in trails)
        if kind == "report":
            return {"name": last.asked.file, "file": self._report(last, trails, rows)}
        mark = "" if last.report.verdict == "verified" else "-incomplete"
        if kind == "csv":
            caveat = f"Not fully checked. {last.meaning}" if mark else ""
            return {"name": f"trails{mark}.csv", "file": "".join(csv_lines(rows, caveat))}
        return {"name": f"capsules{mark}.jsonl", "file": await self._ledger(trails)}

    def _report(self, last: _Answered, trails: list[Trail], rows: Iterable[Row]) -> str:
        search, tally, listing = last.matches.search, Tally(), Listing("Trails")
        for trail, row in zip(trails, rows, strict=True):
            tally.add(trail)
            list_trail(listing, row)
        question = which_trails(search.wanted.conditions, search.fields.where)
        command = ["query", *search.wanted.options]
        paper = Paper("Query", question, command, counts_of(tally), [listing], self._own.ledgers)
        return work_paper(last.asked, last.report, paper)

    def _link(self, capsule_id: str) -> str:
        return self._trails.link(self._log, capsule_id)

    async def _ledger(self, trails: list[Trail]) -> str:
        lines = [line async for line in self._trails.ledger(trails, Checklist())]
        read = {one.capsule_id for trail in trails for one in trail.members if one.outline}
        if read - {json.loads(line)["capsule_id"] for line in lines}:
            raise Malformed("the host no longer gives every record as it was verified")
        return "".join(lines)


def _with_values(report: Report, fields: Fields) -> Report:
    checks = Checklist()
    checks.absorb(report)
    fields.conclude(checks)
    return checks.close()


def _field_options(fields: Fields) -> list[str]:
    where = [f"--where={name}={one}" for name, asked in fields.where.items() for one in asked]
    return where + [f"--field={name}" for name in fields.names if name not in fields.where]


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
    elif report.cause and report.cause.code == NO_TEXT:
        why = "Your ledger lacks some of the log's records. Ask its operator for the rest."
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
