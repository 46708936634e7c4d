"""Reading back what `export` wrote: a whole folder, or any of its files.

The evidence file, or else the live log, gives the verdict on the capsule, and each of the other
files must be what that verification read. With neither, the files stand on the log's signatures,
and show only that a capsule's id was logged.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import NamedTuple

from ..ask import ask_evidence, ask_fork, ask_log
from ..capsule.candidate import Candidate
from ..capsule.disclosure import Disclosure
from ..gather.files import FalseRoot, read_evidence
from ..gather.live import with_bridges
from ..gather.site import Site
from ..kernel.capsule import CapsuleFacts
from ..kernel.evidence import Evidence, Proved, need
from ..kernel.question import Question
from ..kernel.report import Checklist, Report, unproven
from ..kernel.supplied import check_disclosures, check_supplied
from ..kernel.trust import Fork, Signed, Trust, TrustState
from ..kernel.view import (
    RETIRED,
    Moment,
    View,
    check_checkpoint,
    choose_keys,
    observe,
    proved,
    say_as_of,
)
from ..kernel.vouchers import hear_witnesses, record_tally
from ..log.entry import Statement, parse_statement
from ..log.records import parse_record
from ..ports import Signature, holds
from ..problems import Contradiction, Malformed, Problem, Unproven
from ..scan.index import confirm_false_root
from ..scitt import cose, foreign
from ..scitt.keys import parse_producer_keys
from ..scitt.receipt import RECEIPTS, STRUCTURE, parse_receipt
from ..scitt.service_receipt import check_receipt
from ..text import counted, quoted
from ..tlog import merkle
from ..tlog.checkpoint import origin_of
from ..tlog.note import ED25519, VerifierKey
from ..tlog.policy import Party, Policy
from ..tlog.proof import TlogProof, extra_of, parse_tlog_proof
from .layouts import EXPORTED, Document

MAX_FILES = 256
_FROM_A_SERVICE = re.compile(r"service-statement-[0-9]+\.cose\Z")
"""Only a file so named may go unchecked, so that the evidence cannot excuse a false receipt."""

CopyOf = Callable[[str], Candidate | None]
"""Gives the reader's own copy of a capsule, with the envelopes that came beside it."""


@dataclass(frozen=True)
class IdFacts:
    """What a log's statement says, when the capsule itself is not at hand."""

    capsule_id: str
    logged_at: int
    issuer: str


class GivenEntry(NamedTuple):
    """An entry of one of our logs, without the receipts that it may have come with."""

    data: bytes
    statement: Statement


def _entry_in(message: bytes) -> GivenEntry | None:
    """None if the bytes are not a statement of ours, transparent or not."""
    with suppress(Malformed):
        data = foreign.bare(cose.parse(message))
        if statement := parse_statement(data):
            return GivenEntry(data, statement)
    return None


@dataclass
class Export:
    """The files of one folder that a log made."""

    evidence: Document | None = None
    pieces: list[Document] = field(default_factory=list)

    @property
    def where(self) -> str:
        """The name under which the files are reported together."""
        return (self.evidence or self.pieces[0]).where

    @property
    def entry(self) -> GivenEntry | None:
        """The entry that the files give, whatever their order. A statement comes before a proof."""
        ordered = sorted(self.pieces)
        given = (extra_of(one.data) if one.kind == "tlog-proof" else one.data for one in ordered)
        return next(filter(None, map(_entry_in, filter(None, given))), None)

    @property
    def proof(self) -> TlogProof | None:
        """The first proof that can be read."""
        for one in self.pieces:
            with suppress(Malformed):
                return parse_tlog_proof(one.data)
        return None

    @property
    def origin(self) -> str:
        """The name that the files give their log."""
        if proof := self.proof:
            return proof.checkpoint.origin
        return origin_of(entry.statement.issuer) if (entry := self.entry) else ""


def exports_among(documents: Sequence[Document], trust: Trust) -> Iterator[Export]:
    """Files in one folder are of one export, if any of them is known to be from a log of ours."""
    folders: dict[str, Export] = {}
    for one in documents:
        export = folders.setdefault(one.where.replace("\\", "/").rpartition("/")[0], Export())
        if one.kind in EXPORTED and one.data and len(export.pieces) < MAX_FILES:
            export.pieces.append(one)
        elif one.kind == "capsulelog":
            export.evidence = export.evidence or one
    # A reader who brings only a service's key is asking about that service's receipts.
    about_a_log = trust.policy or trust.bare_keys or not trust.services
    for export in folders.values():
        if export.pieces and (export.evidence or export.proof or (export.origin and about_a_log)):
            yield export


