"""How a trail stands. Only `trails_among` says whether an action is open, refused or done.

Another key can raise an alarm, but cannot clear one or take credit. So a trail is read twice: by
its recognised members alone, and by all of them. docs/concepts.md has the rules in words.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from ..capsule.chain import Chain
from ..capsule.outline import Outline
from .graph import GIVEN_UP, Action, Graph, Node, Tangled, is_restated, may_wait
from .trail import ABSENT, NO_KEYS, Human, KnownKeys, Mark, Member, State, Trail

_ENDINGS: dict[str, State] = {"confirmed": "confirmed", "failed": "failed", "reverted": "reverted"}
_UNKNOWN: tuple[State, State] = ("unknown", "unknown")
_ALARMS = ("effect_after_refusal", "approved_other_input")
_SAID = slice(Outline._fields.index("decision"), Outline._fields.index("links"))
_entry = attrgetter("entry")


def trails_around(
    subject: str, members: Sequence[Member], known: KnownKeys = NO_KEYS, *, whole: bool = True
) -> list[Trail]:
    """Of `trails_among` the members, those that the capsule with this id is in."""
    trails = trails_among(members, known, whole=whole)
    return [trail for trail in trails if any(one.capsule_id == subject for one in trail.members)]


def trails_among(
    members: Sequence[Member], known: KnownKeys = NO_KEYS, *, whole: bool = True
) -> list[Trail]:
    """The trails of all the capsules that answering links join, given once each in any order.

    If some may have been left out, `whole` is false and every trail is `unknown`. The trails come
    in the order of their first entries.
    """
    if len(members) == 1 and whole and (trail := _alone(members[0])):
        return [trail]
    try:
        graph = Graph(members, known)
        actions = graph.actions()
        in_doubt = graph.in_doubt()
        trails = [_trail(graph, one, whole=whole, certain=one not in in_doubt) for one in actions]
    except Tangled:
        logged = tuple(sorted(members, key=_entry))
        return [Trail(logged[0].capsule_id, logged, logged, _UNKNOWN, whole=False)]
    return sorted(trails, key=log_order)


def log_order(trail: Trail) -> tuple[int, str]:
    """Where a trail comes in a list. Two can start at one entry, which answers both."""
    return trail.members[0].entry, trail.id


def _alone(member: Member) -> Trail | None:
    """A short cut for most capsules, which stand alone and differ only in what no rule looks at."""
    outline = member.outline
    if outline is None or outline.action_digest or (member.links and member.answered):
        return None
    name, steps = member.capsule_id, (member,)
    like = _like(outline[_SAID], is_restated(outline))
    marks = like.marks and tuple((name, mark) for _, mark in like.marks)
    waiting = like.waiting and member
    return Trail(
        name, steps, steps, like.readings, like.human, like.effect, waiting, marks, ran=like.ran
    )


@lru_cache(maxsize=256)
def _like(said: tuple[Any, ...], restated: bool) -> Trail:
    """The trail of a nameless capsule."""
    outline = Outline("", "", "", "", Chain("", "duplicates") if restated else None, *said)
    graph = Graph([Member("", 0, outline)], NO_KEYS)
    return _trail(graph, graph.actions()[0], whole=True, certain=True)


def _trail(graph: Graph, action: Action, *, whole: bool, certain: bool) -> Trail:
    nodes = [node for node in action.nodes if node.member.entry != ABSENT]
    # If nothing is known of the root, the first capsule that was read stands in for it.
    root = next((node for node in nodes if node.member.outline or node.member.signers), nodes[0])
    others = [node for node in nodes[nodes.index(root) :] if not node.speaks_for(root, graph.known)]
    marks: list[tuple[Node, Mark]] = [(node, "signer_changed") for node in others]

    own = every = _Reading(graph, action, nodes)
    if others and (strangers := _unanswered(graph, nodes, others)):
        own = _Reading(graph, action, [node for node in nodes if node not in strangers])
        marks += _strangers_marks(every, strangers)
    marks += own.marks
    marks += _plain_marks(nodes, root)
    other_effect = ""
    for decision, effect in _decisions_on_other_effects(action) if every.runs else ():
        refused = decision == "refused"
        marks.append((root, "after_other_refusal" if refused else "after_other_approval"))
        other_effect = effect if refused else other_effect or effect

    steps = tuple(node.member for node in nodes)
    known = whole and certain
    waiting = known and (own.open_item or every.open_item)
    return Trail(
        action.nodes[0].member.capsule_id,
        tuple(sorted(steps, key=_entry)),
        steps,
        (own.state, every.state) if known else _UNKNOWN,
        own.human,
        action.effect,
        waiting.member if waiting else None,
        tuple(dict.fromkeys((node.member.capsule_id, mark) for node, mark in marks)),
        other_effect,
        whole,
        bool(own.runs or every.runs),
    )


def _unanswered(graph: Graph, nodes: list[Node], others: list[Node]) -> set[Node]:
    """Those of other keys' capsules that no recognised member has taken up by answering them."""
    strangers = set(others)
    for line in graph.generations([node for node in nodes if node not in strangers]):
        strangers.difference_update(line)
    return strangers


