"""Errors whose message tells the user what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

from capsuleverify.problems import Malformed


class CapsulelogError(Exception):
    """The operation could not start or finish: bad usage, unreadable input, a missing key."""

    exit_code = 2


class Refused(CapsulelogError):
    """Going on would harm the log, or would vouch for something false."""

    exit_code = 1


class Outage(Refused):
    """What must be compared first cannot be read just now. A later try may pass."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Blame an unreadable or malformed argument by name."""
    try:
        yield
    except OSError as error:
        raise CapsulelogError(f"{subject}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise CapsulelogError(f"{subject}: not UTF-8 text; save it as UTF-8") from None
    except Malformed as error:
        raise CapsulelogError(f"{subject}: {error}") from None
