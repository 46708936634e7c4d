"""What the text in Explore's one search box may mean."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..log.permalink import parse_address
from ..problems import Malformed
from ..text import quoted
from ..trails.trail import Filter, Trail

_SHORTEST_ID = 4


class Choice(NamedTuple):
    """One reading of the text, and the filter that it stands for."""

    label: str
    terms: dict[str, str]
    trails: int
    """How many trails match."""


def choices(text: str, trails: Sequence[Trail]) -> list[Choice]:
    """Each reading that finds something. "1001" can be an order, an entry and an id's start."""
    text, lower = text.strip(), text.strip().lower()
    readings = [(f"Actions with {quoted(text)} in their id", Filter(action=text))] if text else []
    if text.startswith(("http://", "https://")):
        with suppress(Malformed):
            lower = str(parse_address(text).target)
    if re.fullmatch("#?[0-9][0-9,]{0,24}", lower):
        entry = int(re.sub("[#,]", "", lower))
        ids = (m.capsule_id for trail in trails for m in trail.members if m.entry == entry)
        readings += [(f"Entry {entry:,} of the log", Filter(capsule=one)) for one in ids]
    if re.fullmatch(f"[0-9a-f]{{{_SHORTEST_ID},64}}", lower):
        what = "The capsule" if len(lower) == 64 else "Capsules whose id starts with"
        readings.append((f"{what} {lower}", Filter(capsule=lower)))
    # A withheld trail might hold any action, and must not put that reading before a certain one.
    readings.sort(key=lambda reading: not any(map(reading[1].is_met_by, trails)))
    found = (Choice(label, one.terms, sum(map(one.matches, trails))) for label, one in readings)
    return [choice for choice in found if choice.trails]
