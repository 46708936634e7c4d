"""Look-ups that are proved to be whole, under the root of the index that the last entry names.

The root covers the entries before some `n` in the last bundle. The rest are read from that bundle.
"""

from collections.abc import Sequence

from ..log.entry import IndexRoot, Statement, parse_statement
from ..log.index import Line, prove_lookup
from ..log.notice import parse_notice
from ..problems import Contradiction, Unproven
from ..tlog import merkle
from ..tlog.tiles import WIDTH
from .evidence import Evidence, need
from .view import View, proved


class ProvedIndex:
    """The index of a log of format 3."""

    def __init__(self, view: View, evidence: Evidence) -> None:
        """Raises a `Problem` unless the last bundle is at hand, and its last entry names a root."""
        last = view.checkpoint.size - 1
        data, path = proved(view, evidence.entries, last)
        entry = parse_statement(data) or parse_notice(data)
        if entry is None or entry.index_root is None:
            raise Unproven("the log's last entry names no root of its index", "no_index_root")
        self.named: IndexRoot = entry.index_root
        check_placed(self.named, last)
        self._proof = need(evidence.index, "the proof of the trail")

        # A leaf's left siblings from outside its bundle are the peaks of the tree before that.
        start = last - last % WIDTH
        spans = merkle.inclusion_spans(last, view.checkpoint.size)
        peaks = [node for (_, end), node in zip(spans, path, strict=True) if end <= start]
        frontier = merkle.Frontier(start, peaks[::-1])
        for one in self._proof.tail[:WIDTH]:
            frontier.append(merkle.leaf_hash(one))
        if (start + len(self._proof.tail), frontier.root()) != view.checkpoint[1:3]:
            raise Contradiction("the last entries do not lead to the signed root", "bad_proof")
        self._tail = Tail(self._proof.tail[self.named.size - start :], self.named.size)
        self.vouched_by = self._tail.first_to_name(self.named)
        """Whoever has checked the log up to this entry has checked the root."""
        self._shards_read: set[str] = set()
        self._children_read: set[str] = set()

    def unread(self) -> set[str]:
        """The prefixes under which the proof holds something that no look-up has used."""
        shards, children = self._proof.shards.keys(), self._proof.children.keys()
        return (shards - self._shards_read) | (children - self._children_read)

    def lines(self, capsule_id: str) -> list[Line]:
        """Every entry of the capsule, and every entry that links to it. Raises a `Problem`."""

        def shard(prefix: str) -> str:
            self._shards_read.add(prefix)
            return need(self._proof.shards.get(prefix), "a shard of the index")

        def children(prefix: str) -> list[bytes]:
            self._children_read.add(prefix)
            return list(need(self._proof.children.get(prefix), "some hashes of the index"))

        covered = prove_lookup(capsule_id, self.named.root, shard, children)
        return [*covered, *self._tail.lines(capsule_id)]


def check_placed(named: IndexRoot, position: int) -> None:
    """The entry at this position may name this root: a reader needs no bundle but its own."""
    if not position - position % WIDTH <= named.size <= position:
        other = f"entry {position:,} names a root of the index from outside its bundle"
        raise Contradiction(other, "false_root")


class Tail:
    """The entries that a root does not cover."""

    def __init__(self, entries: Sequence[bytes], start: int) -> None:
        self._entries, self._start = entries, start
        self._parsed: dict[int, Statement | None] = {}

    def lines(self, capsule_id: str) -> list[Line]:
        """What they would add to the index about an id."""
        found, raw = [], bytes.fromhex(capsule_id)
        for position, data in enumerate(self._entries, self._start):
            # An entry has one encoding, so one that names an id holds those very bytes.
            if raw in data and (statement := self._statement(position, data)):
                found += [Line(capsule_id, position)] * (statement.capsule_id == capsule_id)
                links = statement.links or ()
                found += [Line(one, position, kind) for one, kind in links if one == capsule_id]
        return found

    def first_to_name(self, named: IndexRoot) -> int:
        """The first of them that names this root. The last one does."""
        for position, data in enumerate(self._entries, self._start):
            entry = named.root in data and (self._statement(position, data) or parse_notice(data))
            if entry and entry.index_root == named:
                return position
        raise Unproven("the log's last entry names no root of its index", "no_index_root")

    def _statement(self, position: int, data: bytes) -> Statement | None:
        if position not in self._parsed:
            self._parsed[position] = parse_statement(data)
        return self._parsed[position]
