"""A sample log with a witness, served on loopback. Its companies and agents are made up."""

import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from capsuleverify.capsule.canonical import jcs
from capsuleverify.log.permalink import page_path, permalink

from . import keys
from .errors import CapsulelogError
from .producer import seal
from .server import PagesServer
from .witness.cosign import cosign
from .witness.mirror import mirror
from .writing.create import init
from .writing.publish import publish

_DAYS = 14


class _Agent:
    def __init__(self, name: str, effect: str, reversibility: str) -> None:
        self._name, self._seed, self._count = name, keys.Signer().seed, 0
        self._effect = {"type": effect, "irreversibility_class": reversibility}

    def act(
        self, at: datetime, verdict: str, status: str, *, by: str = "policy", **more: Any
    ) -> dict[str, Any]:
        self._count += 1
        decision = {"executed": "accept", "hitl_dispatched": "needs_input"}.get(verdict, "reject")
        attestation = {} if status == "planned" else {"effect_attestation": "gate_executed"}
        draft = {
            "action_id": f"{self._effect['type']}/{self._count:04}",
            "action_type": "decide",
            "operator": "Example Foods",
            "developer": self._name,
            "timestamp": f"{at:%Y-%m-%dT%H:%M:%SZ}",
            "disposition": {
                "decision": decision,
                "approver": by,
                "human_disposed": by == "human",
                "verdict_class": verdict,
            },
            "effect": {**self._effect, "status": status, **attestation},
            "model_attestation": {"provider": "example", "model_id": "example-model-2"},
            "input": {"job": self._count},
            **({"response": {"accepted": True}} if status == "confirmed" else {}),
        }
        return seal(draft | more, self._seed)


def _after(parent: dict[str, Any], relation: str) -> dict[str, str]:
    return {"parent_capsule_id": parent["capsule_id"], "relation": relation}


def _limit(result: str) -> list[dict[str, Any]]:
    return [{"id": "spending-limit", "result": result, "blocking": True}]


def sample_capsules(now: datetime) -> Iterator[dict[str, Any]]:
    """A fortnight of routine. The last three are an order that is approved, sent and confirmed."""
    buyer = _Agent("purchasing-agent 4.2", "write_order", "one_way_recoverable")
    payer = _Agent("payments-agent 1.7", "send_payment", "one_way_consequential")
    helper = _Agent("support-agent 2.0", "inference_completion", "two_way")
    for day in range(_DAYS, 0, -1):
        morning = now - timedelta(days=day)
        for job in range(2 + day * 5 % 4):
            agent = (buyer, payer, helper)[(day + job) % 3]
            yield agent.act(morning + timedelta(minutes=37 * job), "executed", "confirmed")
        if day % 4 == 1:
            late = morning + timedelta(hours=5)
            yield payer.act(
                late, "denied", "planned", constraints=_limit("fail"), reason={"over": day}
            )

    yield payer.act(now - timedelta(minutes=90), "hitl_dispatched", "planned")
    asked = buyer.act(now - timedelta(minutes=50), "hitl_dispatched", "planned")
    sent = buyer.act(
        now - timedelta(minutes=20),
        "executed",
        "dispatched",
        by="human",
        constraints=_limit("pass"),
        chain=_after(asked, "supersedes"),
    )
    done = buyer.act(
        now - timedelta(minutes=5), "executed", "confirmed", chain=_after(sent, "confirms")
    )
    yield from (asked, sent, done)


def run_demo(
    directory: Path | None, port: int | None, browser: bool, say: Callable[[str], None]
) -> None:
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        home = directory or Path(stack.enter_context(TemporaryDirectory(prefix="capsulelog-")))
        site, copy, key, policy = (home / name for name in ("site", "witness", "log.key", "policy"))
        if directory and directory.exists() and any(directory.iterdir()):
            raise CapsulelogError(f"{directory} is not empty")
        log = stack.enter_context(PagesServer(site, port or 0, "/demo/"))
        witness = stack.enter_context(PagesServer(copy, 0))
        threading.Thread(target=witness.serve_forever, daemon=True).start()
        stack.callback(witness.shutdown)

        vkey = init(site, log.url, key=key, title="Example Foods agent log")
        capsules = list(sample_capsules(datetime.now(UTC)))
        (home / "ledger.jsonl").write_bytes(b"".join(jcs(capsule) + b"\n" for capsule in capsules))
        publish(site, home / "ledger.jsonl", key=key)
        witness_vkey = keys.witness_key("witness.example", home / "witness.key")
        mirror(site, copy, log_key=vkey, witness_key=home / "witness.key")
        rules = f"log {vkey}\nwitness example {witness_vkey} {witness.url}\nquorum example\n"
        policy.write_text(rules, encoding="utf-8")
        cosign(site, policy)

        shown = capsules[-1]["capsule_id"]
        witnessed = f"{log.url}{page_path(shown)}#policy={quote(rules, safe='')}"
        say(f"A sample log of {len(capsules)} capsules is at {log.url}, with its files in {home}")
        say(f"A permalink: {permalink(log.url, shown, vkey)}")
        say(f"The same, with a policy that requires the witness: {witnessed}")
        say("Press Ctrl-C to stop.")
        if browser:
            threading.Thread(target=webbrowser.open, args=[witnessed], daemon=True).start()
        log.serve_forever()
