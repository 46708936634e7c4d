"""Raw values that a producer kept, found by the digests that capsules hold of them.

A file holds one JSON value, a list of them, or one on each line, and may be gzipped. Each is a bare
value, a blinded one as `seal --values` writes it, or a Disclosure Envelope. Nothing that a file
says of itself is believed: a value is given out only if `reveal` finds it behind the digest.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import chain
from typing import IO, Any, NamedTuple, Protocol

from .. import strictjson
from ..capsule.canonical import jcs, pruned
from ..capsule.disclosure import Digest, by_digest, digest_under_salt, digests_of, reveal
from ..capsule.findings import block
from ..problems import Malformed
from ..text import counted, is_digest, visible
from .compressed import Inflated, is_gzip
from .pieces import MAX_PIECE_BYTES, Piece, is_ledger_name, items_of, read_line, trimmed

MAX_TRIALS = 20_000_000
"""Of a bare value under a capsule's salt. Each value that is found earns `_EARNED` more."""
_EARNED = 100
_NAMED = 3
_LONG_LINE = 1024 * 1024


class Kept(NamedTuple):
    """A value that is proved to be behind a digest."""

    value: Any
    """What the digest covers, without any nonce."""
    disclosed: Any
    """What someone else needs in order to check it: with its nonce, if it is blinded."""


class Offer(NamedTuple):
    """The JSON of a value that may be behind a digest."""

    text: bytes
    source: str = ""
    """Where it was, if only its file's name or its envelope says that it has this digest."""


class Shelf(Protocol):
    """Where `Values` holds what it has read."""

    def put(self, digest: str, offer: Offer) -> None:
        """Add an offer. A digest may have several."""

    def get(self, digest: str) -> Iterator[Offer]:
        """The offers for a digest."""

    def texts(self, start: int) -> Iterator[tuple[int, bytes]]:
        """Every offer's place and text in the order of arrival, round from the place `start`."""


class MemoryShelf:
    """A `Shelf` for as many values as fit in memory."""

    def __init__(self) -> None:
        self._offers: dict[str, list[Offer]] = {}
        self._texts: list[bytes] = []

    def put(self, digest: str, offer: Offer) -> None:
        self._offers.setdefault(digest, []).append(offer)
        self._texts.append(offer.text)

    def get(self, digest: str) -> Iterator[Offer]:
        return iter(self._offers.get(digest, ()))

    def texts(self, start: int) -> Iterator[tuple[int, bytes]]:
        return ((at, self._texts[at]) for at in chain(range(start, len(self._texts)), range(start)))


def is_values_name(name: str) -> bool:
    """Whether a file that was only found in a folder is read."""
    return is_ledger_name(name) or name.lower().removesuffix(".gz").endswith(".json")


