"""Reading the books: a CSV file as people save it, or Parquet. Every cell is read as text."""

import csv
import hashlib
import re
import shutil
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import TextIO

from capsuleverify.inputs.reconciling import Booked, DecimalMark, currency_in, key_text, numbers_in
from capsuleverify.problems import Malformed
from capsuleverify.text import quoted

from ..errors import about
from ..system.files import StrPath
from .analysis import Analysis, identifier

MAX_LINE = 1024 * 1024
_TITLE_LINES = 100
_SEPARATORS = ",;\t|"
_NOT_CSV = {
    b"PK\x03\x04": "a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x1f\x8b": "gzipped",
    b"\xff\xfe": "in UTF-16",
    b"\xfe\xff": "in UTF-16",
}
_AS_TEXT = re.compile(r'="(.*)"')  # How exports keep a spreadsheet from dropping zeros.
_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]{2}")
_TOTAL = re.compile(r"((grand )?total|sum)?:?", re.IGNORECASE)
_UNDECODED = re.compile("[\udc80-\udcff]")


class Books:
    """Call `rows` once. Then `marks` has the decimal mark of each compared column."""

    def __init__(
        self,
        file: StrPath,
        keys: Sequence[str],
        compared: Sequence[str],
        mark: DecimalMark | None,
        analysis: Analysis,
    ) -> None:
        """It reads a copy, so that the digest is of what was compared, even from a pipe."""
        self.name, self._analysis, self._mark = str(file), analysis, mark
        self._columns, self._keys = [*keys, *compared], len(keys)
        self._copy: Path = analysis.folder / "books"
        with about(file), open(file, "rb") as source, self._copy.open("w+b") as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            self._start = copy.read(4)
            copy.seek(0)
            self.sha256 = hashlib.file_digest(copy, "sha256").hexdigest()
        self.identity = str(Path(file).resolve()) if Path(file).is_file() else self.sha256
        """What tells these books from others, as they grow. A pipe has only its contents."""
        self.header_line = 1
        self.mixed_currencies: dict[str, list[str]] = {}
        """Of each compared column that has more than one."""
        self._typed: set[str] = set()
        """Parquet's columns that are not text, and so are read with a decimal point."""
        self.marks: list[str] = []
        self.totals: list[int] = []
        """The lines that have no key, and only add up the rows above them."""

    def rows(self) -> Iterator[Booked]:
        """Each row that is not empty. What is ambiguous is an error, at the latest at the end."""
        parquet = self._start == b"PAR1"
        columns = [_Numbers(name, self._mark) for name in self._columns[self._keys :]]
        with about(self.name):
            for line, cells in self._parquet() if parquet else self._csv():
                keys, compared = cells[: self._keys], cells[self._keys :]
                numbers = list(zip(columns, compared, strict=True))
                is_labelled = _TOTAL.fullmatch("".join(keys))
                if is_labelled and any(column.adds_up_to(cell) for column, cell in numbers):
                    self.totals.append(line)
                    continue
                for column, cell in numbers:
                    column.see(line, cell)
                yield Booked(line, keys, compared)
            for name, column in zip(self._columns[self._keys :], columns, strict=True):
                self.marks.append("." if name in self._typed else column.mark())
                if len(column.currencies) > 1:
                    self.mixed_currencies[name] = sorted(column.currencies)[:10]

    def _parquet(self) -> Iterator[tuple[int, list[str]]]:
        select, file = self._analysis.select, str(self._copy)
        described = list(select("DESCRIBE FROM read_parquet(?)", file, subject=self.name))
        header = [name for name, *_ in described]
        cells = []
        for name, at in zip(self._columns, self._places(header), strict=True):
            if described[at][1] not in ("VARCHAR", "BLOB"):
                self._typed.add(name)
            text = f"CAST({identifier(header[at])} AS VARCHAR)"
            if described[at][1] in ("DOUBLE", "FLOAT"):  # A data frame holds order 4417 as 4417.0.
                text = f"regexp_replace({text}, '\\.0$', '')"
            cells.append(f"coalesce({text}, '')")
        every = ", ".join(f"CAST({identifier(name)} AS VARCHAR)" for name in header)
        # The other columns matter only where the key may be empty.
        whole = f"CASE WHEN regexp_matches({cells[0]}, '\\w') THEN '' ELSE concat({every}) END"
        statement = f"SELECT {whole}, {', '.join(cells)} FROM read_parquet(?)"
        for number, (text, *row) in enumerate(select(statement, file, subject=self.name), 1):
            if self._is_row(read := list(map(key_text, row)), text):
                yield number, read

    def _is_row(self, cells: Sequence[str], whole: str) -> bool:
        """With no key, and no digit in any column, it is empty, a caption or a line of units."""
        return any(cells[: self._keys]) or bool(re.search(r"\d", whole))

    def _csv(self) -> Iterator[tuple[int, list[str]]]:
        for start, kind in _NOT_CSV.items():
            if self._start.startswith(start):
                raise Malformed(f"it is {kind}; save it as CSV in UTF-8")
        # A byte that is not UTF-8 matters only in a cell that is compared.
        with self._copy.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            start_lines = list(islice(_lines(file), _TITLE_LINES))
            separator, above, header = self._header(start_lines)
            places, width = self._places(header), len(header)
            self._pass_titles(start_lines[:above], separator)
            first_of_width: dict[bool, int] = {}  # By whether the row is wider than the header.
            file.seek(0)
            lines = islice(_lines(file), above, None)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
            line = above + 1
            try:
                for row in reader:
                    if "".join(row[width:]).strip():
                        raise Malformed(
                            f"line {line:,} has more cells than the header; a cell with "
                            f"{quoted(separator)} in it needs quotes"
                        )
                    if row != header and "".join(row).strip():
                        row += [""] * (width - len(row))
                        cells = [self._cell(line, n, row[at]) for n, at in enumerate(places)]
                        if self._is_row(cells, "".join(row)):
                            first_of_width.setdefault(len(row) > width, line)
                            yield line, cells
                    line = above + reader.line_num + 1
            except csv.Error as error:
                raise Malformed(f"line {line:,} is not CSV ({error}); look at its quotes") from None
        # Either some rows end in a stray separator, or one has split a cell and moved the rest.
        if len(first_of_width) > 1:
            raise Malformed(
                f"line {first_of_width[True]:,} has more cells than the header, and line "
                f"{first_of_width[False]:,} has not; a cell with {quoted(separator)} in it needs "
                "quotes"
            )

    def _pass_titles(self, lines: list[str], separator: str) -> None:
        """Find the line on which the header starts. No other table may lie above it."""
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        keys = set(map(_plain, self._columns[: self._keys]))
        headed: dict[int, int] = {}  # The line that names a key, by the cell's place.
        for row in reader:
            if reader.line_num == len(lines):
                return
            for at, cell in enumerate(map(_plain, row)):
                if cell in keys:
                    headed.setdefault(at, self.header_line)
                elif cell and at in headed:
                    raise Malformed(
                        f"it has a header on line {headed[at]:,} and another on line "
                        f"{len(lines):,}; keep one table in a file"
                    )
            self.header_line = reader.line_num + 1

    def _header(self, lines: list[str]) -> tuple[str, int, list[str]]:
        """The separator, the lines up to the header's end, and the likeliest header."""
        wanted = set(map(_plain, self._columns))
        best: tuple[str, int, list[str]] = ",", 0, []
        most = 0, 0
        for separator in _SEPARATORS:
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            try:
                for row in reader:
                    likeness = len(wanted.intersection(map(_plain, row))), sum(map(bool, row))
                    if likeness > most:
                        most, best = likeness, (separator, reader.line_num, row)
                    if likeness[0] == len(wanted) and likeness[1] > 1:
                        break  # Further down, a cell may happen to be a column's name.
            except csv.Error:
                continue
        if not best[2]:
            raise Malformed("it is empty")
        return best

    def _places(self, header: Sequence[str]) -> list[int]:
        places = []
        for name in self._columns:
            found = [at for at, cell in enumerate(header) if cell.strip() == name]
            found = found or [at for at, cell in enumerate(header) if _plain(cell) == _plain(name)]
            if len(found) > 1:
                raise Malformed(f"it has {len(found)} columns named {quoted(name)}; rename one")
            if not found:
                if _UNDECODED.search("".join(header)):
                    raise Malformed("its header is not UTF-8 text; save it as CSV in UTF-8")
                there = ", ".join(quoted(cell, 40) for cell in header[:30])
                raise Malformed(f"it has no column {quoted(name)}; its header seems to be {there}")
            places += found
        return places

    def _cell(self, line: int, column: int, cell: str) -> str:
        if not cell.isascii() and _UNDECODED.search(cell):
            raise Malformed(f"line {line:,} is not UTF-8 text; save it as CSV in UTF-8")
        cell = key_text(cell)
        if column < self._keys and _ROUNDED.fullmatch(cell):
            raise Malformed(
                f"on line {line:,}, a spreadsheet has rounded the key to {quoted(cell)}; export "
                f"the column {quoted(self._columns[column])} as text"
            )
        return found[1] if (found := _AS_TEXT.fullmatch(cell)) else cell


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise Malformed("it has a line of over 1 MiB, so it is not CSV")
        yield line


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", key_text(name)).casefold()


