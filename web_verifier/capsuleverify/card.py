"""A capsule laid out for reading. The publisher and the browser draw the same card.

Every member appears, including those that the draft does not define. Every string in a card has
been through `visible`, but is still a stranger's text and must be escaped as such.
"""

import json
from collections.abc import Iterator
from typing import Any

from .class1 import derive_assurance
from .findings import block
from .text import visible
from .wording import cautions, outcome_of, sentence, when

Path = tuple[str | int, ...]
MAX_ROWS = 400

# The members that the draft defines: for each heading, a path and its label. `*` is any item.
_LAYOUT = {
    "Decision": {
        "disposition.verdict_class": "Verdict",
        "disposition.decision": "Decision",
        "disposition.approver": "Approver",
        "disposition.human_disposed": "A human decided",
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
_PLACES: dict[Path, tuple[int, int, str]] = {
    tuple(0 if name == "*" else name for name in path.split(".")): (section, rank, label)
    for section, rows in enumerate(_LAYOUT.values())
    for rank, (path, label) in enumerate(rows.items())
}
_GLOSSES = {
    ("Status", "dispatched"): "sent, but not known to have happened",
    ("Status", "planned"): "not sent",
    ("Observed by", "runtime_claimed"): "only the agent's runtime says so",
    ("Observed by", "gate_executed"): "the gate carried it out",
    ("Reversibility", "two_way"): "can be undone",
    ("Reversibility", "one_way_recoverable"): "cannot be undone, but can be made good",
    ("Reversibility", "one_way_consequential"): "cannot be undone",
    ("Reversibility", "one_way_terminal"): "final",
    ("Relation", "follows"): "order only",
}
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


def _place(path: Path) -> tuple[int, int, str] | None:
    return _PLACES.get(path) or _PLACES.get(tuple(n if isinstance(n, str) else 0 for n in path))


def is_defined(path: Path) -> bool:
    """Whether the draft defines this member, or members within it."""
    shape = tuple(name if isinstance(name, str) else 0 for name in path)
    return shape in _PLACES or any(known[: len(shape)] == shape for known in _PLACES)


def spell_path(path: Path, *, numbered: bool = True) -> str:
    parts = (f".{n}" if isinstance(n, str) else f"[{n}]" if numbered else "[]" for n in path)
    return visible("".join(parts).removeprefix("."), 200)


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return visible(value if isinstance(value, str) and value else json.dumps(value))


def _sections(capsule: dict[str, Any]) -> list[tuple[str, list[tuple[str, str]]]]:
    placed: list[tuple[int, int, int, str, str]] = []
    for path, value in leaves(capsule):
        place = _place(path)
        if place is None:
            if value not in ([], {}) or not is_defined(path):
                placed.append((len(_LAYOUT), 0, len(placed), spell_path(path), shown(value)))
        elif place[2]:
            section, rank, label = place
            text, item = shown(value), path[1] if len(path) > 2 and type(path[1]) is int else -1
            if gloss := _GLOSSES.get((label, text)):
                text = f"{text} ({gloss})"
            elif (
                label == "A human decided"
                and block(capsule, "disposition").get("approver") != "human"
            ):
                text = "no"
            placed.append(
                (section, item, rank, f"{item + 1}. {label}" if item >= 0 else label, text)
            )
    placed.sort()
    sections: dict[str, list[tuple[str, str]]] = {}
    for section, _, _, label, text in placed[:MAX_ROWS]:
        sections.setdefault(_HEADINGS[section], []).append((label, text))
    if len(placed) > MAX_ROWS:
        sections["More"] = [("Not shown", f"{len(placed) - MAX_ROWS:,} values; see the raw JSON")]
    return list(sections.items())


def card_of(capsule: dict[str, Any], derived: dict[str, str] | None = None) -> dict[str, Any]:
    """`derived` is the assurance that a verification found. By default it is Class 1's."""
    outcome, claimed = outcome_of(capsule), block(capsule, "assurance")
    derived = derived or derive_assurance(capsule)
    return {
        "group": outcome.group,
        "label": outcome.label,
        "sentence": sentence(capsule, outcome),
        "time": when(capsule)[1],
        "cautions": cautions(capsule),
        "sections": _sections(capsule),
        "assurance": [
            (label, shown(claimed.get(axis, "none")), derived.get(axis, "none"))
            for axis, label in _AXES.items()
            if axis in claimed or axis in derived
        ],
    }
