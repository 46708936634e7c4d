"""What a browser keeps between visits, and whose word it takes for a log's key.

{"saved": {"<log URL>": "<vkey or policy>"},
 "seen": {"<any name>": "<checkpoint>", "<any other>": <the evidence of a fork>},
 "producers": "<keys as the reader typed them>", "services": "<likewise>"}
"""

import json
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any, NamedTuple

from ..capsule.findings import block
from ..gather.files import fork_evidence, read_checkpoint, read_fork
from ..kernel.report import Report
from ..kernel.trust import Origin, Trust, TrustState, linked_policy, parse_bare_keys, parse_trust
from ..log.permalink import Address
from ..problems import Problem
from ..scitt.keys import ServiceKey, parse_producer_keys
from ..tlog.checkpoint import origin_of
from ..tlog.policy import Policy


class Chosen(NamedTuple):
    """Whose word was taken for the log's key, for the page to say and to offer to save."""

    source: Origin
    text: str
    place: str | None
    conflict: str = ""


def pasted_trust(text: str) -> Trust:
    """A vkey, a policy, or the bare key of a bundle's log."""
    bare = parse_bare_keys(text)
    return Trust(None if bare else parse_trust(text), "pasted", bare_keys=bare)


class Memory:
    """The stored value, read leniently: a site's other scripts can write to it."""

    def __init__(self, stored: Any) -> None:
        self.saved: dict[str, str] = {k: str(v) for k, v in block(stored, "saved").items()}
        self.state = TrustState()
        for part in block(stored, "seen").values():
            with suppress(Problem):
                is_fork = isinstance(part, dict)
                self.state |= (
                    TrustState(forks=(read_fork(part),))
                    if is_fork
                    else TrustState((read_checkpoint(part),))
                )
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
            known=self.state,
        )
        # Only a key with a name can be saved for a log.
        text = trust.policy and {"pasted": pasted, "link": address.trust}.get(trust.origin)
        return trust, Chosen(trust.origin, text or "", place)

    def remember(self, report: Report) -> None:
        """Keep what an answer has shown of its log."""
        self.state |= report.state

    @property
    def seen(self) -> dict[str, Any]:
        """The trust state, as it is stored. Each part has a name of its own, so tabs can merge."""
        parts = [*map(str, self.state.checkpoints), *map(fork_evidence, self.state.forks)]
        return {sha256(json.dumps(part).encode()).hexdigest()[:16]: part for part in parts}

    def forget(self, report: Report) -> list[str]:
        """The names in `seen` that the reader must clear to be rid of a report's fork."""
        kept = [*map(str, report.state.checkpoints), *map(fork_evidence, report.state.forks)]
        return [name for name, part in self.seen.items() if part in kept] if report.fork else []
