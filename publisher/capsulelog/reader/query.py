"""One run of a query: its store, its rows and what it leaves behind."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol, get_args

from capsuleverify.gather.site import Site
from capsuleverify.kernel.question import Question
from capsuleverify.kernel.report import Checklist, Report
from capsuleverify.kernel.trust import Trust
from capsuleverify.kernel.view import DAMAGED_FORK
from capsuleverify.present.report_file import Asked, query_report
from capsuleverify.present.rows import Row, csv_lines, row_of, table_lines
from capsuleverify.problems import Malformed, Problem, Unproven
from capsuleverify.scan.query import Trails
from capsuleverify.trails.trail import Filter, Trail

from ..errors import CapsulelogError, about
from ..result import KeptFork, Result
from ..site.settings import load_settings
from ..storage.locate import open_storage
from ..system.files import StrPath
from ..system.loop import each
from ..trail_store import SqliteStore
from .cache import Cache
from .matches import Format, Matches
from .remote import is_url


class Output(Protocol):
    """Where rows go, such as a file that is open for bytes."""

    def write(self, data: bytes, /) -> object:
        """Take the next bytes of the answer."""

    def flush(self) -> object:
        """Pass on all that was written."""


class Answer(Result):
    """The result of a query."""

    @property
    def trails(self) -> list[Row]:
        """The trails that match, unless they were written to an `output`."""
        return [Row(**row) for row in self.details.get("trails", ())]


class QueryRun(ExitStack):
    """Call `read`, then `deliver`. A run that stops short leaves its cache alone."""

    def __init__(self, wanted: Filter, cache: StrPath | None, form: Format, *, new: bool) -> None:
        super().__init__()
        if new and cache is None:
            raise CapsulelogError("--new needs --cache, which remembers the last run")
        if form not in get_args(Format):
            raise CapsulelogError(f"the format is one of {', '.join(get_args(Format))}")
        self._wanted, self._folder, self._form, self._new = wanted, cache, form, new
        self._cache: Cache | None = None
        self._checks = Checklist()
        self._trails, self._home, self._matches = Trails(), "", 0

    async def read(self, log: StrPath, site: Site, question: Question) -> Report:
        """Bring the trails up to date with the log."""
        with suppress(Problem):  # The report will tell of a checkpoint that cannot be read.
            origin = (await site.checkpoint()).origin
            self._home = _home_of(log, origin)
            if self._folder is None:
                self._trails = Trails(self.enter_context(closing(SqliteStore())))
            else:
                self._cache = self.enter_context(Cache(self._folder, origin))
                self._trails = self._cache.trails
        if cache := self._cache:
            for warning in cache.warnings:
                self._checks.warn(warning)
            try:
                question = question.knowing(cache.kept_fork())
            except Malformed:
                self._checks.problem(
                    "fork", Unproven(DAMAGED_FORK, "damaged_fork"), str(cache.fork)
                )
        self._checks.absorb(await self._trails.update(site, question, self._wanted))
        return self._checks.close()

    def deliver(self, output: Output | None, asked: Asked | None) -> Answer:
        """The cache comes last, so that it forgets what is new only once that has been told."""
        rows = [] if output else list(self._rows())
        if output and self._trails.usable:  # With no answer, not even a heading is written.
            for line in self._lines():
                output.write(line.encode(errors="backslashreplace"))
            output.flush()
        report = self._checks.close()
        if asked:
            text = query_report(
                asked, report, self._wanted, self._found(), self._link, new=self._new
            )
            write_report(asked, text)
        if self._trails.usable and report.verdict != "failed":
            report = report.adding(Matches(self._matches, rows))
            if self._cache:
                self._cache.keep()
        if self._cache and report.fork:
            report = report.adding(KeptFork(str(self._cache.keep_fork(report.fork))))
        return Answer.of(report)

    def _found(self) -> Iterator[Trail]:
        self._matches = 0
        for trail in self._trails.matching(self._wanted, changed=self._new):
            self._matches += 1
            yield trail

    def _link(self, capsule_id: str) -> str:
        return self._trails.link(self._home, capsule_id)

    def _rows(self) -> Iterator[Row]:
        names = self._trails.names
        return (row_of(trail, self._link, names) for trail in self._found())

    def _lines(self) -> Iterator[str]:
        if self._form == "ledger":
            return each(self._trails.ledger(self._found(), self._checks))
        if self._form == "jsonl":
            return (json.dumps(row.members()) + "\n" for row in self._rows())
        return (csv_lines if self._form == "csv" else table_lines)(self._rows())


def asking(log: StrPath, trust: Trust, file: StrPath) -> Asked:
    """Call it first, so that a report that has nowhere to go is refused before a long scan."""
    if Path(file).is_dir() or not Path(file).parent.is_dir():
        raise CapsulelogError(f"{file}: a report needs a file's name, in a folder that exists")
    return Asked(str(log), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", trust, str(file))


def write_report(asked: Asked, document: str) -> None:
    """To the file that the report names as its own."""
    with about(asked.file):
        Path(asked.file).write_bytes(document.encode(errors="backslashreplace"))


def _home_of(log: StrPath, origin: str) -> str:
    """Where permalinks lead. A folder's own word will do, since a link carries the reader's key."""
    if is_url(log):
        return str(log).partition("#")[0].removesuffix("index.html")
    with suppress(CapsulelogError):
        if is_url(home := load_settings(open_storage(log)).home):
            return home
    return f"https://{origin}"
