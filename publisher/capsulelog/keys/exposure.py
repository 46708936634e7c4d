"""Keeping private keys, and the texts of a private log, out of sites, and out of git."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from capsuleverify.text import is_digest, visible

from ..errors import CapsulelogError, about
from ..storage.git import Git
from ..system.files import StrPath

_LARGEST_KEY_FILE = 32 * 1024
_EMITTERS_KEY = "*.signing_key.pem"
"""capsule-emit leaves this beside its ledger."""
_OUR_KEY = re.compile(rb"^\W{0,16}PRIVATE\+KEY\+", re.MULTILINE)
_ANY_KEY = re.compile(
    rb"^\W{0,16}(?:BEGIN [A-Z0-9 ]*PRIVATE KEY|PRIVATE\+KEY\+|PuTTY-User-Key-|AGE-SECRET-KEY-1)"
    rb'|\A(?!(?s:.*)"capsule_id")(?=(?s:.*)"kty")(?s:.*)"d"\s*:',  # A JSON Web Key
    re.MULTILINE,
)


def keep_outside(file: StrPath, published: StrPath, what: str = "key") -> None:
    """Refuse a secret file that would be published with a folder."""
    if Path(file).resolve().is_relative_to(Path(published).resolve()):
        raise CapsulelogError(
            f"the {what} {file} is inside {published}, which is public; move it out"
        )


def site_around(path: Path) -> Path | None:
    """The site or the folder of mirrors that a path is in, if any."""
    for folder in path.resolve().parents:
        if _is_site(folder):
            return folder
        with suppress(OSError):
            # Every folder of mirrors has the first file, which spares listing the others.
            mirrors = folder.iterdir() if (folder / ".nojekyll").is_file() else ()
            if any(is_digest(one.name) and (one / "checkpoint").is_file() for one in mirrors):
                return folder
    return None


def _is_site(folder: Path) -> bool:
    return os.path.isfile(folder / "checkpoint") and any(
        os.path.exists(folder / name) for name in ("log.json", "index.html", "tile")
    )


def shelter(secret: Path, what: str = "key") -> None:
    """Make sure that a file of ours, which may not be written yet, cannot be published from here.

    A new one gets a line in the `.gitignore` beside it, which serves a later `git init` too.
    """
    if site := site_around(secret):
        keep_outside(secret, site, what)
    file = secret.resolve()
    is_new = not file.exists()
    if is_new:
        file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    git = Git.around(file.parent)
    if git and git.ask("ls-files", "--", file.name):
        raise CapsulelogError(
            f"git tracks {secret}, so a {what} there is no secret; name another file"
        )
    if is_new or _git_would_take(file.parent, [file.name]):
        _ignore(file)


def _ignore(file: Path) -> None:
    rules = file.with_name(".gitignore")
    if rules.is_symlink() or not file.name.isprintable() or file == rules:
        raise CapsulelogError(
            f"git cannot be told to ignore {visible(str(file))}; name another file"
        )
    line = os.fsencode("/" + re.sub(r"([\\*?\[ ])", r"\\\1", file.name))
    with about(rules), open(rules, "a+b") as stream:
        stream.seek(0)
        held = stream.read()
        if held.splitlines()[-1:] != [line]:  # Only the last rule is sure to win.
            stream.write((b"\n" if held and not held.endswith(b"\n") else b"") + line + b"\n")


def require_no_key_in(site: StrPath) -> None:
    """Refuse to make a site of a folder that holds a key of ours."""
    files = (Path(folder, name) for folder, _, names in os.walk(site) for name in names)
    for key in _keys_among(files, _OUR_KEY):
        keep_outside(key, site)


class InputCheck:
    """Refuses inputs that would reach the world by another way than the log."""

    def __init__(self, site: StrPath, *, private: bool = False) -> None:
        """The ledger of a `private` log must stay out of the site's repository too."""
        self._private = private
        self._site = None if "://" in str(site) else Path(site).resolve()
        self._seen: set[Path] = set()

    def __call__(self, given: StrPath) -> None:
        if str(given) == "-" or "://" in str(given):
            return
        place = Path(os.path.abspath(given))
        if self._private and self._site:
            _keep_ledger_apart(place.resolve(), self._site)
        if self._site and place.resolve().is_relative_to(self._site) and not Git.around(self._site):
            raise CapsulelogError(
                f"the input {given} is inside the site, which would publish all of it, with any "
                "capsule that is refused or withheld; move it out"
            )
        taken = _git_would_take(place, ["."]) if place.is_dir() else []
        # Of a capsule-emit store, the input may be the folder `segments`, or a file in that.
        ledger = next((p.parent for p in (place, place.parent) if p.name == "segments"), place)
        if ledger.parent not in self._seen:
            self._seen.add(ledger.parent)
            if beside := [file.name for file in ledger.parent.glob(_EMITTERS_KEY)]:
                taken += _git_would_take(ledger.parent, beside)
        for key in _keys_among(taken, _ANY_KEY):
            raise CapsulelogError(
                f"{visible(str(key))} is a private key, and git tracks it or would add it. Move it "
                "out of the repository, or list it in .gitignore and run `git rm --cached` on it. "
                "If it was ever pushed, give its owner a new key"
            )


def _keep_ledger_apart(ledger: Path, site: Path) -> None:
    name = visible(str(ledger))
    if ledger.is_relative_to(site):
        raise CapsulelogError(f"the log is private, but {name} is inside its site; move it out")
    if _git_would_take(site, [str(ledger)]):  # Git lists no path outside its repository.
        raise CapsulelogError(
            f"the log is private, but git tracks {name} in the site's repository, or would add it. "
            "Move it out, or list it in .gitignore and run `git rm --cached` on it"
        )


def _git_would_take(folder: Path, names: list[str]) -> list[Path]:
    """The files at or under these names that git tracks, or that `git add --all` would add."""
    if not (git := Git.around(folder)):
        return []
    listed = git.run("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *names)
    return [folder / name for name in listed.stdout.split("\0") if name]


def _keys_among(files: Iterable[Path], form: re.Pattern[bytes]) -> Iterator[Path]:
    for file in files:
        # There may be a file for each capsule, named after it. Of a link, git takes only the name.
        with suppress(OSError):
            if (
                not is_digest(file.stem)
                and file.is_file()
                and not file.is_symlink()
                and file.stat().st_size <= _LARGEST_KEY_FILE
                and form.search(file.read_bytes())
            ):
                yield file
