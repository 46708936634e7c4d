"""Commands for whoever runs a log."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import capsulelog
from capsuleverify.text import counted

from ..errors import CapsulelogError
from ..log.sensitive import what_is_public
from ..result import Result, report_of
from . import show
from .options import (
    AllowFields,
    Disclose,
    Envelopes,
    Github,
    Inputs,
    Json,
    Key,
    OtherActions,
    Policy,
    ProducerKeys,
    Push,
    ShownValues,
    Signing,
    Site,
    Source,
    Texts,
    Title,
    disclosed_files,
    signs,
)
from .terminal import complain, conclude, progress_display, say, tell

app = typer.Typer()
Port = Annotated[int | None, Option(min=0, max=65535, metavar="N", help="0 picks a free port.")]


@app.command()
def demo(
    port: Port = None,
    directory: Annotated[
        Path | None, Option("--dir", help="Build here, and keep the files.")
    ] = None,
    browser: Annotated[bool, Option("--open/--no-open", help="Open the permalink.")] = True,
) -> None:
    """Build a sample log with a witness, serve it, and open a permalink."""
    from ..extras.demo import run_demo

    run_demo(directory, port, browser, say)


@app.command()
def init(
    site: Site,
    url: Annotated[
        str | None,
        Option("--url", metavar="URL", help="Where it will be served. It names the log."),
    ] = None,
    key: Key = None,
    title: Title = None,
    no_pages: Annotated[bool, Option("--no-pages", help="Write no file for each capsule.")] = False,
    private: Annotated[
        bool, Option("--private", help="Never publish a capsule's text. This cannot be changed.")
    ] = False,
    github: Github = None,
    source: Source = None,
    first_deployment: Annotated[
        bool,
        Option("--first-deployment", help="Use an existing key that has signed no entry."),
    ] = False,
) -> None:
    """Start an empty log, and print its vkey. On a log, --github rewrites its workflow."""
    from ..extras.github import LogWorkflow, settings_of_log
    from ..keys import locate_log_key

    if github and (log := settings_of_log(site, url)):
        if title or no_pages:
            raise capsulelog.CapsulelogError("the log exists; change its look with `rebuild`")
        if private and not log.private:
            raise capsulelog.CapsulelogError("the log exists and is public; start a new one")
        origin = log.key.name
        steps = LogWorkflow(
            github, site, log.home, key, source, origin, private=log.private
        ).write()
        say(log.vkey)
        tell("The log exists, and is unchanged.")
        for line in steps:
            tell(line)
        return
    if url is None:
        raise capsulelog.CapsulelogError("a new log needs --url, the address that will serve it")
    workflow = github and LogWorkflow(github, site, url, key, source, private=private)
    vkey = capsulelog.init(
        site,
        url,
        key=key,
        title=title,
        pages=not no_pages,
        private=private,
        first_deployment=first_deployment,
    )
    say(vkey)
    if isinstance(place := locate_log_key(key, vkey.partition("+")[0]), Path):
        tell(f"The private key is in {place}. Keep it secret, and back it up.")
    tell(what_is_public(private=private))
    for line in workflow.write() if workflow else ():
        tell(line)


@app.command()
def check(
    inputs: Inputs,
    envelopes: Envelopes = None,
    producer_keys: ProducerKeys = None,
    as_json: Json = False,
) -> None:
    """Check capsules, their signatures and their chains, with no log."""
    from capsuleverify.kernel.supplied import Supplied
    from capsuleverify.present.results import to_json

    from ..intake.check import check_on
    from ..system.scratch import Scratch

    with closing(Scratch()) as scratch:
        with progress_display() as progress:
            report = check_on(scratch, inputs, envelopes or (), producer_keys or (), progress)
        # The list of a million capsules would take gigabytes as JSON, so it is printed apart.
        supplied = report.learnt(Supplied) or Supplied([])
        result = capsulelog.Result.of(report, without=Supplied)
        conclude(result, as_json, show.checked, capsules=map(to_json, supplied.capsules))


@app.command()
@signs
def publish(
    ctx: typer.Context,
    site: Site,
    inputs: Inputs,
    envelopes: Envelopes = None,
    producer_keys: ProducerKeys = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would become public.")] = False,
    keep_going: Annotated[
        bool, Option("--keep-going", help="Log the valid capsules anyway.")
    ] = False,
    allow_missing_parent: Annotated[
        bool, Option("--allow-missing-parent", help="Log capsules whose parent is nowhere.")
    ] = False,
    allow_fields: AllowFields = None,
    links: Annotated[
        Path | None, Option(metavar="FILE", help="Keep a JSON line here for each logged capsule.")
    ] = None,
    texts: Annotated[
        list[str] | None,
        Option(metavar="INPUT", help="Earlier capsules, for a private log's links. Repeats."),
    ] = None,
    private: Annotated[bool, Option("--private", help="Refuse a log that is public.")] = False,
    watch: Annotated[bool, Option("--watch", help="Go on, and log capsules as they come.")] = False,
    interval: Annotated[
        float | None,
        Option(min=0, metavar="SECONDS", help="With --watch: the least time between appends."),
    ] = None,
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="With --watch: ask these witnesses to cosign.")
    ] = None,
    as_json: Json = False,
    *,
    signing: Signing,
) -> None:
    """Append capsules to the log."""
    if watch and dry_run:
        raise CapsulelogError("--dry-run does not go with --watch")
    if not watch and (interval is not None or policy):
        raise CapsulelogError("--interval and --policy go with --watch; see also `cosign`")
    if watch:
        from ..log.writer import Log, Options
        from .config import read_again
        from .watch import run_watcher

        options = Options(
            site,
            producer_keys=producer_keys or (),
            allow_missing_parent=allow_missing_parent,
            allow_fields=allow_fields or (),
            links=links,
            texts=texts or (),
            private=private,
            **signing,
        )
        followed = [*inputs, *(envelopes or ())]
        run_watcher(
            Log(options),
            followed,
            interval,
            policy,
            lambda: read_again(ctx, "key"),
            as_json=as_json,
        )
        return
    with progress_display() as progress:
        result = capsulelog.publish(
            site,
            inputs,
            envelopes=envelopes or (),
            producer_keys=producer_keys or (),
            dry_run=dry_run,
            keep_going=keep_going,
            allow_missing_parent=allow_missing_parent,
            allow_fields=allow_fields or (),
            links=links,
            texts=texts or (),
            private=private,
            progress=progress,
            **signing,
        )
    codes = {f["code"] for capsule in result.details["refused"] for f in capsule["findings"]}
    if "chain_parent_refused" in codes:
        result.warnings.append(
            "a refused capsule's descendants wait for it, and go in with it once the cause is "
            "mended. If it can never be logged, leave it out and pass --allow-missing-parent"
        )
    if not (result or keep_going):
        result.warnings.append(
            "nothing was published: give the missing parents too, or pass --allow-missing-parent"
            if "chain_parent_missing" in codes
            else "nothing is published when a capsule is refused, unless with --keep-going"
        )
    conclude(result, as_json, show.published)


@app.command()
def link(
    site: Site,
    capsule_ids: Annotated[list[str], Argument(metavar="ID...")],
    texts: Texts = None,
    values: ShownValues = None,
    disclose: Disclose = None,
    other_actions: OtherActions = False,
) -> None:
    """Print each capsule's permalink, even before it is logged. Needs no key."""
    from ..log.links import make_links

    files = disclosed_files(disclose)
    for made in make_links(
        site, capsule_ids, texts or None, values, files, other_actions=other_actions
    ):
        for line in made.disclosed:
            tell(f"disclosed {line}")
        for warning in made.warnings:
            complain("warning", warning)
        say(made.url)


