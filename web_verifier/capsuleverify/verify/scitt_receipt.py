"""The verdict on another service's receipt, or on a Transparent Statement that carries several.

A receipt shows that a service logged a statement. Who signed the statement is another question,
which needs the issuer's key, and a report says that it was not asked.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from ..ports import Verify
from ..problems import Contradiction, Malformed, Problem, Unproven
from ..scitt import foreign
from ..scitt.keys import ServiceKey
from ..scitt.receipt import PROOFS
from ..scitt.service_receipt import Proven, check_receipt
from ..text import counted, quoted
from .report import Report, Status

ISSUER_NOT_CHECKED = (
    "The statement's own signature was not checked. A receipt shows that a statement was "
    "registered, and not who made it."
)


@dataclass(frozen=True)
class Outcome:
    """How one receipt fared."""

    status: Status
    detail: str
    proven: Proven | None = None


@dataclass(frozen=True)
class Receipts:
    """Every receipt that was given, in order."""

    receipts: list[Outcome]


@dataclass(frozen=True)
class Logged:
    """What a statement says of itself, once its receipts show that a service logged those words."""

    statement: foreign.Claims


async def verify_receipt(
    receipt: bytes,
    keys: Sequence[ServiceKey],
    verify: Verify,
    *,
    statement: bytes | None = None,
    leaf: str | None = None,
) -> Report:
    """Judge a receipt for a statement, or for a leaf in hex. A Transparent Statement needs neither.

    Raises `Malformed` if the arguments are not such things at all.
    """
    try:
        unprotected = foreign.parse(receipt).unprotected
    except Malformed as error:
        raise Malformed(f"the receipt cannot be read: {error}") from None
    carrier = not unprotected.keys().isdisjoint(foreign.RECEIPT_LABELS)
    if (statement is None) == (leaf is None) and not (carrier and leaf is None):
        raise Malformed("give either the statement that the receipt is for, or its leaf in hex")
    if statement == b"":
        raise Malformed("the statement's file is empty, or could not be read")
    if carrier and PROOFS not in unprotected:
        report = await verify_transparent(receipt, keys, verify, leaf=leaf, meant=True)
        with report.checking("receipt"):
            _check_same(receipt, statement)
        return report
    leaves = _given_leaf(leaf or "") if statement is None else foreign.leaves_of(statement)
    report = Report("receipt")
    await check_receipts(report, [receipt], leaves, keys, verify, meant=True)
    return report


async def verify_transparent(
    statement: bytes,
    keys: Sequence[ServiceKey],
    verify: Verify,
    *,
    leaf: str | None = None,
    meant: bool = False,
) -> Report:
    """Judge every receipt in a statement's header. Raises `Malformed` if it is no statement.

    `meant` says that the reader gave the keys for this very statement, and not for any at all.
    """
    # The payload may be large, and each form of the leaf is another copy of it.
    message, report = foreign.parse(statement)._replace(payload=None), Report("receipt")
    if PROOFS in message.unprotected:
        raise Malformed("it is a receipt, which is checked together with its statement or leaf")
    own = foreign.leaves_of(statement)
    leaves = own if leaf is None else _given_leaf(leaf)
    with report.checking("receipt"):
        if not (receipts := foreign.receipts_in(message)):
            raise Unproven("the statement carries no receipt")
        await check_receipts(report, receipts, leaves, keys, verify, meant=meant)
        if not set(leaves.values()) <= set(own.values()):
            raise Unproven("nothing ties the leaf that you gave to the statement")
        if others := [
            label for label in message.unprotected if label not in foreign.RECEIPT_LABELS
        ]:
            labels = quoted(", ".join(map(str, others[:10])))
            raise Unproven(f"no receipt covers the statement's unprotected header {labels}")
    if report.verdict == "verified":
        report.learn(Logged(foreign.claims_of(message)))
    return report


async def check_receipts(
    report: Report,
    receipts: Sequence[bytes],
    leaves: foreign.Leaves,
    keys: Sequence[ServiceKey],
    verify: Verify,
    *,
    meant: bool,
) -> None:
    """Record each receipt's outcome. A lone one is held to keys that are `meant` for it."""
    outcomes, alone = [], len(receipts) == 1
    report.owe("receipt").heading = "The service's receipt holds" if alone else "Each receipt holds"
    for number, receipt in enumerate(receipts, 1):
        try:
            proven = await check_receipt(receipt, leaves, keys, verify, meant=meant and alone)
            if proven.leaf == foreign.PAYLOAD_ONLY:
                raise Unproven("it holds for the statement's payload, but leaves out its header")
            outcomes.append(Outcome("passed", f"the leaf is {proven.leaf}", proven))
        except Problem as problem:
            report.problem("receipt", problem, "" if alone else f"receipt {number}")
            failed = isinstance(problem, Contradiction)
            outcomes.append(Outcome("failed" if failed else "not_checked", str(problem)))
    report.ran("receipt", outcomes[0].detail if alone else counted(len(receipts), "receipt"))
    report.learn(Receipts(outcomes))
    if alone and outcomes[0].proven:
        report.learn(outcomes[0].proven)
    if len(leaves) > 2 and any(outcome.proven for outcome in outcomes):
        report.warn(ISSUER_NOT_CHECKED)


def _given_leaf(text: str) -> foreign.Leaves:
    if not re.fullmatch(r"(?:[0-9a-fA-F]{2})+", text.strip()):
        raise Malformed("the leaf is not in hex")
    return {"the bytes given": bytes.fromhex(text)}


def _digest(statement: bytes) -> bytes:
    return sha256(foreign.bare(foreign.parse(statement))).digest()


def _check_same(carrier: bytes, statement: bytes | None) -> None:
    if statement is None:
        return
    try:
        given = _digest(statement)
    except Malformed as error:
        raise Unproven(f"the statement given beside it was not read: {error}") from None
    if given != _digest(carrier):
        raise Contradiction("the receipts came in another statement than the one that you gave")
