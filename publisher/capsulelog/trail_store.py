"""The core's `TrailStore` in SQLite, so that memory does not grow with the log."""

import heapq
import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import groupby
from operator import itemgetter
from typing import Any

from capsuleverify.capsule.outline import MAX_NAME, Outline
from capsuleverify.capsule.times import instant_of
from capsuleverify.concurrency import batched
from capsuleverify.trails.fold import Filed, member_from_json, member_to_json
from capsuleverify.trails.rules import log_order, trails_among
from capsuleverify.trails.trail import ABSENT, NAME_IN, NO_KEYS, Filter, KnownKeys, Member, Trail

MAX_TRAIL_BYTES = 48 * 1024 * 1024
"""Of a group's members, which is about 80,000 capsules. A larger one's trails are `unknown`."""

# `grp` is null for the capsule that a group is named after, so that one that stands alone needs one
# index and not two. `first` and `summary` describe the whole group, and are stale until `_refresh`.
# `told` is a digest of the trail that this capsule is the root of, unless it stands alone.
# `run` is the last run in which the capsule, or that trail, changed.
# `places` has the last run that told each question its news. `alarms` has the rows that were told
# of a state, such as a silence, with the first and the last run that found each.
_SCHEMA = """
PRAGMA cache_size = -16000;
CREATE TABLE IF NOT EXISTS capsules (
    id BLOB NOT NULL UNIQUE, grp BLOB, entry INTEGER, time REAL, member TEXT,
    first INTEGER, summary TEXT, told BLOB, run INTEGER
);
CREATE INDEX IF NOT EXISTS by_group ON capsules (grp, entry) WHERE grp IS NOT NULL;
CREATE TABLE IF NOT EXISTS cut (trail BLOB PRIMARY KEY);
CREATE TABLE IF NOT EXISTS known (terms TEXT);
CREATE TABLE IF NOT EXISTS picks (entry INTEGER PRIMARY KEY, picks TEXT);
CREATE TABLE IF NOT EXISTS places (question BLOB PRIMARY KEY, run INTEGER);
CREATE TABLE IF NOT EXISTS alarms (
    question BLOB, alarm BLOB, first INTEGER, last INTEGER, PRIMARY KEY (question, alarm)
) WITHOUT ROWID;
CREATE TEMP TABLE stale (grp BLOB PRIMARY KEY) WITHOUT ROWID;
"""
_MOST_NARROWED = 100  # values of one condition. SQLite limits the depth of an expression.
_IN_GROUP = "(grp = ?1 OR id = ?1)"
_PLACES = Outline._make(range(len(Outline._fields)))
_spell = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

_Row = tuple[bytes, bytes | None, int, float | None, str, int | None, str | None, bytes | None]
"""The columns of `capsules`, but for `run`. A row with no `first` is of a group that is stale."""


