"""A log entry: a COSE_Sign1 by the log, which is a notice or the registration of a capsule.

    18([<<{1: -8, 3: content type, 4: log key, 15: claims}>>, {}, payload, signature])

    1: site URL, 2: subject, 6: time
    "notices": {kind: entry number}      the latest of each kind, if there is any
    "private": true                      the log publishes no capsule's text
    "index": [n, root, ? unlinked]       the last entry of an append: see `index`

A registration statement follows RFC 9943, as the capsule draft profiles it. Its subject and its
payload are the capsule's id. It has two more claims, so that a host can neither strip a signature
nor cut a capsule out of its trail:

    "producer_envelopes": [SHA-256, ...]
    "links": [[kind, id], ...]           absent before format 3
"""

from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple, TypeGuard

import cbor2

from ..capsule.envelope import MAX_ENVELOPES
from ..capsule.links import KINDS, MAX_LINKS, Link, to_parent
from ..ports import Signature
from ..problems import Malformed
from ..scitt import cose
from ..tlog.note import VerifierKey

MAX_ENTRIES = 64
"""How many entries one capsule may have. It gains one each time that it gains signatures."""
_ENVELOPES = "producer_envelopes"
LAST_TIME = 253402300799  # the end of the year 9999
_HEADS, _PRIVATE, _INDEX, _LINKS = "notices", "private", "index", "links"

Heads = Mapping[str, int]
"""The entry number of the latest notice of each kind. It is empty in a format-1 log."""


class IndexRoot(NamedTuple):
    """The log's commitment to its index."""

    size: int
    """The root is over the lines of the entries before this one."""
    root: bytes
    unlinked: int = 0
    """Some capsule before this entry was taken down before format 3, and its links were lost."""


class SignedEntry(NamedTuple):
    """What registration statements and notices have in common."""

    subject: str
    issuer: str
    time: int
    heads: Heads
    claims: cose.Header
    payload: bytes
    signature: Signature
    """Still to be verified, and its key still to be compared with the log's."""
    private: bool
    index_root: IndexRoot | None


class Author(NamedTuple):
    """The log as it signs its next entries."""

    issuer: str
    time: int
    heads: Heads
    key: bytes
    sign: Callable[[bytes], bytes]
    private: bool = False
    index_root: IndexRoot | None = None
    """For the last entry of an append alone."""


def is_hash(value: object) -> TypeGuard[bytes]:
    """Whether `value` has the 32 bytes of a hash, an id or a key."""
    return type(value) is bytes and len(value) == 32


def is_time(value: object) -> TypeGuard[int]:
    """Whether `value` is a count of seconds that can be shown as a date."""
    return type(value) is int and 0 <= value <= LAST_TIME


def parse_signed_entry(entry: bytes, content_type: str) -> SignedEntry | None:
    """None for an entry of another content type. One that claims this type must be sound."""
    try:
        message = cose.parse(entry)
    except Malformed:
        return None
    protected, payload = message.protected, message.payload
    if protected.get(cose.CONTENT_TYPE) != content_type:
        return None

    claims = cose.header(protected.get(cose.CLAIMS))
    key, issuer = protected.get(cose.KEY_ID), claims.get(cose.ISSUER)
    subject, time = claims.get(cose.SUBJECT), claims.get(cose.ISSUED_AT)
    if not (
        cose.is_int(protected.get(cose.ALGORITHM), cose.EDDSA)
        and cose.CRITICAL not in protected
        and not message.unprotected
        and payload is not None
        and isinstance(key, bytes)
        and isinstance(issuer, str)
        and isinstance(subject, str)
        and is_time(time)
        and claims.get(_PRIVATE, True) is True
    ):
        raise Malformed("the entry's headers are not well-formed")
    heads = _parse_heads(claims[_HEADS]) if _HEADS in claims else {}
    signature = Signature(
        key, cose.to_be_signed(message.protected_bytes, payload), message.signature
    )
    index_root = _parse_index_root(claims[_INDEX]) if _INDEX in claims else None
    return SignedEntry(
        subject, issuer, time, heads, claims, payload, signature, _PRIVATE in claims, index_root
    )


