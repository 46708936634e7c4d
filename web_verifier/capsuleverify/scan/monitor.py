"""What a witness decides: whether a checkpoint may be cosigned, and what to say of new entries."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..gather.live import gather_vouchers
from ..gather.site import Site
from ..kernel.entry import Entry
from ..kernel.question import Question
from ..kernel.report import Checklist
from ..kernel.view import View, check_current, key_history
from ..kernel.vouchers import check_vouchers, hear_witnesses
from ..log.entry import parse_statement
from ..log.notice import HANDOVER, Appointment, Notice, Takedown
from ..log.producers import Amendment, Producers
from ..problems import Contradiction, Unproven
from ..text import counted, quoted
from .chain import read_capsule
from .judging import Scan
from .texts import MAX_LISTED

_MAX_CHANGES = 20


async def may_follow(
    site: Site, view: View, question: Question, checks: Checklist, *, cosigns: bool
) -> bool:
    """Whether a mirror may move to the view's checkpoint, once every new entry proves sound.

    It must extend each checkpoint that the mirror holds, and each that a witness shows.
    """
    if checks.troubled:
        return False
    evidence = await gather_vouchers(site, question.trust)
    if cosigns:  # If each witness waited for the quorum, there would never be one.
        checks.answered("witnesses")
        vouched = await hear_witnesses(view, evidence, question, checks)
    else:
        vouched = await check_vouchers(view, evidence, question, checks, view.checkpoint.size)
    return check_current(view, vouched.largest, checks) and not checks.failed


async def check_absences(scan: Scan, absent: Iterable[int]) -> None:
    """For a mirror that accepts takedowns: each of these entries without a text has a notice."""
    with scan.checks.checking("record"):
        for position in absent:
            statement = parse_statement(await scan.site.entry(position))
            if statement and statement.capsule_id not in await scan.takedowns():
                unexplained = "its text is withheld, and the log has no notice of that"
                where = f"entry {position:,}"
                scan.checks.problem("record", Unproven(unexplained, "withheld"), where)
        scan.checks.ran("record", "or a notice says why the log does not show it")


class NewEntry(NamedTuple):
    """An entry that a mirror has just copied."""

    capsule_id: str
    entry: int
    signers: list[bytes]


class NewNotice(NamedTuple):
    """A notice that a mirror has just copied. Its time and what it says are the operator's word."""

    entry: int
    kind: str
    time: int
    says: str


async def _describe(notice: Notice, scan: Scan) -> NewNotice:
    """What this notice, which has been verified, changes."""
    match notice.body:
        case Takedown(capsule_id, reason):
            says = f"{capsule_id} was taken down, for the reason {quoted(reason, 500)}"
        case Appointment(kind) if kind == HANDOVER:
            handovers = key_history(scan.view.succession).handovers
            [change] = (change for change in handovers if change.entry == notice.position)
            by = "recovery key" if change.recovered else "log key"
            says = f"the {by} handed over to {change.new}"
        case Appointment(_, key):
            says = f"the recovery key is now {key.hex()}"
        case Producers() | Amendment():
            now = await scan.producers_at(notice.heads_after)
            changes = list(_changes(await scan.producers_at(notice.heads), now))
            if len(changes) > _MAX_CHANGES:
                changes[_MAX_CHANGES:] = [f"and {len(changes) - _MAX_CHANGES:,} more changes"]
            says = "; ".join(changes) or "the producers are as they were"
    return NewNotice(notice.position, notice.kind, notice.time, says)


def _changes(before: Producers, now: Producers) -> Iterator[str]:
    for key, producer in now.listed.items():
        if (was := before.listed.get(key)) is None:
            yield f"the producer {producer} is new, and {producer.standing}"
        elif was.standing != producer.standing:
            yield f"the producer {producer} is now {producer.standing}"
        elif was != producer:
            yield f"the producer {producer} has another name, agent or operator"
    for key in sorted(before.listed.keys() - now.listed.keys()):
        yield f"the producer {before.listed[key]} is no longer listed"
    for name in sorted({*before.forbidden} ^ {*now.forbidden}):
        state = "forbidden" if name in now.forbidden else "allowed"
        yield f"the field {quoted(name)} is now {state}"


@dataclass(frozen=True)
class Monitored:
    """The first `MAX_LISTED` new entries of each kind."""

    new_capsules: list[NewEntry] = field(default_factory=list)
    new_notices: list[NewNotice] = field(default_factory=list)
    withheld: list[NewEntry] = field(default_factory=list)
    flagged: list[NewEntry] = field(default_factory=list)


class Monitor:
    """What a monitor wants to hear of new entries. None of it stops mirroring or cosigning."""

    def __init__(self, scan: Scan) -> None:
        self._scan, self._trust, self._lists = scan, scan.question.trust, Monitored()
        self._counts: Counter[str] = Counter()
        self._doubtful = array("Q")

    def take(self, entry: Entry) -> None:
        """Note a new entry, whose signatures have been verified."""
        new = NewEntry(entry.statement.capsule_id, entry.position, list(entry.signers))
        lists, accepted = self._lists, self._trust.producers
        foreign = accepted and not (new.signers and accepted.issuperset(new.signers))
        withheld = "" if self._trust.accept_withheld else "withheld by the log"
        for what, listed, applies in (
            ("", lists.new_capsules, True),
            (withheld, lists.withheld, entry.withheld),
            ("not signed by your producer keys alone", lists.flagged, foreign),
        ):
            if applies:
                self._counts[what] += 1
                listed += [new] * (len(listed) < MAX_LISTED)
        if not self._trust.accepts(entry.signers):
            self._doubtful.append(entry.position)

    async def take_notice(self, notice: Notice) -> None:
        """Note a new notice, which has been verified."""
        if len(self._lists.new_notices) < MAX_LISTED:
            self._lists.new_notices.append(await _describe(notice, self._scan))
        else:
            self._counts["a notice that is not listed"] += 1

    async def tell(self, own: Scan) -> None:
        """`own` reads the mirror itself, whose index leads truly to each capsule's entries."""
        checks = own.checks
        checks.learn(self._lists)
        for what, count in self._counts.items():
            if what:
                checks.warn(f"{counted(count, 'new entry is', 'new entries are')} {what}.")
        if self._trust.producers:
            checks.ran("producer", "this holds for the new entries")
        for position in self._doubtful:
            with checks.checking("producer", f"entry {position:,}"):
                statement = parse_statement(await own.site.entry(position))
                logged = await read_capsule(own, statement.capsule_id if statement else "")
                if not self._trust.accepts(logged.signers):
                    signers = ", ".join(key.hex() for key in logged.signers)
                    signed = f"signed only by {signers}" if signers else "unsigned"
                    raise Contradiction(f"it logs {logged.capsule_id}, {signed}", "not_accepted")
            if checks.owe("producer").problem_count >= MAX_LISTED:
                break
