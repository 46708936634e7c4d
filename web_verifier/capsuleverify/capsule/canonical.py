"""RFC 8785 canonical JSON, and the digests that the capsule draft builds on it.

capsule_id = SHA-256(JCS(capsule without capsule_id, signature and key_id))
"""

import json
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import rfc8785

from ..problems import Malformed
from ..strictjson import MAX_DEPTH, JsonObject

MAX_SAFE_INTEGER = 2**53 - 1
LOCAL_ONLY = ("signature", "key_id")

_sorted_json = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, sort_keys=True, separators=(",", ":")
).encode


def is_plain(value: Any, room: int = MAX_DEPTH) -> bool:
    """Whether `value` has only ASCII member names and safe integers, within the nesting limit.

    For such a value JCS and sorted JSON are the same bytes, and sorted JSON is much quicker.
    """
    kind = type(value)
    if kind is dict:
        if not "".join(value).isascii():
            return False
        value = value.values()
    elif kind is int:
        return bool(abs(value) <= MAX_SAFE_INTEGER)
    elif kind is not list:
        return value is None or kind is str or kind is bool
    if room == 0:
        return False
    for item in value:  # noqa: SIM110 - all() over a generator takes twice as long here
        if type(item) is not str and not is_plain(item, room - 1):
            return False
    return True


def undigestible(value: Any, path: str = "", room: int = MAX_DEPTH) -> Iterator[tuple[str, str]]:
    """The `(finding code, path)` of everything in `value` that the draft keeps out of digests."""
    if isinstance(value, float):
        yield "float_in_digest_field", path
    elif isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
        yield "unsafe_integer_in_digest_field", path
    elif isinstance(value, dict | list) and room == 0:
        yield "nesting_too_deep", path
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from undigestible(item, f"{path}.{name}" if path else name, room - 1)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from undigestible(item, f"{path}[{position}]", room - 1)


REASONS = {
    "float_in_digest_field": "a floating-point number cannot be digested; write it as a string",
    "unsafe_integer_in_digest_field": "an integer beyond 2^53 - 1 must be written as a string",
    "nesting_too_deep": f"JSON may be nested at most {MAX_DEPTH} levels deep",
}


def jcs(value: Any, *, plain: bool = False) -> bytes:
    """Canonical bytes of a digestible value. Pass `plain` only when `is_plain` has said so."""
    try:
        if plain or is_plain(value):
            return _sorted_json(value).encode()
        for code, _ in undigestible(value):
            raise Malformed(REASONS[code])
        return rfc8785.dumps(value)
    except (ValueError, TypeError):
        raise Malformed("a value has no canonical form, such as half a surrogate pair") from None


def json_digest(value: Any) -> str:
    """The SHA-256 of a value's canonical JSON, in hex."""
    return sha256(jcs(value)).hexdigest()


def pruned(value: Any) -> Any:
    """Without null and empty members, which capsule-emit drops before some of its digests."""
    if isinstance(value, dict):
        members = ((name, pruned(item)) for name, item in value.items())
        return {name: item for name, item in members if item not in (None, [], {})}
    return list(map(pruned, value)) if isinstance(value, list) else value


def without(capsule: JsonObject, *names: str) -> JsonObject:
    """A shallow copy that lacks these members."""
    rest = capsule.copy()
    for name in names:
        rest.pop(name, None)
    return rest


def capsule_id(capsule: JsonObject) -> str:
    """The id that the capsule's content gives, whatever id it carries."""
    return json_digest(without(capsule, "capsule_id", *LOCAL_ONLY))


def logged_text(capsule: JsonObject, *, plain: bool = False) -> bytes:
    """What a log keeps of a capsule: its canonical JSON, without the local-only members."""
    bare = capsule.keys().isdisjoint(LOCAL_ONLY)
    return jcs(capsule if bare else without(capsule, *LOCAL_ONLY), plain=plain)


def id_from(text: bytes, capsule: JsonObject) -> str:
    """`capsule_id`, given the `logged_text` of a capsule that carries a well-formed id.

    That text has one member more than the id covers. Where nothing else in it is spelt like that
    member, it is cut out, and the capsule need not be encoded again.
    """
    pieces = text.split(b'"capsule_id":"%b"' % capsule["capsule_id"].encode(), 2)
    if len(pieces) == 2 and pieces[0].endswith(b","):
        return sha256(pieces[0][:-1] + pieces[1]).hexdigest()
    return capsule_id(capsule)
