"""The evidence file: everything that one verification read, so that it can be repeated offline.

    {"evidence": "capsulelog/capsule/v1", "capsule_id": ..., "vkey": ..., "checkpoint": ...,
     "entries": [{"index": ..., "statement": ..., "record": {...}, "inclusion": [...]}],
     "consistency": {"<size of a receipt's tree>": [...]},
     "witnesses": [{"checkpoint": ..., "bridge": {"root": ..., "proof": [...]} or null}],
     "registrations": [{"key": ..., "statement": ..., "bridge": ... or null}],
     "notices": [{"index": ..., "statement": ..., "inclusion": [...]}]}

`notices` is there for a format-2 log, and holds its last entry too.
The file is no more trusted than a host. Its `vkey` is only a hint, like the one in `log.json`.
`registrations` is optional, and is read only for a reader who trusts another service.
"""

import json
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..log.index import Line
from ..log.notice import Takedown, parse_notice
from ..log.records import as_line
from ..log.site import Registration, Site
from ..log.statement import parse_statement
from ..log.succession import is_succession_line
from ..problems import Malformed, Problem, Unproven
from ..strictjson import JsonObject
from ..text import b64, decimal, is_digest, unb64
from ..tlog.checkpoint import Checkpoint, parse_checkpoint
from ..tlog.history import Bridge, build_bridge, by_size
from ..tlog.note import VerifierKey
from ..tlog.policy import Party
from ..tlog.tree import Tree
from .logged import Logged
from .notices import Proved
from .report import ProvenFork

CAPSULE_EVIDENCE = "capsulelog/capsule/v1"
FORK_EVIDENCE = "capsulelog/fork/v1"
MAX_EVIDENCE_BYTES = 64 * 1024 * 1024
_MAX_WITNESSES = _MAX_REGISTRATIONS = 256


class Kept(NamedTuple):
    """What one verification read. The first capsule is its subject."""

    key: VerifierKey
    checkpoint: Checkpoint
    capsules: list[Logged]
    witnessed: list[tuple[Checkpoint, Bridge | None]]
    registrations: Sequence[Registration] = ()
    notices: Sequence[Proved] = ()


def write_evidence(kept: Kept) -> bytes:
    """The evidence file. Records go in as they were read, a line each, and are never parsed."""
    head: JsonObject = {
        "evidence": CAPSULE_EVIDENCE,
        "capsule_id": kept.capsules[0].capsule_id,
        "vkey": str(kept.key),
        "checkpoint": str(kept.checkpoint),
        "consistency": {
            str(size): list(map(b64, proof))
            for logged in kept.capsules
            for size, proof in logged.consistency_proofs.items()
        },
        "witnesses": [
            {"checkpoint": str(checkpoint), "bridge": bridge and _bridge_json(bridge)}
            for checkpoint, bridge in sorted(kept.witnessed, key=lambda pair: str(pair[0]))
        ],
    }
    if kept.notices:
        head["notices"] = [
            {"index": position, "statement": b64(data), "inclusion": list(map(b64, path))}
            for position, data, path in kept.notices
        ]
    if kept.registrations:
        head["registrations"] = [
            {"key": key, "statement": b64(statement), "bridge": bridge and _bridge_json(bridge)}
            for key, statement, bridge in kept.registrations
        ]
    entries = (
        b'  {"index": %d, "statement": "%b", "inclusion": %b, "record": %b}'
        % (
            entry.position,
            b64(entry.data).encode(),
            as_line(list(map(b64, logged.inclusion_proofs[entry.position]))),
            entry.line or b"null",
        )
        for logged in kept.capsules
        for entry in logged.entries
    )
    opening = json.dumps(head, indent=1).removesuffix("\n}").encode()
    return b'%b,\n "entries": [\n%b\n ]\n}\n' % (opening, b",\n".join(entries))


def fork_evidence(proven: ProvenFork) -> JsonObject:
    """The content of the file that lets anyone confirm a fork."""
    return {
        "evidence": FORK_EVIDENCE,
        "checkpoints": list(map(str, proven.fork.checkpoints)),
        "bridge": proven.fork.bridge and _bridge_json(proven.fork.bridge),
        "vkey": str(proven.vkey),
    }


def _bridge_json(bridge: Bridge) -> JsonObject:
    return {"root": b64(bridge.root), "proof": list(map(b64, bridge.proof))}


def read_checkpoint(value: Any) -> Checkpoint:
    """From a JSON value. Raises `Malformed`."""
    if not isinstance(value, str):
        raise Malformed("a checkpoint is not text")
    return parse_checkpoint(value.encode(errors="replace"))


def read_hashes(value: Any) -> list[bytes]:
    """From a JSON list of base64. Raises `Malformed`."""
    if not isinstance(value, list):
        raise Malformed("a proof is not a list of hashes")
    return list(map(unb64, value))


def read_bridge(value: Any) -> Bridge | None:
    """From a JSON object, or None for any other value."""
    if not isinstance(value, dict):
        return None
    return Bridge(unb64(value.get("root")), read_hashes(value.get("proof")))


def read_registrations(value: Any) -> list[Registration]:
    """The member `registrations`. One that cannot be read accuses nobody."""
    with suppress(Malformed, KeyError, TypeError):
        if isinstance(value, list) and len(value) <= _MAX_REGISTRATIONS:
            return [
                Registration(str(one["key"]), unb64(one["statement"]), read_bridge(one["bridge"]))
                for one in value
            ]
    raise Unproven("the evidence file's receipts from other services cannot be read")


