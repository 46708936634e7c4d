"""Bringing the derived files up to date with the log.

The work is in proportion to what is new, and can be repeated after a crash: each file is rebuilt
from its part below `base`, and the summary, which sets `base`, is written last.
"""

import json
from collections.abc import Iterable, Iterator, Set
from contextlib import closing, suppress
from typing import Any

from capsuleverify.capsule.findings import block
from capsuleverify.gather.live import Gatherer
from capsuleverify.gather.site import Index, Site
from capsuleverify.kernel.capsule import NEAREST
from capsuleverify.log.entry import LAST_TIME, Heads, parse_statement
from capsuleverify.log.index import EMPTY_INDEX, Line, hashes_path, shard_path
from capsuleverify.log.notice import Notice, Takedown, amendments_path, parse_notice, takedown_path
from capsuleverify.log.producers import Amendment, Producers
from capsuleverify.log.records import parse_record, record_at, records_path
from capsuleverify.log.repeats import REPEATS_PATH, Repeats
from capsuleverify.log.succession import claimed_keys, successor_path
from capsuleverify.ports import Progress
from capsuleverify.present.outcome import LABELS
from capsuleverify.problems import Problem
from capsuleverify.scan.roster import Roster
from capsuleverify.scan.scanner import Scanner
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.tiles import WIDTH, bundles_between, spell, tile_path
from capsuleverify.tlog.tree import Tree
from capsuleverify.trails.trail import Trail

from ..storage.base import Fence, Storage
from ..system.loop import wait
from ..system.scratch import Scratch, in_parts
from ..system.workers import Workers
from . import summary
from .amendments import amendments_file
from .from_entries import HINT_DIGITS, Derived, Item, derive_bundle, row_for, signed_by
from .index import IndexDraft, root_under, write_index
from .layout import remove_all_but
from .old_links import load_old_links
from .open_items import OpenItems
from .pages import Row, Theme
from .repeats import RepeatsDraft
from .settings import FORMAT, Settings
from .summary import Summary, load_summary
from .trails import SIGNERS, StoredMembers, TrailChanges, counts_of, repeats_in

_MAX_FACET_VALUES = 16
_HINTED_LEVELS = 4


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


