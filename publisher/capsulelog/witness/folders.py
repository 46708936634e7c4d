"""One log's folders in a mirror: the one that is shown, and the one where new files wait."""

import shutil
from contextlib import suppress

from capsuleverify.tlog.checkpoint import Checkpoint, origin_hash, parse_checkpoint
from capsuleverify.tlog.tiles import WIDTH
from capsuleverify.tlog.tree import Tree

from ..log.state import undamaged
from ..storage.directory import Directory
from ..system.loop import wait


def checkpoint_in(folder: Directory) -> Checkpoint | None:
    """The checkpoint that a folder keeps, if any. Its signature is still to be checked."""
    data = folder.read("checkpoint")
    with undamaged(folder):
        return None if data is None else parse_checkpoint(data)


class MirrorFolders:
    """Refuses a shown folder whose tiles do not match its own checkpoint."""

    def __init__(self, top: Directory, origin: str) -> None:
        self.top = top
        self.shown = Directory(top.root / origin_hash(origin))
        self.staging = Directory(top.root / ".staging" / origin_hash(origin))
        self.held = checkpoint_in(self.shown)
        """The mirror's checkpoint before this run."""
        self.size = self.held.size if self.held else 0
        if self.held:  # Damage here is ours, and must not be blamed on the log.
            self.checked_tree(self.held)

    def checked_tree(self, checkpoint: Checkpoint) -> Tree:
        """The shown tiles, whose right edge and last bundle are those of the checkpoint."""
        tree = Tree(self.shown.fetch, checkpoint.size, checkpoint.root)
        with undamaged(self.shown):
            wait(tree.edge())
            if tree.size:
                wait(tree.bundle.get((tree.size - 1) // WIDTH))
        return tree

    def clear_staging(self) -> None:
        """Drop what was waiting, once it is shown."""
        shutil.rmtree(self.staging.root, ignore_errors=True)
        with suppress(OSError):
            self.staging.root.parent.rmdir()
