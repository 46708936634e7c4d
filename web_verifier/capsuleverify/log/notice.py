"""Notices: entries in which the operator says something about the log.

The subject is the notice's kind. The payload is a CBOR map of `size` and `root`, which name the
tree that the notice is appended to, and of the members of that kind:

    producers   "producers": [[key, name, [agent], [operator], standing, since]], "forbidden": [...]
    amendment   "producers": [changed rows], "forbid": [...], "lift": [...], "previous": hash / nil
    withheld    "capsule": id, "reason": text
    recovery    "key": the recovery key, "previous": leaf hash / nil, "consent": [key, sig] / nil
    handover    "previous": leaf hash / nil, "consent": [key, sig]
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeGuard

import cbor2

from ..ports import Signature
from ..problems import Malformed, Unproven
from ..scitt import cose
from ..text import quoted
from .entry import Author, Heads, IndexRoot, is_hash, is_time, make_signed_entry, parse_signed_entry
from .producers import STANDINGS, Amendment, Producer, Producers

CONTENT_TYPE = "application/vnd.capsulelog.notice+cbor"
KINDS = "producers", "amendment", "withheld", "recovery", "handover"
PRODUCERS, AMENDMENT, WITHHELD, RECOVERY, HANDOVER = KINDS

MAX_REASON, MAX_NAME = 500, 200
MAX_AMENDMENTS = 256
"""After so many, the whole list is stated again, so that no reader needs more."""
MAX_LISTS_BYTES = 64_000
"""An entry may have 65,535 bytes. This leaves room for the longest headers."""


class Takedown(NamedTuple):
    """Which capsule's text was taken down, and why."""

    capsule_id: str
    reason: str


class Consent(NamedTuple):
    """A key's signature on the appointment of another."""

    key: bytes
    signature: bytes


class Appointment(NamedTuple):
    """A `recovery` or `handover` notice, which gives a key its role."""

    kind: str
    key: bytes
    previous: bytes | None
    consent: Consent | None

    def terms(self, origin: str, size: int, root: bytes) -> bytes:
        """What a key signs to consent. Neither a checkpoint nor a COSE structure starts so."""
        return cbor2.dumps(["Consent", origin, self.kind, size, root, self.previous, self.key])


Body = Producers | Amendment | Takedown | Appointment


class Notice(NamedTuple):
    """A well-formed notice, whose signature and place are still to be checked."""

    data: bytes
    kind: str
    position: int
    """Where it says that it is, which is the size of the tree before it."""
    root: bytes
    issuer: str
    time: int
    heads: Heads
    body: Body
    signature: Signature
    """Still to be verified, and its key still to be compared with the log's."""
    private: bool = False
    index_root: IndexRoot | None = None

    @property
    def heads_after(self) -> Heads:
        """What the next entry must name."""
        return {**self.heads, self.kind: self.position}


def unknown_kind(kind: str) -> Unproven:
    """A later format's notice may restrict what is valid, so it cannot be passed over."""
    return Unproven(
        f"the log has a notice of the kind {quoted(kind)}, which needs a newer verifier",
        "unsupported",
    )


def takedown_path(capsule_id: str) -> str:
    """The file that points to a capsule's takedown notice."""
    return f"withheld/{capsule_id[:2]}/{capsule_id}.txt"


def latest_amendment(heads: Heads) -> int | None:
    """The entry of the latest amendment, unless a whole list has been stated since."""
    return heads[AMENDMENT] if heads.get(AMENDMENT, -1) > heads.get(PRODUCERS, -1) else None


def amendments_path(heads: Heads) -> str:
    """The file that has, in one fetch, the entries that amend the whole list in these heads."""
    return f"producers/{heads.get(PRODUCERS, 'none')}.json"


