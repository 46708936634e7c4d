"""A tiled tree read from an untrusted host. No hash or entry leaves here unauthenticated.

The partial tiles on the right edge are checked together, by recomputing the root from them. Each
full tile is checked against its hash in the tile above, and each bundle against its tile.
"""

from collections.abc import Callable

from ..concurrency import Memo
from ..ports import Fetch
from ..problems import Contradiction, Malformed, Missing, Unproven
from . import merkle, tiles
from .tiles import HEIGHT, WIDTH

Layers = list[list[bytes]]
_CACHED_BYTES = 2 * 1024 * 1024
_CACHED_HASHES = 1024


class Tree:
    """The tree with this size and root. Any method may raise a `Problem`."""

    def __init__(self, fetch: Fetch, size: int, root: bytes) -> None:
        self.size, self.root = size, root
        self._fetch = fetch
        self._raw = Memo(self._read_tile, 16)
        self._edge = Memo(self._check_edge, 1)
        self._full = Memo(self._check_full, 64)
        self._subtrees: dict[merkle.Span, bytes] = {}
        self.bundle = Memo(
            self._check_bundle, _CACHED_BYTES, lambda entries: sum(map(len, entries))
        )
        """The entries of a bundle, by its number."""

    async def edge(self) -> dict[int, list[bytes]]:
        """The hashes of each level's partial tile."""
        return {level: layers[0] for level, layers in (await self._edge(None)).items()}

    async def tile(self, level: int, number: int) -> Layers:
        """An authenticated tile, with the layers above its hashes."""
        if tiles.tile_width(level, number, self.size) == WIDTH:
            return await self._full((level, number))
        return (await self._edge(None))[level]

    async def peaks(self, start: int, end: int) -> list[bytes]:
        """The roots of the perfect subtrees that a span of leaves is made of."""
        found = []
        for height, number in merkle.peaks_of(start, end):
            level, layer = divmod(height, HEIGHT)
            tile, offset = divmod(number, WIDTH >> layer)
            found.append((await self.tile(level, tile))[layer][offset])
        return found

    async def root_at(self, size: int) -> bytes:
        """The root that this tree had when it had `size` leaves."""
        return self.root if size == self.size else merkle.fold(await self.peaks(0, size))

    async def inclusion_proof(self, index: int) -> list[bytes]:
        return await self._hashes(merkle.inclusion_spans(index, self.size))

    async def consistency_proof(self, old: int) -> list[bytes]:
        """The proof that this tree extends the one of its first `old` leaves."""
        return await self._hashes(merkle.consistency_spans(old, self.size))

    async def _hashes(self, spans: list[merkle.Span]) -> list[bytes]:
        """Neighbouring leaves share most of their proofs, so the latest hashes are kept."""
        if len(self._subtrees) > _CACHED_HASHES:
            self._subtrees = {}
        known = self._subtrees
        for span in spans:
            if span not in known:
                known[span] = merkle.fold(await self.peaks(*span))
        return [known[span] for span in spans]

    async def _check_edge(self, _: None) -> dict[int, Layers]:
        reads = {
            level: self._raw((level, self.size >> HEIGHT * (level + 1)))
            for level in range(8)
            if (self.size >> HEIGHT * level) % WIDTH
        }
        edge = {level: await read for level, read in reads.items()}
        peaks = [edge[h // HEIGHT][h % HEIGHT][-1] for h, _n in merkle.peaks_of(0, self.size)]
        if merkle.fold(peaks) != self.root:
            raise Contradiction("the newest tiles do not add up to the signed root", "bad_tile")
        return edge

    async def _check_full(self, tile: tuple[int, int]) -> Layers:
        level, number = tile
        read = self._raw(tile)
        expected = (await self.tile(level + 1, number // WIDTH))[0][number % WIDTH]
        layers = await read
        if layers[HEIGHT][0] != expected:
            raise Contradiction(
                f"{tiles.tile_path(*tile)} does not match the signed root", "bad_tile"
            )
        return layers

    async def _check_bundle(self, number: int) -> list[bytes]:
        width = tiles.tile_width(0, number, self.size)
        self._raw((0, number))
        entries = await self._read("entries", number, width, tiles.parse_bundle)
        if list(map(merkle.leaf_hash, entries)) != (await self.tile(0, number))[0]:
            path = tiles.tile_path("entries", number, width)
            raise Contradiction(f"{path} does not match the signed root", "bad_tile")
        return entries

    async def _read_tile(self, tile: tuple[int, int]) -> Layers:
        width = tiles.tile_width(*tile, self.size)
        return tiles.layers(await self._read(*tile, width, tiles.parse_tile))

    async def _read(
        self, level: int | str, number: int, width: int, parse: Callable[[bytes, int], list[bytes]]
    ) -> list[bytes]:
        """A log may delete a partial tile once the full one exists, so that is tried next."""
        limit = tiles.MAX_BUNDLE_BYTES if level == "entries" else WIDTH * merkle.HASH_SIZE
        failures: list[Unproven] = []
        for tried in sorted({width, WIDTH}):
            path = tiles.tile_path(level, number, tried)
            try:
                data = await self._fetch(path, limit)
                if data.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html")):
                    raise Missing(f"the host sent a web page in place of {path}")
                return parse(data, tried)[:width]
            except Malformed as error:
                failures.append(Unproven(f"{path} is not a tile: {error}", "unreadable"))
            except Unproven as error:
                failures.append(error)
        raise failures[0]
