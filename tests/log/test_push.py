"""`--push`, between clones of a local bare repository."""

import signal
import subprocess
from collections import Counter

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError, Refused
from capsulelog.log import pushing
from capsulelog.storage import checkout
from log.history import dying_at, ids, logged, race
from log.repositories import HUNG_UP, at_push, commit_all, git, sizes_signed
from log.stores import InDirectory, at
from support import snapshot, tool
from support.logs import another_machine, capsule, ledger


@pytest.mark.parametrize("folder", ["site", ".", "a b/é*"])
def test_the_checkout_follows_the_remote(remote, folder):
    log, batch = remote.start(folder), [capsule(), capsule()]
    for one in batch:
        log.add(one, push=True)
    tip = remote.tip()
    assert log.add(*batch, push=True).details["already_logged"] == 2
    assert git(log.site, "rev-parse", "HEAD") == remote.tip() == tip
    assert not git(log.site, "status", "--porcelain")
    assert remote.published() == ids(*batch)


def test_processes_in_two_clones(remote, first):
    shared, before = capsule(), logged(snapshot(first.site))
    sites = [first.site, remote.log("second", "--depth=1").site, first.site]
    wanted = race(first, [[capsule(), shared] for _ in sites], sites, "--push")
    assert Counter(remote.published()) == wanted + Counter(before)


def test_the_loser_appends_again_on_top(remote, first):
    second, (slow, quick, both) = remote.log("second"), (capsule() for _ in range(3))

    def overtaken(push):
        with another_machine():
            second.add(both, quick, push=True)
        return push()

    with at_push(1, overtaken):
        assert first.add(slow, both, push=True).details["added"] == 1
    assert remote.published()[1:] == ids(both, quick, slow)
    assert sizes_signed(first.site, second.site, remote.path) == [1, 2, 3, 4]


def test_losing_every_race_is_an_error(first, monkeypatch):
    monkeypatch.setattr(pushing, "_ATTEMPTS", 2)
    monkeypatch.setattr(checkout.Checkout, "push", lambda *_: False)
    with pytest.raises(CapsulelogError, match="won 2 races"):
        first.add(capsule(), push=True)


@pytest.mark.parametrize("number", [1, 2])
def test_a_push_whose_answer_is_lost(remote, first, number):
    with at_push(number, lambda push: push() and HUNG_UP):
        assert first.add(one := capsule(), push=True).details["added"] == 1
    assert remote.published()[1:] == ids(one)


def test_a_rejected_push_leaves_nothing(remote, first):
    before = snapshot(first.site)
    remote.hook("pre-receive", "echo protected branch; exit 1")
    with pytest.raises(CapsulelogError, match=r"(?s)nothing was published.*protected branch"):
        first.add(capsule(), push=True)
    assert snapshot(first.site) == before
    remote.hook("pre-receive", "true")
    first.add(other := capsule(), push=True)
    assert remote.published()[1:] == ids(other)


@pytest.mark.parametrize(("word", "committed"), [("'push'", False), ("'merge'", True)])
def test_sigkill(remote, first, word, committed):
    source = ledger(first.home / "victim.jsonl", [victim := capsule()])
    command = [*dying_at("subprocess.Popen", word), "publish", first.site, source, "--push"]
    assert subprocess.run([*command, "--key", first.key]).returncode == -signal.SIGKILL
    assert len(logged(snapshot(first.site))) == 1
    first.add(other := capsule(), push=True)
    assert remote.published()[1:] == ids(*[victim] * committed, other)


def test_a_move_that_was_cut_short_is_resumed_and_spares_other_edits(remote):
    log = remote.start(".")
    (log.site / "notes").write_text("old")
    log.add(capsule(), push=True)
    ahead = remote.log("ahead")
    ahead.add(capsule(), push=True)
    git(log.site, "fetch")
    (log.site / ".git/capsulelog/moving").write_text(remote.tip())
    (log.site / "checkpoint").write_text("torn")
    (log.site / "tile/0/000.p/2").write_text("torn")
    (log.site / "notes").write_text("new")
    with pytest.raises(CapsulelogError, match="uncommitted"):
        log.add(capsule(), push=True)
    assert (log.site / "notes").read_text() == "new"
    commit_all(log.site)
    assert log.add(capsule(), push=True).details["size"] == 3


def test_a_reverted_log_is_never_pushed(remote, first):
    first.add(capsule(), push=True)
    tip = remote.tip()
    git(first.site, "revert", "--no-edit", "HEAD")
    with another_machine(), pytest.raises(Refused, match="does not extend"):
        first.add(capsule(), push=True)
    assert remote.tip() == tip


