"""Writing records files, which can reach 88 MB each, a line at a time."""

from collections.abc import Iterable
from tempfile import SpooledTemporaryFile

from capsuleverify.log.records import records_path

from ..scratch import PART_BYTES
from ..storage.base import Fence, Storage


class RecordsFile:
    """The records of one bundle, laid out as `capsuleverify.log.records` describes."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._spool = SpooledTemporaryFile(4 * PART_BYTES)  # noqa: SIM115 - `save` closes it

    def add(self, lines: Iterable[bytes]) -> None:
        """Add the next records."""
        for line in lines:
            self._spool.writelines([b",\n" if self._spool.tell() else b"[\n", line])

    def save(self, storage: Storage, fence: Fence) -> None:
        """Replace the site's file with this one, at one stroke."""
        with self._spool as spool:
            spool.write(b"\n]\n")
            spool.seek(0)
            storage.replace_from(records_path(self.number), spool, fence)
