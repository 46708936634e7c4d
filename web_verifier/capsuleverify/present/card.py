"""A capsule laid out for reading. The publisher and the browser draw the same card.

Every member appears, including those that the draft does not define. Every string in a card has
been through `visible`, but is still a stranger's text and must be escaped as such.
"""

import json
from collections.abc import Iterator
from functools import reduce
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from ..capsule.class1 import derive_assurance, is_backfilled
from ..capsule.findings import block
from ..capsule.outline import Outline, outline_of
from ..strictjson import JsonObject
from ..text import visible
from .outcome import outcome_in, sentence_of, time_in_words

Path = tuple[str | int, ...]
MAX_ROWS = 400

# The members that the draft defines: for each heading, a path and its label. `*` is any item.
_LAYOUT = {
    "Decision": {
        "disposition.verdict_class": "Verdict",
        "disposition.decision": "Decision",
        "disposition.approver": "Approver",
        "disposition.human_disposed": "Made by a human",
        "disposition.authority": "Authority",
        "disposition.reason_digest": "Reason digest",
        "disposition.expiry_policy.ttl_seconds": "Expires after, in seconds",
        "disposition.expiry_policy.on_expiry": "On expiry",
    },
    "Effect": {
        "effect.type": "Kind",
        "effect.status": "Status",
        "effect.irreversibility_class": "Reversibility",
        "effect.effect_attestation": "Observed by",
        "effect.external_ref": "Outside reference",
        "effect.request_digest": "Request digest",
        "effect.response_digest": "Response digest",
    },
    "Model": {
        "model_attestation.model_id": "Model",
        "model_attestation.provider": "Provider",
        "model_attestation.compute_attestation.runtime": "Runtime",
        "model_attestation.compute_attestation.agent_input_digest": "Input digest",
        "model_attestation.compute_attestation.agent_output_digest": "Output digest",
        "self_reported_reasoning.digest": "Reasoning digest",
    },
    "Constraints": {
        f"constraints.*.{name}": name.replace("_", " ")
        for name in (
            "id",
            "result",
            "severity",
            "blocking",
            "check_type",
            "method",
            "evidence_digest",
        )
    },
    "References": {
        f"references.*.{name}": name.replace("_", " ").replace(".", ": ")
        for name in (
            *("type", "citation_purpose", "digest_alg", "digest"),
            *(f"retention.{n}" for n in ("declarant", "retained_until", "not_retained_after")),
            *(f"log_coordinates.{n}" for n in ("log_id", "leaf_index", "inclusion_proof")),
        )
    },
    "Other party": {
        "cross_party.initiator_ref": "This side's digest",
        "cross_party.counterparty_ref": "Their digest",
        "cross_party.correlator": "Exchange",
        "cross_party.substantive": "They co-signed the result",
    },
    "Record": {
        "developer": "Agent",
        "operator": "Operator",
        "timestamp": "Producer's time",
        "action_id": "Action",
        "action_type": "Type",
        "chain.relation": "Relation",
        "chain.parent_capsule_id": "Parent",
        "epoch_id": "Epoch",
        "domain": "Domain",
        "provenance": "Recorded by",
        "provenance_mode.mode": "Written",
        "provenance_mode.source_asserted_at": "Source's time",
        "provenance_mode.imported_at": "Imported",
        "provenance_mode.time_rung": "Time claim",
        "provenance_mode.import_batch": "Import batch",
        "provenance_mode.source_ref.type": "Source",
        "provenance_mode.source_ref.digest_alg": "Source hash",
        "provenance_mode.source_ref.digest": "Source digest",
    },
    # Shown elsewhere on the page, or the same in every capsule.
    "": dict.fromkeys(
        (
            *("capsule_id", "spec_version", "format_version", "canonicalization_id"),
            *(f"assurance.{n}" for n in ("effect_mode", "attestation_mode", "ledger_mode")),
            "assurance.cross_party_rung",
        ),
        "",
    ),
}
_UNDEFINED = "Members that the format does not define"
_HEADINGS = [*_LAYOUT, _UNDEFINED]


class Card(NamedTuple):
    """A capsule's outcome in a sentence, then all its members under headings."""

    group: str
    label: str
    sentence: str
    time: str
    cautions: list[str]
    sections: list[tuple[str, list[tuple[str, str]]]]
    assurance: list[tuple[str, str, str]]
    """For each axis: its name, what is claimed, and what is derived."""


def _plan() -> dict[Any, Any]:
    """The layout as a tree in the shape of a capsule. A leaf is (section, rank, label, glosses)."""
    tree: dict[Any, Any] = {}
    for section, rows in enumerate(_LAYOUT.values()):
        for rank, (path, label) in enumerate(rows.items()):
            *outer, last = (_ANY_ITEM if name == "*" else name for name in path.split("."))
            holder = reduce(lambda node, name: node.setdefault(name, {}), outer, tree)
            glossed = {text: f"{text} ({why})" for text, why in _GLOSSES.get(label, {}).items()}
            holder[last] = section, rank, label, glossed
    return tree


