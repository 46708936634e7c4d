"""A change to a site that may yet be discarded."""

from collections.abc import Iterable
from pathlib import Path

from .base import Fence, Files, Storage, unfenced
from .directory import DRAFT, LOCK, Directory


class Overlay(Directory):
    """Changes laid over a site that stays untouched."""

    tentative = True

    def __init__(self, site: Storage, scratch: Path) -> None:
        super().__init__(scratch)
        self._site = site
        self.deleted: set[str] = set()

    def __str__(self) -> str:
        return str(self._site)

    def read(self, path: str, limit: int = 1 << 30) -> bytes | None:
        own = super().read(path, limit)
        return own if own is not None or path in self.deleted else self._site.read(path, limit)

    def walk(self, folder: str) -> list[str]:
        return sorted({*super().walk(folder), *(set(self._site.walk(folder)) - self.deleted)})

    def replace(self, files: Files, fence: Fence = unfenced, *, pages: bool = False) -> None:
        super().replace(files, pages=True)

    def delete(self, paths: Iterable[str]) -> None:
        self.deleted.update(paths := list(paths))
        super().delete(paths)

    def flush(self) -> None:
        """The remote makes it durable."""

    def written(self) -> list[str]:
        """The paths that were added or changed."""
        return [path for path in super().walk("") if path not in (LOCK, DRAFT)]
