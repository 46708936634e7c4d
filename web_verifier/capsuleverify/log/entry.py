"""What one log entry and its record must say about each other.

Verifying a capsule, auditing a log and mirroring it all go through `examine` and `settle`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from ..capsule.canonical import LOCAL_ONLY
from ..capsule.class1 import PARENT_NOT_CHECKED, check_capsule
from ..capsule.envelope import BAD_SIGNATURE, parse_envelope
from ..capsule.findings import Finding, errors
from ..ports import Signature, Verify, holds
from ..problems import Contradiction, Problem, Unproven
from ..scitt.receipt import Receipt, parse_receipt
from ..tlog.checkpoint import origin_of
from ..tlog.merkle import leaf_hash
from ..tlog.note import VerifierKey
from .records import Record, parse_record
from .statement import Statement

CHECKS = ("statement", "record", "id", "class1", "envelopes", "receipt")


class Withheld(Unproven):
    """The record has no capsule text."""


@dataclass(slots=True)
class Entry:
    position: int
    data: bytes
    statement: Statement
    record: Record | None = None
    capsule: dict[str, Any] | None = None
    """Set only when it hashes to the id in the statement."""
    findings: list[Finding] = field(default_factory=list)
    signers: list[bytes] = field(default_factory=list)
    receipt: Receipt | None = None
    """Its root is still to be placed in the log's history."""
    problems: list[tuple[str, Problem]] = field(default_factory=list)
    questions: list[tuple[str, Signature]] = field(default_factory=list)

    @property
    def withheld(self) -> bool:
        return self.record is not None and self.record.capsule is None

    @property
    def checks_run(self) -> Sequence[str]:
        if self.record is None:
            return ("statement", "record")
        return [name for name in CHECKS if not (self.withheld and name in ("id", "class1"))]


def examine(
    position: int, data: bytes, statement: Statement, value: Any, key: VerifierKey
) -> Entry:
    """Everything but the signatures. `value` is the parsed record, or the reason it is absent."""
    entry = Entry(position, data, statement)
    entry.questions.append(("statement", statement.signature))
    if statement.signature.key != key.public or origin_of(statement.issuer) != key.name:
        entry.problems.append(("statement", Contradiction("the entry names another log or key")))
    try:
        if isinstance(value, Problem):
            raise value.with_traceback(None)
        entry.record = parse_record(value)
    except Problem as problem:
        entry.problems.append(("record", problem))
        return entry

    _capsule(entry, entry.record.capsule)
    try:
        _envelopes(entry, entry.record.envelopes)
    except Problem as problem:
        entry.problems.append(("envelopes", problem))
    try:
        _receipt(entry, entry.record.receipt, key)
    except Problem as problem:
        entry.problems.append(("receipt", Contradiction(f"the receipt is wrong: {problem}")))
    return entry


def _capsule(entry: Entry, capsule: Any) -> None:
    if capsule is None:
        entry.problems.append(
            ("record", Withheld("the capsule is logged, but its text is withheld"))
        )
        return
    result = check_capsule(capsule)
    entry.findings = [finding for finding in result.findings if finding is not PARENT_NOT_CHECKED]
    for finding in errors(entry.findings):
        entry.problems.append(("class1", Contradiction(str(finding))))

    logged_id = entry.statement.capsule_id
    if result.capsule_id != logged_id or capsule["capsule_id"] != logged_id:
        entry.problems.append(("id", Contradiction("the text is not the capsule that was logged")))
    elif not capsule.keys().isdisjoint(LOCAL_ONLY):
        entry.problems.append(("id", Contradiction("the text has members that its id leaves out")))
    else:
        entry.capsule = capsule


def _envelopes(entry: Entry, envelopes: list[bytes]) -> None:
    if [sha256(data).digest() for data in envelopes] != entry.statement.envelope_digests:
        raise Contradiction("a producer's signature was removed, added or changed after logging")
    for data in envelopes:
        signature = parse_envelope(data, entry.statement.capsule_id).signature
        entry.questions.append(("envelopes", signature))


def _receipt(entry: Entry, data: bytes, key: VerifierKey) -> None:
    receipt = parse_receipt(data, leaf_hash(entry.data))
    if receipt.signature.key != key.public:
        raise Contradiction("it names another key")
    if (receipt.inclusion.position, receipt.subject) != (
        entry.position,
        entry.statement.capsule_id,
    ):
        raise Contradiction("it is for another entry")
    entry.receipt = receipt
    entry.questions.append(("receipt", receipt.signature))


async def settle(entries: Sequence[Entry], verify: Verify) -> None:
    """Verify the signatures of all these entries in one batch."""
    asked = [(entry, name, signature) for entry in entries for name, signature in entry.questions]
    answers = await holds(verify, [signature for _, _, signature in asked])
    for (entry, name, signature), valid in zip(asked, answers, strict=True):
        if name == "envelopes" and valid:
            entry.signers.append(signature.key)
        elif not valid:
            fault = BAD_SIGNATURE if name == "envelopes" else f"the {name}'s signature is not valid"
            entry.problems.append((name, Contradiction(str(fault))))
    for entry in entries:
        entry.questions = []
