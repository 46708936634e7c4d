"""What an append did."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from capsuleverify.capsule.findings import Finding
from capsuleverify.verify.report import Verdict


class Logged(NamedTuple):
    """Where a capsule is in the log. It is also a line of a `--links` file."""

    capsule_id: str
    action_id: str | None
    """None if the capsule's text is withheld."""
    entry: int
    """Its first entry, counting from 0."""
    permalink: str


class Rejected(NamedTuple):
    """A capsule that may not be logged, or a line that should have been one."""

    where: str
    action_id: str | None
    capsule_id: str | None
    signers: list[str]
    findings: list[Finding]

    @property
    def reason(self) -> str:
        """Its place in the input, and its first error."""
        return f"{self.where}: {next(f for f in self.findings if f.severity == 'error')}"


@dataclass(frozen=True)
class Appended:
    """True if no capsule was refused. Iterating or indexing it gives `capsules`."""

    size: int
    added: int
    further_entries: int
    """Entries that only add signatures to a capsule which was logged before."""
    already_logged: int
    unsigned: int
    skipped: dict[str, int]
    """The rows that are not capsules, by kind."""
    refused: list[Rejected]
    vkey: str
    permalink: str | None
    """That of the last capsule that was added or, if none was, of the last one given."""
    warnings: list[str]
    capsules: list[Logged] = field(default_factory=list)
    """Each capsule given that is now in the log, new or not, once and in the order given."""

    @property
    def verdict(self) -> Verdict:
        """`failed` if a capsule was refused, and otherwise `verified`."""
        return "failed" if self.refused else "verified"

    @property
    def reason(self) -> str:
        """Why the first of the refused capsules was."""
        return self.refused[0].reason if self.refused else ""

    def __bool__(self) -> bool:
        return not self.refused

    def __iter__(self) -> Iterator[Logged]:
        return iter(self.capsules)

    def __getitem__(self, index: int) -> Logged:
        return self.capsules[index]

    def __len__(self) -> int:
        return len(self.capsules)
