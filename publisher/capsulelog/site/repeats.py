"""Keeping up the list of capsules that have more than one entry."""

from capsuleverify.log.repeats import REPEATS_PATH, UNKNOWN, Repeats, parse_repeats

from ..storage.base import Storage
from .from_entries import Derived


def load_repeats(storage: Storage, base: int) -> Repeats:
    """A list that covers the first `base` entries. If the site has none, it takes a rebuild."""
    if not base:
        return Repeats()
    stored = parse_repeats(storage.read(REPEATS_PATH) or b"")
    return stored if stored.size >= base else UNKNOWN


def repeated_in(derived: Derived) -> list[str]:
    """The ids of those that a part of a bundle logs again."""
    positions = set(derived.repeats)
    return [row.capsule_id for row in derived.rows if row.position in positions]
