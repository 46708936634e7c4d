"""The Windows branches, on a stand-in: this system, less what Python's manual says Windows lacks.

Nothing here has run on Windows itself.
"""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

import capsulelog
from capsulelog import system
from capsulelog.storage import directory
from capsulelog.system.files import write_secret
from support.logs import Log, capsule


@pytest.fixture
def synced(monkeypatch):
    """Become Windows. Returns the inodes that are synced from then on."""
    inodes, real_open, link = set(), os.open, os.link

    def open_no_folder(path, flags, *mode, **options):
        if os.path.isdir(path) and "dir_fd" not in options:  # `rmtree` has its own way there.
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return real_open(path, flags, *mode, **options)

    def fsync_if_writable(descriptor):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        inodes.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(system, "WINDOWS", True)
    monkeypatch.setattr(directory, "sync_everything", None)
    monkeypatch.setattr(os, "open", open_no_folder)
    monkeypatch.setattr(os, "fsync", fsync_if_writable)
    monkeypatch.setattr(os, "rename", lambda old, new: (link(old, new), os.unlink(old)))
    monkeypatch.delattr(os, "link")
    monkeypatch.delattr(os, "sync")
    return inodes


def test_a_log_is_started_published_and_mirrored(synced, tmp_path, monkeypatch):
    monkeypatch.setattr(directory, "_SYNC_ONE_BY_ONE", 5)
    log = Log(tmp_path)
    log.add(*(capsule() for _ in range(20)))
    pages = [page.stat().st_ino for page in (log.site / "c").rglob("*.html")]
    assert len(pages) == 20
    assert synced >= {*pages, log.key.stat().st_ino}
    assert log.audit()
    assert capsulelog.mirror(log.site, tmp_path / "mirror", log_key=log.vkey)


def test_a_secret_is_never_replaced(synced, tmp_path):
    write_secret(tmp_path / "key", b"first")
    with pytest.raises(FileExistsError):
        write_secret(tmp_path / "key", b"second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]


def test_the_command_and_its_workers_start_without_posix_calls():
    script = (
        "import os, signal; del os.sync, os.link, os.fork, signal.SIGPIPE\n"
        "import capsulelog.cli, capsulelog.system.workers as w; w.serve()"
    )
    subprocess.run([sys.executable, "-c", script], input=b"", check=True)
