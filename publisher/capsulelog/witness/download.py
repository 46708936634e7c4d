"""Fetching and verifying what is new in a log.

Each bundle goes to a staging folder once it is verified, so a run that is killed can resume. The
checkpoint under which that happened is kept there too, and the next one must be consistent with it.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from capsuleverify import tiles
from capsuleverify.bundle import Bundle, check_bundle
from capsuleverify.checkpoint import Checkpoint, parse_checkpoint
from capsuleverify.concurrency import ahead
from capsuleverify.cosignature import origin_hash
from capsuleverify.entry import Entry, Withheld
from capsuleverify.merkle import leaf_hash
from capsuleverify.note import VerifierKey
from capsuleverify.ports import Fetch, Progress
from capsuleverify.problems import Contradiction, Missing, Problem
from capsuleverify.records import parse_record, records_path, serialize_records
from capsuleverify.site import Site
from capsuleverify.text import counted
from capsuleverify.tiles import HEIGHT, WIDTH
from capsuleverify.view import View

from ..storage.directory import Directory
from ..writing.state import record_lines, undamaged

_PARALLEL = 6
_MAX_LISTED = 1000


def checkpoint_in(folder: Directory) -> Checkpoint | None:
    data = folder.read("checkpoint")
    with undamaged(folder):
        return None if data is None else parse_checkpoint(data)


class Download:
    def __init__(self, host: Fetch, top: Directory) -> None:
        self._host, self._top = host, top
        self.site = Site(self._fetch, self._fetch_held)
        self.copy = self.staging = top
        self.base = 0
        """How many entries the mirror had."""
        self.issuer = ""
        """The log's URL, if any new entry is a capsule's."""
        self._reuse = False
        self._last_records: dict[str, bytes] = {}

    def begin(self, key: VerifierKey) -> Checkpoint | None:
        """Choose the folders for a log whose key has just held, and return the checkpoint there."""
        self.copy = Directory(self._top.root / origin_hash(key.name))
        self.staging = Directory(self._top.root / ".staging" / origin_hash(key.name))
        held = checkpoint_in(self.copy)
        self.base = held.size if held else 0
        return held

    async def _fetch_held(self, path: str, limit: int) -> bytes:
        try:
            return await self.staging.fetch(path, limit)
        except Missing:
            return await self.copy.fetch(path, limit)

    async def _fetch(self, path: str, limit: int) -> bytes:
        """Our own files stand in for the host's only once the two histories are known to agree."""
        if self._reuse and path.startswith(("tile/", "records/")):
            with suppress(Missing):
                return await (self._fetch_held if path.startswith("tile/") else self.staging.fetch)(
                    path, limit
                )
        return await self._host(path, limit)

    async def run(self, view: View, progress: Progress) -> bool:
        """True if everything up to the host's checkpoint is verified and ready to install."""
        report, size = view.report, view.checkpoint.size
        if staged := checkpoint_in(self.staging):
            with report.checking("history"):
                await view.relate(staged)
                report.ran("history", report.checks["history"].note)
        if "history" in report.checks and report.checks["history"].status != "passed":
            return False
        if view.largest_known > size:
            report.ran("tiles", "there is nothing new")
            return False

        self._reuse = True
        report.facts |= {"new_capsules": [], "withheld": [], "flagged": []}
        if view.trust.producers:
            report.ran("producer")
        numbers = tiles.bundles_between(self.base, size)
        try:
            async for bundle in ahead(
                (check_bundle(self.site, n, view.key, view.verify) for n in numbers), _PARALLEL
            ):
                if not self._sound(bundle, view):
                    return False
                self.staging.replace({"checkpoint": str(view.checkpoint).encode()})
                self._stage(bundle)
                progress(
                    "Mirroring",
                    min(size, (bundle.number + 1) * WIDTH) - self.base,
                    size - self.base,
                )
            tree = await self.site.tree()
            for level, number, width in self._hash_tiles(size, range(1, 8)):
                hashes = (await tree.tile(level, number))[0]
                self.staging.replace({tiles.tile_path(level, number, width): b"".join(hashes)})
        except Problem as problem:
            report.problem("tiles", problem)
            return False
        report.ran("tiles", f"{counted(size - self.base, 'entry is', 'entries are')} new")
        if withheld := report.facts["withheld"]:
            report.warn(
                f"{counted(len(withheld), 'capsule is', 'capsules are')} withheld by the log."
            )
        return True

    def _sound(self, bundle: Bundle, view: View) -> bool:
        faults: list[tuple[int, str, Problem]] = [
            (at, "statement", e) for at, e in bundle.malformed
        ]
        for entry in bundle.entries:
            faults += [
                (entry.position, *p) for p in entry.problems if not isinstance(p[1], Withheld)
            ]
            if entry.position >= self.base and not faults:
                self._watch(entry, view)
        for position, name, problem in faults:
            view.report.problem(name, problem, f"entry {position:,}")
        return not faults

    def _watch(self, entry: Entry, view: View) -> None:
        """A stranger's signature is news for the witness, but no reason to stop witnessing."""
        self.issuer, accepted = entry.statement.issuer, view.trust.producers
        about: dict[str, Any] = {
            "capsule_id": entry.statement.capsule_id,
            "entry": entry.position,
            "signers": [key.hex() for key in entry.signers],
        }
        flagged = accepted and not (entry.signers and accepted.issuperset(entry.signers))
        for name, wanted in (
            ("new_capsules", True),
            ("withheld", entry.withheld),
            ("flagged", flagged),
        ):
            if wanted and len(view.report.facts[name]) < _MAX_LISTED:
                view.report.facts[name].append(about)
        if accepted and accepted.isdisjoint(entry.signers):
            signed = (
                f"signed only by {', '.join(about['signers'])}" if entry.signers else "unsigned"
            )
            stranger = Contradiction(f"{entry.statement.capsule_id} is {signed}")
            view.report.problem("producer", stranger, f"entry {entry.position:,}")

    def _stage(self, bundle: Bundle) -> None:
        number, width = bundle.number, len(bundle.raw)
        if bundle.entries:
            lines, path = record_lines(bundle), records_path(number)
            # What the mirror already holds stays, even if the log has since withheld it.
            held = json.loads(self.copy.read(path) or "[]")[: max(0, self.base - number * WIDTH)]
            lines[: len(held)] = [parse_record(v).line() if v else b"null" for v in held]
            if width == WIDTH:
                self.staging.replace({path: serialize_records(lines)})
            else:
                self._last_records = {path: serialize_records(lines)}
        self.staging.replace(
            {
                tiles.tile_path("entries", number, width): tiles.serialize_bundle(bundle.raw),
                tiles.tile_path(0, number, width): b"".join(map(leaf_hash, bundle.raw)),
            }
        )

    def _hash_tiles(self, size: int, levels: range) -> Iterator[tuple[int, int, int]]:
        for level in levels:
            for number in tiles.bundles_between(
                self.base >> HEIGHT * level, size >> HEIGHT * level
            ):
                yield level, number, tiles.tile_width(level, number, size)

    def tile_paths(self, size: int) -> Iterator[str]:
        for level, number, width in self._hash_tiles(size, range(8)):
            yield tiles.tile_path(level, number, width)
            if level == 0:
                yield tiles.tile_path("entries", number, width)

    def records(self, size: int) -> Iterator[tuple[str, bytes]]:
        for path in map(records_path, tiles.bundles_between(self.base, size)):
            if data := self._last_records.get(path) or self.staging.read(path):
                yield path, data
