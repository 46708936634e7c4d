"""Checking capsules that the reader holds against a log: are they in it, and is any missing?

The whole log is read once, since no look-up can list all that a signer has logged.
"""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from heapq import nsmallest
from typing import NamedTuple

from ..capsule.candidate import Candidate
from ..capsule.links import to_parent
from ..gather.site import Site
from ..kernel.capsule import NEAREST, warn_if_hands_changed
from ..kernel.entry import check_parent, signer_problems
from ..kernel.links import LoggedCapsule
from ..kernel.question import Question
from ..kernel.report import Checklist, Report
from ..kernel.supplied import Described, check_supplied
from ..problems import Contradiction, Problem, Unproven
from ..text import counted
from .judging import SCAN_CHECKS, Scan, Sifted, Withheld
from .roster import Roster
from .texts import MAX_LISTED, Listed

_MAX_COMPARED = 50
_NO_PARENT, _NOT_LOGGED = -1, -2

Signers = frozenset[bytes]


@dataclass(frozen=True)
class StoreFacts:
    """How much of the log a store is."""

    held: int
    logged: int
    lacking: int
    """How many capsules the log holds from the store's signers that the store does not."""
    lacks: list[Listed]
    """The first of those."""


class _Logged(NamedTuple):
    """All that a comparison needs of an entry."""

    position: int
    capsule_id: str
    parent: str | None
    signers: Signers
    operator: str | None
    has_record: bool


def _summarise(sifted: Sifted) -> list[_Logged]:
    return [
        _Logged(
            entry.position,
            entry.statement.capsule_id,
            next((target for target, kind in entry.links or () if to_parent(kind)), None),
            frozenset(entry.signers),
            entry.outline.operator if entry.outline else None,
            entry.line is not None,
        )
        for entry in sifted.checked.entries
    ]


class _Lineage:
    """Each capsule's parent and signers, packed so that millions fit.

    It is fed entries in log order. A capsule is known by the position of its first entry.
    """

    def __init__(self) -> None:
        self.roster = Roster()
        self.parents = array("q")
        """Each one's position, or `_NO_PARENT`, or `_NOT_LOGGED` if it was not logged earlier."""
        self._operators, self._signed_by = array("q"), array("I")
        self._groups: list[Signers] = []
        self._group_numbers: dict[Signers, int] = {}

    def take(self, entry: _Logged) -> int:
        """Returns the position of the capsule's first entry."""
        capsule_id, position = entry.capsule_id, entry.position
        if (first := self.roster.first_entry(capsule_id)) is not None:
            self._signed_by[first] = self._group(self.signers(first).union(entry.signers))
            return first
        parent = self.roster.first_entry(entry.parent) if entry.parent else _NO_PARENT
        self.roster.add(capsule_id, position)
        times = position + 1 - len(self.parents)  # Rows of other entries are never looked at.
        self.parents.extend([_NOT_LOGGED if parent is None else parent] * times)
        self._operators.extend([hash(entry.operator)] * times)
        self._signed_by.extend([self._group(entry.signers)] * times)
        return position

    def _group(self, signers: Signers) -> int:
        if signers not in self._group_numbers:
            self._group_numbers[signers] = len(self._groups)
            self._groups.append(signers)
        return self._group_numbers[signers]

    def signers(self, position: int) -> Signers:
        """Who signed the capsule, in any of its entries."""
        return self._groups[self._signed_by[position]]

    def in_other_hands(self, child: int, parent: int) -> bool:
        """Whether two capsules differ in their signers or their operator."""
        return any(row[child] != row[parent] for row in (self._signed_by, self._operators))

    def with_ancestors(self, positions: Iterable[int], generations: int | None) -> Iterator[int]:
        """These capsules and their ancestors, each once however many of them share it."""
        seen, line = bytearray(len(self.parents)), list(positions)
        for position in line:
            seen[position] = True
        for _ in range(len(seen) if generations is None else generations + 1):
            yield from line
            children, line = line, []
            for parent in map(self.parents.__getitem__, children):
                if parent >= 0 and not seen[parent]:
                    seen[parent] = True
                    line.append(parent)
            if not line:
                return


