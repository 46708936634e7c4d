"""Finding a capsule's entries, and proving each into the checkpoint."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..capsule.chain import Chain
from ..capsule.outline import Outline
from ..log.entry import Entry, examine, settle
from ..log.notice import parse_notice
from ..log.permalink import SHORTEST_ID
from ..log.statement import parse_statement
from ..problems import Contradiction, Problem, Unproven
from ..strictjson import JsonObject
from ..text import is_digest
from ..tlog import merkle
from .standing import doubt_of, explain_withheld, prefer_own_keys
from .trust import accepts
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
        """Its first entry."""
        return self.entries[0].position

    @property
    def capsule(self) -> JsonObject | None:
        """Its text, parsed anew at each use."""
        return next((entry.capsule for entry in self.entries if entry.outline), None)

    @property
    def outline(self) -> Outline | None:
        """None if no text that matches its id was read."""
        return next((entry.outline for entry in self.entries if entry.outline), None)

    @property
    def link(self) -> Chain | None:
        """Its parent, if its text was read and names one."""
        return self.outline.link if self.outline else None

    @property
    def signers(self) -> list[bytes]:
        """The keys whose envelopes hold, in any of its entries."""
        return list(dict.fromkeys(key for entry in self.entries for key in entry.signers))

    @property
    def problems(self) -> list[tuple[str, Problem]]:
        """Those of all its entries, each with the check that met it."""
        return [problem for entry in self.entries for problem in entry.problems]


async def find(view: View, target: str | int, sound: Mapping[int, Entry] | None = None) -> Logged:
    """By id, start of an id or entry number. The result is complete after `conclude`.

    Entries that a scan has found `sound` are not checked again, and come with no proofs.
    """
    positions = set()
    if isinstance(target, int) and target >= max(view.checkpoint.size, 10 ** (SHORTEST_ID - 1)):
        with suppress(Unproven):  # It is no entry, so it may be digits with which an id starts.
            target = await _whole_id(view, str(target))
    if isinstance(target, str) and not is_digest(target):
        target = await _whole_id(view, target)
    elif isinstance(target, int):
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
        if sound and (entry := sound.get(position)) and entry.statement.capsule_id == target:
            logged.entries.append(entry)
            continue
        data = await view.source.entry(position)
        statement = parse_statement(data)
        if statement and statement.capsule_id == target:
            line: bytes | Problem
            try:
                line = await view.source.record(position)
            except Problem as problem:
                line = problem
            await _prove(
                view, logged, examine(position, data, statement, line, view.notices.succession)
            )
    if not logged.entries:
        raise Unproven(f"the capsule {view.source.absent}")
    return logged


async def _whole_id(view: View, start: str) -> str:
    ids = sorted({line.capsule_id for line in await view.source.lookup(start) if not line.relation})
    if len(ids) > 1:
        raise Unproven(f"several ids start with {start}, so give more of it: {', '.join(ids[:5])}")
    if not ids:
        raise Unproven(f"the capsule {view.source.absent}")
    return ids[0]


async def _id_at(view: View, position: int) -> str:
    if not 0 <= position < view.checkpoint.size:
        raise Unproven(
            f"the checkpoint covers {view.checkpoint.size:,} entries, numbered from 0. If entry "
            f"{position:,} is new, a cache may be behind, so try again in a few minutes"
        )
    statement = parse_statement(data := await view.source.entry(position))
    if statement is None and (notice := parse_notice(data)):
        raise Unproven(f"entry {position:,} is a {notice.kind} notice, and not a capsule")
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
    """Verify all their signatures in one batch, then hold them to the notices and the reader."""
    entries = [entry for logged in capsules for entry in logged.entries]
    await settle(entries, view.verify)
    await view.notices.judge(entries)
    for entry in entries:
        prefer_own_keys(view, entry)
        if entry.withheld:
            with suppress(Problem):  # It is incomplete either way, and only its reason is lost.
                notice = await view.notices.takedown_of(entry.statement.capsule_id)
                explain_withheld(view, entry, notice)
    for logged in capsules:
        if doubt := doubt_of(view, logged.signers, logged.outline):
            logged.entries[0].problems.append(("registered", doubt))
        if not accepts(view.trust.producers, logged.signers):
            readable = all(entry.line for entry in logged.entries)
            problem = (
                Contradiction(NOT_ACCEPTED + _LISTED)
                if readable
                else Unproven("no record was read")
            )
            logged.entries[0].problems.append(("producer", problem))
