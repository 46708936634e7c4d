"""Results as JSON, for `--json`, `Result.details` and the page. This is the one place for that.

A dataclass or named tuple becomes an object with its fields as members, but for those that are
declared with `repr=False`. So a field's name, once released, cannot change.
"""

from dataclasses import fields, is_dataclass
from itertools import islice
from typing import Any

from ..gather.files import fork_evidence
from ..kernel.capsule import CapsuleFacts, Relative
from ..kernel.report import Check, Report
from ..kernel.supplied import Value
from ..strictjson import JsonObject
from ..tlog.checkpoint import Checkpoint
from ..tlog.note import VerifierKey
from ..trails.trail import Trail
from .outcome import outcome_in
from .values import MAX_FIELDS, fields_of

_TITLES = {
    "key": "The log's key comes from you, not from the host",
    "checkpoint": "The log signed its current contents",
    "history": "The log has kept everything that you saw before",
    "notices": "What the log says of its keys, producers and takedowns holds, and none is hidden",
    "inclusion": "The capsule is in the log",
    "tiles": "Every tile and entry matches what the log signed",
    "record": "The capsule's text is available",
    "id": "The text is exactly what was sealed",
    "class1": "The capsule follows the rules of its format",
    "envelopes": "The producers' signatures are the ones that were logged, and hold",
    "producer": "It is signed by a key that you accept",
    "registered": "The log's own list of producers admits it, and has not disowned its signer",
    "statement": "The log signed the entry",
    "receipt": "The log's receipt holds",
    "chain": "The capsules that it follows were logged first, and pass the same checks",
    "private": "The log is private, so no capsule's text was seen",
    "witnesses": "Enough witnesses saw the same log",
    "index": "The index hides nothing, and every root of it that the log signed is true",
    "current": "The host shows the latest entries known",
    "disclosure": "What you supplied matches the digest in the capsule",
    "values": "Each value that is shown matches its digest, and none that decides is missing",
    "input": "The capsules that you supplied are sound",
    "tail": "The log holds no later capsule of these chains",
    "fork": "The two checkpoints belong to one history",
    "evidence": "The evidence file can be read, and all of it was checked",
    "service": "A service that you trust has registered it",
    "files": "Each of the things that you gave passes its own checks",
    "complete": "Your files have all that the log holds from the same signers",
    "bundle_key": "The key of the bundle's log comes from you, not from the bundle",
    "records": "Each record is exactly what was sealed, and follows the rules of its format",
    "signatures": "Each record has its producer's signature",
    "closure": "The bundle carries the capsules that its root cites",
    "bundle_checkpoint": "The bundle's log signed its checkpoint",
    "membership": "Each record is in that log, where it says",
    "interval": "The records are an unbroken stretch of that log",
    "disclosures": "Each disclosed value matches the digest in its capsule",
    "account": "The file holds what its producer signed for",
    "bundle_witnesses": "The witnesses' receipts hold",
    "bundle_parts": "The bundle can be read, and all of it was checked",
    "exported": "Each of the exported files agrees with what the log signed",
    "trail": "The log's own index shows every capsule of its trail, and each is sound",
    "link": "The link arrived whole, and all that it carries was checked",
    "texts": "Each of your texts that has an entry is the one that was logged",
    "shown_values": "Each value that came with it matches a digest in its trail",
    "log": "It agrees with what the log shows now",
    "site": "The site is sound, and is the latest copy that this machine knows",
    "journal": "No job is left unfinished",
    "ledger": "What the ledger holds has been logged",
    "live": "The live site is current, and of the same history",
    "room": "The host has room",
    # The variants of those above.
    "as_of": "The log signed a tree that holds these entries",
    "chain_of_entries": "The capsules that it follows were logged first, and their entries hold",
    "no_texts": "Each entry's signatures and receipt are available",
    "long_trail": "The log's own index shows that its trail is very long",
    "unsigned": "Nobody signed, so there is no producer's signature to check",
    "service_receipt": "The service's receipt holds",
    "service_receipts": "Each receipt holds",
    "issued": "The service has issued receipts that hold",
}


def title_of(check: Check) -> str:
    """What it means if the check passes."""
    return _TITLES[check.variant or check.name]


def detail_of(check: Check) -> str:
    """Its problems, or else what it found."""
    if not check.problems:
        return check.note if check.ran else "an earlier step stopped it"
    more = check.problem_count - len(check.problems)
    details = "; ".join(fault.detail for fault in check.problems)
    return details + (f"; and {more:,} more" if more else "")


def to_json(value: Any) -> Any:
    """Any typed result as JSON values. Bytes are hex, and raw JSON stays as it is."""
    match value:
        case None | str() | int() | float():
            return value
        case bytes():
            return value.hex()
        case Checkpoint() | VerifierKey():
            return str(value)
        case Report():
            return _report(value)
        case Relative(logged=logged):
            outline = logged.outline if value.verdict != "failed" else None
            return _members(value) | {"outcome": to_json(outline and outcome_in(outline))}
        case Value():
            return _members(value) | {"fields": to_json(islice(fields_of(value.value), MAX_FIELDS))}
        case Trail():
            capsules = [member.capsule_id for member in value.members]
            judged = {"state": value.state, "human": value.human, "findings": list(value.findings)}
            return {"trail": value.id, "capsules": capsules, **judged}
        case dict():
            return {name: to_json(member) for name, member in value.items()}
    if is_dataclass(value) or hasattr(value, "_fields"):
        return _members(value)
    return list(map(to_json, value))


def _members(value: Any) -> JsonObject:
    names = value._fields if isinstance(value, tuple) else [f.name for f in fields(value) if f.repr]  # type: ignore[attr-defined]
    return {name: to_json(getattr(value, name)) for name in names}


def _check(check: Check) -> JsonObject:
    return {
        "name": check.name,
        "title": title_of(check),
        "status": check.status,
        "detail": detail_of(check),
        "codes": list(dict.fromkeys(fault.code for fault in check.problems)),
    }


def _report(report: Report) -> JsonObject:
    members = {
        "verdict": report.verdict,
        "reason": report.reason,
        "code": report.cause.code if report.cause else "",
        "checks": list(map(_check, report.checks.values())),
        "warnings": list(report.warnings),
        **({"log": to_json(report.log)} if report.log else {}),
        **({"fork": fork_evidence(report.fork)} if report.fork else {}),
    }
    for facts in report.facts.values():
        members |= _members(facts)
    if (capsule := report.learnt(CapsuleFacts)) and "trail" in members:
        members["trail"]["complete"] = capsule.complete
    return members
