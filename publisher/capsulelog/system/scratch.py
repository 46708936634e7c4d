"""Holding more than fits in memory. Whatever goes to disk is nameless, and dies with us."""

import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from os import SEEK_END
from tempfile import SpooledTemporaryFile
from typing import Any, Generic, TypeVar

from capsuleverify.capsule.candidate import Candidate

from .workers import pickled

V = TypeVar("V")

IN_MEMORY = 64 * 1024 * 1024
"""Bytes that the maps of one `Scratch` may hold between them before they go to disk."""
PART_BYTES = 500_000
"""The most that is worked on at once. A bundle of ordinary capsules is one part."""

_KEY, _VALUE = 100, 150  # What Python spends on each, beyond its pickled size.


def in_parts(items: Iterable[V], weigh: Callable[[V], int]) -> Iterator[list[V]]:
    """The items in order, in lists of at most `PART_BYTES`, or else of one item."""
    part: list[V] = []
    size = 0
    for item in items:
        size += (weight := weigh(item))
        if part and size > PART_BYTES:
            yield part
            part, size = [], weight
        part.append(item)
    if part:
        yield part


class Scratch:
    """Makes maps and lists that share one allowance of memory and one database."""

    def __init__(self) -> None:
        self.room = IN_MEMORY
        self._names = (f"map{n}" for n in count())
        self._database: sqlite3.Connection | None = None
        self._spools: list[Spool[Any]] = []

    def __call__(self) -> "SpillingMap[Any]":
        return SpillingMap(self, next(self._names))

    def spool(self) -> "Spool[Any]":
        """A list that lasts until `close`."""
        self._spools.append(Spool())
        return self._spools[-1]

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        """Run SQL in the database, which is opened only if a map ever needs it."""
        if self._database is None:
            self._database = sqlite3.connect("", check_same_thread=False)
            self._database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -24000")
        return self._database.execute(statement, values)

    def close(self) -> None:
        """Give back the disk. No map may be used afterwards."""
        for spool in self._spools:
            spool.close()
        if self._database:
            self._database.close()


class SpillingMap(Generic[V]):
    """A mapping in insertion order. It moves to disk for good when the allowance runs out."""

    def __init__(self, scratch: Scratch, table: str) -> None:
        self._scratch, self._run, self._table = scratch, scratch.run, table
        self._held: dict[str, V] | None = {}
        self._weight = self._spilt = 0

    def __len__(self) -> int:
        return self._spilt if self._held is None else len(self._held)

    def get(self, key: str, /) -> V | None:
        """The value, or None. Changing it changes the map only once it is put back."""
        if self._held is not None:
            return self._held.get(key)
        row = self._run(f"SELECT value FROM {self._table} WHERE key = ?", _safe(key)).fetchone()
        return row and pickle.loads(row[0])  # type: ignore[no-any-return]

    def __setitem__(self, key: str, value: V, /) -> None:
        if self._held is None:
            self._store(key, value)
            return
        self._held[key] = value
        weight = len(key) + _weight(value)
        self._weight += weight
        self._scratch.room -= weight
        if self._scratch.room < 0:
            self._spill(self._held)

    def _spill(self, held: dict[str, V]) -> None:
        self._run(f"CREATE TABLE {self._table} (key TEXT UNIQUE, value BLOB)")
        for key, value in held.items():
            self._store(key, value)
        self._held = None
        self._scratch.room += self._weight

    def _store(self, key: str, value: V) -> None:
        data = pickle.dumps(value)
        insert = f"INSERT OR IGNORE INTO {self._table} (value, key) VALUES (?, ?)"
        if self._run(insert, data, _safe(key)).rowcount:
            self._spilt += 1
        else:
            self._run(f"UPDATE {self._table} SET value = ? WHERE key = ?", data, _safe(key))

    def values(self) -> Iterator[V]:
        """In the order in which their keys were first set."""
        if self._held is not None:
            return iter(self._held.values())
        rows = self._run(f"SELECT value FROM {self._table} ORDER BY rowid")
        return (pickle.loads(value) for (value,) in rows)

    def sorted_keys(self) -> Iterator[str]:
        """In the order of their code points."""
        if self._held is not None:
            return iter(sorted(self._held))
        return (key for (key,) in self._run(f"SELECT key FROM {self._table} ORDER BY key"))


class Spool(Generic[V]):
    """A list that can only grow and be read through. Past a few parts, it is in a file."""

    def __init__(self) -> None:
        self._file, self._length = SpooledTemporaryFile(4 * PART_BYTES), 0  # noqa: SIM115

    def append(self, item: V, /) -> None:
        """Add an item at the end."""
        self._file.seek(0, SEEK_END)
        self._file.write(pickled(item))
        self._length += 1

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[V]:
        offset = 0
        for _ in range(self._length):
            self._file.seek(offset)
            item, offset = pickle.load(self._file), self._file.tell()
            yield item

    def close(self) -> None:
        """Give back the disk."""
        self._file.close()


def _weight(value: object) -> int:
    """About what it takes in a map. Making a pickle for every capsule of a batch would be slow."""
    if type(value) is bool:  # All maps share the two.
        return _KEY
    if type(value) is Candidate and not value.disclosures:
        return _KEY + _VALUE + value.weight
    return _KEY + _VALUE + len(pickle.dumps(value))


def _safe(key: str) -> str:
    return key.encode(errors="backslashreplace").decode()
