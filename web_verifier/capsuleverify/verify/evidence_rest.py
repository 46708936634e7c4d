"""What an evidence file holds besides the proof of its capsule: each part is checked, or named."""

from collections.abc import Iterator
from typing import Any

from ..problems import Problem, Unproven
from ..strictjson import JsonObject
from ..text import quoted
from ..tlog import merkle
from ..tlog.history import needs_bridge
from .evidence import Evidence
from .logged import conclude, find
from .view import View

_ENTRY = dict.fromkeys(("index", "statement", "inclusion"))
_BRIDGE = dict.fromkeys(("root", "proof"))
_SHAPE = dict.fromkeys(("evidence", "capsule_id", "vkey", "checkpoint", "consistency")) | {
    "entries": _ENTRY | {"record": dict.fromkeys(("capsule", "envelopes", "receipt"))},
    "notices": _ENTRY,
    "witnesses": {"checkpoint": None, "bridge": _BRIDGE},
    "registrations": {"key": None, "statement": None, "bridge": _BRIDGE},
}


def _strange_members(value: Any, shape: JsonObject | None) -> Iterator[str]:
    if shape and isinstance(value, list):
        for item in value:
            yield from _strange_members(item, shape)
    elif shape and isinstance(value, dict):
        for name, member in value.items():
            yield from _strange_members(member, shape[name]) if name in shape else [name]


async def check_rest(value: JsonObject, evidence: Evidence, view: View) -> None:
    """Call once the capsule is verified. `value` is the file from which `evidence` was read."""
    report, (_, size, root, _) = view.report, view.checkpoint

    def unread(text: str) -> None:
        report.problem("evidence", Unproven(text))

    for name in _strange_members(value, _SHAPE):
        unread(f"the member {quoted(name)} is not part of an evidence file, and was not checked")
    if await evidence.own_vkey() not in map(str, view.notices.succession.keys):
        unread("the key that the file names is not this log's")
    for position in [entry["index"] for entry in value["entries"]]:
        if position not in evidence.records_read:
            with report.checking("evidence", f"entry {position:,}"):
                await conclude(view, [other := await find(view, position)])
                for _, problem in other.problems:
                    raise problem
    for position in [notice["index"] for notice in value.get("notices", ())]:
        with report.checking("evidence", f"entry {position:,}"):
            leaf = merkle.leaf_hash(await evidence.entry(position))
            merkle.check_inclusion(
                position, size, leaf, await evidence.inclusion_proof(position), root
            )
    for old in sorted(evidence.proofs_unread):
        unread(f"the proof from size {old:,} belongs to no receipt, and was not checked")
    for seen, bridge in evidence.witnesses:
        with report.checking("evidence", "a witness's checkpoint"):
            try:
                await view.recognise(seen)
            except Problem as problem:
                raise Unproven(f"it is not one of this log ({problem})") from None
            if bridge and not needs_bridge(view.checkpoint, seen):
                raise Unproven("its bridge joins nothing, and was not checked")
            await view.relate(seen, bridge=bridge)
    report.ran("evidence")
