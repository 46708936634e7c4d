"""Step 2 of a change: sign the entries, and put them aside until the job is committed.

A capsule's entry names no position in the tree. A notice names the tree that it follows, and the
last entry names the root of the index, but neither says anything unless a checkpoint covers it
there. So an entry that is never committed binds the log to nothing.

Entries are staged in parts of about `PART_BYTES`, each within one bundle. Finishing works on the
same parts, so it never holds more in memory than staging did.
"""

import hmac
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import cbor2

from capsuleverify.capsule.links import Link
from capsuleverify.log.entry import Author, IndexRoot, make_statement
from capsuleverify.log.notice import HANDOVER, RECOVERY, make_notice, parse_notice
from capsuleverify.log.succession import Succession
from capsuleverify.ports import Progress
from capsuleverify.problems import Unproven
from capsuleverify.text import b64
from capsuleverify.tlog.merkle import leaf_hash
from capsuleverify.tlog.tiles import WIDTH

from ..errors import Refused
from ..keys import SigningKey
from ..site.deriver import is_current
from ..site.index import IndexDraft, Indexer
from ..site.settings import FORMAT
from ..storage.base import Storage
from ..system.scratch import Spool, in_parts
from ..system.workers import Workers
from .journal import Append, stage_name, tag
from .plan import Addition, Admission, NewNotices, StaleIndex
from .state import Edge, State, check_right_edge, undamaged


class Staged(NamedTuple):
    """An addition with its signed entry. A staged file is a MAC, then a CBOR array of these."""

    statement: bytes
    capsule_id: str
    text: bytes | None
    envelopes: list[bytes]
    first: bool
    receipt: bytes | None = None
    """In a takeover, the one that the lost key had already written."""


Row = TypeVar("Row", Addition, Staged)
T = TypeVar("T")


class OlderFormat(Exception):
    """There is something to append, and the site must first be made ready for format 3."""


def stage(
    new: Admission | NewNotices,
    state: State,
    key: SigningKey,
    index: "NextIndex",
    workers: Workers,
    progress: Progress,
) -> Append | None:
    """The job that would log what is new, or None if nothing is.

    Raises `StaleIndex` or `OlderFormat` if the site has to be rebuilt first.
    """
    check_right_edge(state)
    older = state.settings.format < FORMAT
    if older and isinstance(new, NewNotices):
        raise OlderFormat
    if not is_current(state.storage, state.tree):
        raise StaleIndex
    if older and isinstance(new, Admission):
        if sum(1 for _ in new.additions(state)) and not new.blocked:
            raise OlderFormat
        return None

    (base, base_root), author = state.head, state.author(key)
    with undamaged(state.storage):
        frontier = Edge(state.tree).frontier()

    def job(folder: str) -> Append:
        root = frontier.root().hex()
        return Append(folder, base, base_root.hex(), frontier.size, root, author.time)

    if isinstance(new, NewNotices):
        entries = []
        for body, last in _marking_last(new.bodies):
            if last:
                author = author._replace(index_root=index.root_for(frontier.size))
            entry = make_notice(body, frontier.size, frontier.root(), author)
            frontier.append(leaf_hash(entry))
            entries.append(b64(entry))
            notice = parse_notice(entry)
            assert notice
            author = author._replace(heads=notice.heads_after)
        announced = replace(job(""), entries=entries, withhold=[*new.withhold])
        with undamaged(state.storage):
            succession_after(state, announced)  # Tried now, since a committed job has to finish.
        return announced.sealed(key)

    # The whole batch is judged before any of it reaches the site, even as a staged file.
    parts = (part for part in _parts_of(new.additions(state), base) if not new.blocked)
    with closing(Spool[tuple[int, bytes]]()) as files:
        for rows in _signed(parts, base, author, index, workers):
            files.append((frontier.size, cbor2.dumps(rows)))
            for row in rows:
                frontier.append(leaf_hash(row[0]))
            progress("Signing entries", frontier.size - base, None)
        if new.blocked or not files:
            return None
        return job(put_aside(state.storage, files, key)).sealed(key)


class NextIndex:
    """The index after an append, whose last entry names its root. Methods raise `StaleIndex`."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.draft: IndexDraft | None = None
        """What a new root was worked out from. Finishing can write it, and parse no entry again."""
        self._waiting: list[tuple[int, str, tuple[Link, ...]]] = []

    def add(self, start: int, part: list[Addition]) -> None:
        """Take the next new entries, which lie within one bundle."""
        self._waiting += [(at, new.capsule_id, new.links) for at, new in enumerate(part, start)]
        if not self._unchanged(start):
            self._caught_up()

    def root_for(self, position: int) -> IndexRoot:
        """For the last of the new entries."""
        try:
            return self._unchanged(position) or self._caught_up().roots.root_for(position)
        except Unproven:
            raise StaleIndex from None

    def _unchanged(self, position: int) -> IndexRoot | None:
        """The log's last root, if that still serves. Then nothing needs to be read."""
        named = self._state.index_root
        return named if named and named.size >= position - position % WIDTH else None

    def _caught_up(self) -> Indexer:
        state = self._state
        with undamaged(state.storage):
            try:
                if self.draft is None:
                    self.draft = IndexDraft(state.storage, state.index_root)
                    self.draft.read(state.tree)
                for new in self._waiting:
                    self.draft.add(*new)
            except Unproven:
                raise StaleIndex from None
        if self.draft.indexer.lost:  # A rebuild lists them, so that this root can be recomputed.
            raise StaleIndex
        self._waiting.clear()
        return self.draft.indexer

    def close(self) -> None:
        """Give back the disk."""
        if self.draft:
            self.draft.close()


