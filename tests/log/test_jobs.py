"""Jobs as the first release wrote them. A site may hold one across an upgrade."""

from dataclasses import replace

from capsulelog.keys import NoteKey
from capsulelog.log.journal import Refresh, job_to_json, parse_job
from capsulelog.log.state import TreeHead


def test_a_released_append():
    released = {
        "kind": "append",
        "stage": "journal/stage-0",
        "base": 1,
        "base_root": "11" * 32,
        "size": 3,
        "root": "33" * 32,
        "time": 1800000000,
        "mac": "dc0d5a63b6de7b54b67624a9d9fabff9a5b3b36259673cd0cbeefa77e8fc0c48",
    }
    job = parse_job(released)
    assert job.after == TreeHead(3, b"\x33" * 32)
    assert job.is_sealed_by(NoteKey("a", seed=b"k" * 32))
    assert not job.is_sealed_by(NoteKey("a"))
    assert parse_job(job_to_json(job)) == job


def test_a_released_refresh():
    terms = {"settings": "{}", "rebuild": True, "withhold": [4], "cosignatures": [], "theme": {}}
    assert parse_job({"kind": "refresh", **terms}) == Refresh(**terms)


def test_a_released_notice():
    terms = {"stage": "", "base": 1, "base_root": "11" * 32, "size": 2, "root": "22" * 32}
    released = {"kind": "notice", **terms, "time": 1800000000, "entry": "AAAA", "withhold": [0]}
    released["mac"] = "13c753575304eeda2042d35550a52e450ea85788aacb82c8575c817d6d7d3239"
    job = parse_job(released)
    assert job.is_sealed_by(NoteKey("a", seed=b"k" * 32))
    assert job_to_json(job) == released

    several = replace(job, size=3, entries=["AAAA", "BBBB"])
    assert not several.is_sealed_by(NoteKey("a", seed=b"k" * 32))
    assert parse_job(job_to_json(several)) == several
