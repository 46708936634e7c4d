"""Verifying a whole bundle, in one pass and with one line in memory.

Two chains show that nothing is missing. Each line's link names the line before, and the last line
is a checkpoint. Each record of a session names the record before, and a close counts them.
"""

from hashlib import sha256
from typing import IO, NamedTuple

from capsuleverify.problems import Contradiction
from capsuleverify.text import counted, quoted

from ...errors import Refused
from .calls import Call, check_call, read_record
from .lines import (
    CLOSE,
    CLOSE_NOT_COLLECTED,
    LINK,
    MAX_LINE_BYTES,
    RECORD,
    Harness,
    InTotoStatement,
    Line,
    at_line,
    parse_line,
    require,
)
from .messages import Message


def verify_bundle(file: IO[bytes], harness: Harness) -> tuple[str, list[Call]]:
    """The file's digest and its calls. The first line that fails refuses it all."""
    whole = sha256()
    sessions = _Sessions()
    calls = []
    number, previous, at_checkpoint = 0, "", False
    while data := file.readline(MAX_LINE_BYTES + 1):
        number += 1
        with at_line(number):
            line = parse_line(data)
            at_checkpoint = _check_link(line, number, previous, harness).checkpoint
            if not at_checkpoint and (record := _check_entry(line, harness, sessions)):
                calls.append(check_call(number, line, record))
                sessions.add(record, number)
        previous = sha256(data[:-1]).hexdigest()
        whole.update(data)

    if not number:
        raise Refused("the bundle is empty")
    with at_line(number):
        require(at_checkpoint, "the last line is no checkpoint; the bundle is unfinished or cut")
    sessions.require_closed()
    return whole.hexdigest(), calls


def _check_link(line: Line, number: int, previous: str, harness: Harness) -> Message:
    signers = [key_id for key_id, _ in line.link.signatures]
    require(len(signers) == 1, "a link must have exactly one signature")
    require(
        signers[0] == harness.id,
        f"the link names the key {quoted(signers[0])}, but the harness key is {harness.id}",
    )
    statement = harness.open(line.link, "link")
    require(
        statement.predicate_type == LINK,
        f"the link has the predicate type {quoted(statement.predicate_type)}",
    )
    link = statement.read("BundleLink")
    statement.require_subject("bundle-line", link.entry_sha256 or link.previous_sha256)

    require(link.index == number, f"the chain of links is broken: its index is {link.index}")
    require(
        link.previous_sha256 == previous, "the chain of links is broken: it follows another line"
    )
    if link.checkpoint:
        require(line.entry == b"{}" and not link.entry_sha256, "a checkpoint must be a link alone")
        require(link.lines == number - 1, f"the checkpoint counts {counted(link.lines, 'line')}")
    else:
        require(not link.lines, "a link that is no checkpoint counts lines")
        require(link.entry_sha256 == sha256(line.entry).hexdigest(), "the link signs other content")
    return link


def _check_entry(line: Line, harness: Harness, sessions: "_Sessions") -> Message | None:
    """The line's run record, or nothing if the line closes a session."""
    if line.envelope is None:
        raise Contradiction("it has no envelope, and is no checkpoint")
    statement = harness.open(line.envelope, "envelope")
    if statement.predicate_type == RECORD:
        return read_record(statement)
    require(
        statement.predicate_type != CLOSE_NOT_COLLECTED,
        "the harness did not collect a session's close, so its calls are not proven complete",
    )
    require(
        statement.predicate_type == CLOSE,
        f"the envelope has the predicate type {quoted(statement.predicate_type)}",
    )
    require(not line.request and not line.response, "a close stores a request or a response")
    sessions.close(statement)
    return None


class _Progress(NamedTuple):
    """How far a session has come."""

    calls: int = 0
    record_sha256: str = ""
    line: int = 0


class _Sessions:
    def __init__(self) -> None:
        self._open: dict[str, _Progress] = {}
        self._closed: set[str] = set()

    def add(self, record: Message, line: int) -> None:
        if not record.session:
            alone = not record.sequence and not record.previous_sha256
            require(alone, "a single run has a sequence number or a previous record")
            return
        require(record.session not in self._closed, "a call comes after its session's close")
        progress = self._open.get(record.session, _Progress())
        require(
            record.sequence == progress.calls + 1,
            f"call {record.sequence} of a session stands where call {progress.calls + 1} should",
        )
        require(
            record.previous_sha256 == progress.record_sha256,
            "the record does not follow its session's previous record",
        )
        self._open[record.session] = _Progress(record.sequence, record.record_sha256, line)

    def close(self, statement: InTotoStatement) -> None:
        close = statement.read("SessionClose")
        statement.require_subject("session", close.session)
        require(close.session not in self._closed, "a session is closed twice")
        progress = self._open.pop(close.session, _Progress())
        require(
            close.calls == progress.calls,
            f"the close counts {counted(close.calls, 'call')}, but the bundle has {progress.calls}",
        )
        require(
            close.last_record_sha256 == progress.record_sha256,
            "the close names another last record",
        )
        self._closed.add(close.session)

    def require_closed(self) -> None:
        for progress in self._open.values():
            with at_line(progress.line):
                raise Contradiction("its session is never closed, so later calls may be missing")
