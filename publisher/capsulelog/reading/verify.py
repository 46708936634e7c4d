"""Verifying and auditing from the command line or Python."""

from collections.abc import Iterable, Mapping
from typing import Any

from capsuleverify.ports import Progress, quiet
from capsuleverify.scitt.keys import parse_public_key
from capsuleverify.verify import scitt_receipt
from capsuleverify.verify.evidence import MAX_EVIDENCE_BYTES

from ..errors import CapsulelogError, about
from ..files import StrPath, read_bytes, read_text
from ..loop import wait
from ..result import Result, Verification
from ..signatures import verify_here
from .query import Answer
from .remote import Given
from .target import Target
from .verifier import Verifier


def verify(
    target: Target,
    *,
    log: StrPath | None = None,
    log_key: StrPath | None = None,
    policy: Given | None = None,
    producer_keys: Iterable[StrPath] = (),
    since: Given | None = None,
    disclose: Mapping[str, StrPath | bytes] | None = None,
    full_chain: bool = False,
    complete: bool = False,
    progress: Progress = quiet,
) -> Verification:
    """Verify a permalink, a capsule id or entry number, an evidence file, or capsules."""
    with Verifier(
        log, log_key=log_key, policy=policy, producer_keys=producer_keys, since=since
    ) as verifier:
        return verifier.verify(
            target, disclose=disclose, full_chain=full_chain, complete=complete, progress=progress
        )


def audit(
    log: StrPath | None = None,
    *,
    log_key: StrPath | None = None,
    policy: Given | None = None,
    producer_keys: Iterable[StrPath] = (),
    since: Given | None = None,
    report: StrPath | None = None,
    progress: Progress = quiet,
) -> Result:
    """Check every entry, tile and record of a log. `log` may be any of its permalinks."""
    with Verifier(
        log, log_key=log_key, policy=policy, producer_keys=producer_keys, since=since
    ) as verifier:
        return verifier.audit(report=report, progress=progress)


def query(
    log: StrPath | None = None,
    *,
    log_key: StrPath | None = None,
    policy: Given | None = None,
    producer_keys: Iterable[StrPath] = (),
    since: Given | None = None,
    **question: Any,
) -> Answer:
    """Find trails in a log. The other arguments are those of `Verifier.query`."""
    with Verifier(
        log, log_key=log_key, policy=policy, producer_keys=producer_keys, since=since
    ) as verifier:
        return verifier.query(**question)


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
