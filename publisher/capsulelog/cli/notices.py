"""Commands by which an operator says something about the log, in the log."""

from typing import Annotated

import typer
from typer import Argument, Option

import capsulelog
from capsuleverify.present.panels import describe
from capsuleverify.scan.producers import Registry

from ..result import Result, report_of
from .options import (
    Json,
    Log,
    LogKey,
    Policy,
    Signing,
    Since,
    Site,
    signs,
)
from .terminal import complain, conclude, progress_display, say, tell

app = typer.Typer()
producers = typer.Typer(no_args_is_help=True, help="Say who may log what, or see who may.")
app.add_typer(producers, name="producers")

ProducerKey = Annotated[
    str, Argument(metavar="K", help="Its public key: hex, or a PEM or JWK file.")
]


def _announced(result: Result) -> None:
    """Say what came of a command."""
    for warning in result.warnings:
        complain("warning", warning)
    entry = result.details["entry"]
    tell("The log says so already." if entry is None else f"The notice is entry {entry:,}.")


@app.command()
@signs
def rotate(
    site: Site,
    new_key: Annotated[
        str, Option(metavar="KEY", help="The next log key. A file that is absent is made.")
    ],
    recovery_key: Annotated[
        str | None, Option(metavar="KEY", help="Hand over with this, in place of the log key.")
    ] = None,
    *,
    signing: Signing,
) -> None:
    """Hand the log over to a new key, and print its vkey. Old links keep working."""
    with progress_display() as progress:
        result = capsulelog.rotate(
            site, new_key, recovery_key=recovery_key, progress=progress, **signing
        )
    say(result.details["vkey"])
    _announced(result)
    tell(f"Publish with {new_key} from now on: pass --key, or change CAPSULELOG_KEY or its secret.")
    tell("Back it up, and give the new vkey to readers and to outside witnesses.")


@app.command()
@signs
def recovery_key(
    site: Site,
    file: Annotated[str, Argument(metavar="FILE", help="The recovery key. It is made if absent.")],
    replacing: Annotated[
        str | None,
        Option("--recovery-key", metavar="KEY", help="The recovery key that it replaces."),
    ] = None,
    *,
    signing: Signing,
) -> None:
    """Name a key that can take the log back if the log key is lost or stolen."""
    with progress_display() as progress:
        result = capsulelog.recovery_key(
            site, file, replacing=replacing, progress=progress, **signing
        )
    _announced(result)
    tell(f"Move {file} offline, apart from the log key. Whoever has it can take the log over.")


@producers.command()
@signs
def add(
    site: Site,
    producer_key: ProducerKey,
    name: Annotated[str | None, Option(metavar="N", help="What readers are shown.")] = None,
    agent: Annotated[
        list[str] | None, Option(metavar="A", help="Only for this `developer`. Repeats.")
    ] = None,
    operator: Annotated[
        list[str] | None, Option(metavar="O", help="Only for this `operator`. Repeats.")
    ] = None,
    reinstate: Annotated[
        bool, Option("--reinstate", help="Take back a false --compromised, such as a thief's.")
    ] = False,
    *,
    signing: Signing,
) -> None:
    """Register a producer. Once any is, other keys' capsules are refused."""
    with progress_display() as progress:
        result = capsulelog.add_producer(
            site,
            producer_key,
            name=name,
            agents=agent or (),
            operators=operator or (),
            reinstate=reinstate,
            progress=progress,
            **signing,
        )
    _announced(result)


@producers.command()
@signs
def retire(
    site: Site,
    producer_key: ProducerKey,
    compromised: Annotated[
        bool, Option("--compromised", help="Cast doubt on all that it signed.")
    ] = False,
    *,
    signing: Signing,
) -> None:
    """Stop a producer from logging."""
    with progress_display() as progress:
        result = capsulelog.retire_producer(
            site, producer_key, compromised=compromised, progress=progress, **signing
        )
    _announced(result)


@producers.command()
@signs
def forbid(
    site: Site,
    fields: Annotated[
        list[str], Argument(metavar="FIELD...", help="Such as email or effect.external_ref.")
    ],
    lift: Annotated[bool, Option("--lift", help="Allow these fields again.")] = False,
    *,
    signing: Signing,
) -> None:
    """Refuse every capsule that has one of these fields, at any depth."""
    with progress_display() as progress:
        result = capsulelog.forbid_fields(site, fields, lift=lift, progress=progress, **signing)
    _announced(result)


@producers.command("list")
def list_(
    log: Log,
    log_key: LogKey = None,
    policy: Policy = None,
    since: Since = None,
    as_json: Json = False,
) -> None:
    """Show a log's producers and forbidden fields, as its latest notice gives them."""
    result = capsulelog.list_producers(log, log_key=log_key, policy=policy, since=since)
    conclude(result, as_json, _listed)


def _listed(result: Result) -> None:
    _registry(result)
    say(f"{result.verdict}: {result.reason}" if result.reason else result.verdict)


def _registry(result: Result) -> None:
    registry = report_of(result).learnt(Registry)
    if registry is None:
        return
    for one in registry.producers:
        say(f"{one.key.hex()}  {describe(one)}")
    if registry.producers:
        tell("Names are the claim of the log's operator.")
    else:
        say("No producer is registered, so anyone's capsule is admitted.")
    if fields := registry.forbidden_fields:
        say(f"never published: {', '.join(fields)}")
