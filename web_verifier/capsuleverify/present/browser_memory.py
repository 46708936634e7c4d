"""What a browser keeps between visits, and whose word it takes for a log's key.

{"saved": {"<log URL>": "<vkey or policy>"}, "seen": {"<vkey>": "<checkpoint>"},
 "producers": "<keys as the reader typed them>"}
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..capsule.findings import block
from ..capsule.keys import parse_producer_keys
from ..log.permalink import Address
from ..problems import Malformed
from ..tlog.checkpoint import Checkpoint, origin_of
from ..tlog.note import Note, SignatureLine, VerifierKey, parse_vkey
from ..tlog.policy import Policy, key_policy, parse_policy
from ..verify.evidence import read_checkpoint
from ..verify.report import Report
from ..verify.trust import Trust

KEY_CONFLICT = (
    "The key in this link is NOT the key that you saved for this log. Your saved key was used, and "
    "it has not been changed. Someone may be trying to pass another log off as this one."
)


def parse_trust(text: str) -> Policy:
    """A vkey, or a policy."""
    return parse_policy(text) if len(text.split()) > 1 else key_policy(text)


class Memory:
    def __init__(self, stored: Any) -> None:
        self.saved: dict[str, str] = {k: str(v) for k, v in block(stored, "saved").items()}
        self.seen: dict[str, Any] = dict(block(stored, "seen"))
        self.producers = str(stored.get("producers", "")) if isinstance(stored, dict) else ""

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

    def choose(self, address: Address, origin: str, pasted: str) -> tuple[Trust, dict[str, Any]]:
        """Pasted before saved, and saved before the link. `origin` is what the host claims."""
        in_link = address.policy or address.key
        linked = parse_trust(in_link) if in_link else None
        origins = {key.name for key in linked.log_keys} if linked else {origin}
        place, saved = self.saved_for(address.log, origins)
        policy: Policy | None
        if pasted.strip():
            policy, source, text, words = parse_trust(pasted), "pasted", pasted, "you pasted it"
        elif saved:
            policy, source, text, words = saved, "saved", "", "you saved it in this browser"
        elif in_link:
            policy, source, text, words = linked, "link", in_link, "it came in your link"
        else:
            policy, source, text, words = None, "host", "", ""

        conflict = (
            source == "saved" and linked and policy and not linked.log_keys <= policy.log_keys
        )
        producers = parse_producer_keys(self.producers) if self.producers.strip() else frozenset()
        about = {
            "source": source,
            "text": text,
            "place": place,
            "conflict": conflict and KEY_CONFLICT,
        }
        return Trust(policy, words, producers, self.earlier), about

    def earlier(self, key: VerifierKey) -> Checkpoint | None:
        with suppress(KeyError, Malformed):
            return read_checkpoint(self.seen[str(key)])
        return None

    def remember(self, report: Report) -> None:
        """Keep a signed checkpoint if it is the first, or is proved to extend the one held."""
        log, history = report.facts.get("log"), report.checks.get("history")
        extends = history is None or (history.status == "passed" and "stale" not in report.facts)
        if log and extends and "fork" not in report.facts:
            # A host could pad the note with other lines until nothing more can be stored.
            note, key = read_checkpoint(log["checkpoint"]).note, parse_vkey(log["vkey"])
            own = SignatureLine(key.name, key.id, note.signatures_by(key)[0])
            self.seen[log["vkey"]] = str(Note(note.text, (own,)))
