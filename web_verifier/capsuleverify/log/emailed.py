"""Finding a link in text that has been through email.

Mail programs put punctuation and brackets around a link, wrap it over lines, quote those lines
with `>`, and replace it with a redirect through a filter. A redirect is read, and never fetched.
"""

import binascii
import re
from contextlib import suppress
from itertools import islice
from urllib.parse import unquote

_START = r"(?i:https?|file)://"
_UNSEEN = "[\xad\u200b-\u200f\u2060\ufeff]"
_QUOTING = r"(?m)^[ \t]*(?:>[ \t]*)+(?=\S)"
_END = r'[<>"“”`]|\]\('
PUNCTUATION = ".,;:!?)]}>'\"’”»*…"
"""What a sentence may put straight after a link."""

_OUR_PAGE = r"/c/[0-9a-f]{2}/[0-9a-f]{64}|/(?:verify|explore)/(?:index\.html)?$"
_VKEY = r"[^\s+]+\+[0-9a-f]{8}\+\S{44}"
_MID_ID = r"/c/[0-9a-f]{2}/[0-9a-f]{0,63}\Z"
_BEFORE_KEY = r"(?:\A|[#&]show=)[\w-]*(?:&(?:k|ke|key)?)?\Z"
"""A link cannot end in what it shows, which may be all of a tail, since its key comes after."""
_MAX_REDIRECTS = 5
_TAIL_WORDS = 64
_BASE64URL = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"


def find_link(text: str) -> tuple[str, str]:
    """The first link as it was sent, or nothing, and the text that is not part of it."""
    text = re.sub(_UNSEEN, "", text)
    if (start := re.search(_START, text)) is None:
        return "", text
    before, rest = text[: start.start()], re.sub(_QUOTING, "", text[start.start() :])
    end = re.search(_END, rest)
    bracketed = before.endswith("<") and end is not None and end[0] == ">"
    words: list[str] = []
    stop, in_fragment = 0, False
    for found in re.finditer(r"(\s*)(\S+)(?=([ \t]*\S)?)", rest[: end.start()] if end else rest):
        gap, word, more = found.groups()
        if words and not bracketed:
            tail = "".join(words[-_TAIL_WORDS:])
            if not _goes_on(tail, gap, word, in_fragment=in_fragment, alone=not more):
                break
        words.append(word)
        stop, in_fragment = found.end(), in_fragment or "#" in word
    link = _trimmed("".join(words).replace("&amp;", "&"))
    for _ in range(_MAX_REDIRECTS):
        link = _trimmed(_redirected_to(link) or link)
    scheme, _, address = link.partition(":")
    return f"{scheme.lower()}:{address}", f"{before}\n{rest[stop:]}"


def _goes_on(tail: str, gap: str, word: str, *, in_fragment: bool, alone: bool) -> bool:
    """Whether a word is more of the link that ends in `tail`. It may be `alone` on its line."""
    if gap.count("\n") > 1 or re.match(_START, word):
        return False
    if re.fullmatch(_VKEY, word):
        return tail.endswith("key=")
    key = re.search(r"[#&]key=([^&]*)\Z", tail)
    if key and not re.match(_VKEY, unquote(key[1])):
        return True
    if in_fragment and re.search(_BEFORE_KEY, tail):
        return True
    if re.search(_MID_ID, tail) and re.match("[0-9a-f]+(?![a-z])", word):
        return True
    is_of_a_link = re.search(r"[/#%&=]|\.html", word) or f"{tail}{word}".endswith(".html")
    return "\n" in gap and bool(is_of_a_link or (in_fragment and alone))


def _trimmed(link: str) -> str:
    bare = link.rstrip(PUNCTUATION)
    return f"{bare}]" if re.fullmatch(rf"{_START}\[[0-9a-fA-F:]+", bare) else bare


def _redirected_to(link: str) -> str | None:
    """The link that a filter's link holds, in its query or at the end of its path."""
    if found := re.fullmatch(r"https://[^/]+/v3/__(.+?)__;([\w-]*)(?:!.*)?", link):
        return _from_proofpoint(found[1], found[2])
    page, mark, fragment = link.partition("#")
    path, _, query = page.partition("?")
    if re.search(_OUR_PAGE, path):
        return None
    values = [part.partition("=")[2] for part in query.split("&")]
    for value in (*values, *path.split("/")[3:]):
        if re.match("https?-3A__", value):  # Proofpoint's second form
            value = value.replace("-", "%").replace("_", "/")
        if re.match("(?i)https?://", inner := unquote(value)):
            return inner if "#" in inner else inner + mark + fragment
    return None


def _from_proofpoint(link: str, removed: str) -> str:
    """Its third form has `*` for a character, or `**` and a count for a run, and lists them."""
    characters = iter("")
    with suppress(ValueError):
        standard = removed.replace("-", "+").replace("_", "/")
        characters = iter(binascii.a2b_base64(standard + "==").decode())

    def restore(found: re.Match[str]) -> str:
        return "".join(islice(characters, _BASE64URL.index(found[1]) + 2 if found[1] else 1))

    return re.sub(r"\*(?:\*([A-Za-z0-9_-]))?", restore, link)
