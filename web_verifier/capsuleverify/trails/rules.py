"""How a trail stands. Only `trail_of` says whether an action is open, refused or done."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from ..capsule.chain import Chain
from ..capsule.class1 import OPEN_VERDICTS
from ..capsule.outline import Outline
from .trail import Human, Mark, Member, State, Trail

REVIEW = "review_action"

_AFTER_LINK = Outline._fields.index("link") + 1
_ENDINGS: dict[str, State] = {"confirmed": "confirmed", "failed": "failed", "reverted": "reverted"}
_DECISIONS: dict[str, Human] = {
    "accept": "approved", "approve": "approved", "reject": "refused", "deny": "refused",
}  # fmt: skip


def by_human(outline: Outline) -> bool:
    """Whether a human decided. The flag counts for nothing beside another kind of approver."""
    return outline.human_disposed and outline.approver == "human"


def decision_of(outline: Outline) -> Human:
    """What one capsule decides, whoever decided it."""
    if outline.verdict_class == "denied":  # capsule-emit leaves its default, `accept`, beside it.
        return "refused"
    if outline.verdict_class in OPEN_VERDICTS and not by_human(outline):
        return "none"  # A rule that blocks an action leaves it open, in the draft's words.
    return _DECISIONS.get(outline.decision, "none")


def is_review(outline: Outline) -> bool:
    """Whether a capsule has the form of capsule-emit's record of an approval."""
    spelt = outline.decision == "approve" or outline.effect_type == REVIEW
    cleared = outline.effect_status == "dispatched" and decision_of(outline) == "approved"
    return spelt and cleared and by_human(outline)


def may_wait(outline: Outline) -> bool:
    """Whether a capsule is an open item until something supersedes it."""
    restated = outline.link is not None and outline.link.relation == "duplicates"
    return outline.verdict_class in OPEN_VERDICTS and not restated


def trail_of(members: Sequence[Member], *, whole: bool = True) -> Trail:
    """Fold one trail's members, given in log order. `whole` is false if some are left out."""
    [first, *others] = members
    if others or not (whole and first.outline) or first.parent:
        return _folded(members, whole)
    # Most capsules stand alone, and differ only in their names.
    name, relation = first.capsule_id, first.outline.link and first.outline.link.relation
    like = _alone(relation, first.outline[_AFTER_LINK:-1])
    marks = like.marks and tuple((name, mark) for _, mark in like.marks)
    waiting = like.waiting and first
    return Trail(name, (first,), first, like.state, like.human, like.effect, waiting, marks, True)


@lru_cache(maxsize=256)
def _alone(relation: str | None, rest: tuple[Any, ...]) -> Trail:
    """The trail of a nameless capsule that joins no other. `rest` follows its outline's link."""
    link = None if relation is None else Chain("", relation)
    return _folded([Member("", 0, Outline("", "", "", "", link, *rest))], True)


def _folded(members: Sequence[Member], whole: bool) -> Trail:
    ordered = list(_parents_first(members))
    root = ordered[0]
    reading = _Reading(root, _own_effects(members))
    for member in ordered:
        if member.outline:
            reading.take(member, member.outline)
    known = whole and root.parent is None and all(member.outline for member in members)
    state = reading.state() if known else "unknown"
    waiting = [*reading.waiting.values()][-1] if state == "open" else None
    return Trail(
        root.parent or root.capsule_id,
        tuple(members),
        root,
        state,
        reading.human,
        reading.effect,
        waiting,
        tuple(reading.marks),
        whole,
    )


def _parents_first(members: Sequence[Member]) -> Iterator[Member]:
    """Log order, except that a link proves a parent older than a child that was logged first."""
    unread = {member.capsule_id for member in members}
    early: dict[str, list[Member]] = {}
    for member in members:
        if member.parent in unread:
            early.setdefault(member.parent or "", []).append(member)
            continue
        ready = [member]
        for next_member in ready:
            unread.discard(next_member.capsule_id)
            ready += early.pop(next_member.capsule_id, ())
        yield from ready
    # Only capsules with false ids can form a circle.
    yield from (member for member in members if member.capsule_id in unread)


