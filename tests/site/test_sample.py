"""The demo's log answers each question on the auditor's page."""

import re
import shlex
from datetime import UTC, datetime

import capsulelog
from capsulelog.extras.sample import sample
from support import ROOT


def test_each_question_of_the_manual_finds_something(log, tmp_path):
    made = sample(datetime(2026, 4, 1, tzinfo=UTC))
    for _, signer, agents in made.producers:
        capsulelog.add_producer(log.site, signer.public.hex(), agents=agents, key=log.key)
    log.add(*made.agents, *made.desk)
    questions = (ROOT / "docs" / "auditor.md").read_text().partition("## Take")[0]
    asked = [shlex.split(line) for line in re.findall("^ask (.*)", questions, re.MULTILINE)]
    assert len(asked) > 5
    for words in asked:
        names = (word[2:].replace("from", "start") for word in words[::2])
        terms = dict(zip(names, words[1::2], strict=True))
        answer = capsulelog.query(log.site, log_key=log.vkey, cache=tmp_path / "cache", **terms)
        assert (answer.verdict, bool(answer.trails)) == ("verified", True), words
