"""The records file, which holds what the entries of one bundle commit to.

    [
    {"capsule":{...},"envelopes":["<base64>"],"receipt":"<base64>"},
    {"capsule":null,"envelopes":["<base64>"],"receipt":"<base64>"}
    ]

A null capsule is withheld. The last file grows, so a reader ignores what is past its checkpoint.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import strictjson
from ..capsule.canonical import jcs
from ..capsule.class1 import MAX_CAPSULE_BYTES
from ..problems import Contradiction, Malformed, Unproven
from ..text import b64, unb64
from ..tlog.tiles import WIDTH, spell

# Sixteen envelopes and a receipt come to less than 96 KiB in base64.
MAX_RECORDS_BYTES = WIDTH * (MAX_CAPSULE_BYTES + 96 * 1024)


class Record(NamedTuple):
    capsule: Any
    envelopes: list[bytes]
    receipt: bytes

    def to_json(self) -> dict[str, Any]:
        envelopes = list(map(b64, self.envelopes))
        return {"capsule": self.capsule, "envelopes": envelopes, "receipt": b64(self.receipt)}

    def line(self) -> bytes:
        text = None if self.capsule is None else jcs(self.capsule)
        return record_line(text, self.envelopes, self.receipt)


def records_path(bundle: int) -> str:
    return f"records/{spell(bundle)}.json"


def parse_record(value: Any) -> Record:
    match value:
        case {"capsule": capsule, "envelopes": list() as envelopes, "receipt": receipt}:
            return Record(capsule, list(map(unb64, envelopes)), unb64(receipt))
    raise Malformed("the record is not a capsule with its envelopes and receipt")


def parse_records(data: bytes, path: str) -> list[Any]:
    """The file's values, each still to go through `parse_record`."""
    try:
        values = strictjson.loads(data, strictjson.WRAPPED_DEPTH)
    except strictjson.JsonError as error:
        if error.code != "not_json":
            raise Contradiction(f"in {path}, {error}") from None
        values = None
    if not isinstance(values, list):
        raise Unproven(f"{path} is cut short, or is not a records file")
    return values


def record_line(capsule: bytes | None, envelopes: Sequence[bytes], receipt: bytes) -> bytes:
    """`capsule` is canonical JSON, which never has a line break."""
    signatures = ",".join([f'"{b64(envelope)}"' for envelope in envelopes])
    rest = f',"envelopes":[{signatures}],"receipt":"{b64(receipt)}"}}'
    return b'{"capsule":' + (capsule or b"null") + rest.encode()


def serialize_records(lines: Sequence[bytes]) -> bytes:
    return b"[\n" + b",\n".join(lines) + b"\n]\n"
