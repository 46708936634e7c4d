"""Explore's question: the search box and the filters as one `Filter`, and that in words."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from ..capsule.times import instant_of
from ..inputs.fields import Fields, parse_field
from ..inputs.values import Values
from ..log.permalink import parse_address
from ..problems import Malformed
from ..scan.picks import Picks
from ..text import quoted, visible
from ..trails.fold import Fold
from ..trails.near_misses import names_near, near_misses
from ..trails.trail import NAME_IN, Filter, Member, Trail
from .trail_words import FINDING_LABELS, HUMAN_LABELS, STATE_LABELS

Terms = Mapping[str, Sequence[str]]
"""What the page's controls hold. `q` is the search box. The rest are named as options are."""

TITLES = {
    "action": "Action id has",
    "capsule": "Record id starts with",
    "state": "Outcome",
    "human": "Human decision",
    "finding": "Warning sign",
    "ran": "Carried out",
    "agent": "Agent",
    "operator": "Acting for",
    "effect": "Kind of action",
    "model": "Model",
    "epoch": "Agent's set-up (epoch)",
    "from": "From",
    "to": "To",
}
CHOICES: dict[str, Mapping[Any, str]] = {
    "state": STATE_LABELS,
    "human": HUMAN_LABELS,
    "finding": FINDING_LABELS,
    "ran": {"yes": "It was sent, however that ended"},
}
MAX_SEARCH = 1000
_SHORTEST_ID = 4
_LONGER_THAN_A_WORD = 8
_LONGER_THAN_AN_ORDER = 16
_VALUES_SHOWN = 3


class Change(NamedTuple):
    """A link to a question that differs from this one."""

    label: str
    terms: Terms
    """The controls that it sets. An empty list clears one."""
    trails: int | None = None
    """How many trails are certain to match then."""


class _Reading(NamedTuple):
    """What the search box's text may mean."""

    label: str
    term: str
    values: list[str]
    assumed: bool
    """It is likely enough to be shown without asking."""


def _is_certain(wanted: Filter, trail: Trail) -> bool:
    """A filter also lets through what it cannot rule out, such as a time that cannot be read."""
    given = wanted.conditions
    if not wanted.is_met_by(trail) or (trail.state == "unknown" and "human" in given):
        return False
    if "action" in given:
        ids = [one.action_id for one in trail.outlines]
        if not any(part in name for name in ids for part in given["action"]):
            return False
    return wanted.period == (None, None) or bool(days_of(trail, wanted))


def days_of(trail: Trail, wanted: Filter) -> set[str]:
    """The UTC days on which a trail has a step within the period that is asked for."""
    start, end = wanted.period
    times = filter(None, (instant_of(one.timestamp) for one in trail.outlines))
    return {at.date().isoformat() for at in times if (start or at) <= at <= (end or at)}


def filters_in(terms: Terms) -> Filter:
    """The filters without the search box, whose text takes the place of any on ids."""
    if len(text := _text_in(terms)) > MAX_SEARCH:
        raise Malformed(f"a search may have at most {MAX_SEARCH:,} characters")
    filters = Filter.of(terms)
    return filters.but(action=None, capsule=None) if text else filters


def fields_in(terms: Terms, values: Values | None, usual: Sequence[str] = ()) -> Fields:
    """The columns, which are the `usual` until the reader chooses, and the conditions on fields."""
    where: dict[str, list[str]] = {}
    for condition in terms.get("where", ()):
        name, _, value = condition.partition("=")
        if values is None and parse_field(name).is_raw:
            raise Malformed(
                f"the log has only a fingerprint of {quoted(name)}. Ask its operator for the "
                "folder of values, and drop that on this page"
            )
        where.setdefault(name, []).append(value)
    columns = (one for one in terms.get("field", usual) if values or not parse_field(one).is_raw)
    return Fields(columns, where, values)


def _text_in(terms: Terms) -> str:
    """A name that is copied from a sentence brings the marks that isolated it there."""
    return " ".join(re.sub("[\u2068\u2069]", "", ",".join(terms.get("q", ()))).split())


def in_words(term: str, values: Sequence[str]) -> str:
    """One condition, such as: Outcome: Open or Refused."""
    words = [CHOICES.get(term, {}).get(value) or quoted(value) for value in values[:_VALUES_SHOWN]]
    if more := len(values[_VALUES_SHOWN:]):
        words.append(f"{more:,} more")
    joint = " " if term in ("action", "capsule", "from", "to") else ": "
    return f"{TITLES[term]}{joint}{' or '.join(words)}"


def _where_in_words(name: str, values: Iterable[str]) -> str:
    return f"{visible(name, 80)} is {' or '.join(map(quoted, values))}"


