"""What stays of a withheld capsule's text: its links, which keep its place in its trail.

They are its lines of the index, and name nothing but ids. No entry states them, so this copy is
what lets a rebuild write the same index again.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import cast

from capsuleverify.capsule.links import Kind, Link
from capsuleverify.kernel.entry import Entry
from capsuleverify.log.index import link_lines, parse_line, parse_shard
from capsuleverify.problems import Problem
from capsuleverify.trails.trail import Member

from ..storage.base import Fence, Storage


def _path(capsule_id: str) -> str:
    return f"withheld/{capsule_id[:2]}/{capsule_id}.links.txt"


def keep_links(storage: Storage, entries: Iterable[Entry], fence: Fence) -> None:
    """Call it, in log order, for entries whose text is about to go."""
    for entry in entries:
        path = _path(entry.statement.capsule_id)
        lines = link_lines(entry.outline, entry.position) if entry.outline else []
        if lines and storage.read(path, 1) is None:
            storage.replace({path: "".join(map(str, lines)).encode()}, fence)


def kept_lines(storage: Storage, member: Member) -> list[str]:
    """The lines by which the index leads to a withheld entry from the capsules that it names."""
    with suppress(Problem):
        text = parse_shard(storage.read(_path(member.capsule_id)) or b"", "")
        return [
            line
            for line in text.splitlines(keepends=True)
            if (parsed := parse_line(line)).relation and parsed.entry == member.entry
        ]
    return []


def with_links(member: Member, lines: list[str]) -> Member:
    """A withheld member, with the links that its `kept_lines` give."""
    parsed = map(parse_line, lines)
    return member._replace(
        links=tuple(Link(line.capsule_id, cast(Kind, line.relation)) for line in parsed)
    )