@app.command()
def serve(site: Site, port: Port = None) -> None:
    """Serve a site or a mirror on loopback, as GitHub Pages would."""
    from ..extras.server import server_for

    with server_for(site, port) as server, suppress(KeyboardInterrupt):
        say(server.url)
        server.serve_forever()


@app.command()
def rebuild(
    site: Site,
    title: Title = None,
    theme: Annotated[
        Path | None, Option(metavar="DIR", help="Templates and CSS to use from now on.")
    ] = None,
    pages: Annotated[
        bool | None, Option("--pages/--no-pages", help="Whether each capsule has a file.")
    ] = None,
    address: Annotated[
        str | None, Option(metavar="URL", help="Where the site is served from now on.")
    ] = None,
    push: Push = False,
) -> None:
    """Recreate every derived file and upgrade the verifier. Needs no key."""
    with progress_display() as progress:
        size = capsulelog.rebuild(
            site,
            title=title,
            theme=theme,
            pages=pages,
            address=address,
            push=push,
            progress=progress,
        )
    say(f"rebuilt; the log's size is {size}")
    if address:
        from ..extras.github import readdress_workflow

        if workflow := readdress_workflow(site, address):
            tell(f"Put the new address in {workflow}; commit and push that file.")
        tell(
            "Publish to one copy of the site only. Redirect the old address, or replace the site "
            "there with moved.html, saved as 404.html and index.html."
        )


