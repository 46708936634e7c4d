"""What a monitor wants to hear of a log's new entries. None of it stops mirroring or cosigning."""

from collections import Counter
from typing import Any

from capsuleverify.log.entry import Entry
from capsuleverify.problems import Contradiction
from capsuleverify.text import counted
from capsuleverify.verify.report import Report

LISTS = ("new_capsules", "withheld", "flagged")
_MAX_LISTED = 1000


class Monitor:
    def __init__(self, report: Report, accepted: frozenset[bytes]) -> None:
        self._report, self._accepted = report, accepted
        self._lists: dict[str, list[dict[str, Any]]] = {name: [] for name in LISTS}
        self._counts: Counter[str] = Counter()

    def take(self, entry: Entry) -> None:
        capsule_id, signers = entry.statement.capsule_id, [key.hex() for key in entry.signers]
        about = {"capsule_id": capsule_id, "entry": entry.position, "signers": signers}
        self._add("new_capsules", about)
        if entry.withheld:
            self._add("withheld", about)
        if self._accepted and not (signers and self._accepted.issuperset(entry.signers)):
            self._add("flagged", about)
        if self._accepted and self._accepted.isdisjoint(entry.signers):
            signed = f"signed only by {', '.join(signers)}" if signers else "unsigned"
            stranger = Contradiction(f"it logs {capsule_id}, {signed}")
            self._report.problem("producer", stranger, f"entry {entry.position:,}")

    def _add(self, name: str, about: dict[str, Any]) -> None:
        self._counts[name] += 1
        if self._counts[name] <= _MAX_LISTED:
            self._lists[name].append(about)

    def tell(self) -> None:
        """Call once the entries are in the mirror."""
        self._report.facts |= self._lists
        if self._accepted:
            self._report.ran("producer", "this holds for the new entries")
        for name, what in (
            ("withheld", "withheld by the log"),
            ("flagged", "not signed by your producer keys alone"),
        ):
            if count := self._counts[name]:
                self._report.warn(f"{counted(count, 'new entry is', 'new entries are')} {what}.")
