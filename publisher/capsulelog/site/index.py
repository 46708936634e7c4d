"""The index's root and its files, from the entries. `capsuleverify.log.index` describes both.

No file of the index is believed. Work goes on from the root that an entry names, which each file
must fit, or else starts from the first entry.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from tempfile import SpooledTemporaryFile
from typing import IO

from capsuleverify.capsule.links import Link
from capsuleverify.log.entry import IndexRoot, Statement, parse_statement
from capsuleverify.log.index import (
    DIGITS,
    EMPTY_INDEX,
    OLD_LINKS_PATH,
    IndexTree,
    OldLinks,
    divide,
    hashes_path,
    shard_path,
)
from capsuleverify.log.notice import Notice, parse_notice
from capsuleverify.log.repeats import REPEATS_PATH
from capsuleverify.problems import Contradiction, Problem, Unproven
from capsuleverify.scan.index import Roots
from capsuleverify.tlog.tiles import WIDTH, bundles_between
from capsuleverify.tlog.tree import Tree

from ..storage.base import Fence, Storage
from ..system.loop import wait
from ..system.scratch import PART_BYTES
from .layout import remove_all_but
from .old_links import TextLinks, keep_old_links, load_old_links


def entries_between(tree: Tree, start: int, end: int) -> Iterator[tuple[int, Statement | Notice]]:
    """Those that are understood, with their positions."""
    for number in bundles_between(start, end):
        for position, data in enumerate(wait(tree.bundle.get(number)), number * WIDTH):
            if start <= position < end and (entry := parse_statement(data) or parse_notice(data)):
                yield position, entry


def root_under(tree: Tree, size: int) -> IndexRoot | None:
    """The root that the last of the first `size` entries names. None before format 3."""
    for _, entry in entries_between(tree, max(0, size - 1), size):
        return entry.index_root
    return None


class Indexer:
    """Give it the entries from `start` on, in order. Its methods raise `Problem`."""

    def __init__(self, storage: Storage, start: IndexRoot | None = None) -> None:
        """With no root to go on from, it starts at the first entry, and reads no shard."""
        start = start or EMPTY_INDEX
        self.start, self.roots = start.size, Roots(IndexTree(start, storage.read), start)
        self._storage, self._texts = storage, TextLinks(storage.fetch)
        self._kept: OldLinks | None = None
        self.lost: OldLinks = {}
        """The entries whose links neither a text nor the site's list gives."""

    def take(self, position: int, entry: Statement | Notice) -> list[str]:
        """Check the root that the entry names, if any, and add its lines. Returns those."""
        if entry.index_root:
            self._check(position, entry.index_root)
        if isinstance(entry, Notice):
            return []
        if entry.links is not None:
            return self.roots.add(position, entry.capsule_id, entry.links)
        if self._kept is None:
            self._kept = load_old_links(self._storage)
        in_text = self._texts.of(position, entry)
        if in_text is None and position not in self._kept:
            self._kept[position] = self.lost[position] = None
        return self.roots.add_old(position, entry.capsule_id, in_text, self._kept)

    def _check(self, position: int, named: IndexRoot) -> None:
        try:
            self.roots.check(position, named)
        except Problem as problem:
            if self.lost:
                entry = f"entry {min(self.lost):,}, whose text is withheld"
                raise Contradiction(f"{OLD_LINKS_PATH} lacks the links of {entry}") from None
            raise type(problem)(f"at entry {position:,}, {problem}", problem.code) from None

    def read(self, tree: Tree) -> None:
        """Take all that a tree holds from `start` on."""
        for position, entry in entries_between(tree, self.start, tree.size):
            self.take(position, entry)


