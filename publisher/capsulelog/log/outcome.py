"""What an append did or, on a dry run, would make public."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from capsuleverify.capsule.findings import Finding
from capsuleverify.kernel.report import Verdict
from capsuleverify.present.card import is_defined, leaves, shown, spell_path

from ..result import Result
from .sensitive import field_of, sensitive_values

MAX_FIELDS = 10_000


class Logged(NamedTuple):
    """Where a capsule is in the log. It is also a line of a `--links` file."""

    capsule_id: str
    action_id: str | None
    """None if the capsule's text is withheld or, in a private log, was not at hand."""
    entry: int
    """Its first entry, counting from 0."""
    permalink: str


class RefusedCapsule(NamedTuple):
    """A capsule that may not be logged, or a line that should have been one."""

    where: str
    action_id: str | None
    capsule_id: str | None
    signers: list[str]
    findings: list[Finding]

    @property
    def reason(self) -> str:
        """Its place in the input, and its first error."""
        return f"{self.where}: {next(f for f in self.findings if f.severity == 'error')}"


@dataclass(frozen=True)
class Appended:
    """True if no capsule was refused. Iterating or indexing it gives `capsules`."""

    size: int
    added: int
    further_entries: int
    """Entries that only add signatures to a capsule which was logged before."""
    already_logged: int
    unsigned: int
    skipped: dict[str, int]
    """The rows that are not capsules, by kind."""
    refused: list[RefusedCapsule]
    vkey: str
    permalink: str | None
    """That of the last capsule that was added or, if none was, of the last one given."""
    warnings: list[str]
    capsules: list[Logged] = field(default_factory=list)
    """Each capsule given that is now in the log, new or not, once and in the order given."""
    private: bool = False
    """Whether the log is private, so that no text was published."""

    @property
    def verdict(self) -> Verdict:
        """`failed` if a capsule was refused, and otherwise `verified`."""
        return "failed" if self.refused else "verified"

    @property
    def reason(self) -> str:
        """Why the first of the refused capsules was."""
        return self.refused[0].reason if self.refused else ""

    def __bool__(self) -> bool:
        return not self.refused

    def __iter__(self) -> Iterator[Logged]:
        return iter(self.capsules)

    def __getitem__(self, index: int) -> Logged:
        return self.capsules[index]

    def __len__(self) -> int:
        return len(self.capsules)


class PublicField(NamedTuple):
    """A member that some of the capsules have. `defined` says whether the draft defines it."""

    field: str
    defined: bool
    capsules: int
    example: str
    """Never a sensitive value."""
    sensitive: dict[str, int]
    """How many capsules hold each kind of sensitive value here, as the operator has allowed."""


def public_fields(texts: Iterable[bytes | None], warnings: list[str]) -> list[PublicField]:
    """Each field by name. If there are too many to list, `warnings` gains a line that says so."""
    counts: Counter[tuple[str, bool]] = Counter()
    examples: dict[tuple[str, bool], str] = {}
    sensitive: defaultdict[str, Counter[str]] = defaultdict(Counter)
    complete = True
    for text in filter(None, texts):
        held = dict.fromkeys(sensitive_values(text))
        spell = field_of if held else partial(spell_path, numbered=False)
        found = {(spell(path), is_defined(path)): value for path, value in leaves(json.loads(text))}
        for name, value in found.items():
            # A member's name is held in every field below it.
            kinds = {kind for its, kind in held if _is_within(name[0], its)}
            if name not in examples and len(examples) >= MAX_FIELDS and not kinds:
                complete = False
                continue
            if kinds:
                sensitive[name[0]].update(kinds)
                examples.setdefault(name, "")
            elif not examples.get(name):
                examples[name] = shown(value)
            counts[name] += 1
    if not complete:
        warnings.append(f"more fields would become public than the {MAX_FIELDS:,} that are listed")
    return [
        PublicField(*name, count, examples[name], dict(sorted(sensitive[name[0]].items())))
        for name, count in sorted(counts.items())
    ]


def _is_within(inner: str, outer: str) -> bool:
    return inner == outer or inner.startswith((f"{outer}.", f"{outer}[]"))


def result_of(appended: Appended, fields: list[PublicField] | None = None) -> Result:
    """With the members that `publish --json` has."""
    counts = ("size", "added", "further_entries", "already_logged", "unsigned", "skipped")
    details = {name: getattr(appended, name) for name in counts}
    details["refused"] = [
        one._asdict() | {"ok": False, "findings": [finding._asdict() for finding in one.findings]}
        for one in appended.refused
    ]
    details |= {"vkey": appended.vkey, "permalink": appended.permalink}
    if appended.private:
        details["private"] = True
    if fields is not None:
        details["public_fields"] = [field._asdict() for field in fields]
    return Result(appended.verdict, appended.reason, appended.warnings, details)
