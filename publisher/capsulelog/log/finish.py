"""Step 4 of a change: carry out a committed job. Only here is a new root signed.

Ed25519 is deterministic and the time is part of the job, so doing it twice gives the same bytes.
After a crash at any line, the job is still in the journal and is simply done again.
"""

import json
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from tempfile import SpooledTemporaryFile
from typing import Any

from capsuleverify.capsule.links import Link
from capsuleverify.concurrency import batched
from capsuleverify.kernel.entry import Entry
from capsuleverify.log.entry import parse_statement
from capsuleverify.log.producers import Producers
from capsuleverify.log.records import record_line, records_path
from capsuleverify.log.registration import KEPT_PATH, SERVICES_PATH
from capsuleverify.ports import Progress
from capsuleverify.scan.reading import CheckedEntries
from capsuleverify.scitt.receipt import Inclusion, make_receipt
from capsuleverify.text import unb64
from capsuleverify.tlog import tiles
from capsuleverify.tlog.checkpoint import Checkpoint, make_checkpoint
from capsuleverify.tlog.merkle import Frontier, leaf_hash
from capsuleverify.tlog.note import parse_signature_line
from capsuleverify.tlog.tiles import HEIGHT, WIDTH
from capsuleverify.tlog.tree import Tree

from ..errors import Refused
from ..keys import SigningKey
from ..site import assets, summary
from ..site import settings as settings_file
from ..site.deriver import Deriver, derive_stored, remove_permalinks
from ..site.from_entries import TOGETHER, Derived, Item, derive_bundle, signed_by
from ..site.index import IndexDraft
from ..site.layout import is_ours, our_files
from ..site.old_links import keep_links_of
from ..site.pages import Theme
from ..site.settings import parse_settings
from ..storage.base import Fence, Storage
from ..system.scratch import PART_BYTES, in_parts
from ..system.workers import Workers
from .journal import Append, Refresh, damaged_journal, refresh_job
from .stage import Staged, staged_parts, succession_after
from .state import (
    Edge,
    State,
    load_state,
    record_lines,
    require_same_privacy,
    sound_bundle,
    undamaged,
)
from .takedowns import ids_at, search_entries, still_holding_back, with_text, withheld_ids


def finish_append(
    job: Append,
    state: State,
    key: SigningKey,
    index: IndexDraft | None,
    fence: Fence,
    workers: Workers,
    progress: Progress,
) -> None:
    """Sign and write what is left of a job that the guard has permitted.

    Whoever staged the job may have the `index` that it leads to. It follows from the entries, too.
    """
    storage, settings, left = state.storage, state.settings, job.since(state.head)
    if job.entries:
        settings = replace(settings, vkey=str(key.vkey), format=max(settings.format, 2))
    deriver = Deriver(storage, settings, fence, withheld=withheld_ids(state))
    if deriver.base == job.base:  # Or else a rival has been at work, or the summary is lost.
        deriver.index = index
    with undamaged(storage):
        _grow(left, state, deriver, key, fence, workers, progress)
    tidy_up(job, storage, fence, workers, progress)


def tidy_up(
    job: Append, storage: Storage, fence: Fence, workers: Workers, progress: Progress
) -> None:
    """What is left of a job once its checkpoint is public. It signs nothing, so it needs no key."""
    for head in job.passes:
        remove_superseded(storage, head.size, job.size)
    if job.entries:
        # `log.json` moves last: its old key leads to the new checkpoint, but not the reverse.
        state = load_state(storage)
        rest = refresh_job(state.settings, rebuild=False, withhold=job.withhold)
        finish_refresh(rest, state, fence, workers, progress)


