"""`status`: each thing that can be unwell, and its exit status."""

import gzip
import os
import shutil
import time

import pytest

import capsulelog
from capsulelog.extras import health
from log.repositories import Remote
from log.stores import InDirectory, at
from support import cli, cli_json, snapshot, statuses
from support.browser import pages
from support.logs import Log, another_machine, capsule, chain, ledger
from watching.watchers import add_to, lines, watching


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(health, "UNDER_WAY", 0)
    monkeypatch.setattr(health, "LOW", 1000)


def status(log, **options):
    return capsulelog.status(log.site, **options or {"offline": True})


def test_all_is_well(log, serve):
    source = ledger(log.home / "ledger.jsonl", capsules := chain(2))
    log.add(*capsules)
    log.key.unlink()
    before, url = snapshot(log.home), serve(pages(log.site)).url
    arguments = ["status", log.site, "--ledger", source, "--live", url]
    result = cli_json(*arguments)
    assert statuses(result) == dict.fromkeys(
        ["site", "journal", "ledger", "live", "room"], "passed"
    )
    assert (result["size"], result["live"]["state"], result["unfinished"]) == (2, "current", None)
    assert result["last_append"] == log.verify(1).details["logged_at"]
    assert "The log has 2 entries, the last at" in cli(*arguments).stdout
    assert snapshot(log.home) == before


def test_an_empty_log_in_a_bucket(memory, tmp_path):
    result = status(Log(tmp_path, site="s3://logs/site"))
    assert (result.verdict, result.details["size"], result.details["last_append"]) == (
        "verified", 0, None,
    )  # fmt: skip
    assert result.details["room"] == {"on_disk": None, "on_github_pages": None}


def test_what_waits_in_a_ledger(log):
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    old, fresh, bad = capsule(), capsule(timestamp=now), capsule() | {"operator": "changed"}
    log.add(old)
    options = {"offline": True, "ledger": [old, fresh, bad]}
    result = status(log, **options)
    assert (result.verdict, result.reason) == ("incomplete", "1 capsule waits")
    assert "1 capsule is refused" in result.warnings[0]
    assert status(log, **options, grace=900)

    result = status(log, offline=True, ledger=chain(3)[1:], grace=900)
    assert result.reason == "2 capsules wait, 2 of them for a parent"


@pytest.mark.parametrize(
    "name", ["a.jsonl.2", "a.jsonl.1.gz", "a.jsonl-20260301", "a.1.jsonl", "a-2026-03-01.jsonl.gz"]
)
def test_what_waits_in_a_rotated_file(log, name):
    (path := log.home / "a.jsonl").touch()
    for other in ("a.jsonl.private", "a-2.jsonl", "ab.jsonl.1"):
        add_to(log.home / other, lines(capsule()))
    assert status(log, offline=True, ledger=path)
    text = lines(capsule())
    add_to(log.home / name, gzip.compress(text) if name.endswith(".gz") else text)
    reason = status(log, offline=True, ledger=path).reason
    assert reason == "1 capsule waits, counting 1 rotated file"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.jsonl", b'{"spec_version": "dra{"spec_version": "draft"}\n'),
        ("b.jsonl", b'{"a row": "of an unknown producer"}\n'),
        ("b.jsonl", b'{"spec_version": "dra'),
        ("b.jsonl", "{}".encode("utf-16")),
        ("a.jsonl.1.gz", b"\x1f\x8bnot what it seems"),
        ("a.jsonl.1.zst", b"\x28\xb5\x2f\xfd"),
    ],
    ids=["torn", "unknown", "abandoned", "encoding", "damaged", "packed"],
)
def test_all_is_not_well_over_something_unread(log, name, content):
    add_to(log.home / "drop/a.jsonl", lines(logged := capsule()))
    log.add(logged)
    add_to(path := log.home / "drop" / name, content)
    os.utime(path, (0, 0))
    result = status(log, offline=True, ledger=path.parent, grace=900)
    assert (result.verdict, name in result.reason) == ("incomplete", True)
    assert name in result.details["ledger"]["unread"][0]