def parse_notice(entry: bytes) -> Notice | None:
    """None for an entry that is no notice. Raises `Unproven` for one of an unknown kind."""
    signed = parse_signed_entry(entry, CONTENT_TYPE)
    if signed is None:
        return None
    kind, heads = signed.subject, signed.heads
    if kind not in KINDS:
        raise unknown_kind(kind)
    match cose.decode(signed.payload):
        case {"size": size, "root": root, **members} if (
            type(size) is int
            and is_hash(root)
            and max(heads.values(), default=-1) < size
            and (body := _parse_body(kind, members, signed.signature.key)) is not None
        ):
            common = signed.signature, signed.private, signed.index_root
            return Notice(entry, kind, size, root, signed.issuer, signed.time, heads, body, *common)
    raise Malformed(f"the entry is not a well-formed {kind} notice")


def _parse_body(kind: str, members: dict[Any, Any], signer: bytes) -> Body | None:
    match kind, members:
        case "producers", {"producers": list(rows), "forbidden": fields, **rest} if not rest:
            listed = {producer.key: producer for producer in map(_parse_producer, rows)}
            if len(listed) == len(rows) and _are_names(fields):
                return Producers(listed, tuple(fields))
        case "amendment", {
            "producers": list(rows), "forbid": forbid, "lift": lift, "previous": previous, **rest
        } if not rest and (previous is None or is_hash(previous)):  # fmt: skip
            changed = {producer.key: producer for producer in map(_parse_producer, rows)}
            if len(changed) == len(rows) and _are_names(forbid) and _are_names(lift):
                return Amendment(tuple(changed.values()), tuple(forbid), tuple(lift), previous)
        case "withheld", {"capsule": raw_id, "reason": str(reason), **rest} if not rest:
            if is_hash(raw_id) and 0 < len(reason) <= MAX_REASON:
                return Takedown(raw_id.hex(), reason)
        case "recovery", {"key": key, **rest}:
            return _parse_appointment(kind, key, rest)
        case "handover", _:
            return _parse_appointment(kind, signer, members)
    return None


def _parse_appointment(kind: str, key: object, members: dict[Any, Any]) -> Appointment | None:
    match members:
        case {"previous": previous, "consent": None | [bytes(), bytes()] as given, **rest} if (
            not rest and is_hash(key) and (previous is None or is_hash(previous))
        ):
            return Appointment(kind, key, previous, Consent(*given) if given else None)
    return None


def _parse_producer(row: object) -> Producer:
    match row:
        case [key, str(name), agents, operators, standing, since] if (
            is_hash(key)
            and _are_names([name])
            and _are_names(agents)
            and _are_names(operators)
            and type(standing) is int
            and 0 <= standing < len(STANDINGS)
            and is_time(since)
        ):
            return Producer(key, name, tuple(agents), tuple(operators), STANDINGS[standing], since)
    raise Malformed("a notice lists a malformed producer")


def _are_names(value: object) -> TypeGuard[Sequence[str]]:
    return isinstance(value, list) and all(type(n) is str and len(n) <= MAX_NAME for n in value)


def _rows(producers: Iterable[Producer]) -> list[list[object]]:
    return [[*one[:4], STANDINGS.index(one.standing), one.since] for one in producers]


def _members(body: Body) -> tuple[str, dict[str, object]]:
    match body:
        case Producers(listed, forbidden):
            return PRODUCERS, {"producers": _rows(listed.values()), "forbidden": forbidden}
        case Amendment(changed, forbid, lift, previous):
            fields = {"forbid": forbid, "lift": lift}
            return AMENDMENT, {"producers": _rows(changed), **fields, "previous": previous}
        case Takedown(capsule_id, reason):
            return WITHHELD, {"capsule": bytes.fromhex(capsule_id), "reason": reason}
        case Appointment(kind, key, previous, consent):
            named = {"key": key} if kind == RECOVERY else {}
            return kind, {**named, "previous": previous, "consent": consent}


def lists_size(producers: Producers) -> int:
    """How much of `MAX_LISTS_BYTES` these take."""
    return sum(len(cbor2.dumps(member)) for member in _members(producers)[1].values())


def make_notice(body: Body, size: int, root: bytes, author: Author) -> bytes:
    """The entry that says `body`, for appending to the tree of that size and root."""
    kind, members = _members(body)
    payload = cbor2.dumps({"size": size, "root": root, **members})
    return make_signed_entry(author, CONTENT_TYPE, kind, payload, {})
