"""Verifying and auditing from the command line or Python."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from capsuleverify.capsule import disclosure
from capsuleverify.inputs.batch import Batch
from capsuleverify.inputs.evidence_file import as_evidence, verify_evidence
from capsuleverify.log.permalink import parse_address, parse_target
from capsuleverify.log.site import Site
from capsuleverify.ports import Progress, quiet
from capsuleverify.present.browser_memory import parse_trust
from capsuleverify.scitt.keys import parse_public_key
from capsuleverify.verify import scitt_receipt
from capsuleverify.verify.audit import audit_log
from capsuleverify.verify.capsule import verify_capsule
from capsuleverify.verify.evidence import MAX_EVIDENCE_BYTES
from capsuleverify.verify.store import verify_holdings
from capsuleverify.verify.trust import Trust

from ..errors import CapsulelogError, about
from ..files import StrPath, read_bytes, read_text
from ..intake.check import require_capsules
from ..intake.inputs import is_alone, load
from ..loop import wait
from ..result import Result
from ..signatures import verify_here, verify_with
from ..workers import Workers
from .remote import fetching, is_url, trust_from


def verify(
    target: StrPath | int,
    *,
    log: StrPath | None = None,
    log_key: str | None = None,
    policy: StrPath | None = None,
    producer_keys: Iterable[StrPath] = (),
    since: StrPath | None = None,
    disclose: Mapping[str, StrPath] | None = None,
    full_chain: bool = False,
    progress: Progress = quiet,
) -> Result:
    """Verify a permalink, a capsule id or entry number, an evidence file, or capsules on disk."""
    trust, text = trust_from(log_key, policy, producer_keys, since), str(target)
    options: dict[str, Any] = {
        "full_chain": full_chain,
        "disclosures": _disclosures(disclose or {}),
    }
    subject: str | int | None = None
    warnings: list[str] = []
    if is_url(text):
        linked_log, subject, trust = _follow(text, trust, warnings)
        log = log or linked_log
    elif not isinstance(target, os.PathLike) and re.fullmatch("[0-9a-fA-F]{64}|[0-9]{1,19}", text):
        subject = parse_target(text)
    elif text != "-" and not Path(text).exists():
        raise CapsulelogError(
            f"{text} is not a file, a permalink, a whole capsule id or an entry number"
        )
    evidence = _evidence_in(Path(text)) if subject is None else None
    if log is None and evidence is None and trust.policy and len(trust.policy.logs) == 1:
        log = trust.policy.logs[0].url

    with ExitStack() as stack:
        site = None if log is None else Site(stack.enter_context(fetching(log)))
        workers = stack.enter_context(Workers())
        signatures = verify_with(workers)
        if evidence is not None:
            work = verify_evidence(evidence, trust, signatures, site=site, **options)
        elif site is None:
            raise CapsulelogError(
                f"{text} is not an evidence file, so say where its log is, with --log"
            )
        elif subject is not None:
            work = verify_capsule(site, subject, trust, signatures, progress=progress, **options)
        else:
            batch = Batch()
            warnings += load(batch, [text], workers, progress)
            require_capsules(batch, warnings)
            alone = is_alone(batch, [text])
            work = verify_holdings(
                batch, site, trust, signatures, alone=alone, progress=progress, **options
            )
        report = wait(work)
    report.warnings[:0] = warnings
    return Result.of(report)


def _follow(link: str, trust: Trust, warnings: list[str]) -> tuple[str, str | int, Trust]:
    with about("the link"):
        address = parse_address(link)
        in_link = address.policy or address.key
        linked = parse_trust(in_link) if in_link else None
    if address.log is None or address.target is None or not is_url(address.log):
        raise CapsulelogError(
            "that link names no capsule; to check a whole log, use `capsulelog audit`"
        )
    if trust.policy is None:
        trust = replace(trust, policy=linked, given_by="it came in the link")
    elif linked and not linked.log_keys <= trust.policy.log_keys:
        warnings.append("The key in the link is NOT the key that you supplied. Yours was used.")
    return address.log, address.target, trust


def _evidence_in(path: Path) -> dict[str, Any] | None:
    small = path.is_file() and path.stat().st_size <= MAX_EVIDENCE_BYTES
    return as_evidence(read_bytes(path, MAX_EVIDENCE_BYTES)) if small else None


def _disclosures(files: Mapping[str, StrPath]) -> list[disclosure.Disclosure]:
    found = []
    for name, path in files.items():
        data = read_bytes(path, disclosure.MAX_DISCLOSURE_BYTES)
        with about(path):
            found += disclosure.from_file(name, data)
    return found


def audit(
    log: StrPath,
    *,
    log_key: str | None = None,
    policy: StrPath | None = None,
    producer_keys: Iterable[StrPath] = (),
    since: StrPath | None = None,
    progress: Progress = quiet,
) -> Result:
    """Check every entry, tile and record of a log."""
    trust = trust_from(log_key, policy, producer_keys, since)
    with fetching(log) as fetch, Workers() as workers:
        return Result.of(wait(audit_log(Site(fetch), trust, verify_with(workers), progress)))


def verify_receipt(
    receipt: StrPath,
    *,
    service_key: StrPath,
    statement: StrPath | None = None,
    leaf: str | None = None,
) -> Result:
    """Check another transparency service's receipt, for a statement or for a leaf in hex."""
    if (statement is None) == (leaf is None):
        raise CapsulelogError("give either --statement FILE or --leaf HEX")
    pem = read_text(service_key)
    with about(service_key):
        key = parse_public_key(pem)
    if statement is not None:
        leaves = scitt_receipt.leaves_of(read_bytes(statement, MAX_EVIDENCE_BYTES))
    else:
        with about("--leaf"):
            leaves = scitt_receipt.given_leaf(leaf or "")
    return Result.of(
        wait(scitt_receipt.verify_receipt(read_bytes(receipt), leaves, key, verify_here))
    )
