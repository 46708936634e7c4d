"""Citation closure: whatever the root cites, to the declared depth, is carried or owned up to."""

from collections.abc import Iterable, Iterator, Mapping

from ...capsule.chain import link_of
from ...problems import Contradiction, Unproven
from ...strictjson import JsonObject
from ...text import counted
from ..members import Members

DEFAULT_DEPTH = 2


def check_closure(completeness: Members, root: str, capsules: Mapping[str, JsonObject]) -> int:
    """Returns the depth that was declared, and checked."""
    stated = "closure_depth" in completeness
    depth = completeness.number("closure_depth") if stated else DEFAULT_DEPTH
    listed = completeness.hashes("missing") if "missing" in completeness else []
    missing = {digest.hex() for digest in listed}
    if len(missing) != len(listed):
        raise Contradiction("completeness.missing lists a capsule twice")
    mode = "declared_incomplete" if missing else "complete"
    completeness.agree("the list of missing capsules", records_mode=mode)
    for source, target in absent([root], depth, capsules):
        if target not in missing:
            raise Contradiction(
                f"{source[:12]} cites {target[:12]}, which is neither carried nor declared missing"
            )
    if missing:
        lacked = counted(len(missing), "cited capsule")
        raise Unproven(f"the bundle says that it lacks {lacked}, such as {min(missing)[:12]}")
    return depth


def absent(
    roots: Iterable[str], depth: int, capsules: Mapping[str, JsonObject]
) -> Iterator[tuple[str, str]]:
    """Each citation within `depth` steps of a root whose target is not among the capsules."""
    reached, frontier = set(roots), list(roots)
    while frontier and depth:
        sources, frontier, depth = frontier, [], depth - 1
        for source in sources:
            for target in _cited(capsules[source]):
                if target not in capsules:
                    yield source, target
                elif target not in reached:
                    reached.add(target)
                    frontier.append(target)


def _cited(capsule: JsonObject) -> Iterator[str]:
    if link := link_of(capsule):
        yield link.parent
    for reference in capsule.get("references") or ():
        match reference:
            case {"type": "agent-action-capsule", "digest_alg": "SHA-256", "digest": str(digest)}:
                yield digest
