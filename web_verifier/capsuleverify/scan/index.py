"""Whether the index tells the truth about every capsule that an audit has seen.

A missing line hides a capsule or a child. So do false lines, since a look-up follows only so many.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, starmap
from struct import Struct

from ..capsule.links import OLD_SPELLINGS
from ..concurrency import ahead
from ..gather.site import Index
from ..kernel.report import Checklist
from ..log.index import Line, line_text, parse_line, shard_path
from ..ports import Fetch
from ..problems import Contradiction, Unproven

_OLD_SPELLING = re.compile("|".join(OLD_SPELLINGS))
_ROW = Struct(">32sQ")  # id, first entry
_MENTION = Struct(">IQB")  # row of the capsule, entry, relation
_RELATIONS = ("", "confirms", "supersedes", "child")


class Roster:
    """What the index of a log must hold, packed so that millions of lines fit in memory."""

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


async def check_index(fetch: Fetch, roster: Roster, checks: Checklist, known: int) -> None:
    """`known` is how many entries were all read, so that a line about one can be called false."""
    index = Index(fetch, cached=16)

    async def seek(prefix: str, ids: list[str], true: set[str], unseen: set[str]) -> None:
        """Follow the shards as a look-up of each of `ids` would, crossing lines off `unseen`."""
        with checks.checking("index"):
            shard, wanted = await index.shard(prefix), set(ids)
            text = _OLD_SPELLING.sub("child", shard.text)
            listed = {line for line in text.splitlines(keepends=True) if line[:64] in wanted}
            unseen -= listed
            for line in sorted(map(parse_line, listed - true)):
                if line.entry < known and not (line.relation and line.entry in roster.unplaced):
                    raise Contradiction(
                        f"the index points falsely from {_spelt(line)}", "false_index"
                    )
            if shard.full:
                for deeper, group in groupby(ids, lambda one: one[: len(prefix) + 1]):
                    await seek(deeper, list(group), true, unseen)
            elif hidden := [line for line in unseen if line.startswith(prefix)]:
                if not shard.present:
                    raise Unproven(f"{shard_path(prefix)} is missing", "missing")
                line = min(map(parse_line, hidden), key=lambda line: line.entry)
                hides = f"the index hides {'a child of' if line.relation else 'the capsule'}"
                # Shards only grow, so one that stops short of the line was true yesterday.
                if all(
                    parse_line(last).entry < line.entry for last in shard.text.splitlines()[-1:]
                ):
                    raise Unproven(
                        f"{hides} {_spelt(line)}, but {shard_path(prefix)} may only be older than "
                        "the checkpoint; try again in a few minutes",
                        "host_behind",
                    )
                raise Contradiction(f"{hides} {_spelt(line)}", "false_index")

    seeks = (
        seek(prefix[0], sorted({line[:64] for line in true}), true, true.copy())
        for prefix, true in roster.lines()
    )
    async for _ in ahead(seeks, 6):
        pass


def _spelt(line: Line) -> str:
    return f"{line.capsule_id} at entry {line.entry:,}"
