"""The registration statement, which is a log entry (RFC 9943, as the capsule draft profiles it).

    18([<<{1: -8, 3: "application/agent-action-capsule-id", 4: log key,
           15: {1: site URL, 2: id in hex, 6: time, "producer_envelopes": [SHA-256, ...]}}>>,
        {}, id, signature])

The entry commits to the envelopes, so a host can neither strip a signature nor swap one.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import NamedTuple

import cbor2

from ..capsule.envelope import MAX_ENVELOPES
from ..ports import Signature
from ..problems import Malformed
from ..scitt import cose

_ENVELOPES = "producer_envelopes"
LAST_TIME = 253402300799  # the end of the year 9999


class Statement(NamedTuple):
    capsule_id: str
    issuer: str
    time: int
    envelope_digests: list[bytes]
    signature: Signature
    """Still to be verified, and its key still to be compared with the log's."""


def parse_statement(entry: bytes) -> Statement | None:
    """None for an entry of another kind. One that claims our content type must be sound."""
    try:
        message = cose.parse(entry)
    except Malformed:
        return None
    protected, payload = message.protected, message.payload
    if protected.get(cose.CONTENT_TYPE) != cose.CAPSULE_ID_TYPE:
        return None

    claims = cose.header(protected.get(cose.CLAIMS))
    key, issuer = protected.get(cose.KEY_ID), claims.get(cose.ISSUER)
    time, digests = claims.get(cose.ISSUED_AT), claims.get(_ENVELOPES)
    if not (
        cose.is_int(protected.get(cose.ALGORITHM), cose.EDDSA)
        and cose.CRITICAL not in protected
        and not message.unprotected
        and payload is not None
        and len(payload) == 32
        and claims.get(cose.SUBJECT) == payload.hex()
        and isinstance(key, bytes)
        and isinstance(issuer, str)
        and type(time) is int
        and 0 <= time <= LAST_TIME
        and isinstance(digests, list)
        and len(digests) <= MAX_ENVELOPES
        and all(isinstance(digest, bytes) and len(digest) == 32 for digest in digests)
    ):
        raise Malformed("the entry is not a well-formed registration statement")
    signed = cose.to_be_signed(message.protected_bytes, payload)
    return Statement(
        payload.hex(), issuer, time, digests, Signature(key, signed, message.signature)
    )


def make_statement(
    capsule_id: str,
    envelopes: Sequence[bytes],
    issuer: str,
    time: int,
    key: bytes,
    sign: Callable[[bytes], bytes],
) -> bytes:
    claims = {
        cose.ISSUER: issuer,
        cose.SUBJECT: capsule_id,
        cose.ISSUED_AT: time,
        _ENVELOPES: [sha256(envelope).digest() for envelope in envelopes],
    }
    protected = cbor2.dumps(
        {
            cose.ALGORITHM: cose.EDDSA,
            cose.CONTENT_TYPE: cose.CAPSULE_ID_TYPE,
            cose.KEY_ID: key,
            cose.CLAIMS: claims,
        }
    )
    payload = bytes.fromhex(capsule_id)
    return cose.serialize(protected, {}, payload, sign(cose.to_be_signed(protected, payload)))
