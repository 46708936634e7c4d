"""The generated workflows: linted, and their shell steps run as a runner would run them."""

import os
import re
import shutil
import subprocess
import sys
from itertools import count
from zipfile import ZipFile

import pytest
import yaml

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.github import MirrorWorkflow, PublishWorkflow
from capsulelog.server import PagesServer
from support import cli, tool
from support.logs import Log, capsule, ledger
from writing.repositories import Remote, commit_all, git

_runs = count()
WITH_A_SMALL_VERIFIER = f"""#!{sys.executable}
from capsulelog.cli import main
from capsulelog.derived import assets
assets._runtime = dict
main()
"""


def lint(path):
    """actionlint 1.7 predates `queue`."""
    tool("shellcheck")
    unknown = '^unexpected key "queue" for "concurrency" section'
    done = subprocess.run([tool("actionlint"), "-ignore", unknown, path], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
    workflow = yaml.safe_load(path.read_text())
    assert workflow["permissions"] == {}
    assert workflow["concurrency"]["queue"] == "max"
    assert {name: job["permissions"] for name, job in workflow["jobs"].items()} == {
        "update": {"contents": "write"},
        "deploy": {"pages": "write", "id-token": "write"},
    }


class Runner:
    """Runs the shell steps of a remote's workflow, and stands in for GitHub's own actions."""

    def __init__(self, remote, pages, *, install=False, **context):
        self._remote, self._pages, self._install = remote, pages, install
        self._context = {name.replace("__", "."): value for name, value in context.items()}

    def run(self, event="push", *, deploys=True):
        """The name of the step that failed, if one did."""
        number = next(_runs)
        self._work = self._remote.clone(f"run-{number}", "--depth=1")
        (temp := self._remote.home / f"temp-{number}").mkdir()
        self._values = self._context | {"steps.deploy.outputs.page_url": self._pages.url}
        self._env = os.environ | {
            "PATH": os.pathsep.join([str(temp), os.environ["PATH"]]),
            "RUNNER_TEMP": str(temp),
            "XDG_STATE_HOME": str(temp / "state"),
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_PATH": str(temp / "path"),
            "GITHUB_EVENT_NAME": event,
            "GITHUB_RUN_ID": str(number),
            "PIP_NO_INDEX": "1",
            "TRIES": "1",
        }
        if not self._install:
            (temp / "capsulelog").write_text(WITH_A_SMALL_VERIFIER)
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
            if subprocess.run(shell, cwd=self._work, env=env, timeout=120).returncode:
                return step["name"]
            for line in (temp / "output").read_text().splitlines():
                name, _, value = line.partition("=")
                self._values[f"steps.{step['id']}.outputs.{name}"] = value
            self._env["PATH"] = ":".join([*(temp / "path").read_text().split(), self._env["PATH"]])
        return None


def stand_in_wheel(folder):
    """It installs a `capsulelog` that runs this checkout, and needs no registry."""
    folder.mkdir()
    with ZipFile(folder / "standin-1-py3-none-any.whl", "w") as wheel:
        files = {
            "standin.py": "import os, sys\ndef main():\n    os.execv(%r, [%r, '-m', 'capsulelog', "
            "*sys.argv[1:]])\n".replace("%r", repr(sys.executable)),
            "standin-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: standin\nVersion: 1\n",
            "standin-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "standin-1.dist-info/entry_points.txt": "[console_scripts]\ncapsulelog = standin:main",
            "standin-1.dist-info/RECORD": "",
        }
        for name, text in files.items():
            wheel.writestr(name, text)
    return f"./{folder.name}/standin-1-py3-none-any.whl"


@pytest.fixture
def remote(tmp_path):
    return Remote(tmp_path)


@pytest.fixture
def pages(tmp_path, serve):
    return serve(PagesServer(tmp_path / "live", 0, "/repo/"))


def push(repository):
    commit_all(repository)
    git(repository, "push", "origin", "main")


def test_from_a_ledger_to_a_live_site(remote, pages, tmp_path):
    repository, key, one = remote.clone("work"), tmp_path / "log.key", capsule()
    options = ["--url", pages.url, "--key", key, "--github", repository, "--source", "unused==1"]
    done = cli("init", repository / "site", *options)
    assert f"gh secret set CAPSULELOG_KEY < {key}" in done.stderr
    lint(repository / ".github/workflows/capsulelog-publish.yml")
    source = stand_in_wheel(repository / "vendor")
    ledger(repository / "capsules/ledger.jsonl", [one])
    push(repository)
    context = {"secrets__CAPSULELOG_KEY": key.read_text(), "vars__CAPSULELOG_SOURCE": source}
    assert Runner(remote, pages, install=True, **context).run() is None
    assert capsulelog.verify(one["capsule_id"], log=pages.url, log_key=done.stdout.strip())


def test_the_publish_workflows_guards(remote, pages):
    repository = remote.clone("work")
    log = Log(remote.home, pages.url, site=repository)
    PublishWorkflow(repository, repository, pages.url, log.key, None).write()
    push(repository)
    assert Runner(remote, pages).run() == "Publish"
    runner = Runner(remote, pages, secrets__CAPSULELOG_KEY=log.key.read_text())
    assert runner.run() is None

    ledger(repository / "capsules/ledger.jsonl", [capsule()])
    push(repository)
    assert runner.run(deploys=False) == "Read the live checkpoint back"
    assert runner.run() is None
    assert not (pages.root / "capsules").exists()

    git(remote.path, "update-ref", "refs/heads/main", "main~")
    assert runner.run() == "Compare with the live log"
    assert not runner.deployed

    git(repository, "rm", "checkpoint", "log.json", "index.html")
    successor = Log(remote.home / "successor", pages.url, site=repository)
    push(repository)
    assert Runner(remote, pages, secrets__CAPSULELOG_KEY=successor.key.read_text()).run() is None


def test_the_mirror_workflow(remote, pages, tmp_path, serve):
    origin = serve(PagesServer(tmp_path / "site", 0))
    log, repository, key = Log(tmp_path, origin.url), remote.clone("work"), tmp_path / "w.key"
    log.add(capsule())
    capsulelog.witness_key("w.example", key)
    options = ["--log-key", log.vkey, "--witness-key", key, "--github", repository]
    assert "WITNESS_KEY" in cli("mirror", origin.url, repository / "logs", *options).stderr
    lint(repository / ".github/workflows/capsulelog-mirror.yml")
    push(repository)
    runner, tip = Runner(remote, pages, secrets__WITNESS_KEY=key.read_text()), remote.tip()
    assert runner.run() is None
    assert runner.deployed
    assert remote.tip() != tip, "the next deployment would repeat this one's commit"
    assert runner.run("schedule") is None
    assert not runner.deployed

    log.add(capsule())
    assert Runner(remote, pages).run("schedule") == "Mirror"
    assert runner.run("schedule") is None
    [checkpoint] = pages.root.glob("*/checkpoint")
    assert re.search(r"(?s)\n2\n.*— w\.example", checkpoint.read_text())

    log.add(capsule())
    (log.site / "tile/0/000.p/3").write_bytes(bytes(96))
    assert runner.run("schedule") == "Raise the alarm"
    assert "\n2\n" in checkpoint.read_text()


def test_a_mirror_without_a_witness_key(tmp_path, log):
    MirrorWorkflow(tmp_path, tmp_path, "https://log.example", None, None, ()).write(log.vkey)
    lint(path := tmp_path / ".github/workflows/capsulelog-mirror.yml")
    assert "WITNESS_KEY" not in path.read_text()


@pytest.mark.parametrize(
    ("repository", "site", "key", "source", "reason"),
    [
        ("absent", "absent/site", "key", None, "not a directory"),
        ("repo", "site", "key", None, "must be inside"),
        ("repo", "repo/site", "repo/key", None, "which is public"),
        ("repo", "repo/capsules/site", "key", None, "for the ledger"),
        ("repo", "repo/site", "key", "${{ secrets.X }}", "cannot be used"),
    ],
)
def test_what_a_workflow_cannot_hold(tmp_path, repository, site, key, source, reason):
    (tmp_path / "repo").mkdir()
    with pytest.raises(CapsulelogError, match=reason):
        PublishWorkflow(
            tmp_path / repository, tmp_path / site, "https://a.example", tmp_path / key, source
        )
