"""No private key reaches a site, or is there for `git add --all` to take."""

import shutil
import subprocess

import pytest

import capsulelog
from capsulelog import CapsulelogError
from capsuleverify.capsule.canonical import jcs
from support import cli
from support.logs import capsule

PEM = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"


def git(folder, *arguments):
    return subprocess.run(
        ["git", *arguments], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


@pytest.fixture
def repository(tmp_path):
    (folder := tmp_path / "repository").mkdir()
    git(folder, "init", "-q")
    return folder


def added(folder):
    git(folder, "add", "--all")
    return git(folder, "ls-files", "-z").split("\0")[:-1]


WRITERS = {
    "init": lambda log, key: capsulelog.init(log.home / "new", "https://new.example", key=key),
    "rotate": lambda log, key: capsulelog.rotate(log.site, key, key=log.key),
    "recovery-key": lambda log, key: capsulelog.recovery_key(log.site, key, key=log.key),
    "witness-key": lambda log, key: capsulelog.witness_key("witness.example", key),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_key_is_ignored_even_by_a_later_repository(log, tmp_path, write):
    (folder := tmp_path / "later").mkdir()
    (folder / ".gitignore").write_bytes(b"mine\r\n!*.key")
    write(log, folder / "a [b]*.key")
    (folder / "a b.key").touch()
    git(folder, "init", "-q")
    assert added(folder) == [".gitignore", "a b.key"]
    assert (folder / ".gitignore").read_bytes().startswith(b"mine\r\n!*.key\n")


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_key_is_written_in_no_site(log, tmp_path, write):
    capsulelog.init(other := tmp_path / "other", "https://other.example", key=tmp_path / "o.key")
    capsulelog.mirror(log.site, mirrors := tmp_path / "mirrors", log_key=log.vkey)
    (tmp_path / "link").symlink_to(other)
    for folder in (other / "deep", mirrors, tmp_path / "link"):
        with pytest.raises(CapsulelogError, match="which is public"):
            write(log, folder / "new.key")
        assert not (folder / "new.key").exists()


def test_no_site_is_made_around_a_key(tmp_path):
    capsulelog.witness_key("witness.example", tmp_path / "site/keys/witness")
    with pytest.raises(CapsulelogError, match="which is public"):
        capsulelog.init(tmp_path / "site", "https://new.example", key=tmp_path / "log.key")


def test_an_older_key_is_ignored_or_refused(repository):
    key = repository / "witness.key"
    capsulelog.witness_key("witness.example", key)
    (repository / ".gitignore").unlink()
    capsulelog.witness_key("witness.example", key)
    assert added(repository) == [".gitignore"]
    git(repository, "add", "--force", key.name)
    with pytest.raises(CapsulelogError, match="git tracks"):
        capsulelog.witness_key("witness.example", key)
    with pytest.raises(CapsulelogError, match="cannot be told to ignore"):
        capsulelog.witness_key("witness.example", repository / "two\nlines")


@pytest.mark.parametrize(
    ("given", "key", "text"),
    [
        ("in", "in/deep/.hidden", PEM),
        ("in", "in/key.pem", "\ufeff" + PEM.replace("\n", "\r\n")),
        ("in", "in/key.jwk", '{\n "d": "AAAA",\n "kty": "OKP"\n}'),
        ("in", "in.signing_key.pem", PEM),
        ("in/segments/a.jsonl", "in.signing_key.pem", PEM),
    ],
)
def test_an_input_with_a_key_that_git_would_take(log, repository, given, key, text):
    for name, data in (("in/segments/a.jsonl", jcs(capsule()) + b"\n"), (key, text.encode())):
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_bytes(data)

    def publish(**options):
        return capsulelog.publish(log.site, repository / given, key=log.key, **options)

    for options in ({}, {"dry_run": True}):
        with pytest.raises(CapsulelogError, match="is a private key, and git"):
            publish(**options)
    (repository / ".gitignore").write_text(f"/{key}\n")
    assert publish(dry_run=True)
    git(repository, "add", "--force", key)
    with pytest.raises(CapsulelogError, match="is a private key, and git"):
        publish()
    shutil.rmtree(repository / ".git")
    assert publish()


def test_a_watcher_refuses_it_too(log, repository):
    (repository / "key.pem").write_text(PEM)
    done = cli("publish", log.site, repository, "--watch", "--key", log.key, status=2)
    assert "is a private key" in done.stderr


def test_a_ledger_inside_the_site(log):
    (ledger := log.site / "ledger.jsonl").write_bytes(jcs(capsule()) + b"\n")
    with pytest.raises(CapsulelogError, match="inside the site"):
        capsulelog.publish(log.site, ledger, key=log.key)
