"""What each capsule says by itself, which came before which, and which belong to one action."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from ..capsule.class1 import OPEN_VERDICTS
from ..capsule.links import answers, to_parent
from ..capsule.outline import Outline
from ..capsule.times import instant_of
from .trail import ABSENT, Human, KnownKeys, Member

REVIEW = "review_action"
GIVEN_UP = ("expired", "engine_failure")

STEPS_PER_CAPSULE = 1000
"""How much work a set of capsules may take for each of them. Only a dense web of links needs it."""

_UNREAD = Outline()
_EARLIER, _LATER = attrgetter("answered"), attrgetter("answers")
_DECISIONS: dict[str, Human] = {
    "accept": "approved", "approve": "approved", "reject": "refused", "deny": "refused",
}  # fmt: skip
# Where neither links nor clocks tell: a retry follows a failure, and a revert follows a success.
_RANKS = {"failed": 2, "confirmed": 3, "reverted": 4}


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
    """Whether a capsule is capsule-emit's record of an approval, whose effect is the review.

    It names that effect `review_action`, unless its caller chooses another name.
    """
    if not (by_human(outline) and outline.effect_status == "dispatched"):
        return False
    renamed = outline.decision == "approve" and bool(outline.action_digest)
    return (renamed or outline.effect_type == REVIEW) and decision_of(outline) == "approved"


def is_restated(outline: Outline) -> bool:
    """Whether a capsule only repeats its parent, so that the pair counts once."""
    return outline.link is not None and outline.link.relation == "duplicates"


def may_wait(outline: Outline) -> bool:
    """Whether a capsule is an open item until something closes it."""
    return outline.verdict_class in OPEN_VERDICTS and not is_restated(outline)


class Tangled(Exception):
    """The capsules' links take too much work to follow, or form a circle, as only false ids can."""


class Node:
    """A member among the capsules that it answers, and those that answer it."""

    __slots__ = (
        "above", "actions", "answered", "answers", "below", "bit", "clock", "closes", "decision",
        "effect", "human", "member", "outline", "place", "unplaced",
    )  # fmt: skip

    def __init__(self, member: Member) -> None:
        self.member = member
        self.outline = outline = member.outline or _UNREAD
        self.decision = decision_of(outline)
        self.human: Human = self.decision if by_human(outline) else "none"
        self.effect = "" if self.human == "approved" and is_review(outline) else outline.effect_type
        instant = instant_of(outline.timestamp)
        self.clock = instant.timestamp() if instant else None
        self.answered: list[Node] = []
        self.answers: list[Node] = []
        self.closes: list[Node] = []
        self.actions: list[Action] = []
        self.place: tuple[float, int, int, int] = (0, 0, 0, 0)
        self.unplaced = 0
        # Each decision has a bit. These are the decisions among its ancestors and its descendants.
        self.bit = self.above = self.below = 0

    def descends_from(self, other: "Node") -> bool:
        """Whether links prove it the later. One of the two must be a refusal or a human's."""
        return bool(self.above & other.bit or other.below & self.bit)

    def follows(self, other: "Node") -> bool:
        """Whether it is the later by links or, where they do not tell, by the producers' clocks."""
        if self.descends_from(other):
            return True
        if self.clock is None or other.clock is None:
            return False
        return self.clock > other.clock and not other.descends_from(self)

    def speaks_for(self, root: "Node", known: KnownKeys) -> bool:
        """Whether it has every signer of the root's first entry, or a key that is allowed."""
        owners, member = root.member.first_signers, self.member
        if owners == member.first_signers or set(owners).issubset(member.signers):
            return True
        return known.allow(member, root.member.outline)


@dataclass(eq=False, slots=True)
class Action:
    """The members of one trail, each after all that it answers."""

    effect: str
    nodes: list[Node] = field(default_factory=list)


