"""What a reader brings to a verification. Nothing here may come from the host."""

import re
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, replace
from typing import Literal

from ..log.permalink import Address
from ..problems import Malformed
from ..scitt.keys import ServiceKey, parse_producer_keys
from ..tlog.checkpoint import Checkpoint
from ..tlog.note import ED25519, VerifierKey
from ..tlog.policy import Party, Policy, key_policy, parse_policy

Origin = Literal["supplied", "pasted", "saved", "link", "host"]

_GIVEN_BY: dict[Origin, str] = {
    "supplied": "you supplied it",
    "pasted": "you pasted it",
    "saved": "you saved it in this browser",
    "link": "it came in your link",
    "host": "",
}


@dataclass(frozen=True)
class Trust:
    """The reader's keys and policy, and the checkpoints that they have seen."""

    policy: Policy | None = None
    """Without one, the checks run under the host's own key and are at best `incomplete`."""
    origin: Origin = "supplied"
    producers: frozenset[bytes] = frozenset()
    """If there are any, every capsule must be signed by one of them."""
    earlier: Callable[[VerifierKey], Checkpoint | None] = lambda _: None
    """The checkpoint that the reader already holds for a log key."""
    seen: Callable[[VerifierKey], Checkpoint | None] = lambda _: None
    """One that is held, perhaps with no tiles to compare it by. Its handovers still count."""
    services: tuple[ServiceKey, ...] = ()
    """The keys of other transparency services, whose receipts the reader wants checked."""
    accept_withheld: bool = False
    """A capsule that was taken down with a notice does not stand in the way of `verified`."""
    conflict: str = ""
    """A warning, if a link offered another key than the reader's own."""
    offered: Policy | None = None
    """What that link offered."""
    bare_keys: frozenset[bytes] = frozenset()
    """Log keys that come with no name, in place of a policy. A bundle's log has no vkey."""

    @property
    def given_by(self) -> str:
        """Where the policy came from, in words."""
        return _GIVEN_BY[self.origin]

    def naming(self, origin: str) -> "Trust":
        """With any bare keys as a policy, under the name that a piece of evidence gives its log."""
        logs = [Party(VerifierKey(origin, ED25519, key)) for key in sorted(self.bare_keys)]
        return replace(self, policy=Policy(logs)) if logs else self

    def require_named(self) -> None:
        """A live log is trusted by its vkey, which says which log the reader means."""
        if self.bare_keys:
            raise Malformed(
                "a key in hex, PEM or JWK form is for a bundle or for exported files; to check a "
                "log itself, give its vkey, which has the form name+id+base64"
            )

    def or_from_link(self, address: Address) -> "Trust":
        """The reader's own policy wins. A link's key counts only where there is none."""
        if self.bare_keys:  # They are for some other log than the link's.
            return self
        linked = linked_policy(address)
        if self.policy is None:
            return replace(self, policy=linked, origin="link" if linked else "host")
        if linked is None or linked.log_keys <= self.policy.log_keys:
            return self
        conflict = (
            f"The key in the link is NOT the key that you {self.origin} for this log. Yours was "
            "used, and has not been changed. Someone may be trying to pass another log off as this."
        )
        return replace(self, conflict=conflict, offered=linked)


def parse_bare_keys(text: str) -> frozenset[bytes]:
    """Ed25519 keys in hex, PEM or JWK form. Empty if the text is of none of these forms."""
    bare = re.match(r"\s*(\{|-----BEGIN|[0-9a-fA-F]+(\s|,|$))", text)
    return parse_producer_keys(text) if bare else frozenset()


def parse_trust(text: str) -> Policy:
    """A vkey, or a policy."""
    return parse_policy(text) if len(text.split()) > 1 else key_policy(text)


def linked_policy(address: Address) -> Policy | None:
    """The policy or key that a link carries."""
    return parse_trust(address.trust) if address.trust else None


def accepts(producers: Set[bytes], signers: Iterable[bytes]) -> bool:
    """Whether a capsule has the signature that a list of producers asks for.

    `signers` are those of all the capsule's entries: an accepted key may sign in a later one.
    """
    return not producers or not producers.isdisjoint(signers)
