"""The largest tree that a key has signed on this machine.

A site cannot tell that it is an old copy of itself. This file, kept apart from both the site and
the key, can. A machine without one starts from whatever the site shows.
"""

from contextlib import AbstractContextManager

import platformdirs

from capsuleverify.tlog.note import VerifierKey

from ..errors import CapsulelogError
from ..storage.directory import Directory
from .jobs import Head


class HighWaterMark:
    """One log's high-water mark, in the user's state folder."""

    def __init__(self, key: VerifierKey) -> None:
        self._folder = Directory(platformdirs.user_state_path("capsulelog") / key.public.hex())

    def __str__(self) -> str:
        return f"{self._folder}/signed"

    def lock(self) -> AbstractContextManager[object]:
        """Held from check to advance, so two copies of a site cannot both pass the check."""
        return self._folder.lock()

    def read(self) -> Head | None:
        """None on a machine that has signed nothing for this log."""
        return self._read("signed")

    def advance(self, head: Head) -> None:
        """Durably remember this root, unless a larger tree is remembered."""
        mark = self.read()
        if mark is None or mark.size < head.size:
            self._write("signed", head)

    def claim(self) -> Head | None:
        """The root of an unsigned job that was pushed from here, to an outcome not yet known."""
        return self._read("claimed")

    def note_claim(self, head: Head | None) -> None:
        """Remember a job before it is pushed or, given None, forget one whose outcome is known."""
        if head:
            self._write("claimed", head)
        else:
            self._folder.delete(["claimed"])

    def _read(self, name: str) -> Head | None:
        data = self._folder.read(name)
        if data is None:
            return None
        try:
            size, root = data.decode().split()
            return Head(int(size), bytes.fromhex(root))
        except ValueError:
            raise CapsulelogError(
                f"{self._folder}/{name} is damaged. Make sure that the site is the latest copy, "
                "then delete that file"
            ) from None

    def _write(self, name: str, head: Head) -> None:
        self._folder.replace({name: f"{head.size} {head.root.hex()}\n".encode()})
        self._folder.flush()
