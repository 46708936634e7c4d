"""Times as producers and readers write them (RFC 3339). Nothing here asks what time it is now."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from ..problems import Malformed
from ..text import quoted

Instant = datetime
"""Always in UTC."""

# `fromisoformat` takes more than this, and how much more depends on the version of Python.
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_MINUTE = f"{_DAY}[T ](?:[01][0-9]|2[0-3]):[0-9]{{2}}"
_SECOND = r"(?::[0-9]{2}(?:\.[0-9]+)?)?"
_TIME = re.compile(f"{_MINUTE}{_SECOND}(?:Z|[+-][0-9]{{2}}:?[0-9]{{2}})")


@lru_cache(maxsize=1)  # A capsule's page and its row ask for the same time in turn.
def instant_of(text: str) -> Instant | None:
    """The instant that a date, time and offset name. None for any other text."""
    if not _TIME.fullmatch(text := text.upper()):
        return None
    if text[16:19] == ":60":  # A leap second, which `datetime` lacks.
        text = f"{text[:17]}59{text[19:]}"
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def parse_bound(text: str, *, end: bool) -> Instant:
    """One end of a period. A bare date is a whole UTC day, and a time with no offset is UTC."""
    written = text.strip()
    if re.fullmatch(_DAY, written):
        written += "T23:59:59.999999" if end else "T00:00"
    if instant := instant_of(written) or instant_of(f"{written}Z"):
        return instant
    raise Malformed(f"{quoted(text)} is not a time like 2026-03-04 or 2026-03-04T09:30:00+01:00")


def timestamp_of(time: int) -> str:
    """A POSIX time in RFC 3339."""
    return f"{(datetime(1970, 1, 1) + timedelta(seconds=time)).isoformat()}Z"


def day_of(text: str) -> str:
    """The UTC date of a time, or `""` if it is not one."""
    instant = instant_of(text)
    return instant.date().isoformat() if instant else ""


def minute_of(time: int) -> str:
    """A POSIX time, to the minute."""
    moment = datetime(1970, 1, 1) + timedelta(seconds=time)
    return f"{moment.isoformat(' ', 'minutes')} UTC"


def date_of(time: int) -> str:
    """The UTC date of a POSIX time."""
    return minute_of(time).partition(" ")[0]
