"""`--field` and `--where`: what a trail's capsules say at a path, or the values behind them."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from ..capsule.disclosure import ALIASES, DIGESTS, Digest
from ..capsule.outline import shortened
from ..kernel.report import Checklist
from ..problems import Malformed, Unproven
from ..scan.picks import DIGEST, MEMBER, Picks, at_path, text_of
from ..text import counted, quoted, visible
from ..trails.trail import Member, Trail
from .values import Kept, Values

MAX_FIELDS = 100
_SHORTHANDS = {
    "agent": "developer",
    "action": "action_id",
    "effect": "effect.type",
    "model": "model_attestation.model_id",
    "epoch": "epoch_id",
}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_PUNCTUATION = re.compile(r"[\W_]")
_MOST_NAMED = 12


class Field(NamedTuple):
    """A name such as `input.amount` or `effect.external_ref`, and where to look for it."""

    name: str
    source: str
    path: tuple[str, ...] = ()
    """Within the raw value, if the source is a digest."""

    @property
    def is_raw(self) -> bool:
        """Whether it is in a value that the capsule holds only a digest of."""
        return self.source.startswith(DIGEST)


def parse_field(name: str) -> Field:
    """Raises `Malformed` unless it is a dotted path."""
    first, *rest = steps = name.split(".")
    if not all(steps) or not name.isprintable() or len(steps) > 32:
        raise Malformed(f"{quoted(name)} is not a field like input.amount or effect.type")
    if (raw := ALIASES.get(first, first)) in DIGESTS:
        return Field(name, DIGEST + raw, tuple(rest))
    return Field(name, MEMBER + _SHORTHANDS.get(name, name))


def number_in(value: Any) -> Decimal | None:
    """The number that a producer wrote. With a leading zero, as in 004417, it is a name."""
    text = text_of(value)
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def loosely(text: str) -> str:
    """Without what people and spreadsheets drop from a name: case, punctuation, leading zeros."""
    return _PUNCTUATION.sub("", text.casefold()).lstrip("0")


def _equals(value: Any, asked: str) -> bool:
    if text_of(value) in (asked, shortened(asked)):
        return True
    return (number := number_in(asked)) is not None and number == number_in(value)


class Cell(NamedTuple):
    """What some capsules have in one field."""

    values: list[Any]
    """Each once, in the order of the steps."""
    missing: bool = False
    """One of them may have another, in a value or a text that is not at hand."""

    @property
    def shown(self) -> Any:
        """The value, or a list if the capsules differ, or None."""
        return self.values if len(self.values) > 1 else next(iter(self.values), None)


Cells = Mapping[str, Mapping[str, Cell]]
"""By a field's name, and then by capsule id."""


def joined(cells: Iterable[Cell]) -> Cell:
    """Several capsules' cells as one."""
    values, missing = dict[str, Any](), False
    for cell in cells:
        values.update((text_of(value), value) for value in cell.values)
        missing |= cell.missing
    return Cell(list(values.values()), missing)


@dataclass
class ValueCounts:
    """Of the digests that an answer needed, counted once in each trail."""

    values_checked: int = 0
    values_missing: int = 0


