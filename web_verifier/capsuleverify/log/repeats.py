"""The list of capsules that have more than one entry: `{"size": n, "ids": [start of an id]}`.

An ancestor that lies in its child's bundle is found there. All that its look-up would add is
whether it has other entries, and this one file says that of every capsule. Like a look-up that is
not proved, it is the host's word, and an audit holds it to the entries.
"""

from collections.abc import Iterable
from typing import NamedTuple

from .. import strictjson
from ..problems import Malformed

REPEATS_PATH = "index/repeats.json"
MAX_REPEATS_BYTES = 64 * 1024
MAX_REPEATS = 4096
_DIGITS = 8


class Repeats(NamedTuple):
    """Of the first `size` entries."""

    size: int = 0
    ids: frozenset[str] | None = frozenset()
    """None if there are too many to list."""

    def rules_out(self, capsule_id: str, size: int) -> bool:
        """Whether it says that the capsule has no second entry among the first `size`."""
        return self.ids is not None and size <= self.size and capsule_id[:_DIGITS] not in self.ids

    def adding(self, capsule_ids: Iterable[str]) -> "Repeats":
        """With more capsules that have been logged again."""
        if self.ids is None:
            return self
        ids = self.ids.union(one[:_DIGITS] for one in capsule_ids)
        return self._replace(ids=ids if len(ids) <= MAX_REPEATS else None)

    def serialize(self) -> bytes:
        """The file."""
        ids = None if self.ids is None else sorted(self.ids)
        return strictjson.as_line({"size": self.size, "ids": ids}) + b"\n"


UNKNOWN = Repeats(0, None)
"""What a site that has no list says."""


def parse_repeats(data: bytes) -> Repeats:
    """A file that is no such list rules nothing out."""
    try:
        value = strictjson.loads(data)
    except Malformed:
        return UNKNOWN
    match value:
        case {"size": int(size), "ids": None}:
            return Repeats(size, None)
        case {"size": int(size), "ids": list(ids)} if all(
            isinstance(one, str) and len(one) == _DIGITS for one in ids
        ):
            return Repeats(size, frozenset(ids))
    return UNKNOWN
