"""Bringing the derived files up to date with the log.

The work is in proportion to what is new, and can be repeated after a crash: each file is rebuilt
from its part below `base`, and the summary, which sets `base`, is written last.
"""

import json
from contextlib import closing, suppress
from typing import Any

from capsuleverify.capsule.findings import block
from capsuleverify.log.index import Index, Line
from capsuleverify.log.notice import Notice, Takedown, takedown_path
from capsuleverify.log.signed_entry import LAST_TIME
from capsuleverify.log.statement import parse_statement
from capsuleverify.log.succession import claimed_keys, successor_path
from capsuleverify.present.outcome import LABELS
from capsuleverify.problems import Problem
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.tiles import WIDTH, spell
from capsuleverify.tlog.tree import Tree
from capsuleverify.trails.trail import Trail

from ..loop import wait
from ..scratch import Shelves
from ..settings import Settings
from ..storage.base import Fence, Storage
from . import summary
from .from_entries import Derived, facets_of, listing_path, render_listing
from .hints import bundle_hint, head_hint
from .open_items import OpenItems
from .shards import NewLines
from .summary import Summary, load_summary
from .theme import Theme
from .trails import TrailChanges


def is_current(storage: Storage, tree: Tree) -> bool:
    """A quick test that the derived files are there, and belong to this size of the log."""

    async def last_is_indexed() -> bool:
        last = tree.size - 1
        statement = parse_statement((await tree.bundle(last // WIDTH))[-1])
        lines = statement and await Index(storage.fetch).lines(statement.capsule_id, tree.size)
        return statement is None or Line(statement.capsule_id, last) in (lines or [])

    stored = load_summary(storage)
    with suppress(Problem):
        return bool(
            stored and stored.size == tree.size and (not tree.size or wait(last_is_indexed()))
        )
    return False


def _facets_path(bundle: int) -> str:
    return f"list/{spell(bundle // WIDTH)}.json"


class Deriver:
    """Give it every part of each bundle from the one that holds `base`, then call `finish`."""

    def __init__(
        self, storage: Storage, settings: Settings, fence: Fence, *, afresh: bool = False
    ) -> None:
        self.storage, self._fence = storage, fence
        self.theme = Theme.load(storage, settings)
        self._summary = (None if afresh else load_summary(storage)) or Summary()
        self.base, self._afresh = self._summary.size, afresh
        self._shelves, self._lines = Shelves(), NewLines()
        self._open = OpenItems(storage, self.theme, self._shelves, self.base)
        self._trails = TrailChanges(storage, self._shelves, self.base)
        self._facets: dict[str, Any] = {}
        self._facets_file = ""
        self._listing: Derived | None = None

    def _stored_facets(self, bundle: int) -> dict[str, Any]:
        with suppress(ValueError, TypeError):
            if self.base:
                return dict(json.loads(self.storage.read(_facets_path(bundle)) or ""))
        return {}

    def repeats(self, bundle: int) -> list[int]:
        """The entries of a bundle, as last derived, that only added signatures."""
        return list(block(self._stored_facets(bundle), str(bundle)).get("repeats", ()))

    def take(self, derived: Derived) -> None:
        """Write the pages of the next part, and note the rest."""
        self.storage.replace(derived.pages, self._fence, pages=True)
        self._lines.add(derived.index_lines)
        self._open.take(derived.members)
        self._summary.take(derived)
        for trail in self._trails.take(derived.members):
            self._count(trail, 1)
        if self._listing is None or self._listing.number != derived.number:
            self._write_listing(derived.number * WIDTH)
            self._listing = Derived(derived.number)
        self._listing.rows += derived.rows
        self._listing.repeats += derived.repeats
        self._listing.parents |= derived.parents

    def _count(self, trail: Trail, change: int) -> None:
        self._summary.count(trail, change)
        self._open.count(trail, change)

    def take_notice(self, notice: Notice) -> None:
        """Note the next notice that is new."""
        self._summary.history.take(notice)
        if isinstance(notice.body, Takedown):
            hint = {takedown_path(notice.body.capsule_id): b"%d\n" % notice.position}
            self.storage.replace(hint, self._fence, pages=True)

    def _write_listing(self, size: int) -> None:
        if self._listing is None:
            return
        number, rows = self._listing.number, self._listing.rows
        page = render_listing(self.theme, number, rows, full=size >= (number + 1) * WIDTH)
        hint = bundle_hint(number, self._listing.parents) if self.theme.settings.pages else {}
        self.storage.replace({listing_path(number): page, **hint}, self._fence, pages=True)
        if self._facets_file != _facets_path(number):
            self._write_facets()
            self._facets_file, self._facets = _facets_path(number), self._stored_facets(number)
        self._facets[str(number)] = facets_of(rows, self._listing.repeats)

    def _write_facets(self) -> None:
        if self._facets_file:
            data = json.dumps(self._facets, separators=(",", ":")).encode()
            self.storage.replace({self._facets_file: data}, self._fence)

    def finish(self, checkpoint: Checkpoint) -> None:
        """Write the files that cover the whole log, and the summary last."""
        storage, size, state = self.storage, checkpoint.size, self._summary
        with closing(self._shelves), closing(self._trails):
            self._write_listing(size)
            self._write_facets()
            for trail, change in self._trails.changes():
                self._count(trail, change)
            written = self._lines.write(storage, self.base, self._fence)
            if self._afresh:
                self._remove_all_but(written, "index")
            written = set(self._open.write(state, self._fence))
        if self._afresh:
            self._remove_all_but({*written, "open/index.html"}, "open")

        state.size = size
        fronts = {
            "index.html": "home.html",
            "list/index.html": "browse.html",
            "feed.xml": "feed.xml",
        }
        values = {
            "summary": state,
            "labels": [*LABELS, "Withheld"],
            "checkpoint": checkpoint,
            "witnesses": self._witnesses(checkpoint),
        }
        files = {path: self.theme.render(name, path, **values) for path, name in fronts.items()}
        files["open/index.html"] = self._open.render_overview(state)
        if size % WIDTH == 0:  # The last full page links to a newer one.
            files[listing_path(size // WIDTH)] = render_listing(
                self.theme, size // WIDTH, [], full=False
            )
        if keys := claimed_keys(checkpoint):
            files[successor_path(keys[-1])] = str(checkpoint).encode()
        files |= head_hint(storage, checkpoint, self.theme.settings.key)
        storage.replace(files, self._fence)
        storage.flush()
        storage.replace({summary.PATH: state.serialize()}, self._fence)

    def _remove_all_but(self, kept: set[str], folder: str) -> None:
        stale = set(self.storage.walk(folder)) - kept
        self._fence()
        self.storage.delete(stale)

    def _witnesses(self, checkpoint: Checkpoint) -> list[dict[str, Any]]:
        """The witnesses that the site names, and when each cosigned this checkpoint."""
        times = {
            f"{line.name}+{line.key_id.hex()}": min(int.from_bytes(line.value[:8]), LAST_TIME)
            for line in checkpoint.note.lines
        }
        vkeys = (str(witness.get("vkey")) for witness in self.theme.settings.witnesses)
        return [{"vkey": vkey, "time": times.get("+".join(vkey.split("+")[:2]))} for vkey in vkeys]
