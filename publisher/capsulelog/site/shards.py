"""Adding lines to the index. `capsuleverify.log.index` describes the layout."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile
from typing import IO

from capsuleverify.log.index import MAX_DEPTH, SHARD_LINES, shard_path

from ..storage.base import Fence, Storage


class NewLines:
    """Lines wait in nameless files, one for each first digit, so few are in memory at once."""

    def __init__(self) -> None:
        self._spools: dict[str, IO[str]] = {}

    def add(self, lines: Iterable[str]) -> None:
        """Keep lines, which come in log order, until `write`."""
        for line in lines:
            if line[0] not in self._spools:
                self._spools[line[0]] = TemporaryFile("w+", encoding="ascii")  # noqa: SIM115
            self._spools[line[0]].write(line)

    def write(self, storage: Storage, base: int, fence: Fence) -> set[str]:
        """The lines are for entries from `base` on. Returns the shards that took some."""
        # Every top shard exists, so that a lost one is not taken for an empty one.
        unused = [] if base else sorted(set("0123456789abcdef") - self._spools.keys())
        storage.replace(empty := {shard_path(digit): b"" for digit in unused}, fence, pages=True)
        written = set(empty)
        for digit, spool in self._spools.items():
            with spool:
                spool.seek(0)
                files = dict(_extend(storage, digit, spool.readlines(), base))
            storage.replace(files, fence, pages=not base)
            written.update(files)
        return written


def _extend(
    storage: Storage, prefix: str, lines: list[str], base: int
) -> Iterator[tuple[str, bytes]]:
    stored = (storage.read(shard_path(prefix)) if base else None) or b""
    kept = stored.decode("ascii", "replace").splitlines(keepends=True)
    while kept and not _precedes(kept[-1], base):  # An earlier try at this job added these.
        kept.pop()
    room = max(0, SHARD_LINES - len(kept)) if len(prefix) < MAX_DEPTH else len(lines)
    if room:
        yield shard_path(prefix), "".join(kept + lines[:room]).encode()
    deeper = defaultdict(list)
    for line in lines[room:]:
        deeper[line[: len(prefix) + 1]].append(line)
    for longer, rest in deeper.items():
        yield from _extend(storage, longer, rest, base)


def _precedes(line: str, base: int) -> bool:
    entry = line[65:].partition(" ")[0].strip()
    return entry.isdigit() and int(entry) < base
