"""No single changed byte in what a verification reads gives `verified` for different content."""

import json
import random

import pytest

from capsulelog.keys.signatures import verify_here
from capsulelog.storage.directory import Directory
from capsulelog.system.loop import wait
from capsuleverify.ask import ask_log
from capsuleverify.gather.files import write_evidence
from capsuleverify.gather.site import Site
from capsuleverify.inputs.export_files import verify_evidence
from capsuleverify.kernel.capsule import CapsuleFacts
from capsuleverify.kernel.question import Question
from capsuleverify.kernel.trust import Trust
from capsuleverify.present.results import to_json
from capsuleverify.scan.audit import audit_log
from capsuleverify.tlog.policy import key_policy
from support.forger import write_format_2
from support.logs import chain

CONTENT = ("capsule_id", "capsule", "entry", "signers", "logged_at", "ancestors", "path")


def content(report):
    return [
        report.log.size,
        report.log.root,
        *map(to_json(report).get, (*CONTENT, "trail", "counts")),
    ]


def changed(data, rng):
    at = rng.randrange(len(data))
    byte = rng.choice([data[at] ^ 1 << rng.randrange(8), *b'"\\{}[],:\n 0=', rng.randrange(256)])
    return data[:at] + bytes([byte if byte != data[at] else byte ^ 1]) + data[at + 1 :]


@pytest.fixture
def world(log):
    capsules = chain(3, relation="confirms")
    write_format_2(log, capsules[0])  # So that so small a log has a shard under its root.
    log.add(*capsules[1:])
    return Directory(log.site), Trust(key_policy(log.vkey)), capsules[-1]["capsule_id"]


@pytest.mark.parametrize("task", ["verify", "audit"])
def test_files_of_a_log(world, task):
    storage, trust, subject = world
    files = {}

    async def fetch(path, limit):
        if path not in files:
            files[path] = await storage.fetch(path, limit)
        return files[path]

    def run():
        if task == "audit":
            return wait(audit_log(Site(fetch), Question(trust, verify_here)))
        return wait(ask_log(Site(fetch), subject, Question(trust, verify_here)))

    truth, rng = content(run()), random.Random(3)
    assert len(files) >= 6
    assert "index/hashes.json" in files
    for path, original in sorted(files.items()):
        for _ in range(400 if task == "verify" and path.startswith("records") else 30):
            files[path] = changed(original, rng)
            report = run()
            if report.verdict == "verified":
                assert path.startswith(("index/", "records/")), files[path]
                assert content(report) == truth
                assert path.startswith("index/") or json.loads(files[path]) == json.loads(original)
        files[path] = original


def test_an_evidence_file(world):
    storage, trust, subject = world
    online = wait(ask_log(Site(storage.fetch), subject, Question(trust, verify_here)))
    original, rng, verdicts = (
        write_evidence(online.learnt(CapsuleFacts).evidence),
        random.Random(4),
        set(),
    )
    for _ in range(1500):
        report = wait(verify_evidence(changed(original, rng), Question(trust, verify_here), None))
        verdicts.add(report.verdict)
        assert report.verdict != "verified" or content(report) == content(online)
    assert verdicts >= {"failed", "incomplete"}
