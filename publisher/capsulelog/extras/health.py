"""Answering "is all well?" for an operator, or for a monitor.

The checks need no key, take no lock and change nothing. The fields of `Status` are members of the
JSON output, and times are POSIX seconds.
"""

import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from capsuleverify.capsule.candidate import Candidate
from capsuleverify.capsule.findings import Unsupported, errors
from capsuleverify.gather.live import Gatherer, gather_vouchers
from capsuleverify.gather.site import Site, fetch_checkpoint
from capsuleverify.kernel.question import Question
from capsuleverify.kernel.report import Checklist
from capsuleverify.kernel.trust import Fork, Trust
from capsuleverify.kernel.view import relate
from capsuleverify.kernel.vouchers import hear_witnesses, record_tally
from capsuleverify.log.entry import parse_statement
from capsuleverify.log.notice import parse_notice
from capsuleverify.ports import Fetch, Progress, quiet
from capsuleverify.problems import Contradiction, Problem, Unproven
from capsuleverify.text import counted
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.note import VerifierKey, parse_vkey
from capsuleverify.tlog.policy import Party, Policy
from capsuleverify.tlog.tiles import WIDTH

from ..errors import CapsulelogError, Refused, about
from ..intake.folders import is_rotation, namesakes, own_names
from ..intake.inputs import Input, Inputs, as_list
from ..keys.signatures import verify_here
from ..log.guard import HighWaterMark, remembered, require_within
from ..log.journal import Append, Job, Journal
from ..log.plan import NO_PARENT
from ..log.state import State, check_right_edge, load_state, own_settings, succession_of
from ..log.writer import Log, Options
from ..reader.remote import Given, fetching, read_policy
from ..result import Result
from ..site.settings import Settings
from ..storage.base import Storage
from ..storage.checkout import PAGES_LIMIT
from ..storage.directory import Directory
from ..storage.git import seems_in_git
from ..storage.locate import open_storage
from ..system.files import StrPath
from ..system.loop import wait

_ORDER = ("site", "journal", "ledger", "live", "witnesses", "room")
UNDER_WAY = 2.0
"""Seconds for which a job is watched, in case a publisher is just carrying it out."""
LOW = PAGES_LIMIT // 5
"""Fewer bytes than this call for a plan."""
_NAMED = 20


class Backlog(NamedTuple):
    """The capsules of some inputs that are not in the log."""

    waiting: int
    """Those that a publish would take now."""
    without_parent: int
    refused: int
    since: int | None
    """When the oldest that may yet be logged began to wait."""
    unread: list[str]
    """The first few parts that could not be read, and so may hold more."""


class Live(NamedTuple):
    """The log as its readers are served it."""

    url: str
    state: Literal["current", "behind", "ahead", "forked", "unknown"]
    size: int | None = None


class WitnessLag(NamedTuple):
    """How far a witness has cosigned. `lag` counts the entries that it has not."""

    name: str
    vkey: str
    size: int | None
    time: int | None
    lag: int


class Room(NamedTuple):
    """Bytes that can still be added. None where no such limit applies."""

    on_disk: int | None = None
    on_github_pages: int | None = None


@dataclass
class Status:
    """A member is None if it was not asked for, or could not be learnt."""

    size: int | None = None
    last_append: int | None = None
    unfinished: str | None = None
    """The kind of job that was committed and has not been carried out."""
    ledger: Backlog | None = None
    live: Live | None = None
    witnesses: list[WitnessLag] = field(default_factory=list)
    room: Room = field(default_factory=Room)


def status(
    site: StrPath,
    *,
    ledger: Inputs = (),
    producer_keys: Iterable[StrPath] = (),
    allow_fields: str | Iterable[str] = (),
    live: StrPath | None = None,
    policy: Given | None = None,
    grace: float = 0,
    offline: bool = False,
    progress: Progress = quiet,
) -> Result:
    """`verified` if all is well, `failed` on damage or a fork, `incomplete` if something lags.

    What has lagged for less than `grace` seconds is told, and is well.
    """
    if offline and (live or policy):
        raise CapsulelogError("--offline does not go with --live or --policy")
    settings, storage, checks = own_settings(site), open_storage(site), Checklist()
    rules = _named_witnesses(settings) if policy is None else read_policy(policy)
    checkup, address = Checkup(checks, grace), str(live or settings.home)
    with fetching(site) as ours, fetching(address) as theirs, checkup.refusals("site"):
        # Read before the site is, so that an append in between does not look like a lost one.
        shown = None if offline else checkup.read_live(address, theirs)
        state = checkup.site(storage, settings.key)
        source = Site(ours, theirs, state.tree)
        if shown:
            checkup.live(state, source, shown)
        if rules.witnesses and not offline:
            checkup.witnesses(state, source, rules)
        if inputs := as_list(ledger):
            options = Options(
                site, producer_keys=producer_keys, allow_fields=allow_fields, progress=progress
            )
            with Log(options) as log:
                checkup.ledger(log, state, inputs)
    checkup.room(_room_of(storage))
    found = checks.close()
    ordered = {name: found.checks[name] for name in _ORDER if name in found.checks}
    return Result.of(replace(found, checks=ordered))


