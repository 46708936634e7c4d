"""COSE_Sign1 (RFC 9052, §4.2) over a strict subset of CBOR.

    18([protected: bytes, unprotected: map, payload: bytes / nil, signature: bytes])

No tag is allowed but the outer one. That also keeps the decoder away from tag handlers, whose
behaviour depends on which modules a runtime ships.
"""

from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import cbor2

from ..problems import Malformed

ALGORITHM, CRITICAL, CONTENT_TYPE, KEY_ID, CLAIMS = 1, 2, 3, 4, 15
ISSUER, SUBJECT, ISSUED_AT = 1, 2, 6
EDDSA = -8
CAPSULE_ID_TYPE = "application/agent-action-capsule-id"

TAG = b"\xd2"

Header = dict[Any, Any]


class _NoTags(dict[int, Any]):
    def __missing__(self, tag: int) -> NoReturn:
        raise ValueError(tag)


_NO_TAGS = _NoTags()
_LABEL_TYPES = frozenset({int, str})


def decode(data: bytes) -> Any:
    """One CBOR item in its shortest form, with no tag, repeated key or trailing byte."""
    try:
        value = cbor2.loads(data, semantic_decoders=_NO_TAGS, allow_indefinite=False, max_depth=16)
        # The plain encoder is twice as quick. It pads only floats, and that ends them in zeros.
        if b"\0\0\0" not in data and cbor2.dumps(value) == data:
            return value
        # Every departure from the shortest form, and everything that was dropped, costs bytes.
        # Comparing lengths rather than bytes leaves the order of a map's keys free.
        if len(data) == len(cbor2.dumps(value, canonical=True)):
            return value
    except (cbor2.CBORError, ValueError, TypeError):
        raise Malformed("it is not well-formed, untagged CBOR") from None
    raise Malformed("its CBOR has trailing bytes, a repeated key or a padded number")


def header(value: Any) -> Header:
    """A map whose labels are integers or text, so that neither `true` nor 1.0 can pass for 1."""
    if type(value) is not dict or not _LABEL_TYPES.issuperset(map(type, value)):
        raise Malformed("a header is not a map of labels")
    return value


def is_int(value: object, expected: int) -> bool:
    """Whether it is that very integer, and not `true` or a float that equals it."""
    return type(value) is int and value == expected


class Sign1(NamedTuple):
    """A parsed message, whose signature is still to be verified."""

    protected_bytes: bytes
    protected: Header
    unprotected: Header
    payload: bytes | None
    signature: bytes


def parse(data: bytes) -> Sign1:
    """Raises `Malformed` unless it is exactly one tagged COSE_Sign1 message."""
    if not data.startswith(TAG):
        raise Malformed("it is not a tagged COSE_Sign1 message")
    match decode(data[1:]):
        case [protected, unprotected, payload, value] if type(protected) is type(value) is bytes:
            if payload is None or type(payload) is bytes:
                return Sign1(protected, _protected(protected), header(unprotected), payload, value)
    raise Malformed("it does not have the four parts of a COSE_Sign1 message")


@lru_cache(maxsize=64)
def _protected(data: bytes) -> Header:
    """All of one producer's envelopes have the same header. Nothing may modify the result."""
    return header(decode(data))


def to_be_signed(protected: bytes, payload: bytes) -> bytes:
    """The Sig_structure, with no external data."""
    return cbor2.dumps(["Signature1", protected, b"", payload])


def serialize(protected: bytes, unprotected: Header, payload: bytes | None, value: bytes) -> bytes:
    return TAG + cbor2.dumps([protected, unprotected, payload, value])