async def verify_evidence(data: bytes, question: Question, site: Site | None) -> Report:
    """An evidence file, of a capsule or a fork. One that cannot be read accuses nobody."""
    try:
        evidence = read_evidence(data)
    except Malformed as error:
        return unproven("evidence", f"the evidence file cannot be read: {error}", "unreadable")
    if isinstance(evidence, FalseRoot):
        return await confirm_false_root(evidence, question, site)
    if isinstance(evidence, Fork):
        return await ask_fork(evidence, question)
    return await ask_evidence(evidence, question, site)


async def verify_export(
    export: Export, copy_of: CopyOf, question: Question, site: Site | None
) -> Report:
    """The verdict on the capsule, and on every file beside it."""
    entry, proof, given = export.entry, export.proof, question.disclosures
    if entry and (copy := copy_of(entry.statement.capsule_id)):
        question = replace(question, disclosures=[*given, *copy.disclosures])
    question = replace(question, trust=question.trust.naming(export.origin))
    target = entry.statement.capsule_id if entry else proof and proof.position
    if export.evidence:
        report = await verify_evidence(export.evidence.data, question, site)
    elif site and target is not None:
        report = await ask_log(site, target, question)
    else:
        return await _Unaided(export, question).verify(copy_of, given)

    checks = Checklist()
    checks.absorb(report)
    checks.owe("exported")
    if facts := report.learnt(CapsuleFacts):
        await _Beside(export, facts, question.knowing(report.state), site, checks).check(copy_of)
    return checks.close()


