"""A site as a writer finds it, checked against its own signed checkpoint."""

import time
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from capsuleverify.gather.site import Site, fetch_checkpoint
from capsuleverify.kernel.view import View
from capsuleverify.log.entry import Author, IndexRoot, Statement
from capsuleverify.log.notice import Notice
from capsuleverify.log.records import USUAL_RECORDS_BYTES, parse_record, records_path
from capsuleverify.log.succession import Succession, authenticate
from capsuleverify.ports import Progress
from capsuleverify.problems import Contradiction, Problem
from capsuleverify.scan.reading import CheckedEntries
from capsuleverify.scan.scanner import Scanner
from capsuleverify.tlog import tiles
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.merkle import Frontier, leaf_hash
from capsuleverify.tlog.note import VerifierKey
from capsuleverify.tlog.tiles import HEIGHT, WIDTH, tile_path
from capsuleverify.tlog.tree import Tree

from ..errors import CapsulelogError, Refused
from ..keys import SigningKey
from ..keys.signatures import verify_here
from ..site.index import Indexer
from ..site.settings import Settings, is_private, load_settings
from ..storage.base import Storage
from ..storage.locate import open_storage
from ..system.files import StrPath
from ..system.loop import each, wait


class TreeHead(NamedTuple):
    """A tree, named by its size and root."""

    size: int
    root: bytes


_last_sound: dict[tuple[VerifierKey, TreeHead, int, bytes], CheckedEntries] = {}


@dataclass
class State:
    """A site whose checkpoint bears its own key's signature."""

    storage: Storage
    settings: Settings
    site: Site
    checkpoint: Checkpoint
    tree: Tree
    scanner: Scanner

    @property
    def notices(self) -> View:
        """What the log has said of its keys and producers."""
        return self.scanner.view

    @property
    def key(self) -> VerifierKey:
        """The log key now. `log.json` names the one before until a handover is complete."""
        return self.notices.succession.key

    def author(self, key: SigningKey) -> Author:
        """The log as it signs its next entries with this key."""
        url, heads = self.settings.url, self.notices.heads
        return Author(url, int(time.time()), heads, key.public, key.sign, self.private)

    @property
    def private(self) -> bool:
        """Whether the log publishes no capsule's text, by what it has signed."""
        return is_private(self.notices)

    @property
    def index_root(self) -> IndexRoot | None:
        """The root of the index that the last entry names. None until an append in format 3."""
        return self.notices.last.index_root if self.notices.last else None

    @property
    def head(self) -> TreeHead:
        """The checkpoint's size and root."""
        return TreeHead(self.checkpoint.size, self.checkpoint.root)


@contextmanager
def undamaged(storage: Storage) -> Iterator[None]:
    """Turn a problem with our own files into a refusal that says how to repair them."""
    try:
        yield
    except Problem as problem:
        raise Refused(
            f"{storage} is damaged: {problem}. Restore its files from git history, a mirror or the "
            "live site, and confirm them with `capsulelog audit`"
        ) from None


def load_state(storage: Storage) -> State:
    """Read a site's settings and checkpoint, and refuse one that is damaged."""
    settings, site = load_settings(storage), Site(storage.fetch)
    with undamaged(storage):
        scanner = wait(Scanner.open(site, settings.key, verify_here))
        tree = wait(site.tree())
    private = is_private(scanner.view)
    if settings.private and not private:  # Whoever wrote that expects the texts to stay secret.
        raise Refused(
            f"{storage}/log.json says that the log is private, but it was signed as a public one, "
            "and cannot change. Start another with `capsulelog init --private`, or remove that line"
        )
    settings = replace(settings, private=private)
    return State(storage, settings, site, scanner.view.checkpoint, tree, scanner)


