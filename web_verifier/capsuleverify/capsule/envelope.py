"""The Producer Envelope: a producer's signature over a capsule id (draft -05).

    18([<<{1: -8, 3: "application/agent-action-capsule-id", 4: public key}>>, {}, id, signature])

It shows that the holder of a key signed. It says nothing about who that is.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import cbor2

from ..ports import Signature
from ..problems import Malformed
from ..scitt import cose
from ..strictjson import JsonObject
from ..text import is_digest
from .canonical import LOCAL_ONLY
from .findings import Finding

MAX_ENVELOPE_BYTES = 4096
MAX_ENVELOPES = 16

BAD_SIGNATURE = Finding("envelope_signature_invalid", None, "a producer's signature is not valid")


class EnvelopeError(Malformed):
    """A malformed envelope, with the reference's code for the fault."""

    @property
    def finding(self) -> Finding:
        return Finding(self.code, None, str(self))


class Envelope(NamedTuple):
    capsule_id: str
    signature: Signature
    """Still to be verified."""


def parse_envelope(data: bytes, capsule_id: str | None = None) -> Envelope:
    """Check all but the signature. With `capsule_id`, the envelope must be for that capsule."""
    if capsule_id is not None and not is_digest(capsule_id):
        raise EnvelopeError("a capsule id is 64 lowercase hex digits", "capsule_id_malformed")
    if len(data) > MAX_ENVELOPE_BYTES:
        raise EnvelopeError("an envelope is over the limit of 4 KiB", "envelope_too_large")
    # One producer's envelopes differ only in the id and the signature, so the rest is read once.
    opening, payload, between, value = data[:-98], data[-98:-66], data[-66:-64], data[-64:]
    blank, signed_id = _blank(opening, between), payload.hex()
    if blank and capsule_id in (None, signed_id):
        return Envelope(signed_id, Signature(blank.key, blank.message[:-32] + payload, value))
    return _parse(data, capsule_id)


@lru_cache(maxsize=64)
def _blank(opening: bytes, between: bytes) -> Signature | None:
    """What an envelope asks with zeros for its id and its signature, if it is then well-formed.

    A signature of 64 bytes puts the two just there, where no other bytes could change its form.
    """
    try:
        blank = _parse(opening + bytes(32) + between + bytes(64), None).signature
    except EnvelopeError:
        return None
    return blank if len(blank.value) == 64 else None


def _parse(data: bytes, capsule_id: str | None) -> Envelope:
    try:
        message = cose.parse(data)
        if message.unprotected or message.payload is None:
            raise Malformed("it needs an attached payload and an empty unprotected header")
        if str in map(type, message.protected):
            raise Malformed("its header has a text label")
    except Malformed as error:
        raise EnvelopeError(f"an envelope is malformed: {error}", "envelope_malformed") from None

    protected, signed_id = message.protected, message.payload.hex()
    key = protected.get(cose.KEY_ID)
    if not cose.is_int(protected.get(cose.ALGORITHM), cose.EDDSA):
        raise EnvelopeError("an envelope's algorithm is not EdDSA", "envelope_algorithm_mismatch")
    if protected.get(cose.CONTENT_TYPE) != cose.CAPSULE_ID_TYPE:
        raise EnvelopeError("an envelope is not for a capsule id", "envelope_content_type_mismatch")
    if not isinstance(key, bytes) or len(key) != 32:
        raise EnvelopeError("an envelope does not name an Ed25519 key", "envelope_kid_invalid")
    if len(protected) != 3:
        raise EnvelopeError("an envelope has extra headers", "envelope_protected_headers_invalid")
    if len(signed_id) != 64 or capsule_id not in (None, signed_id):
        raise EnvelopeError("an envelope signs some other capsule", "envelope_payload_mismatch")
    signed = cose.to_be_signed(message.protected_bytes, message.payload)
    return Envelope(signed_id, Signature(key, signed, message.signature))


def inline_envelope(sealed: JsonObject) -> tuple[bytes, Signature] | None:
    """capsule-emit keeps the envelope in the capsule, as hex, beside the key that signed it."""
    if sealed.keys().isdisjoint(LOCAL_ONLY):
        return None
    try:
        data, key = bytes.fromhex(sealed["signature"]), bytes.fromhex(sealed["key_id"])
    except (KeyError, ValueError, TypeError):
        raise EnvelopeError("signature and key_id must both be hex", "envelope_malformed") from None
    signature = parse_envelope(data, sealed["capsule_id"]).signature
    if signature.key != key:
        raise EnvelopeError("key_id is not the key in the signature", "envelope_kid_invalid")
    return data, signature


def make_envelope(capsule_id: str, key: bytes, sign: Callable[[bytes], bytes]) -> bytes:
    """Sign a capsule's id as a producer."""
    protected = cbor2.dumps(
        {cose.CONTENT_TYPE: cose.CAPSULE_ID_TYPE, cose.KEY_ID: key, cose.ALGORITHM: cose.EDDSA}
    )
    payload = bytes.fromhex(capsule_id)
    return cose.serialize(protected, {}, payload, sign(cose.to_be_signed(protected, payload)))
