"""Class 1, check 9: a capsule written after the fact must say so, and claim no better time."""

from collections.abc import Iterator
from typing import Any

from ..strictjson import JsonObject
from .findings import Finding, block, is_text
from .references import TYPED_DIGEST

_BACKFILL_MEMBERS = ("source_ref", "source_asserted_at", "import_batch", "imported_at")


def is_backfilled(capsule: Any) -> bool:
    """Whether the capsule says that it was written after the fact."""
    return block(capsule, "provenance_mode").get("mode") == "backfilled"


def time_rung(capsule: JsonObject) -> str:
    """`witnessed` if a well-formed reference corroborates the source's time."""
    references = capsule.get("references")
    corroborated = isinstance(references, list) and any(
        isinstance(reference, dict)
        and reference.get("citation_purpose") == "corroborates_source_time"
        and all(is_text(reference.get(name)) for name in TYPED_DIGEST)
        for reference in references
    )
    return "witnessed" if corroborated else "self_attested"


def _finding(code: str, detail: str) -> Finding:
    return Finding(f"provenance_{code}", 9, f"provenance_mode.{detail}")


def check_provenance(capsule: JsonObject) -> Iterator[Finding]:
    """The findings of check 9."""
    stated = capsule.get("provenance_mode")
    if not isinstance(stated, dict):
        return
    if stated.get("mode") == "backfilled":
        yield from _backfilled(stated, time_rung(capsule))
    elif stated.get("mode") != "contemporaneous":
        yield _finding("mode_invalid", "mode must be contemporaneous or backfilled")
    elif extra := [n for n in (*_BACKFILL_MEMBERS, "time_rung") if stated.get(n) is not None]:
        yield _finding("mode_invalid", f"{extra[0]} belongs only in a backfilled capsule")


def _backfilled(stated: JsonObject, derived_rung: str) -> Iterator[Finding]:
    for name in _BACKFILL_MEMBERS:
        if stated.get(name) in (None, ""):
            yield _finding("mode_missing_required_field", f"{name} is required when backfilled")
    source = stated.get("source_ref")
    if isinstance(source, dict):
        for name in TYPED_DIGEST:
            if not is_text(source.get(name)):
                detail = f"source_ref.{name} must be a non-empty string"
                yield _finding("mode_source_ref_malformed", detail)
    elif "source_ref" in stated:
        yield _finding("mode_source_ref_malformed", "source_ref must be an object")

    imported_at = stated.get("imported_at")
    if isinstance(imported_at, str) and imported_at == stated.get("source_asserted_at"):
        detail = "imported_at equals source_asserted_at, which passes an import off as live"
        yield _finding("time_laundering_shape", detail)
    rung = stated.get("time_rung")
    if rung not in (None, "self_attested", "witnessed"):
        yield _finding("mode_invalid", "time_rung must be self_attested or witnessed")
    elif rung == "witnessed" != derived_rung:
        detail = "time_rung is witnessed, but no reference corroborates the time"
        yield _finding("time_rung_overclaim", detail)
