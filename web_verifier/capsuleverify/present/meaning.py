"""What a verdict means to someone who was sent a link, and what they can do next.

The words are chosen by a problem's code. Its own detail, in the field's terms, stays in its check.
"""

import re
from typing import Literal, NamedTuple

from ..capsule.findings import UNPARSED
from ..capsule.times import date_of
from ..kernel.capsule import CapsuleFacts
from ..kernel.entry import NO_TEXT
from ..kernel.report import Report
from ..kernel.supplied import Disclosures
from ..kernel.view import AsOf
from ..text import counted

Want = Literal["link", "record", "log", "key", "bundle_key", "service_key", "statement", "receipt"]


class Need(NamedTuple):
    """The one thing that is missing, and whom to ask for it."""

    want: Want
    question: str
    advice: str


_NEEDS: dict[Want, tuple[str, str]] = {
    "link": (
        "The whole link is needed",
        "A mail program may have opened only its first line. Copy all of it from the message, and "
        "paste it here.",
    ),
    "record": (
        "Which record do you want to check?",
        "Paste the link that you were sent, or the record's number, or drop a file.",
    ),
    "log": (
        "Which log is this from?",
        "Ask whoever sent it for the log's web address, or for a link to any of its records.",
    ),
    "key": (
        "The log's key is needed",
        "The key shows that this is the real log, and not an imitation. Ask the organisation that "
        "runs the log for its key, or the sender for the whole link, and paste that here.",
    ),
    "bundle_key": (
        "The key of this bundle's log is needed",
        "Anyone can make a bundle, and only the key shows who did. Ask the organisation that it is "
        "from for its log's public key, and paste or drop that here.",
    ),
    "service_key": (
        "The service's key is needed",
        "Get the public key of the service that issued the receipt, from that service itself, and "
        "paste or drop it here.",
    ),
    "statement": (
        "What is this receipt for?",
        "Ask whoever sent it for the statement that goes with it, and drop that file here. The "
        "statement's fingerprint in hex will do too.",
    ),
    "receipt": (
        "This statement's receipt is needed",
        "Ask whoever sent it for the receipt that shows that it was logged, and drop that here.",
    ),
}
_WANTED_FOR: dict[str, Want] = {
    "damaged_link": "link",
    "no_log": "log",
    "no_key": "key",
    "other_log": "key",
    "other_service": "service_key",
    "no_statement": "statement",
}
_WANTED_BY: dict[tuple[str, str], Want | None] = {
    ("bundle_key", "no_key"): "bundle_key",
    ("account", "no_key"): "bundle_key",
    ("receipt", "no_receipt"): "receipt",
    ("bundle_witnesses", "no_key"): None,
    ("history", "other_log"): None,
}
"""The checks in which a code means something else."""

_NO_KEY = "Nothing is wrong so far, but without the log's key this could be an imitation."
_PLAINLY = {
    ("key", "no_key"): _NO_KEY,
    ("bundle_key", "no_key"): _NO_KEY,
    ("checkpoint", "other_log"): (
        "The key is for a different log, so it says nothing for or against this one."
    ),
    ("checkpoint", "wrong_key"): (
        "This log is not signed with the key that it should have. It may be an imitation."
    ),
    ("values", "other_value"): (
        "A value that came with this record is not the value that the record was made from."
    ),
    ("tail", "tail_removed"): "Your files leave out a later step that the log holds.",
    ("complete", "store_lacks"): "Your files leave out records that the log holds.",
    ("disclosure", "disclosure_nonce_missing"): (
        "This record hides its values from guessing, so a value alone cannot be compared. Ask "
        "whoever made the record for the file that they kept of this value, and give that."
    ),
    ("disclosure", "disclosure_mismatch"): (
        "The value that was given is not the value that the record was made from."
    ),
}
_VALUES = {"agent_input": "the agent's input", "agent_output": "the agent's output"}
_MAY_PASS = {"no_answer", "missing", "host_behind", "not_listed"}


def need(want: Want) -> Need:
    """How the page asks for something."""
    return Need(want, *_NEEDS[want])


def need_of(report: Report) -> Need | None:
    """What the reader could give to get further. Nothing mends a failure or an absent host."""
    if report.verdict != "incomplete" or may_pass(report):
        return None
    wanted = {
        _WANTED_BY.get((name, fault.code), _WANTED_FOR.get(fault.code))
        for name, check in report.checks.items()
        for fault in check.problems
    }
    return next((need(want) for want in _NEEDS if want in wanted), None)


def in_a_sentence(reason: str) -> str:
    """A reason, with a full stop, and a capital unless it starts with a file's name."""
    reason = reason or "some checks did not run"
    start = reason[0].upper() if reason.partition(" ")[0].isalpha() else reason[0]
    return start + reason[1:] + ("" if reason.endswith((".", "?")) else ".")


def plainly(text: str) -> str:
    """A detail without its finding's code, and with a reader's names for private values."""
    text = re.sub(r" \((?:check \d+, )?[a-z0-9]+(?:_[a-z0-9]+)+\)", "", text)
    for member, name in _VALUES.items():
        text = text.replace(f"“{member}”", name)
    return text


