"""What a link shows its reader: capsules and raw values, in its parameter `show`.

    show = base64url(zlib({"capsules": [...], "values": {"<digest>": <value>}})), with no padding

A capsule comes without `capsule_id`, `signature` and `key_id`. Its id is computed again, and the
log has its envelopes. Either member is left out if it would be empty.
"""

import binascii
import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .. import strictjson
from ..capsule.canonical import LOCAL_ONLY, capsule_id, jcs, without
from ..capsule.texts import Text, Texts
from ..problems import Malformed, Problem, TooLarge, Unproven
from ..strictjson import JsonObject
from ..text import b64, is_digest
from .permalink import Address

MAX_CHARACTERS = 16_000
MAX_INFLATED_BYTES = 256 * 1024
MAX_CAPSULES = 512
"""More than the joined capsules and the ancestors that a reader reads."""

_TO_URL, _FROM_URL = str.maketrans("+/", "-_", "="), str.maketrans("-_", "+/")
_ASK = "ask the sender for a new link"


class Enclosure(NamedTuple):
    """None of it is believed."""

    texts: Texts
    values: Mapping[str, Any]
    """By the digest that each is said to be behind."""


def enclose(capsules: Iterable[JsonObject], values: Mapping[str, Any] | None = None) -> str:
    """The value of `show`, which is empty if there is nothing to show. Raises `TooLarge`."""
    members = []
    if bare := [jcs(without(capsule, "capsule_id", *LOCAL_ONLY)) for capsule in capsules]:
        if len(bare) > MAX_CAPSULES:
            raise TooLarge(f"a link may carry {MAX_CAPSULES} capsules, and not {len(bare):,}")
        members.append(b'"capsules":[%b]' % b",".join(bare))
    if values:
        pairs = (b"%b:%b" % (jcs(digest), jcs(value)) for digest, value in values.items())
        members.append(b'"values":{%b}' % b",".join(pairs))
    if not members:
        return ""
    data = b"{%b}" % b",".join(members)
    if len(data) > MAX_INFLATED_BYTES:
        raise TooLarge(f"a link may carry {MAX_INFLATED_BYTES:,} bytes, and not {len(data):,}")
    show = b64(zlib.compress(data, 9)).translate(_TO_URL)
    if len(show) > MAX_CHARACTERS:
        raise TooLarge(f"a link may carry {MAX_CHARACTERS:,} characters, and not {len(show):,}")
    return show


def open_enclosure(link: Address) -> Enclosure | Problem:
    """What `enclose` was given, or why that cannot be had. A damaged link accuses nobody."""
    try:
        data = _inflate(link.show or "")
        if link.damaged:
            raise Malformed("what follows it is lost")
        return _parse(strictjson.loads(data, strictjson.WRAPPED_DEPTH))
    except Unproven as problem:
        return problem
    except (Malformed, binascii.Error, zlib.error):
        return Unproven(f"the link was cut short or changed on its way; {_ASK}", "damaged_link")


def _inflate(show: str) -> bytes:
    if len(show) > MAX_CHARACTERS:
        raise TooLarge(f"the link carries more than {MAX_CHARACTERS:,} characters; {_ASK}")
    if not re.fullmatch("[A-Za-z0-9_-]+", show):
        raise Malformed("it is not base64url")
    packed = binascii.a2b_base64(show.translate(_FROM_URL) + "==")
    inflater = zlib.decompressobj()
    data = inflater.decompress(packed, MAX_INFLATED_BYTES + 1)
    if len(data) > MAX_INFLATED_BYTES:
        raise TooLarge(f"the link unpacks to more than {MAX_INFLATED_BYTES:,} bytes; {_ASK}")
    if not inflater.eof or inflater.unused_data or b64(packed).translate(_TO_URL) != show:
        raise Malformed("it does not end where its content does")
    return data


def _parse(value: Any) -> Enclosure:
    if not isinstance(value, dict) or not value:
        raise Malformed("it holds nothing")
    if value.keys() - {"capsules", "values"}:
        raise Unproven("the link carries something that needs a newer verifier", "unsupported")
    capsules, values = value.get("capsules", []), value.get("values", {})
    if isinstance(capsules, list) and len(capsules) > MAX_CAPSULES:
        raise TooLarge(f"the link carries more than {MAX_CAPSULES} capsules; {_ASK}")
    if not isinstance(capsules, list) or not all(map(_is_bare, capsules)):
        raise Malformed("its capsules are malformed")
    if not isinstance(values, dict) or not all(map(is_digest, values)):
        raise Malformed("its values are malformed")
    named = (capsule | {"capsule_id": capsule_id(capsule)} for capsule in capsules)
    return Enclosure(Texts(Text.of(capsule, "the link") for capsule in named), values)


def _is_bare(capsule: Any) -> bool:
    return isinstance(capsule, dict) and capsule.keys().isdisjoint(("capsule_id", *LOCAL_ONLY))
