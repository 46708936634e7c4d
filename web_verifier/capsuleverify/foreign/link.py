"""A link that carries its bundle: the bundle's JSON after the `#`, in unpadded base64url.

The part before the `#` only says where a viewer can be had, so nothing is fetched from it.
"""

import base64
import re

from .. import strictjson
from ..problems import Malformed, Unproven
from ..strictjson import JsonObject
from ..text import quoted

MAX_LINK_BYTES = 2 * 1024 * 1024


def unb64url(text: str, what: str) -> bytes:
    """Decode unpadded base64url. Each value has one spelling, so stray bits are refused too."""
    if re.fullmatch("[A-Za-z0-9_-]*", text) and len(text) % 4 != 1:
        data = base64.urlsafe_b64decode(text + "==")
        if base64.urlsafe_b64encode(data).decode().rstrip("=") == text:
            return data
    raise Malformed(f"{what} is not unpadded base64url")


def carried_by(link: bytes) -> JsonObject:
    """The bundle in a link. A link that was damaged on its way accuses nobody."""
    if len(link) > MAX_LINK_BYTES:
        raise Unproven("the link is over the limit of 2 MiB; verify the bundle's file instead")
    try:
        data = unb64url(link.partition(b"#")[2].strip().decode(errors="replace"), "it")
        value = strictjson.loads(data, strictjson.WRAPPED_DEPTH)
    except Malformed as error:
        raise Unproven(
            f"the link cannot be read after its #; was it cut short? ({error})"
        ) from None
    match value:
        case {"bundle_kind": _}:
            return dict(value)
        case {"bundle_ref": {"digest": digest, "locations": [place, *_]}}:
            raise Unproven(
                "the link only points to a bundle, and we fetch nothing. Get it from "
                f"{quoted(place, 300)}, verify that file, and see that its digest is "
                f"{quoted(digest)}"
            )
    raise Unproven("the link carries something other than an Evidence Bundle")