class Graph:
    """Capsules, joined by the links that answer. It raises `Tangled` once it has done too much."""

    def __init__(self, members: Sequence[Member], known: KnownKeys) -> None:
        self.known = known
        self._steps = STEPS_PER_CAPSULE * len(members)
        self.nodes = _in_order(_linked(members))
        decisions = [
            node for node in self.nodes if node.decision == "refused" or node.human != "none"
        ]
        if decisions:
            self.spend(len(decisions) * len(self.nodes) // 4)
            self._trace(decisions)

    def spend(self, steps: int) -> None:
        """Account for some work."""
        self._steps -= steps
        if self._steps < 0:
            raise Tangled

    def _trace(self, decisions: list[Node]) -> None:
        for number, node in enumerate(decisions):
            node.bit = 1 << number
        for node in self.nodes:
            for earlier in node.answered:
                node.above |= earlier.above | earlier.bit
        for node in reversed(self.nodes):
            for later in node.answers:
                node.below |= later.below | later.bit

    def generations(self, nodes: Iterable[Node]) -> Iterator[list[Node]]:
        """These capsules, then those that they answer, and so on back. Each comes once."""
        line = list(nodes)
        seen = set(line)
        while line:
            yield line
            earlier = [one for node in line for one in node.answered]
            self.spend(len(earlier))
            line = [one for one in dict.fromkeys(earlier) if one not in seen]
            seen.update(line)

    def actions(self) -> list[Action]:
        """Sort the capsules into actions."""
        actions: list[Action] = []
        effects: set[str] = set()
        for node in self.nodes:
            for earlier in node.answered:
                joined = self._joined_through(node, earlier, effects)
                self.spend(10 * len(joined))
                node.actions += joined
            if len(node.answered) > 1:
                node.actions = list(dict.fromkeys(node.actions))
            if not node.actions:
                actions.append(Action(node.effect or self._effect_under(node)))
                effects.add(actions[-1].effect)
                node.actions = actions[-1:]
            for action in node.actions:
                action.nodes.append(node)
        return actions

    def in_doubt(self) -> set[Action]:
        """The actions that might read otherwise if every text were at hand. Call `actions` first.

        What follows an unread capsule depends on its effect, its decision and its clock. And a
        capsule whose own action is uncertain might belong to that of any of its ancestors.
        """
        unread = [node for node in self.nodes if node.member.outline is None]
        if not unread:
            return set()
        following = _reached(unread, _LATER)
        near = {*unread, *(later for node in unread for later in node.answers)}
        # `supersedes` joins its parent's action, whatever either text says.
        uncertain = [node for node in near if not node.answered or node.closes != node.answered]
        # A root that names no effect takes one from below, and that decides who joins it.
        uncertain += (n for n in _reached(following, _EARLIER) if not (n.answered or n.effect))
        affected = following | _reached(_reached(uncertain, _LATER), _EARLIER)
        return {action for node in affected for action in node.actions}

    def _joined_through(self, node: Node, earlier: Node, effects: set[str]) -> list[Action]:
        """The actions that a capsule joins by answering another. `effects` are those so far."""
        if not node.effect or earlier in node.closes:
            return earlier.actions
        if len(earlier.actions) == 1 and earlier.actions[0].effect == node.effect:
            return earlier.actions
        # Adapters use `confirms` for mere sequence, so its own action may lie further back.
        for line in self.generations([earlier]) if node.effect in effects else ():
            self.spend(sum(len(one.actions) for one in line))
            found = [its for one in line for its in one.actions if its.effect == node.effect]
            if len(found) > 1:  # One decision on several actions, of which this may be just one.
                found = list(dict.fromkeys(found))
                return [its for its in found if _same_action(node, its.nodes[0])] or found
            if found:
                return found
        # A capsule whose text is not at hand may have had this effect.
        return [] if earlier.member.outline else earlier.actions

    def _effect_under(self, root: Node) -> str:
        """The effect of an action whose root names none: the likeliest of the first named below."""
        plain, seen = [root], {root}
        named: list[Node] = []
        for node in plain:
            self.spend(len(node.answers))
            for later in node.answers:
                if later not in seen:
                    seen.add(later)
                    (named if later.effect else plain).append(later)
        if len(named) < 2:
            return named[0].effect if named else ""

        def doubt(node: Node) -> tuple[object, ...]:
            """A stranger must not choose the effect, and so part an action from its refusal."""
            named_so = root.outline.action_id.partition("/")[0] == node.effect
            alike = named_so or _same_action(node, root)
            return not node.speaks_for(root, self.known), not alike, node.place[:2], node.effect

        return min(named, key=doubt).effect


def _reached(nodes: Iterable[Node], step: Callable[[Node], list[Node]]) -> set[Node]:
    """These capsules, and all that any number of steps lead to."""
    waiting = list(nodes)
    found = set(waiting)
    while waiting:
        fresh = set(step(waiting.pop())) - found
        found |= fresh
        waiting += fresh
    return found


def _same_action(one: Node, other: Node) -> bool:
    same_input = not set(one.outline.input_digests).isdisjoint(other.outline.input_digests)
    return same_input or one.outline.action_id == other.outline.action_id


def _linked(members: Sequence[Member]) -> list[Node]:
    """A parent that is not at hand keeps its place. A cited capsule need never be logged."""
    nodes = {member.capsule_id: Node(member) for member in members}
    for member in members:
        for target, kind in member.links:
            if target not in nodes and answers(kind) and to_parent(kind):
                nodes[target] = Node(Member(target, ABSENT, None))
    for member in members:
        node = nodes[member.capsule_id]
        for target, kind in member.links:
            if not answers(kind) or target not in nodes:
                continue
            earlier = nodes[target]
            node.answered.append(earlier)
            earlier.answers.append(node)
            decides = kind == "responds_to" and node.human != "none" and may_wait(earlier.outline)
            if kind == "supersedes" or decides:
                node.closes.append(earlier)
        node.unplaced = len(node.answered)
    return list(nodes.values())


def _in_order(nodes: list[Node]) -> list[Node]:
    """Each after all that it answers, and otherwise by the clocks. The log only breaks ties."""
    placed = [node for node in nodes if not node.answered]
    for node in placed:
        time, depth = float("-inf") if node.clock is None else node.clock, 0
        for earlier in node.answered:
            time = max(time, earlier.place[0])
            depth = max(depth, earlier.place[1] + 1)
        rank = _RANKS.get(node.outline.effect_status, node.outline.verdict_class in GIVEN_UP)
        node.place = time, depth, rank, node.member.entry
        for later in node.answers:
            later.unplaced -= 1
            if not later.unplaced:
                placed.append(later)
    if len(placed) < len(nodes):
        raise Tangled
    return sorted(placed, key=lambda node: node.place)