def _named_witnesses(settings: Settings) -> Policy:
    """Those that `cosign` last noted in the site. Nothing says how many of them are needed."""
    policy = Policy()
    for witness in settings.witnesses:
        with about("a witness in log.json"):
            key = parse_vkey(str(witness.get("vkey")))
        policy.witnesses[key.name] = Party(key, str(witness.get("url") or "") or None)
    return policy


class Checkup:
    """Each method runs one check, and records it in the report."""

    def __init__(self, checks: Checklist, grace: float) -> None:
        self.checks, self.now, self._grace = checks, int(time.time()), grace
        self._facts = checks.learn(Status())

    def _is_overdue(self, since: int | None) -> bool:
        return since is None or not self._grace or self.now - since >= self._grace

    def _lags(self, check: str, text: str, since: int | None) -> None:
        if self._is_overdue(since):
            self.checks.problem(check, Unproven(text))
        else:
            self.checks.ran(check, f"{text}, for less than the grace")

    @contextmanager
    def refusals(self, check: str) -> Iterator[None]:
        """What would make a publisher refuse fails the check."""
        try:
            yield
        except Refused as refusal:
            self.checks.problem(check, Contradiction(str(refusal)))

    def site(self, storage: Storage, key: VerifierKey) -> State:
        """Raises `Refused` where a publisher would."""
        # In the order in which an append writes them, so that one under way is always noticed.
        marks, job = (
            remembered(HighWaterMark(succession_of(storage, key).first)),
            Journal(storage).pending(),
        )
        state = load_state(storage)
        self._facts.size = size = state.tree.size
        for mark in marks:
            if not (isinstance(job, Append) and mark.head == job.after):
                require_within(state, mark)
        try:
            check_right_edge(state)
        except Refused:
            if not (job or Journal(storage).pending()) and load_state(storage).head == state.head:
                raise
        self._facts.last_append = _logged_at(state, size - 1)
        self.checks.ran("site", counted(size, "entry", "entries"))
        self._journal(storage, job)
        return state

    def _journal(self, storage: Storage, job: Job | None) -> None:
        deadline = time.monotonic() + UNDER_WAY
        while job and Journal(storage).pending() == job:
            if time.monotonic() >= deadline:
                self._facts.unfinished = job.kind
                text = "a job is committed and not finished; unless one is running, run `publish`"
                self._lags("journal", text, job.time if isinstance(job, Append) else None)
                return
            time.sleep(0.05)
        self.checks.ran("journal")

    def ledger(self, log: Log, state: State, inputs: list[Input]) -> None:
        """A capsule has waited since its own timestamp, which is all that a ledger says of time.

        A refused one stays in its ledger for good, so it is only warned of.
        """
        rotated = _rotated_from(inputs)
        with log.admission(keep_going=True) as admission:
            log.load(admission, [*rotated, *inputs], ())
            batch, additions = admission.batch, admission.preview(state)
            new = filter(None, (batch.sound(one.capsule_id) for one in additions))
            oldest = min((self._sealed_at(one.text) for one in new), default=self.now)
            tally, orphans, refused = admission.tally, 0, []
            unread: dict[str, int | None] = {
                text: _written_at(batch.growing.get(text)) for text in batch.unread
            }
            for one in tally.refused:
                sound, faults = batch.sound(one.capsule_id or ""), errors(one.findings)
                if sound and {finding.code for finding in faults} <= NO_PARENT:
                    orphans += 1
                    oldest = min(oldest, self._sealed_at(sound.text))
                elif _is_unreadable(one):
                    unread[f"{one.where}: {faults[0]}"] = None
                else:
                    refused.append(f"{one.where}: {faults[0]}")
        waiting = tally.added + tally.further_entries
        since = oldest if waiting or orphans else None
        named = list(unread)[:_NAMED]
        self._facts.ledger = Backlog(waiting, orphans, len(tally.refused) - orphans, since, named)

        self.checks.ran("ledger")
        if waiting or orphans:
            text = counted(waiting + orphans, "capsule waits", "capsules wait")
            text += f", {orphans:,} of them for a parent" if orphans else ""
            text += f", counting {counted(len(rotated), 'rotated file')}" if rotated else ""
            self._lags("ledger", text, since)
        for text in sorted(unread, key=lambda text: unread[text] or 0)[:_NAMED]:
            self._lags("ledger", text, unread[text])
        if refused:
            count = counted(len(refused), "capsule is", "capsules are")
            self.checks.warn(
                f"In the ledger, {count} refused, the first at {refused[0]}. "
                "`publish --dry-run` lists them."
            )
        for text in batch.beside:
            self.checks.warn(text)

    def _sealed_at(self, text: bytes) -> int:
        with suppress(ValueError, TypeError, KeyError, OverflowError):
            sealed = datetime.fromisoformat(json.loads(text)["timestamp"])
            return min(self.now, int(sealed.timestamp()))
        return 0

    def read_live(self, url: str, fetch: Fetch) -> Checkpoint | None:
        """The live site's checkpoint, still to be verified."""
        self._facts.live = Live(url, "unknown")
        with self.checks.checking("live", "the live site"):
            return wait(fetch_checkpoint(fetch))
        return None

    def live(self, state: State, source: Site, shown: Checkpoint) -> None:
        """A live site that is behind is told as that: it has lost nothing."""
        live, size = self._facts.live, state.tree.size
        assert live
        try:
            wait((gatherer := Gatherer(source, state.checkpoint)).bridge_to(shown))
            wait(relate(state.notices, shown, gatherer.evidence().bridges, verify_here))
        except Problem as problem:
            self._facts.live = live._replace(
                state="forked" if isinstance(problem, Fork) else "unknown"
            )
            self.checks.problem("live", problem, "the live site")
            return
        if shown.size == size:
            self._facts.live = Live(live.url, "current", size)
            self.checks.ran("live", live.url)
        elif shown.size < size:
            self._facts.live = Live(live.url, "behind", shown.size)
            text = f"the live site is behind: it shows {shown.size:,} of the {size:,} entries"
            self._lags("live", text, _logged_at(state, shown.size))
        else:
            self._facts.live = Live(live.url, "ahead", shown.size)
            text = f"this copy is behind: it has {size:,} of the live site's {shown.size:,} entries"
            self.checks.problem("live", Unproven(text))

    def witnesses(self, state: State, source: Site, policy: Policy) -> None:
        """The quorum must have cosigned every entry that is older than the grace."""
        size, keeping_up = state.tree.size, []
        question = Question(Trust(policy), verify_here)
        evidence = wait(gather_vouchers(source, question.trust))
        heard = wait(hear_witnesses(state.notices, evidence, question, self.checks))
        for witness in heard.witnesses:
            seen = witness.size or 0
            lag = max(0, size - seen)
            self._facts.witnesses.append(
                WitnessLag(witness.name, witness.vkey, witness.size, witness.time, lag)
            )
            if not lag or not self._is_overdue(_logged_at(state, seen)):
                keeping_up.append(witness.name)
        if heard.held > size:
            ahead = Unproven(f"this copy is behind: a witness has cosigned {heard.held:,} entries")
            self.checks.problem("witnesses", ahead)
        record_tally(policy, keeping_up, self.checks)

    def room(self, room: Room) -> None:
        """Running low is `incomplete`, so that a monitor tells of it in time."""
        self._facts.room = room
        limits = zip(("on the disk", "of what GitHub Pages serves"), room, strict=True)
        known = [
            (f"{left // 10**6:,} MB left {of}", left) for of, left in limits if left is not None
        ]
        self.checks.ran("room", ", ".join(text for text, _ in known) or "a bucket has no limit")
        for text, left in known:
            if left < LOW:
                self.checks.problem("room", Unproven(f"there are only {text}"))


