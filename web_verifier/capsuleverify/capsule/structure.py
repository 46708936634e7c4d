"""Class 1, check 1: the members that a capsule must have, and their types."""

import re
from collections.abc import Iterator

from ..strictjson import JsonObject
from ..text import is_digest, quoted
from .canonical import REASONS, undigestible
from .findings import Finding, Unsupported
from .vocabulary import APPROVERS, FORMAT_VERSION

_REQUIRED = (
    "spec_version", "format_version", "capsule_id", "action_id",
    "action_type", "operator", "developer", "timestamp",
)  # fmt: skip
_BLOCKS = (
    "effect", "assurance", "disposition", "chain",
    "cross_party", "self_reported_reasoning", "provenance_mode",
)  # fmt: skip
_STRINGS = {
    "disposition": ("decision", "verdict_class"),
    "effect": ("status", "type", "irreversibility_class", "effect_attestation", "external_ref"),
    "chain": ("relation",),
    "cross_party": ("correlator",),
    "assurance": ("effect_mode", "attestation_mode", "ledger_mode", "cross_party_rung"),
    "provenance_mode": ("source_asserted_at", "import_batch", "imported_at"),
}


def missing(path: str, check: int = 1) -> Finding:
    """The finding for a required member that is absent."""
    return Finding("missing_required_field", check, f"{path} is required")


def not_string(path: str, code: str = "field_not_string") -> Finding:
    """The finding for a member that should be text."""
    return Finding(code, 1, f"{path} must be a string")


def check_structure(capsule: JsonObject, plain: bool) -> Iterator[Finding]:
    """The findings of check 1. `plain` is what `canonical.is_plain` said."""
    for name in _REQUIRED:
        if not isinstance(capsule.get(name), str):
            yield not_string(name) if name in capsule else missing(name)
    if capsule.get("capsule_id") is not None and not is_digest(capsule["capsule_id"]):
        yield Finding("capsule_id_malformed", 1, "capsule_id must be 64 lowercase hex digits")
    if capsule.get("action_type") not in (None, "fyi", "decide"):
        yield Finding("action_type_invalid", 1, "action_type must be fyi or decide")
    yield from _format(capsule)

    for name in _BLOCKS:
        if name in capsule and not isinstance(capsule[name], dict):
            yield Finding("block_not_object", 1, f"{name} must be an object")
    for name in ("domain", "provenance"):
        if not isinstance(capsule.get(name, ""), str):
            yield not_string(name, f"{name}_not_string")
    if not isinstance(capsule.get("constraints", []), list):
        yield Finding("constraints_not_array", 1, "constraints must be an array")
    if not plain:
        for code, path in sorted(undigestible(capsule), key=lambda found: found[0]):
            yield Finding(code, 1, f"at {quoted(path)}, {REASONS[code]}")

    if isinstance(capsule.get("disposition"), dict):
        yield from _disposition(capsule["disposition"])
    if not isinstance(capsule.get("epoch_id", ""), str):
        yield not_string("epoch_id")
    for name, members in _STRINGS.items():
        if isinstance(inner := capsule.get(name), dict):
            for member in members:
                if not isinstance(inner.get(member, ""), str):
                    yield not_string(f"{name}.{member}")


def _format(capsule: JsonObject) -> Iterator[Finding]:
    version = capsule.get("format_version")
    if version == FORMAT_VERSION:
        profile = capsule.get("canonicalization_id")
        if "canonicalization_id" not in capsule:
            yield Finding("canonicalization_id_missing", 1, "canonicalization_id is required")
        elif not isinstance(profile, str):
            yield not_string("canonicalization_id", "canonicalization_id_not_string")
        elif profile != "jcs":
            yield Finding("canonicalization_profile_mismatch", 1, "canonicalization_id must be jcs")
    elif isinstance(version, str) and re.fullmatch("[5-9]|[1-9][0-9]{1,8}", version):
        detail = f"this capsule has format {version}, which needs a newer capsulelog"
        yield Unsupported("unsupported_format_version", 1, detail)
    elif isinstance(version, str):
        yield Finding(
            "unsupported_format_version",
            1,
            f"this capsule has format {quoted(version)}, and only format 4 can be checked: other "
            "formats compute their ids by other rules. Upgrade the producer and seal the action "
            "again as a format 4 capsule; editing format_version would only break the id",
        )


def _disposition(disposition: JsonObject) -> Iterator[Finding]:
    approver, by_human = disposition.get("approver"), disposition.get("human_disposed")
    if approver is None:
        yield missing("disposition.approver")
    elif not isinstance(approver, str):
        yield not_string("disposition.approver")
    elif approver not in APPROVERS:
        detail = f"disposition.approver is {quoted(approver)}, not human, policy or counterparty"
        yield Finding("approver_invalid", 1, detail)
    if "decision" not in disposition:
        yield missing("disposition.decision")
    if not isinstance(by_human, bool):
        yield Finding("field_not_bool", 1, "disposition.human_disposed must be true or false")
    elif by_human and approver != "human":
        detail = "the capsule says that a human decided, yet its approver is not a human"
        yield Finding("dishonest_human_disposed", None, detail, "warning")
