"""What one entry and its record must say about each other, and who may have signed the capsule.

Verifying a capsule, auditing a log and mirroring it all go through `check_entries`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from ..capsule.canonical import LOCAL_ONLY
from ..capsule.class1 import MAX_CAPSULE_BYTES, check_loggable
from ..capsule.envelope import BAD_SIGNATURE, parse_envelope
from ..capsule.findings import problems_of
from ..capsule.links import Link
from ..capsule.outline import Outline, outline_of
from ..capsule.texts import FindTexts, Text, no_texts
from ..capsule.times import date_of
from ..log.entry import Statement
from ..log.notice import Notice, Takedown
from ..log.producers import Producer, Producers, fate_of
from ..log.records import Record, parse_record, record_line
from ..ports import Verify, holds
from ..problems import Contradiction, Problem, Unproven
from ..scitt.receipt import Receipt, parse_receipt
from ..strictjson import JsonObject, handfuls
from ..text import quoted
from ..tlog.checkpoint import origin_of
from ..tlog.merkle import leaf_hash
from .report import Checklist
from .trust import Trust
from .view import View, check_reached

CHECKS = ("statement", "record", "id", "class1", "envelopes", "receipt")
NOT_ACCEPTED = "no key that you accept has signed the capsule"
MIXED_PRIVACY = "it and the last entry disagree on whether the log is private"
NO_TEXT = "no_text"
"""The code for a text that is needed and is not at hand, although nobody took it down."""

Problems = Sequence[tuple[str, Problem]]
"""Each with the name of the check that met it."""


class Unchecked(NamedTuple):
    """A capsule's entry, which is proved to be in the log, and what it is to be checked with."""

    position: int
    data: bytes
    statement: Statement
    line: bytes | Problem
    """The record's JSON, or the reason that it is absent."""
    producers: Producers | Problem
    """The list that was in force when it was logged."""


class Entry(NamedTuple):
    """A capsule's entry, checked. It holds no parsed JSON, so its bytes bound its size."""

    position: int
    data: bytes
    statement: Statement
    problems: Problems
    """What is wrong with it, whoever reads it. `problems_for` adds what depends on the reader."""
    line: bytes | None = None
    """The record's JSON, if there is a well-formed one, with the reader's text if it had none."""
    withheld: bool = False
    """The log should publish its text and does not, and the reader has not brought it."""
    outline: Outline | None = None
    """Set only when the capsule hashes to the id in the statement."""
    signers: Sequence[bytes] = ()
    receipt: Receipt | None = None
    """Its root is for the caller to place in the log's history."""
    producers: Sequence[Producer] = ()
    """Those of its signers that were registered when it was logged."""
    objection: Contradiction | None = None
    """Why the log's own list of producers did not admit it."""
    left_out: bool = False
    """It has no text, and that alone is no fault: the log is private, or a file leaves it out."""
    supplied: bool = False
    """Its text is the reader's, and the log does not publish it."""

    @property
    def capsule(self) -> JsonObject | None:
        """The capsule that was logged, parsed anew at each use."""
        return parse_record(self.line).capsule if self.line and self.outline else None

    @property
    def links(self) -> tuple[Link, ...] | None:
        """The capsules that it names. None if that is not known."""
        if self.statement.links is not None:
            return self.statement.links
        return self.outline.links if self.outline else None

    @property
    def checks_run(self) -> Sequence[str]:
        """Those of `CHECKS` that there was material for."""
        if self.line is None:
            return ("statement", "record")
        return [name for name in CHECKS if self.outline or name not in ("id", "class1")]

    def having_met(self, check: str, problem: Problem) -> "Entry":
        """With one more problem."""
        return self._replace(problems=(*self.problems, (check, problem)))


