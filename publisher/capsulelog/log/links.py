"""Permalinks: for any capsule id, and as a file with a line for each capsule of the log."""

import json
import os
import sys
import warnings
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from capsuleverify.log.entry import parse_statement
from capsuleverify.log.permalink import permalink
from capsuleverify.text import is_digest, quoted
from capsuleverify.tlog.tiles import WIDTH, bundles_between

from ..errors import CapsulelogError, about
from ..intake.inputs import Inputs
from ..keys.exposure import shelter
from ..reader.sharing import Disclose, MadeLink, link_showing, open_sender
from ..site.deriver import Deriver
from ..site.settings import Settings, load_settings
from ..storage.base import unfenced
from ..storage.locate import open_storage
from ..system.files import StrPath
from ..system.loop import wait
from .carrying import Carrier
from .outcome import Logged
from .state import State, load_state, sound_bundle, undamaged
from .takedowns import withheld_ids

_LONGEST_LINE = 2 * 1024 * 1024  # An action id of 256 KiB, with each character escaped.
_SHOWS_NOTHING = "The log is private, so without --texts the link shows nothing of the capsule."


def link(
    site: StrPath,
    capsule_id: str,
    *,
    texts: Inputs | None = None,
    values: StrPath | Iterable[StrPath] | None = None,
    disclose: Disclose | None = None,
    other_actions: bool = False,
) -> str:
    """The permalink that `publish` gives this capsule, whether or not it is logged yet.

    With `texts` it carries the action's capsules, and with `values` or `disclose` raw values. If
    its reader will not be told the outcome, a `UserWarning` says why.
    """
    [made] = make_links(site, [capsule_id], texts, values, disclose, other_actions=other_actions)
    for warning in made.warnings:
        warnings.warn(warning, stacklevel=2)
    return made.url


def make_links(
    site: StrPath,
    capsule_ids: Iterable[str],
    texts: Inputs | None,
    values: StrPath | Iterable[StrPath] | None,
    disclose: Disclose | None,
    *,
    other_actions: bool,
) -> list[MadeLink]:
    """As `link`, reading the texts and values once for all."""
    wanted = list(map(checked_id, capsule_ids))
    settings = load_settings(storage := open_storage(site))
    home, key = settings.home, settings.key
    if texts is None and not values and not disclose:
        told = [_SHOWS_NOTHING] if settings.private else []
        return [MadeLink(permalink(home, one, str(key)), warnings=told) for one in wanted]
    state = load_state(storage)
    with open_sender(texts, values, disclose, other_actions=other_actions) as sender:
        return [
            link_showing(one, sender, state.site, home, key, private=state.private)
            for one in wanted
        ]


def checked_id(given: str) -> str:
    """A capsule's id, as a link spells it."""
    if not is_digest(capsule_id := given.strip().lower()):
        raise CapsulelogError(f"{quoted(given)} is not a capsule id, which is 64 hex digits")
    return capsule_id


