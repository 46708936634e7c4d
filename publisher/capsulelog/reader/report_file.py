"""Writing a report to a file, and finding its checkpoint again."""

import html
from datetime import UTC, datetime
from pathlib import Path

from capsuleverify.present.report_file import CHECKPOINT_TAG, Asked
from capsuleverify.verify.trust import Trust

from ..errors import CapsulelogError, about
from ..system.files import StrPath

MAX_REPORT_BYTES = 128 * 1024 * 1024


def asking(log: StrPath, trust: Trust, file: StrPath) -> Asked:
    """Call it first, so that a report that has nowhere to go is refused before a long scan."""
    if Path(file).is_dir() or not Path(file).parent.is_dir():
        raise CapsulelogError(f"{file}: a report needs a file's name, in a folder that exists")
    return Asked(str(log), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", trust, str(file))


def write_report(asked: Asked, document: str) -> None:
    """To the file that the report names as its own."""
    with about(asked.file):
        Path(asked.file).write_bytes(document.encode(errors="backslashreplace"))


def checkpoint_in(text: str) -> str:
    """The checkpoint that a report holds. Any other text is taken to be one itself."""
    _, found, rest = text.partition(CHECKPOINT_TAG)
    return html.unescape(rest.partition("</pre>")[0]) if found else text