class _Pieces(ABC):
    """The checks on each kind of file."""

    def __init__(
        self, export: Export, entry: GivenEntry | None, question: Question, checks: Checklist
    ) -> None:
        self.export, self.entry, self.question, self.checks = export, entry, question, checks
        self.keys: set[VerifierKey] = set()
        self.logged: set[bytes] = set()
        """The entries that are shown to be the log's."""
        self.receipts: set[bytes] = set()
        """Those that have been checked."""
        self.signers: set[bytes] = set()
        """The keys of the log's that signed these files, which may since have handed over."""

    async def check_each(self) -> None:
        """A proof comes first, since its checkpoint may lead to the key of the others."""
        checks = self.checks
        for one in sorted(self.export.pieces, key=lambda one: one.kind != "tlog-proof"):
            with checks.checking("exported", one.where):
                if one.kind == "tlog-proof":
                    await self._proof(one.data)
                elif one.kind == "key":
                    self._key(one.data)
                elif not self.is_set_aside(one):
                    await self._message(one.data)
        checks.ran("exported", counted(len(self.export.pieces), "file"))

    def is_set_aside(self, file: Document) -> bool:
        """Whether it is another service's receipt, for which the evidence has answered."""
        return False

    @abstractmethod
    async def open(self, evidence: Evidence) -> View | None:
        """Hold a proof's checkpoint to the reader's trust."""

    @abstractmethod
    async def took(self, view: View, position: int, entry: GivenEntry) -> None:
        """A proof has shown the entry to be at this position."""

    @abstractmethod
    def held(self, signer: bytes) -> None:
        """A receipt that no verification has read holds for the entry, under this key."""

    async def _proof(self, data: bytes) -> None:
        try:
            proof, extra = parse_tlog_proof(data), extra_of(data)
        except Malformed as error:
            raise Unproven(f"it cannot be read: {error}", "unreadable") from None
        given = extra or (self.entry.data if self.entry else b"")
        entries = {proof.position: Proved(given, proof.path)}
        view = await self.open(Evidence(proof.checkpoint, entries=entries))
        if view is None:
            return
        if self.entry is None:
            lacks = "it does not hold its entry, so give its whole folder, or the log"
            raise Unproven(lacks, "evidence_lacks")
        proved(view, entries, proof.position)
        if given != self.entry.data:
            raise Unproven("it is about another entry than the files beside it", "other_entry")
        await self.took(view, proof.position, self.entry)

    async def _message(self, data: bytes) -> None:
        """A statement, with any receipts that it carries, or a receipt."""
        if (found := _entry_in(data)) is None:
            try:
                is_receipt = STRUCTURE in foreign.parse(data).protected
            except Malformed as error:
                raise Unproven(f"it cannot be read: {error}", "unreadable") from None
            if not is_receipt:
                raise Unproven("it is neither the capsule's statement nor a receipt", "unread")
            await self._receipt(data)
            return
        if found.data not in self.logged:
            await self.check_signed(found.statement, self.keys)
        if found != self.entry:
            raise Unproven("it is another entry than the one that was verified", "other_entry")
        header = cose.parse(data).unprotected
        receipts = header.get(RECEIPTS, [])
        if header.keys() - {RECEIPTS} or not isinstance(receipts, list):
            raise Unproven("its unprotected header has a member that we do not read", "unread")
        for receipt in receipts:
            await self._receipt(receipt if isinstance(receipt, bytes) else b"")

    @property
    def trusted(self) -> set[bytes]:
        """The log's keys, as far as they are known."""
        return {key.public for key in self.keys} | self.signers

    def _key(self, data: bytes) -> None:
        """The key file is for other tools, and must not hand them a key that was not checked."""
        try:
            named = parse_producer_keys(data.decode("utf-8-sig", "replace"))
        except Malformed as error:
            raise Unproven(f"it cannot be read: {error}", "unreadable") from None
        if not named <= self.trusted:
            raise Unproven(
                "it is not the key under which the other files were checked", "other_key"
            )

    async def _receipt(self, data: bytes) -> None:
        if data in self.receipts:
            return
        if self.entry is None:
            raise Unproven("a receipt cannot be checked without its statement", "evidence_lacks")
        entry, statement = self.entry
        try:
            message = foreign.parse(data)
        except Malformed as error:
            raise Unproven(f"a receipt cannot be read: {error}", "unreadable") from None
        signer = message.protected.get(cose.KEY_ID)
        if not isinstance(signer, bytes) or signer not in {*self.trusted, statement.signature.key}:
            services = self.question.trust.services
            await check_receipt(data, foreign.leaves_of(entry), services, self.question.verify)
            self.checks.ran("service")
            return
        if foreign.claims_of(message).subject != statement.capsule_id:
            raise Unproven("the receipt says that it is for another capsule", "other_entry")
        receipt = parse_receipt(data, merkle.leaf_hash(entry))
        await self._holds(receipt.signature, "the receipt does not hold for the capsule's entry")
        self.held(signer)

    async def check_signed(self, statement: Statement, keys: set[VerifierKey]) -> None:
        """One of these keys has signed the statement, for its own log."""
        await self._holds(statement.signature, "the statement's signature is not valid")
        origin = origin_of(statement.issuer)
        if not (named := [key.public for key in keys if key.origin == origin]):
            raise Unproven(f"the statement is of another log, {quoted(origin)}", "other_log")
        if statement.signature.key not in named:
            # Only a checkpoint shows that one key has handed over to another.
            raise Unproven(
                "the statement is not signed by your key; if the log has changed its key, verify "
                "the whole folder, or give the log's address",
                "other_key",
            )

    async def _holds(self, signature: Signature, otherwise: str) -> None:
        if not all(await holds(self.question.verify, [signature])):
            raise Contradiction(otherwise, "bad_signature")

    def check_copy(self, copy: Candidate, statements: Sequence[Statement]) -> None:
        """Its id has tied its text to the entry. Its envelopes must be among those logged."""
        check_supplied([copy], self.checks)
        logged = {digest for statement in statements for digest in statement.envelope_digests}
        for envelope, signer in copy.envelopes.items():
            if sha256(envelope).digest() not in logged:
                stranger = f"the log did not take the signature by {signer.hex()}"
                self.checks.problem("exported", Unproven(stranger, "other_envelopes"), copy.where)


