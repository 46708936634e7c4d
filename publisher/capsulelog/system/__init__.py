"""The machine: its files, processes, threads and memory.

This module holds what differs between POSIX systems and Windows.
"""

import errno
import os
import subprocess
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

WINDOWS = sys.platform == "win32"

BINARY: int = getattr(os, "O_BINARY", 0)
"""The flag without which `os.open` changes line ends on Windows."""

sync_everything: Callable[[], None] | None = getattr(os, "sync", None)
"""Makes every write on this machine durable, on a system that has such a call."""


def share_one_heap() -> None:
    """glibc reserves 64 MB of addresses for each thread, which would use up a `ulimit -v`."""
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            import ctypes

            if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
                mallopt(-8, 1)  # M_ARENA_MAX


def sync(path: str | os.PathLike[str]) -> None:
    """Make a file, or a directory's list of names, survive a power cut."""
    if WINDOWS and os.path.isdir(path):
        return  # Python cannot open one there. NTFS keeps its own journal of names.
    descriptor = os.open(path, os.O_RDWR if WINDOWS else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def name_if_free(draft: str | os.PathLike[str], path: str | os.PathLike[str]) -> None:
    """Give a file another name in one step, or raise FileExistsError. The first name may go."""
    if WINDOWS:
        os.rename(draft, path)  # It never replaces there, and not every volume has links.
    else:
        os.link(draft, path)


def detached() -> dict[str, Any]:
    """Options for `subprocess` that keep an interrupt meant for us from the child."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def is_broken_pipe(error: OSError) -> bool:
    """Whether a write failed because nobody reads. Windows calls that an invalid argument."""
    return isinstance(error, BrokenPipeError) or (WINDOWS and error.errno == errno.EINVAL)


def utc(seconds: int) -> datetime:
    """A Unix time. On Windows `datetime.fromtimestamp` stops near the year 3000."""
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
