"""Reading untrusted JSON so that whatever was not read can be named afterwards."""

import re
from collections.abc import Iterator
from typing import Any

from ..capsule.canonical import MAX_SAFE_INTEGER
from ..problems import Contradiction, Malformed, Unproven
from ..strictjson import JsonObject
from ..text import is_digest, quoted, visible


def same(one: Any, other: Any) -> bool:
    """Whether two JSON values are equal, with neither `true` nor 1.0 passing for 1."""
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(same(one[name], other[name]) for name in one)
    if isinstance(one, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other)


def hashes(value: Any, path: str) -> list[bytes]:
    """A JSON list of SHA-256 hashes in lowercase hex."""
    if not (isinstance(value, list) and all(map(is_digest, value))):
        raise Malformed(f"{path} is not a list of hashes in lowercase hex")
    return list(map(bytes.fromhex, value))


class Members:
    """A JSON object that remembers which members were taken from it, at any depth.

    Whoever takes a member must check it. A member that is absent or has the wrong form
    raises `Malformed`, with its path.
    """

    def __init__(self, value: Any, path: str = "") -> None:
        if not isinstance(value, dict):
            raise Malformed(f"{path or 'it'} is not a JSON object")
        self.raw: JsonObject = value
        """For a look that does not count as reading."""
        self._path = path
        self._taken: dict[str, list[Members]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.raw

    def __iter__(self) -> Iterator[str]:
        return iter(self.raw)

    def path(self, name: str) -> str:
        """Where a member is in the file, fit to be shown."""
        step = name[:12] if is_digest(name) else visible(name, 60)
        return f"{self._path}.{step}" if self._path else step

    def take(self, name: str) -> Any:
        """A member whole, whatever it is."""
        if name not in self.raw:
            raise Malformed(f"{self.path(name)} is missing")
        self._taken.setdefault(name, [])
        return self.raw[name]

    def take_all(self) -> None:
        """Mark every member as read, once the object has been reported as a whole."""
        self._taken = {name: [] for name in self.raw}

    def text(self, name: str) -> str:
        if not isinstance(value := self.take(name), str):
            raise Malformed(f"{self.path(name)} is not text")
        return value

    def number(self, name: str) -> int:
        if type(value := self.take(name)) is not int or not 0 <= value <= MAX_SAFE_INTEGER:
            raise Malformed(f"{self.path(name)} is not a whole number from 0 to 2^53 - 1")
        return value

    def hex(self, name: str) -> bytes:
        if not re.fullmatch("[0-9a-f]*", text := self.text(name)) or len(text) % 2:
            raise Malformed(f"{self.path(name)} is not lowercase hex")
        return bytes.fromhex(text)

    def hash(self, name: str) -> bytes:
        if not is_digest(value := self.take(name)):
            raise Malformed(f"{self.path(name)} is not a hash in lowercase hex")
        return bytes.fromhex(value)

    def hashes(self, name: str) -> list[bytes]:
        return hashes(self.take(name), self.path(name))

    def items(self, name: str) -> list[Any]:
        """A member that is a list, with its items whole."""
        if not isinstance(value := self.take(name), list):
            raise Malformed(f"{self.path(name)} is not a list")
        return value

    def object(self, name: str) -> "Members":
        """A member that is an object, none of whose own members is read yet."""
        value = self.take(name)
        if not self._taken[name]:
            self._taken[name] = [Members(value, self.path(name))]
        return self._taken[name][0]

    def objects(self, name: str) -> list["Members"]:
        items, path = self.items(name), self.path(name)
        self._taken[name] = [Members(item, f"{path}[{at}]") for at, item in enumerate(items)]
        return self._taken[name]

    def agree(self, source: str, **expected: Any) -> None:
        """Each of these members repeats a value that `source` has settled."""
        for name, value in expected.items():
            if not same(self.take(name), value):
                raise Contradiction(f"{self.path(name)} does not agree with {source}", "mismatch")

    def supported(self, **known: Any) -> None:
        """Each of these members names a form, and it is the one that we read."""
        for name, value in known.items():
            if not same(found := self.take(name), value):
                raise Unproven(
                    f"{self.path(name)} is {quoted(found)}, which needs a newer verifier",
                    "unsupported",
                )

    def unread(self) -> Iterator[str]:
        """The path of every member that nobody took."""
        for name in self.raw:
            if name not in self._taken:
                yield self.path(name)
            for inner in self._taken.get(name, ()):
                yield from inner.unread()
