"""Capsules' texts that a reader brings, because a log's records lack them. None is believed.

A text is filed under the id that it carries, and is judged only when that id's entry is checked.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..strictjson import JsonObject
from .canonical import LOCAL_ONLY, without

UNNUMBERED = -1

_sorted_json = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, sort_keys=True, separators=(",", ":")
).encode


class Text(NamedTuple):
    """What is said to be a capsule."""

    capsule_id: str
    where: str
    data: bytes
    """JSON on one line. For nearly every sound capsule, it is the very bytes that a log keeps."""
    number: int = UNNUMBERED
    """Its place among the reader's `Texts`, from 0, if it is one of them."""

    @classmethod
    def of(cls, capsule: JsonObject, where: str) -> "Text":
        """Without the signature that a ledger keeps inline. It must carry a well-formed id."""
        text = _sorted_json(without(capsule, *LOCAL_ONLY))
        return cls(capsule["capsule_id"], where, text.encode(errors="backslashreplace"))

    @property
    def capsule(self) -> JsonObject:
        """Parsed anew at each use."""
        parsed: JsonObject = json.loads(self.data)
        return parsed


FindTexts = Callable[[Collection[str]], Sequence[Text]]
"""Gives every text that carries one of these ids."""


def no_texts(capsule_ids: Collection[str]) -> Sequence[Text]:
    """A `FindTexts` for a reader who brings none."""
    return ()


class Texts:
    """As many as fit in memory. A caller who has a disk overrides every method."""

    def __init__(self, texts: Iterable[Text] = ()) -> None:
        self.unread: list[str] = []
        """The first few parts of the input that could not be read, in words."""
        self._texts: list[Text] = []
        self._by_id: dict[str, list[Text]] = {}
        self.add(texts)

    def add(self, texts: Iterable[Text]) -> None:
        """Number them in order. Two that carry one id are both kept."""
        for text in texts:
            self._texts.append(text._replace(number=len(self._texts)))
            self._by_id.setdefault(text.capsule_id, []).append(self._texts[-1])

    def find(self, capsule_ids: Collection[str]) -> Sequence[Text]:
        """A `FindTexts`."""
        return [text for one in dict.fromkeys(capsule_ids) for text in self._by_id.get(one, ())]

    def __len__(self) -> int:
        return len(self._texts)

    def __iter__(self) -> Iterator[Text]:
        return iter(self._texts)
