"""`ahead/`: what a page may fetch while Python starts. A wrong hint only wastes a fetch.

`docs/format.md` has the layout, and `web_verifier/browser/src/ahead.js` is the reader.
"""

import json
from collections.abc import Sequence
from contextlib import suppress

from capsuleverify.log.index import Index, shard_path
from capsuleverify.log.records import records_path
from capsuleverify.log.site import Site
from capsuleverify.ports import Signature
from capsuleverify.problems import Problem
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.note import VerifierKey
from capsuleverify.tlog.tiles import WIDTH, spell, tile_path
from capsuleverify.verify.notices import open_notices
from capsuleverify.verify.relatives import NEAREST

from ..loop import wait
from ..storage.base import Storage

DIGITS = 8
"""A hint knows a capsule by this much of its id."""
_LEVELS = 4


def bundle_hint(number: int, parents: dict[str, str]) -> dict[str, bytes]:
    """The files that prove a bundle's entries, each with the log size from which it exists."""
    files = {records_path(number): 0, tile_path("entries", number): (number + 1) * WIDTH}
    for level in range(_LEVELS):
        tile = number // WIDTH**level
        files[tile_path(level, tile)] = (tile + 1) * WIDTH ** (level + 1)
    return _file(spell(number), files=files, parents=parents)


def bundle_hints(storage: Storage) -> set[str]:
    """The paths of those that are stored. Only a permalink's page leads to one."""
    return set(storage.walk("ahead")) - {_path("head")}


def head_hint(storage: Storage, checkpoint: Checkpoint, key: VerifierKey) -> dict[str, bytes]:
    """The files that every verdict under this checkpoint needs, learnt by watching the core."""
    read: set[str] = set()

    async def fetch(path: str, limit: int) -> bytes:
        if path == "checkpoint":  # The stored one moves last.
            return str(checkpoint).encode()
        data = await storage.fetch(path, limit)
        read.add(path)
        return data

    async def watch() -> int:
        index, depth = Index(storage.fetch), 1
        with suppress(Problem):
            await open_notices(Site(fetch), key, _unchecked)
            while depth < DIGITS and (await index.shard("0" * depth)).full:
                depth += 1  # Ids are hashes, so the index is about as deep everywhere.
        return depth

    digits = [f"{{{place}}}" for place in range(wait(watch()))]
    each = [shard_path(digits[: place + 1]) for place in range(len(digits))]
    return _file("head", size=checkpoint.size, files=sorted(read), each=each, ancestors=NEAREST)


async def _unchecked(batch: Sequence[Signature]) -> list[bool]:
    return [True] * len(batch)


def _path(name: str) -> str:
    return f"ahead/{name}.json"


def _file(name: str, **members: object) -> dict[str, bytes]:
    return {_path(name): json.dumps(members, separators=(",", ":")).encode()}
