"""What a browser keeps between visits, and whose word it takes for a log's key.

{"saved": {"<log URL>": "<vkey or policy>"},
 "seen": {"<any name>": "<checkpoint>", "<any other>": <the evidence of a fork>},
 "required": {"<log URL>": {"producers": "<keys as the reader typed them>", "services": "<same>"}},
 "producers": "<for what is of no log of ours>", "services": "<likewise>"}

A key belongs to its log: what was pasted or saved for one is never asked of another.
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
from ..problems import Malformed, Problem
from ..scitt.keys import ServiceKey, parse_producer_keys
from ..tlog.checkpoint import origin_of
from ..tlog.policy import Policy


class Chosen(NamedTuple):
    """Whose word was taken for the log's key, for the page to say and to offer to save."""

    source: Origin
    text: str
    place: str | None
    """Where a key is saved for this log, if one is."""
    scope: str
    """Where its producers and services are kept. Empty for what is of no log of ours."""
    producers: str
    services: str


class Pasted(NamedTuple):
    """A key that the reader gave on this visit."""

    text: str = ""
    left_over: bool = False
    """It was given for something else than what is being checked now."""

    def trust_for(self, names: set[str]) -> Trust | None:
        """One that is left over counts only if it bears one of the log's names."""
        if not self.text.strip():
            return None
        trust = pasted_trust(self.text)
        own = {key.name for key in trust.policy.log_keys} if trust.policy else set()
        return None if self.left_over and own.isdisjoint(names) else trust


def service_keys(text: str) -> tuple[ServiceKey, ...]:
    """The keys of other transparency services, as a reader typed them."""
    if not text.strip():
        return ()
    from ..scitt.service_keys import parse_service_keys

    return tuple(parse_service_keys(text.encode(errors="replace")))


def pasted_trust(text: str) -> Trust:
    """A vkey, a policy, the bare key of a bundle's log, or a key that only a service can have."""
    try:
        bare = parse_bare_keys(text)
    except Malformed:
        return Trust(None, "pasted", services=service_keys(text))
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
        self._stored = stored if isinstance(stored, dict) else {}

    @property
    def places(self) -> set[str]:
        """The addresses and names of the logs for which the reader has saved anything."""
        return {*self.saved, *block(self._stored, "required")}

    def required_of(self, url: str | None, origin: str) -> tuple[str, str, str]:
        """The place of a log, and the producers and services that the reader asks of it."""
        required = block(self._stored, "required")
        named = (place for place in required if origin_of(place) == origin)
        scope = url if url in required else next(named, url or origin)
        lists = block(required, scope) if scope else self._stored
        # A list of producers that was saved for no log holds for each that has none of its own.
        producers = lists.get("producers", self._stored.get("producers", ""))
        return scope or "", str(producers), str(lists.get("services", ""))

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

    def choose(self, address: Address, origin: str, pasted: Pasted) -> tuple[Trust, Chosen]:
        """Pasted before saved, and saved before the link. `origin` is what the host claims."""
        linked = linked_policy(address)
        origins = {key.name for key in linked.log_keys} if linked else {origin}
        place, saved = self.saved_for(address.log, origins)
        given = pasted.trust_for({*origins, origin, origin_of(address.log or "")})
        own = given if given and not given.services else Trust(saved, "saved")
        scope, producers, services = self.required_of(address.log, origin)
        trust = replace(
            own.or_from_link(address),
            producers=parse_producer_keys(producers) if producers.strip() else frozenset(),
            services=(*(given.services if given else ()), *service_keys(services)),
            known=self.state,
        )
        # Only a key with a name can be saved for a log.
        text = trust.policy and {"pasted": pasted.text, "link": address.trust}.get(trust.origin)
        return trust, Chosen(trust.origin, text or "", place, scope, producers, services)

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
