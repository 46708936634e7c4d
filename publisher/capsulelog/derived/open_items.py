"""The list of items that await a decision, kept in pages that each cover 4,096 entries."""

import json
from collections.abc import Iterator

from capsuleverify.log.index import Index
from capsuleverify.tlog.tiles import spell

from ..loop import wait
from ..scratch import Shelves, SpillingShelf
from ..storage.base import Fence, Storage
from .from_entries import Derived, Row
from .summary import Summary
from .theme import Theme

SPAN = 4096


class OpenItems:
    def __init__(self, storage: Storage, theme: Theme, shelves: Shelves, base: int) -> None:
        self._storage, self._theme, self._base = storage, theme, base
        self._opened: SpillingShelf[list[Row]] = shelves()
        self._touched: SpillingShelf[bool] = shelves()
        self._closed: SpillingShelf[bool] = shelves()
        self._pages: set[int] = set()

    def take(self, derived: Derived) -> None:
        if derived.opened:
            page = derived.opened[0].position // SPAN
            self._opened[str(page)] = [*(self._opened.get(str(page)) or ()), *derived.opened]
            self._pages.add(page)
        for capsule_id in (*derived.superseded, *(row.capsule_id for row in derived.opened)):
            self._touched[capsule_id] = True

    async def _find_closed(self, size: int) -> None:
        index = Index(self._storage.fetch, cached=16)
        for capsule_id in self._touched.sorted_keys():
            lines = await index.lines(capsule_id, size)
            if any(line.relation == "supersedes" for line in lines):
                self._closed[capsule_id] = True
                self._pages.update(line.entry // SPAN for line in lines if not line.relation)

    def write(self, summary: Summary, size: int, fence: Fence) -> Iterator[str]:
        """Call once the index is written, since that says what is superseded. Yields the paths."""
        wait(self._find_closed(size))
        for page in sorted(self._pages):
            # A page exists once it has had an item, however the log was split into appends.
            earlier = self._stored(page) if self._base else None
            new = self._opened.get(str(page))
            if earlier is None and new is None:
                continue
            rows = [row for row in earlier or () if row.position < self._base] + (new or [])
            rows = [row for row in rows if not self._closed.get(row.capsule_id)]
            summary.open.pop(str(page), None)
            summary.open |= {str(page): len(rows)} if rows else {}
            path = f"open/{spell(page)}"
            html = self._theme.render("open.html", path, rows=rows, first=page * SPAN, span=SPAN)
            files = {f"{path}.json": json.dumps(rows).encode(), f"{path}.html": html}
            self._storage.replace(files, fence)
            yield from files

    def render_overview(self, summary: Summary) -> bytes:
        pages = sorted(((int(page), count) for page, count in summary.open.items()), reverse=True)
        rows = (self._stored(pages[0][0]) or [])[-100:] if pages else []
        return self._theme.render("open.html", "open/index.html", rows=rows, pages=pages, span=SPAN)

    def _stored(self, page: int) -> list[Row] | None:
        try:
            return [
                Row(*row)
                for row in json.loads(self._storage.read(f"open/{spell(page)}.json") or "")
            ]
        except (ValueError, TypeError):
            return None
