"""The command line. Results go to stdout; progress and warnings go to stderr."""

import gc
import os
import sqlite3
import sys
import traceback
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from .. import __version__
from ..errors import CapsulelogError
from ..system import share_one_heap
from . import notices, operator, producer, query, reader, witness
from .config import configure
from .terminal import complain, prepare

_AUDIENCES = {
    "For a first look": ["demo"],
    "For producers, who make capsules": ["seal", "import", "check"],
    "For operators, who run a log": [
        "init", "publish", "link", "status", "serve", "rebuild", "withhold", "producers", "rotate",
        "recovery-key", "cosign", "register",
    ],
    "For readers and auditors": [
        "verify", "export", "query", "reconcile", "audit", "verify-receipt", "verifier",
    ],
    "For witnesses": ["witness-key", "mirror"],
}  # fmt: skip


class _ByAudience(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands under who uses them, with their summaries in one column."""
        width = max(map(len, self.commands))
        for audience, names in _AUDIENCES.items():
            rows = [(n.ljust(width), self.commands[n].get_short_help_str(limit=80)) for n in names]
            with formatter.section(audience):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_ByAudience,
    help="Publish Agent Action Capsules as a static transparency log, and verify them.",
    epilog="Exit status: 0 verified, 1 failed or refused, 2 could not run, 3 incomplete. "
    "With --exit-code, 4 verified with something to report.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (operator, notices, reader, query, witness, producer):
    app.add_typer(group.app)
configure(app, but={"demo", "verifier", "witness_key"})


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
    """Run the command line. Only a verdict or a refusal exits 1: a crash exits 2."""
    gc.set_threshold(100_000)  # A batch holds many small objects, and almost no cycles.
    share_one_heap()
    sys.stdout, sys.stderr = prepare(sys.stdout), prepare(sys.stderr)
    try:
        app(prog_name="capsulelog")
    except (CapsulelogError, OSError, sqlite3.OperationalError) as error:
        complain("error", str(error))
        sys.exit(error.exit_code if isinstance(error, CapsulelogError) else 2)
    except SystemExit as leaving:
        if not isinstance(leaving.__context__, typer.Abort | OSError):
            raise
        _break_off(leaving.__context__)  # Typer turns an early end of a file or pipe into 1.
    except KeyboardInterrupt:
        sys.exit(130)
    except BaseException as error:  # A panic in a compiled library is not an `Exception`.
        _break_off(error)
    finally:
        gc.freeze()  # Otherwise Python looks through every object once more as it ends.


def _break_off(error: BaseException) -> NoReturn:
    [*_, place] = traceback.extract_tb(error.__traceback__)
    where = f"{os.path.basename(place.filename)}:{place.lineno}"
    complain("error", f"capsulelog broke off, with no verdict: {error!r} at {where}")
    sys.exit(2)
