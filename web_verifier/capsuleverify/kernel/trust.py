"""What a reader brings to a verification. Nothing here may come from the host.

`Trust` is what the reader chose: keys, witnesses and producers. `TrustState` is what they have seen
logs sign. Every checkpoint, from a host, a file, a witness or a service, goes through `observe`:

1. It must be signed by a trusted key, or by one that a chain of handovers joins to such a key.
2. It is compared with each checkpoint that is held of the same log.
3. If one is proved to extend the other, only the larger is kept. If nothing joins them, both are.
4. If both cannot be true, the proof is kept, and every later `observe` finds it again.

A state holds only what logs have signed, and all of it is authenticated afresh each time. So a
browser, a cache, a report and a mirror need only save it and load it.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from ..log.permalink import Address
from ..log.succession import (
    Succession,
    authenticate,
    is_succession_line,
    missed_revocation,
    past_its_term,
)
from ..ports import Verify
from ..problems import Contradiction, Malformed, Problem, Unproven
from ..scitt.keys import ServiceKey, parse_producer_keys
from ..tlog.checkpoint import Checkpoint
from ..tlog.history import Bridge, by_size, needs_bridge, root_at_smaller
from ..tlog.note import ED25519, Note, SignatureLine, VerifierKey
from ..tlog.policy import Party, Policy, key_policy, parse_policy

MAX_UNJOINED = 8
"""How many checkpoints of one log are kept while nothing joins them."""

Bridges = Mapping[tuple[int, bytes], Bridge | Problem]
"""What joins one checkpoint to others, by the size and root of each, or why nothing does."""


class Fork(Contradiction):
    """Two signed checkpoints of which neither extends the other, with the proof of that."""

    code = "fork"

    def __init__(
        self, one: Checkpoint, other: Checkpoint, bridge: Bridge | None, vkey: str, how: str = ""
    ) -> None:
        """There is no bridge if `how` says that the checkpoints alone show it."""
        self.checkpoints, self.bridge, self.vkey = by_size(one, other), bridge, vkey
        smaller, larger = self.checkpoints
        sizes = f"its checkpoints of size {smaller.size:,} and {larger.size:,} cannot both be true"
        super().__init__(f"the log signed two histories: {how or sizes}")

    @property
    def proof(self) -> tuple[object, ...]:
        """All that it rests on. Anyone can sign the same roots, so they alone do not name it."""
        bridge = (self.bridge.root, *self.bridge.proof) if self.bridge else ()
        return (*self.checkpoints, *bridge)


class Signed(NamedTuple):
    """A checkpoint, and the chain of keys that authenticated it."""

    checkpoint: Checkpoint
    succession: Succession

    def bare(self) -> Checkpoint:
        """With the log's own lines alone. A host could pad it until nothing more can be stored."""
        note, key = self.checkpoint.note, self.succession.key
        lines = [SignatureLine(key.name, key.id, note.signatures_by(key)[0])]
        if self.succession.notices:
            lines += filter(is_succession_line, note.lines)
        return self.checkpoint._replace(note=Note(note.text, tuple(lines)))

    def ignores(self, other: "Signed") -> str:
        """How this checkpoint goes against a revocation that the other one shows, if it does."""
        both = min(self.checkpoint.size, other.checkpoint.size)
        missed = missed_revocation(both, other.succession, self.succession)
        return past_its_term(other.succession.key_at(missed.position - 1), missed) if missed else ""

    def replaces(self, other: "Signed") -> bool:
        """Whether it says all that the other does, once the two are known to be of one history."""
        revocations = len(self.succession.revocations), len(other.succession.revocations)
        return self.checkpoint.size >= other.checkpoint.size and revocations[0] >= revocations[1]


class Observation(NamedTuple):
    """What became of one checkpoint, and of those that were held."""

    state: "TrustState"
    """What is now known of this log. Other logs' checkpoints and forks are not in it."""
    signed: Mapping[Checkpoint, Signed | Problem]
    """Who signed the new checkpoint and each held one, or why it is not this log's."""
    unjoined: Mapping[Checkpoint, Problem]
    """The held checkpoints of this log that the new one was not proved to agree with."""


