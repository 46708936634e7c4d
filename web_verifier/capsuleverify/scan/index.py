"""Recomputing every root of the index that a log has named, and checking the files that it serves.

A permalink's "nothing later" rests on those roots. A false one is the log's own signed lie.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from itertools import chain
from typing import Any, NamedTuple

from ..capsule.links import Link
from ..concurrency import ahead, batched
from ..gather.files import FalseRoot, false_root_evidence, write_evidence
from ..gather.live import Gatherer, attempt
from ..gather.site import Index, Site
from ..kernel.entry import Entry
from ..kernel.evidence import Evidence, Proved
from ..kernel.lookup import check_placed
from ..kernel.question import Question
from ..kernel.report import Checklist, Report
from ..kernel.trust import TrustState
from ..kernel.view import View, check_checkpoint, proved
from ..log.entry import IndexRoot, Statement, parse_statement
from ..log.index import (
    EMPTY_INDEX,
    OLD_LINKS_PATH,
    EntryLines,
    IndexTree,
    OldLinks,
    ShardState,
    before,
    lines_of,
    parse_line,
    shard_path,
    stale,
)
from ..log.notice import Notice, parse_notice
from ..problems import Contradiction, Problem, Unproven
from ..strictjson import JsonObject
from ..tlog import merkle
from ..tlog.checkpoint import Checkpoint
from ..tlog.tiles import WIDTH, bundles_between
from ..tlog.tree import Tree
from .judging import Judged, Scan
from .reading import BundleReader, CheckedEntries

MAX_EARLIER_BYTES = 8 * 1024 * 1024
"""Evidence of a false root holds the entries before it if they take no more than this."""
_FILES_IN_A_JOB = 128


class Roots:
    """Recomputes roots from entries, which it is fed in log order. Its methods raise `Problem`."""

    def __init__(self, tree: IndexTree, start: IndexRoot = EMPTY_INDEX) -> None:
        """`tree` goes on from the root `start`, and is to be fed the entries from there on."""
        self.tree, self.named = tree, start
        self.unlinked = start.unlinked
        self.old_end = 0
        """After the last capsule's entry that names no links."""
        self._upgraded = start.size > 0
        self._on_hosts_word = False

    def add(self, position: int, capsule_id: str, links: Sequence[Link]) -> list[str]:
        """An entry, with the links that it names. Returns its lines."""
        self.add_lines([(position, lines := lines_of(position, capsule_id, links))])
        return lines

    def add_lines(self, entries: Sequence[EntryLines]) -> None:
        """Some entries of one bundle, by the lines that follow from the links that they name."""
        self._upgraded = True
        self.tree.extend(entries)

    def add_old(
        self, position: int, capsule_id: str, in_text: Sequence[Link] | None, old: OldLinks
    ) -> list[str]:
        """An entry that names no links, which its text gives, or else the site's list of them."""
        if self._upgraded:
            raise Contradiction("it names no links, in a log of format 3", "false_links")
        links = in_text
        if in_text is None or old.get(position, ()) is None:
            if position not in old:
                lacks = (
                    f"neither its text nor {OLD_LINKS_PATH} gives the links of entry {position:,}"
                )
                raise Unproven(lacks, "withheld")
            links, self._on_hosts_word = old[position], True
        self.old_end = position + 1
        if links is None:
            self.unlinked = position + 1
        self.tree.add(position, lines := lines_of(position, capsule_id, links or ()))
        return lines

    def root_for(self, position: int) -> IndexRoot:
        """What the entry at this position is to name. Every earlier entry has been added."""
        size = max(position - position % WIDTH, self.old_end, self.named.size)
        return IndexRoot(size, self.tree.root_at(size), self.unlinked)

    def check(self, position: int, named: IndexRoot) -> None:
        """The root that the entry at this position names. Every earlier entry has been added."""
        check_placed(named, position)
        true = IndexRoot(named.size, self.tree.root_at(named.size), self.unlinked)
        if named.size < self.old_end:
            raise Contradiction("its root leaves out an entry that names no links", "false_root")
        # A text may be served again, from a cache or a backup, after its links were called lost.
        if named != true and (
            self._on_hosts_word or self.unlinked < named.unlinked <= self.old_end
        ):
            unsure = f"it names another root of the index than follows with {OLD_LINKS_PATH}"
            raise Unproven(unsure, "stale_index")
        if named != true:
            raise Contradiction("it names a false root of the index", "false_root")
        self.named, self._upgraded = named, True
        self._on_hosts_word = False  # The root has vouched for that word.


@dataclass(frozen=True)
class FalseClaim:
    """Saved as a file, it lets anyone confirm that the log signed a false root or false links."""

    false_claim: JsonObject


