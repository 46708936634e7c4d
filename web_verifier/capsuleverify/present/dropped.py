"""Files that were given to the page: zips unpacked, and another service's receipt put together."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..foreign.receipts import verify_receipt
from ..inputs.batch import Batch
from ..inputs.pieces import MAX_PIECE_BYTES, ZIP_START
from ..inputs.recognise import File
from ..kernel.report import Report, unproven
from ..ports import Verify
from ..problems import Malformed
from ..scitt import foreign
from ..scitt.keys import ServiceKey
from ..scitt.receipt import PROOFS
from ..scitt.service_keys import parse_service_keys
from ..text import counted, quoted

MAX_FILES = 10_000
_MADE_BY_THE_SYSTEM = (".DS_Store", "Thumbs.db", "desktop.ini")
_KINDS = {
    "capsulelog": "evidence file",
    "bundle": "bundle",
    "cose": "signed statement or receipt",
    "tlog-proof": "proof",
}


def unpacked(files: Sequence[File]) -> list[File]:
    """Each zip gives way to its files, as a folder of its name would."""
    found, room = [], MAX_PIECE_BYTES
    for file in files:
        for one in _in_zip(file, room) if file.data.startswith(ZIP_START) else [file]:
            room -= len(one.data)
            *folders, name = one.name.split("/")
            if not (folders and (name in _MADE_BY_THE_SYSTEM or "__MACOSX" in folders)):
                found.append(one)
    return found


def _in_zip(file: File, room: int) -> Iterator[File]:
    try:
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            members = [one for one in archive.infolist() if not one.filename.endswith("/")]
            if len(members) > MAX_FILES or sum(one.file_size for one in members) > room:
                raise Malformed(
                    f"{quoted(file.name)} unpacks to more than the page's limit of 64 MiB or "
                    f"{MAX_FILES:,} files; the command line reads more"
                )
            for one in sorted(members, key=lambda member: member.filename):
                with archive.open(one) as stream:
                    yield File(f"{file.name}/{one.filename}", stream.read(one.file_size))
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, OSError):
        raise Malformed(
            f"{quoted(file.name)} is a zip that is damaged, locked or packed in an unusual way; "
            "unpack it yourself, or ask its sender for it again"
        ) from None


def contents_of(batch: Batch) -> str:
    """What the files turned out to hold, in a few words."""
    kinds = [one.kind for one in batch.documents]
    parts = [counted(kinds.count(kind), name) for kind, name in _KINDS.items() if kind in kinds]
    if (records := len(batch.candidates) - len(batch.unsound)) > 0:
        parts.append(counted(records, "record"))
    return ", ".join(parts)


def service_keys_in(data: bytes) -> list[ServiceKey]:
    """None, if the data is anything else."""
    with suppress(Malformed):
        return parse_service_keys(data)
    return []


def _carries(file: File, *labels: int | str) -> bool:
    with suppress(Malformed):
        return not foreign.parse(file.data).unprotected.keys().isdisjoint(labels)
    return False


async def check_foreign_receipt(
    files: Sequence[File],
    leaf: str | None,
    pasted: Sequence[ServiceKey],
    saved: Sequence[ServiceKey],
    verify: Verify,
) -> Report | None:
    """None unless the files are one receipt, with at most its statement and its service's keys."""
    receipts = [one for one in files if _carries(one, PROOFS, *foreign.RECEIPT_LABELS)]
    if len(receipts) != 1:
        return None
    [receipt], keys, others = receipts, list(pasted), []
    for file in (one for one in files if one is not receipt):
        keys += (found := service_keys_in(file.data))
        others += [] if found else [file.data]
    is_bare = _carries(receipt, PROOFS)
    if len(others) > is_bare or not (is_bare or keys):
        return None
    if is_bare and not (others or leaf):
        return unproven("receipt", "a receipt shows nothing without its statement", "no_statement")
    if not (keys or saved):
        return unproven("receipt", "you gave no key of its service", "other_service")
    statement = others[0] if others else None
    return await verify_receipt(
        receipt.data, keys or saved, verify, statement=statement, leaf=leaf, meant=bool(keys)
    )
