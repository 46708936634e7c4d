"""The file of `capsule-emit disclose --out`, version 1.

    {"v": 1, "audience", "record_ids": [id, ...], "completeness", "suppressed_fields",
     "bundles": {id: {"receipt": capsule, "seq", "inclusion_proof", "checkpoint",
                      "checkpoint_cose", "prior_checkpoint", "consistency_proof"}},
     "envelopes": {id: {"capsule", "disclosures"}}, "disclosure_record": {...}}

Each record comes with the first checkpoint that covered it. The disclosure record is the
producer's signed account of what the file holds.
"""

from ..capsule.canonical import capsule_id, pruned
from ..ports import holds
from ..problems import Contradiction, Malformed, Unproven
from ..text import counted, is_digest
from .checker import BundleChecker, signature_in
from .checkpoint import CllCheckpoint, check_extends, check_included, open_cose, open_json
from .members import Members, same

KIND = "capsule-emit disclosure"
CLAIMS = (
    "records", "signatures", "bundle_checkpoint", "membership", "interval", "disclosures",
    "account",
)  # fmt: skip

_OF_THE_LOG = ("checkpoint", "checkpoint_cose", "prior_checkpoint", "consistency_proof")


async def check_file(file: Members, checker: BundleChecker) -> None:
    """Run every check that the file's members allow."""
    checks = checker.checks
    file.supported(v=1)
    checker.begin(KIND, *CLAIMS)
    ids = [digest.hex() for digest in file.hashes("record_ids")]
    proofs = [file.object("bundles").object(one) for one in ids]
    if not ids:
        raise Unproven("the file discloses no record", "missing")
    if not await checker.check_records([proof.take("receipt") for proof in proofs]):
        return
    if list(checker.records) != ids:
        raise Contradiction("a record is not the capsule that it is filed under", "mismatch")

    log = _Checkpoints(checker)
    for one, proof in zip(ids, proofs, strict=True):
        where, head = f"record {one[:12]}", None
        with checks.checking("bundle_checkpoint", where):
            proof.supported(v=1)
            head = await log.checkpoint_of(proof)
        with checks.checking("membership", where):
            proof.agree("the record", capsule_id=one)
            if head is None:
                raise Unproven("it has no checkpoint that holds", "unsigned")
            seq = proof.number("seq")
            check_included(one, seq, proof.object("inclusion_proof"), head.tree)
            checker.records[one].seq = seq
        with checks.checking("disclosures", where):
            envelope = file.object("envelopes").object(one)
            envelope.agree("the record that is proved", capsule=proof.raw["receipt"])
            checker.disclose(one, envelope.object("disclosures"))
    checks.ran("membership", counted(len(ids), "proof"))
    with checks.checking("interval"):
        _contiguous(file, checker, log)
    with checks.checking("account"):
        await _account(file, checker)
    checker.report_unread(file, *log.claims)


class _Checkpoints:
    """The checkpoints of the file, which must all be of one log."""

    def __init__(self, checker: BundleChecker) -> None:
        self._checker = checker
        self._last: tuple[list[object], CllCheckpoint] | None = None
        self._heads: dict[int, CllCheckpoint] = {}
        self.covering: set[CllCheckpoint] = set()
        self.claims: list[Members] = []

    async def checkpoint_of(self, proof: Members) -> CllCheckpoint:
        """The checkpoint that covers a record, once it is joined to the one before it."""
        given = [proof.take(name) for name in _OF_THE_LOG]
        if self._last and same(given, self._last[0]):
            return self._last[1]
        stated, signed = proof.object("checkpoint"), None
        head = await open_json(stated, self._checker.verify)
        if proof.take("checkpoint_cose") is not None:
            signed = proof.hex("checkpoint_cose")
            other, claims = await open_cose(signed, self._checker.verify)
            self.claims.append(claims)
            if other != head:
                raise Contradiction("the checkpoint's two signed forms differ", "mismatch")
        await self._take(stated, head, signed)

        if head.prev_size:
            before = await open_json(proof.object("prior_checkpoint"), self._checker.verify)
            if (before.mmr_size, before.root) != (head.prev_size, head.prev_root):
                raise Contradiction(
                    "the prior checkpoint is not the one that the next names", "mismatch"
                )
            await self._take(proof.object("prior_checkpoint"), before, None)
            proof.object("consistency_proof").supported(v=1, kind="consistency")
            check_extends(head, proof.object("consistency_proof"))
        else:
            proof.agree("a first checkpoint", prior_checkpoint=None, consistency_proof=None)
        self._last = given, head
        self.covering.add(head)
        return head

    async def _take(self, stated: Members, head: CllCheckpoint, signed: bytes | None) -> None:
        first = next(iter(self._heads.values()), head)
        if head.log_id != first.log_id:
            raise Contradiction("the file's checkpoints are of different logs", "mismatch")
        if self._heads.setdefault(head.mmr_size, head).root != head.root:
            raise Contradiction(
                f"the log has signed two roots for its size {head.mmr_size:,}", "two_roots"
            )
        self._checker.check_key(head)
        await self._checker.check_witnesses(stated, head, signed)


def _contiguous(file: Members, checker: BundleChecker, log: _Checkpoints) -> None:
    """The file has no range proof, so only neighbours under one checkpoint prove its claim."""
    match file.raw.get("completeness"):
        case {"records_mode": "contiguous"}:
            seqs = [record.seq or 0 for record in checker.records.values()]
        case _:
            raise Unproven(
                "its producer chose these records, so what it left out cannot be checked",
                "no_proof",
            )
    if len(log.covering) != 1 or not seqs[0] or seqs != list(range(seqs[0], seqs[0] + len(seqs))):
        raise Unproven(
            "it says that no capsule between its records is left out, with no proof", "no_proof"
        )
    checker.checks.ran("interval", f"every entry from seq {seqs[0]:,} to {seqs[-1]:,}")


async def _account(file: Members, checker: BundleChecker) -> None:
    """The disclosure record is sealed like a capsule, after its empty members are dropped."""
    record = file.take("disclosure_record")
    if not (isinstance(record, dict) and is_digest(record.get("capsule_id"))):
        raise Malformed("disclosure_record is not a sealed record")
    Members(record, "disclosure_record").supported(kind="disclosure_record", v=1)
    if capsule_id(pruned(record)) != record["capsule_id"]:
        raise Contradiction(
            "the disclosure record changed after it was sealed", "capsule_id_mismatch"
        )
    signature = signature_in(record)
    if signature and not all(await holds(checker.verify, [signature])):
        raise Contradiction("the disclosure record's signature is not valid", "bad_signature")

    said = {name: record.get(name) for name in ("audience", "completeness", "suppressed_fields")}
    file.agree("the disclosure record", record_ids=record.get("disclosed_capsule_ids"), **said)
    envelopes = file.object("envelopes")
    carried = {one: sorted(envelopes.object(one).object("disclosures")) for one in checker.records}
    if not same(record.get("disclosed_fields"), carried):
        raise Contradiction(
            "the values disclosed are not those that the disclosure record lists", "mismatch"
        )
    if signature is None:
        raise Unproven("nobody signed the disclosure record", "unsigned")
    key, trust, head = signature.key, checker.trust, checker.contents.checkpoint
    by_the_log = head is not None and key.hex() == head.key_id
    if trust and not (by_the_log or key in trust.producers):
        raise Unproven(
            f"the disclosure record's signer, {key.hex()}, is not a key that you gave", "no_key"
        )
    checker.checks.ran("account")