def _parse_index_root(value: object) -> IndexRoot:
    match value:
        case [size, root] if type(size) is int and size >= 0 and is_hash(root):
            return IndexRoot(size, root)
        case [size, root, unlinked] if (
            type(size) is type(unlinked) is int and 0 < unlinked <= size and is_hash(root)
        ):
            return IndexRoot(size, root, unlinked)
    raise Malformed("the entry's root of the index is malformed")


def _parse_heads(value: object) -> Heads:
    if (
        isinstance(value, dict)
        and value
        and all(type(kind) is str and type(at) is int and at >= 0 for kind, at in value.items())
    ):
        return value
    raise Malformed("the entry's list of notices is malformed")


def make_signed_entry(
    author: Author, content_type: str, subject: str, payload: bytes, more: cose.Header
) -> bytes:
    """An entry whose claims also have those in `more`."""
    claims = {
        cose.ISSUER: author.issuer,
        cose.SUBJECT: subject,
        cose.ISSUED_AT: author.time,
        **more,
    }
    if author.heads:
        claims[_HEADS] = dict(sorted(author.heads.items()))
    if author.private:
        claims[_PRIVATE] = True
    if named := author.index_root:
        claims[_INDEX] = list(named if named.unlinked else named[:2])
    protected = cbor2.dumps(
        {
            cose.ALGORITHM: cose.EDDSA,
            cose.CONTENT_TYPE: content_type,
            cose.KEY_ID: author.key,
            cose.CLAIMS: claims,
        }
    )
    signature = author.sign(cose.to_be_signed(protected, payload))
    return cose.serialize(protected, {}, payload, signature)


def names_key(entry: bytes, key: VerifierKey) -> bool:
    """Whether an entry of any kind, even of a later format, gives this key as its signer's."""
    try:
        return cose.parse(entry).protected.get(cose.KEY_ID) == key.public
    except Malformed:
        return False


class Statement(NamedTuple):
    """What the log says in a capsule's entry."""

    capsule_id: str
    issuer: str
    time: int
    envelope_digests: list[bytes]
    signature: Signature
    """Still to be verified, and its key still to be compared with the log's."""
    heads: Heads
    links: tuple[Link, ...] | None = None
    """None for an entry of format 1 or 2, whose links only its capsule's text can give."""
    private: bool = False
    index_root: IndexRoot | None = None

    @property
    def heads_after(self) -> Heads:
        """What the next entry must name."""
        return self.heads


def parse_statement(entry: bytes) -> Statement | None:
    """None for an entry of another kind. One that claims our content type must be sound."""
    signed = parse_signed_entry(entry, cose.CAPSULE_ID_TYPE)
    if signed is None:
        return None
    subject, issuer, time, heads, claims, payload, signature, private, index_root = signed
    digests = claims.get(_ENVELOPES)
    if not (
        len(payload) == 32
        and subject == payload.hex()
        and isinstance(digests, list)
        and len(digests) <= MAX_ENVELOPES
        and all(map(is_hash, digests))
    ):
        raise Malformed("the entry is not a well-formed registration statement")
    links = _parse_links(claims[_LINKS]) if _LINKS in claims else None
    if links is None and (index_root or private):
        raise Malformed("the entry is of format 3, but names no links")
    return Statement(subject, issuer, time, digests, signature, heads, links, private, index_root)


def _parse_links(value: object) -> tuple[Link, ...]:
    if type(value) is list and len(value) <= MAX_LINKS:
        links = tuple(map(_parse_link, value))
        if not any(to_parent(link.kind) for link in links[1:]):
            return links
    raise Malformed("the entry's list of links is malformed")


def _parse_link(value: object) -> Link:
    match value:
        case [kind, target] if type(kind) is int and 0 <= kind < len(KINDS) and is_hash(target):
            return Link(target.hex(), KINDS[kind])
    raise Malformed("the entry has a malformed link")


def make_statement(
    capsule_id: str, envelopes: Sequence[bytes], links: Sequence[Link] | None, author: Author
) -> bytes:
    """The entry for a capsule. With None for `links`, it is one of format 1 or 2."""
    claims: dict[int | str, object] = {_ENVELOPES: [sha256(one).digest() for one in envelopes]}
    if links is not None:
        claims[_LINKS] = [[KINDS.index(kind), bytes.fromhex(target)] for target, kind in links]
    payload = bytes.fromhex(capsule_id)
    return make_signed_entry(author, cose.CAPSULE_ID_TYPE, capsule_id, payload, claims)
