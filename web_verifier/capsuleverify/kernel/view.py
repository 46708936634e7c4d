"""The start of every verification: a key, a checkpoint signed by it, and the notices under it.

The last entry under a checkpoint names the latest notice of each kind, and each notice names the
one before it. So a host can hide none.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from ..capsule.times import date_of
from ..log.entry import Heads, Statement, names_key, parse_statement
from ..log.notice import (
    AMENDMENT,
    HANDOVER,
    KINDS,
    MAX_AMENDMENTS,
    PRODUCERS,
    RECOVERY,
    Notice,
    latest_amendment,
    parse_notice,
    unknown_kind,
)
from ..log.producers import Amendment, Producers
from ..log.succession import (
    MAX_KEY_NOTICES,
    Succession,
    appointment_in,
    follow,
    past_its_term,
    signers_among,
)
from ..ports import Verify, holds
from ..problems import Contradiction, Malformed, Problem, Unproven
from ..text import b64, counted
from ..tlog import merkle
from ..tlog.checkpoint import Checkpoint, origin_of
from ..tlog.note import VerifierKey
from ..tlog.policy import key_policy
from .evidence import Evidence, Proved, need
from .question import Question
from .report import Checklist, Head
from .trust import Bridges, Fork, Observation, Signed, Trust, TrustState

MAX_STEPS_BACK = 256
"""How far a reader looks for the last entry that it understands."""

NO_KEY = (
    "the only key at hand is the one that came with the evidence, and a forger would name their "
    "own; get the log's key from its operator by another route, and supply it"
)
RETIRED = (
    "it rests on a key that you have seen hand over, and anyone may have that key by now; give "
    "the log's address too"
)
DAMAGED_FORK = "the evidence of a fork was kept, and is damaged, so this log may have forked"
CATCHING_UP = (
    "A deployment or a cache can take some minutes, so try again; if the host never catches up, "
    "ask the log's operator why"
)
"""A host that is behind looks just like one that was cut back, and is far more common."""

Entries = Mapping[int, Proved | Problem]


@dataclass(frozen=True)
class View:
    """A log as of one checkpoint whose signature has been verified."""

    checkpoint: Checkpoint
    succession: Succession
    joined: frozenset[Checkpoint] = frozenset()
    """The reader's checkpoints that are proved to be of the same history."""
    notices_read: bool = False
    """Until they are, `heads`, `producers` and `last` are those of a log with no notice."""
    why_unread: str = "the log's notices were not read"
    heads: Heads = field(default_factory=dict)
    """What the next entry must name."""
    producers: Producers = field(default_factory=Producers)
    """The latest list."""
    last: Statement | Notice | None = None
    """The last entry that is understood. Another kind of tiled log has none."""

    @property
    def key(self) -> VerifierKey:
        """The key that signed the checkpoint. The reader's may be an earlier one."""
        return self.succession.key


class Moment(NamedTuple):
    """An entry, and the log's word for when it was made."""

    entry: int
    time: int


class AsOf(NamedTuple):
    """The newest entry that the evidence shows. It says nothing of what came later."""

    as_of: Moment


class Stale(NamedTuple):
    """The reader has seen a larger checkpoint of the same history."""

    stale: bool = True


class KeyChange(NamedTuple):
    """A handover. Its time is the log's word."""

    entry: int
    time: int
    old: VerifierKey
    new: VerifierKey
    recovered: bool
    """The recovery key consented, and not the old key."""


class KeyHistory(NamedTuple):
    """What a log's notices say of its keys."""

    handovers: list[KeyChange]
    recovery_key: bytes | None


async def open_view(evidence: Evidence, question: Question, checks: Checklist) -> View | None:
    """None if there is no signed checkpoint to go on from. The checks then say why."""
    view = await check_checkpoint(evidence, question, checks)
    return view and await check_notices(view, evidence, question, checks)


# The checkpoint


