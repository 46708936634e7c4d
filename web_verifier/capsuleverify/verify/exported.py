"""A capsule's entry, receipt and proof, each given as a file of its own.

Beside a verification of the capsule, each must be what that verification read. With none, they
stand on the log's signatures, and show only that a capsule's id was logged.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from ..log.records import parse_record
from ..log.statement import Statement, parse_statement
from ..ports import Signature, holds
from ..problems import Contradiction, Malformed, Unproven
from ..scitt import cose, foreign
from ..scitt.keys import parse_producer_keys
from ..scitt.receipt import RECEIPTS, STRUCTURE, parse_receipt
from ..scitt.service_receipt import check_receipt
from ..text import quoted
from ..tlog import merkle
from ..tlog.checkpoint import origin_of
from ..tlog.cosignature import cosigned_at
from ..tlog.history import Fork, build_bridge, by_size, check_one_history, needs_bridge
from ..tlog.note import VerifierKey
from ..tlog.proof import TlogProof
from ..tlog.tree import Tree
from .evidence import Kept
from .histories import check_handovers, check_seen, seen_to_retire, signed_under
from .question import Question
from .quorum import record_tally
from .report import ProvenFork, Report


@dataclass(frozen=True)
class Registered:
    """What a log's statement says, when the capsule itself is not at hand."""

    capsule_id: str
    logged_at: int
    issuer: str


class Registration(NamedTuple):
    """An entry of one of our logs, without the receipts that it may have come with."""

    data: bytes
    statement: Statement


def registration_in(message: bytes) -> Registration | None:
    """None if the bytes are not a statement of ours, transparent or not."""
    with suppress(Malformed):
        data = foreign.bare(cose.parse(message))
        if statement := parse_statement(data):
            return Registration(data, statement)
    return None


