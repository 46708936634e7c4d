"""A trail, its members, and the filter that picks trails out."""

from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter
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
    ran: bool = False
    """Whether any member says that the effect was sent, however that ended."""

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


Words = str | Iterable[str] | None
"""One value of a condition, or several, of which any will do."""

NAME_IN = {
    "agent": attrgetter("developer"),
    "operator": attrgetter("operator"),
    "action": attrgetter("action_id"),
    "effect": attrgetter("effect_type"),
    "model": attrgetter("model"),
    "epoch": attrgetter("epoch"),
}
"""For each condition on a name, where an outline has that name."""
TERMS = (*NAME_IN, "state", "human", "finding", "ran", "from", "to", "capsule")
_CHOICES = {"state": STATES, "human": HUMANS, "finding": FINDINGS, "ran": ("yes",)}
_SPELT = {"start": "from", "end": "to"}


class Filter:
    """Conditions that must all hold, each of some member. It raises `Malformed` if one cannot.

    They are named in `TERMS`, as the command's options are, or `start` and `end` for `from` and
    `to`. `action` is any part of an action id, and `capsule` is a capsule id or its start.
    """

    def __init__(self, **given: Words | bool) -> None:
        named = {_SPELT.get(term, term): _each_of(words) for term, words in given.items()}
        if strange := named.keys() - set(TERMS):
            raise TypeError(f"there is no filter named {min(strange)}")
        self.conditions = {term: named[term] for term in TERMS if named.get(term)}
        """The values of each term that was given."""
        for term, choices in _CHOICES.items():
            for value in self.conditions.get(term, ()):
                if value not in choices:
                    raise Malformed(f"{term} is one of {', '.join(choices)}, not {quoted(value)}")
        self.capsule = tuple(prefix.lower() for prefix in self.conditions.get("capsule", ()))
        starts = [parse_bound(time, end=False) for time in self.conditions.get("from", ())]
        ends = [parse_bound(time, end=True) for time in self.conditions.get("to", ())]
        if len(starts) > 1 or len(ends) > 1:
            raise Malformed("a period has one start and one end")
        if starts and ends and starts > ends:
            raise Malformed("the period ends before it starts")
        self.period: tuple[Instant | None, Instant | None]
        self.period = min(starts, default=None), max(ends, default=None)
        """The first and the last instant that match."""

    @classmethod
    def of(cls, terms: Mapping[str, Words]) -> Self:
        """From the values of a form or an address. Other names and blanks are ignored."""
        return cls(**{term: filter(None, _each_of(terms.get(term))) for term in TERMS})

    @property
    def terms(self) -> dict[str, str | list[str]]:
        """What `of` takes: each term's value, or a list if it has several."""
        given = self.conditions.items()
        return {term: values[0] if len(values) == 1 else list(values) for term, values in given}

    @property
    def options(self) -> list[str]:
        """The conditions as the command's options."""
        return [
            "--ran" if term == "ran" else f"--{term}={value}"
            for term, values in self.conditions.items()
            for value in values
        ]

    def but(self, **changes: Words) -> "Filter":
        """With other values for some terms. None lifts a condition."""
        return Filter(**(self.conditions | changes))

    def matches(self, trail: Trail) -> bool:
        """Whether the trail meets every condition, or might by what is not known of it."""
        if trail.state == "unknown":
            return not (trail.whole and self.capsule) or self._meets(trail, "capsule", self.capsule)
        return self.is_met_by(trail)

    def is_met_by(self, trail: Trail) -> bool:
        """Whether the members that were read meet every condition."""
        return all(self._meets(trail, *condition) for condition in self.conditions.items())

    def _meets(self, trail: Trail, term: str, values: tuple[str, ...]) -> bool:
        match term:
            case "state":
                return any(state in values for state in (trail.state, *trail.readings))
            case "human":
                return trail.human in values
            case "finding":
                return any(finding in values for finding in trail.findings)
            case "ran":
                return trail.ran
            case "from" | "to":
                return any(self._may_be_within(one.timestamp) for one in trail.outlines)
            case "capsule":
                return any(one.capsule_id.startswith(self.capsule) for one in trail.members)
            case "action":
                ids = [one.action_id for one in trail.outlines]
                return any(_may_hold(name, part) for name in ids for part in values)
        return not set(map(shortened, values)).isdisjoint(map(NAME_IN[term], trail.outlines))

    def _may_be_within(self, timestamp: str) -> bool:
        """A time that cannot be read may be any time, and must not hide a trail."""
        (start, end), instant = self.period, instant_of(timestamp)
        return instant is None or (start or instant) <= instant <= (end or instant)


def _each_of(words: Words | bool) -> tuple[str, ...]:
    if isinstance(words, bool):
        return ("yes",) if words else ()
    return (words,) if isinstance(words, str) else tuple(dict.fromkeys(words or ()))


EVERY_TRAIL = Filter()


def _may_hold(name: str, part: str) -> bool:
    """Anything may be in what was cut from a name, and padding must not hide a trail."""
    return part in name or len(name) > MAX_NAME
