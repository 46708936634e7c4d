"""Accounting for a reader's texts in a scan: each must meet an entry, and each entry a text."""

from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import compress, islice
from typing import NamedTuple

from ..capsule.texts import Text
from ..kernel.question import Question
from ..kernel.report import Checklist
from ..problems import Unproven
from ..text import counted

MAX_LISTED = 1000
"""The most items in any list that a scan reports."""
_BATCH = 1024


class Listed(NamedTuple):
    """A capsule in one of a scan's lists."""

    capsule_id: str
    entry: int


class Unlogged(NamedTuple):
    """One of the reader's texts that no entry registers."""

    capsule_id: str
    where: str


@dataclass
class TextCounts:
    """Each list has the first `MAX_LISTED` of what the number before it counts."""

    given: int = 0
    without_text: int = 0
    entries_without_text: list[Listed] = field(default_factory=list)
    without_entry: int = 0
    texts_without_entry: list[Unlogged] = field(default_factory=list)


@dataclass(frozen=True)
class TextFacts:
    """How the reader's texts and a log's entries fit together."""

    texts: TextCounts


class TextTally:
    """Which of the reader's texts a scan has used, and which entries it had no text for."""

    def __init__(self, question: Question) -> None:
        self._question, self._texts = question, question.texts
        self.counts = TextCounts(len(self._texts or ()))
        self._used = bytearray(self.counts.given)
        self.any_read = False

    def find(self, capsule_ids: Collection[str]) -> Sequence[Text]:
        """The texts for these entries. One counts as used only once its bundle has been taken."""
        given = self._texts.find(capsule_ids) if self._texts else ()
        return [*given, *self._question.copies(capsule_ids)]

    def take(
        self, used: Iterable[int], without_text: Sequence[tuple[str, int]], *, any_text: bool
    ) -> None:
        """Note a checked bundle: its texts' numbers, and its bare entries' ids and positions."""
        for number in used:
            self._used[number] = True
        self.any_read |= any_text
        self.counts.without_text += len(without_text)
        listed = self.counts.entries_without_text
        listed += map(Listed._make, without_text[: MAX_LISTED - len(listed)])

    def digest(self) -> str:
        """Of the texts that were used. It is empty if there are none."""
        digest = sha256()
        for text in compress(self._texts or (), self._used):
            digest.update(text.data)
        return digest.hexdigest() if any(self._used) else ""

    def resume(self, logged: Callable[[list[str]], Container[str]], digest: str) -> bool:
        """Whether the texts for the entries of an earlier scan are the very ones that it judged.

        `logged` says which of some ids those entries register. If not, it must all be read again.
        """
        texts = iter(self._texts or ())
        while batch := list(islice(texts, _BATCH)):
            known = logged([text.capsule_id for text in batch])
            for text in batch:
                self._used[text.number] = text.capsule_id in known
        if self.digest() == digest:
            return True
        self._used = bytearray(len(self._used))
        return False

    def finish(self, checks: Checklist, *, whole: bool) -> None:
        """Name the texts that met no entry. `whole` says that every entry was read."""
        if self._texts is None:
            return
        for part in self._texts.unread:
            checks.problem("texts", Unproven(part, "unread"))
        counts = self.counts
        for text in self._texts if whole and not all(self._used) else ():
            if not self._used[text.number]:
                absent = Unproven(f"the capsule {text.capsule_id} is not in the log", "no_entry")
                checks.problem("texts", absent, text.where)
                counts.without_entry += 1
                if len(counts.texts_without_entry) < MAX_LISTED:
                    counts.texts_without_entry.append(Unlogged(text.capsule_id, text.where))
        if whole:
            checks.ran("texts", counted(counts.given, "text"))
