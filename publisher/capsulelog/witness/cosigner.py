"""A witness's key, with the latest checkpoint of one log that it has cosigned on this machine.

A mirror cannot tell that it was emptied, or is an old or second copy of itself. This record, kept
apart from both the mirror and the key, can. A machine without one goes by the mirror alone.
"""

import time

import platformdirs

from capsuleverify.tlog.checkpoint import Checkpoint, origin_hash
from capsuleverify.tlog.cosignature import make_cosignature

from ..keys import NoteKey
from ..storage.directory import Directory


class Cosigner:
    """Cosigns for one log, and remembers having done so."""

    def __init__(self, key: NoteKey, origin: str) -> None:
        self._key, self.vkey = key, key.vkey
        state = platformdirs.user_state_path("capsulelog")
        self.memory = Directory(state / key.public.hex() / origin_hash(origin))
        """Its lock must be held from comparing its checkpoint with the log's until `cosign`."""

    def cosign(self, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint is remembered first, so no crash leaves a forgotten cosignature."""
        self.memory.replace({"checkpoint": str(checkpoint).encode()})
        self.memory.flush()
        if checkpoint.note.signatures_by(self.vkey):
            return checkpoint
        line = make_cosignature(checkpoint, int(time.time()), self.vkey, self._key.sign)
        return checkpoint.signed_also(line)
