"""A capsule that a user gave us, once it has been checked by itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any

from .chain import Chain
from .disclosure import Disclosure
from .findings import Finding, is_sound
from .links import Link

_OVERHEAD = 100  # Roughly what Python adds to each finding and envelope, and spends on a link.


@dataclass(slots=True)
class Candidate:
    """A capsule on its way into a log, or a line that should have been one."""

    where: str
    findings: list[Finding]
    capsule_id: str | None = None
    """As carried. It is the true id only if `ok`."""
    action_id: str | None = None
    link: Chain | None = None
    backfilled: bool = False
    listed: bool = False
    text: bytes = b""
    """Canonical JSON, without the local-only members."""
    envelopes: dict[bytes, bytes] = field(default_factory=dict)
    """Each valid envelope, with the key that signed it."""
    disclosures: Sequence[Disclosure] = ()
    bundled: bool = False
    """It came only in bundles, which say for themselves what they leave out."""
    links: tuple[Link, ...] = ()
    """The capsules that it names, if it is `ok`."""

    @property
    def ok(self) -> bool:
        return is_sound(self.findings)

    @property
    def weight(self) -> int:
        """About how many bytes and characters it holds, apart from its disclosures."""
        texts = self.text, self.where, self.capsule_id, self.action_id, *(self.link or ())
        details = [finding.detail for finding in self.findings]
        parts = filter(None, (*texts, *details, *self.envelopes))
        return sum(map(len, parts)) + _OVERHEAD * (
            len(details) + len(self.envelopes) + len(self.links)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """By position, which is several times quicker to copy or send between processes."""
        return Candidate, _FIELDS(self)

    def copy(self) -> "Candidate":
        """A copy whose findings and envelopes can be added to."""
        copied = Candidate(*_FIELDS(self))
        copied.findings, copied.envelopes = self.findings.copy(), self.envelopes.copy()
        return copied


_FIELDS = attrgetter(*(member.name for member in fields(Candidate)))
