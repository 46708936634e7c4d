"""Which of the capsules that links join may be shown to the reader of one of them.

The rule is stricter than a trail's. An adapter may chain every call by `confirms`, which makes one
trail of two customers' refunds. To leave out too much only makes the outcome unknown to the reader.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from capsuleverify.capsule.disclosure import INPUTS, Digest, digests_of
from capsuleverify.capsule.outline import Outline, outline_of
from capsuleverify.strictjson import JsonObject
from capsuleverify.trails.graph import GIVEN_UP, by_human, decision_of, is_review, may_wait
from capsuleverify.trails.rules import trails_around
from capsuleverify.trails.trail import NO_KEYS, KnownKeys, Member

Stage = Literal["waiting", "planned", "approved", "refused", "sent", "ended", "other"]

_NEXT: dict[Stage, tuple[Stage, ...]] = {
    "waiting": ("approved", "refused", "sent", "ended"),
    "planned": ("waiting", "approved", "refused", "sent", "ended"),
    "approved": ("planned", "refused", "sent", "ended"),
    "sent": ("ended",),
}
"""The stages that are unfinished, and what takes each further."""


class Joined(NamedTuple):
    """A capsule that answering links join to the one that is shared."""

    capsule: JsonObject | None
    """None if the sender does not have it."""
    signers: Sequence[bytes] = ()
    published: bool = False
    """Any reader gets its text from the log, or will once it is logged."""
    logged: bool = True
    """Until it is, its signers are not known."""


class OwnAction(NamedTuple):
    """The capsules that are known to be of one action."""

    capsules: dict[str, JsonObject]
    """In log order, by their ids."""
    of_other_keys: set[str]
    """Those that are not known to be signed by a key that may speak for the action's agent."""


class _Step(NamedTuple):
    outline: Outline
    inputs: dict[str, Digest]


def own_action(subject: str, joined: Mapping[str, Joined], known: KnownKeys = NO_KEYS) -> OwnAction:
    """The subject's trail, cut wherever another action may start.

    That includes a capsule whose text is not at hand.
    """
    read = {name: one.capsule for name, one in joined.items() if one.capsule}
    steps = {name: _step(capsule) for name, capsule in read.items()}
    linked, cut = [], []
    for at, (name, step) in enumerate(steps.items()):
        member = Member.of(name, at, step.outline, joined[name].signers)
        links = [link for link in member.links if link.target in read]
        sure = (k for k in links if k.kind != "confirms" or _goes_on(step, steps[k.target], steps))
        linked.append(member._replace(links=tuple(links)))
        cut.append(member._replace(links=tuple(sure)))
    own, others = set(read), set[str]()
    for members in [linked] if cut == linked else [linked, cut]:
        trails = trails_around(subject, members, known) if members else []
        # A tangle that is too large to sort comes back as one trail.
        own &= {one.capsule_id for trail in trails if trail.whole for one in trail.steps}
        for trail in trails:
            marked = (one.capsule_id for one in trail.marked("signer_changed"))
            others.update(name for name in marked if joined[name].logged)
            later = (one.capsule_id for one in trail.steps[1:])
            others.update(name for name in later if not joined[name].logged and name != subject)
    return OwnAction({name: read[name] for name in read if name in own or name == subject}, others)


def _step(capsule: JsonObject) -> _Step:
    digests = digests_of(capsule)
    inputs = {name: digests[name] for name in (*INPUTS, "approved_input") if name in digests}
    return _Step(outline_of(capsule), inputs)


def _goes_on(step: _Step, parent: _Step, steps: Mapping[str, _Step]) -> bool:
    """Whether a capsule that `confirms` another is of the same action, and not just the next."""
    if step.outline.action_id == parent.outline.action_id:
        return True
    if {one.hex for one in step.inputs.values()} & {one.hex for one in parent.inputs.values()}:
        return True
    stage = _stage(parent.outline)
    if _stage(step.outline) not in _NEXT.get(stage, ()):
        return False
    if stage == "approved":
        # Its reader must see if another input ran. But one given afterwards is finished.
        decided = (steps[k.target].outline for k in parent.outline.links if k.target in steps)
        return not any(_stage(one) == "sent" or one.effect_status == "confirmed" for one in decided)
    both = (name for name in INPUTS if name in step.inputs and name in parent.inputs)
    return not any(step.inputs[name].comparable(parent.inputs[name]) for name in both)


def _stage(outline: Outline) -> Stage:
    if outline.effect_status == "dispatched" and not is_review(outline):
        return "sent"
    if outline.effect_status in ("confirmed", "failed", "reverted"):
        return "ended"
    if decision_of(outline) == "refused":
        return "refused"
    if decision_of(outline) == "approved" and by_human(outline):
        return "approved"
    if may_wait(outline):
        return "waiting"
    if outline.verdict_class in (*GIVEN_UP, "errored", "timeout"):
        return "ended"
    return "planned" if outline.effect_status else "other"
