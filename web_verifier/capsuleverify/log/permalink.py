"""Permalinks, and the values that a link carries after its `#`.

<log>/c/<id[:2]>/<id>.html#key=<vkey>
<anywhere>/verify/index.html#log=<url>&id=<capsule id>&key=<vkey>
"""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin

from ..problems import Malformed
from ..text import quoted

SHORTEST_ID = 6

_PERMALINK = re.compile(r"(.*/)c/[0-9a-f]{2}/([0-9a-f]{64})(?:\.html)?")
_VERIFIER = re.compile(r"(.*/)(?:verify|explore)(?:/(?:index(?:\.html)?)?)?")


class Address(NamedTuple):
    """What a link asks: which log, which capsule or an audit, and under what trust."""

    log: str | None
    target: str | int | None
    key: str | None = None
    policy: str | None = None
    audit: bool = False

    @property
    def trust(self) -> str | None:
        """The text of the policy that the link carries, or else of its key."""
        return self.policy or self.key


def page_path(capsule_id: str) -> str:
    """Where a capsule's page is, from the site's top."""
    return f"c/{capsule_id[:2]}/{capsule_id}.html"


def permalink(url: str, capsule_id: str, vkey: str) -> str:
    """The link to give a reader, with the key in its fragment."""
    return f"{url.rstrip('/')}/{page_path(capsule_id)}#key={quote(vkey, safe='')}"


def parse_target(text: str) -> str | int:
    """A capsule id or its start, or an entry number. `id:` or `entry:` in front says which."""
    text = text.strip().lower()
    if number := re.fullmatch("entry:([0-9]{1,19})|([1-9][0-9]{0,18}|0[0-9]{0,4})", text):
        return int(number[1] or number[2])
    if start := re.fullmatch(f"(?:id:)?([0-9a-f]{{{SHORTEST_ID},64}})", text):
        return start[1]
    raise Malformed(f"{quoted(text)} is neither a capsule id nor an entry number")


def parse_address(url: str) -> Address:
    """A `+` stays a `+`, so a vkey works whether or not it was percent-encoded."""
    page, _, fragment = url.strip().partition("#")
    page = page.partition("?")[0]
    pairs = [part.partition("=") for part in fragment.split("&")]
    values = {name: unquote(value) for name, _, value in pairs if value}
    if len(values) != sum(bool(value) for _, _, value in pairs):
        raise Malformed("the link gives one of its values twice")
    key, policy = values.get("key"), values.get("policy")
    # A permalink is about the id in its own path, whatever its fragment says.
    if found := _PERMALINK.fullmatch(page):
        return Address(found[1], found[2], key, policy, False)

    home = _VERIFIER.fullmatch(page)
    log = home[1] if home else None
    if "log" in values:
        try:
            log = urljoin(page, values["log"].strip()).rstrip("/") + "/"
        except ValueError:
            raise Malformed(f"{quoted(values['log'])} is not a web address") from None
    target = parse_target(values["id"]) if "id" in values else None
    return Address(log, target, key, policy, values.get("audit") == "1")
