"""Fetching from a log what one question needs.

Entries are parsed here only to learn what else to fetch. The kernel checks all of it afresh, so a
mistake here can lose evidence, but cannot make any.
"""

import asyncio
from collections.abc import Awaitable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from ..capsule.links import Link, answers, links_of, to_parent
from ..capsule.texts import FindTexts, no_texts
from ..concurrency import Memo, start
from ..kernel import capsule as kernel
from ..kernel import view as kernel_view
from ..kernel.evidence import Evidence, IndexProof, KeptReceipt, Proved, need
from ..kernel.links import MAX_MEMBERS, NOT_LISTED, joining
from ..kernel.lookup import Tail
from ..kernel.trust import Trust
from ..log.entry import MAX_ENTRIES, Heads, IndexRoot, Statement, parse_statement
from ..log.index import EMPTY_INDEX, EMPTY_SHARD, MAX_DEPTH, Line, before, is_closed, stale
from ..log.notice import (
    HANDOVER,
    MAX_AMENDMENTS,
    PRODUCERS,
    RECOVERY,
    WITHHELD,
    Notice,
    amendments_path,
    latest_amendment,
    parse_notice,
)
from ..log.permalink import SHORTEST_ID
from ..log.producers import Amendment
from ..log.records import parse_record
from ..log.succession import (
    MAX_KEY_NOTICES,
    carried_notices,
    claimed_keys,
    signers_among,
    successor_path,
)
from ..problems import Missing, Problem, Unproven
from ..scitt.receipt import parse_receipt
from ..text import is_digest
from ..tlog.checkpoint import Checkpoint
from ..tlog.cosignature import witnessed_path
from ..tlog.history import Bridge, build_bridge, by_size, needs_bridge
from ..tlog.merkle import leaf_hash
from ..tlog.note import VerifierKey
from ..tlog.policy import Party
from ..tlog.tiles import WIDTH
from ..tlog.tree import Tree
from .site import Site, fetch_checkpoint

T = TypeVar("T")

MAX_RELATED = 16
"""How many capsules outside its trail are read that a capsule cites, and how many that name it."""

_UNBOUNDED = 1 << 62


class _Nearby(NamedTuple):
    """An ancestor that was found in its child's bundle."""

    position: int
    links: Sequence[Link]


async def attempt(work: Awaitable[T]) -> T | Problem:
    """The result, or the problem that stood in its way."""
    try:
        return await work
    except Problem as problem:
        return problem


async def gather_capsule(
    site: Site,
    target: str | int,
    trust: Trust,
    held: Evidence | None = None,
    texts_of: FindTexts = no_texts,
) -> Evidence:
    """All that verifying a capsule needs. `target` is its id, the start of that, or an entry.

    `held` is the reader's own evidence of it, whose texts, values and cosignatures serve as well.
    """
    subject: str | Problem = (
        target if is_digest(target) else Unproven("it was not sought", "missing")
    )
    if isinstance(checkpoint := await attempt(site.checkpoint()), Problem):
        return Evidence(checkpoint, live=True, subject=subject)
    gatherer = Gatherer(site, checkpoint, held, texts_of)
    await asyncio.gather(gatherer.keys(trust), gatherer.notices(), gatherer.around(target, trust))
    await gatherer.vouchers(trust)
    return gatherer.evidence()


async def gather_head(site: Site, trust: Trust, *, notices: bool = True) -> Evidence:
    """What a question about a whole log needs before it reads the entries."""
    if isinstance(checkpoint := await attempt(site.checkpoint()), Problem):
        return Evidence(checkpoint, live=True)
    gatherer = Gatherer(site, checkpoint)
    await asyncio.gather(gatherer.keys(trust), *([gatherer.notices()] if notices else []))
    return gatherer.evidence()


async def gather_vouchers(site: Site, trust: Trust) -> Evidence:
    """What the reader's witnesses and services hold of the whole log."""
    gatherer = Gatherer(site, await site.checkpoint())
    await gatherer.vouchers(trust)
    return gatherer.evidence()