class SqliteStore:
    """SQL only narrows a search. The core folds each group that it finds, and decides."""

    def __init__(self, path: str = "") -> None:
        """With no path it is nameless, and dies with us."""
        self._known = NO_KEYS
        self._database = sqlite3.connect(path, check_same_thread=False)
        try:
            self._database.executescript(_SCHEMA)
            self._run = 1 + self._database.execute("PRAGMA user_version").fetchone()[0]
            self._told = self._run - 1
            if path:  # A text that is taken down must not linger in the file's free space.
                self._database.execute("PRAGMA secure_delete = ON")
        except sqlite3.Error:
            self.close()
            raise

    def commit(self) -> None:
        """Keep what has changed. Until now the file is, or goes back to, what it was."""
        self._refresh()
        self._database.execute(f"PRAGMA user_version = {self._run}")
        self._database.commit()

    def resume(self, question: bytes) -> bool:
        """From now on, `changed` means since this question's last `advance`. Whether it had one."""
        found = self._database.execute("SELECT run FROM places WHERE question = ?", [question])
        self._told = max((run for (run,) in found), default=0)
        return bool(self._told)

    def is_news(self, question: bytes, alarm: bytes) -> bool:
        """Note that an alarm stands. It is news unless it stood at the last `advance`."""
        [(first,)] = self._database.execute(
            "INSERT INTO alarms VALUES (?1, ?2, ?3, ?3) "
            "ON CONFLICT DO UPDATE SET last = ?3 RETURNING first",
            [question, alarm, self._run],
        )
        return bool(first > self._told)

    def advance(self, question: bytes) -> None:
        """The question has been told all that is new."""
        place = [question, self._run]
        self._database.execute("INSERT OR REPLACE INTO places VALUES (?, ?)", place)
        self._database.execute("DELETE FROM alarms WHERE question = ? AND last < ?", place)

    def close(self) -> None:
        """Let go of the database."""
        self._database.close()

    def find(self, capsule_ids: Collection[str]) -> dict[str, Filed]:
        found = {}
        for batch in batched(map(bytes.fromhex, capsule_ids), 900):
            among = f"SELECT id, grp, member FROM capsules WHERE id IN ({_places(batch)})"
            for capsule_id, group, text in self._database.execute(among, batch):
                found[capsule_id.hex()] = Filed((group or capsule_id).hex(), _member(text))
        return found

    def put(self, filed: Collection[Filed]) -> None:
        # A group that comes whole is folded now, and the others once all their members are in.
        whole = {name for name, member in filed if name == member.capsule_id}
        for batch in batched(map(bytes.fromhex, list(whole)), 900):
            among = f"SELECT DISTINCT grp FROM capsules WHERE grp IN ({_places(batch)})"
            whole.difference_update(name.hex() for (name,) in self._database.execute(among, batch))
        self.adopt(self.pack([one for one in filed if one.group in whole], self._known))
        self.adopt(_row(*one) for one in filed if one.group not in whole)

    @staticmethod
    def pack(filed: Sequence[Filed], known: KnownKeys) -> list[_Row]:
        groups: dict[str, list[Member]] = {}
        for name, member in filed:
            groups.setdefault(name, []).append(member)
        rows = {}
        for name, members in groups.items():
            trails = trails_among([one for one in members if one.entry != ABSENT], known)
            its = [_row(name, member) for member in members]
            if trails and trails[0].whole and sum(len(row[4]) for row in its) <= MAX_TRAIL_BYTES:
                first, summary = trails[0].members[0].entry, _summary(trails)
                told = {trail.root.capsule_id: _told(trail) for trail in trails}
                its = [(*row[:5], first, summary, told.get(row[0].hex())) for row in its]
            rows[name] = iter(its)
        return [next(rows[name]) for name, _ in filed]

    def unpack(self, row: _Row) -> Member:
        return _member(row[4])

    def adopt(self, rows: Iterable[_Row]) -> None:
        rows = list(rows)
        insert = f"INSERT OR REPLACE INTO capsules VALUES (?, ?, ?, ?, ?, ?, ?, ?, {self._run})"
        self._database.executemany(insert, rows)
        self._mark({row[1] or row[0] for row in rows if row[5] is None})

    def _mark(self, groups: Iterable[bytes]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO stale VALUES (?)", zip(groups))

    def merge(self, group: str, into: str) -> None:
        old, new = bytes.fromhex(group), bytes.fromhex(into)
        self._database.execute(f"UPDATE capsules SET grp = ?2 WHERE {_IN_GROUP}", [old, new])
        self._database.execute("DELETE FROM stale WHERE grp = ?", [old])
        self._mark([new])

    def recognise(self, known: KnownKeys) -> None:
        run, terms = self._database.execute, _spell(known.terms())
        self._known = known
        if run("SELECT terms FROM known").fetchall() != [(terms,)]:
            run("DELETE FROM known")
            run("INSERT INTO known VALUES (?)", [terms])
            run("INSERT OR IGNORE INTO stale SELECT grp FROM capsules WHERE grp IS NOT NULL")

    def pick(self, picks: Mapping[int, dict[str, Any]]) -> None:
        rows = ((entry, _spell(one)) for entry, one in picks.items())
        self._database.executemany("INSERT OR REPLACE INTO picks VALUES (?, ?)", rows)

    def picked(self, entry: int) -> dict[str, Any] | None:
        row = self._database.execute("SELECT picks FROM picks WHERE entry = ?", [entry]).fetchone()
        return json.loads(row[0]) if row else None

    def unpick(self, entries: Collection[int]) -> None:
        self._database.executemany("DELETE FROM picks WHERE entry = ?", zip(entries))

    def clear(self) -> None:
        for table in ("capsules", "picks", "cut", "stale"):
            self._database.execute(f"DELETE FROM {table}")

    def _refresh(self) -> None:
        """Fold the groups that have changed, and note how their trails stand."""
        run = self._database.execute
        logged = f"SELECT member FROM capsules WHERE {_IN_GROUP} AND entry != ?2 ORDER BY entry"
        for (name,) in run("SELECT grp FROM stale"):
            texts = run(logged, [name, ABSENT])
            trails = self._fold(text for (text,) in texts)
            texts.close()
            if not trails[0].whole:
                run("INSERT OR IGNORE INTO cut VALUES (?)", [bytes.fromhex(trails[0].id)])
            run(
                f"UPDATE capsules SET first = ?2, summary = ?3 WHERE {_IN_GROUP}",
                [name, trails[0].members[0].entry, _summary(trails)],
            )
            self._database.executemany(
                "UPDATE capsules SET told = ?2, run = ?3 WHERE id = ?1 AND told IS NOT ?2",
                [(bytes.fromhex(one.root.capsule_id), _told(one), self._run) for one in trails],
            )
        run("DELETE FROM stale")

    def cut_short(self) -> list[str]:
        self._refresh()
        return [name.hex() for (name,) in self._database.execute("SELECT trail FROM cut")]

    def names(self, term: str) -> Iterator[str]:
        place = NAME_IN[term](_PLACES)
        # With two paths SQLite gives JSON, which keeps a name that is not valid Unicode whole.
        rows = self._database.execute(
            "SELECT json_extract(member, ?1, ?1) AS name FROM capsules "
            "GROUP BY name ORDER BY min(entry)",
            [f"$[{Member._fields.index('outline')}][{place}]"],
        )
        return (name for (text,) in rows if (name := json.loads(text)[0]) is not None)

    def trails(self, wanted: Filter, *, changed: bool) -> Iterator[Trail]:
        self._refresh()
        conditions = list(_conditions(wanted))
        # An `unknown` trail might meet any condition.
        sql = (
            f"instr(summary, 'state=unknown') OR {' AND '.join(['1', *(c for c, _ in conditions)])}"
        )
        new = f"AND {_of_any(f'run > {self._told}')}" if changed else ""
        rows = self._database.execute(
            f"SELECT first, member FROM capsules WHERE entry != {ABSENT} {new} AND ({sql}) "
            "ORDER BY first, entry",
            [value for _, values in conditions for value in values],
        )
        trails = self._in_order(rows)
        return filter(self._has_changed, trails) if changed else trails

    def _in_order(self, rows: Iterable[tuple[int, str]]) -> Iterator[Trail]:
        """A group's later trails wait until the groups that start before them have been given."""
        held: list[tuple[tuple[int, str], Trail]] = []
        for first, group in groupby(rows, itemgetter(0)):
            while held and held[0][0][0] < first:
                yield heapq.heappop(held)[1]
            earliest, *later = self._fold(map(itemgetter(1), group))
            yield earliest
            for trail in later:
                heapq.heappush(held, (log_order(trail), trail))
        yield from (trail for _, trail in sorted(held))

    def _has_changed(self, trail: Trail) -> bool:
        root = bytes.fromhex(trail.root.capsule_id)
        [(run,)] = self._database.execute("SELECT run FROM capsules WHERE id = ?", [root])
        return bool(run > self._told) or not trail.whole

    def _fold(self, texts: Iterable[str]) -> list[Trail]:
        members: list[Member] = []
        room = MAX_TRAIL_BYTES
        for text in texts:
            if (room := room - len(text)) < 0:
                return trails_among(members, self._known, whole=False)
            members.append(_member(text))
        return trails_among(members, self._known)


def _conditions(wanted: Filter) -> Iterator[tuple[str, list[object]]]:
    for term, words in wanted.conditions.items():
        if len(words) > _MOST_NARROWED:
            continue
        if term in ("state", "human", "finding", "ran"):
            yield _holds("summary", words), [f"{term}={word}" for word in words]
        elif term == "capsule":
            yield _of_any(_holds("member", words)), [_spell(word.lower())[1:-1] for word in words]
        elif term in NAME_IN:
            named = _of_any(f"{_holds('member', words)} OR length(member) > ?")  # It may be cut.
            yield named, [*(_spell(word)[1:-1] for word in words), MAX_NAME]
    if any(wanted.period):
        within = _of_any("time IS NULL OR time BETWEEN coalesce(?, time) AND coalesce(?, time)")
        yield within, [bound and bound.timestamp() for bound in wanted.period]


def _holds(column: str, words: Collection[str]) -> str:
    return f"({' OR '.join([f'instr({column}, ?)'] * len(words))})"


def _places(values: list[bytes]) -> str:
    return ",".join("?" * len(values))


def _of_any(condition: str) -> str:
    return f"first IN (SELECT first FROM capsules WHERE {condition})"


def _row(group: str, member: Member) -> _Row:
    name = bytes.fromhex(member.capsule_id)
    grp = None if group == member.capsule_id else bytes.fromhex(group)
    return name, grp, member.entry, _time(member), _spell(member_to_json(member)), None, None, None


def _member(text: str) -> Member:
    return member_from_json(json.loads(text))


def _time(member: Member) -> float | None:
    instant = member.outline and instant_of(member.outline.timestamp)
    return instant.timestamp() if instant else None


def _summary(trails: list[Trail]) -> str:
    """Each term that one of a group's trails matches."""
    terms = []
    for trail in trails:
        terms += [f"state={trail.state}", f"human={trail.human}"]
        terms += ["ran=yes"] * trail.ran
        if trail.marks:
            terms += [f"state={state}" for state in trail.readings]
            terms += [f"finding={finding}" for finding in trail.findings]
    return " ".join(dict.fromkeys(terms))


def _told(trail: Trail) -> bytes | None:
    if len(trail.members) == 1 and not trail.root.answered and trail.state != "unknown":
        return None
    members = [(one.capsule_id, one.further, bool(one.outline)) for one in trail.members]
    return sha256(repr((members, trail.readings, trail.human, trail.findings)).encode()).digest()
