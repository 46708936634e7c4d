"""COSE_Sign1 messages that other tools wrote, and the forms in which a service may have logged one.

Our own messages are held to one encoding (see `cose`). Others' need only be unambiguous: they may
lack the outer tag, pad their numbers, and carry tags, such as the one around a time.
"""

from collections.abc import Callable
from hashlib import sha256
from io import BytesIO
from typing import Any, NamedTuple

import cbor2

from ..problems import Malformed, Unproven
from . import cose
from .receipt import PROOFS, RECEIPTS

MAX_STATEMENT_BYTES = 64 * 1024 * 1024
MAX_HEADER_BYTES = 256 * 1024
MAX_RECEIPTS = 16

_FOUR_PARTS, _NIL, _BYTE_STRING = b"\x84", b"\xf6", 2
# DataTrails' tools put receipts under a text label.
RECEIPT_LABELS = (RECEIPTS, "receipts")

Leaves = dict[str, bytes]
"""Each candidate for the entry that a service logged, under a description."""

_WITHOUT_HEADER = "the statement without its unprotected header"
PAYLOAD_ONLY = "the SHA-256 of the statement's payload"


class _InertTags(dict[int, Any]):
    """No tag's handler runs, so that a tag means the same in every runtime: nothing."""

    def __missing__(self, tag: int) -> Callable[[Any, bool], cbor2.CBORTag]:
        return lambda value, _: cbor2.CBORTag(tag, value)


def _next(stream: BytesIO) -> Any:
    try:
        return cbor2.CBORDecoder(
            stream, semantic_decoders=_InertTags(), allow_duplicate_keys=False, max_depth=16
        ).decode()
    except (cbor2.CBORError, ValueError, TypeError):
        raise Malformed("it is not well-formed CBOR") from None


def decode(data: bytes) -> Any:
    """One small CBOR item, with no repeated key or trailing byte."""
    if len(data) > MAX_HEADER_BYTES:
        raise Malformed("it is over the limit of 256 KiB")
    stream = BytesIO(data)
    value = _next(stream)
    if stream.tell() != len(data):
        raise Malformed("its CBOR has trailing bytes")
    return value


def looks_signed(data: bytes) -> bool:
    """Whether the bytes start as a COSE_Sign1 message does, with or without its tag."""
    start = data[:3].removeprefix(cose.TAG)
    return start.startswith(_FOUR_PARTS) and _starts_bytes(start[1:])


def _starts_bytes(data: bytes) -> bool:
    return bool(data) and data[0] >> 5 == _BYTE_STRING


def parse(data: bytes) -> cose.Sign1:
    """Raises `Malformed` unless the bytes are one COSE_Sign1 message within the limits."""
    if not looks_signed(data):
        raise Malformed("it is not a COSE_Sign1 message")
    # Only the headers have structure, so they are cut off where they could fill the memory.
    start = data.index(_FOUR_PARTS) + 1
    stream = BytesIO(data[start : start + MAX_HEADER_BYTES])
    try:
        protected, unprotected = _next(stream), _next(stream)
    except Malformed:
        raise Malformed("its headers are malformed, or over the limit of 256 KiB") from None
    position, stream = start + stream.tell(), BytesIO(data)
    stream.seek(position)
    payload, signature = _bytes_or_nil(data, stream), _bytes_or_nil(data, stream)
    if signature is None or stream.tell() != len(data):
        raise Malformed("it does not end with a signature")
    header = cose.header(decode(protected)) if protected else {}
    return cose.Sign1(protected, header, cose.header(unprotected), payload, signature)


def _bytes_or_nil(data: bytes, stream: BytesIO) -> bytes | None:
    first = data[stream.tell() : stream.tell() + 1]
    if first != _NIL and not _starts_bytes(first):
        raise Malformed("it does not have the four parts of a COSE_Sign1 message")
    value: bytes | None = _next(stream)
    return value


def is_statement_or_receipt(data: bytes) -> bool:
    """Whether this is a message of SCITT's: one with claims, receipts or proofs."""
    try:
        message = parse(data)
    except Malformed:
        return False
    carried = message.unprotected.keys() & {*RECEIPT_LABELS, PROOFS}
    return cose.CLAIMS in message.protected or bool(carried)


class Claims(NamedTuple):
    """What a message's protected header says of it. Whatever is absent is empty or None."""

    issuer: str
    subject: str
    time: int | None


def claims_of(message: cose.Sign1) -> Claims:
    """The CWT claims (RFC 9597) that have the types that they should."""
    claims = message.protected.get(cose.CLAIMS)
    found = claims if isinstance(claims, dict) else {}
    issuer, subject, time = map(found.get, (cose.ISSUER, cose.SUBJECT, cose.ISSUED_AT))
    return Claims(
        issuer if isinstance(issuer, str) else "",
        subject if isinstance(subject, str) else "",
        time if type(time) is int else None,
    )


def receipts_in(statement: cose.Sign1) -> list[bytes]:
    """The receipts that make a statement transparent (RFC 9943). One that is inline is encoded."""
    receipts = []
    for label in RECEIPT_LABELS:
        listed = statement.unprotected.get(label, [])
        receipts += listed if isinstance(listed, list) else [listed]
    if len(receipts) > MAX_RECEIPTS:
        raise Unproven(
            f"the statement has more than the limit of {MAX_RECEIPTS} receipts", "too_large"
        )
    try:
        return [item if isinstance(item, bytes) else cbor2.dumps(item) for item in receipts]
    except cbor2.CBORError:
        raise Malformed("its receipts are not well-formed CBOR") from None


def bare(statement: cose.Sign1) -> bytes:
    """The statement as RFC 9943 has a service log it: tagged, with no unprotected header."""
    return cose.serialize(statement.protected_bytes, {}, statement.payload, statement.signature)


def leaves_of(statement: bytes) -> Leaves:
    """Every form of a statement that a known service logs. Any other bytes have the first two."""
    leaves = {
        "the statement's bytes": statement,
        "the SHA-256 of the statement": sha256(statement).digest(),
    }
    try:
        message = parse(statement)
    except Malformed:
        return leaves
    if (stripped := bare(message)) != statement:
        name = _WITHOUT_HEADER if message.unprotected else "the tagged statement"
        leaves |= {name: stripped, f"the SHA-256 of {name}": sha256(stripped).digest()}
    if message.payload is not None:
        signed = cose.to_be_signed(message.protected_bytes, message.payload)
        leaves["the SHA-256 of the statement's Sig_structure"] = sha256(signed).digest()
        leaves[PAYLOAD_ONLY] = sha256(message.payload).digest()
    return leaves
