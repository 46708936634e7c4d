"""Everything that follows from some entries of a bundle. It is pure, so it runs in a worker."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from capsuleverify.capsule.envelope import parse_envelope
from capsuleverify.capsule.links import Link, to_parent
from capsuleverify.capsule.outline import Outline, outline_of
from capsuleverify.capsule.times import day_of
from capsuleverify.kernel.entry import Entry
from capsuleverify.log.permalink import page_path
from capsuleverify.log.producers import Producer, Producers
from capsuleverify.log.records import records_path
from capsuleverify.present.outcome import outcome_in, time_in_words
from capsuleverify.text import visible
from capsuleverify.trails.trail import Member

from .pages import Row, Theme
from .permalinks import Permalinks

RECENT = 50
HINT_DIGITS = 8
"""A hint in `ahead/` knows a capsule by this much of its id."""
TOGETHER = 32
"""How many new capsules take each step together. More would be no quicker."""


class Item(NamedTuple):
    """An entry with its capsule parsed. That can take megabytes, so make them a part at a time."""

    position: int
    capsule_id: str
    time: int
    capsule: Any
    """None if withheld."""
    first: bool
    """False for an entry that only adds signatures to a capsule."""
    producer: str = ""
    """The names that its signers were registered under when it was logged."""
    signers: Sequence[bytes] = ()
    links: tuple[Link, ...] | None = None
    """As the entry names them. They are needed only if the text is withheld."""

    @classmethod
    def of(cls, entry: Entry, *, first: bool) -> Self:
        """From an entry that a scan has checked."""
        statement, names = entry.statement, _names(entry.producers)
        return cls(
            entry.position, statement.capsule_id, statement.time, entry.capsule, first, names,
            entry.signers, statement.links,
        )  # fmt: skip


def signed_by(envelopes: list[bytes], producers: Producers) -> tuple[str, list[bytes]]:
    """An item's `producer` and `signers`, from envelopes that have been checked."""
    signers = signers_of(envelopes)
    return _names(producers.among(signers)), signers


def signers_of(envelopes: list[bytes]) -> list[bytes]:
    """The keys of envelopes that have been checked."""
    return [parse_envelope(data).signature.key for data in envelopes]


def _names(producers: Iterable[Producer]) -> str:
    return ", ".join(dict.fromkeys(one.name for one in producers if one.name))


@dataclass
class Derived:
    """What a part of one bundle adds to the derived files."""

    number: int
    rows: list[Row] = field(default_factory=list)
    repeats: list[int] = field(default_factory=list)
    """The entries that only add signatures."""
    parents: dict[str, str] = field(default_factory=dict)
    """The start of each capsule's id, and of its parent's if it has one."""
    answering: list[str] = field(default_factory=list)
    """The starts of those that answer their parent, and so may share its trail."""
    # The rest covers only the entries that are new.
    pages: dict[str, bytes] = field(default_factory=dict)
    unlinked: list[int] = field(default_factory=list)
    """The entries from before format 3 whose text is withheld."""
    recent: list[Row] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)


def member_of(capsule_id: str, position: int, capsule: Any, signers: Sequence[bytes]) -> Member:
    """`capsule` is None if it is withheld."""
    return Member.of(
        capsule_id, position, None if capsule is None else outline_of(capsule), signers
    )


def row_for(member: Member, logged_at: int = 0) -> Row:
    """Its names are safe to show. A template shortens them, and a filter needs them whole."""
    capsule_id, position, outline = member[:3]
    if outline is None:
        return Row(position, capsule_id, logged_at)
    times = day_of(outline.timestamp), time_in_words(outline.timestamp)
    names = visible(outline.developer), visible(outline.operator), visible(outline.action_id)
    return Row(position, capsule_id, logged_at, *outcome_in(outline), *times, *names)


def derive_bundle(theme: Theme, number: int, parts: Iterable[list[Item]], base: int) -> Derived:
    """`parts` hold the next entries of a bundle. Those from position `base` on are new.

    Each step is taken for a whole part before the next, which keeps its code in the processor's
    cache, and is quicker than taking each entry through all the steps.
    """
    derived, permalinks = Derived(number), Permalinks(theme, records_path(number))
    for items in parts:
        outlines: list[Outline | None] = [None] * len(items)
        if theme.settings.private:
            for item in items:
                _derive_without_text(derived, item, base)
        else:
            members = [member_of(i.capsule_id, i.position, i.capsule, i.signers) for i in items]
            rows = [row_for(one, item.time) for one, item in zip(members, items, strict=True)]
            for item, member, row in zip(items, members, rows, strict=True):
                _derive(derived, item, member, row, base)
            outlines = [member.outline for member in members]
        cards = {
            item.capsule_id: permalinks.card(item.capsule, outline) if outline else None
            for item, outline in zip(items, outlines, strict=True)
            if theme.settings.pages and item.first and item.position >= base
        }
        derived.pages |= {page_path(one): permalinks.page(one, cards[one]) for one in cards}
    del derived.recent[:-RECENT]
    return derived


def _derive(derived: Derived, item: Item, member: Member, row: Row, base: int) -> None:
    if item.producer:
        row = row._replace(producer=visible(item.producer))
    if not item.first:
        row = row._replace(phrase=f"{row.phrase} (a further signature)")
        derived.repeats.append(item.position)
    else:
        link = member.outline and member.outline.link
        parent = link.parent if link else ""
        derived.parents[item.capsule_id[:HINT_DIGITS]] = parent[:HINT_DIGITS]
        if parent in member.answered:
            derived.answering.append(item.capsule_id[:HINT_DIGITS])
    derived.rows.append(row)
    if item.position >= base:
        derived.recent.append(row)
        derived.members.append(member._replace(links=item.links) if item.links else member)
        if member.outline is None and item.links is None:
            derived.unlinked.append(item.position)


def _derive_without_text(derived: Derived, item: Item, base: int) -> None:
    """For a private log. It has no members, since no trail's state can be told."""
    phrase = "" if item.first else "a further signature"
    row = Row(item.position, item.capsule_id, item.time, label="Private", phrase=phrase)
    derived.rows.append(row := row._replace(producer=visible(item.producer)))
    if item.first:
        parents = (link.target for link in item.links or () if to_parent(link.kind))
        derived.parents[item.capsule_id[:HINT_DIGITS]] = next(parents, "")[:HINT_DIGITS]
    else:
        derived.repeats.append(item.position)
    if item.position >= base:
        derived.recent.append(row)
