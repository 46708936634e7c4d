"""The demo's log answers each question on the auditor's page."""

import json
import re
import shlex
from datetime import UTC, datetime

import capsulelog
from capsulelog.extras.sample import sample
from support import ROOT, cli

MANUAL = (ROOT / "docs" / "auditor.md").read_text()


def test_each_question_of_the_manual_finds_something(log, tmp_path):
    (demo := tmp_path / "demo").mkdir()
    made = sample(datetime(2026, 4, 1, tzinfo=UTC), demo / "values")
    (demo / "books.csv").write_text(made.books)
    for _, signer, agents in made.producers:
        capsulelog.add_producer(log.site, signer.public.hex(), agents=agents, key=log.key)
    log.add(*made.agents, *made.desk)
    asked = re.findall("^ask (.*)", MANUAL.partition("## Take")[0], re.MULTILINE)
    assert len(asked) > 5
    for words in asked:
        command = ("query", log.site, "--log-key", log.vkey, "--cache", "cache", "--exit-code")
        cli(*command, *shlex.split(words), cwd=tmp_path, status=4)

    [example] = re.findall("^capsulelog (reconcile .*)", MANUAL.replace("\\\n", ""), re.MULTILINE)
    words = shlex.split(example.replace("$LOG_KEY", log.vkey).replace("$LOG", str(log.site)))
    rows = json.loads(cli(*words, "--json", cwd=tmp_path).stdout)["rows"]
    found = [(row["result"], row["key"], *row["notes"]) for row in rows]
    shown = re.findall(r"^(\w+) +(INV-\d+) .* (\S+)$", MANUAL, re.MULTILINE)
    assert [one for one in found if one[0] != "matched" or one[2:]] == [
        tuple(word for word in row if word != "-") for row in shown
    ]
    assert {row[0] for row in shown} == {"matched", "differs", "not_logged", "not_in_books"}
