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
    def __init__(self, key: VerifierKey) -> None:
        self._folder = Directory(platformdirs.user_state_path("capsulelog") / key.public.hex())

    def __str__(self) -> str:
        return f"{self._folder}/signed"

    def lock(self) -> AbstractContextManager[object]:
        """Held from check to advance, so two copies of a site cannot both pass the check."""
        return self._folder.lock()

    def read(self) -> Head | None:
        data = self._folder.read("signed")
        if data is None:
            return None
        try:
            size, root = data.decode().split()
            return Head(int(size), bytes.fromhex(root))
        except ValueError:
            raise CapsulelogError(
                f"{self._folder}/signed is damaged. Make sure that the site is the latest copy, "
                "then delete that file"
            ) from None

    def advance(self, head: Head) -> None:
        mark = self.read()
        if mark is None or mark.size < head.size:
            self._folder.replace({"signed": f"{head.size} {head.root.hex()}\n".encode()})
            self._folder.flush()