async def check_checkpoint(
    evidence: Evidence, question: Question, checks: Checklist
) -> View | None:
    """A key of the reader's leads to its signer, and it agrees with all that they have seen."""
    trust = question.trust
    keys = choose_keys(trust, evidence.vkey, checks)
    if evidence.live:
        checks.answered("log")
    checkpoint = None
    if isinstance(evidence.checkpoint, Problem):
        checks.problem("checkpoint", evidence.checkpoint)
    elif not (keys or trust.policy):
        checks.problem("checkpoint", Unproven("no usable key came with it either", "no_key"))
    else:
        checkpoint = evidence.checkpoint

    held = trust.known | trust.since | TrustState(tuple(evidence.successors))
    convicts = evidence.live or trust.policy is not None
    seen = await observe(
        held, checkpoint, keys, evidence.bridges, question.verify, checks, convicts=convicts
    )
    if checkpoint is None:
        return None
    signed = seen.signed[checkpoint]
    if isinstance(signed, Problem):
        checks.problem("checkpoint", signed)
        _hint_at_earlier_key(evidence, checkpoint, keys, checks)
        return None

    succession = _settle_signer(signed, keys, evidence)
    checks.ran("checkpoint", f"it signed {counted(checkpoint.size, 'entry', 'entries')}")
    root = b64(checkpoint.root)
    checks.log = Head(checkpoint.origin, checkpoint.size, root, succession.key, checkpoint)
    return View(checkpoint, succession, _check_history(signed, seen, evidence, trust, checks))


def choose_keys(trust: Trust, own: str | Problem, checks: Checklist) -> set[VerifierKey]:
    """The reader's keys. If they have none, the checks run under the evidence's `own`."""
    if trust.policy:
        checks.ran("key", trust.given_by)
        return trust.policy.log_keys
    checks.problem("key", Unproven(NO_KEY, "no_key"))
    with suppress(Malformed):
        return key_policy(str(own)).log_keys
    return set()


async def observe(
    held: TrustState,
    checkpoint: Checkpoint | None,
    keys: Collection[VerifierKey],
    bridges: Bridges,
    verify: Verify,
    checks: Checklist,
    *,
    convicts: bool = True,
) -> Observation:
    """`TrustState.observe`, for a report. A fork fails it, whether it is new or was kept.

    Anyone can make a key with any name and fork that, so a key that only a file names `convicts`
    nobody.
    """
    seen = await held.observe(checkpoint, keys, bridges, verify)
    checks.state |= seen.state
    for fork in seen.state.forks:
        unsure = f"the key {fork.vkey} signed two histories, but is that the log's key?"
        name = "history" if fork in seen.unjoined.values() else "fork"
        checks.problem(name, fork if convicts else Unproven(unsure, "no_key"))
    claimed = (one for fork in held.forks for one in fork.checkpoints)
    if not seen.state.forks and any(signers_among(one, keys) for one in claimed):
        checks.problem("fork", Unproven(DAMAGED_FORK, "damaged_fork"))
    return seen


def _check_history(
    signed: Signed, seen: Observation, evidence: Evidence, trust: Trust, checks: Checklist
) -> frozenset[Checkpoint]:
    """Account for each held checkpoint. Returns those that the signed one is joined to."""
    joined: set[Checkpoint] = set()
    given = [*trust.since.checkpoints, *(fork.checkpoints[0] for fork in trust.since.forks)]
    for held in given:
        if isinstance(stranger := seen.signed[held], Problem):
            unusable = f"your earlier checkpoint cannot be used: {stranger}"
            checks.problem("history", Unproven(unusable, "other_log"))
    for held in (*trust.known.checkpoints, *evidence.successors, *trust.since.checkpoints):
        theirs, problem = seen.signed[held], seen.unjoined.get(held)
        if isinstance(theirs, Problem) or isinstance(problem, Fork):
            continue
        if problem is None:
            joined.add(held)
            checks.ran("history", f"it agrees with your checkpoint of size {held.size:,}")
        elif isinstance(problem, Unproven) and theirs.succession.end_of(signed.succession.key):
            # Whoever has that key now can sign any history that ends before its handover.
            checks.problem("history", Unproven(f"{RETIRED} ({problem})", "retired_key"))
        elif problem.code == "no_bridge" and held not in given:
            checks.warn(
                "You have seen another checkpoint of this log, and only the log's tiles can join "
                "the two. Give the log's address too, to rule out a second history."
            )
        else:
            checks.problem("history", problem)

    largest = max((held.size for held in joined), default=0)
    if evidence.live and largest > signed.checkpoint.size:
        checks.learn(Stale())
        checks.warn(
            f"This checkpoint is stale: it has {signed.checkpoint.size:,} entries, and you have "
            f"seen {largest:,}. The two are consistent, so a cache is probably behind."
        )
    return frozenset(joined)


