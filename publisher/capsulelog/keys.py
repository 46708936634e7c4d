"""Log and witness keys. A key file is one line, as Go's `sumdb/note` writes it:

PRIVATE+KEY+<name>+<key id in hex>+<base64 of type and Ed25519 seed>
"""

import os
import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

import platformdirs
from nacl.bindings import crypto_sign, crypto_sign_seed_keypair

from capsuleverify.capsule.keys import parse_producer_keys
from capsuleverify.problems import Malformed
from capsuleverify.text import b64, unb64
from capsuleverify.tlog.note import COSIGNATURE_V1, ED25519, VerifierKey

from .errors import CapsulelogError, about
from .files import StrPath, read_text, write_secret

_PREFIX = "PRIVATE+KEY+"


class Signer:
    """An Ed25519 private key."""

    def __init__(self, seed: bytes | None = None) -> None:
        self.seed = seed or os.urandom(32)
        self.public, self._expanded = crypto_sign_seed_keypair(self.seed)

    def sign(self, message: bytes) -> bytes:
        return crypto_sign(message, self._expanded)[:64]


class NoteKey(Signer):
    def __init__(self, name: str, kind: int = ED25519, seed: bytes | None = None) -> None:
        super().__init__(seed)
        self.vkey = VerifierKey(name, kind, self.public)

    def line(self) -> str:
        material = b64(bytes([self.vkey.kind]) + self.seed)
        return f"{_PREFIX}{self.vkey.name}+{self.vkey.id.hex()}+{material}"


def _parse(text: str, kind: int) -> NoteKey:
    """No message here may quote the text, which is a secret."""
    found = re.fullmatch(r"PRIVATE\+KEY\+([^\s+]+)\+[0-9a-f]{8}\+(\S{44})", text.strip())
    if not found or len(material := unb64(found[2])) != 33:
        raise Malformed(f"not a private key; it should be one line that starts with {_PREFIX}")
    if material[0] != kind:
        raise Malformed(f"not a {'log' if kind == ED25519 else 'witness'} key")
    key = NoteKey(found[1], kind, material[1:])
    if key.line() != text.strip():
        raise Malformed("the key is damaged: its id does not match")
    return key


def _read(place: StrPath, kind: int) -> NoteKey:
    text = read_text(place)
    with about(place):
        return _parse(text, kind)


def locate_log_key(given: StrPath | None, origin: str) -> Path | NoteKey:
    """`--key`, then CAPSULELOG_KEY (the key itself, or a path), then the configuration folder."""
    setting = os.environ.get("CAPSULELOG_KEY", "").strip()
    if given is not None:
        if str(given).startswith(_PREFIX):
            raise CapsulelogError("--key takes a file; to pass the key itself, use CAPSULELOG_KEY")
        return Path(given)
    if setting and "KEY+" not in setting and os.path.isdir(Path(setting).parent):
        return Path(setting)
    if setting:
        with about("CAPSULELOG_KEY"):
            return _parse(setting, ED25519)
    name = f"{re.sub('[^A-Za-z0-9.-]', '_', origin)[:80]}-{sha256(origin.encode()).hexdigest()[:8]}"
    return platformdirs.user_config_path("capsulelog") / "keys" / f"{name}.key"


def load_log_key(given: StrPath | None, origin: str) -> NoteKey:
    place = locate_log_key(given, origin)
    if isinstance(place, NoteKey):
        return place
    if not os.path.exists(place):
        if given is None and os.environ.get("CAPSULELOG_KEY", "").strip():
            # It may be a mangled key, so it is not quoted.
            raise CapsulelogError("CAPSULELOG_KEY is neither a private key nor a file's path")
        raise CapsulelogError(f"there is no key at {place}; pass --key FILE or set CAPSULELOG_KEY")
    return _read(place, ED25519)


def load_witness_key(path: StrPath) -> NoteKey:
    return _read(path, COSIGNATURE_V1)


def load_or_create(path: Path, name: str, kind: int) -> NoteKey:
    with about(path):
        if not path.exists():
            write_secret(path, f"{NoteKey(name, kind).line()}\n".encode())
    return _read(path, kind)


def witness_key(name: str, key: StrPath) -> str:
    """Create a witness's key file unless it exists, and return its vkey."""
    vkey = load_or_create(Path(key), name, COSIGNATURE_V1).vkey
    if vkey.name != name:
        raise CapsulelogError(f"{key} already holds the key of the witness {vkey.name}")
    return str(vkey)


def keep_outside(key: StrPath, published: StrPath) -> None:
    if Path(key).resolve().is_relative_to(Path(published).resolve()):
        raise CapsulelogError(f"the key {key} is inside {published}, which is public; move it out")


def producer_keys(given: Iterable[StrPath]) -> frozenset[bytes]:
    """Each is a key in hex, or a file of hex, PEM or JWK keys."""
    keys: set[bytes] = set()
    for item in map(str, [given] if isinstance(given, str) else given):
        in_hex = re.fullmatch("[0-9a-fA-F]{16,}", item.strip()) and not os.path.exists(item)
        text = item if in_hex else read_text(item)
        with about(f"producer key {item}"):
            keys |= parse_producer_keys(text)
    return frozenset(keys)
