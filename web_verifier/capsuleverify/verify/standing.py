"""What notices mean to this reader: takedowns, disowned producers, and the reader's own keys."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..capsule.outline import Outline
from ..log.entry import Entry, Withheld
from ..log.notice import Notice, Takedown
from ..log.producers import Producer, fate_of
from ..log.signed_entry import date_of
from ..problems import Unproven
from ..text import quoted
from .view import View


class Removal(NamedTuple):
    """A takedown notice. Its time and reason are the operator's word."""

    entry: int
    time: int
    reason: str


@dataclass(frozen=True)
class TakenDown:
    """Why the capsule that the reader asked about is withheld."""

    takedown: Removal


@dataclass(frozen=True)
class Named:
    """Those of the capsule's signers that the log has registered. Names are the operator's word."""

    producers: list[Producer]


def tell_standing(view: View, entries: Sequence[Entry]) -> None:
    """Report what the notices say of the capsule that has these entries."""
    if removal := removal_in(entries[0].takedown):
        view.report.learn(TakenDown(removal))
    # A key keeps the name that it had when it signed. Its standing is the latest.
    then = {one.key: one for entry in entries for one in entry.producers}
    signers = dict.fromkeys(key for entry in entries for key in entry.signers)
    if now := view.notices.producers.among(signers):
        view.report.learn(Named([one._replace(name=then.get(one.key, one).name) for one in now]))


def removal_in(notice: Notice | None) -> Removal | None:
    """What a takedown notice says."""
    if notice and isinstance(notice.body, Takedown):
        return Removal(notice.position, notice.time, notice.body.reason)
    return None


def explain_withheld(view: View, entry: Entry, notice: Notice | None) -> None:
    """Say why an entry's text is withheld or, if the reader accepts takedowns, let it pass."""
    if (removal := removal_in(notice)) is None:
        return
    entry.takedown = notice
    entry.problems = [pair for pair in entry.problems if not isinstance(pair[1], Withheld)]
    if not view.trust.accept_withheld:
        why = (
            f"the capsule is logged, but its text is withheld: it was taken down on "
            f"{date_of(removal.time)}, for the reason {quoted(removal.reason, 500)}"
        )
        entry.problems.append(("record", Withheld(why)))


def prefer_own_keys(view: View, entry: Entry) -> None:
    """If the reader accepts one of an entry's signers, the log's list has no say in it."""
    if view.trust.producers.isdisjoint(entry.signers):
        return
    for check, problem in entry.problems:
        if check == "registered":
            view.report.warn(f"You accept the signer of entry {entry.position:,}, but {problem}.")
    entry.problems = [pair for pair in entry.problems if pair[0] != "registered"]
    if disowned := view.notices.producers.compromised(entry.signers):
        view.report.warn(f"You accept a capsule, although {fate_of(disowned)}.")


def doubt_of(view: View, signers: Collection[bytes], outline: Outline | None) -> Unproven | None:
    """The problem of a capsule that rests on a compromised key. `signers` are all its entries'."""
    producers = view.notices.producers
    if (
        (disowned := producers.compromised(signers))
        and view.trust.producers.isdisjoint(signers)
        and not producers.vouch(signers, outline)
    ):
        return Unproven(f"{fate_of(disowned)}, and no other producer has signed it")
    return None
