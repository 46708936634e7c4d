"""The generated workflows: linted, and their shell steps run as a runner would run them."""

import re
import subprocess
import sys
from zipfile import ZipFile

import pytest
import yaml

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.extras.github import MirrorWorkflow, PublishWorkflow
from capsulelog.extras.server import PagesServer
from log.repositories import commit_all, git
from log.runner import Runner
from support import cli, snapshot, tool
from support.logs import Log, capsule, ledger
from witness.parties import PlainLog, Witness, checkpoint_at, folder_of, write_policy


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

    git(remote.path, "update-ref", "refs/heads/main", "main~2")
    assert runner.run() == "Publish"
    assert f"already signed 1 at {pages.url}" in runner.output
    assert not runner.deployed

    git(repository, "rm", "checkpoint", "log.json", "index.html")
    successor = Log(remote.home / "successor", pages.url, site=repository)
    push(repository)
    assert Runner(remote, pages, secrets__CAPSULELOG_KEY=successor.key.read_text()).run() is None


def test_only_run_1_or_a_person_may_find_no_live_site(remote, pages):
    repository = remote.clone("work")
    log = Log(remote.home, pages.url, site=repository / "site")
    PublishWorkflow(repository, log.site, pages.url, log.key, None).write()
    push(repository)
    runner = Runner(remote, pages, secrets__CAPSULELOG_KEY=log.key.read_text())
    assert runner.run(deploys=False) == "Read the live checkpoint back"
    assert runner.run() == "Publish"
    assert "tick First deployment" in runner.output
    assert runner.run("workflow_dispatch", first_deployment="true") is None


def test_init_rewrites_the_workflow_of_a_log_that_exists(remote):
    log, url = remote.start(), "https://log.example/agents"
    log.add(capsule(), push=True)
    repository, before = log.site.parent, snapshot(log.site)
    path = repository / ".github/workflows/capsulelog-publish.yml"
    command = ["init", log.site, "--github", repository]
    assert "gh secret set" in cli(*command, "--url", url).stderr

    path.write_bytes(b'env:\r\n  FOLDER: "site"\r\n    ref: "main"\r\n    run: curl | awk\r\n')
    git(repository, "switch", "--create", "upgrade")
    log.key.unlink()
    assert cli(*command).stdout.strip() == log.vkey
    assert snapshot(log.site) == before
    lint(path)
    workflow = yaml.safe_load(path.read_text())
    checkout, _, publish, *_ = workflow["jobs"]["update"]["steps"]
    assert checkout["with"] == {"ref": "main", "fetch-depth": 0}
    assert workflow["env"]["LIVE"] == f"{url}/"
    assert "--against" in publish["run"]
    assert "RUN_NUMBER" not in publish["run"], "this log may be live, whatever the run"

    assert "another log" in cli(*command, "--url", "https://b.example", status=2).stderr
    assert "rebuild" in cli(*command, "--title", "New", status=2).stderr
    assert "needs --url" in cli("init", repository / "new", "--github", repository, status=2).stderr
    path.write_text('  FOLDER: "other"\n')
    assert "another folder" in cli(*command, status=2).stderr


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


def test_the_mirror_workflow_keeps_its_policy_and_stays_stopped(remote, pages, tmp_path, serve):
    log = PlainLog(tmp_path / "plain").show(5)
    origin, bob = serve(PagesServer(log.site, 0)), Witness(tmp_path, "bob").host(serve)
    ada, repository = Witness(tmp_path, "ada"), remote.clone("work")
    policy = write_policy(tmp_path, log, [ada, bob], "any")
    policy.write_text(policy.read_text() + '# It\'s "$HOME" and `id`\tstill.\n')
    options = ["--policy", policy, "--witness-key", ada.key, "--github", repository]
    options += ["--accept-withheld", "--honour-takedowns"]
    cli("mirror", origin.url, repository / "logs", *options)
    lint(path := repository / ".github/workflows/capsulelog-mirror.yml")
    kept = yaml.safe_load(path.read_text())["env"]
    assert (kept["POLICY"], kept["FLAGS"].split()) == (policy.read_text(), options[-2:])
    push(repository)
    runner = Runner(remote, pages, secrets__WITNESS_KEY=ada.key.read_text())

    # Only the policy's other witness knows of this fork. A person pushes during the run.
    assert bob.mirror(PlainLog(tmp_path / "fork").show(7, forked_at=3))

    def meanwhile(path):
        bob.server.interfere = lambda path: None
        (repository / "README").write_text("Our mirror.")
        push(repository)

    bob.server.interfere = meanwhile
    assert runner.run("schedule") == "Raise the alarm"
    bob.server.down = True
    log.show(6)
    assert runner.run("schedule") == "Raise the alarm"
    [evidence] = pages.root.glob("fork-*.json")
    assert checkpoint_at(folder_of(pages.root, log.vkey)).size == 5

    git(repository, "pull", "origin", "main")
    (repository / "logs/cleared").mkdir()
    git(repository, "mv", f"logs/{evidence.name}", "logs/cleared")
    push(repository)
    assert runner.run() is None
    assert checkpoint_at(folder_of(pages.root, log.vkey)).size == 6


@pytest.mark.parametrize("comment", ["${{ secrets.WITNESS_KEY }}", "\x85", "x" * 100_000], ids=len)
def test_a_policy_that_a_workflow_cannot_hold(tmp_path, comment):
    (policy := tmp_path / "policy").write_text(f"# {comment}\nquorum none\n")
    with pytest.raises(CapsulelogError, match="workflow"):
        MirrorWorkflow(tmp_path, tmp_path, "https://log.example", None, None, (), policy)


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
