"""Finding a capsule's entries, and proving each into the checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..capsule.chain import Link, link_of
from ..log.entry import Entry, examine, settle
from ..log.statement import parse_statement
from ..problems import Contradiction, Problem, Unproven
from ..tlog import merkle
from .view import View

MAX_ENTRIES = 64
NOT_ACCEPTED = "no key that you accept has signed the capsule"
_LISTED = " in the entries listed for it (only an audit shows that none is left out)"


@dataclass
class Logged:
    """A capsule in the log. It has one more entry for each time that it gained signatures."""

    capsule_id: str
    entries: list[Entry] = field(default_factory=list)
    inclusion_proofs: dict[int, list[bytes]] = field(default_factory=dict)
    consistency_proofs: dict[int, list[bytes]] = field(default_factory=dict)

    @property
    def position(self) -> int:
        return self.entries[0].position

    @property
    def capsule(self) -> dict[str, Any] | None:
        return next((entry.capsule for entry in self.entries if entry.capsule), None)

    @property
    def link(self) -> Link | None:
        return link_of(self.capsule)

    @property
    def signers(self) -> list[bytes]:
        return list(dict.fromkeys(key for entry in self.entries for key in entry.signers))

    @property
    def problems(self) -> list[tuple[str, Problem]]:
        return [problem for entry in self.entries for problem in entry.problems]


async def find(view: View, target: str | int) -> Logged:
    """By capsule id or entry number. The result is not complete until `conclude` has seen it."""
    positions = set()
    if isinstance(target, int):
        positions.add(target)
        target = await _id_at(view, target)
    try:
        positions |= {line.entry for line in await view.source.lookup(target) if not line.relation}
    except Unproven:
        if not positions:
            raise
    if len(positions) > MAX_ENTRIES:
        raise Unproven(f"the index lists more than {MAX_ENTRIES} entries for one capsule")

    logged = Logged(target)
    for position in sorted(p for p in positions if p < view.checkpoint.size):
        data = await view.source.entry(position)
        statement = parse_statement(data)
        if statement and statement.capsule_id == target:
            try:
                value = await view.source.record(position)
            except Problem as problem:
                value = problem
            await _prove(view, logged, examine(position, data, statement, value, view.key))
    if not logged.entries:
        raise Unproven(f"the capsule {view.source.absent}")
    return logged


async def _id_at(view: View, position: int) -> str:
    if not 0 <= position < view.checkpoint.size:
        raise Unproven(
            f"the checkpoint covers {view.checkpoint.size:,} entries, numbered from 0. If entry "
            f"{position:,} is new, a cache may be behind, so try again in a few minutes"
        )
    statement = parse_statement(await view.source.entry(position))
    if statement is None:
        raise Unproven(f"entry {position:,} is not understood: it does not register a capsule")
    return statement.capsule_id


async def _prove(view: View, logged: Logged, entry: Entry) -> None:
    size, root = view.checkpoint.size, view.checkpoint.root
    path = await view.source.inclusion_proof(entry.position)
    merkle.check_inclusion(entry.position, size, merkle.leaf_hash(entry.data), path, root)
    logged.inclusion_proofs[entry.position] = path
    logged.entries.append(entry)
    if entry.receipt is None:
        return
    try:
        then = receipt_size(entry, size)
        proof = await view.source.consistency_proof(then)
        merkle.check_consistency(then, size, entry.receipt.root, root, proof)
        logged.consistency_proofs[then] = proof
    except Problem as problem:
        placed = f"the receipt's root cannot be placed in the log's history: {problem}"
        kind = Unproven if isinstance(problem, Unproven) else Contradiction
        entry.problems.append(("receipt", kind(placed)))


def receipt_size(entry: Entry, size: int) -> int:
    """The size of the tree that an entry's receipt was issued for."""
    if entry.receipt is None or entry.receipt.inclusion.size > size:
        raise Unproven("it is newer than the checkpoint; try again in a few minutes")
    return entry.receipt.inclusion.size


async def conclude(view: View, capsules: Sequence[Logged]) -> None:
    """Verify all their signatures in one batch, then hold them to the reader's producer keys."""
    await settle([entry for logged in capsules for entry in logged.entries], view.verify)
    for logged in capsules:
        if view.trust.producers and view.trust.producers.isdisjoint(logged.signers):
            readable = all(entry.record for entry in logged.entries)
            problem = (
                Contradiction(NOT_ACCEPTED + _LISTED)
                if readable
                else Unproven("no record was read")
            )
            logged.entries[0].problems.append(("producer", problem))