class _Named(NamedTuple):
    position: int
    root: IndexRoot


class _Old(NamedTuple):
    position: int
    capsule_id: str
    in_text: Sequence[Link] | None


IndexSteps = list[_Named | _Old | list[EntryLines]]
"""What a bundle means for the index, in order: roots, entries that name no links, and the rest."""


def index_steps(checked: CheckedEntries) -> IndexSteps:
    """The part of a `RootCheck` that any process can do."""
    steps: IndexSteps = []
    run: list[EntryLines] = []
    items: list[Entry | Notice] = [*checked.entries, *checked.notices]
    for item in sorted(items, key=lambda one: one.position):
        position, signed = item.position, item.statement if isinstance(item, Entry) else item
        if signed.index_root:
            steps += [run, _Named(position, signed.index_root)]
            run = []
        if not isinstance(item, Entry):
            continue
        capsule_id, links = item.statement.capsule_id, item.statement.links
        if links is None:
            steps += [run, _Old(position, capsule_id, item.links)]
            run = []
        else:
            run.append((position, lines_of(position, capsule_id, links)))
    return [step for step in (*steps, run) if step]


class RootCheck:
    """`Roots`, for a scan's verdict. It records its problems under the check `index`."""

    def __init__(self, scan: Scan) -> None:
        self._scan, self.roots = scan, Roots(IndexTree())
        self._stopped: Problem | None = None
        """Why no later root can be recomputed."""

    @property
    def holds(self) -> bool:
        """Whether every line so far is known, and every root so far is true."""
        return self._stopped is None

    async def take(self, judged: Judged[Any], steps: IndexSteps) -> None:
        """One bundle, with its `index_steps`."""
        if judged.faults and self._stopped is None:
            why = judged.faults[0].problem
            self._stopped = Unproven(f"not every entry could be read: {why}", "unread")
        for step in steps:
            if isinstance(step, _Named):
                await self._check(*step)
            elif self._stopped is None:
                await self._add(step)
        for entry in judged.doubtful:
            await self.check_links(entry)

    async def _add(self, step: _Old | list[EntryLines]) -> None:
        position = step.position if isinstance(step, _Old) else step[0][0]
        try:
            if isinstance(step, _Old):
                self.roots.add_old(*step, await self._scan.site.old_links())
            else:
                self.roots.add_lines(step)
        except Contradiction as problem:
            self._stopped = problem
            self._scan.checks.problem("index", problem, f"entry {position:,}")
        except Problem as problem:  # It matters only if a root is named later.
            self._stopped = problem

    async def check_links(self, entry: Entry) -> None:
        """If the scan found that an entry names false links, keep the evidence."""
        if entry.problems and any(problem.code == "false_links" for _, problem in entry.problems):
            await self._accuse_of_links(entry)

    async def stop(self, position: int, problem: Problem) -> None:
        """Record why the roots from this entry on do not hold, with the evidence of a false one."""
        self._stopped = problem
        self._scan.checks.problem("index", problem, f"entry {position:,}")
        if problem.code == "false_root":
            await attempt(self._accuse_of_root(position))

    async def _check(self, position: int, named: IndexRoot) -> None:
        if self._stopped is None:
            try:
                self.roots.check(position, named)
            except Problem as problem:
                await self.stop(position, problem)
        elif "index" not in self._scan.checks or not self._scan.checks.owe("index").problems:
            self._scan.checks.problem("index", self._stopped)

    async def _accuse_of_root(self, position: int) -> None:
        view, tree = self._scan.view, await self._scan.site.tree()
        entry = Proved(await self._scan.site.entry(position), await tree.inclusion_proof(position))
        earlier = await _entries_before(tree, position, MAX_EARLIER_BYTES)
        evidence = Evidence(view.checkpoint, vkey=str(view.key), entries={position: entry})
        claim = false_root_evidence(FalseRoot(evidence, position, earlier))
        self._scan.checks.learn(FalseClaim(claim))

    async def _accuse_of_links(self, entry: Entry) -> None:
        """The capsule's own evidence shows it, with the text that the scan had."""
        scan, position = self._scan, entry.position
        if scan.checks.learnt(FalseClaim):
            return
        await (gatherer := Gatherer(scan.site, scan.view.checkpoint)).notices()
        if statement := await gatherer.record(position):
            evidence = gatherer.evidence()
            if entry.supplied and entry.line:
                evidence = replace(evidence, records={position: entry.line})
            evidence = replace(evidence, subject=statement.capsule_id, vkey=str(scan.view.key))
            with suppress(Problem):
                scan.checks.learn(FalseClaim(json.loads(write_evidence(evidence))))

    async def check_files(self) -> None:
        """The host serves the shards that follow from the entries, and the last root's hashes."""
        roots, named = self.roots, self.roots.named.size
        hashes = [_TrueHashes(prefix, one.at(named)) for prefix, one in roots.tree.hashes.items()]
        files: Iterator[_TrueHashes | ShardState] = chain(hashes, roots.tree.shards())
        parts = batched(files, _FILES_IN_A_JOB)
        jobs = (partial(_check_files, part, named, roots.old_end) for part in parts)
        async for problems in self._scan.results(jobs):
            for problem in problems:
                self._scan.checks.problem("index", problem)


