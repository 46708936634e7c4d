"""Listing what an append would make public."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from capsuleverify.present.card import is_defined, leaves, shown, spell_path

from .staging import Addition

MAX_FIELDS = 10_000


class PublicField(NamedTuple):
    """A member that some of the capsules have. `defined` says whether the draft defines it."""

    field: str
    defined: bool
    capsules: int
    example: str


def public_fields(additions: Iterable[Addition], warnings: list[str]) -> list[PublicField]:
    """Each field by name. If there are too many to list, `warnings` gains a line that says so."""
    counts: Counter[tuple[str, bool]] = Counter()
    examples: dict[tuple[str, bool], str] = {}
    complete = True
    for addition in additions:
        found = {
            (spell_path(path, numbered=False), is_defined(path)): value
            for path, value in leaves(json.loads(addition.text or "{}"))
        }
        for name, value in found.items():
            if name not in examples and len(examples) == MAX_FIELDS:
                complete = False
                continue
            if name not in examples:
                examples[name] = shown(value)
            counts[name] += 1
    if not complete:
        warnings.append(f"more fields would become public than the {MAX_FIELDS:,} that are listed")
    return [PublicField(*name, count, examples[name]) for name, count in sorted(counts.items())]