def _settle_signer(signed: Signed, keys: set[VerifierKey], evidence: Evidence) -> Succession:
    """If several trusted keys have signed, any choice is safe. The last entry names the log's."""
    signers = signers_among(signed.checkpoint, keys)
    if len(signers) < 2 or signed.succession.notices:
        return signed.succession
    last = evidence.entries.get(signed.checkpoint.size - 1)
    data = last.data if isinstance(last, Proved) else b""
    return Succession(max(signers, key=lambda k: (names_key(data, k), str(k) == evidence.vkey)))


def _hint_at_earlier_key(
    evidence: Evidence, checkpoint: Checkpoint, keys: set[VerifierKey], checks: Checklist
) -> None:
    """Evidence from before a handover cannot be told from a stranger's without the log."""
    named = any(key.origin == checkpoint.origin for key in keys)
    if named and not evidence.live and not signers_among(checkpoint, keys):
        checks.warn(
            "If the log has changed its key since this evidence was made, give the log's address "
            "too, or the key that it had then."
        )


async def relate(view: View, other: Checkpoint, bridges: Bridges, verify: Verify) -> Signed:
    """Prove that a checkpoint which a third party shows is of the view's history.

    Junk must not discredit the log, so only what the log has signed can raise a contradiction.
    """
    ours, keys = Signed(view.checkpoint, view.succession), view.succession.keys
    seen = await TrustState((other,)).observe(view.checkpoint, keys, bridges, verify)
    theirs = seen.signed[other]
    if isinstance(theirs, Problem):
        raise Unproven(f"its checkpoint is not one of this log ({theirs})", "other_log")
    # What a thief signs with a key that has handed over is no fault of the log either.
    if (theft := theirs.ignores(ours)) and not ours.ignores(theirs):
        raise Unproven(f"its checkpoint is by a retired key ({theft})", "retired_key")
    if other in seen.unjoined:
        raise seen.unjoined[other]
    return theirs


def check_current(view: View, largest: int, checks: Checklist) -> bool:
    """For a question about a whole log: the host shows every entry that is known to exist."""
    shown, known = view.checkpoint.size, max([largest, *(held.size for held in view.joined)])
    if known > shown:
        behind = (
            f"the host is behind: the log has signed {known:,} entries, but the host shows "
            f"{shown:,}. {CATCHING_UP}"
        )
        checks.problem("current", Unproven(behind, "host_behind"))
    return known <= shown


# The notices


async def check_notices(
    view: View, evidence: Evidence, question: Question, checks: Checklist
) -> View:
    """The view with its notices, if they hold. A log that has none gets no line in the report."""
    if newest := _ends_early(view, evidence):
        say_as_of(newest, checks)
        return replace(view, notices_read=True)
    try:
        view = await read_notices(view, evidence, question.verify)
    except Problem as problem:
        checks.problem("notices", problem)
        view = replace(view, why_unread=str(problem))
    if view.last:
        checks.learn(AsOf(Moment(view.checkpoint.size - 1, view.last.time)))
    if view.heads:
        _tell_keys(view, question.trust, checks)
    return view


def _ends_early(view: View, evidence: Evidence) -> Moment | None:
    """The newest entry of a file that lacks the log's last, and has no sign of any notice."""
    last = view.checkpoint.size - 1
    if not evidence.may_end_early or last in evidence.entries or view.succession.notices:
        return None
    newest = None
    for position in sorted(evidence.entries):
        with suppress(Problem):
            if statement := parse_statement(proved(view, evidence.entries, position).data):
                if statement.heads or statement.links is not None:
                    return None
                newest = Moment(position, statement.time)
    return newest