def _grow(
    job: Append,
    state: State,
    deriver: Deriver,
    key: SigningKey,
    fence: Fence,
    workers: Workers,
    progress: Progress,
) -> None:
    """A crash leaves tiles and records past the checkpoint, where no reader looks."""
    storage, edge, notices = state.storage, Edge(state.tree), job.notices
    for notice in notices:
        require_same_privacy(notice, state)
    # The last bundle's records and listing start with the entries that are already published.
    records = RecordsFile(job.base // WIDTH)
    published = sound_bundle(state, records.number) if job.base % WIDTH else None
    gone = _positions_of(deriver.withheld, published.entries if published else [])
    if published:
        records.add(record_lines(published, withheld=gone))

    def parts() -> Iterator[tuple[Any, ...]]:
        """Write the tiles that each part fills, and hand on what its receipts need."""
        producers = state.notices.producers
        for staged in staged_parts(storage, job, key):
            require_same_privacy(parse_statement(staged[0].statement), state)
            # An earlier release may have staged a text that it should not have.
            rows = [
                row._replace(text=None)
                if state.private or row.capsule_id in deriver.withheld
                else row
                for row in staged
            ]
            frontier = edge.frontier()
            storage.create(edge.extend([row.statement for row in rows]))
            yield rows, frontier, job.time, key, producers, deriver.theme, deriver.base

    def record(number: int, lines: list[bytes]) -> None:
        nonlocal records
        if number != records.number:
            records.save(storage, fence)
            records = RecordsFile(number)
        records.add(lines)

    # A job with a notice derives its files afterwards, from what is stored.
    if published and not notices:
        items = _items(deriver, published, gone)
        deriver.take(derive_bundle(deriver.theme, records.number, items, job.base))
    del published  # Its texts may be megabytes.
    for lines, derived in workers.map(_issue, parts()):
        record(derived.number, lines)
        if not notices:
            deriver.take(derived)
        progress("Writing", derived.rows[-1].position + 1 - job.base, job.size - job.base)
    for notice in notices:
        record(edge.size // WIDTH, [b"null"])
        storage.create(edge.extend([notice.data]))
    records.save(storage, fence)
    storage.create(edge.partial())

    if (edge.size, edge.frontier().root()) != job.after:
        raise Refused(f"the entries staged in {storage} are not the ones that were committed")
    checkpoint = make_checkpoint(*job.after, key.vkey, key.sign)
    checkpoint = succession_after(state, job).signed(checkpoint, key.sign)
    if notices:
        if not notices[0].heads:  # The site's verifier may be one that knows nothing of notices.
            assets.install(storage, deriver.theme, fence)
        derive_stored(deriver, Tree(storage.fetch, *job.after), state.scanner, workers, progress)
    lost = not notices and deriver.base not in (job.base, job.size)
    install_checkpoint(checkpoint, deriver, fence, derived_files_lost=lost)


def _positions_of(ids: Container[str], entries: Iterable[Entry]) -> set[int]:
    return {entry.position for entry in entries if entry.statement.capsule_id in ids}


def _items(deriver: Deriver, checked: CheckedEntries, gone: Container[int]) -> Iterator[list[Item]]:
    """A bundle that has been derived before, without the text of the entries that are `gone`."""
    repeats = deriver.repeats(checked.number)
    for entries in in_parts(checked.entries, lambda entry: len(entry.line or b"")):
        items = (Item.of(entry, first=entry.position not in repeats) for entry in entries)
        yield [item._replace(capsule=None) if item.position in gone else item for item in items]


def _issue(
    rows: list[Staged],
    frontier: Frontier,
    now: int,
    key: SigningKey,
    producers: Producers,
    theme: Theme,
    derived_base: int,
) -> tuple[list[bytes], Derived]:
    """Each receipt is for the tree that ends with its entry, so its proof is the frontier."""
    start, issuer = frontier.size, theme.settings.url
    proofs = [
        (Inclusion(at + 1, at, frontier.append(leaf_hash(row.statement))), frontier.root())
        for at, row in enumerate(rows, start)
    ]
    receipts = [
        row.receipt or make_receipt(row.capsule_id, *proof, issuer, now, key.public, key.sign)
        for row, proof in zip(rows, proofs, strict=True)
    ]
    lines = [
        record_line(row.text, row.envelopes, receipt)
        for row, receipt in zip(rows, receipts, strict=True)
    ]

    def items(some: list[tuple[int, Staged]]) -> list[Item]:
        capsules = [row.text and json.loads(row.text.decode()) for _, row in some]
        return [
            Item(
                position,
                row.capsule_id,
                now,
                capsule,
                row.first,
                *signed_by(row.envelopes, producers),
                None if row.text else _links_named(row.statement),
            )
            for (position, row), capsule in zip(some, capsules, strict=True)
        ]

    parts = map(items, batched(enumerate(rows, start), TOGETHER))
    return lines, derive_bundle(theme, start // WIDTH, parts, derived_base)


def _links_named(entry: bytes) -> tuple[Link, ...] | None:
    statement = parse_statement(entry)
    return statement.links if statement else None


def finish_refresh(
    job: Refresh, state: State, fence: Fence, workers: Workers, progress: Progress
) -> None:
    """Write settings, cosignatures, receipts and derived files, and take text down."""
    storage = state.storage
    if not all(0 <= position < state.checkpoint.size for position in job.withhold):
        raise damaged_journal(storage)
    with undamaged(storage):
        settings = parse_settings(job.settings.encode())
        checkpoint = state.checkpoint.signed_also(*map(parse_signature_line, job.cosignatures))
        receipts = {path: unb64(text) for path, text in job.receipts.items()}
    listing = {SERVICES_PATH: receipts.pop(SERVICES_PATH)} if SERVICES_PATH in receipts else {}
    notices = state.notices
    if settings.key not in notices.succession.keys or not all(map(KEPT_PATH.fullmatch, receipts)):
        raise damaged_journal(storage)
    if not all(path.startswith("witnessed/") and is_ours(path) for path in job.witnessed):
        raise damaged_journal(storage)
    # A job of an older release, or of a slower rival, never takes the format back.
    settings = replace(settings, format=max(settings.format, state.settings.format)).as_of(notices)
    settings = still_holding_back(settings, state)
    # Each file is written before the one that names it, so a crash leaves no dangling name.
    storage.replace(receipts, fence)
    storage.replace(listing, fence)
    storage.replace(
        {path: text.encode(errors="replace") for path, text in job.witnessed.items()}, fence
    )
    theme = {
        f"theme/{name}": job.theme[name].encode() for name in settings.theme if name in job.theme
    }
    storage.replace(theme, fence)
    # Only the old settings say which of the files in `theme/` we wrote, so these go before them.
    if dropped := set(state.settings.theme) - set(settings.theme):
        fence()
        storage.delete([f"theme/{name}" for name in sorted(dropped)])
    storage.replace({settings_file.PATH: settings.serialize()}, fence)

    withheld = withheld_ids(state, settings)
    if not job.rebuild:
        deriver = Deriver(storage, settings, fence, withheld=withheld)
        if not job.withhold or _take_down(job.withhold, state, deriver, fence):
            lost = deriver.base != checkpoint.size
            install_checkpoint(checkpoint, deriver, fence, derived_files_lost=lost)
            return

    # Records files may have been restored, so every takedown is carried out again.
    shown = (position for _, position in with_text(state, search_entries(state, withheld)))
    for checked, gone in _bundles_of([*job.withhold, *shown], state, withheld):
        _remove_texts(checked, gone, storage, fence)
    deriver = Deriver(storage, settings, fence, afresh=True)
    with undamaged(storage):
        derive_stored(deriver, state.tree, state.scanner, workers, progress)
    assets.install(storage, deriver.theme, fence)
    if not settings.pages:
        remove_permalinks(storage, fence)
    install_checkpoint(checkpoint, deriver, fence)


def _take_down(positions: list[int], state: State, deriver: Deriver, fence: Fence) -> bool:
    """Rewrite only the files that these entries are in. False if it takes a rebuild instead.

    The counts are corrected from the texts, which then go before any count is written. So after a
    crash either nothing has been counted twice, or a text is missing and all is counted afresh.
    """
    with undamaged(state.storage):
        if not deriver.count_as_withheld(positions, ids_at(state, positions), state.tree.size):
            return False
    for checked, gone in _bundles_of(positions, state, deriver.withheld):
        _remove_texts(checked, gone, state.storage, fence)
        deriver.show_as_withheld(checked.number, _items(deriver, checked, gone))
    return True


def _bundles_of(
    positions: list[int], state: State, withheld: Container[str]
) -> Iterator[tuple[CheckedEntries, set[int]]]:
    """Each bundle that has one of these entries, with all of its entries that may have no text."""
    for number, its in groupby(sorted(positions), lambda position: position // WIDTH):
        checked = sound_bundle(state, number)
        yield checked, {*its, *_positions_of(withheld, checked.entries)}


def _remove_texts(checked: CheckedEntries, gone: set[int], storage: Storage, fence: Fence) -> None:
    with undamaged(storage):
        keep_links_of(storage, (one for one in checked.entries if one.position in gone), fence)
    records = RecordsFile(checked.number)
    records.add(record_lines(checked, withheld=gone))
    records.save(storage, fence)


def install_checkpoint(
    checkpoint: Checkpoint,
    deriver: Deriver,
    fence: Fence,
    *,
    derived_files_lost: bool = False,
    new_log: bool = False,
) -> None:
    """Write the files that cover the whole log, and then make its checkpoint public."""
    storage, data = deriver.storage, str(checkpoint).encode()
    with undamaged(storage):
        deriver.finish(checkpoint, whole=not derived_files_lost)
    if derived_files_lost:
        storage.delete([summary.PATH])  # Without a summary, the next append rebuilds them all.
    # Readers start from the checkpoint, so it moves only when all else is durable. A crash before
    # that leaves them the old log, whole.
    storage.flush()
    if new_log:
        storage.swap("checkpoint", None, data)  # A rival's `init` may have led to entries by now.
    else:
        storage.replace({"checkpoint": data}, fence)
        storage.flush()


def remove_superseded(storage: Storage, old_size: int, new_size: int) -> None:
    """Delete the partial tiles whose full tile now exists. A reader falls back to that one."""
    for name, level in [("entries", 0), *((str(level), level) for level in range(8))]:
        number = old_size >> HEIGHT * (level + 1)
        if number < new_size >> HEIGHT * (level + 1):
            storage.delete(our_files(storage, f"{tiles.tile_path(name, number)}.p"))


class RecordsFile:
    """The records of one bundle, laid out as `capsuleverify.log.records` describes."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._spool = SpooledTemporaryFile(4 * PART_BYTES)  # noqa: SIM115 - `save` closes it

    def add(self, lines: Iterable[bytes]) -> None:
        """Add the next records."""
        for line in lines:
            self._spool.writelines([b",\n" if self._spool.tell() else b"[\n", line])

    def save(self, storage: Storage, fence: Fence) -> None:
        """Replace the site's file with this one, at one stroke."""
        with self._spool as spool:
            spool.write(b"\n]\n")
            spool.seek(0)
            storage.replace_from(records_path(self.number), spool, fence)
