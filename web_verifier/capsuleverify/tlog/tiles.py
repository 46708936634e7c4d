"""Tiles and entry bundles (c2sp.org/tlog-tiles).

tile/<level>/<number>[.p/<width>]     up to 256 hashes, from height 8 * level of the tree
tile/entries/<number>[.p/<width>]     up to 256 entries, each after a 16-bit length
"""

from collections.abc import Sequence

from ..problems import Malformed
from .merkle import HASH_SIZE, node_hash

HEIGHT = 8
WIDTH = 1 << HEIGHT
MAX_BUNDLE_BYTES = WIDTH * (2 + 0xFFFF)


def spell(number: int) -> str:
    """1234067 is spelt `x001/x234/067`."""
    *leading, last = (group.zfill(3) for group in f"{number:,}".split(","))
    return "".join(f"x{group}/" for group in leading) + last


def tile_path(level: int | str, number: int, width: int = WIDTH) -> str:
    """`level` is a number, or `entries` for a bundle."""
    return f"tile/{level}/{spell(number)}" + (f".p/{width}" if width < WIDTH else "")


def tile_width(level: int, number: int, size: int) -> int:
    """How much of a tile a tree of `size` leaves fills."""
    return max(0, min(WIDTH, (size >> HEIGHT * level) - number * WIDTH))


def bundles_between(start: int, end: int) -> range:
    """The numbers of the bundles that hold entries start <= i < end."""
    return range(start // WIDTH, -(-end // WIDTH)) if start < end else range(0)


def parse_tile(data: bytes, width: int) -> list[bytes]:
    """Exactly `width` hashes."""
    if len(data) != width * HASH_SIZE:
        raise Malformed(f"it has {len(data):,} bytes, not {width * HASH_SIZE:,}")
    return [data[at : at + HASH_SIZE] for at in range(0, len(data), HASH_SIZE)]


def layers(hashes: list[bytes]) -> list[list[bytes]]:
    """A tile's hashes, then every perfect subtree above them, height by height."""
    result = [hashes]
    while len(row := result[-1]) > 1:
        result.append(list(map(node_hash, row[::2], row[1::2])))
    return result


def parse_bundle(data: bytes, width: int) -> list[bytes]:
    """Exactly `width` entries."""
    entries, at = [], 0
    for _ in range(width):
        start = at + 2
        at = start + int.from_bytes(data[at:start])
        entries.append(data[start:at])
    if at != len(data):
        raise Malformed(f"it does not divide into {width} entries")
    return entries


def serialize_bundle(entries: Sequence[bytes]) -> bytes:
    return b"".join(len(entry).to_bytes(2) + entry for entry in entries)