class _Numbers:
    """A column's sum, and its decimal mark: 2,50 shows that, and 1,234 needs it."""

    def __init__(self, name: str, given: DecimalMark | None) -> None:
        self._name, self._given = name, given
        self._shown: set[str] = set()
        self._ambiguous: tuple[int, str] | None = None
        self.currencies: set[str] = set()
        self._count = 0
        self._sums = {".": Decimal(0), ",": Decimal(0)}

    def see(self, line: int, cell: str) -> None:
        if not (readings := numbers_in(cell)):
            return
        self._count += 1
        if currency := currency_in(cell):
            self.currencies.add(currency)
        for mark in self._sums:
            self._sums[mark] += readings.get(mark, next(iter(readings.values())))
        if len(readings) == 1:
            self._shown |= readings.keys()
        elif readings["."] != readings[","] and not self._ambiguous:
            self._ambiguous = line, cell

    def adds_up_to(self, cell: str) -> bool:
        return self._count > 1 and not numbers_in(cell).items().isdisjoint(self._sums.items())

    def mark(self) -> str:
        if self._given or not self._ambiguous or len(self._shown) == 1:
            return self._given or max(self._shown, default=".")
        line, cell = self._ambiguous
        either = " or ".join(f"{number:f}" for number in numbers_in(cell).values())
        raise Malformed(
            f"on line {line:,}, the {quoted(self._name)} {quoted(cell)} may be {either}; say "
            "which with --decimal-mark . or --decimal-mark ,"
        )
