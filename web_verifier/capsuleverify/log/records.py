"""The records file, which holds what the entries of one bundle commit to.

    [
    {"capsule":{...},"envelopes":["<base64>"],"receipt":"<base64>"},
    {"capsule":null,"envelopes":["<base64>"],"receipt":"<base64>"}
    ]

A null capsule is withheld, or is of a private log. The last file grows, so a reader ignores what is
past its checkpoint.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .. import strictjson
from ..capsule.class1 import MAX_CAPSULE_BYTES
from ..problems import Contradiction, Malformed, Unproven
from ..strictjson import as_line
from ..text import b64, unb64
from ..tlog.tiles import WIDTH, spell

# Sixteen envelopes and a receipt come to less than 96 KiB in base64.
MAX_RECORD_BYTES = MAX_CAPSULE_BYTES + 96 * 1024
MAX_RECORDS_BYTES = WIDTH * MAX_RECORD_BYTES
USUAL_RECORDS_BYTES = 4 * 1024 * 1024
"""A file up to this size may be parsed whole, or be held beside several others."""

_MEMBERS = {"capsule", "envelopes", "receipt"}
_OPENING, _LINE = re.compile(rb"\[\r?\n"), re.compile(rb"(\{.*\}|null)(?:,\r?\n|(\r?\n\]\s*\Z))")


class Record(NamedTuple):
    """A capsule, or None if it is withheld, with its envelopes and receipt."""

    capsule: Any
    envelopes: list[bytes]
    receipt: bytes
    padded: bool
    """The host has added members, which nothing vouches for."""

    def line(self) -> bytes:
        """The record's JSON, with its three members alone."""
        text = None if self.capsule is None else as_line(self.capsule)
        return record_line(text, self.envelopes, self.receipt)


def records_path(bundle: int) -> str:
    """Where the records of an entry bundle are."""
    return f"records/{spell(bundle)}.json"


def split_records(data: bytes, path: str) -> list[bytes]:
    """Each record's JSON, unparsed: JSON can take twenty times its length once it is parsed."""
    lines: list[bytes] = []
    found = _OPENING.match(data)
    while found and len(lines) < WIDTH and (found := _LINE.match(data, found.end())):
        lines.append(found[1])
        if found[2]:
            return lines
    # A host may have laid the same JSON out in another way.
    with suppress(Unproven):
        if len(data) <= USUAL_RECORDS_BYTES and isinstance(values := _loads(data, path), list):
            return list(map(as_line, values[:WIDTH]))
    raise Unproven(f"{path} is cut short, or is not a records file", "unreadable")


def record_at(lines: list[bytes], position: int) -> bytes:
    """An entry's line, among those of its records file."""
    if position % WIDTH >= len(lines):
        older = f"{records_path(position // WIDTH)} is older than the checkpoint"
        raise Unproven(f"{older}; try again in a few minutes", "host_behind")
    return lines[position % WIDTH]


def parse_record(line: bytes) -> Record:
    """One line of a records file, with nothing in it checked yet."""
    if len(line) > MAX_RECORD_BYTES:
        raise Unproven("the record is larger than a record can be", "too_large")
    record = _loads(line, "the record")
    if not (
        type(record) is dict and record.keys() >= _MEMBERS and type(record["envelopes"]) is list
    ):
        raise Malformed("the record is not a capsule with its envelopes and receipt")
    envelopes, padded = list(map(unb64, record["envelopes"])), len(record) > len(_MEMBERS)
    return Record(record["capsule"], envelopes, unb64(record["receipt"]), padded)


def _loads(data: bytes, what: str) -> Any:
    try:
        return strictjson.loads(data, strictjson.WRAPPED_DEPTH)
    except strictjson.JsonError as error:
        raise (Unproven if error.code == "not_json" else Contradiction)(
            f"in {what}, {error}", error.code
        ) from None


def record_line(capsule: bytes | None, envelopes: Sequence[bytes], receipt: bytes) -> bytes:
    """`capsule` is canonical JSON, which never has a line break."""
    signatures = ",".join([f'"{b64(envelope)}"' for envelope in envelopes])
    rest = f',"envelopes":[{signatures}],"receipt":"{b64(receipt)}"}}'
    return b'{"capsule":' + (capsule or b"null") + rest.encode()


def without_text(line: bytes) -> bytes:
    """The same record, with its envelopes and receipt alone."""
    return parse_record(line)._replace(capsule=None).line()


def serialize_records(lines: Sequence[bytes]) -> bytes:
    """The file that holds these lines."""
    parts = [part for line in lines for part in (b",\n", line)]
    return b"".join([b"[\n", *parts[1:], b"\n]\n"])  # One copy, since it can have 88 MB.
