"""Trails as rows: for JSON Lines, a terminal or a spreadsheet, and counted."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from ..capsule.times import instant_of
from ..text import visible
from ..trails.trail import Finding, Human, State, Trail
from .outcome import time_in_words

_FORMULA = tuple("=+-@\t\r\uff1d\uff0b\uff0d\uff20")  # Some locales take the full-width signs too.
_CONTROLS = {
    code: f"⟨U+{code:04X}⟩" for code in (*range(32), *range(127, 160)) if chr(code) not in "\t\n\r"
}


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

    def members(self) -> dict[str, object]:
        """The row as a JSON line has it."""
        return {
            name: value
            for name, value in self._asdict().items()
            if name != "producers" or value is not None
        }


def producers_of(trail: Trail, names: Mapping[str, str]) -> list[str]:
    """The names of a trail's signers, from those that the log gives by key."""
    keys = (key for member in trail.members for key in member.signers)
    return list(dict.fromkeys(names[key] for key in keys if key in names))


def row_of(trail: Trail, link: Callable[[str], str], names: Mapping[str, str] | None = None) -> Row:
    """`link` gives the permalink of a capsule id."""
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
    )


def table_lines(rows: Iterable[Row]) -> Iterator[str]:
    """Columns as wide as the first rows need, so that none has to wait for the last."""
    lines = map(_columns, rows)
    first = list(islice(lines, 1000))
    if first:
        headings = ("TRAIL", "BEGAN", "STATE", "HUMAN", "AGENT", "ACTION", "FINDINGS")
        first.insert(0, (*headings, "PRODUCER, SAYS THE LOG")[: len(first[0])])
    widths = [max(map(len, column)) for column in zip(*first, strict=True)]
    for line in chain(first, lines):
        yield "  ".join(map(str.ljust, line, widths)).rstrip() + "\n"


def _columns(row: Row) -> tuple[str, ...]:
    def short(name: str) -> str:
        return visible(name[:60]) + "…" * (len(name) > 60) or "-"

    began = time_in_words(row.first) if row.first else "-"
    names = short(row.agent or ""), short("".join(row.action_ids[:1]))
    signed = [] if row.producers is None else [short(", ".join(row.producers))]
    return row.trail[:12], began, row.state, row.human, *names, " ".join(row.findings), *signed


def csv_lines(rows: Iterable[Row], caveat: str = "") -> Iterator[str]:
    """RFC 4180. It starts with a byte order mark, without which Excel misreads UTF-8.

    A `caveat` is a column, so that no sorting or filtering loses it. It gets a row if none has one.
    """
    buffer = io.StringIO("\ufeff")
    buffer.seek(1)
    writer = csv.writer(buffer)
    more = {"caveat": caveat} if caveat else {}
    lines = (
        row._replace(first=_sortable(row.first), last=_sortable(row.last)).members() | more
        for row in rows
    )
    blank: dict[str, object] = {**dict.fromkeys(Row._fields[:-1]), **more}
    first = list(islice(lines, 1)) or ([blank] if caveat else [])
    for row in chain([first[0] if first else blank], map(dict.values, chain(first, lines))):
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
    text = str(value or "")
    text = text if text.isprintable() else text.translate(_CONTROLS)
    return f"'{text}" if text.startswith(_FORMULA) or text.lstrip().startswith(_FORMULA) else text


@dataclass
class Tally:
    """What some trails add up to."""

    trails: int = 0
    capsules: int = 0
    states: Counter[State] = field(default_factory=Counter)
    humans: Counter[Human] = field(default_factory=Counter)
    findings: Counter[Finding] = field(default_factory=Counter)

    def add(self, trail: Trail) -> Trail:
        """Count a trail, and pass it on."""
        self.trails += 1
        self.capsules += len(trail.members)
        self.states[trail.state] += 1
        self.humans[trail.human] += 1
        for finding in trail.findings:
            self.findings[finding] += 1
        return trail