def test_a_second_history_is_never_merged(remote, first):
    second = remote.log("second")
    git(second.site, "config", "branch.main.mergeOptions", "--strategy-option=theirs")
    with another_machine():
        second.add(capsule(), capsule(), push=False)
    commit_all(second.site)
    first.add(capsule(), push=True)
    with another_machine(), pytest.raises(Refused, match="second history"):
        second.add(capsule(), push=True)
    assert len(remote.published()) == 2


def test_a_remote_that_was_forced_back(remote, first):
    git(remote.path, "update-ref", "refs/heads/main", "main~2")
    with pytest.raises(Refused, match="already signed 1"):
        remote.log("fresh").add(capsule(), push=True)


def test_an_append_that_was_committed_by_hand(remote, first):
    first.add(capsule(), push=False)
    with pytest.raises(CapsulelogError, match="uncommitted"):
        first.add(capsule(), push=True)
    git(first.site, "commit", "--all", "--message", "Without the new tiles")
    with pytest.raises(CapsulelogError, match="uncommitted"):
        first.add(capsule(), push=True)
    git(first.site, "add", "--all")
    git(first.site, "commit", "--amend", "--no-edit")
    first.add(capsule(), push=True)
    assert len(remote.published()) == 3


def test_an_unfinished_run_without_push(first, monkeypatch):
    outage = at("journal/head.json", after=True)
    with InDirectory(first, monkeypatch).intercepted(outage), pytest.raises(OSError, match="space"):
        first.add(capsule(), push=False)
    with pytest.raises(CapsulelogError, match="unfinished change"):
        first.add(capsule(), push=True)


def test_other_commits_are_merged_unless_they_conflict(remote, first):
    second = remote.log("second")
    for log in (first, second):
        (log.site.parent / log.site.parent.name).touch()
        commit_all(log.site)
        log.add(capsule(), push=True)
    assert {"first", "second"} <= set(git(remote.path, "ls-tree", "--name-only", "main").split())
    for log in (first, second):
        (log.site.parent / "notes").write_text(log.site.parent.name)
        commit_all(log.site)
    second.add(push=True)
    with pytest.raises(CapsulelogError, match="does not merge"):
        first.add(capsule(), push=True)
    assert not git(first.site, "status", "--porcelain")


def test_a_clone_with_autocrlf(remote, first):
    (first.site.parent / "notes.txt").write_text("a\n")
    commit_all(first.site)
    first.add(push=True)
    windows = remote.log("windows", "--config=core.autocrlf=true")
    assert (windows.site.parent / "notes.txt").read_bytes() == b"a\r\n"
    assert windows.audit()
    (first.site.parent / "notes.txt").write_text("b\n")
    commit_all(first.site)
    first.add(capsule(), push=True)
    windows.add(capsule(), push=True)
    assert windows.audit()
    assert len(remote.published()) == 3


def test_upkeep(remote, first):
    first.add(secret := capsule("top-secret"), push=True)
    capsulelog.withhold(first.site, secret["capsule_id"], push=True)
    capsulelog.rebuild(first.site, pages=False, push=True)
    files = snapshot(remote.log("reader").site)
    assert not [path for path in files if path.startswith("c/") or b"top-secret" in files[path]]


def test_the_size_warning(first, monkeypatch):
    assert not first.add(capsule(), push=True).warnings
    monkeypatch.setattr(checkout, "PAGES_LIMIT", sum(map(len, snapshot(first.site).values())) * 1.2)
    assert "GitHub Pages serves at most" in first.add(capsule(), push=True).warnings[0]


def test_push_needs_a_branch_of_a_checkout(first):
    with pytest.raises(CapsulelogError, match="in a git checkout"):
        first.copy("plain").add(capsule(), push=True)
    git(first.site, "checkout", "--detach")
    with pytest.raises(CapsulelogError, match="needs a branch"):
        first.add(capsule(), push=True)


def test_every_commit_is_signed_if_git_is_set_to_sign(first, remote, tmp_path):
    key = tmp_path / "committer"
    subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for name, value in {"commit.gpgsign": "yes", "gpg.format": "ssh"}.items():
        git(first.site, "config", name, value)
    git(first.site, "config", "user.signingkey", tmp_path / "absent")
    before = remote.tip()
    with pytest.raises(CapsulelogError, match="git commit-tree failed"):
        first.publish(capsule(), push=True)
    assert remote.tip() == before

    git(first.site, "config", "user.signingkey", key)
    first.add(capsule(), push=True)
    commits = git(remote.path, "rev-list", f"{before}..main").split()
    assert ["\ngpgsig " in git(remote.path, "cat-file", "-p", one) for one in commits] == [True] * 2
