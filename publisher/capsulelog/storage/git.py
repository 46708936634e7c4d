"""Running git."""

import os
import subprocess
from pathlib import Path
from typing import Any

from ..errors import CapsulelogError


class Git:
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
        return self.run(*arguments).returncode == 0

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.succeeds("merge-base", "--is-ancestor", older, newer)

    def run(
        self,
        *arguments: str,
        env: dict[str, str] | None = None,
        text: str = "",
        detached: bool = False,
    ) -> subprocess.CompletedProcess[str]:
        environment = {**os.environ, **(env or {}), "GIT_LITERAL_PATHSPECS": "1"}
        environment.pop("CAPSULELOG_KEY", None)  # Hooks and helpers have no need of it.
        settings = []
        if arguments[0] == "update-index":
            settings = ["-c", "core.autocrlf=false"]
        elif arguments[0] in ("commit", "commit-tree", "merge") and not self.ask(
            "config", "user.email"
        ):
            settings = ["-c", "user.name=capsulelog", "-c", "user.email=capsulelog@localhost"]
        return subprocess.run(
            ["git", *settings, *arguments],
            cwd=self._folder,
            env=environment,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            start_new_session=detached,
            check=False,
        )
