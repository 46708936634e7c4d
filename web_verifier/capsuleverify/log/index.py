"""The index: where a capsule is, and which entries link to it. It follows from the entries alone.

    <capsule id> <entry>                  the capsule is at that entry
    <capsule id> <entry> confirmed-by     the capsule at that entry links to this id, logged or not

A line goes in `index/a.txt` if its id starts with `a`. Once a shard has 1,024 lines it is closed,
and later lines go one digit further down, to `index/a/3.txt`. So the shards form a prefix tree that
only grows: an append rewrites only small files, and a look-up reads one more shard each time the
log grows 16-fold. Anyone can link to any id, so a shard that is 16 digits deep and has 1,024
lines is full: it takes capsules' own lines, and no more links. So every shard stays small.

The log commits to that tree. A shard's hash is

    SHA-256(0x02 ‖ SHA-256(its lines) ‖ the hashes of its 16 children, if it is closed)

and the root is the hash of a closed shard that has no lines, above the 16 top ones. The last entry
of every append names the root over the entries before some `n`, which is within its own bundle.
With the children's hashes, from `hashes.json`, a look-up proves that it has seen every line.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

from .. import strictjson
from ..capsule.links import KINDS, Link
from ..problems import Contradiction, Malformed, Unproven
from ..text import decimal, is_digest
from ..tlog.tiles import WIDTH
from .entry import IndexRoot

SHARD_LINES = 1024
MAX_DEPTH = 16
MAX_SHARD_BYTES = 16 * 1024 * 1024
DIGITS = "0123456789abcdef"

KEPT_VERSIONS = 16
"""How many of its latest versions a `hashes.json` keeps, for readers whose checkpoint lags."""
MAX_HASHES_BYTES = 64 * 1024

OLD_LINKS_PATH = "withheld/links.json"
MAX_OLD_LINKS_BYTES = 16 * 1024 * 1024

# An index of format 1 or 2 has the first three kinds as they are spelt in `KINDS`. Its readers
# cannot parse these other words, and so never call a line false that they do not expect.
_WORDS = ("confirmed-by", "superseded-by", "followed-by", "answered-by", "cited-by")
_SPELT = dict(zip(KINDS, _WORDS, strict=True))
_MEANT: dict[str, str] = dict(zip((*_WORDS, *KINDS[:3]), (*KINDS, *KINDS[:3]), strict=True))
# Possessive repeats would be quicker, but with them Python 3.11.2 passes a line that is cut short.
_SHARD = re.compile(f"(?:[0-9a-f]{{64}} [0-9]{{1,19}}(?: (?:{'|'.join(_MEANT)}))?\n)*")


# Lines and shards


class Line(NamedTuple):
    """An id, and an entry of that capsule or, with a kind of link, of one that links to it."""

    capsule_id: str
    entry: int
    relation: str = ""


EntryLines = tuple[int, list[str]]
"""An entry's position, and its `lines_of`."""


def lines_of(position: int, capsule_id: str, links: Iterable[Link]) -> list[str]:
    """What one entry adds to the index, in order."""
    linking = (f"{target} {position} {_SPELT[kind]}\n" for target, kind in links)
    return [f"{capsule_id} {position}\n", *linking]


def parse_line(text: str) -> Line:
    """A line of a shard that `parse_shard` has passed."""
    capsule_id, entry, *word = text.split()
    return Line(capsule_id, int(entry), *(_MEANT[one] for one in word))


def lines_in(text: str, capsule_id: str) -> Iterator[Line]:
    """The lines of a shard about an id, or about the ids that start so."""
    end = 0
    while (start := text.find(capsule_id, end)) >= 0:
        end = text.index("\n", start)
        if start == 0 or text[start - 1] == "\n":
            yield parse_line(text[start:end])


def shard_path(prefix: Iterable[str]) -> str:
    """Where the shard for the ids with this start is."""
    return f"index/{'/'.join(prefix)}.txt"


