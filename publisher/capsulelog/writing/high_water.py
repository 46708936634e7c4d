"""The largest tree that a key has signed on this machine.

A site cannot tell that it is an old copy of itself. This file, kept apart from both the site and
the key, can. A machine without one starts from whatever the site shows.
"""

from contextlib import AbstractContextManager
from typing import NamedTuple

import platformdirs

from capsuleverify.tlog.note import VerifierKey
from capsuleverify.tlog.tree import Tree

from ..errors import CapsulelogError, Refused
from ..loop import wait
from ..storage.directory import Directory


class Head(NamedTuple):
    size: int
    root: bytes


class HighWaterMark:
    def __init__(self, key: VerifierKey) -> None:
        self._folder = Directory(platformdirs.user_state_path("capsulelog") / key.public.hex())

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

    def require_within(self, tree: Tree, site: object, *, or_exactly: Head | None = None) -> None:
        """Refuse unless the tree includes all that this key has signed here."""
        mark = self.read()
        if mark is None or mark == or_exactly:
            return
        if mark.size > tree.size:
            fault = f"has {tree.size:,} entries, but this key has already signed {mark.size:,}"
        elif wait(tree.root_at(mark.size)) != mark.root:
            fault = f"differs from the {mark.size:,} entries that this key has already signed"
        else:
            return
        raise Refused(
            f"{site} {fault} on this machine, so it is a restored, older or second copy, and "
            "appending would fork the log. Publish to the latest copy, or restore that from the "
            "live site, git or a mirror. If it is lost for good, start a new log with a new key. "
            f"(What was signed is noted in {self._folder}/signed.)"
        )

    def advance(self, head: Head) -> None:
        mark = self.read()
        if mark is None or mark.size < head.size:
            self._folder.replace({"signed": f"{head.size} {head.root.hex()}\n".encode()})
            self._folder.flush()