def test_a_line_that_is_being_written_has_the_grace(log):
    add_to(path := log.home / "a.jsonl", lines(capsule())[:50])
    assert status(log, offline=True, ledger=path, grace=900)
    assert "half written" in status(log, offline=True, ledger=path).reason


def test_the_live_site(log):
    log.add(capsule())
    live = log.copy("live")
    log.add(capsule())
    behind = status(log, live=live.site)
    assert (behind.verdict, behind.details["live"]["state"]) == ("incomplete", "behind")
    assert behind.reason == "the live site is behind: it shows 1 of the 2 entries"
    assert status(log, live=live.site, grace=900)

    with another_machine():
        ahead = status(live, live=log.site, grace=900)
        assert (ahead.verdict, ahead.details["live"]["state"]) == ("incomplete", "ahead")
        live.add(capsule(), capsule())
    forked = status(log, live=live.site, grace=900)
    assert (forked.verdict, forked.details["live"]["state"]) == ("failed", "forked")
    assert "fork" in forked.details


def test_a_live_site_that_shows_something_else_accuses_nobody(log, tmp_path):
    other = Log(tmp_path / "other")
    assert status(log, live=other.site).verdict == "incomplete"
    (other.site / "checkpoint").write_text("<h1>Back soon</h1>")
    result = status(log, live=other.site)
    assert (result.verdict, result.details["live"]["state"]) == ("incomplete", "unknown")


def test_how_far_a_witness_lags(log, serve):
    key, copy = log.home / "witness.key", log.home / "mirror"
    vkey = capsulelog.witness_key("mirror.example", key)
    log.add(capsule())
    capsulelog.mirror(log.site, copy, log_key=log.vkey, witness_key=key)
    policy = f"witness m {vkey} {serve(pages(copy)).url}\nquorum m\n"
    assert capsulelog.cosign(log.site, policy)
    assert status(log, live=log.site, policy=policy)
    log.add(*chain(2))

    named = status(log, live=log.site)
    assert [(w["name"], w["size"], w["lag"]) for w in named.details["witnesses"]] == [
        ("mirror.example", 1, 2)
    ]
    assert named
    assert "not yet witnessed" in status(log, live=log.site, policy=policy).reason
    assert status(log, live=log.site, policy=policy, grace=900)
    assert "is 2 entries behind" in cli("status", log.site, "--live", log.site).stdout


def test_an_unfinished_job(log, monkeypatch):
    with (
        InDirectory(log, monkeypatch).intercepted(at("checkpoint")),
        pytest.raises(OSError, match="No space"),
    ):
        log.add(capsule())
    result = status(log)
    assert (result.verdict, result.details["unfinished"]) == ("incomplete", "append")
    assert statuses(result)["site"] == "passed"
    log.add()
    assert status(log)


def test_a_busy_publisher_is_not_taken_for_damage(log, monkeypatch):
    monkeypatch.setattr(health, "UNDER_WAY", 60)
    path = log.home / "ledger.jsonl"
    with watching(log, path, interval=0) as running:
        for one in chain(25):
            add_to(path, lines(one))
            result = status(log, live=log.site, grace=900)
            assert result, result.reason
        running.reaches(25)


def test_damage_and_an_older_copy_fail(log):
    older = log.copy("older")
    log.add(capsule())
    assert "would fork the log" in status(older).reason
    shutil.rmtree(log.site / "records")
    result = status(log)
    assert (result.verdict, "is damaged" in result.reason) == ("failed", True)


def test_room_on_github_pages(tmp_path, monkeypatch):
    log = Remote(tmp_path).start()
    used = sum(map(len, snapshot(log.site).values()))
    monkeypatch.setattr(health, "PAGES_LIMIT", used + 999)
    result = status(log)
    assert (result.verdict, result.details["room"]["on_github_pages"]) == ("incomplete", 999)
    assert "GitHub Pages" in result.reason
