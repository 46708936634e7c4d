"""Class 1 verification: the nine checks that need only a capsule's own bytes (draft -05, §6).

`check_capsule` runs them in the draft's order, and they follow it here in that order. The rules for
citations are in `references`, and those that relate the capsules of a store are in `chain`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..problems import Malformed
from ..strictjson import JsonObject
from ..text import is_digest, quoted
from . import canonical
from .findings import Finding, Unsupported, block, is_sound, is_text, missing, not_string
from .references import TYPED_DIGEST, check_references

MAX_CAPSULE_BYTES = 256 * 1024

SPEC_VERSION = "draft-mih-scitt-agent-action-capsule-05"
FORMAT_VERSION = "4"

APPROVERS = ("human", "policy", "counterparty")
OPEN_VERDICTS = ("deferred", "needs_decision", "hitl_dispatched", "escalated", "blocked")
NEVER_DISPATCHED = (*OPEN_VERDICTS, "denied", "engine_failure", "expired", "resolved")

# Open registries: a value outside one is reported, never refused.
REGISTRIES = {
    ("disposition", "verdict_class"): (
        *NEVER_DISPATCHED, "executed", "errored", "timeout", "epoch_boundary",
    ),
    ("disposition", "decision"): ("accept", "reject", "needs_input", "deferred"),
    ("effect", "type"): ("write_order", "send_payment", "inference_completion"),
    ("effect", "irreversibility_class"): (
        "two_way", "one_way_recoverable", "one_way_consequential", "one_way_terminal",
    ),
    ("effect", "effect_attestation"): ("gate_executed", "runtime_claimed", "host_served_observed"),
    ("chain", "relation"): ("follows", "confirms", "supersedes", "epoch_opens", "duplicates"),
}  # fmt: skip
OPEN_SCALARS = {
    "domain": ("action", "memory", "reasoning"),
    "provenance": ("gate", "runtime", "collector"),
}

# How much each assurance value claims. Claiming more than is derived is an overclaim.
STRENGTH = {
    "effect_mode": {"not_applicable": 0, "dispatched_unconfirmed": 0, "confirmed": 1},
    "attestation_mode": {"self_attested": 0, "anchored": 1},
    "ledger_mode": {"standalone": 0, "chained": 1, "anchored": 2},
    "cross_party_rung": {"unilateral_fallback": 0, "acknowledged_receipt": 1, "full_bilateral": 2},
}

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
_BACKFILL_MEMBERS = ("source_ref", "source_asserted_at", "import_batch", "imported_at")

PARENT_NOT_CHECKED = Finding(
    "chain_check_store_level", 6, "the parent is checked only among other capsules", "info"
)


@dataclass(slots=True)
class CapsuleCheck:
    """The outcome of Class 1 for one capsule."""

    capsule_id: str | None
    """The recomputed id, if the capsule is sound enough to have one."""
    derived: dict[str, str]
    findings: list[Finding]
    text: bytes = b""
    """What a log would keep of it, if it has an id."""

    @property
    def ok(self) -> bool:
        return is_sound(self.findings)


def check_capsule(capsule: Any) -> CapsuleCheck:
    """Run Class 1 on any parsed JSON value."""
    if not isinstance(capsule, dict):
        return CapsuleCheck(None, {}, [Finding("not_an_object", 1, "a capsule is a JSON object")])
    plain = canonical.is_plain(capsule)
    derived = derive_assurance(capsule)
    result = CapsuleCheck(None, derived, list(_structure(capsule, plain)))
    findings = result.findings
    _identify(capsule, plain, result)
    findings += _effect(capsule, derived["effect_mode"])
    findings += _chain(capsule)
    findings += _overclaims(block(capsule, "assurance"), derived)
    findings += _registries(capsule)
    if "references" in capsule:
        if capsule.get("format_version") == FORMAT_VERSION:
            findings += check_references(capsule)
        findings.sort(key=lambda finding: finding.check or 1)
    findings += _provenance(capsule)
    findings += _open_scalars(capsule)
    return result


def check_loggable(capsule: Any) -> CapsuleCheck:
    """Class 1, and the size that a log allows."""
    result = check_capsule(capsule)
    if len(result.text) > MAX_CAPSULE_BYTES and result.ok:
        detail = f"the capsule has {len(result.text):,} bytes, over the limit of 256 KiB"
        result.findings.append(Finding("capsule_too_large", None, detail))
    return result


def derive_assurance(capsule: JsonObject) -> dict[str, str]:
    """What the capsule's own bytes support, whatever its `assurance` block claims."""
    effect, other_party = capsule.get("effect"), capsule.get("cross_party")
    if not isinstance(effect, dict) or effect.get("status") == "planned":
        effect_mode = "not_applicable"
    elif effect.get("status") == "confirmed" and is_digest(effect.get("response_digest")):
        effect_mode = "confirmed"
    else:
        effect_mode = "dispatched_unconfirmed"
    derived = {
        "effect_mode": effect_mode,
        "attestation_mode": "self_attested",
        "ledger_mode": "chained" if isinstance(capsule.get("chain"), dict) else "standalone",
    }
    if isinstance(other_party, dict):
        derived["cross_party_rung"] = _cross_party_rung(other_party)
    mode = block(capsule, "provenance_mode").get("mode")
    if mode in ("contemporaneous", "backfilled"):
        derived["provenance_mode"] = mode
    if mode == "backfilled":
        derived["provenance_time_rung"] = _time_rung(capsule)
    return derived


