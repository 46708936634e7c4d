"""From a verified call to a draft capsule."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from capsuleverify.strictjson import JsonObject
from capsuleverify.text import quoted

from ...errors import Refused
from .calls import Call
from .messages import Message

BATCH_PREFIX = "plimsoll-bundle:sha256:"

_VERDICTS = {
    "completed": "executed",
    "timed_out": "timeout",
    "setup_failed": "errored",
    "protocol_error": "errored",
    "runner_failed": "errored",
}


class Source(NamedTuple):
    """What every capsule of one import says about it."""

    operator: str
    developer: str
    imported_at: datetime
    bundle_digest: str


def draft(call: Call, source: Source, parent: str | None) -> JsonObject:
    """`parent` is the capsule of the session's previous call."""
    if call.grant_profile:
        raise Refused(
            f"a call granted {quoted(call.grant_profile)} cannot be imported: nothing records "
            "what it did outside the sandbox"
        )
    record, ended = call.record, _end(call.record)
    if source.imported_at <= ended:
        raise Refused(
            f"the import time, {_spell(source.imported_at)}, must be after the end of the call, "
            f"{_spell(ended)}"
        )
    disposition, effect = _result(call)
    return {
        "action_id": f"plimsoll-run:{record.record_sha256}",
        "action_type": "decide",
        "domain": "action",
        "provenance": "collector",
        "operator": source.operator,
        "developer": source.developer,
        "timestamp": _spell(ended),
        "disposition": {
            "decision": "accept",
            "approver": "policy",
            "human_disposed": False,
            **disposition,
        },
        "effect": {
            "type": "code_execution",
            "irreversibility_class": "two_way",
            "effect_attestation": "runtime_claimed",
            "request_digest": call.request_digest,
            **effect,
        },
        "model_attestation": {"compute_attestation": {"runtime": _runtime(record)}},
        "provenance_mode": {
            "mode": "backfilled",
            "time_rung": "self_attested",
            "source_asserted_at": _spell(ended),
            "imported_at": _spell(source.imported_at),
            "import_batch": BATCH_PREFIX + source.bundle_digest,
            "source_ref": {
                "type": "plimsoll-run-record",
                "digest_alg": "SHA-256",
                "digest": record.record_sha256,
            },
        },
        **({"chain": {"parent_capsule_id": parent, "relation": "follows"}} if parent else {}),
    }


def _result(call: Call) -> tuple[JsonObject, JsonObject]:
    """The members of `disposition` and of `effect` that depend on how the call ended."""
    if call.record.unanswered:
        verdict, reason = "errored", {"plimsoll_unanswered": call.record.unanswered}
    elif call.outcome in _VERDICTS:
        verdict, reason = _VERDICTS[call.outcome], {"plimsoll_outcome": call.outcome}
    else:
        raise Refused(f"no verdict stands for the outcome {quoted(call.outcome)}")
    if verdict == "executed":
        confirmed = {"status": "confirmed", "response_digest": call.response_digest}
        return {"verdict_class": verdict}, confirmed
    return {"verdict_class": verdict, "reason": reason}, {"status": "dispatched"}


def _runtime(record: Message) -> str:
    words = ["plimsoll", f"provider={record.provider}", f"isolation={record.isolation}"]
    optional = {
        "environment": record.environment,
        "software": record.software_identity,
        "policy": record.policy,
    }
    return " ".join(words + [f"{name}={value}" for name, value in optional.items() if value])


def _end(record: Message) -> datetime:
    try:
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=record.ended_unix_ms)
    except OverflowError:
        raise Refused("the call does not end within the years 1 to 9999") from None


def _spell(time: datetime) -> str:
    """A UTC time has no fraction on a whole second, and otherwise six digits."""
    return time.isoformat().replace("+00:00", "Z")
