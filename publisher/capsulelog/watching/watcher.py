"""The loop of `publish --watch`: read what is new, append it, note that, and wait."""

import gc
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from capsuleverify.capsule.findings import errors
from capsuleverify.capsule.times import date_of
from capsuleverify.inputs.pieces import Piece
from capsuleverify.text import counted
from capsuleverify.tlog.note import VerifierKey

from ..errors import CapsulelogError, Outage, Refused
from ..keys import KeySource
from ..log.outcome import Appended
from ..log.state import load_state, own_settings, succession_of
from ..log.writer import Log, existing_key
from ..reader.remote import read_policy
from ..storage.locate import open_storage
from ..system.files import StrPath
from ..witness.cosign import Collector
from .follower import Follower
from .intake import Intake, known_to
from .notes import Notes, WaitingRoom
from .sources import Warn

# Seconds. An append is a few writes to a disk, dozens of requests to a bucket, or a deployment.
DIRECTORY_INTERVAL, BUCKET_INTERVAL, PUSH_INTERVAL = 0.1, 5.0, 120.0
PATIENCE = 10.0
"""How often what waits is looked for in the log, and how long an orphan that is allowed waits."""
FIRST_RETRY, _LAST_RETRY = 1.0, 60.0
_TICK = 0.1
_KEY_CHECK = 1.0
_LEAST_PAUSE = 10.0  # for each request to a witness, which makes at most 8,640 a day
_LONGEST_PAUSE = 300.0
_FAREWELL = 2.0  # seconds for a round to end. One that is cut short is like any other crash.


