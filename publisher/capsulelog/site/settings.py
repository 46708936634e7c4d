"""`log.json`: a site's address, public key and presentation. Readers treat it as a hint."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self
from urllib.parse import urlsplit

from capsuleverify import strictjson
from capsuleverify.kernel.view import View
from capsuleverify.problems import Malformed
from capsuleverify.text import is_digest
from capsuleverify.tlog.checkpoint import origin_of
from capsuleverify.tlog.note import VerifierKey, parse_vkey

from ..errors import CapsulelogError, about
from ..storage.base import Storage

FORMAT = 3
PATH = "log.json"
PRIVATE_LINE = "capsulelog/private"
"""In a private log's first checkpoint. From its first entry on, the entries have the mark."""
THEME_FILE = re.compile(r"[A-Za-z0-9_-]+\.(?:html|xml|css)")


@dataclass(frozen=True)
class Settings:
    """The content of `log.json`."""

    url: str
    vkey: str
    title: str
    pages: bool = True
    theme: list[str] = field(default_factory=list)
    """The files in `theme/` that override templates or add CSS."""
    witnesses: list[dict[str, Any]] = field(default_factory=list)
    mirror: bool = False
    address: str | None = None
    """Where the site is served, once it has moved. `url` stays the entries' issuer for ever."""
    held_back: list[str] | None = None
    """The ids of the capsules that were withheld with no notice, or by a mirror's keeper."""
    format: int = FORMAT
    """It stops an older release, which would append entries that lack what the log now needs."""
    private: bool = False
    """A copy of the signed mark, for templates and links. What is published never depends on it."""

    @property
    def home(self) -> str:
        """The URL that links to the site start with."""
        return self.address or self.url

    def as_of(self, view: View) -> Self:
        """With the log's key, format and privacy. A restored `log.json` may have others."""
        least = 3 if view.last and view.last.index_root else 2 if view.heads else 1
        private = is_private(view)
        return replace(self, vkey=str(view.key), format=max(self.format, least), private=private)

    def holding_back(self, capsule_ids: Iterable[str]) -> Self:
        """With more texts that the site must never show again, wherever it meets them."""
        return replace(self, held_back=sorted({*(self.held_back or ()), *capsule_ids}))

    @property
    def key(self) -> VerifierKey:
        """The log key that the site names."""
        return parse_vkey(self.vkey)

    def serialize(self) -> bytes:
        """The file's bytes."""
        members = {name: value for name, value in asdict(self).items() if value is not None}
        if not self.private:
            del members["private"]
        return json.dumps({"format": self.format, **members}, indent=2).encode() + b"\n"


def is_private(view: View) -> bool:
    """Whether the log has signed that it publishes no capsule's text."""
    return view.last.private if view.last else PRIVATE_LINE in view.checkpoint.extensions


def check_url(url: str) -> str:
    """The URL as the log will state it, with one trailing slash."""
    if not re.fullmatch(r"https?://[A-Za-z0-9\[][A-Za-z0-9._~%:/\[\]-]{0,200}", url):
        raise CapsulelogError(
            "the URL must look like https://example.org/log, with no space, +, ? or #"
        )
    try:
        _ = urlsplit(url).port
    except ValueError as error:
        raise CapsulelogError(f"the URL is not valid: {error}") from None
    return url.rstrip("/") + "/"


def parse_settings(data: bytes) -> Settings:
    """Raises `Malformed` for a file that is unusable, or of a later format."""
    match value := strictjson.loads(data):
        case {"format": int(number)} if number > FORMAT:
            raise Malformed(f"the site has format {number}; upgrade capsulelog to work on it")
        case {"format": 1 | 2 | 3, "url": str(url), "vkey": str(vkey)}:
            theme, witnesses = value.get("theme", []), value.get("witnesses", [])
        case _:
            raise Malformed("it lacks format, url or vkey")
    if origin_of(check_url(url)) != parse_vkey(vkey).name:
        raise Malformed("its url and vkey are of different logs; use `rebuild --address` to move")
    if not (isinstance(theme, list) and all(THEME_FILE.fullmatch(str(name)) for name in theme)):
        raise Malformed("theme is not a list of file names")
    if not (isinstance(witnesses, list) and all(isinstance(item, dict) for item in witnesses)):
        raise Malformed("witnesses is not a list of objects")
    title = str(value.get("title") or origin_of(url))
    pages, mirror = value.get("pages") is not False, value.get("mirror") is True
    address = check_url(str(value["address"])) if value.get("address") else None
    held_back = value.get("held_back")
    if not (held_back is None or (isinstance(held_back, list) and all(map(is_digest, held_back)))):
        raise Malformed("held_back is not a list of capsule ids")
    url, number = check_url(url), int(value["format"])
    private = value.get("private", False) is not False
    return Settings(
        url, vkey, title, pages, theme, witnesses, mirror, address, held_back, number, private
    )


def load_settings(storage: Storage) -> Settings:
    """A site's settings, or an error that says how to start a log."""
    data = storage.read(PATH)
    if data is None:
        raise CapsulelogError(f"{storage} has no {PATH}; start a log there with `capsulelog init`")
    with about(f"{storage}/{PATH}"):
        return parse_settings(data)