@app.command()
@signs
def withhold(
    site: Site,
    capsule_ids: Annotated[list[str], Argument(metavar="ID...")],
    reason: Annotated[
        str | None, Option(metavar="TEXT", help="Log why, in public and for ever. Needs the key.")
    ] = None,
    trail: Annotated[bool, Option("--trail", help="And every capsule of their trails.")] = False,
    links: Annotated[
        Path | None, Option(metavar="FILE", help="Take their action ids out of this file too.")
    ] = None,
    *,
    signing: Signing,
) -> None:
    """Take capsules' text off the site. Their entries stay in the log."""
    from ..log.withhold import remaining_copies

    with progress_display() as progress:
        entries = capsulelog.withhold(
            site, capsule_ids, reason=reason, trail=trail, links=links, progress=progress, **signing
        )
    for warning in entries.warnings:
        complain("warning", warning)
    say(f"withheld the text of entry {', '.join(map(str, entries))}")
    if reason is None:
        tell("Without --reason there is no notice, so readers cannot tell this from a lost file.")
    tell("Copies may remain in:")
    for place in remaining_copies(site, pushed=bool(signing["push"]), links_cleared=bool(links)):
        tell(f"  {place}")


@app.command()
def status(
    site: Site,
    ledger: Annotated[
        list[str] | None, Option(metavar="INPUT", help="Count what waits here. Repeats.")
    ] = None,
    producer_keys: ProducerKeys = None,
    allow_fields: AllowFields = None,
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
            allow_fields=allow_fields or (),
            live=live,
            policy=policy,
            grace=grace,
            offline=offline,
            progress=progress,
        )
    conclude(result, as_json, _status)


def _status(result: Result) -> None:
    from ..extras.health import Status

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


@app.command()
@signs
def register(
    site: Site,
    service: Annotated[str, Option(metavar="URL", help="The service's address.")],
    service_key: Annotated[Path, Option(metavar="FILE", help="The service's public keys.")],
    capsules: Annotated[
        list[str] | None,
        Argument(metavar="[ID...]", help="Capsule ids or entry numbers. Default: the checkpoint."),
    ] = None,
    timeout: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long to wait for each receipt.")
    ] = 120,
    as_json: Json = False,
    *,
    signing: Signing,
) -> None:
    """Get another transparency service's receipt, and keep it in the site."""
    with progress_display() as progress:
        result = capsulelog.register(
            site,
            capsules or (),
            service=service,
            service_key=service_key,
            timeout=timeout,
            progress=progress,
            **signing,
        )
    conclude(result, as_json, _registered)


def _registered(result: Result) -> None:
    for receipt in result.details["registered"]:
        say(f"{'kept' if receipt['new'] else 'already kept'} {receipt['path']}")
    show.checks(result)
