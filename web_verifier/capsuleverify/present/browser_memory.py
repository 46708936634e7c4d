"""What a browser keeps between visits, and whose word it takes for a log's key.

{"saved": {"<log URL>": "<vkey or policy>"}, "seen": {"<vkey>": "<checkpoint>"},
 "producers": "<keys as the reader typed them>", "services": "<likewise>"}
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from ..capsule.findings import block
from ..log.permalink import Address
from ..log.succession import claimed_keys, is_succession_line
from ..problems import Problem
from ..scitt.keys import ServiceKey, parse_producer_keys
from ..tlog.checkpoint import Checkpoint, origin_of
from ..tlog.note import Note, SignatureLine, VerifierKey
from ..tlog.policy import Policy
from ..verify.evidence import read_checkpoint
from ..verify.report import Report
from ..verify.trust import Origin, Trust, linked_policy, parse_bare_keys, parse_trust


class Chosen(NamedTuple):
    """Whose word was taken for the log's key, for the page to say and to offer to save."""

    source: Origin
    text: str
    place: str | None
    conflict: str


def pasted_trust(text: str) -> Trust:
    """A vkey, a policy, or the bare key of a bundle's log."""
    bare = parse_bare_keys(text)
    return Trust(None if bare else parse_trust(text), "pasted", bare_keys=bare)


class Memory:
    """The stored value, read leniently: a site's other scripts can write to it."""

    def __init__(self, stored: Any) -> None:
        self.saved: dict[str, str] = {k: str(v) for k, v in block(stored, "saved").items()}
        self.seen: dict[str, Any] = dict(block(stored, "seen"))
        self.producers = str(stored.get("producers", "")) if isinstance(stored, dict) else ""
        self.services = str(stored.get("services", "")) if isinstance(stored, dict) else ""

    @property
    def producer_keys(self) -> frozenset[bytes]:
        """The producers that the reader accepts."""
        return parse_producer_keys(self.producers) if self.producers.strip() else frozenset()

    @property
    def service_keys(self) -> tuple[ServiceKey, ...]:
        """The other transparency services that the reader trusts."""
        if not self.services.strip():
            return ()
        from ..scitt.service_keys import parse_service_keys

        return tuple(parse_service_keys(self.services.encode(errors="replace")))

    def saved_for(self, url: str | None, origins: set[str]) -> tuple[str | None, Policy | None]:
        """Trust saved at this address, or else at the address that a log's name stands for.

        Anyone can give a key any name, so what was saved for one log never speaks for another.
        """
        if url in self.saved:
            return url, parse_trust(self.saved[url])
        for place, text in self.saved.items():
            if (name := origin_of(place)) in origins:
                policy = parse_trust(text)
                return place, replace(policy, logs=[g for g in policy.logs if g.key.name == name])
        return None, None

    def choose(self, address: Address, origin: str, pasted: str) -> tuple[Trust, Chosen]:
        """Pasted before saved, and saved before the link. `origin` is what the host claims."""
        linked = linked_policy(address)
        origins = {key.name for key in linked.log_keys} if linked else {origin}
        place, saved = self.saved_for(address.log, origins)
        own = pasted_trust(pasted) if pasted.strip() else Trust(saved, "saved")
        trust = replace(
            own.or_from_link(address),
            producers=self.producer_keys,
            services=self.service_keys,
            earlier=self.earlier,
            seen=self.earlier,
        )
        # Only a key with a name can be saved for a log.
        text = trust.policy and {"pasted": pasted, "link": address.trust}.get(trust.origin)
        return trust, Chosen(trust.origin, text or "", place, trust.conflict)

    def _held(self, key: VerifierKey) -> dict[str, Checkpoint]:
        """What was seen of the log that has or had this key. A name alone joins no two logs."""
        held = {}
        for vkey, text in self.seen.items():
            with suppress(Problem):
                if vkey.partition("+")[0] == key.name:
                    checkpoint = read_checkpoint(text)
                    if vkey == str(key) or key in claimed_keys(checkpoint):
                        held[vkey] = checkpoint
        return held

    def earlier(self, key: VerifierKey) -> Checkpoint | None:
        """The largest checkpoint that was seen of the log that has or had this key."""
        return max(self._held(key).values(), key=lambda held: held.size, default=None)

    def remember(self, report: Report) -> None:
        """Keep a signed checkpoint if it is the first, or is proved to extend the one held."""
        if head := report.worth_keeping:
            # A host could pad the note with other lines until nothing more can be stored.
            note, key = head.checkpoint.note, head.vkey
            lines = [SignatureLine(key.name, key.id, note.signatures_by(key)[0])]
            if key in (chain := claimed_keys(head.checkpoint)):
                lines += filter(is_succession_line, note.lines)
                for earlier in chain:
                    self.seen.pop(str(earlier), None)
            self.seen[str(key)] = str(Note(note.text, tuple(lines)))
