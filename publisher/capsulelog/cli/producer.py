"""Commands that make capsules."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import capsulelog
from capsuleverify import strictjson
from capsuleverify.intake import MAX_PIECE_BYTES

from ..errors import about
from ..files import read_bytes

app = typer.Typer()


@app.command()
def seal(
    draft: Annotated[str, Argument(metavar="DRAFT", help="A JSON file, or - for standard input.")],
    producer_secret: Annotated[
        Path, Option(metavar="FILE", help="An Ed25519 private key, PEM or hex.")
    ],
) -> None:
    """Seal and sign a draft, and print the capsule as one line of a ledger."""
    data = (
        sys.stdin.buffer.read(MAX_PIECE_BYTES)
        if draft == "-"
        else read_bytes(draft, MAX_PIECE_BYTES)
    )
    with about(draft):
        value = strictjson.loads(data)
    print(json.dumps(capsulelog.seal(value, producer_secret), separators=(",", ":")))
