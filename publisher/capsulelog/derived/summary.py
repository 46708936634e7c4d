"""`summary.json`: the little that the home page and the feed need to know about the whole log."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from ..storage.base import Storage
from .from_entries import RECENT, Derived, Row

PATH = "summary.json"
CHART_DAYS = 30
GROUPS = {
    "refused": "Refused",
    "waiting": "Awaited a decision",
    "error": "Failed",
    "unconfirmed": "Sent, not confirmed",
    "confirmed": "Confirmed",
    "other": "Other",
}


@dataclass
class Summary:
    size: int = 0
    """How many entries the derived files cover. This file is written after all of them."""
    recent: list[Row] = field(default_factory=list)
    totals: dict[str, int] = field(default_factory=dict)
    days: dict[str, dict[str, int]] = field(default_factory=dict)
    open: dict[str, int] = field(default_factory=dict)
    """The number of open items on each page of them that has any."""

    def take(self, derived: Derived) -> None:
        self.recent = [*self.recent, *derived.recent][-RECENT:]
        for (day, group), count in derived.outcomes.items():
            for counts in [self.totals, *([self.days.setdefault(day, {})] if day else [])]:
                counts[group] = counts.get(group, 0) + count
        self.days = dict(sorted(self.days.items())[-CHART_DAYS:])

    def serialize(self) -> bytes:
        return json.dumps(asdict(self), sort_keys=True).encode() + b"\n"

    def chart(self) -> list[dict[str, Any]]:
        """A row for each kind of outcome. Refusals have theirs even when there are none."""
        days = sorted(self.days)
        rows = [
            {"group": group, "name": name, "counts": [self.days[day].get(group, 0) for day in days]}
            for group, name in GROUPS.items()
        ]
        return [
            row for row in rows if any(row["counts"]) or row["group"] in ("refused", "confirmed")
        ]


def load_summary(storage: Storage) -> Summary | None:
    try:
        stored = json.loads(storage.read(PATH) or "")
        return Summary(
            int(stored["size"]),
            [Row(*row) for row in stored["recent"]],
            dict(stored["totals"]),
            {day: dict(counts) for day, counts in stored["days"].items()},
            dict(stored["open"]),
        )
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
