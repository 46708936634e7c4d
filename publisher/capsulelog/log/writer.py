"""The one writer. Every change to a site, a notice too, goes through `Log._apply`:

1. plan    what to add to the site as it now is (`plan`);
2. stage   sign those entries, and put them aside (`stage`);
3. commit  one compare-and-swap makes the job part of the log's one history (`journal`);
4. finish  write tiles, receipts and pages, and last the checkpoint (`finish`).

No key signs for a site until `guard` has held that site to every root that is known to exist.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Self, TypedDict, Unpack
from warnings import warn

from capsuleverify.inputs.batch import Batch
from capsuleverify.ports import Progress, quiet

from .. import keys
from ..errors import CapsulelogError, Refused
from ..intake.check import require_capsules
from ..intake.inputs import Input, Inputs, as_list, each_input, load
from ..keys.exposure import InputCheck
from ..reader.remote import Given
from ..result import Result
from ..site.index import IndexDraft
from ..site.layout import require_room_for_format_3
from ..site.settings import FORMAT, Settings, load_settings
from ..storage.base import LandedLate, Overtaken, Storage
from ..storage.checkout import Checkout
from ..storage.locate import open_storage
from ..system.files import StrPath, one_or_more
from ..system.scratch import Scratch
from ..system.workers import Workers
from .carrying import Carrier, KnownTexts
from .compare import (
    GitHistory,
    ask_own_address,
    compare_with,
    consult_git,
    consult_witnesses,
    is_reserved,
    is_same_address,
)
from .finish import finish_append, finish_refresh, tidy_up
from .guard import Guard, HighWaterMark, Keyring, SignedRoot, remembered
from .journal import Append, Job, Journal, Refresh, needs_key, refresh_job
from .links import LinksFile, checked_id, link
from .outcome import Appended
from .plan import Admission, NewNotices, StaleIndex
from .pushing import Pusher
from .sensitive import Screen
from .stage import NextIndex, OlderFormat, stage
from .state import State, check_index_follows, load_state, own_settings, succession_of
from .succeeding import take_over

REVIEW = 60.0
"""Seconds for which batches go on without asking the live log, witnesses and git remotes again."""


_SETTLE = "Run `capsulelog publish --push` in the checkout, which settles how that push ended"


Planner = Callable[[State], Admission | NewNotices | Refresh | None]
"""Says what to do to a site. It is asked again after a lost race, so it must change nothing."""


@dataclass(frozen=True)
class Options:
    """All that a writer is told. Each means what the flag of that name does."""

    site: StrPath
    key: keys.KeySource | None = None
    producer_keys: Iterable[StrPath | bytes] = ()
    allow_missing_parent: bool = False
    allow_fields: str | Iterable[str] = ()
    push: bool | None = None
    """False is `--no-push`. None is neither flag."""
    against: StrPath | Iterable[StrPath] = ()
    first_deployment: bool = False
    links: StrPath | None = None
    texts: Inputs = ()
    """Where a private log's links find the capsules of earlier batches."""
    private: bool = False
    """Refuse a public log. A private one is private without this."""
    progress: Progress = quiet


class SigningOptions(TypedDict, total=False):
    """The `Options` that every function which signs takes as keywords."""

    key: keys.KeySource | None
    push: bool | None
    against: StrPath | Iterable[StrPath]
    first_deployment: bool
    progress: Progress


class PublishingOptions(SigningOptions, total=False):
    """And those that only appending capsules takes."""

    producer_keys: Iterable[StrPath | bytes]
    allow_missing_parent: bool
    allow_fields: str | Iterable[str]
    links: StrPath | None
    texts: Inputs
    private: bool


