"""What a log registers with other transparency services, and where it keeps their receipts.

An entry is a signed statement already, and is registered as it is. A checkpoint is wrapped in one:

    18([<<{1: -8, 3: "application/vnd.capsulelog.checkpoint", 4: log key,
           15: {1: site URL, 2: origin}}>>, {}, signed checkpoint, signature])

Its content type sets it apart from every entry, and it names no tree, as a receipt must. It has no
time, so that a second try submits the same bytes.

Each kept file is a Transparent Statement with one receipt, under the fingerprint of the service key
that signed it. Key ids would not do, since two services may choose the same one.

    receipts/services.json                    {"<fingerprint>": <size last registered, or 0>}
    receipts/<fingerprint>/checkpoint/<size>.cose
    receipts/<fingerprint>/entry/<number>.cose
    receipts/<fingerprint>/entries.txt        those numbers, one a line, for mirrors
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

import cbor2

from .. import strictjson
from ..ports import Signature, Verify
from ..problems import Malformed, Problem, Unproven
from ..scitt import cose, foreign
from ..scitt.keys import ServiceKey
from ..scitt.receipt import RECEIPTS
from ..scitt.service_receipt import Proven, check_receipt
from ..text import is_digest
from ..tlog.checkpoint import Checkpoint, parse_checkpoint
from ..tlog.note import Note, SignatureLine, VerifierKey
from ..tlog.tiles import spell

CHECKPOINT_TYPE = "application/vnd.capsulelog.checkpoint"
SERVICES_PATH = "receipts/services.json"
KEPT_PATH = re.compile(
    r"receipts/[0-9a-f]{64}/(entries\.txt|(checkpoint|entry)/(x[0-9]{3}/)*[0-9]{3}\.cose)"
)
MAX_SERVICES = 64
MAX_KEPT_BYTES = 128 * 1024

Kind = Literal["checkpoint", "entry"]


class CheckpointStatement(NamedTuple):
    """Both signatures are still to be verified, and their key compared with the log's."""

    checkpoint: Checkpoint
    signature: Signature


def kept_path(fingerprint: str, kind: Kind, number: int) -> str:
    """Where a receipt for the checkpoint of that size, or the entry of that number, is kept."""
    return f"receipts/{fingerprint}/{kind}/{spell(number)}.cose"


def entries_path(fingerprint: str) -> str:
    """Where the entries that have a receipt under this key are listed."""
    return f"receipts/{fingerprint}/entries.txt"


def list_entries(fingerprint: str, paths: Iterable[str]) -> bytes:
    """That list, from the paths of a site's files."""
    folder = f"receipts/{fingerprint}/entry/"
    kept = (path for path in paths if path.startswith(folder) and KEPT_PATH.fullmatch(path))
    numbers = {int(re.sub(r"\D", "", path.removeprefix(folder))) for path in kept}
    return b"".join(b"%d\n" % number for number in sorted(numbers))


def parse_services(data: bytes) -> dict[str, int]:
    """The keys that have issued receipts, each with the size that it last registered."""
    try:
        listed = strictjson.loads(data)
    except Malformed:
        listed = None
    if not (
        isinstance(listed, dict)
        and len(listed) <= MAX_SERVICES
        and all(map(is_digest, listed))
        and all(type(size) is int and 0 <= size < 1 << 63 for size in listed.values())
    ):
        raise Unproven(f"{SERVICES_PATH} is not a list of services", "unreadable")
    return listed


def parse_kept(data: bytes) -> tuple[cose.Sign1, bytes]:
    """The statement in a kept file, and its receipt. Neither is verified."""
    try:
        statement = foreign.parse(data)
        [receipt] = foreign.receipts_in(statement)
    except (Malformed, ValueError):
        raise Unproven("the file is not a statement with one receipt", "unreadable") from None
    if list(statement.unprotected) != [RECEIPTS]:
        raise Unproven("the statement has an unprotected header that no receipt covers", "unread")
    return statement, receipt


async def check_kept(data: bytes, key: ServiceKey, verify: Verify) -> tuple[cose.Sign1, Proven]:
    """The statement in a kept file, once its receipt holds under the key that it is filed under."""
    statement, receipt = parse_kept(data)
    leaves = foreign.leaves_of(foreign.bare(statement))
    return statement, await check_receipt(
        receipt, leaves, [key._replace(kid=b"")], verify, meant=True
    )


def make_checkpoint_statement(
    checkpoint: Checkpoint, issuer: str, key: VerifierKey, sign: Callable[[bytes], bytes]
) -> bytes:
    """Cosignatures are left out, because they come and go."""
    own = SignatureLine(key.name, key.id, checkpoint.note.signatures_by(key)[0])
    payload = str(Note(checkpoint.note.text, (own,))).encode()
    protected = cbor2.dumps(
        {
            cose.ALGORITHM: cose.EDDSA,
            cose.CONTENT_TYPE: CHECKPOINT_TYPE,
            cose.KEY_ID: key.public,
            cose.CLAIMS: {cose.ISSUER: issuer, cose.SUBJECT: checkpoint.origin},
        }
    )
    return cose.serialize(protected, {}, payload, sign(cose.to_be_signed(protected, payload)))


def checkpoint_in(message: cose.Sign1) -> CheckpointStatement | None:
    """None for a statement of another kind. One that claims this content type must be sound."""
    if message.protected.get(cose.CONTENT_TYPE) != CHECKPOINT_TYPE:
        return None
    key, payload = message.protected.get(cose.KEY_ID), message.payload
    if not isinstance(key, bytes) or payload is None:
        raise Malformed("the statement of a checkpoint lacks its key or its payload")
    signed = cose.to_be_signed(message.protected_bytes, payload)
    return CheckpointStatement(parse_checkpoint(payload), Signature(key, signed, message.signature))


def claimed_checkpoint(statement: bytes) -> Checkpoint | None:
    """The checkpoint that a kept file seems to be for. Nothing in it is verified."""
    with suppress(Problem):
        if wrapped := checkpoint_in(foreign.parse(statement)):
            return wrapped.checkpoint
    return None
