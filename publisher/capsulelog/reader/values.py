"""`--values`: the folders and files of raw values, on a shelf on disk so that memory stays flat."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from capsuleverify.inputs.pieces import MAX_PIECE_BYTES
from capsuleverify.inputs.values import Offer, Values, is_values_name
from capsuleverify.ports import Progress, quiet
from capsuleverify.text import is_digest

from ..errors import CapsulelogError, about
from ..system.files import StrPath, one_or_more

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -16000;
CREATE TABLE offers (digest BLOB, text BLOB, source BLOB);
"""
_SEALED = "sha256"
"""The folder in which `seal --values` names each file after its digest."""


class _DiskShelf:
    """A nameless database, and the folders of `seal`, whose files are read only when asked for."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self.sealed: list[str] = []

    def close(self) -> None:
        self._database.close()

    def put(self, digest: str, offer: Offer) -> None:
        row = bytes.fromhex(digest), offer.text, os.fsencode(offer.source)
        self._database.execute("INSERT INTO offers VALUES (?, ?, ?)", row)

    def index(self) -> None:
        """Sorting once at the end is much quicker than keeping an index in order."""
        self._database.execute("CREATE INDEX by_digest ON offers (digest)")

    def get(self, digest: str) -> Iterator[Offer]:
        for folder in self.sealed:
            if os.path.isfile(path := os.path.join(folder, f"{digest}.json")):
                with about(path), open(path, "rb") as file:
                    text = file.read(min(os.fstat(file.fileno()).st_size, MAX_PIECE_BYTES))
                yield Offer(text, path)
        found = "SELECT text, source FROM offers WHERE digest = ?"
        for text, source in self._database.execute(found, [bytes.fromhex(digest)]):
            yield Offer(text, os.fsdecode(source))

    def texts(self, start: int) -> Iterator[tuple[int, bytes]]:
        for part in ("rowid >= ?", "rowid < ?"):
            yield from self._database.execute(
                f"SELECT rowid, text FROM offers WHERE {part}", [start]
            )


@contextmanager
def open_values(
    places: StrPath | Iterable[StrPath], progress: Progress = quiet
) -> Iterator[Values]:
    """The values in some folders, at any depth, and files."""
    with closing(_DiskShelf()) as shelf:
        values = Values(shelf)
        count = 0
        for place in one_or_more(places):
            before = count, len(shelf.sealed)
            for file in _files(Path(place), shelf.sealed) if os.path.isdir(place) else [place]:
                with about(file), open(file, "rb") as stream:
                    values.read(str(file), stream)
                progress("Reading values", count := count + 1, None)
            if before == (count, len(shelf.sealed)):
                raise CapsulelogError(f"{place} holds no values: no file ends in .json or .jsonl")
        shelf.index()
        yield values


def _files(folder: Path, sealed: list[str]) -> Iterator[Path]:
    """Hidden names and links to folders are left alone. Folders of `seal` are added to `sealed`."""
    by_digest = folder.name == _SEALED
    if by_digest:
        sealed.append(str(folder))
    with about(folder), os.scandir(folder) as listing:
        for found in listing:
            if found.name.startswith(".") or (by_digest and _is_sealed(found.name)):
                continue
            if found.is_dir(follow_symlinks=False):
                yield from _files(Path(found), sealed)
            elif is_values_name(found.name) and found.is_file():
                yield Path(found)


def _is_sealed(name: str) -> bool:
    return name.endswith(".json") and is_digest(name.removesuffix(".json"))
