"""The COSE receipt of inclusion (RFC 9942) that this log issues.

    18([<<{1: -8, 4: log key, 15: {1: site URL, 2: id in hex, 6: time}, 395: 1}>>,
        {396: {-1: [<<[tree size, leaf index, [hash, ...]]>>]}}, nil, signature])

The signed payload is the root. It is detached, so the signature holds only if the proof leads
from the entry to the root that the log meant.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cbor2

from ..ports import Signature
from ..problems import Malformed
from ..tlog import merkle
from . import cose

RECEIPTS, STRUCTURE, PROOFS, INCLUSION = 394, 395, 396, -1
RFC9162 = 1
MAX_RECEIPT_BYTES = 64 * 1024


class Inclusion(NamedTuple):
    """The path from one leaf to the root of a tree of this size."""

    size: int
    position: int
    path: list[bytes]


class Receipt(NamedTuple):
    """One of this log's receipts, followed from its leaf to its root."""

    subject: Any
    inclusion: Inclusion
    root: bytes
    signature: Signature
    """Over `root`. Still to be verified, and its key still to be compared with the log's."""


def proofs_of(message: cose.Sign1) -> list[bytes]:
    """A receipt's inclusion proofs, each still encoded."""
    proofs = cose.header(message.unprotected.get(PROOFS)).get(INCLUSION)
    if type(proofs) is not list or set(map(type, proofs)) != {bytes}:
        raise Malformed("it holds no inclusion proof")
    if message.payload is not None:
        raise Malformed("its root is not detached")
    return proofs


def inclusion_of(proof: Any) -> Inclusion:
    """An RFC 9162 proof, from its decoded CBOR."""
    match proof:
        case [size, index, path] if type(size) is type(index) is int and type(path) is list:
            if {bytes}.issuperset(map(type, path)):
                return Inclusion(size, index, path)
    raise Malformed("its proof is not [tree size, leaf index, path]")


def parse_receipt(data: bytes, leaf: bytes) -> Receipt:
    """Follow the receipt's proof from the leaf hash to the root that its signature must cover."""
    if len(data) > MAX_RECEIPT_BYTES:
        raise Malformed("it is over the limit of 64 KiB")
    message = cose.parse(data)
    protected, proofs = message.protected, proofs_of(message)
    key = protected.get(cose.KEY_ID)
    if not (
        cose.is_int(protected.get(cose.ALGORITHM), cose.EDDSA)
        and cose.is_int(protected.get(STRUCTURE), RFC9162)
        and cose.CRITICAL not in protected
        and isinstance(key, bytes)
        and len(proofs) == 1
    ):
        raise Malformed("it is not an EdDSA receipt with one RFC 9162 proof")
    inclusion = inclusion_of(cose.decode(proofs[0]))
    root = merkle.root_from_inclusion(inclusion.position, inclusion.size, leaf, inclusion.path)
    signature = Signature(key, cose.to_be_signed(message.protected_bytes, root), message.signature)
    subject = cose.header(protected.get(cose.CLAIMS)).get(cose.SUBJECT)
    return Receipt(subject, inclusion, root, signature)


def make_receipt(
    capsule_id: str,
    inclusion: Inclusion,
    root: bytes,
    issuer: str,
    time: int,
    key: bytes,
    sign: Callable[[bytes], bytes],
) -> bytes:
    """Sign a root, for the entry that the inclusion proof starts from."""
    claims = {cose.ISSUER: issuer, cose.SUBJECT: capsule_id, cose.ISSUED_AT: time}
    protected = cbor2.dumps(
        {cose.ALGORITHM: cose.EDDSA, cose.KEY_ID: key, cose.CLAIMS: claims, STRUCTURE: RFC9162}
    )
    unprotected = {PROOFS: {INCLUSION: [cbor2.dumps(list(inclusion))]}}
    return cose.serialize(protected, unprotected, None, sign(cose.to_be_signed(protected, root)))


def with_receipts(statement: bytes, receipts: Sequence[bytes]) -> bytes:
    """The Transparent Statement: a statement that carries its receipts (RFC 9943)."""
    message = cose.parse(statement)
    unprotected = {RECEIPTS: list(receipts)}
    return cose.serialize(message.protected_bytes, unprotected, message.payload, message.signature)
