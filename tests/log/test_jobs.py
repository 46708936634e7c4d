"""Jobs as the first release wrote them. A site may hold one across an upgrade."""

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
