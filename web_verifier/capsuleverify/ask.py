"""A reader's question about one capsule, from the source to the answer: gather, then verify."""

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import product

from .capsule.disclosure import INPUTS, digests_of
from .capsule.texts import Text, Texts
from .gather.live import gather_capsule, with_bridges
from .gather.site import Site
from .kernel import capsule as kernel
from .kernel.capsule import CapsuleFacts, Relative
from .kernel.evidence import Evidence
from .kernel.question import Question
from .kernel.report import Check, Checklist, Report, Told, Verdict
from .kernel.supplied import Value, ValueFacts
from .kernel.trust import Fork, Trust, TrustState
from .kernel.view import KeyHistory, choose_keys, observe
from .problems import Problem, Unproven
from .tlog.checkpoint import Checkpoint
from .tlog.policy import Policy
from .trails.rules import trails_around
from .trails.trail import KnownKeys, Member, Trail


@dataclass(frozen=True)
class TrailFacts(Told):
    """The capsule's trail. What it tells has no bearing on the verdict."""

    trail: Trail
    verdicts: dict[str, tuple[Verdict, str]] = field(repr=False)
    """Each member's verdict and its reason, by capsule id."""
    other_trails: list[Trail]
    """A capsule that answers several actions is in the trail of each."""


async def ask_log(
    site: Site, target: str | int, question: Question, held: Evidence | None = None
) -> Report:
    """Verify a capsule in a live log. `target` is its id, the start of that, or an entry."""
    evidence = await gather_capsule(site, target, question.trust, held, question.texts_of)
    checks = kernel.checklist(question)
    if examined := await kernel.examine(evidence, question, checks):
        if question.full_chain and examined.ancestry.goes_on:
            from .scan.chain import climb_to_root  # A permalink's reader would wait for these.
            from .scan.judging import Scan

            scan = Scan(site, examined.view, question, checks)
            examined = examined._replace(ancestry=await climb_to_root(scan, examined.ancestry))
        await kernel.conclude(examined, evidence, question, checks)
    return _with_trail(checks.close(), question.trust)


async def ask_evidence(evidence: Evidence, question: Question, site: Site | None) -> Report:
    """Verify a file's evidence. Given the log, hold it to what that shows now."""
    if isinstance(evidence.checkpoint, Checkpoint):
        question = replace(question, trust=question.trust.naming(evidence.checkpoint.origin))
    if site is None or isinstance(evidence.subject, Problem):
        return _with_trail(await kernel.verify(evidence, question), question.trust)

    # The log knows best what came later, and so answers the question. The file must also hold by
    # itself, but for the texts that it leaves out, and be of the same history.
    now = await ask_log(site, evidence.subject, question, evidence)
    trust, policy = question.trust, question.trust.policy
    known = trust.known | now.state
    own = Trust(policy and Policy(policy.logs), trust.origin, known=known, accept_withheld=True)
    joined = await with_bridges(evidence, site, own)
    facts = now.learnt(CapsuleFacts)
    read = (one.logged.capsule for one in (facts.members if facts else ()))
    texts = Texts(Text.of(capsule, "the log") for capsule in read if capsule)
    then = await kernel.verify(joined, Question(own, question.verify, copies=texts.find))
    checks = Checklist()
    checks.absorb(now)
    checks.absorb(replace(then, facts={}, warnings=(), checks=_troubled(then)))
    return checks.close()


def _troubled(report: Report) -> dict[str, Check]:
    """Those of a file's checks that add to what the log has answered."""
    return {
        name: check for name, check in report.checks.items() if check.problems or name == "evidence"
    }


async def ask_fork(claimed: Fork, question: Question) -> Report:
    """`failed` confirms the fork. A file that shows none proves nothing about the log either."""
    trust, checks = question.trust.naming(claimed.checkpoints[0].origin), Checklist("key", "fork")
    keys = choose_keys(trust, claimed.vkey, checks)
    held = TrustState(trust.known.checkpoints, (claimed,))  # They may lead to its keys.
    seen = await held.observe(None, keys, {}, question.verify)
    if seen.state.forks:
        await observe(
            seen.state, None, keys, {}, question.verify, checks, convicts=bool(trust.policy)
        )
    else:
        signers = map(seen.signed.get, claimed.checkpoints)
        why = next((by for by in signers if isinstance(by, Problem)), "its checkpoints may agree")
        checks.problem("fork", Unproven(f"this file does not show a fork: {why}", "no_fork"))
    return checks.close()


def _with_trail(report: Report, trust: Trust) -> Report:
    if (facts := report.learnt(CapsuleFacts)) is None:
        return report
    members = [_member(one, report.verdict) for one in facts.members]
    if shown := report.learnt(ValueFacts):
        members = _compared_by_value(members, facts, shown.values)
    keys = KnownKeys(trust.producers, facts.view.producers)
    trails = trails_around(facts.logged.capsule_id, members, keys, whole=not facts.gaps)
    trail, *others = sorted(trails, key=lambda one: "effect_after_refusal" not in one.findings)
    verdicts = {one.capsule_id: (one.verdict, one.reason) for one in facts.members}
    return report.adding(TrailFacts(trail, verdicts, others))


def _member(relative: Relative, verdict: Verdict) -> Member:
    """Nothing is told under a verdict on the word of a capsule that has a worse one."""
    logged = relative.logged
    outline = logged.outline if relative.verdict == verdict else None
    each = (Member.of(logged.capsule_id, e.position, outline, e.signers) for e in logged.entries)
    return reduce(Member.combined, each)._replace(links=logged.links or ())


def _compared_by_value(
    members: list[Member], facts: CapsuleFacts, values: list[Value]
) -> list[Member]:
    """Salted digests cannot show that another input ran than was approved, but their values can.

    So a capsule whose inputs are all disclosed gets the digest of each approval of one of them.
    Where two digests can be compared, they have the last word.
    """
    shown = {one.digest: one for one in values}
    approved = {one.outline.action_digest for one in members if one.outline} - {""}
    if not approved or not approved <= shown.keys():
        return members
    compared = []
    for member, relative in zip(members, facts.members, strict=True):
        digests = digests_of(relative.logged.capsule) if member.outline else {}
        inputs = {digests[name].hex for name in INPUTS if name in digests}
        if member.outline and inputs <= shown.keys():
            inputs |= {
                digest
                for digest, ran_on in product(approved, inputs)
                if not shown[digest].made.comparable(shown[ran_on].made)
                and shown[digest].may_be(shown[ran_on])
            }
            outline = member.outline._replace(input_digests=tuple(sorted(inputs)))
            member = member._replace(outline=outline)
        compared.append(member)
    return compared


def conflict_in(report: Report, trust: Trust) -> str:
    """A warning, if a link offered another key than the reader's, and no handover joins them."""
    history = report.learnt(KeyHistory)
    keys = {key for one in (history.handovers if history else ()) for key in (one.old, one.new)}
    if trust.offered is None or trust.offered.log_keys <= keys:
        return ""
    names = {key.name for key in trust.policy.log_keys} if trust.policy else set()
    if trust.origin != "saved" and names.isdisjoint(key.name for key in trust.offered.log_keys):
        return f"The key that you {trust.origin} is for another log than the key in the link."
    return (
        f"The key in the link is NOT the key that you {trust.origin} for this log. Yours was "
        "used, and has not been changed. Someone may be trying to pass another log off as this."
    )
