"""A stand-in for GitHub Actions."""

import os
import re
import shutil
import subprocess
import sys
from itertools import count

import yaml

from log.repositories import git

_runs = count()
_COMMAND = f"""#!{sys.executable}
from capsulelog.cli import main
from capsulelog.site import assets
if {{}}:
    assets._runtime = dict
main()
"""


class Runner:
    """Runs the shell steps of a remote's workflow, and stands in for GitHub's own actions."""

    def __init__(self, remote, pages, *, install=False, small=True, **context):
        self._remote, self._pages, self._install = remote, pages, install
        self._small, self._numbers = small, count(1)
        self._context = {name.replace("__", "."): value for name, value in context.items()}

    def run(self, event="push", *, deploys=True, **inputs):
        """The name of the step that failed, if one did."""
        number, self.output = next(_runs), ""
        self._work = self._remote.clone(f"run-{number}", *self._depth())
        (temp := self._remote.home / f"temp-{number}").mkdir()
        self._values = self._context | {"steps.deploy.outputs.page_url": self._pages.url}
        self._values |= {f"inputs.{name}": value for name, value in inputs.items()}
        self._env = os.environ | {
            "PATH": os.pathsep.join([str(temp), os.environ["PATH"]]),
            "RUNNER_TEMP": str(temp),
            "XDG_STATE_HOME": str(temp / "state"),
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_PATH": str(temp / "path"),
            "GITHUB_EVENT_NAME": event,
            "GITHUB_RUN_ID": str(number),
            "GITHUB_RUN_NUMBER": str(next(self._numbers)),
            "PIP_NO_INDEX": "1",
            "TRIES": "1",
        }
        if not self._install:
            (temp / "capsulelog").write_text(_COMMAND.format(self._small))
            (temp / "capsulelog").chmod(0o755)
        [path] = (self._work / ".github/workflows").iterdir()
        workflow = yaml.safe_load(path.read_text())
        self._env |= workflow["env"]
        update, deploy = workflow["jobs"].values()
        failed = self._steps(update, temp)
        for name, value in update["outputs"].items():
            self._values[f"needs.update.outputs.{name}"] = self._expand(value)
        needed = re.findall(r"needs\.[\w.]+", deploy.get("if", ""))
        self.deployed = all(map(self._values.get, needed)) if needed else not failed
        if not self.deployed:
            return failed
        if deploys:
            shutil.rmtree(self._pages.root, ignore_errors=True)
            shutil.copytree(temp / "site", self._pages.root, ignore=shutil.ignore_patterns(".*"))
        return self._steps(deploy, temp) or failed

    def _depth(self):
        [path] = git(
            self._remote.path, "ls-tree", "--name-only", "main", ".github/workflows/"
        ).split()
        workflow = yaml.safe_load(git(self._remote.path, "show", f"main:{path}"))
        depth = workflow["jobs"]["update"]["steps"][0]["with"].get("fetch-depth", 1)
        return [f"--depth={depth}"] if depth else []

    def _expand(self, text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: self._values.get(found[1], ""), text)

    def _steps(self, job, temp):
        for step in job["steps"]:
            if "run" not in step or (step["name"].startswith("Install") and not self._install):
                continue
            if "if" in step:
                name, value = re.fullmatch(r"(\S+) != '(.*)'", step["if"]).groups()
                if self._values[name] == value:
                    continue
            assert "${{" not in step["run"]
            for name in ("output", "path"):
                (temp / name).write_text("")
            env = self._env | {k: self._expand(v) for k, v in step.get("env", {}).items()}
            shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            done = subprocess.run(
                shell,
                cwd=self._work,
                env=env,
                timeout=120,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            print(done.stdout)
            self.output += done.stdout
            if done.returncode:
                return step["name"]
            for line in (temp / "output").read_text().splitlines():
                name, _, value = line.partition("=")
                self._values[f"steps.{step['id']}.outputs.{name}"] = value
            self._env["PATH"] = ":".join([*(temp / "path").read_text().split(), self._env["PATH"]])
        return None
