"""Whether a value that someone reveals is the one that a capsule committed to.

Codes are those of draft-mih-agent-disclosure-envelope-00, but for `disclosure_other_capsule`.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

from .. import strictjson
from ..problems import Malformed
from ..strictjson import JsonObject
from ..text import is_digest, quoted
from .canonical import jcs, logged_text, pruned
from .findings import block

MAX_DISCLOSURE_BYTES = 64 * 1024 * 1024

_COMPUTE = ("model_attestation", "compute_attestation")
DIGESTS = {
    "agent_input": (*_COMPUTE, "agent_input_digest"),
    "agent_output": (*_COMPUTE, "agent_output_digest"),
    "request": ("effect", "request_digest"),
    "response": ("effect", "response_digest"),
    "reason": ("disposition", "reason_digest"),
}
_ALIASES = {"input": "agent_input", "output": "agent_output"}
_IN_ENVELOPES = ("agent_input", "agent_output")


class Disclosure(NamedTuple):
    """A private value that someone says a capsule's digest is of."""

    member: str
    readings: list[tuple[str, Any]]
    """Each way to read what was supplied, with its description."""
    eligible: bool = True
    beside: Any = None
    """The copy of the capsule that came with it, if nothing else checks that."""


def from_envelope(disclosures: Any) -> list[Disclosure]:
    """The `disclosures` member of a Disclosure Envelope."""
    if disclosures and not isinstance(disclosures, dict):
        return [Disclosure("disclosures", [], eligible=False)]
    members = sorted((disclosures or {}).items())
    return [
        Disclosure(name, [("as JSON", value)], name in _IN_ENVELOPES) for name, value in members
    ]


def from_file(name: str, data: bytes) -> list[Disclosure]:
    """`name` is a key of `DIGESTS`, `input`, `output`, or `envelope` for a Disclosure Envelope."""
    if len(data) > MAX_DISCLOSURE_BYTES:
        raise Malformed("a disclosed value may be at most 64 MiB")
    if name == "envelope":
        value = strictjson.loads(data, strictjson.WRAPPED_DEPTH)
        envelope = block(value, "envelope") or value
        found = from_envelope(block(envelope, "disclosures"))
        if not found:
            raise Malformed("it is not a Disclosure Envelope with something disclosed")
        return [one._replace(beside=envelope.get("capsule")) for one in found]
    member = _ALIASES.get(name, name)
    if member not in DIGESTS:
        raise Malformed(
            f"{quoted(name)} is not input, output, request, response, reason or envelope"
        )
    return [Disclosure(member, list(_readings(data)))]


def _readings(data: bytes) -> Iterator[tuple[str, Any]]:
    with suppress(Malformed):
        yield "as JSON", strictjson.loads(data)
    with suppress(UnicodeDecodeError):
        text = data.decode("utf-8-sig")
        yield "as text", text
        yield "as text, without the final line break", text.removesuffix("\n").removesuffix("\r")
        yield "as text, with Unix line breaks", text.replace("\r\n", "\n").removesuffix("\n")


def _at(capsule: Any, path: Sequence[str]) -> Any:
    for name in path[:-1]:
        capsule = block(capsule, name)
    return capsule.get(path[-1])


def committed_digest(capsule: Any, member: str) -> Any:
    """Whatever the capsule has in the place of a digest. `member` is a key of `DIGESTS`."""
    return _at(capsule, DIGESTS[member])


def judge(capsule: Any, disclosure: Disclosure) -> tuple[str, str]:
    """A finding code, and a sentence."""
    code, detail = _compare(capsule, disclosure)
    if code == "disclosure_match" and not _is_copy(disclosure.beside, capsule):
        return "disclosure_other_capsule", f"{detail}, but its envelope holds another capsule"
    return code, detail


def _is_copy(beside: Any, capsule: JsonObject) -> bool:
    with suppress(Malformed):
        if beside and isinstance(beside, dict):
            return logged_text(beside) == logged_text(capsule)
    return not beside


def _compare(capsule: Any, disclosure: Disclosure) -> tuple[str, str]:
    name = quoted(disclosure.member)
    if not disclosure.eligible:
        return (
            "disclosure_ineligible_field",
            f"{name} is not a member that an envelope may disclose",
        )
    committed = committed_digest(capsule, disclosure.member)
    if not is_digest(committed):
        return "disclosure_no_committed_digest", f"the capsule holds no digest of {name}"

    # capsule-emit can salt its digests. It then drops null and empty members first.
    salt = _at(capsule, (*_COMPUTE, "digest_salt"))
    suffix = f"|{salt}".encode(errors="replace") if isinstance(salt, str) else b""
    hint = ""
    for reading, value in disclosure.readings:
        try:
            if sha256(jcs(value)).hexdigest() == committed:
                return "disclosure_match", f"{name} matches, read {reading}"
            if suffix and sha256(jcs(pruned(value)) + suffix).hexdigest() == committed:
                aside = "under the capsule's salt, which ignores null and empty members"
                return "disclosure_match", f"{name} matches, read {reading}, {aside}"
        except Malformed as error:
            hint = f" ({error})"
    return "disclosure_mismatch", f"{name} is not the value that the capsule committed to{hint}"
