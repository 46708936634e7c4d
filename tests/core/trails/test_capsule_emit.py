"""What capsule-emit itself writes for made-up events, held to what those events meant.

Its agentgateway adapter needs gRPC, and the wrappers around each framework's own classes need that
framework. Their cores, which seal the capsules, are run here.
"""

import os
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace as Event

import capsule_emit
import pytest
from capsule_emit import bilateral
from capsule_emit.approval import seal_approval
from capsule_emit.holds import Action, HoldEngine
from capsule_emit.ledger import read_ledger

from capsuleverify.present.trail_words import summary_of, trail_view
from capsuleverify.trails.fold import trails_of
from capsuleverify.trails.trail import KnownKeys
from support.trails import members, signers_of

WHO = {"operator": "acme", "developer": "buyer"}
ORDER = {"amount": "50.00"}


class Ledgers:
    """An agent's ledger and another party's, each with its own key, or one for both."""

    def __init__(self, folder, apart=False):
        self.ours = str(folder / "ours")
        self.theirs = str(folder / "theirs") if apart else self.ours

    def act(self, status, value=ORDER, **more):
        effect = {"type": "write_order", "status": status}
        options = WHO | {"action": "write_order", "effect": effect, "ledger": self.ours} | more
        return capsule_emit.seal(value, **options)

    def held(self):
        return self.act("planned", verdict="blocked")

    def decide(self, held, decision, **more):
        digest = held.capsule["model_attestation"]["compute_attestation"]["agent_input_digest"]
        return seal_approval(held.capsule_id, "clerk", decision, digest, ledger=self.theirs, **more)

    def adapter(self, module, name):
        kind = getattr(import_module(f"capsule_emit.adapters.{module}"), name)
        return kind(ledger=self.ours, **WHO)

    def trails(self, *, registered=True, backwards=False):
        paths = sorted(filter(os.path.exists, {self.ours, self.theirs}), reverse=backwards)
        capsules = [capsule for path in paths for capsule in read_ledger(path)]
        keys = [key for capsule in capsules for key in signers_of(capsule)] if registered else []
        return trails_of(members(capsules), KnownKeys(keys))

    def told(self, **options):
        """The same, whichever ledger is published first."""
        one, other = (
            [" ".join([t.effect, t.state, t.human, *t.findings]).strip() for t in trails]
            for trails in (self.trails(backwards=way, **options) for way in (False, True))
        )
        assert sorted(one) == sorted(other)
        return one


@pytest.fixture
def alone(tmp_path):
    return Ledgers(tmp_path)


@pytest.fixture(params=[False, True], ids=["one ledger", "two ledgers"])
def ledgers(request, tmp_path):
    return Ledgers(tmp_path, apart=request.param)


@pytest.mark.parametrize("review", [{}, {"action": "approve_po"}, {"effect_type": "write_order"}])
def test_an_approval_only_clears_the_action_to_run(ledgers, review):
    approval = ledgers.decide(ledgers.held(), "approve", **review)
    assert ledgers.told() == ["write_order pending approved"]
    sent = ledgers.act("dispatched", confirms=approval.capsule_id)
    assert ledgers.told() == ["write_order unconfirmed approved"]
    ledgers.act("confirmed", confirms=sent.capsule_id)
    assert ledgers.told() == ["write_order confirmed approved"]
    assert "“clerk”" in trail_view(ledgers.trails()[0]).steps[1].asides[0]


@pytest.mark.parametrize("follows", ["the hold", "the refusal"])
def test_a_refusal_that_is_ignored(ledgers, follows):
    held = ledgers.held()
    assert ledgers.told() == ["write_order open none"]
    refusal = ledgers.decide(held, "deny")
    assert ledgers.told() == ["write_order refused refused"]
    ledgers.act("confirmed", confirms=(held if follows == "the hold" else refusal).capsule_id)
    assert ledgers.told() == ["write_order confirmed refused effect_after_refusal"]
    assert "effect_after_refusal" in ledgers.told(registered=False)[0]


def test_a_refusal_that_a_second_human_overrules(alone, tmp_path):
    refusal = alone.decide(held := alone.held(), "deny")
    digest = held.capsule["model_attestation"]["compute_attestation"]["agent_input_digest"]
    alone.theirs = str(tmp_path / "theirs")
    approval = seal_approval(refusal.capsule_id, "boss", "approve", digest, ledger=alone.theirs)
    alone.act("confirmed", confirms=approval.capsule_id)
    assert alone.told() == ["write_order confirmed approved"]


