"""From a SITE argument to its storage."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..errors import CapsulelogError
from ..files import StrPath
from .base import Storage
from .directory import Directory

T = TypeVar("T")


def open_storage(site: StrPath) -> Storage:
    if "://" not in str(site):
        return Directory(site)
    if not str(site).startswith("s3://"):
        raise CapsulelogError(f"{site}: a site is a directory or s3://bucket/prefix")
    try:
        from .bucket import Bucket
    except ImportError:
        raise CapsulelogError("buckets need the extra `s3`: install capsulelog[s3]") from None
    return Bucket(str(site))


def change(
    site: StrPath, work: Callable[[Storage], T], *, push: bool, message: str
) -> tuple[T, list[str]]:
    """Do `work` on a site, with warnings about the host. With `push` it may run more than once."""
    if not push:
        return work(open_storage(site)), []
    from .checkout import Checkout

    checkout = Checkout(Path(site))
    return checkout.transact(work, message), checkout.warnings()
