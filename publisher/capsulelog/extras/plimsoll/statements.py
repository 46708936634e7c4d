"""What the harness signs: in-toto statements in DSSE envelopes.

The signed message is "DSSEv1" ‖ len(type) ‖ type ‖ len(payload) ‖ payload, with a space between
the parts and the lengths in decimal. A payload is parsed only once its signature has verified.
"""

from codecs import BOM_UTF8
from hashlib import sha256
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from capsuleverify import strictjson
from capsuleverify.ports import Signature, holds
from capsuleverify.problems import Malformed
from capsuleverify.strictjson import JsonObject
from capsuleverify.text import quoted

from ...loop import wait
from ...signatures import verify_here
from .lines import Envelope, require
from .messages import CLASSES, Message

_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
_NAMESPACE = "https://plimsollmark.github.io/plimsoll/"

RECORD = f"{_NAMESPACE}run-record/v1"
CLOSE = f"{_NAMESPACE}session-close/v1"
CLOSE_NOT_COLLECTED = f"{_NAMESPACE}session-close-not-collected/v1"
LINK = f"{_NAMESPACE}bundle-link/v1"


class Statement(NamedTuple):
    """An in-toto statement that the harness has signed."""

    subject: tuple[str, str]
    """A name and a SHA-256 digest."""
    predicate_type: str
    predicate: JsonObject

    def require_subject(self, name: str, digest: str) -> None:
        """Raise unless the statement is about exactly this."""
        require(self.subject == (name, digest), f"the subject is not the {name} that is described")

    def read(self, name: str) -> Message:
        """The predicate as a message. An absent member is empty, zero or false."""
        message = CLASSES[name]()
        known = {field.name for field in message.DESCRIPTOR.fields}
        for member, value in self.predicate.items():
            require(member in known, f"the predicate has an unknown member, {quoted(member)}")
            typed = type(value) is type(getattr(message, member))
            require(typed, f"the predicate's {member} has the wrong type")
            try:
                setattr(message, member, value)
            except ValueError:
                raise Malformed(f"the predicate's {member} is out of range") from None
        return message


class Harness:
    """The Ed25519 public key that signed a bundle."""

    def __init__(self, key: bytes) -> None:
        public = Ed25519PublicKey.from_public_bytes(key)
        der = public.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self.key, self.id = key, sha256(der).hexdigest()

    def open(self, envelope: Envelope, what: str) -> Statement:
        """The statement in an envelope, if the harness signed it."""
        kind, payload, signatures = envelope
        require(kind == _PAYLOAD_TYPE, f"the {what} has the payload type {quoted(kind)}")
        message = b"DSSEv1 %d %b %d %b" % (len(kind), kind.encode(), len(payload), payload)
        ours = [Signature(self.key, message, sig) for by, sig in signatures if by in (self.id, "")]
        valid = wait(holds(verify_here, ours))
        require(any(valid), f"the {what} has no valid signature by the harness key")
        return _statement(payload)


def _statement(payload: bytes) -> Statement:
    require(not payload.startswith(BOM_UTF8), "a payload starts with a byte-order mark")
    match strictjson.loads(payload):
        case {
            "_type": str(kind),
            "subject": [{"name": str(name), "digest": {"sha256": str(digest), **a}, **b}],
            "predicateType": str(predicate_type),
            "predicate": dict(predicate),
            **c,
        } if kind == _STATEMENT_TYPE and not (a or b or c):
            return Statement((name, digest), predicate_type, predicate)
    raise Malformed("a payload is not an in-toto v1 statement with one subject and nothing extra")
