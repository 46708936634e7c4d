"""`publish --watch` on a terminal or under a service manager."""

import json
import signal
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from capsuleverify.capsule.findings import errors
from capsuleverify.text import counted

from ..log.outcome import Appended, result_of
from ..log.writer import Log
from ..system.files import StrPath
from ..watching.watcher import Watcher
from .terminal import complain, say, tell


def run_watcher(
    log: Log,
    inputs: Sequence[str],
    interval: float | None,
    policy: StrPath | None,
    named_key: Callable[[], str | None],
    *,
    as_json: bool,
) -> None:
    """Run until SIGTERM or Ctrl-C, which let the batch finish. A second one does not wait."""
    signals: list[int] = []

    def stop(number: int, _: object) -> None:
        signals.append(number)
        signal.signal(number, signal.SIG_DFL)

    with closing(log):
        report, warn = partial(_report, as_json=as_json), partial(complain, "warning")
        watcher = Watcher(log, inputs, report, warn, interval, policy, named_key)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, stop)
        tell(f"Watching {', '.join(inputs)}")
        watcher.run(lambda: bool(signals))


def _report(batch: Appended, *, as_json: bool) -> None:
    for one in batch.refused:
        for finding in errors(one.findings):
            tell(f"{one.where}: error: {finding}")
    if as_json:
        print(json.dumps(result_of(batch).to_json()))
        return
    parts = [f"added {counted(batch.added, 'capsule')}"]
    if batch.further_entries:
        parts.append(f"{batch.further_entries:,} gained signatures")
    if batch.refused:
        parts.append(f"set aside {len(batch.refused):,}")
    say(f"{', '.join(parts)}; the log's size is {batch.size}")
