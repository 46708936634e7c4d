"""Class 1 verification: the nine checks that need only a capsule's own bytes (draft -05, §6).

The rules that relate capsules to each other are in `store`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..problems import Malformed
from ..strictjson import JsonObject
from ..text import is_digest, quoted
from . import canonical
from .findings import Finding, block, is_sound, is_text
from .provenance import check_provenance, time_rung
from .references import check_references
from .structure import check_structure, missing
from .vocabulary import FORMAT_VERSION, NEVER_DISPATCHED, OPEN_SCALARS, REGISTRIES, STRENGTH

MAX_CAPSULE_BYTES = 256 * 1024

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
        """Whether no finding is an error."""
        return is_sound(self.findings)


def check_capsule(capsule: Any) -> CapsuleCheck:
    """Run Class 1 on any parsed JSON value."""
    if not isinstance(capsule, dict):
        return CapsuleCheck(None, {}, [Finding("not_an_object", 1, "a capsule is a JSON object")])
    plain, derived = canonical.is_plain(capsule), derive_assurance(capsule)
    result = CapsuleCheck(None, derived, list(check_structure(capsule, plain)))
    findings = result.findings
    _identify(capsule, plain, result)
    findings += _effect(capsule, derived["effect_mode"])
    findings += _chain(capsule)
    findings += _overclaims(block(capsule, "assurance"), derived)
    findings += _registries(capsule)
    if "references" in capsule:
        findings += check_references(capsule)
        findings.sort(key=lambda finding: finding.check or 1)
    findings += check_provenance(capsule)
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
        derived["provenance_time_rung"] = time_rung(capsule)
    return derived


def _cross_party_rung(evidence: JsonObject) -> str:
    if not (is_digest(evidence.get("counterparty_ref")) and is_text(evidence.get("correlator"))):
        return "unilateral_fallback"
    return "full_bilateral" if evidence.get("substantive") is True else "acknowledged_receipt"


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
    """Check 8."""
    for (name, member), registered in REGISTRIES.items():
        value = inner.get(member) if isinstance(inner := capsule.get(name), dict) else None
        if isinstance(value, str) and value not in registered:
            detail = f"{name}.{member} {quoted(value)} is not a registered value"
            yield Finding("unknown_registry_value", 8, detail, "info")
            if member == "effect_attestation":
                detail = "an unregistered attestation counts for no more than runtime_claimed"
                yield Finding("effect_attestation_graded_floor", 8, detail, "info")


def _open_scalars(capsule: JsonObject) -> Iterator[Finding]:
    for name, registered in OPEN_SCALARS.items():
        value = capsule.get(name)
        if isinstance(value, str) and value not in registered and not value.startswith("x-"):
            detail = f"{name} {quoted(value)} is not a registered value"
            yield Finding(f"{name}_unknown_value", None, detail, "info")