async def with_bridges(evidence: Evidence, site: Site, trust: Trust) -> Evidence:
    """A file's evidence, with what the log's tiles give to join it to the reader's checkpoints."""
    own, bridges = evidence.checkpoint, dict(evidence.bridges)
    if isinstance(own, Problem):
        return evidence
    for other in _held(trust, own):
        # The host's own checkpoint has no say: it may be of either history, or of none.
        smaller, larger = by_size(own, other)
        bridge = await attempt(build_bridge(Tree(site.fetch, *larger[1:3]), smaller.size))
        if isinstance(bridge, Problem):
            lacks = f"the log's tiles do not join the evidence to the size {other.size:,}: {bridge}"
            bridge = Unproven(lacks, "host_behind")
        bridges.setdefault((other.size, other.root), bridge)
    return replace(evidence, bridges=bridges)


def _held(trust: Trust, own: Checkpoint) -> Iterable[Checkpoint]:
    held = (*trust.known.checkpoints, *trust.since.checkpoints)
    return (one for one in held if one.origin == own.origin and needs_bridge(one, own))


class Gatherer:
    """Each method fetches one part of the evidence. None of them raises a `Problem`."""

    def __init__(
        self,
        site: Site,
        checkpoint: Checkpoint,
        held: Evidence | None = None,
        texts_of: FindTexts = no_texts,
    ) -> None:
        self._site, self._checkpoint, self._held = site, checkpoint, held
        self._texts_of = texts_of
        self._found: dict[str, Any] = {"cosigned": [], "kept": {}}
        self.entries: dict[int, Proved | Problem] = {}
        self._records: dict[int, bytes | Problem] = {}
        self._consistency: dict[int, list[bytes] | Problem] = {}
        self._lines: dict[str, Sequence[Line] | Problem] = {}
        self._bridges: dict[tuple[int, bytes], Bridge | Problem] = {}
        self._shown: dict[VerifierKey, Checkpoint | Problem] = {}
        self._links: dict[str, Sequence[Link]] = {}
        self._positions: dict[str, list[int]] = {}
        self._at_hand: dict[int, bytes] = {}  # Entries for which no bundle need be fetched.
        self._amendments: dict[bytes, bytes] = {}
        self._shards: dict[str, str | Problem] = {}
        self._children: dict[str, Sequence[bytes] | Problem] = {}
        self._tail = Memo(self._read_tail, 1)
        self.entry = Memo(self._read_entry, _UNBOUNDED)
        """An entry by its position, parsed if it is understood, once its proof is fetched too."""
        self._capsule = Memo(self._read_capsule, _UNBOUNDED)
        self.record = Memo(self._read_record, _UNBOUNDED)

    def evidence(self) -> Evidence:
        """All that has been fetched."""
        return Evidence(
            self._checkpoint,
            live=True,
            bridges=self._bridges,
            entries=self.entries,
            amendments=self._amendments,
            records=self._records,
            consistency=self._consistency,
            lines=self._lines,
            shown=self._shown,
            values=self._held.values if self._held else {},
            **self._found,
        )

    # The checkpoint

    async def keys(self, trust: Trust) -> None:
        """What leads from the reader's keys, and from their checkpoints, to this one."""
        site, checkpoint = self._site, self._checkpoint
        trusted = trust.policy.log_keys if trust.policy else set()
        signers = signers_among(checkpoint, trusted)
        if trust.policy is None or len(signers) > 1:
            settings = await attempt(site.settings())
            self._found["vkey"] = (
                settings if isinstance(settings, Problem) else settings.get("vkey")
            )
        if len(signers) > 1:
            await self.entry(checkpoint.size - 1)
        later = []
        with suppress(Problem):
            if not signers and trusted.isdisjoint(claimed_keys(checkpoint)):
                # A cached checkpoint may be older than the reader's key.
                named = sorted((key for key in trusted if key.origin == checkpoint.origin), key=str)
                paths = map(successor_path, named)
                later = [await attempt(fetch_checkpoint(site.fetch, path)) for path in paths]
        successors = self._found["successors"] = [c for c in later if isinstance(c, Checkpoint)]
        for other in (*_held(trust, checkpoint), *successors):
            await self.bridge_to(other)

    async def bridge_to(self, other: Checkpoint, witness: Party | None = None) -> None:
        """What joins another checkpoint to this one."""
        name = other.size, other.root
        if needs_bridge(self._checkpoint, other) and not isinstance(
            self._bridges.get(name), Bridge
        ):
            bridge = await attempt(self._site.bridge(other, witness))
            if not isinstance(self._bridges.get(name), Bridge):  # Another source may have won.
                self._bridges[name] = bridge

    # Notices

    async def _read_entry(self, position: int) -> Statement | Notice | None:
        if not 0 <= position < self._checkpoint.size:
            return None
        try:
            tree = await self._site.tree()
            data = self._at_hand.get(position) or await self._site.entry(position)
            self.entries[position] = Proved(data, await tree.inclusion_proof(position))
        except Problem as problem:
            self.entries[position] = problem
            return None
        with suppress(Problem):
            return parse_statement(data) or parse_notice(data)
        return None

    async def notices(self) -> None:
        """The last entry, and the notices of keys and producers that it leads to."""
        with suppress(Problem):
            for notice in carried_notices(self._checkpoint):
                self._at_hand[notice.position] = notice.data
                self.entry(notice.position)
        heads = await self.heads_before(self._checkpoint.size)
        await asyncio.gather(self.producers(heads), self._key_notices(heads))

    async def heads_before(self, end: int) -> Heads:
        """The entries before `end`, back to one that is understood, and the notices it names."""
        for position in reversed(range(max(0, end - kernel_view.MAX_STEPS_BACK), end)):
            if entry := await self.entry(position):
                return entry.heads_after
            if isinstance(self.entries[position], Problem):
                break
        return {}

    async def _key_notices(self, heads: Heads) -> None:
        for _ in range(MAX_KEY_NOTICES):
            notice = await self.entry(max(heads.get(RECOVERY, -1), heads.get(HANDOVER, -1)))
            if notice is None:
                return
            heads = notice.heads

    async def producers(self, heads: Heads) -> None:
        """The list in force for an entry that names these notices."""
        whole = self.entry(heads.get(PRODUCERS, -1))
        if (latest := latest_amendment(heads)) is not None:
            offered = await self._site.amendments(amendments_path(heads))
            await self._amendments_to(latest, offered)
        await whole

    async def _amendments_to(self, latest: int, offered: Mapping[int, bytes]) -> None:
        """Each comes from its bundle unless the file that offers them all has its very bytes."""
        with suppress(Problem):
            leaves = (await (await self._site.tree()).tile(0, latest // WIDTH))[0]
            if latest in offered and leaf_hash(offered[latest]) == leaves[latest % WIDTH]:
                self._at_hand[latest] = offered[latest]
        with suppress(Problem):
            notice = await self.entry(latest)
            for _ in range(MAX_AMENDMENTS):
                if not (isinstance(notice, Notice) and isinstance(notice.body, Amendment)):
                    return
                position, previous = latest_amendment(notice.heads), notice.body.previous
                if position is None or previous is None or previous in self._amendments:
                    return
                data = offered.get(position, b"")
                if leaf_hash(data) != previous:
                    data = await self._site.entry(position)
                self._amendments[previous], notice = data, parse_notice(data)

    # Capsules

    async def around(self, target: str | int, trust: Trust) -> None:
        """A capsule, its nearest ancestors, the members of its trail, and some related records."""
        subject = self._found["subject"] = await attempt(self._identify(target))
        if isinstance(subject, str):
            await self._capsule(subject)
            await asyncio.gather(
                self._ancestors(subject, trust), self._members(subject), self._related(subject)
            )
        if trust.producers:  # Only a proof shows that no accepted key has signed in another entry.
            await asyncio.gather(*map(self._prove_lookup, list(self._lines)))

    async def _identify(self, target: str | int) -> str:
        size = self._checkpoint.size
        if is_digest(target):
            return target
        if isinstance(target, str):
            return await self._whole_id(target)
        if target >= max(size, 10 ** (SHORTEST_ID - 1)):
            with suppress(Unproven):  # It is no entry, so it may be digits with which an id starts.
                return await self._whole_id(str(target))
        if not 0 <= target < size:
            raise Unproven(
                f"the checkpoint covers {size:,} entries, numbered from 0. If entry {target:,} is "
                "new, a cache may be behind, so try again in a few minutes",
                "no_such_entry",
            )
        self._site.records(target // WIDTH)
        if statement := await self.record(target):
            return statement.capsule_id
        data = need(self.entries[target], "the entry").data
        if not parse_statement(data) and (notice := parse_notice(data)):
            other = f"entry {target:,} is a {notice.kind} notice, and not a capsule"
            raise Unproven(other, "not_a_capsule")
        strange = f"entry {target:,} is not understood: it does not register a capsule"
        raise Unproven(strange, "not_a_capsule")

    async def _whole_id(self, digits: str) -> str:
        lines = await self._site.lookup(digits)
        ids = sorted({line.capsule_id for line in lines if not line.relation})
        if len(ids) > 1:
            several = f"several ids start with {digits}, so give more of it: {', '.join(ids[:5])}"
            raise Unproven(several, "ambiguous")
        if not ids:
            raise Unproven(NOT_LISTED, "not_listed")
        return ids[0]

    async def _read_tail(self, _: None) -> tuple[IndexRoot, Tail] | None:
        """The root that the last entry names, if any, and the entries that it does not cover."""
        last = self._checkpoint.size - 1
        entry = await self.entry(last)
        if not (entry and (named := entry.index_root) and 0 <= last - named.size <= last % WIDTH):
            return None
        bundle = await attempt((await self._site.tree()).bundle(last // WIDTH))
        if isinstance(bundle, Problem):
            self._found["index"] = bundle
            return None
        self._found["index"] = IndexProof(bundle, self._shards, self._children)
        return named, Tail(bundle[named.size % WIDTH :], named.size)

    async def _lookup(self, capsule_id: str) -> list[Line]:
        if self._checkpoint.size > WIDTH:  # The index will be needed, so it need not wait.
            start(self._site.lookup(capsule_id))
        if (found := await self._tail(None)) is None:
            return await self._site.lookup(capsule_id)
        named, tail = found
        covered = await self._site.index.lines(capsule_id, named.size) if named.size else []
        return [*covered, *tail.lines(capsule_id)]

    async def _prove_lookup(self, capsule_id: str) -> None:
        """The shards on the way to an id as they were under the named root, and their hashes."""
        if (found := await self._tail(None)) is None or found[0].root == EMPTY_INDEX.root:
            return
        size, index = found[0].size, self._site.index
        for prefix in (capsule_id[:depth] for depth in range(MAX_DEPTH + 1)):
            if prefix:
                if isinstance(shard := await attempt(index.shard(prefix)), Problem):
                    self._shards[prefix] = shard
                    return
                text = self._shards[prefix] = before(shard.text, size)
                if not is_closed(prefix, text.count("\n")):
                    return
            hashes = await attempt(index.hashes(prefix))
            children = hashes if isinstance(hashes, Problem) else hashes.at(size)
            self._children[prefix] = children or stale(prefix, closed=True)
            if (
                isinstance(children, tuple)
                and children[int(capsule_id[len(prefix)], 16)] == EMPTY_SHARD
            ):
                return

    async def _read_capsule(self, capsule_id: str) -> Sequence[Line]:
        """Look an id up, and read the entries that are listed as its own."""
        lines = self._lines[capsule_id] = await attempt(self._lookup(capsule_id))
        if isinstance(lines, Problem):
            return ()
        own = [line.entry for line in lines if not line.relation]
        if len(own) > MAX_ENTRIES:
            many = f"the index lists more than {MAX_ENTRIES} entries for one capsule"
            self._lines[capsule_id] = Unproven(many, "too_large")
            return ()
        for position in own:
            await self.record(position)
        return lines

    async def _read_record(self, position: int) -> Statement | None:
        """A capsule's entry with its record, and with all that the two are checked against."""
        site = self._site
        site.records(position // WIDTH)
        statement = await self.entry(position)
        entry = self.entries[position]
        if not (isinstance(statement, Statement) and isinstance(entry, Proved)):
            return None
        self._positions.setdefault(statement.capsule_id, []).append(position)
        if statement.links is not None:
            self._links.setdefault(statement.capsule_id, statement.links)
        line = self._records[position] = self._own_record(position, entry) or await attempt(
            site.record(position)
        )
        await self.producers(statement.heads)
        with suppress(Problem):
            record = parse_record(need(line, "the record"))
            if record.capsule is not None:
                self._links.setdefault(statement.capsule_id, links_of(record.capsule))
            elif WITHHELD in await self.heads_before(self._checkpoint.size):
                await self.entry(await site.takedown(statement.capsule_id) or -1)
            if statement.capsule_id not in self._links:  # An entry from before format 3.
                for text in self._texts_of([statement.capsule_id])[:1]:
                    self._links[statement.capsule_id] = links_of(text.capsule)
            size = parse_receipt(record.receipt, leaf_hash(entry.data)).inclusion.size
            if size <= self._checkpoint.size:
                self._consistency[size] = await attempt((await site.tree()).consistency_proof(size))
        return statement

    def _own_record(self, position: int, entry: Proved) -> bytes | None:
        """The reader's copy of a record, which may have a text that has since been taken down."""
        if self._held and isinstance(theirs := self._held.entries.get(position), Proved):
            record = self._held.records.get(position)
            if theirs.data == entry.data and isinstance(record, bytes):
                with suppress(Problem):
                    if parse_record(record).capsule is None:  # The log may show what it left out.
                        return None
                return record
        return None

    async def _ancestors(self, capsule_id: str, trust: Trust) -> None:
        """Within a bundle the walk waits for nothing, so its ancestors are all read at once."""
        reads: list[Awaitable[object]] = []
        nearby, in_trail = None, True
        for _ in range(kernel.NEAREST):
            links = nearby.links if nearby else self._links.get(capsule_id, ())
            if (parent := next((link for link in links if to_parent(link.kind)), None)) is None:
                break
            child = nearby.position if nearby else min(self._positions[capsule_id])
            capsule_id, in_trail = parent.target, in_trail and answers(parent.kind)
            if (nearby := await self._in_bundle(capsule_id, child)) is None:
                await self._capsule(capsule_id)
            elif in_trail or trust.producers or await self._may_repeat(capsule_id, nearby.position):
                reads.append(self._capsule(capsule_id))
            else:
                reads.append(self.record(nearby.position))
        await asyncio.gather(*reads)

    async def _in_bundle(self, capsule_id: str, child: int) -> _Nearby | None:
        """The capsule's last entry before its child's, if that is in the same bundle."""
        subject = capsule_id.encode()  # Its own entries spell it in hex. Links to it are raw.
        with suppress(Problem):
            bundle = await (await self._site.tree()).bundle(child // WIDTH)
            for position in reversed(range(child - child % WIDTH, child)):
                statement = subject in (data := bundle[position % WIDTH]) and parse_statement(data)
                if statement and statement.capsule_id == capsule_id:
                    if statement.links is not None:
                        return _Nearby(position, statement.links)
                    text = parse_record(await self._site.record(position)).capsule
                    return None if text is None else _Nearby(position, links_of(text))
        return None

    async def _may_repeat(self, capsule_id: str, position: int) -> bool:
        """Whether a look-up might list another entry of the capsule."""
        if (found := await self._tail(None)) is None or not found[0].size:
            return True  # The site has no list to ask, or its look-ups need no file.
        in_tail = {line.entry for line in found[1].lines(capsule_id) if not line.relation}
        repeats = await self._site.repeats()
        return not (in_tail <= {position} and repeats.rules_out(capsule_id, self._checkpoint.size))

    async def _members(self, subject: str) -> None:
        """Follow answering links both ways, a generation at a time."""
        seen, generation, wanted = {subject}, [subject], set[int]()
        while generation and len(seen) <= MAX_MEMBERS:
            proving = asyncio.gather(*map(self._prove_lookup, generation))
            found = await asyncio.gather(*map(self._capsule, generation))
            await proving
            lines = [line for one in found for line in one]
            wanted |= joining(lines)
            if len(wanted) > MAX_MEMBERS:
                return
            ids = await self._ids_at([line for line in lines if answers(line.relation)])
            if await self._tail(None) is None:  # Format 2 calls an old spelling of those `child`.
                children = [line for line in lines if line.relation == "child"][:MAX_RELATED]
                ids += (one for one in await self._ids_at(children) if seen & self._answered(one))
            ids += (target for one in generation for target in sorted(self._answered(one)))
            generation = [one for one in dict.fromkeys(ids) if one not in seen]
            seen.update(generation)

    def _answered(self, capsule_id: str) -> set[str]:
        return {target for target, kind in self._links.get(capsule_id, ()) if answers(kind)}

    async def _ids_at(self, lines: Sequence[Line]) -> list[str]:
        statements = await asyncio.gather(*(self.record(line.entry) for line in lines))
        return [statement.capsule_id for statement in statements if statement]

    async def _related(self, subject: str) -> None:
        lines = await self._capsule(subject)
        naming = [line for line in lines if line.relation and not answers(line.relation)]
        cited = [target for target, kind in self._links.get(subject, ()) if kind == "cites"]
        await asyncio.gather(
            self._ids_at(naming[:MAX_RELATED]), *map(self._capsule, cited[:MAX_RELATED])
        )

    # Vouchers

    async def vouchers(self, trust: Trust) -> None:
        """What the reader's witnesses have cosigned, and the receipts of their services."""
        witnesses = trust.policy.witnesses.values() if trust.policy else ()
        await asyncio.gather(
            *(self._hear(witness) for witness in witnesses if witness.url),
            *(self._read_kept(witness.key) for witness in witnesses),
        )
        if self._held and isinstance(own := self._held.checkpoint, Checkpoint):
            self._found["cosigned"] += [own, *self._held.cosigned]
        for other in self._found["cosigned"] if witnesses else ():
            await self.bridge_to(other)
        if trust.services:
            own_entries = self._positions.get(self._found.get("subject", ""), [])
            keys = {key.fingerprint for key in trust.services}
            self._found["receipts"] = await attempt(self.receipts(sorted(own_entries), keys))

    async def _read_kept(self, key: VerifierKey) -> None:
        if self._checkpoint.note.signatures_by(key):  # It covers every entry already.
            return
        kept = await attempt(fetch_checkpoint(self._site.fetch, witnessed_path(key)))
        if not isinstance(kept, Missing):
            self._found["kept"][key] = kept
        if isinstance(kept, Checkpoint):
            await self.bridge_to(kept)

    async def _hear(self, witness: Party) -> None:
        try:
            theirs = await fetch_checkpoint(await self._site.copy_at(witness))
        except Problem as problem:
            self._shown[witness.key] = problem
        else:
            self._shown[witness.key] = theirs
            await self.bridge_to(theirs, witness)

    async def receipts(
        self, entries: Sequence[int], keys: Container[str] | None = None
    ) -> list[KeptReceipt]:
        """What the site keeps for these entries, and each service's last checkpoint that has them.

        Without `keys`, those of every service. This one method raises a `Problem`.
        """
        # Few readers name a service, and a permalink's reader waits for every import.
        from ..log import registration

        fetch, found = self._site.fetch, []
        for key, size in (await fetch_services(self._site)).items():
            paths = [registration.kept_path(key, "entry", entry) for entry in entries]
            if size > min(entries, default=0):
                paths.append(registration.kept_path(key, "checkpoint", size))
            for path in paths if keys is None or key in keys else ():
                with suppress(Missing):
                    found.append(KeptReceipt(key, await fetch(path, registration.MAX_KEPT_BYTES)))
                    if wrapped := registration.claimed_checkpoint(found[-1].statement):
                        await self.bridge_to(wrapped)
        return found


async def fetch_services(site: Site) -> dict[str, int]:
    """The keys that have issued receipts, each with the size that it last registered."""
    from ..log.registration import MAX_KEPT_BYTES, SERVICES_PATH, parse_services

    with suppress(Missing):
        return parse_services(await site.fetch(SERVICES_PATH, MAX_KEPT_BYTES))
    return {}
