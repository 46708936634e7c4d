"""The core's `TrailStore` in SQLite, so that memory does not grow with the log."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from capsuleverify.capsule.outline import MAX_NAME
from capsuleverify.capsule.times import instant_of
from capsuleverify.trails.filter import Filter
from capsuleverify.trails.fold import ABSENT, Filed, member_from_json
from capsuleverify.trails.rules import trail_of
from capsuleverify.trails.trail import Member, Trail

from .system.scratch import batched

MAX_TRAIL_BYTES = 32 * 1024 * 1024
"""Of its members' outlines, which is about 80,000 capsules. A longer trail is `unknown`."""

# `trail` is null for a root, so that a capsule that stands alone needs one index and not two.
# `first`, `summary` and `run` describe the whole trail, and are null or stale until `_refresh`.
_SCHEMA = """
PRAGMA cache_size = -16000;
CREATE TABLE IF NOT EXISTS members (
    id BLOB NOT NULL UNIQUE, trail BLOB, entry INTEGER, time REAL, member TEXT,
    first INTEGER, summary TEXT, run INTEGER
);
CREATE INDEX IF NOT EXISTS by_trail ON members (trail, entry) WHERE trail IS NOT NULL;
CREATE TABLE IF NOT EXISTS cut (trail BLOB PRIMARY KEY);
CREATE TEMP TABLE stale (trail BLOB PRIMARY KEY) WITHOUT ROWID;
"""
_spell = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class SqliteStore:
    """SQL only narrows a search. The core folds each trail that it finds, and decides."""

    def __init__(self, path: str = "", longest: int | None = None) -> None:
        """With no path it is nameless, and dies with us. No trail is folded past `longest`."""
        self._longest = longest
        self._database = sqlite3.connect(path, check_same_thread=False)
        try:
            self._database.executescript(_SCHEMA)
            self._run = 1 + self._database.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.Error:
            self.close()
            raise

    def commit(self) -> None:
        """Keep what has changed. Until now the file is, or goes back to, what it was."""
        self._refresh()
        self._database.execute(f"PRAGMA user_version = {self._run}")
        self._database.commit()

    def close(self) -> None:
        """Let go of the database."""
        self._database.close()

    def find(self, capsule_ids: Collection[str]) -> dict[str, Filed]:
        found = {}
        for batch in batched(map(bytes.fromhex, capsule_ids), 900):
            among = f"SELECT id, trail, member FROM members WHERE id IN ({_places(batch)})"
            for capsule_id, trail, text in self._database.execute(among, batch):
                found[capsule_id.hex()] = Filed((trail or capsule_id).hex(), _member(text))
        return found

    def put(self, filed: Collection[Filed]) -> None:
        ids = [bytes.fromhex(member.capsule_id) for trail, member in filed if not member.parent]
        stale = {bytes.fromhex(trail) for trail, member in filed if member.parent}
        for batch in batched(iter(ids), 900):
            among = f"SELECT DISTINCT trail FROM members WHERE trail IN ({_places(batch)})"
            stale.update(trail for (trail,) in self._database.execute(among, batch))
        self._database.executemany(
            "INSERT OR REPLACE INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [self._row(*one, stale) for one in filed],
        )
        self._mark(stale)

    def _row(self, trail: str, member: Member, stale: set[bytes]) -> tuple[object, ...]:
        group, instant = (
            bytes.fromhex(trail),
            member.outline and instant_of(member.outline.timestamp),
        )
        return (
            bytes.fromhex(member.capsule_id),
            group if member.parent else None,
            member.entry,
            instant.timestamp() if instant else None,
            _spell(member),
            *((None, None) if group in stale else (member.entry, _summary(trail_of([member])))),
            self._run,
        )

    def _mark(self, trails: Iterable[bytes]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO stale VALUES (?)", zip(trails))

    def merge(self, trail: str, into: str) -> None:
        old, new = bytes.fromhex(trail), bytes.fromhex(into)
        self._database.execute("UPDATE members SET trail = ? WHERE trail = ?", [new, old])
        self._database.execute("DELETE FROM stale WHERE trail = ?", [old])
        self._mark([new])

    def clear(self) -> None:
        for table in ("members", "cut", "stale"):
            self._database.execute(f"DELETE FROM {table}")

    def _refresh(self) -> None:
        """Fold the trails that have changed, and note how they stand."""
        run = self._database.execute
        for (name,) in run("SELECT trail FROM stale"):
            its = "WHERE (trail = ?1 OR id = ?1)"
            texts = run(
                f"SELECT member FROM members {its} AND entry != ?2 ORDER BY entry", [name, ABSENT]
            )
            trail = self._fold(text for (text,) in texts)
            texts.close()
            if not trail.whole:
                run("INSERT OR IGNORE INTO cut VALUES (?)", [name])
            run(
                f"UPDATE members SET first = ?2, summary = ?3, run = ?4 {its}",
                [name, trail.members[0].entry, _summary(trail), self._run],
            )
        run("DELETE FROM stale")

    def cut_short(self) -> list[str]:
        self._refresh()
        return [name.hex() for (name,) in self._database.execute("SELECT trail FROM cut")]

    def trails(self, wanted: Filter, *, changed: bool) -> Iterator[Trail]:
        self._refresh()
        conditions: list[tuple[str, list[object]]] = [("entry != ?", [ABSENT])]
        if changed:
            conditions.append(("run = ?", [self._run]))
        for name, word in wanted.terms.items():
            if name in ("state", "human", "finding"):
                conditions.append(("instr(summary, ?)", [f"{name}={word}"]))
            elif name in ("agent", "operator", "action", "effect"):
                named = _of_any("instr(member, ?) OR length(member) > ?")  # A name may be cut.
                conditions.append((named, [_spell(word)[1:-1], MAX_NAME]))
        if any(wanted.period):
            start, end = (bound and bound.timestamp() for bound in wanted.period)
            within = "time BETWEEN coalesce(?, time) AND coalesce(?, time)"
            conditions.append((_of_any(within), [start, end]))
        rows = self._database.execute(
            f"SELECT first, member FROM members WHERE {' AND '.join(sql for sql, _ in conditions)} "
            "ORDER BY first, entry",
            [value for _, values in conditions for value in values],
        )
        return (self._fold(map(itemgetter(1), group)) for _, group in groupby(rows, itemgetter(0)))

    def _fold(self, texts: Iterable[str]) -> Trail:
        members: list[Member] = []
        room = MAX_TRAIL_BYTES
        for text in texts:
            if (room := room - len(text)) < 0 or len(members) == self._longest:
                return trail_of(members, whole=False)
            members.append(_member(text))
        return trail_of(members)


def _places(values: list[bytes]) -> str:
    return ",".join("?" * len(values))


def _of_any(condition: str) -> str:
    return f"first IN (SELECT first FROM members WHERE {condition})"


def _member(text: str) -> Member:
    return member_from_json(json.loads(text))


def _summary(trail: Trail) -> str:
    findings = "".join(f" finding={finding}" for finding in trail.findings) if trail.marks else ""
    return f"state={trail.state} human={trail.human}{findings}"
