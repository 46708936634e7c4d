"""What a verdict means, in the sentence or two that the page's banner has room for."""

from ..log.site import Site
from ..text import counted
from ..verify.capsule import CapsuleFacts
from ..verify.disclosures import Disclosures
from ..verify.report import Report


def in_a_sentence(reason: str) -> str:
    """A reason, with a full stop, and a capital unless it starts with a file's name."""
    reason = reason or "some checks did not run"
    start = reason[0].upper() if reason.partition(" ")[0].isalpha() else reason[0]
    return start + reason[1:] + ("" if reason.endswith((".", "?")) else ".")


def is_awaited(report: Report) -> bool:
    """Whether a live log, which is sound so far, does not list the capsule. It may do soon."""
    inclusion = report.checks.get("inclusion")
    unlisted = inclusion and any(problem.endswith(Site.absent) for problem in inclusion.problems)
    return bool(unlisted) and report.verdict == "incomplete"


def has_foreign_receipts(report: Report) -> bool:
    """Whether another service's receipts were in question, and not only the log's own."""
    return "service" in report.checks or ("receipt" in report.checks and report.log is None)


def meaning_of(report: Report) -> str:
    """Why a report is not verified, or else what it proves, and no more than that."""
    if report.verdict != "verified":
        return in_a_sentence(report.reason)
    facts = report.learnt(CapsuleFacts)
    if facts is None:
        return _of_many(report)
    if report.learnt(Disclosures):
        proven = "This record is in the log, and what you supplied is what it committed to."
    else:
        proven = "This record is in the log, unchanged. That does not mean the action went well."
    return proven if facts.signers else f"{proven} Nobody signed it."


def _of_many(report: Report) -> str:
    # Imported here because a permalink's reader would wait for them.
    from ..inputs.recognise import Parts
    from ..verify.audit import AuditFacts
    from ..verify.scitt_receipt import Receipts
    from ..verify.store import StoreFacts
    from ..verify.supplied import Supplied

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
