"""An empty answer names what it nearly found."""

from contextlib import closing

import pytest

from capsulelog.trail_store import SqliteStore
from capsuleverify.trails.fold import Fold
from capsuleverify.trails.near_misses import near_misses
from capsuleverify.trails.trail import Filter
from support.trails import members, step, story


@pytest.fixture(params=["memory", "sqlite"])
def fold(request):
    capsules = [
        *story("asked", "refused", "confirmed", of="refund", name="R-1"),
        *story("asked", name="R-2"),
        step("confirmed", of="refund", name="R-3"),
        step("failed", of="send_payment", name="PO-1001", timestamp="yesterday"),
    ]
    with closing(SqliteStore()) as store:
        fold = Fold(store if request.param == "sqlite" else None)
        fold.add(members(capsules))
        yield fold


@pytest.mark.parametrize(
    ("terms", "misses"),
    [
        ({"effect": "Refund"}, [("effect", "refund", 2)]),
        ({"effect": "refunds"}, [("effect", "refund", 2)]),
        ({"effect": "refnud"}, [("effect", "refund", 2)]),
        ({"effect": "Send Payment"}, [("effect", "send_payment", 1)]),
        ({"effect": "wire"}, [("effect", "refund", 2), ("effect", "send_payment", 1)]),
        ({"action": "po1001"}, [("action", "action-PO-1001", 1)]),
        ({"action": "PO-1002"}, []),
        ({"effect": "refund", "state": "open"}, [("effect", None, 1), ("state", None, 2)]),
        ({"effect": "Refund", "state": "reverted"}, [("effect", "refund", 0)]),
        ({"state": "reverted"}, []),
    ],
)
def test_near_misses(fold, terms, misses):
    assert not list(fold.trails(Filter.of(terms)))
    assert near_misses(Filter.of(terms), fold) == misses


def actions(fold, **terms):
    return [one.opening.action_id.removeprefix("action-") for one in fold.trails(Filter(**terms))]


def test_what_ran_with_no_approval(fold):
    assert actions(fold, ran=True) == ["R-1", "R-3", "PO-1001"]
    assert actions(fold, effect="refund", ran=True, human=["none", "refused"]) == ["R-1", "R-3"]
    assert actions(fold, action=["R-2", *map("x{}".format, range(2000))]) == ["R-2"]


def test_a_time_that_cannot_be_read_is_in_every_period(fold):
    assert actions(fold, start="2999-01-01") == actions(fold, end="1999-01-01") == ["PO-1001"]
