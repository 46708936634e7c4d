"""Commands that make capsules."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import capsulelog
from capsuleverify import strictjson
from capsuleverify.inputs.pieces import MAX_PIECE_BYTES
from capsuleverify.text import counted

from ..errors import about
from ..system.files import read_bytes
from .terminal import say, tell

app = typer.Typer()
importers = typer.Typer(help="State another tool's records as capsules.", no_args_is_help=True)
app.add_typer(importers, name="import")


@app.command()
def seal(
    draft: Annotated[str, Argument(metavar="DRAFT", help="A JSON file, or - for standard input.")],
    producer_secret: Annotated[
        Path, Option(metavar="FILE", help="An Ed25519 private key, PEM or hex.")
    ],
    values: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep what a later disclosure needs here, privately."),
    ] = None,
    plain_digests: Annotated[
        bool, Option("--plain-digests", help="Do not blind values. Anyone can then test a guess.")
    ] = False,
) -> None:
    """Seal and sign a draft, and print the capsule as one line of a ledger."""
    data = (
        sys.stdin.buffer.read(MAX_PIECE_BYTES)
        if draft == "-"
        else read_bytes(draft, MAX_PIECE_BYTES)
    )
    with about(draft):
        value = strictjson.loads(data)
    capsule = capsulelog.seal(value, producer_secret, values=values, plain_digests=plain_digests)
    print(json.dumps(capsule, separators=(",", ":")))


@importers.command()
def plimsoll(
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="The file that the harness wrote.")],
    harness_key: Annotated[
        Path, Option(metavar="PEM", help="A file with the harness's Ed25519 public key.")
    ],
    operator: Annotated[str, Option(metavar="S", help="Who is accountable for the calls.")],
    developer: Annotated[str, Option(metavar="S", help="The agent that made them.")],
    imported_at: Annotated[
        str, Option(metavar="TIME", help="In RFC 3339, and later than every call.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="An earlier import here is replaced.")
    ],
    producer_secret: Annotated[
        Path | None,
        Option(metavar="FILE", help="An Ed25519 private key, PEM or hex. Default: a one-off key."),
    ] = None,
) -> None:
    """Verify a plimsoll bundle, write a capsule for each call, and print their ids."""
    ids = capsulelog.import_plimsoll(
        bundle,
        output,
        harness_key=harness_key,
        operator=operator,
        developer=developer,
        imported_at=imported_at,
        producer_secret=producer_secret,
    )
    for capsule_id in ids:
        say(capsule_id)
    tell(f"Imported {counted(len(ids), 'call')} into {output}.")
