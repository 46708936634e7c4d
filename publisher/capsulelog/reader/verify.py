"""Verifying and auditing from the command line or Python."""

from collections.abc import Iterable, Mapping
from typing import Any

from capsuleverify.gather.site import Site
from capsuleverify.kernel.question import Question
from capsuleverify.ports import Progress, quiet
from capsuleverify.scan.producers import read_registry

from ..errors import about
from ..intake.inputs import Inputs
from ..keys import read_service_keys
from ..keys.signatures import verify_here
from ..result import Result, Verification
from ..system.files import StrPath, read_bytes
from ..system.loop import wait
from .query import Answer
from .remote import Given, fetching, trust_from
from .verifier import Target, Verifier


def verify(
    target: Target,
    *,
    log: StrPath | None = None,
    log_key: StrPath | None = None,
    policy: Given | None = None,
    origin: str | None = None,
    producer_keys: Iterable[StrPath] = (),
    service_keys: StrPath | Iterable[StrPath] = (),
    since: Given | None = None,
    texts: Inputs | None = None,
    disclose: Mapping[str, StrPath | bytes] | None = None,
    full_chain: bool = False,
    complete: bool = False,
    progress: Progress = quiet,
) -> Verification:
    """Verify a permalink, a capsule id or entry number, an evidence file, or capsules."""
    with Verifier(
        log,
        log_key=log_key,
        policy=policy,
        origin=origin,
        producer_keys=producer_keys,
        service_keys=service_keys,
        since=since,
    ) as verifier:
        return verifier.verify(
            target,
            texts=texts,
            disclose=disclose,
            full_chain=full_chain,
            complete=complete,
            progress=progress,
        )


def audit(
    log: StrPath | None = None,
    *,
    log_key: StrPath | None = None,
    policy: Given | None = None,
    origin: str | None = None,
    producer_keys: Iterable[StrPath] = (),
    service_keys: StrPath | Iterable[StrPath] = (),
    since: Given | None = None,
    texts: Inputs | None = None,
    report: StrPath | None = None,
    accept_withheld: bool = False,
    cluster: str | None = None,
    progress: Progress = quiet,
) -> Result:
    """Check every entry, tile and record of a log. `log` may be any of its permalinks."""
    with Verifier(
        log,
        log_key=log_key,
        policy=policy,
        origin=origin,
        producer_keys=producer_keys,
        service_keys=service_keys,
        since=since,
    ) as verifier:
        return verifier.audit(
            texts=texts,
            report=report,
            accept_withheld=accept_withheld,
            cluster=cluster,
            progress=progress,
        )


def query(
    log: StrPath | None = None,
    *,
    log_key: StrPath | None = None,
    policy: Given | None = None,
    origin: str | None = None,
    producer_keys: Iterable[StrPath] = (),
    service_keys: StrPath | Iterable[StrPath] = (),
    since: Given | None = None,
    **question: Any,
) -> Answer:
    """Find trails in a log. The other arguments are those of `Verifier.query`."""
    with Verifier(
        log,
        log_key=log_key,
        policy=policy,
        origin=origin,
        producer_keys=producer_keys,
        service_keys=service_keys,
        since=since,
    ) as verifier:
        return verifier.query(**question)


def reconcile(
    log: StrPath | None,
    books: StrPath,
    *,
    log_key: StrPath | None = None,
    policy: Given | None = None,
    origin: str | None = None,
    producer_keys: Iterable[StrPath] = (),
    service_keys: StrPath | Iterable[StrPath] = (),
    since: Given | None = None,
    **question: Any,
) -> Answer:
    """Compare a log with the books. The other arguments are those of `Verifier.reconcile`."""
    with Verifier(
        log,
        log_key=log_key,
        policy=policy,
        origin=origin,
        producer_keys=producer_keys,
        service_keys=service_keys,
        since=since,
    ) as verifier:
        return verifier.reconcile(books, **question)


def list_producers(
    log: StrPath,
    *,
    log_key: StrPath | None = None,
    policy: Given | None = None,
    since: Given | None = None,
) -> Result:
    """The log's latest list. `details` has its `producers` and `forbidden_fields`."""
    trust = trust_from(log_key, policy, since=since, required=log_key is not None)
    with fetching(log) as fetch:
        return Result.of(wait(read_registry(Site(fetch), Question(trust, verify_here))))


def verify_receipt(
    receipt: StrPath,
    *,
    service_key: StrPath,
    statement: StrPath | None = None,
    leaf: str | None = None,
) -> Result:
    """Check another service's receipt for a statement or a leaf, or a statement's own receipts."""
    from capsuleverify.foreign import receipts
    from capsuleverify.scitt.foreign import MAX_STATEMENT_BYTES

    keys, data = read_service_keys(service_key), read_bytes(receipt, MAX_STATEMENT_BYTES)
    beside = None if statement is None else read_bytes(statement, MAX_STATEMENT_BYTES)
    with about(receipt):
        work = receipts.verify_receipt(data, keys, verify_here, statement=beside, leaf=leaf)
        return Result.of(wait(work))