class Deriver:
    """Give it every part of each bundle from the one that holds `base`, then call `finish`."""

    def __init__(
        self,
        storage: Storage,
        settings: Settings,
        fence: Fence,
        *,
        afresh: bool = False,
        withheld: Set[str] | None = None,
    ) -> None:
        """The `withheld` capsules count as that, whatever an older records file holds."""
        self.withheld = frozenset(settings.held_back or ()) if withheld is None else withheld
        self.storage, self._fence = storage, fence
        self.theme = Theme.load(storage, settings)
        self._summary = (None if afresh else load_summary(storage)) or Summary()
        self.base, self._afresh = self._summary.size, afresh
        self._scratch = Scratch()
        self._amended: dict[str, Heads] = {}
        """For each file of `producers/` that changes, the heads that its last entry leads to."""
        self._open = OpenItems(storage, self.theme, self._scratch, self.base)
        self._trails = TrailChanges(storage, self._scratch, self.base, self.withheld)
        self._keys_before = self._summary.known_keys()
        self._repeats = RepeatsDraft(storage, self.base)
        self._facets: dict[str, Any] = {}
        self._facets_file = ""
        self._listing: Derived | None = None
        self.index: IndexDraft | None = None
        """The index with the new entries in it, if that has been worked out already."""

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
        self._restore_links(derived)
        self._open.take(derived.members, derived.repeats)
        self._summary.take(derived)
        self._repeats.take(derived)
        for trail in self._trails.take(derived.members, derived.repeats):
            self._count(trail, 1)
        if self._listing is None or self._listing.number != derived.number:
            self._write_listing(derived.number * WIDTH)
            self._listing = Derived(derived.number)
        self._listing.rows += derived.rows
        self._listing.repeats += derived.repeats
        self._listing.parents |= derived.parents
        self._listing.answering += derived.answering

    def _restore_links(self, derived: Derived) -> None:
        """A withheld capsule keeps its place in its trail, though its entry names no links."""
        if derived.unlinked:
            old = load_old_links(self.storage)
            derived.members = [
                one._replace(links=old.get(one.entry) or ())
                if one.entry in derived.unlinked
                else one
                for one in derived.members
            ]

    def count_as_withheld(self, positions: list[int], ids: Set[str], size: int) -> bool:
        """Correct the counts for the entries of capsules whose text is about to go.

        It writes nothing. False if that cannot be done, and then this deriver is of no more use.
        """
        gone, known = set(positions), self._summary.known_keys()
        before = StoredMembers(self.storage, size, self.withheld - ids).groups(ids)
        going = [member for member in before if member.entry in gone and member.outline]
        if self.base != size or len(going) != len(gone):
            return False
        after = [one._replace(outline=None) if one.entry in gone else one for one in before]
        for trail, change in reversed(counts_of(self.storage, before, known)):
            self._count(trail, -change)
        if not self._summary.forget_days(row_for(member).day for member in going):
            return False
        self._open.take([one for one in after if one.entry in gone], repeats_in(after))
        for trail, change in counts_of(self.storage, after, known):
            self._count(trail, change)
        return True

    def show_as_withheld(self, number: int, parts: Iterable[list[Item]]) -> None:
        """Given a whole bundle again, write its listing, and the pages that have no text."""
        self._write_listing(self.base)
        self._listing = derive_bundle(self.theme, number, self._blanking(number, parts), self.base)
        rows = {row.position: row for row in self._listing.rows}
        self._summary.recent = [rows.get(row.position, row) for row in self._summary.recent]

    def _blanking(self, number: int, parts: Iterable[list[Item]]) -> Iterator[list[Item]]:
        for items in parts:
            blank = [item for item in items if item.capsule is None]
            self.storage.replace(derive_bundle(self.theme, number, [blank], 0).pages, self._fence)
            yield items

    def _count(self, trail: Trail, change: int) -> None:
        self._summary.count(trail, change)
        self._open.count(trail, change)

    def take_notice(self, notice: Notice) -> None:
        """Note the next notice that is new."""
        self._summary.history.take(notice)
        if isinstance(notice.body, Amendment):
            self._amended[amendments_path(notice.heads)] = notice.heads_after
        elif isinstance(notice.body, Takedown):
            hint = {takedown_path(notice.body.capsule_id): b"%d\n" % notice.position}
            self.storage.replace(hint, self._fence, pages=True)

    def _write_listing(self, size: int) -> None:
        if self._listing is None:
            return
        number, rows = self._listing.number, self._listing.rows
        page = render_listing(self.theme, number, rows, full=size >= (number + 1) * WIDTH)
        hint = bundle_hint(self._listing) if self.theme.settings.pages else {}
        self.storage.replace({listing_path(number): page, **hint}, self._fence, pages=True)
        if self._facets_file != _facets_path(number):
            self._write_facets()
            self._facets_file, self._facets = _facets_path(number), self._stored_facets(number)
        self._facets[str(number)] = facets_of(rows, self._listing.repeats)

    def _write_facets(self) -> None:
        if self._facets_file:
            data = json.dumps(self._facets, separators=(",", ":")).encode()
            self.storage.replace({self._facets_file: data}, self._fence)

    def finish(self, checkpoint: Checkpoint, *, whole: bool = True) -> None:
        """Write the files that cover the whole log, and the summary last.

        Unless it is `whole`, it was not given every entry from `base` on.
        """
        storage, size, state = self.storage, checkpoint.size, self._summary
        with closing(self._scratch):
            self._write_listing(size)
            self._write_facets()
            for trail, change in self._trails.changes(self._keys_before, state.known_keys()):
                self._count(trail, change)
            hint = self._write_proofs(checkpoint, whole=whole)
            signers = set(self._trails.write_signers(self._fence))
            written = set(self._open.write(state, self._fence))
        if self._afresh:
            remove_all_but(storage, "open", {*written, "open/index.html"}, self._fence)
            remove_all_but(storage, SIGNERS, signers, self._fence)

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
        files |= hint
        storage.replace(files, self._fence)
        storage.flush()
        storage.replace({summary.PATH: state.serialize()}, self._fence)

    def _write_proofs(self, checkpoint: Checkpoint, *, whole: bool) -> dict[str, bytes]:
        """Write the amendments and the index. Returns the small files that speed up a page."""
        storage, fence = self.storage, self._fence
        for heads in self._amended.values():
            files = wait(amendments_file(_site_under(checkpoint, storage, set()), heads))
            storage.replace(files, fence)
        # What every verdict needs is learnt by watching the core.
        read: set[str] = set()
        site = _site_under(checkpoint, storage, read)
        wait(Gatherer(site, checkpoint).notices())
        needed, tree = read.copy(), wait(site.tree())
        if self.index:
            self.index.write(fence)
        else:
            upgraded = self.theme.settings.format == FORMAT
            write_index(storage, tree, self.base, fence, upgraded=upgraded)
        repeats = self._repeats.finish(tree, whole=whole)
        return {REPEATS_PATH: repeats.serialize()} | head_hint(storage, tree, needed, repeats)

    def _witnesses(self, checkpoint: Checkpoint) -> list[dict[str, Any]]:
        """The witnesses that the site names, and when each cosigned this checkpoint."""
        times = {
            f"{line.name}+{line.key_id.hex()}": min(int.from_bytes(line.value[:8]), LAST_TIME)
            for line in checkpoint.note.lines
        }
        vkeys = (str(witness.get("vkey")) for witness in self.theme.settings.witnesses)
        return [{"vkey": vkey, "time": times.get("+".join(vkey.split("+")[:2]))} for vkey in vkeys]


