"""The command that registers a log with another transparency service."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import capsulelog

from ..result import Result
from . import show
from .options import Against, FirstDeployment, Json, Key, Push, Site
from .terminal import conclude, progress_display, say

app = typer.Typer()


@app.command()
def register(
    site: Site,
    service: Annotated[str, Option(metavar="URL", help="The service's address.")],
    service_key: Annotated[Path, Option(metavar="FILE", help="The service's public keys.")],
    capsules: Annotated[
        list[str] | None,
        Argument(metavar="[ID...]", help="Capsule ids or entry numbers. Default: the checkpoint."),
    ] = None,
    key: Key = None,
    timeout: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long to wait for each receipt.")
    ] = 120,
    push: Push = False,
    against: Against = None,
    first_deployment: FirstDeployment = False,
    as_json: Json = False,
) -> None:
    """Get another transparency service's receipt, and keep it in the site."""
    with progress_display() as progress:
        result = capsulelog.register(
            site,
            capsules or (),
            service=service,
            service_key=service_key,
            key=key,
            timeout=timeout,
            push=push,
            against=against or (),
            first_deployment=first_deployment,
            progress=progress,
        )
    conclude(result, as_json, _registered)


def _registered(result: Result) -> None:
    for receipt in result.details["registered"]:
        say(f"{'kept' if receipt['new'] else 'already kept'} {receipt['path']}")
    show.checks(result)
