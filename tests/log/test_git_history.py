"""On a machine that remembers nothing, what git has held keeps the log from forking."""

import shutil

import pytest

from capsulelog.errors import Refused
from capsulelog.storage.git import Git
from log.history import ids
from log.repositories import commit_all, git, sizes_signed
from support import snapshot
from support.logs import Log, another_machine, capsule


def refused(log, reason, **options):
    with another_machine(), pytest.raises(Refused, match=reason):
        log.add(capsule(), capsule(), **options)
    assert b"\n3\n" not in snapshot(log.site)["checkpoint"]
    assert 3 not in sizes_signed(log.site)


@pytest.fixture
def second(first):
    """The capsule of a second append."""
    first.add(one := capsule(), push=True)
    return one


def test_a_reverted_root_is_signed_again_to_the_same_bytes(remote, first, second):
    remote.revert("HEAD")
    with another_machine():
        first.add(third := capsule(), push=True)
    assert remote.published()[1:] == ids(second, third)


@pytest.mark.parametrize("push", [True, False])
@pytest.mark.parametrize("depth", [[], ["--depth=1"]])
def test_a_reverted_append(remote, first, second, push, depth):
    remote.revert("HEAD", "HEAD~")
    runner = remote.log("runner", *depth)
    refused(runner, "has 1 entries, but .* signed 2 in commit .*revert that revert", push=push)
    git(runner.site, "revert", "--no-edit", "HEAD", "HEAD~")
    with another_machine():
        runner.add(third := capsule(), push=True)
    assert remote.published()[1:] == ids(second, third)


def test_an_append_of_one_commit_as_earlier_releases_made_it(remote, first):
    first.add(capsule(), push=False)
    commit_all(first.site)
    git(first.site, "push", "origin", "main")
    remote.revert("HEAD")
    refused(first, "signed 2 in commit", push=True)


def test_a_merge_that_dropped_an_append(remote, first, second):
    colleague = remote.clone("colleague")
    git(colleague, "reset", "--hard", "HEAD~2")
    git(colleague, "merge", "--no-ff", "--strategy=ours", "--no-edit", "origin/main")
    git(colleague, "push")
    refused(remote.log("runner"), "signed 2 in commit", push=True)


def test_a_second_history_that_is_longer_is_not_pushed(remote, first, second):
    remote.revert("HEAD", "HEAD~")
    runner, tip = remote.log("runner"), remote.tip()
    outside = runner.copy("outside")
    with another_machine():
        outside.add(capsule(), capsule())
        shutil.copytree(outside.site, runner.site, dirs_exist_ok=True)
        commit_all(runner.site)
        with pytest.raises(Refused, match="differs from the 2 entries"):
            runner.add(push=True)
    assert remote.tip() == tip


def test_a_forced_push_is_undone_by_a_checkout_that_saw_more(remote, first, second):
    git(remote.path, "update-ref", "refs/heads/main", "main~2")
    with another_machine():
        first.add(third := capsule(), push=True)
    assert remote.published()[1:] == ids(second, third)


def test_a_checkout_that_was_reset_after_a_forced_push(remote, first, second):
    git(remote.path, "update-ref", "refs/heads/main", "main~2")
    git(first.site, "fetch")
    git(first.site, "reset", "--hard", "origin/main")
    refused(first, "signed 2 in commit .* of this repository", push=True)


def test_a_checkout_that_is_behind_and_does_not_push(remote, first):
    behind = remote.log("behind")
    first.add(capsule(), push=True)
    refused(behind, "signed 2 in commit .* of origin.*git pull", push=False)


def test_an_append_on_another_branch(remote, first):
    runner = remote.log("runner", "--depth=1")
    git(first.site, "switch", "--create", "trial")
    first.add(capsule(), push=True)
    refused(runner, "signed 2 in commit", push=True)


@pytest.mark.parametrize("push", [True, False])
def test_another_remote(remote, first, second, push):
    backup = remote.replica()
    git(remote.path, "update-ref", "refs/heads/main", "main~2")
    runner = remote.log("runner")
    git(runner.site, "remote", "add", "backup", backup.path)
    refused(runner, "signed 2 in commit .* of backup", push=push)


@pytest.mark.parametrize("push", [True, False])
def test_another_remote_that_is_down_costs_a_warning(first, push):
    git(first.site, "remote", "add", "gone", first.home / "absent")
    warning, *more = first.add(capsule(), push=push).warnings
    assert ["without --push" in other for other in more] == [True] * (not push)
    assert "not compared with the remote gone" in warning


def test_a_repository_that_git_cannot_open(first):
    (first.site.parent / ".git/HEAD").unlink()
    with pytest.raises(Refused, match=r"git cannot open.*--no-push"):
        first.add(capsule())
    assert "history was not compared" in first.add(capsule(), push=False).warnings[0]


def test_what_the_key_did_not_sign_stops_nothing(remote, first):
    stranger = Log(first.home / "stranger")
    stranger.add(capsule(), capsule(), capsule())
    job = git(first.site, "show", "HEAD~:site/journal/head.json").replace('"size": 1', '"size": 9')
    for path, data in [
        ("checkpoint", (stranger.site / "checkpoint").read_bytes()),
        ("checkpoint", b"x" * 600_000),
        ("journal/head.json", job.encode()),
        ("journal/head.json", b'{"job": {"kind": "other"}}'),
    ]:
        (first.site / "journal").mkdir(exist_ok=True)
        (first.site / path).write_bytes(data)
        commit_all(first.site)
        git(first.site, "revert", "--no-edit", "HEAD")
    with another_machine():
        assert first.add(capsule(), push=True).details["size"] == 2


def test_files_are_read_up_to_a_limit(tmp_path):
    git(tmp_path, "init")
    sizes = [0, 3, 4, 5, 9, 10, 1]
    for size in sizes:
        (tmp_path / str(size)).write_bytes(b"\n" * size)
    commit_all(tmp_path)
    found = Git(tmp_path).files([f"HEAD:{name}" for name in ["absent", *sizes]], 4)
    assert dict(found) == {f"HEAD:{size}": b"\n" * size for size in (0, 3, 4, 1)}