@pytest.mark.parametrize(("salted", "finding"), [(False, " approved_other_input"), (True, "")])
def test_another_amount_is_paid_than_was_approved(ledgers, salted, finding):
    approval = ledgers.decide(ledgers.held(), "approve")
    ledgers.act(
        "confirmed", {"amount": "5000.00"}, confirms=approval.capsule_id, salt_digests=salted
    )
    assert ledgers.told() == [f"write_order confirmed approved{finding}"]


def test_a_second_agent_reverts_and_a_human_cancels(ledgers):
    done = ledgers.act("confirmed", confirms=ledgers.act("dispatched").capsule_id)
    ledgers.decide(done, "deny")
    assert summary_of(ledgers.trails()[0]).endswith("A human refused it only afterwards.")
    ledgers.act("reverted", confirms=done.capsule_id, ledger=ledgers.theirs)
    assert ledgers.told() == ["write_order reverted none"]


def test_holds(ledgers):
    engine = HoldEngine(ledger_path=ledgers.ours, cap_minor={"pay": 100})

    def reserve(amount):
        action = Action("pay", action_class="pay", amount_minor=amount, **WHO)
        return engine.evaluate_and_reserve(action).capsule["capsule_id"]

    reserve(500)
    engine.release(reserve(10))
    engine.reconcile(reserve(10), executed_amount_minor=10)
    lapsed = engine.expire(reserve(10)).capsule["capsule_id"]
    seal_approval(lapsed, "clerk", "approve", "0" * 64, ledger=ledgers.theirs, resume_ok=False)
    assert ledgers.told() == ["open none", "recorded none", "recorded none", "refused refused"]
    over_the_cap, *_, late = map(summary_of, ledgers.trails())
    assert "stopped by a rule" in over_the_cap
    assert "after the hold had lapsed" in late
    assert "refused it" not in late


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        ({}, "confirmed"),
        ({"verdict": "denied", "effect_status": "planned"}, "refused"),
        ({"verdict": "errored", "effect_status": "failed"}, "failed"),
        (None, "unconfirmed"),
    ],
)
def test_an_exchange_between_two_organisations(ledgers, answer, state):
    about, ours = ("agent", "ship", "0" * 64), {"ledger": ledgers.ours}
    request = bilateral.seal_request("buyer", *about, **ours).capsule_id
    if answer is None:
        bilateral.seal_ghost("buyer", *about, request, **ours)
        assert ledgers.told(registered=False)[0].startswith("ship unconfirmed none")
        return
    action = bilateral.seal_action("seller", *about, request, ledger=ledgers.theirs, **answer)
    assert ledgers.told() == [f"ship {state} none operator_changed"]
    if ledgers.theirs != ledgers.ours:
        assert ledgers.trails(registered=False)[0].state == "unsettled"
    if state == "confirmed":  # The buyer takes up the seller's word, which then counts.
        bilateral.seal_bilateral("buyer", *about, action.capsule_id, **ours)
        assert ledgers.trails(registered=False)[0].state == "confirmed"


# Each of these calls a tool that succeeds, one that fails and one that never ends.


def agno(ledgers):
    core = ledgers.adapter("agno_listener", "AgnoListenerCore")
    core.wrap_call("pay", lambda **_: "ok", ORDER)
    with suppress(ZeroDivisionError):
        core.wrap_call("pay", lambda **_: 1 / 0, {"n": 2})
    core.seal_planned("pay", {"n": 3})


def crewai(ledgers):
    core = ledgers.adapter("crewai", "CrewAIListenerCore")
    calls = [Event(tool_name="pay", tool_args={"n": n}, output="ok", error="no") for n in range(3)]
    for call in calls:
        core.on_tool_started(call)
    core.on_tool_error(calls[1])
    core.on_tool_finished(calls[0])


def langchain(ledgers):
    core = ledgers.adapter("langchain_listener", "LangChainListenerCore")
    for run in "abc":
        core.on_tool_start_core({"name": "pay"}, ORDER, run)
    core.on_tool_end_core("ok", "a")
    core.on_tool_error_core(OSError(), "b")


def llamaindex(ledgers):
    core = ledgers.adapter("llamaindex_listener", "LlamaIndexListenerCore")
    for span in "abc":
        core.on_span_enter(span, {"ev": Event(tool_name="pay", tool_id=span, tool_kwargs=ORDER)})
    output = Event(content="ok", is_error=False)
    core.on_span_exit("a", Event(tool_name="pay", tool_id="a", tool_kwargs={}, tool_output=output))
    core.on_span_drop("b", OSError())


