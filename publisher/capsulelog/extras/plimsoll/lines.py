"""The lines of a bundle. Links sign them as bytes, so each has exactly one spelling."""

import codecs
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from capsuleverify import strictjson
from capsuleverify.problems import Contradiction, Malformed
from capsuleverify.text import quoted, unb64

from ...errors import Refused

MAX_LINE_BYTES = 64 * 1024 * 1024
# A line is a few long strings. This leaves room for dozens of signatures, and none for a flood.
_MAX_PUNCTUATION = 256

_MEMBERS = ("request", "response", "envelope", "link")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_GO_ESCAPES = "<>&\u2028\u2029"
_RESTORE = "the bundle is signed byte for byte, so use the file as the harness wrote it"


class Envelope(NamedTuple):
    """A DSSE envelope, whose signatures are still to be verified."""

    payload_type: str
    payload: bytes
    signatures: list[tuple[str, bytes]]
    """Each with the id of its key, which may be empty."""


class Line(NamedTuple):
    """One line of a plimsoll bundle."""

    request: bytes
    response: bytes
    envelope: Envelope | None
    link: Envelope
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
    """Raise with this reason unless the condition holds."""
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


def _envelope(value: Any) -> Envelope:
    match _members(value, "payloadType", "payload", "signatures"):
        case [str(payload_type), payload, list(signatures)]:
            return Envelope(payload_type, unb64(payload), list(map(_signature, signatures)))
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