class Watcher:
    """Publishes from growing inputs. Each capsule is logged once, whenever it is killed."""

    def __init__(
        self,
        log: Log,
        inputs: Sequence[str],
        report: Callable[[Appended], None],
        warn: Warn,
        interval: float | None = None,
        policy: StrPath | None = None,
        named_key: Callable[[], KeySource | None] | None = None,
    ) -> None:
        """`interval` is the least time from the start of one append to the start of the next.

        `named_key` says which key the settings name now. It is asked after a handover.
        """
        if "-" in inputs:
            raise CapsulelogError("--watch follows files, folders and buckets, not standard input")
        list(log.apart(inputs, site_too=True))
        self._log, self._inputs = log, inputs
        log.texts.ledger += inputs
        self._storage = open_storage(log.options.site)
        self._report, self._policy = report, policy
        self._warn, self._warn_once = warn, lru_cache(1024)(warn)
        usual = BUCKET_INTERVAL if "://" in str(log.options.site) else DIRECTORY_INTERVAL
        self._interval = (
            (PUSH_INTERVAL if log.options.push else usual) if interval is None else interval
        )
        self._listing = BUCKET_INTERVAL if interval is None else interval
        self._next_recall = 0.0
        self._rules: object = None
        """The log's notices and settings, when what they kept out was last tried."""
        self._named_key = named_key or (lambda: log.options.key)
        self._key: VerifierKey | None = None
        self._checkpoint: bytes | None = None
        self._next_key_check = 0.0

    def run(self, stopped: Callable[[], bool]) -> None:
        """Until `stopped` says so, between two batches. Raises `Refused` at risk of a fork."""
        log = self._log
        places = [
            p if "://" in p else os.path.abspath(p) for p in (str(log.options.site), *self._inputs)
        ]
        with ExitStack() as stack:
            task = [*places, *sorted(key.hex() for key in log.producers), *log.screen.allowed]
            self._notes = stack.enter_context(closing(Notes(task)))
            self._room = WaitingRoom(self._notes.database)
            follower = Follower(self._inputs, self._notes, self._listing, self._warn_once)
            self._follower = stack.enter_context(closing(follower))
            self._cosigning = None
            if self._policy is not None:
                read_policy(self._policy)  # So that a mistake in it is told now.
                push = bool(log.options.push)
                collector = Collector(log.options.site, self._policy, push=push, retries=0)
                cosigning = Cosigning(collector, self._interval, self._warn)
                self._cosigning = stack.enter_context(closing(cosigning))
            gc.freeze()  # What is loaded by now stays, so a collection need not look at it.
            stack.callback(gc.unfreeze)
            stack.callback(lambda: self._log.close())  # A handover replaces it.
            while True:
                try:
                    return self._loop(stopped)
                except Refused:
                    if not self._take_up_new_key():
                        raise

    def _loop(self, stopped: Callable[[], bool]) -> None:
        has_run, in_step, retry = False, False, FIRST_RETRY
        while not stopped():
            started = time.monotonic()
            try:
                if not in_step:
                    self._catch_up()
                    has_run = in_step = True
                appended, retry = self._step(), FIRST_RETRY
                if appended:
                    # A site's caches refer to their owners. They are few objects but megabytes,
                    # so the collector, which counts objects, would let hundreds of them pile up.
                    gc.collect()
                pause = 0 if self._follower.behind else self._interval if appended else _TICK
                resume = started + pause
            except (CapsulelogError, OSError, sqlite3.OperationalError) as error:
                self._notes.database.rollback()
                self._follower.start_over()
                # What fails before anything has worked is more likely a mistake in the command.
                if not isinstance(error, Outage) and (isinstance(error, Refused) or not has_run):
                    raise
                self._warn(f"{error}; trying again in {retry:g} s")
                in_step = False
                resume = time.monotonic() + retry
                retry = min(2 * retry, _LAST_RETRY)
            while (left := resume - time.monotonic()) > 0 and not stopped():
                time.sleep(min(left, _TICK))

    def _catch_up(self) -> None:
        state = self._log.catch_up()
        self._key = state.key
        self._notes.keep_if_true_of(state)
        self._notes.commit(state)
        if self._cosigning:
            self._cosigning.nudge()

    def _require_current_key(self) -> None:
        """A handover is noticed when it happens, and not when the next capsule needs the key."""
        if time.monotonic() < self._next_key_check:
            return
        site = self._log.options.site
        self._next_key_check = time.monotonic() + (PATIENCE if "://" in str(site) else _KEY_CHECK)
        if (checkpoint := self._storage.read("checkpoint")) != self._checkpoint:
            if self._handover():
                raise Refused(f"{site} is now signed by another key")
            self._checkpoint = checkpoint

    def _handover(self) -> tuple[int, VerifierKey] | None:
        """When our key handed over, if it has, and the log's key now."""
        options = self._log.options
        with suppress(CapsulelogError):  # Damage is for the writer to tell of.
            named = own_settings(options.site).key
            held = self._key or existing_key(options.site, options.key, named.name).vkey
            succession = succession_of(self._storage, named)
            if handover := succession.end_of(held):
                return handover.time, succession.key
        return None

    def _take_up_new_key(self) -> bool:
        """False if our key has not handed over.

        To lack the new key risks no fork, so that is no `Refused`, and a service may be restarted.
        """
        if not (handover := self._handover()):
            return False
        options = self._log.options
        when, current = handover
        advice = (
            f"the log's key handed over on {date_of(when)}, and {options.site} is now signed by "
            f"{current}. Name that key with --key, CAPSULELOG_KEY or `key` in capsulelog.toml, "
            "and start again"
        )
        try:
            key = existing_key(options.site, self._named_key(), current.name)
        except CapsulelogError as error:
            raise CapsulelogError(f"{advice} ({error})") from None
        if key.vkey != current:
            raise CapsulelogError(advice)
        self._log.close()
        self._log, self._key = Log(replace(options, key=key)), key.vkey
        self._log.texts.ledger += self._inputs
        self._warn(f"the log has a new key, {key.vkey}; going on with it")
        return True

    def _step(self) -> bool:
        """Deal with what there is. False if there was nothing."""
        if self._cosigning and self._cosigning.alarm:
            raise Refused(f"nothing more is signed, since {self._cosigning.alarm}")
        self._require_current_key()
        pieces = self._follower.read()
        if first := next(pieces, None):
            self._append(chain([first], pieces))
        else:
            self._notes.commit()
        return self._recall() or first is not None

    def _recall(self) -> bool:
        """What waits may have been logged by another, or be admitted now, or have waited enough."""
        if self._follower.behind or time.monotonic() < self._next_recall:
            return False
        self._next_recall = time.monotonic() + PATIENCE
        if not self._room:
            return False
        orphans, strays = self._room.orphans(), self._room.strays()
        state = load_state(open_storage(self._log.options.site))
        known = known_to(state, [*strays, *(parent for _, parent, _ in orphans)])
        ready = [stray for stray in strays if stray in known]
        lenient = self._log.options.allow_missing_parent
        for orphan, parent, since in orphans:
            if parent in known or (lenient and time.time() - since >= PATIENCE):
                ready.append(orphan)
        if (rules := (state.notices.heads, state.settings)) != self._rules:
            ready += self._room.unaccepted()
        grown = bool(ready) and self._append((), ready, allow_orphans=lenient)
        self._rules = rules
        return grown

    def _append(
        self, pieces: Iterable[Piece], recalled: Sequence[str] = (), *, allow_orphans: bool = False
    ) -> bool:
        guard = self._log.begin()
        with self._log.admission(keep_going=True, allow_orphans=allow_orphans) as admission:
            intake = Intake(admission, self._log, self._room, self._warn_once)
            intake.gather(pieces, recalled)
            state = self._log.admit(admission)
            intake.settle()
            appended = admission.outcome(state, guard.warnings)
        if intake.newly_waiting:
            waiting = counted(intake.newly_waiting, "capsule waits", "capsules wait")
            self._warn(f"{waiting} for a parent that has not arrived")
        if again := intake.refused_again:
            still = counted(len(again), "capsule is", "capsules are")
            why = f"{again[0].where}: {errors(again[0].findings)[0]}"
            self._warn_once(f"{still} still set aside; the first is {why}")
        if skipped := appended.skipped.get("other"):
            rows = counted(skipped, "row that is not a capsule", "rows that are not capsules")
            self._warn(f"skipped {rows}")
        for warning in appended.warnings:
            self._warn_once(warning)
        grown = bool(appended.added or appended.further_entries)
        if grown or appended.refused:
            self._report(appended)
        self._notes.commit(state)
        if grown and self._cosigning:
            self._cosigning.nudge()
        return grown


