"""What each thing is that a reader put in the page's one box. Nothing is checked here.

Evidence is only told apart from links, keys and kept reports. `inputs` says what kind it is.
"""

import html
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import quote, unquote

from ..inputs.layouts import BUNDLE_LINK
from ..inputs.pieces import COSE_START, worth_reading
from ..kernel.trust import parse_trust
from ..log.emailed import PUNCTUATION, find_link
from ..log.permalink import parse_address, parse_target
from ..problems import Malformed
from ..scitt.service_keys import parse_service_keys
from ..text import quoted
from ..tlog.checkpoint import parse_checkpoint
from .meaning import Want

MAX_TEXT = 4 * 1024 * 1024
"""The most characters among which a link or a key is looked for."""

Role = Literal["evidence", "addition", "kept", "read"]
"""An `addition` goes with the files that are held. A file that is `read` was a link or a key."""

_VKEY = r"[^\s+=\"'<(“]+\+[0-9a-fA-F]{8}\+[A-Za-z0-9+/]*"
_REPORT = re.compile(r"<!doctype html>.{0,4000}<section id=\"verdict\"", re.DOTALL | re.IGNORECASE)
_REPORTS_LOG = re.compile(r"<tr><td>Log</td><td>(https?://[^<\s]+)</td>")
_PAGE_OF_A_LOG = r"/(?:(?:list|open)/(?:[\w/]+\.html)?|index\.html|checkpoint|log\.json)?\Z"
_PRIVATE = "that is a private key. Keep it secret: checking needs only the public one"


@dataclass
class Sorted:
    """The pieces of what was given. Whatever was not among them is empty."""

    log: str = ""
    record: str = ""
    """As `id=` has it in a link."""
    audit: bool = False
    linked: list[str] | None = None
    """The parts of a link's fragment that carry trust. None if no link was given."""
    show: str | None = None
    """The link's capsules and values. They are apart, since they must not go into an address."""
    bundle: str = ""
    """A link that holds its own evidence."""
    key: str = ""
    leaf: str = ""
    as_file: Role | None = None
    """The text is the content of a file, which has this role."""
    roles: list[Role] = field(default_factory=list)
    """One for each file."""


def sort_given(text: str, files: Sequence[tuple[str, bytes]], wanted: Want | None) -> Sorted:
    """`wanted` is what the page has just asked for. A file's start is enough.

    Raises `Malformed` for text that is nothing that we know.
    """
    found = Sorted()
    if text.strip():
        _sort_text(text, wanted, found)
    found.roles = [_sort_file(*file, wanted, found, alone=len(files) == 1) for file in files]
    return found


def text_of(data: bytes) -> str:
    """A small file's text, however an editor or a shell saved it."""
    wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return re.sub("\r\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig", "replace")).strip()


def _sort_text(text: str, wanted: Want | None, found: Sorted) -> None:
    text = text_of(text.encode(errors="replace"))
    is_hex = re.fullmatch("(?:[0-9a-fA-F]{2}){16,}", text)
    if len(text) > MAX_TEXT:
        found.as_file = "evidence"
    elif is_hex and wanted == "statement":
        found.leaf = text
    elif is_hex and len(text) == 64 and wanted in ("bundle_key", "service_key"):
        found.key = text
    elif key := _whole_key(text) or _whole_key(re.sub("^#?policy=", "", unquote(text))):
        found.key = key
    elif _is_checkpoint(text.encode(errors="replace")):
        found.as_file = "kept"
    elif re.match(r'```|\{|\[\s*[{"]|c2sp\.org/|[dD]284[0-9a-fA-F]{64}', text):
        found.as_file = "evidence"
    else:
        _sort_words(text, found)