async def verify_store(
    candidates: Iterable[Candidate], site: Site, question: Question, *, damaged: bool = False
) -> Report:
    """Find each in the log, and what the log has of their chains and signers that they lack.

    What a `damaged` store seems to lack may be in the part that could not be parsed.
    """
    lack = Unproven if damaged else Contradiction
    checks = Checklist("input", *SCAN_CHECKS, "inclusion", "chain", "tail", question=question)
    selected: set[str | None] = set()
    copies = check_supplied(_noting_bundled(candidates, selected), checks)
    if question.disclosures:  # Those that came beside a capsule may have passed this check.
        one = Unproven("a disclosed value needs one capsule, not a store", "not_answered")
        checks.problem("disclosure", one)
    held = {copy.capsule_id: copy for copy in copies if copy.capsule_id and copy.ok}
    given = {copy.capsule_id for copy in copies}
    scan = await Scan.start(site, question, checks)
    if scan is None or not held:
        return checks.close()

    lineage, needed, all_read = _Lineage(), 0, True
    found: dict[str, int] = {}
    own: set[Signers] = set()  # The store's signers. Anyone can add a signature in the log.
    children: dict[int, tuple[str, str]] = {}
    scan.set_aside = []
    async for judged in scan.judged("Reading the log", _summarise):
        for entry in judged.summary:
            capsule_id, parent, first = entry.capsule_id, entry.parent, lineage.take(entry)
            all_read &= entry.has_record
            if copy := held.get(capsule_id):
                if capsule_id not in found:
                    own.add(frozenset(copy.signers or entry.signers))
                found[capsule_id], needed = first, entry.position + 1
            elif parent in held and parent not in selected and capsule_id not in given:
                children[first] = capsule_id, parent or ""
    whole = scan.whole and all_read

    is_ours = _SameSigners(
        own | {frozenset(copy.signers) for copy in held.values() if copy.signers}
    )
    for position, (child, parent) in children.items():
        lacks = f"your files lack {child}, a child of {parent[:12]}"
        if is_ours(lineage.signers(position)):
            checks.problem("tail", lack(lacks, "tail_removed"), f"entry {position:,}")
        else:
            checks.warn(f"At entry {position:,}, {lacks}, but none of their signers made it.")
    for capsule_id, copy in held.items():
        if capsule_id not in found:
            absent = "is not in the log" if whole else "is not in the entries that could be read"
            checks.problem("inclusion", Unproven(f"the capsule {absent}", "absent"), copy.where)
        elif whole:
            compare_signers(copy, lineage.signers(found[capsule_id]), checks)
    generations = None if question.full_chain else NEAREST
    relied_on = list(lineage.with_ancestors(found.values(), generations))
    _own_up(scan, lineage, set(relied_on), is_ours)
    if whole:
        await _check_chains(scan, lineage, relied_on)
        _check_extent(scan, lineage, found, is_ours, lack)
        checks.ran("tail", f"all {scan.view.checkpoint.size:,} entries were read")
    await scan.finish(needed)
    return checks.close()


class _SameSigners:
    """Whether a capsule is by a store's signers. An unsigned one is, if the store has such."""

    def __init__(self, groups: set[Signers]) -> None:
        self._keys, self._unsigned = frozenset[bytes]().union(*groups), frozenset() in groups

    def __call__(self, signers: Signers) -> bool:
        return not self._keys.isdisjoint(signers) if signers else self._unsigned


def _noting_bundled(candidates: Iterable[Candidate], ids: set[str | None]) -> Iterator[Candidate]:
    """A bundle is a selection, and never claims to hold its capsules' children."""
    for candidate in candidates:
        if candidate.bundled:
            ids.add(candidate.capsule_id)
        yield candidate


