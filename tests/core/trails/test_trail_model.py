"""Random forests of capsules, folded in any order and in any store, against a simple model."""

from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capsulelog.trail_store import SqliteStore
from capsuleverify.capsule.chain import Chain
from capsuleverify.capsule.outline import Outline
from capsuleverify.trails import rules as trail_rules
from capsuleverify.trails.filter import Filter
from capsuleverify.trails.fold import Fold, MemoryStore, trails_of
from capsuleverify.trails.trail import Member
from support.trails import STEPS

WAITING = ("hitl_dispatched", "blocked", "escalated")


@st.composite
def forests(draw):
    """Members in log order, each after its parent."""
    found = []
    for at in range(draw(st.integers(1, 12))):
        decision, approver, verdict, status = draw(st.sampled_from(list(STEPS.values())))
        relation = draw(st.sampled_from(["supersedes", "supersedes", "confirms", "follows", None]))
        link = found and relation and Chain(draw(st.sampled_from(found)).capsule_id, relation)
        operator, signer = (draw(st.sampled_from("aaab")) for _ in range(2))
        outline = Outline(
            f"é{at}", operator, "agent", f"2026-03-{1 + at % 3:02}T00:00:00Z", link or None,
            decision, approver, approver == "human", verdict, "order" if status else "",
            status or "",
        )  # fmt: skip
        found.append(Member(f"{at:064x}", at, outline, (signer,)))
    return found


def model(forest):
    """Each rule of docs/concepts.md, asked of the whole list, with no state carried along."""
    by_id = {member.capsule_id: member for member in forest}

    def root(member):
        link = member.outline.link
        return root(by_id[link.parent]) if link and link.relation != "follows" else member

    for top in (member for member in forest if root(member) is member):
        trail = [member for member in forest if root(member) is top]
        yield top.capsule_id, [m.capsule_id for m in trail], *judge(trail)


def judge(trail):
    steps = [member.outline for member in trail]
    every = range(len(steps))

    def closes(n):
        return steps[n].link and steps[n].link.relation == "supersedes"

    def lost(n):
        return closes(n) and any(earlier.link == steps[n].link for earlier in steps[:n])

    def ran(n):
        return steps[n].effect_status not in ("", "planned")

    def human(n):
        said = [
            "approved" if steps[k].decision == "accept" else "refused"
            for k in range(n + 1)
            if steps[k].human_disposed
            and not lost(k)
            and all(earlier.effect_status != "confirmed" for earlier in steps[:k])
        ]
        return said[-1] if said else "none"

    def decides(n):
        mere_report = steps[n].verdict_class == "executed" and not ran(n)
        return not lost(n) and (not mere_report or (closes(n) and human(n) != "refused"))

    def defies(n):
        first_try = steps[n].effect_status == "failed" and not any(map(ran, range(n)))
        sent = steps[n].effect_status in ("dispatched", "confirmed")
        return human(n) == "refused" and (sent or first_try)

    def waits(n):
        closed = Chain(trail[n].capsule_id, "supersedes") in [step.link for step in steps]
        return steps[n].verdict_class in WAITING and not lost(n) and not closed

    ends = [
        s.effect_status for s in steps if s.effect_status in ("confirmed", "failed", "reverted")
    ]
    last_verdict = [steps[n].verdict_class for n in every if decides(n)][-1:]
    states = [
        *ends[-1:],
        last_verdict == ["denied"] and "refused",
        any(map(ran, every)) and "unconfirmed",
        any(map(waits, every)) and "open",
        "recorded",
    ]
    findings = {
        "effect_after_refusal": any(map(defies, every)),
        "concurrent_supersedes": any(map(lost, every)),
        "signer_changed": any(member.signers != trail[0].signers for member in trail),
        "operator_changed": any(step.operator != steps[0].operator for step in steps),
    }
    return next(filter(None, states)), human(every[-1]), [f for f in findings if findings[f]]


@settings(max_examples=400)
@given(forests())
def test_the_fold_agrees_with_the_model(forest):
    assert [
        (t.id, [m.capsule_id for m in t.members], t.state, t.human, list(t.findings))
        for t in trails_of(forest)
    ] == list(model(forest))


FILTERS = [
    {},
    {"state": "open"},
    {"state": "refused"},
    {"human": "refused", "operator": "b"},
    {"finding": "concurrent_supersedes", "action": "é1"},
    {"effect": "order", "from": "2026-03-02", "to": "2026-03-02"},
]


@pytest.mark.parametrize("in_sqlite", [False, True])
@settings(max_examples=150)
@given(forests(), st.data())
def test_neither_the_order_of_arrival_nor_the_store_matters(in_sqlite, forest, data):
    """Some arrive first without their text or their signers, as a second try or entry has it."""
    partly = [m._replace(outline=None, signers=()) for m in forest if data.draw(st.booleans())]
    arrivals = data.draw(st.permutations(forest + partly))
    with closing(SqliteStore()) as sqlite:
        fold, done = Fold(sqlite if in_sqlite else MemoryStore()), 0
        while batch := arrivals[done : done + data.draw(st.integers(1, 5))]:
            fold.add(batch)
            done += len(batch)
            if data.draw(st.booleans()):
                assert list(fold.trails()) == trails_of(arrivals[:done])
        for wanted in map(Filter.of, FILTERS):
            assert list(fold.trails(wanted)) == list(filter(wanted.matches, trails_of(forest)))


@given(forests())
def test_a_lone_capsule_is_folded_as_any_other(forest):
    for member in forest:
        assert trail_rules.trail_of([member]) == trail_rules._folded([member], True)
