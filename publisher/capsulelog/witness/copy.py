"""A mirror's copy of one log: its folders, the texts that it lacks, and its takedowns."""

import shutil
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from itertools import groupby

from capsuleverify.kernel.report import Checklist
from capsuleverify.log.entry import parse_statement
from capsuleverify.log.records import (
    parse_record,
    record_at,
    records_path,
    serialize_records,
    split_records,
)
from capsuleverify.ports import Progress
from capsuleverify.problems import Contradiction, Malformed, Unproven
from capsuleverify.scan.judging import Scan
from capsuleverify.scan.reading import CheckedEntries
from capsuleverify.text import counted
from capsuleverify.tlog.checkpoint import Checkpoint, origin_hash, parse_checkpoint
from capsuleverify.tlog.tiles import WIDTH
from capsuleverify.tlog.tree import Tree

from ..log.journal import Journal, Refresh, refresh_job
from ..log.state import State, record_lines, sound_bundle, undamaged
from ..log.takedowns import search_entries, with_text
from ..log.writer import run_keyless
from ..site import settings as settings_file
from ..site import summary
from ..site.settings import load_settings
from ..storage.directory import Directory
from ..system.loop import wait

AWAITED = "awaited.txt"
"""The entries whose text the host did not have when they were copied, one number a line.

Only these are ever filled in, so a text that was taken off the copy by any means stays off.
"""


def checkpoint_in(folder: Directory) -> Checkpoint | None:
    """The checkpoint that a folder keeps, if any. Its signature is still to be checked."""
    data = folder.read("checkpoint")
    with undamaged(folder):
        return None if data is None else parse_checkpoint(data)