def derive_stored(
    deriver: Deriver, tree: Tree, scanner: Scanner, workers: Workers, progress: Progress
) -> None:
    """Give the deriver every stored entry from its base on. They must have been checked.

    `scanner` gives the lists of producers that they name. Only workers parse, a part at a time.
    """
    storage, base = deriver.storage, deriver.base
    seen, index = Roster(), Index(storage.fetch)

    async def items(number: int) -> list[tuple[Item, Producers]]:
        found, repeats = [], deriver.repeats(number) if number * WIDTH < base else []
        for position, data in enumerate(await tree.bundle(number), number * WIDTH):
            if statement := parse_statement(data):
                capsule_id = statement.capsule_id
                first = position not in repeats
                if position >= base:
                    older = await index.lines(capsule_id, base) if base else []
                    first = seen.first_entry(capsule_id) is None and all(o.relation for o in older)
                    if first:
                        seen.add(capsule_id, position)
                item = Item(
                    position, capsule_id, statement.time, None, first, links=statement.links
                )
                found.append((item, await scanner.producers_at(statement.heads)))
            elif position >= base and (notice := parse_notice(data)):
                deriver.take_notice(notice)
        return found

    def jobs() -> Iterator[tuple[Any, ...]]:
        for number in bundles_between(base, tree.size):
            found = wait(items(number))
            lines = wait(Site(storage.fetch).read_records(number)) if found else []
            records = (
                (item, record_at(lines, item.position), producers) for item, producers in found
            )
            # A bundle with no capsule in it still has a listing.
            for part in in_parts(records, lambda record: len(record[1])) if found else [[]]:
                yield deriver.theme, number, part, base
            del lines

    for derived in workers.map(_derive, jobs()):
        deriver.take(derived)
        done = min(tree.size, (derived.number + 1) * WIDTH) - base
        progress("Writing pages", done, tree.size - base)


