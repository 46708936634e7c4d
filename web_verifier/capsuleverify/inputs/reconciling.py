"""The rules of `reconcile`: when a cell of the books equals a logged value, and what a pair shows.

No proof about a log finds an action that was never logged. Only other records can.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple, get_args

from ..capsule.times import day_of, instant_of
from ..scan.picks import text_of
from ..trails.trail import Trail
from .attempts import Attempt
from .fields import Cell, number_in

Outcome = Literal["matched", "differs", "not_logged", "not_in_books", "unknown"]
Note = Literal[
    "other_value", "repeated_key", "several_keys", "no_key", "outside_filters", "refused",
    "reverted", "failed", "not_run", "unsettled",
]  # fmt: skip
DecimalMark = Literal[".", ","]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
NOTES: tuple[Note, ...] = get_args(Note)

_UNDONE: dict[str, Note] = {
    "refused": "refused", "reverted": "reverted", "failed": "failed", "open": "not_run",
    "pending": "not_run",
}  # fmt: skip
_DIFFERENCES = {"other_value", "outside_filters"}

_USUAL = re.compile(r"-?(?:0|[1-9][0-9]*)([.,])[0-9]{1,2}")
_CURRENCY = re.compile(r"[$€£¥₹₩₽₺₪]|^[A-Z]{3}\s|\s[A-Z]{3}$")
_SIGNS = {
    "$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "₩": "KRW", "₽": "RUB", "₺": "TRY",
    "₪": "ILS",
}  # fmt: skip
_SPACING = re.compile(r"(?<=[0-9])[\s'\u2019](?=[0-9]{3}(?![0-9]))")
_WRITTEN = {
    mark: re.compile(
        rf"(0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(\{group}[0-9]{{2,3}})*\{group}[0-9]{{3}}|(?=\{mark}))"
        rf"(\{mark}[0-9]+)?([eE][-+][0-9]{{1,2}})?"
    )
    for mark, group in ((".", ","), (",", "."))
}


def numbers_in(cell: str) -> dict[str, Decimal]:
    """What a cell comes to under each decimal mark that fits it: 1,234 has two readings."""
    if usual := _USUAL.fullmatch(cell):
        return {usual[1]: Decimal(cell.replace(",", "."))}
    text = _CURRENCY.sub("", unicodedata.normalize("NFKC", cell)).replace("\u2212", "-").strip()
    bracketed = text.startswith("(") and text.endswith(")")
    negative = bracketed or text.startswith("-") or text.endswith("-")
    if bracketed:
        text = text[1:-1]
    elif negative or text.startswith("+"):
        text = text[1:] if text[0] in "+-" else text[:-1]
    text = _SPACING.sub("", text.strip())
    return {
        mark: Decimal(
            "-" * negative + text.replace("," if mark == "." else ".", "").replace(",", ".")
        )
        for mark, form in _WRITTEN.items()
        if form.fullmatch(text)
    }


def currency_in(cell: str) -> str:
    """The code of the currency that `numbers_in` ignores, or "". A code outranks a sign."""
    found = [one.strip() for one in _CURRENCY.findall(unicodedata.normalize("NFKC", cell))]
    written = max(found, key=len, default="")
    return _SIGNS.get(written, written)


def key_text(value: Any) -> str:
    """A key is text, so that 004417 is not 4417. Space around it, and Unicode's forms, are not."""
    return unicodedata.normalize("NFC", text_of(value).strip())


def is_same(cell: str, mark: str, value: Any) -> bool:
    """Numbers and times are compared as such, and all else as text."""
    if (number := number_in(value)) is not None:
        booked = numbers_in(cell)
        return number == booked.get(mark, next(iter(booked.values()), None))
    if isinstance(value, bool):
        return cell.lower() == text_of(value)
    if isinstance(value, str) and (instant := instant_of(value)):
        return cell == day_of(value) or instant == (instant_of(cell) or instant_of(f"{cell}Z"))
    return key_text(cell) == key_text(value)


