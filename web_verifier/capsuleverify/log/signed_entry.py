"""What every entry of ours has in common: a COSE_Sign1 by the log, with these headers.

18([<<{1: -8, 3: content type, 4: log key,
       15: {1: site URL, 2: subject, 6: time, ..., "notices": {kind: entry number}}}>>,
    {}, payload, signature])
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeGuard

import cbor2

from ..ports import Signature
from ..problems import Malformed
from ..scitt import cose

LAST_TIME = 253402300799  # the end of the year 9999
_HEADS = "notices"

Heads = Mapping[str, int]
"""The entry number of the latest notice of each kind. It is empty in a format-1 log."""


class SignedEntry(NamedTuple):
    """What registration statements and notices have in common."""

    subject: str
    issuer: str
    time: int
    heads: Heads
    claims: cose.Header
    payload: bytes
    signature: Signature
    """Still to be verified, and its key still to be compared with the log's."""


class Author(NamedTuple):
    """The log as it signs its next entries."""

    issuer: str
    time: int
    heads: Heads
    key: bytes
    sign: Callable[[bytes], bytes]


def is_time(value: object) -> TypeGuard[int]:
    """Whether `value` is a count of seconds that can be shown as a date."""
    return type(value) is int and 0 <= value <= LAST_TIME


def date_of(time: int) -> str:
    """The UTC date of an entry's time. The browser's runtime has no calendar module."""
    # Years are counted from March, so that a leap day ends one. 400 years have 146,097 days.
    centuries, day = divmod(4 * (time // 86400 + 719468) + 3, 146097)
    years, day = divmod(day | 3, 1461)
    month, day = divmod(5 * (day // 4) + 2, 153)
    year = 100 * centuries + years + (month >= 10)
    return f"{year}-{(month + 2) % 12 + 1:02}-{day // 5 + 1:02}"


def parse_signed_entry(entry: bytes, content_type: str) -> SignedEntry | None:
    """None for an entry of another content type. One that claims this type must be sound."""
    try:
        message = cose.parse(entry)
    except Malformed:
        return None
    protected, payload = message.protected, message.payload
    if protected.get(cose.CONTENT_TYPE) != content_type:
        return None

    claims = cose.header(protected.get(cose.CLAIMS))
    key, issuer = protected.get(cose.KEY_ID), claims.get(cose.ISSUER)
    subject, time = claims.get(cose.SUBJECT), claims.get(cose.ISSUED_AT)
    if not (
        cose.is_int(protected.get(cose.ALGORITHM), cose.EDDSA)
        and cose.CRITICAL not in protected
        and not message.unprotected
        and payload is not None
        and isinstance(key, bytes)
        and isinstance(issuer, str)
        and isinstance(subject, str)
        and is_time(time)
    ):
        raise Malformed("the entry's headers are not well-formed")
    heads = _parse_heads(claims[_HEADS]) if _HEADS in claims else {}
    signature = Signature(
        key, cose.to_be_signed(message.protected_bytes, payload), message.signature
    )
    return SignedEntry(subject, issuer, time, heads, claims, payload, signature)


def _parse_heads(value: object) -> Heads:
    if (
        isinstance(value, dict)
        and value
        and all(type(kind) is str and type(at) is int and at >= 0 for kind, at in value.items())
    ):
        return value
    raise Malformed("the entry's list of notices is malformed")


def make_signed_entry(
    author: Author, content_type: str, subject: str, payload: bytes, more: cose.Header
) -> bytes:
    """An entry whose claims also have those in `more`."""
    claims = {
        cose.ISSUER: author.issuer,
        cose.SUBJECT: subject,
        cose.ISSUED_AT: author.time,
        **more,
    }
    if author.heads:
        claims[_HEADS] = dict(sorted(author.heads.items()))
    protected = cbor2.dumps(
        {
            cose.ALGORITHM: cose.EDDSA,
            cose.CONTENT_TYPE: content_type,
            cose.KEY_ID: author.key,
            cose.CLAIMS: claims,
        }
    )
    signature = author.sign(cose.to_be_signed(protected, payload))
    return cose.serialize(protected, {}, payload, signature)
