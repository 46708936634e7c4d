"""Checking capsules that the reader holds against a log: are they in it, and is any missing?"""

from collections.abc import Sequence

from ..capsule.canonical import capsule_id
from ..capsule.chain import link_of
from ..capsule.disclosure import Disclosure, check_disclosures
from ..concurrency import ahead
from ..inputs.batch import Batch, check_input
from ..log.entry import CHECKS
from ..log.records import parse_record
from ..log.site import Site
from ..log.statement import parse_statement
from ..ports import Progress, Verify, quiet
from ..problems import Contradiction, Unproven
from ..tlog.tiles import WIDTH, bundles_between
from . import relatives
from .capsule import record_checks, verify_capsule
from .logged import conclude, find
from .quorum import check_quorum
from .report import Report
from .trust import Trust
from .view import View, open_view, owed_checks


async def verify_holdings(
    batch: Batch,
    site: Site,
    trust: Trust,
    verify: Verify,
    *,
    alone: bool,
    full_chain: bool = False,
    disclosures: Sequence[Disclosure] = (),
    progress: Progress = quiet,
) -> Report:
    """One capsule `alone` is verified like a permalink. Anything else is a store."""
    # A parent that the store lacks is looked for in the log. A gap is found by `_check_tail`.
    candidates = list(batch.as_store(alone=True))
    sound = {c.capsule_id: c for c in candidates if c.capsule_id and c.ok}
    if alone and sound:
        [(target, only)] = sound.items()
        report = await verify_capsule(
            site,
            target,
            trust,
            verify,
            full_chain=full_chain,
            disclosures=[*disclosures, *only.disclosures],
            progress=progress,
        )
        check_input(candidates, report)
        return report

    report = Report("input", *owed_checks(trust, "inclusion", *CHECKS, "chain", "tail"))
    check_input(candidates, report)
    if disclosures:
        report.problem("disclosure", Unproven("a disclosed value needs one capsule, not a store"))
    view = await open_view(site, trust, verify, report)
    if view is None or not sound:
        return report

    needed = 0
    for done, (target, candidate) in enumerate(sound.items()):
        progress("Looking capsules up", done, len(sound))
        with report.checking("inclusion", candidate.where):
            logged = await find(view, target)
            await conclude(view, [logged])
            record_checks(view, logged, candidate.where)
            limit = None if full_chain else relatives.NEAREST
            ancestry = await relatives.check_ancestors(view, logged, limit, checked_elsewhere=sound)
            needed = max(needed, logged.entries[-1].position + 1, ancestry.last_position + 1)
            if logged.capsule:
                report.ran("chain")
                check_disclosures(logged.capsule, candidate.disclosures, report)
    with report.checking("tail"):
        await _check_tail(view, site, set(sound), progress)
    await check_quorum(view, needed)
    if view.largest_known > view.checkpoint.size:
        report.problem("tail", Unproven("the log has signed more entries than the host shows"))
    return report


async def _check_tail(view: View, site: Site, held: set[str], progress: Progress) -> None:
    """Read every record for a child of a held capsule. The index would be only the host's word."""
    size, tree, report = view.checkpoint.size, await site.tree(), view.report

    async def scan(number: int) -> int:
        for position, data in enumerate(await tree.bundle(number), number * WIDTH):
            statement = parse_statement(data)
            if statement is None or statement.capsule_id in held:
                continue
            capsule, where = (
                parse_record(await site.record(position)).capsule,
                f"entry {position:,}",
            )
            if capsule is None:
                report.problem("tail", Unproven("it is withheld, so its parent is unknown"), where)
            elif not isinstance(capsule, dict) or capsule_id(capsule) != statement.capsule_id:
                report.problem("tail", Contradiction("the text is not what was logged"), where)
            elif (link := link_of(capsule)) and link.parent in held:
                lacks = f"the store lacks {statement.capsule_id}, a child of {link.parent[:12]}"
                report.problem("tail", Contradiction(lacks), where)
        return min(size, (number + 1) * WIDTH)

    async for done in ahead(map(scan, bundles_between(0, size)), 4):
        progress("Looking for later capsules", done, size)
    report.ran("tail", f"all {size:,} entries were read")
