"""Commands for whoever checks a log."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import capsulelog

from . import show
from .options import (
    AcceptWithheld,
    Cluster,
    Disclose,
    Json,
    LogKey,
    Origin,
    OtherActions,
    Policy,
    ProducerKeys,
    ReportFile,
    ServiceKeys,
    ShownValues,
    Since,
    Texts,
    WholeLog,
    disclosed_files,
)
from .terminal import conclude, progress_display, say

app = typer.Typer()
_LOG = Option("--log", metavar="LOG", help="The log's URL or directory.")


@app.command()
def verify(
    targets: Annotated[
        list[str],
        Argument(
            metavar="TARGET...",
            help="A permalink, capsule id, entry number, evidence, statement or capsules.",
        ),
    ],
    log: Annotated[str | None, _LOG] = None,
    log_key: LogKey = None,
    policy: Policy = None,
    origin: Origin = None,
    producer_keys: ProducerKeys = None,
    service_keys: ServiceKeys = None,
    since: Since = None,
    texts: Texts = None,
    disclose: Disclose = None,
    full_chain: Annotated[
        bool, Option("--full-chain", help="Check ancestors to the root.")
    ] = False,
    complete: Annotated[
        bool, Option("--complete", help="Fail a store that lacks a capsule of its signers.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Verify a capsule, or a store of them, against a log."""
    with progress_display() as progress:
        result = capsulelog.verify(
            targets if len(targets) > 1 else targets[0],
            log=log,
            log_key=log_key,
            policy=policy,
            origin=origin,
            producer_keys=producer_keys or (),
            service_keys=service_keys or (),
            since=since,
            texts=texts or None,
            disclose=disclosed_files(disclose),
            full_chain=full_chain,
            complete=complete,
            progress=progress,
        )
    conclude(result, as_json, show.verified)


@app.command()
def audit(
    log: WholeLog = None,
    log_key: LogKey = None,
    policy: Policy = None,
    origin: Origin = None,
    producer_keys: ProducerKeys = None,
    service_keys: ServiceKeys = None,
    since: Since = None,
    texts: Texts = None,
    report: ReportFile = None,
    accept_withheld: AcceptWithheld = False,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Check every entry, tile and record of a log."""
    with progress_display() as progress:
        result = capsulelog.audit(
            log,
            log_key=log_key,
            policy=policy,
            origin=origin,
            producer_keys=producer_keys or (),
            service_keys=service_keys or (),
            since=since,
            texts=texts or None,
            report=report,
            accept_withheld=accept_withheld,
            cluster=cluster,
            progress=progress,
        )
    conclude(result, as_json, show.audited)


@app.command()
def export(
    capsule: Annotated[str, Argument(metavar="ID", help="A capsule id or an entry number.")],
    log: Annotated[str, _LOG],
    output: Annotated[
        Path,
        Option(
            "-o", "--output", metavar="PATH", help="A folder, or FILE.json for the evidence alone."
        ),
    ],
    log_key: LogKey = None,
    policy: Policy = None,
    origin: Origin = None,
    producer_keys: ProducerKeys = None,
    service_keys: ServiceKeys = None,
    since: Since = None,
    texts: Texts = None,
    values: ShownValues = None,
    disclose: Disclose = None,
    other_actions: OtherActions = False,
    as_json: Json = False,
) -> None:
    """Write a capsule with its signatures, proofs and offline evidence."""
    result = capsulelog.export(
        capsule,
        output,
        log=log,
        log_key=log_key,
        policy=policy,
        texts=texts or None,
        values=values,
        disclose=disclosed_files(disclose),
        other_actions=other_actions,
        origin=origin,
        producer_keys=producer_keys or (),
        service_keys=service_keys or (),
        since=since,
    )
    conclude(result, as_json, show.exported)


@app.command()
def verify_receipt(
    receipt: Annotated[Path, Argument(metavar="RECEIPT")],
    service_key: Annotated[Path, Option(metavar="FILE", help="The service's public keys.")],
    statement: Annotated[Path | None, Option(metavar="FILE", help="What was registered.")] = None,
    leaf: Annotated[str | None, Option(metavar="HEX", help="The logged entry's bytes.")] = None,
    as_json: Json = False,
) -> None:
    """Check another transparency service's receipt, or a statement that carries some."""
    result = capsulelog.verify_receipt(
        receipt, service_key=service_key, statement=statement, leaf=leaf
    )
    conclude(result, as_json, show.checks)


@app.command()
def verifier(
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="The HTML file.")],
) -> None:
    """Write the one-file offline verifier, and print its SHA-256."""
    say(f"{capsulelog.verifier(output)}  {output}")
