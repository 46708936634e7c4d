"""The one reader for capsules and envelopes, in every layout that producers write.

`interpret` says what is in a piece of a file.
An envelope belongs to the capsule that it signs, whatever its file's name or its position.
"""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import strictjson
from ..capsule.findings import Finding, Unsupported
from ..strictjson import JsonObject, as_line
from ..text import quoted, visible
from .pieces import (
    COSE_START,
    ENVELOPE_TEXT,
    KEY_FILE,
    MAX_PIECE_BYTES,
    PROOF_START,
    ZIP_START,
    Piece,
    trimmed,
)

MAX_PIECE_VALUES = 3_000_000
"""What may be parsed at once. A value takes up to 72 bytes then, however short its text."""
MAX_TEXT_BYTES = 96 * 1024 * 1024
"""The room for a piece as text, in which every character takes as much as the widest."""

BUNDLE_LINK = re.compile(rb"(?:https?|file)://[^#\s]*#ey[A-Za-z0-9_-]{8}")
"""The start of a link whose fragment is a JSON object in base64url, as capsule-emit makes them."""

_EVIDENCE_START = re.compile(rb'\W*"evidence"\s*:\s*"capsulelog/')
_LIKE_CAPSULES = re.compile(rb'\A(?:\xef\xbb\xbf)?\s*[{\[]|"capsule_id"')
_FENCED = re.compile(rb"(?:\xef\xbb\xbf)?```[a-z]*\r?\n([{\[].*)\n```\s*", re.DOTALL)
"""JSON that was copied from a chat or a ticket, with its Markdown fence."""
_MISTAKES = {
    b"%PDF-": "a PDF. Ask its sender for the record's link, or for its evidence file",
    b"\x89PNG": "a picture. Ask its sender for the record's link, or for its evidence file",
    b"\xff\xd8\xff": "a picture. Ask its sender for the record's link, or for its evidence file",
    ZIP_START: "a zip. Unpack it, and give the folder",
}
_WIDTHS = {
    4: re.compile(rb"[\xf0-\xf4]|\\u[dD][89abAB]"),
    2: re.compile(rb"[\xc4-\xef]|\\u(?!00)"),
}
_WRAPPING = ("capsule", "capsule_id", "disclosures", "envelopes", "cose_sign1", "signature")
_CLI_RECORD = ("capsule", "capsule_id", "producer_envelope", "artifacts")
_MAX_ENCODED_CAPSULE = 4 * 1024 * 1024
_CAPSULE_MARKS = ("spec_version", "format_version", "action_id", "action_type")
_BOOKKEEPING = ("checkpoint_stamp", "disclosure_record", "checkpoint_witness_backfill")


class CapsuleRow(NamedTuple):
    """What looks like a capsule, with whatever came beside it."""

    where: str
    value: JsonObject
    listed: bool = False
    """It came in a list of capsules, not as an object of its own."""
    envelopes: Sequence[Any] = ()
    disclosures: Any = None
    bundled: bool = False


class EnvelopeRow(NamedTuple):
    """What looks like an envelope, apart from any capsule."""

    where: str
    data: bytes
    label: Any = None
    """The capsule that the file says it is for."""


class Skipped(NamedTuple):
    """A row that is not a capsule. It has a `where` unless it is a producer's known bookkeeping."""

    kind: str
    where: str = ""


class Remark(NamedTuple):
    """Something that the user should know about the input."""

    text: str
    unread: bool = False
    """It is about a part that was not read, so that a reader cannot be told `verified`."""
    segment: str = ""
    """The name of an archived segment. The remark lapses if that file is given too."""
    beside: bool = False
    """It is about other files of a folder. A store may have some; evidence must be read whole."""
    growing: str = ""
    """The name of a file whose end is half written. The remark lapses once that is whole."""


class Broken(NamedTuple):
    """What should have been a capsule."""

    where: str
    finding: Finding
    bundled: bool = False