def _sort_words(text: str, found: Sorted) -> None:
    """A link, a key and an id, in any order. Other words may stand around a link or a key."""
    link, rest = find_link(text)
    if link:
        _sort_link(link, found)
        other = find_link(rest)[0]
        if found.record and other and parse_address(other).target not in (None, _target(link)):
            raise Malformed("there are links to several records here; paste one at a time")
    spelt = unquote(rest).replace("&amp;", "&")
    if len(set(re.findall(r"\+[0-9a-f]{8}\+", spelt))) > 1:  # No witness may be passed over.
        raise Malformed("there are several keys here; paste one, or a policy with its own lines")
    for reading in (spelt, "".join(spelt.split())):  # A key may be wrapped too.
        for key in re.findall(f"(?<![^\\s=\"'<(“]){_VKEY}", reading):
            found.key = found.key or _whole_key(key)
    words = [word.strip(PUNCTUATION + "(<“") for word in spelt.split()]
    words = [word for word in words if not ("+" in word or (word[3:] and word in found.key))]
    if not (link or found.key) and re.search(r"\+[0-9a-f]{8}\+", spelt):
        raise Malformed("that key is cut short or mistyped; copy all of it again")
    for word in words if len(words) <= 3 else ():
        if not found.log and re.fullmatch(r"[\w-]+(\.[\w-]+)*\.[a-z]{2,}(/\S*)?", word):
            _sort_link(f"https://{word}", found)
        elif not (found.record or found.bundle):
            with suppress(Malformed):
                found.record = _spelt(parse_target(word.replace(",", "")))
    if not (found.log or found.record or found.bundle or found.key):
        raise Malformed(
            f"{quoted(text, 40)} is not a link, a record's number or a key. To find an order or "
            "an action by its name, use Explore"
        )


def _target(link: str) -> str | int | None:
    return parse_address(link).target


def _spelt(target: str | int) -> str:
    return f"id:{target}" if isinstance(target, str) and target.isdigit() else str(target)


def _sort_link(link: str, found: Sorted) -> None:
    if BUNDLE_LINK.match(link.encode(errors="replace")):
        found.bundle = link
        return
    address, page = parse_address(link), link.partition("#")[0]
    if not address.log and ("?" in page or page.startswith("file:")):
        raise Malformed(
            "that link does not name a log or a record. If a mail filter has hidden the real "
            "one, open the link, and copy the address that it leads to"
        )
    found.log = address.log or re.sub(_PAGE_OF_A_LOG, "", page) + "/"
    found.record = "" if address.target is None else _spelt(address.target)
    found.audit = address.audit
    carried = {"key": address.key, "policy": address.policy}
    parts = [f"{name}={quote(value, safe='')}" for name, value in carried.items() if value]
    found.linked = ["key="] if address.damaged else parts
    found.show = "" if address.damaged and address.show else address.show


def _whole_key(text: str) -> str:
    """The text, if all of it is a vkey, a policy, or a public key in PEM or JWK form."""
    if re.match(r"PRIVATE\+KEY\+|-----BEGIN [A-Z ]*PRIVATE", text):
        raise Malformed(_PRIVATE)
    if re.search(r"(?m)^(?:log|witness) +\S+\+[0-9a-f]{8}\+", text) and "\n" in text:
        parse_trust(text)  # It is meant as a policy, so its mistakes are told.
        return text
    with suppress(Malformed):
        if text.startswith(("-----BEGIN", "{")):
            parse_service_keys(text.encode(errors="replace"))
        else:
            parse_trust(text)
        return text
    return ""


def _is_checkpoint(data: bytes) -> bool:
    with suppress(Malformed):
        return bool(parse_checkpoint(data.strip() + b"\n"))
    return False


def _sort_file(name: str, data: bytes, wanted: Want | None, found: Sorted, *, alone: bool) -> Role:
    if "/" in name:  # A key that came in a folder of evidence is only that evidence's word.
        return "evidence"
    text = text_of(data)
    if _REPORT.match(text) or _is_checkpoint(text.encode()):
        if address := _REPORTS_LOG.search(text):
            found.log = found.log or html.unescape(address[1]).partition("#")[0].rstrip("/") + "/"
        return "kept"
    if key := _key_in_file(text, alone=alone):
        found.key = key
        return "read"
    if not alone:
        return "evidence"
    is_cose = data.startswith((COSE_START, COSE_START[1:]))
    if wanted == "statement" and (is_cose or not worth_reading(name, data)):
        return "addition"
    if wanted == "receipt" and is_cose:
        return "addition"
    with suppress(Malformed):
        if wanted in ("statement", "service_key") and parse_service_keys(data):
            return "addition"
    is_note = name.lower().endswith((".txt", ".url")) and not worth_reading(name, data)
    if is_note and (link := find_link(text)[0]):
        _sort_link(link, found)
        return "read"
    return "evidence"


def _key_in_file(text: str, *, alone: bool) -> str:
    """Beside other files, a key with no name may be anybody's, such as a producer's."""
    if alone:
        return text if re.fullmatch("[0-9a-fA-F]{64}", text) else _whole_key(text)
    return "" if text.startswith(("-----BEGIN", "{", "PRIVATE")) else _whole_key(text)
