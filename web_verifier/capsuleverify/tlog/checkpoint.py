"""The checkpoint: a log's signed commitment to its whole history (c2sp.org/tlog-checkpoint).

example.org/log
70000
CsUYapGGPo4dkMgIAUqom/Xajj7h2fB2MPA3j2jxq2I=

— example.org/log Az3grlgtzPICa5OS8npVmf1Myq/5IZniMp+ZJurmRDeOoRDe4URYN7u5/Zhcyv2q1gGzGku9nTo+...
"""

from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

from ..ports import Signature, Verify, holds
from ..problems import Contradiction, Malformed, Unproven
from ..text import b64, decimal, quoted, unb64
from .merkle import EMPTY_ROOT, HASH_SIZE
from .note import ML_DSA_44, Note, SignatureLine, VerifierKey, parse_note


class Checkpoint(NamedTuple):
    """A parsed checkpoint. `check_signed` says whether to believe it."""

    origin: str
    size: int
    root: bytes
    note: Note

    def __str__(self) -> str:
        return str(self.note)

    @property
    def extensions(self) -> list[str]:
        """The signed lines that follow the root."""
        return self.note.text.split("\n")[3:-1]

    def signed_also(self, *lines: SignatureLine) -> "Checkpoint":
        """With these signatures, each in place of any earlier one by its key."""
        by_key = {(line.name, line.key_id): line for line in (*self.note.lines, *lines)}
        return self._replace(note=Note(self.note.text, tuple(by_key.values())))


def parse_checkpoint(data: bytes) -> Checkpoint:
    """Raises `Malformed` unless it is a signed note with an origin, a size and a root."""
    note = parse_note(data)
    lines = note.text[:-1].split("\n")
    if len(lines) < 3 or "" in lines:
        raise Malformed("it does not start with an origin, a size and a root")
    root = unb64(lines[2])
    if len(root) != HASH_SIZE:
        raise Malformed("its root is not a SHA-256 hash")
    return Checkpoint(lines[0], decimal(lines[1]), root, note)


def _short(text: str) -> bytes:
    data = text.encode()
    if len(data) > 255:
        raise Contradiction("a name is too long for an ML-DSA-44 cosignature", "bad_signature")
    return bytes([len(data)]) + data


def ml_dsa_signature(checkpoint: Checkpoint, key: VerifierKey, value: bytes) -> Signature:
    """What an ML-DSA-44 line claims, be it a log's or a witness's (c2sp.org/tlog-cosignature).

    It covers a time, the origin, the size and the root, but no extension line.
    """
    time, signature = value[:8], value[8:]
    subtree = bytes(8) + checkpoint.size.to_bytes(8) + checkpoint.root
    message = b"subtree/v1\n\0" + _short(key.name) + time + _short(checkpoint.origin) + subtree
    return Signature(key.public, message, signature, "ML-DSA-44")


def _log_signature(checkpoint: Checkpoint, key: VerifierKey, value: bytes) -> Signature:
    if key.kind == ML_DSA_44:
        return ml_dsa_signature(checkpoint, key, value)
    return Signature(key.public, checkpoint.note.text.encode(), value)


async def check_signed(checkpoint: Checkpoint, key: VerifierKey, verify: Verify) -> None:
    """The log signed this, for its own origin. Every line that bears its key must hold."""
    offered = checkpoint.note.signatures_by(key)
    other = (
        f"the checkpoint is of the log {quoted(checkpoint.origin)}, "
        f"but the key is for {quoted(key.origin)}"
    )
    if not offered and checkpoint.origin == key.origin:
        raise Contradiction("the checkpoint is not signed by this key", "wrong_key")
    if not offered:  # Another log's key says nothing against this one.
        raise Unproven(other, "other_log")
    if not all(await holds(verify, [_log_signature(checkpoint, key, value) for value in offered])):
        raise Contradiction("the checkpoint's signature is not valid", "bad_signature")
    if checkpoint.origin != key.origin:
        if key.signs_for:
            raise Contradiction(other, "wrong_origin")
        raise Unproven(
            f"{other}. The key did sign it; if you expect that origin, give --origin",
            "wrong_origin",
        )
    if checkpoint.size == 0 and checkpoint.root != EMPTY_ROOT:
        raise Contradiction("the checkpoint gives an empty log the wrong root", "bad_root")


def make_checkpoint(
    size: int, root: bytes, key: VerifierKey, sign: Callable[[bytes], bytes], *extensions: str
) -> Checkpoint:
    """Sign a tree, under the key's name as the origin."""
    text = "".join(f"{line}\n" for line in (key.name, size, b64(root), *extensions))
    line = SignatureLine(key.name, key.id, sign(text.encode()))
    return Checkpoint(key.name, size, root, Note(text, (line,)))


def origin_of(url: str) -> str:
    """A site's origin line is its URL without the scheme or a trailing slash."""
    return url.split("://", 1)[-1].rstrip("/")


def origin_hash(origin: str) -> str:
    """The folder in which a witness or mirror shows its view of a log."""
    return sha256(origin.encode()).hexdigest()
