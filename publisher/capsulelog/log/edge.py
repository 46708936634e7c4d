"""The right edge of the tree, which is all that an append reads or writes."""

from capsuleverify.tlog import tiles
from capsuleverify.tlog.merkle import Frontier, leaf_hash
from capsuleverify.tlog.tiles import HEIGHT, WIDTH
from capsuleverify.tlog.tree import Tree

from ..loop import wait
from ..storage.base import Storage


class Edge:
    """A tree's partial tiles and last entry bundle, which can be grown."""

    def __init__(self, tree: Tree) -> None:
        self.size = tree.size
        self._hashes = {level: row.copy() for level, row in wait(tree.edge()).items()}
        self._entries = (
            wait(tree.bundle.get(tree.size // WIDTH)).copy() if tree.size % WIDTH else []
        )

    def frontier(self) -> Frontier:
        """The tree's peaks, from which its root and the next proofs follow."""
        peaks = []
        for level in sorted(self._hashes, reverse=True):
            for layer in reversed(tiles.layers(self._hashes[level])):
                if len(layer) % 2:
                    peaks.append(layer[-1])
        return Frontier(self.size, peaks)

    def extend(self, entries: list[bytes]) -> dict[str, bytes]:
        """Add entries, up to the end of the current bundle. Returns the files that became full."""
        self._entries += entries
        self._hashes.setdefault(0, []).extend(map(leaf_hash, entries))
        self.size += len(entries)
        full, level = {}, 0
        if len(self._entries) == WIDTH:
            full[tiles.tile_path("entries", self.size // WIDTH - 1)] = tiles.serialize_bundle(
                self._entries
            )
            self._entries = []
        while len(self._hashes[level]) == WIDTH:
            row, self._hashes[level] = self._hashes[level], []
            full[tiles.tile_path(level, (self.size >> HEIGHT * (level + 1)) - 1)] = b"".join(row)
            level += 1
            self._hashes.setdefault(level, []).append(tiles.layers(row)[HEIGHT][0])
        return full

    def partial(self) -> dict[str, bytes]:
        """The partial tiles and entry bundle as they now stand, by path."""
        files = {
            tiles.tile_path(level, self.size >> HEIGHT * (level + 1), len(row)): b"".join(row)
            for level, row in self._hashes.items()
            if row
        }
        if self._entries:
            path = tiles.tile_path("entries", self.size // WIDTH, len(self._entries))
            files[path] = tiles.serialize_bundle(self._entries)
        return files


def remove_superseded(storage: Storage, old_size: int, new_size: int) -> None:
    """Delete the partial tiles whose full tile now exists. A reader falls back to that one."""
    for name, level in [("entries", 0), *((str(level), level) for level in range(8))]:
        number = old_size >> HEIGHT * (level + 1)
        if number < new_size >> HEIGHT * (level + 1):
            storage.delete(storage.walk(f"{tiles.tile_path(name, number)}.p"))
