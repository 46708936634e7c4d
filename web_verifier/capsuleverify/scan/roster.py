"""Every capsule of a log with its first entry, packed so that millions fit in memory."""

from collections import defaultdict
from collections.abc import Iterator
from struct import Struct

from ..log.index import Line

_ROW = Struct(">32sQ")  # id, first entry


class Roster:
    """It is fed capsules in log order."""

    def __init__(self) -> None:
        # In buckets, by the first three hex digits of the id.
        self._rows: defaultdict[str, bytearray] = defaultdict(bytearray)

    def add(self, capsule_id: str, position: int) -> None:
        """Note a capsule that is not in it yet."""
        self._rows[capsule_id[:3]] += _ROW.pack(bytes.fromhex(capsule_id), position)

    def first_entry(self, capsule_id: str) -> int | None:
        """Where a capsule was first logged, if it has been added."""
        rows, raw = self._rows.get(capsule_id[:3], b""), bytes.fromhex(capsule_id)
        at = rows.find(raw)
        while at > 0 and at % _ROW.size:
            at = rows.find(raw, at + 1)
        return _ROW.unpack_from(rows, at)[1] if at >= 0 else None

    def capsules(self) -> Iterator[Line]:
        """Each capsule's first entry."""
        for rows in self._rows.values():
            yield from (Line(raw.hex(), entry) for raw, entry in _ROW.iter_unpack(rows))