_ANY_ITEM = 0
_GLOSSES = {
    "Made by a human": {"no": "this step alone; a human may have decided another"},
    "Status": {"dispatched": "sent, but not known to have happened", "planned": "not sent"},
    "Observed by": {
        "runtime_claimed": "only the agent's runtime says so",
        "gate_executed": "the gate carried it out",
    },
    "Reversibility": {
        "two_way": "can be undone",
        "one_way_recoverable": "cannot be undone, but can be made good",
        "one_way_consequential": "cannot be undone",
        "one_way_terminal": "final",
    },
    "Relation": {"follows": "order only"},
}
_PLAN = _plan()
_AXES = {
    "effect_mode": "Effect",
    "attestation_mode": "Attestation",
    "ledger_mode": "Custody",
    "cross_party_rung": "Other party",
}


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every scalar and empty container under a JSON object or array, with its path."""
    for name, item in value.items() if isinstance(value, dict) else enumerate(value):
        if item and isinstance(item, dict | list):
            yield from leaves(item, (*path, name))
        else:
            yield (*path, name), item


def is_defined(path: Path) -> bool:
    """Whether the draft defines this member, or members within it."""
    node: Any = _PLAN
    for name in path:
        node = (
            node.get(name if isinstance(name, str) else _ANY_ITEM)
            if isinstance(node, dict)
            else None
        )
    return node is not None


def spell_path(path: Path, *, numbered: bool = True) -> str:
    """A member's path as text that is safe to show."""
    parts = (f".{n}" if isinstance(n, str) else f"[{n}]" if numbered else "[]" for n in path)
    return visible("".join(parts).removeprefix("."), 200)


def shown(value: Any) -> str:
    """A scalar or an empty container as text that is safe to show."""
    if type(value) is str and value:
        return visible(value)
    return ("no", "yes")[value] if type(value) is bool else visible(json.dumps(value))


_Row = tuple[int, int, int, tuple[str, str]]  # section, item of a list or -1, rank, label and text
_SECTION, _LINE = itemgetter(0), itemgetter(3)
# Undefined members come last, so one that is met after `MAX_ROWS` others is never shown.
_ONLY_COUNTED: _Row = (len(_LAYOUT), 1, 0, ("", ""))


def _place(value: Any, plan: dict[Any, Any], path: Path, item: int, rows: list[_Row]) -> None:
    listed = type(value) is list
    for name, member in enumerate(value) if listed else value.items():
        known, kind = plan.get(_ANY_ITEM if listed else name), type(member)
        if (kind is dict or kind is list) and (member or type(known) is dict):
            inner = known if type(known) is dict else {}
            _place(member, inner, (*path, name), name if listed else item, rows)
        elif type(known) is tuple:
            section, rank, label, glossed = known
            if not label:
                continue
            text = visible(member) if kind is str and member else shown(member)
            if glossed:
                no_human = name == "human_disposed" and value.get("approver") != "human"
                text = "no" if no_human else text
                text = glossed.get(text, text)
            rows.append(
                (section, item, rank, (label if item < 0 else f"{item + 1}. {label}", text))
            )
        elif len(rows) < MAX_ROWS:
            rows.append((len(_LAYOUT), 0, len(rows), (spell_path((*path, name)), shown(member))))
        else:
            rows.append(_ONLY_COUNTED)


def _sections(capsule: JsonObject) -> list[tuple[str, list[tuple[str, str]]]]:
    placed: list[_Row] = []
    _place(capsule, _PLAN, (), -1, placed)
    placed.sort()
    sections = [
        (_HEADINGS[section], list(map(_LINE, rows)))
        for section, rows in groupby(placed[:MAX_ROWS], _SECTION)
    ]
    if len(placed) > MAX_ROWS:
        more = f"{len(placed) - MAX_ROWS:,} values; see the raw JSON"
        sections.append(("More", [("Not shown", more)]))
    return sections


def cautions(capsule: JsonObject) -> list[str]:
    """What a reader should know before taking a capsule at its word."""
    found = []
    if is_backfilled(capsule):
        found.append(
            "This record was written after the fact. Its time is only the producer's claim."
        )
    disposition = block(capsule, "disposition")
    if disposition.get("human_disposed") is True and disposition.get("approver") != "human":
        found.append("The record says that a human decided, yet names no human approver.")
    return found


def card_of(
    capsule: JsonObject, derived: dict[str, str] | None = None, outline: Outline | None = None
) -> Card:
    """`derived` is the assurance that a verification found. By default it is Class 1's."""
    outline, claimed = outline or outline_of(capsule), block(capsule, "assurance")
    outcome = outcome_in(outline)
    derived = derived or derive_assurance(capsule)
    return Card(
        outcome.group,
        outcome.label,
        sentence_of(outline, outcome.phrase),
        time_in_words(outline.timestamp),
        cautions(capsule),
        _sections(capsule),
        [
            (label, shown(claimed.get(axis, "none")), derived.get(axis, "none"))
            for axis, label in _AXES.items()
            if axis in claimed or axis in derived
        ],
    )
