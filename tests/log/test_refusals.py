"""Sites on which an append would fork the log or vouch for something false."""

import json
import shutil

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError, Refused
from capsulelog.log.journal import job_to_json, refresh_job
from capsulelog.site.settings import load_settings
from capsulelog.storage.directory import Directory
from capsuleverify.text import b64, unb64
from log.stores import InDirectory, at
from support import snapshot
from support.logs import Log, another_machine, capsule


def refused(log, reason, work=None, error=Refused):
    before = snapshot(log.site)
    with pytest.raises(error, match=reason):
        work() if work else log.add(capsule())
    assert snapshot(log.site) == before


def flip(path, offset=-9):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("harm", [flip, lambda path: path.unlink(), lambda p: p.write_bytes(b"x")])
@pytest.mark.parametrize(
    "path", ["checkpoint", "tile/0/000.p/3", "tile/entries/000.p/3", "records/000.json"]
)
def test_a_damaged_right_edge(log, path, harm):
    log.add(capsule(), capsule(), capsule())
    harm(log.site / path)
    refused(log, "damaged.*Restore")


def test_an_edited_capsule(log):
    log.add(capsule())
    with log.records() as records:
        records[0]["capsule"]["operator"] = "Someone else"
    refused(log, "damaged: at entry 0")
    refused(log, "damaged: at entry 0", lambda: capsulelog.rebuild(log.site))


def test_a_receipt_with_a_bad_signature(log):
    log.add(capsule())
    with log.records() as records:
        records[0]["receipt"] = b64(unb64(records[0]["receipt"])[:-64] + bytes(64))
    refused(log, "damaged: at entry 0, the receipt's signature")


def test_a_wrong_key(log, tmp_path):
    log.key = Log(tmp_path / "other").key
    refused(log, "wrong key")


def test_a_restored_copy(log):
    log.add(capsule())
    backup = log.copy("backup")
    log.add(capsule())
    refused(backup, "has 1 entries, but this key has already signed 2.*latest copy")
    with another_machine():
        backup.add(capsule(), capsule())
    refused(backup, "differs from the 2 entries")
    log.add(capsule())


def test_a_damaged_mark(log, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    log.add(capsule())
    next((tmp_path / "state").rglob("signed")).write_text("?")
    refused(log, "signed is damaged", error=CapsulelogError)


@pytest.mark.parametrize("also", [None, "records", "tile"])
@pytest.mark.parametrize("added", [1, 255])
def test_a_checkpoint_that_was_put_back(log, also, added):
    log.add(first := capsule())
    backup = log.copy("backup")
    log.add(*(capsule() for _ in range(added)))
    shutil.copy(backup.site / "checkpoint", log.site)
    if also:
        shutil.rmtree(log.site / also)
        shutil.copytree(backup.site / also, log.site / also)
    with another_machine():
        refused(log, "past its checkpoint")
        refused(log, "past its", lambda: capsulelog.withhold(log.site, first["capsule_id"]))


def test_a_second_init(log, tmp_path):
    url = load_settings(Directory(log.site)).url

    def init(site, url=url):
        return lambda: capsulelog.init(site, url, key=log.key)

    refused(log, "already holds a log", init(log.site), CapsulelogError)
    log.add(capsule())
    refused(log, "already signed a log of 1", init(tmp_path / "second"))
    refused(log, "is for the log", init(tmp_path / "second", "https://b.example"), CapsulelogError)
    (log.site / "checkpoint").unlink()
    refused(log, "already holds a log", init(log.site), CapsulelogError)
    assert not (tmp_path / "second").exists()


def test_an_init_that_was_cut_short(log, tmp_path):
    (log.site / "checkpoint").unlink()
    with pytest.raises(CapsulelogError, match="another key"):
        Log(tmp_path / "other", site=log.site)
    assert Log(tmp_path).add(capsule())


def test_init_spares_another_website(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("Mine")
    with pytest.raises(CapsulelogError, match="another website"):
        Log(tmp_path)


def test_a_mirror_or_an_unknown_scheme(log):
    settings = json.loads((log.site / "log.json").read_text())
    (log.site / "log.json").write_text(json.dumps(settings | {"mirror": True}))
    refused(log, "is a mirror", error=CapsulelogError)
    with pytest.raises(CapsulelogError, match="a site is a directory or"):
        capsulelog.rebuild("ftp://127.0.0.1/log")


@pytest.fixture
def unfinished(log, monkeypatch):
    """A log whose append of a second entry is committed, and nothing more."""
    log.add(capsule())
    log.copy("backup")
    outage = at("journal/head.json", after=True)
    with InDirectory(log, monkeypatch).intercepted(outage), pytest.raises(OSError, match="space"):
        log.add(capsule())
    return log


def edit_job(log, **changes):
    head = log.site / "journal/head.json"
    head.write_text(json.dumps({"job": json.loads(head.read_text())["job"] | changes}))


@pytest.mark.parametrize(
    "change",
    [{"root": "00" * 32}, {"size": 3}, {"time": 1}, {"stage": "x"}, {"mac": None}, {"mac": "é"}],
)
def test_a_forged_job(unfinished, change):
    edit_job(unfinished, **change)
    refused(unfinished, "not made with this key")


@pytest.mark.parametrize("harm", [flip, lambda path: path.unlink()])
def test_forged_staged_entries(unfinished, harm):
    harm(next(unfinished.site.glob("journal/stage-*/from-*")))
    refused(unfinished, "missing or damaged")


def test_a_job_from_another_state_of_the_site(unfinished, tmp_path):
    shutil.move(unfinished.site / "journal", tmp_path)
    with another_machine():
        unfinished.add(capsule(), capsule())
    shutil.move(tmp_path / "journal", unfinished.site)
    refused(unfinished, "mix of two copies")


def test_an_unfinished_job_is_not_signed_once_a_copy_has_moved_on(unfinished, tmp_path):
    site, unfinished.site = unfinished.site, tmp_path / "backup"
    unfinished.add(capsule())
    unfinished.site = site
    refused(unfinished, "would fork the log")


def test_a_job_of_a_later_release(unfinished):
    edit_job(unfinished, kind="other")
    refused(unfinished, "newer capsulelog")


@pytest.mark.parametrize("text", ["", "[]", '{"job": 7}', '{"job": {"kind": "refresh"}}'])
def test_a_damaged_journal(unfinished, text):
    (unfinished.site / "journal/head.json").write_text(text)
    refused(unfinished, "head.json is damaged")


@pytest.mark.parametrize("change", [{"withhold": [1]}, {"cosignatures": [1]}, None])
def test_a_forged_keyless_job(unfinished, tmp_path, change):
    source = unfinished if change else Log(tmp_path / "other")
    job = job_to_json(refresh_job(load_settings(Directory(source.site)), rebuild=True))
    edit_job(unfinished, **job | (change or {}))
    refused(unfinished, "head.json is damaged")
