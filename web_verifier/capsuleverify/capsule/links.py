"""The other capsules that a capsule names: its parent, and those that it cites.

The index is made of these links, and so are trails. Logs keep them for good, so the kinds, their
order and what each stands for can change only with the log's format.
"""

from typing import Any, Literal, NamedTuple, get_args

from ..text import is_digest
from .findings import block

Kind = Literal["confirms", "supersedes", "child", "responds_to", "cites"]
"""The first three lead to the parent, and the last two to a cited capsule.

`child` stands for every other relation, and `cites` for every other purpose, or none.
"""
KINDS: tuple[Kind, ...] = get_args(Kind)

MAX_LINKS = 512
"""The most that a capsule may have to be published. Written out, they fit in an entry."""

OLD_SPELLINGS: dict[str, Kind] = {
    "adjudicates": "confirms",
    "assesses": "confirms",
    "escalates": "supersedes",
    "resolves": "supersedes",
}
"""Relations that capsule-emit wrote up to 0.8, as the draft's registry lists them."""

_RELATIONS: dict[str, Kind] = {"confirms": "confirms", "supersedes": "supersedes", **OLD_SPELLINGS}
_NO_PARENT = "0" * 64


class Link(NamedTuple):
    """The id of another capsule, and how this one stands to it."""

    target: str
    kind: Kind


def answers(kind: str) -> bool:
    """Whether a link of this kind says what became of its target, and so may join its trail."""
    return kind in ("confirms", "supersedes", "responds_to")


def to_parent(kind: str) -> bool:
    """Whether a link of this kind is the chain's, and no citation."""
    return kind in ("confirms", "supersedes", "child")


def starts_chain(chain: dict[str, Any]) -> bool:
    """Whether a `chain` block opens a ledger's first epoch, before which there is no capsule."""
    return chain.get("parent_capsule_id") == _NO_PARENT and chain.get("relation") == "epoch_opens"


def links_of(capsule: Any) -> tuple[Link, ...]:
    """The links of any JSON value: the parent first, then the cited capsules in order of id.

    Each target comes once: as the parent if it is that, or else as `responds_to` if any citation
    of it says so. None is left out, however many there are.
    """
    if not isinstance(capsule, dict) or capsule.keys().isdisjoint(("chain", "references")):
        return ()
    chain = block(capsule, "chain")
    parent, relation = chain.get("parent_capsule_id"), chain.get("relation")
    cited = _cited(capsule.get("references"))
    links = []
    if isinstance(parent, str) and is_digest(parent) and not starts_chain(chain):
        kind = _RELATIONS.get(relation, "child") if isinstance(relation, str) else "child"
        links.append(Link(parent, kind))
        cited.pop(parent, None)
    links += [Link(target, cited[target]) for target in sorted(cited)]
    return tuple(links)


def _cited(references: Any) -> dict[str, Kind]:
    cited: dict[str, Kind] = {}
    for reference in references if isinstance(references, list) else ():
        if (
            isinstance(reference, dict)
            and reference.get("type") == "agent-action-capsule"
            and reference.get("digest_alg") == "SHA-256"
            and is_digest(target := reference.get("digest", ""))
        ):
            if reference.get("citation_purpose") == "responds_to":
                cited[target] = "responds_to"
            else:
                cited.setdefault(target, "cites")
    return cited
