"""Checking capsules that the reader holds against a log: are they in it, and is any missing?

The whole log is read once. Its index would be only the host's word.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from heapq import nsmallest

from ..capsule.candidate import Candidate
from ..log.site import Site
from ..problems import Contradiction, Problem, Unproven
from ..text import counted
from .audit import MAX_LISTED, Listed
from .capsule import CapsuleFacts, verify_capsule
from .lineage import NOT_BEFORE, Lineage
from .logged import NOT_ACCEPTED, conclude, find
from .question import Question
from .quorum import check_quorum
from .relatives import NEAREST, warn_if_hands_changed
from .report import Report
from .scan import SCAN_CHECKS, scan_view
from .standing import doubt_of
from .supplied import Described, check_supplied
from .trust import accepts
from .view import View, open_view, owed_checks

_MAX_COMPARED = 50


@dataclass(frozen=True)
class StoreFacts:
    """How much of the log a store is."""

    held: int
    logged: int
    lacking: int
    """How many capsules the log holds from the store's signers that the store does not."""
    lacks: list[Listed]
    """The first of those."""


async def verify_alone(only: Candidate, site: Site, question: Question) -> Report:
    """One capsule in a file of its own is verified like a permalink, and its copy is judged."""
    assert only.capsule_id
    report = await verify_capsule(site, only.capsule_id, question)
    [copy] = check_supplied([only], report)
    if facts := report.learnt(CapsuleFacts):
        _compare_signers(copy, {signer.key for signer in facts.signers}, report)
    return report


async def verify_store(
    candidates: Iterable[Candidate],
    site: Site,
    question: Question,
) -> Report:
    """Find each in the log, and what the log has of their chains and signers that they lack."""
    checks = (*SCAN_CHECKS, "inclusion", "chain", "tail", *["complete"] * question.complete)
    report = Report("input", *owed_checks(question.trust, *checks))
    selected: set[str | None] = set()
    copies = check_supplied(_noting_bundled(candidates, selected), report)
    held = {copy.capsule_id: copy for copy in copies if copy.capsule_id and copy.ok}
    faulty = {copy.capsule_id for copy in copies if not copy.ok}
    if question.disclosures:
        report.problem("disclosure", Unproven("a disclosed value needs one capsule, not a store"))
    view = await open_view(site, question.trust, question.verify, report)
    if view is None or not held:
        return report

    lineage, needed, whole = Lineage(), 0, True
    positions: dict[str, int] = {}
    async for checked in scan_view(view, site, "Reading the log", question.progress):
        whole &= not checked.unread
        for entry in checked.entries:
            capsule_id, first = entry.statement.capsule_id, lineage.take(entry)
            link = entry.outline.link if entry.outline else None
            whole &= entry.line is not None
            if capsule_id in held:
                positions[capsule_id], needed = first, entry.position + 1
            elif (
                link
                and link.parent in held
                and link.parent not in selected
                and capsule_id not in faulty
            ):
                lacks = f"the store lacks {capsule_id}, a child of {link.parent[:12]}"
                report.problem("tail", Contradiction(lacks), f"entry {entry.position:,}")

    for capsule_id, copy in held.items():
        if capsule_id not in positions:
            absent = "is not in the log" if whole else "is not in the entries that could be read"
            report.problem("inclusion", Unproven(f"the capsule {absent}"), copy.where)
        elif whole:
            _compare_signers(copy, lineage.signers(positions[capsule_id]), report)
    if whole:
        await _check_chains(view, lineage, positions.values(), question.full_chain)
        _check_extent(view, lineage, held, positions.values(), question.complete)
        report.ran("tail", f"all {view.checkpoint.size:,} entries were read")
    await check_quorum(view, needed)
    view.check_current()
    return report


def _noting_bundled(candidates: Iterable[Candidate], ids: set[str | None]) -> Iterator[Candidate]:
    """A bundle is a selection, and never claims to hold its capsules' children."""
    for candidate in candidates:
        if candidate.bundled:
            ids.add(candidate.capsule_id)
        yield candidate


def _compare_signers(copy: Described, logged: Iterable[bytes], report: Report) -> None:
    for keys, difference in (
        (set(copy.signers).difference(logged), "is signed by {}, and the logged one is not"),
        (set(logged).difference(copy.signers), "lacks the logged signature by {}"),
    ):
        if keys:
            names = ", ".join(sorted(key.hex() for key in keys))
            report.warn(f"{copy.where}: your copy {difference.format(names)}.")


async def _check_chains(view: View, lineage: Lineage, held: Iterable[int], to_root: bool) -> None:
    report, compared = view.report, 0
    for position in lineage.with_ancestors(held, None if to_root else NEAREST):
        where, parent = f"entry {position:,}", lineage.parent(position)
        if not accepts(view.trust.producers, lineage.signers(position)):
            report.problem("producer", Contradiction(NOT_ACCEPTED), where)
        if view.notices.producers.compromised(signers := lineage.signers(position)):
            await _check_disowned(view, position, signers)
        if parent == NOT_BEFORE:
            report.problem("chain", Unproven("its parent is not in the log before it"), where)
        elif parent >= 0 and compared < _MAX_COMPARED and lineage.in_other_hands(position, parent):
            compared += 1
            with suppress(Problem):  # The scan has reported it.
                await conclude(view, pair := [await find(view, at) for at in (position, parent)])
                warn_if_hands_changed(view, *pair)
    for name in ("chain", *(["producer"] if view.trust.producers else [])):
        report.ran(name)


async def _check_disowned(view: View, position: int, signers: frozenset[bytes]) -> None:
    with view.report.checking("registered", f"entry {position:,}"):
        # Only a capsule that may be vouched for is read again, for its agent and operator.
        doubt = doubt_of(view, signers, None)
        if doubt := doubt or doubt_of(view, signers, (await find(view, position)).outline):
            raise doubt


def _check_extent(
    view: View, lineage: Lineage, held: dict[str, Described], found: Iterable[int], complete: bool
) -> None:
    """A capsule that has no parent in the store leaves no gap, so only a count shows its loss."""
    groups = {*map(lineage.signers, found), *(frozenset(copy.signers) for copy in held.values())}
    keys, logged, lacking = frozenset[bytes]().union(*groups), 0, list[tuple[int, str]]()
    missing = 0
    for line in lineage.roster.capsules():
        logged, signers = logged + 1, lineage.signers(line.entry)
        if line.capsule_id not in held and (signers & keys if signers else signers in groups):
            missing += 1
            lacking.append((line.entry, line.capsule_id))
            if len(lacking) > 2 * MAX_LISTED:
                lacking = nsmallest(MAX_LISTED, lacking)
    lacks = [Listed(capsule_id, at) for at, capsule_id in nsmallest(MAX_LISTED, lacking)]
    facts = view.report.learn(StoreFacts(len(list(found)), logged, missing, lacks))
    view.report.ran("inclusion", f"the store has {facts.held:,} of the log's {logged:,} capsules")
    if complete:
        view.report.ran("complete")
    if missing:
        gap = (
            f"the store has {facts.held:,} of the log's {logged:,} capsules, and lacks "
            f"{counted(missing, 'capsule')} from the same signers, starting with entry "
            f"{lacks[0].entry:,}, {lacks[0].capsule_id}"
        )
        if complete:
            view.report.problem("complete", Contradiction(gap))
        else:
            view.report.warn(f"{gap[0].upper()}{gap[1:]}.")
