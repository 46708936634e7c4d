"""One run of a question about trails: its store, its rows and what it leaves behind."""

import json
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, Protocol, get_args

from capsuleverify.capsule.times import instant_of
from capsuleverify.gather.site import Site
from capsuleverify.inputs.fields import Cells, Fields
from capsuleverify.kernel.question import Question
from capsuleverify.kernel.report import Checklist, Report
from capsuleverify.kernel.trust import Trust
from capsuleverify.kernel.view import DAMAGED_FORK
from capsuleverify.present.near_words import near_miss_in_words
from capsuleverify.present.report_file import Asked, Paper, work_paper
from capsuleverify.present.rows import Members, Row, csv_of
from capsuleverify.problems import Malformed, Problem, Unproven
from capsuleverify.scan.query import Trails
from capsuleverify.scan.silence import Silent
from capsuleverify.text import counted, quoted, visible
from capsuleverify.trails.near_misses import near_misses
from capsuleverify.trails.trail import Filter, Trail

from ..errors import CapsulelogError, about
from ..result import KeptFork, Result
from ..site.settings import load_settings
from ..storage.locate import open_storage
from ..system.files import StrPath
from ..system.loop import each
from ..trail_store import SqliteStore
from .analysis import Analysis
from .cache import Cache
from .matches import Format, NearMisses, ToReport
from .remote import is_url


class Output(Protocol):
    """Where rows go, such as a file that is open for bytes."""

    def write(self, data: bytes, /) -> object:
        """Take the next bytes of the answer."""

    def flush(self) -> object:
        """Pass on all that was written."""


class Answer(Result):
    """The result of a query, or of a reconciliation."""

    @property
    def trails(self) -> list[Row]:
        """The trails that match, unless they were written to an `output`."""
        return [Row(**row) for row in self.details.get("trails", ())]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of a reconciliation, unless they were written to an `output`."""
        return list(self.details.get("rows", ()))

    @property
    def silent(self) -> list[Silent]:
        """With `silent_for`, the agents or the log that have stopped."""
        return [Silent(**one) for one in self.details.get("silent", ())]

    @property
    def to_report(self) -> int:
        """How many matches, silences or differences it found."""
        return int(self.details.get("to_report", 0))


class Inquiry(ABC):
    """One kind of question. A run takes its rows once, and then asks what they came to."""

    def __init__(self, wanted: Filter, fields: Fields, options: Sequence[str] = ()) -> None:
        """`options` are the command's words for what shapes the rows, and picks none."""
        self.wanted, self.fields, self.options = wanted, fields, options
        self.sources = fields.sources
        self.to_report = 0

    @property
    def terms(self) -> list[str]:
        """The command's words for what picks the rows. `--new` keeps a place for each such list."""
        where = (f"{name}={one}" for name, asked in self.fields.where.items() for one in asked)
        return [*self.wanted.options, *(f"--where={condition}" for condition in where)]

    @abstractmethod
    def headings(self, run: "QueryRun") -> list[str]:
        """The members of each row."""

    @abstractmethod
    def rows(self, run: "QueryRun") -> Iterator[Members]:
        """The answer."""

    @abstractmethod
    def table(self, run: "QueryRun") -> Iterator[str]:
        """The answer for a terminal."""

    @abstractmethod
    def conclude(self, run: "QueryRun") -> object:
        """The facts that the result gains."""

    @abstractmethod
    def paper(self) -> Paper:
        """Its part of the report."""

    def ledger(self, run: "QueryRun") -> Iterator[Trail]:
        """The trails whose capsules are the answer, for a question that has that format."""
        raise NotImplementedError


