"""The digests that a capsule holds of private values, and whether a revealed value is behind one.

    plain     SHA-256(JCS(value))                                       the capsule draft
    salted    SHA-256(JCS(value, pruned) || "|" || digest_salt)         capsule-emit
    blinded   SHA-256(JCS({"blinding_nonce": nonce, "value": value}))   `seal`

Anyone can test a guess against the first two, since the salt is in the capsule. The nonce is not.
A blinded digest is the plain digest of a larger value, so any verifier confirms its disclosure.
The capsule lists its blinded digests, each with the id of the secret that gave the nonce:

    "compute_attestation": {"digest_blinding": {"agent_input": "<16 hex digits>", ...}}

Finding codes are those of draft-mih-agent-disclosure-envelope-00, with two of our own:
`disclosure_nonce_missing` and `disclosure_other_capsule`.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

from .. import strictjson
from ..problems import Malformed
from ..strictjson import JsonObject
from ..text import is_digest, quoted
from .canonical import jcs, json_digest, logged_text, pruned
from .findings import block, is_text

MAX_DISCLOSURE_BYTES = 64 * 1024 * 1024

_COMPUTE = ("model_attestation", "compute_attestation")
DIGESTS = {
    "agent_input": (*_COMPUTE, "agent_input_digest"),
    "agent_output": (*_COMPUTE, "agent_output_digest"),
    "request": ("effect", "request_digest"),
    "response": ("effect", "response_digest"),
    "reason": ("disposition", "reason_digest"),
    "approved_input": (*_COMPUTE, "action_digest"),
}
INPUTS = ("agent_input", "request")
"""The digests of what an action ran on."""
ALIASES = {"input": "agent_input", "output": "agent_output"}
BLINDING = (*_COMPUTE, "digest_blinding")
_SALT = (*_COMPUTE, "digest_salt")
_IN_ENVELOPES = ("agent_input", "agent_output")


class Digest(NamedTuple):
    """One of a capsule's digests, and how the capsule says that it was made."""

    hex: str
    salt: str | None = None
    blinded_by: str | None = None

    def comparable(self, other: "Digest") -> bool:
        """Whether the two would be equal if their values were. If not, a difference shows nothing.

        An `action_digest` may be a copy of another capsule's digest, and is then made as that was.
        """
        return (self.salt, self.blinded_by) == (other.salt, other.blinded_by)


class Revealed(NamedTuple):
    """What a digest is proved to be of: only what it covers, and without any nonce."""

    value: Any


def digests_of(capsule: Any) -> dict[str, Digest]:
    """The well-formed digests that a capsule holds, under their names in `DIGESTS`."""
    salt = _at(capsule, _SALT)
    digests = {}
    for name, path in DIGESTS.items():
        if not is_digest(digest := _at(capsule, path)):
            continue
        if is_text(secret_id := _at(capsule, (*BLINDING, name))):
            digests[name] = Digest(digest, blinded_by=secret_id)
        else:
            digests[name] = Digest(digest, salt if isinstance(salt, str) else None)
    return digests


def blinded(value: Any, nonce: bytes) -> JsonObject:
    """What is digested, kept and disclosed in place of a bare value."""
    return {"blinding_nonce": nonce.hex(), "value": value}


def _is_blinded(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"blinding_nonce", "value"}


def _salted_digest(value: Any, salt: str) -> str:
    return digest_under_salt(jcs(pruned(value)), salt)


def digest_under_salt(text: bytes, salt: str) -> str:
    """The salted digest of a value, given the canonical JSON of what is left once it is pruned."""
    return sha256(text + f"|{salt}".encode(errors="replace")).hexdigest()


def reveal(digest: Digest, kept: Any) -> Revealed | None:
    """None unless `kept` is what was digested. Raises `Malformed` if it can have no digest."""
    if json_digest(kept) == digest.hex:
        return Revealed(kept["value"] if digest.blinded_by and _is_blinded(kept) else kept)
    if digest.salt is not None and _salted_digest(kept, digest.salt) == digest.hex:
        return Revealed(pruned(kept))
    return None


def by_digest(record: Any, salts: Iterable[str] = ()) -> dict[str, Any]:
    """What a kept record offers to `reveal`, under each digest that it may stand for.

    A record is a bare value, a blinded one or a Disclosure Envelope. Salted digests are given for
    the envelope's own salt and for `salts`. A value that can have no digest stands for none.
    """
    envelope = block(record, "envelope") or record
    values = [record]
    tried = set(salts)
    if capsule := block(envelope, "capsule"):
        values += block(envelope, "disclosures").values()
        tried |= {digest.salt for digest in digests_of(capsule).values() if digest.salt is not None}
    found = {}
    for value in values:
        with suppress(Malformed):
            found[json_digest(value)] = value
            found |= {_salted_digest(value, salt): value for salt in tried}
    return found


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
    member = ALIASES.get(name, name)
    if member not in DIGESTS:
        names = "input, output, request, response, reason, approved_input or envelope"
        raise Malformed(f"{quoted(name)} is not {names}")
    return [Disclosure(member, list(_readings(data)))]


def _readings(data: bytes) -> Iterator[tuple[str, Any]]:
    with suppress(Malformed):
        yield "as JSON", strictjson.loads(data)
    with suppress(UnicodeDecodeError):
        text = data.decode("utf-8-sig")
        yield "as text", text
        yield "as text, without the final line break", text.removesuffix("\n").removesuffix("\r")
        yield "as text, with Unix line breaks", text.replace("\r\n", "\n").removesuffix("\n")


def _at(capsule: Any, path: tuple[str, ...]) -> Any:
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
    digest = digests_of(capsule).get(disclosure.member)
    if digest is None:
        return "disclosure_no_committed_digest", f"the capsule holds no digest of {name}"

    hint = ""
    for reading, value in disclosure.readings:
        try:
            if reveal(digest, value) is None:
                continue
        except Malformed as error:
            hint = f" ({error})"
            continue
        if json_digest(value) != digest.hex:
            reading += ", under the capsule's salt, which ignores null and empty members"
        return "disclosure_match", f"{name} matches, read {reading}"
    if digest.blinded_by and not any(_is_blinded(value) for _, value in disclosure.readings):
        return "disclosure_nonce_missing", (
            f"the digest of {name} is blinded, so its bare value cannot be checked; ask the "
            f"producer for the file that `seal --values` keeps, {digest.hex}.json"
        )
    return "disclosure_mismatch", f"{name} is not the value that the capsule committed to{hint}"
