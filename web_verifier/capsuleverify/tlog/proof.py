"""An offline proof that an entry is in a log (c2sp.org/tlog-proof).

c2sp.org/tlog-proof@v1
extra <base64>            optional, and not authenticated
index 73894
<one base64 hash a line>
<blank line>
<checkpoint>
"""

import re
from contextlib import suppress
from typing import NamedTuple

from ..problems import Malformed
from ..text import b64, decimal, unb64
from .checkpoint import Checkpoint, parse_checkpoint

_HEADER = "c2sp.org/tlog-proof@v1"


class TlogProof(NamedTuple):
    """An entry's place and path, with the checkpoint that they lead to."""

    position: int
    path: list[bytes]
    checkpoint: Checkpoint

    def __str__(self) -> str:
        lines = [_HEADER, f"index {self.position}", *map(b64, self.path), "", str(self.checkpoint)]
        return "\n".join(lines)

    def carrying(self, extra: bytes) -> str:
        """With an `extra` line. A proof that carries its own entry there can be checked alone."""
        return str(self).replace("\n", f"\nextra {b64(extra)}\n", 1)


def extra_of(data: bytes) -> bytes | None:
    """What a proof's `extra` line holds, if it has one that can be read."""
    with suppress(Malformed):
        if found := re.match(rb"[^\n]*\nextra ([^\n]*)", data):
            return unb64(found[1].decode("ascii", "replace"))
    return None


def parse_tlog_proof(data: bytes) -> TlogProof:
    """Read the format. Nothing in it is verified."""
    head, _, checkpoint = data.partition(b"\n\n")
    header, *lines = head.decode("ascii", "replace").split("\n")
    if lines and lines[0].startswith("extra "):
        unb64(lines.pop(0).removeprefix("extra "))
    if header != _HEADER or not lines or not lines[0].startswith("index "):
        raise Malformed("it is not a tlog-proof")
    index = decimal(lines[0].removeprefix("index "))
    return TlogProof(index, list(map(unb64, lines[1:])), parse_checkpoint(checkpoint))
