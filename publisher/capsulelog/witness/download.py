"""Fetching and verifying what is new in a log.

Each bundle goes to a staging folder once it is verified, so a run that is killed can resume. The
checkpoint under which that happened is kept there too, and the next one must be consistent with it.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from capsuleverify.gather.site import Site
from capsuleverify.log.records import records_path, serialize_records, split_records
from capsuleverify.ports import Fetch, Progress
from capsuleverify.problems import Missing
from capsuleverify.scan.index import RootCheck
from capsuleverify.scan.judging import Scan
from capsuleverify.scan.monitor import Monitor
from capsuleverify.scan.reading import CheckedEntries
from capsuleverify.text import counted
from capsuleverify.tlog import tiles
from capsuleverify.tlog.merkle import leaf_hash
from capsuleverify.tlog.tiles import HEIGHT, WIDTH

from ..log.state import undamaged
from ..reader.pool import Source, on_pool
from ..storage.directory import Directory
from ..system.workers import Workers
from .copy import MirrorFolders, Texts

_LEVELS = 8


class _Held(NamedTuple):
    """The files that a mirror has already."""

    staging: Directory
    shown: Directory

    async def fetch(self, path: str, limit: int) -> bytes:
        with suppress(Missing):
            return await self.staging.fetch(path, limit)
        return await self.shown.fetch(path, limit)

    async def fetch_before(self, host: Fetch, path: str, limit: int) -> bytes:
        with suppress(Missing):
            if path.startswith("tile/"):
                return await self.fetch(path, limit)
            if path.startswith("records/"):
                return await self.staging.fetch(path, limit)
        return await host(path, limit)


def _open_in_worker(source: Source, staging: Path, shown: Path) -> Fetch:
    return partial(_Held(Directory(staging), Directory(shown)).fetch_before, source.open())


class Supply:
    """A log's files, from its host or from what the mirror has already."""

    def __init__(self, host: Fetch, source: Source) -> None:
        """`source` is how a worker reaches the same host."""
        self.host, self._source = host, source
        self.site = Site(self._fetch, self._fetch_held)
        self.copy: MirrorFolders | None = None
        self._agreed = False

    def agree(self, workers: Workers) -> None:
        """Our files stand in for the host's only once the two histories are known to agree."""
        self._agreed, (staging, shown) = True, self._held
        opener = partial(_open_in_worker, self._source, staging.root, shown.root)
        self.site.executor = on_pool(workers, opener)

    @property
    def _held(self) -> _Held:
        assert self.copy
        return _Held(self.copy.staging, self.copy.shown)

    async def _fetch_held(self, path: str, limit: int) -> bytes:
        return await self._held.fetch(path, limit)

    async def _fetch(self, path: str, limit: int) -> bytes:
        if self._agreed:
            return await self._held.fetch_before(self.host, path, limit)
        return await self.host(path, limit)


class Download:
    """One run's new entries, from the host to the staging folder."""

    def __init__(self, scan: Scan, copy: MirrorFolders, texts: Texts) -> None:
        self._scan, self._copy, self.texts = scan, copy, texts
        self._base, self._size = copy.size, scan.view.checkpoint.size
        self._last_records: dict[str, bytes] = {}
        self.monitor = Monitor(scan)
        self.has_format_3 = False
        """Whether a new entry names its links, or a root of the index."""
        self.issuer = ""
        """The log's URL, if any entry that was read is a capsule's or a notice."""

    async def run(self, progress: Progress) -> bool:
        """True if everything up to the host's checkpoint is verified and ready to install."""
        scan, staging, new = self._scan, self._copy.staging, self._size - self._base
        with scan.checks.checking("tiles"):
            if not await self.texts.look_again(scan):
                return False
            async for checked in scan.bundles(self._base):
                for defect in (defects := list(checked.defects())):
                    scan.checks.problem(*defect)
                if defects:
                    for entry in checked.entries:
                        await RootCheck(scan).check_links(entry)
                    return False
                staging.replace({"checkpoint": str(scan.view.checkpoint).encode()})
                await self._tell_monitor(checked)
                self._stage(checked)
                progress("Mirroring", checked.end - self._base, new)
            tree = await scan.site.tree()
            for level, number, path in self._hash_tiles(range(1, _LEVELS)):
                staging.replace({path: b"".join((await tree.tile(level, number))[0])})
            scan.checks.ran("tiles", f"{counted(new, 'entry is', 'entries are')} new")
            return True
        return False

    async def _tell_monitor(self, checked: CheckedEntries) -> None:
        for entry in checked.entries:
            self.issuer = entry.statement.issuer
            if entry.position >= self._base:
                self.has_format_3 |= entry.statement.links is not None
                self.monitor.take(entry)
        for notice in checked.notices:
            self.issuer = notice.issuer
            if notice.position >= self._base:
                self.has_format_3 |= bool(notice.index_root)
                await self.monitor.take_notice(notice)

    def _stage(self, checked: CheckedEntries) -> None:
        number, width, staging = checked.number, len(checked.raw), self._copy.staging
        if checked.entries or checked.notices:
            # What the mirror already holds stays, even if the log has since withheld it.
            held = self._held_lines(number)
            records = serialize_records(held + self.texts.lines_of(checked)[len(held) :])
            if width == WIDTH:
                staging.replace({records_path(number): records})
            else:  # It would be too short for a later run, so it is not staged.
                self._last_records = {records_path(number): records}
        staging.replace(
            {
                tiles.tile_path("entries", number, width): tiles.serialize_bundle(checked.raw),
                tiles.tile_path(0, number, width): b"".join(map(leaf_hash, checked.raw)),
            }
        )

    def _held_lines(self, number: int) -> list[bytes]:
        path, count = records_path(number), self._base - number * WIDTH
        data = self._copy.shown.read(path) if count > 0 else None
        with undamaged(self._copy.shown):
            return split_records(data, path)[:count] if data else []

    def _hash_tiles(self, levels: range) -> Iterator[tuple[int, int, str]]:
        for level in levels:
            shift = HEIGHT * level
            for number in tiles.bundles_between(self._base >> shift, self._size >> shift):
                width = tiles.tile_width(level, number, self._size)
                yield level, number, tiles.tile_path(level, number, width)

    def tile_paths(self) -> Iterator[str]:
        """The staged tiles and bundles that the mirror lacks."""
        for level, number, path in self._hash_tiles(range(_LEVELS)):
            yield path
            if level == 0:
                yield tiles.tile_path("entries", number, tiles.tile_width(0, number, self._size))

    async def fetch_records(self, path: str, limit: int) -> bytes:
        """A records file as the mirror will hold it."""
        staged = self._last_records.get(path) or self._copy.staging.read(path)
        return staged or await self._copy.shown.fetch(path, limit)

    def records(self) -> Iterator[tuple[str, bytes]]:
        """The verified records files that the mirror lacks, by path."""
        for path in map(records_path, tiles.bundles_between(self._base, self._size)):
            if data := self._last_records.get(path) or self._copy.staging.read(path):
                yield path, data
