"""Whether two checkpoints are of one log and of one history, when its key may have changed."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ..log.notice import parse_notice
from ..log.statement import parse_statement
from ..log.succession import (
    Succession,
    appointment_in,
    authenticate,
    claimed_keys,
    missed_revocation,
    past_its_term,
    signers_among,
)
from ..ports import Verify
from ..problems import Contradiction, Problem
from ..tlog.checkpoint import Checkpoint
from ..tlog.history import Fork, by_size
from ..tlog.note import VerifierKey
from ..tlog.policy import Policy
from .report import Report
from .source import Source
from .trust import Trust

RETIRED = (
    "it rests on a key that you have seen hand over, and anyone may have that key by now; give "
    "the log's address too"
)


class Signed(NamedTuple):
    """A checkpoint, and the chain of keys that authenticated it."""

    checkpoint: Checkpoint
    succession: Succession

    def overruled_by(self, other: "Signed") -> Fork | None:
        """The proof that this checkpoint goes against a revocation that the other one shows."""
        pair = by_size(self.checkpoint, other.checkpoint)
        missed = missed_revocation(pair[0].size, other.succession, self.succession)
        if missed is None:
            return None
        key = other.succession.key_at(missed.position - 1)
        return Fork(*pair, None, past_its_term(key, missed))


async def signed_under(
    checkpoint: Checkpoint, trusted: Collection[VerifierKey], verify: Verify
) -> Signed:
    """Raises a `Problem` unless one of these keys leads to the checkpoint's signer."""
    return Signed(checkpoint, await authenticate(checkpoint, trusted, verify))


def check_handovers(one: Signed, other: Signed) -> None:
    """Two checkpoints whose chains share a key agree on every revocation that both cover."""
    if fork := one.overruled_by(other) or other.overruled_by(one):
        raise fork


async def check_seen(signed: Signed, trust: Trust, verify: Verify) -> None:
    """Raises a `Fork` if the checkpoint goes against a revocation that the reader has seen."""
    keys = signed.succession.keys
    for held in filter(None, dict.fromkeys(map(trust.seen, keys))):
        try:
            theirs = await signed_under(held, keys, verify)
        except Problem:
            continue
        check_handovers(signed, theirs)


def seen_to_retire(key: VerifierKey, trust: Trust) -> Checkpoint | None:
    """The reader's checkpoint, if it shows that this key has handed over.

    Whoever has that key now can sign any history that ends before the handover. So what it signed
    counts only once it is joined to this checkpoint.
    """
    with suppress(Problem):
        if (held := trust.seen(key)) and key in claimed_keys(held)[:-1]:
            return held
    return None


async def signed_as_trusted(
    source: Source, policy: Policy, trust: Trust, verify: Verify
) -> tuple[Signed, Checkpoint | None]:
    """The source's checkpoint, under the policy's keys.

    If it is older than the reader's key, as a cached one may be, a later checkpoint leads back to
    its key. That one is returned too, and it must be held to it.
    """
    checkpoint = await source.checkpoint()
    try:
        signed = await signed_under(checkpoint, policy.log_keys, verify)
    except Contradiction:
        for key in sorted(policy.log_keys, key=str):
            if key.origin == checkpoint.origin and not checkpoint.note.signatures_by(key):
                for later in (trust.earlier(key) or trust.seen(key), None):
                    with suppress(Problem):
                        later = later or await source.signed_by(key)
                        chain = await authenticate(later, [key], verify)
                        return await signed_under(checkpoint, chain.keys, verify), later
        raise
    signers = signers_among(checkpoint, policy.log_keys)
    if len(signers) > 1 and not signed.succession.notices:
        return Signed(checkpoint, Succession(await _log_key_among(signers, source))), None
    return signed, None


async def _log_key_among(signers: list[VerifierKey], source: Source) -> VerifierKey:
    """All are trusted and all have signed, so any choice is safe. The last entry names one."""
    size = (await source.checkpoint()).size
    with suppress(Problem):
        data = await source.bare_entry(size - 1) if size else b""
        if entry := parse_statement(data) or parse_notice(data):
            return max(signers, key=lambda key: key.public == entry.signature.key)
    with suppress(Problem):
        named = await source.own_vkey()
        return max(signers, key=lambda key: str(key) == named)
    return signers[0]


class KeyChange(NamedTuple):
    """A handover. Its time is the log's word."""

    entry: int
    time: int
    old: VerifierKey
    new: VerifierKey
    recovered: bool
    """The recovery key consented, and not the old key."""


@dataclass(frozen=True)
class KeyHistory:
    """What a format-2 log's notices say of its keys."""

    handovers: list[KeyChange]
    recovery_key: bytes | None


def key_history(succession: Succession) -> KeyHistory:
    """The chain, as a report tells it."""
    changes = []
    for notice, (old, new) in zip(succession.handovers, pairwise(succession.keys), strict=True):
        consent = appointment_in(notice).consent
        recovered = consent is not None and consent.key != old.public
        changes.append(KeyChange(notice.position, notice.time, old, new, recovered))
    return KeyHistory(changes, succession.recovery_key)


def joins(report: Report, offered: Policy | None) -> bool:
    """Whether the handovers that were verified lead to every key that a link offered."""
    history = report.learnt(KeyHistory)
    keys = {key for one in (history.handovers if history else ()) for key in (one.old, one.new)}
    return offered is not None and offered.log_keys <= keys
