"""What a question takes from a capsule beyond its outline. It is a pure function of one entry.

A *source* names one such thing: a member of the capsule, one of its digests, or when it was logged.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any

from ..capsule.disclosure import digests_of
from ..capsule.outline import MAX_NAME, shortened
from ..kernel.entry import Entry

MEMBER, DIGEST, LOGGED = "member:", "digest:", "logged"
"""The first is followed by a dotted path, and the second by a key of `DIGESTS`."""

Picks = dict[str, Any]
"""Small JSON for each source. It is None where the capsule has no such thing."""


def picks_of(entry: Entry, sources: Collection[str]) -> Picks:
    """Of an entry that has passed its checks, and has its text."""
    capsule = json.loads(entry.line or b"")["capsule"]  # The checks have parsed it strictly.
    digests = digests_of(capsule) if any(one.startswith(DIGEST) for one in sources) else {}
    picks: Picks = {}
    for source in sources:
        if source == LOGGED:
            picks[source] = entry.statement.time
        elif source.startswith(DIGEST):
            digest = digests.get(source.removeprefix(DIGEST))
            picks[source] = digest and list(digest)
        else:
            picks[source] = _small(at_path(capsule, source.removeprefix(MEMBER).split(".")))
    return picks


def at_path(value: Any, path: Sequence[str]) -> Any:
    """None if there is nothing there. A step may number a list's item, and a name may have dots."""
    if not path:
        return value
    if isinstance(value, list):
        numbered = path[0].isdecimal() and len(path[0]) < 10 and int(path[0]) < len(value)
        return at_path(value[int(path[0])], path[1:]) if numbered else None
    for steps in range(1, len(path) + 1) if isinstance(value, dict) else ():
        if (name := ".".join(path[:steps])) in value:
            return at_path(value[name], path[steps:])
    return None


def text_of(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _small(value: Any) -> Any:
    text = text_of(value)
    return shortened(text) if len(text) > MAX_NAME else value