def parse_shard(data: bytes, prefix: str) -> str:
    """The shard's text. One that is malformed proves nothing, and accuses nobody."""
    text = data.decode("latin-1")
    if not _SHARD.fullmatch(text):
        raise Unproven(f"{shard_path(prefix)} is cut short, or is not an index file", "unreadable")
    return text


def is_format_3(text: str) -> bool:
    """Whether a shard has a word that no older index has."""
    return any(word in text for word in _WORDS)


def before(text: str, size: int) -> str:
    """A shard as it was when the log had `size` entries. Its lines are in the order of theirs."""
    end = len(text)
    while end and parse_line(text[(start := text.rfind("\n", 0, end - 1) + 1) : end]).entry >= size:
        end = start
    return text[:end]


def is_closed(prefix: str, lines: int) -> bool:
    """Whether a shard with so many lines passes later ones down to its children."""
    return not prefix or (lines >= SHARD_LINES and len(prefix) < MAX_DEPTH)


def is_full(prefix: str, lines: int) -> bool:
    """Whether a shard with so many lines leaves out later links, having nowhere to pass them."""
    return lines >= SHARD_LINES and len(prefix) == MAX_DEPTH


def divide(prefix: str, lines: int, more: list[str]) -> tuple[list[str], list[str]]:
    """Of `more` lines, those that a shard with so many takes, and those that it passes down."""
    room = max(0, SHARD_LINES - lines)
    if len(prefix) == MAX_DEPTH:
        return more[:room] + [line for line in more[room:] if not parse_line(line).relation], []
    return more[:room], more[room:]


# Hashes


def shard_hash(lines_hash: bytes, children: Sequence[bytes] = ()) -> bytes:
    """From the SHA-256 of its lines and, if it is closed, the hashes of its children."""
    return sha256(b"".join([b"\x02", lines_hash, *children])).digest()


_NO_LINES = sha256().digest()
EMPTY_SHARD = shard_hash(_NO_LINES)
NO_CHILDREN = (EMPTY_SHARD,) * len(DIGITS)
EMPTY_INDEX = IndexRoot(0, shard_hash(_NO_LINES, NO_CHILDREN))


def hashes_path(prefix: Iterable[str]) -> str:
    """Where the hashes of a closed shard's children are. The root's prefix is empty."""
    return "/".join(["index", *prefix, "hashes.json"])


class Hashes(NamedTuple):
    """A closed shard's `hashes.json`: `{"lines": hex, "children": {"<n>": {"<digit>": hex}}}`.

    There is a version for each named root under which a child changed. It lists those children, and
    the oldest version lists them all.
    """

    lines: bytes
    versions: dict[int, tuple[bytes, ...]]

    def at(self, size: int) -> tuple[bytes, ...] | None:
        """The children's hashes under the root over `size` entries, if that is still kept."""
        kept = [one for one in self.versions if one <= size]
        return self.versions[max(kept)] if kept else None

    def then(self, size: int, children: tuple[bytes, ...]) -> "Hashes":
        """With a newer version. What an unfinished append wrote past it is dropped."""
        earlier = sorted(one for one in self.versions if one < size)
        if earlier and self.versions[earlier[-1]] == children:
            return Hashes(self.lines, {one: self.versions[one] for one in earlier})
        kept = {one: self.versions[one] for one in earlier[1 - KEPT_VERSIONS :]}
        return Hashes(self.lines, kept | {size: children})

    def serialize(self) -> bytes:
        """The file."""
        written, last = {}, (b"",) * len(DIGITS)
        for size, children in sorted(self.versions.items()):
            changes = zip(DIGITS, children, last, strict=True)
            written[str(size)] = {digit: now.hex() for digit, now, was in changes if now != was}
            last = children
        return strictjson.as_line({"lines": self.lines.hex(), "children": written}) + b"\n"


def parse_hashes(data: bytes, prefix: str) -> Hashes:
    """Nothing in it is verified. One that is malformed accuses nobody."""
    try:
        value, versions, known = strictjson.loads(data), {}, dict[str, bytes]()
        for size, changed in value["children"].items():
            known |= {digit: _unhex(text) for digit, text in changed.items()}
            versions[decimal(size)] = tuple(known[digit] for digit in DIGITS)
        return Hashes(_unhex(value["lines"]), versions)
    except (Malformed, LookupError, TypeError, AttributeError):
        raise Unproven(f"{hashes_path(prefix)} is not a list of hashes", "unreadable") from None


