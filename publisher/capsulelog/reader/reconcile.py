"""`reconcile`: the books and the trails wait on disk, and DuckDB brings each key's together."""

import json
import marshal
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import groupby, islice, product
from typing import Any, get_args

from capsuleverify.capsule.outline import shortened
from capsuleverify.inputs.attempts import EXTERNAL_REF, Attempt, attempts_in
from capsuleverify.inputs.fields import Cell, Cells, Fields, joined, loosely, number_in
from capsuleverify.inputs.reconciling import (
    NOTES,
    OUTCOMES,
    Action,
    Booked,
    DecimalMark,
    Pair,
    key_text,
    pairs_among,
)
from capsuleverify.ports import quiet
from capsuleverify.present.report_file import Listing, Paper, counts_of, in_words
from capsuleverify.present.rows import (
    Members,
    Tally,
    aligned,
    field_text,
    headings_of,
    row_of,
    short,
)
from capsuleverify.text import counted, quoted
from capsuleverify.trails.trail import Filter, Trail

from ..errors import CapsulelogError
from ..system.files import StrPath
from .analysis import Analysis
from .books import Books
from .matches import Reconciled
from .query import Inquiry, QueryRun
from .questions import QueryOptions, terms_of

MAX_REPEATS = 1000
"""Rows and trails that may share a key."""
_MOST_KEYS = 100  # of one attempt
_NAMES_CURRENCY = re.compile("currency|ccy", re.IGNORECASE)
_CIRCUMSTANCES = ("state", "human", "finding", "ran", "from", "to")
_LABELS = {
    "matched": "In the books and the log alike",
    "differs": "In both, but not alike",
    "not_logged": "In the books, and not in the log",
    "not_in_books": "In the log, and not in the books",
    "unknown": "Unknown, for want of a value or a text",
    "other_value": "A compared value differs",
    "repeated_key": "The key is repeated",
    "several_keys": "The trail has several keys",
    "no_key": "It has no key",
    "outside_filters": "The trail does not meet the filters",
    "refused": "The action was refused",
    "reverted": "The action was reverted",
    "failed": "The action failed",
    "not_run": "The action has not run",
    "unsettled": "Another key tells the action otherwise",
}


def reconciliation_of(
    run: QueryRun,
    options: QueryOptions,
    file: StrPath,
    on: Mapping[str, str],
    compare: Mapping[str, str],
    mark: DecimalMark | None,
) -> Inquiry:
    """The books are read now, so that a fault in them is told before a long scan."""
    if not on:
        raise CapsulelogError("say which column is the key, with --on COLUMN=FIELD")
    if mark not in (None, *get_args(DecimalMark)):
        raise CapsulelogError("the decimal mark is . or ,")
    if options.get("format") == "ledger":
        raise CapsulelogError("the books have no capsules; for a ledger, use `capsulelog query`")
    analysis = run.enter_context(Analysis())
    books, join = Books(file, [*on], [*compare], mark, analysis), run.enter_context(_Join(analysis))
    for count, booked in enumerate(books.rows(), 1):
        join.add(booked.keys, booked)
        if count % 10_000 == 0:
            options.get("progress", quiet)("Reading the books", count, None)
    wanted, fields, words = terms_of(run, options, [*on.values(), *compare.values()])
    words += [f"--decimal-mark={mark}"] if mark else []
    return _Reconciliation(wanted, fields, words, books, join, on, compare)


class _Join(ExitStack):
    """A sort-merge join. Only each item's key and its place in a file go through the sort."""

    def __init__(self, analysis: Analysis) -> None:
        super().__init__()
        self._analysis, self._index = analysis, analysis.folder / "keys.tsv"
        self._keys = self.enter_context(self._index.open("w", encoding="ascii", newline=""))
        self._items = self.enter_context((analysis.folder / "items").open("w+b"))
        self._end = 0

    def add(self, key: Sequence[str], item: Booked | Action) -> None:
        """An item whose key has an empty part is joined to nothing."""
        spelt = json.dumps(list(map(shortened, key))) if all(key) else ""
        plain: tuple[Any, ...] = (True, key, *item)
        if isinstance(item, Action):
            plain = (False, key, list(map(tuple, item.compared)), *item[1:])
        data = marshal.dumps(plain)
        self._keys.write(f"{spelt}\t{self._end}\t{len(data)}\n")
        self._end += self._items.write(data)

    def groups(self) -> Iterator[tuple[Sequence[str], list[Booked], list[Action]]]:
        """The items of each key, in the order of keys. Those with none come last, one by one."""
        self._keys.flush()
        if not self._end:
            return
        table = (
            "read_csv($1, columns = {key: 'VARCHAR', place: 'BIGINT', size: 'BIGINT'}, "
            "delim = '\t', quote = '', escape = '', header = false, auto_detect = false)"
        )
        file, select = str(self._index), self._analysis.select
        # A key that is too common is found before any row has been written.
        common = f"SELECT key FROM {table} WHERE key NOT NULL GROUP BY key HAVING count(*) > $2"
        for (spelt,) in select(f"{common} LIMIT 1", file, MAX_REPEATS):
            raise CapsulelogError(
                f"over {MAX_REPEATS:,} rows and trails have the key "
                f"{quoted(_shown(json.loads(spelt)))}; add another --on, to tell them apart"
            )
        ordered = select(f"FROM {table} ORDER BY key NULLS LAST, place", file)
        for _, group in groupby(ordered, lambda row: row[0] or row[1]):
            books, actions = [], []
            for _, place, size in group:
                self._items.seek(place)
                is_booked, key, first, *rest = marshal.loads(self._items.read(size))
                if is_booked:
                    books.append(Booked(first, *rest))
                else:
                    actions.append(Action(list(map(Cell._make, first)), *rest))
            yield key, books, actions


