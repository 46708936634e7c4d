"""Judging an evidence file: of a capsule, or of a fork."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .. import strictjson
from ..ports import Verify
from ..problems import Contradiction, Malformed, Problem, Unproven
from ..strictjson import JsonObject
from ..text import quoted
from ..tlog.checkpoint import Checkpoint
from ..tlog.history import Fork, check_one_history
from ..tlog.note import VerifierKey
from ..tlog.policy import key_policy
from ..verify.capsule import verify_capsule
from ..verify.evidence import (
    CAPSULE_EVIDENCE,
    FORK_EVIDENCE,
    Evidence,
    read_bridge,
    read_checkpoint,
)
from ..verify.evidence_rest import check_rest
from ..verify.histories import Signed, check_handovers, signed_under
from ..verify.question import Question
from ..verify.report import ProvenFork, Report
from ..verify.trust import Trust
from ..verify.view import NO_KEY


def claimed_checkpoint(data: bytes) -> Checkpoint | None:
    """The checkpoint that verifying this evidence will start from."""
    with suppress(Malformed, LookupError, TypeError):
        value = strictjson.loads(data, strictjson.WRAPPED_DEPTH)
        fork = value["evidence"] == FORK_EVIDENCE
        return read_checkpoint(value["checkpoints"][0] if fork else value["checkpoint"])
    return None


async def verify_evidence(data: bytes, question: Question) -> Report:
    """A file that cannot be read proves nothing, and accuses nobody."""
    try:
        value = _parse(data)
        if question.trust.bare_keys and (checkpoint := claimed_checkpoint(data)):
            question = replace(question, trust=question.trust.naming(checkpoint.origin))
        if (kind := value.get("evidence")) == FORK_EVIDENCE:
            return await _verify_fork(value, question.trust, question.verify)
        if kind != CAPSULE_EVIDENCE:
            raise Malformed(f"its format, {quoted(kind)}, needs a newer verifier")
        source = Evidence(value, question.site)
    except Malformed as error:
        report = Report()
        report.problem("evidence", Unproven(f"the evidence file cannot be read: {error}"))
        return report
    return await verify_capsule(
        source, source.capsule_id, question, partial(check_rest, value, source)
    )


def _parse(data: bytes) -> JsonObject:
    try:
        value = strictjson.loads(data, strictjson.WRAPPED_DEPTH)
    except strictjson.JsonError as error:
        raise Malformed(f"line {error.line}: {error}") from None
    return value if isinstance(value, dict) else {}


async def _verify_fork(value: JsonObject, trust: Trust, verify: Verify) -> Report:
    """`failed` confirms the fork. A file that shows none proves nothing about the log either."""
    report = Report("key", "fork")
    if trust.policy:
        report.ran("key", trust.given_by)
    else:
        report.problem("key", Unproven(NO_KEY))
    try:
        notes = value.get("checkpoints")
        if not isinstance(notes, list) or len(notes) != 2:
            raise Malformed("it does not hold two checkpoints")
        one, other = map(read_checkpoint, notes)
        policy = trust.policy or key_policy(str(value.get("vkey")))
        pair = await _of_one_log(one, other, policy.log_keys, verify)
        key = pair[0].succession.key
        check_handovers(*pair)
        check_one_history(one, other, read_bridge(value.get("bridge")))
        raise Unproven("its checkpoints are consistent")
    except Fork as fork:
        # Anyone can make a key with any name and fork that, so only the reader's key convicts.
        unsure = Unproven(f"the key {key} signed two histories, but is that the log's key?")
        report.problem("fork", fork if trust.policy else unsure)
        report.fork = ProvenFork(fork, key)
    except Problem as problem:
        report.problem("fork", Unproven(f"this file does not show a fork: {problem}"))
    return report


async def _of_one_log(
    one: Checkpoint, other: Checkpoint, trusted: Collection[VerifierKey], verify: Verify
) -> tuple[Signed, Signed]:
    """A newer key than one checkpoint's reaches it through the other's chain."""
    try:
        first = await signed_under(one, trusted, verify)
        return first, await signed_under(other, first.succession.keys, verify)
    except Contradiction:
        first = await signed_under(other, trusted, verify)
        return first, await signed_under(one, first.succession.keys, verify)
