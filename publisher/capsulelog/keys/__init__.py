"""Log and witness keys. A key file is one line, as Go's `sumdb/note` writes it:

PRIVATE+KEY+<name>+<key id in hex>+<base64 of type and Ed25519 seed>
"""

import hmac
import os
import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import platformdirs
from nacl.bindings import crypto_sign, crypto_sign_seed_keypair

from capsuleverify.problems import Malformed
from capsuleverify.scitt.keys import parse_producer_keys
from capsuleverify.text import b64, unb64
from capsuleverify.tlog.note import COSIGNATURE_V1, ED25519, VerifierKey

from ..errors import CapsulelogError, about
from ..system.files import StrPath, one_or_more, read_bytes, read_text, write_secret
from .exposure import keep_outside as keep_outside
from .exposure import shelter

if TYPE_CHECKING:
    from capsuleverify.scitt.keys import ServiceKey


@runtime_checkable
class SigningKey(Protocol):
    """All that is asked of a private key, wherever it is kept. It is pickled to reach workers."""

    vkey: VerifierKey
    public: bytes

    def sign(self, message: bytes) -> bytes:
        """A valid Ed25519 signature, the same every time: a job done twice gives the same bytes."""

    def journal_secret(self) -> bytes:
        """32 bytes that never change, and that nothing published reveals. They key a MAC."""


KeySource = StrPath | SigningKey
"""A key's file, the text `ssh-agent:FINGERPRINT`, or the key itself."""

_PREFIX = "PRIVATE+KEY+"
_AGENT = "ssh-agent:"


class Signer:
    """An Ed25519 private key."""

    def __init__(self, seed: bytes | None = None) -> None:
        self.seed = seed or os.urandom(32)
        self.public, self._expanded = crypto_sign_seed_keypair(self.seed)

    def sign(self, message: bytes) -> bytes:
        """The 64-byte signature, which is the same each time."""
        return crypto_sign(message, self._expanded)[:64]


class NoteKey(Signer):
    """A `SigningKey` whose seed is at hand."""

    def __init__(self, name: str, kind: int = ED25519, seed: bytes | None = None) -> None:
        super().__init__(seed)
        self.vkey = VerifierKey(name, kind, self.public)

    def journal_secret(self) -> bytes:
        """Derived from the seed, as it was for every journal that an earlier release left."""
        return hmac.digest(self.seed, b"capsulelog journal v1", "sha256")

    def line(self) -> str:
        """The text of the key's file."""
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


def _file(given: StrPath, kinds: str) -> Path:
    """Text such as `awskms:…` is not a file's name. One letter before a colon is a drive."""
    if isinstance(given, str) and (scheme := re.match("[A-Za-z][A-Za-z0-9.-]+:", given)):
        raise CapsulelogError(
            f"a key in {scheme[0]} is not supported; give {kinds}. If it is a file, start with ./"
        )
    return Path(given)


def locate_key(given: KeySource, origin: str) -> Path | SigningKey:
    """The key of the log `origin` that the user named, or the file that should hold it."""
    if isinstance(given, SigningKey):
        return given
    if str(given).startswith(_PREFIX):
        raise CapsulelogError("--key takes a file; to pass the key itself, use CAPSULELOG_KEY")
    if isinstance(given, str) and given.startswith(_AGENT):
        try:
            from .ssh_agent import AgentKey
        except ImportError:
            raise CapsulelogError(
                "a key in an SSH agent needs the extra `ssh`: install capsulelog[ssh]"
            ) from None
        return AgentKey(given.removeprefix(_AGENT), origin)
    return _file(given, f"a file or {_AGENT}FINGERPRINT")


def locate_log_key(given: KeySource | None, origin: str) -> Path | SigningKey:
    """`--key`, then CAPSULELOG_KEY (the same, or the key itself), then the configuration folder."""
    if given is not None:
        return locate_key(given, origin)
    setting = os.environ.get("CAPSULELOG_KEY", "").strip()
    if not setting:
        readable = re.sub("[^A-Za-z0-9.-]", "_", origin)[:80]
        name = f"{readable}-{sha256(origin.encode()).hexdigest()[:8]}.key"
        return platformdirs.user_config_path("capsulelog") / "keys" / name
    if setting.startswith(_AGENT) or "KEY+" not in setting:
        place = locate_key(setting, origin)
        if not isinstance(place, Path) or os.path.isdir(place.parent):
            return place
    with about("CAPSULELOG_KEY"):
        return _parse(setting, ED25519)


def load_log_key(given: KeySource | None, origin: str) -> SigningKey:
    """The key that `locate_log_key` finds, which must exist."""
    place = locate_log_key(given, origin)
    if not isinstance(place, Path):
        return place
    if not os.path.exists(place):
        if given is None and os.environ.get("CAPSULELOG_KEY", "").strip():
            # It may be a mangled key, so it is not quoted.
            raise CapsulelogError("CAPSULELOG_KEY is neither a private key nor a file's path")
        raise CapsulelogError(f"there is no key at {place}; pass --key FILE or set CAPSULELOG_KEY")
    return _read(place, ED25519)


def load_witness_key(path: StrPath) -> NoteKey:
    """A witness's key is always a file, since the file holds the witness's name too."""
    return _read(_file(path, "a file"), COSIGNATURE_V1)


def load_or_create(place: Path | SigningKey, name: str, kind: int) -> SigningKey:
    """The key at a place that was located. A file that is absent gets a new key."""
    if not isinstance(place, Path):
        return place
    with about(place):
        shelter(place)
        if not place.exists():
            write_secret(place, f"{NoteKey(name, kind).line()}\n".encode())
    return _read(place, kind)


def witness_key(name: str, key: StrPath) -> str:
    """Create a witness's key file unless it exists, and return its vkey."""
    vkey = load_or_create(_file(key, "a file"), name, COSIGNATURE_V1).vkey
    if vkey.name != name:
        raise CapsulelogError(f"{key} already holds the key of the witness {vkey.name}")
    return str(vkey)


def producer_keys(given: Iterable[StrPath | bytes]) -> frozenset[bytes]:
    """Each is a key, as 32 bytes or in hex, or a file of hex, PEM or JWK keys."""
    keys: set[bytes] = set()
    for one in [given] if isinstance(given, str | bytes | os.PathLike) else given:
        item = one.hex() if isinstance(one, bytes) else str(one)
        in_hex = re.fullmatch("[0-9a-fA-F]{16,}", item.strip()) and not os.path.exists(item)
        text = item if in_hex else read_text(item)
        with about(f"producer key {item}"):
            keys |= parse_producer_keys(text)
    return frozenset(keys)


def read_service_keys(given: StrPath | Iterable[StrPath]) -> tuple["ServiceKey", ...]:
    """Every key in these files."""
    keys: list[ServiceKey] = []
    for path in one_or_more(given):
        from capsuleverify.scitt.service_keys import parse_service_keys

        data = read_bytes(path)
        with about(path):
            keys += parse_service_keys(data)
    return tuple(dict.fromkeys(keys))