def say_as_of(newest: Moment, checks: Checklist) -> None:
    """For evidence without the log's last entry, which alone leads to the notices."""
    checks.learn(AsOf(newest))
    when = f"entry {newest.entry:,}, of {date_of(newest.time)}"
    checks.ran("checkpoint", f"the evidence speaks only as of its newest entry: {when}", "as_of")
    checks.warn(
        f"This evidence speaks only as of {when}. It cannot show what the log said afterwards, "
        "such as that a signer's key was stolen. Give the log's address to check that too."
    )


def _tell_keys(view: View, trust: Trust, checks: Checklist) -> None:
    history = checks.learn(key_history(view.succession))
    if not history.handovers:
        checks.ran("notices")
        return
    date = date_of(history.handovers[-1].time)
    checks.ran("notices", f"the log's key changed on {date}")
    if trust.policy and view.key not in trust.policy.log_keys:
        checks.warn(
            f"The log's key changed on {date}. Yours is an earlier one, and the log's signed "
            f"handovers lead from it to the present key, {view.key}."
        )


def key_history(succession: Succession) -> KeyHistory:
    """The chain, as a report tells it."""
    changes = []
    for notice, (old, new) in zip(succession.handovers, pairwise(succession.keys), strict=True):
        consent = appointment_in(notice).consent
        recovered = consent is not None and consent.key != old.public
        changes.append(KeyChange(notice.position, notice.time, old, new, recovered))
    return KeyHistory(changes, succession.recovery_key)


async def read_notices(view: View, evidence: Evidence, verify: Verify) -> View:
    """Read the last entry, the log's keys and its producers. Raises a `Problem`."""
    last = last_understood(view, evidence.entries, view.checkpoint.size)
    heads = last.heads_after if last else {}
    if unknown := heads.keys() - set(KINDS):
        raise unknown_kind(min(unknown))
    view = replace(view, succession=await _read_keys(view, evidence.entries, heads, verify))
    producers = await producers_at(view, evidence, heads, verify)
    return replace(view, notices_read=True, heads=heads, producers=producers, last=last)


def last_understood(view: View, entries: Entries, end: int) -> Statement | Notice | None:
    """The last entry before `end` that is a capsule's or a notice."""
    ours = bool(view.succession.notices)
    for position in reversed(range(max(0, end - MAX_STEPS_BACK), end)):
        data = proved(view, entries, position).data
        if statement := parse_statement(data):
            return statement
        if parse_notice(data):
            return _placed(view, entries, position)
        ours = ours or names_key(data, view.key)
    # A later format's entries name the log key. Without one, this is another kind of log.
    if end > MAX_STEPS_BACK and ours:
        strange = f"the {MAX_STEPS_BACK} entries before entry {end:,} are not understood"
        raise Unproven(strange, "unsupported")
    return None


async def _read_keys(view: View, entries: Entries, heads: Heads, verify: Verify) -> Succession:
    """The key notices in the log, which must be those that authenticated its checkpoint."""
    chain: list[Notice] = []
    while (position := max(heads.get(RECOVERY, -1), heads.get(HANDOVER, -1))) >= 0:
        if len(chain) == MAX_KEY_NOTICES:
            raise Contradiction(f"the log has over {MAX_KEY_NOTICES} key notices", "bad_notice")
        chain.insert(0, _placed(view, entries, position))
        heads = chain[0].heads
    signed = view.succession
    logged = await follow(view.checkpoint.origin, chain, verify) if chain else signed
    if handover := logged.end_of(signed.key):
        raise Contradiction(past_its_term(signed.key, handover), "retired_key")
    if logged.key != signed.key or tuple(chain[: len(signed.notices)]) != signed.notices:
        other = "the key notices in the log are not those of its checkpoint"
        raise Contradiction(other, "bad_notice")
    if len(logged.revocations) > len(signed.revocations):
        # Kept or mirrored, such a checkpoint would no longer be proof of them.
        lost = "the checkpoint has lost its succession line; it was changed on the way"
        raise Unproven(lost, "no_succession_line")
    return logged