def _marking_last(items: Iterable[T]) -> Iterator[tuple[T, bool]]:
    """Each item, with whether it is the last."""
    held: list[T] = []
    for item in items:
        if held:
            yield held.pop(), False
        held.append(item)
    if held:
        yield held.pop(), True


def put_aside(storage: Storage, files: Iterable[tuple[int, bytes]], key: SigningKey) -> str:
    """Store each part, given with its first position, in a new folder. Returns that folder."""
    folder = stage_name(storage)
    for start, data in files:
        # A crash leaves files that no job names, which the next change sweeps away.
        path = _path(folder, start)
        storage.replace({path: tag(key, path, data) + data}, pages=True)
    return folder


def succession_after(state: State, job: Append) -> Succession:
    """The log's keys once the job is done."""
    succession = state.notices.succession
    for notice in job.notices:
        if notice.kind in (RECOVERY, HANDOVER):
            succession = succession.then(notice)
    return succession


def _parts_of(rows: Iterable[Row], start: int) -> Iterator[list[Row]]:
    """The rows in parts, for an append whose first entry is at `start`."""

    def weigh(row: Row) -> int:
        return len(row.text or b"") + sum(map(len, row.envelopes))

    for _, bundle in groupby(enumerate(rows, start), lambda placed: placed[0] // WIDTH):
        yield from in_parts((row for _, row in bundle), weigh)


def _signed(
    parts: Iterable[list[Addition]], base: int, author: Author, index: NextIndex, workers: Workers
) -> Iterator[list[tuple[Any, ...]]]:
    """Each part as the fields of `Staged`. An entry holds no text, so a worker is sent none."""
    waiting: deque[list[Addition]] = deque()

    def jobs() -> Iterator[tuple[Any, ...]]:
        end = base
        for part, last in _marking_last(parts):
            waiting.append(part)
            index.add(end, part)
            end += len(part)
            capsules = [(new.capsule_id, new.envelopes, new.links) for new in part]
            yield capsules, author, index.root_for(end - 1) if last else None

    for statements in workers.map(_register, jobs()):
        yield [
            (entry, new.capsule_id, new.text, new.envelopes, new.first)
            for entry, new in zip(statements, waiting.popleft(), strict=True)
        ]


def _register(
    capsules: list[tuple[str, list[bytes], tuple[Link, ...]]],
    author: Author,
    index_root: IndexRoot | None,
) -> list[bytes]:
    """The last of these entries names `index_root`, if there is one."""
    *earlier, last = capsules
    statements = [make_statement(*one, author) for one in earlier]
    return [*statements, make_statement(*last, author._replace(index_root=index_root))]


def _path(folder: str, start: int) -> str:
    return f"{folder}/from-{start}"


def staged_parts(storage: Storage, job: Append, key: SigningKey | None) -> Iterator[list[Staged]]:
    """The staged entries of a committed job, in order. Refuses a file that the key did not stage.

    With no key, only their form is checked, and the caller must check what they say.
    """
    position = job.base
    while position < job.staged_end:
        rows = _read(storage, job, position, key)
        yield from _parts_of(rows, position)
        position += len(rows)


def _read(storage: Storage, job: Append, position: int, key: SigningKey | None) -> list[Staged]:
    # Release 0.1.0 staged whole bundles, under their numbers. It would take a part of that name
    # for a bundle, and sign receipts for the wrong positions, so parts have names that it misses.
    paths = _path(job.stage, position), f"{job.stage}/{position // WIDTH}"
    for path in paths:
        staged = storage.read(path) or b""
        mac, staged = staged[:32], staged[32:]
        if key and hmac.compare_digest(mac, tag(key, path, staged)):
            return [Staged(*row) for row in cbor2.loads(staged)]
        if key is None and (rows := _well_formed(staged)):
            return rows
    raise Refused(
        f"{storage}/{paths[0]} belongs to a committed append, and is missing or damaged. Restore "
        f"the folder {job.stage} from a copy of the site"
    )


def _well_formed(staged: bytes) -> list[Staged]:
    """The rows of a file that anyone may have written, or none."""
    try:
        rows = [Staged(*row) for row in cbor2.loads(staged)]
        sound = all(
            all(type(data) is bytes for data in (row.statement, row.text or b"", *row.envelopes))
            and b"\n" not in (row.text or b"")
            for row in rows
        )
    except (cbor2.CBORError, ValueError, TypeError, RecursionError):
        return []
    return rows if sound else []
