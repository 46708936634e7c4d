"""Holding the site's list of repeated capsules to the entries."""

from collections.abc import Mapping

from ..kernel.report import Checklist
from ..log.repeats import REPEATS_PATH, Repeats
from ..problems import Contradiction


def check_repeats(listed: Repeats, further: Mapping[int, str], checks: Checklist) -> None:
    """`further` has the entries that repeat a capsule. A list may be absent or behind."""
    for position, capsule_id in sorted(further.items()):
        if listed.rules_out(capsule_id, position + 1):
            hidden = Contradiction(f"{REPEATS_PATH} hides it", "false_index")
            checks.problem("index", hidden, f"entry {position:,}")
