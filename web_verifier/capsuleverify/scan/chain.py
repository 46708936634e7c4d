"""Climbing a chain to its root, which may be further than one piece of evidence can hold.

The walk finds each ancestor through the index, and only that ancestor's problems count.
"""

from collections import deque
from collections.abc import AsyncIterator, Mapping

from ..gather.live import attempt
from ..kernel.capsule import Ancestry
from ..kernel.entry import Entry
from ..kernel.links import NOT_LISTED, LoggedCapsule
from ..log.entry import MAX_ENTRIES
from ..log.records import USUAL_RECORDS_BYTES
from ..problems import Unproven
from ..tlog.tiles import WIDTH
from .judging import Scan
from .reading import CheckedEntries

_RUN = 256  # ancestors by which a chain is judged
_SPARSEST = 3  # log entries for each of them, beyond which a scan costs more than it saves


async def climb_to_root(scan: Scan, ancestry: Ancestry) -> Ancestry:
    """Go on from where the kernel stopped."""
    walk = _Walk(scan)
    while parent := ancestry.goes_on:
        await walk.reach(ancestry.top.position)
        ancestry = ancestry.climb(await attempt(read_capsule(scan, parent, walk.near)), scan.checks)
        if ancestry.checked % _RUN == 0:
            scan.question.progress("Walking the chain", ancestry.checked, None)
    return ancestry


async def read_capsule(
    scan: Scan, capsule_id: str, checked: Mapping[int, Entry] | None = None
) -> LoggedCapsule:
    """A capsule with all the entries that the index lists. Those `checked` are not read again."""
    entries = []
    own = [line.entry for line in await scan.site.lookup(capsule_id) if not line.relation]
    for position in own[:MAX_ENTRIES]:
        entry = (checked and checked.get(position)) or await scan.entry(position)
        if entry and entry.statement.capsule_id == capsule_id:
            entries.append(entry)
    if not entries:
        raise Unproven(NOT_LISTED, "not_listed")
    takedown, trust = await scan.takedown_of(entries[0]), scan.question.trust
    return LoggedCapsule.of(entries, takedown, scan.view, trust, scan.checks, whole=False)


class _Walk:
    """Checks entries a bundle at a time, ahead of a walk, wherever the chain has proved dense."""

    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._latest: deque[int] = deque(maxlen=_RUN)
        self._downwards: AsyncIterator[CheckedEntries] | None = None
        self._lowest = 0
        self._too_large = False
        self.near: dict[int, Entry] = {}

    async def reach(self, position: int) -> None:
        """The walk is at this entry, so the parent is likely to be in its bundle or the next."""
        self._latest.append(position)
        dense = len(self._latest) == _RUN and self._latest[0] - position < _RUN * _SPARSEST
        if self._too_large or not dense:
            self._downwards = None
            return
        number = position // WIDTH
        if self._downwards is None:
            self._downwards = self._scan.bundles(0, 0, range(number, -1, -1))
            self._lowest = number + 1
        while self._lowest > max(0, number - 1) and (checked := await anext(self._downwards, None)):
            # The walk may hold records of its own, and two large files would not fit in memory.
            if sum(len(entry.line or b"") for entry in checked.entries) > USUAL_RECORDS_BYTES:
                self._too_large = True
                return
            self._lowest = checked.number
            self.near = {at: entry for at, entry in self.near.items() if at < position}
            self.near |= {entry.position: entry for entry in checked.entries}
