"""A capsule's ancestors and children."""

from collections.abc import Container
from dataclasses import dataclass, field
from itertools import pairwise

from ..capsule.links import answers
from ..log.site import Site
from ..ports import Progress, quiet
from ..problems import Contradiction, Problem, Unproven
from ..text import is_digest, quoted
from ..tlog.tiles import WIDTH
from .logged import Logged, conclude, find
from .quorum import is_witnessed
from .report import Verdict
from .view import View

NEAREST = 32
MAX_CHILDREN = 16
_BATCH = 128


@dataclass
class Ancestry:
    """How far a walk towards the root of a chain got."""

    nearest: list[Logged] = field(default_factory=list)
    count: int = 0
    continues: bool = False
    """The chain goes on past what was checked."""
    last_position: int = -1
    """The latest entry that was relied on."""


async def check_ancestors(
    view: View,
    subject: Logged,
    limit: int | None,
    progress: Progress = quiet,
) -> Ancestry:
    """Walk towards the root. Positions fall at every step, so the walk always ends."""
    ancestry, child, batch = Ancestry(), subject, [subject]
    bundle, behind = None, None
    if limit is None and isinstance(view.source, Site):
        from .long_chain import ScanBehind

        behind = ScanBehind(view, view.source)
    while (link := child.link) and is_digest(link.parent):  # Class 1 has failed any other.
        if ancestry.count == limit:
            ancestry.continues = True
            break
        try:
            if ancestry.count < NEAREST:  # These are kept as evidence, so each needs its proofs.
                if bundle != child.position // WIDTH and child.entries[0].outline:
                    bundle = child.position // WIDTH
                    await view.source.anticipate(child.position, NEAREST - ancestry.count)
            elif behind:
                await behind.reach(child.position)
            parent = await find(view, link.parent, behind.sound if behind else None)
            if parent.position >= child.position:
                raise Unproven("it was logged only after its child")
        except Problem as problem:
            view.report.problem("chain", problem, f"parent {link.parent[:12]}")
            break
        batch.append(child := parent)
        ancestry.count += 1
        if len(batch) > _BATCH:
            await _judge(view, batch, ancestry)
            batch = batch[-1:]
            progress("Walking the chain", ancestry.count, None)
    await _judge(view, batch, ancestry)
    return ancestry


async def _judge(view: View, line: list[Logged], ancestry: Ancestry) -> None:
    """`line` runs from a capsule that is already concluded up through its ancestors."""
    await conclude(view, line[1:])
    for child, parent in pairwise(line):
        for _, problem in parent.problems:
            view.report.problem("chain", problem, f"ancestor {parent.capsule_id[:12]}")
        warn_if_hands_changed(view, child, parent)
        ancestry.last_position = max(ancestry.last_position, parent.entries[-1].position)
    ancestry.nearest += line[1:][: NEAREST - len(ancestry.nearest)]


def warn_if_hands_changed(view: View, child: Logged, parent: Logged) -> None:
    """Anyone may name any capsule as a parent, so a change of hands deserves a look."""
    if child.outline is None or parent.outline is None:
        return
    pair = f"Entry {child.position:,} and its parent, entry {parent.position:,},"
    if (child.signers or parent.signers) and set(child.signers).isdisjoint(parent.signers):
        view.report.warn(f"{pair} do not have the same signer.")
    ours, theirs = child.outline.operator, parent.outline.operator
    if ours != theirs:
        view.report.warn(f"{pair} name different operators: {quoted(ours)} and {quoted(theirs)}.")


@dataclass(frozen=True)
class Relative:
    """An ancestor or a child, with a verdict of its own."""

    capsule_id: str
    entry: int
    verdict: Verdict
    reason: str
    relation: str | None
    logged: Logged | None = field(repr=False)
    """None if it failed: the text of such a capsule is not repeated."""


def judge_relative(view: View, logged: Logged, at_best: Verdict) -> Relative:
    """It stands on the same key and checkpoint as the subject, whose verdict is `at_best`."""
    problems, link = [problem for _, problem in logged.problems], logged.link
    who = logged.capsule_id, logged.position
    if any(isinstance(problem, Contradiction) for problem in problems):
        return Relative(*who, "failed", str(problems[0]), None, None)
    if not is_witnessed(view, logged.entries[-1].position):
        problems.append(Unproven("not yet witnessed"))
    relation = link.relation if link else None
    if problems:
        return Relative(*who, "incomplete", str(problems[0]), relation, logged)
    return Relative(*who, at_best, "", relation, logged)


async def find_children(view: View, subject: Logged) -> list[Logged]:
    """The capsules that the index offers as confirming or superseding this one, in log order.

    They do not bear on the subject's verdict: anyone can log a child, and a host can hide one.
    """
    children, troubles = await children_of(view, subject)
    for trouble in troubles:
        view.report.warn(trouble)
    for child in children:
        warn_if_hands_changed(view, child, subject)
    return children


async def children_of(
    view: View, parent: Logged, known: Container[int] = ()
) -> tuple[list[Logged], list[str]]:
    """The checked children, but for those at `known` entries, and why some may be missing."""
    children: dict[str, Logged] = {}
    try:
        lines = await view.source.lookup(parent.capsule_id)
    except Problem as problem:
        return [], [f"Later capsules could not be looked up: {problem}."]
    offered = [line for line in lines if answers(line.relation) and line.entry not in known]
    troubles = []
    if len(offered) > MAX_CHILDREN:
        troubles.append(f"Only {MAX_CHILDREN} of the {len(offered):,} children listed are shown.")
    for line in sorted(offered, key=lambda line: line.relation != "supersedes")[:MAX_CHILDREN]:
        try:
            child = await find(view, line.entry)
        except Problem as problem:
            troubles.append(f"The child listed at entry {line.entry:,} was not read: {problem}.")
            continue
        if child.outline and any(
            target == parent.capsule_id and answers(kind) for target, kind in child.outline.links
        ):
            children[child.capsule_id] = child
            if child.position < parent.position:
                early = Unproven("its parent is not in the log before it")
                child.entries[0].problems.append(("chain", early))
        elif child.outline is None:
            troubles.append(f"The child listed at entry {line.entry:,} is withheld or damaged.")
    ordered = sorted(children.values(), key=lambda child: child.position)
    await conclude(view, ordered)
    return ordered, troubles