class Cosigning:
    """Runs `cosign` after appends, and again, ever more rarely, until it has nothing to warn of."""

    def __init__(self, collector: Collector, interval: float, warn: Warn) -> None:
        self._collector, self._warn = collector, warn
        self._interval = max(interval, _LEAST_PAUSE)
        self._grown, self._stop = threading.Event(), threading.Event()
        self._quiet_until = 0.0
        self.alarm = ""
        """What a witness has shown of another history, if one has."""
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def nudge(self) -> None:
        """There is a new checkpoint."""
        self._grown.set()

    def close(self) -> None:
        """Start no further round."""
        self._stop.set()
        self._grown.set()
        self._thread.join(_FAREWELL)

    def _run(self) -> None:
        pause: float | None = None
        while not self.alarm:
            if self._grown.wait(pause):
                pause = None
            self._grown.clear()
            if self._stop.is_set():
                return
            pause = None if self._round() else min(2 * (pause or self._interval), _LONGEST_PAUSE)
            requests = max(self._collector.requests.values(), default=0)
            self._stop.wait(max(self._interval, requests * _LEAST_PAUSE))

    def _round(self) -> bool:
        try:
            result = self._collector.run()
        except (CapsulelogError, OSError) as error:
            self._tell([f"no cosignature was collected: {error}"])
            return False
        if result.verdict == "failed":
            self.alarm = result.reason
        # That the log grew meanwhile is no news here, and another round is due in any case.
        self._tell([text for text in result.warnings if not text.startswith("The log grew")])
        return not result.warnings

    def _tell(self, warnings: list[str]) -> None:
        """A witness that lags a busy log does so at every round, so that is seldom told."""
        if warnings and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _LONGEST_PAUSE
            for warning in warnings:
                self._warn(warning)
