"""How much more a site's host can take."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from ...storage.base import Storage
from ...storage.checkout import PAGES_LIMIT
from ...storage.directory import Directory
from .facts import Room

LOW = PAGES_LIMIT // 5
"""Fewer bytes than this call for a plan."""


def room_of(storage: Storage) -> Room:
    """A bucket has no limit. A site in a git checkout is taken to be served by GitHub Pages."""
    if not isinstance(storage, Directory):
        return Room()
    root = storage.root.resolve()
    in_checkout = any((folder / ".git").exists() for folder in (root, *root.parents))
    return Room(shutil.disk_usage(root).free, PAGES_LIMIT - _size(root) if in_checkout else None)


def _size(folder: Path) -> int:
    total = 0
    with suppress(FileNotFoundError), os.scandir(folder) as children:  # A publisher may be at work.
        for child in children:
            if child.name != ".git":
                is_folder = child.is_dir(follow_symlinks=False)
                total += _size(Path(child)) if is_folder else child.stat().st_size
    return total