class IndexDraft:
    """The index's files as more entries will leave them. Its methods raise `Problem`."""

    def __init__(self, storage: Storage, root: IndexRoot | None, start: int | None = None) -> None:
        """It goes on from `root`, or else starts afresh. The lines before `start` are stored."""
        self.indexer, self._storage, self._afresh = Indexer(storage, root), storage, root is None
        self._start = self.indexer.start if start is None else start
        self._lines = _NewLines()

    def read(self, tree: Tree) -> None:
        """Take all that a tree holds from `start` on."""
        for position, entry in entries_between(tree, self._start, tree.size):
            self._lines.add(self.indexer.take(position, entry))

    def add(self, position: int, capsule_id: str, links: Sequence[Link]) -> None:
        """Take the next entry, which is yet to be signed."""
        self._lines.add(self.indexer.roots.add(position, capsule_id, links))

    def write(self, fence: Fence) -> None:
        """It can be repeated after a crash."""
        storage, changed = self._storage, self.indexer.roots.tree.hashes
        shards = self._lines.write(storage, self._start, fence, afresh=self._afresh)
        files = {hashes_path(prefix): hashes.serialize() for prefix, hashes in changed.items()}
        storage.replace(files, fence)
        if self._afresh:
            remove_all_but(storage, "index", {*shards, *files, REPEATS_PATH}, fence)

    def close(self) -> None:
        """Give back the disk."""
        self._lines.close()


def write_index(storage: Storage, tree: Tree, base: int, fence: Fence, *, upgraded: bool) -> None:
    """Bring the files from the first `base` entries to the whole tree. Raises a `Problem`.

    It can be repeated after a crash. If the site is `upgraded`, links that are lost are listed as
    that, so that a text which comes back changes no root.
    """
    if base == tree.size > 0:
        return
    if 0 < base < tree.size:
        with suppress(Unproven):  # A file is damaged, so all are written afresh.
            if _write_from(storage, tree, base, fence):
                return
    with closing(IndexDraft(storage, None)) as draft:
        draft.read(tree)
        if upgraded:
            keep_old_links(storage, draft.indexer.lost, fence)
        draft.write(fence)


def _write_from(storage: Storage, tree: Tree, base: int, fence: Fence) -> bool:
    """False if the log's first root is among the new entries, since that covers all before it."""
    old, new = root_under(tree, base), root_under(tree, tree.size)
    if not old and (
        new or any(one.index_root for _, one in entries_between(tree, base, tree.size))
    ):
        return False
    # Once a new root covers the lines that the old one did not, they too come from the entries.
    start = old.size if old and old != new else base
    with closing(IndexDraft(storage, old or EMPTY_INDEX, start)) as draft:
        draft.read(tree)
        draft.write(fence)
    return True


class _NewLines:
    """Lines wait in nameless files, one for each first digit, so few are in memory at once."""

    def __init__(self) -> None:
        self._spools: dict[str, IO[str]] = {}

    def add(self, lines: Iterable[str]) -> None:
        for line in lines:
            if line[0] not in self._spools:
                self._spools[line[0]] = SpooledTemporaryFile(PART_BYTES // 16, "w+")  # noqa: SIM115
            self._spools[line[0]].write(line)

    def write(self, storage: Storage, base: int, fence: Fence, *, afresh: bool) -> set[str]:
        """The lines are for entries from `base` on. Returns the shards that took some."""
        # Every top shard exists, so that a lost one is not taken for an empty one.
        unused = sorted(set(DIGITS) - self._spools.keys()) if afresh else []
        storage.replace(empty := {shard_path(digit): b"" for digit in unused}, fence, pages=True)
        written = set(empty)
        for digit, spool in self._spools.items():
            spool.seek(0)
            files = dict(_extend(storage, digit, spool.readlines(), base))
            storage.replace(files, fence, pages=afresh)
            written.update(files)
        return written

    def close(self) -> None:
        for spool in self._spools.values():
            spool.close()


def _extend(
    storage: Storage, prefix: str, lines: list[str], base: int
) -> Iterator[tuple[str, bytes]]:
    stored = (storage.read(shard_path(prefix)) if base else None) or b""
    kept = stored.decode("ascii", "replace").splitlines(keepends=True)
    while kept and not _precedes(kept[-1], base):  # An earlier try at this job added these.
        kept.pop()
    taken, passed = divide(prefix, len(kept), lines)
    if taken:
        yield shard_path(prefix), "".join(kept + taken).encode()
    deeper = defaultdict(list)
    for line in passed:
        deeper[line[: len(prefix) + 1]].append(line)
    for longer, rest in deeper.items():
        yield from _extend(storage, longer, rest, base)


def _precedes(line: str, base: int) -> bool:
    entry = line[65:].partition(" ")[0].strip()
    return entry.isdigit() and int(entry) < base
