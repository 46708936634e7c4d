"""Running git."""

import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from .. import system
from ..errors import CapsulelogError

_COMMITTING = ("commit", "commit-tree", "merge")


class Git:
    """The `git` command, in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __call__(self, *arguments: str, **options: Any) -> str:
        result = self.run(*arguments, **options)
        if result.returncode:
            raise CapsulelogError(f"git {arguments[0]} failed: {result.stderr.strip()}")
        return result.stdout.strip()

    def ask(self, *arguments: str) -> str:
        """Empty if the command fails."""
        return self.run(*arguments).stdout.strip()

    def succeeds(self, *arguments: str) -> bool:
        """Whether the command exits 0."""
        return self.run(*arguments).returncode == 0

    def is_ancestor(self, older: str, newer: str) -> bool:
        """Whether `newer` has `older` in its history, or is that commit."""
        return self.succeeds("merge-base", "--is-ancestor", older, newer)

    def run(
        self,
        *arguments: str,
        env: dict[str, str] | None = None,
        text: str = "",
        detached: bool = False,
        timeout: float | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """The command's status and output. One that is out of time has failed."""
        settings = []
        if arguments[0] == "update-index":
            settings = ["-c", "core.autocrlf=false"]
        elif arguments[0] in _COMMITTING and not self.ask("config", "user.email"):
            settings = ["-c", "user.name=capsulelog", "-c", "user.email=capsulelog@localhost"]
        try:
            done = subprocess.run(
                ["git", *settings, *arguments],
                cwd=self._folder,
                env=_environment() | (env or {}),
                input=os.fsencode(text),
                capture_output=True,
                timeout=timeout,
                check=False,
                **(system.detached() if detached else {}),
            )
        except subprocess.TimeoutExpired:
            return subprocess.CompletedProcess(arguments, 1, "", "it took too long")
        out, complaints = os.fsdecode(done.stdout), done.stderr.decode(errors="replace")
        return subprocess.CompletedProcess(arguments, done.returncode, out, complaints)

    def files(self, names: Iterable[str], limit: int) -> Iterator[tuple[str, bytes]]:
        """The content of each `commit:path` that exists and is within the limit, one at a time."""
        names = list(names)
        with TemporaryFile() as asked:
            asked.writelines(os.fsencode(f"{name}\n") for name in names)
            asked.seek(0)
            with subprocess.Popen(
                ["git", "cat-file", "--batch=%(objectsize)"],
                cwd=self._folder,
                env=_environment(),
                stdin=asked,
                stdout=subprocess.PIPE,
            ) as reader:
                assert reader.stdout
                for name in names:
                    if (size := reader.stdout.readline().strip()).isdigit():
                        for at in range(0, int(size) + 1, limit + 1):  # A newline follows it.
                            data = reader.stdout.read(min(limit + 1, int(size) + 1 - at))
                        if int(size) <= limit:
                            yield name, data[:-1]
        if reader.returncode:
            raise CapsulelogError(f"git cannot read the history of {self._folder}")


def _environment() -> dict[str, str]:
    environment = {**os.environ, "GIT_LITERAL_PATHSPECS": "1"}
    environment.pop("CAPSULELOG_KEY", None)  # Hooks and helpers have no need of it.
    return environment
