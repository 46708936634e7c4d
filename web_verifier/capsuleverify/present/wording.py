"""What should make the reader of a capsule wary."""

from ..capsule.class1 import is_backfilled
from ..capsule.findings import block
from ..strictjson import JsonObject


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
