"""`summary.json`: the little that the home page and the feed need to know about the whole log."""

import json
from dataclasses import asdict, dataclass, field

from capsuleverify.present.rows import Chart, chart_of, first_day
from capsuleverify.trails.trail import State, Trail

from ..storage.base import Storage
from .from_entries import RECENT, Derived
from .history import History
from .pages import Row

PATH = "summary.json"
CHART_DAYS = 30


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
    open: dict[str, int] = field(default_factory=dict)
    """The number of open items on each page of them that has any."""
    history: History = field(default_factory=History)

    def take(self, derived: Derived) -> None:
        """Note new entries. No day ever returns to the chart, so none needs to be remembered."""
        self.recent = [*self.recent, *derived.recent][-RECENT:]
        days: dict[str, dict[State, int]] = {row.day: {} for row in derived.rows if row.day}
        self.days = dict(sorted((days | self.days).items())[-CHART_DAYS:])

    def count(self, trail: Trail, change: int) -> None:
        """Count a trail in, with 1, or out, with -1."""
        self.after_refusal += change * ("effect_after_refusal" in trail.findings)
        for counts in (self.totals, self.days.get(first_day(trail), {})):
            counts[trail.state] = counts.get(trail.state, 0) + change
            if not counts[trail.state]:
                del counts[trail.state]

    def serialize(self) -> bytes:
        """The file's bytes, which are the same however the log was split into appends."""
        return json.dumps(asdict(self), sort_keys=True).encode() + b"\n"

    def chart(self) -> Chart:
        """As Explore draws it."""
        return chart_of({day: counts for day, counts in self.days.items() if counts})


def load_summary(storage: Storage) -> Summary | None:
    """None if it is missing or unusable, and then everything is derived again."""
    try:
        stored = json.loads(storage.read(PATH) or "")
        return Summary(
            int(stored["size"]),
            [Row(*row) for row in stored["recent"]],
            dict(stored["totals"]),
            {day: dict(counts) for day, counts in stored["days"].items()},
            int(stored["after_refusal"]),
            dict(stored["open"]),
            History.from_json(stored["history"]) if "history" in stored else History(),
        )
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
