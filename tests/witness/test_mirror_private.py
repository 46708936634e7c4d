"""A private log is audited, mirrored and cosigned with no text."""

import json

import pytest

import capsulelog
from support import cli, snapshot
from support.canaries import leaks, secret
from support.logs import Log
from witness.parties import Witness, write_policy


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path, private=True)


def test_each_is_verified_and_says_what_it_did_not_see(log, serve, tmp_path):
    witness = Witness(tmp_path, "ada").host(serve)
    policy = write_policy(tmp_path, log, [witness])
    assert witness.mirror(log)
    assert capsulelog.cosign(log.site, policy)
    log.add(first := secret("a"), secret("b", first), secret("c"))
    unseen = "the links of 3 entries could not be checked against a text"
    for result in (log.audit(), witness.mirror(log), capsulelog.cosign(log.site, policy)):
        assert result.verdict == "verified", result.reason
        assert unseen in json.dumps(result.to_json())
    assert unseen in cli("audit", log.site, "--policy", policy).stderr
    assert capsulelog.audit(witness.folder(log), log_key=log.vkey)
    assert not leaks(snapshot(witness.top) | snapshot(log.site))
    assert "private log" in (witness.folder(log) / "index.html").read_text()
    assert not (witness.folder(log) / "awaited.txt").exists()


def test_a_mirror_takes_no_text_that_the_host_serves(log, tmp_path):
    log.add(one := secret("a", by=None))
    with log.records() as records:
        records[0]["capsule"] = one
    assert Witness(tmp_path, "ada").mirror(log)
    assert not leaks(snapshot(tmp_path / "ada"))