class MirrorFolders:
    """Refuses a shown folder whose tiles do not match its own checkpoint."""

    def __init__(self, top: Directory, origin: str) -> None:
        self.top = top
        self.shown = Directory(top.root / origin_hash(origin))
        self.staging = Directory(top.root / ".staging" / origin_hash(origin))
        self.held = checkpoint_in(self.shown)
        """The mirror's checkpoint before this run."""
        self.size = self.held.size if self.held else 0
        if self.held:  # Damage here is ours, and must not be blamed on the log.
            self.checked_tree(self.held)

    def checked_tree(self, checkpoint: Checkpoint) -> Tree:
        """The shown tiles, whose right edge and last bundle are those of the checkpoint."""
        tree = Tree(self.shown.fetch, checkpoint.size, checkpoint.root)
        with undamaged(self.shown):
            wait(tree.edge())
            if tree.size:
                wait(tree.bundle.get((tree.size - 1) // WIDTH))
        return tree

    def clear_staging(self) -> None:
        """Drop what was waiting, once it is shown."""
        shutil.rmtree(self.staging.root, ignore_errors=True)
        with suppress(OSError):
            self.staging.root.parent.rmdir()


class Texts:
    """What one run changes about the texts in a mirror."""

    def __init__(self, copy: MirrorFolders, taken_down: Set[str]) -> None:
        """`taken_down` are the capsules whose takedown notices the mirror honours."""
        self._copy, shown = copy, copy.shown
        has_settings = shown.read(settings_file.PATH, 1) is not None
        held_back = settings_file.load_settings(shown).held_back if has_settings else None
        self._held_back = {*(held_back or ()), *taken_down}
        with undamaged(shown):
            self._awaited = {n for n in _numbers(shown.read(AWAITED)) if n < copy.size}
        self._found: list[int] = []
        """Entries whose record, now with its text, waits in the staging folder."""

    @property
    def awaited(self) -> list[int]:
        """The entries whose text the log has never shown to this mirror."""
        return sorted(self._awaited)

    def lines_of(self, checked: CheckedEntries) -> list[bytes]:
        """The records that the mirror may show for newly checked entries."""
        held_back = set()
        for entry in checked.entries:
            if entry.statement.capsule_id in self._held_back:
                held_back.add(entry.position)
            elif entry.withheld and entry.position >= self._copy.size:
                self._awaited.add(entry.position)
        return record_lines(checked, withheld=held_back)

    async def look_again(self, scan: Scan) -> bool:
        """Stage each awaited text that the host now has. False if the host shows a false one."""
        for position in self.awaited if self._held_back else ():
            statement = parse_statement(await scan.site.entry(position))
            if statement and statement.capsule_id in self._held_back:
                self._awaited.remove(position)
        for number, positions in _by_bundle(self._awaited):
            try:
                lines = await scan.site.read_records(number)
                if any(parse_record(record_at(lines, n)).capsule is not None for n in positions):
                    await self._take(scan, number)
            except Unproven as trouble:  # The copy is as whole as it was, so this stops nothing.
                scan.checks.warn(f"Absent texts could not be looked for: {trouble}.")
            except Contradiction as contradiction:
                scan.checks.problem("record", contradiction, records_path(number))
                return False
        return True

    async def _take(self, scan: Scan, number: int) -> None:
        async for checked in scan.bundles(number * WIDTH, (number + 1) * WIDTH):
            for _, problem, where in checked.defects():
                kind = Contradiction if isinstance(problem, Contradiction) else Unproven
                raise kind(f"at {where}, {problem}" if where else str(problem))
            for entry in checked.entries:
                if entry.position in self._awaited and entry.line and not entry.withheld:
                    self._awaited.remove(entry.position)
                    self._copy.staging.replace({f"found/{entry.position}": entry.line})
                    self._found.append(entry.position)

    def amend(self, checks: Checklist) -> bool:
        """Change the records that the mirror held before. If so, all must be derived afresh."""
        shown, staging = self._copy.shown, self._copy.staging
        if not self._found:
            return False
        shown.delete([summary.PATH])  # So that a crash cannot leave the old pages standing.
        for number, positions in _by_bundle(self._found):
            path = records_path(number)
            lines = split_records(shown.read(path) or b"", path)
            for position in positions:
                record_at(lines, position)
                lines[position % WIDTH] = staging.read(f"found/{position}") or b""
            shown.replace({path: serialize_records(lines)})
        absent = counted(
            len(self._found), "text that was absent has", "texts that were absent have"
        )
        checks.warn(f"{absent} appeared, and been copied.")
        return True

    def save(self) -> None:
        """Write down what is still awaited. It must be durable before the checkpoint moves."""
        shown = self._copy.shown
        if self._awaited:
            shown.replace({AWAITED: b"".join(b"%d\n" % n for n in self.awaited)})
        elif shown.read(AWAITED, 1) is not None:
            shown.delete([AWAITED])
        shown.flush()


def _numbers(data: bytes | None) -> Iterator[int]:
    for word in (data or b"").split():
        if not word.isdigit() or len(word) > 20:
            raise Malformed(f"{AWAITED} is not a list of entry numbers")
        yield int(word)


def _by_bundle(positions: Iterable[int]) -> list[tuple[int, list[int]]]:
    groups = groupby(sorted(positions), lambda position: position // WIDTH)
    return [(number, list(group)) for number, group in groups]


# Takedowns change the copy as its keeper's `withhold` does: through the copy's own journal.


def finish_pending_job(shown: Directory, progress: Progress) -> None:
    """A job holds the settings of its day, so it must end before the copy moves on."""
    if Journal(shown).pending():
        run_keyless(shown.root, lambda state: None, False, "", progress)


def carry_out_takedowns(shown: Directory, taken_down: Set[str], progress: Progress) -> list[str]:
    """Take these capsules' texts off the copy for good. Returns those that were not off already."""
    new = taken_down and taken_down - {*(load_settings(shown).held_back or ())}

    def prepare(state: State) -> Refresh:
        positions = [position for _, position in with_text(state, search_entries(state, new))]
        for number in {position // WIDTH for position in positions}:
            sound_bundle(state, number)  # A committed job has to finish, so damage is found first.
        return refresh_job(state.settings.holding_back(new), rebuild=False, withhold=positions)

    if new:
        run_keyless(shown.root, prepare, False, "", progress)
    return sorted(new)
