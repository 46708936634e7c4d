"""Trails in words, and as rows."""

import csv
import io

import pytest

from capsuleverify.capsule.outline import outline_of
from capsuleverify.present.outcome import outcome_in
from capsuleverify.present.rows import csv_lines, row_of
from capsuleverify.present.trail_words import summary_of, trail_view
from capsuleverify.trails.fold import trails_of
from support.trails import members, step, story


def trail(capsules):
    [only] = trails_of(members(capsules))
    return only


@pytest.mark.parametrize(
    ("kinds", "ending"),
    [
        ("asked approved confirmed", "A human approved it, and it went ahead and was confirmed."),
        ("asked refused confirmed", "A human refused it, yet it went ahead and was confirmed."),
        ("asked refused", "A human refused it, and nothing is recorded as sent."),
        ("sent refused", "A human refused it, but it had been sent by then."),
        ("asked refused sent refused", "A human refused it, yet it was sent."),
        ("asked approved failed", "A human approved it, but it was tried and failed."),
        ("asked refused sent approved", "refused it, yet it was sent, with no result confirmed."),
        ("asked refused sent approved confirmed", "ignored, and it went ahead and was confirmed."),
        ("sent confirmed refused", "was confirmed. A human refused it only afterwards."),
        ("asked approved confirmed refused", "was confirmed. A human refused it only afterwards."),
        ("asked approved", "A human approved it, but nothing says that it ran."),
        ("asked noted", "is recorded, and it is waiting for a human."),
        ("blocked noted", "is recorded, and a rule blocked it."),
        ("sent confirmed reverted", "recorded, and it went ahead and was later reverted."),
        ("sent_by_hand", "the result is not confirmed. A human approved it."),
        ("asked", "whether it may carry out “action-7”. No human decision is recorded."),
    ],
)  # fmt: skip
def test_the_summary_says_who_did_what_and_how_it_ended(kinds, ending):
    summary = summary_of(trail(story(*kinds.split(), name=7)))
    assert summary.startswith("On 2026-03-04 05:06 UTC the agent “agent 1”, acting for “Example")
    assert summary.count("“action-7”") == 1
    assert summary.endswith(ending)


def test_a_trail_with_a_gap_claims_no_ending():
    asked, *rest = members(story("asked", "approved", "confirmed"))
    view = trail_view(trails_of([asked._replace(outline=None), *rest])[0])
    assert view.summary.endswith("how it ended is unknown.")
    assert [s.label for s in view.steps] == ["Not shown", "Approved", "Confirmed"]


def test_the_timeline_marks_this_capsule_and_what_does_not_stand():
    asked, refused = story("asked", "refused")
    rival = step("approved", asked)
    view = trail_view(trail([asked, refused, rival]), refused["capsule_id"])
    assert [(s.here, "does not stand" in "".join(s.notes)) for s in view.steps] == [
        (False, False),
        (True, False),
        (False, True),
    ]
    assert (view.label, len(view.findings)) == ("Refused", 1)
    assert "does not prove who" in view.cannot_tell[0]


def test_an_approval_reads_as_one_and_never_as_the_action():
    review = {
        "type": "review_action",
        "status": "dispatched",
        "effect_attestation": "gate_executed",
    }
    for capsule in (step("approved"), step("sent_by_hand", effect=review)):
        assert outcome_in(outline_of(capsule)).label == "Approved"
    assert outcome_in(outline_of(step("sent_by_hand"))).label == "Sent, not confirmed"


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("株式会社\u3000山田", "株式会社\u3000山田"),
        ('a,"b"\nc', 'a,"b"\nc'),
        ("\x1b[2J", "⟨U+001B⟩[2J"),
        ("-1.5", "-1.5"),  # A refund's amount must still add up, and a number runs nothing.
        *((risky, f"'{risky}") for risky in ("=1+1", "+1", "-1+1", "@SUM(A1)", "\tx", " =1")),
    ],
)
def test_a_spreadsheet_reads_every_value_as_text(name, cell):
    row = row_of(trail([step("sent", operator=name, action_id=name)]), str)
    data = "".join(csv_lines([row])).encode()
    assert data.startswith(b"\xef\xbb\xbftrail,")
    [read] = csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline=""))
    assert (read["operator"], read["action_ids"], read["findings"]) == (cell, cell, "")
