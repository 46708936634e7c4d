"""A log's static files, read through the fetch port. Each is fetched once, and none is believed."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

from .. import strictjson
from ..concurrency import Memo
from ..kernel.view import CATCHING_UP
from ..log import index
from ..log.index import (
    MAX_DEPTH,
    MAX_SHARD_BYTES,
    Line,
    is_closed,
    lines_in,
    parse_shard,
    shard_path,
)
from ..log.notice import MAX_AMENDMENTS, parse_notice, takedown_path
from ..log.records import MAX_RECORDS_BYTES, record_at, records_path, split_records
from ..log.repeats import MAX_REPEATS_BYTES, REPEATS_PATH, UNKNOWN, Repeats, parse_repeats
from ..ports import Executor, Fetch, Task
from ..problems import Malformed, Missing, Problem, Unproven
from ..strictjson import JsonObject
from ..text import decimal, unb64
from ..tlog.checkpoint import Checkpoint, origin_hash, parse_checkpoint
from ..tlog.history import Bridge, build_bridge
from ..tlog.note import MAX_NOTE_BYTES
from ..tlog.policy import Party
from ..tlog.tiles import WIDTH
from ..tlog.tree import Tree

MAX_SETTINGS_BYTES = 1024 * 1024
_MAX_AMENDMENTS_BYTES = 24 * 1024 * 1024
_FULL_SHARD_BYTES = 76 * index.SHARD_LINES
# A walk along a chain meets shards in random order. These serve a log of a million.
_CACHED_SHARDS = 2048
_CACHED_BYTES = 8 * 1024 * 1024


async def fetch_checkpoint(fetch: Fetch, path: str = "checkpoint") -> Checkpoint:
    """Unverified. A file that is no checkpoint accuses nobody."""
    data = await fetch(path, MAX_NOTE_BYTES)
    try:
        return parse_checkpoint(data)
    except Malformed as error:
        raise Unproven(f"the file “{path}” is not a checkpoint: {error}", "unreadable") from None


class Shard(NamedTuple):
    """A shard's text. Once it is `full`, later lines are one digit further down."""

    text: str
    full: bool
    present: bool = True


class Index:
    """A site's index, read a shard at a time."""

    def __init__(self, fetch: Fetch, cached: int = 320) -> None:
        """It keeps as many bytes as `cached` full shards have."""
        self._fetch = fetch
        self.shard = Memo(self._load, cached * _FULL_SHARD_BYTES, lambda shard: len(shard.text))
        self.hashes = Memo(self._load_hashes, cached)

    async def _load(self, prefix: str) -> Shard:
        try:
            text = parse_shard(await self._fetch(shard_path(prefix), MAX_SHARD_BYTES), prefix)
        except Missing:
            return Shard("", full=False, present=False)
        return Shard(text, is_closed(prefix, text.count("\n")))

    async def _load_hashes(self, prefix: str) -> index.Hashes:
        data = await self._fetch(index.hashes_path(prefix), index.MAX_HASHES_BYTES)
        return index.parse_hashes(data, prefix)

    async def _shards(self, capsule_id: str) -> AsyncIterator[str]:
        for depth in range(1, min(MAX_DEPTH, len(capsule_id)) + 1):
            shard = await self.shard(capsule_id[:depth])
            yield shard.text
            if not shard.full:
                return

    async def lines(self, capsule_id: str, size: int) -> list[Line]:
        """What the index says, within the first `size` entries, about an id or a start of one."""
        found = {
            line async for text in self._shards(capsule_id) for line in lines_in(text, capsule_id)
        }
        return sorted(line for line in found if line.entry < size)


