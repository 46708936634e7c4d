"""Signed notes and their verifier keys (c2sp.org/signed-note).

    <text, ending in a newline>
    <blank line>
    — <key name> <base64 of key id and signature>

A verifier key (vkey) is `<name>+<key id in hex>+<base64 of type and public key>`.
"""

import re
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

from ..problems import Malformed
from ..text import b64, quoted, unb64

ED25519, COSIGNATURE_V1, ML_DSA_44 = 0x01, 0x04, 0x06
_KEY_SIZES = {ED25519: 32, COSIGNATURE_V1: 32, ML_DSA_44: 1312}

MAX_NOTE_BYTES = 256 * 1024
MAX_SIGNATURES = 100

_NAME = r"[^\s+\x00-\x1f\ud800-\udfff]+"
_SIGNATURE_LINE = re.compile(rf"— ({_NAME}) (\S+)")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f]")


@dataclass(frozen=True)
class VerifierKey:
    """A public key with its name. Its text is the vkey."""

    name: str
    kind: int
    public: bytes
    signs_for: str = ""
    """The log's origin, where the reader says that it is not the key's name."""

    def __post_init__(self) -> None:
        if not re.fullmatch(_NAME, self.name):
            raise Malformed(
                f"{quoted(self.name)} cannot name a key: it is empty or has a space or +"
            )
        if _KEY_SIZES.get(self.kind) != len(self.public):
            raise Malformed("the key is neither an Ed25519 nor an ML-DSA-44 key")

    @property
    def origin(self) -> str:
        """The first line of the checkpoints that this key may sign."""
        return self.signs_for or self.name

    @property
    def id(self) -> bytes:
        """The four bytes by which a signature line names this key. They prove nothing."""
        return sha256(f"{self.name}\n".encode() + bytes([self.kind]) + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64(bytes([self.kind]) + self.public)}"


def parse_vkey(text: str) -> VerifierKey:
    """Raises `Malformed` for anything but a whole public key whose id matches."""
    if text.startswith("PRIVATE+KEY+"):
        raise Malformed("that is a private key; keep it secret and give the public vkey")
    parts = text.split("+", 2)
    if len(parts) != 3 or not parts[2]:
        raise Malformed("a vkey has the form name+id+base64")
    material = unb64(parts[2])
    key = VerifierKey(parts[0], material[0], material[1:])
    if key.id.hex() != parts[1].lower():
        raise Malformed("the vkey's id does not match its name and key; copy it again")
    return key


class SignatureLine(NamedTuple):
    """One line under a note's text, not yet verified."""

    name: str
    key_id: bytes
    value: bytes

    def __str__(self) -> str:
        return f"— {self.name} {b64(self.key_id + self.value)}\n"


def parse_signature_line(line: str) -> SignatureLine:
    """A line without its line end."""
    found = _SIGNATURE_LINE.fullmatch(line)
    if not found or len(value := unb64(found[2])) <= 4:
        raise Malformed("a signature line is malformed")
    return SignatureLine(found[1], value[:4], value[4:])


class Note(NamedTuple):
    """A text and its signature lines, none of them verified yet."""

    text: str
    lines: tuple[SignatureLine, ...]

    def signatures_by(self, key: VerifierKey) -> list[bytes]:
        """What the note offers as signatures by `key`. None of them is verified yet."""
        wanted = key.name, key.id
        return [line.value for line in self.lines if (line.name, line.key_id) == wanted]

    def __str__(self) -> str:
        return f"{self.text}\n{''.join(map(str, self.lines))}"


def parse_note(data: bytes) -> Note:
    """Raises `Malformed` unless it is a note within the limits of size and signatures."""
    if len(data) > MAX_NOTE_BYTES:
        raise Malformed("it is too long for a signed note")
    try:
        whole = data.decode()
    except UnicodeDecodeError:
        raise Malformed("it is not UTF-8 text") from None
    if _CONTROL.search(whole):
        raise Malformed("it has control characters; were its line ends converted?")
    text, blank, signatures = whole.rpartition("\n\n")
    *lines, rest = signatures.split("\n")
    if not blank or rest or not 0 < len(lines) <= MAX_SIGNATURES:
        raise Malformed("it is not text followed by signature lines")
    return Note(text + "\n", tuple(map(parse_signature_line, lines)))
