"""What a query keeps between runs, on disk and in a browser."""

import io
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

import capsulelog
from capsulelog.keys.signatures import verify_here
from capsulelog.reader.remote import trust_from
from capsulelog.storage.directory import Directory
from capsulelog.system.loop import wait
from capsuleverify.gather.site import Site
from capsuleverify.kernel.question import Question
from capsuleverify.scan.query import Trails
from support import COMMAND, snapshot, statuses
from support.logs import STRANGER, Log, another_machine, capsule
from support.trails import step, story


@pytest.fixture
def ask(log, tmp_path):
    def ask(of=log, **options):
        return capsulelog.query(of.site, **{"log_key": of.vkey, "cache": tmp_path / "c"} | options)

    return ask


def states(answer):
    return answer.verdict, [row.state for row in answer.trails]


def test_a_second_run_reads_only_what_was_added_and_answers_as_a_first_would(log, ask):
    log.add(asked := step("asked"), *(capsule() for _ in range(256)))
    assert len(ask().trails) == 257
    log.add(step("refused", asked), step("sent"))
    fresh = ask(cache=None).trails
    (log.site / "records/000.json").unlink()
    answer = ask()
    assert (answer.verdict, answer.trails, statuses(answer)["history"]) == (
        "verified",
        fresh,
        "passed",
    )
    assert ask(human="refused", action="action", start="2026-01-01").trails == fresh[:1]
    assert ask(human="refused", format="ledger", output=io.BytesIO()).verdict == "incomplete"


def test_new_gives_each_change_once(log, ask):
    log.add(asked := step("asked"), step("sent"))
    assert states(ask(new=True)) == ("verified", ["open", "unconfirmed"])
    assert states(ask(new=True)) == ("verified", [])
    log.add(step("refused", asked), step("failed"))

    class Full(io.BytesIO):
        def write(self, _):
            raise OSError

    with pytest.raises(OSError):  # noqa: PT011
        ask(new=True, output=Full())
    assert states(ask(new=True)) == ("verified", ["refused", "failed"])
    assert states(ask(new=True)) == ("verified", [])
    assert len(ask().trails) == 3


def test_rows_that_went_into_a_closed_pipe_are_still_new(log, ask, tmp_path):
    log.add(step("sent"))
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "query", log.site, "--log-key", log.vkey, "--cache", tmp_path / "c"]
    with open(writing, "wb") as pipe:
        assert subprocess.run([*command, "--new"], stdout=pipe).returncode == 2
    assert states(ask(new=True)) == ("verified", ["unconfirmed"])


def test_what_could_not_be_read_is_owed_until_it_is(log, ask):
    log.add(*story("asked", "refused"), *(capsule() for _ in range(255)))
    path = log.site / "records/000.json"
    records = path.read_bytes()
    path.unlink()
    for news in (["unknown"] * 255, []):  # Any of the unread capsules might be a refusal.
        assert states(ask(state="refused", new=True)) == ("incomplete", news)
    path.write_bytes(records)
    assert states(ask(state="refused", new=True)) == ("verified", ["refused"])
    assert ask().trails == ask(cache=None).trails


def test_a_missing_parent_is_told_on_every_run(log, ask):
    log.add(capsule(parent=capsule()), allow_missing_parent=True)
    assert [ask().verdict for _ in range(2)] == ["incomplete"] * 2


def test_a_fork_between_runs_fails_with_evidence_even_if_the_members_are_lost(log, ask, tmp_path):
    log.add(capsule())
    twin = log.copy("twin")
    log.add(capsule())
    assert ask()
    assert states(ask(twin)) == ("incomplete", []), "it is only behind"
    with another_machine():
        twin.add(capsule(), capsule())
    for _ in range(2):
        forked = ask(twin)
        assert states(forked) == ("failed", [])
        evidence = capsulelog.verify(forked.details["fork_evidence"], log_key=log.vkey)
        assert statuses(evidence)["fork"] == "failed"
        next((tmp_path / "c").glob("*/trails.sqlite")).unlink()
    back = ask()
    assert states(back) == ("failed", []), "going back does not undo a fork"
    os.unlink(back.details["fork_evidence"])
    assert states(ask()) == ("verified", ["recorded"] * 2)


def test_it_is_bound_to_the_log_and_the_trust(log, ask, tmp_path):
    log.add(step("sent"))
    assert ask()
    assert ask(producer_keys=[STRANGER.public.hex()]).verdict == "failed"
    assert ask(log_key=None).verdict == "incomplete"
    for number, url in enumerate(["https://elsewhere.example/", "https://log.example/agents"]):
        other = Log(tmp_path / str(number), url)
        other.add(step("asked"), step("failed"))
        assert ask(other, log_key=log.vkey).trails == []
        assert states(ask(other)) == ("verified", ["open", "failed"])
        assert states(ask()) == ("verified", ["unconfirmed"])


def run_sql(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM capsules WHERE entry = 1")


def replace(old, new):
    return lambda path: path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("trails.sqlite", run_sql),
        ("trails.sqlite", replace(b"reject", b"accept")),
        ("trails.sqlite", replace(b"SQLite", b"nonsense")),
        ("trails.sqlite", lambda path: path.write_bytes(path.read_bytes()[:5000])),
        ("head.json", replace(b'"read": 2', b'"read": 3')),
        ("head.json", replace(b"\\n2\\n", b"\\n1\\n")),
        ("head.json", replace(b"{", b"\xff")),
    ],
)
def test_a_damaged_cache_is_rebuilt(log, ask, tmp_path, name, damage):
    log.add(*story("asked", "refused"))
    assert ask().warnings == []
    log.add(step("sent"))
    before = snapshot(tmp_path / "c")
    damage(next((tmp_path / "c").glob(f"*/{name}")))
    assert snapshot(tmp_path / "c") != before
    answer = ask()
    assert states(answer) == ("verified", ["refused", "unconfirmed"])
    assert ("damaged" in answer.warnings[0], ask().warnings) == (True, [])


def test_a_browser_stops_keeps_what_it_read_and_goes_on(log):
    log.add(*(capsule() for _ in range(255)), *story("asked", "refused"))

    def update(trails, **progress):
        site = Site(Directory(log.site).fetch)
        return wait(
            trails.update(site, Question(trust_from(log.vkey, None), verify_here, **progress))
        )

    def stop(_, done, total):
        if done:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        update(trails := Trails(), progress=stop)
    assert [trail.state for trail in trails.matching()][-1] == "open"
    saved = trails.save()
    (log.site / "records/000.json").unlink()
    resumed = Trails.restore(saved)
    assert list(resumed.matching()) == [], "nothing is shown until the log is seen to agree"
    assert update(resumed).verdict == "verified"
    assert [trail.state for trail in resumed.matching()] == [*["recorded"] * 255, "refused"]
    assert update(Trails.restore(saved.replace("accept", "reject"))).verdict == "incomplete"