def _logged_at(state: State, position: int) -> int | None:
    """When an entry was made, if it can be told."""
    with suppress(Problem):
        if position >= 0:
            entry = wait(state.tree.bundle.get(position // WIDTH))[position % WIDTH]
            if signed := parse_statement(entry) or parse_notice(entry):
                return signed.time
    return None


def _rotated_from(inputs: list[Input]) -> list[Path]:
    """The files that took over what the named ones held."""
    named = [Path(given) for given in inputs if isinstance(given, str | os.PathLike)]
    ledgers = (name for file in named if not file.is_dir() for name in own_names(file))
    found = (old for name in ledgers for old in namesakes(name) if is_rotation(old.name, name))
    return [old for old in dict.fromkeys(found) if old not in named]


def _is_unreadable(refused: Candidate) -> bool:
    """Whether it is not known what it holds, so that a sound capsule may be in it."""
    return refused.capsule_id is None and any(
        isinstance(fault, Unsupported) or fault.code == "not_json" for fault in refused.findings
    )


def _written_at(name: str | None) -> int | None:
    with suppress(OSError):
        return int(Path(name).stat().st_mtime) if name else None
    return None


def _room_of(storage: Storage) -> Room:
    """A bucket has no limit. A site in a git checkout is taken to be served by GitHub Pages."""
    if not isinstance(storage, Directory):
        return Room()
    root = storage.root.resolve()
    return Room(
        shutil.disk_usage(root).free, PAGES_LIMIT - _size(root) if seems_in_git(root) else None
    )


def _size(folder: Path) -> int:
    total = 0
    with suppress(FileNotFoundError), os.scandir(folder) as children:  # A publisher may be at work.
        for child in children:
            if child.name != ".git":
                is_folder = child.is_dir(follow_symlinks=False)
                total += _size(Path(child)) if is_folder else child.stat().st_size
    return total