def compare_signers(copy: Described, logged: Iterable[bytes], checks: Checklist) -> None:
    """Warn if the reader's copy of a capsule has other signatures than the log took."""
    for keys, difference in (
        (set(copy.signers).difference(logged), "is signed by {}, and the logged one is not"),
        (set(logged).difference(copy.signers), "lacks the logged signature by {}"),
    ):
        if keys:
            names = ", ".join(sorted(key.hex() for key in keys))
            checks.warn(f"{copy.where}: your copy {difference.format(names)}.")


def _own_up(scan: Scan, lineage: _Lineage, relied_on: set[int], is_ours: _SameSigners) -> None:
    """A withheld capsule matters if it is in the store's chains, or if it might be their tail."""

    def matters(one: Withheld) -> bool:
        first = lineage.roster.first_entry(one.capsule_id) or 0
        return first in relied_on or (not one.linked and is_ours(lineage.signers(first)))

    scan.own_up(matters)


async def _check_chains(scan: Scan, lineage: _Lineage, positions: Iterable[int]) -> None:
    checks, view, trust, compared = scan.checks, scan.view, scan.question.trust, 0
    for position in positions:
        where, parent = f"entry {position:,}", lineage.parents[position]
        signers, outline = lineage.signers(position), None
        if view.producers.compromised(signers) and view.producers.vouch(signers, None):
            with checks.checking("registered", where):  # Its agent and operator decide.
                outline = (await _read_again(scan, lineage, position)).outline
        for check, problem in signer_problems(signers, outline, view, trust, whole=True):
            checks.problem(check, problem, where)
        if parent == _NO_PARENT:
            continue
        with checks.checking("chain", where):
            check_parent(position, None if parent == _NOT_LOGGED else parent)
        if parent >= 0 and compared < _MAX_COMPARED and lineage.in_other_hands(position, parent):
            compared += 1
            with suppress(Problem):  # The scan has reported it.
                pair = [await _read_again(scan, lineage, at) for at in (position, parent)]
                warn_if_hands_changed(pair[0], pair[1], checks)
    for name in ("chain", *(["producer"] if trust.producers else [])):
        checks.ran(name)


async def _read_again(scan: Scan, lineage: _Lineage, position: int) -> LoggedCapsule:
    entry = await scan.entry(position)
    if entry is None or entry.problems:
        raise Unproven("its record could not be read again", "unreadable")
    return LoggedCapsule([entry._replace(signers=sorted(lineage.signers(position)))], (), ())


def _check_extent(
    scan: Scan,
    lineage: _Lineage,
    found: Mapping[str, int],
    is_ours: _SameSigners,
    lack: type[Problem],
) -> None:
    """A capsule that has no parent in the store leaves no gap, so only a count shows its loss."""
    checks, logged, missing = scan.checks, 0, 0
    lacking: list[tuple[int, str]] = []
    for line in lineage.roster.capsules():
        logged += 1
        if line.capsule_id not in found and is_ours(lineage.signers(line.entry)):
            missing += 1
            lacking.append((line.entry, line.capsule_id))
            if len(lacking) > 2 * MAX_LISTED:
                lacking = nsmallest(MAX_LISTED, lacking)
    lacks = [Listed(capsule_id, at) for at, capsule_id in nsmallest(MAX_LISTED, lacking)]
    checks.learn(StoreFacts(len(found), logged, missing, lacks))
    share = f"your files have {len(found):,} of the log's {logged:,} capsules"
    checks.ran("inclusion", share)
    if scan.question.complete:
        checks.ran("complete")
    if missing:
        gap = (
            f"{share}, and lack {counted(missing, 'capsule')} from the same signers, starting "
            f"with entry {lacks[0].entry:,}, {lacks[0].capsule_id}"
        )
        if scan.question.complete:
            checks.problem("complete", lack(gap, "store_lacks"))
        else:
            checks.warn(f"{gap[0].upper()}{gap[1:]}.")
