"""The two questions of `query`: which trails match, and who has gone silent."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import TypedDict

from capsuleverify.capsule.times import timestamp_of
from capsuleverify.inputs.fields import Fields, joined, parse_field
from capsuleverify.ports import Progress, quiet
from capsuleverify.present.outcome import time_in_words
from capsuleverify.present.report_file import (
    Listing,
    Paper,
    counts_of,
    in_words,
    list_trail,
    which_trails,
)
from capsuleverify.present.rows import (
    Members,
    Row,
    Tally,
    aligned,
    headings_of,
    row_of,
    short,
    table_lines,
)
from capsuleverify.scan.picks import LOGGED, text_of
from capsuleverify.scan.silence import Silent, silent_agents, silent_log
from capsuleverify.text import quoted
from capsuleverify.trails.trail import TERMS, Filter, Trail, Words

from ..errors import CapsulelogError, about
from ..intake.inputs import Inputs
from ..system.files import StrPath, one_or_more
from .matches import Format, Matches, Stopped
from .query import Inquiry, Output, QueryRun
from .values import open_values

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SPAN = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhdw])")

Value = str | int | float | Decimal


class QueryOptions(TypedDict, total=False):
    """What `query` and `reconcile` both take. Each filter is one value, or any of several."""

    agent: Words
    operator: Words
    action: Words
    effect: Words
    model: Words
    epoch: Words
    state: Words
    human: Words
    finding: Words
    ran: bool
    start: Words
    end: Words
    capsule: Words
    where: Mapping[str, Value | Iterable[Value]] | None
    fields: Words
    values: StrPath | Iterable[StrPath] | None
    texts: Inputs | None
    cache: StrPath | None
    new: bool
    report: StrPath | None
    accept_withheld: bool
    cluster: str | None
    output: Output | None
    format: Format
    progress: Progress


def terms_of(
    run: QueryRun, options: QueryOptions, needed: Sequence[str] = ()
) -> tuple[Filter, Fields, list[str]]:
    """The filter, the fields, and the command's words for the columns. Opens the values."""
    given, places = options.get("fields") or (), options.get("values")
    names = [given] if isinstance(given, str) else list(given)
    where = {
        name: list(map(_written, [asked] if isinstance(asked, Value) else asked))
        for name, asked in (options.get("where") or {}).items()
    }
    words = [f"--field={name}" for name in names]
    filters: dict[str, Words | bool] = {
        term: options[term]  # type: ignore[literal-required]
        for term in (*TERMS, "start", "end")
        if term in options
    }
    with about("the query"):
        wanted, values = Filter(**filters), None
        if places is not None:
            places = one_or_more(places)
            # A settings file may name values that this question has no use for.
            wants = any(parse_field(name).is_raw for name in (*needed, *names, *where))
            read = open_values(places if wants else (), options.get("progress", quiet))
            values = run.enter_context(read)
            words += [f"--values={place}" for place in places]
        return wanted, Fields([*needed, *names], where, values), words


def _written(value: Value) -> str:
    """As on a command line, where 0.00005 has no exponent."""
    return f"{Decimal(str(value)):f}" if isinstance(value, float | Decimal) else text_of(value)


def query_of(run: QueryRun, options: QueryOptions, silent_for: str | timedelta | None) -> Inquiry:
    """The question that the options of `query` put."""
    ledger, columns = options.get("format") == "ledger", bool(options.get("fields"))
    if silent_for is None:
        if ledger and columns:
            raise CapsulelogError("a ledger holds capsules as they were sealed, and no --field")
        return _Matching(*terms_of(run, options))
    if ledger or columns:
        raise CapsulelogError("--silent-for lists agents, so it has no --field and no ledger")
    return _Silence(_seconds_in(silent_for), *terms_of(run, options))


def _seconds_in(duration: str | timedelta) -> int:
    if isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    else:
        text = duration.replace(" ", "")
        spans = [] if _SPAN.sub("", text) else _SPAN.findall(text)
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in spans)
    if not 1 <= seconds <= time.time():
        raise CapsulelogError(f"{quoted(duration)} is not a duration like 90s, 30m, 12h, 7d or 2w")
    return int(seconds)