class Document(NamedTuple):
    """Evidence with a verdict of its own. `recognise.JUDGES` says how each kind is checked."""

    kind: str
    where: str
    data: bytes


EXPORTED = ("cose", "tlog-proof", "key")
"""The kinds of `Document` that `export` writes beside its evidence file."""

Row = CapsuleRow | EnvelopeRow | Document | Skipped | Remark | Broken


def interpret(piece: Piece) -> Iterator[Row]:
    """Say what each part of a piece is, by its content. Nothing is left unaccounted for."""

    def at(line: int) -> str:
        if piece.item:
            return f"{visible(piece.name)}:{piece.line}, item {piece.item}"
        return f"{visible(piece.name)}:{piece.line + line - 1}"

    def half_written(what: str) -> Remark:
        text = f"{at(1)}: {what} is only half written; it is left for next time"
        return Remark(text, unread=True, growing=piece.name)

    if piece.fault:
        yield half_written("this gzip file") if piece.unfinished else Broken(at(1), piece.fault)
    elif not piece.data:
        yield Remark(f"{visible(piece.name)} is empty", unread=True)
    elif len(piece.data) > MAX_PIECE_BYTES:
        detail = "a line or a JSON document is over the limit of 64 MiB; use one capsule a line"
        yield Broken(at(1), Unsupported("input_too_large", None, detail))
    elif len(piece.data) > MAX_PIECE_VALUES and _values(piece.data) > MAX_PIECE_VALUES:
        detail = f"a JSON document has over {MAX_PIECE_VALUES:,} values; use one capsule a line"
        yield Broken(at(1), Unsupported("input_too_large", None, detail))
    elif kind := _unreadable_kind(piece):
        detail = f"this is not a kind of file that capsulelog reads: it is {kind}"
        yield Broken(visible(piece.name), Unsupported("not_json", None, detail))
    elif fenced := _FENCED.fullmatch(piece.data):
        yield from interpret(piece._replace(line=piece.line + 1, data=fenced[1], unfinished=False))
    elif other := _not_json(piece, at):
        yield other
    elif limit := _limit_for_wide_text(piece.data):
        detail = (
            f"a JSON document with emoji or non-Latin text is over the limit of {limit >> 20} MiB; "
            "use one capsule a line"
        )
        yield Broken(at(1), Unsupported("input_too_large", None, detail))
    else:
        try:
            documents = list(strictjson.documents(piece.data, strictjson.WRAPPED_DEPTH))
        except strictjson.JsonError as error:
            if _EVIDENCE_START.match(piece.data):
                yield Document("capsulelog", visible(piece.name), piece.data)
            elif piece.unfinished and error.code == "not_json":
                yield half_written("the last line")
            elif piece.line == 1 and not _LIKE_CAPSULES.search(piece.data):
                detail = "this is not a kind of file that capsulelog reads"
                if piece.data.startswith((b"\xff\xfe", b"\xfe\xff")):  # Text, but in UTF-16.
                    detail += f" ({error})"
                yield Broken(at(1), Unsupported("not_json", None, detail))
            else:
                # A damaged bundle is still a bundle: its reader must not be asked for a log.
                if bundled := b'"bundle_kind"' in piece.data:
                    yield Document("bundle", at(error.line), trimmed(piece.data))
                yield Broken(at(error.line), Finding(error.code, None, str(error)), bundled)
            return
        text = piece.data if len(documents) == 1 else b""
        for line, value in documents:
            yield from _rows(value, at(line), listed=bool(piece.item), text=text)


def _unreadable_kind(piece: Piece) -> str | None:
    """What a file is, if it is of a kind that people send by mistake."""
    return next((kind for start, kind in _MISTAKES.items() if piece.data.startswith(start)), None)