def _unhex(text: object) -> bytes:
    if not is_digest(text):
        raise Malformed("it is no hash")
    return bytes.fromhex(text)


def prove_lookup(
    capsule_id: str,
    root: bytes,
    shard: Callable[[str], str],
    children: Callable[[str], Sequence[bytes]],
) -> list[Line]:
    """Every line about an id under a root, from shards and hashes that are checked on the way."""
    found: list[Line] = []
    expected = root
    for prefix in (capsule_id[:depth] for depth in range(MAX_DEPTH + 1)):
        if expected in (EMPTY_SHARD, EMPTY_INDEX.root):
            break
        text = shard(prefix) if prefix else ""
        closed = is_closed(prefix, text.count("\n"))
        below = children(prefix) if closed else ()
        fits = len(below) == closed * len(DIGITS) and all(len(one) == 32 for one in below)
        if not fits or shard_hash(sha256(text.encode()).digest(), below) != expected:
            raise stale(prefix, closed)
        if is_full(prefix, text.count("\n")):
            many = "too many entries link to it for the index to list them; ask with a query"
            raise Unproven(many, "too_many_members")
        found += lines_in(text, capsule_id)
        if not closed:
            break
        expected = below[DIGITS.index(capsule_id[len(prefix)])]
    return found


def stale(prefix: str, closed: bool = False) -> Unproven:
    """A file that lags behind the checkpoint cannot be told from one that was altered."""
    files = [*([shard_path(prefix)] if prefix else []), *([hashes_path(prefix)] if closed else [])]
    return Unproven(
        f"{' or '.join(files)} is not the one that the log committed to. A cache may be behind, so "
        "try again in a few minutes",
        "stale_index",
    )


# The whole tree


class _Shard:
    """A shard while lines are added to it."""

    __slots__ = ("below", "children", "count", "digest", "hash", "last_entry", "lines")

    def __init__(self) -> None:
        self.lines, self.count, self.last_entry = sha256(), 0, -1
        self.digest = _NO_LINES
        """Of its lines. It is final once the shard is closed."""
        self.children: list[bytes] | None = None
        """Set once it is closed. Each is the hash that the child had when last asked."""
        self.below: dict[str, _Shard] = {}
        self.hash: bytes | None = EMPTY_SHARD
        """None if it has changed since it was last asked."""


class ShardState(NamedTuple):
    """What a shard must hold."""

    prefix: str
    lines: int
    digest: bytes
    last_entry: int


