"""The checks that every kind of bundle shares: records, keys, disclosures and witnesses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from ..capsule.canonical import LOCAL_ONLY, json_digest, without
from ..capsule.class1 import check_loggable
from ..capsule.disclosure import committed_digest, from_envelope, judge
from ..capsule.envelope import BAD_SIGNATURE, inline_envelope
from ..capsule.findings import problems_of
from ..kernel.entry import NOT_ACCEPTED
from ..kernel.report import MAX_PROBLEMS, Checklist, Told
from ..kernel.trust import Trust
from ..ports import Signature, Verify, holds
from ..problems import Contradiction, Malformed, Unproven
from ..strictjson import JsonObject
from ..text import counted, quoted
from .checkpoint import CllCheckpoint
from .members import Members
from .witnesses import check_witness

MAX_RECORDS = 10_000
MAX_RECEIPTS = 64


@dataclass
class BundleRecord:
    """A capsule of the bundle that is sound."""

    capsule_id: str
    capsule: JsonObject
    """Without the members that its id leaves out."""
    signer: str | None = None
    seq: int | None = None
    """Its place in the log, counting from 1, if a signed checkpoint proves it."""
    disclosures: JsonObject = field(default_factory=dict)
    """The values that match its digests."""


@dataclass
class Contents:
    """What a bundle was found to hold. Only what was checked is here."""

    kind: str = ""
    records: list[BundleRecord] = field(default_factory=list)
    root: str | None = None
    checkpoint: CllCheckpoint | None = None
    """The latest one that is signed."""
    unbroken_from: int | None = None
    """The seq from which the records are proved to be all that the checkpoint covers."""
    digest: str | None = None
    """What names this very bundle, for whoever cites or countersigns it."""


@dataclass
class BundleFacts(Told):
    """The member `bundle` of a result that has not failed."""

    bundle: Contents


def signature_in(sealed: JsonObject) -> Signature | None:
    """A record's own signature, still to be verified. Unlike a ledger's, its hex has no spaces."""
    envelope = inline_envelope(sealed)
    if envelope and not all(sealed[name].isalnum() for name in LOCAL_ONLY):
        raise Malformed("signature and key_id must both be hex")
    return envelope[1] if envelope else None


class BundleChecker:
    """Runs those checks, and keeps what passed. With no `trust`, any key may sign the log."""

    def __init__(
        self, checks: Checklist, trust: Trust | None, producers: frozenset[bytes], verify: Verify
    ) -> None:
        self.checks, self.trust, self.verify = checks, trust, verify
        self._accepting = Trust(producers=producers)
        self.contents = Contents()
        self.records: dict[str, BundleRecord] = {}
        self._witnesses: set[str] = set()
        self._disclosed = 0

    def begin(self, kind: str, *claims: str) -> None:
        """List a format's checks as not run, so that skipping one worsens the verdict."""
        self.contents.kind = kind
        if self.trust:
            self.checks.owe("bundle_key")
        for name in (*claims, "bundle_parts"):
            self.checks.owe(name)

    async def check_records(self, capsules: Sequence[Any]) -> bool:
        """Run Class 1 and check the signatures. Returns whether every capsule is sound."""
        if len(capsules) > MAX_RECORDS:
            raise Unproven(f"it has more records than the limit of {MAX_RECORDS:,}", "too_large")
        checks = self.checks
        asked: list[tuple[str, BundleRecord, Signature]] = []
        for number, capsule in enumerate(capsules, 1):
            where, result = f"record {number:,}", check_loggable(capsule)
            for problem in problems_of(result.findings):
                checks.problem("records", problem, where)
            if not (result.ok and result.capsule_id):
                continue
            if result.capsule_id in self.records:
                checks.problem(
                    "records", Contradiction("it is in the bundle twice", "duplicate"), where
                )
                continue
            record = BundleRecord(result.capsule_id, without(capsule, *LOCAL_ONLY))
            self.records[record.capsule_id] = record
            with checks.checking("signatures", where):
                if (signature := signature_in(capsule)) is None:
                    raise Unproven("nobody signed it", "unsigned")
                asked.append((where, record, signature))
        await self._check_signatures(asked)
        checks.ran("records", counted(len(capsules), "capsule"))
        return len(self.records) == len(capsules)

    async def _check_signatures(self, asked: list[tuple[str, BundleRecord, Signature]]) -> None:
        answers = await holds(self.verify, [signature for _, _, signature in asked])
        for (where, record, signature), valid in zip(asked, answers, strict=True):
            if valid:
                record.signer = signature.key.hex()
            else:
                self.checks.problem(
                    "signatures", Contradiction(str(BAD_SIGNATURE), BAD_SIGNATURE.code), where
                )
        if self.records:
            signers = {record.signer for record in self.records.values()}
            self.checks.ran("signatures", f"signed by {counted(len(signers), 'key')}")
        if self._accepting.producers:
            for record in self.records.values():
                if not self._accepting.accepts([bytes.fromhex(record.signer or "")]):
                    where = record.capsule_id[:12]
                    self.checks.problem(
                        "producer", Contradiction(NOT_ACCEPTED, "not_accepted"), where
                    )
            self.checks.ran("producer")

    def _is_log_key(self, key: bytes) -> bool:
        """Whether the reader supplied this key, bare or in a vkey."""
        policy = self.trust and self.trust.policy
        named = {log.key.public for log in policy.logs} if policy else set()
        return self.trust is not None and key in named | self.trust.bare_keys

    def check_key(self, head: CllCheckpoint) -> None:
        """Take a checkpoint whose signature holds, and compare its key with the reader's."""
        latest = self.contents.checkpoint
        if latest is None or head.mmr_size > latest.mmr_size:
            self.contents.checkpoint = latest = head
        entries = counted(latest.tree.leaves, "entry", "entries")
        self.checks.ran("bundle_checkpoint", f"it covers {entries}")
        if self.trust is None:
            return
        signed = f"the checkpoint is signed by the key {head.key_id}"
        if self._is_log_key(bytes.fromhex(head.key_id)):
            self.checks.ran("bundle_key", self.trust.given_by)
        elif self.trust.bare_keys:
            self.checks.problem(
                "bundle_key", Contradiction(f"{signed}, which is not yours", "wrong_key")
            )
        else:  # A vkey names some other log, and so says nothing against this one.
            advice = "get the key of the bundle's log from its owner by another route"
            reason = f"{signed}, but anyone can make one; {advice}, and supply it"
            self.checks.problem("bundle_key", Unproven(reason, "no_key"))

    async def check_witnesses(
        self, checkpoint: Members, head: CllCheckpoint, signed: bytes | None
    ) -> None:
        """Check the witnesses' receipts that are listed in a checkpoint's JSON."""
        if "witnesses" not in checkpoint or not (listed := checkpoint.items("witnesses")):
            return
        keys = self.trust.services if self.trust else ()
        with self.checks.checking("bundle_witnesses"):
            if len(listed) > MAX_RECEIPTS:
                raise Unproven(
                    f"a checkpoint has more receipts than the limit of {MAX_RECEIPTS}", "too_large"
                )
            for receipt in checkpoint.objects("witnesses"):
                try:
                    self._witnesses.add(
                        await check_witness(receipt, head, signed, keys, self.verify)
                    )
                except (Contradiction, Unproven) as problem:
                    where = f"the receipt from {quoted(receipt.raw.get('ts_url'))}"
                    self.checks.problem("bundle_witnesses", problem, where)
                    receipt.take_all()
            fingerprints = ", ".join(sorted(key[:16] for key in self._witnesses))
            self.checks.ran("bundle_witnesses", f"under your service keys {fingerprints}")

    def disclose(self, capsule_id: str, values: Members) -> None:
        """Compare each value with the digest that a record has for it."""
        record, where = self.records.get(capsule_id), f"record {quoted(capsule_id[:12])}"
        for disclosure in from_envelope(values.raw):
            with self.checks.checking("disclosures", where):
                value = values.take(name := disclosure.member)
                if record is None:
                    raise Unproven(
                        f"{quoted(name)} is disclosed, but the bundle lacks the record", "missing"
                    )
                code, detail = judge(record.capsule, disclosure)
                if code != "disclosure_match":
                    raise (Contradiction if code == "disclosure_mismatch" else Unproven)(
                        detail, code
                    )
                if json_digest(value) != committed_digest(record.capsule, name):
                    raise Unproven(
                        f"{detail}; a bundle's disclosure must match exactly", "disclosure_inexact"
                    )
                record.disclosures[name] = value
                self._disclosed += 1
        self.checks.ran("disclosures", counted(self._disclosed, "value"))

    def report_unread(self, *parts: Members) -> None:
        """Whatever no check has taken from these keeps the verdict from `verified`."""
        unread = (path for part in parts for path in part.unread())
        if names := list(islice(unread, MAX_PROBLEMS)):
            more = sum(1 for _ in unread)
            listing = ", ".join(names) + (f" and {more:,} more" if more else "")
            self.checks.problem("bundle_parts", Unproven(f"not checked: {listing}", "unread"))
        self.checks.ran("bundle_parts")