class _Beside(_Pieces):
    """Files beside a verification of their capsule."""

    def __init__(
        self,
        export: Export,
        facts: CapsuleFacts,
        question: Question,
        site: Site | None,
        checks: Checklist,
    ) -> None:
        self._facts, self._site, read = facts, site, facts.logged.entries
        own = next((one for one in read if export.entry and one.data == export.entry.data), read[0])
        super().__init__(export, GivenEntry(own.data, own.statement), question, checks)
        self.keys = {facts.view.key}
        self.logged = {one.data for one in read}
        self.receipts = {parse_record(e.line).receipt for e in read if e.line and e.receipt}
        self.signers = {one.receipt.signature.key for one in read if one.receipt}
        self._in_evidence: set[bytes] = set()
        with suppress(Problem):
            file = read_evidence(export.evidence.data) if export.evidence else None
            if isinstance(file, Evidence) and not isinstance(file.receipts, Problem):
                self._in_evidence = {one.statement for one in file.receipts}

    async def check(self, copy_of: CopyOf) -> None:
        await self.check_each()
        if copy := copy_of(self._facts.logged.capsule_id):
            self.check_copy(copy, [entry.statement for entry in self._facts.logged.entries])

    def is_set_aside(self, file: Document) -> bool:
        if file.data not in self._in_evidence or not _FROM_A_SERVICE.search(file.where):
            return False
        checked = need(self._facts.evidence.receipts, "its receipts")
        if all(file.data != one.statement for one in checked):
            self.checks.warn(
                f"{file.where} is another service's receipt. Give its key to check it."
            )
        return True

    async def open(self, evidence: Evidence) -> View | None:
        """A proof from another day is of the same history only if the log's tiles say so."""
        view, own = self._facts.view, Checklist()
        policy = Policy([Party(key) for key in view.succession.keys])
        trust = Trust(policy, known=self.question.trust.known, since=TrustState((view.checkpoint,)))
        if self._site:
            evidence = await with_bridges(evidence, self._site, trust)
        opened = await check_checkpoint(evidence, Question(trust, self.question.verify), own)
        self.checks.state |= own.state
        if cause := own.close().cause:
            raise (Contradiction if cause.contradicts else Unproven)(cause.detail, cause.code)
        return opened

    async def took(self, view: View, position: int, entry: GivenEntry) -> None:
        """The verification has checked that entry already."""

    def held(self, signer: bytes) -> None:
        raise Unproven("the receipt is not the one with which the capsule was verified", "unread")


class _Unaided(_Pieces):
    """Files that must stand on their own signatures."""

    def __init__(self, export: Export, question: Question) -> None:
        checks = Checklist("key", "exported", "inclusion", question=question)
        super().__init__(export, export.entry, question, checks)
        self._own_key = ""
        with suppress(Malformed):
            if self.entry:
                public = self.entry.statement.signature.key
                self._own_key = str(VerifierKey(export.origin, ED25519, public))
        self.keys = choose_keys(question.trust, self._own_key, checks)
        self._proved = self._receipted = False

    async def verify(self, copy_of: CopyOf, disclosures: Sequence[Disclosure]) -> Report:
        checks, entry = self.checks, self.entry
        await self.check_each()
        if entry and (copy := copy_of(entry.statement.capsule_id)):
            self.check_copy(copy, [entry.statement])
            if copy.text:
                check_disclosures(json.loads(copy.text), disclosures, checks)
            if self.question.trust.producers:
                checks.ran("producer")  # The batch has held the copy to the reader's keys.
        if not (entry and (self._proved or self._receipted)):
            unshown = "no receipt or proof shows that the entry was logged"
            checks.problem("inclusion", Unproven(unshown, "evidence_lacks"))
        if not self._proved:
            await self._check_known()
        if entry and (self._proved or self._receipted):
            statement = entry.statement
            checks.ran("inclusion", f"the capsule with the id {statement.capsule_id}")
            if checks.close().verdict == "verified":
                checks.learn(IdFacts(statement.capsule_id, statement.time, statement.issuer))
        return checks.close()

    async def _check_known(self) -> None:
        """With no checkpoint to compare, what the reader has seen of the log still counts."""
        trust, verify = self.question.trust, self.question.verify
        seen = await observe(trust.known | trust.since, None, self.keys, {}, verify, self.checks)
        signer = self.entry and self.entry.statement.signature.key
        for by in seen.signed.values():
            if isinstance(by, Signed) and signer in [key.public for key in by.succession.keys[:-1]]:
                self.checks.problem("history", Unproven(RETIRED, "retired_key"))

    async def open(self, evidence: Evidence) -> View | None:
        checks, policy = self.checks, self.question.trust.policy
        evidence = replace(evidence, vkey=self._own_key)
        view = await check_checkpoint(evidence, self.question.knowing(checks.state), checks)
        if view and policy and policy.witnesses:
            heard = await hear_witnesses(view, evidence, self.question, checks)
            record_tally(policy, [one.name for one in heard.witnesses if one.counts], checks)
        return view

    async def took(self, view: View, position: int, entry: GivenEntry) -> None:
        await self.check_signed(entry.statement, {view.succession.key_at(position)})
        self.logged.add(entry.data)
        self.signers.add(entry.statement.signature.key)
        self._proved = True
        say_as_of(Moment(position, entry.statement.time), self.checks)

    def held(self, signer: bytes) -> None:
        if signer not in self.trusted:
            raise Unproven("the receipt is signed by a key that you did not give", "other_key")
        self._receipted = True