class Booked(NamedTuple):
    """A row of the books."""

    line: int
    keys: Sequence[str]
    compared: Sequence[str]


class Action(NamedTuple):
    """An attempt in a trail, as much of it as the comparison needs."""

    compared: Sequence[Cell]
    undone: bool
    """Some reading says that it did not take effect, or was taken back."""
    expected: bool
    """It meets the filters, and by some reading belongs in the books."""
    unknown: bool
    notes: Sequence[Note]
    row: Any
    """Whatever the caller will show of it."""

    @classmethod
    def of(
        cls, trail: Trail, attempt: Attempt, compared: Sequence[Cell], row: Any, *, wanted: bool
    ) -> "Action":
        """A trail that is not `wanted` can only explain a row that would else be `not_logged`."""
        undone = [_UNDONE[state] for state in attempt.readings if state in _UNDONE]
        notes: list[Note] = [*undone]
        if attempt.failed_later:
            notes.append("failed")
        if trail.human == "refused":
            notes.append("refused")
        if trail.state == "unsettled":
            notes.append("unsettled")
        if not wanted:
            notes.append("outside_filters")
        expected = wanted and len(undone) < len(attempt.readings)
        return cls(compared, bool(undone), expected, "unknown" in attempt.readings, notes, row)


class Pair(NamedTuple):
    """One row of the answer."""

    result: Outcome
    notes: list[Note]
    booked: Booked | None
    action: Action | None


def pairs_among(
    books: Sequence[Booked], actions: Sequence[Action], marks: Sequence[str]
) -> Iterator[Pair]:
    """Pair off the rows and the trails that share a key. `marks` are the columns' decimal marks.

    One payment never explains two rows. An action that did not take effect and is not in the books,
    such as a refusal before a second try, is no difference and gives no pair.
    """
    if len(books) == len(actions) == 1:  # The usual case.
        yield _judged(books[0], actions[0], _agrees(books[0], actions[0], marks), [])
        return
    expected = sum(action.expected for action in actions)
    repeated: list[Note] = ["repeated_key"] if len(books) > 1 or expected > 1 else []
    free = dict(enumerate(actions))
    partners: dict[int, tuple[Action, bool]] = {}
    for must_be_expected, must_agree in (
        (True, True),
        (True, False),
        (False, True),
        (False, False),
    ):
        for place, booked in enumerate(books):
            for at, action in () if place in partners else free.items():
                if action.expected == must_be_expected:
                    agrees = _agrees(booked, action, marks)
                    if agrees or not must_agree:
                        partners[place] = free.pop(at), agrees
                        break
    for place, booked in enumerate(books):
        if place in partners:
            yield _judged(booked, *partners[place], repeated)
        else:
            yield Pair("not_logged", repeated, booked, None)
    for action in free.values():
        if action.expected:
            result: Outcome = "unknown" if action.unknown else "not_in_books"
            yield Pair(result, _in_order([*repeated, *action.notes]), None, action)


def _agrees(booked: Booked, action: Action, marks: Sequence[str]) -> bool:
    """Whether nothing that is known differs. An empty cell agrees with a field that is absent."""
    return all(
        all(is_same(cell, mark, value) for value in values) if values else missing or not cell
        for cell, mark, (values, missing) in zip(
            booked.compared, marks, action.compared, strict=True
        )
    )


def _judged(booked: Booked, action: Action, agrees: bool, repeated: list[Note]) -> Pair:
    notes: list[Note] = (
        [*repeated, *action.notes] if agrees else ["other_value", *repeated, *action.notes]
    )
    result: Outcome = "matched"
    if action.unknown:
        result = "unknown"
    elif action.undone or not _DIFFERENCES.isdisjoint(notes):
        result = "differs"
    elif any(missing for _, missing in action.compared):
        result = "unknown"
    return Pair(result, _in_order(notes), booked, action)


def _in_order(notes: list[Note]) -> list[Note]:
    return [note for note in NOTES if note in notes] if notes else notes