def _not_json(piece: Piece, at: Callable[[int], str]) -> Row | None:
    """What the piece is, if it is of one of the kinds that are not read as JSON."""
    data, is_key = piece.data, piece.name.endswith(KEY_FILE)
    if data.startswith(b"{") and not is_key:
        return None
    if _is_from_a_log(data):
        return Document("cose", visible(piece.name), data)
    if data.startswith(COSE_START[:1]):
        return EnvelopeRow(visible(piece.name), data)
    if trimmed(data[:64]).startswith(PROOF_START):
        # No signed note holds a carriage return, so only an editor can have put one there.
        text = trimmed(data).replace(b"\r\n", b"\n") + b"\n"
        return Document("tlog-proof", visible(piece.name), text)
    if is_key:
        return Document("key", visible(piece.name), data)
    if BUNDLE_LINK.match(trimmed(data)):
        return Document("bundle", visible(piece.name), trimmed(data))
    if ENVELOPE_TEXT.fullmatch(data):
        return EnvelopeRow(at(1), envelope_bytes(data.decode()))
    return None


def _values(text: bytes) -> int:
    """At least as many as it holds. It is a bound, so marks inside strings are counted too."""
    return sum(map(text.count, (b",", b"[", b"{")))


def _limit_for_wide_text(text: bytes) -> int | None:
    """The size that it exceeds, if its widest character would make it too large once decoded."""
    for width, character in _WIDTHS.items():
        if len(text) * width > MAX_TEXT_BYTES and character.search(text, 3):  # Past any BOM.
            return MAX_TEXT_BYTES // width
    return None


def _is_from_a_log(data: bytes) -> bool:
    """Whether this is a statement or a receipt, and not a producer's envelope."""
    if not data.startswith((COSE_START, COSE_START[1:])):
        return False
    from ..scitt.foreign import is_statement_or_receipt

    return is_statement_or_receipt(data)


def envelope_bytes(text: Any) -> bytes:
    """From hex, base64 or base64url. Anything else gives bytes that no envelope check accepts."""
    try:
        return bytes.fromhex(text) if text[:2].lower() == "d2" else _from_base64(text)
    except (ValueError, TypeError, AttributeError, KeyError):
        return b""


def _from_base64(text: str) -> bytes:
    """Either alphabet, padded or not. Empty if it is neither."""
    try:
        return base64.b64decode(text.rstrip("=") + "==", altchars=b"-_")
    except ValueError:
        return b""


def _rows(value: Any, where: str, *, listed: bool, text: bytes = b"") -> Iterator[Row]:
    """`text` is the value's own JSON if that is at hand, which spares writing it out again."""
    match value:
        case dict() if not value.keys().isdisjoint(_CAPSULE_MARKS) and _is_capsule(value):
            yield CapsuleRow(where, value, listed)
        case {"kind": str(kind)} if kind in _BOOKKEEPING:
            yield Skipped(kind)
        case {"evidence": str(kind)} if kind.startswith("capsulelog/"):
            yield Document("capsulelog", where, as_line(value))
        case {"record_type": "padding"}:
            yield Skipped("padding")
        case {"bundle_kind": _} | {"record_ids": _, "bundles": _}:
            yield from _bundle(value, where, trimmed(text) or as_line(value))
        case [*items] | {"ledger": [*items]}:
            yield from _beyond(value, where, "ledger")
            for number, item in enumerate(items, 1):
                yield from _rows(item, f"{where}, item {number}", listed=True)
        case {"capsule": dict(capsule)} | {"envelope": {"capsule": dict(capsule)}}:
            wrapper = value if "capsule" in value else value["envelope"]
            yield from _beyond(wrapper, where, *_WRAPPING)
            if wrapper is not value:
                yield from _beyond(value, where, "envelope")
            yield from _mislabelled(wrapper, capsule, where)
            if disclosures := wrapper.get("disclosures"):
                yield Remark(f"{where}: the values disclosed beside this capsule stay private")
            many = wrapper.get("envelopes") or []
            single = [wrapper[name] for name in ("cose_sign1", "signature") if name in wrapper]
            envelopes = [*(many if isinstance(many, list) else [many]), *single]
            yield CapsuleRow(where, capsule, listed, envelopes, disclosures)
        case {"capsule": str(), "capsule_id": _}:
            yield from _cli_record(value, where, listed=listed)
        case {"cose_sign1": text}:
            yield from _beyond(value, where, "cose_sign1", "capsule_id")
            yield EnvelopeRow(where, envelope_bytes(text), value.get("capsule_id"))
        case str() if ENVELOPE_TEXT.fullmatch(value.encode(errors="replace")):
            yield EnvelopeRow(where, envelope_bytes(value))
        case {"active_segment": _, "segments": [*segments]}:
            for segment in segments:
                if isinstance(segment, dict) and segment.get("mounted") is False:
                    name = str(segment.get("name"))
                    archived = (
                        f"{where}: the segment {quoted(name)} is archived, so it was not read. "
                        "Give it as a further input; capsule-emit moves it to segments/.archived"
                    )
                    yield Remark(archived, unread=True, segment=name)
        case {"keys": [{"kty": _}, *_]} | {"kty": _}:
            yield Skipped("keys")
        case _:
            yield Skipped("other", where)


