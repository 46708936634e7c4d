"""Each capsule's parent and signers, gathered in one scan and packed so that millions fit."""

from array import array
from collections.abc import Iterable, Iterator

from ..log.entry import Entry
from ..log.roster import Roster
from ..text import is_digest

NO_PARENT, NOT_BEFORE = -1, -2


class Lineage:
    """It is fed entries in log order. A capsule is known by the position of its first entry."""

    def __init__(self) -> None:
        self.roster = Roster()
        self._parents, self._operators, self._signed_by = array("q"), array("q"), array("I")
        self._groups: list[frozenset[bytes]] = []
        self._group_numbers: dict[frozenset[bytes], int] = {}

    def take(self, entry: Entry) -> int:
        """Returns the position of the capsule's first entry."""
        capsule_id, position = entry.statement.capsule_id, entry.position
        if (first := self.roster.first_entry(capsule_id)) is not None:
            self._signed_by[first] = self._group(self.signers(first).union(entry.signers))
            return first
        parent: int | None = NO_PARENT
        if entry.outline and (link := entry.outline.link) and is_digest(link.parent):
            parent = self.roster.first_entry(link.parent)
        self.roster.add(capsule_id, position)
        times = position + 1 - len(self._parents)  # Rows of other entries are never looked at.
        self._parents.extend([NOT_BEFORE if parent is None else parent] * times)
        self._operators.extend([hash(entry.outline and entry.outline.operator)] * times)
        self._signed_by.extend([self._group(frozenset(entry.signers))] * times)
        return position

    def _group(self, signers: frozenset[bytes]) -> int:
        if signers not in self._group_numbers:
            self._group_numbers[signers] = len(self._groups)
            self._groups.append(signers)
        return self._group_numbers[signers]

    def parent(self, position: int) -> int:
        """The parent's position, or `NO_PARENT`, or `NOT_BEFORE` if it was not logged earlier."""
        return self._parents[position]

    def signers(self, position: int) -> frozenset[bytes]:
        """Who signed the capsule, in any of its entries."""
        return self._groups[self._signed_by[position]]

    def in_other_hands(self, child: int, parent: int) -> bool:
        """Whether two capsules differ in their signers or their operator."""
        return any(row[child] != row[parent] for row in (self._signed_by, self._operators))

    def with_ancestors(self, positions: Iterable[int], generations: int | None) -> Iterator[int]:
        """These capsules and their ancestors, each once however many of them share it."""
        seen, line = bytearray(len(self._parents)), list(positions)
        for position in line:
            seen[position] = True
        for _ in range(len(seen) if generations is None else generations + 1):
            yield from line
            children, line = line, []
            for parent in map(self.parent, children):
                if parent >= 0 and not seen[parent]:
                    seen[parent] = True
                    line.append(parent)
            if not line:
                return
