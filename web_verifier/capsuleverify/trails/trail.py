"""A trail: the capsules of one action, joined by `confirms` and `supersedes`."""

from typing import Literal, NamedTuple, get_args

from ..capsule.outline import Outline
from ..capsule.times import instant_of

State = Literal[
    "confirmed", "unconfirmed", "open", "refused", "failed", "reverted", "recorded", "unknown"
]
Human = Literal["approved", "refused", "none"]
Finding = Literal[
    "effect_after_refusal", "concurrent_supersedes", "signer_changed", "operator_changed"
]
Mark = Finding | Literal["decided_too_late", "own_effect"]

STATES: tuple[State, ...] = get_args(State)
HUMANS: tuple[Human, ...] = get_args(Human)
FINDINGS: tuple[Finding, ...] = get_args(Finding)
JOINING = ("confirms", "supersedes")


class Member(NamedTuple):
    """A capsule, as much of it as a trail needs."""

    capsule_id: str
    entry: int
    """Its first entry in the log, or its place in whatever else orders the capsules."""
    outline: Outline | None
    """None if its text is withheld or was not read."""
    signers: tuple[str, ...] = ()
    """The keys, in hex, of all its entries."""
    further: tuple[int, ...] = ()
    """The later entries, which only add signatures."""

    @property
    def parent(self) -> str | None:
        """The capsule that it confirms or supersedes. No other relation joins a trail."""
        link = self.outline and self.outline.link
        return link.parent if link and link.relation in JOINING else None


class Trail(NamedTuple):
    """What the capsules of one action say, taken together."""

    id: str
    """The root's capsule id. If the root is not at hand, the id by which a member names it."""
    members: tuple[Member, ...]
    """In log order."""
    root: Member
    """The root, or else the first member that names it."""
    state: State
    human: Human
    effect: str
    """The type of the action's effect, if a member gives one."""
    waiting: Member | None
    """In the state `open`, the latest item that waits."""
    marks: tuple[tuple[str, Mark], ...]
    """What is remarkable about which capsule."""
    whole: bool
    """False if it has more members than were folded, and is `unknown` for that reason."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What deserves a look. A finding never changes a verdict."""
        marked = {mark for _, mark in self.marks}
        return tuple(finding for finding in FINDINGS if finding in marked)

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
