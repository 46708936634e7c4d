"""A log key that stays in an SSH agent, or on a hardware token behind one.

An agent signs raw bytes with an `ssh-ed25519` key, so its signatures are plain Ed25519.
"""

import hmac
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import sha256

import paramiko
from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey

from capsuleverify.text import b64, quoted
from capsuleverify.tlog.note import ED25519, VerifierKey

from ..errors import CapsulelogError

# No note, COSE structure or SSH message starts like this, so no other use of the key signs it.
_NEVER_PUBLISHED = b"\xff\0capsulelog journal secret v1\0"


class AgentKey:
    """The agent's key with this fingerprint, as the key of the log `name`.

    It keeps no connection, so it can be pickled, shared by threads, and outlive an agent's restart.
    """

    def __init__(self, fingerprint: str, name: str) -> None:
        self._fingerprint = f"SHA256:{fingerprint.removeprefix('SHA256:').rstrip('=')}"
        self._secret: bytes | None = None
        with _in_agent(self._fingerprint) as key:
            self.public = _ed25519_value(key.blob)
        self.vkey = VerifierKey(name, ED25519, self.public)

    def sign(self, message: bytes) -> bytes:
        """The agent's signature, once it is seen to be valid and the agent to be deterministic."""
        self.journal_secret()
        return self._ask(message)

    def journal_secret(self) -> bytes:
        """Derived from a signature that is made for this alone, and never stored."""
        if self._secret is None:
            message = _NEVER_PUBLISHED + self.vkey.name.encode()
            signature = self._ask(message)
            if not hmac.compare_digest(signature, self._ask(message)):
                raise CapsulelogError(
                    "the SSH agent signs one message in different ways, so an interrupted publish "
                    "could never be finished. Use an agent that signs as RFC 8032 says"
                )
            self._secret = hmac.digest(signature, b"capsulelog journal v1", "sha256")
        return self._secret

    def _ask(self, message: bytes) -> bytes:
        with _in_agent(self._fingerprint) as key:
            signature = _ed25519_value(bytes(key.sign_ssh_data(message)))
        try:
            VerifyKey(self.public).verify(message, signature)
        except CryptoError:  # A log is for ever, and so would a bad signature in it be.
            raise CapsulelogError("the SSH agent gave a signature that is not valid") from None
        return signature


@contextmanager
def _in_agent(fingerprint: str) -> Iterator[paramiko.AgentKey]:
    try:
        with closing(paramiko.Agent()) as agent:
            yield _choose(agent.get_keys(), fingerprint)
    except (paramiko.SSHException, OSError, ValueError) as error:
        raise CapsulelogError(f"the SSH agent failed or refused: {error}") from None


def _choose(held: tuple[paramiko.AgentKey, ...], fingerprint: str) -> paramiko.AgentKey:
    if not held:
        raise CapsulelogError(
            "no SSH agent with a key answers; check SSH_AUTH_SOCK, and that `ssh-add -l` lists it"
        )
    keys = {f"SHA256:{b64(sha256(key.blob).digest()).rstrip('=')}": key for key in held}
    if fingerprint not in keys:
        usable = ", ".join(name for name, key in keys.items() if key.name == "ssh-ed25519")
        raise CapsulelogError(
            f"the SSH agent has no key with that fingerprint; its Ed25519 keys: {usable or 'none'}"
        )
    if (key := keys[fingerprint]).name != "ssh-ed25519":
        raise CapsulelogError(
            f"that key is {quoted(key.name)}, and a log needs a plain ssh-ed25519 key"
        )
    return key


def _ed25519_value(blob: bytes) -> bytes:
    """A key or a signature, out of its SSH encoding (RFC 8709): the type's name, then the value."""
    fields = paramiko.Message(blob)
    fields.get_binary()
    return fields.get_binary()