def require_same_privacy(entry: Statement | Notice | None, state: State) -> None:
    """Refuse a job's entry that was made for a log of the other kind, as by an earlier `init`."""
    if entry and entry.private != state.private:
        kind, other = ("private", "public") if state.private else ("public", "private")
        raise Refused(
            f"{state.storage} is a {kind} log, but its unfinished append is of a {other} one, so "
            "the site is a mix of two copies. Restore the latest copy of the whole site"
        )


def succession_of(storage: Storage, key: VerifierKey) -> Succession:
    """The log's keys, as its checkpoint alone shows them. Damage is for `load_state` to name."""
    with suppress(Problem):
        return wait(authenticate(wait(fetch_checkpoint(storage.fetch)), [key], verify_here))
    return Succession(key)


def sound_entries(state: State, start: int = 0, end: int | None = None) -> Iterator[CheckedEntries]:
    """The scan, for a writer: it refuses to go on past anything but a withheld text."""
    with undamaged(state.storage):
        for checked in each(state.scanner.bundles(start, end)):
            for _, problem, where in checked.defects():
                raise Contradiction(f"at {where}, {problem}" if where else str(problem))
            yield checked


def check_all(state: State, progress: Progress) -> None:
    """Refuse a damaged log."""
    for checked in sound_entries(state):
        progress("Checking the log", checked.end, state.checkpoint.size)
    check_index_follows(state)


def check_index_follows(state: State) -> None:
    """Refuse a site whose index a rebuild could not bring to the roots that the log has named."""
    with undamaged(state.storage):
        Indexer(state.storage).read(state.tree)


def sound_bundle(state: State, number: int) -> CheckedEntries:
    """One entry bundle of `sound_entries`.

    Appends ask for the last one again and again, so it is remembered while its bytes stay the same.
    """
    with undamaged(state.storage):
        wait(state.tree.bundle.get(number))
    records = state.storage.read(records_path(number), USUAL_RECORDS_BYTES) or b""
    identity = state.key, state.head, number, records
    if checked := _last_sound.get(identity):
        return checked
    [checked] = sound_entries(state, number * WIDTH, (number + 1) * WIDTH)
    _last_sound.clear()
    if len(records) < USUAL_RECORDS_BYTES:
        _last_sound[identity] = checked
    return checked


def record_lines(checked: CheckedEntries, withheld: Container[int] = ()) -> list[bytes]:
    """The records of sound entries. An entry that is no capsule has `null`."""
    lines = [b"null"] * len(checked.raw)
    for entry in checked.entries:
        assert entry.line
        line = entry.line
        if entry.position in withheld or (entry.statement.private and entry.outline):
            line = parse_record(line)._replace(capsule=None).line()
        lines[entry.position % WIDTH] = line
    return lines


def check_right_edge(state: State) -> None:
    """What an append builds on is what the checkpoint signed, and nothing lies beyond it."""
    with undamaged(state.storage):
        wait(state.tree.edge())
        if state.checkpoint.size:
            sound_bundle(state, (state.checkpoint.size - 1) // WIDTH)
        ahead = _holds_more(state)
    if ahead:
        raise Refused(
            f"{state.storage} holds tiles or receipts past its checkpoint, so the checkpoint was "
            "put back or the folder `journal` was lost. Restore the latest copy of the whole "
            "site; appending here would sign a second history"
        )


def _holds_more(state: State) -> bool:
    storage, (number, used) = state.storage, divmod(state.checkpoint.size, WIDTH)
    tile = tile_path(0, number)
    widths = (path.rpartition("/")[2] for path in storage.walk(f"{tile}.p"))
    if storage.read(tile, 1) or any(width.isdecimal() and int(width) > used for width in widths):
        return True
    has_records = storage.read(records_path(number), 1) is not None
    return has_records and len(wait(state.site.read_records(number))) > used


def own_settings(site: StrPath) -> Settings:
    """The settings of a site that can be added to, which a mirror cannot."""
    settings = load_settings(open_storage(site))
    if settings.mirror:
        raise CapsulelogError(f"{site} is a mirror; only `capsulelog mirror` adds to it")
    return settings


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
