"""Class 1 rules for `references`, a capsule's citations of records outside its own chain."""

from collections.abc import Iterator
from typing import Any

from ..strictjson import JsonObject
from ..text import is_digest
from .findings import Finding, block, is_text, missing, not_string

TYPED_DIGEST = ("type", "digest_alg", "digest")
CITATION_PURPOSES = (
    "acted_on", "responds_to", "ran_under", "corroborates_source_time",
    "counterparty_half", "counterparty_inclusion",
)  # fmt: skip
_BOUNDS = ("retained_until", "not_retained_after")


def check_references(capsule: JsonObject) -> Iterator[Finding]:
    """Findings for checks 1, 6 and 8, in the order of the references."""
    if not isinstance(capsule["references"], list):
        yield Finding("references_malformed", 1, "references must be an array")
        return
    parent = block(capsule, "chain").get("parent_capsule_id")
    for position, reference in enumerate(capsule["references"]):
        yield from _reference(reference, f"references[{position}]", parent)


def _malformed(detail: str) -> Finding:
    return Finding("reference_malformed", 1, detail)


def _reference(reference: Any, path: str, parent: object) -> Iterator[Finding]:
    if not isinstance(reference, dict):
        yield _malformed(f"{path} must be an object")
        return
    for name in TYPED_DIGEST:
        if not is_text(reference.get(name)):
            yield _malformed(f"{path}.{name} must be a non-empty string")

    kind, algorithm, digest = map(reference.get, TYPED_DIGEST)
    if (kind, algorithm) == ("agent-action-capsule", "SHA-256") and is_text(digest):
        if not is_digest(digest):
            yield _malformed(f"{path}.digest must be a capsule id")
        if digest == parent:
            yield Finding("reference_duplicates_chain_parent", 6, f"{path} repeats the parent")

    if "citation_purpose" in reference:
        if not is_text(reference["citation_purpose"]):
            yield _malformed(f"{path}.citation_purpose must be a non-empty string")
        elif reference["citation_purpose"] not in CITATION_PURPOSES:
            detail = f"{path}.citation_purpose is not a registered value"
            yield Finding("unknown_registry_value", 8, detail, "info")
    if "retention" in reference:
        yield from _retention(reference["retention"], f"{path}.retention")
    if "log_coordinates" in reference:
        yield from _coordinates(reference["log_coordinates"], f"{path}.log_coordinates")


def _retention(retention: Any, path: str) -> Iterator[Finding]:
    if not isinstance(retention, dict):
        yield Finding("field_not_object", 1, f"{path} must be an object")
        return
    for name in ("declarant", *_BOUNDS):
        if name == "declarant" and retention.get(name) is None:
            yield missing(f"{path}.{name}")
        elif not isinstance(retention.get(name, ""), str):
            yield not_string(f"{path}.{name}")
    if retention.keys().isdisjoint(_BOUNDS):
        yield Finding("retention_empty", 1, f"{path} needs {' or '.join(_BOUNDS)}")


def _coordinates(coordinates: Any, path: str) -> Iterator[Finding]:
    code = "reference_log_coordinates_malformed"
    if not isinstance(coordinates, dict):
        yield Finding(code, 1, f"{path} must be an object")
        return
    for name in ("log_id", "leaf_index", "inclusion_proof"):
        if coordinates.get(name) is None:
            yield Finding(code, 1, f"{path}.{name} is required")
