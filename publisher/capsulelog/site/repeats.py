"""Keeping up the list of capsules that have more than one entry."""

from collections.abc import Iterator

from capsuleverify.log.entry import Statement
from capsuleverify.log.repeats import REPEATS_PATH, Repeats, parse_repeats
from capsuleverify.scan.roster import Roster
from capsuleverify.tlog.tree import Tree

from ..storage.base import Storage
from .from_entries import Derived
from .index import entries_between


class RepeatsDraft:
    """It goes on from the site's list of the first `base` entries, or else reads the entries."""

    def __init__(self, storage: Storage, base: int) -> None:
        stored = parse_repeats(storage.read(REPEATS_PATH) or b"") if base else Repeats()
        self._known = stored if stored.size >= base else None

    def take(self, derived: Derived) -> None:
        """Note the next part of a bundle."""
        if self._known is not None and (again := set(derived.repeats)):
            ids = (row.capsule_id for row in derived.rows if row.position in again)
            self._known = self._known.adding(ids)

    def finish(self, tree: Tree, *, whole: bool) -> Repeats:
        """The list for the tree. `whole` says that every entry from `base` on has been taken."""
        known = self._known
        if known is None or not whole:
            known = Repeats().adding(_repeated_in(tree))
        return known._replace(size=tree.size)


def _repeated_in(tree: Tree) -> Iterator[str]:
    seen = Roster()
    for position, entry in entries_between(tree, 0, tree.size):
        if isinstance(entry, Statement):
            if seen.first_entry(entry.capsule_id) is None:
                seen.add(entry.capsule_id, position)
            else:
                yield entry.capsule_id
