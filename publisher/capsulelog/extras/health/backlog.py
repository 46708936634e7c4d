"""What waits in a ledger, by the very rules that `publish` would apply."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from capsuleverify.capsule.findings import errors
from capsuleverify.ports import Progress

from ...files import StrPath
from ...intake.inputs import Inputs
from ...log.plan import NO_PARENT
from ...log.state import State
from ...log.writer import Log, Options
from .facts import Backlog


def backlog_of(
    site: StrPath,
    state: State,
    inputs: Inputs,
    producer_keys: Iterable[StrPath],
    now: int,
    progress: Progress,
) -> Backlog:
    """A capsule has waited since its own timestamp, which is all that a ledger says of time."""

    def sealed_at(text: bytes | None) -> int:
        with suppress(ValueError, TypeError, KeyError, OverflowError):
            return min(
                now, int(datetime.fromisoformat(json.loads(text or "")["timestamp"]).timestamp())
            )
        return 0

    with (
        Log(Options(site, producer_keys=producer_keys, progress=progress)) as log,
        log.admission(keep_going=True) as admission,
    ):
        log.load(admission, inputs, ())
        times = [min((sealed_at(new.text) for new in admission.preview(state)), default=now)]
        tally, orphans = admission.tally, 0
        for one in tally.refused:
            sound = admission.batch.sound(one.capsule_id or "")
            if sound and {finding.code for finding in errors(one.findings)} <= NO_PARENT:
                orphans += 1
                times.append(sealed_at(sound.text))
    waiting = tally.added + tally.further_entries
    since = min(times) if waiting or orphans else None
    return Backlog(waiting, orphans, len(tally.refused) - orphans, since)
