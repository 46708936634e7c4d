"""The list of open trails, each by the item that waits, in pages that cover 4,096 entries."""

import json
from collections.abc import Iterator
from itertools import groupby

from capsuleverify.tlog.tiles import spell
from capsuleverify.trails.graph import may_wait
from capsuleverify.trails.trail import Member, Trail

from ..storage.base import Fence, Storage
from ..system.scratch import Scratch, SpillingMap
from .from_entries import row_for
from .pages import Row, Theme
from .summary import Summary

SPAN = 4096


class OpenItems:
    """Tell it what has changed, then call `write`."""

    def __init__(self, storage: Storage, theme: Theme, scratch: Scratch, base: int) -> None:
        self._storage, self._theme, self._base = storage, theme, base
        self._changes: SpillingMap[list[Row]] = scratch()

    def _list(self, item: Member, rows: list[Row]) -> None:
        self._changes[f"{item.entry:020}"] = rows

    def take(self, members: list[Member], repeats: list[int]) -> None:
        """A page exists once it could have had an item, whatever was appended or withheld when."""
        for member in members:
            if (not member.outline or may_wait(member.outline)) and member.entry not in repeats:
                self._list(member, [])

    def count(self, trail: Trail, change: int) -> None:
        """Put a trail on the list if either reading is open, with 1, or take it off, with -1."""
        if trail.waiting:
            self._list(trail.waiting, [row_for(trail.waiting)] if change > 0 else [])

    def write(self, summary: Summary, fence: Fence) -> Iterator[str]:
        """Rewrite the pages that have changed, and yield their paths."""
        for page, keys in groupby(self._changes.sorted_keys(), lambda key: int(key) // SPAN):
            earlier = (self._stored(page) if self._base else None) or ()
            listed = {row.position: [row] for row in earlier if row.position < self._base}
            listed |= {int(key): self._changes.get(key) or [] for key in keys}
            rows = [row for position in sorted(listed) for row in listed[position]]
            summary.open.pop(str(page), None)
            summary.open |= {str(page): len(rows)} if rows else {}
            path = f"open/{spell(page)}"
            html = self._theme.render("open.html", path, rows=rows, first=page * SPAN, span=SPAN)
            files = {f"{path}.json": json.dumps(rows).encode(), f"{path}.html": html}
            self._storage.replace(files, fence)
            yield from files

    def render_overview(self, summary: Summary) -> bytes:
        """The page of the newest open items, which links to the rest."""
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