def microsoft(ledgers):
    core = ledgers.adapter("msft_agent_framework", "AgentFrameworkCore")
    call = Event(function=Event(name="pay"), arguments=ORDER, result="ok")
    core.function_confirmed(call, core.function_planned(call))
    core.function_failed(call, core.function_planned(call), OSError())
    core.function_planned(call)


def openai(ledgers):
    core = ledgers.adapter("openai_agents_listener", "OpenAIAgentsListenerCore")
    for key in "abc":
        core.open_call("pay", ORDER, key=key)
    core.close_call("pay", "ok", key="a")
    core.close_call("pay", "no", key="b", errored=True)


def strands(ledgers):
    core = ledgers.adapter("strands_listener", "StrandsListenerCore")
    for use, status in zip("abc", ["success", "error", None], strict=True):
        call = {"name": "pay", "toolUseId": use, "input": ORDER}
        core.on_before_tool_call(Event(tool_use=call))
        if status:
            core.on_after_tool_call(Event(tool_use=call, result={"status": status, "content": []}))


@pytest.mark.parametrize("run", [agno, crewai, langchain, llamaindex, microsoft, openai, strands])
def test_tools_that_succeed_fail_and_never_end(alone, run):
    run(alone)
    assert alone.told() == ["pay confirmed none", "pay failed none", "pay pending none"]


def test_litellm(alone):
    core = alone.adapter("litellm_listener", "LiteLLMListenerCore")
    core.on_success_core({"model": "m", "messages": []}, {"choices": []}, None, None)
    core.on_failure_core({"model": "m", "messages": []}, OSError(), "")
    assert alone.told() == ["llm_call confirmed none", "llm_call failed none"]


def test_adapters_that_seal_one_capsule_for_a_call(alone):
    alone.adapter("mcp", "MCPCapsuleEmitter").tool("pay")(lambda: "ok")()
    alone.adapter("hermes", "HermesCapsuleEmitter").after_tool("pay", ORDER, "ok")
    adk, tool = alone.adapter("adk", "ADKCapsuleEmitter"), Event(name="pay")
    adk.emit_blocked(tool, ORDER)
    adk.emit_denied(tool, ORDER)
    assert alone.told() == [*["pay unconfirmed none"] * 2, "open none", "refused none"]


@pytest.mark.parametrize(("blocked", "state"), [(True, "open"), (False, "confirmed")])
def test_a_reply_is_not_confirmed_by_one_of_its_checks(alone, blocked, state):
    rails = [
        Event(type="input", name="a", stop=False),
        Event(type="output", name="b", stop=blocked),
    ]
    alone.adapter("nemo_guardrails", "NeMoRailsCore").record_turn(rails, turn_input="hello")
    assert [trail.state for trail in alone.trails()] == [state, "confirmed", state]
    assert ("a rule blocked it" in summary_of(alone.trails()[0])) == blocked


def test_a_failed_tool_in_an_evaluation_is_not_confirmed_by_what_follows(alone):
    core, sample = (
        alone.adapter("inspect_ai", "InspectAIListenerCore"),
        {"sample_id": 1, "epoch": 1},
    )
    model = sample | {"model_name": "m", "request": {}, "response": {}}
    tool = sample | {"tool_name": "pay", "tool_call_id": "a", "arguments": ORDER, "error": "no"}
    last = core.seal_model_call(call_index=0, **model)
    last = core.seal_tool_call(call_index=1, prior_capsule_id=last.capsule_id, **tool)
    core.seal_model_call(call_index=2, prior_capsule_id=last.capsule_id, **model)
    assert alone.told() == ["inspect_model_call confirmed none", "inspect_tool_call failed none"]


@pytest.mark.parametrize(
    ("decision", "then", "expected"),
    [
        ("reject", "tell", ["pay refused refused", "tell unconfirmed none after_other_refusal"]),
        ("reject", "pay", ["pay unconfirmed refused effect_after_refusal"]),
        ("accept", "pay", ["pay unconfirmed approved"]),
        (
            "accept",
            "wire",
            ["pay unconfirmed approved", "wire unconfirmed none after_other_approval"],
        ),
    ],
)
def test_dapr_chains_a_whole_run(alone, decision, then, expected):
    dapr = alone.adapter("dapr_agents", "DaprAgentsCapsuleEmitter")
    dapr.tool("look_up")(lambda: "ok")()
    decided = dapr.record_hitl(
        "pay", approver_id="clerk", decision=decision, prior_capsule_id=dapr.last.capsule_id
    )
    dapr.tool(then, prior_capsule_id=decided.capsule_id)(lambda: "ok")()
    assert alone.told() == ["look_up unconfirmed none", *expected]
    assert "“clerk”" in trail_view(alone.trails()[1]).steps[0].asides[0]