class QueryRun(ExitStack):
    """Call `read`, then `deliver`. A run that stops short leaves its cache alone."""

    def __init__(
        self,
        cache: StrPath | None,
        output: Output | None,
        form: Format,
        asked: Asked | None,
        *,
        new: bool,
    ) -> None:
        super().__init__()
        if new and cache is None:
            raise CapsulelogError("--new needs --cache, which remembers the last run")
        if form not in get_args(Format):
            raise CapsulelogError(f"the format is one of {', '.join(get_args(Format))}")
        self._folder, self._output, self._form, self._asked = cache, output, form, asked
        self._parquet = self.enter_context(Analysis()) if output and form == "parquet" else None
        self.new, self.keeps_rows, self.reports = new, output is None, asked is not None
        self.checks, self.trails = Checklist(), Trails()
        self._cache: Cache | None = None
        self._home, self._question, self._asked_before = "", b"", False

    async def read(self, log: StrPath, site: Site, question: Question, inquiry: Inquiry) -> Report:
        """Bring the trails up to date with the log."""
        with suppress(Problem):  # The report will tell of a checkpoint that cannot be read.
            origin = (await site.checkpoint()).origin
            self._home = _home_of(log, origin)
            if self._folder is None:
                self.trails = Trails(self.enter_context(closing(SqliteStore())))
            else:
                self._cache = self.enter_context(Cache(self._folder, origin))
                self.trails = self._cache.trails
        if cache := self._cache:
            for warning in cache.warnings:
                self.checks.warn(warning)
            try:
                question = question.knowing(cache.kept_fork())
            except Malformed:
                self.checks.problem("fork", Unproven(DAMAGED_FORK, "damaged_fork"), str(cache.fork))
            if self.new:
                self._question = _digest(sorted(inquiry.terms))
                self._asked_before = cache.store.resume(self._question)
        self.checks.absorb(
            await self.trails.update(site, question, inquiry.wanted, inquiry.sources)
        )
        return self.checks.close()

    def deliver(self, inquiry: Inquiry) -> Answer:
        """The cache comes last, so that it forgets what is new only once that has been told."""
        facts: list[object] = []
        if self.trails.usable:  # With no answer, not even a heading is written.
            self._write(inquiry)
            facts = [inquiry.conclude(self), ToReport(inquiry.to_report)]
            inquiry.fields.conclude(self.checks)
        report = self.checks.close()
        if self._asked:
            paper = inquiry.paper()
            if self.new:
                only = "Only what is new since the last run is given; the command gives all."
                paper = paper._replace(question=f"{paper.question} {only}")
            write_report(self._asked, work_paper(self._asked, report, paper))
        if self.trails.usable and report.verdict != "failed":
            report = report.adding(*facts)
            # What a missing value kept out of the answer must still be new when the value comes.
            if self._cache and self.new and not inquiry.fields.undecided:
                self._cache.store.advance(self._question)
            if self._cache:
                self._cache.keep()
        if self._cache and report.fork:
            report = report.adding(KeptFork(str(self._cache.keep_fork(report.fork))))
        return Answer.of(report)

    def _write(self, inquiry: Inquiry) -> None:
        if (output := self._output) is None:
            deque(inquiry.rows(self), maxlen=0)
            return
        if self._parquet:
            parts = self._parquet.as_parquet(inquiry.headings(self), inquiry.rows(self))
        else:
            parts = (line.encode(errors="backslashreplace") for line in self._lines(inquiry))
        for part in parts:
            output.write(part)
        output.flush()

    def _lines(self, inquiry: Inquiry) -> Iterator[str]:
        match self._form:
            case "ledger":
                return each(self.trails.ledger(inquiry.ledger(self), self.checks))
            case "jsonl":
                return (json.dumps(row) + "\n" for row in inquiry.rows(self))
            case "csv":
                headings = inquiry.headings(self)
                fields = inquiry.fields.names if "missing" in headings else ()
                return csv_of(headings, inquiry.rows(self), fields)
        return inquiry.table(self)

    def found(self, inquiry: Inquiry, *, changed: bool = False) -> Iterator[tuple[Trail, Cells]]:
        """The trails that meet the filters and `--where`, with their fields."""
        wanted, fields = inquiry.wanted, inquiry.fields
        filtered = admitted = untimed = 0
        for trail in self.trails.matching(wanted, changed=changed):
            filtered += (known := trail.state != "unknown")
            if fields.admit(trail, cells := fields.cells(trail, self.trails.picked)):
                admitted += known
                if any(wanted.period):
                    untimed += not all(instant_of(one.timestamp) for one in trail.outlines)
                yield trail, cells
        fields.look_further(self.trails.matching(Filter()), self.trails.picked, self.checks)
        if untimed:
            some = counted(untimed, "trail has", "trails have")
            self.checks.warn(f"{some} a time that cannot be read, which fits any period.")
        if not filtered and not (changed and self._asked_before):
            self.checks.learn(NearMisses(misses := near_misses(wanted, self.trails.fold)))
            for miss in misses:
                self.checks.warn(near_miss_in_words(miss))
        for name, value in () if admitted else fields.near:
            self.checks.warn(f"The log has the {visible(name)} {quoted(value, 200)}.")

    def is_news(self, alarm: object) -> bool:
        """For a row that tells of a state: whether to give it. With `--new`, it is given once."""
        if not (self.new and self._cache):
            return True
        return self._cache.store.is_news(self._question, _digest(alarm))

    def link(self, capsule_id: str) -> str:
        """A capsule's permalink."""
        return self.trails.link(self._home, capsule_id)


def _digest(value: object) -> bytes:
    return sha256(json.dumps(value).encode()).digest()


def asking(log: StrPath, trust: Trust, file: StrPath, options: Sequence[str] = ()) -> Asked:
    """Call it first, so that a report that has nowhere to go is refused before a long scan."""
    if Path(file).is_dir() or not Path(file).parent.is_dir():
        raise CapsulelogError(f"{file}: a report needs a file's name, in a folder that exists")
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return Asked(str(log), now, trust, str(file), options=options)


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
