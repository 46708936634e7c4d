"""The commands that ask about trails. Their rows go to stdout, and their verdict to stderr."""

import json
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any, NamedTuple, get_args

import typer
from typer import Argument, Option

import capsulelog
from capsuleverify.text import counted
from capsuleverify.trails.trail import Finding, Human, State

from ..errors import about
from ..reader.matches import Format, Matches, Reconciled, Stopped
from ..result import KeptFork, Result, report_of
from .options import (
    AcceptWithheld,
    Cluster,
    Json,
    Log,
    LogKey,
    Origin,
    Policy,
    ProducerKeys,
    ReportFile,
    ServiceKeys,
    Since,
    Texts,
    WholeLog,
    sharing,
)
from .show import unmatched
from .terminal import conclude, progress_display, say

app = typer.Typer()
Words = list[str] | None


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


def _one_of(metavar: str, choices: object) -> Any:
    return _text(metavar, f"One of {', '.join(get_args(choices))}.")


class _Question(NamedTuple):
    """The options that both commands have."""

    keywords: dict[str, Any]
    form: Format | None
    as_json: bool
    exit_code: bool


def _question(
    *,
    log_key: LogKey = None,
    policy: Policy = None,
    origin: Origin = None,
    producer_keys: ProducerKeys = None,
    service_keys: ServiceKeys = None,
    since: Since = None,
    texts: Texts = None,
    agent: Annotated[Words, _text("NAME", "The agent's whole name.")] = None,
    operator: Annotated[Words, _text("NAME", "The operator's whole name.")] = None,
    action: Annotated[Words, _text("TEXT", "Any part of an action id.")] = None,
    effect: Annotated[Words, _text("TYPE", "Such as send_payment.")] = None,
    model: Annotated[Words, _text("ID", "The model's whole id.")] = None,
    epoch: Annotated[Words, _text("ID", "The epoch's whole id.")] = None,
    state: Annotated[Words, _one_of("STATE", State)] = None,
    human: Annotated[Words, _one_of("DECISION", Human)] = None,
    finding: Annotated[Words, _one_of("FINDING", Finding)] = None,
    ran: Annotated[bool, Option("--ran", help="The effect was sent, however it ended.")] = False,
    start: Annotated[Words, _text("TIME", "A time, or a UTC day.", "--from")] = None,
    end: Annotated[Words, _text("TIME", "The same. It is included.", "--to")] = None,
    capsule: Annotated[Words, _text("ID", "A capsule id, or its start.")] = None,
    where: Annotated[Words, _text("FIELD=VALUE", "A field has this value.")] = None,
    fields: Annotated[Words, _text("FIELD", "Add a column, like input.amount.", "--field")] = None,
    values: Annotated[Path | None, _text("DIR", "The raw values that the producer kept.")] = None,
    form: Annotated[Format | None, Option("--format", help="Default: table.")] = None,
    cache: Annotated[Path | None, _text("DIR", "Keep what was verified, for next time.")] = None,
    new: Annotated[bool, Option("--new", help="Only what is new to this question.")] = False,
    report: ReportFile = None,
    accept_withheld: AcceptWithheld = False,
    cluster: Cluster = None,
    exit_code: Annotated[
        bool, Option("--exit-code", help="Exit 4 if a verified answer has something to report.")
    ] = False,
    as_json: Json = False,
) -> _Question:
    if as_json and form:
        raise typer.BadParameter("--json has the rows in it", param_hint="--format")
    if form == "parquet" and sys.stdout.isatty():
        raise typer.BadParameter("send Parquet to a file, with > FILE", param_hint="--format")
    conditions: dict[str, list[str]] = {}
    for name, value in _pairs(where, "--where"):
        conditions.setdefault(name, []).append(value)
    keywords = {
        "log_key": log_key, "policy": policy, "origin": origin, "since": since,
        "producer_keys": producer_keys or (), "service_keys": service_keys or (),
        "agent": agent, "operator": operator, "action": action, "effect": effect, "model": model,
        "epoch": epoch, "state": state, "human": human, "finding": finding, "ran": ran,
        "start": start, "end": end, "capsule": capsule, "where": conditions, "fields": fields,
        "values": values, "cache": cache, "new": new, "report": report,
        "accept_withheld": accept_withheld, "texts": texts or None, "cluster": cluster,
    }  # fmt: skip
    return _Question(keywords, form, as_json, exit_code)


