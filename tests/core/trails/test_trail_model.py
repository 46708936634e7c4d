"""Random webs of capsules by several keys, in any order and any store, against a simple model."""

from contextlib import closing
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capsulelog.trail_store import SqliteStore
from capsuleverify.capsule.links import Link
from capsuleverify.capsule.outline import Outline
from capsuleverify.trails import rules
from capsuleverify.trails.fold import Batch, Fold, MemoryStore, grouped, trails_of
from capsuleverify.trails.trail import FINDINGS, NO_KEYS, Filter, KnownKeys, Member
from support.trails import STEPS

WAITING = ("hitl_dispatched", "blocked", "escalated")
AGENT, DESK, STRANGER = "aa", "dd", "55"
DESK_IS_KNOWN = KnownKeys([bytes.fromhex(DESK)])
KINDS = ["supersedes", "supersedes", "confirms", "confirms", "responds_to", "child", None]


@st.composite
def webs(draw, most=10, effects=("order",), second_links=False):
    """Members in log order, each after those that it links to. No two have the same time."""
    found, days = [], draw(st.permutations(range(1, most + 1)))
    for at in range(draw(st.integers(1, most))):
        decision, approver, verdict, status = draw(st.sampled_from(list(STEPS.values())))
        kinds = [draw(st.sampled_from(KINDS))]
        kinds += ["responds_to"] * (second_links and draw(st.integers(0, 3)) == 0)
        targets = draw(st.permutations([member.capsule_id for member in found]))
        links = tuple(Link(*link) for link in zip(targets, kinds, strict=False) if link[1])
        outline = Outline(
            f"é{at}", draw(st.sampled_from(["a", "a", "a", "b", ""])), "agent",
            f"2026-03-{days[at]:02}T00:00:00Z", None, decision, approver, approver == "human",
            verdict, draw(st.sampled_from(effects)) if status else "", status or "", links,
        )  # fmt: skip
        signer = draw(st.sampled_from([AGENT, AGENT, AGENT, DESK, STRANGER]))
        found.append(Member(f"{at:064x}", at, outline, links, (signer,)))
    return found


tangled_webs = webs(effects=("order", "order", "note"), second_links=True)


