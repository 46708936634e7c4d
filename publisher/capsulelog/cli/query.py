"""The command that finds trails. Its rows go to stdout, and its verdict to stderr."""

import os
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import capsulelog
from capsuleverify.text import counted
from capsuleverify.trails.trail import Finding, Human, State

from ..errors import about
from ..reader.matches import Format, Matches
from ..result import KeptFork, Result, report_of
from .options import AcceptWithheld, LogKey, Policy, ProducerKeys, ReportFile, Since, WholeLog
from .terminal import conclude, progress_display, say

app = typer.Typer()


class _Stdout:
    """It takes down the progress bar, which would draw over the rows."""

    def __init__(self, display: ExitStack, *, must_arrive: bool) -> None:
        self._display, self._must_arrive = display, must_arrive

    def write(self, data: bytes, /) -> None:
        self._display.close()
        if not self._must_arrive:
            sys.stdout.buffer.write(data)
            return
        # `sys.stdout` drops what nobody reads, and a monitor would never see those rows again.
        with about("the new rows were not written, and stay new"):
            while data:
                data = data[os.write(sys.stdout.fileno(), data) :]

    def flush(self) -> None:
        sys.stdout.buffer.flush()


def _text(metavar: str, words: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=words)


@app.command()
def query(
    log: WholeLog = None,
    log_key: LogKey = None,
    policy: Policy = None,
    producer_keys: ProducerKeys = None,
    since: Since = None,
    agent: Annotated[str | None, _text("NAME", "The agent's whole name.")] = None,
    operator: Annotated[str | None, _text("NAME", "The operator's whole name.")] = None,
    action: Annotated[str | None, _text("TEXT", "Any part of an action id.")] = None,
    effect: Annotated[str | None, _text("TYPE", "Such as send_payment.")] = None,
    state: Annotated[State | None, Option(help="How the action stands.")] = None,
    human: Annotated[Human | None, Option(help="The human decision that stands.")] = None,
    finding: Annotated[Finding | None, Option(help="Something that deserves a look.")] = None,
    start: Annotated[str | None, _text("TIME", "A time, or a UTC day.", "--from")] = None,
    end: Annotated[str | None, _text("TIME", "The same. It is included.", "--to")] = None,
    capsule: Annotated[str | None, _text("ID", "A capsule id, or its start.")] = None,
    form: Annotated[Format, Option("--format", help="How to print the rows.")] = "table",
    cache: Annotated[Path | None, _text("DIR", "Keep what was verified, for next time.")] = None,
    new: Annotated[bool, Option("--new", help="Only trails changed since the last run.")] = False,
    report: ReportFile = None,
    accept_withheld: AcceptWithheld = False,
) -> None:
    """Find the trails of actions in a log, and prove that none is left out."""
    with ExitStack() as display:
        result = capsulelog.query(
            log,
            log_key=log_key,
            policy=policy,
            producer_keys=producer_keys or (),
            since=since,
            agent=agent,
            operator=operator,
            action=action,
            effect=effect,
            state=state,
            human=human,
            finding=finding,
            start=start,
            end=end,
            capsule=capsule,
            cache=cache,
            new=new,
            report=report,
            accept_withheld=accept_withheld,
            output=_Stdout(display, must_arrive=new),
            format=form,
            progress=display.enter_context(progress_display()),
        )
    with redirect_stdout(sys.stderr):
        conclude(result, False, _answered)


def _answered(result: Result) -> None:
    report = report_of(result)
    if (head := report.log) and (found := report.learnt(Matches)):
        entries = counted(head.size, "entry", "entries")
        extent = "all" if result else "what is known of"
        say(f"{counted(found.matches, 'trail')} found in {extent} {entries} of {head.origin}")
        say(f"checkpoint: size {head.size}, root {head.root}")
    if kept := report.learnt(KeptFork):
        say(f"The evidence of the fork is in {kept.fork_evidence}")
    elif report.fork:
        say('For the evidence of the fork, see the member "fork" of `capsulelog audit --json`.')
    say(f"{result.verdict}: {result.reason}" if result.reason else result.verdict)
