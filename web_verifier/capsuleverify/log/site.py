"""A log's static files, read through the fetch port."""

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import NamedTuple

from .. import strictjson
from ..concurrency import Memo, start
from ..ports import Fetch
from ..problems import Malformed, Problem, Unproven
from ..strictjson import JsonObject
from ..text import decimal
from ..tlog.checkpoint import Checkpoint, origin_hash, parse_checkpoint
from ..tlog.history import Bridge, build_bridge
from ..tlog.note import MAX_NOTE_BYTES, VerifierKey
from ..tlog.policy import Party
from ..tlog.tiles import WIDTH
from ..tlog.tree import Tree
from .index import Index, Line
from .notice import takedown_path
from .records import MAX_RECORDS_BYTES, records_path, split_records
from .succession import successor_path

CATCHING_UP = (
    "A deployment or a cache can take some minutes, so try again; if the host never catches up, "
    "ask the log's operator why"
)
"""A host that is behind looks just like one that was cut back, and is far more common."""
MAX_SETTINGS_BYTES = 1024 * 1024
# A walk along a chain meets shards in random order. These serve a log of a million.
_CACHED_SHARDS = 2048
_CACHED_BYTES = 8 * 1024 * 1024
_PARENT = re.compile(rb'"parent_capsule_id":"([0-9a-f]{64})"')


class Registration(NamedTuple):
    """A statement with another service's receipt, as unchecked as the host that keeps it."""

    key: str
    """The fingerprint of the service key that it is filed under."""
    statement: bytes
    bridge: Bridge | None = None
    """What joins the checkpoint in it to the log's present one."""


async def fetch_checkpoint(fetch: Fetch, path: str = "checkpoint") -> Checkpoint:
    """Unverified. A file that is no checkpoint accuses nobody."""
    data = await fetch(path, MAX_NOTE_BYTES)
    try:
        return parse_checkpoint(data)
    except Malformed as error:
        raise Unproven(f"the file “{path}” is not a checkpoint: {error}") from None


def record_at(lines: list[bytes], position: int) -> bytes:
    """An entry's line, among those of its records file."""
    if position % WIDTH >= len(lines):
        path = records_path(position // WIDTH)
        raise Unproven(f"{path} is older than the checkpoint; try again in a few minutes")
    return lines[position % WIDTH]


class Site:
    """A `Source`. It reads the checkpoint once, and sees the log as of that moment."""

    absent = (
        "is not in the host's index yet. If it is new, it may still be on its way, so try again in "
        "a few minutes; only an audit can prove that it is absent"
    )

    predates_notices = False

    def __init__(self, fetch: Fetch, copy: Fetch | None = None, known: Tree | None = None) -> None:
        """`copy` is the reader's own copy of the log, whose tiles the host cannot take back.

        `known` is a tree that was read earlier. If the log has not moved, its tiles serve again.
        """
        self.fetch, self._copy, self._known = fetch, copy, known
        self.index = Index(fetch, _CACHED_SHARDS)
        self.records = Memo(self.read_records, _CACHED_BYTES, lambda lines: sum(map(len, lines)))
        self._head = Memo(self._open, 1)

    async def _open(self, _: None) -> tuple[Checkpoint, Tree]:
        checkpoint = await fetch_checkpoint(self.fetch)
        if self._known and (self._known.size, self._known.root) == checkpoint[1:3]:
            return checkpoint, self._known
        return checkpoint, Tree(self.fetch, checkpoint.size, checkpoint.root)

    async def read_records(self, bundle: int, limit: int = MAX_RECORDS_BYTES) -> list[bytes]:
        """The lines of a records file. `records` is the same, remembered."""
        path = records_path(bundle)
        return split_records(await self.fetch(path, limit), path)

    async def checkpoint(self) -> Checkpoint:
        return (await self._head(None))[0]

    async def tree(self) -> Tree:
        """The tree under the checkpoint, whose signature is the caller's to check."""
        return (await self._head(None))[1]

    async def settings(self) -> JsonObject:
        """`log.json`, which is only the host's word."""
        try:
            settings = strictjson.loads(await self.fetch("log.json", MAX_SETTINGS_BYTES))
        except Malformed:
            settings = None
        if not isinstance(settings, dict):
            raise Unproven("log.json is not a settings file")
        return settings

    async def own_vkey(self) -> str:
        return str((await self.settings()).get("vkey"))

    async def signed_by(self, key: VerifierKey) -> Checkpoint:
        return await fetch_checkpoint(self.fetch, successor_path(key))

    async def copy_at(self, witness: Party) -> Fetch:
        """The witness's own view of this log."""
        base = f"{(witness.url or '').rstrip('/')}/{origin_hash((await self.checkpoint()).origin)}"
        if not base.startswith(("https://", "http://")):
            raise Unproven("the policy gives it no web address")
        return lambda path, limit: self.fetch(f"{base}/{path}", limit)

    async def witnessed(self, witness: Party) -> list[Checkpoint]:
        return [await fetch_checkpoint(await self.copy_at(witness))] if witness.url else []

    async def bridge(self, other: Checkpoint, witness: Party | None) -> Bridge:
        tree = await self.tree()
        if other.size <= tree.size:
            return await build_bridge(tree, other.size)
        # The larger tree's tiles are needed. Tiles that do not fit it prove nothing either way.
        for fetch in filter(
            None, [self._copy, witness and await self.copy_at(witness), self.fetch]
        ):
            try:
                return await build_bridge(Tree(fetch, other.size, other.root), tree.size)
            except Problem:
                continue
        raise Unproven(
            f"the host is behind: it shows {tree.size:,} of the {other.size:,} entries that the "
            f"log has signed, so the two cannot be compared yet. {CATCHING_UP}"
        )

    async def registrations(
        self, entries: Sequence[int], keys: Container[str] | None = None
    ) -> list[Registration]:
        """Without `keys`, those of every service."""
        from .registration import fetch_registrations

        return await fetch_registrations(self, entries, keys)

    async def lookup(self, capsule_id: str) -> list[Line]:
        return await self.index.lines(capsule_id, (await self.tree()).size)

    async def anticipate(self, position: int, generations: int) -> None:
        """Start on the shards of the ancestors that the same records file seems to hold."""
        lines = await self.records(position // WIDTH)
        line, earlier = lines[position % WIDTH], reversed(lines[: position % WIDTH])
        for _ in range(generations):
            if parent := _PARENT.search(line):
                start(self.lookup(parent[1].decode()))
                own_id = b'"capsule_id":"%b"' % parent[1]
                line = next((other for other in earlier if own_id in other), b"")

    async def entry(self, position: int) -> bytes:
        self.records(position // WIDTH)
        return await self.bare_entry(position)

    async def bare_entry(self, position: int) -> bytes:
        return (await (await self.tree()).bundle(position // WIDTH))[position % WIDTH]

    async def takedown(self, capsule_id: str) -> int | None:
        with suppress(Problem):
            hint = await self.fetch(takedown_path(capsule_id), 32)
            return decimal(hint.decode(errors="replace").strip())
        return None

    async def record(self, position: int) -> bytes:
        return record_at(await self.records(position // WIDTH), position)

    async def inclusion_proof(self, position: int) -> list[bytes]:
        return await (await self.tree()).inclusion_proof(position)

    async def consistency_proof(self, size: int) -> list[bytes]:
        return await (await self.tree()).consistency_proof(size)
