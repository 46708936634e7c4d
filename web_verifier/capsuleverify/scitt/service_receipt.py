"""Checking another transparency service's receipt of inclusion (RFC 9942).

Services differ in what they take as the entry, so each candidate is tried. That is safe: the root
is signed, and only the entry that was logged leads to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from ..ports import Algorithm, Signature, Verify, holds
from ..problems import Contradiction, Malformed, Unproven
from ..text import quoted
from . import cose, foreign
from .keys import KEY_FORMS, ServiceKey
from .receipt import INCLUSION, MAX_RECEIPT_BYTES, PROOFS, STRUCTURE
from .service_keys import is_named, kid_bytes
from .trees import MOUNTAIN_RANGE, TREES, Tree

MAX_PROOFS = 16
_UNDERSTOOD = (cose.ALGORITHM, cose.KEY_ID, cose.CLAIMS, STRUCTURE)


class OtherService(Unproven):
    """None of the reader's keys is known to be the one that signed the receipt."""


@dataclass(frozen=True)
class Proven:
    """What a receipt that holds shows. The names and the time are the service's own word."""

    leaf: str
    root: str
    algorithm: Algorithm
    structure: str
    tree_size: int | None
    leaf_index: int | None
    key: str
    """The fingerprint of the key under which it holds."""
    issuer: str
    issued_at: int | None


async def check_receipt(
    receipt: bytes,
    leaves: foreign.Leaves,
    keys: Sequence[ServiceKey],
    verify: Verify,
    *,
    meant: bool = False,
) -> Proven:
    """Prove that one of `leaves` is in a tree whose root one of `keys` signed.

    A receipt that does not hold is a `Contradiction` only under its own key: one that it names, or
    any that the reader `meant` for this very receipt. Otherwise it may be an `OtherService`'s.
    """
    message, algorithm, tree = _open(receipt)
    kid = kid_bytes(message.protected.get(cose.KEY_ID, message.unprotected.get(cose.KEY_ID)))
    named = [key for key in keys if is_named(key, kid)]
    chosen = named or [key for key in keys if not (kid and key.kid)]
    if not chosen:
        raise _other_service(message, kid)

    proofs = _proofs(message)
    tries = [
        (name, climb, key, number)
        for name, leaf in zip(leaves, map(tree.leaf, leaves.values()), strict=True)
        for number, proof in enumerate(proofs)
        if (climb := tree.climb(proof, leaf)) and message.payload in (None, climb.root)
        for key in chosen
        if key.algorithm == algorithm
    ]
    questions = [
        Signature(
            key.public,
            cose.to_be_signed(message.protected_bytes, climb.root),
            message.signature,
            algorithm,
        )
        for _, climb, key, _ in tries
    ]
    if held := list(compress(tries, await holds(verify, questions))):
        if len({number for *_, number in held}) < len(proofs):
            raise Unproven("the receipt holds, but has other proofs that are not for this entry")
        (name, climb, key, _), (issuer, _, time) = held[0], foreign.claims_of(message)
        place = tree.name, climb.size, climb.position
        return Proven(name, climb.root.hex(), algorithm, *place, key.fingerprint, issuer, time)

    if not (named or meant):
        raise _other_service(message, kid)
    if all(key.algorithm != algorithm for key in chosen):
        raise Contradiction(f"the key is for {chosen[0].algorithm}, and the receipt is not")
    if tree is MOUNTAIN_RANGE and len(leaves) > 1:
        raise Unproven(
            "the receipt holds for no form of the statement. DataTrails logs an event that wraps "
            "the statement, so its receipts can be checked only for that event's leaf hash"
        )
    raise Contradiction("the receipt does not hold for this entry under this key")


def _open(receipt: bytes) -> tuple[cose.Sign1, Algorithm, Tree]:
    """A receipt of a kind that we do not know contradicts nothing."""
    if len(receipt) > MAX_RECEIPT_BYTES:
        raise Unproven("the receipt is over the limit of 64 KiB")
    try:
        message = foreign.parse(receipt)
    except Malformed as error:
        raise Unproven(f"the receipt is not in the format of RFC 9942: {error}") from None
    label, structure = map(message.protected.get, (cose.ALGORITHM, STRUCTURE))
    if structure is None:
        raise Unproven("the receipt names no kind of tree, as RFC 9942 would have it do")
    if type(structure) is not int or structure not in TREES:
        raise Unproven(f"the receipt's kind of tree, {_shown(structure)}, is not supported")
    known = [name for name, form in KEY_FORMS.items() if label in form.labels]
    if type(label) is not int or not known:
        raise Unproven(f"the receipt's signature algorithm, {_shown(label)}, is not supported")
    critical = message.protected.get(cose.CRITICAL, [])
    for needed in critical if isinstance(critical, list) else [None]:
        if type(needed) is not int or needed not in _UNDERSTOOD:
            raise Unproven(f"the receipt's critical header {_shown(needed)} is not understood")
    return message, known[0], TREES[structure]


def _proofs(message: cose.Sign1) -> list[Any]:
    by_kind = message.unprotected.get(PROOFS)
    proofs = by_kind.get(INCLUSION) if isinstance(by_kind, dict) else None
    if not (isinstance(proofs, list) and proofs):
        raise Unproven("the receipt holds no proof of inclusion, and no other kind is supported")
    if len(proofs) > MAX_PROOFS:
        raise Unproven(f"the receipt has more than the limit of {MAX_PROOFS} proofs")
    return [foreign.decode(proof) if isinstance(proof, bytes) else proof for proof in proofs]


def _shown(label: object) -> str:
    return str(label) if type(label) is int else quoted(label, 40)


def _other_service(message: cose.Sign1, kid: bytes) -> OtherService:
    issuer = foreign.claims_of(message).issuer
    name = kid.decode() if kid.isascii() and kid.decode().isprintable() else kid.hex()
    clues = [
        f"the {what} {quoted(clue)}" for what, clue in [("issuer", issuer), ("key", name)] if clue
    ]
    names = f"; it names {' and '.join(clues)}" if clues else ""
    return OtherService(f"you gave no service key under which the receipt holds{names}")