class Model:
    """The rules of docs/concepts.md for capsules with one link and one type of effect."""

    def __init__(self, web):
        self.by_id = {member.capsule_id: member for member in web}

    def line(self, member):
        """It and its ancestors, nearest first."""
        return [member, *(up for one in member.answered for up in self.line(self.by_id[one]))]

    def descends(self, member, other):
        return other in self.line(member)[1:]

    def follows(self, member, other):
        later = member.outline.timestamp > other.outline.timestamp
        return self.descends(member, other) or (later and not self.descends(other, member))

    def closes(self, member):
        for target, kind in member.links:
            waits = self.by_id[target].outline.verdict_class in WAITING
            cites = kind == "responds_to" and member.outline.human_disposed and waits
            if kind == "supersedes" or cites:
                return self.by_id[target]
        return None

    def trails(self, keys):
        for root in (member for member in self.by_id.values() if not member.answered):
            every = [member for member in self.by_id.values() if self.line(member)[-1] is root]
            allowed = [member for member in every if member.signers[0] in (*root.signers, *keys)]
            recognised = [m for m in every if any(m in self.line(one) for one in allowed)]
            state, human, findings = self.read(recognised)
            other_state, _, more = self.read(every)
            findings |= more | {"signer_changed"} if allowed != every else more
            operators = {member.outline.operator for member in every} - {""}
            if root.outline.operator and len(operators) > 1:
                findings.add("operator_changed")
            state = state if state == other_state else "unsettled"
            yield every, state, human, [one for one in FINDINGS if one in findings]

    def read(self, trail):
        def having(status):
            return [m for m in trail if m.outline.effect_status in status.split()]

        closes, descends, follows = self.closes, self.descends, self.follows
        lost = [
            m for at, m in enumerate(trail) if closes(m) in filter(None, map(closes, trail[:at]))
        ]
        kept = [m for m in trail if m not in lost]
        runs = having("dispatched confirmed failed") or having("reverted")
        approvals = [m for m in kept if m.outline.human_disposed and m.outline.decision == "accept"]
        denials = [m for m in kept if m.outline.verdict_class == "denied"]
        refusals = [m for m in denials if m.outline.human_disposed]

        def too_late(decision):
            return any(descends(decision, one) for one in having("confirmed"))

        def counts(approval):
            led_to_it = any(approval in self.line(run) for run in runs)
            in_time = led_to_it or all(follows(run, approval) for run in runs)
            return in_time and not too_late(approval)

        def overruling(refusal):
            return [
                one
                for one in approvals
                if (closes(one) and refusal in self.line(closes(one)))
                or one.links == ((refusal.capsule_id, "responds_to"),)
            ]

        def defying(denial):
            if not any(descends(denial, run) for run in runs):
                return runs
            return [run for run in having("dispatched confirmed") if follows(run, denial)]

        def alarms(refusal):
            return any(
                not any(run is one or follows(run, one) for one in overruling(refusal))
                for run in defying(refusal)
            )

        def lifted(denial):
            accepts = [m for m in kept if m.outline.decision == "accept" and closes(m)]
            by_rule = any(descends(one, denial) for one in accepts)
            return by_rule or any(follows(one, denial) for one in approvals)

        standing = [
            one
            for one in refusals
            if not any(map(counts, overruling(one))) and (alarms(one) or not too_late(one))
        ]
        human = "refused" if standing else "approved" if any(map(counts, approvals)) else "none"
        waits = [m for m in kept if m.outline.verdict_class in WAITING]
        waits = [m for m in waits if m not in map(closes, trail)]
        heeded = [m for m in standing if not alarms(m)]
        heeded += [m for m in denials if m not in refusals and not (defying(m) or lifted(m))]

        def place(member):
            line, rank = self.line(member), ["failed", "confirmed", "reverted"].index
            return (
                max(m.outline.timestamp for m in line),
                len(line),
                rank(member.outline.effect_status),
            )

        endings = sorted(having("confirmed failed reverted"), key=place)
        states = [
            endings and endings[-1].outline.effect_status,
            any(not any(descends(w, one) for w in waits) for one in heeded) and "refused",
            runs and "unconfirmed",
            waits and "open",
            (having("planned") or human == "approved") and "pending",
            "recorded",
        ]
        findings = {"effect_after_refusal"} if any(map(alarms, refusals)) else set()
        findings |= {"concurrent_supersedes"} if lost else set()
        return next(filter(None, states)), human, findings


@settings(max_examples=400)
@given(webs(), st.booleans())
def test_the_rules_agree_with_the_model(web, desk_is_known):
    trails = trails_of(web, DESK_IS_KNOWN if desk_is_known else NO_KEYS)
    assert [(list(t.members), t.state, t.human, list(t.findings)) for t in trails] == list(
        Model(web).trails([DESK] * desk_is_known)
    )


def answers(web):
    return {
        t.id: ({m.capsule_id for m in t.members}, t.readings, t.human, t.effect, t.findings)
        for t in trails_of(web)
    }


@settings(max_examples=25)
@given(webs(5, ("order", "order", "note"), second_links=True))
def test_no_order_of_publishing_changes_an_answer_but_which_rival_wins(web):
    expected = answers(web)
    rivals = any("concurrent_supersedes" in answer[-1] for answer in expected.values())
    for order in permutations(web):
        found = answers([member._replace(entry=at) for at, member in enumerate(order)])
        assert {id: one[0] for id, one in found.items()} == {i: e[0] for i, e in expected.items()}
        assert rivals or found == expected


@settings(max_examples=200)
@given(tangled_webs, st.data())
def test_a_stranger_clears_no_alarm_and_takes_no_credit(web, data):
    """The stranger's are the last to be made, so that nobody answers them, and logged anywhere."""
    made = data.draw(st.integers(1, len(web)))
    places = data.draw(st.permutations(range(len(web))))
    web = [member._replace(entry=at) for at, member in zip(places, web, strict=True)]
    added = [member._replace(first_signers=("ee",)) for member in web[made:]]
    after = {trail.id: trail for trail in trails_of(web[:made] + added)}
    for trail in trails_of(web[:made]):
        now = after[trail.id]
        assert (now.readings[0], now.human) == (trail.readings[0], trail.human)
        if not trail.marked("unrecognised"):
            assert set(now.findings) >= set(trail.findings)


