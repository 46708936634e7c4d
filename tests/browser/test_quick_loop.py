"""The runtime's scheduling of steps, on a native event loop."""

import asyncio
import runpy
import sys

import pytest

from support import ROOT


@pytest.fixture
def loop():
    module = runpy.run_path(ROOT / "web_verifier" / "browser" / "runtime" / "quick_loop.py")
    module["run_steps_together"](loop := asyncio.new_event_loop())
    yield loop
    loop.close()


def one_turn(loop):
    loop.stop()
    loop.run_forever()


def test_one_turn_runs_in_order_all_that_becomes_ready_and_nothing_cancelled(loop):
    ran = []
    loop.call_soon(loop.call_soon, ran.append, "second")
    loop.call_soon(ran.append, "cancelled").cancel()
    loop.call_soon(ran.append, "first")
    one_turn(loop)
    assert ran == ["first", "second"]


def test_a_step_that_raises_out_of_the_loop_strands_no_other(loop):
    ran = []
    loop.call_soon(sys.exit)
    loop.call_soon(ran.append, "waiting")
    with pytest.raises(SystemExit):
        one_turn(loop)
    loop.call_soon(ran.append, "later")
    one_turn(loop)
    assert ran == ["waiting", "later"]
