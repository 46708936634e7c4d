"""The Class 1 rules that relate a capsule to the others in its store, in constant time each."""

from typing import Any, NamedTuple

from ..text import visible
from .class1 import PARENT_NOT_CHECKED
from .findings import Finding, block
from .links import starts_chain


class Chain(NamedTuple):
    """A capsule's parent, and how it stands to that parent."""

    parent: str
    relation: str


def link_of(capsule: Any) -> Chain | None:
    """None unless the value names a parent. The parent may still be no id."""
    chain = block(capsule, "chain")
    parent, relation = chain.get("parent_capsule_id"), chain.get("relation")
    if not isinstance(parent, str) or starts_chain(chain):
        return None
    return Chain(parent, relation if isinstance(relation, str) else "")


class StoreRules:
    """Call `apply` once for each capsule, in store order."""

    def __init__(self) -> None:
        self._superseded: set[str] = set()

    def apply(
        self, findings: list[Finding], link: Chain | None, *, has_parent: bool, backfilled: bool
    ) -> list[Finding]:
        """`findings` with the chain settled. `backfilled` describes the parent."""
        absent = []
        if link and not has_parent:
            detail = f"its parent {visible(link.parent, 64)} is missing"
            absent.append(Finding("chain_parent_missing", 6, detail))
        settled = [
            new for old in findings for new in (absent if old == PARENT_NOT_CHECKED else [old])
        ]

        if link and link.relation == "supersedes":
            if link.parent in self._superseded:
                detail = "an earlier capsule supersedes the same parent, and the earliest wins"
                settled.append(Finding("concurrent_supersedes", 6, detail, "info"))
            self._superseded.add(link.parent)
        if link and link.relation == "duplicates":
            detail = "it restates its parent, and the pair counts once"
            settled.append(Finding("duplicate_collapsed", 9, detail, "info"))
            if backfilled:
                detail = "it duplicates a capsule that is itself backfilled"
                settled.append(Finding("duplicate_parent_not_contemporaneous", 9, detail, "info"))
        return settled