class _Reading:
    """An entry on its way through the checks. `_read_together` takes it through the steps."""

    def __init__(self, given: Unchecked, view: View, texts: Sequence[Text]) -> None:
        self.given, self.statement, self.view, self.texts = given, given.statement, view, texts
        self.keys = view.succession.keys_from(given.position)  # That of its term, and later ones.
        self.problems: list[tuple[str, Problem]] = []
        self.questions = [("statement", given.statement.signature)]
        """Its signatures, which wait for the rest of the batch."""
        self.line: bytes | None = None
        self.lacks_text = self.supplied = False
        self.outline: Outline | None = None
        self.receipt: Receipt | None = None

    def _contradict(self, check: str, detail: str, code: str) -> None:
        self.problems.append((check, Contradiction(detail, code)))

    def record_size(self) -> int:
        return 0 if isinstance(self.given.line, Problem) else len(self.given.line)

    def read_statement(self) -> bool:
        """Whether there is a key to hold the rest to."""
        statement, key = self.statement, self.keys[0]
        if statement.signature.key != key.public and not self.view.notices_read:
            # Only the notices show that no handover was stripped from the checkpoint.
            unplaced = f"another key signed the entry, and {self.view.why_unread}"
            self.problems.append(("statement", Unproven(unplaced, "other_key")))
            return False
        if statement.signature.key != key.public or origin_of(statement.issuer) != key.name:
            self._contradict("statement", "the entry names another log or key", "other_key")
        return True

    def read_record(self) -> Record | None:
        """None if there is no well-formed one."""
        line = self.given.line
        try:
            if isinstance(line, Problem):
                raise line
            record = parse_record(line)
        except Problem as problem:
            self.problems.append(("record", problem.with_traceback(None)))
            return None
        self.line = record.line() if record.padded else line
        self.lacks_text = record.capsule is None
        return record

    def read_capsule(self, record: Record) -> None:
        if not self.lacks_text:
            self.outline, problems = _read_capsule(record.capsule, self.statement)
            self.problems += problems
        for text in self.texts:
            self._read_text(text, record)

    def _read_text(self, text: Text, record: Record) -> None:
        """One of the reader's texts. The first that is the logged one fills an empty record."""
        if self.outline and (self.line or b"").startswith(b'{"capsule":%b,' % text.data):
            return  # These very bytes have been judged.
        outline, problems = _read_capsule(text.capsule, self.statement)
        if any(check == "id" for check, _ in problems):
            self._contradict("texts", f"{text.where} is not the text that was logged", "other_text")
        elif self.lacks_text or outline is None:
            self.problems += problems
            if outline and len(text.data) <= MAX_CAPSULE_BYTES:
                self.line = record_line(text.data, record.envelopes, record.receipt)
                self.outline, self.lacks_text, self.supplied = outline, False, True

    def read_envelopes(self, record: Record) -> None:
        statement = self.statement
        try:
            if [sha256(data).digest() for data in record.envelopes] != statement.envelope_digests:
                changed = "a producer's signature was removed, added or changed after logging"
                raise Contradiction(changed, "other_envelopes")
            for data in record.envelopes:
                signature = parse_envelope(data, statement.capsule_id).signature
                self.questions.append(("envelopes", signature))
        except Problem as problem:
            self.problems.append(("envelopes", problem.with_traceback(None)))

    def read_receipt(self, record: Record) -> None:
        try:
            receipt = parse_receipt(record.receipt, leaf_hash(self.given.data))
            if receipt.signature.key not in [key.public for key in self.keys]:
                raise Contradiction("it names another key", "other_key")
            about = receipt.inclusion.position, receipt.subject
            if about != (self.given.position, self.statement.capsule_id):
                raise Contradiction("it is for another entry", "bad_receipt")
        except Problem as problem:
            self._contradict("receipt", f"the receipt is wrong: {problem}", "bad_receipt")
        else:
            self.receipt = receipt
            self.questions.append(("receipt", receipt.signature))

    def finish(self, answers: Iterator[bool]) -> Entry:
        """Take this entry's share of the answers, and hold its signers to the log's list."""
        given, view, signers = self.given, self.view, []
        for check, signature in self.questions:
            if not next(answers):
                unsigned = f"the {check}'s signature is not valid"
                detail = str(BAD_SIGNATURE) if check == "envelopes" else unsigned
                self._contradict(check, detail, "bad_signature")
            elif check == "envelopes":
                signers.append(signature.key)

        if view.last and given.statement.private != view.last.private:
            self._contradict("statement", MIXED_PRIVACY, "false_privacy")

        registered, objection = list[Producer](), None
        if (line := self.line) and view.notices_read and (view.heads or given.statement.heads):
            try:
                check_reached(view, given.statement.heads, given.position)
                if isinstance(then := given.producers, Problem):
                    raise then
                registered = then.among(signers)
                if why := then.objection(signers, self.outline, lambda: parse_record(line).capsule):
                    broken = f"the log's own rules did not admit the capsule: {why.detail}"
                    objection = Contradiction(broken, why.code)
            except Problem as problem:
                self.problems.append(("notices", problem))
        return Entry(
            *given[:3],
            tuple(self.problems),
            self.line,
            self.lacks_text and not given.statement.private,
            self.outline,
            signers,
            self.receipt,
            registered,
            objection,
            self.lacks_text and given.statement.private,
            self.supplied,
        )


