"""One line of a bundle: JSON that holds in-toto statements in DSSE envelopes.

Links sign lines as bytes, so each line has exactly one spelling. A DSSE signature is over
"DSSEv1" ‖ len(type) ‖ type ‖ len(payload) ‖ payload, with a space between the parts and the lengths
in decimal. A payload is parsed only once its signature has verified.
"""

import codecs
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from capsuleverify import strictjson
from capsuleverify.ports import Signature, holds
from capsuleverify.problems import Contradiction, Malformed
from capsuleverify.scitt.keys import ServiceKey
from capsuleverify.strictjson import JsonObject
from capsuleverify.text import quoted, unb64

from ...errors import Refused
from ...keys.signatures import verify_here
from ...system.loop import wait
from .messages import CLASSES, Message

MAX_LINE_BYTES = 64 * 1024 * 1024
# A line is a few long strings. This leaves room for dozens of signatures, and none for a flood.
_MAX_PUNCTUATION = 256

_MEMBERS = ("request", "response", "envelope", "link")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_GO_ESCAPES = "<>&\u2028\u2029"
_RESTORE = "the bundle is signed byte for byte, so use the file as the harness wrote it"

_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
_NAMESPACE = "https://plimsollmark.github.io/plimsoll/"

RECORD = f"{_NAMESPACE}run-record/v1"
CLOSE = f"{_NAMESPACE}session-close/v1"
CLOSE_NOT_COLLECTED = f"{_NAMESPACE}session-close-not-collected/v1"
LINK = f"{_NAMESPACE}bundle-link/v1"


class DsseEnvelope(NamedTuple):
    """Its signatures are still to be verified."""

    payload_type: str
    payload: bytes
    signatures: list[tuple[str, bytes]]
    """Each with the id of its key, which may be empty."""


class Line(NamedTuple):
    request: bytes
    response: bytes
    envelope: DsseEnvelope | None
    link: DsseEnvelope
    entry: bytes
    """The line with its link cut out, which is what the link signs."""


@contextmanager
def at_line(number: int) -> Iterator[None]:
    """Refuse the bundle for whatever goes wrong here, and say where."""
    try:
        yield
    except (Contradiction, Refused) as error:
        raise Refused(f"line {number} of the bundle: {error}") from None


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Contradiction(otherwise)


def parse_line(data: bytes) -> Line:
    """`data` includes the line feed."""
    require(not data.startswith(_BYTE_ORDER_MARKS), f"it starts with a byte-order mark; {_RESTORE}")
    require(not data.endswith(b"\r\n"), f"its line end was converted to CRLF; {_RESTORE}")
    require(b"\r" not in data, f"it holds a carriage return; {_RESTORE}")
    require(len(data) <= MAX_LINE_BYTES, "it is over the limit of 64 MiB")
    require(data.endswith(b"\n"), "it does not end in a line feed; the file may be cut short")
    require(data.strip(), "it is blank")
    require(sum(map(data.count, b",[{")) <= _MAX_PUNCTUATION, "it has too many members")

    value = strictjson.loads(data)
    require(isinstance(value, dict), "it is not a JSON object")
    for name, member in value.items():
        require(name in _MEMBERS, f"it has an unknown member, {quoted(name)}")
        require(member, f"its {name} is empty")
    require("link" in value, "it has no link; plimsoll writes links from v0.18.0 on")
    in_order = {name: value[name] for name in _MEMBERS if name in value}
    line = Line(
        unb64(value.get("request", "")),
        unb64(value.get("response", "")),
        _envelope(value["envelope"]) if "envelope" in value else None,
        _envelope(value["link"]),
        _compact({name: member for name, member in in_order.items() if name != "link"}),
    )
    require(_compact(in_order) + b"\n" == data, f"it was reformatted; {_RESTORE}")
    return line


def _envelope(value: Any) -> DsseEnvelope:
    match _members(value, "payloadType", "payload", "signatures"):
        case [str(payload_type), payload, list(signatures)]:
            return DsseEnvelope(payload_type, unb64(payload), list(map(_signature, signatures)))
    raise Malformed("an envelope is not {payloadType, payload, signatures}, in that order")


def _signature(value: Any) -> tuple[str, bytes]:
    match _members(value, "keyid", "sig"):
        case [str(key_id), signature]:
            return key_id, unb64(signature)
    raise Malformed("a signature is not {keyid, sig}, in that order")


def _members(value: Any, *names: str) -> list[Any]:
    """An object's values, if it has just these names in this order."""
    return list(value.values()) if isinstance(value, dict) and tuple(value) == names else []


def _compact(value: Any) -> bytes:
    """JSON as Go's encoding/json writes it."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    for character in _GO_ESCAPES:
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text.encode(errors="replace")


class InTotoStatement(NamedTuple):
    """An in-toto statement that the harness has signed."""

    subject: tuple[str, str]
    """A name and a SHA-256 digest."""
    predicate_type: str
    predicate: JsonObject

    def require_subject(self, name: str, digest: str) -> None:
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
        self.key = key
        self.id = ServiceKey("Ed25519", key).fingerprint

    def open(self, envelope: DsseEnvelope, what: str) -> InTotoStatement:
        """The statement in an envelope, if the harness signed it."""
        kind, payload, signatures = envelope
        require(kind == _PAYLOAD_TYPE, f"the {what} has the payload type {quoted(kind)}")
        message = b"DSSEv1 %d %b %d %b" % (len(kind), kind.encode(), len(payload), payload)
        ours = [Signature(self.key, message, sig) for by, sig in signatures if by in (self.id, "")]
        valid = wait(holds(verify_here, ours))
        require(any(valid), f"the {what} has no valid signature by the harness key")
        return _statement(payload)


def _statement(payload: bytes) -> InTotoStatement:
    require(not payload.startswith(codecs.BOM_UTF8), "a payload starts with a byte-order mark")
    match strictjson.loads(payload):
        case {
            "_type": str(kind),
            "subject": [{"name": str(name), "digest": {"sha256": str(digest), **a}, **b}],
            "predicateType": str(predicate_type),
            "predicate": dict(predicate),
            **c,
        } if kind == _STATEMENT_TYPE and not (a or b or c):
            return InTotoStatement((name, digest), predicate_type, predicate)
    raise Malformed("a payload is not an in-toto v1 statement with one subject and nothing extra")
