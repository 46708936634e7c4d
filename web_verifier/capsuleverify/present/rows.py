"""Trails as rows: for JSON Lines, a terminal or a spreadsheet, and counted."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

from ..capsule.times import instant_of
from ..inputs.fields import Cell
from ..scan.picks import text_of
from ..text import visible
from ..trails.trail import Finding, Human, State, Trail
from .outcome import time_in_words

_FORMULA = tuple("=+-@\t\r\uff1d\uff0b\uff0d\uff20")  # Some locales take the full-width signs too.
_CONTROLS = {
    code: f"⟨U+{code:04X}⟩" for code in (*range(32), *range(127, 160)) if chr(code) not in "\t\n\r"
}
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")
MISSING = "(missing)"

Members = Mapping[str, Any]
"""A row as a JSON line has it."""


class Row(NamedTuple):
    """A trail as a query gives it. What no member that was read says is None."""

    trail: str
    capsules: list[str]
    action_ids: list[str]
    operator: str | None
    agent: str | None
    effect: str | None
    first: str | None
    last: str | None
    state: State
    human: Human
    findings: list[Finding]
    permalink: str
    producers: list[str] | None = None
    """The operator's names for its signers. None, and no column, in a log that names nobody."""
    fields: dict[str, Any] | None = None
    """The value of each field that was asked for, or a list where the capsules differ."""
    missing: list[str] | None = None
    """The fields that may have a value which is not at hand."""

    def members(self) -> dict[str, Any]:
        """The row as a JSON line has it, with each field as a member of its own."""
        members = dict(zip(_ALWAYS, self, strict=False))
        if self.producers is not None:
            members["producers"] = self.producers
        if self.fields is not None:
            members |= {column_of(name): value for name, value in self.fields.items()}
            members["missing"] = self.missing
        return members


_ALWAYS = Row._fields[: Row._fields.index("producers")]
_TAKEN = {*Row._fields, "result", "notes", "key", "line", "caveat"}


def column_of(name: str) -> str:
    """A field's column. It gives way to one of ours that has the same name."""
    return f"field.{name}" if name in _TAKEN or name.startswith(("books.", "field.")) else name


def headings_of(fields: Sequence[str] = (), *, producers: bool = False) -> list[str]:
    """The members of every row."""
    asked = [*map(column_of, fields), "missing"] if fields else []
    return [*_ALWAYS, *["producers"] * producers, *asked]


def field_text(row: Members, name: str) -> str:
    """A field as a cell shows it."""
    value = row[column_of(name)]
    text = "" if value is None else text_of(value)
    return f"{text} {MISSING}".lstrip() if name in (row["missing"] or ()) else text


def producers_of(trail: Trail, names: Mapping[str, str]) -> list[str]:
    """The names of a trail's signers, from those that the log gives by key."""
    keys = (key for member in trail.members for key in member.signers)
    return list(dict.fromkeys(names[key] for key in keys if key in names))


def row_of(
    trail: Trail,
    link: Callable[[str], str],
    names: Mapping[str, str] | None = None,
    cells: Mapping[str, Cell] | None = None,
) -> Row:
    """`link` gives the permalink of a capsule id, and `cells` has the trail's fields."""
    opening, (first, last) = trail.opening, trail.period
    return Row(
        trail.id,
        [member.capsule_id for member in trail.members],
        list(dict.fromkeys(outline.action_id for outline in trail.outlines)),
        opening.operator if opening else None,
        opening.developer if opening else None,
        trail.effect or None,
        first or None,
        last or None,
        trail.state,
        trail.human,
        list(trail.findings),
        link(trail.root.capsule_id),
        producers_of(trail, names) if names else None,
        {name: cell.shown for name, cell in cells.items()} if cells else None,
        [name for name, cell in cells.items() if cell.missing] if cells else None,
    )


def table_lines(rows: Iterable[Row]) -> Iterator[str]:
    """Trails for a terminal."""
    return aligned(map(_columns, rows))