class IndexTree:
    """The hashes of an index as entries are added. It keeps no lines, so any log fits in memory."""

    def __init__(
        self, start: IndexRoot = EMPTY_INDEX, read: Callable[[str], bytes | None] = lambda _: None
    ) -> None:
        """It goes on from a root that is trusted. Each file that it reads is held to that root."""
        self._start, self._read = start, read
        self.size = start.size
        """Every line of an entry before this one is in the tree. Later ones wait."""
        self._waiting: deque[EntryLines] = deque()
        self._top: _Shard | None = None
        self.hashes: dict[str, Hashes] = {}
        """The new content of each `hashes.json` that has changed, by prefix."""
        self._stored: dict[str, Hashes] = {}

    def add(self, position: int, lines: list[str]) -> None:
        """Take an entry's lines, in log order."""
        self.extend([(position, lines)])

    def extend(self, entries: Sequence[EntryLines]) -> None:
        """Take some entries of one bundle. No root is named before the start of that."""
        self._advance(entries[0][0] - entries[0][0] % WIDTH)
        self._waiting += entries

    def root_at(self, size: int) -> bytes:
        """The root over the entries before `size`, which must all have been added."""
        if size < self.size:
            raise Contradiction(f"it goes back to the root over {size:,} entries", "false_root")
        self._advance(size)
        return self._rehash("", self._top) if self._top else self._start.root

    def shards(self) -> Iterator[ShardState]:
        """Add every line that waits, and list the shards. For a tree that started empty."""
        self._advance(self._waiting[-1][0] + 1 if self._waiting else 0)
        pending = [("", self._top)] if self._top else []
        for prefix, shard in pending:
            pending += [(prefix + digit, child) for digit, child in sorted(shard.below.items())]
            if prefix:
                yield ShardState(prefix, shard.count, shard.lines.digest(), shard.last_entry)

    def _advance(self, size: int) -> None:
        while self._waiting and self._waiting[0][0] < size:
            position, lines = self._waiting.popleft()
            for line in lines:
                self._add_line(line, position)
        self.size = max(self.size, size)

    def _add_line(self, line: str, position: int) -> None:
        shard = self._top = self._top or self._load("", self._start.root)
        depth = 0
        while shard.children is not None:
            shard.hash, digit = None, line[depth]
            depth += 1
            if digit not in shard.below:
                shard.below[digit] = self._load(line[:depth], shard.children[int(digit, 16)])
            shard = shard.below[digit]
        if depth == MAX_DEPTH and is_full(line[:depth], shard.count) and parse_line(line).relation:
            return
        shard.lines.update(line.encode())
        shard.count += 1
        shard.hash, shard.last_entry = None, position
        if shard.count == SHARD_LINES and is_closed(line[:depth], shard.count):
            shard.digest, shard.children = shard.lines.digest(), list(NO_CHILDREN)

    def _load(self, prefix: str, expected: bytes) -> _Shard:
        """The shard as it was under the trusted root. Raises `Unproven` if its files are not so."""
        shard, size = _Shard(), self._start.size
        if prefix and size:
            text = before(parse_shard(self._read(shard_path(prefix)) or b"", prefix), size)
            shard.lines.update(text.encode())
            shard.digest, shard.count = shard.lines.digest(), text.count("\n")
        if expected == EMPTY_INDEX.root:
            shard.children = list(NO_CHILDREN)
        elif is_closed(prefix, shard.count):
            stored = parse_hashes(self._read(hashes_path(prefix)) or b"", prefix)
            self._stored[prefix] = stored._replace(lines=shard.digest)
            shard.children = list(stored.at(size) or ())
        shard.hash = shard_hash(shard.digest, shard.children or ())
        if shard.hash != expected:
            raise stale(prefix, shard.children is not None)
        return shard

    def _rehash(self, prefix: str, shard: _Shard) -> bytes:
        if shard.hash is None and shard.children is None:
            shard.hash = shard_hash(shard.lines.digest())
        elif shard.hash is None and shard.children is not None:
            for digit, child in shard.below.items():
                shard.children[int(digit, 16)] = self._rehash(prefix + digit, child)
            shard.hash = shard_hash(shard.digest, shard.children)
            earlier = self.hashes.get(prefix) or self._stored.get(prefix, Hashes(shard.digest, {}))
            self.hashes[prefix] = earlier.then(self.size, tuple(shard.children))
        assert shard.hash
        return shard.hash


# Entries from before format 3

OldLinks = dict[int, tuple[Link, ...] | None]
"""The links of entries that name none and whose text is off the site. None where they are lost."""


def parse_old_links(data: bytes) -> OldLinks:
    """`{"<entry>": [[kind, id], ...] or null}`. Only a root can vouch for it."""
    try:
        return {
            decimal(entry): None if links is None else tuple(_old_link(*one) for one in links)
            for entry, links in strictjson.loads(data).items()
        }
    except (Malformed, TypeError, AttributeError):
        raise Unproven(f"{OLD_LINKS_PATH} is not a list of links", "unreadable") from None


def _old_link(kind: object, target: object) -> Link:
    if kind not in KINDS or not is_digest(target):
        raise Malformed("it is no link")
    return Link(target, KINDS[KINDS.index(kind)])


def serialize_old_links(old: OldLinks) -> bytes:
    """The file."""
    spelt = {
        str(entry): links and [[kind, target] for target, kind in links]
        for entry, links in sorted(old.items())
    }
    return strictjson.as_line(spelt) + b"\n"
