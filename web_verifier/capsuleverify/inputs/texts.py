"""Reading a ledger for its capsules' texts alone, in any layout that `layouts` knows.

Nothing is checked here. The log has the signatures, and each text is judged with its entry.
"""

from collections.abc import Iterable

from ..capsule.texts import Text, Texts
from ..text import is_digest
from .layouts import Broken, CapsuleRow, Document, Remark, Skipped, interpret
from .pieces import Piece

_MAX_UNREAD = 50


def read_texts(pieces: Iterable[Piece]) -> list[Text | Remark]:
    """Pieces are independent, so it can be parallel."""
    found: list[Text | Remark] = []
    for row in (row for piece in pieces for row in interpret(piece)):
        if isinstance(row, CapsuleRow) and is_digest(row.value.get("capsule_id")):
            found.append(Text.of(row.value, row.where))
        elif isinstance(row, CapsuleRow):
            found.append(Remark(f"{row.where}: this capsule carries no id", unread=True))
        elif isinstance(row, Broken):
            found.append(Remark(f"{row.where}: {row.finding.detail}", unread=True))
        elif isinstance(row, Remark):
            found.append(row)
        elif isinstance(row, Skipped | Document) and row.where and row.kind != "bundle":
            found.append(Remark(f"{row.where}: this is no capsule, and was not read", unread=True))
    return found


def add_texts(texts: Texts, found: Iterable[Text | Remark]) -> None:
    """Take what `read_texts` found. An archived segment that is not given shows as lost texts."""
    rows = []
    for one in found:
        if isinstance(one, Text):
            rows.append(one)
        elif one.unread and not one.segment and len(texts.unread) < _MAX_UNREAD:
            texts.unread.append(one.text)
    texts.add(rows)
