"""Making one batch of what has just been read and what was waiting for it."""

from collections.abc import Iterable
from contextlib import closing

from capsuleverify.capsule.candidate import Candidate
from capsuleverify.capsule.findings import errors
from capsuleverify.inputs.checking import Loose
from capsuleverify.inputs.layouts import Document, Remark
from capsuleverify.inputs.pieces import Piece
from capsuleverify.log.records import parse_record
from capsuleverify.strictjson import as_line
from capsuleverify.text import b64

from ..intake.inputs import check_in_parts
from ..log.plan import NO_PARENT, Admission, Known, StaleIndex, look_up
from ..log.state import State, load_state, undamaged
from ..log.writer import Log
from ..storage.locate import open_storage
from ..system.loop import wait
from ..system.scratch import Scratch
from .notes import WaitingRoom
from .sources import Warn

_FOR_GOOD = ("envelope_", "too_many_")
"""How the codes start that no change of the log's rules lifts. Any other refusal is tried again."""


def known_to(state: State, ids: Iterable[str]) -> dict[str, Known]:
    """Those of the capsules that the log has. A stale index hides them, until it is repaired."""
    with closing(Scratch()) as scratch, undamaged(state.storage):
        try:
            known = wait(look_up(state, iter(wanted := sorted(set(ids))), scratch))
        except StaleIndex:
            return {}
        return {capsule_id: found for capsule_id in wanted if (found := known.get(capsule_id))}


class Intake:
    """One batch of a watcher. Its changes to the waiting room stand or fall with its append."""

    def __init__(self, admission: Admission, log: Log, room: WaitingRoom, warn: Warn) -> None:
        self._admission, self._batch, self._log = admission, admission.batch, log
        self._room, self._warn = room, warn
        self._ids: dict[str, None] = {}
        self._envelopes: list[Loose] = []
        self.newly_waiting = 0
        """Once settled: how many capsules began to wait for a parent."""
        self.refused_again: list[Candidate] = []
        """Once settled: those that were reported before, and that the log still keeps out."""

    def gather(self, pieces: Iterable[Piece], recalled: Iterable[str]) -> None:
        """Fill the batch. `recalled` names what should leave the waiting room in any case."""
        self._add(pieces, waited=False)
        if self._room:
            self._add(self._room.helped_by([*self._ids, *recalled]), waited=True)
        self._add(self._already_logged(), waited=False)

    def _add(self, pieces: Iterable[Piece], *, waited: bool) -> None:
        for checked in check_in_parts(pieces, self._log.workers):
            for item in checked:
                if isinstance(item, Remark):
                    self._warn(item.text)
                elif isinstance(item, Document):
                    self._warn(f"{item.where}: a log takes only capsules; the rest stays private")
                elif isinstance(item, Loose):
                    self._envelopes.append(item)
                    if not item.fault:
                        self._ids[item.capsule_id] = None
                elif isinstance(item, Candidate) and item.ok and item.capsule_id:
                    self._ids[item.capsule_id] = None
                    if waited:
                        item.where = self._room.place_of(item.capsule_id)
            self._batch.add(checked)

    def _already_logged(self) -> Iterable[Piece]:
        """An envelope that comes after its capsule finds it in the log, and adds a signature.

        A private log has no text, so that comes from an earlier batch or from the ledger.
        """
        if strays := [capsule_id for capsule_id in self._ids if not self._batch.sound(capsule_id)]:
            state = load_state(open_storage(self._log.options.site))
            logged = known_to(state, strays).items()
            for entry, capsule_id in sorted((known.entries[0], name) for name, known in logged):
                with undamaged(state.storage):
                    record = parse_record(wait(state.site.record(entry)))
                if state.private:
                    record = record._replace(capsule=self._log.texts.find(capsule_id))
                if record.capsule is None:
                    why = "is in none of the inputs" if state.private else "is withheld"
                    self._warn(f"an envelope is set aside, since {capsule_id} {why}")
                    self._room.discharge(capsule_id)
                    self._envelopes = [e for e in self._envelopes if e.capsule_id != capsule_id]
                else:
                    row = {"capsule": record.capsule, "envelopes": list(map(b64, record.envelopes))}
                    yield Piece("the log's entry", entry, as_line(row))

    def settle(self) -> None:
        """After the append: keep what may yet be logged, and leave in the tally what to report."""
        tally, kept = self._admission.tally, set()
        refused, tally.refused = tally.refused, []
        for one in refused:
            codes = {finding.code for finding in errors(one.findings)}
            mendable = one.capsule_id and not any(code.startswith(_FOR_GOOD) for code in codes)
            # A damaged copy may carry the id of a sound capsule.
            sound = self._batch.sound(one.capsule_id or "") if mendable else None
            if sound and sound.where == one.where:
                kept.add(one.capsule_id)
                whole = self._batch.complete(sound)
                if not self._room.keep_capsule(whole, for_parent=codes <= NO_PARENT):
                    if not codes <= NO_PARENT:
                        self.refused_again.append(one)
                    continue
            if codes == {"chain_parent_missing"}:
                self.newly_waiting += 1
            else:
                tally.refused.append(one)

        for capsule_id in self._ids if self._room else ():
            if capsule_id not in kept and self._batch.sound(capsule_id):
                self._room.discharge(capsule_id)
        for loose in self._envelopes:
            if self._batch.sound(loose.capsule_id):
                continue
            if loose.fault:
                tally.refuse(Candidate(loose.where, [loose.fault]))
            else:
                self._room.keep_envelope(loose.capsule_id, loose.where, loose.data)
