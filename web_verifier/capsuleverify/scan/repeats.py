"""Holding the site's list of repeated capsules to the entries."""

from collections.abc import Iterable

from ..kernel.report import Checklist
from ..log.index import Line
from ..log.repeats import REPEATS_PATH, Repeats
from ..problems import Contradiction


def check_repeats(listed: Repeats, further: Iterable[Line], checks: Checklist) -> None:
    """`further` are entries that are not their capsule's first. A list may be absent or behind."""
    for capsule_id, position, _ in further:
        if listed.rules_out(capsule_id, position + 1):
            hidden = Contradiction(f"{REPEATS_PATH} hides it", "false_index")
            checks.problem("index", hidden, f"entry {position:,}")
