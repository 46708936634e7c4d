"""What Explore shows of an answer. Each number is a link, and is what following that link finds."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ..capsule.times import date_of
from ..inputs.fields import Cell, joined
from ..log.notice import Notice, Takedown
from ..scan.picks import text_of
from ..text import counted, isolated, quoted, visible
from ..trails.fold import Fold
from ..trails.trail import NAME_IN, Filter, Member, Trail
from .rows import MISSING, producers_of
from .search import CHOICES, TITLES, Change, Search, days_of
from .trail_words import FINDING_LABELS, STATE_GROUPS, STATE_LABELS, Step, trail_view

_STEPS = 100
_OFFERED = 100
_LONGEST_OFFER = 200
_MAX_BARS = 92
_PERIODS = {"day": len("2026-03-04"), "month": len("2026-03"), "year": len("2026")}


class Line(NamedTuple):
    """A trail in the list."""

    capsule_id: str
    action: str
    summary: str
    label: str
    group: str
    findings: list[str]
    fields: list[tuple[str, str, bool]]
    """The columns in which it has or lacks a value: the name, the text, and whether it lacks."""
    capsules: int
    steps: list[Step]


class Series(NamedTuple):
    """A row of the chart: the trails in one state, and how many have a step in each period."""

    state: Change
    group: str
    counts: list[int]


class Chart(NamedTuple):
    """Its periods are the UTC days that have steps or, if there are too many, months or years."""

    periods: list[Change]
    series: list[Series]
    caption: str


class Control(NamedTuple):
    """A filter, with the values that it offers and their labels."""

    term: str
    title: str
    options: list[tuple[str, str]]
    more: int = 0
    """How many rarer names the log has."""


class Missing(NamedTuple):
    """A record that has no text here."""

    capsule_id: str
    label: str
    why: str


class Unread(NamedTuple):
    """The records of the answer that have no text here, and the first of them."""

    summary: str
    listed: list[Missing]
    more: int
    offer: str
    """The label of the control that accepts takedowns, if there is any to accept."""
    accepted: bool


@dataclass(frozen=True)
class Found:
    """The answer, among the entries that have been read."""

    heading: str
    trails: int
    """Those that are certain to match. The rows, the chart and the counts are of these."""
    capsules: int
    rows: list[Line]
    possible: int
    """The others that might match, by what is not known of them."""
    possible_rows: list[Line]
    unread: Unread | None
    chart: Chart
    counts: list[Change]
    other_readings: list[Change]
    near_misses: list[Change]
    controls: list[Control]
    columns: list[str]
    action_ids: list[str]
    """The newest, for the search box to offer."""


class Matches:
    """The trails that a search finds, newest first."""

    def __init__(self, search: Search, names: Mapping[str, str], offered: Sequence[str]) -> None:
        """`names` are those that the log gives its producers. `offered` are possible columns."""
        self.search, self._names, self._offered = search, names, offered
        self.certain: list[Trail] = []
        self.possible: list[Trail] = []
        wanted, fields = search.wanted, search.fields
        for trail in filter(wanted.matches, search.trails):
            if fields.admit(trail, fields.cells(trail, search.picked)):
                (self.certain if search.is_certain(trail, wanted) else self.possible).append(trail)

    def cells(self, trail: Trail) -> dict[str, Cell]:
        """What a trail has in each column."""
        cells = self.search.fields.aside().cells(trail, self.search.picked)
        return {name: joined(each.values()) for name, each in cells.items()}

    def lines(self, start: int, count: int, *, possible: bool = False) -> list[Line]:
        """A part of either list, in words."""
        trails = (self.possible if possible else self.certain)[start : start + count]
        return [_line_of(trail, self._names, self.cells(trail)) for trail in trails]

    @property
    def without_text(self) -> list[Member]:
        """The members of these trails that are withheld or unread, newest first."""
        members = (one for trail in (*self.certain, *self.possible) for one in trail.members)
        return sorted({one for one in members if not one.outline}, key=lambda one: -one.entry)

    def _heading(self, *, whole: bool) -> str:
        if self.certain:
            return counted(len(self.certain), "trail") + ("" if whole else " so far")
        if not whole:
            return "No match so far"
        return "No trail is known to match" if self.possible else "No trail matches"

    def found(self, rows: int, fold: Fold, unread: Unread | None, *, whole: bool) -> Found:
        """All are counted, and the first `rows` of each list are given."""
        wanted, columns = self.search.wanted, self.search.fields.names
        controls = list(_controls(self.search.trails, wanted))
        if fields := dict.fromkeys([*self._offered, *columns]):
            controls.append(Control("field", "Columns", [(one, visible(one)) for one in fields]))
        ids = (trail.opening.action_id for trail in self.search.trails if trail.opening)
        return Found(
            self._heading(whole=whole),
            len(self.certain),
            sum(len(trail.members) for trail in self.certain),
            self.lines(0, rows),
            len(self.possible),
            self.lines(0, rows, possible=True),
            unread,
            _chart(self.certain, wanted),
            list(_counts(self.certain, wanted)),
            self.search.other_readings,
            [] if self.certain else self.search.near_misses(fold),
            controls,
            columns,
            list(dict.fromkeys(islice(filter(_is_plain, ids), _OFFERED))),
        )


def unread_among(
    members: Sequence[Member], notices: Mapping[str, Notice], *, accepted: bool, private: bool
) -> Unread | None:
    """`members` have no text. Those that a notice explains are listed first."""
    if not members:
        return None
    explained = {
        one.capsule_id: f"was taken down on {date_of(notice.time)}, for the reason "
        + quoted(notice.body.reason, 500)
        for one in members
        if (notice := notices.get(one.capsule_id)) and isinstance(notice.body, Takedown)
    }
    noticed = "taken down, with a notice in the log"
    otherwise = "not in your ledger" if private else "withheld or unreadable, with no notice"
    listed = [
        Missing(
            one.capsule_id,
            f"Entry {one.entry:,}",
            f" {explained.get(one.capsule_id, f'is {otherwise}')}.",
        )
        for one in sorted(members, key=lambda one: one.capsule_id not in explained)[:_OFFERED]
    ]
    counts = {noticed: len(explained), otherwise: len(members) - len(explained)}
    summary = " ".join(
        f"{counted(count, 'record is', 'records are')} {how}."
        for how, count in counts.items()
        if count
    )
    offer = "Accept takedowns that have a notice" if explained else ""
    return Unread(summary, listed, len(members) - len(listed), offer, accepted)


def _fields_of(cells: Mapping[str, Cell]) -> list[tuple[str, str, bool]]:
    shown = {name: cell for name, cell in cells.items() if cell.values or cell.missing}
    if len(shown) > 1 and not any(cell.values for cell in shown.values()):
        return [("Its values", MISSING, True)]
    fields = []
    for name, (values, missing) in shown.items():
        text = ", ".join(isolated(text_of(value), _LONGEST_OFFER) for value in values)
        text += " (another step may differ)" if text and missing else ""
        fields.append((visible(name), text or MISSING, missing))
    return fields


def _line_of(trail: Trail, names: Mapping[str, str], cells: Mapping[str, Cell]) -> Line:
    view, action = trail_view(trail, names=names), trail.opening.action_id if trail.opening else ""
    signers = ", ".join(quoted(name) for name in producers_of(trail, names))
    signed = f" Signed by {signers}, says the log's operator." if signers else ""
    return Line(
        trail.root.capsule_id,
        visible(action, 120) or f"Entry {trail.root.entry:,}",
        view.summary + signed,
        view.label,
        view.group,
        [FINDING_LABELS[finding] for finding in trail.findings],
        _fields_of(cells),
        len(trail.members),
        view.steps[:_STEPS],
    )


def _narrows(wanted: Filter, term: str, value: str) -> bool:
    """A link replaces its term's values, so any other would find trails that were not counted."""
    return value in wanted.conditions.get(term, [value])


