"""Step 2 of a change: sign the entries, and put them aside until the job is committed.

A capsule's entry names no position and no root. A notice names the tree that it follows, and says
nothing unless a checkpoint covers it there. So an entry that is never committed binds the log to
nothing.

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

from capsuleverify.log.entry import Heads, make_statement
from capsuleverify.log.notice import HANDOVER, RECOVERY, make_notice, parse_notice
from capsuleverify.log.succession import Succession
from capsuleverify.ports import Progress
from capsuleverify.text import b64
from capsuleverify.tlog.merkle import leaf_hash
from capsuleverify.tlog.tiles import WIDTH

from ..errors import Refused
from ..keys import SigningKey
from ..site.deriver import is_current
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


def stage(
    new: Admission | NewNotices, state: State, key: SigningKey, workers: Workers, progress: Progress
) -> Append | None:
    """The job that would log what is new, or None if nothing is. Raises `StaleIndex`."""
    check_right_edge(state)
    if not is_current(state.storage, state.tree):
        raise StaleIndex
    (base, base_root), author = state.head, state.author(key)
    with undamaged(state.storage):
        frontier = Edge(state.tree).frontier()

    def job(folder: str) -> Append:
        root = frontier.root().hex()
        return Append(folder, base, base_root.hex(), frontier.size, root, author.time)

    if isinstance(new, NewNotices):
        entries = []
        for body in new.bodies:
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
        for rows in _signed(parts, state, author.time, key, workers):
            files.append((frontier.size, cbor2.dumps(rows)))
            for row in rows:
                frontier.append(leaf_hash(row[0]))
            progress("Signing entries", frontier.size - base, None)
        if new.blocked or not files:
            return None
        return job(put_aside(state.storage, files, key)).sealed(key)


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
    parts: Iterable[list[Addition]], state: State, now: int, key: SigningKey, workers: Workers
) -> Iterator[list[tuple[Any, ...]]]:
    """Each part as the fields of `Staged`. An entry holds no text, so a worker is sent none."""
    waiting: deque[list[Addition]] = deque()

    def jobs() -> Iterator[tuple[Any, ...]]:
        for part in parts:
            waiting.append(part)
            capsules = [(new.capsule_id, new.envelopes) for new in part]
            yield capsules, state.settings.url, now, key, state.notices.heads

    for statements in workers.map(_register, jobs()):
        yield [(entry, *new) for entry, new in zip(statements, waiting.popleft(), strict=True)]


def _register(
    capsules: list[tuple[str, list[bytes]]], url: str, now: int, key: SigningKey, heads: Heads
) -> list[bytes]:
    return [make_statement(*one, url, now, key.public, key.sign, heads) for one in capsules]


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
