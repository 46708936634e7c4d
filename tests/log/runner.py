"""A stand-in for GitHub Actions and Pages, with the faults that their users report."""

import os
import re
import shutil
import subprocess
from itertools import count
from pathlib import Path

import yaml

from capsuleverify.tlog.checkpoint import origin_hash
from log.repositories import git
from support import warm

_jobs = count()
_SMALL = f"from capsulelog.site import assets; assets._runtime = dict; {warm.MAIN}"


def write_released_workflow(repository, name, url, vkey=""):
    """As 0.1.0 wrote it, for the folder `site` or, if it is a mirror's, `logs`."""
    text = (Path(__file__).parent / "workflows-0.1.0" / name).read_text()
    values = {"URL": url, "VKEY": vkey, "HASH": origin_hash(vkey.partition("+")[0])}
    path = repository / f".github/workflows/capsulelog-{name}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(re.sub("THE-([A-Z]+)", lambda found: values[found[1]], text))
    return path


class Runner:
    """Runs the shell steps of a remote's workflow, and stands in for GitHub's own actions."""

    def __init__(self, remote, pages, *, install=False, small=True, **context):
        self._remote, self._pages, self._install = remote, pages, install
        self._small, self._number, self._served = small, 0, set()
        self.context = {name.replace("__", "."): value for name, value in context.items()}
        self.context.setdefault("github.event.repository.default_branch", "main")

    def run(self, event="push", *, deploys=True, **inputs):
        """The name of the first step that failed, if one did.

        With `deploys` false, a deployment reports success and changes nothing. With None it fails.
        """
        self._number += 1
        self._commit, self._attempt, self._artifacts = self._remote.tip(), 0, []
        [path] = git(
            self._remote.path, "ls-tree", "--name-only", "main", ".github/workflows/"
        ).split()
        self._workflow = yaml.safe_load(git(self._remote.path, "show", f"main:{path}"))
        self._values = self.context | {"github.event_name": event}
        self._values |= {f"inputs.{name}": value for name, value in inputs.items()}
        return self.rerun(deploys=deploys)

    def rerun(self, only=None, *, deploys=True):
        """The last run's next attempt: all of its jobs, or only one."""
        self._attempt += 1
        self._values["github.run_attempt"] = str(self._attempt)
        self._deploys, self.deployed, self.output, failed = deploys, False, "", None
        for name, job in self._workflow["jobs"].items():
            condition = job.get("if", "")
            if only in (None, name) and self._holds(condition):
                if failed and "!cancelled()" not in condition:
                    break
                outcome = self._job(job)
                failed = failed or outcome
                for key, value in job.get("outputs", {}).items():
                    self._values[f"needs.{name}.outputs.{key}"] = self._expand(value)
        return failed

    def _holds(self, condition):
        def holds(term):
            if found := re.fullmatch(r"(\S+) != '(.*)'", term):
                return self._values.get(found[1], "") != found[2]
            assert re.fullmatch(r"!?([\w.]+|cancelled\(\))", term), term
            return bool(self._values.get(term.lstrip("!"))) != term.startswith("!")

        terms = condition.removeprefix("${{ ").removesuffix(" }}").split(" && ")
        return not condition or all(map(holds, terms))

    def _expand(self, text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: self._values.get(found[1], ""), text)

    def _job(self, job):
        """Each has a machine of its own."""
        self._work = self._remote.home / f"job-{next(_jobs)}"
        self._temp = temp = self._work.with_suffix(".temp")
        self._work.mkdir()
        temp.mkdir()
        self._values = {k: v for k, v in self._values.items() if not k.startswith("steps.")}
        self._values["runner.temp"] = str(temp)
        self._env = os.environ | self._workflow["env"]
        self._env |= {
            "PATH": os.pathsep.join([str(temp), os.environ["PATH"]]),
            "RUNNER_TEMP": str(temp),
            "XDG_STATE_HOME": str(temp / "state"),
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_PATH": str(temp / "path"),
            "GITHUB_EVENT_NAME": self._values["github.event_name"],
            "GITHUB_REPOSITORY": "owner/repo",
            "GITHUB_RUN_ID": str(self._number),
            "GITHUB_RUN_NUMBER": str(self._number),
            "PIP_NO_INDEX": "1",
            "TRIES": "1",
        }
        asked = "api repos/owner/repo/pages --jq .html_url"
        (temp / "gh").write_text(f'#!/bin/sh\n[ "$*" = "{asked}" ] && echo {self._pages.url}\n')
        (temp / "gh").chmod(0o755)
        if not self._install:
            warm.install(temp, _SMALL if self._small else warm.MAIN)
        for step in job["steps"]:
            run = self._action if "uses" in step else self._script
            if self._holds(step.get("if", "")) and not run(step):
                return step.get("name") or step["uses"].partition("@")[0]
        return None

    def _action(self, step):
        given = {name: self._expand(str(value)) for name, value in step.get("with", {}).items()}
        match step["uses"].partition("@")[0]:
            case "actions/checkout":
                depth = [] if given.get("fetch-depth") == "0" else ["--depth=1"]
                self._remote.clone(self._work.name, "--branch", given["ref"], *depth)
            case "actions/upload-pages-artifact":
                self._artifacts.append((given.get("name", "github-pages"), given["path"]))
            case "actions/deploy-pages":
                return self._deploy(given.get("artifact_name", "github-pages"))
            case unknown:
                raise AssertionError(unknown)
        return True

    def _deploy(self, artifact):
        folders = [folder for name, folder in self._artifacts if name == artifact]
        if len(folders) != 1 or self._deploys is None:
            return False
        self.deployed = True
        self._values["steps.deploy.outputs.page_url"] = self._pages.url
        # A second deployment for one commit is reported as a success, and never served.
        if self._deploys and self._commit not in self._served:
            self._served.add(self._commit)
            shutil.rmtree(self._pages.root, ignore_errors=True)
            shutil.copytree(folders[0], self._pages.root, ignore=shutil.ignore_patterns(".*"))
        return True

    def _script(self, step):
        if step["name"].startswith("Install") and not self._install:
            return True
        assert "${{" not in step["run"]
        outputs, paths = self._temp / "output", self._temp / "path"
        outputs.write_text("")
        paths.write_text("")
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=self._work,
            env=self._env | {k: self._expand(v) for k, v in step.get("env", {}).items()},
            timeout=120,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(done.stdout)
        self.output += done.stdout
        for line in outputs.read_text().splitlines():
            name, _, value = line.partition("=")
            self._values[f"steps.{step['id']}.outputs.{name}"] = value
        self._env["PATH"] = ":".join([*paths.read_text().split(), self._env["PATH"]])
        return done.returncode == 0
