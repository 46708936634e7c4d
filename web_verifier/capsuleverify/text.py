"""Spellings shared by the wire formats, and the taming of text that came from a stranger."""

import base64
import re
from typing import Any, TypeGuard

from .problems import Malformed

_HEX_DIGEST = re.compile(r"[0-9a-f]{64}")
_DECIMAL = re.compile(r"0|[1-9][0-9]{0,19}")


def is_digest(value: object) -> TypeGuard[str]:
    """Whether `value` is a SHA-256 digest in lowercase hex, as capsule ids are."""
    return isinstance(value, str) and _HEX_DIGEST.fullmatch(value) is not None


def decimal(text: str) -> int:
    """Parse an unsigned 64-bit number that has no sign, space or leading zero."""
    if not _DECIMAL.fullmatch(text) or int(text) >= 1 << 64:
        raise Malformed(f"{quoted(text)} is not a plain decimal number")
    return int(text)


def b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def unb64(text: Any) -> bytes:
    """Decode standard base64. Each value has one spelling, so stray bits are refused too."""
    try:
        data = base64.b64decode(text)
    except (ValueError, TypeError):
        raise Malformed("a value is not base64") from None
    if b64(data) != text:
        raise Malformed("a value is not canonical base64")
    return data


def visible(text: str, limit: int = 2000) -> str:
    """Spell out control, bidirectional and other unprintable characters, and cap the length."""
    if len(text) > limit:
        return f"{visible(text[:limit], limit)}… ({len(text) - limit:,} more characters)"
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else f"⟨U+{ord(c):04X}⟩" for c in text)


def quoted(value: object, limit: int = 80) -> str:
    """A stranger's value as it may appear inside one of our sentences."""
    inner = str(value).replace("“", '"').replace("”", '"')
    return f"“{visible(inner, limit)}”"


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"
