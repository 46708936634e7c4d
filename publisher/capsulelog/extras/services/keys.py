"""The files of service keys that a user names."""

from collections.abc import Iterable

from capsuleverify.scitt.keys import ServiceKey

from ...errors import about
from ...files import StrPath, one_or_more, read_bytes


def read_service_keys(given: StrPath | Iterable[StrPath]) -> tuple[ServiceKey, ...]:
    """Every key in these files."""
    keys: list[ServiceKey] = []
    for path in one_or_more(given):
        from capsuleverify.scitt.service_keys import parse_service_keys

        data = read_bytes(path)
        with about(path):
            keys += parse_service_keys(data)
    return tuple(dict.fromkeys(keys))