class _TrueHashes(NamedTuple):
    prefix: str
    children: tuple[bytes, ...] | None


async def _check_files(
    files: Sequence[_TrueHashes | ShardState], named: int, old_end: int, reader: BundleReader
) -> list[Problem]:
    """`named` is the size under the last root."""
    index, size = Index(reader.site.fetch, cached=1), reader.view.checkpoint.size

    async def check(true: _TrueHashes | ShardState) -> None:
        if isinstance(true, _TrueHashes):
            if (await index.hashes(true.prefix)).at(named) != true.children:
                raise stale(true.prefix, closed=True)
            return
        shard, path = await index.shard(true.prefix), shard_path(true.prefix)
        if not shard.present:
            raise Unproven(f"{path} is missing", "missing")
        text = before(shard.text, size)
        if sha256(text.encode()).digest() != true.digest:
            last = [parse_line(line).entry for line in text.splitlines()[-1:]]
            # Shards only grow, so one that stops short may have been true yesterday. So may one
            # that has no line since the upgrade to format 3 wrote it anew.
            if max(last, default=-1) < max(true.last_entry, old_end):
                raise stale(true.prefix)
            raise Contradiction(f"{path} hides a line, or has a false one", "false_index")

    return [
        problem async for problem in ahead((attempt(check(one)) for one in files), 6) if problem
    ]


async def _entries_before(tree: Tree, position: int, limit: float) -> list[bytes]:
    """All of them, or none if they take more bytes than `limit`."""
    found: list[bytes] = []
    for number in bundles_between(0, position):
        found += (bundle := await tree.bundle(number))
        if (limit := limit - sum(map(len, bundle))) < 0:
            return []
    return found[:position]


async def confirm_false_root(claim: FalseRoot, question: Question, site: Site | None) -> Report:
    """`failed` confirms it. A file that shows nothing false proves nothing about the log either."""
    checks, checkpoint = Checklist("key", "checkpoint", "index"), claim.evidence.checkpoint
    assert isinstance(checkpoint, Checkpoint)
    trust = replace(question.trust.naming(checkpoint.origin), since=TrustState())
    if view := await check_checkpoint(claim.evidence, Question(trust, question.verify), checks):
        try:
            await _recompute(claim, view, site)
            raise Unproven("every root in it is true", "no_false_root")
        except Problem as problem:
            if problem.code != "false_root":
                problem = Unproven(f"this file shows no false root: {problem}", "no_false_root")
            elif trust.policy is None:  # Anyone can make a key with any name, and lie with that.
                problem = Unproven(f"{problem}, but is {view.key} the log's key?", "no_key")
            checks.problem("index", problem, f"entry {claim.position:,}")
    return checks.close()


async def _recompute(claim: FalseRoot, view: View, site: Site | None) -> None:
    position, (_, size, root, _) = claim.position, view.checkpoint
    data, path = proved(view, claim.evidence.entries, position)
    roots = Roots(IndexTree())

    def take(entries: Iterable[bytes], start: int) -> None:
        for at, one in enumerate(entries, start):
            entry: Statement | Notice | None = parse_statement(one) or parse_notice(one)
            if entry and entry.index_root:
                roots.check(at, entry.index_root)
            if isinstance(entry, Statement) and entry.links is None:
                needs = "its log has entries of format 2, so audit the log or a mirror of it"
                raise Unproven(needs, "evidence_lacks")
            if isinstance(entry, Statement):
                roots.add(at, entry.capsule_id, entry.links or ())

    if len(claim.earlier) == position:
        frontier = merkle.Frontier(0, [])
        for one in claim.earlier:
            frontier.append(merkle.leaf_hash(one))
        if frontier.root() != merkle.root_before(position, size, path):
            raise Unproven("its entries are not those of the log", "bad_proof")
        take([*claim.earlier, data], 0)
    elif site is None:
        raise Unproven("it needs the log's tiles; give the log or a mirror of it", "evidence_lacks")
    else:
        tree = Tree(site.fetch, size, root)
        for number in bundles_between(0, position + 1):
            take((await tree.bundle(number))[: position + 1 - number * WIDTH], number * WIDTH)
