"""GitHub Actions workflows for a log and a mirror. Arguments are checked before any other work."""

import json
import re
import subprocess
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from shlex import quote
from typing import Any

import jinja2

from capsuleverify.tlog.checkpoint import origin_hash, origin_of

from .. import __version__, keys
from ..errors import CapsulelogError
from ..site.pages import TEMPLATES
from ..site.settings import Settings, check_url, load_settings
from ..storage.directory import Directory
from ..system.files import StrPath, read_text

LEDGER = "capsules"
_WHEEL = f"./vendor/capsulelog-{__version__}-py3-none-any.whl"
_MAX_POLICY_BYTES = 100_000  # It goes in an environment variable, which Linux ends at 128 KiB.
_PAGES_STEP = "In the repository's Settings > Pages, set Source to GitHub Actions."
_AGENT_STEP = (
    "GitHub's runners cannot reach your SSH agent. Point the workflow's runs-on at a runner of "
    "your own that can, and store the key's name (ssh-agent:…): gh secret set CAPSULELOG_KEY"
)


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


class _Workflow:
    def __init__(
        self, repository: Path, folder: StrPath, key: StrPath | None, source: str | None
    ) -> None:
        if not repository.is_dir():
            raise CapsulelogError(f"{repository} is not a directory; clone the repository first")
        if "://" in str(folder) or not Path(folder).resolve().is_relative_to(repository.resolve()):
            raise CapsulelogError(f"with --github, {folder} must be inside {repository}")
        if key is not None:
            keys.keep_outside(key, repository)
        self._repository, self._source = repository, source or _installed_from()
        self._folder = Path(folder).resolve().relative_to(repository.resolve()).as_posix()
        branch = ["git", "-C", str(repository), "symbolic-ref", "--short", "HEAD"]
        found = subprocess.run(branch, capture_output=True, text=True, check=False)
        self._branch = found.stdout.strip() or "main"
        for text in (self._folder, self._source, self._branch):
            if "${{" in text or not text.isprintable():
                raise CapsulelogError(f"{text} cannot be used in a workflow")

    def _path(self, name: str) -> Path:
        return self._repository / ".github" / "workflows" / f"capsulelog-{name}"

    def _render(self, name: str, **values: Any) -> Path:
        jinja = jinja2.Environment(
            loader=jinja2.FileSystemLoader(TEMPLATES / "github"),
            variable_start_string="<<",
            variable_end_string=">>",
            comment_start_string="<#",
            trim_blocks=True,
            keep_trailing_newline=True,
            finalize=lambda value: json.dumps(value, ensure_ascii=False),  # which is YAML too
        )
        common = {"folder": self._folder, "source": self._source, "branch": self._branch}
        path = self._path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(jinja.get_template(name).render(common | values), "utf-8", newline="\n")
        return path

    def _steps(self, path: Path, *steps: str) -> list[str]:
        vendor = (
            f"Copy capsulelog's wheel (`make wheel`) to {_WHEEL} in the repository, or set the "
            "repository variable CAPSULELOG_SOURCE to a pinned requirement."
        )
        todo = [*([vendor] if self._source == _WHEEL else []), _PAGES_STEP, *steps]
        return [
            f"Wrote {path}. What remains:",
            *(f"  {n}. {step}" for n, step in enumerate(todo, 1)),
        ]


class PublishWorkflow(_Workflow):
    """The workflow that appends a repository's ledger and deploys the site."""

    def __init__(
        self,
        repository: Path,
        site: StrPath,
        url: str,
        key: StrPath | None,
        source: str | None,
        origin: str | None = None,
    ) -> None:
        self._url = check_url(url)
        place = keys.locate_log_key(key, origin or origin_of(self._url))
        self._key = place if isinstance(place, Path) else None
        self._in_agent = not isinstance(place, Path | keys.NoteKey)
        super().__init__(repository, site, self._key, source)
        if Path(self._folder).is_relative_to(LEDGER):
            raise CapsulelogError(f"{LEDGER}/ is for the ledger; give the site another folder")

    def _render_publish(self, *, new: bool) -> Path:
        return self._render(
            "publish.yml", url=self._url, ledger=LEDGER, new=new, in_agent=self._in_agent
        )

    def rewrite(self) -> list[str]:
        """Write the workflow of a log that exists, and say what remains to be done."""
        earlier = self._path("publish.yml")
        text = read_text(earlier) if earlier.is_file() else ""
        if text and f"FOLDER: {json.dumps(self._folder, ensure_ascii=False)}\n" not in text:
            raise CapsulelogError(f"{earlier} publishes another folder; delete it first")
        # The change may be made on a branch of its own, which must not become the log's.
        if branch := re.search(r'(?m)^ +ref: ("(?:[^"\\]|\\["\\])*")$', text):
            self._branch = json.loads(branch[1], strict=False)
        if not text:
            return self.write(new=False)
        path = self._render_publish(new=False)
        return self._steps(
            path,
            "If the repository variable CAPSULELOG_SOURCE is set, have it name this release.",
            "Look at `git diff` for edits of your own that were lost; then commit and push.",
        )

    def write(self, *, new: bool = True) -> list[str]:
        """Write the workflow. Only that of a `new` log expects no live site on its first run."""
        path = self._render_publish(new=new)
        (self._repository / LEDGER).mkdir(exist_ok=True)
        (self._repository / LEDGER / ".gitkeep").touch()
        secret = f" < {quote(str(self._key))}" if self._key else ""
        return self._steps(
            path,
            _AGENT_STEP
            if self._in_agent
            else f"Store the key: gh secret set CAPSULELOG_KEY{secret}",
            f"Put capsules in {LEDGER}/, with no key or disclosure beside them; commit and push.",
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
        path = repository / ".github" / "workflows" / "capsulelog-publish.yml"
        ours = json.dumps(folder.relative_to(repository).as_posix(), ensure_ascii=False)
        if path.is_file() and f"FOLDER: {ours}\n" in (text := read_text(path)):
            moved = re.sub(r'(?m)^( +LIVE:) ".*"$', rf'\1 "{check_url(address)}"', text)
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
        super().__init__(repository, folder, key, source)

    def write(self, vkey: str) -> list[str]:
        """Write it, and return the steps that remain for the user."""
        if "${{" in vkey:
            raise CapsulelogError("this log's name cannot be used in a workflow")
        path = self._render(
            "mirror.yml",
            log=self._log,
            vkey=vkey,
            policy=self._policy,
            flags=self._flags,
            checkpoint=f"{origin_hash(vkey.partition('+')[0])}/checkpoint",
            producers=self._producers,
            cosigns=self._key is not None,
        )
        secret = f"Store the key: gh secret set WITNESS_KEY < {quote(str(self._key))}"
        return self._steps(path, *([secret] if self._key else []), "Commit everything, and push.")