def why_not_verified(report: Report) -> str:
    """The problem that settles the verdict."""
    cause = report.cause
    if cause and cause.code == "no_answer":
        return f"The log's site did not answer, so see that you are online. {report.reason}."
    if report.verdict == "incomplete" and cause and cause.code in UNPARSED:
        return f"Some of this is damaged, and could not be read. {plainly(report.reason)}."
    if lack := _private_text_lacking(report):
        return lack
    name = next((name for name, check in report.checks.items() if cause in check.problems), "")
    return _PLAINLY.get((name, cause.code if cause else "")) or in_a_sentence(
        plainly(report.reason)
    )


def is_private(facts: CapsuleFacts) -> bool:
    """Whether the capsule's log publishes no text."""
    return facts.logged.entries[0].statement.private


def _private_text_lacking(report: Report) -> str:
    """The words for a private log's capsule, if the want of a text is what settles the verdict."""
    facts = report.learnt(CapsuleFacts)
    if not (facts and is_private(facts) and report.cause and report.cause.code == NO_TEXT):
        return ""
    sent = "file" if "evidence" in report.checks else "link"
    if facts.capsule:
        return (
            f"The log holds another record that may be a step of this action, and your {sent} does "
            f"not carry it. How the action ended is unknown, so ask the sender for a new {sent}."
        )
    return (
        f"This private log holds a record with this id, but your {sent} does not carry what it "
        f"says. To read it, ask the sender for a new {sent}."
    )


def is_awaited(report: Report) -> bool:
    """Whether a live log, which is sound so far, does not list the capsule. It may do soon."""
    problems = report.checks["inclusion"].problems if "inclusion" in report.checks else ()
    return report.verdict == "incomplete" and any(
        one.code in ("absent", "not_listed") for one in problems
    )


def may_pass(report: Report) -> bool:
    """Whether the trouble is with the host or the network, so that another try may do better."""
    return report.verdict == "incomplete" and bool(report.cause and report.cause.code in _MAY_PASS)


def is_only_the_value(report: Report) -> bool:
    """Whether a private value failed, and the record itself did not."""
    failed = [name for name, check in report.checks.items() if check.status == "failed"]
    return failed == ["disclosure"]


def why_not_shown(report: Report) -> tuple[str, str]:
    """A heading and a sentence, in place of a record that has no text to show."""
    if is_awaited(report):
        return (
            "This record is not in the log yet",
            "A link can be given out before its record is published.",
        )
    if is_only_the_value(report):
        return (
            "The value does not match this record",
            "No fault was found in the record itself. Even one changed character makes a value "
            "differ, so see that you have all of it, exactly as it was.",
        )
    if report.verdict == "failed":
        return "This record is not shown", "That is because it failed a check."
    if (facts := report.learnt(CapsuleFacts)) and is_private(facts) and facts.logged.left_out:
        return (
            "This record is in a private log",
            "The log publishes that a record exists, and never what it says. That comes in a link "
            "or a file from the log's operator. If you were sent one, open it again.",
        )
    return "This record is not shown", "That is because its text could not be read and checked."


def left_out(report: Report) -> str:
    """What the log holds that sound files do not. It is as important as their verdict."""
    if report.verdict != "verified" or "tail" not in report.checks:
        return ""
    from ..scan.store import StoreFacts  # A permalink's reader would wait for it.

    store = report.learnt(StoreFacts)
    if not (store and store.lacking):
        return ""
    return (
        f"Your files lack {counted(store.lacking, 'record')} that the log holds from the same "
        "signers. If you were meant to get everything, ask the sender why."
    )


def meaning_of(report: Report) -> str:
    """Why a report is not verified, or else what it proves, and no more than that."""
    if report.verdict != "verified":
        return why_not_verified(report)
    facts = report.learnt(CapsuleFacts)
    if facts is None:
        return _of_many(report)
    if (as_of := report.learnt(AsOf)) and report.checks["checkpoint"].variant == "as_of":
        proven = (
            f"This record was in the log, unchanged, on {date_of(as_of.as_of.time)}. This file "
            "cannot show what the log has said since."
        )
    elif report.learnt(Disclosures):
        proven = "This record is in the log, and what you supplied is what it committed to."
    else:
        proven = "This record is in the log, unchanged. That does not mean the action went well."
    return proven if facts.signers else f"{proven} Nobody signed it."


def _of_many(report: Report) -> str:
    # Imported here because a permalink's reader would wait for them.
    from ..foreign.receipts import Receipts
    from ..inputs.recognise import Parts
    from ..kernel.supplied import Supplied
    from ..scan.audit import AuditFacts
    from ..scan.store import StoreFacts

    if report.learnt(AuditFacts):
        return "Every entry of this log passed every check."
    if "bundle_parts" in report.checks:
        return (
            "These records are unchanged, and are in the log whose key you gave. That does not "
            "mean the actions went well."
        )
    if "exported" in report.checks:
        return "The log took a record with this id. What that record says is not shown here."
    if store := report.learnt(StoreFacts):
        given = (report.learnt(Supplied) or Supplied([])).capsules
        unsigned = sum(not capsule.signers for capsule in given)
        return (
            f"These are {store.held:,} of the log's {counted(store.logged, 'record')}, and it "
            "holds no later step of any of them."
        ) + (f" Nobody signed {unsigned:,} of them." if unsigned else "")
    if report.learnt(Parts):
        return "Each of them passed its own checks."
    if receipts := report.learnt(Receipts):
        if len(receipts.receipts) > 1:
            return "Each receipt holds under a key that you gave."
        return "The service whose key you gave has logged exactly this."
    return "Every check that is listed below passed."
