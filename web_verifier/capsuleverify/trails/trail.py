"""A trail, its members, and the filter that picks trails out."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, NamedTuple, Self, get_args

from ..capsule.links import Link, answers
from ..capsule.outline import MAX_NAME, Outline, shortened
from ..capsule.times import Instant, instant_of, parse_bound
from ..log.producers import Producers
from ..problems import Malformed
from ..text import quoted

State = Literal[
    "confirmed", "unconfirmed", "pending", "open", "refused", "failed", "reverted", "recorded",
    "unsettled", "unknown",
]  # fmt: skip
Human = Literal["approved", "refused", "none"]
Finding = Literal[
    "effect_after_refusal", "after_other_refusal", "approved_other_input", "after_other_approval",
    "concurrent_supersedes", "signer_changed", "operator_changed",
]  # fmt: skip
Remark = Literal[
    "unrecognised",  # What it says is only its signer's claim.
    "stands",  # It is a human's decision that gives the trail its `human`.
    "afterwards",  # It is a human's decision that came after the action ran.
    "lost",  # An earlier capsule closed the same step.
    "review",  # It is an approval, whose effect is the review and not the action.
    "answers_absent",  # It responds to a capsule that is not at hand.
]
Mark = Finding | Remark

STATES: tuple[State, ...] = get_args(State)
HUMANS: tuple[Human, ...] = get_args(Human)
FINDINGS: tuple[Finding, ...] = get_args(Finding)

ABSENT = -1
"""The entry of a capsule that is known only because another links to it."""


class Member(NamedTuple):
    """A capsule, as much of it as a trail needs. Keys are in hex."""

    capsule_id: str
    entry: int
    """Its first entry in the log, or its place in whatever else orders the capsules."""
    outline: Outline | None
    """None if its text is withheld or was not read."""
    links: tuple[Link, ...] = ()
    """They may be known without the text."""
    first_signers: tuple[str, ...] = ()
    """The keys that signed its first entry."""
    later_signers: tuple[str, ...] = ()
    """The other keys that signed a later entry."""
    further: tuple[int, ...] = ()
    """The later entries, which only add signatures."""

    @classmethod
    def of(
        cls, capsule_id: str, entry: int, outline: Outline | None, signers: Iterable[bytes] = ()
    ) -> Self:
        """From one entry, with the links that its text gives."""
        keys = tuple(map(bytes.hex, dict.fromkeys(signers)))
        return cls(capsule_id, entry, outline, outline.links if outline else (), keys)

    @property
    def signers(self) -> tuple[str, ...]:
        """The keys of all its entries."""
        return self.first_signers + self.later_signers

    @property
    def answered(self) -> list[str]:
        """The ids of the capsules that it answers. No other link joins a trail."""
        return [target for target, kind in self.links if answers(kind)]

    def combined(self, other: "Member") -> "Member":
        """With another entry of the same capsule, or with a second reading of the same entry."""
        logged = [one for one in (self, other) if one.entry != ABSENT]
        entry, *further = sorted({at for one in logged for at in (one.entry, *one.further)})
        first = {key: None for one in logged if one.entry == entry for key in one.first_signers}
        later = {key: None for one in logged for key in one.signers if key not in first}
        outline, links = self.outline or other.outline, self.links or other.links
        return Member(self.capsule_id, entry, outline, links, (*first,), (*later,), (*further,))


class KnownKeys(NamedTuple):
    """The keys that may speak in a trail that they did not start."""

    own: Collection[bytes] = ()
    """The reader's producer keys."""
    producers: Producers = Producers()
    """The log's latest list. A retired key keeps its word, and a compromised one does not."""

    def allow(self, member: Member, root: Outline | None) -> bool:
        """Whether a signer of the member may speak for the root's agent and operator."""
        keys = [bytes.fromhex(key) for key in member.signers]
        # A root whose text is not at hand is covered only by a key that may sign for anyone.
        return any(key in self.own for key in keys) or self.producers.vouch(keys, root or Outline())

    def terms(self) -> dict[str, str]:
        """What each key may do, spelt so that a store can tell when that has changed."""
        listed = self.producers.listed.values()
        scopes = {
            one.key.hex(): ascii((one.agents, one.operators))
            for one in listed
            if one.standing != "compromised"
        }
        return dict(sorted((scopes | {key.hex(): "own" for key in self.own}).items()))


NO_KEYS = KnownKeys()


class Trail(NamedTuple):
    """What the capsules of one action say, taken together."""

    id: str
    """The root's capsule id. If the root is not at hand, the id by which a member names it."""
    members: tuple[Member, ...]
    """In log order."""
    steps: tuple[Member, ...]
    """The same, each after all that it answers, and otherwise by the producers' clocks."""
    readings: tuple[State, State]
    """The state by the recognised members alone, and by all of them."""
    human: Human = "none"
    effect: str = ""
    """The type of the action's effect, if a member gives one."""
    waiting: Member | None = None
    """If either reading is `open`, the latest item that waits."""
    marks: tuple[tuple[str, Mark], ...] = ()
    """What is remarkable about which capsule."""
    other_effect: str = ""
    """With `after_other_refusal` or `after_other_approval`, the effect that was decided on."""
    whole: bool = True
    """False if a limit kept members out, so that it is `unknown`."""

    @property
    def root(self) -> Member:
        """The root, or else the first member that names it."""
        return self.steps[0]

    @property
    def state(self) -> State:
        """What both readings say."""
        return self.readings[0] if self.readings[0] == self.readings[1] else "unsettled"

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What deserves a look. A finding never changes a verdict."""
        marked = {mark for _, mark in self.marks}
        return tuple(finding for finding in FINDINGS if finding in marked) if marked else ()

    def marked(self, mark: Mark) -> list[Member]:
        """The steps that have a mark."""
        ids = {capsule_id for capsule_id, its_mark in self.marks if its_mark == mark}
        return [step for step in self.steps if step.capsule_id in ids]

    @property
    def outlines(self) -> list[Outline]:
        """Those of the members that were read."""
        return [member.outline for member in self.members if member.outline]

    @property
    def opening(self) -> Outline | None:
        """The root's outline, or else the first that was read."""
        return self.root.outline or next(iter(self.outlines), None)

    @property
    def period(self) -> tuple[str, str]:
        """The earliest and the latest of the producers' times, as they wrote them."""
        stamps = [outline.timestamp for outline in self.outlines] or [""]
        if len(stamps) > 1:
            timed = [(instant, stamp) for stamp in stamps if (instant := instant_of(stamp))]
            stamps = [stamp for _, stamp in sorted(timed)] or stamps
        return stamps[0], stamps[-1]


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
        """Whether the trail meets every condition, or might by what is not known of it."""
        if trail.state == "unknown":
            return not trail.whole or self._has_capsule(trail)
        return self.is_met_by(trail)

    def is_met_by(self, trail: Trail) -> bool:
        """Whether what is known of the trail meets every condition."""
        outlines = trail.outlines
        return (
            self.state in (None, trail.state, *trail.readings)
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
            and self._has_capsule(trail)
        )

    def _has_capsule(self, trail: Trail) -> bool:
        prefix = (self.capsule or "").lower()
        return not prefix or any(member.capsule_id.startswith(prefix) for member in trail.members)

    def _within(self, timestamp: str) -> bool:
        (start, end), instant = self.period, instant_of(timestamp)
        return instant is not None and (start or instant) <= instant <= (end or instant)


EVERY_TRAIL = Filter()


def _may_hold(name: str, part: str) -> bool:
    """Anything may be in what was cut from a name, and padding must not hide a trail."""
    return part in name or len(name) > MAX_NAME