class Pieces:
    """The checks on each kind of file. `kept` is what verifying the capsule read, if anything."""

    def __init__(
        self,
        entry: Registration | None,
        keys: list[VerifierKey],
        kept: Kept | None,
        question: Question,
        report: Report,
    ) -> None:
        self._entry, self._keys, self._kept = entry, keys, kept
        self._question, self._report = question, report
        read = kept.capsules[0].entries if kept else []
        self._logged = {one.data for one in read}
        self._receipts = {
            parse_record(one.line).receipt for one in read if one.line and one.receipt
        }
        self._signers = {one.receipt.signature.key for one in read if one.receipt}
        """The keys of the log's that signed these files, which may since have handed over."""
        self.included = bool(kept)
        """Whether anything has shown that the entry is in the log."""
        self.current = False
        """Whether a proof showed that under a key which the reader has not seen hand over."""

    async def proof(self, proof: TlogProof, extra: bytes | None) -> None:
        """`extra` is what the proof gives as its entry."""
        trust, checkpoint = self._question.trust, proof.checkpoint
        verify, kept = self._question.verify, self._kept
        # The capsule may have been verified after a handover that the proof knows nothing of.
        later = kept and await signed_under(kept.checkpoint, self._keys, verify)
        signed = await signed_under(
            checkpoint, later.succession.keys if later else self._keys, verify
        )
        succession = signed.succession
        if later:
            check_handovers(signed, later)
        await check_seen(signed, trust, verify)
        if self._entry is None:
            raise Unproven("it does not hold its entry, so give its whole folder, or the log")
        data, statement = self._entry
        leaf = merkle.leaf_hash(data if extra is None else extra)
        merkle.check_inclusion(proof.position, checkpoint.size, leaf, proof.path, checkpoint.root)
        if extra not in (None, data):
            raise Unproven("it is about another entry than the files beside it")
        if self._kept:
            return await self._place(proof, self._kept)
        await self._signed(statement, [succession.key_at(proof.position)])
        self._logged.add(data)
        self._signers.add(statement.signature.key)
        self.included = True
        self.current |= not seen_to_retire(succession.key, trust)
        if trust.policy and trust.policy.witnesses:
            names = [
                name
                for name, party in trust.policy.witnesses.items()
                if await cosigned_at(checkpoint, party.key, self._question.verify) is not None
            ]
            record_tally(trust.policy, names, self._report)
        earlier = trust.earlier(succession.key)
        if earlier and earlier.note.text == checkpoint.note.text:
            self._report.ran("history", "it is the same checkpoint")
        return None

    async def _place(self, proof: TlogProof, kept: Kept) -> None:
        """A proof from another day is of the same history only if the log's tiles say so."""
        theirs, site = proof.checkpoint, self._question.site
        if theirs.note == kept.checkpoint.note:
            return
        if site is None:
            raise Unproven("its checkpoint is not the one with which the capsule was verified")
        # The host's own checkpoint has no say: it may be of either history, or of none.
        (smaller, larger), bridge = by_size(theirs, kept.checkpoint), None
        if needs_bridge(smaller, larger):
            bridge = await build_bridge(Tree(site.fetch, larger.size, larger.root), smaller.size)
        try:
            check_one_history(smaller, larger, bridge)
        except Fork as fork:
            self._report.fork = ProvenFork(fork, kept.key)
            raise

    async def message(self, data: bytes) -> None:
        """A statement, with any receipts that it carries, or a receipt."""
        found = registration_in(data)
        if found is None:
            try:
                is_receipt = STRUCTURE in foreign.parse(data).protected
            except Malformed as error:
                raise Unproven(f"it cannot be read: {error}") from None
            if not is_receipt:
                raise Unproven("it is neither the capsule's statement nor a receipt")
            return await self._receipt(data)
        if found.data not in self._logged:
            await self._signed(found.statement, self._keys)
        if found != self._entry or (self._kept and found.data not in self._logged):
            raise Unproven("it is another entry than the one that was verified")
        header = cose.parse(data).unprotected
        receipts = header.get(RECEIPTS, [])
        if header.keys() - {RECEIPTS} or not isinstance(receipts, list):
            raise Unproven("its unprotected header has a member that we do not read")
        for receipt in receipts:
            await self._receipt(receipt if isinstance(receipt, bytes) else b"")
        return None

    def key(self, data: bytes) -> None:
        """The key file is for other tools, and must not hand them a key that was not checked."""
        try:
            named = parse_producer_keys(data.decode("utf-8-sig", "replace"))
        except Malformed as error:
            raise Unproven(f"it cannot be read: {error}") from None
        if not named <= {key.public for key in self._keys} | self._signers:
            raise Unproven("it is not the key under which the other files were checked")

    async def _receipt(self, data: bytes) -> None:
        if data in self._receipts:
            return
        if self._entry is None:
            raise Unproven("a receipt cannot be checked without its statement")
        entry, statement = self._entry
        trusted = {key.public for key in self._keys} | self._signers
        try:
            message = foreign.parse(data)
        except Malformed as error:
            raise Unproven(f"a receipt cannot be read: {error}") from None
        signer = message.protected.get(cose.KEY_ID)
        if not isinstance(signer, bytes) or signer not in {*trusted, statement.signature.key}:
            services = self._question.trust.services
            await check_receipt(data, foreign.leaves_of(entry), services, self._question.verify)
            self._report.ran("service")
            return
        if foreign.claims_of(message).subject != statement.capsule_id:
            raise Unproven("the receipt says that it is for another capsule")
        receipt = parse_receipt(data, merkle.leaf_hash(entry))
        await self._holds(receipt.signature, "the receipt does not hold for the capsule's entry")
        if self._kept:
            raise Unproven("the receipt is not the one with which the capsule was verified")
        if signer not in trusted:
            raise Unproven("the receipt is signed by a key that you did not give")
        self.included = True

    async def _signed(self, statement: Statement, keys: list[VerifierKey]) -> None:
        await self._holds(statement.signature, "the statement's signature is not valid")
        origin = origin_of(statement.issuer)
        if not (named := [key.public for key in keys if key.origin == origin]):
            raise Contradiction(f"the statement is of another log, {quoted(origin)}")
        if statement.signature.key not in named:
            # Only a checkpoint shows that one key has handed over to another.
            raise Unproven(
                "the statement is not signed by your key; if the log has changed its key, verify "
                "the whole folder, or give the log's address"
            )

    async def _holds(self, signature: Signature, otherwise: str) -> None:
        if not all(await holds(self._question.verify, [signature])):
            raise Contradiction(otherwise)
