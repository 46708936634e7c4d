"""The index: where to find a capsule and those that link to it. It is a hint, and proves nothing.

    <capsule id> <entry>           the capsule is at that entry
    <capsule id> <entry> <kind>    the capsule at that entry links to this id, logged or not

An old spelling of `confirms` or `supersedes` is written as the capsule has it, and read as the kind
that it stands for. Earlier releases wrote `child` for those, and no line for a citation. They
cannot parse the other words, and so never call such a line false.

A line goes in `index/a.txt` if its id starts with `a`. Once a shard has 1,024 lines it never
changes again, and later lines go one digit further down, to `index/a/3.txt`. The 16 top shards
always exist. So an append rewrites only small files, and a look-up reads one more shard each time
the log grows 16-fold.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..capsule.links import KINDS, OLD_SPELLINGS
from ..capsule.outline import Outline
from ..problems import Unproven
from ..text import is_digest

SHARD_LINES = 1024
MAX_DEPTH = 16
MAX_SHARD_BYTES = 16 * 1024 * 1024
_WORDS = "|".join((*KINDS, *OLD_SPELLINGS))
# Possessive repeats would be quicker, but with them Python 3.11.2 passes a line that is cut short.
_SHARD = re.compile(f"(?:[0-9a-f]{{64}} [0-9]{{1,19}}(?: (?:{_WORDS}))?\n)*")


class Line(NamedTuple):
    """An id, and an entry of that capsule or, with a kind of link, of one that links to it."""

    capsule_id: str
    entry: int
    relation: str = ""

    def __str__(self) -> str:
        return line_text(*self)


def line_text(capsule_id: str, entry: int, relation: str = "") -> str:
    """A line as a shard has it."""
    return f"{capsule_id} {entry} {relation}\n" if relation else f"{capsule_id} {entry}\n"


def link_lines(outline: Outline, entry: int) -> list[Line]:
    """The lines, as they are spelt, that lead to the capsule at this entry from those it names."""
    lines = [Line(target, entry, kind) for target, kind in outline.links]
    chain = outline.link
    if chain and chain.relation in OLD_SPELLINGS and is_digest(chain.parent):
        lines[0] = Line(chain.parent, entry, chain.relation)
    return lines


def parse_line(text: str) -> Line:
    """A line of a shard that `parse_shard` has passed."""
    capsule_id, entry, *words = text.split()
    return Line(capsule_id, int(entry), *(OLD_SPELLINGS.get(word, word) for word in words))


def shard_path(prefix: Iterable[str]) -> str:
    """Where the shard for the ids with this start is."""
    return f"index/{'/'.join(prefix)}.txt"


def parse_shard(data: bytes, prefix: str) -> str:
    """The shard's text. One that is malformed proves nothing, and accuses nobody."""
    text = data.decode("latin-1")
    if not _SHARD.fullmatch(text):
        raise Unproven(f"{shard_path(prefix)} is cut short, or is not an index file", "unreadable")
    return text
