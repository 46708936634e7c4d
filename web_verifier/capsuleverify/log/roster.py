"""Every capsule and parent link of a log, packed so that an audit of millions fits in memory."""

from collections.abc import Iterator

from .index import Line

_BUCKETS = 4096  # by the first three hex digits of the id
_ROW = 32 + 5  # id, first entry
_MENTION = 4 + 5 + 1  # row of the capsule, entry, relation
_RELATIONS = ("", "confirms", "supersedes", "child")


class Roster:
    """What the index of a log must hold."""

    def __init__(self) -> None:
        self._rows = [bytearray() for _ in range(_BUCKETS)]
        self._mentions = [bytearray() for _ in range(_BUCKETS)]
        self.unplaced: set[int] = set()
        """Entries whose parent is unknown, or was not logged before them."""

    def _find(self, capsule_id: str) -> tuple[int, int]:
        """The bucket, and the row's offset in it or -1."""
        bucket, raw = int(capsule_id[:3], 16), bytes.fromhex(capsule_id)
        at = self._rows[bucket].find(raw)
        while at > 0 and at % _ROW:
            at = self._rows[bucket].find(raw, at + 1)
        return bucket, at

    def add(self, capsule_id: str, position: int) -> bool:
        """Note an entry. True if it is the capsule's first."""
        bucket, at = self._find(capsule_id)
        if at >= 0:
            self.mention(Line(capsule_id, position))
            return False
        self._rows[bucket] += bytes.fromhex(capsule_id) + position.to_bytes(5)
        return True

    def mention(self, line: Line) -> bool:
        """Note an index line about a capsule that was added earlier. False if none was."""
        bucket, at = self._find(line.capsule_id)
        if at >= 0:
            relation = bytes([_RELATIONS.index(line.relation)])
            self._mentions[bucket] += at.to_bytes(4) + line.entry.to_bytes(5) + relation
        return at >= 0

    def first_entry(self, capsule_id: str) -> int | None:
        """Where a capsule was first logged, if it has been added."""
        bucket, at = self._find(capsule_id)
        return int.from_bytes(self._rows[bucket][at + 32 : at + 37]) if at >= 0 else None

    def _capsules(self, bucket: int) -> Iterator[Line]:
        rows = self._rows[bucket]
        for at in range(0, len(rows), _ROW):
            row = rows[at : at + _ROW]
            yield Line(row[:32].hex(), int.from_bytes(row[32:]))

    def capsules(self) -> Iterator[Line]:
        """Each capsule's first entry."""
        for bucket in range(_BUCKETS):
            yield from self._capsules(bucket)

    def lines(self, prefix: str) -> Iterator[Line]:
        """What the index must hold for the ids that start with two given hex digits."""
        for bucket in range(int(prefix + "0", 16), int(prefix + "f", 16) + 1):
            yield from self._capsules(bucket)
            rows, mentions = self._rows[bucket], self._mentions[bucket]
            for at in range(0, len(mentions), _MENTION):
                row = int.from_bytes(mentions[at : at + 4])
                entry = int.from_bytes(mentions[at + 4 : at + 9])
                yield Line(rows[row : row + 32].hex(), entry, _RELATIONS[mentions[at + 9]])
