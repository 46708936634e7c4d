"""`summary.json`: the little that the home page and the feed need to know about the whole log."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from capsuleverify.capsule.times import day_of
from capsuleverify.present.trail_words import CLAIM, FINDING_LABELS, STATE_GROUPS, STATE_LABELS
from capsuleverify.trails.trail import KnownKeys, Mark, State, Trail

from ..storage.base import Storage
from .from_entries import RECENT, Derived
from .history import History
from .pages import Row

PATH = "summary.json"
CHART_DAYS = 30

_NOTES: dict[Mark, str] = {
    "unrecognised": CLAIM,
    "effect_after_refusal": FINDING_LABELS["effect_after_refusal"],
    "after_other_refusal": FINDING_LABELS["after_other_refusal"],
    "approved_other_input": FINDING_LABELS["approved_other_input"],
}


class Series(NamedTuple):
    """A row of the chart: how many trails that began on each day are now in one state."""

    state: State
    name: str
    group: str
    counts: list[int]


@dataclass
class Summary:
    """The counts and recent rows of the entries that have been derived."""

    size: int = 0
    """How many entries the derived files cover. This file is written after all of them."""
    recent: list[Row] = field(default_factory=list)
    totals: dict[State, int] = field(default_factory=dict)
    """Trails by state, as a query would count them."""
    days: dict[str, dict[State, int]] = field(default_factory=dict)
    """The same, for the trails that began on the latest days that any capsule names."""
    after_refusal: int = 0
    """Trails with the finding `effect_after_refusal`."""
    after_other_refusal: int = 0
    """Trails with the finding of that name."""
    readings: dict[State, int] = field(default_factory=dict)
    """The `unsettled` trails, each by both of its readings."""
    notes: dict[str, list[str]] = field(default_factory=dict)
    """By entry, what its trail adds to a recent row."""
    open: dict[str, int] = field(default_factory=dict)
    """The number of open items on each page of them that has any."""
    history: History = field(default_factory=History)
    entries_on: dict[str, int] = field(default_factory=dict)
    """For each of `days`, how many entries name it."""

    def take(self, derived: Derived) -> None:
        """Note new entries. They bring no day back to the chart, so none is remembered."""
        self.recent = [*self.recent, *derived.recent][-RECENT:]
        self.notes = {at: notes for at, notes in self.notes.items() if self._is_recent(int(at))}
        days: dict[str, dict[State, int]] = {row.day: {} for row in derived.rows if row.day}
        self.days = dict(sorted((days | self.days).items())[-CHART_DAYS:])
        named = Counter(row.day for row in derived.rows if row.position >= self.size)
        self.entries_on = {day: self.entries_on.get(day, 0) + named[day] for day in self.days}

    def forget_days(self, days: Iterable[str]) -> bool:
        """Count out the days of withheld entries. False if an older day may return to the chart."""
        full = len(self.days) == CHART_DAYS
        for day in days:
            if day in self.entries_on:
                self.entries_on[day] -= 1
                if not self.entries_on[day]:
                    del self.entries_on[day], self.days[day]
        return not full or len(self.days) == CHART_DAYS

    def count(self, trail: Trail, change: int) -> None:
        """Count a trail in, with 1, or out, with -1."""
        for counts in (self.totals, self.days.get(day_of(trail.period[0]), {})):
            _add(counts, trail.state, change)
        for reading in trail.readings if trail.state == "unsettled" else ():
            _add(self.readings, reading, change)
        if findings := trail.findings:
            self.after_refusal += change * ("effect_after_refusal" in findings)
            self.after_other_refusal += change * ("after_other_refusal" in findings)
        for mark, note in _NOTES.items() if trail.marks else ():
            for entry in filter(self._is_recent, (step.entry for step in trail.marked(mark))):
                self._note(str(entry), note, change)

    def _is_recent(self, entry: int) -> bool:
        return bool(self.recent) and entry >= self.recent[0].position

    def _note(self, entry: str, note: str, change: int) -> None:
        notes = set(self.notes.pop(entry, ())) - {note}
        if change > 0:
            notes.add(note)
        if notes:
            self.notes[entry] = sorted(notes)

    def matching(self, state: State) -> int:
        """How many trails are in a state by either reading."""
        return self.totals.get(state, 0) + self.readings.get(state, 0)

    def recent_rows(self) -> list[Row]:
        """The recent rows. None reads as the agent's own word if it is only another key's."""
        return [
            row._replace(phrase=f"{row.phrase} ({'; '.join(notes).lower()})")
            if (notes := self.notes.get(str(row.position)))
            else row
            for row in self.recent
        ]

    def known_keys(self) -> KnownKeys:
        """The log's latest list of producers."""
        return KnownKeys((), self.history.in_force())

    def serialize(self) -> bytes:
        """The file's bytes, which are the same however the log was split into appends."""
        return json.dumps(asdict(self), sort_keys=True).encode() + b"\n"

    def chart(self) -> tuple[list[str], list[Series]]:
        """The latest days. Every state that the log has gets a row, even if they lack it."""
        days = sorted(day for day, counts in self.days.items() if counts)
        series = [
            Series(state, name, STATE_GROUPS[state], [self.days[day].get(state, 0) for day in days])
            for state, name in STATE_LABELS.items()
            if self.matching(state) or state in ("confirmed", "refused")
        ]
        return days, series


def _add(counts: dict[State, int], state: State, change: int) -> None:
    counts[state] = counts.get(state, 0) + change
    if not counts[state]:
        del counts[state]


def load_summary(storage: Storage) -> Summary | None:
    """None if it is missing, unusable or counted by older rules. Then all is derived again."""
    try:
        stored = json.loads(storage.read(PATH) or "")
        return Summary(
            int(stored["size"]),
            [Row(*row) for row in stored["recent"]],
            dict(stored["totals"]),
            {day: dict(counts) for day, counts in stored["days"].items()},
            int(stored["after_refusal"]),
            int(stored["after_other_refusal"]),
            dict(stored["readings"]),
            {str(int(at)): list(map(str, notes)) for at, notes in stored["notes"].items()},
            dict(stored["open"]),
            History.from_json(stored["history"]),
            {day: int(stored["entries_on"][day]) for day in stored["days"]},
        )
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
