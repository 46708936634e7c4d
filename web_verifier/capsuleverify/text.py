"""Spellings shared by the wire formats, and how to show untrusted text safely."""

import binascii
import re
from typing import Any, TypeGuard

from .problems import Malformed

_HEX_DIGEST = re.compile(r"[0-9a-f]{64}")
_DECIMAL = re.compile(r"0|[1-9][0-9]{0,19}")

_FSI, _PDI = "\u2068", "\u2069"

# These are compiled only when they are needed. Most text is plain, and a page waits for imports.
_RIGHT_TO_LEFT = (
    "[\u05d0-\u061b\u061d-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
    "\U00010800-\U00010fff\U0001e800-\U0001efff]"
)
_JOINING = "\u0620-\u0dff\u0f00-\u109f\u1780-\u18af\ufb50-\ufdff\ufe70-\ufefc"
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"
_EMOJI = "\u2190-\u2bff\U0001f000-\U0001faff"
# Not printable by Python's rule, and yet ordinary writing. Each is let through only in its place.
_ORDINARY = (
    "[\xa0\u1680\u2000-\u2009\u202f\u205f\u3000]"  # spaces that have a width
    "|[\u0600-\u0605\u06dd]"  # Arabic's number signs, which have a shape
    f"|(?<=[{_JOINING}])[\u200c\u200d]"  # joiners, in Arabic and Indic scripts
    f"|(?<=[{_UNSPACED}])\u200b"  # the end of a word, in Thai and its neighbours
    f"|(?<=[{_EMOJI}\ufe0f])\u200d(?=[{_EMOJI}])"
    "|(?<=[\u1820-\u18af])\u180e"  # Mongolian's vowel separator
)
_DIRECTION_MARK = "[\u061c\u200e\u200f]"
# Printable by Python's rule, and yet they show nothing: fillers, and selectors that vary nothing.
_SELECTOR = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_BLANK = f'[\u034f\u115f\u1160\u3164\uffa0]|(?<=[ -"$-)+-/:-~{_SELECTOR}])[{_SELECTOR}]'


def is_digest(value: object) -> TypeGuard[str]:
    """Whether `value` is a SHA-256 digest in lowercase hex, as capsule ids are."""
    return isinstance(value, str) and _HEX_DIGEST.fullmatch(value) is not None


def decimal(text: str) -> int:
    """Parse an unsigned 64-bit number that has no sign, space or leading zero."""
    if not _DECIMAL.fullmatch(text) or int(text) >= 1 << 64:
        raise Malformed(f"{quoted(text)} is not a plain decimal number")
    return int(text)


def b64(data: bytes) -> str:
    """Standard base64, with padding."""
    return binascii.b2a_base64(data, newline=False).decode()


def unb64(text: Any) -> bytes:
    """Decode standard base64. Each value has one spelling, so stray bits are refused too."""
    try:
        data = binascii.a2b_base64(text)
    except (ValueError, TypeError):
        raise Malformed("a value is not base64") from None
    if b64(data) != text:
        raise Malformed("a value is not canonical base64")
    return data


def visible(text: str, limit: int = 2000) -> str:
    """Spell out what could hide, reorder or break up text, and cap the length.

    Its result, and a sentence with `quoted` values, come through a second time unchanged.
    """
    if len(text) > limit:
        return f"{visible(text[:limit], limit)}… ({len(text) - limit:,} more characters)"
    if text.isprintable() and (text.isascii() or not re.search(_BLANK, text)):
        return text
    ordinary = {found.start() for found in re.finditer(_ORDINARY, text)}
    if re.search(_RIGHT_TO_LEFT, text):
        ordinary |= {found.start() for found in re.finditer(_DIRECTION_MARK, text)}
        ordinary |= _isolates(text)
    blank = {found.start() for found in re.finditer(_BLANK, text)}
    return "".join(
        c if at in ordinary or (c.isprintable() and at not in blank) else f"⟨U+{ord(c):04X}⟩"
        for at, c in enumerate(text)
    )


def _isolates(text: str) -> set[int]:
    """Where right-to-left text is fenced in. A fence with one end would reach past the value."""
    paired: set[int] = set()
    opened: list[int] = []
    for found in re.finditer(f"[{_FSI}{_PDI}]", text):
        if found[0] == _FSI:
            opened.append(found.start())
        elif opened and re.search(_RIGHT_TO_LEFT, text[(start := opened.pop()) : found.start()]):
            paired |= {start, found.start()}
    return paired


def isolated(value: str, limit: int = 2000) -> str:
    """`visible`, and fenced in if it runs right to left, so that it moves no word around it."""
    shown = visible(value, limit)
    if shown.isascii() or not re.search(_RIGHT_TO_LEFT, shown):
        return shown
    return f"{_FSI}{shown}{_PDI}"


def quoted(value: object, limit: int = 80) -> str:
    """A stranger's value as it may appear inside one of our sentences."""
    inner = str(value).replace("“", '"').replace("”", '"')
    return f"“{isolated(inner, limit)}”"


def counted(number: int, singular: str, plural: str = "") -> str:
    """A number with its noun, such as "1 entry" or "1,024 entries"."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"
