"""`capsulelog.toml`, which holds a user's options once.

A setting is the default of the command's parameter of the same name, so a flag always wins, and a
command never learns where a value came from. To add one, add a line to `SETTINGS`.
"""

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from capsuleverify.problems import Malformed
from capsuleverify.text import quoted

from ..errors import CapsulelogError, about
from ..system.files import read_text

FILE = "capsulelog.toml"
_ARGUMENTS = "capsulelog.arguments"

Kind = Callable[[object, Path], object]
"""Checks a setting's value, and resolves any path in it against the file's folder."""

_NO_PATH = re.compile(r"[A-Za-z][A-Za-z0-9.-]+:.*|[0-9a-fA-F]{64}|\S+\+[0-9a-f]{8}\+\S{44}")
"""A URL, `ssh-agent:…`, a key in hex, or a vkey."""


def text(value: object, folder: Path) -> str:
    """Taken as it is written."""
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise Malformed("must be text in quotes, on one line. Write a Windows path in '…'")
    if "PRIVATE+KEY+" in value:
        raise Malformed("holds a private key; give the path of its file")
    return value


def path(value: object, folder: Path) -> str:
    """A file or a folder."""
    return str(folder / os.path.expanduser(text(value, folder)))


def place(value: object, folder: Path) -> str:
    """A path, or what a flag takes in place of one."""
    given = text(value, folder)
    return given if _NO_PATH.fullmatch(given) else path(given, folder)


def switch(value: object, folder: Path) -> bool:
    """On or off."""
    if not isinstance(value, bool):
        raise Malformed("must be true or false, with no quotes")
    return value


def seconds(value: object, folder: Path) -> float:
    """A length of time."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e9:
        raise Malformed("must be a number of seconds, with no quotes")
    return value


def several(kind: Kind) -> Kind:
    """A list, for a flag that repeats. One value needs no brackets."""
    return lambda value, folder: [
        kind(item, folder) for item in (value if isinstance(value, list) else [value])
    ]


SETTINGS: dict[str, Kind] = {
    "site": place,
    "url": text,
    "private": switch,
    "key": place,
    "push": switch,
    "against": several(place),
    "inputs": several(place),
    "envelopes": several(place),
    "producer_keys": several(place),
    "keep_going": switch,
    "allow_missing_parent": switch,
    "allow_fields": several(text),
    "links": path,
    "interval": seconds,
    "policy": path,
    "live": place,
    "grace": seconds,
    "service": text,
    "service_key": path,
    "producer_secret": path,
    "values": path,
    "log": place,
    "log_key": place,
    "service_keys": several(path),
    "witness_key": path,
}


def read(file: Path) -> dict[str, object]:
    """The settings in a file. An unknown one is an error, since it may be a safeguard misspelt."""
    with about(file):
        try:
            written = tomllib.loads(read_text(file))
        except (ValueError, RecursionError) as error:
            raise Malformed(f"not TOML: {error}") from None
        return {name: _checked(name, value, file.parent) for name, value in written.items()}


def _checked(name: str, value: object, folder: Path) -> object:
    if name not in SETTINGS:
        close = difflib.get_close_matches(name.lower(), SETTINGS, n=1)
        hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(SETTINGS)}"
        raise Malformed(f"{quoted(name)} is not a setting; {hint}")
    try:
        return SETTINGS[name](value, folder)
    except Malformed as error:
        raise Malformed(f"{name} {error}") from None


class Configured(TyperCommand):
    """A command that takes `--config`. One that works on a SITE also looks in the current folder.

    A reader's never does: a key that lies in a folder is not one that the reader chose.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._finds_file = any(parameter.name == "site" for parameter in self.params)
        self.params.append(_config_option(self._finds_file))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Read the arguments once to find the settings, and again with those as defaults."""
        ctx.meta[_ARGUMENTS] = list(args)
        given, _, _ = self.make_parser(ctx).parse_args(args=list(args))
        named = given.get("config")
        if not given.get("help") and (named or (self._finds_file and os.path.lexists(FILE))):
            settings = read(Path(named or FILE))
            ours, first = settings.get("site"), given.get("site")
            if ours and first and self.name != "init" and not _may_be_a_site(first):
                args = [str(ours), *args]  # SITE was left out, as in `link ID`.
            elif ours and first and not _is_same(first, str(ours)):
                if named:
                    raise CapsulelogError(f"{named} holds the settings of {ours}, not of {first}")
                settings = {}  # One log's inputs must never reach another.
            ctx.default_map = _defaults(self.name, settings, given)
        rest = super().parse_args(ctx, args)
        del ctx.params["config"]
        return rest


def read_again(ctx: typer.Context, name: str) -> Any:
    """The value that a running command's parameter would have if it were started now."""
    arguments = list(ctx.meta[_ARGUMENTS])
    again = ctx.command.make_context(ctx.info_name, arguments, ctx.parent, resilient_parsing=True)
    return again.params.get(name)


def _defaults(
    command: str | None, settings: dict[str, object], given: Mapping[str, object]
) -> dict[str, object]:
    """The settings, less those that this run has no use for and would refuse as flags."""
    idle = set()
    if os.environ.get("CAPSULELOG_KEY", "").strip():
        idle |= {"key"}
    if command == "publish" and not given.get("watch"):
        idle |= {"interval", "policy"}
    if command in ("link", "export"):
        idle |= {"values"}  # Where `seal` keeps values is no wish to show them.
    if command == "rotate" and given.get("recovery_key"):
        idle |= {"key"}
    if command == "withhold" and not given.get("reason"):
        idle |= {"key", "against"}
    if given.get("log_key") or (given.get("policy") and "log_key" in settings):
        idle |= {"log_key", "policy"}  # The trust that a reader types replaces the file's.
    defaults = {name: value for name, value in settings.items() if name not in idle}
    return defaults | {"ledger": settings.get("inputs")}  # As `status` calls them.


def _may_be_a_site(argument: str) -> bool:
    return "://" in argument or os.path.isdir(argument)


def _is_same(site: str, other: str) -> bool:
    return os.path.realpath(site) == os.path.realpath(other)


@cache
def _config_option(finds_file: bool) -> TyperOption:
    """Typer makes an option only from a function's parameter."""
    words = "Take options from this file." + (f" Default: ./{FILE}." if finds_file else "")
    holder = typer.Typer(add_completion=False)

    @holder.command()
    def _(config: str | None = typer.Option(None, metavar="FILE", help=words)) -> None:
        pass

    [option] = typer.main.get_command(holder).params
    assert isinstance(option, TyperOption)
    return option


def configure(app: typer.Typer, but: set[str]) -> None:
    """Give settings to every command under `app`, but for the functions of these names."""
    for command in app.registered_commands:
        if command.callback and command.callback.__name__ not in but:
            command.cls = Configured
    for group in app.registered_groups:
        if group.typer_instance:
            configure(group.typer_instance, but)
