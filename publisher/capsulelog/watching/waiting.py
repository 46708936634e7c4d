"""Capsules and envelopes that cannot be logged yet, kept until what they lack arrives."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from hashlib import sha256

from capsuleverify.capsule.candidate import Candidate
from capsuleverify.inputs.pieces import Piece

_ORPHANS = """
SELECT id, parent, since FROM waiting AS child WHERE parent IS NOT NULL
AND NOT EXISTS (SELECT 1 FROM waiting WHERE id = child.parent AND parent IS NOT NULL)
"""
_STRAYS = """
SELECT DISTINCT id FROM waiting AS envelope
WHERE NOT EXISTS (SELECT 1 FROM waiting WHERE id = envelope.id AND digest = '')
"""


class WaitingRoom:
    """A row holds a capsule's text, under an empty digest, or one of its envelopes."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute

    def __bool__(self) -> bool:
        return bool(self._run("SELECT 1 FROM waiting LIMIT 1").fetchone())

    def keep_capsule(self, capsule: Candidate, *, for_parent: bool) -> bool:
        """Keep it until its parent arrives, or else an envelope. False if it was here already."""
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
        """It is logged, or never can be."""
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
        """The capsules that wait for a signer whom the log accepts."""
        query = "SELECT id FROM waiting WHERE digest = '' AND parent IS NULL ORDER BY rowid"
        return [capsule_id for (capsule_id,) in self._run(query)]

    def strays(self) -> list[str]:
        """The ids for which there are envelopes, but no capsule."""
        return [capsule_id for (capsule_id,) in self._run(_STRAYS)]
