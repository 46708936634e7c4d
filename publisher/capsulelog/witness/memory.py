"""What a witness remembers of a log: the latest checkpoint that it cosigned, and any fork.

A mirror cannot tell that it was emptied, or is an old or second copy of itself. A record that is
kept apart from both the mirror and the key can. A machine without one goes by the mirror alone.

The evidence of a fork stops the witness until a person clears it. It is kept in the mirror, which a
fresh machine has, and in that record, which outlasts an emptied mirror. Each run restores either
from the other.
"""

import json
import time
from collections.abc import Collection
from hashlib import sha256
from pathlib import Path

import platformdirs

from capsuleverify import strictjson
from capsuleverify.gather.files import fork_evidence, read_fork
from capsuleverify.kernel.report import Checklist, Report
from capsuleverify.kernel.trust import TrustState
from capsuleverify.kernel.view import DAMAGED_FORK, observe
from capsuleverify.ports import Verify
from capsuleverify.problems import Malformed, Unproven
from capsuleverify.tlog.checkpoint import Checkpoint, origin_hash
from capsuleverify.tlog.cosignature import make_cosignature
from capsuleverify.tlog.note import VerifierKey

from ..keys import NoteKey
from ..result import KeptFork
from ..storage.directory import Directory
from ..system.loop import wait

CLEARED = "cleared"
"""The mirror's folder into which a person moves evidence that they have dealt with."""

_MAX_BYTES = 4 * 1024 * 1024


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


class Forks:
    """The evidence in a mirror's top folder, and in the memory of its witness key if it has one."""

    def __init__(self, top: Directory, memory: Directory | None, checks: Checklist) -> None:
        self._top, self._memory, self._checks = top, memory, checks

    def stop(self, keys: Collection[VerifierKey], verify: Verify) -> bool:
        """Whether any that is not cleared is against the log with these keys."""
        top, memory, stopped = self._top, self._memory, False
        if memory:
            cleared = _names_in(top.root / CLEARED) - _names_in(top.root)
            memory.delete(cleared & _names_in(memory.root))
        for folder in filter(None, (top, memory)):
            for name in sorted(_names_in(folder.root)):
                data, place = folder.read(name, _MAX_BYTES) or b"", folder.root / name
                found = wait(_judge(data, keys, verify))
                self._checks.absorb(found, "" if found.fork else str(place))
                if found.fork:
                    self._keep(name, data)
                elif found.checks:
                    self._say_how_to_clear(place)
                stopped |= bool(found.checks)
        return stopped

    def keep_new(self) -> None:
        """Record the fork that this run has met, if it met one."""
        for fork in self._checks.state.forks[:1]:
            data = json.dumps(fork_evidence(fork), indent=1).encode() + b"\n"
            self._keep(f"fork-{sha256(data).hexdigest()[:12]}.json", data)

    def _keep(self, name: str, data: bytes) -> None:
        top = self._top
        if (top.root / CLEARED / name).exists():  # It was cleared, and has been shown again.
            top.delete([f"{CLEARED}/{name}"])
        for folder in filter(None, (self._memory, top)):
            folder.replace({name: data})
            folder.flush()
        if not self._checks.learnt(KeptFork):
            self._checks.learn(KeptFork(str(top.root / name)))
        self._say_how_to_clear(top.root / name)

    def _say_how_to_clear(self, evidence: Path) -> None:
        self._checks.warn(
            f"This mirror will not follow or cosign the log until a person moves {evidence} into "
            f"the folder {self._top.root / CLEARED}."
        )


async def _judge(evidence: bytes, keys: Collection[VerifierKey], verify: Verify) -> Report:
    """It has no check if the file is of another log. A damaged one may once have proved a fork."""
    checks = Checklist()
    try:
        kept = TrustState(forks=(read_fork(strictjson.loads(evidence)),))
    except Malformed:
        checks.problem("fork", Unproven(DAMAGED_FORK, "damaged_fork"))
    else:
        await observe(kept, None, keys, {}, verify, checks)
    return checks.close()


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("fork-*.json")}
