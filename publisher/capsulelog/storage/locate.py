"""From a SITE argument to its storage."""

from ..errors import CapsulelogError
from ..system.files import StrPath
from .base import Storage
from .directory import Directory


def open_storage(site: StrPath) -> Storage:
    """The directory or bucket that a SITE argument names."""
    if "://" not in str(site):
        return Directory(site)
    if not str(site).startswith("s3://"):
        raise CapsulelogError(f"{site}: a site is a directory or s3://bucket/prefix")
    try:
        from .bucket import Bucket
    except ImportError:
        raise CapsulelogError("buckets need the extra `s3`: install capsulelog[s3]") from None
    return Bucket(str(site))
