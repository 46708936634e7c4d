"""A set of capsules taken together: each counted once, with all its envelopes."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Generic, Protocol, TypeVar

from ..capsule.candidate import Candidate
from ..capsule.chain import StoreRules
from ..capsule.envelope import MAX_ENVELOPES
from ..capsule.findings import Finding, Unsupported
from ..capsule.texts import Text
from ..kernel.trust import Trust
from ..text import counted, is_digest
from .checking import Checked, Loose
from .layouts import EXPORTED, Document, Remark, Skipped
from .pieces import MAX_PIECE_BYTES

V = TypeVar("V")
_MAX_REMARKS = 50
_FILE_NAME = re.compile(r"(segments[/\\])?([^/\\]+)(?=:[0-9]+\Z)")


class Shelf(Protocol, Generic[V]):
    """The part of `dict` that a batch needs, so that a large batch can be kept on disk."""

    def get(self, key: str, /) -> V | None:
        """None for a key that is absent."""

    def __setitem__(self, key: str, value: V, /) -> None: ...
    def __len__(self) -> int: ...
    def values(self) -> Iterable[V]:
        """In the order in which their keys were first set."""


class Batch:
    """Everything that was read from a user's files."""

    def __init__(
        self, producers: frozenset[bytes] = frozenset(), shelf: Callable[[], Shelf[Any]] = dict
    ) -> None:
        self.producers, self._accepting = producers, Trust(producers=producers)
        self.candidates: Shelf[Candidate] = shelf()
        """In input order: sound capsules under their ids, the rest under keys that are no id."""
        self._loose: Shelf[list[Loose]] = shelf()
        self.unsound: dict[str | None, Candidate] = {}
        """The rest again, by the ids that they carry."""
        self.documents: list[Document] = []
        """Evidence that has a verdict of its own. Only a reader has a use for it.

        Once they pass the limit of one piece between them, the rest are kept without their data.
        """
        self._document_bytes = 0
        self.unbundled = False
        """Whether any capsule, or line that should have been one, came outside a bundle."""
        self.skipped: Counter[str] = Counter()
        self.repeats = 0
        self.taken: set[str] = set()
        """The capsules that are judged with their own evidence, and so are no part of a store."""
        self.unread: list[str] = []
        """The first few parts of the input that were not read, in words."""
        self._archived: list[Remark] = []
        self._remarks: list[str] = []
        self.beside: list[str] = []
        """The first few remarks on other files of a folder."""
        self.growing: dict[str, str] = {}
        """For each of `unread` that is only a half-written end, the name of its file."""
        self._more_remarks = 0

    def add(self, checked: Iterable[Checked]) -> None:
        """Take what `check_pieces` found, in input order."""
        for item in checked:
            if isinstance(item, Candidate):
                self._add(item)
            elif isinstance(item, Loose):
                self._loose[item.capsule_id] = [*(self._loose.get(item.capsule_id) or ()), item]
            elif isinstance(item, Document):
                self._keep(item)
            elif isinstance(item, Skipped):
                self.skipped[item.kind] += 1
                if item.where:
                    self._leave_unread(f"{item.where}: this is not understood, and was not checked")
            else:
                self.remark(item)

    def _keep(self, document: Document) -> None:
        self._document_bytes += len(document.data)
        fits = self._document_bytes <= MAX_PIECE_BYTES
        self.documents.append(document if fits else document._replace(data=b""))

    def _add(self, candidate: Candidate) -> None:
        self.unbundled |= not candidate.bundled
        if not (candidate.capsule_id and candidate.ok):
            candidate.text = b""  # It is never logged, and `unsound` stays in memory.
            self.unsound[candidate.capsule_id] = candidate
            self.candidates[f"#{len(self.candidates)}"] = candidate
            return
        if first := self.candidates.get(candidate.capsule_id):
            self.repeats += 1
            first.bundled &= candidate.bundled
            first.envelopes |= candidate.envelopes
            first.disclosures = [*first.disclosures, *candidate.disclosures]
        self.candidates[candidate.capsule_id] = first or candidate

    def sound(self, capsule_id: str) -> Candidate | None:
        """The capsule with this id, if one was given that has no error."""
        return self.candidates.get(capsule_id) if is_digest(capsule_id) else None

    def texts_of(self, capsule_ids: Collection[str]) -> list[Text]:
        """Those of the sound capsules, for entries whose records may have none."""
        found = ((one, self.sound(one)) for one in capsule_ids)
        return [Text(one, copy.where, copy.text) for one, copy in found if copy]

    def remark(self, remark: Remark) -> None:
        """Note something that the user should know."""
        if remark.segment:
            self._archived.append(remark)
            return
        if remark.text in self._remarks:
            return
        if remark.growing:
            self.growing[remark.text] = remark.growing
        if remark.unread:
            self._leave_unread(remark.text)
        elif remark.beside and len(self.beside) < _MAX_REMARKS:
            self.beside.append(remark.text)
        if len(self._remarks) < _MAX_REMARKS:
            self._remarks.append(remark.text)
        else:
            self._more_remarks += 1

    def _leave_unread(self, text: str) -> None:
        if len(self.unread) < _MAX_REMARKS:
            self.unread.append(text)

    def _name_absent_segments(self) -> None:
        files: dict[str, set[str]] = {remark.segment: set() for remark in self._archived}
        for candidate in self.candidates.values() if files else ():
            # Every ledger has segments of the same names, and a mounted one is no archive.
            if (found := _FILE_NAME.search(candidate.where)) and not found[1] and found[2] in files:
                files[found[2]].add(candidate.where[: found.end()])
        for remark in dict.fromkeys(self._archived):
            if files[remark.segment]:
                files[remark.segment].pop()
            else:
                self.remark(remark._replace(segment=""))

    def close(self) -> list[str]:
        """Call once all input is in. Returns what the user should know about it."""
        self._name_absent_segments()
        for text in self.beside if self.documents else ():
            self._leave_unread(text)
        for loose in self._strays():
            text = f"{loose.where}: this envelope matches no capsule given"
            fault = f", and {loose.fault.detail}" if loose.fault else ""
            self.remark(Remark(text + fault, unread=bool(fault or self.documents)))
        warnings = self._remarks.copy()
        if self._more_remarks:
            warnings.append(f"and {counted(self._more_remarks, 'more remark')}")
        if self.skipped:
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(self.skipped.items()))
            rows = counted(
                self.skipped.total(), "row that is not a capsule", "rows that are not capsules"
            )
            warnings.append(f"skipped {rows} ({kinds})")
        if self.repeats:
            warnings.append(f"{counted(self.repeats, 'repeat')} of a capsule counted once")
        return warnings

    def complete(self, candidate: Candidate) -> Candidate:
        """A copy of the candidate with its loose envelopes, held to the producer keys."""
        candidate = candidate.copy()
        if not (candidate.capsule_id and candidate.ok):
            return candidate
        for loose in (len(self._loose) and self._loose.get(candidate.capsule_id)) or ():
            if loose.fault:
                detail = f"{loose.fault.detail}, at {loose.where}"
                candidate.findings.append(loose.fault._replace(detail=detail))
            else:
                candidate.envelopes[loose.data] = loose.signer
        if len(candidate.envelopes) > MAX_ENVELOPES:
            detail = (
                f"it has {len(candidate.envelopes)} envelopes, over the limit of {MAX_ENVELOPES}"
            )
            candidate.findings.append(Finding("too_many_envelopes", None, detail))
        if not self._accepting.accepts(candidate.envelopes.values()):
            detail = "it has no valid envelope from one of the producer keys"
            candidate.findings.append(Finding("producer_not_accepted", None, detail))
        return candidate

    def take(self, capsule_id: str) -> Candidate | None:
        """A sound capsule with all its envelopes, which `as_store` then leaves out."""
        if (candidate := self.sound(capsule_id)) is None:
            return None
        self.taken.add(capsule_id)
        return self.complete(candidate)

    def _strays(self) -> Iterator[Loose]:
        """The envelopes that match no capsule."""
        for group in self._loose.values():
            if (capsule_id := group[0].capsule_id) not in self.unsound and not self.sound(
                capsule_id
            ):
                yield from group

    def as_store(self, *, alone: bool = False) -> Iterator[Candidate]:
        """Every candidate, judged against the others. One that is `alone` needs no parent."""
        rules = StoreRules()
        for candidate in map(self.complete, self.candidates.values()):
            if candidate.capsule_id in self.taken and candidate.ok:
                continue
            link = candidate.link
            if not alone:
                parent = link and (self.sound(link.parent) or self.unsound.get(link.parent))
                candidate.findings = rules.apply(
                    candidate.findings,
                    link,
                    has_parent=bool(parent) or candidate.bundled,
                    backfilled=bool(parent and parent.backfilled),
                )
            yield candidate

    def why_unusable(self, warnings: list[str]) -> str | None:
        """Why there is no capsule to judge, if there is none."""
        if not len(self.candidates):
            return "; ".join(["there is no capsule in the input", *warnings])
        first = next(iter(self.candidates.values()))
        foreign = first.findings and isinstance(first.findings[0], Unsupported)
        if foreign and not any(candidate.capsule_id for candidate in self.candidates.values()):
            return f"{first.where}: {first.findings[0]}"
        return None

    @property
    def needs_log(self) -> bool:
        """Whether there are capsules that bring no proofs of their own."""
        exported = any(document.kind in EXPORTED for document in self.documents)
        return (self.unbundled and not exported) or not self.documents

    def is_single(self) -> bool:
        """Whether the input was just one capsule, not a list that happens to hold one."""
        return len(self.candidates) == 1 and not next(iter(self.candidates.values())).listed
