"""GitHub Actions workflows for a log and a mirror. Arguments are checked before any other work."""

import json
import re
import shutil
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from shlex import quote
from typing import Any

import jinja2

from capsuleverify.tlog.checkpoint import origin_of

from .. import __version__, keys
from ..errors import CapsulelogError
from ..site.pages import TEMPLATES
from ..site.settings import Settings, check_url, load_settings
from ..storage.directory import Directory
from ..storage.git import Git
from ..system.files import StrPath, read_text

LEDGER = "capsules"
_PINS = ".github/capsulelog-requirements.txt"
_WHEEL = f"./vendor/capsulelog-{__version__}-py3-none-any.whl"
_MAX_POLICY_BYTES = 100_000  # It goes in an environment variable, which Linux ends at 128 KiB.
_PAGES_STEP = "In the repository's Settings > Pages, set Source to GitHub Actions."


def _installed_from() -> str:
    """This very release. A bare package name would run whatever a registry holds under it."""
    origin = "{}"
    for distribution in metadata.distributions(name="capsulelog"):
        origin = distribution.read_text("direct_url.json") or origin
    match json.loads(origin):
        case {"url": str(url), "vcs_info": {"commit_id": commit}} if re.fullmatch(
            "https://[^@]+", url
        ):
            return f"git+{url}@{commit}"
    return _WHEEL


def _path(repository: Path, name: str) -> Path:
    return repository / ".github" / "workflows" / f"capsulelog-{name}"


def _is_for(workflow: Path, folder: str) -> bool:
    """Whether the workflow exists, and serves this folder of its repository."""
    line = f"FOLDER: {json.dumps(folder, ensure_ascii=False)}\n"
    return workflow.is_file() and line in read_text(workflow)


def _remaining(path: Path, *steps: str) -> list[str]:
    return [f"Wrote {path}. What remains:", *(f"  {n}. {step}" for n, step in enumerate(steps, 1))]


class _Workflow:
    def __init__(
        self,
        name: str,
        repository: Path,
        folder: StrPath,
        key: StrPath | None,
        source: str | None,
    ) -> None:
        if not repository.is_dir():
            raise CapsulelogError(f"{repository} is not a directory; clone the repository first")
        if "://" in str(folder) or not Path(folder).resolve().is_relative_to(repository.resolve()):
            raise CapsulelogError(f"with --github, {folder} must be inside {repository}")
        if key is not None:
            keys.keep_outside(key, repository)
        self._name, self._path = name, _path(repository, name)
        self._repository, self._source = repository, source or _installed_from()
        self._folder = Path(folder).resolve().relative_to(repository.resolve()).as_posix()
        if self._path.exists() and not _is_for(self._path, self._folder):
            raise CapsulelogError(f"{self._path} publishes another folder; delete it first")
        self._checked_out = Git(repository).ask("symbolic-ref", "--short", "HEAD") or "main"
        self._branch = self._earlier_branch() or self._default_branch() or self._checked_out
        for text in (self._folder, self._source, self._branch):
            if "${{" in text or not text.isprintable():
                raise CapsulelogError(f"{text} cannot be used in a workflow")

    def _earlier_branch(self) -> str | None:
        """An upgrade may be made on a branch of its own, which must not become the log's."""
        text = read_text(self._path) if self._path.exists() else ""
        found = re.search(r'(?m)^ +ref: ("(?:[^"\\]|\\["\\])*")$', text)
        return json.loads(found[1], strict=False) if found else None

    def _default_branch(self) -> str:
        """GitHub runs schedules only there and, unless told otherwise, deploys only from there."""
        head = Git(self._repository).ask("symbolic-ref", "refs/remotes/origin/HEAD")
        return head.removeprefix("refs/remotes/origin/")

    def _render(self, **values: Any) -> None:
        jinja = jinja2.Environment(
            loader=jinja2.FileSystemLoader(TEMPLATES / "github"),
            variable_start_string="<<",
            variable_end_string=">>",
            comment_start_string="<#",
            trim_blocks=True,
            keep_trailing_newline=True,
            finalize=lambda value: json.dumps(value, ensure_ascii=False),  # which is YAML too
        )
        text = jinja.get_template(self._name).render(
            folder=self._folder, source=self._source, branch=self._branch, pins=_PINS, **values
        )
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(text, "utf-8", newline="\n")

    def _prepare_install(self) -> list[str]:
        """Pin what a workflow installs. Returns the steps that remain for the user."""
        shutil.copyfile(TEMPLATES / "github" / "requirements.txt", self._repository / _PINS)
        if self._source != _WHEEL:
            return []
        return [
            f"Copy capsulelog's wheel (`make wheel`) to {_WHEEL} in the repository and commit it, "
            "or set the repository variable CAPSULELOG_SOURCE to a pinned requirement."
        ]

    def _push_step(self) -> str:
        folder = quote(self._folder)
        step = f"In the repository, `git add {folder} .github`, then commit and push."
        if self._checked_out != self._branch:
            step += f" Then merge into {self._branch} and switch to it: the workflow runs there."
        return step


