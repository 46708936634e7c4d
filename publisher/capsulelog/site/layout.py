"""Which of a site's files are ours. We overwrite and delete no other.

A site may share its folder with the operator's own files. `init` claims the names below, and
refuses a folder in which one is taken. From then on, a file of such a name is one that we wrote.
Two kinds are claimed only when they are first needed: a theme's files, and `moved.html`.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from capsuleverify.problems import Malformed

from ..errors import CapsulelogError
from ..storage.base import Fence, Storage
from ..storage.directory import DRAFT, LOCK
from . import settings as settings_file
from .settings import Settings, parse_settings

MOVED = "moved.html"

_NUMBER = r"(x\d{3}/)*\d{3}"
_ID = r"[0-9a-f]{2}/[0-9a-f]{64}"
_AT_THE_TOP = (
    "404.html", "checkpoint", "feed.xml", "index.html", settings_file.PATH, "site.css",
    "summary.json",
)  # fmt: skip
_IN_FOLDERS = {
    "ahead": rf"(head|{_NUMBER})\.json",
    "c": rf"{_ID}\.html",
    "explore": r"index\.html",
    "index": r"([0-9a-f]/)*([0-9a-f]\.txt|hashes\.json)|repeats\.json",
    "journal": r"head\.json|stage-[0-9a-f-]+/from-\d+",
    "keys": r"[0-9a-f]{8}",
    "list": rf"index\.html|{_NUMBER}\.(html|json)|signers/{_NUMBER}\.json",
    "open": rf"index\.html|{_NUMBER}\.(html|json)",
    "producers": r"(none|\d+)\.json",
    "receipts": rf"services\.json|[0-9a-f]{{64}}/(entries\.txt|(checkpoint|entry)/{_NUMBER}\.cose)",
    "records": rf"{_NUMBER}\.json",
    "tile": rf"(\d|entries)/{_NUMBER}(\.p/\d+)?",
    "verify": r"(index|capsulelog-verifier)\.html|(app|browse)\.js|NOTICE\.txt"
    r"|runtime/[a-z]+-[0-9a-f]{16}\.bin",
    "witnessed": r"[0-9a-f]{64}/checkpoint",
    "withheld": rf"{_ID}\.txt|links\.json",
}


def is_ours(path: str) -> bool:
    """Whether `init` claims this path."""
    folder, _, rest = path.partition("/")
    if folder in _IN_FOLDERS:
        return bool(re.fullmatch(_IN_FOLDERS[folder], rest))
    return path in _AT_THE_TOP


def our_files(storage: Storage, folder: str) -> list[str]:
    """Whatever deletes from a folder lists it with this, and never with `Storage.walk`."""
    return list(filter(is_ours, storage.walk(folder)))


def remove_all_but(storage: Storage, folder: str, kept: Collection[str], fence: Fence) -> None:
    """Delete our other files in a folder."""
    unused = [path for path in our_files(storage, folder) if path not in kept]
    fence()
    storage.delete(unused)


def require_room_for_a_log(storage: Storage) -> None:
    """Refuse a place in which a new log would overwrite or delete a file."""
    # A file that has the name of one of our folders is in the way too.
    taken = [name for name in (*_AT_THE_TOP, *_IN_FOLDERS) if storage.read(name, 1) is not None]
    taken += [path for folder in _IN_FOLDERS for path in our_files(storage, folder)]
    if storage.read(LOCK, 1):  # Ours is empty.
        taken.append(LOCK)
    if not b'{\n  "format"'.startswith(storage.read(DRAFT, 12) or b""):  # Ours becomes log.json.
        taken.append(DRAFT)
    # `init` writes its settings first. With them, these files are from a run that was cut short.
    with suppress(Malformed):
        parse_settings(storage.read(settings_file.PATH) or b"")
        return
    _refuse(storage, taken, "give the log a folder of its own")


def require_room_for_format_3(storage: Storage) -> None:
    """Refuse an older site in which the operator has used a name that this format claims."""
    _refuse(
        storage, our_files(storage, "producers"), "move that out of the way, and run this again"
    )


def require_room_for_settings(
    storage: Storage, old: Settings, new: Settings, theme: Mapping[str, str]
) -> None:
    """Refuse new settings whose files would overwrite the operator's. `theme` has the new texts."""
    taken = [
        f"theme/{name}"
        for name, text in theme.items()
        if name not in old.theme and not _is_free_or_same(storage.read(f"theme/{name}"), text)
    ]
    if new.address and not old.address and storage.read(MOVED, 1) is not None:
        taken.append(MOVED)
    _refuse(storage, taken, "move that out of the way, and run this again")


def _is_free_or_same(held: bytes | None, text: str) -> bool:
    """The site's own `theme/` may be given as the theme, with any line ends."""
    return held is None or held.decode("utf-8-sig", "replace").replace("\r\n", "\n") == text


def _refuse(storage: Storage, taken: Iterable[str], advice: str) -> None:
    if names := sorted(taken):
        listed = ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")
        raise CapsulelogError(
            f"{storage} holds files of another website, which would be lost ({listed}); {advice}"
        )
