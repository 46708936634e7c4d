"""Step 1 of a change: which capsules of a batch go in, in what order, and which are refused."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import NamedTuple

from capsuleverify.capsule.candidate import Candidate
from capsuleverify.capsule.chain import StoreRules
from capsuleverify.capsule.findings import Finding
from capsuleverify.capsule.links import MAX_LINKS, Link
from capsuleverify.capsule.outline import outline_of
from capsuleverify.gather.site import Index
from capsuleverify.inputs.batch import Batch
from capsuleverify.log.entry import MAX_ENTRIES, parse_statement
from capsuleverify.log.notice import Body
from capsuleverify.log.permalink import permalink
from capsuleverify.log.records import parse_record
from capsuleverify.problems import Unproven
from capsuleverify.text import counted, is_digest
from capsuleverify.tlog.tiles import WIDTH

from ..errors import CapsulelogError, Refused
from ..system.loop import wait
from ..system.scratch import Scratch, SpillingMap
from .outcome import Appended, Logged, RefusedCapsule
from .sensitive import Screen, kind_of
from .state import State, undamaged
from .takedowns import search_entries, withheld_ids

NO_PARENT = frozenset({"chain_parent_missing", "chain_parent_refused"})
"""The refusals that a parent's arrival would lift."""


class Addition(NamedTuple):
    """What is to be logged about one capsule."""

    capsule_id: str
    text: bytes | None
    """None if the capsule is already logged and withheld, or the log is private."""
    envelopes: list[bytes]
    first: bool
    links: tuple[Link, ...]


class NewNotices(NamedTuple):
    """What the log is to say about itself."""

    bodies: Sequence[Body]
    withhold: Sequence[int] = ()
    """The entries whose text goes with them."""