def _cross_party_rung(evidence: JsonObject) -> str:
    if not (is_digest(evidence.get("counterparty_ref")) and is_text(evidence.get("correlator"))):
        return "unilateral_fallback"
    return "full_bilateral" if evidence.get("substantive") is True else "acknowledged_receipt"


def is_backfilled(capsule: Any) -> bool:
    """Whether the capsule says that it was written after the fact."""
    return block(capsule, "provenance_mode").get("mode") == "backfilled"


def _time_rung(capsule: JsonObject) -> str:
    """`witnessed` if a well-formed reference corroborates the source's time."""
    references = capsule.get("references")
    corroborated = isinstance(references, list) and any(
        isinstance(reference, dict)
        and reference.get("citation_purpose") == "corroborates_source_time"
        and all(is_text(reference.get(name)) for name in TYPED_DIGEST)
        for reference in references
    )
    return "witnessed" if corroborated else "self_attested"


def _structure(capsule: JsonObject, plain: bool) -> Iterator[Finding]:
    """Check 1: required members, and types. `plain` is what `canonical.is_plain` said."""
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
        for code, path in sorted(canonical.undigestible(capsule), key=lambda found: found[0]):
            yield Finding(code, 1, f"at {quoted(path)}, {canonical.REASONS[code]}")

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


def _identify(capsule: JsonObject, plain: bool, result: CapsuleCheck) -> None:
    """Check 2. When no id can be computed, check 1 has already said why."""
    carried = capsule.get("capsule_id")
    profile = capsule.get("format_version"), capsule.get("canonicalization_id")
    if not is_digest(carried) or profile != (FORMAT_VERSION, "jcs"):
        return
    try:
        result.text = canonical.logged_text(capsule, plain=plain)
    except Malformed as error:
        if not any(canonical.undigestible(capsule)):
            result.findings.append(Finding("capsule_id_uncomputable", 2, str(error)))
        return
    found = result.capsule_id = canonical.id_from(result.text, capsule)
    if found != carried:
        detail = f"the content hashes to {found}, not to its capsule_id: it changed after sealing"
        result.findings.append(Finding("capsule_id_mismatch", 2, detail))


def _effect(capsule: JsonObject, mode: str) -> Iterator[Finding]:
    """Checks 3 to 5: the effect agrees with its evidence, the verdict and its attestation."""
    effect = block(capsule, "effect")
    if effect.get("status") == "confirmed" != mode:
        yield Finding("confirmed_without_response", 3, "a confirmed effect needs a response_digest")
    dispatched = mode != "not_applicable"
    verdict = block(capsule, "disposition").get("verdict_class")
    if dispatched and verdict in NEVER_DISPATCHED:
        detail = f"the verdict {verdict} means that nothing ran, yet the effect is {mode}"
        yield Finding("verdict_effect_conflict", 4, detail)
    attested = effect.get("effect_attestation") is not None
    if dispatched and not attested:
        yield Finding("effect_attestation_missing", 5, "the effect needs an effect_attestation")
    if attested and not dispatched:
        yield Finding("effect_attestation_present", 5, "an effect that never ran is attested")


