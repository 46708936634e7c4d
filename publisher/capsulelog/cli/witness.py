"""Commands for witnesses, and for collecting their signatures."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import capsulelog

from . import show
from .options import Github, Json, Log, LogKey, Origin, Policy, ProducerKeys, Push, Site, Source
from .terminal import conclude, progress_display, say, tell

app = typer.Typer()


@app.command()
def witness_key(
    name: Annotated[str, Option("--name", metavar="NAME", help="Such as example.org/witness.")],
    key: Annotated[str, Option(metavar="FILE", help="The private key's file.")],
) -> None:
    """Create a witness's key, and print its vkey."""
    say(capsulelog.witness_key(name, key))


@app.command()
def mirror(
    log: Log,
    directory: Annotated[Path, Argument(metavar="DIR", help="The folder that holds the mirrors.")],
    log_key: LogKey = None,
    policy: Policy = None,
    origin: Origin = None,
    witness_key: Annotated[str | None, Option(metavar="FILE", help="Cosign with this key.")] = None,
    producer_keys: ProducerKeys = None,
    accept_withheld: Annotated[
        bool,
        Option("--accept-withheld", help="Accept takedowns with a notice, and no other absence."),
    ] = False,
    honour_takedowns: Annotated[
        bool,
        Option("--honour-takedowns", help="Take off the copy each text that a notice takes down."),
    ] = False,
    github: Github = None,
    source: Source = None,
    exit_code: Annotated[
        bool, Option("--exit-code", help="Exit 4 if the log has a new notice.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Keep a verified copy of a log, and cosign it."""
    from ..extras.github import MirrorWorkflow

    flags = ["--accept-withheld"] * accept_withheld + ["--honour-takedowns"] * honour_takedowns
    if github and origin:
        raise typer.BadParameter("the workflow has no place for it", param_hint="--origin")
    workflow = github and MirrorWorkflow(
        github, directory, log, witness_key, source, producer_keys or (), policy, flags
    )
    with progress_display() as progress:
        result = capsulelog.mirror(
            log,
            directory,
            log_key=log_key,
            policy=policy,
            origin=origin,
            witness_key=witness_key,
            producer_keys=producer_keys or (),
            accept_withheld=accept_withheld,
            honour_takedowns=honour_takedowns,
            progress=progress,
        )
    if workflow and "log" in result.details:
        for line in workflow.write(result.details["log"]["vkey"]):
            tell(line)
    alarm = exit_code and bool(result.details.get("new_notices"))
    conclude(result, as_json, show.mirrored, alarm=alarm)


@app.command()
def cosign(
    site: Site,
    policy: Annotated[Path, Option(metavar="FILE", help="The witnesses to ask.")],
    push: Push = False,
    as_json: Json = False,
) -> None:
    """Collect witnesses' cosignatures on the log's checkpoint."""
    with progress_display() as progress:
        result = capsulelog.cosign(site, policy, push=push, progress=progress)
    conclude(result, as_json, show.checks)
