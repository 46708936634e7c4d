"""The command line. Results go to stdout; progress and warnings go to stderr."""

import gc
import sqlite3
import sys
from typing import Annotated

import typer

from .. import __version__
from ..errors import CapsulelogError
from ..system import WINDOWS
from . import health, operator, producer, query, reader, witness
from .terminal import complain

app = typer.Typer(
    help="Publish Agent Action Capsules as a static transparency log, and verify them.",
    epilog="Exit status: 0 verified, 1 failed or refused, 2 could not run, 3 incomplete.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (operator, health, reader, query, witness, producer):
    app.add_typer(group.app)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"capsulelog {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(100_000)  # A batch holds many small objects, and almost no cycles.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(  # type: ignore[union-attr]
            # Redirected output would otherwise be in a legacy code page on Windows.
            encoding="utf-8" if WINDOWS else None,
            errors="backslashreplace",
            newline="\n",
            line_buffering=True,
        )
    try:
        app(prog_name="capsulelog")
    except (CapsulelogError, OSError, sqlite3.OperationalError) as error:
        complain("error", str(error))
        sys.exit(error.exit_code if isinstance(error, CapsulelogError) else 2)