def _counts(trails: Sequence[Trail], wanted: Filter) -> Iterator[Change]:
    counts: dict[str, Counter[str]] = {
        "human": Counter(trail.human for trail in trails if trail.state != "unknown"),
        "finding": Counter(finding for trail in trails for finding in trail.findings),
    }
    for term, counter in counts.items():
        for value, label in CHOICES[term].items():
            if counter[value] and _narrows(wanted, term, value):
                yield Change(label, {term: [value]}, counter[value])


def _chart(trails: Sequence[Trail], wanted: Filter) -> Chart:
    """Refusals have their row even when there are none."""
    days = [days_of(trail, wanted) for trail in trails]
    every_day = sorted(set().union(*days))
    fitting = (one for one, n in _PERIODS.items() if len({d[:n] for d in every_day}) <= _MAX_BARS)
    unit = next(fitting, "year")
    periods: defaultdict[str, list[str]] = defaultdict(list)
    for day in every_day:
        periods[day[: _PERIODS[unit]]].append(day)

    totals, bars = Counter[str](), Counter[tuple[str, str]]()
    for trail, its_days in zip(trails, days, strict=True):
        for state in {trail.state, *trail.readings}:
            totals[state] += 1
            for period in {day[: _PERIODS[unit]] for day in its_days}:
                bars[state, period] += 1
    series = [
        Series(
            Change(label, {"state": [state]}, totals[state]),
            STATE_GROUPS[state],
            [bars[state, period] for period in periods],
        )
        for state, label in STATE_LABELS.items()
        if (totals[state] or state in ("confirmed", "refused")) and _narrows(wanted, "state", state)
    ]
    links = [Change(name, _period(its[0], its[-1], wanted)) for name, its in periods.items()]
    return Chart(links, series, _caption(unit, list(periods), unsettled=totals["unsettled"] > 0))


def _period(first: str, last: str, wanted: Filter) -> dict[str, list[str]]:
    """A bound that is already within its day stays as it is."""
    ends = zip(("from", "to"), (first, last), wanted.period, strict=True)
    return {term: [day] for term, day, now in ends if not now or now.date().isoformat() != day}


def _caption(unit: str, periods: list[str], *, unsettled: bool) -> str:
    sentences = []
    if periods:
        span = " to ".join(dict.fromkeys((periods[0], periods[-1])))
        sentences.append(
            f"A bar counts the trails that have a step in one {unit} ({span}, in UTC by the "
            "agents' clocks). Each row has its own scale."
        )
    if unsettled:
        sentences.append("An unsettled trail also counts under each way of reading it.")
    return " ".join(sentences)


def _controls(trails: Sequence[Trail], wanted: Filter) -> Iterator[Control]:
    """Names come from the verified records. One that is asked for stays, so it can be unticked."""
    outlines = [outline for trail in trails for outline in trail.outlines]
    for term, title in TITLES.items():
        if term in CHOICES:
            yield Control(term, title, list(CHOICES[term].items()))
        elif term in NAME_IN and term != "action":
            names = Counter(filter(None, map(NAME_IN[term], outlines)))
            common = {name for name, _ in names.most_common(_OFFERED) if _is_plain(name)}
            if offered := sorted(common.union(wanted.conditions.get(term, ()))):
                options = [(name, visible(name, _LONGEST_OFFER)) for name in offered]
                yield Control(term, title, options, len(names.keys() - offered))


def _is_plain(name: str) -> bool:
    """A name that would need spelling out is not offered, because a form cannot show it."""
    return bool(name) and visible(name, _LONGEST_OFFER) == name
