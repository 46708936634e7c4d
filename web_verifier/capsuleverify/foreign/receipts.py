"""The verdict on another service's receipt, or on a Transparent Statement that carries several.

A receipt shows that a service logged a statement. Who signed the statement is another question,
which needs the issuer's key, and a report says that it was not asked.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from ..kernel.question import Question
from ..kernel.report import Checklist, Report, Status
from ..ports import Verify
from ..problems import Contradiction, Malformed, Problem, Unproven
from ..scitt import foreign
from ..scitt.keys import ServiceKey
from ..scitt.receipt import PROOFS
from ..scitt.service_receipt import Proven, check_receipt
from ..text import counted, quoted

ISSUER_NOT_CHECKED = (
    "The statement's own signature was not checked. A receipt shows that a statement was "
    "registered, and not who made it."
)


@dataclass(frozen=True)
class ReceiptOutcome:
    """How one receipt fared."""

    status: Status
    detail: str
    proven: Proven | None = None


@dataclass(frozen=True)
class Receipts:
    """Every receipt that was given, in order."""

    receipts: list[ReceiptOutcome]


@dataclass(frozen=True)
class StatementFacts:
    """What a statement says of itself, once its receipts show that a service logged those words."""

    statement: foreign.Claims


async def verify_receipt(
    receipt: bytes,
    keys: Sequence[ServiceKey],
    verify: Verify,
    *,
    statement: bytes | None = None,
    leaf: str | None = None,
    meant: bool = True,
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
    checks = Checklist("receipt")
    if carrier and PROOFS not in unprotected:
        with checks.checking("receipt"):
            _check_same(receipt, statement)
        await _check_transparent(receipt, keys, verify, checks, leaf=leaf, meant=meant)
    else:
        leaves = _given_leaf(leaf or "") if statement is None else foreign.leaves_of(statement)
        await _check_receipts(checks, [receipt], leaves, keys, verify, meant=meant)
    return checks.close()


async def verify_statement(data: bytes, question: Question) -> Report:
    """A COSE message that is given by itself. It says nothing about any capsule or log of ours."""
    checks = Checklist("receipt", question=question)
    checks.answered("service")
    try:
        await _check_transparent(data, question.trust.services, question.verify, checks)
    except Malformed as error:
        alone = Unproven(f"the file cannot be checked alone: {error}", "unreadable")
        checks.problem("receipt", alone)
    return checks.close()


async def _check_transparent(
    statement: bytes,
    keys: Sequence[ServiceKey],
    verify: Verify,
    checks: Checklist,
    *,
    leaf: str | None = None,
    meant: bool = False,
) -> None:
    """Judge every receipt in a statement's header. Raises `Malformed` if it is no statement.

    `meant` says that the reader gave the keys for this very statement, and not for any at all.
    """
    # The payload may be large, and each form of the leaf is another copy of it.
    message = foreign.parse(statement)._replace(payload=None)
    if PROOFS in message.unprotected:
        raise Malformed("it is a receipt, which is checked together with its statement or leaf")
    own = foreign.leaves_of(statement)
    leaves = own if leaf is None else _given_leaf(leaf)
    with checks.checking("receipt"):
        if not (receipts := foreign.receipts_in(message)):
            raise Unproven("the statement carries no receipt", "no_receipt")
        await _check_receipts(checks, receipts, leaves, keys, verify, meant=meant)
        if not set(leaves.values()) <= set(own.values()):
            raise Unproven(
                "nothing ties the leaf that you gave to the statement", "other_statement"
            )
        if others := [
            label for label in message.unprotected if label not in foreign.RECEIPT_LABELS
        ]:
            labels = quoted(", ".join(map(str, others[:10])))
            raise Unproven(
                f"no receipt covers the statement's unprotected header {labels}", "unread"
            )
    if not checks.troubled:
        checks.learn(StatementFacts(foreign.claims_of(message)))


async def _check_receipts(
    checks: Checklist,
    receipts: Sequence[bytes],
    leaves: foreign.Leaves,
    keys: Sequence[ServiceKey],
    verify: Verify,
    *,
    meant: bool,
) -> None:
    """Record each receipt's outcome. A lone one is held to keys that are `meant` for it."""
    outcomes, alone = [], len(receipts) == 1
    for number, receipt in enumerate(receipts, 1):
        try:
            proven = await check_receipt(receipt, leaves, keys, verify, meant=meant and alone)
            if proven.leaf == foreign.PAYLOAD_ONLY:
                raise Unproven(
                    "it holds for the statement's payload, but leaves out its header", "unread"
                )
            outcomes.append(ReceiptOutcome("passed", f"the leaf is {proven.leaf}", proven))
        except Problem as problem:
            checks.problem("receipt", problem, "" if alone else f"receipt {number}")
            failed = isinstance(problem, Contradiction)
            outcomes.append(ReceiptOutcome("failed" if failed else "not_checked", str(problem)))
    if alone:
        checks.ran("receipt", outcomes[0].detail, "service_receipt")
    else:
        checks.ran("receipt", counted(len(receipts), "receipt"), "service_receipts")
    checks.learn(Receipts(outcomes))
    if alone and outcomes[0].proven:
        checks.learn(outcomes[0].proven)
    if len(leaves) > 2 and any(outcome.proven for outcome in outcomes):
        checks.warn(ISSUER_NOT_CHECKED)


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
        raise Unproven(
            f"the statement given beside it was not read: {error}", "unreadable"
        ) from None
    if given != _digest(carrier):
        raise Contradiction(
            "the receipts came in another statement than the one that you gave", "other_statement"
        )
