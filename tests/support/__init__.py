"""What the tests share."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import warm

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "capsulelog"]
OUTSIDE = dict(os.environ)
"""The environment that the tests were started in, for a program that fetches packages."""


def need(present, what):
    """Skip a test whose outside requirement is absent, except in CI, where it must be there."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def tool(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    need(found, f"the program {names[0]}")
    return found


def cli(*arguments, status=0, cwd=None, **options):
    """Run a command. Any of `subprocess.run`'s options gives it a new interpreter, and pipes."""
    arguments = [*map(str, arguments)]
    if options:
        done = subprocess.run(
            [*COMMAND, *arguments], capture_output=True, text=True, timeout=120, cwd=cwd, **options
        )
    else:
        done = warm.run(arguments, timeout=120, cwd=cwd)
    assert "Traceback" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def cli_json(*arguments):
    """The JSON that a command prints, once its exit status is seen to match the verdict."""
    done = cli(*arguments, "--json", status=None)
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    assert done.returncode == {"verified": 0, "failed": 1, "incomplete": 3}[result["verdict"]]
    return result


def snapshot(folder):
    files = {}
    for parent, _, names in os.walk(folder):
        for path in (f"{parent}/{name}" for name in names if name != ".lock"):
            with open(path, "rb", buffering=0) as file:
                files[path.removeprefix(f"{folder}/")] = file.read()
    return files


def statuses(result):
    details = result if isinstance(result, dict) else result.details
    return {check["name"]: check["status"] for check in details["checks"]}