def _read_capsule(capsule: Any, statement: Statement) -> tuple[Outline | None, Problems]:
    """What is wrong with a text, whoever gave it. It has an outline if it is the one logged."""
    result = check_loggable(capsule)
    problems = [] if result.ok else [("class1", one) for one in problems_of(result.findings)]
    if problems and isinstance(problems[0][1], Unproven):
        return None, problems  # A later format computes its id by other rules.
    logged_id = statement.capsule_id
    if result.capsule_id != logged_id or capsule["capsule_id"] != logged_id:
        other = Contradiction("the text is not the capsule that was logged", "other_text")
        return None, [*problems, ("id", other)]
    if not capsule.keys().isdisjoint(LOCAL_ONLY):
        other = Contradiction("the text has members that its id leaves out", "other_text")
        return None, [*problems, ("id", other)]
    outline = outline_of(capsule)
    if statement.links not in (None, outline.links):
        other = Contradiction("the entry names other links than its capsule has", "false_links")
        problems.append(("statement", other))
    return outline, problems


async def check_entries(
    batch: Sequence[Unchecked], view: View, verify: Verify, texts_of: FindTexts = no_texts
) -> list[Entry]:
    """Every check of these entries, their records and the reader's texts of them.

    The signatures go in one batch.
    """
    texts = defaultdict(list)
    for text in texts_of([one.statement.capsule_id for one in batch]):
        texts[text.capsule_id].append(text)
    readings = [_Reading(one, view, texts[one.statement.capsule_id]) for one in batch]
    for group in handfuls(readings, _Reading.record_size):
        _read_together(group)
    questions = [signature for reading in readings for _, signature in reading.questions]
    answers = iter(await holds(verify, questions))
    return [reading.finish(answers) for reading in readings]


def _read_together(group: list[_Reading]) -> None:
    """Every check that needs no signature's answer.

    Each step is taken for all the entries before the next. Its code then stays in the processor's
    caches, which saves a fifth of the time.
    """
    placed = [reading for reading in group if reading.read_statement()]
    records = [(reading, record) for reading in placed if (record := reading.read_record())]
    for step in (_Reading.read_capsule, _Reading.read_envelopes, _Reading.read_receipt):
        for reading, record in records:
            step(reading, record)


def receipt_size(receipt: Receipt, view: View) -> int:
    """The size of the tree that a receipt was issued for, which the checkpoint must extend."""
    if receipt.inclusion.size > view.checkpoint.size:
        newer = "it is newer than the checkpoint; try again in a few minutes"
        raise Unproven(newer, "host_behind")
    return receipt.inclusion.size


def problems_for(
    entry: Entry, takedown: Notice | None, view: View, trust: Trust, checks: Checklist
) -> Problems:
    """What stands between an entry and `verified`, for this reader. Warnings go to `checks`."""
    problems = list(entry.problems)
    if trust.producers.isdisjoint(entry.signers):
        problems += [("registered", entry.objection)] if entry.objection else []
    else:  # The reader accepts one of its signers, so the log's list has no say.
        if entry.objection:
            checks.warn(
                f"You accept the signer of entry {entry.position:,}, but {entry.objection}."
            )
        if disowned := view.producers.compromised(entry.signers):
            checks.warn(f"You accept a capsule, although {fate_of(disowned)}.")
    if entry.withheld and not (takedown and trust.accept_withheld):
        why = "the capsule is logged, but its text is withheld"
        if takedown and isinstance(takedown.body, Takedown):
            reason = quoted(takedown.body.reason, 500)
            why += f": it was taken down on {date_of(takedown.time)}, for the reason {reason}"
        problems.append(("record", Unproven(why, "withheld")))
    return problems


def signer_problems(
    signers: Collection[bytes], outline: Outline | None, view: View, trust: Trust, *, whole: bool
) -> Problems:
    """Whether a capsule rests on a producer that the reader accepts and the log has not disowned.

    `signers` are those of all its entries, since a key may sign in a later one. `whole` says that
    every entry of the capsule is known to have been read.
    """
    problems: list[tuple[str, Problem]] = []
    if not trust.accepts(signers):
        unsure = Unproven(f"{NOT_ACCEPTED} in the entries that were read", "not_accepted")
        problems.append(
            ("producer", Contradiction(NOT_ACCEPTED, "not_accepted") if whole else unsure)
        )
    disowned = view.producers.compromised(signers)
    if (
        disowned
        and trust.producers.isdisjoint(signers)
        and not view.producers.vouch(signers, outline)
    ):
        doubt = f"{fate_of(disowned)}, and no other producer has signed it"
        problems.append(("registered", Unproven(doubt, "compromised")))
    return problems


def check_parent(child: int, parent: int | None) -> None:
    """A capsule's parent has its first entry before the capsule's own. None is no entry at all."""
    if parent is None or parent >= child:
        raise Unproven("its parent is not in the log before it", "parent_not_before")