def _pairs(given: Iterable[str] | None, option: str) -> list[tuple[str, str]]:
    split = [item.partition("=") for item in given or ()]
    for name, equals, _ in split:
        if not (name and equals):
            raise typer.BadParameter("write both sides, with = between them", param_hint=option)
    return [(name, value) for name, _, value in split]


def _columns(given: Iterable[str] | None, option: str) -> dict[str, str]:
    if len(columns := dict(pairs := _pairs(given, option))) != len(pairs):
        raise typer.BadParameter("each COLUMN can be given once", param_hint=option)
    return columns


@app.command()
@sharing("question", _question)
def query(
    log: WholeLog = None,
    *,
    silent_for: Annotated[
        str | None, _text("DURATION", "List the agents, or the log, silent for 90m, 12h or 7d.")
    ] = None,
    question: _Question,
) -> None:
    """Find the trails of actions in a log, and prove that none is left out.

    A filter may be given again, and then matches any of its values.
    """
    rows = "trails" if silent_for is None else "silent"
    _ask(lambda **given: capsulelog.query(log, silent_for=silent_for, **given), question, rows)


@app.command()
@sharing("question", _question)
def reconcile(
    log: Log,
    books: Annotated[Path, Argument(metavar="BOOKS", help="A CSV or Parquet file.")],
    *,
    on: Annotated[list[str], _text("COLUMN=FIELD", "The key, like order=input.order. Repeats.")],
    compare: Annotated[Words, _text("COLUMN=FIELD", "What must agree. Repeats.")] = None,
    decimal_mark: Annotated[
        str | None, _text("MARK", "The books' . or , if their numbers leave it open.")
    ] = None,
    question: _Question,
) -> None:
    """Compare a log with the books, to find what differs or was never logged."""
    columns: dict[str, Any] = {
        "on": _columns(on, "--on"),
        "compare": _columns(compare, "--compare"),
    }
    columns["decimal_mark"] = decimal_mark
    _ask(lambda **given: capsulelog.reconcile(log, books, **columns, **given), question, "rows")


def _ask(ask: Callable[..., Result], question: _Question, rows: str) -> None:
    """With `--json`, the rows wait in a file, and then become the member `rows`."""
    with TemporaryFile() as held:
        with ExitStack() as display:
            stdout = _Stdout(display, must_arrive=question.keywords["new"])
            result = ask(
                **question.keywords,
                output=held if question.as_json else stdout,
                format="jsonl" if question.as_json else question.form or "table",
                progress=display.enter_context(progress_display()),
            )
        alarm = question.exit_code and bool(result.details.get("to_report"))
        if question.as_json:
            held.seek(0)
            rest = {name: value for name, value in result.details.items() if name != rows}
            lists = {rows: map(json.loads, held)}
            conclude(replace(result, details=rest), True, _answered, alarm=alarm, **lists)
    with redirect_stdout(sys.stderr):
        conclude(result, False, _answered, alarm=alarm)


def _summary(result: Result) -> str | None:
    report = report_of(result)
    if found := report.learnt(Matches):
        return f"{counted(found.matches, 'trail')} found in"
    if stopped := report.learnt(Stopped):
        return f"{len(stopped.silent):,} silent since {stopped.silent_since}, by"
    if compared := report.learnt(Reconciled):
        counts = [f"{count:,} {name}" for name, count in compared.results.items() if count]
        return f"{', '.join(counts) or 'no rows'}, against"
    return None


def _answered(result: Result) -> None:
    report = report_of(result)
    if (head := report.log) and (summary := _summary(result)):
        entries = counted(head.size, "entry", "entries")
        extent = "all" if result else "what is known of"
        say(f"{summary} {extent} {entries} of {head.origin}")
        if (compared := report.learnt(Reconciled)) and compared.not_expected:
            undone = counted(compared.not_expected, "more trail")
            say(f"{undone} took no effect, and the books agree")
        say(f"checkpoint: size {head.size}, root {head.root}")
    unmatched(report)
    if kept := report.learnt(KeptFork):
        say(f"The evidence of the fork is in {kept.fork_evidence}")
    elif report.fork:
        say('For the evidence of the fork, see the member "fork" of `capsulelog audit --json`.')
    say(f"{result.verdict}: {result.reason}" if result.reason else result.verdict)
