"""The notices under one checkpoint. Its last entry leads to them all, so a host can hide none."""

from collections.abc import AsyncIterator, Iterable, Sequence
from typing import NamedTuple

from ..concurrency import Memo
from ..log.entry import Entry
from ..log.notice import (
    HANDOVER,
    KINDS,
    PRODUCERS,
    RECOVERY,
    WITHHELD,
    Notice,
    Takedown,
    parse_notice,
    unknown_kind,
)
from ..log.producers import Producers
from ..log.signed_entry import Heads
from ..log.statement import parse_statement
from ..log.succession import MAX_KEY_NOTICES, Succession, authenticate, follow, past_its_term
from ..ports import Signature, Verify, holds
from ..problems import Contradiction, Malformed, Problem, Unproven
from ..scitt import cose
from ..tlog import merkle
from ..tlog.checkpoint import Checkpoint, origin_of
from ..tlog.note import VerifierKey
from .source import Source

MAX_STEPS_BACK = 256
MAX_TAKEDOWNS = 100_000
_CHECKED = Signature(b"", b"", b"")
_KEPT_BYTES = 4 * 1024 * 1024


class Proved(NamedTuple):
    """An entry with its inclusion proof."""

    position: int
    data: bytes
    path: list[bytes]


class Notices:
    """Call `open` first. Until it has succeeded, this is a log with no notice."""

    def __init__(
        self, source: Source, checkpoint: Checkpoint, signed: Succession, verify: Verify
    ) -> None:
        """`signed` is what authenticated the checkpoint."""
        self._source, self.checkpoint, self._verify = source, checkpoint, verify
        self.succession = signed
        self.heads: Heads = {}
        """What the next entry must name."""
        self.producers = Producers()
        """The latest list."""
        self.opened = False
        self.foreign = False
        """No entry near the end is a capsule's or a notice, as in another kind of tiled log."""
        self._carried = {notice.position: notice.data for notice in signed.notices}
        self._tail = checkpoint.size
        self._proved = Memo(self._prove, _KEPT_BYTES, lambda proved: len(proved.data) + 2048)
        self._notice = Memo(self._check, _KEPT_BYTES, lambda notice: 8 * len(notice.data))
        self._takedowns = Memo(self._all_takedowns, 1)

    async def open(self) -> None:
        """Read the last entry, the log's keys and its producers. Raises a `Problem`."""
        if self._source.predates_notices:
            self.opened = True
            return
        for position in self._carried:
            self._proved(position)
        tail, heads = await self._last_understood(self.checkpoint.size)
        self._tail, self.foreign = tail or 0, tail is None
        if unknown := heads.keys() - set(KINDS):
            raise unknown_kind(min(unknown))
        if PRODUCERS in heads:
            self._proved(heads[PRODUCERS])
        await self._read_keys(heads)
        self.heads, self.producers = heads, await self.producers_at(heads)
        self.opened = True

    async def heads_at(self, position: int) -> Heads:
        """What the entry at this position must name, going by the entry before it."""
        return (await self._last_understood(position))[1]

    async def _last_understood(self, end: int) -> tuple[int | None, Heads]:
        ours = bool(self.succession.notices)
        for position in reversed(range(max(0, end - MAX_STEPS_BACK), end)):
            data = (await self._proved(position)).data
            if statement := parse_statement(data):
                return position, statement.heads
            if parse_notice(data):
                return position, (await self._placed(position)).heads_after
            ours = ours or _names_key(data, self.succession.key)
        # A later format's entries name the log key. Without one, this is another kind of log.
        if end > MAX_STEPS_BACK and ours:
            raise Unproven(f"the {MAX_STEPS_BACK} entries before entry {end:,} are not understood")
        return None, {}

    async def _read_keys(self, heads: Heads) -> None:
        chain: list[Notice] = []
        while (position := max(heads.get(RECOVERY, -1), heads.get(HANDOVER, -1))) >= 0:
            if len(chain) == MAX_KEY_NOTICES:
                raise Contradiction(f"the log has more than {MAX_KEY_NOTICES} key notices")
            chain.insert(0, await self._placed(position))
            heads = chain[0].heads
        signed = logged = self.succession
        if chain:
            logged = await follow(self.checkpoint.origin, chain, self._verify)
        if handover := logged.end_of(signed.key):
            raise Contradiction(past_its_term(signed.key, handover))
        if logged.key != signed.key or tuple(chain[: len(signed.notices)]) != signed.notices:
            raise Contradiction("the key notices in the log are not those of its checkpoint")
        self.succession = logged
        if len(logged.revocations) > len(signed.revocations):
            # Kept or mirrored, such a checkpoint would no longer be proof of them.
            raise Unproven("the checkpoint has lost its succession line; it was changed on the way")

    async def _prove(self, position: int) -> Proved:
        size, root = self.checkpoint.size, self.checkpoint.root
        if position >= size:
            raise Contradiction(f"an entry names a notice at {position:,}, past the log's end")
        data = self._carried.get(position) or await self._source.bare_entry(position)
        path = await self._source.inclusion_proof(position)
        merkle.check_inclusion(position, size, merkle.leaf_hash(data), path, root)
        return Proved(position, data, path)

    async def _placed(self, position: int) -> Notice:
        """A notice that is where it says it is. Its signature is not yet verified."""
        _, data, path = await self._proved(position)
        notice = parse_notice(data)
        if notice is None:
            raise Contradiction(f"entry {position:,} is named as a notice, but is not one")
        check_place(notice, position, merkle.root_before(position, self.checkpoint.size, path))
        return notice

    async def _check(self, position: int) -> Notice:
        notice = await self._placed(position)
        await self.check_signed(notice)
        return notice

    async def check_signed(self, notice: Notice) -> None:
        """The key whose term it is in has signed this notice, for this log."""
        key = self.succession.key_at(notice.position)
        if notice.signature.key != key.public or origin_of(notice.issuer) != key.origin:
            raise Contradiction(f"the notice at entry {notice.position:,} names another log or key")
        if not all(await holds(self._verify, [notice.signature])):
            raise Contradiction(f"the notice at entry {notice.position:,} has a bad signature")

    async def _latest(self, kind: str, heads: Heads) -> Notice | None:
        if kind not in heads:
            return None
        notice = await self._notice(heads[kind])
        if notice.kind != kind:
            raise Contradiction(
                f"entry {notice.position:,} is not the {kind} notice it is named as"
            )
        return notice

    async def all_of(self, kind: str) -> AsyncIterator[Notice]:
        """Every notice of a kind, newest first."""
        heads = self.heads
        while notice := await self._latest(kind, heads):
            yield notice
            heads = notice.heads

    async def producers_at(self, heads: Heads) -> Producers:
        """The list in force for an entry that names these notices."""
        notice = await self._latest(PRODUCERS, heads)
        return notice.body if notice and isinstance(notice.body, Producers) else Producers()

    def check_reached(self, heads: Heads, end: int) -> None:
        """These notices lie before `end`, and the last entry leads to them."""
        for kind, position in heads.items() if self.opened else ():
            if position >= end or position > self.heads.get(kind, -1):
                raise Contradiction(f"it and the last entry disagree about the {kind} notices")

    async def check_none_dropped(self, size: int) -> None:
        """For a reader who goes on from `size`: if the log now has no notices, it had none then.

        A scan finds an entry that misnames notices only in a log whose last entry names some.
        """
        if not self.heads and 0 < size < self.checkpoint.size and await self.heads_at(size):
            raise Contradiction(f"the last entry hides the notices before entry {size:,}")

    async def judge(self, entries: Iterable[Entry]) -> None:
        """Hold entries, whose signers are known, to the producers in force when each was logged."""
        for entry in entries if self.opened else ():
            if entry.line is None or not (entry.statement.heads or self.heads):
                continue
            try:
                await self._judge(entry)
            except Problem as problem:
                entry.problems.append(("notices", problem))

    async def _judge(self, entry: Entry) -> None:
        heads, signers = entry.statement.heads, entry.signers
        self.check_reached(heads, entry.position)
        then = await self.producers_at(heads)
        entry.producers = then.among(signers)
        if finding := then.objection(signers, entry.outline, lambda: entry.capsule or {}):
            broken = f"the log's own rules did not admit the capsule: {finding.detail}"
            entry.problems.append(("registered", Contradiction(broken)))

    async def takedowns(self) -> dict[str, Notice]:
        """The first notice, without its bytes, of each capsule that was taken down."""
        return await self._takedowns(None)

    async def _all_takedowns(self, _: None) -> dict[str, Notice]:
        found: dict[str, Notice] = {}
        count = 0
        async for notice in self.all_of(WITHHELD):
            if (count := count + 1) > MAX_TAKEDOWNS:
                raise Unproven(f"the log has more than {MAX_TAKEDOWNS:,} takedowns")
            if isinstance(notice.body, Takedown):
                # Its bytes have been checked, and would take three times the room of its reason.
                bare = notice._replace(data=b"", heads={}, signature=_CHECKED)
                found[notice.body.capsule_id] = bare
        return found

    async def takedown_of(self, capsule_id: str) -> Notice | None:
        """The notice that the source points to, if that is one for this capsule."""
        position = await self._source.takedown(capsule_id) if WITHHELD in self.heads else None
        if position is None or position > self.heads[WITHHELD]:
            return None
        notice = parse_notice((await self._proved(position)).data)
        if notice and isinstance(notice.body, Takedown) and notice.body.capsule_id == capsule_id:
            return await self._notice(position)
        return None

    async def evidence(self, entries: Sequence[Entry]) -> list[Proved]:
        """All that `open` and the judging of these entries read. Nothing, for a format-1 log."""
        if not (self.opened and self.heads):
            return []
        judged = (e for e in entries if e.line and all(c != "notices" for c, _ in e.problems))
        named = [self.heads, *(entry.statement.heads for entry in judged)]
        positions = {
            *range(self._tail, self.checkpoint.size),
            *(notice.position for notice in self.succession.notices),
            *(heads[PRODUCERS] for heads in named if PRODUCERS in heads),
            *(entry.takedown.position for entry in entries if entry.takedown),
        }
        return [await self._proved(position) for position in sorted(positions)]


async def open_notices(site: Source, key: VerifierKey, verify: Verify) -> Notices:
    """The notices of a log that has or had this key. Raises a `Problem`."""
    checkpoint = await site.checkpoint()
    notices = Notices(site, checkpoint, await authenticate(checkpoint, [key], verify), verify)
    await notices.open()
    return notices


def _names_key(entry: bytes, key: VerifierKey) -> bool:
    try:
        return cose.parse(entry).protected.get(cose.KEY_ID) == key.public
    except Malformed:
        return False


def check_place(notice: Notice, position: int, root: bytes) -> None:
    """The notice was made for this position, after the tree with this root."""
    if (notice.position, notice.root) != (position, root):
        raise Contradiction(
            f"the notice at entry {position:,} was made for another place or history, so it has "
            "been moved or replayed"
        )
