"""A real capsule-emit ledger, from 0.1.0's workflow to a browser, through every mishap."""

import re
import subprocess
import sys

import pytest

import capsulelog
from capsulelog.extras.server import PagesServer
from log.repositories import Remote, commit_all, git, sizes_signed
from log.runner import Runner, write_released_workflow
from support import cli
from support.browser import visit
from support.logs import another_machine


@pytest.fixture
def _small_verifier():
    """Here the site carries the real one."""


class Operator:
    """An agent's checkout, and the repository, runner and host behind it."""

    def __init__(self, remote, pages):
        self.remote, self.pages, self.work = remote, pages, remote.clone("work")
        self.key, self.links, self.orders = remote.home / "log.key", [], 0
        options = ["--url", pages.url, "--key", self.key]
        self.vkey = cli("init", self.work / "site", *options).stdout.strip()
        write_released_workflow(self.work, "publish.yml", pages.url)
        (self.work / "capsules").mkdir()
        (remote.home / "agent").mkdir()
        secret = self.key.read_text()
        self.runner = Runner(remote, pages, small=False, secrets__CAPSULELOG_KEY=secret)
        commit_all(self.work)
        git(self.work, "push", "--set-upstream", "origin", "main")

    def emit(self):
        """The agent acts once more. Returns its ledger."""
        self.orders += 1
        script = (
            "import capsule_emit; capsule_emit.seal("
            f"{{'po': {self.orders}}}, action='order', operator='acme', developer='buyer')"
        )
        subprocess.run([sys.executable, "-c", script], cwd=self.remote.home / "agent", check=True)
        return self.remote.home / "agent/capsule-ledger"

    def push_ledger(self):
        git(self.work, "pull", "--no-rebase", "--no-edit")
        segments = sorted(self.emit().glob("segments/*.jsonl"))
        (self.work / "capsules/ledger.jsonl").write_bytes(
            b"".join(s.read_bytes() for s in segments)
        )
        commit_all(self.work)
        git(self.work, "push")

    def workflow_passes(self):
        assert self.runner.run() is None
        self.links.append(re.search(r"http://\S+/c/\S+", self.runner.output)[0])
        assert self.live_size() == self.orders

    def workflow_refuses(self, reason):
        before = self.live_size()
        assert self.runner.run() == "Publish"
        assert reason in self.runner.output
        assert self.live_size() == before

    def publish_by_hand(self, *options, status):
        site, ledger = self.work / "site", self.remote.home / "agent/capsule-ledger"
        with another_machine():
            return cli("publish", site, ledger, "--key", self.key, *options, status=status).stderr

    def live_size(self):
        checkpoint = self.pages.root / "checkpoint"
        return checkpoint.exists() and int(checkpoint.read_text(encoding="utf-8").split("\n")[1])


def test_each_mishap_is_refused_or_repaired(remote, tmp_path, serve, page):
    operator = Operator(remote, serve(PagesServer(tmp_path / "live", 0, "/repo/")))
    work, live = operator.work, operator.pages.root
    operator.push_ledger()
    operator.workflow_passes()
    (earliest := tmp_path / "earliest").write_bytes((live / "checkpoint").read_bytes())

    # The commit that signed is reverted. The job before it is finished again.
    remote.revert("HEAD")
    operator.push_ledger()
    operator.workflow_passes()

    # A whole append is reverted before it was deployed, so only the history shows it.
    operator.push_ledger()
    assert operator.runner.run(deploys=False) == "Read the live checkpoint back"
    remote.revert("HEAD", "HEAD~")
    operator.workflow_refuses("revert that revert")
    remote.revert("HEAD", "HEAD~")
    operator.workflow_passes()

    # The branch is forced back, so only the live site shows it, and then that goes down too.
    tip = remote.tip()
    git(work, "push", "--force")
    operator.workflow_refuses(f"already signed 3 at {operator.pages.url}")
    kept = (live / "checkpoint").rename(tmp_path / "kept")
    operator.workflow_refuses("has no checkpoint")
    (live / "checkpoint").write_text("<html>Back soon</html>")
    assert operator.runner.run("workflow_dispatch", first_deployment="true") == "Publish"
    kept.replace(live / "checkpoint")
    git(remote.path, "update-ref", "refs/heads/main", tip)

    # Of two push URLs, the one that is fetched from refuses.
    replica = Remote(tmp_path, "replica.git")
    git(remote.path, "push", replica.path, "main")
    for url in (replica.path.as_uri(), remote.path.as_uri()):
        git(work, "remote", "set-url", "--add", "--push", "origin", url)
    remote.hook("pre-receive", "exit 1")
    operator.emit()
    assert "nothing was published" in operator.publish_by_hand("--push", status=2)
    remote.hook("pre-receive", "true")

    # The push lands, but the checkout cannot follow. A publish without --push comes next.
    (work / ".git/index.lock").touch()
    assert "index.lock" in operator.publish_by_hand("--push", status=2)
    operator.emit()
    assert "would fork the log" in operator.publish_by_hand("--no-push", status=1)
    (work / ".git/index.lock").unlink()
    operator.push_ledger()
    operator.workflow_passes()

    assert sizes_signed(remote.path, replica.path, work) == [1, 2, 3, 4, 5, 6]
    assert capsulelog.audit(operator.pages.url, log_key=operator.vkey, since=earliest)
    assert len(set(operator.links)) == 4
    for link in operator.links:
        assert visit(page, link) == "verified"