def _cli_record(record: JsonObject, where: str, *, listed: bool) -> Iterator[Row]:
    """A row of capsule-cli, which has the capsule and its envelope in base64."""
    if len(record["capsule"]) > _MAX_ENCODED_CAPSULE:
        detail = "the capsule is over the limit of 256 KiB"
        yield Broken(where, Finding("capsule_too_large", None, detail))
        return
    try:
        capsule = strictjson.loads(_from_base64(record["capsule"]))
    except strictjson.JsonError as error:
        detail = f"the member “capsule” is not a capsule in base64 ({error})"
        yield Broken(where, Finding(error.code, None, detail))
        return
    if not isinstance(capsule, dict):
        yield Skipped("other", where)
        return
    yield from _beyond(record, where, *_CLI_RECORD)
    yield from _mislabelled(record, capsule, where)
    if record.get("artifacts"):
        yield Remark("the artifacts in capsule-cli's records are not checked, and stay private")
    envelope = record.get("producer_envelope")
    yield CapsuleRow(where, capsule, listed, [envelope] if envelope else [])


def _mislabelled(wrapper: JsonObject, capsule: JsonObject, where: str) -> Iterator[Remark]:
    if wrapper.get("capsule_id", carried := capsule.get("capsule_id")) != carried:
        yield Remark(f"{where}: the id beside this capsule is not its own", unread=True)


def _beyond(wrapper: Any, where: str, *known: str) -> Iterator[Remark]:
    """Nothing vouches for what stands beside a capsule, so it must not pass for checked."""
    for name in wrapper if isinstance(wrapper, dict) else ():
        if name not in known:
            yield Remark(f"{where}: the member {quoted(name)} was not read", unread=True)


def _bundle(value: JsonObject, where: str, text: bytes) -> Iterator[Row]:
    """A reader checks a bundle as a whole. A publisher takes only an Evidence Bundle's capsules."""
    yield Document("bundle", where, text)
    records = value.get("records") if "bundle_kind" in value else None
    for number, item in enumerate(records if isinstance(records, list) else (), 1):
        for row in _rows(item, f"{where}, item {number}", listed=True):
            if isinstance(row, Document):  # Each level of nesting would be another whole copy.
                yield Skipped("other", row.where)
                break
            yield row._replace(bundled=True) if isinstance(row, CapsuleRow) else row


def _is_capsule(value: JsonObject) -> bool:
    """A ledger's own rows and bundles may have a version too, but they record no action."""
    bookkeeping = value.get("kind") in _BOOKKEEPING or value.get("record_type") == "padding"
    return "action_type" in value or not (bookkeeping or "bundle_kind" in value)
