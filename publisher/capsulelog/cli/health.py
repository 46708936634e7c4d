"""The command that says whether all is well."""

from typing import Annotated

import typer
from typer import Option

import capsulelog
from capsuleverify.text import counted

from ..extras.health.facts import Status
from ..result import Result, report_of
from . import show
from .options import Json, Policy, ProducerKeys, Site
from .terminal import conclude, progress_display, say

app = typer.Typer()


@app.command()
def status(
    site: Site,
    ledger: Annotated[
        list[str] | None, Option(metavar="INPUT", help="Count what waits here. Repeats.")
    ] = None,
    producer_keys: ProducerKeys = None,
    live: Annotated[
        str | None, Option(metavar="LOG", help="The live site. Default: the site's address.")
    ] = None,
    policy: Policy = None,
    grace: Annotated[
        float, Option(min=0, metavar="SECONDS", help="A lag that is shorter than this is well.")
    ] = 0,
    offline: Annotated[
        bool, Option("--offline", help="Ask neither the live site nor witnesses.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Say whether all is well. Exits 3 if something lags, and 1 on damage or a fork."""
    with progress_display() as progress:
        result = capsulelog.status(
            site,
            ledger=ledger or (),
            producer_keys=producer_keys or (),
            live=live,
            policy=policy,
            grace=grace,
            offline=offline,
            progress=progress,
        )
    conclude(result, as_json, _show)


def _show(result: Result) -> None:
    facts = report_of(result).learnt(Status) or Status()
    if facts.size is not None:
        last = f", the last at {show.utc(facts.last_append)}" if facts.last_append else ""
        say(f"The log has {counted(facts.size, 'entry', 'entries')}{last}.")
    for witness in facts.witnesses:
        lag = (
            f"is {counted(witness.lag, 'entry', 'entries')} behind" if witness.lag else "is current"
        )
        last = (
            f"last cosigned at {show.utc(witness.time)}" if witness.time else "shows no cosignature"
        )
        say(f"The witness {witness.name} {lag}, and {last}.")
    show.checks(result)
