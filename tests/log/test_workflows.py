"""The generated workflows: linted, and their shell steps run as a runner would run them."""

import re
import subprocess
import sys
import time
import tomllib
from hashlib import sha256
from zipfile import ZipFile

import pytest
import yaml
from packaging.requirements import Requirement

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.extras.github import LogWorkflow, MirrorWorkflow
from capsulelog.extras.server import PagesHandler, PagesServer
from log.repositories import commit_all, git
from log.runner import Runner, write_released_workflow
from support import ROOT, cli, snapshot, tool
from support.logs import Log, capsule, chain, ledger
from witness.parties import PlainLog, Witness, checkpoint_at, folder_of, write_policy

PINS = ".github/capsulelog-requirements.txt"


def lint(path):
    """actionlint 1.7 predates `queue`."""
    tool("shellcheck")
    unknown = '^unexpected key "queue" for "concurrency" section'
    done = subprocess.run([tool("actionlint"), "-ignore", unknown, path], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
    workflow = yaml.safe_load(path.read_text())
    assert workflow["permissions"] == {}
    jobs = workflow["jobs"]
    assert workflow["concurrency"].get("queue") == ("max" if "update" in jobs else None)
    deploy = jobs.pop("deploy")
    assert deploy["permissions"] == {"contents": "read", "pages": "write", "id-token": "write"}
    assert "secrets." not in str(deploy)
    for job in jobs.values():
        assert job["permissions"].items() <= {"contents": "write", "pages": "read"}.items()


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


class CachingHandler(PagesHandler):
    """Keeps the first copy of each file for ever, whatever the query."""

    def _send(self, status, body, *rest, **headers):
        if status == 200:
            body = self.server.cache.setdefault(self.path.partition("?")[0], body)
        super()._send(status, body, *rest, **headers)


def live_size(pages):
    return checkpoint_at(pages.root).size


@pytest.fixture
def deploying(remote, pages):
    """A log whose workflow only deploys, and has done so for one entry."""
    log = Log(remote.home, pages.url, site=remote.clone("work") / "site")
    LogWorkflow(log.site.parent, log.site, pages.url, log.key, None).write()
    push(log.site.parent)
    log.add(capsule(), push=True)
    runner = Runner(remote, pages)
    assert runner.run() is None
    return log, runner


def with_a_ledger(remote, pages, *, upgraded=True):
    """A repository that 0.1.0 set up, and a runner that has its key."""
    repository = remote.clone("work")
    log = Log(remote.home, pages.url, site=repository / "site")
    path = write_released_workflow(repository, "publish.yml", pages.url)
    (repository / "capsules").mkdir()
    (repository / "capsules/.gitkeep").touch()
    if upgraded:
        assert "capsules/ is public" in cli("init", log.site, "--github", repository).stderr
        lint(path)
    push(repository)
    return log, Runner(remote, pages, secrets__CAPSULELOG_KEY=log.key.read_text())


def push_ledger(log, capsules):
    git(log.site, "pull", "origin", "main")
    ledger(log.site.parent / "capsules/ledger.jsonl", capsules)
    push(log.site.parent)


def test_from_a_ledger_to_a_live_site(remote, pages, tmp_path):
    repository, key = remote.clone("work"), tmp_path / "log.key"
    done = cli(
        "init", repository / "site", "--url", pages.url, "--key", key, "--github", repository
    )
    assert "--push" in done.stderr
    assert "secret set" not in done.stderr
    lint(repository / ".github/workflows/capsulelog-deploy.yml")
    push(repository)
    runner = Runner(remote, pages)
    assert runner.run() is None

    one, refused = capsule(), capsule() | {"operator": "never-in-git"}
    source = ledger(tmp_path / "ledger.jsonl", [one, refused])
    cli("publish", repository / "site", source, "--key", key, "--push", "--keep-going", status=1)
    assert runner.run() is None
    assert capsulelog.verify(one["capsule_id"], log=pages.url, log_key=done.stdout.strip())
    ever = git(remote.path, "log", "--all", "--format=", "--name-only").split()
    outside = {path for path in ever if not path.startswith("site/")}
    assert outside == {".github/workflows/capsulelog-deploy.yml"}
    assert not git(remote.path, "log", "--all", "-Snever-in-git")


def test_a_job_that_is_only_committed_is_not_served(deploying, remote, pages):
    log, runner = deploying
    log.add(capsule(), push=True)
    git(remote.path, "update-ref", "refs/heads/main", "main~")
    assert git(remote.path, "ls-tree", "main", "site/journal/")
    assert runner.run() is None
    assert live_size(pages) == 1
    assert not (pages.root / "journal").exists()


def test_a_rerun_deploys_the_branch_as_it_is_now(deploying, pages):
    log, runner = deploying
    log.add(capsule(), push=True)
    assert runner.run(deploys=None) == "actions/deploy-pages"
    log.add(capsule(), push=True)
    assert runner.rerun() is None
    assert live_size(pages) == 3


def test_the_read_back_sees_past_a_cache_and_beyond_the_checkpoint(deploying, pages):
    log, runner = deploying
    capsulelog.rebuild(log.site, title="The same checkpoint", push=True)
    assert runner.run(deploys=False) == "Read the deployment back"
    log.add(capsule(), push=True)
    pages.cache, pages.RequestHandlerClass = {}, CachingHandler
    assert runner.run() is None
    assert b"\n1\n" in pages.cache["/repo/checkpoint"]


def test_a_branch_that_lost_the_live_log_is_not_deployed(deploying, remote, pages):
    log, runner = deploying
    log.add(capsule(), push=True)
    assert runner.run() is None
    remote.revert("HEAD", "HEAD~")
    assert runner.run() == "Keep the live log"

    git(remote.path, "update-ref", "refs/heads/main", "main~4")
    other = remote.clone("other")
    lines = (other / "site/checkpoint").read_text().split("\n")
    (other / "site/checkpoint").write_text("\n".join([lines[0], "3", *lines[2:]]))
    push(other)
    assert runner.run() == "Keep the live log"
    assert "has lost the log that is live" in runner.output
    assert live_size(pages) == 2
    assert runner.run("workflow_dispatch", replace="true") is None
    assert live_size(pages) == 3


def test_nothing_is_deployed_over_a_site_that_cannot_be_read(deploying, pages):
    class Down(PagesHandler):
        def do_GET(self):
            self._send(503, b"")

    pages.RequestHandlerClass = Down
    assert deploying[1].run() == "Keep the live log"
    assert "cannot be read" in deploying[1].output


def test_init_rewrites_the_workflow_of_a_log_that_exists(remote):
    log, url = remote.start(), "https://log.example/agents"
    log.add(capsule(), push=True)
    repository, before = log.site.parent, snapshot(log.site)
    path = repository / ".github/workflows/capsulelog-publish.yml"
    command = ["init", log.site, "--github", repository]
    path.parent.mkdir(parents=True)
    path.write_bytes(b'env:\r\n  FOLDER: "site"\r\n    ref: "main"\r\n    run: curl | awk\r\n')
    git(repository, "switch", "--create", "upgrade")
    log.key.unlink()
    assert cli(*command).stdout.strip() == log.vkey
    assert snapshot(log.site) == before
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

    path.unlink()
    assert "--push" in cli(*command, "--url", url).stderr
    assert [one.name for one in path.parent.iterdir()] == ["capsulelog-deploy.yml"]


@pytest.mark.parametrize("upgraded", [False, True])
def test_the_guards_of_a_workflow_with_a_ledger(remote, pages, upgraded):
    log, runner = with_a_ledger(remote, pages, upgraded=upgraded)
    first = {"event": "workflow_dispatch", "first_deployment": "true"}
    assert Runner(remote, pages).run(**first) == "Publish"
    assert runner.run(**first, deploys=False).startswith("Read the")
    assert runner.run() == "Publish", "only a person may expect no live site"
    assert "tick First deployment" in runner.output
    assert runner.run(**first) is None

    push_ledger(log, [one := capsule()])
    assert runner.run() is None
    assert log.verify(one, log=pages.url)

    git(remote.path, "update-ref", "refs/heads/main", "main~2")
    assert runner.run() == "Publish"
    assert f"already signed 1 at {pages.url}" in runner.output
    assert not runner.deployed

    git(log.site, "rm", "-r", ".")
    successor = Log(remote.home / "successor", pages.url, site=log.site)
    push(log.site.parent)
    runner = Runner(remote, pages, secrets__CAPSULELOG_KEY=successor.key.read_text())
    assert runner.run(**first) is None


def test_a_site_at_the_top_is_deployed_without_the_ledger(remote, pages):
    log = Log(remote.home, pages.url, site=remote.clone("work"))
    LogWorkflow(log.site, log.site, pages.url, log.key, None).write()
    (log.site / "capsules").mkdir()
    ledger(log.site / "capsules/ledger.jsonl", [capsule()])
    push(log.site)
    assert Runner(remote, pages).run() is None
    assert not (pages.root / "capsules").exists()


def test_one_bad_capsule_fails_the_run_once_the_rest_are_live(remote, pages):
    log, runner = with_a_ledger(remote, pages)
    good, (parent, child) = capsule(), chain(2)
    push_ledger(log, [parent | {"operator": "changed"}, child, good])
    assert runner.run("workflow_dispatch", first_deployment="true") == "Report refused capsules"
    assert "leave it out and pass --allow-missing-parent" in runner.output
    assert "choose Run workflow" in runner.output
    assert log.verify(good, log=pages.url)
    assert live_size(pages) == 1

    push_ledger(log, [child, good])
    assert runner.run("workflow_dispatch", allow_missing_parent="true", deploys=None)
    assert runner.rerun("deploy") is None
    assert live_size(pages) == 2
    assert runner.run() is None


def test_a_job_with_a_key_installs_only_what_is_pinned(remote, pages):
    log, _ = with_a_ledger(remote, pages)
    repository = log.site.parent
    source, pins = stand_in_wheel(repository / "vendor"), repository / PINS
    assert pins.read_bytes() == (ROOT / "site_templates/github/requirements.txt").read_bytes()
    context = {"secrets__CAPSULELOG_KEY": log.key.read_text(), "vars__CAPSULELOG_SOURCE": source}
    runner = Runner(remote, pages, install=True, **context)
    digest = sha256((repository / source).read_bytes()).hexdigest()
    for pinned, failure in ((digest[::-1], "Install capsulelog"), (digest, None)):
        pins.write_text(f"{source} --hash=sha256:{pinned}\n")
        push(repository)
        assert runner.run("workflow_dispatch", first_deployment="true") == failure


def test_the_pins_are_what_the_project_needs_and_tests():
    def pinned(path):
        lines = (ROOT / path).read_text().replace("\\\n", "").splitlines()
        return {line.partition("==")[0]: line.split() for line in lines}

    pins, tested = pinned("site_templates/github/requirements.txt"), pinned("requirements-dev.txt")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = project["project"]["dependencies"] + project["project"]["optional-dependencies"]["ssh"]
    for wanted in map(Requirement, needed + project["build-system"]["requires"]):
        assert pins[wanted.name][0].partition("==")[2] in wanted.specifier
    for name, words in pins.items():
        assert words[-1].startswith("--hash=sha256:")
        assert "://" not in str(words)
        assert name == "pip" or words[0] == tested[name][0]


@pytest.fixture
def mirroring(remote, pages, tmp_path, serve):
    """A log, and the runner of a mirror that has been deployed once."""
    origin = serve(PagesServer(tmp_path / "site", 0))
    log, repository = Log(tmp_path, origin.url), remote.clone("work")
    cli("mirror", origin.url, repository / "logs", "--log-key", log.vkey, "--github", repository)
    push(repository)
    runner = Runner(remote, pages)
    assert runner.run() is None
    return log, runner


@pytest.mark.parametrize("deploys", [None, False], ids=["fails", "is never served"])
def test_a_mirror_deploys_again_after_a_deployment_that(mirroring, pages, deploys):
    log, runner = mirroring
    log.add(capsule())
    assert runner.run("schedule", deploys=deploys)
    assert runner.run("schedule") is None
    assert checkpoint_at(folder_of(pages.root, log.vkey)).size == 1


def test_a_quiet_mirror_keeps_its_schedule_alive(mirroring, remote, monkeypatch):
    _, runner = mirroring
    with monkeypatch.context() as patch:
        patch.setenv("GIT_COMMITTER_DATE", f"{int(time.time()) - 31 * 86400} +0000")
        assert runner.run("workflow_dispatch") is None
    tip = remote.tip()
    assert runner.run("schedule") is None
    assert git(remote.path, "rev-parse", "main~") == tip


def test_a_mirror_belongs_on_the_default_branch(mirroring, remote):
    log, runner = mirroring
    runner.context["github.event.repository.default_branch"] = "trunk"
    assert runner.run() == "Check that the schedule can run"

    repository = remote.clone("other")
    git(repository, "switch", "--create", "feature")
    (path := repository / ".github/workflows/capsulelog-mirror.yml").unlink()
    workflow = MirrorWorkflow(repository, repository / "logs", "https://a.example", None, None, ())
    assert "merge into main" in workflow.write(log.vkey)[-1]
    assert "feature" not in path.read_text()


@pytest.mark.parametrize("released", [False, True])
def test_the_mirror_workflow(remote, pages, tmp_path, serve, released):
    origin = serve(PagesServer(tmp_path / "site", 0))
    log, repository, key = Log(tmp_path, origin.url), remote.clone("work"), tmp_path / "w.key"
    log.add(capsule())
    capsulelog.witness_key("w.example", key)
    options = ["--log-key", log.vkey, "--witness-key", key, "--github", repository]
    assert "WITNESS_KEY" in cli("mirror", origin.url, repository / "logs", *options).stderr
    lint(repository / ".github/workflows/capsulelog-mirror.yml")
    if released:
        write_released_workflow(repository, "mirror.yml", origin.url, log.vkey)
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
        ("repo", "repo/site", "key", "${{ secrets.X }}", "cannot be used"),
    ],
)
def test_what_a_workflow_cannot_hold(tmp_path, repository, site, key, source, reason):
    (tmp_path / "repo").mkdir()
    with pytest.raises(CapsulelogError, match=reason):
        LogWorkflow(
            tmp_path / repository, tmp_path / site, "https://a.example", tmp_path / key, source
        )