def check_text(what: str, text: str, limit: int) -> str:
    """The text as a notice will state it, for ever."""
    text = text.strip()
    if not 0 < len(text) <= limit:
        raise CapsulelogError(f"{what} must have from 1 to {limit} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise CapsulelogError(f"{what} is not UTF-8 text") from None
    return text


class Known(NamedTuple):
    """What the log already holds for a capsule."""

    entries: list[int]
    envelope_digests: set[bytes]


class StaleIndex(Exception):
    """The derived files are out of date, or the index does not fit the entries or its root."""


@dataclass
class BatchTally:
    """What became of a batch's capsules."""

    added: int = 0
    further_entries: int = 0
    already_logged: int = 0
    unsigned: int = 0
    orphans: int = 0
    last_id: str | None = None
    refused: list[Candidate] = field(default_factory=list)

    def refuse(self, candidate: Candidate) -> None:
        """Keep what is needed to say why. The text may be large, and is not needed."""
        self.refused.append(replace(candidate, text=b"", disclosures=()))


async def look_up(state: State, ids: Iterator[str], scratch: Scratch) -> SpillingMap[Known]:
    """Ids go in sorted order and entries in log order, so that each file is read once."""
    index, size = Index(state.storage.fetch, cached=16), state.checkpoint.size
    claims: SpillingMap[str] = scratch()
    for capsule_id in ids:
        try:
            if not (await index.shard(capsule_id[0])).present:
                raise StaleIndex
            lines = await index.lines(capsule_id, size)
        except Unproven:
            raise StaleIndex from None
        for line in lines:
            if not line.relation:
                claims[f"{line.entry:020}"] = capsule_id
    known: SpillingMap[Known] = scratch()
    for key in claims.sorted_keys():
        number, offset = divmod(int(key), WIDTH)
        statement = parse_statement((await state.tree.bundle(number))[offset])
        if statement is None or statement.capsule_id != claims.get(key):
            raise StaleIndex
        entries, digests = known.get(statement.capsule_id) or Known([], set())
        known[statement.capsule_id] = Known(
            [*entries, int(key)], {*digests, *statement.envelope_digests}
        )
    return known


class Plan:
    """A batch, judged against what the log already holds."""

    def __init__(
        self, batch: Batch, state: State, scratch: Scratch, screen: Screen, *, allow_orphans: bool
    ) -> None:
        self._batch, self._state, self._scratch = batch, state, scratch
        self._screen, self._allow_orphans = screen, allow_orphans
        self._private = state.private
        self._known: SpillingMap[Known] = scratch()
        if state.checkpoint.size:
            with undamaged(state.storage):
                self._known = wait(look_up(state, self._wanted_ids(), scratch))
        self._withheld = withheld_ids(state)
        # A withheld capsule is in the log, so an index that does not know it has lost a shard.
        unknown = {one for one in self._withheld if batch.sound(one) and not self._known.get(one)}
        if search_entries(state, unknown):
            raise StaleIndex
        self.tally = BatchTally()

    def _wanted_ids(self) -> Iterator[str]:
        wanted: SpillingMap[bool] = self._scratch()
        for candidate in self._batch.candidates.values():
            for capsule_id in (candidate.capsule_id, candidate.link and candidate.link.parent):
                if is_digest(capsule_id):
                    wanted[capsule_id] = True
        return wanted.sorted_keys()

    def additions(self) -> Iterator[Addition]:
        """In input order, but with each parent moved ahead of its first child. Fills the tally."""
        admitted: SpillingMap[bool] = self._scratch()
        rules = StoreRules()
        for given in self._batch.candidates.values():
            if given.ok and given.capsule_id and admitted.get(given.capsule_id) is not None:
                continue
            for candidate in self._after_ancestors(given, admitted):
                candidate = self._judge(candidate, admitted, rules)
                if not candidate.ok:
                    self.tally.refuse(candidate)
                elif addition := self._addition(candidate):
                    yield addition

    def _after_ancestors(self, last: Candidate, seen: SpillingMap[bool]) -> Iterator[Candidate]:
        waiting, link = bytearray(), last.link if last.ok else None
        while link and seen.get(link.parent) is None and (parent := self._batch.sound(link.parent)):
            waiting += bytes.fromhex(link.parent)
            link = parent.link
        for at in reversed(range(0, len(waiting), 32)):
            ancestor = self._batch.sound(waiting[at : at + 32].hex())
            assert ancestor
            yield ancestor
        yield last

    def _judge(self, given: Candidate, admitted: SpillingMap[bool], rules: StoreRules) -> Candidate:
        if not (given.ok and given.capsule_id):
            return given
        candidate = self._batch.complete(given)
        if candidate.ok and (objection := self._objection(candidate, given.capsule_id)):
            candidate.findings.append(objection)
        if candidate.ok and not (self._private or self._known.get(given.capsule_id)):
            candidate.findings += self._screen.findings(candidate.text)
        link = candidate.link
        if link and candidate.ok and not self._known.get(given.capsule_id):
            in_batch = admitted.get(link.parent)
            present = bool(in_batch or self._known.get(link.parent))
            if not present and (in_batch is False or link.parent in self._batch.unsound):
                detail = f"its parent {link.parent} is refused"
                candidate.findings.append(Finding("chain_parent_refused", 6, detail))
            else:
                self.tally.orphans += self._allow_orphans and not present
                candidate.findings = rules.apply(
                    candidate.findings,
                    link,
                    has_parent=present or self._allow_orphans,
                    backfilled=False,
                )
        admitted[given.capsule_id] = candidate.ok
        return candidate

    def _objection(self, candidate: Candidate, capsule_id: str) -> Finding | None:
        """What the format or the log's producers have against the entry that this would add."""
        producers, links = self._state.notices.producers, len(candidate.links)
        if not producers and links <= MAX_LINKS:
            return None
        known = self._known.get(capsule_id)
        new = _new_envelopes(candidate, known)
        if known and not new:
            return None
        if links > MAX_LINKS:
            detail = f"it links to {links:,} capsules, over the limit of {MAX_LINKS}"
            return Finding("too_many_links", None, detail)
        capsule, signers = json.loads(candidate.text), [candidate.envelopes[e] for e in new]
        return producers.objection(signers, outline_of(capsule), lambda: capsule)

    def _addition(self, candidate: Candidate) -> Addition | None:
        tally, capsule_id = self.tally, candidate.capsule_id
        assert capsule_id
        known = self._known.get(capsule_id)
        # This is the only way by which a text goes on to the journal and the site.
        text = None if self._private or capsule_id in self._withheld else candidate.text
        if known is None:
            tally.added += 1
            tally.unsigned += not candidate.envelopes
            tally.last_id = capsule_id
            return Addition(capsule_id, text, list(candidate.envelopes), True, candidate.links)

        if not tally.added:
            tally.last_id = capsule_id
        new = _new_envelopes(candidate, known)
        if not new:
            tally.already_logged += 1
            return None
        if len(known.entries) >= MAX_ENTRIES:
            detail = f"it already has {MAX_ENTRIES} entries, the limit for one capsule"
            tally.refuse(replace(candidate, findings=[Finding("too_many_entries", None, detail)]))
            return None
        tally.further_entries += 1
        with undamaged(self._state.storage):
            shown = parse_record(wait(self._state.site.record(known.entries[0]))).capsule
        return Addition(capsule_id, None if shown is None else text, new, False, candidate.links)


def _new_envelopes(candidate: Candidate, known: Known | None) -> list[bytes]:
    logged = known.envelope_digests if known else ()
    return [e for e in candidate.envelopes if sha256(e).digest() not in logged]


class Admission:
    """One batch on its way into a log. It is judged afresh for each state that it meets."""

    def __init__(
        self,
        batch: Batch,
        scratch: Scratch,
        screen: Screen,
        *,
        keep_going: bool,
        allow_orphans: bool,
    ) -> None:
        self.batch, self._scratch, self._screen = batch, scratch, screen
        self._keep_going, self._allow_orphans = keep_going, allow_orphans
        self.tally = BatchTally()

    @property
    def blocked(self) -> bool:
        """Whether a refusal so far keeps the whole batch out."""
        return bool(self.batch.unsound or self.tally.refused) and not self._keep_going

    def additions(self, state: State) -> Iterator[Addition]:
        """What the batch adds to this state, judged as it is read. Raises `StaleIndex`."""
        plan = Plan(
            self.batch, state, self._scratch, self._screen, allow_orphans=self._allow_orphans
        )
        self.tally = plan.tally
        return plan.additions()

    def preview(self, state: State) -> Iterator[Addition]:
        """What an append would add. Nothing is written."""
        try:
            return self.additions(state)
        except StaleIndex:
            raise _wrong_index(state) from None

    def logged(self, state: State) -> list[Logged]:
        """Where the batch's capsules are, now that the append has led to `state`."""
        given = {
            one.capsule_id: one.action_id
            for one in ([] if self.blocked else self.batch.candidates.values())
            if one.ok and one.capsule_id
        }
        try:
            with undamaged(state.storage):
                known = wait(look_up(state, iter(sorted(given)), self._scratch))
        except StaleIndex:
            raise _wrong_index(state) from None
        url, vkey = state.settings.home, state.settings.vkey
        return [
            Logged(capsule_id, action_id, found.entries[0], permalink(url, capsule_id, vkey))
            for capsule_id, action_id in given.items()
            if (found := known.get(capsule_id))
        ]

    def outcome(
        self, state: State, warnings: list[str], capsules: Sequence[Logged] = ()
    ) -> Appended:
        """The account of the last judgement, which led to `state`. It lists only `capsules`."""
        tally, settings, blocked = self.tally, state.settings, self.blocked
        linked = None if blocked else tally.last_id
        bare = linked and permalink(settings.home, linked, settings.vkey)
        return Appended(
            size=state.checkpoint.size,
            added=0 if blocked else tally.added,
            further_entries=0 if blocked else tally.further_entries,
            already_logged=tally.already_logged,
            unsigned=tally.unsigned,
            skipped=dict(self.batch.skipped),
            refused=list(map(_rejected, tally.refused)),
            vkey=settings.vkey,
            permalink=next((one.permalink for one in capsules if one.capsule_id == linked), bare),
            warnings=[*warnings, *self._warnings()],
            capsules=list(capsules),
            private=state.private,
        )

    def _warnings(self) -> Iterator[str]:
        tally = self.tally
        if tally.unsigned and not self.blocked:
            unsigned = counted(tally.unsigned, "capsule is", "capsules are")
            yield f"{unsigned} unsigned; --producer-key would refuse those"
        if tally.orphans and not self.blocked:
            orphans = counted(tally.orphans, "capsule has", "capsules have")
            yield f"{orphans} no parent in the log, and will stay incomplete to readers"


def _wrong_index(state: State) -> Refused:
    return Refused(f"the index of {state.storage} is wrong; run `capsulelog rebuild`")


def _rejected(candidate: Candidate) -> RefusedCapsule:
    signers = sorted({key.hex() for key in candidate.envelopes.values()})
    action_id = None if kind_of(candidate.action_id or "") else candidate.action_id
    return RefusedCapsule(
        candidate.where, action_id, candidate.capsule_id, signers, candidate.findings
    )
