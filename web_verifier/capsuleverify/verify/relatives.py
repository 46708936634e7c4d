"""A capsule's ancestors and children."""

from collections.abc import Container
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from ..ports import Progress, quiet
from ..present.wording import outcome_of
from ..problems import Contradiction, Problem, Unproven
from ..text import is_digest, quoted
from .logged import Logged, conclude, find
from .report import Verdict
from .view import View

NEAREST = 32
MAX_CHILDREN = 16
_BATCH = 256


@dataclass
class Ancestry:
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
    checked_elsewhere: Container[str] = (),
) -> Ancestry:
    """Walk towards the root. Positions fall at every step, so the walk always ends."""
    ancestry, child, batch = Ancestry(), subject, [subject]
    while (link := child.link) and is_digest(link.parent):  # Class 1 has failed any other.
        if ancestry.count == limit:
            ancestry.continues = True
            break
        try:
            parent = await find(view, link.parent)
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
        if parent.capsule_id in checked_elsewhere:
            break
    await _judge(view, batch, ancestry)
    return ancestry


async def _judge(view: View, line: list[Logged], ancestry: Ancestry) -> None:
    """`line` runs from a capsule that is already concluded up through its ancestors."""
    await conclude(view, line[1:])
    for child, parent in pairwise(line):
        for _, problem in parent.problems:
            view.report.problem("chain", problem, f"ancestor {parent.capsule_id[:12]}")
        _compare(view, child, parent)
        ancestry.last_position = max(ancestry.last_position, parent.entries[-1].position)
    ancestry.nearest += line[1:][: NEAREST - len(ancestry.nearest)]


def _compare(view: View, child: Logged, parent: Logged) -> None:
    """Anyone may name any capsule as a parent, so a change of hands deserves a look."""
    if child.capsule is None or parent.capsule is None:
        return
    pair = f"Entry {child.position:,} and its parent, entry {parent.position:,},"
    if (child.signers or parent.signers) and set(child.signers).isdisjoint(parent.signers):
        view.report.warn(f"{pair} do not have the same signer.")
    ours, theirs = child.capsule.get("operator"), parent.capsule.get("operator")
    if ours != theirs:
        view.report.warn(f"{pair} name different operators: {quoted(ours)} and {quoted(theirs)}.")


def summary(logged: Logged) -> dict[str, Any]:
    """A capsule as a line of a timeline. The text of one that failed is not repeated."""
    problems = [problem for _, problem in logged.problems]
    failed = any(isinstance(problem, Contradiction) for problem in problems)
    verdict: Verdict = "failed" if failed else "incomplete" if problems else "verified"
    capsule, link = logged.capsule, logged.link
    return {
        "capsule_id": logged.capsule_id,
        "entry": logged.position,
        "verdict": verdict,
        "reason": str(problems[0]) if problems else "",
        "relation": link.relation if link and not failed else None,
        "outcome": outcome_of(capsule)._asdict() if capsule and not failed else None,
    }


async def find_children(view: View, subject: Logged) -> list[Logged]:
    """The capsules that the index offers as confirming or superseding this one, in log order.

    They do not bear on the subject's verdict: anyone can log a child, and a host can hide one.
    """
    children: dict[str, Logged] = {}
    try:
        lines = await view.source.lookup(subject.capsule_id)
    except Problem:
        lines = []
    offered = [line for line in lines if line.relation in ("confirms", "supersedes")]
    if len(offered) > MAX_CHILDREN:
        view.report.warn(f"Only {MAX_CHILDREN} of the {len(offered):,} children listed are shown.")
    for line in sorted(offered, key=lambda line: line.relation != "supersedes")[:MAX_CHILDREN]:
        try:
            child = await find(view, line.entry)
        except Problem as problem:
            view.report.warn(f"The child listed at entry {line.entry:,} was not read: {problem}.")
            continue
        if child.link and child.link.parent == subject.capsule_id:
            children[child.capsule_id] = child
        elif child.capsule is None:
            view.report.warn(f"The child listed at entry {line.entry:,} is withheld or damaged.")
    ordered = sorted(children.values(), key=lambda child: child.position)
    await conclude(view, ordered)
    for child in ordered:
        _compare(view, child, subject)
    return ordered