@settings(max_examples=150)
@given(webs(7, ("order", "order", "note", "refund"), second_links=True), st.data())
def test_a_takedown_leaves_each_trail_as_it_was_or_unknown(web, data):
    def read(trail):
        steps = [member.capsule_id for member in trail.steps]
        return trail.id, steps, trail.readings, trail.human, trail.effect, trail.marks

    before = list(map(read, trails_of(web)))
    several = data.draw(st.sets(st.sampled_from(web)))
    for gone in (several, *([member] for member in web)):
        after = trails_of([one._replace(outline=None) if one in gone else one for one in web])
        for trail in after:
            assert trail.state == "unknown" or read(trail) in before
        unknown = {m.capsule_id for t in after if t.state == "unknown" for m in t.members}
        for was in before:
            assert was in map(read, after) or unknown.issuperset(was[1])


FILTERS = [
    {},
    {"state": "open"},
    {"state": "refused"},
    {"state": "unsettled"},
    {"state": ["open", "failed"], "operator": ["b", "c"], "ran": "yes"},
    {"human": "refused", "operator": "b"},
    {"finding": "concurrent_supersedes", "action": "é1"},
    {"effect": "order", "from": "2026-03-02", "to": "2026-03-02"},
]


def file(fold, members, data, known=NO_KEYS):
    """One by one, or as a scan does, with the batch sorted and packed beforehand."""
    if data.draw(st.booleans()):
        members = fold.take(Batch.of([*grouped(members).values()], fold.store.pack, known))
    fold.add(members)


@pytest.mark.parametrize("in_sqlite", [False, True])
@settings(max_examples=80)
@given(tangled_webs, st.data())
def test_neither_the_order_of_arrival_nor_the_store_matters(in_sqlite, web, data):
    """Some arrive first without their text or their signers, as a second try or entry has it."""
    partly = [Member(m.capsule_id, m.entry, None) for m in web if data.draw(st.booleans())]
    arrivals = data.draw(st.permutations(web + partly))
    with closing(SqliteStore()) as sqlite:
        fold, done = Fold(sqlite if in_sqlite else MemoryStore()), 0
        while batch := arrivals[done : done + data.draw(st.integers(1, 5))]:
            file(fold, batch, data)
            done += len(batch)
            if wanted := data.draw(st.sampled_from([None, None, *map(Filter.of, FILTERS)])):
                so_far = filter(wanted.matches, trails_of(arrivals[:done]))
                assert list(fold.trails(wanted)) == list(so_far)
        for known in (NO_KEYS, DESK_IS_KNOWN):
            fold.store.recognise(known)
            for wanted in map(Filter.of, FILTERS):
                whole = rules.trails_among(web, known)
                assert list(fold.trails(wanted)) == list(filter(wanted.matches, whole))


@settings(max_examples=60)
@given(tangled_webs, st.data())
def test_a_store_tells_just_the_trails_that_have_changed(tmp_path_factory, web, data):
    arrivals, path = data.draw(st.permutations(web)), tmp_path_factory.mktemp("cache") / "trails"
    kept = data.draw(st.integers(0, len(web)))
    with closing(SqliteStore(str(path))) as store:
        file(fold := Fold(store), arrivals[:kept], data)
        fold.settle()
        store.commit()
    known = data.draw(st.sampled_from([NO_KEYS, DESK_IS_KNOWN]))
    with closing(SqliteStore(str(path))) as store:
        store.recognise(known)
        file(fold := Fold(store), arrivals[kept:], data, known)
        changed = [trail.id for trail in fold.trails(changed=True)]

    def row(trail):
        return trail.id, trail.members, trail.readings, trail.human, trail.findings

    before = list(map(row, trails_of(arrivals[:kept])))
    assert changed == [trail.id for trail in trails_of(web, known) if row(trail) not in before]


@given(webs())
def test_a_lone_capsule_is_folded_as_any_other(web):
    for member in web:
        apart = web[0]._replace(capsule_id="f" * 64, entry=99)
        assert rules.trails_among([member]) == rules.trails_among([member, apart])[:1]
