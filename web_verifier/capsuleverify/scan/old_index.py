"""Whether the index of a site of format 1 or 2 lists every capsule, and every child of one.

Nothing is signed of such an index, and a takedown dropped the line from a capsule's parent.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from struct import Struct

from ..capsule.links import to_parent
from ..concurrency import ahead
from ..gather.site import Index
from ..kernel.entry import Entry
from ..kernel.report import Checklist
from ..log.index import DIGITS, Line, is_format_3, parse_line, shard_path, stale
from ..problems import Contradiction, Unproven

_ROW = Struct(">32sQ?")  # id, entry, whether that is a child's
_CHILD = "child"

OldEntry = tuple[int, str, str | None]
"""A position, a capsule's id, and its parent's."""


def old_entry(entry: Entry) -> OldEntry:
    """What such an index says of an entry."""
    parents = (target for target, kind in (entry.links or ())[:1] if to_parent(kind))
    return entry.position, entry.statement.capsule_id, next(parents, None)


class OldIndexCheck:
    """It is fed entries in log order."""

    def __init__(self) -> None:
        self._rows: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._rebuilt = False
        """An upgrade is rewriting the shards, so old and new ones may not meet."""

    def take(self, entries: Iterable[OldEntry], further: Container[int]) -> None:
        """`further` are the positions of those that are not their capsule's first."""
        for position, capsule_id, parent in entries:
            self._add(capsule_id, position, child=False)
            if parent and position not in further:
                self._add(parent, position, child=True)

    def _add(self, capsule_id: str, position: int, *, child: bool) -> None:
        self._rows[capsule_id[:2]] += _ROW.pack(bytes.fromhex(capsule_id), position, child)

    async def check(self, index: Index, checks: Checklist, known: int) -> None:
        """`known` is how many entries were all read, so that a line about one can be false."""

        async def seek(prefix: str, start: str, true: set[Line], unseen: set[Line]) -> None:
            """Follow the shards as look-ups of ids with this `start` would, crossing lines off."""
            with checks.checking("index"):
                shard, ids = await index.shard(prefix), {line.capsule_id for line in true}
                listed = set(_lines(shard.text, start))
                unseen -= listed
                self._rebuilt |= is_format_3(shard.text)
                for line in sorted(listed - true):
                    if line.entry < known and not line.relation and line.capsule_id in ids:
                        false = f"the index points falsely from {_spelt(line)}"
                        raise Contradiction(false, "false_index")
                if shard.full:
                    for deeper in [start] if len(prefix) == 1 else [prefix + d for d in DIGITS]:
                        if below := {line for line in true if line.capsule_id.startswith(deeper)}:
                            await seek(deeper, deeper, below, unseen)
                elif hidden := sorted(unseen & true, key=lambda line: line.entry):
                    if self._rebuilt:
                        raise stale(prefix)
                    last = [parse_line(text).entry for text in shard.text.splitlines()[-1:]]
                    raise _hiding(hidden[0], prefix, max(last, default=-1), shard.present)

        seeks = (seek(start[0], start, true, true.copy()) for start, true in self._true_lines())
        async for _ in ahead(seeks, 6):
            pass

    def _true_lines(self) -> Iterator[tuple[str, set[Line]]]:
        for start, rows in sorted(self._rows.items()):
            lines = {
                Line(raw.hex(), at, _CHILD * child) for raw, at, child in _ROW.iter_unpack(rows)
            }
            logged = {line.capsule_id for line in lines if not line.relation}
            yield start, {line for line in lines if line.capsule_id in logged}


def _lines(text: str, start: str) -> Iterator[Line]:
    for line in (parse_line(one) for one in text.splitlines() if one.startswith(start)):
        yield line._replace(relation=_CHILD) if line.relation else line


def _hiding(line: Line, prefix: str, last_entry: int, present: bool) -> Unproven | Contradiction:
    if not present:
        return Unproven(f"{shard_path(prefix)} is missing", "missing")
    hides = f"the index hides {'a child of' if line.relation else 'the capsule'} {_spelt(line)}"
    # Shards only grow, so one that stops short of the line was true yesterday. And a cache may
    # still show the text of a child that has been taken down.
    if last_entry < line.entry or line.relation:
        behind = f"{hides}, but a cache may only be behind; try again in a few minutes"
        return Unproven(behind, "stale_index")
    return Contradiction(hides, "false_index")


def _spelt(line: Line) -> str:
    return f"{line.capsule_id} at entry {line.entry:,}"
