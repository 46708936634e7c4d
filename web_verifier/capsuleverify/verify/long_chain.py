"""Checking a long chain's entries a bundle at a time, which costs a third of one by one.

The scan only saves the walk work. The walk still finds each ancestor through the index, and reads
any entry that the scan has not passed, so no fault of another entry can reach its verdict.
"""

from collections import deque
from collections.abc import AsyncIterator

from ..log.entry import Entry
from ..log.records import USUAL_RECORDS_BYTES
from ..log.site import Site
from ..tlog.tiles import WIDTH
from .scan import CheckedEntries, scan_under
from .view import View

_RUN = 1024  # ancestors by which a chain is judged
_SPARSEST = 3  # log entries for each of them, beyond which a scan costs more than it saves


class ScanBehind:
    """Follows a walk down a log, and scans wherever the chain has proved long and dense."""

    def __init__(self, view: View, site: Site) -> None:
        self._view, self._site = view, site
        self._latest: deque[int] = deque(maxlen=_RUN)
        self._scan: AsyncIterator[CheckedEntries] | None = None
        self._lowest, self._too_large = 0, False
        self.sound: dict[int, Entry] = {}
        """By position, the entries near the walk that have passed every check of the scan."""

    async def reach(self, position: int) -> None:
        """The walk is at this entry, so the parent is likely to be in its bundle or the next."""
        self._latest.append(position)
        dense = len(self._latest) == _RUN and self._latest[0] - position < _RUN * _SPARSEST
        if self._too_large or not dense:
            self._scan = None
            return
        view, number = self._view, position // WIDTH
        if self._scan is None:
            downwards, self._lowest = range(number, -1, -1), number + 1
            self._scan = scan_under(self._site, view.notices, view.verify, 0, 0, downwards)
        while self._lowest > max(0, number - 1) and (checked := await anext(self._scan, None)):
            # The walk may hold records of its own, and two large files would not fit in memory.
            if sum(len(entry.line or b"") for entry in checked.entries) > USUAL_RECORDS_BYTES:
                self._too_large = True
                return
            self._lowest = checked.number
            self.sound = {at: entry for at, entry in self.sound.items() if at < position}
            self.sound |= {entry.position: entry for entry in checked.entries if not entry.problems}
