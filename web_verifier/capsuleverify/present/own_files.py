"""The reader's own files in Explore: a ledger for a private log's texts, and values for columns.

They stay in the worker's memory. Nothing that is read from them is given to the page to store.
"""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import islice
from typing import Any, Literal

from ..capsule.disclosure import ALIASES, DIGESTS, Digest
from ..capsule.texts import Texts
from ..inputs.layouts import Broken, CapsuleRow, Document, Remark, Row, interpret
from ..inputs.pieces import is_ledger_name, split
from ..inputs.recognise import File
from ..inputs.texts import add_texts, read_texts
from ..inputs.values import Kept, Values, is_values_name
from ..problems import Malformed
from ..scan.picks import DIGEST, Picks
from ..text import counted, is_digest, visible
from ..trails.trail import Member, Trail
from .dropped import unpacked

DIGEST_SOURCES = [DIGEST + name for name in DIGESTS]
"""With values, a scan takes all of these, so that choosing another column reads nothing again."""

_Kind = Literal["ledger", "values", "evidence", "other"]
_TELLING_ROWS = 100
_SAMPLED = 10
_MOST_FIELDS = 60
_SHORT_NAMES = {name: alias for alias, name in ALIASES.items()}


class _RememberedValues(Values):
    """Each of the page's questions asks for the same digests, and a salted one is slow to find."""

    def __init__(self) -> None:
        super().__init__()
        self._found: dict[Digest, Kept | None] = {}

    def find(self, digest: Digest) -> Kept | None:
        if digest not in self._found:
            self._found[digest] = super().find(digest)
        return self._found[digest]


class OwnFiles:
    """Each file is known by its content, so one drop may hold both kinds."""

    def __init__(self, files: Sequence[File] = ()) -> None:
        self.texts: Texts | None = None
        self.values: Values | None = None
        self.ledgers: list[tuple[str, str]] = []
        """The name and SHA-256 of each file of texts."""
        self._value_files = 0
        for file in unpacked(files):
            kind = _kind_of(file)
            if kind == "ledger":
                self.ledgers.append((file.name, sha256(file.data).hexdigest()))
                self.texts = self.texts or Texts()
                add_texts(self.texts, read_texts(split(file.name, io.BytesIO(file.data))))
            elif kind == "values":
                self.values = self.values or _RememberedValues()
                self.values.read(file.name, io.BytesIO(file.data))
                self._value_files += 1

    @property
    def contents(self) -> str:
        """What is held, in a few words."""
        parts = []
        if self.texts is not None:
            parts.append(f"a ledger of {counted(len(self.texts), 'record')}")
        if self._value_files:
            parts.append(f"{counted(self._value_files, 'file')} of values")
        return " and ".join(parts)

    @property
    def options(self) -> list[str]:
        """The command's words for the same files, with names for the reader to replace."""
        return ["--texts=LEDGER"] * bool(self.ledgers) + ["--values=VALUES"] * bool(self.values)

    def fields(self, trails: Iterable[Trail], picked: Callable[[Member], Picks]) -> list[str]:
        """The fields that the values have, by a few trails of each kind of action.

        Those of inputs come first, and then the commonest.
        """
        names, tried, found = Counter[str](), Counter[str](), Counter[str]()
        for trail in trails if self.values else ():
            if found[trail.effect] >= _SAMPLED:
                continue
            digests = [
                (name, Digest(*digest))
                for member in trail.members
                for name in DIGESTS
                if (digest := picked(member).get(DIGEST + name))
            ]
            if any(digest.salt for _, digest in digests):  # To miss one is to try every value.
                tried[trail.effect] += 1
                if tried[trail.effect] > _SAMPLED:
                    continue
            paths = [path for name, digest in digests for path in self._paths(name, digest)]
            found[trail.effect] += bool(paths)
            names.update(dict.fromkeys(paths, 1))
        common = [name for name, _ in names.most_common(_MOST_FIELDS)]
        return sorted(common, key=lambda name: not name.startswith("input"))

    def _paths(self, name: str, digest: Digest) -> Iterator[str]:
        kept = self.values.find(digest) if self.values else None
        paths = _paths_in(kept.value, _SHORT_NAMES.get(name, name), depth=2) if kept else ()
        return (path for path in islice(paths, _MOST_FIELDS) if visible(path, 80) == path)


def _paths_in(value: Any, path: str, depth: int) -> Iterator[str]:
    if not (depth and isinstance(value, dict)):
        yield path
        return
    for name, member in value.items():
        if name.isprintable() and all(name.split(".")):
            yield from _paths_in(member, f"{path}.{name}", depth - 1)


def is_for_verify(files: Sequence[File]) -> bool:
    """Whether some files hold evidence, which has a verdict of its own.

    Raises `Malformed` if they hold no ledger or values either.
    """
    files = unpacked(files)
    kinds = {file.name: _kind_of(file) for file in files}
    if not (usable := [file for file in files if kinds[file.name] != "other"]):
        raise Malformed("that is neither a ledger nor JSON files of values")
    if all(map(_fault_of, usable)):
        raise Malformed(_fault_of(usable[0]))
    # An export has its capsule in a file of its own, and that is no ledger.
    has_ledger = any(kind == "ledger" and is_ledger_name(name) for name, kind in kinds.items())
    return "evidence" in kinds.values() and not has_ledger


def _kind_of(file: File) -> _Kind:
    *folders, name = file.name.split("/")
    if name.startswith(".") or name == "manifest.json":  # capsule-emit lists its segments there.
        return "other"
    if folders[-1:] != ["sha256"]:  # There `seal` keeps values, whatever they look like.
        for row in _first_rows(file):
            if isinstance(row, CapsuleRow) and is_digest(row.value.get("capsule_id")):
                return "values" if row.disclosures else "ledger"
            if isinstance(row, Document):
                return "evidence"
    return "values" if is_values_name(name) else "other"


def _first_rows(file: File) -> Iterator[Row]:
    pieces = split(file.name, io.BytesIO(file.data))
    return islice((row for piece in pieces for row in interpret(piece)), _TELLING_ROWS)


def _fault_of(file: File) -> str:
    """Why nothing at the start of a file can be read, if that is so."""
    if not file.data.strip():
        return f"{visible(file.name)} is empty"
    faults = []
    for row in _first_rows(file):
        if not isinstance(row, Broken | Remark):
            return ""
        faults.append(row.text if isinstance(row, Remark) else f"{row.where}: {row.finding.detail}")
    return "".join(faults[:1])
