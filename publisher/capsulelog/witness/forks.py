"""The evidence of forks that a witness has seen. Each stops it until a person clears it.

Evidence is kept in the mirror, which a fresh machine has, and beside what the witness's key has
cosigned, which outlasts an emptied mirror. Each run restores either from the other.
"""

import json
from collections.abc import Collection
from hashlib import sha256
from pathlib import Path

from capsuleverify.inputs.kept_fork import judge_kept_fork
from capsuleverify.ports import Verify
from capsuleverify.tlog.note import VerifierKey
from capsuleverify.verify.evidence import fork_evidence
from capsuleverify.verify.report import Report

from ..storage.directory import Directory
from ..system.loop import wait
from .outcome import KeptFork

CLEARED = "cleared"
"""The mirror's folder into which a person moves evidence that they have dealt with."""

_MAX_BYTES = 4 * 1024 * 1024


class Forks:
    """The evidence in a mirror's top folder, and in the memory of its witness key if it has one."""

    def __init__(self, top: Directory, memory: Directory | None, report: Report) -> None:
        self._top, self._memory, self._report = top, memory, report

    def stop(self, keys: Collection[VerifierKey], verify: Verify) -> bool:
        """Whether any that is not cleared is against the log with these keys."""
        top, memory, stopped = self._top, self._memory, False
        if memory:
            cleared = _names_in(top.root / CLEARED) - _names_in(top.root)
            memory.delete(cleared & _names_in(memory.root))
        for folder in filter(None, (top, memory)):
            for name in sorted(_names_in(folder.root)):
                data, place = folder.read(name, _MAX_BYTES) or b"", folder.root / name
                found = wait(judge_kept_fork(data, str(place), keys, verify, self._report))
                if found == "proof":
                    self._keep(name, data)
                elif found == "damaged":
                    self._say_how_to_clear(place)
                stopped |= found != "unrelated"
        return stopped

    def keep_new(self) -> None:
        """Record the fork that this run has met, if it met one."""
        if self._report.fork:
            data = json.dumps(fork_evidence(self._report.fork), indent=1).encode() + b"\n"
            self._keep(f"fork-{sha256(data).hexdigest()[:12]}.json", data)

    def _keep(self, name: str, data: bytes) -> None:
        top = self._top
        if (top.root / CLEARED / name).exists():  # It was cleared, and has been shown again.
            top.delete([f"{CLEARED}/{name}"])
        for folder in filter(None, (self._memory, top)):
            folder.replace({name: data})
            folder.flush()
        if not self._report.learnt(KeptFork):
            self._report.learn(KeptFork(str(top.root / name)))
        self._say_how_to_clear(top.root / name)

    def _say_how_to_clear(self, evidence: Path) -> None:
        self._report.warn(
            f"This mirror will not follow or cosign the log until a person moves {evidence} into "
            f"the folder {self._top.root / CLEARED}."
        )


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("fork-*.json")}
