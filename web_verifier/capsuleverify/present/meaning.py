"""What a verdict means, in the sentence or two that the page's banner has room for."""

from ..capsule.times import date_of
from ..kernel.capsule import CapsuleFacts
from ..kernel.report import Report
from ..kernel.supplied import Disclosures
from ..kernel.view import AsOf
from ..text import counted


def in_a_sentence(reason: str) -> str:
    """A reason, with a full stop, and a capital unless it starts with a file's name."""
    reason = reason or "some checks did not run"
    start = reason[0].upper() if reason.partition(" ")[0].isalpha() else reason[0]
    return start + reason[1:] + ("" if reason.endswith((".", "?")) else ".")


def is_awaited(report: Report) -> bool:
    """Whether a live log, which is sound so far, does not list the capsule. It may do soon."""
    problems = report.checks["inclusion"].problems if "inclusion" in report.checks else ()
    return report.verdict == "incomplete" and any(one.code == "not_listed" for one in problems)


def meaning_of(report: Report) -> str:
    """Why a report is not verified, or else what it proves, and no more than that."""
    if report.verdict != "verified":
        return in_a_sentence(report.reason)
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
        return "The log took a capsule with this id. What that capsule says is not shown here."
    if store := report.learnt(StoreFacts):
        given = (report.learnt(Supplied) or Supplied([])).capsules
        unsigned = sum(not capsule.signers for capsule in given)
        return (
            f"These are {store.held:,} of the log's {counted(store.logged, 'capsule')}, and it "
            "holds no later one of their chains."
        ) + (f" Nobody signed {unsigned:,} of them." if unsigned else "")
    if report.learnt(Parts):
        return "Each of them passed its own checks."
    if receipts := report.learnt(Receipts):
        first, *others = receipts.receipts
        if others:
            return "Each receipt holds under a key that you gave."
        return f"The receipt holds under the key that you gave: {first.detail}."
    return "Every check that is listed below passed."
