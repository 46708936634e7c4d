"""What one log entry and its record must say about each other.

Verifying a capsule, auditing a log and mirroring it all go through `examine` and `settle`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from ..capsule.canonical import LOCAL_ONLY
from ..capsule.class1 import check_loggable
from ..capsule.envelope import BAD_SIGNATURE, parse_envelope
from ..capsule.findings import problems_of
from ..capsule.outline import Outline, outline_of
from ..ports import Signature, Verify, holds
from ..problems import Contradiction, Problem, Unproven
from ..scitt.receipt import Receipt, parse_receipt
from ..strictjson import JsonObject
from ..tlog.checkpoint import origin_of
from ..tlog.merkle import leaf_hash
from ..tlog.note import VerifierKey
from .notice import Notice
from .producers import Producer
from .records import parse_record
from .statement import Statement
from .succession import Succession

CHECKS = ("statement", "record", "id", "class1", "envelopes", "receipt")


class Withheld(Unproven):
    """The record has no capsule text."""


@dataclass(slots=True)
class Entry:
    """A capsule's entry with its record. It holds no parsed JSON, so its bytes bound its size."""

    position: int
    data: bytes
    statement: Statement
    line: bytes | None = None
    """The record's JSON, if there is a well-formed one."""
    withheld: bool = False
    outline: Outline | None = None
    """Set only when the capsule hashes to the id in the statement."""
    signers: list[bytes] = field(default_factory=list)
    producers: Sequence[Producer] = ()
    """Those of its signers that were registered when it was logged."""
    takedown: Notice | None = None
    receipt: Receipt | None = None
    """Its root is still to be placed in the log's history."""
    problems: list[tuple[str, Problem]] = field(default_factory=list)
    questions: list[tuple[str, Signature]] = field(default_factory=list)

    @property
    def capsule(self) -> JsonObject | None:
        """The capsule that was logged, parsed anew at each use."""
        return parse_record(self.line).capsule if self.line and self.outline else None

    @property
    def checks_run(self) -> Sequence[str]:
        """Those of `CHECKS` that there was material for."""
        if self.line is None:
            return ("statement", "record")
        return [name for name in CHECKS if self.outline or name not in ("id", "class1")]


def examine(
    position: int, data: bytes, statement: Statement, line: bytes | Problem, keys: Succession
) -> Entry:
    """Everything but the signatures. `line` is the record's JSON, or the reason it is absent."""
    entry, since = Entry(position, data, statement), keys.keys_from(position)
    entry.questions.append(("statement", statement.signature))
    if statement.signature.key != since[0].public or origin_of(statement.issuer) != since[0].name:
        entry.problems.append(("statement", Contradiction("the entry names another log or key")))
    try:
        if isinstance(line, Problem):
            raise line
        record = parse_record(line)
    except Problem as problem:
        entry.problems.append(("record", problem.with_traceback(None)))
        return entry

    entry.line, entry.withheld = record.line() if record.padded else line, record.capsule is None
    _capsule(entry, record.capsule)
    try:
        _envelopes(entry, record.envelopes)
    except Problem as problem:
        entry.problems.append(("envelopes", problem.with_traceback(None)))
    try:
        _receipt(entry, record.receipt, since)
    except Problem as problem:
        entry.problems.append(("receipt", Contradiction(f"the receipt is wrong: {problem}")))
    return entry


def _capsule(entry: Entry, capsule: Any) -> None:
    if capsule is None:
        entry.problems.append(
            ("record", Withheld("the capsule is logged, but its text is withheld"))
        )
        return
    result = check_loggable(capsule)
    if not result.ok:
        problems = problems_of(result.findings)
        entry.problems += [("class1", problem) for problem in problems]
        if isinstance(problems[0], Unproven):
            return  # A later format computes its id by other rules.

    logged_id = entry.statement.capsule_id
    if result.capsule_id != logged_id or capsule["capsule_id"] != logged_id:
        entry.problems.append(("id", Contradiction("the text is not the capsule that was logged")))
    elif not capsule.keys().isdisjoint(LOCAL_ONLY):
        entry.problems.append(("id", Contradiction("the text has members that its id leaves out")))
    else:
        entry.outline = outline_of(capsule)


def _envelopes(entry: Entry, envelopes: list[bytes]) -> None:
    if [sha256(data).digest() for data in envelopes] != entry.statement.envelope_digests:
        raise Contradiction("a producer's signature was removed, added or changed after logging")
    for data in envelopes:
        signature = parse_envelope(data, entry.statement.capsule_id).signature
        entry.questions.append(("envelopes", signature))


def _receipt(entry: Entry, data: bytes, keys: list[VerifierKey]) -> None:
    """`keys` are the one that logged the entry, and those that came after it."""
    receipt = parse_receipt(data, leaf_hash(entry.data))
    if receipt.signature.key not in [key.public for key in keys]:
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
    batch = [signature for entry in entries for _, signature in entry.questions]
    answers = iter(await holds(verify, batch))
    for entry in entries:
        for name, signature in entry.questions:
            if not next(answers):
                unsigned = f"the {name}'s signature is not valid"
                fault = str(BAD_SIGNATURE) if name == "envelopes" else unsigned
                entry.problems.append((name, Contradiction(fault)))
            elif name == "envelopes":
                entry.signers.append(signature.key)
        entry.questions = []
