"""What a witness decides: whether a checkpoint may be cosigned, and what to say of new entries."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..log.entry import Entry
from ..log.notice import Notice
from ..log.statement import parse_statement
from ..problems import Contradiction, Unproven
from ..text import counted
from ..tlog.checkpoint import Checkpoint
from .audit import MAX_LISTED
from .logged import conclude, find
from .new_notices import NewNotice, describe
from .quorum import check_quorum, hear_witnesses
from .trust import accepts
from .view import View


async def may_follow(view: View, held: Iterable[tuple[str, Checkpoint]], *, cosigns: bool) -> bool:
    """Whether a mirror may move to the view's checkpoint, once every new entry proves sound.

    It must extend each checkpoint that the mirror holds, given with the place where it is kept,
    and each that a witness of the policy shows.
    """
    report = view.report
    for place, earlier in held:
        with report.checking("history"):
            await view.check_history(earlier, f"{place} is of another log or key")
    if report.troubled:
        return False
    if cosigns:  # If each witness waited for the quorum, there would never be one.
        await hear_witnesses(view)
    else:
        await check_quorum(view, view.checkpoint.size)
    return view.check_current() and report.verdict != "failed"


async def check_absences(view: View, absent: Iterable[int]) -> None:
    """For a mirror that accepts takedowns: each of these entries without a text has a notice."""
    report = view.report
    with report.checking("record"):
        for position in absent:
            statement = parse_statement(await view.source.bare_entry(position))
            if statement and statement.capsule_id not in await view.notices.takedowns():
                unexplained = Unproven("its text is withheld, and the log has no notice of that")
                report.problem("record", unexplained, f"entry {position:,}")
        report.ran("record", "or a notice says why the log does not show it")


class NewEntry(NamedTuple):
    """An entry that a mirror has just copied."""

    capsule_id: str
    entry: int
    signers: list[bytes]


@dataclass(frozen=True)
class Monitored:
    """The first `MAX_LISTED` new entries of each kind."""

    new_capsules: list[NewEntry] = field(default_factory=list)
    new_notices: list[NewNotice] = field(default_factory=list)
    withheld: list[NewEntry] = field(default_factory=list)
    flagged: list[NewEntry] = field(default_factory=list)


class Monitor:
    """What a monitor wants to hear of new entries. None of it stops mirroring or cosigning."""

    def __init__(self, view: View) -> None:
        self._view, self._accepted, self._lists = view, view.trust.producers, Monitored()
        self._counts: Counter[str] = Counter()
        self._doubtful = array("Q")

    def take(self, entry: Entry) -> None:
        """Note a new entry, whose signatures have been verified."""
        new, lists = (
            NewEntry(entry.statement.capsule_id, entry.position, entry.signers),
            self._lists,
        )
        foreign = self._accepted and not (new.signers and self._accepted.issuperset(new.signers))
        withheld = "" if self._view.trust.accept_withheld else "withheld by the log"
        for what, listed, applies in (
            ("", lists.new_capsules, True),
            (withheld, lists.withheld, entry.withheld),
            ("not signed by your producer keys alone", lists.flagged, foreign),
        ):
            if applies:
                self._counts[what] += 1
                listed += [new] * (len(listed) < MAX_LISTED)
        if not accepts(self._accepted, entry.signers):
            self._doubtful.append(entry.position)

    async def take_notice(self, notice: Notice) -> None:
        """Note a new notice, which has been verified."""
        if len(self._lists.new_notices) < MAX_LISTED:
            self._lists.new_notices.append(await describe(notice, self._view.notices))
        else:
            self._counts["a notice that is not listed"] += 1

    async def tell(self, own: View) -> None:
        """`own` reads the mirror itself, whose index leads truly to each capsule's entries."""
        report = own.report
        report.learn(self._lists)
        for what, count in self._counts.items():
            if what:
                report.warn(f"{counted(count, 'new entry is', 'new entries are')} {what}.")
        if self._accepted:
            report.ran("producer", "this holds for the new entries")
        for position in self._doubtful:
            with report.checking("producer", f"entry {position:,}"):
                await conclude(own, [logged := await find(own, position)])
                if not accepts(self._accepted, logged.signers):
                    signers = ", ".join(key.hex() for key in logged.signers)
                    signed = f"signed only by {signers}" if signers else "unsigned"
                    raise Contradiction(f"it logs {logged.capsule_id}, {signed}")
            if report.checks["producer"].problem_count >= MAX_LISTED:
                break