async def producers_at(view: View, evidence: Evidence, heads: Heads, verify: Verify) -> Producers:
    """The list in force for an entry that names these notices: a whole one, and its amendments."""
    listed = Producers()
    if PRODUCERS in heads:
        whole = await notice_at(view, evidence.entries, heads[PRODUCERS], PRODUCERS, verify)
        assert isinstance(whole.body, Producers)
        listed = whole.body
    if (position := latest_amendment(heads)) is not None:
        latest = await notice_at(view, evidence.entries, position, AMENDMENT, verify)
        for notice in reversed(amendments_to(latest, evidence)):
            assert isinstance(notice.body, Amendment)
            listed = notice.body.applied_to(listed)
    return listed


def amendments_to(latest: Notice, evidence: Evidence) -> list[Notice]:
    """An amendment and those before it, newest first. Each holds the leaf hash of the next."""
    chain = [latest]
    while (position := latest_amendment(chain[-1].heads)) is not None:
        if len(chain) == MAX_AMENDMENTS:
            many = f"the list of producers has more than {MAX_AMENDMENTS} amendments"
            raise Unproven(many, "too_large")
        previous = chain[-1].body.previous if isinstance(chain[-1].body, Amendment) else None
        data = previous and need(evidence.amendments.get(previous), f"entry {position:,}")
        earlier = parse_notice(data) if data and merkle.leaf_hash(data) == previous else None
        if earlier is None or (earlier.kind, earlier.position) != (AMENDMENT, position):
            broken = f"the amendment at entry {chain[-1].position:,} misnames the one before it"
            raise Contradiction(broken, "bad_notice")
        chain.append(earlier)
    return chain


async def notice_at(
    view: View, entries: Entries, position: int, kind: str, verify: Verify
) -> Notice:
    """The notice of this kind that the log has signed at this position."""
    notice = _placed(view, entries, position)
    await check_signed_notice(view, notice, verify)
    if notice.kind != kind:
        other = f"entry {position:,} is not the {kind} notice it is named as"
        raise Contradiction(other, "bad_notice")
    return notice


def _placed(view: View, entries: Entries, position: int) -> Notice:
    """A notice that is where it says it is. Its signature is not yet verified."""
    data, path = proved(view, entries, position)
    if (notice := parse_notice(data)) is None:
        other = f"entry {position:,} is named as a notice, but is not one"
        raise Contradiction(other, "bad_notice")
    check_place(notice, position, merkle.root_before(position, view.checkpoint.size, path))
    return notice


def check_place(notice: Notice, position: int, root: bytes) -> None:
    """The notice was made for this position, after the tree with this root."""
    if (notice.position, notice.root) != (position, root):
        raise Contradiction(
            f"the notice at entry {position:,} was made for another place or history, so it has "
            "been moved or replayed",
            "bad_notice",
        )


async def check_signed_notice(view: View, notice: Notice, verify: Verify) -> None:
    """The key whose term it is in has signed this notice, for this log."""
    key, where = view.succession.key_at(notice.position), f"at entry {notice.position:,}"
    if notice.signature.key != key.public or origin_of(notice.issuer) != key.origin:
        raise Contradiction(f"the notice {where} names another log or key", "other_key")
    if not all(await holds(verify, [notice.signature])):
        raise Contradiction(f"the notice {where} has a bad signature", "bad_signature")


def check_reached(view: View, heads: Heads, end: int) -> None:
    """These notices lie before `end`, and the last entry leads to them."""
    if not view.notices_read:
        return
    for kind, position in heads.items():
        if position >= end or position > view.heads.get(kind, -1):
            other = f"it and the last entry disagree about the {kind} notices"
            raise Contradiction(other, "misnamed_notices")


def proved(view: View, entries: Entries, position: int) -> Proved:
    """The entry at this position, once its path has led to the checkpoint's root."""
    _, size, root, _ = view.checkpoint
    if position >= size:
        raise Contradiction(f"entry {position:,} is named, but is past the log's end", "bad_proof")
    entry = need(entries.get(position), f"entry {position:,}")
    merkle.check_inclusion(position, size, merkle.leaf_hash(entry.data), entry.path, root)
    return entry
