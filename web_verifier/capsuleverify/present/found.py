"""What Explore shows of a query's answer. Its counts, chart and rows are of the same trails."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from ..log.permalink import parse_address
from ..problems import Malformed
from ..text import quoted, visible
from ..trails.trail import Filter, State, Trail
from .rows import Chart, Tally, producers_of
from .trail_words import FINDING_LABELS, HUMAN_LABELS, STATE_LABELS, Step, trail_view

_SHORTEST_ID = 4
_STEPS = 100
_SUGGESTED = 100
_LONGEST_SUGGESTION = 200


class Choice(NamedTuple):
    """One reading of the search box's text, and the filter that it stands for."""

    label: str
    terms: dict[str, str | list[str]]
    trails: int
    """How many trails match."""


def choices(text: str, trails: Sequence[Trail]) -> list[Choice]:
    """Each reading that finds something. "1001" can be an order, an entry and an id's start."""
    text, lower = text.strip(), text.strip().lower()
    readings = [(f"Actions with {quoted(text)} in their id", Filter(action=text))] if text else []
    if text.startswith(("http://", "https://")):
        with suppress(Malformed):
            lower = str(parse_address(text).target)
    if re.fullmatch("#?[0-9][0-9,]{0,24}", lower):
        entry = int(re.sub("[#,]", "", lower))
        ids = (m.capsule_id for trail in trails for m in trail.members if m.entry == entry)
        readings += [(f"Entry {entry:,} of the log", Filter(capsule=one)) for one in ids]
    if re.fullmatch(f"[0-9a-f]{{{_SHORTEST_ID},64}}", lower):
        what = "The capsule" if len(lower) == 64 else "Capsules whose id starts with"
        readings.append((f"{what} {lower}", Filter(capsule=lower)))
    # A withheld trail might hold any action, and must not put that reading before a certain one.
    readings.sort(key=lambda reading: not any(map(reading[1].is_met_by, trails)))
    found = (Choice(label, one.terms, sum(map(one.matches, trails))) for label, one in readings)
    return [choice for choice in found if choice.trails]


class Line(NamedTuple):
    """A trail in the list."""

    capsule_id: str
    action: str
    summary: str
    label: str
    group: str
    findings: list[str]
    capsules: int
    steps: list[Step]


class Count(NamedTuple):
    """How many of the trails are known to meet one more condition."""

    term: str
    value: str
    label: str
    trails: int


@dataclass(frozen=True)
class Found:
    """The trails that match, among the entries that have been read."""

    trails: int
    capsules: int
    rows: list[Line]
    states: Mapping[State, int]
    chart: Chart
    counts: list[Count]
    choices: list[Choice]
    options: Mapping[str, Sequence[tuple[str, str]]]
    """For each filter, the values that it can take, with their labels."""
    command: str


def read_query(terms: Mapping[str, str], trails: Sequence[Trail]) -> tuple[Filter, list[Choice]]:
    """The filter that the terms stand for. The search box's text, `q`, takes its first reading."""
    text = terms.get("q", "").strip()
    readings = choices(text, trails) if text else []
    searched = readings[0].terms if readings else {"action": text} if text else {}
    return Filter.of({**terms, **searched}), readings


def line_of(trail: Trail, names: Mapping[str, str]) -> Line:
    """A trail in words, with the capsule whose page tells the rest."""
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
        len(trail.members),
        view.steps[:_STEPS],
    )


def found_among(
    trails: Sequence[Trail],
    matching: Sequence[Trail],
    rows: int,
    readings: list[Choice],
    command: str,
    names: Mapping[str, str],
) -> Found:
    """All the `matching` trails are counted, and the first `rows` are listed."""
    tally = Tally()
    for trail in matching:
        tally.add(trail)
    chart = tally.chart()
    # A trail whose text is withheld has no time, so its state may have no row in the chart.
    uncharted = sorted(tally.states.keys() - {series.state for series in chart.series})
    counts = [Count("state", one, STATE_LABELS[one], tally.states[one]) for one in uncharted]
    counts += [Count("human", *item, tally.humans[item[0]]) for item in HUMAN_LABELS.items()]
    counts += [Count("finding", *item, tally.findings[item[0]]) for item in FINDING_LABELS.items()]
    outlines = [outline for trail in trails for outline in trail.outlines]
    options: dict[str, Sequence[tuple[str, str]]] = {
        "state": list(STATE_LABELS.items()),
        "human": list(HUMAN_LABELS.items()),
        "finding": list(FINDING_LABELS.items()),
        "agent": _commonest(outline.developer for outline in outlines),
        "operator": _commonest(outline.operator for outline in outlines),
        "effect": _commonest(outline.effect_type for outline in outlines),
    }
    return Found(
        tally.trails,
        tally.capsules,
        [line_of(trail, names) for trail in matching[:rows]],
        tally.states,
        chart,
        [count for count in counts if count.trails],
        readings,
        options,
        command,
    )


def _commonest(values: Iterable[str]) -> list[tuple[str, str]]:
    """A value that would need spelling out is not offered, because a form cannot show it."""
    common = (value for value, _ in Counter(values).most_common(_SUGGESTED))
    return sorted((v, v) for v in common if v and visible(v, _LONGEST_SUGGESTION) == v)