class Fields:
    """One question's fields. Give its `sources` to the scan, and then ask for each trail."""

    def __init__(
        self,
        names: Iterable[str] = (),
        where: Mapping[str, Collection[str]] | None = None,
        values: Values | None = None,
    ) -> None:
        """A field of `where` must have one of its values, and is shown too. Raises `Malformed`."""
        self.where = dict(where or {})
        self.names = list(dict.fromkeys([*names, *self.where]))
        if len(self.names) > MAX_FIELDS:
            raise Malformed(f"a question may have at most {MAX_FIELDS} fields")
        self._fields = list(map(parse_field, self.names))
        self.sources = sorted({field.source for field in self._fields})
        self._values, self._has_values = values or Values(), values is not None
        if values is None and (raw := [field.name for field in self._fields if field.is_raw]):
            raise Malformed(f"capsules hold only a digest of {raw[0]}; give --values")
        self.counts = ValueCounts()
        self.undecided = 0
        """Trails of which a missing value keeps the question from being answered."""
        self.near: dict[tuple[str, str], None] = {}
        """Some fields' values that `where` missed only by their spelling."""
        self._impostors: list[str] = []
        self._unseen = set(self.names)
        self._offered: dict[str, None] = {}
        self._asked = False

    def aside(self) -> "Fields":
        """The same fields, for trails that are no part of the answer and its counts."""
        return Fields(self.names, self.where, self._values)

    def cells(self, trail: Trail, picked: Callable[[Member], Picks]) -> Cells:
        """What each member has in each field."""
        found: dict[Digest, Kept | None] = {}
        cells: dict[str, dict[str, Cell]] = {name: {} for name in self.names}
        self._asked = True
        for member in trail.steps if self._fields else ():
            picks = picked(member)
            for field in self._fields:
                cells[field.name][member.capsule_id] = self._cell(field, picks, found)
        return cells

    def _cell(self, field: Field, picks: Picks, found: dict[Digest, Kept | None]) -> Cell:
        if field.source not in picks:
            return Cell([], missing=True)
        value = picks[field.source]
        if field.is_raw and value is not None:
            if (digest := Digest(*value)) not in found:
                found[digest] = self._find(digest)
            if (kept := found[digest]) is None:
                self._unseen.discard(field.name)
                return Cell([], missing=True)
            value = at_path(kept.value, field.path)
            if value is None and field.name in self._unseen and isinstance(kept.value, dict):
                self._offer(f"{field.name.partition('.')[0]}.{name}" for name in kept.value)
        if value is None:
            return Cell([])
        self._unseen.discard(field.name)
        return Cell([value])

    def _offer(self, names: Iterable[str]) -> None:
        if len(self._offered) < _MOST_NAMED:
            self._offered |= dict.fromkeys(names)

    def _find(self, digest: Digest) -> Kept | None:
        if kept := self._values.find(digest):
            self.counts.values_checked += 1
            return kept
        self.counts.values_missing += 1
        if len(self._impostors) < _MOST_NAMED and (where := self._values.impostor(digest)):
            self._impostors.append(where)
        return None

    def admit(self, trail: Trail, cells: Cells) -> bool:
        """Whether the trail meets `where`, each condition through any member.

        An `unknown` trail might, as with any filter. One that lacks a value is counted instead,
        since a producer may keep the values of only a few of its actions.
        """
        unsure = False
        for name, asked in self.where.items():
            cell = joined(cells[name].values())
            if not any(_equals(value, one) for value in cell.values for one in asked):
                if not cell.missing and trail.state != "unknown":
                    self._note_near(name, cell)
                    return False
                unsure = True
        if unsure and trail.state != "unknown":
            self.undecided += 1
            return False
        return True

    def _note_near(self, name: str, cell: Cell) -> None:
        for value in map(text_of, cell.values) if len(self.near) < _MOST_NAMED else ():
            if loosely(value) in map(loosely, self.where[name]):
                self.near[name, value] = None

    def look_further(
        self, trails: Iterable[Trail], picked: Callable[[Member], Picks], checks: Checklist
    ) -> None:
        """Give it all the log's trails. A `where` on a path that none has is likely mistyped."""
        if not (unseen := [name for name in self.where if name in self._unseen]):
            return
        further = Fields(unseen, values=self._values)
        for trail in trails:
            further.cells(trail, picked)
            if not further._unseen:
                return
        for name in sorted(further._unseen) if further._asked else ():
            why = f"no capsule in the log has {quoted(name)}; look at its spelling"
            checks.problem("values", Unproven(why, "no_such_field"))

    def conclude(self, checks: Checklist) -> None:
        """Once every trail has been asked for: what the values did to the answer."""
        if unseen := [name for name in self.names if name in self._unseen and self._asked]:
            offered = ", ".join(visible(name, 60) for name in list(self._offered)[:_MOST_NAMED])
            there = f" The values have {offered}." if offered else ""
            checks.warn(f"None of these trails has {' or '.join(map(quoted, unseen))}.{there}")
        raw = any(field.is_raw for field in self._fields)
        if self._has_values and not raw:
            checks.warn("No value was looked at. Ask for one with a field like input.amount.")
        if not (self.undecided or raw):
            return
        counts = checks.learn(self.counts)
        for warning in self._values.warnings:
            checks.warn(warning)
        if counts.values_missing:
            checks.warn(f"{counted(counts.values_missing, 'value is', 'values are')} missing.")
        for where in self._impostors:
            other = Unproven("it is not the value that its capsule committed to", "value_mismatch")
            checks.problem("values", other, visible(where))
        if self.undecided:
            some = counted(self.undecided, "trail lacks", "trails lack")
            why = f"{some} a value that the answer depends on; give it, or narrow the question"
            checks.problem("values", Unproven(why, "value_missing"))
        checks.ran("values", f"{counts.values_checked:,} match, {counts.values_missing:,} missing")