@dataclass(frozen=True)
class TrustState:
    """The latest checkpoints that a reader has seen, and any forks that they have proved.

    A checkpoint carries its log's keys and revocations in its succession line.
    """

    checkpoints: tuple[Checkpoint, ...] = ()
    forks: tuple[Fork, ...] = ()
    replaced: frozenset[Checkpoint] = frozenset()
    """Held checkpoints that these have made needless. It is for `|`, and is never saved."""

    def __bool__(self) -> bool:
        return bool(self.checkpoints or self.forks)

    def __or__(self, later: "TrustState") -> "TrustState":
        """All that either knows. Nothing is forgotten that `later` has not proved needless."""
        kept = (one for one in self.checkpoints if one not in later.replaced)
        forks = {fork.proof: fork for fork in (*self.forks, *later.forks)}
        replaced = self.replaced | later.replaced.difference(self.checkpoints)
        return TrustState(
            tuple(dict.fromkeys((*kept, *later.checkpoints))), tuple(forks.values()), replaced
        )

    async def observe(
        self,
        new: Checkpoint | None,
        keys: Collection[VerifierKey],
        bridges: Bridges,
        verify: Verify,
    ) -> Observation:
        """Take in a checkpoint under the reader's keys. With none, see what is known already."""
        forked = (checkpoint for fork in self.forks for checkpoint in fork.checkpoints)
        signed = await _authenticate_all(
            [*filter(None, [new]), *self.checkpoints, *forked], keys, verify
        )
        ours = {one: by for one, by in signed.items() if isinstance(by, Signed)}
        chains = [set(by.succession.keys) for by in ours.values()]
        latest = ours.get(new) if new else None
        for checkpoint, by in list(ours.items()):
            if latest and not _same_log(latest, by, chains):  # A policy may list several.
                del ours[checkpoint]
                signed[checkpoint] = Unproven("it is of another log", "other_log")

        forks: list[Problem | None] = []
        for claimed in self.forks:
            one, other = map(ours.get, claimed.checkpoints)
            if one and other and _same_log(one, other, chains):
                forks.append(_conflict(one, other, claimed.bridge))

        held = [ours[one] for one in self.checkpoints if one in ours]
        kept = [one.checkpoint for one in held]
        unjoined: dict[Checkpoint, Problem] = {}
        if latest:
            for theirs in held:
                bridge = bridges.get((theirs.checkpoint.size, theirs.checkpoint.root))
                if conflict := _conflict(latest, theirs, bridge):
                    unjoined[theirs.checkpoint] = conflict
            kept = _worth_keeping(latest, held, unjoined)
        proved = [fork for fork in (*forks, *unjoined.values()) if isinstance(fork, Fork)]
        replaced = frozenset(one.checkpoint for one in held).difference(kept)
        return Observation(TrustState(tuple(kept), tuple(proved[:1]), replaced), signed, unjoined)


def _worth_keeping(
    latest: Signed, held: list[Signed], unjoined: Mapping[Checkpoint, Problem]
) -> list[Checkpoint]:
    """Those of one log's checkpoints that no other is proved to replace."""
    joined = [one for one in held if one.checkpoint not in unjoined]
    if any(one.replaces(latest) for one in joined) or len(unjoined) >= MAX_UNJOINED:
        return [one.checkpoint for one in held]
    kept = [one for one in held if one not in joined or not latest.replaces(one)]
    return [*(one.checkpoint for one in kept), latest.bare()]


async def _authenticate_all(
    checkpoints: Iterable[Checkpoint], trusted: Collection[VerifierKey], verify: Verify
) -> dict[Checkpoint, Signed | Problem]:
    """Each one's chain may lead to the key of another, so this goes on until no key is new."""
    keys, found = set(trusted), dict[Checkpoint, Signed | Problem]()
    pending = list(dict.fromkeys(checkpoints))
    while pending:
        known = frozenset(keys)
        for checkpoint in pending:
            try:
                succession = await authenticate(checkpoint, known, verify)
                found[checkpoint] = Signed(checkpoint, succession)
                keys.update(succession.keys)
            except Problem as problem:
                found[checkpoint] = problem
        pending = [one for one in pending if keys != known and isinstance(found[one], Problem)]
    return found


def _same_log(one: Signed, other: Signed, chains: Iterable[set[VerifierKey]]) -> bool:
    """Two checkpoints are of one log if a chain has a key of each, never for sharing a name."""
    ones, others = set(one.succession.keys), set(other.succession.keys)
    return any(chain & ones and chain & others for chain in chains)


def _conflict(one: Signed, other: Signed, bridge: Bridge | Problem | None) -> Problem | None:
    """None if the two are proved to be of one history. A `Fork` if they are proved not to be."""
    pair, vkey = (one.checkpoint, other.checkpoint), str(one.succession.key)
    if how := one.ignores(other) or other.ignores(one):
        return Fork(one.bare(), other.bare(), None, vkey, how)
    if not needs_bridge(*pair):
        bridge = None
    elif isinstance(bridge, Problem):
        return bridge
    try:
        root = root_at_smaller(*pair, bridge)
    except Problem as problem:
        return problem
    if root != by_size(*pair)[0].root:
        return Fork(one.bare(), other.bare(), bridge or Bridge(root, []), vkey)
    return None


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
    """The reader's keys and policy, and what they have seen."""

    policy: Policy | None = None
    """Without one, the checks run under the host's own key and are at best `incomplete`."""
    origin: Origin = "supplied"
    producers: frozenset[bytes] = frozenset()
    """If there are any, every capsule must be signed by one of them."""
    since: TrustState = field(default_factory=TrustState)
    """What the reader gave with the question. It must be this log's, and must be joined."""
    known: TrustState = field(default_factory=TrustState)
    """What is remembered for them, of any log. It is joined wherever there are tiles to do so."""
    services: tuple[ServiceKey, ...] = ()
    """The keys of other transparency services, whose receipts the reader wants checked."""
    accept_withheld: bool = False
    """A capsule that was taken down with a notice does not stand in the way of `verified`."""
    offered: Policy | None = None
    """What a link offered, if that is not the reader's own key. It is never trusted."""
    bare_keys: frozenset[bytes] = frozenset()
    """Log keys that come with no name, in place of a policy. A bundle's log has no vkey."""

    @property
    def given_by(self) -> str:
        """Where the policy came from, in words."""
        return _GIVEN_BY[self.origin]

    def accepts(self, signers: Iterable[bytes]) -> bool:
        """Whether the reader names no producer, or one that they name is among these signers."""
        return not self.producers or not self.producers.isdisjoint(signers)

    def naming(self, origin: str) -> "Trust":
        """With any bare keys as a policy, under the name that a piece of evidence gives its log."""
        with suppress(Malformed):
            if logs := [Party(VerifierKey(origin, ED25519, key)) for key in sorted(self.bare_keys)]:
                return replace(self, policy=Policy(logs))
        return self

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
        return replace(self, offered=linked)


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
