"""Evidence as a file: all that one verification relied on, so that it can be repeated offline.

    {"evidence": "capsulelog/capsule/v1", "capsule_id": ..., "vkey": ..., "checkpoint": ...,
     "as_of": <the number of the log's last entry>,
     "entries": [{"index": ..., "statement": ..., "record": {...}, "inclusion": [...]}],
     "notices": [{"index": ..., "statement": ..., "inclusion": [...]}],
     "amendments": [...],
     "index": {"tail": [...], "shards": {"<prefix>": "<lines>"}, "children": {"<prefix>": [...]}},
     "values": {"<digest>": <a raw value>},
     "consistency": {"<size of a receipt's tree>": [...]},
     "witnesses": [{"checkpoint": ..., "bridge": {"root": ..., "proof": [...]} or null}],
     "registrations": [{"key": ..., "statement": ..., "bridge": ... or null}]}

    {"evidence": "capsulelog/fork/v1", "vkey": ..., "checkpoints": [..., ...], "bridge": ...}

    {"evidence": "capsulelog/false-root/v1", "vkey": ..., "checkpoint": ...,
     "index": ..., "statement": ..., "inclusion": [...], "earlier": [...]}

`notices` also holds that last entry. A file with neither `as_of` nor `notices` was written without
it. A file is no more trusted than a host, and its `vkey` is only a hint, like that in `log.json`.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .. import strictjson
from ..kernel.evidence import Evidence, IndexProof, KeptReceipt, Proved, need
from ..kernel.trust import Fork
from ..log.index import parse_shard
from ..problems import Malformed, Problem, Unproven
from ..strictjson import JsonObject, as_line
from ..text import b64, decimal, is_digest, quoted, unb64
from ..tlog.checkpoint import Checkpoint, parse_checkpoint
from ..tlog.history import Bridge
from ..tlog.merkle import leaf_hash

CAPSULE_EVIDENCE = "capsulelog/capsule/v1"
FORK_EVIDENCE = "capsulelog/fork/v1"
ROOT_EVIDENCE = "capsulelog/false-root/v1"
_MAX_VOUCHERS = 256

_ENTRY = dict.fromkeys(("index", "statement", "inclusion"))
_BRIDGE = dict.fromkeys(("root", "proof"))
_SHAPE = dict.fromkeys(("evidence", "capsule_id", "vkey", "checkpoint", "as_of", "consistency")) | {
    "entries": _ENTRY | {"record": dict.fromkeys(("capsule", "envelopes", "receipt"))},
    "notices": _ENTRY,
    "amendments": None,
    "values": None,
    "index": dict.fromkeys(("tail", "shards", "children")),
    "witnesses": {"checkpoint": None, "bridge": _BRIDGE},
    "registrations": {"key": None, "statement": None, "bridge": _BRIDGE},
}


class FalseRoot(NamedTuple):
    """The claim that an entry names a false root of the index."""

    evidence: Evidence
    """A checkpoint, and that entry under it."""
    position: int
    earlier: Sequence[bytes]
    """Every entry before it, or none if they are too many. Any copy of the log has them too."""


def false_root_evidence(claim: FalseRoot) -> JsonObject:
    """The content of the file that lets anyone confirm it."""
    data, path = need(claim.evidence.entries[claim.position], "its entry")
    return {
        "evidence": ROOT_EVIDENCE,
        "vkey": claim.evidence.vkey,
        "checkpoint": str(claim.evidence.checkpoint),
        "index": claim.position,
        "statement": b64(data),
        "inclusion": list(map(b64, path)),
        "earlier": list(map(b64, claim.earlier)),
    }


def write_evidence(evidence: Evidence) -> bytes:
    """Records go in as they were read, a line each, and are never parsed."""

    def entry(position: int) -> JsonObject:
        data, path = need(evidence.entries[position], "an entry")
        return {"index": position, "statement": b64(data), "inclusion": list(map(b64, path))}

    def bridge(other: Checkpoint | None) -> JsonObject | None:
        return _bridge_json(evidence.bridges.get((other.size, other.root))) if other else None

    head: JsonObject = {
        "evidence": CAPSULE_EVIDENCE,
        "capsule_id": evidence.subject,
        "vkey": evidence.vkey,
        "checkpoint": str(evidence.checkpoint),
        "as_of": need(evidence.checkpoint, "its checkpoint").size - 1,
        "consistency": {
            str(size): list(map(b64, proof))
            for size, proof in sorted(evidence.consistency.items())
            if not isinstance(proof, Problem)
        },
        "witnesses": [
            {"checkpoint": str(theirs), "bridge": bridge(theirs)}
            for theirs in sorted(set(evidence.cosigned), key=str)
        ],
        "notices": list(map(entry, sorted(evidence.entries.keys() - evidence.records.keys()))),
    }
    if evidence.values:
        head["values"] = dict(evidence.values)
    if evidence.amendments:
        head["amendments"] = sorted(map(b64, evidence.amendments.values()))
    if isinstance(index := evidence.index, IndexProof):
        head["index"] = {
            "tail": list(map(b64, index.tail)),
            "shards": {at: one for at, one in sorted(index.shards.items()) if isinstance(one, str)},
            "children": {
                at: list(map(b64, one))
                for at, one in sorted(index.children.items())
                if not isinstance(one, Problem)
            },
        }
    if receipts := need(evidence.receipts, "its receipts"):
        from ..log.registration import claimed_checkpoint

        head["registrations"] = [
            {"key": key, "statement": b64(data), "bridge": bridge(claimed_checkpoint(data))}
            for key, data in receipts
        ]
    entries = (
        b'  %b,"record":%b}'
        % (as_line(entry(position))[:-1], line if type(line) is bytes else b"null")
        for position, line in evidence.records.items()
    )
    opening = json.dumps(head, indent=1).removesuffix("\n}").encode()
    return b'%b,\n "entries": [\n%b\n ]\n}\n' % (opening, b",\n".join(entries))


def fork_evidence(fork: Fork) -> JsonObject:
    """The content of the file that lets anyone confirm a fork."""
    return {
        "evidence": FORK_EVIDENCE,
        "checkpoints": list(map(str, fork.checkpoints)),
        "bridge": _bridge_json(fork.bridge),
        "vkey": fork.vkey,
    }


def _bridge_json(bridge: Bridge | Problem | None) -> JsonObject | None:
    if isinstance(bridge, Bridge):
        return {"root": b64(bridge.root), "proof": list(map(b64, bridge.proof))}
    return None


def read_evidence(data: bytes) -> Evidence | Fork | FalseRoot:
    """What a file offers, or the lie that it charges a log with. Raises `Malformed`."""
    try:
        value = strictjson.loads(data, strictjson.WRAPPED_DEPTH)
    except strictjson.JsonError as error:
        raise Malformed(f"line {error.line}: {error}") from None
    kind = value.get("evidence") if isinstance(value, dict) else None
    if kind == FORK_EVIDENCE:
        return read_fork(value)
    if kind == ROOT_EVIDENCE:
        checkpoint, (position, entry) = read_checkpoint(value.get("checkpoint")), _read_entry(value)
        evidence = Evidence(checkpoint, vkey=str(value.get("vkey")), entries={position: entry})
        return FalseRoot(evidence, position, _read_list(value.get("earlier", [])))
    if kind == CAPSULE_EVIDENCE:
        return _read_capsule_evidence(value)
    raise Malformed(f"its format, {quoted(kind)}, needs a newer verifier")


def read_fork(value: Any) -> Fork:
    """A claim, which `TrustState.observe` must still prove. Raises `Malformed`."""
    match value:
        case {"checkpoints": [one, other]}:
            pair = read_checkpoint(one), read_checkpoint(other)
            return Fork(*pair, _read_bridge(value.get("bridge")), str(value.get("vkey")))
    raise Malformed("it does not hold two checkpoints")


def _read_capsule_evidence(value: JsonObject) -> Evidence:
    members: JsonObject = {"notices": []} | value
    match members:
        case {
            "capsule_id": capsule_id,
            "checkpoint": checkpoint,
            "entries": list(capsules),
            "notices": list(notices),
            "consistency": dict(consistency),
            "witnesses": list(witnesses),
        } if is_digest(capsule_id) and len(witnesses) <= _MAX_VOUCHERS:
            pass
        case _:
            raise Malformed("it lacks a member that every evidence file has")

    entries: dict[int, Proved] = {}
    records: dict[int, bytes | Problem] = {}
    for item in capsules:
        position, entry = _read_entry(item)
        if position in entries or "record" not in item:
            raise Malformed("an entry is malformed or repeated")
        entries[position] = entry
        lacking = Unproven("the evidence lacks the capsule's record", "evidence_lacks")
        records[position] = lacking if item["record"] is None else as_line(item["record"])
    for position, entry in map(_read_entry, notices):
        if entries.setdefault(position, entry) != entry:  # The last entry may be a capsule's.
            raise Malformed("it gives two accounts of one entry")

    if not all(isinstance(item, dict) for item in witnesses):
        raise Malformed("a witness's checkpoint is malformed")
    cosigned = [(read_checkpoint(one.get("checkpoint")), one.get("bridge")) for one in witnesses]
    receipts, registered = _read_receipts(value.get("registrations", []))
    own = read_checkpoint(checkpoint)
    if value.get("as_of", own.size - 1) != own.size - 1:
        raise Malformed("`as_of` is not the last entry under its checkpoint")
    return Evidence(
        own,
        vkey=str(value.get("vkey")),
        bridges=_read_bridges([*cosigned, *registered]),
        entries=entries,
        amendments={leaf_hash(one): one for one in _read_list(value.get("amendments", []))},
        index=_read_index(value["index"]) if "index" in value else None,
        values=_read_values(value.get("values", {})),
        may_end_early=value.keys().isdisjoint({"as_of", "notices"}),
        subject=capsule_id,
        records=records,
        consistency={decimal(size): _read_list(proof) for size, proof in consistency.items()},
        cosigned=[theirs for theirs, _ in cosigned],
        receipts=receipts,
        unread=list(_strange_members(value, _SHAPE)),
    )


def _read_entry(item: Any) -> tuple[int, Proved]:
    match item:
        case {"index": position, "statement": text, "inclusion": path} if (
            type(position) is int and position >= 0
        ):
            return position, Proved(unb64(text), _read_list(path))
    raise Malformed("an entry is malformed")


def _read_values(value: Any) -> JsonObject:
    if not isinstance(value, dict) or not all(map(is_digest, value)):
        raise Malformed("its values are not named by their digests")
    return value


def _read_index(value: Any) -> IndexProof:
    match value:
        case {"tail": tail, "shards": dict(shards), "children": dict(children)}:
            try:
                texts = {
                    at: parse_shard(str(one).encode(errors="replace"), at)
                    for at, one in shards.items()
                }
            except Unproven:
                raise Malformed("a shard of the index is malformed") from None
            hashes = {prefix: _read_list(one) for prefix, one in children.items()}
            return IndexProof(_read_list(tail), texts, hashes)
    raise Malformed("the proof of the trail is malformed")


def _read_receipts(value: Any) -> tuple[list[KeptReceipt] | Problem, list[tuple[Checkpoint, Any]]]:
    """Also the checkpoints in them, each with its bridge. Only a reader with a key needs these."""
    if value == []:
        return [], []
    from ..log.registration import claimed_checkpoint

    with suppress(Malformed, KeyError, TypeError):
        if isinstance(value, list) and len(value) <= _MAX_VOUCHERS:
            receipts = [KeptReceipt(str(one["key"]), unb64(one["statement"])) for one in value]
            wrapped = (claimed_checkpoint(one.statement) for one in receipts)
            joined = [(c, one["bridge"]) for c, one in zip(wrapped, value, strict=True) if c]
            _read_bridges(joined)
            return receipts, joined
    return Unproven("the file's receipts from other services cannot be read", "unreadable"), []


def _read_bridges(given: list[tuple[Checkpoint, Any]]) -> dict[tuple[int, bytes], Bridge]:
    bridges: dict[tuple[int, bytes], Bridge] = {}
    for other, value in given:
        bridge = _read_bridge(value)
        if bridge and bridges.setdefault((other.size, other.root), bridge) != bridge:
            raise Malformed("it gives two bridges to one checkpoint")
    return bridges


def _read_bridge(value: Any) -> Bridge | None:
    if not isinstance(value, dict):
        return None
    return Bridge(unb64(value.get("root")), _read_list(value.get("proof")))


def read_checkpoint(value: Any) -> Checkpoint:
    """From a JSON value. Raises `Malformed`."""
    if not isinstance(value, str):
        raise Malformed("a checkpoint is not text")
    return parse_checkpoint(value.encode(errors="replace"))


def _read_list(value: Any) -> list[bytes]:
    if not isinstance(value, list):
        raise Malformed("a member is not a list of base64")
    return list(map(unb64, value))


def _strange_members(value: Any, shape: JsonObject | None) -> Iterator[str]:
    if shape and isinstance(value, list):
        for item in value:
            yield from _strange_members(item, shape)
    elif shape and isinstance(value, dict):
        for name, member in value.items():
            yield from _strange_members(member, shape[name]) if name in shape else [name]