class _Matching(Inquiry):
    def __init__(self, wanted: Filter, fields: Fields, options: Sequence[str]) -> None:
        super().__init__(wanted, fields, options)
        self._tally, self._listing = Tally(), Listing("Trails")
        self._kept: list[Row] = []

    def _found(self, run: QueryRun) -> Iterator[tuple[Trail, Row]]:
        names = run.trails.names
        for trail, cells in run.found(self, changed=run.new):
            fields = {name: joined(each.values()) for name, each in cells.items()}
            row = row_of(trail, run.link, names, fields)
            self.to_report += 1
            if run.keeps_rows:
                self._kept.append(row)
            if run.reports:
                self._tally.add(trail)
                list_trail(self._listing, row)
            yield trail, row

    def headings(self, run: QueryRun) -> list[str]:
        return headings_of(self.fields.names, producers=bool(run.trails.names))

    def rows(self, run: QueryRun) -> Iterator[Members]:
        return (row.members() for _, row in self._found(run))

    def table(self, run: QueryRun) -> Iterator[str]:
        return table_lines(row for _, row in self._found(run))

    def ledger(self, run: QueryRun) -> Iterator[Trail]:
        return (trail for trail, _ in self._found(run))

    def conclude(self, run: QueryRun) -> Matches:
        return Matches(self.to_report, self._kept)

    def paper(self) -> Paper:
        question = which_trails(self.wanted.conditions, self.fields.where)
        command = ["query", *self.terms, *self.options]
        return Paper("Query", question, command, counts_of(self._tally), [self._listing])


class _Silence(Inquiry):
    def __init__(
        self, seconds: int, wanted: Filter, fields: Fields, options: Sequence[str]
    ) -> None:
        super().__init__(wanted, fields, options)
        self.sources = [*self.sources, LOGGED]
        self._seconds, self._since = seconds, int(time.time()) - seconds
        self._silent: list[Silent] = []
        self._listing = Listing("Silent")

    @property
    def terms(self) -> list[str]:
        return [*super().terms, f"--silent-for={self._seconds}s"]

    def _found(self, run: QueryRun) -> list[Silent]:
        assert run.checks.log
        trails = (trail for trail, _ in run.found(self))
        named = self.wanted.conditions.get("agent", ())
        silent = silent_log(run.checks.log.origin, run.trails.last_logged, self._since)
        kind = " ".join(super().terms)
        silent += silent_agents(trails, run.trails.picked, self._since, named, kind)
        self._silent = list(filter(run.is_news, silent))
        self.to_report = len(self._silent)
        for one in self._silent:
            self._listing.add(partial(_cells, one), one.capsule_id and run.link(one.capsule_id))
        return self._silent

    def headings(self, run: QueryRun) -> list[str]:
        return list(Silent._fields)

    def rows(self, run: QueryRun) -> Iterator[Members]:
        return (one._asdict() for one in self._found(run))

    def table(self, run: QueryRun) -> Iterator[str]:
        rows = map(_cells, self._found(run))
        return aligned({name.upper(): cell for name, cell in row.items()} for row in rows)

    def conclude(self, run: QueryRun) -> Stopped:
        return Stopped(timestamp_of(self._since), self._silent)

    def paper(self) -> Paper:
        among = in_words(self.wanted.conditions, self.fields.where)
        question = f"Who has been silent since {timestamp_of(self._since)}"
        question += f", among the trails that match: {among}?" if among else "?"
        command = ["query", *self.terms, *self.options]
        return Paper("Query", question, command, [("Silent", self.to_report)], [self._listing])


def _cells(one: Silent) -> dict[str, str]:
    return {
        "Silent": one.silent,
        "Name": short(one.name),
        "Last seen": time_in_words(one.last_seen) if one.last_seen else "never",
        "Capsule": (one.capsule_id or "-")[:12],
    }