class Values:
    """Call `read` for each file, and then ask."""

    def __init__(self, shelf: Shelf | None = None) -> None:
        self._shelf = MemoryShelf() if shelf is None else shelf
        self._unread = 0
        self._reasons: list[str] = []
        self._place, self._trials = 0, MAX_TRIALS

    def read(self, name: str, stream: IO[bytes]) -> None:
        """Take in a file. What cannot be read is told in `warnings`, and costs nothing else."""
        stem = name.replace("\\", "/").rpartition("/")[2].partition(".")[0]
        named = stem if is_digest(stem) else None
        for piece in _pieces(name, stream):
            where = f"{name}, line {piece.line:,}"
            try:
                if piece.fault:
                    raise Malformed(piece.fault.detail)
                if len(piece.data) > MAX_PIECE_BYTES:
                    raise Malformed("a value may be at most 64 MiB; put one on each line")
                for _, record in strictjson.documents(piece.data, strictjson.WRAPPED_DEPTH):
                    for one in record if isinstance(record, list) else ():
                        self._add(one, where)
                    self._add(record, where, named)
            except Malformed as error:
                self.pass_over(where, str(error))

    def pass_over(self, where: str, why: str) -> None:
        """Note something that may have held a value, and cannot be used."""
        self._unread += 1
        if len(self._reasons) < _NAMED:
            self._reasons.append(f"{visible(where)}: {why}")

    def _add(self, record: Any, where: str, named: str | None = None) -> None:
        """`named` is the digest that the record's file is named after."""
        envelope = block(record, "envelope") or record
        if capsule := block(envelope, "capsule"):
            committed, disclosed = digests_of(capsule), block(envelope, "disclosures")
            claims = {committed[name].hex: disclosed[name] for name in committed.keys() & disclosed}
            offered = {digest: jcs(value) for digest, value in by_digest(record).items()}
        else:
            claims, offered = {named: record} if named else {}, {}
            try:
                text = jcs(record)
                offered[sha256(text).hexdigest()] = text
            except Malformed as error:
                if not isinstance(record, list):  # Its items have been told of.
                    self.pass_over(where, str(error))
        for digest, text in offered.items():
            self._shelf.put(digest, Offer(text))
        for digest in claims.keys() - offered.keys():
            self._shelf.put(digest, Offer(json.dumps(claims[digest]).encode(), where))

    def find(self, digest: Digest) -> Kept | None:
        """The value behind a digest, if it is here."""
        for offer in self._shelf.get(digest.hex):
            if kept := _kept(digest, offer.text):
                return kept
        return None if digest.salt is None else self._search(digest, digest.salt)

    def of(self, capsule: Any) -> dict[str, Kept]:
        """Those of a capsule's values that are here, under their names in `DIGESTS`."""
        found = ((name, self.find(digest)) for name, digest in digests_of(capsule).items())
        return {name: kept for name, kept in found if kept}

    def impostor(self, digest: Digest) -> str | None:
        """For a digest that `find` has nothing for: where something else is passed off as it."""
        return next((offer.source for offer in self._shelf.get(digest.hex) if offer.source), None)

    def _search(self, digest: Digest, salt: str) -> Kept | None:
        """Each capsule has its own salt, so every bare value must be tried under it.

        Values mostly lie in the order of their capsules, so it starts where the last one was.
        """
        for place, text in self._shelf.texts(self._place):
            if self._trials <= 0:
                break
            self._trials -= 1
            prunable = b"null" in text or b"[]" in text or b"{}" in text
            if digest_under_salt(_pruned(text) if prunable else text, salt) == digest.hex:
                self._place = place
                self._trials += _EARNED
                return _kept(digest, text)
        return None

    @property
    def warnings(self) -> list[str]:
        """Why a value that is in the files may not be found."""
        told = []
        if self._unread:
            some = counted(self._unread, "file or line", "files or lines")
            more = "; …" if self._unread > _NAMED else ""
            told.append(f"Of the values, {some} cannot be used: {'; '.join(self._reasons)}{more}")
        if self._trials <= 0:
            told.append(
                "The search for salted values stopped at its limit. Give them as Disclosure "
                "Envelopes, or name each file after its digest."
            )
        return told


def _kept(digest: Digest, text: bytes) -> Kept | None:
    with suppress(Malformed):
        disclosed = strictjson.loads(text)
        if revealed := reveal(digest, disclosed):
            return Kept(revealed.value, disclosed)
    return None


def _pruned(text: bytes) -> bytes:
    with suppress(Malformed):
        return jcs(pruned(json.loads(text)))
    return text


def _pieces(name: str, stream: IO[bytes]) -> Iterator[Piece]:
    inflated = Inflated(stream) if is_gzip(stream) else None
    line = 0
    for piece in _lines_or_whole(name, inflated.buffered() if inflated else stream):
        yield from items_of(piece)
        line = piece.line
    if inflated and inflated.fault:
        yield Piece(name, line + 1, b"", fault=inflated.fault)


def _lines_or_whole(name: str, stream: IO[bytes]) -> Iterator[Piece]:
    """A file is read by lines if its first is JSON by itself, or is named so and not indented."""
    number, first = 0, True
    while data := read_line(stream):
        number += 1
        if not (line := trimmed(data)):
            continue
        if first and not _is_json(line) and (line in (b"{", b"[") or not is_ledger_name(name)):
            yield Piece(name, number, data + stream.read(MAX_PIECE_BYTES + 1 - len(data)))
            return
        yield Piece(name, number, line if len(data) <= MAX_PIECE_BYTES else data)
        first = False


def _is_json(line: bytes) -> bool:
    """A long line is not parsed just to find out."""
    try:
        if len(line) < _LONG_LINE:
            strictjson.loads(line, strictjson.WRAPPED_DEPTH)
    except Malformed:
        return False
    return True
