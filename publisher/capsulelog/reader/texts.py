"""`--texts`: a ledger's capsules, kept on disk so that memory stays flat."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from os import PathLike

from capsuleverify.capsule.links import answers, links_of
from capsuleverify.capsule.texts import Text, Texts
from capsuleverify.concurrency import batched
from capsuleverify.inputs.layouts import Remark
from capsuleverify.inputs.texts import add_texts, read_texts
from capsuleverify.ports import Progress, quiet

from ..errors import CapsulelogError
from ..intake.inputs import Inputs, each_input, parts_of, pieces_of
from ..system.workers import Workers

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA page_size = 16384;
PRAGMA cache_size = -16000;
CREATE TABLE texts (id TEXT, place TEXT, data BLOB, number INTEGER PRIMARY KEY);
"""


class Ledger(Texts):
    """`Texts` in a nameless database, which dies with us."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._count = 0
        self._has_links = False
        super().__init__()

    def close(self) -> None:
        """Give back the disk."""
        self._database.close()

    def add(self, texts: Iterable[Text]) -> None:
        rows = [(*text[:3], number) for number, text in enumerate(texts, self._count)]
        self._database.executemany("INSERT INTO texts VALUES (?, ?, ?, ?)", rows)
        self._count += len(rows)

    def find(self, capsule_ids: Collection[str]) -> Sequence[Text]:
        # Sorting once, when all are in, is much quicker than keeping an index in order.
        self._database.execute("CREATE INDEX IF NOT EXISTS by_id ON texts (id)")
        found: list[Text] = []
        for batch in batched(iter(dict.fromkeys(capsule_ids)), 900):
            among = f"SELECT * FROM texts WHERE id IN ({','.join('?' * len(batch))})"
            found += map(Text._make, self._database.execute(among, batch))
        return found

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Text]:
        return map(Text._make, self._database.execute("SELECT * FROM texts ORDER BY number"))

    def answering(self, capsule_id: str) -> list[str]:
        """The ids of the texts that answer a capsule. The first call reads them all."""
        run = self._database.execute
        if not self._has_links:
            run("CREATE TABLE answers (target TEXT, id TEXT)")
            links = ((link, text.capsule_id) for text in self for link in links_of(text.capsule))
            rows = ((link.target, name) for link, name in links if answers(link.kind))
            self._database.executemany("INSERT INTO answers VALUES (?, ?)", rows)
            run("CREATE INDEX by_target ON answers (target)")
            self._has_links = True
        return [name for (name,) in run("SELECT id FROM answers WHERE target = ?", [capsule_id])]


def texts_options(inputs: Inputs | None) -> list[str]:
    """For the command in a report. Only a file or a folder can be named there."""
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    return [f"--texts={one}" for one in given if isinstance(one, str | PathLike)]


@contextmanager
def open_texts(inputs: Inputs | None, progress: Progress = quiet) -> Iterator[Ledger | None]:
    """The capsules in any input that `publish` reads. None if there is no input."""
    if inputs is None:
        yield None
        return
    with closing(Ledger()) as ledger:
        remarks: list[Remark] = []
        parts = parts_of(pieces_of(each_input(inputs), remarks.append))
        with Workers() as workers:
            for found in workers.map(read_texts, ((part,) for part in parts)):
                add_texts(ledger, found)
                progress("Reading texts", len(ledger), None)
        add_texts(ledger, remarks)
        if not ledger:
            raise CapsulelogError("; ".join(["there is no capsule in the texts", *ledger.unread]))
        yield ledger
