"""A log key that stays in an SSH agent, or on a hardware token behind one.

An agent signs raw bytes with an `ssh-ed25519` key, so its signatures are plain Ed25519.
The two requests are made here, because paramiko's client waits for ever, and parses every key that
the agent holds, so that one odd comment would make all of them unusable.
"""

import hmac
import os
import socket
import sys
from contextlib import closing
from hashlib import sha256
from typing import cast

import paramiko
from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey

from capsuleverify.text import b64, quoted
from capsuleverify.tlog.note import ED25519, VerifierKey

from ..errors import CapsulelogError

# No note, COSE structure or SSH message starts like this, so no other use of the key signs it.
_NEVER_PUBLISHED = b"\xff\0capsulelog journal secret v1\0"
_LIST_KEYS, _SIGN = 11, 13  # Success is the request's number plus one.
_MAX_REPLY_BYTES = 256 * 1024  # As in OpenSSH.
_NO_AGENT = "no SSH agent with a key answers; check SSH_AUTH_SOCK, and that `ssh-add -l` lists it"

PATIENCE = 60.0
"""Seconds to wait for an answer, which may need a person to confirm it."""


class AgentKey:
    """The agent's key with this fingerprint, as the key of the log `name`.

    It keeps no connection, so it can be pickled, shared by threads, and outlive an agent's restart.
    """

    def __init__(self, fingerprint: str, name: str) -> None:
        self._fingerprint = f"SHA256:{fingerprint.removeprefix('SHA256:').rstrip('=')}"
        self._secret: bytes | None = None
        self.public = _ed25519_value(_find(self._fingerprint))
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
        signature = _ed25519_value(_signature(_find(self._fingerprint), message))
        try:
            VerifyKey(self.public).verify(message, signature)
        except (CryptoError, ValueError):  # A bad signature in a log would be for ever.
            raise CapsulelogError("the SSH agent gave a signature that is not valid") from None
        return signature


def _find(fingerprint: str) -> bytes:
    """The agent's public key with this fingerprint, in its SSH encoding."""
    listing, held = _request(_LIST_KEYS), {}
    for _ in range(listing.get_int()):
        if not (key := listing.get_binary()):
            break
        listing.get_binary()  # Its comment.
        held[f"SHA256:{b64(sha256(key).digest()).rstrip('=')}"] = key
    if not held:
        raise CapsulelogError(_NO_AGENT)
    if fingerprint not in held:
        usable = ", ".join(name for name, key in held.items() if _type_of(key) == "ssh-ed25519")
        raise CapsulelogError(
            f"the SSH agent has no key with that fingerprint; its Ed25519 keys: {usable or 'none'}"
        )
    if (kind := _type_of(held[fingerprint])) != "ssh-ed25519":
        raise CapsulelogError(
            f"that key is {quoted(kind)}, and a log needs a plain ssh-ed25519 key"
        )
    return held[fingerprint]


def _signature(key: bytes, message: bytes) -> bytes:
    fields = paramiko.Message()
    fields.add_string(key)
    fields.add_string(message)
    fields.add_int(0)  # No flags.
    return _request(_SIGN, fields.asbytes()).get_binary()


def _request(kind: int, fields: bytes = b"") -> paramiko.Message:
    """The fields of the agent's answer. Each message starts with its length and its kind."""
    try:
        with closing(_connect()) as agent:
            agent.send((len(fields) + 1).to_bytes(4) + bytes([kind]) + fields)
            reply = _receive(agent, min(int.from_bytes(_receive(agent, 4)), _MAX_REPLY_BYTES))
    except TimeoutError:
        raise CapsulelogError(
            f"the SSH agent gave no answer in {PATIENCE:g} seconds; see whether it waits for a "
            "confirmation, and whether `ssh-add -l` answers"
        ) from None
    except (paramiko.SSHException, OSError) as error:
        raise CapsulelogError(f"the SSH agent failed: {error}") from None
    if reply[:1] != bytes([kind + 1]):
        raise CapsulelogError("the SSH agent refused")
    return paramiko.Message(reply[1:])


def _connect() -> socket.socket:
    """On Windows it is a pipe or Pageant, which has a socket's methods and no time limit."""
    if sys.platform == "win32":
        agent = cast(socket.socket | None, paramiko.agent.get_agent_connection())
        if agent is None:
            raise CapsulelogError(_NO_AGENT)
    else:
        agent = socket.socket(socket.AF_UNIX)
        agent.settimeout(PATIENCE)
        if agent.connect_ex(os.environ.get("SSH_AUTH_SOCK") or os.devnull):
            agent.close()
            raise CapsulelogError(_NO_AGENT)
    return agent


def _receive(agent: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := agent.recv(size - len(data))):
            raise ConnectionError("it hung up")
        data += more
    return data


def _type_of(key: bytes) -> str:
    return paramiko.Message(key).get_binary().decode(errors="replace")


def _ed25519_value(blob: bytes) -> bytes:
    """A key or a signature, out of its SSH encoding (RFC 8709): the type's name, then the value."""
    fields = paramiko.Message(blob)
    fields.get_binary()
    return fields.get_binary()