def _strangers_marks(every: "_Reading", strangers: set[Node]) -> Iterator[tuple[Node, Mark]]:
    """Strangers add findings, but take nothing from a recognised member's standing."""
    contested = {earlier for node in every.lost for earlier in node.closes}
    for node in sorted(strangers, key=lambda node: node.place):
        yield node, "unrecognised"
        if not contested.isdisjoint(node.closes):
            yield node, "concurrent_supersedes"
    for node, mark in every.marks:
        if mark in _ALARMS or (node in strangers and mark in ("review", "afterwards")):
            yield node, mark


def _plain_marks(nodes: list[Node], root: Node) -> Iterator[tuple[Node, Mark]]:
    operator = root.outline.operator
    for node in nodes:
        if operator and node.outline.operator not in ("", operator):
            yield node, "operator_changed"
        if len(node.member.links) > len(node.answered) < len(node.member.answered):
            yield node, "answers_absent"


def _decisions_on_other_effects(action: Action) -> list[tuple[Human, str]]:
    """The human decisions that the root answers, each with the effect that it was about."""
    return sorted(
        (earlier.human, other.effect)
        for earlier in action.nodes[0].answered
        if earlier.human != "none"
        for other in earlier.actions
    )


class _Reading:
    """What some of an action's capsules say. They come each after all that it answers."""

    def __init__(self, graph: Graph, action: Action, nodes: list[Node]) -> None:
        self._graph, self._action = graph, action
        self.marks: list[tuple[Node, Mark]] = []
        self.lost: set[Node] = set()
        self._closed: set[Node] = set()
        self._close([node for node in nodes if node.closes])
        self._standing = [node for node in nodes if node not in self.lost]
        self._effects = [node for node in nodes if node.outline.effect_status and self._acts(node)]
        ran = [node for node in self._effects if node.outline.effect_status != "planned"]
        # A revert shows that the action ran, but is not what ran it.
        self.runs = [node for node in ran if node.outline.effect_status != "reverted"] or ran

        self.human: Human = "none"
        self._refusals: list[Node] = []
        """Those that stand, by a human or a rule, and that the action did not defy."""
        if decisions := [node for node in self._standing if node.bit]:
            graph.spend(len(decisions) * len(nodes))
            self._decide(decisions)
        self.open_item: Node | None = None
        self.state = self._state()

    def _close(self, closers: list[Node]) -> None:
        """The first in the log to close a step wins, and any other loses."""
        for node in sorted(closers, key=lambda node: node.member.entry):
            self._graph.spend(len(node.closes))
            steps = [earlier for earlier in node.closes if self._action in earlier.actions]
            if steps and self._closed.issuperset(steps):
                self.lost.add(node)
                self.marks += [(node, "concurrent_supersedes"), (node, "lost")]
            self._closed.update(steps)

    def _acts(self, node: Node) -> bool:
        """Whether a capsule's effect is the action's, and not an approval's own."""
        outline = node.outline
        if node.human == "approved" and outline.effect_status == "dispatched":
            named_otherwise = outline.decision == "approve" and node.effect != self._action.effect
            if named_otherwise or node.effect != outline.effect_type:
                self.marks.append((node, "review"))
                return False
        return True

    def _decide(self, decisions: list[Node]) -> None:
        approvals = [node for node in decisions if node.human == "approved"]
        counting = {node: None for node in approvals if self._in_time(node)}
        self.marks += [(node, "afterwards") for node in approvals if node not in counting]
        refusals = []
        for node in decisions:
            if node.human == "refused" and self._refusal_stands(node, approvals, counting):
                refusals.append(node)
            elif node.human == "none" and not (self._defying(node) or self._lifted(node)):
                self._refusals.append(node)
        self.human = "refused" if refusals else "approved" if counting else "none"
        self.marks += [(node, "stands") for node in refusals or counting]

        approved = {node.outline.action_digest for node in counting} - {""}
        with_input = [run for run in self.runs if run.outline.input_digests] if approved else []
        if all(approved.isdisjoint(run.outline.input_digests) for run in with_input):
            self.marks += [(run, "approved_other_input") for run in with_input]

    def _in_time(self, approval: Node) -> bool:
        """Whether the effect descends from an approval, or is later by the clocks."""
        if self._after_confirmation(approval):
            return False
        if any(run is approval or run.descends_from(approval) for run in self.runs):
            return True
        return all(run.follows(approval) for run in self.runs)

    def _after_confirmation(self, decision: Node) -> bool:
        confirmed = (run for run in self.runs if run.outline.effect_status == "confirmed")
        return any(map(decision.descends_from, confirmed))

    def _refusal_stands(
        self, refusal: Node, approvals: list[Node], counting: dict[Node, None]
    ) -> bool:
        """Weigh a human's refusal, and mark what ran in spite of it."""
        overruling = [approval for approval in approvals if self._overrules(approval, refusal)]
        self._graph.spend(len(overruling) * len(self.runs))
        defying = [
            run
            for run in self._defying(refusal)
            if not any(run is approval or run.follows(approval) for approval in overruling)
        ]
        self.marks += [(run, "effect_after_refusal") for run in defying]
        if any(approval in counting for approval in overruling):
            return False
        if not defying and self._after_confirmation(refusal):
            self.marks.append((refusal, "afterwards"))
            return False
        if not defying:
            self._refusals.append(refusal)
        return True

    def _overrules(self, approval: Node, refusal: Node) -> bool:
        """Whether it supersedes the refusal, or closes a step that took the refusal further."""
        if not approval.descends_from(refusal):
            return False
        self._graph.spend(len(approval.answered))
        # Between ledgers, `supersedes` can only be written as a citation.
        cites = (refusal.member.capsule_id, "responds_to") in approval.member.links
        return cites or any(one is refusal or one.descends_from(refusal) for one in approval.closes)

    def _defying(self, refusal: Node) -> list[Node]:
        """The capsules that ran the action in spite of a refusal, wherever they lie in the log."""
        undoes = refusal.outline.effect_status == "reverted"
        if not undoes and not any(map(refusal.descends_from, self.runs)):
            return self.runs
        # It came once the action was under way, so only carrying on defies it.
        carried_on = (
            r for r in self.runs if r.outline.effect_status in ("dispatched", "confirmed")
        )
        return [run for run in carried_on if run.follows(refusal)]

    def _lifted(self, refusal: Node) -> bool:
        """Whether a rule's refusal was undone. Producers write `accept` on mere reports too."""
        return any(
            node.follows(refusal) if node.human == "approved" else node.descends_from(refusal)
            for node in self._standing
            if node.decision == "approved" and (node.human == "approved" or node.closes)
        )

    def _state(self) -> State:
        for node in reversed(self._effects):
            if ending := _ENDINGS.get(node.outline.effect_status):
                return ending
        waiting = [
            node
            for node in self._standing
            if may_wait(node.outline) and node not in self._closed and node.human != "refused"
        ]
        # A refusal that is taken further is open again.
        if any(not any(one.descends_from(node) for one in waiting) for node in self._refusals):
            return "refused"
        if self.runs:
            return "unconfirmed"
        if waiting:
            self.open_item = waiting[-1]
            return "open"
        last = self._standing[-1].outline
        if last.verdict_class in GIVEN_UP or is_restated(last):
            return "recorded"
        return "pending" if self._effects or self.human == "approved" else "recorded"