class Log:
    """A site with its key and workers, for many appends. Use `Log.open`, and `with` or `close`.

    Threads may share it for `append`, `link` and `cosign`, and other processes may publish to the
    site meanwhile. The methods after `close` serve this package's own commands.
    """

    def __init__(self, options: Options, predecessor: keys.SigningKey | None = None) -> None:
        """With a `predecessor`, a log key or recovery key, `options.key` is about to take over."""
        self.options, self._predecessor = options, predecessor
        self._storage = open_storage(options.site)
        load_settings(self._storage)  # So that a wrong site is named before anything else.
        self.producers = keys.producer_keys(options.producer_keys)
        self.screen = Screen(options.allow_fields)
        self._against = [str(address) for address in one_or_more(options.against)]
        self._first_deployment = options.first_deployment
        self._links: LinksFile | None = None
        if options.links is not None:
            settings = own_settings(options.site)
            self._links = LinksFile(options.links, settings, private=self.private)
        self.texts = KnownTexts(as_list(options.texts))
        self.workers = Workers()
        self._guard: Guard | None = None
        """It holds the key, from `begin` on. Without one, nothing can be signed."""
        self._history: GitHistory | None = None
        self._untold: list[str] = []
        """Warnings from `catch_up`, which has no result. The next batch's result carries them."""
        self._review_at = 0.0
        self._turn, self._closed = threading.Lock(), False

    @cached_property
    def private(self) -> bool:
        """Whether the log is private, which never changes."""
        return load_state(self._storage).private

    @classmethod
    def open(cls, site: StrPath, **options: Unpack[PublishingOptions]) -> Self:
        """Check the key and the site, and finish whatever a crash left unfinished."""
        log = cls(Options(site, **options))
        with ExitStack() as on_failure:
            on_failure.callback(log.close)
            log.catch_up()
            on_failure.pop_all()
        return log

    def append(
        self, capsules: Inputs, *, envelopes: Inputs = (), keep_going: bool = False
    ) -> Appended:
        """Log the capsules durably, and say where each is. Giving one again changes nothing.

        If one is refused the result is false, and none is logged unless with `keep_going`.
        """
        with self._turn:
            if self._closed:
                raise CapsulelogError("this Log is closed")
            return self.publish(capsules, envelopes, keep_going=keep_going, listing=True)

    def link(self, capsule_id: str) -> str:
        """The capsule's permalink, whether or not it is logged yet.

        In a private log it carries the trail as it now is. A `UserWarning` says what it lacks.
        """
        if not self.private:
            return link(self.options.site, capsule_id)
        with self._turn, self.texts.with_batch(Batch()):
            carrier = Carrier(load_state(self._storage), self.texts)
            url = carrier.link(checked_id(capsule_id))
            for warning in carrier.warnings():
                warn(warning, stacklevel=2)
        return url

    def cosign(self, policy: Given) -> Result:
        """Collect cosignatures, as `capsulelog.cosign` does. Appends can go on meanwhile."""
        from ..witness.cosign import cosign

        return cosign(self.options.site, policy, push=bool(self.options.push))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Wait for any append that is under way, and end the workers."""
        with self._turn:
            self._closed = True
            self.workers.close()
            self.texts.close()

    # A batch of capsules

    def publish(
        self, inputs: Inputs, envelopes: Inputs, *, keep_going: bool, listing: bool = False
    ) -> Appended:
        """Read a batch and log it. `listing` says where each capsule is, which takes memory."""
        guard, lenient = self.begin(), self.options.allow_missing_parent
        with self.admission(keep_going=keep_going, allow_orphans=lenient) as admission:
            warnings = self.load(admission, inputs, envelopes)
            state = self.admit(admission)
            capsules = admission.logged(state) if listing else []
            if state.private:
                with self._carrying(state) as carrier:
                    capsules = list(map(carrier.fill, capsules))
            return admission.outcome(state, warnings + guard.warnings, capsules)

    def catch_up(self) -> State:
        """Finish what a crash or an outage cut short: the job, and its links."""
        guard = self.begin()
        with self.admission(keep_going=True) as nothing:
            state = self.admit(nothing)
        self._untold = [*guard.warnings]
        return state

    @contextmanager
    def admission(self, *, keep_going: bool, allow_orphans: bool = False) -> Iterator[Admission]:
        """An empty batch, and the room to hold it."""
        with closing(Scratch()) as scratch:
            batch = Batch(self.producers, scratch)
            with self.texts.with_batch(batch):
                yield Admission(
                    batch, scratch, self.screen, keep_going=keep_going, allow_orphans=allow_orphans
                )

    def apart(self, inputs: Iterable[Input], *, site_too: bool = False) -> Iterator[Input]:
        """The inputs. Refuses one that holds what we write, which would come back as capsules.

        And one that would leak by another way, such as with a private key that git would take.
        """
        check = InputCheck(self.options.site, private=self.private)
        written = [
            *([self._links.path] if self._links else []),
            *([self.options.site] if site_too else []),
        ]
        for given in inputs:
            for ours in written:
                if isinstance(given, str | os.PathLike) and _is_within(ours, given):
                    raise CapsulelogError(f"{ours} is part of the input {given}; keep them apart")
            if isinstance(given, str | os.PathLike):
                check(given)
            yield given

    def load(self, admission: Admission, inputs: Inputs, envelopes: Inputs) -> list[str]:
        """Fill the batch. Returns what the user should be told about the input."""
        batch, given = admission.batch, chain(each_input(inputs), each_input(envelopes))
        warnings = load(batch, self.apart(given), self.workers, self.options.progress)
        if batch.documents:
            where = batch.documents[0].where
            warnings.append(
                f"{where}: a log takes only capsules; proofs and disclosures stay private"
            )
        if batch.skipped["other"] or batch.documents or batch.unsound:
            require_capsules(batch, warnings)
        if not len(batch.candidates):
            warnings.append("there is no capsule in the input")
        return warnings

    def admit(self, admission: Admission) -> State:
        """Log what the batch may add, and return the site as it then is."""

        def plan(state: State) -> Admission:
            self.require_privacy(state)
            return admission

        state = self.change(plan, "Append to the log")
        if state.private:
            self.texts.remember(admission.batch)
        # A line is never written again, so a private log's wait for a batch that may have texts.
        waits = state.private and not (len(admission.batch.candidates) or self.texts.ledger)
        if self._links and self._guard and not waits:
            # After a crash here, the next batch adds the missing lines from the log.
            with HighWaterMark(self._guard.keys.key.vkey).lock(), self._carrying(state) as carrier:
                self._links.catch_up(state, carrier if state.private else None)
        return state

    @contextmanager
    def _carrying(self, state: State) -> Iterator[Carrier]:
        """What makes a private log's links. Its warnings go with the batch's."""
        assert self._guard
        yield (carrier := Carrier(state, self.texts))
        for warning in carrier.warnings():
            self._guard.warn(warning)

    def require_privacy(self, state: State) -> None:
        """Refuse a public log if the user takes it for a private one."""
        if self.options.private and not state.private:
            raise Refused(
                f"nothing was published, since {self.options.site} is a public log and you asked "
                "for a private one. Start another with `capsulelog init --private`"
            )

    def clear_links(self, entries: Iterable[int]) -> None:
        """Take these entries' action ids out of the links file, if there is one."""
        if self._links:
            self._links.clear(entries)

    # Any change

    def begin(self) -> Guard:
        """Take up the key, learn which roots exist, and finish any unfinished job.

        Whatever signs starts so, before its input is read. The guard's warnings grow from then on.
        """
        site, push = self.options.site, self.options.push
        review = time.monotonic() >= self._review_at
        if review or self._guard is None:
            self._guard = self._new_guard()
        guard = self._guard
        guard.warnings[:], self._untold = self._untold, []
        # Others are asked before the site is read, so that a rival's newer root is never taken
        # for a lost one.
        new = self._first_deployment
        live = [
            compare_with(guard, address, self.options.progress, first_deployment=new)
            for address in self._against
        ]
        if review:
            settings = load_settings(self._storage)
            live += self._ask_own_address(guard, settings, vouched_for=new or any(live))
            mark = guard.mark.read()
            if self._against or not (all(live) and mark and mark.size):
                consult_witnesses(guard, settings)
            self._history = None if "://" in str(site) else consult_git(guard, Path(site), push)
        if new and (asked := live[: len(self._against)] or live) and all(asked):
            self._first_deployment = False  # So that a later 404 is an outage again.
            guard.warn("the log is live; from now on, leave out --first-deployment")
        if (review and push) or Journal(self._storage).pending():
            self.change(_nothing, "Finish a change")
        if review:
            self._review_at = time.monotonic() + REVIEW
        return guard

    def _ask_own_address(self, guard: Guard, settings: Settings, vouched_for: bool) -> list[bool]:
        """Whether it showed a root of this log. Empty if there was no call to ask it."""
        home = settings.home
        if is_reserved(home) or any(is_same_address(home, given) for given in self._against):
            return []
        why_not = ask_own_address(guard, home, self.options.progress)
        if why_not and home != settings.url:  # In a move, the old address may still be live.
            ask_own_address(guard, settings.url)
        if why_not and not vouched_for:
            guard.unread = f"its address {home} ({why_not})"
        elif why_not and not self._first_deployment:
            guard.warn(f"the site was not compared with its address {home} ({why_not})")
        return [why_not is None]

    def _new_guard(self) -> Guard:
        site, predecessor = self.options.site, self._predecessor
        self._storage, named = open_storage(site), own_settings(site).key
        given = self._guard.keys.key if self._guard else self.options.key
        key = existing_key(site, given, named.name)
        ring = Keyring(key, predecessor, succession_of(self._storage, named))
        # With a push or an unfinished job, the key may have changed since this copy's checkpoint.
        if not (predecessor or self.options.push or Journal(self._storage).pending()):
            ring.require_current(ring.seen, site)
        # The first key names the mark, so one mark serves a log for life.
        guard = Guard(ring, HighWaterMark(ring.seen.first))
        for root in remembered(HighWaterMark(key.vkey)) if predecessor else ():
            guard.require(root)
        return guard

    def change(self, plan: Planner, message: str) -> State:
        """Do what `plan` says, and return the site as it then is. `message` is for git.

        Without `begin` there is no key, and only a `Refresh` can be done.
        """
        guard, push = self._guard, self.options.push
        # After a failure, the next `begin` relies on nothing that was learnt before.
        review_at, self._review_at = self._review_at, 0.0
        with guard.mark.lock() if guard else nullcontext():
            if guard and not push and (claim := guard.mark.claim()):
                guard.require(SignedRoot(claim, "after a push from here", _SETTLE, certain=False))
            state = self._push(plan, message) if push else self._apply(plan, self._storage)
            if guard:
                guard.mark.advance(state.head)
                # A later key's own mark is there to keep it from starting a second log.
                own = HighWaterMark(vkey := guard.keys.key.vkey)
                if state.key == vkey and not ((signed := own.read()) and signed.size):
                    own.advance(state.head)
        self._review_at = review_at
        return state

    def _push(self, plan: Planner, message: str) -> State:

        checkout = Checkout(Path(self.options.site))
        pusher = Pusher(checkout, partial(self._apply, _nothing), self._guard, self._history)
        state = pusher.run(partial(self._apply, plan), message)
        if self._guard and (warning := checkout.size_warning()):
            self._guard.warn(warning)
        return state

    def _apply(self, plan: Planner, storage: Storage) -> State:
        """Plan, stage, commit and finish. It goes round again after a lost race or a repair."""
        guard, done, must_rebuild = self._guard, False, False
        with storage.lock(), ExitStack() as attempt:
            while not done:
                attempt.close()
                journal = Journal(storage)
                if unfinished := journal.pending():  # A crash left it, or a rival is at work.
                    if journal.finished_by_author():
                        continue
                    journal.adopt()
                    if not self._take_over(unfinished, journal, storage):
                        must_rebuild |= self._finish(unfinished, journal, storage)
                    elif storage.tentative:
                        return load_state(storage)  # As below, a push must win first.
                    continue
                journal.sweep()  # A full disk may be full of what an earlier run staged.

                # Plan and stage. A crash leaves only staged files, which bind the log to nothing.
                try:
                    state = load_state(storage)
                    if guard:
                        guard.check(state)
                    index = attempt.enter_context(closing(NextIndex(state)))
                    job = self._stage(plan(state), state, index)
                except CapsulelogError:
                    if journal.moved():  # What looked like damage was a rival at work.
                        continue
                    raise
                if job is None:
                    if journal.moved():
                        continue
                    if must_rebuild:
                        break
                    return state

                # Commit. A crash after this leaves a job that whoever comes next will finish.
                if not journal.commit(job):
                    continue
                if storage.tentative and isinstance(job, Append):
                    return state  # Only a push wins the position, so no root may be signed yet.

                # Finish. An append goes on from the edge and the index that it has already read.
                known = (state, index.draft) if isinstance(job, Append) else ()
                must_rebuild |= self._finish(job, journal, storage, *known)
                del state, index, known
                done = not (isinstance(job, Refresh) and job.preliminary)
            if not must_rebuild:
                return load_state(storage)
        return self._apply(lambda now: refresh_job(now.settings, rebuild=True), storage)

    def _stage(
        self, planned: Admission | NewNotices | Refresh | None, state: State, index: NextIndex
    ) -> Job | None:
        if planned is None or isinstance(planned, Refresh):
            return planned
        assert self._guard, "`begin` comes before anything that signs"
        key = self._guard.keys.key
        try:
            return stage(planned, state, key, index, self.workers, self.options.progress)
        except StaleIndex:
            settings = state.settings
            warning = "the site's derived files were missing or out of date, and were rebuilt"
        except OlderFormat:
            # `log.json` moves first, so that an older release never meets an entry of this format.
            settings = replace(state.settings, format=FORMAT)
            warning = f"the site now has format {FORMAT}, which older releases cannot add to"
            if not state.index_root:
                require_room_for_format_3(state.storage)
        check_index_follows(state)  # A committed job has to finish, so damage is found first.
        self._guard.warn(warning)
        return refresh_job(settings, rebuild=True, preliminary=True)

    def _take_over(self, job: Job, journal: Journal, storage: Storage) -> bool:
        """In a recovery, commit a job in place of the lost key's. False if there is no need."""
        guard = self._guard
        if not (guard and isinstance(job, Append) and guard.keys.inherits(job)):
            return False
        assert guard.keys.predecessor
        try:
            if (state := load_state(storage)).head == job.after:
                return False
            guard.check(state, job)
            journal.commit(take_over(job, state, guard.keys.key, guard.keys.predecessor))
        except CapsulelogError:
            if not journal.moved():
                raise
        return True

    def _finish(
        self,
        job: Job,
        journal: Journal,
        storage: Storage,
        state: State | None = None,
        index: IndexDraft | None = None,
    ) -> bool:
        """Carry out a committed job. True if a late write of ours may have undone a rival's."""
        tools = journal.fence, self.workers, self.options.progress
        try:
            state = state or load_state(storage)
            if isinstance(job, Refresh):
                finish_refresh(job, state, *tools)
            elif state.head == job.after:
                tidy_up(job, storage, *tools)
            elif self._guard is None:
                raise needs_key(storage)
            else:
                # `permit` remembers the root, so no crash leaves it signed and forgotten.
                finish_append(job, state, self._guard.permit(state, job), index, *tools)
        except LandedLate:
            return True
        except (Overtaken, CapsulelogError):
            if journal.moved():
                return False
            raise
        journal.close()  # A crash before this leaves a job with nothing left to do.
        return False


def run_keyless(
    site: StrPath, plan: Planner, push: bool, message: str, progress: Progress
) -> State:
    """Make one change that needs no key, and return the site as it then is."""
    with Log(Options(site, push=push, progress=progress)) as log:
        return log.change(plan, message)


def _nothing(state: State) -> None:
    """The plan of a change that only finishes what is unfinished."""


def existing_key(site: StrPath, given: keys.KeySource | None, origin: str) -> keys.SigningKey:
    """The key that the user named, or else the default one. It must not lie in the site."""
    if isinstance(place := keys.locate_log_key(given, origin), Path):
        keys.keep_outside(place, site)
    return keys.load_log_key(given, origin)


def _is_within(place: StrPath, folder: StrPath) -> bool:
    inner, outer = (Path(p) if "://" in str(p) else Path(p).resolve() for p in (place, folder))
    return inner.is_relative_to(outer)
