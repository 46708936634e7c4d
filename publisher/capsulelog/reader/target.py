"""What the TARGET of `verify` means: a link, a capsule of the log, or something to read."""

import os
from contextlib import suppress

from capsuleverify.inputs.layouts import BUNDLE_LINK
from capsuleverify.log.permalink import Address, parse_address, parse_target
from capsuleverify.problems import Malformed

from ..errors import CapsulelogError, about
from ..intake.inputs import Input, Inputs, as_list
from .remote import is_url

Target = Inputs | int


def interpret(target: Target) -> Address | list[Input]:
    """The link or capsule that it names, or else the inputs. What could be both is refused."""
    if isinstance(target, int):
        return Address(None, target)
    if not isinstance(target, str):
        return as_list(target)
    if BUNDLE_LINK.match(link := target.encode(errors="replace")):
        return [link]
    if is_url(target):
        with about("the link"):
            return parse_address(target)
    exists = target == "-" or "://" in target or os.path.lexists(target)
    with suppress(Malformed):
        named = Address(None, parse_target(target))
        if exists:
            kind = "entry" if isinstance(named.target, int) else "id"
            raise CapsulelogError(
                f"{target} is ambiguous: write ./{target} for the file or folder of that name, or "
                f"{kind}:{target.rpartition(':')[2]} for the capsule in the log"
            )
        return named
    if not exists:
        raise CapsulelogError(
            f"{target} is not a file, a permalink, an entry number, or a capsule id or its first "
            "6 or more digits"
        )
    return [target]
