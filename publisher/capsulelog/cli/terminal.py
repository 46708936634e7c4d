"""Writing to a terminal. Whatever a line quotes, it cannot move the cursor or break the line."""

import io
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from textwrap import indent
from typing import Any, NoReturn, TextIO

import typer

from capsuleverify.ports import Progress
from capsuleverify.text import visible

from ..result import Result
from ..system import WINDOWS, is_broken_pipe

_EXIT_CODES = {"verified": 0, "failed": 1, "incomplete": 3}
_ALARM = 4
_LINE = 100_000
_PLAIN_INTERVAL = 2.0


class _Pipe(io.FileIO):
    """Drops what nobody reads, so that the command still ends with its own exit status."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if not is_broken_pipe(error):
                raise
            return len(data)


def prepare(stream: TextIO | None) -> TextIO:
    """A standard stream that takes any text, and outlives its reader."""
    if stream is None:
        return open(os.devnull, "w", encoding="utf-8")
    is_own = stream is sys.__stdout__ or stream is sys.__stderr__
    if is_own and not stream.isatty():
        pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
        # Redirected output would otherwise be in a legacy code page on Windows.
        stream = io.TextIOWrapper(pipe, "utf-8" if WINDOWS else stream.encoding)
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace", newline="\n", line_buffering=True)
    return stream


def say(line: str = "") -> None:
    """A line of the result, on stdout."""
    print(visible(line, _LINE))


def tell(line: str = "") -> None:
    """A line for the person, on stderr."""
    print(visible(line, _LINE), file=sys.stderr)


def complain(kind: str, text: str) -> None:
    """A warning or an error, on one line of stderr."""
    tell(f"{kind}: {' '.join(text.strip().split(chr(10)))}")


def conclude(
    result: Result,
    as_json: bool,
    show: Callable[[Result], None],
    *,
    alarm: bool = False,
    **lists: Iterable[Any],
) -> NoReturn:
    """Print a result and exit. `lists` are further members, too long to be held as JSON.

    With `alarm`, a verified result has something to report, and the user asked to be told so.
    """
    for warning in result.warnings:
        complain("warning", warning)
    if as_json:
        sys.stdout.writelines(_json_text(result, lists))
    else:
        show(result)
    raise typer.Exit(_ALARM if alarm and result else _EXIT_CODES[result.verdict])


def _json_text(result: Result, lists: dict[str, Iterable[Any]]) -> Iterator[str]:
    yield json.dumps(result.to_json(), indent=2).removesuffix("\n}")
    for name, items in lists.items():
        yield f',\n  "{name}": ['
        for number, item in enumerate(items):
            yield (",\n" if number else "\n") + indent(json.dumps(item, indent=2), "    ")
        yield "\n  ]"
    yield "\n}\n"


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A bar on a terminal. In a job's log, a line every few seconds."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def line(task: str, done: int, total: int | None) -> None:
            nonlocal last
            if time.monotonic() - last >= _PLAIN_INTERVAL:
                last = time.monotonic()
                tell(f"{task}: {done:,}" + (f" of {total:,}" if total else ""))

        yield line
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def bar(task: str, done: int, total: int | None) -> None:
            if task not in tasks:
                for finished in tasks.values():
                    bars.update(finished, visible=False)
                tasks[task] = bars.add_task(task, total=total)
            bars.update(tasks[task], completed=done, visible=True)

        yield bar