class Search:
    """A question, read in the light of the trails that there are."""

    def __init__(
        self,
        terms: Terms,
        trails: Sequence[Trail],
        fields: Fields,
        picked: Callable[[Member], Picks],
    ) -> None:
        self.trails, self.fields, self.picked = trails, fields, picked
        self._text, self._filters = _text_in(terms), filters_in(terms)
        self._readings = [
            one for one in _readings(self._text, trails) if one.term not in self._filters.conditions
        ]
        self._taken = next((one for one in self._readings if one.assumed), None)
        if self._text and not self._taken:
            self._taken = _Reading(in_words("action", [self._text]), "action", [self._text], True)
        self.wanted = self._read_as(self._taken) if self._taken else self._filters

    def _read_as(self, reading: _Reading) -> Filter:
        return self._filters.but(**{reading.term: reading.values})

    def is_certain(self, trail: Trail, wanted: Filter) -> bool:
        """Whether a trail that the fields admit matches by what is known of it."""
        return _is_certain(wanted, trail) and not (trail.state == "unknown" and self.fields.where)

    def _count(self, wanted: Filter) -> int:
        fields = self.fields.aside()
        return sum(
            not fields.where or fields.admit(trail, fields.cells(trail, self.picked))
            for trail in self.trails
            if self.is_certain(trail, wanted)
        )

    def _where_but(self, name: str, *values: str) -> Terms:
        where = self.fields.where | {name: values}
        return {"where": [f"{field}={one}" for field, asked in where.items() for one in asked]}

    @property
    def conditions(self) -> list[Change]:
        """What is asked, in words. Each comes with the change that lifts it."""
        asked = [Change(self._taken.label, {"q": []})] if self._taken else []
        for term, values in self._filters.conditions.items():
            asked.append(Change(in_words(term, values), {term: []}))
        for name, wanted in self.fields.where.items():
            asked.append(Change(_where_in_words(name, wanted), self._where_but(name)))
        return asked

    @property
    def other_readings(self) -> list[Change]:
        """What else the text may mean. "1001" can be an order, an entry and the start of an id."""
        return [
            Change(one.label, {"q": [], one.term: one.values}, self._count(self._read_as(one)))
            for one in self._readings
            if one is not self._taken
        ]

    def near_misses(self, fold: Fold) -> list[Change]:
        """For an answer with nothing certain in it: the small changes that would find something."""
        misses = [(term, name) for term, name, _ in near_misses(self.wanted, fold)]
        if self._taken and self._taken not in self._readings:
            misses[:0] = [
                ("action", one) for one in names_near([self._text], fold.store.names("action"))
            ]
        changes = [
            Change(_where_in_words(name, [value]), self._where_but(name, value))
            for name, value in self.fields.near
        ]
        for term, name in dict.fromkeys(misses):
            terms: dict[str, list[str]] = {term: [name] if name else []}
            if self._taken and self._taken.term == term:
                terms["q"] = []
            lifted = f"Without this: {in_words(term, self.wanted.conditions[term])}"
            count = self._count(self.wanted.but(**{term: name}))
            if name or count:
                changes.append(Change(in_words(term, [name]) if name else lifted, terms, count))
        return changes


def _readings(text: str, trails: Sequence[Trail]) -> Iterator[_Reading]:
    """Those that find something, the likeliest first. A bare number is only assumed an order's."""
    if not text:
        return
    is_number = not any(map(str.isalpha, text))
    if text.startswith(("http://", "https://")):
        with suppress(Malformed):
            if (target := parse_address(text).target) is not None:
                text = f"entry {target}" if isinstance(target, int) else target
    pattern, lower = _however_spelt(text), text.lower()
    outlines = [outline for trail in trails for outline in trail.outlines]
    for term, name_in in NAME_IN.items():
        found = filter(None, map(pattern.search, set(map(name_in, outlines))))
        if spellings := sorted({one[0] if term == "action" else one.string for one in found}):
            yield _Reading(
                in_words(term, spellings), term, spellings, term == "action" or not is_number
            )

    members = [member for trail in trails for member in trail.members]
    if number := re.fullmatch("(entry)?[ :#]*([0-9][0-9,]{0,24})", lower):
        entry = int(number[2].replace(",", ""))
        ids = {one.capsule_id for one in members if entry == one.entry or entry in one.further}
        if ids:
            yield _Reading(f"Entry {entry:,} of the log", "capsule", [*ids], bool(number[1]))
    start = lower.replace(" ", "")
    if re.fullmatch(f"[0-9a-f]{{{_SHORTEST_ID},64}}", start) and (
        len(start) == 64 or any(one.capsule_id.startswith(start) for one in members)
    ):
        assumed = len(start) >= (_LONGER_THAN_AN_ORDER if is_number else _LONGER_THAN_A_WORD)
        yield _Reading(in_words("capsule", [start]), "capsule", [start], assumed)


def _however_spelt(text: str) -> re.Pattern[str]:
    """The text in any case, and with any spaces or punctuation.

    Digits that were typed together stay together, or 1002 would be found in 2026-10-02.
    """
    plain = unicodedata.normalize("NFKC", text)
    loose = "".join(
        re.escape(one) + ("" if one.isdigit() and following.isdigit() else r"[\W_]*")
        for one, following in pairwise(f"{plain} ")
        if one.isalnum()
    ).removesuffix(r"[\W_]*")
    return re.compile("|".join(filter(None, (loose, re.escape(text)))), re.IGNORECASE)
