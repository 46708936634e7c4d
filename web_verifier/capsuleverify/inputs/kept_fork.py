"""Whether the evidence of a fork, which a witness has kept, bars it from following a log."""

from collections.abc import Collection
from typing import Literal

from ..ports import Verify
from ..problems import Unproven
from ..tlog.note import VerifierKey
from ..tlog.policy import Party, Policy
from ..verify.question import Question
from ..verify.report import Report
from ..verify.trust import Trust
from .evidence_file import claimed_checkpoint, verify_evidence


async def judge_kept_fork(
    evidence: bytes, place: str, keys: Collection[VerifierKey], verify: Verify, report: Report
) -> Literal["proof", "damaged", "unrelated"]:
    """What the file is to the log that has had these keys. Unless unrelated, the report says why.

    A damaged file bars the witness too: it may once have proved a fork.
    """
    trust = Trust(Policy([Party(key) for key in keys]))
    if proven := (await verify_evidence(evidence, Question(trust, verify))).fork:
        report.fork = report.fork or proven
        report.problem("fork", proven.fork)
        return "proof"
    claimed = claimed_checkpoint(evidence)
    if claimed and not any(claimed.note.signatures_by(key) for key in keys):
        return "unrelated"
    report.problem("fork", Unproven(f"{place} is damaged, and may have shown a fork of this log"))
    return "damaged"
