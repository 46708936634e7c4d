"""Commands for whoever runs a log."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import capsulelog

from ..errors import CapsulelogError
from . import show
from .options import (
    Against,
    Envelopes,
    FirstDeployment,
    Github,
    Inputs,
    Json,
    Key,
    ProducerKeys,
    Push,
    Site,
    Source,
    Title,
)
from .terminal import conclude, progress_display, say, tell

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
    github: Github = None,
    source: Source = None,
) -> None:
    """Start an empty log, and print its vkey. On a log, --github rewrites its workflow."""
    from ..extras.github import PublishWorkflow, settings_of_log
    from ..keys import locate_log_key

    if github and (log := settings_of_log(site, url)):
        if title or no_pages:
            raise capsulelog.CapsulelogError("the log exists; change its look with `rebuild`")
        steps = PublishWorkflow(github, site, log.home, key, source, log.key.name).rewrite()
        say(log.vkey)
        tell("The log exists, and is unchanged.")
        for line in steps:
            tell(line)
        return
    if url is None:
        raise capsulelog.CapsulelogError("a new log needs --url, the address that will serve it")
    workflow = github and PublishWorkflow(github, site, url, key, source)
    vkey = capsulelog.init(site, url, key=key, title=title, pages=not no_pages)
    say(vkey)
    if isinstance(place := locate_log_key(key, vkey.partition("+")[0]), Path):
        tell(f"The private key is in {place}. Keep it secret, and back it up.")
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
    from capsuleverify.present.results import to_json
    from capsuleverify.verify.supplied import Supplied

    from ..intake.check import check_on
    from ..scratch import Shelves

    with closing(Shelves()) as shelves:
        with progress_display() as progress:
            report = check_on(shelves, inputs, envelopes or (), producer_keys or (), progress)
        # The list of a million capsules would take gigabytes as JSON, so it is printed apart.
        supplied = report.learnt(Supplied) or Supplied([])
        report.facts.pop(Supplied, None)
        result = capsulelog.Result.of(report)
        conclude(
            result, as_json, show.checked, capsules=map(to_json, report.learn(supplied).capsules)
        )


@app.command()
def publish(
    site: Site,
    inputs: Inputs,
    key: Key = None,
    envelopes: Envelopes = None,
    producer_keys: ProducerKeys = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would become public.")] = False,
    keep_going: Annotated[
        bool, Option("--keep-going", help="Log the valid capsules anyway.")
    ] = False,
    allow_missing_parent: Annotated[
        bool, Option("--allow-missing-parent", help="Log capsules whose parent is nowhere.")
    ] = False,
    push: Push = False,
    against: Against = None,
    first_deployment: FirstDeployment = False,
    links: Annotated[
        Path | None, Option(metavar="FILE", help="Keep a JSON line here for each logged capsule.")
    ] = None,
    watch: Annotated[bool, Option("--watch", help="Go on, and log capsules as they come.")] = False,
    interval: Annotated[
        float | None,
        Option(min=0, metavar="SECONDS", help="With --watch: the least time between appends."),
    ] = None,
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="With --watch: ask these witnesses to cosign.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Append capsules to the log."""
    if watch and dry_run:
        raise CapsulelogError("--dry-run does not go with --watch")
    if not watch and (interval is not None or policy):
        raise CapsulelogError("--interval and --policy go with --watch; see also `cosign`")
    if watch:
        from ..log.writer import Log, Options
        from .watch import run_watcher

        options = Options(
            site,
            key=key,
            producer_keys=producer_keys or (),
            allow_missing_parent=allow_missing_parent,
            push=push,
            against=against or (),
            first_deployment=first_deployment,
            links=links,
        )
        run_watcher(Log(options), [*inputs, *(envelopes or ())], interval, policy, as_json=as_json)
        return
    with progress_display() as progress:
        result = capsulelog.publish(
            site,
            inputs,
            key=key,
            envelopes=envelopes or (),
            producer_keys=producer_keys or (),
            dry_run=dry_run,
            keep_going=keep_going,
            allow_missing_parent=allow_missing_parent,
            push=push,
            against=against or (),
            first_deployment=first_deployment,
            links=links,
            progress=progress,
        )
    if not (result or keep_going):
        codes = {f["code"] for capsule in result.details["refused"] for f in capsule["findings"]}
        result.warnings.append(
            "nothing was published: give the missing parents too, or pass --allow-missing-parent"
            if "chain_parent_missing" in codes
            else "nothing is published when a capsule is refused, unless with --keep-going"
        )
    conclude(result, as_json, show.published)


@app.command()
def link(site: Site, capsule_ids: Annotated[list[str], Argument(metavar="ID...")]) -> None:
    """Print each capsule's permalink, even before it is logged. Needs no key."""
    for permalink in [capsulelog.link(site, capsule_id) for capsule_id in capsule_ids]:
        say(permalink)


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
def withhold(
    site: Site,
    capsule_id: Annotated[str, Argument(metavar="ID")],
    reason: Annotated[
        str | None, Option(metavar="TEXT", help="Log why, in public and for ever. Needs the key.")
    ] = None,
    key: Key = None,
    push: Push = False,
    against: Against = None,
    first_deployment: FirstDeployment = False,
) -> None:
    """Take a capsule's text off the site. Its entry stays in the log."""
    with progress_display() as progress:
        entries = capsulelog.withhold(
            site,
            capsule_id,
            reason=reason,
            key=key,
            push=push,
            against=against or (),
            first_deployment=first_deployment,
            progress=progress,
        )
    say(f"withheld the text of entry {', '.join(map(str, entries))}")
    if reason is None:
        tell("Without --reason there is no notice, so readers cannot tell this from a lost file.")
    tell("Git history, mirrors, caches and evidence files keep the copies that they have.")
