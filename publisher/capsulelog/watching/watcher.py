"""The loop of `publish --watch`: read what is new, append it, note that, and wait."""

import gc
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import lru_cache, partial
from itertools import chain

from capsuleverify.inputs.pieces import Piece
from capsuleverify.log.signed_entry import Heads
from capsuleverify.text import counted

from ..errors import CapsulelogError, Outage, Refused
from ..log.outcome import Appended
from ..log.state import load_state
from ..log.writer import Log
from ..reader.remote import read_policy
from ..result import Result
from ..storage.locate import open_storage
from ..system.files import StrPath
from ..witness.cosign import cosign
from .follower import Follower, Warn
from .intake import Intake, known_to
from .notes import Notes, WaitingRoom

# Seconds. An append is a few writes to a disk, dozens of requests to a bucket, or a deployment.
DIRECTORY_INTERVAL, BUCKET_INTERVAL, PUSH_INTERVAL = 0.1, 5.0, 120.0
PATIENCE = 10.0
"""How often what waits is looked for in the log, and how long an orphan that is allowed waits."""
FIRST_RETRY, _LAST_RETRY = 1.0, 60.0
_TICK = 0.1
_LEAST_PAUSE = 5.0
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
    ) -> None:
        """`interval` is the least time from the start of one append to the start of the next."""
        if "-" in inputs:
            raise CapsulelogError("--watch follows files, folders and buckets, not standard input")
        list(log.apart(inputs, site_too=True))
        self._log, self._inputs = log, inputs
        self._report, self._policy = report, policy
        self._warn, self._warn_once = warn, lru_cache(1024)(warn)
        usual = BUCKET_INTERVAL if "://" in str(log.options.site) else DIRECTORY_INTERVAL
        self._interval = (
            (PUSH_INTERVAL if log.options.push else usual) if interval is None else interval
        )
        self._listing = BUCKET_INTERVAL if interval is None else interval
        self._next_recall = 0.0
        self._notices: Heads | None = None

    def run(self, stopped: Callable[[], bool]) -> None:
        """Until `stopped` says so, between two batches. Raises `Refused` at risk of a fork."""
        log = self._log
        places = [
            p if "://" in p else os.path.abspath(p) for p in (str(log.options.site), *self._inputs)
        ]
        with ExitStack() as stack:
            task = [*places, *sorted(key.hex() for key in log.producers)]
            self._notes = stack.enter_context(closing(Notes(task)))
            self._room = WaitingRoom(self._notes.database)
            follower = Follower(self._inputs, self._notes, self._listing, self._warn_once)
            self._follower = stack.enter_context(closing(follower))
            self._cosigning = None
            if self._policy is not None:
                read_policy(self._policy)  # So that a mistake in it is told now.
                ask = partial(cosign, log.options.site, self._policy, push=log.options.push)
                cosigning = Cosigning(ask, self._interval, self._warn)
                self._cosigning = stack.enter_context(closing(cosigning))
            gc.freeze()  # What is loaded by now stays, so a collection need not look at it.
            stack.callback(gc.unfreeze)
            self._loop(stopped)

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
                # What fails before anything has worked is more likely a mistake in the command.
                if not isinstance(error, Outage) and (isinstance(error, Refused) or not has_run):
                    raise
                self._warn(f"{error}; trying again in {retry:g} s")
                self._notes.database.rollback()
                self._follower.start_over()
                in_step = False
                resume = time.monotonic() + retry
                retry = min(2 * retry, _LAST_RETRY)
            while (left := resume - time.monotonic()) > 0 and not stopped():
                time.sleep(min(left, _TICK))

    def _catch_up(self) -> None:
        state = self._log.catch_up()
        self._notes.keep_if_true_of(state)
        self._notes.commit(state)
        if self._cosigning:
            self._cosigning.nudge()

    def _step(self) -> bool:
        """Deal with what there is. False if there was nothing."""
        if self._cosigning and self._cosigning.alarm:
            raise Refused(f"nothing more is signed, since {self._cosigning.alarm}")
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
        if state.notices.heads != self._notices:  # A producer may have been registered.
            ready += self._room.unaccepted()
        grown = bool(ready) and self._append((), ready, allow_orphans=lenient)
        self._notices = state.notices.heads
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

    def __init__(self, cosign: Callable[[], Result], interval: float, warn: Warn) -> None:
        self._cosign, self._interval, self._warn = cosign, max(interval, _LEAST_PAUSE), warn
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
            self._stop.wait(self._interval)

    def _round(self) -> bool:
        try:
            result = self._cosign()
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
