"""What a whole capsule says, and what should make its reader wary."""

from ..capsule.findings import block
from ..capsule.outline import outline_of
from ..capsule.provenance import is_backfilled
from ..strictjson import JsonObject
from .outcome import Outcome, outcome_in


def outcome_of(capsule: JsonObject) -> Outcome:
    """What a capsule says happened, taken alone."""
    return outcome_in(outline_of(capsule))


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
