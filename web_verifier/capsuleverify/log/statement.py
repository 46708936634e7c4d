"""The registration statement, which is a log entry (RFC 9943, as the capsule draft profiles it).

    18([<<{1: -8, 3: "application/agent-action-capsule-id", 4: log key,
           15: {1: site URL, 2: id in hex, 6: time, "producer_envelopes": [SHA-256, ...]}}>>,
        {}, id, signature])

The entry commits to the envelopes, so a host can neither strip a signature nor swap one.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import NamedTuple

from ..capsule.envelope import MAX_ENVELOPES
from ..ports import Signature
from ..problems import Malformed
from ..scitt import cose
from .signed_entry import LAST_TIME as LAST_TIME
from .signed_entry import Author, Heads, make_signed_entry, parse_signed_entry

_ENVELOPES = "producer_envelopes"


class Statement(NamedTuple):
    """What the log says in a capsule's entry."""

    capsule_id: str
    issuer: str
    time: int
    envelope_digests: list[bytes]
    signature: Signature
    """Still to be verified, and its key still to be compared with the log's."""
    heads: Heads


def parse_statement(entry: bytes) -> Statement | None:
    """None for an entry of another kind. One that claims our content type must be sound."""
    signed = parse_signed_entry(entry, cose.CAPSULE_ID_TYPE)
    if signed is None:
        return None
    subject, issuer, time, heads, claims, payload, signature = signed
    digests = claims.get(_ENVELOPES)
    if not (
        len(payload) == 32
        and subject == payload.hex()
        and isinstance(digests, list)
        and len(digests) <= MAX_ENVELOPES
        and all(isinstance(digest, bytes) and len(digest) == 32 for digest in digests)
    ):
        raise Malformed("the entry is not a well-formed registration statement")
    return Statement(subject, issuer, time, digests, signature, heads)


def make_statement(
    capsule_id: str,
    envelopes: Sequence[bytes],
    issuer: str,
    time: int,
    key: bytes,
    sign: Callable[[bytes], bytes],
    heads: Heads | None = None,
) -> bytes:
    """The entry for a capsule. `heads` are the log's latest notices, if it has any."""
    author = Author(issuer, time, heads or {}, key, sign)
    claims = {_ENVELOPES: [sha256(envelope).digest() for envelope in envelopes]}
    payload = bytes.fromhex(capsule_id)
    return make_signed_entry(author, cose.CAPSULE_ID_TYPE, capsule_id, payload, claims)