class LinksFile:
    """JSON lines in log order. They follow from the log, so the last says where to go on from."""

    def __init__(self, path: StrPath, settings: Settings, *, private: bool) -> None:
        """Fails now, rather than after an append, if the file cannot be ours.

        A `private` log's links hold its texts, so their file is kept as a key's is.
        """
        self.path, self._next = Path(path), 0
        self._opener = partial(os.open, mode=0o600 if private else 0o666)
        if self.path.exists() and not self.path.is_file():
            raise CapsulelogError(f"--links needs an ordinary file, which {path} is not")
        if private:
            shelter(self.path, "file of private links")
        with about(path), open(path, "a+b", opener=self._opener) as file:
            last = self._last(file)
        if last and settings.key.name != _origin(last):
            raise self._foreign()

    def catch_up(self, state: State, carrier: Carrier | None) -> None:
        """Add a line for each capsule that lacks one. One process may do this at a time."""
        with about(self.path), open(self.path, "a+b", opener=self._opener) as file:
            if last := self._last(file):
                self._require_in_log(last, state)
                self._next = last.entry + 1
            for logged in _logged(state, self._next):
                file.write(_line(carrier.fill(logged) if carrier else logged) + b"\n")
        # A reader may move the file away once it has dealt with it.
        self._next = state.checkpoint.size

    def clear(self, entries: Iterable[int]) -> None:
        """Take these entries' action ids out. No line moves, so a reader keeps its place."""
        with about(self.path), open(self.path, "r+b") as file:
            offsets = range(file.seek(0, os.SEEK_END))
            for entry in entries:
                offset = bisect_left(offsets, entry, key=partial(self._entry_from, file))
                line = _line_from(file, offset)
                if line and (logged := self._parse(line)).entry == entry and logged.action_id:
                    room = len(line.rstrip(b"\r\n"))
                    cleared = _line(logged._replace(action_id=None))
                    if len(cleared) > room:  # An id of one character is shorter than `null`.
                        cleared = _line(logged._replace(action_id=""))
                    file.seek(-len(line), os.SEEK_CUR)
                    file.write(cleared.ljust(room))

    def _entry_from(self, file: IO[bytes], offset: int) -> int:
        line = _line_from(file, offset)
        return self._parse(line).entry if line else sys.maxsize

    def _parse(self, line: bytes) -> Logged:
        try:
            logged = Logged(**json.loads(line.decode("utf-8-sig")))
        except (ValueError, TypeError):
            raise self._foreign() from None
        if type(logged.entry) is not int:
            raise self._foreign()
        return logged

    def _last(self, file: IO[bytes]) -> Logged | None:
        """The last whole line. What a crash left of a later one is removed."""
        size, tail = file.seek(0, os.SEEK_END), b""
        for length in (4096, 2 * _LONGEST_LINE):
            if tail.count(b"\n") < 2:
                file.seek(max(0, size - length))
                tail = file.read()
        *lines, torn = tail.split(b"\n")
        last = self._parse(lines[-1]) if lines else None
        if not b'{"capsule_id":"'.startswith(torn[:15]):
            raise self._foreign()
        if torn:
            file.truncate(size - len(torn))
        return last

    def _require_in_log(self, last: Logged, state: State) -> None:
        number, offset = divmod(last.entry, WIDTH)
        with undamaged(state.storage):
            present = 0 <= last.entry < state.tree.size
            found = present and parse_statement(wait(state.tree.bundle.get(number))[offset])
        if not (found and found.capsule_id == last.capsule_id):
            raise self._foreign()

    def _foreign(self) -> CapsulelogError:
        return CapsulelogError(f"{self.path} does not hold this log's links; name another file")


def _line(logged: Logged) -> bytes:
    return json.dumps(logged._asdict(), separators=(",", ":")).encode()


def _line_from(file: IO[bytes], offset: int) -> bytes:
    """The first whole line that starts at `offset` or later. Empty if there is none."""
    file.seek(max(0, offset - 1))
    if offset:
        file.readline()
    line = file.readline()
    return line if line.endswith(b"\n") else b""


def _origin(logged: Logged) -> str:
    """The name of the key in its link, which a log keeps through a move and a change of key."""
    return unquote(str(logged.permalink).rpartition("key=")[2]).partition("+")[0]


def _logged(state: State, start: int) -> Iterator[Logged]:
    """The capsules whose first entry is at `start` or later."""
    settings, deriver = state.settings, Deriver(state.storage, state.settings, unfenced)
    withheld = withheld_ids(state)
    for number in bundles_between(start, state.tree.size):
        repeats = deriver.repeats(number)
        for entry in sound_bundle(state, number).entries:
            if entry.position >= start and entry.position not in repeats:
                capsule_id = entry.statement.capsule_id
                outline = None if capsule_id in withheld else entry.outline
                action_id = outline.action_id if outline else None
                address = permalink(settings.home, capsule_id, settings.vkey)
                yield Logged(capsule_id, action_id, entry.position, address)