def _chain(capsule: JsonObject) -> Iterator[Finding]:
    """Check 6, as far as one capsule allows."""
    chain = capsule.get("chain")
    if not isinstance(chain, dict):
        return
    if not is_digest(chain.get("parent_capsule_id")):
        yield Finding("chain_parent_malformed", 6, "chain.parent_capsule_id is not a capsule id")
    if "relation" not in chain:
        yield missing("chain.relation", 6)
    yield PARENT_NOT_CHECKED


def _overclaims(claims: JsonObject, derived: dict[str, str]) -> Iterator[Finding]:
    """Check 7. Only the effect is settled by these bytes; a receipt may yet support the rest."""
    for axis, strength in STRENGTH.items():
        claim, supported = claims.get(axis), derived.get(axis, "none")
        if isinstance(claim, str) and strength.get(claim, 0) > strength.get(supported, 0):
            detail = f"assurance.{axis} claims {claim}, but the capsule supports {supported}"
            yield Finding(
                "assurance_overclaim", 7, detail, "error" if axis == "effect_mode" else "info"
            )


def _registries(capsule: JsonObject) -> Iterator[Finding]:
    """Check 8: a value that no registry lists is remarked on."""
    for (name, member), registered in REGISTRIES.items():
        value = inner.get(member) if isinstance(inner := capsule.get(name), dict) else None
        if isinstance(value, str) and value not in registered:
            detail = f"{name}.{member} {quoted(value)} is not a registered value"
            yield Finding("unknown_registry_value", 8, detail, "info")
            if member == "effect_attestation":
                detail = "an unregistered attestation counts for no more than runtime_claimed"
                yield Finding("effect_attestation_graded_floor", 8, detail, "info")


def is_routine(finding: Finding) -> bool:
    """Whether it only says that an effect has a name of the producer's own, as most have."""
    return finding.code == "unknown_registry_value" and finding.detail.startswith("effect.type ")


def _provenance(capsule: JsonObject) -> Iterator[Finding]:
    """Check 9: a capsule written after the fact must say so, and claim no better time."""
    stated = capsule.get("provenance_mode")
    if not isinstance(stated, dict):
        return
    if stated.get("mode") == "backfilled":
        yield from _backfilled(stated, _time_rung(capsule))
    elif stated.get("mode") != "contemporaneous":
        yield _provenance_fault("mode_invalid", "mode must be contemporaneous or backfilled")
    elif extra := [n for n in (*_BACKFILL_MEMBERS, "time_rung") if stated.get(n) is not None]:
        yield _provenance_fault("mode_invalid", f"{extra[0]} belongs only in a backfilled capsule")


def _backfilled(stated: JsonObject, derived_rung: str) -> Iterator[Finding]:
    for name in _BACKFILL_MEMBERS:
        if stated.get(name) in (None, ""):
            yield _provenance_fault(
                "mode_missing_required_field", f"{name} is required when backfilled"
            )
    source = stated.get("source_ref")
    if isinstance(source, dict):
        for name in TYPED_DIGEST:
            if not is_text(source.get(name)):
                detail = f"source_ref.{name} must be a non-empty string"
                yield _provenance_fault("mode_source_ref_malformed", detail)
    elif "source_ref" in stated:
        yield _provenance_fault("mode_source_ref_malformed", "source_ref must be an object")

    imported_at = stated.get("imported_at")
    if isinstance(imported_at, str) and imported_at == stated.get("source_asserted_at"):
        detail = "imported_at equals source_asserted_at, which passes an import off as live"
        yield _provenance_fault("time_laundering_shape", detail)
    rung = stated.get("time_rung")
    if rung not in (None, "self_attested", "witnessed"):
        yield _provenance_fault("mode_invalid", "time_rung must be self_attested or witnessed")
    elif rung == "witnessed" != derived_rung:
        detail = "time_rung is witnessed, but no reference corroborates the time"
        yield _provenance_fault("time_rung_overclaim", detail)


def _provenance_fault(code: str, detail: str) -> Finding:
    return Finding(f"provenance_{code}", 9, f"provenance_mode.{detail}")


def _open_scalars(capsule: JsonObject) -> Iterator[Finding]:
    for name, registered in OPEN_SCALARS.items():
        value = capsule.get(name)
        if isinstance(value, str) and value not in registered and not value.startswith("x-"):
            detail = f"{name} {quoted(value)} is not a registered value"
            yield Finding(f"{name}_unknown_value", None, detail, "info")