def aligned(rows: Iterable[Mapping[str, str]]) -> Iterator[str]:
    """Columns as wide as the first rows need, so that none has to wait for the last."""
    rows = iter(rows)
    first = list(islice(rows, 1000))
    lines = [list(map(visible, first[0])), *(row.values() for row in first)] if first else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in chain(lines, (row.values() for row in rows)):
        yield "  ".join(map(str.ljust, line, widths)).rstrip() + "\n"


def short(name: str) -> str:
    """A stranger's text as a terminal's column shows it."""
    return visible(name[:60]) + "…" * (len(name) > 60) or "-"


def _columns(row: Row) -> dict[str, str]:
    columns = {
        "TRAIL": row.trail[:12],
        "BEGAN": time_in_words(row.first) if row.first else "-",
        "STATE": row.state,
        "HUMAN": row.human,
        "AGENT": short(row.agent or ""),
        "ACTION": short("".join(row.action_ids[:1])),
    }
    if row.fields:
        members = row.members()
        columns |= {f"{name} ": short(field_text(members, name)) for name in row.fields}
    columns["FINDINGS"] = " ".join(row.findings)
    if row.producers is not None:
        columns["PRODUCER, SAYS THE LOG"] = short(", ".join(row.producers))
    return columns


def csv_lines(rows: Iterable[Row], caveat: str = "") -> Iterator[str]:
    """Trails for a spreadsheet.

    A `caveat` is a column, so that no sorting or filtering loses it. It gets a row if none has one.
    """
    rows = iter(rows)
    first = list(islice(rows, 1))
    fields = [name for row in first for name in row.fields or ()]
    headings = headings_of(fields, producers=any(row.producers is not None for row in first))
    more = {"caveat": caveat} if caveat else {}
    lines = (row.members() | more for row in chain(first, rows))
    blank = [dict.fromkeys(headings) | more] if caveat and not first else []
    return csv_of([*headings, *more], chain(blank, lines), fields)


def csv_of(
    headings: Sequence[str], rows: Iterable[Members], fields: Sequence[str] = ()
) -> Iterator[str]:
    """RFC 4180. It starts with a byte order mark, without which Excel misreads UTF-8."""
    buffer = io.StringIO("\ufeff")
    buffer.seek(1)
    writer = csv.writer(buffer)

    def cells(row: Members) -> Iterable[object]:
        times = {name: _sortable(row[name]) for name in ("first", "last") if name in row}
        shown = {column_of(name): field_text(row, name) for name in fields}
        return {**row, **times, **shown}.values()

    for row in chain([headings], map(cells, rows)):
        writer.writerow(map(_cell, row))
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()


def _sortable(timestamp: str | None) -> str | None:
    """In UTC and to the second, because producers differ in offset and precision."""
    instant = instant_of(timestamp or "")
    return f"{instant.isoformat()[:19]}Z" if instant else timestamp


def _cell(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running a stranger's text as a formula."""
    if isinstance(value, list):
        return " ".join(map(_cell, value))
    text = "" if value is None else str(value)
    text = text if text.isprintable() else text.translate(_CONTROLS)
    if text.startswith(_FORMULA) or text.lstrip().startswith(_FORMULA):
        return text if _NEGATIVE.fullmatch(text) else f"'{text}"
    return text


@dataclass
class Tally:
    """What some trails add up to."""

    trails: int = 0
    capsules: int = 0
    unread: int = 0
    """Capsules whose text is withheld, or could not be read."""
    states: Counter[State] = field(default_factory=Counter)
    humans: Counter[Human] = field(default_factory=Counter)
    findings: Counter[Finding] = field(default_factory=Counter)

    def add(self, trail: Trail) -> Trail:
        """Count a trail, and pass it on."""
        self.trails += 1
        self.capsules += len(trail.members)
        if trail.state == "unknown":
            self.unread += sum(member.outline is None for member in trail.members)
        self.states[trail.state] += 1
        self.humans[trail.human] += 1
        for finding in trail.findings:
            self.findings[finding] += 1
        return trail
