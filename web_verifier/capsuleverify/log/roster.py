"""Every capsule and parent link of a log, packed so that an audit of millions fits in memory."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, starmap
from struct import Struct

from .index import Line, line_text

_ROW = Struct(">32sQ")  # id, first entry
_MENTION = Struct(">IQB")  # row of the capsule, entry, relation
_RELATIONS = ("", "confirms", "supersedes", "child")


class Roster:
    """What the index of a log must hold."""

    def __init__(self) -> None:
        # In buckets, by the first three hex digits of the id.
        self._rows: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._mentions: defaultdict[str, bytearray] = defaultdict(bytearray)
        self.unplaced: set[int] = set()
        """Entries whose parent is unknown, or was not logged before them."""

    def _find(self, capsule_id: str) -> int:
        """The offset of the id's row in its bucket, or -1."""
        rows, raw = self._rows.get(capsule_id[:3], b""), bytes.fromhex(capsule_id)
        at = rows.find(raw)
        while at > 0 and at % _ROW.size:
            at = rows.find(raw, at + 1)
        return at

    def add(self, capsule_id: str, position: int) -> bool:
        """Note an entry. True if it is the capsule's first."""
        if self.mention(capsule_id, position):
            return False
        self._rows[capsule_id[:3]] += _ROW.pack(bytes.fromhex(capsule_id), position)
        return True

    def mention(self, capsule_id: str, entry: int, relation: str = "") -> bool:
        """Note an index line about a capsule that was added earlier. False if none was."""
        if (at := self._find(capsule_id)) >= 0:
            mention = _MENTION.pack(at // _ROW.size, entry, _RELATIONS.index(relation))
            self._mentions[capsule_id[:3]] += mention
        return at >= 0

    def first_entry(self, capsule_id: str) -> int | None:
        """Where a capsule was first logged, if it has been added."""
        at = self._find(capsule_id)
        return _ROW.unpack_from(self._rows[capsule_id[:3]], at)[1] if at >= 0 else None

    def capsules(self) -> Iterator[Line]:
        """Each capsule's first entry."""
        for rows in self._rows.values():
            yield from (Line(raw.hex(), entry) for raw, entry in _ROW.iter_unpack(rows))

    def lines(self) -> Iterator[tuple[str, set[str]]]:
        """Each two hex digits that some id starts with, and what the index must hold for those."""
        for prefix, buckets in groupby(sorted(self._rows), lambda bucket: bucket[:2]):
            yield prefix, {line for bucket in buckets for line in self._lines_in(bucket)}

    def _lines_in(self, bucket: str) -> Iterator[str]:
        rows = [(raw.hex(), entry) for raw, entry in _ROW.iter_unpack(self._rows[bucket])]
        yield from starmap(line_text, rows)
        for row, entry, relation in _MENTION.iter_unpack(self._mentions.get(bucket, b"")):
            yield line_text(rows[row][0], entry, _RELATIONS[relation])
