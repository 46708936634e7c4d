"""Which trails a reader asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

from ..capsule.outline import MAX_NAME, shortened
from ..capsule.times import Instant, instant_of, parse_bound
from ..problems import Malformed
from ..text import quoted
from .trail import FINDINGS, HUMANS, STATES, Trail

_CHOICES = {"state": STATES, "human": HUMANS, "finding": FINDINGS}
_SPELT = {"start": "from", "end": "to"}


@dataclass(frozen=True)
class Filter:
    """Conditions that must all hold, each of some member. It raises `Malformed` if one cannot."""

    agent: str | None = None
    operator: str | None = None
    action: str | None = None
    """Any part of an action id."""
    effect: str | None = None
    state: str | None = None
    human: str | None = None
    finding: str | None = None
    start: str | None = None
    end: str | None = None
    capsule: str | None = None
    """A capsule id, or its start."""

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise Malformed(f"{name} is one of {', '.join(choices)}, not {quoted(value)}")
        start, end = self.period
        if start and end and start > end:
            raise Malformed("the period ends before it starts")

    @classmethod
    def of(cls, terms: Mapping[str, str]) -> Self:
        """From values named as the command's options are. Other names and blanks are ignored."""
        names = [field.name for field in fields(cls)]
        return cls(**{name: terms.get(_SPELT.get(name, name)) or None for name in names})

    @property
    def terms(self) -> dict[str, str]:
        """The conditions, named as the command's options are."""
        given = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {_SPELT.get(name, name): value for name, value in given if value is not None}

    @cached_property
    def period(self) -> tuple[Instant | None, Instant | None]:
        """The first and the last instant that match."""
        return (
            None if self.start is None else parse_bound(self.start, end=False),
            None if self.end is None else parse_bound(self.end, end=True),
        )

    def matches(self, trail: Trail) -> bool:
        """Whether the trail meets every condition."""
        outlines, prefix = trail.outlines, (self.capsule or "").lower()
        return (
            self.state in (None, trail.state)
            and self.human in (None, trail.human)
            and (self.finding is None or self.finding in trail.findings)
            and (self.agent is None or any(o.developer == shortened(self.agent) for o in outlines))
            and (
                self.operator is None
                or any(o.operator == shortened(self.operator) for o in outlines)
            )
            and (self.action is None or any(_may_hold(o.action_id, self.action) for o in outlines))
            and (
                self.effect is None
                or any(o.effect_type == shortened(self.effect) for o in outlines)
            )
            and (self.period == (None, None) or any(self._within(o.timestamp) for o in outlines))
            and (not prefix or any(m.capsule_id.startswith(prefix) for m in trail.members))
        )

    def _within(self, timestamp: str) -> bool:
        (start, end), instant = self.period, instant_of(timestamp)
        return instant is not None and (start or instant) <= instant <= (end or instant)


def _may_hold(name: str, part: str) -> bool:
    """Anything may be in what was cut from a name, and padding must not hide a trail."""
    return part in name or len(name) > MAX_NAME
