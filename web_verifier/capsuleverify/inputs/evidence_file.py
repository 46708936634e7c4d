"""Judging an evidence file: of a capsule, or of a fork."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .. import strictjson
from ..capsule.disclosure import Disclosure
from ..log.site import Site
from ..ports import Verify
from ..problems import Malformed, Problem, Unproven
from ..text import quoted
from ..tlog.checkpoint import Checkpoint, check_signed
from ..tlog.history import FORK_EVIDENCE, Fork, check_one_history
from ..tlog.policy import key_policy
from ..verify.capsule import verify_capsule
from ..verify.evidence import (
    CAPSULE_EVIDENCE,
    MAX_EVIDENCE_BYTES,
    Evidence,
    read_bridge,
    read_checkpoint,
)
from ..verify.report import Report
from ..verify.trust import Trust
from ..verify.view import NO_KEY, signer_of

_START = re.compile(rb'\W*"evidence"\s*:\s*"capsulelog/')


def as_evidence(data: bytes) -> dict[str, Any] | None:
    """The file's content if it says that it is evidence of ours."""
    if len(data) > MAX_EVIDENCE_BYTES or b'"evidence"' not in data:
        return None
    try:
        value = strictjson.loads(data, strictjson.WRAPPED_DEPTH)
    except strictjson.JsonError as error:
        return {"unreadable": f"line {error.line}: {error}"} if _START.match(data) else None
    ours = isinstance(value, dict) and str(value.get("evidence")).startswith("capsulelog/")
    return value if ours and "spec_version" not in value else None


def claimed_checkpoint(value: dict[str, Any]) -> Checkpoint | None:
    """The checkpoint that verifying this evidence will start from."""
    with suppress(Malformed, LookupError, TypeError):
        fork = value.get("evidence") == FORK_EVIDENCE
        return read_checkpoint(value["checkpoints"][0] if fork else value["checkpoint"])
    return None


async def verify_evidence(
    value: dict[str, Any],
    trust: Trust,
    verify: Verify,
    *,
    site: Site | None = None,
    full_chain: bool = False,
    disclosures: Sequence[Disclosure] = (),
) -> Report:
    kind = value.get("evidence")
    if kind == FORK_EVIDENCE:
        return await _verify_fork(value, trust, verify)
    try:
        if kind is None:
            raise Malformed(value.get("unreadable"))
        if kind != CAPSULE_EVIDENCE:
            raise Malformed(f"its format, {quoted(kind)}, needs a newer verifier")
        source = Evidence(value, site)
    except Malformed as error:
        report = Report()
        report.problem("evidence", Unproven(f"the evidence file cannot be read: {error}"))
        return report
    return await verify_capsule(
        source, source.capsule_id, trust, verify, full_chain=full_chain, disclosures=disclosures
    )


async def _verify_fork(value: dict[str, Any], trust: Trust, verify: Verify) -> Report:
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
        key = await signer_of(one, trust.policy or key_policy(str(value.get("vkey"))), verify)
        await check_signed(other, key, verify)
        check_one_history(one, other, read_bridge(value.get("bridge")))
        raise Unproven("its checkpoints are consistent")
    except Fork as fork:
        # Anyone can make a key with any name and fork that, so only the reader's key convicts.
        unsure = Unproven(f"the key {key} signed two histories, but is that the log's key?")
        report.problem("fork", fork if trust.policy else unsure)
        report.facts["fork"] = fork.evidence | {"vkey": str(key)}
    except Problem as problem:
        report.problem("fork", Unproven(f"this file does not show a fork: {problem}"))
    return report