def _shown(key: Sequence[str]) -> str:
    return " / ".join(key) if any(key) else ""


class _Reconciliation(Inquiry):
    def __init__(
        self,
        wanted: Filter,
        fields: Fields,
        options: Sequence[str],
        books: Books,
        join: _Join,
        on: Mapping[str, str],
        compare: Mapping[str, str],
    ) -> None:
        super().__init__(wanted, fields, options)
        self._books, self._join, self._on, self._compare = books, join, on, compare
        self.sources = sorted({*self.sources, EXTERNAL_REF})
        self._needed = {*on.values(), *compare.values()}
        self._unread_outside = 0
        """Trails outside the filters that a missing value keeps from explaining a row."""
        has_currency = any(map(_NAMES_CURRENCY.search, [*on, *compare, *self._needed]))
        self._mixed = {} if has_currency else books.mixed_currencies
        self._counts: Counter[str] = Counter()
        self._tally, self._not_expected = Tally(), 0
        self._listings = Listing("To look at"), Listing("Matched")
        self._kept: list[dict[str, Any]] = []
        self._unpaired: dict[str, dict[str, str]] = {"not_logged": {}, "not_in_books": {}}

    @property
    def terms(self) -> list[str]:
        return [self._books.identity, *self._words]

    @property
    def _words(self) -> list[str]:
        on = (f"--on={column}={field}" for column, field in self._on.items())
        compare = (f"--compare={column}={field}" for column, field in self._compare.items())
        return [*on, *compare, *super().terms]

    def _file_trails(self, run: QueryRun) -> None:
        """A row whose trail only misses the period or the state must not be called not logged."""
        names = run.trails.names
        for trail, cells in run.found(self):
            self._file(
                run, self._tally.add(trail) if run.reports else trail, cells, names, wanted=True
            )
        wider = self.wanted.but(**dict.fromkeys(_CIRCUMSTANCES))
        if wider.conditions != self.wanted.conditions:
            aside = self.fields.aside()
            for trail in run.trails.matching(wider):
                if self.wanted.matches(trail):
                    continue
                if aside.admit(trail, cells := aside.cells(trail, run.trails.picked)):
                    self._file(run, trail, cells, names, wanted=False)
            self._unread_outside += aside.undecided

    def _file(
        self, run: QueryRun, trail: Trail, cells: Cells, names: Mapping[str, str], *, wanted: bool
    ) -> None:
        on, compare = [*self._on.values()], [*self._compare.values()]
        attempts = attempts_in(trail, cells, on, compare, run.trails.picked)
        keyed = [(attempt, self._keys_of(attempt)) for attempt in attempts]
        several = len({key for _, keys in keyed for key in keys}) > 1
        whole = {name: joined(cells[name].values()) for name in cells if name not in self._needed}
        unread = False
        for attempt, keys in keyed:
            self._refuse_mixed_currencies(attempt)
            row = row_of(trail, run.link, names, {**attempt.fields, **whole}).members()
            compared = [attempt.fields[name] for name in compare]
            action = Action.of(trail, attempt, compared, row, wanted=wanted)
            if several:
                action = action._replace(notes=[*action.notes, "several_keys"])
            if len(keys) > _MOST_KEYS or any(attempt.fields[name].missing for name in on):
                action = action._replace(unknown=True, expected=wanted)
            unread |= action.unknown and not wanted
            self._not_expected += len(keys) if wanted and not action.expected else 0
            for key in keys:
                self._join.add(key, action)
        self._unread_outside += unread

    def _keys_of(self, attempt: Attempt) -> list[tuple[str, ...]]:
        parts = (attempt.fields[name].values for name in self._on.values())
        spelt = (dict.fromkeys(map(key_text, part)) or [""] for part in parts)
        return list(islice(product(*spelt), _MOST_KEYS + 1))

    def _refuse_mixed_currencies(self, attempt: Attempt) -> None:
        """Only the log shows whether `ORD 12` is an amount, or text that is compared whole."""
        for column, currencies in self._mixed.items():
            values = attempt.fields[self._compare[column]].values
            if any(number_in(value) is not None for value in values):
                raise CapsulelogError(
                    f"{self._books.name}: the column {quoted(column)} mixes "
                    f"{', '.join(currencies)}; give the currency a column, and --compare that too"
                )

    def headings(self, run: QueryRun) -> list[str]:
        books = [f"books.{column}" for column in self._compare]
        trail = headings_of(self.fields.names, producers=bool(run.trails.names))
        return ["result", "notes", "key", "line", *books, *trail]

    def rows(self, run: QueryRun) -> Iterator[Members]:
        self._file_trails(run)
        blank = dict.fromkeys(self.headings(run))
        for key, books, actions in self._join.groups():
            for nth, pair in enumerate(pairs_among(books, actions, self._books.marks)):
                row = self._row(blank, key, pair)
                self._weigh(pair, row)
                noteworthy = pair.result != "matched" or bool(row["notes"])
                # A row may move down the books, and is still the same difference.
                if not run.new or (
                    noteworthy and run.is_news(row | {"line": nth, "permalink": ""})
                ):
                    self._counts.update([pair.result, *row["notes"]])
                    self.to_report += noteworthy
                    if run.keeps_rows:
                        self._kept.append(row)
                    if run.reports:
                        listing = self._listings[0 if noteworthy else 1]
                        listing.add(partial(self._cells, row), row["permalink"])
                    yield row

    def _row(self, blank: dict[str, Any], key: Sequence[str], pair: Pair) -> dict[str, Any]:
        keyless = not all(key) and pair.result != "unknown"
        notes = [*pair.notes, "no_key"] if keyless else list(pair.notes)
        row = blank | {"result": pair.result, "notes": notes, "key": _shown(key) or None}
        if booked := pair.booked:
            row["line"] = booked.line
            for column, cell in zip(self._compare, booked.compared, strict=True):
                row[f"books.{column}"] = cell
        if pair.action:
            row |= pair.action.row
        return row

    def _weigh(self, pair: Pair, row: Members) -> None:
        """Note what a pair means beyond its own row."""
        if pair.result == "unknown" and row["state"] != "unknown":
            self.fields.undecided += 1
        if pair.action and not pair.action.expected and "outside_filters" not in pair.notes:
            self._not_expected -= 1
        unpaired = self._unpaired.get(pair.result)
        if unpaired is not None and row["key"] and len(unpaired) < 10_000:
            unpaired[loosely(row["key"])] = row["key"]

    def table(self, run: QueryRun) -> Iterator[str]:
        return aligned(map(self._cells, self.rows(run)))

    def _cells(self, row: Members) -> dict[str, str]:
        cells = {
            "RESULT": row["result"],
            "KEY": short(row["key"] or ""),
            "LINE": str(row["line"] or "-"),
        }
        for column, name in self._compare.items():
            cells[f"books.{column}"] = short(row[f"books.{column}"] or "")
            cells[f"{name} "] = short(field_text(row, name))
        for name in self.fields.names:
            if name not in self._needed:
                cells[f"{name} "] = short(field_text(row, name))
        return cells | {
            "STATE": row["state"] or "-",
            "NOTES": " ".join(row["notes"]) or "-",
            "TRAIL": (row["trail"] or "-")[:12],
        }

    def conclude(self, run: QueryRun) -> Reconciled:
        booked, logged = self._unpaired["not_logged"], self._unpaired["not_in_books"]
        alike = ((key, logged[like]) for like, key in booked.items() if like in logged)
        if pair := next((pair for pair in alike if pair[0] != pair[1]), None):
            run.checks.warn(
                f"The books have the key {quoted(pair[0])} and the log has {quoted(pair[1])}. "
                "Keys are compared as text; has a spreadsheet changed them?"
            )
        for line in self._books.totals:
            run.checks.warn(f"Line {line:,} of the books is the total of those above, and no row.")
        if self._books.header_line > 1:
            line = self._books.header_line
            run.checks.warn(
                f"The books' header is on line {line:,}, and nothing above it is a row."
            )
        if self._unread_outside and self._counts["not_logged"]:
            some = counted(self._unread_outside, "trail", "trails")
            run.checks.warn(
                f"A row that is not_logged may be logged after all: a value is missing for {some} "
                "outside the filters."
            )
        if self._counts["unknown"] and self._counts["not_logged"]:
            run.checks.warn("A row that is not_logged may belong to a trail that is unknown.")
        results: dict[str, int] = {result: self._counts[result] for result in OUTCOMES}
        notes: dict[str, int] = {note: self._counts[note] for note in NOTES if self._counts[note]}
        return Reconciled(self._books.sha256, results, notes, self._not_expected, self._kept)

    def paper(self) -> Paper:
        among = in_words(self.wanted.conditions, self.fields.where)
        trails = f"the trails that match: {among}" if among else "the log"
        question = f"Where do the books in {self._books.name} differ from {trails}?"
        counts = [("Rows", sum(self._counts[result] for result in OUTCOMES))]
        counts += [(f"{label} ({name})", self._counts[name]) for name, label in _LABELS.items()]
        counts += [("Trails that took no effect, and are not in the books", self._not_expected)]
        return Paper(
            "Reconciliation",
            question,
            ["reconcile", self._books.name, *self._words, *self.options],
            [*counts, *counts_of(self._tally)],
            self._listings,
            [(self._books.name, self._books.sha256)],
            f"{counted(self.to_report, 'row needs', 'rows need')} a look.",
        )