class Evidence:
    """A `Source`. `site`, if given, is used only to join a checkpoint that the reader holds."""

    absent = "is not in the evidence file"

    def __init__(self, value: Any, site: Site | None = None) -> None:
        match value:
            case {
                "capsule_id": capsule_id,
                "checkpoint": checkpoint,
                "entries": list(entries),
                "consistency": dict(consistency),
                "witnesses": list(witnesses),
            } if is_digest(capsule_id) and len(witnesses) <= _MAX_WITNESSES:
                self.capsule_id: str = capsule_id
            case _:
                raise Malformed("it lacks a member that every evidence file has")
        self._vkey, self._site = str(value.get("vkey")), site
        self._registrations = value.get("registrations", [])
        self._checkpoint = read_checkpoint(checkpoint)
        self._consistency = {decimal(size): read_hashes(p) for size, p in consistency.items()}
        self.witnesses = list(map(self._read_witness, witnesses))
        self._entries: dict[int, tuple[bytes, Any, list[bytes]]] = {}
        self.records_read: set[int] = set()
        self.proofs_unread = set(self._consistency)
        self._lines: dict[str, list[Line]] = {}
        notices, lines = value.get("notices", []), self._checkpoint.note.lines
        self.predates_notices = "notices" not in value and not any(map(is_succession_line, lines))
        for entry in entries:
            self._add(entry)
        self._takedowns: dict[str, int] = {}
        for notice in notices if isinstance(notices, list) else [None]:
            self._add_notice(notice)

    @staticmethod
    def _read_witness(value: Any) -> tuple[Checkpoint, Bridge | None]:
        if not isinstance(value, dict):
            raise Malformed("a witness's checkpoint is malformed")
        return read_checkpoint(value.get("checkpoint")), read_bridge(value.get("bridge"))

    def _add(self, entry: Any) -> None:
        match entry:
            case {"index": position, "statement": text, "record": record, "inclusion": proof} if (
                type(position) is int and position >= 0 and position not in self._entries
            ):
                data = unb64(text)
                self._entries[position] = data, record, read_hashes(proof)
            case _:
                raise Malformed("an entry is malformed or repeated")
        if statement := parse_statement(data):
            capsule_id = statement.capsule_id
            self._lines.setdefault(capsule_id, []).append(Line(capsule_id, position))
            self.predates_notices &= not statement.heads

    def _add_notice(self, value: object) -> None:
        match value:
            case {"index": position, "statement": text, "inclusion": proof} if (
                type(position) is int and position >= 0
            ):
                data, path = unb64(text), read_hashes(proof)
            case _:
                raise Malformed("a notice is malformed")
        # The last entry may be one of the capsules' own.
        if self._entries.setdefault(position, (data, None, path))[::2] != (data, path):
            raise Malformed("it gives two accounts of one entry")
        with suppress(Unproven):
            if (notice := parse_notice(data)) and isinstance(notice.body, Takedown):
                self._takedowns[notice.body.capsule_id] = position

    async def checkpoint(self) -> Checkpoint:
        return self._checkpoint

    async def own_vkey(self) -> str:
        return self._vkey

    async def signed_by(self, key: VerifierKey) -> Checkpoint:
        if self._site is None:
            raise Unproven("the evidence file knows nothing of later keys")
        return await self._site.checkpoint()

    async def witnessed(self, witness: Party) -> list[Checkpoint]:
        return [seen for seen, _ in self.witnesses if seen.note.signatures_by(witness.key)]

    async def bridge(self, other: Checkpoint, witness: Party | None) -> Bridge:
        for seen, bridge in self.witnesses:
            if bridge and seen.size == other.size and seen.root == other.root:
                return bridge
        if self._site and witness is None:
            smaller, larger = by_size(self._checkpoint, other)
            with suppress(Problem):
                tree = Tree(self._site.fetch, larger.size, larger.root)
                return await build_bridge(tree, smaller.size)
        raise Unproven("the log's tiles are needed to join that checkpoint to the evidence")

    async def registrations(
        self, entries: Sequence[int], keys: Container[str]
    ) -> list[Registration]:
        return [kept for kept in read_registrations(self._registrations) if kept.key in keys]

    async def lookup(self, capsule_id: str) -> list[Line]:
        return self._lines.get(capsule_id, [])

    async def anticipate(self, position: int, generations: int) -> None:
        """Everything is at hand already."""

    async def entry(self, position: int) -> bytes:
        if position not in self._entries:
            raise Unproven(f"the evidence file lacks entry {position:,}")
        return self._entries[position][0]

    bare_entry = entry

    async def takedown(self, capsule_id: str) -> int | None:
        return self._takedowns.get(capsule_id)

    async def record(self, position: int) -> bytes:
        self.records_read.add(position)
        if self._entries[position][1] is None:
            raise Unproven("the evidence file lacks the capsule's record")
        return as_line(self._entries[position][1])

    async def inclusion_proof(self, position: int) -> list[bytes]:
        await self.entry(position)
        return self._entries[position][2]

    async def consistency_proof(self, size: int) -> list[bytes]:
        if size not in self._consistency:
            raise Unproven("the evidence file lacks the proof")
        self.proofs_unread.discard(size)
        return self._consistency[size]
