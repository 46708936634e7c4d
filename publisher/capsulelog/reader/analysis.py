"""DuckDB, the extra `analysis`: Parquet in and out, and a join that need not fit in memory.

It is given only files of our own, in a folder that dies with it, and never fetches an extension.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from capsuleverify.present.rows import Members
from capsuleverify.scan.picks import text_of

from ..errors import CapsulelogError

_SETTINGS = {
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "allow_community_extensions": "false",
    "memory_limit": "128MB",
    "threads": "1",
}
_LISTS = {"capsules", "action_ids", "findings", "producers", "missing", "notes"}
_BATCH = 2048


class Analysis:
    """One connection, and its `folder`."""

    def __init__(self) -> None:
        try:
            import duckdb
        except ImportError:
            raise CapsulelogError(
                "reconcile and Parquet need the extra `analysis`: install capsulelog[analysis]"
            ) from None
        self._error = duckdb.Error
        self._temporary = TemporaryDirectory(prefix="capsulelog-")
        self.folder = Path(self._temporary.name)
        spill = str(self.folder / "spill")
        self._database = duckdb.connect(config={**_SETTINGS, "temp_directory": spill})
        self._database.execute("SET enable_progress_bar = false")
        self._database.execute("SET allowed_directories = ?", [[str(self.folder)]])
        self._database.execute("SET enable_external_access = false")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()
        self._temporary.cleanup()

    @contextmanager
    def _about(self, subject: str) -> Iterator[None]:
        try:
            yield
        except self._error as error:
            first = str(error).splitlines()[0].replace(f"{self.folder}/", "")
            raise CapsulelogError(f"{subject}: {first}") from None

    def select(self, sql: str, *values: object, subject: str = "DuckDB") -> Iterator[Any]:
        """The rows of a statement, a few at a time. Read them before the next statement."""
        with self._about(subject):
            self._database.execute(sql, values)
            while rows := self._database.fetchmany(_BATCH):
                yield from rows

    def run(self, sql: str, *values: object) -> None:
        """A statement that gives no rows."""
        with self._about("DuckDB"):
            self._database.execute(sql, values)

    def as_parquet(self, headings: Sequence[str], rows: Iterable[Members]) -> Iterator[bytes]:
        """A field's column is text, so that 004417 keeps its zeros and an amount its digits."""
        lines, table = self.folder / "rows.jsonl", self.folder / "rows.parquet"
        types = [
            "VARCHAR[]" if h in _LISTS else "BIGINT" if h == "line" else "VARCHAR" for h in headings
        ]
        with lines.open("w", encoding="utf-8", errors="replace") as file:
            for row in rows:
                cells = {
                    f"c{at}": text_of(value) if kind == "VARCHAR" and value is not None else value
                    for at, (kind, value) in enumerate(zip(types, row.values(), strict=True))
                }
                file.write(json.dumps(cells, ensure_ascii=False) + "\n")
        named = ", ".join(f"c{at} AS {identifier(name)}" for at, name in enumerate(headings))
        columns = ", ".join(f"c{at}: '{kind}'" for at, kind in enumerate(types))
        self.run(
            f"COPY (SELECT {named} FROM read_ndjson($1, columns = {{{columns}}})) TO $2 "
            "(FORMAT parquet, ROW_GROUP_SIZE 20000)",
            str(lines),
            str(table),
        )
        with table.open("rb") as parquet:
            while part := parquet.read(1024 * 1024):
                yield part


def identifier(name: str) -> str:
    """A column's name as SQL spells it."""
    return '"' + name.replace('"', '""') + '"'