def _derive(
    theme: Theme, number: int, records: list[tuple[Item, bytes, Producers]], base: int
) -> Derived:
    def filled(item: Item, line: bytes, producers: Producers) -> Item:
        record = parse_record(line)
        producer, signers = signed_by(record.envelopes, producers)
        return item._replace(capsule=record.capsule, producer=producer, signers=signers)

    return derive_bundle(theme, number, [[filled(*record) for record in records]], base)


# `list/`: a page for each bundle, and what a filter needs to skip pages.


def listing_path(number: int) -> str:
    """Where the listing of an entry bundle is."""
    return f"list/{spell(number)}.html"


def render_listing(theme: Theme, number: int, rows: list[Row], *, full: bool) -> bytes:
    """The listing page of an entry bundle."""
    return theme.render("listing.html", listing_path(number), number=number, rows=rows, full=full)


def _facets_path(bundle: int) -> str:
    return f"list/{spell(bundle // WIDTH)}.json"


def facets_of(rows: list[Row], repeats: list[int]) -> dict[str, Any]:
    """Enough for a filter to skip a listing page. A list that would be long is null."""
    days = sorted(row.day for row in rows if row.day) or [""]
    facets: dict[str, Any] = {"from": days[0], "to": days[-1]}
    for name in ("label", "agent", "operator"):
        values = sorted({getattr(row, name) for row in rows})
        facets[name] = values if len(values) <= _MAX_FACET_VALUES or name == "label" else None
    return facets | {"repeats": repeats}


# `ahead/`: what a page may fetch while Python starts. A wrong hint only wastes a fetch.
# `docs/format.md` has the layout, and `web_verifier/browser/src/ahead.js` is the reader.


def bundle_hint(bundle: Derived) -> dict[str, bytes]:
    """The files that prove a bundle's entries, each with the log size from which it exists."""
    number = bundle.number
    files = {records_path(number): 0, tile_path("entries", number): (number + 1) * WIDTH}
    for level in range(_HINTED_LEVELS):
        tile = number // WIDTH**level
        files[tile_path(level, tile)] = (tile + 1) * WIDTH ** (level + 1)
    return _hint(spell(number), files=files, parents=bundle.parents, answering=bundle.answering)


def remove_permalinks(storage: Storage, fence: Fence) -> None:
    """Delete the capsules' pages, and the hints that only they lead to."""
    remove_all_but(storage, "c", (), fence)
    remove_all_but(storage, "ahead", {_hint_path("head")}, fence)


def _site_under(checkpoint: Checkpoint, storage: Storage, read: set[str]) -> Site:
    """The site as it will be once this checkpoint is stored. `read` gains each file it reads."""

    async def fetch(path: str, limit: int) -> bytes:
        if path == "checkpoint":
            return str(checkpoint).encode()
        data = await storage.fetch(path, limit)
        read.add(path)
        return data

    return Site(fetch)


def head_hint(storage: Storage, tree: Tree, files: Set[str], repeats: Repeats) -> dict[str, bytes]:
    """`files` are those that every verdict needs, apart from the index."""
    named, index = root_under(tree, tree.size), Index(storage.fetch)
    each: list[str] = []
    hashes: list[str] = []
    if not named or named.root != EMPTY_INDEX.root:  # Or else the last bundle says it all.
        files = {*files, hashes_path("")} if named else files
        with suppress(Problem):
            for depth in range(1, HINT_DIGITS + 1):
                digits = [f"{{{place}}}" for place in range(depth)]
                each.append(shard_path(digits))
                # Ids are hashes, so the index is about as deep everywhere.
                if not wait(index.shard.get("0" * depth)).full:
                    break
                hashes += [hashes_path(digits)] if named else []
    listed = REPEATS_PATH if named and each and repeats.ids is not None else None
    return _hint(
        "head", size=tree.size, files=sorted(files), each=each, hashes=hashes, ancestors=NEAREST,
        repeats=listed,
    )  # fmt: skip


def _hint_path(name: str) -> str:
    return f"ahead/{name}.json"


def _hint(name: str, **members: object) -> dict[str, bytes]:
    return {_hint_path(name): json.dumps(members, separators=(",", ":")).encode()}
