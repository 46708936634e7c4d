"""The checks that every kind of bundle shares: records, keys, disclosures and witnesses."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from ..capsule.canonical import LOCAL_ONLY, json_digest, without
from ..capsule.class1 import check_loggable
from ..capsule.disclosure import committed_digest, from_envelope, judge
from ..capsule.envelope import BAD_SIGNATURE, inline_envelope
from ..capsule.findings import problems_of
from ..ports import Signature, Verify, holds
from ..problems import Contradiction, Malformed, Unproven
from ..strictjson import JsonObject
from ..text import counted, quoted
from ..verify.logged import NOT_ACCEPTED
from ..verify.report import MAX_PROBLEMS, Report
from ..verify.trust import Trust, accepts
from .checkpoint import Head
from .facts import Contents, Record
from .members import Members
from .stamps import MAX_STAMPS, check_stamp

MAX_RECORDS = 10_000


def signature_in(sealed: JsonObject) -> Signature | None:
    """A record's own signature, still to be verified. Unlike a ledger's, its hex has no spaces."""
    envelope = inline_envelope(sealed)
    if envelope and not all(sealed[name].isalnum() for name in LOCAL_ONLY):
        raise Malformed("signature and key_id must both be hex")
    return envelope[1] if envelope else None


class Dossier:
    """A bundle as its checks go by. With no `trust`, nobody asks whose the log's key is."""

    def __init__(
        self, report: Report, trust: Trust | None, producers: frozenset[bytes], verify: Verify
    ) -> None:
        self.report, self.trust, self.verify = report, trust, verify
        self._producers = producers
        self.contents = Contents()
        self.records: dict[str, Record] = {}
        self._witnesses: set[str] = set()
        self._disclosed = 0

    def begin(self, kind: str, *claims: str) -> None:
        """Owe the checks of a format, so that none can be skipped unseen."""
        self.contents.kind = kind
        for name in (*["bundle_key"] * bool(self.trust), *claims, "bundle_parts"):
            self.report.owe(name)

    async def admit(self, capsules: Sequence[Any]) -> bool:
        """Run Class 1 and check the signatures. Returns whether every capsule is sound."""
        if len(capsules) > MAX_RECORDS:
            raise Unproven(f"it has more records than the limit of {MAX_RECORDS:,}")
        report, asked = self.report, list[tuple[str, Record, Signature]]()
        for number, capsule in enumerate(capsules, 1):
            where, result = f"record {number:,}", check_loggable(capsule)
            for problem in problems_of(result.findings):
                report.problem("records", problem, where)
            if not (result.ok and result.capsule_id):
                continue
            if result.capsule_id in self.records:
                report.problem("records", Contradiction("it is in the bundle twice"), where)
                continue
            record = Record(result.capsule_id, without(capsule, *LOCAL_ONLY))
            self.records[record.capsule_id] = record
            with report.checking("signatures", where):
                if (signature := signature_in(capsule)) is None:
                    raise Unproven("nobody signed it")
                asked.append((where, record, signature))
        await self._check_signatures(asked)
        report.ran("records", counted(len(capsules), "capsule"))
        return len(self.records) == len(capsules)

    async def _check_signatures(self, asked: list[tuple[str, Record, Signature]]) -> None:
        answers = await holds(self.verify, [signature for _, _, signature in asked])
        for (where, record, signature), valid in zip(asked, answers, strict=True):
            if valid:
                record.signer = signature.key.hex()
            else:
                self.report.problem("signatures", Contradiction(str(BAD_SIGNATURE)), where)
        if self.records:
            signers = {record.signer for record in self.records.values()}
            self.report.ran("signatures", f"signed by {counted(len(signers), 'key')}")
        if self._producers:
            for record in self.records.values():
                if not accepts(self._producers, [bytes.fromhex(record.signer or "")]):
                    where = record.capsule_id[:12]
                    self.report.problem("producer", Contradiction(NOT_ACCEPTED), where)
            self.report.ran("producer")

    def _is_log_key(self, key: bytes) -> bool:
        """Whether the reader supplied this key, bare or in a vkey."""
        policy = self.trust and self.trust.policy
        named = {log.key.public for log in policy.logs} if policy else set()
        return self.trust is not None and key in named | self.trust.bare_keys

    def vouch(self, head: Head) -> None:
        """Take a checkpoint whose signature holds, and hold its key to the reader's."""
        latest = self.contents.checkpoint
        if latest is None or head.mmr_size > latest.mmr_size:
            self.contents.checkpoint = latest = head
        entries = counted(latest.tree.leaves, "entry", "entries")
        self.report.ran("bundle_checkpoint", f"it covers {entries}")
        if self.trust is None:
            return
        signed = f"the checkpoint is signed by the key {head.key_id}"
        if self._is_log_key(bytes.fromhex(head.key_id)):
            self.report.ran("bundle_key", self.trust.given_by)
        elif self.trust.bare_keys:
            self.report.problem("bundle_key", Contradiction(f"{signed}, which is not yours"))
        else:  # A vkey names some other log, and so says nothing against this one.
            advice = (
                "get the key of the bundle's log from its owner by another route, and supply it"
            )
            self.report.problem(
                "bundle_key", Unproven(f"{signed}, but anyone can make one; {advice}")
            )

    async def hear(self, checkpoint: Members, head: Head, signed: bytes | None) -> None:
        """Check the witnesses' receipts that are listed in a checkpoint's JSON."""
        if "witnesses" not in checkpoint or not (listed := checkpoint.items("witnesses")):
            return
        keys = self.trust.services if self.trust else ()
        with self.report.checking("bundle_witnesses"):
            if len(listed) > MAX_STAMPS:
                raise Unproven(f"a checkpoint has more receipts than the limit of {MAX_STAMPS}")
            for stamp in checkpoint.objects("witnesses"):
                try:
                    self._witnesses.add(await check_stamp(stamp, head, signed, keys, self.verify))
                except (Contradiction, Unproven) as problem:
                    where = f"the receipt from {quoted(stamp.raw.get('ts_url'))}"
                    self.report.problem("bundle_witnesses", problem, where)
                    stamp.take_all()
            fingerprints = ", ".join(sorted(key[:16] for key in self._witnesses))
            self.report.ran("bundle_witnesses", f"under your service keys {fingerprints}")

    def disclose(self, capsule_id: str, values: Members) -> None:
        """Hold each value to the digest that a record has for it."""
        record, where = self.records.get(capsule_id), f"record {quoted(capsule_id[:12])}"
        for disclosure in from_envelope(values.raw):
            with self.report.checking("disclosures", where):
                value = values.take(name := disclosure.member)
                if record is None:
                    raise Unproven(f"{quoted(name)} is disclosed, but the bundle lacks the record")
                code, detail = judge(record.capsule, disclosure)
                if code != "disclosure_match":
                    raise (Contradiction if code == "disclosure_mismatch" else Unproven)(detail)
                if json_digest(value) != committed_digest(record.capsule, name):
                    raise Unproven(f"{detail}; a bundle's disclosure must match exactly")
                record.disclosures[name] = value
                self._disclosed += 1
        self.report.ran("disclosures", counted(self._disclosed, "value"))

    def name_unread(self, *parts: Members) -> None:
        """Whatever no check has taken from these keeps the verdict from `verified`."""
        unread = (path for part in parts for path in part.unread())
        if names := list(islice(unread, MAX_PROBLEMS)):
            more = sum(1 for _ in unread)
            listing = ", ".join(names) + (f" and {more:,} more" if more else "")
            self.report.problem("bundle_parts", Unproven(f"not checked: {listing}"))
        self.report.ran("bundle_parts")
