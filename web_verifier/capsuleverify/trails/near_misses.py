"""What an empty answer nearly found. A proof that nothing is named "Refund" is true, and no use."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ..capsule.outline import MAX_NAME, shortened
from .fold import Fold
from .trail import NAME_IN, Filter

MOST_COUNTED = 1000
_MOST_NAMED = 5
_SHORTEST_PART = 3


class NearMiss(NamedTuple):
    """One change to a question."""

    term: str
    value: str | None
    """A name that the log has, to ask for instead. None to lift the condition."""
    trails: int
    """How many trails would then match, up to `MOST_COUNTED`."""


def near_misses(wanted: Filter, fold: Fold) -> list[NearMiss]:
    """The log's spellings of the names asked for, then each condition that alone is in the way."""
    changes: list[tuple[str, str | None]] = [
        (term, name)
        for term, values in wanted.conditions.items()
        if term in NAME_IN
        for name in names_near(values, fold.store.names(term), parts=term == "action")
    ]
    if len(wanted.conditions) > 1:
        changes += [(term, None) for term in wanted.conditions]
    misses = (
        NearMiss(term, name, _count(wanted.but(**{term: name}), fold)) for term, name in changes
    )
    return [miss for miss in misses if miss.value or miss.trails]


def _count(wanted: Filter, fold: Fold) -> int:
    return sum(1 for _ in islice(filter(wanted.is_met_by, fold.trails(wanted)), MOST_COUNTED))


def names_near(asked: Iterable[str], names: Iterable[str], *, parts: bool = False) -> list[str]:
    """The first few names that are like one that was asked for.

    If none is alike, and nothing that was asked for is there, a short list of names is given whole.
    With `parts`, what was asked for may be any part of a name.
    """
    exact = set(map(shortened, asked))
    plain = {_plain(value) for value in exact} - {""}
    slips = {slip for value in plain for slip in _slips(value)}
    alike: list[str] = []
    others: list[str] = []
    known = False
    for name in names:
        if any(value in name for value in exact) if parts else name in exact:
            known = True
        elif 0 < len(name) <= MAX_NAME:
            spelt = _plain(name)
            near = any(value in spelt for value in plain) or (
                not parts and (_is_part(spelt, plain) or not slips.isdisjoint(_slips(spelt)))
            )
            if len(listed := alike if near else others) <= _MOST_NAMED:
                listed.append(name)
    if alike or known or parts or len(others) > _MOST_NAMED:
        return alike[:_MOST_NAMED]
    return others


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _is_part(name: str, of_any: set[str]) -> bool:
    return len(name) >= _SHORTEST_PART and any(name in value for value in of_any)


def _slips(name: str) -> Iterator[str]:
    """Two names share one of these if a letter was added, changed or swapped with the next."""
    yield name
    if len(name) > _SHORTEST_PART:
        yield from (name[:at] + name[at + 1 :] for at in range(len(name)))
