"""Panels about the files that a reader gave."""

from collections.abc import Iterator

from ..inputs.recognise import Parts
from ..text import counted
from ..verify.report import Report
from ..verify.store import StoreFacts
from .panels import CapsuleLink, Panel, Table

_LISTED = 200
_VERDICTS = {"verified": "Verified", "incomplete": "Not fully checked", "failed": "Failed"}


def panels(report: Report) -> Iterator[Panel]:
    """Each file's own verdict, and what a store lacks."""
    if several := report.learnt(Parts):
        lines = [(part.where, _VERDICTS[part.verdict], part.reason) for part in several.parts]
        yield Panel("What you gave", table=Table(("File", "Verdict", "Why"), lines))
    if (store := report.learnt(StoreFacts)) and store.lacking:
        more = counted(store.lacking, "more capsule")
        first = f" These are the first {_LISTED}." if store.lacking > _LISTED else ""
        yield Panel(
            "What your files lack",
            [f"The log holds {more} from the same signers.{first}"],
            rows=[
                (f"Entry {one.entry:,}", CapsuleLink(one.capsule_id, one.capsule_id))
                for one in store.lacks[:_LISTED]
            ],
        )
