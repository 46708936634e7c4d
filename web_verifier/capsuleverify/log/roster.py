"""Every capsule and parent link of a log, packed so that an audit of millions fits in memory."""

from collections.abc import Iterator
from itertools import starmap
from struct import Struct

from .index import Line, line_text

_BUCKETS = 4096  # by the first three hex digits of the id
_ROW = Struct(">32sQ")  # id, first entry
_MENTION = Struct(">IQB")  # row of the capsule, entry, relation
_RELATIONS = ("", "confirms", "supersedes", "child")


class Roster:
    """What the index of a log must hold."""

    def __init__(self) -> None:
        self._rows = [bytearray() for _ in range(_BUCKETS)]
        self._mentions = [bytearray() for _ in range(_BUCKETS)]
        self.unplaced: set[int] = set()
        """Entries whose parent is unknown, or was not logged before them."""

    def _find(self, raw: bytes) -> tuple[int, int]:
        """The id's bucket, and the offset of its row there or -1."""
        rows = self._rows[bucket := raw[0] << 4 | raw[1] >> 4]
        at = rows.find(raw)
        while at > 0 and at % _ROW.size:
            at = rows.find(raw, at + 1)
        return bucket, at

    def add(self, capsule_id: str, position: int) -> bool:
        """Note an entry. True if it is the capsule's first."""
        bucket, at = self._find(raw := bytes.fromhex(capsule_id))
        if at >= 0:
            self.mention(Line(capsule_id, position))
            return False
        self._rows[bucket] += _ROW.pack(raw, position)
        return True

    def mention(self, line: Line) -> bool:
        """Note an index line about a capsule that was added earlier. False if none was."""
        bucket, at = self._find(bytes.fromhex(line.capsule_id))
        if at >= 0:
            relation = _RELATIONS.index(line.relation)
            self._mentions[bucket] += _MENTION.pack(at // _ROW.size, line.entry, relation)
        return at >= 0

    def first_entry(self, capsule_id: str) -> int | None:
        """Where a capsule was first logged, if it has been added."""
        bucket, at = self._find(bytes.fromhex(capsule_id))
        return _ROW.unpack_from(self._rows[bucket], at)[1] if at >= 0 else None

    def capsules(self) -> Iterator[Line]:
        """Each capsule's first entry."""
        for rows in self._rows:
            yield from (Line(raw.hex(), entry) for raw, entry in _ROW.iter_unpack(rows))

    def lines(self, prefix: str) -> Iterator[str]:
        """What the index must hold for the ids that start with two given hex digits."""
        for bucket in range(int(prefix + "0", 16), int(prefix + "f", 16) + 1):
            rows = [(raw.hex(), entry) for raw, entry in _ROW.iter_unpack(self._rows[bucket])]
            yield from starmap(line_text, rows)
            for row, entry, relation in _MENTION.iter_unpack(self._mentions[bucket]):
                yield line_text(rows[row][0], entry, _RELATIONS[relation])
