"""The trail of one capsule, as far as its ancestors and the host's index lead.

Each member is verified like the capsule itself. Nothing proves that there are no others.
"""

from dataclasses import dataclass, field
from functools import reduce

from ..capsule.links import answers
from ..trails.rules import trails_around
from ..trails.trail import KnownKeys, Member, Trail
from .logged import Logged
from .relatives import children_of, judge_relative
from .report import Verdict
from .view import View

MAX_SHOWN = 64


@dataclass(frozen=True)
class TrailFacts:
    """The members that were found, folded. They have no bearing on the verdict."""

    trail: Trail
    verdicts: dict[str, tuple[Verdict, str]] = field(repr=False)
    """Each member's verdict and its reason, by capsule id."""


async def find_trail(view: View, subject: Logged, ancestors: list[Logged]) -> TrailFacts:
    """Up to the root through `ancestors`, which are checked already, and down from each member."""
    found = [subject]
    for parent in ancestors:
        if not (outline := found[-1].outline) or not answers(outline.links[0].kind):
            break
        found.append(parent)
    whole = True
    for member in found:
        known = {entry.position for logged in found for entry in logged.entries}
        children, troubles = await children_of(view, member, known)
        new = [child for child in children if child.position not in known]
        room = MAX_SHOWN - len(found)
        found += new[:room]
        whole &= not troubles and len(new) <= room
        if not whole and len(new) >= room:
            break

    overall, members, verdicts = view.report.verdict, [], {}
    for logged in sorted(found, key=lambda logged: logged.position):
        judged = judge_relative(view, logged, overall)
        verdicts[logged.capsule_id] = judged.verdict, judged.reason
        # Nothing is told under a verdict on the word of a capsule that has a worse one.
        outline = logged.outline if judged.verdict == overall else None
        links = logged.outline.links if logged.outline else ()
        each = (
            Member.of(logged.capsule_id, e.position, outline, e.signers) for e in logged.entries
        )
        members.append(reduce(Member.combined, each)._replace(links=links))
    keys = KnownKeys(view.trust.producers, view.notices.producers)
    return TrailFacts(trails_around(subject.capsule_id, members, keys, whole=whole)[0], verdicts)