def _own_effects(members: Iterable[Member]) -> set[str]:
    """The approvals whose effect is the review itself, as capsule-emit writes them.

    It names that effect `review_action`, unless its caller chooses another name.
    """
    approvals, others = {}, set()
    for capsule_id, _, outline, *_ in members:
        if outline and is_review(outline):
            approvals[capsule_id] = outline.effect_type
        elif outline and outline.effect_type:
            others.add(outline.effect_type)
    return {
        capsule_id
        for capsule_id, kind in approvals.items()
        if kind == REVIEW or (others and kind not in others)
    }


class _Reading:
    """What is known of an action after each of its capsules."""

    def __init__(self, root: Member, own_effects: set[str]) -> None:
        self._root, self._own_effects = root, own_effects
        self._superseded: set[str] = set()
        self._ending: State | None = None
        self._refused = self._dispatched = self._confirmed = False
        self.human: Human = "none"
        self.effect = ""
        self.waiting: dict[str, Member] = {}
        self.marks: list[tuple[str, Mark]] = []

    def take(self, member: Member, outline: Outline) -> None:
        if self._stands(member, outline):
            self._decide(member, outline)
        if member.capsule_id in self._own_effects:
            self.marks.append((member.capsule_id, "own_effect"))
        elif outline.effect_status:
            self._act(member, outline)
        if (root := self._root) is not member and root.outline and not root.parent:
            if (root.signers or member.signers) and set(root.signers).isdisjoint(member.signers):
                self.marks.append((member.capsule_id, "signer_changed"))
            if root.outline.operator != outline.operator:
                self.marks.append((member.capsule_id, "operator_changed"))

    def _stands(self, member: Member, outline: Outline) -> bool:
        """The earliest `supersedes` of a parent closes it, and any other loses."""
        if outline.link and outline.link.relation == "supersedes":
            if outline.link.parent in self._superseded:
                self.marks.append((member.capsule_id, "concurrent_supersedes"))
                return False
            self._superseded.add(outline.link.parent)
            self.waiting.pop(outline.link.parent, None)
        return True

    def _decide(self, member: Member, outline: Outline) -> None:
        decision = decision_of(outline)
        if may_wait(outline):
            self.waiting[member.capsule_id] = member
            self._refused = False  # A refusal that is taken further is open again.
        if decision == "none":
            return
        if by_human(outline) and self._confirmed:
            self.marks.append((member.capsule_id, "decided_too_late"))
        elif by_human(outline):
            self.human, self._refused = decision, decision == "refused"
        elif decision == "refused" or self._overrules(outline):
            self._refused = decision == "refused"

    def _overrules(self, outline: Outline) -> bool:
        """Producers write `accept` on mere reports too, which leave a refusal standing."""
        closes = outline.link is not None and outline.link.relation == "supersedes"
        acts = outline.effect_status not in ("", "planned")
        return acts or (closes and self.human != "refused")

    def _act(self, member: Member, outline: Outline) -> None:
        status = outline.effect_status
        self.effect = self.effect or outline.effect_type
        if status == "planned":
            return
        # A failure shows that the action was dispatched. Undoing it is no defiance of a refusal.
        ran = status in ("dispatched", "confirmed") or (status == "failed" and not self._dispatched)
        if ran and self.human == "refused":
            self.marks.append((member.capsule_id, "effect_after_refusal"))
        self._dispatched = True
        self._confirmed |= status == "confirmed"
        self._ending = _ENDINGS.get(status, self._ending)

    def state(self) -> State:
        if self._ending:
            return self._ending
        if self._refused:
            return "refused"
        if self._dispatched:
            return "unconfirmed"
        return "open" if self.waiting else "recorded"
