"""Tables that may outgrow memory. Their nameless SQLite file dies with the process."""

import heapq
import pickle
import sqlite3
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, Generic, TypeVar

V = TypeVar("V")

IN_MEMORY = 32_768


def scratch_database() -> sqlite3.Connection:
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -24000")
    return database


class Shelves:
    """Makes shelves that share one database."""

    def __init__(self) -> None:
        self._database, self._names = scratch_database(), (f"shelf{n}" for n in count())

    def __call__(self) -> "SpillingShelf[Any]":
        return SpillingShelf(self._database, next(self._names))

    def close(self) -> None:
        self._database.close()


class SpillingShelf(Generic[V]):
    """A mapping in insertion order. Its first keys are held in memory, and the rest on disk."""

    def __init__(self, database: sqlite3.Connection, table: str) -> None:
        self._first: dict[str, V] = {}
        self._spilt, self._run, self._table = 0, database.execute, table
        self._run(f"CREATE TABLE {table} (key TEXT UNIQUE, value BLOB)")

    def __len__(self) -> int:
        return len(self._first) + self._spilt

    def get(self, key: str, /) -> V | None:
        if key in self._first or not self._spilt:
            return self._first.get(key)
        row = self._run(f"SELECT value FROM {self._table} WHERE key = ?", [_safe(key)]).fetchone()
        return row and pickle.loads(row[0])  # type: ignore[no-any-return]

    def __setitem__(self, key: str, value: V, /) -> None:
        if key in self._first or len(self._first) < IN_MEMORY:
            self._first[key] = value
            return
        row = [pickle.dumps(value), _safe(key)]
        if self._run(
            f"INSERT OR IGNORE INTO {self._table} (value, key) VALUES (?, ?)", row
        ).rowcount:
            self._spilt += 1
        else:
            self._run(f"UPDATE {self._table} SET value = ? WHERE key = ?", row)

    def values(self) -> Iterator[V]:
        yield from self._first.values()
        for (value,) in self._run(f"SELECT value FROM {self._table} ORDER BY rowid"):
            yield pickle.loads(value)

    def sorted_keys(self) -> Iterator[str]:
        spilt = self._run(f"SELECT key FROM {self._table} ORDER BY key")
        return heapq.merge(sorted(self._first), (key for (key,) in spilt))


def _safe(key: str) -> str:
    return key.encode(errors="backslashreplace").decode()


def batched(items: Iterator[V], size: int) -> Iterator[list[V]]:
    while batch := list(islice(items, size)):
        yield batch