class LogWorkflow(_Workflow):
    """The workflow that deploys what `publish --push` pushes. It has no key and no ledger.

    A repository whose workflow publishes from a ledger in `capsules/` keeps one of that kind.
    """

    def __init__(
        self,
        repository: Path,
        site: StrPath,
        url: str,
        key: StrPath | None,
        source: str | None,
        origin: str | None = None,
        *,
        private: bool = False,
    ) -> None:
        self._url = check_url(url)
        place = keys.locate_log_key(key, origin or origin_of(self._url))
        self._has_ledger = _path(repository, "publish.yml").exists()
        if private and self._has_ledger:
            raise CapsulelogError(
                f"{_path(repository, 'publish.yml')} publishes from a ledger in the repository, "
                "where a private log's texts must not be; delete it first"
            )
        name = "publish.yml" if self._has_ledger else "deploy.yml"
        super().__init__(name, repository, site, place if isinstance(place, Path) else None, source)

    def write(self) -> list[str]:
        """Write it, and return the steps that remain for the user."""
        review = ["Look at `git diff` for edits of your own that were lost."] * self._path.exists()
        self._render(url=self._url, ledger=LEDGER)
        if self._has_ledger:
            return _remaining(
                self._path,
                *self._prepare_install(),
                "If the repository variable CAPSULELOG_SOURCE is set, have it name this release.",
                *review,
                self._push_step(),
                f"Everything in {LEDGER}/ is public, refused and withheld capsules too. To keep "
                "the ledger and the key off GitHub, delete this workflow and run this again.",
            )
        return _remaining(
            self._path,
            *(review or [_PAGES_STEP]),
            self._push_step(),
            "Keep your ledger outside the repository, and publish from where it is: "
            f"capsulelog publish {quote(str(self._repository / self._folder))} LEDGER --push",
        )


def settings_of_log(site: StrPath, url: str | None) -> Settings | None:
    """The settings of the log that `site` already holds, if it does. `url` must be that log's."""
    if not (Path(site) / "checkpoint").is_file():
        return None
    settings = load_settings(Directory(site))
    if settings.mirror or (url and check_url(url) not in (settings.url, settings.home)):
        raise CapsulelogError(f"{site} already holds another log, or a mirror: {settings.home}")
    return settings


def readdress_workflow(site: StrPath, address: str) -> Path | None:
    """Change the live address, and nothing else, in the workflow that publishes a site, if any."""
    folder = Path(site).resolve()
    for repository in (folder, *folder.parents):
        for path in (_path(repository, "deploy.yml"), _path(repository, "publish.yml")):
            if _is_for(path, folder.relative_to(repository).as_posix()):
                live = rf'\1 "{check_url(address)}"'
                moved = re.sub(r'(?m)^( +LIVE:) ".*"$', live, read_text(path))
                path.write_text(moved, encoding="utf-8", newline="\n")
                return path
    return None


class MirrorWorkflow(_Workflow):
    """The workflow that mirrors a log on a schedule and deploys the copy."""

    def __init__(
        self,
        repository: Path,
        folder: StrPath,
        log: str,
        key: StrPath | None,
        source: str | None,
        producer_keys: Iterable[StrPath],
        policy: StrPath | None = None,
        flags: Iterable[str] = (),
    ) -> None:
        self._flags = " ".join(flags)
        self._policy = "" if policy is None else read_text(policy)
        if "${{" in self._policy or not re.sub("[\t\n]", "", self._policy).isprintable():
            raise CapsulelogError(f"{policy} has characters that cannot be used in a workflow")
        if len(self._policy.encode()) > _MAX_POLICY_BYTES:
            raise CapsulelogError(f"a workflow's policy may have {_MAX_POLICY_BYTES:,} bytes")
        self._log, self._key = check_url(log), key
        self._producers = " ".join(sorted(k.hex() for k in keys.producer_keys(producer_keys)))
        super().__init__("mirror.yml", repository, folder, key, source)

    def write(self, vkey: str) -> list[str]:
        """Write it, and return the steps that remain for the user."""
        if "${{" in vkey:
            raise CapsulelogError("this log's name cannot be used in a workflow")
        self._render(
            log=self._log,
            vkey=vkey,
            policy=self._policy,
            flags=self._flags,
            producers=self._producers,
            cosigns=self._key is not None,
        )
        secret = f"Store the key: gh secret set WITNESS_KEY < {quote(str(self._key))}"
        steps = [*self._prepare_install(), _PAGES_STEP, *([secret] if self._key else [])]
        return _remaining(self._path, *steps, self._push_step())