class Site:
    """It reads the checkpoint once, and sees the log as of that moment."""

    def __init__(
        self,
        fetch: Fetch,
        copy: Fetch | None = None,
        known: Tree | None = None,
        *,
        as_of: Checkpoint | None = None,
        executor: Executor[Task] | None = None,
    ) -> None:
        """`copy` is the reader's own copy of the log, whose tiles the host cannot take back.

        `known` is a tree that was read earlier. If the log has not moved, its tiles serve again.
        `as_of` is a checkpoint that was read already. `executor` scans the same log elsewhere.
        """
        self._as_of, self.executor = as_of, executor
        self.fetch, self._copy, self._known = fetch, copy, known
        self.index = Index(fetch, _CACHED_SHARDS)
        self.records = Memo(self.read_records, _CACHED_BYTES, lambda lines: sum(map(len, lines)))
        self._head = Memo(self._open, 1)
        self.amendments = Memo(self._read_amendments, 2)
        """By the path of their file, the entries that it offers, by their positions."""
        self._old_links = Memo(self._read_old_links, 1)
        self._repeats = Memo(self._read_repeats, 1)

    async def _open(self, _: None) -> tuple[Checkpoint, Tree]:
        checkpoint = self._as_of or await fetch_checkpoint(self.fetch)
        if self._known and (self._known.size, self._known.root) == checkpoint[1:3]:
            return checkpoint, self._known
        return checkpoint, Tree(self.fetch, checkpoint.size, checkpoint.root)

    async def checkpoint(self) -> Checkpoint:
        """The same one at every call, with its signature still to be checked."""
        return (await self._head(None))[0]

    async def tree(self) -> Tree:
        """The tree under that checkpoint."""
        return (await self._head(None))[1]

    async def settings(self) -> JsonObject:
        """`log.json`, which is only the host's word."""
        try:
            settings = strictjson.loads(await self.fetch("log.json", MAX_SETTINGS_BYTES))
        except Malformed:
            settings = None
        if not isinstance(settings, dict):
            raise Unproven("log.json is not a settings file", "unreadable")
        return settings

    async def entry(self, position: int) -> bytes:
        """An entry's bytes, from its bundle."""
        return (await (await self.tree()).bundle(position // WIDTH))[position % WIDTH]

    async def read_records(self, bundle: int, limit: int = MAX_RECORDS_BYTES) -> list[bytes]:
        """The lines of a records file. `records` is the same, remembered."""
        path = records_path(bundle)
        return split_records(await self.fetch(path, limit), path)

    async def record(self, position: int) -> bytes:
        """An entry's record, as one line of JSON."""
        return record_at(await self.records(position // WIDTH), position)

    async def lookup(self, capsule_id: str) -> list[Line]:
        """What the index says of an id, or of the start of one."""
        return await self.index.lines(capsule_id, (await self.tree()).size)

    async def repeats(self) -> Repeats:
        """The capsules that are said to have more than one entry."""
        return await self._repeats(None)

    async def _read_repeats(self, _: None) -> Repeats:
        with suppress(Problem):
            return parse_repeats(await self.fetch(REPEATS_PATH, MAX_REPEATS_BYTES))
        return UNKNOWN

    async def takedown(self, capsule_id: str) -> int | None:
        """Where the capsule's takedown notice is said to be."""
        with suppress(Problem):
            hint = await self.fetch(takedown_path(capsule_id), 32)
            return decimal(hint.decode(errors="replace").strip())
        return None

    async def _read_amendments(self, path: str) -> dict[int, bytes]:
        with suppress(Problem, TypeError, KeyError):
            offered = strictjson.loads(await self.fetch(path, _MAX_AMENDMENTS_BYTES))
            notices = (parse_notice(unb64(text)) for text in offered[:MAX_AMENDMENTS])
            return {notice.position: notice.data for notice in notices if notice}
        return {}

    async def old_links(self) -> index.OldLinks:
        """The links of withheld entries from before format 3, as the host gives them."""
        return await self._old_links(None)

    async def _read_old_links(self, _: None) -> index.OldLinks:
        with suppress(Missing):
            data = await self.fetch(index.OLD_LINKS_PATH, index.MAX_OLD_LINKS_BYTES)
            return index.parse_old_links(data)
        return {}

    async def copy_at(self, witness: Party) -> Fetch:
        """The witness's own copy of this log."""
        base = f"{(witness.url or '').rstrip('/')}/{origin_hash((await self.checkpoint()).origin)}"
        if not base.startswith(("https://", "http://")):
            raise Unproven("the policy gives it no web address", "unreachable")
        return lambda path, limit: self.fetch(f"{base}/{path}", limit)

    async def bridge(self, other: Checkpoint, witness: Party | None = None) -> Bridge:
        """What joins another checkpoint to this site's."""
        tree = await self.tree()
        if other.size <= tree.size:
            return await build_bridge(tree, other.size)
        # The larger tree's tiles are needed. Tiles that do not fit it prove nothing either way.
        copies = [self._copy, witness and await self.copy_at(witness), self.fetch]
        for fetch in filter(None, copies):
            with suppress(Problem):
                return await build_bridge(Tree(fetch, other.size, other.root), tree.size)
        raise Unproven(
            f"the host is behind: it shows {tree.size:,} of the {other.size:,} entries that the "
            f"log has signed, so the two cannot be compared yet. {CATCHING_UP}",
            "host_behind",
        )
