"""Permalinks, and the values that a link carries after its `#`.

<log>/c/<id[:2]>/<id>.html#key=<vkey>
<log>/c/<id[:2]>/<id>.html#show=<capsules and values>&key=<vkey>
<anywhere>/verify/index.html#log=<url>&id=<capsule id>&key=<vkey>
"""

import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin

from ..problems import Malformed
from ..text import quoted
from ..tlog.note import parse_vkey
from ..tlog.policy import parse_policy
from .emailed import PUNCTUATION

SHORTEST_ID = 6

CUT_SHORT = "the link was cut short or damaged on its way"

_PERMALINK = re.compile(r"(.*/)c/[0-9a-f]{2}/([0-9a-f]{0,64})(\.(?:h(?:t(?:ml?)?)?)?)?")
_VKEY = re.compile(r"[^\s+]+\+[0-9a-fA-F]{8}\+[A-Za-z0-9+/]{44}")
_VERIFIER = re.compile(r"(.*/)(?:verify|explore)(?:/(?:index(?:\.html)?)?)?")


class Address(NamedTuple):
    """What a link asks: which log, which capsule or an audit, and under what trust."""

    log: str | None
    target: str | int | None
    key: str | None = None
    policy: str | None = None
    audit: bool = False
    damaged: bool = False
    """Its end is lost or spoilt. What it asks is still known, but it carries no trust."""
    show: str | None = None
    """Capsules and values, for `enclosure.open_enclosure`. They are never to be sent or stored."""

    @property
    def trust(self) -> str | None:
        """The text of the policy that the link carries, or else of its key."""
        return self.policy or self.key

    @property
    def warnings(self) -> list[str]:
        """What its reader should know about the link itself."""
        return [f"{CUT_SHORT.capitalize()}, so it gives no key."] if self.damaged else []


def page_path(capsule_id: str) -> str:
    """Where a capsule's page is, from the site's top."""
    return f"c/{capsule_id[:2]}/{capsule_id}.html"


def permalink(url: str, capsule_id: str, vkey: str, show: str = "") -> str:
    """The link to give a reader, with the key and what `enclose` gave in its fragment.

    The key is last, so that a link which is cut anywhere cannot pass for one that shows less.
    """
    shown = f"show={show}&" if show else ""
    return f"{url.rstrip('/')}/{page_path(capsule_id)}#{shown}key={quote(vkey, safe='')}"


def parse_target(text: str) -> str | int:
    """A capsule id or its start, or an entry number. `id:` or `entry:` in front says which."""
    text = text.strip().lower()
    if number := re.fullmatch("entry:([0-9]{1,19})|([1-9][0-9]{0,18}|0[0-9]{0,4})", text):
        return int(number[1] or number[2])
    if start := re.fullmatch(f"(?:id:)?([0-9a-f]{{{SHORTEST_ID},64}})", text):
        return start[1]
    raise Malformed(f"{quoted(text)} is neither a capsule id nor an entry number")


def parse_address(url: str) -> Address:
    """A `+` stays a `+`, so a vkey works whether or not it was percent-encoded.

    For a link that a person pasted, call `emailed.find_link` first.
    """
    url = url.strip() if "#" in url else re.sub("%23(?=key|show)", "#", url.strip())
    page, mark, fragment = url.partition("#")
    page = page.partition("?")[0]
    pairs = [part.partition("=") for part in fragment.replace("&amp;", "&").split("&")]
    values = {name: unquote(value) for name, _, value in pairs if value}
    if len(values) != sum(bool(value) for _, _, value in pairs):
        raise Malformed("the link gives one of its values twice")
    key, policy = _whole_key(values.get("key", "")), _whole_policy(values.get("policy", ""))
    last, _, its_value = pairs[-1]
    ends_early = (
        bool(last) and not its_value and ("key".startswith(last) or "policy".startswith(last))
    )
    damaged = ("key" in values and not key) or ("policy" in values and not policy) or ends_early
    if damaged:  # A key alone would pass over the witnesses that a lost policy asked for.
        key = policy = None
    show = values.get("show")
    if show:  # It was wrapped, and the breaks became part of the link.
        show = "".join(show.split())
    if show is None and any(name and "show".startswith(name) for name, _, _ in pairs):
        show = ""  # All of it is lost.
    # The key comes after it, so without one the link's end is lost.
    damaged |= show is not None and not (key or policy)

    # A permalink is about the id in its own path, whatever its fragment says.
    if found := _PERMALINK.fullmatch(page):
        log, capsule_id, ending = found.groups()
        if len(capsule_id) < SHORTEST_ID:
            raise Malformed(f"{CUT_SHORT}, and names no record; ask its sender for all of it")
        is_cut = not mark and (len(capsule_id) < 64 or ending not in (None, ".html"))
        return Address(log, capsule_id, key, policy, damaged=damaged or is_cut, show=show)

    home = _VERIFIER.fullmatch(page)
    log = home[1] if home else None
    if "log" in values:
        try:
            log = urljoin(page, values["log"].strip()).rstrip("/") + "/"
        except ValueError:
            raise Malformed(f"{quoted(values['log'])} is not a web address") from None
    target = parse_target(values["id"].rstrip(PUNCTUATION)) if "id" in values else None
    audit = values.get("audit", "").rstrip(PUNCTUATION) == "1"
    return Address(log, target, key, policy, audit, damaged, show)


def _whole_key(text: str) -> str | None:
    """A log's vkey has a fixed length and a checksum, so what email adds to it can be dropped."""
    with suppress(Malformed):
        if found := _VKEY.match("".join(text.split())):
            return str(parse_vkey(found[0]))
    return None


def _whole_policy(text: str) -> str | None:
    for reading in (text, text.rstrip(PUNCTUATION)):
        with suppress(Malformed):
            parse_policy(reading)
            return reading
    return None
