"""Receipts from other transparency services: RFC 9162 and CCF trees, under EdDSA, ES256 or ES384.

RFC 9943 leaves it to each service what a leaf is, so every known derivation is tried.
"""

import re
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from ..ports import Algorithm, Signature, Verify, holds
from ..problems import Contradiction, Malformed, Unproven
from ..scitt import cose
from ..scitt.keys import KEY_FORMS
from ..scitt.receipt import MAX_RECEIPT_BYTES, RFC9162, STRUCTURE, inclusion_of, proofs_of
from ..tlog import merkle
from .report import Report

_CCF = 2
_MAX_PROOFS, _MAX_PATH = 16, 64


@dataclass(frozen=True)
class Held:
    """What a receipt proves."""

    leaf: str
    root: bytes
    algorithm: str
    structure: str


@dataclass(frozen=True)
class Placed(Held):
    """With the leaf's place in an RFC 9162 tree."""

    tree_size: int
    leaf_index: int


def given_leaf(text: str) -> dict[str, bytes]:
    if not re.fullmatch(r"(?:[0-9a-fA-F]{2})+", text.strip()):
        raise Malformed("the leaf is not in hex")
    return {"the bytes given": bytes.fromhex(text)}


def leaves_of(statement: bytes) -> dict[str, bytes]:
    leaves = {
        "the statement's bytes": statement,
        "the SHA-256 of the statement": sha256(statement).digest(),
    }
    try:
        message = cose.parse(statement)
    except Malformed:
        return leaves
    if message.payload is not None:
        signed = cose.to_be_signed(message.protected_bytes, message.payload)
        leaves["the SHA-256 of the statement's Sig_structure"] = sha256(signed).digest()
    if message.unprotected:
        bare = cose.serialize(message.protected_bytes, {}, message.payload, message.signature)
        leaves["the statement without its unprotected header"] = bare
        leaves["the SHA-256 of the statement without its unprotected header"] = sha256(
            bare
        ).digest()
    return leaves


async def verify_receipt(
    receipt: bytes, leaves: dict[str, bytes], key: tuple[Algorithm, bytes], verify: Verify
) -> Report:
    """`leaves` holds each candidate for the logged entry, under a description."""
    report = Report("receipt")
    algorithm, public = key
    with report.checking("receipt"):
        message, structure = _open(receipt, algorithm)
        proofs = proofs_of(message)[:_MAX_PROOFS]
        tries = [
            (name, *found)
            for proof in proofs
            for name, leaf in leaves.items()
            if (found := (_rfc9162 if structure == RFC9162 else _ccf)(proof, leaf))
        ]
        signed = [cose.to_be_signed(message.protected_bytes, root) for _, root, _ in tries]
        questions = [Signature(public, data, message.signature, algorithm) for data in signed]
        answers = await holds(verify, questions)
        if True not in answers:
            raise Contradiction("the receipt does not hold for this entry under this key")
        name, root, facts = tries[answers.index(True)]
        report.ran("receipt", f"the leaf is {name}")
        report.learn((Placed if "tree_size" in facts else Held)(name, root, algorithm, **facts))
    return report


def _open(receipt: bytes, algorithm: Algorithm) -> tuple[cose.Sign1, int]:
    if len(receipt) > MAX_RECEIPT_BYTES:
        raise Malformed("the receipt is over the limit of 64 KiB")
    message = cose.parse(receipt)
    structure = message.protected.get(STRUCTURE)
    critical = message.protected.get(cose.CRITICAL, [])
    if not cose.is_int(message.protected.get(cose.ALGORITHM), KEY_FORMS[algorithm].labels[0]):
        raise Contradiction(f"the key is for {algorithm}, and the receipt is not")
    if type(structure) is not int or structure not in (RFC9162, _CCF):
        raise Contradiction("the receipt is for neither an RFC 9162 tree nor a CCF ledger")
    understood = (cose.ALGORITHM, cose.KEY_ID, cose.CLAIMS, STRUCTURE)
    if not isinstance(critical, list) or any(label not in understood for label in critical):
        raise Unproven("the receipt has a critical header that is not understood")
    return message, structure


def _rfc9162(proof: bytes, leaf: bytes) -> tuple[bytes, dict[str, Any]] | None:
    size, position, path = inclusion_of(cose.decode(proof))
    root = merkle.root_from_inclusion(position, size, merkle.leaf_hash(leaf), path)
    return root, {"structure": "RFC 9162", "tree_size": size, "leaf_index": position}


def _ccf(proof: bytes, leaf: bytes) -> tuple[bytes, dict[str, Any]] | None:
    """A CCF leaf is (write set digest, commit evidence, claim), and its nodes have no prefix."""
    match cose.decode(proof):
        case {1: [bytes(writes), str(commit), bytes(claim)], 2: list(path)} if (
            len(writes) == len(claim) == 32 and len(path) <= _MAX_PATH
        ):
            node = sha256(writes + sha256(commit.encode()).digest() + claim).digest()
        case _:
            raise Malformed("the receipt's CCF proof is malformed")
    for step in path:
        match step:
            case [bool(left), bytes(sibling)] if len(sibling) == 32:
                node = sha256(sibling + node if left else node + sibling).digest()
            case _:
                raise Malformed("a step of the receipt's CCF proof is malformed")
    return (node, {"structure": "CCF"}) if claim == leaf else None
