"""Results as text."""

from datetime import UTC, datetime
from typing import Any

from capsuleverify.capsule.findings import Finding
from capsuleverify.log.statement import LAST_TIME
from capsuleverify.present.wording import cautions, outcome_of, sentence
from capsuleverify.text import counted, visible

from ..result import Result
from .terminal import say, tell

_MARKS = {"passed": "passed     ", "failed": "FAILED     ", "not_checked": "not checked"}
_LISTED = 20


def _time(seconds: int) -> str:
    return f"{datetime.fromtimestamp(min(seconds, LAST_TIME), UTC):%Y-%m-%d %H:%M:%S} UTC"


def _entries(size: int) -> str:
    return counted(size, "entry", "entries")


def _verdict(result: Result) -> None:
    say(f"{result.verdict}: {result.reason}" if result.reason else result.verdict)


def _findings(capsule: dict[str, Any]) -> list[str]:
    findings = [Finding(**finding) for finding in capsule["findings"]]
    return [f"{capsule['where']}: {finding.severity}: {finding}" for finding in findings]


def _some(heading: str, items: list[dict[str, Any]]) -> None:
    for item in items[:_LISTED]:
        say(f"{heading}: entry {item['entry']:,}, {item['capsule_id']}")
    if len(items) > _LISTED:
        say(f"{heading}: and more; --json lists up to 1,000")


def checks(result: Result) -> None:
    facts = result.details
    for check in facts["checks"]:
        say(
            f"{_MARKS[check['status']]}  {check['title']}"
            + (check["detail"] and f": {check['detail']}")
        )
    for witness in facts.get("witnesses", ()):
        if witness["size"] is not None:
            covered = f"{_entries(witness['size'])} at {_time(witness['time'])}"
            say(f"witness {witness['name']} cosigned {covered}")
    if "fork" in facts and "fork_evidence" not in facts:
        say(
            'Both signed checkpoints are in the member "fork" of --json, which is an evidence file.'
        )
    _verdict(result)


def checked(result: Result) -> None:
    capsules = result.details["capsules"]
    for capsule in capsules:
        for line in _findings(capsule):
            say(line)
    bad, unsigned = (sum(not c[name] for c in capsules) for name in ("ok", "signers"))
    say(f"{counted(len(capsules), 'capsule')}: {bad:,} with errors, {unsigned:,} unsigned")
    say(f"{result.verdict} (format and signatures only; no log was consulted)")


def published(result: Result) -> None:
    facts = result.details
    for capsule in facts["refused"]:
        for line in _findings(
            capsule | {"findings": [f for f in capsule["findings"] if f["severity"] == "error"]}
        ):
            tell(line)
    if "public_fields" in facts:
        say("These fields would become public; ! marks those that the draft does not define.")
        for row in facts["public_fields"]:
            mark, used = " " if row["defined"] else "!", counted(row["capsules"], "capsule")
            say(f"{mark} {row['field']}  ({used}; for example {visible(row['example'], 70)})")
        say("So would each producer's signature and public key.")
    verb = "would add" if "public_fields" in facts else "added"
    parts = [f"{verb} {counted(facts['added'], 'capsule')}"]
    for name, label in (
        ("further_entries", "gained signatures"),
        ("already_logged", "already logged"),
    ):
        if facts[name]:
            parts.append(f"{facts[name]:,} {label}")
    if facts["refused"]:
        parts.append(f"refused {len(facts['refused']):,}")
    say(f"{', '.join(parts)}; the log's size is {facts['size']}")
    if facts["permalink"]:
        say(facts["permalink"])


def verified(result: Result) -> None:
    facts = result.details
    if capsule := facts.get("capsule"):
        for line in (sentence(capsule, outcome_of(capsule)), *cautions(capsule)):
            say(line)
        say(f"Capsule {facts['capsule_id']}, logged at {_time(facts['logged_at'])}")
        for signer in facts["signers"]:
            say(
                f"Signed by the key {signer['key']}"
                + (", which you accept" if signer["accepted"] else "")
            )
        for child in facts["children"]:
            relation = child["relation"] or "is chained to"
            trouble = f" ({child['verdict']}: {child['reason']})" if child["reason"] else ""
            say(f"Entry {child['entry']:,} {relation} it: {child['capsule_id']}{trouble}")
        if result:
            say("The capsule is anchored in the log " + facts["log"]["origin"])
        if facts["chain_continues"]:
            say("The chain goes on; --full-chain walks to its root.")
        say()
    checks(result)


def audited(result: Result) -> None:
    facts = result.details
    if "counts" in facts:
        say(", ".join(f"{name.replace('_', ' ')}: {n:,}" for name, n in facts["counts"].items()))
        if facts["verdict_classes"]:
            say(", ".join(f"{name}: {n:,}" for name, n in facts["verdict_classes"].items()))
        _some("withheld", facts["withheld"])
        _some("open", facts["open_items"])
        say()
    checks(result)


def exported(result: Result) -> None:
    say(f"wrote {', '.join(result.details['files']) or 'nothing'}")
    _verdict(result)


def mirrored(result: Result) -> None:
    facts = result.details
    if facts["new_entries"]:
        _some("new", facts["new_capsules"])
        _some("withheld", facts["withheld"])
        _some("not signed by your producer keys alone", facts["flagged"])
    if "path" in facts:
        state = f"{_entries(facts['size'])}, {facts['new_entries']:,} new"
        say(f"{facts['path']}: {state}{', cosigned' if facts['cosigned'] else ''}")
    if "fork_evidence" in facts:
        say(f"The evidence of the fork is in {facts['fork_evidence']}")
    checks(result)
