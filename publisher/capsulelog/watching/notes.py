"""What a watcher remembers between runs: how far it has read, and which capsules wait.

The notes only save work. They are committed after the append that they describe, and whatever is
read a second time is found to be logged already. So losing them, or a crash, costs only time,
except that files which were rotated by then are named and not read.
"""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import FileLock, Timeout

from capsuleverify.capsule.candidate import Candidate
from capsuleverify.inputs.pieces import Piece

from ..errors import CapsulelogError
from ..log.state import State, undamaged
from ..system.loop import wait

_SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS head (size, root);
CREATE TABLE IF NOT EXISTS finished (name PRIMARY KEY, version);
CREATE TABLE IF NOT EXISTS positions (
    start, name, offset, lines, checksum, last_length, last_checksum, PRIMARY KEY (start, name)
);
CREATE TABLE IF NOT EXISTS targets (name, target, PRIMARY KEY (name, target));
CREATE TABLE IF NOT EXISTS excluded (first_line PRIMARY KEY);
CREATE TABLE IF NOT EXISTS waiting (id, digest, parent, place, data, since, UNIQUE (id, digest));
CREATE INDEX IF NOT EXISTS children ON waiting (parent);
"""
_ORPHANS = """
SELECT id, parent, since FROM waiting AS child WHERE parent IS NOT NULL
AND NOT EXISTS (SELECT 1 FROM waiting WHERE id = child.parent AND parent IS NOT NULL)
"""
_STRAYS = """
SELECT DISTINCT id FROM waiting AS envelope
WHERE NOT EXISTS (SELECT 1 FROM waiting WHERE id = envelope.id AND digest = '')
"""


class Bookmark(NamedTuple):
    """How much of a file has been read. It fits any file that has the same bytes up to there."""

    start: bytes
    """A digest of the first line, by which a file is known again after it is renamed."""
    offset: int = 0
    lines: int = 0
    checksum: int = 0
    """Of all that precedes `offset`."""
    last_length: int = 0
    last_checksum: int = 0
    """Of the line that ends at `offset`, for a quick test."""


class Notes:
    """One watcher's notes. Changes count only once they are committed."""

    def __init__(self, task: Sequence[str]) -> None:
        """`task` is all that decides what becomes of an input. Another task has other notes."""
        name = sha256(ascii(list(task)).encode()).hexdigest()[:32]
        path = platformdirs.user_state_path("capsulelog") / "watching" / f"{name}.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)  # What waits is not public yet.
        self._lock = FileLock(path.with_suffix(".lock"))
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise CapsulelogError("another process is already watching these inputs") from None
        self.database = sqlite3.connect(path)
        try:
            self.database.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            self.close()
            raise CapsulelogError(f"{path}: {error}. It is only a cache, so delete it") from None

    def close(self) -> None:
        """Drop what was not committed, and let another watcher in."""
        self.database.close()
        self._lock.release()

    def keep_if_true_of(self, state: State) -> None:
        """Forget everything, unless the log still holds all that it did at the last commit."""
        for size, root in self.database.execute("SELECT * FROM head").fetchall():
            with undamaged(state.storage):
                if not size or (size <= state.tree.size and wait(state.tree.root_at(size)) == root):
                    return
        for table in ("finished", "positions", "waiting"):
            self.database.execute(f"DELETE FROM {table}")

    def commit(self, state: State | None = None) -> None:
        """All that was read is in the log at `state`, waits, or has been reported."""
        if state:
            self.database.execute(
                "REPLACE INTO head (rowid, size, root) VALUES (1,?,?)", state.head
            )
        self.database.commit()

    def is_finished(self, name: str, version: str) -> bool:
        """Whether this version of a file has nothing more to give."""
        query = "SELECT 1 FROM finished WHERE name = ? AND version = ?"
        return bool(self.database.execute(query, (os.fsencode(name), version)).fetchone())

    def finish(self, name: str, version: str) -> None:
        """Remember that this version of a file has been read to its end."""
        self.database.execute("REPLACE INTO finished VALUES (?, ?)", (os.fsencode(name), version))

    def bookmarks(self, name: str, start: bytes) -> list[Bookmark]:
        """A few of those in files that start so: this file's own first, then the furthest."""
        query = (
            "SELECT start, offset, lines, checksum, last_length, last_checksum FROM positions "
            "WHERE start = ? ORDER BY name = ? DESC, offset DESC LIMIT 4"
        )
        return [Bookmark(*row) for row in self.database.execute(query, (start, os.fsencode(name)))]

    def place(self, name: str, bookmark: Bookmark) -> None:
        """Move a file's bookmark."""
        row = bookmark.start, os.fsencode(name), *bookmark[1:]
        self.database.execute("REPLACE INTO positions VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def targets(self, name: Path) -> list[Path]:
        """Each file that a name has stood for: itself, and whatever it was a link to."""
        query = "SELECT target FROM targets WHERE name = ? ORDER BY rowid"
        rows = self.database.execute(query, (os.fsencode(name),))
        return [Path(os.fsdecode(target)) for (target,) in rows]

    def add_target(self, name: Path, target: Path) -> None:
        """Remember one more of its `targets`."""
        row = os.fsencode(name), os.fsencode(target)
        self.database.execute("INSERT OR IGNORE INTO targets VALUES (?, ?)", row)

    def exclude(self, first_line: bytes) -> None:
        """Remember, by a digest of its first line, a file that was rotated before we began."""
        self.database.execute("INSERT OR IGNORE INTO excluded VALUES (?)", (first_line,))

    def is_excluded(self, first_line: bytes) -> bool:
        """Whether `exclude` was told of this file, under whatever name."""
        query = "SELECT 1 FROM excluded WHERE first_line = ?"
        return bool(self.database.execute(query, (first_line,)).fetchone())


class WaitingRoom:
    """Capsules and envelopes that cannot be logged yet, kept until what they lack arrives.

    A row holds a capsule's text, under an empty digest, or one of its envelopes.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute

    def __bool__(self) -> bool:
        return bool(self._run("SELECT 1 FROM waiting LIMIT 1").fetchone())

    def keep_capsule(self, capsule: Candidate, *, for_parent: bool) -> bool:
        """Keep it until its parent arrives, or the log accepts it. False if it was here already."""
        assert capsule.capsule_id
        for envelope in capsule.envelopes:
            self.keep_envelope(capsule.capsule_id, capsule.where, envelope)
        parent = capsule.link.parent if for_parent and capsule.link else None
        new = self._add(capsule.capsule_id, "", capsule.where, capsule.text)
        update = "UPDATE waiting SET parent = ? WHERE id = ? AND digest = ''"
        self._run(update, (parent, capsule.capsule_id))
        return new

    def keep_envelope(self, capsule_id: str, where: str, envelope: bytes) -> None:
        """Keep it until its capsule can be logged."""
        self._add(capsule_id, sha256(envelope).hexdigest(), where, envelope)

    def _add(self, capsule_id: str, digest: str, where: str, data: bytes) -> bool:
        row = capsule_id, digest, where, data, time.time()
        insert = "INSERT OR IGNORE INTO waiting VALUES (?, ?, NULL, ?, ?, ?)"
        return bool(self._run(insert, row).rowcount)

    def discharge(self, capsule_id: str) -> None:
        """Stop keeping a capsule that is logged now, or never can be."""
        self._run("DELETE FROM waiting WHERE id = ?", (capsule_id,))

    def helped_by(self, ids: Iterable[str]) -> Iterator[Piece]:
        """All that is kept of these capsules and of their descendants, parents first."""
        seen = set(queue := list(ids))
        for capsule_id in queue:
            for (data,) in self._run("SELECT data FROM waiting WHERE id = ?", (capsule_id,)):
                yield Piece("waiting", 1, data)
            for (child,) in self._run("SELECT id FROM waiting WHERE parent = ?", (capsule_id,)):
                if child not in seen:
                    seen.add(child)
                    queue.append(child)

    def place_of(self, capsule_id: str | None) -> str:
        """Where a capsule that waits was first read."""
        query = "SELECT place FROM waiting WHERE id = ? AND digest = ''"
        return str(self._run(query, (capsule_id,)).fetchone()[0])

    def orphans(self) -> list[tuple[str, str, float]]:
        """Each capsule whose parent does not itself wait for one, with that parent and a time."""
        return self._run(_ORPHANS).fetchall()

    def unaccepted(self) -> list[str]:
        """The capsules that the log's rules have kept out, for their signers or their content."""
        query = "SELECT id FROM waiting WHERE digest = '' AND parent IS NULL ORDER BY rowid"
        return [capsule_id for (capsule_id,) in self._run(query)]

    def strays(self) -> list[str]:
        """The ids for which there are envelopes, but no capsule."""
        return [capsule_id for (capsule_id,) in self._run(_STRAYS)]
