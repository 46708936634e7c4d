import json
import shutil

import pytest

import capsulelog
from support import cli, cli_json, statuses
from support.browser import fragment, pages
from support.logs import PRODUCER, STRANGER, Log, another_machine, capsule, chain, ledger, signed


def test_trust_comes_from_the_reader_or_the_link_and_never_from_the_host(log, serve, tmp_path):
    log.add(one := capsule())
    other = Log(tmp_path / "other")
    link = f"{serve(pages(log.site)).url}c/{one['capsule_id'][:2]}/{one['capsule_id']}.html"

    unkeyed = cli("verify", link, status=3)
    assert "anchored" not in unkeyed.stdout
    assert "get the log's key" in unkeyed.stdout
    assert "anchored" in cli("verify", link + fragment(key=log.vkey)).stdout
    assert capsulelog.verify(f"{link}#key={log.vkey}")
    assert capsulelog.audit(log.site).verdict == "incomplete"
    overruled = capsulelog.verify(link + fragment(key=log.vkey), log_key=other.vkey)
    assert overruled.verdict == "failed"
    assert "NOT the key" in overruled.warnings[0]


def test_anchored_is_derived_only_when_verified(log):
    log.add(one := capsule())
    modes = [
        result.details["assurance"]["derived"]["attestation_mode"]
        for result in (log.verify(one), log.verify(one, log_key=None))
    ]
    assert modes == ["anchored", "self_attested"]


def test_a_capsule_that_is_not_there_is_incomplete(log):
    assert log.audit().details["counts"]["entries"] == 0
    log.add(capsule())
    assert "as the log's own index proves" in log.verify(capsule()).reason
    assert log.verify(1).verdict == "incomplete"


def test_producer_keys(log):
    ours, theirs, unsigned = capsule(), capsule(by=STRANGER), capsule(by=None)
    log.add(ours, theirs, unsigned, child := capsule(parent=theirs))
    keys = {"producer_keys": [PRODUCER.public.hex()]}
    assert [log.verify(c, **keys).verdict for c in (ours, theirs, unsigned, child)] == [
        "verified",
        *["failed"] * 3,
    ]
    assert log.verify(ours).details["signers"] == [
        {"key": PRODUCER.public.hex(), "accepted": False}
    ]
    assert statuses(log.audit(**keys))["producer"] == "failed"

    log.add(signed(theirs, PRODUCER), signed(unsigned, PRODUCER))
    assert log.verify(theirs, **keys).details["entries"] == [1, 4]
    assert log.audit(**keys).details["counts"]["further_entries"] == 2
    assert log.audit(**keys)


def test_the_nearest_32_ancestors_and_then_the_whole_chain(log):
    capsules = chain(600)
    log.add(*capsules)
    near = log.verify(capsules[-1]).details
    assert (near["ancestors_checked"], near["chain_continues"]) == (32, True)
    assert not log.verify(capsules[32]).details["chain_continues"]
    whole = log.verify(capsules[-1], full_chain=True).details
    assert (whole["ancestors_checked"], whole["chain_continues"]) == (599, False)

    for position in (0, 342, 343):  # the root, and either side of a batch of signatures
        path = f"records/00{position // 256}.json"
        original = (log.site / path).read_bytes()
        with log.records(path) as records:
            records[position % 256]["receipt"] = records[5]["receipt"]
        assert log.verify(capsules[-1])
        assert log.verify(capsules[-1], full_chain=True).verdict == "failed"
        (log.site / path).write_bytes(original)


def test_children_open_items_and_changes_of_hands(log):
    asked, waiting = capsule(verdict="hitl_dispatched"), capsule(verdict="deferred")
    children = [
        capsule(parent=asked, relation="follows"),
        capsule(parent=asked, relation="supersedes", by=STRANGER),
        capsule(parent=asked, relation="supersedes", operator="Someone Else"),
        capsule(parent=asked, relation="confirms"),
    ]
    log.add(asked, waiting, *children, capsule(parent=waiting, relation="confirms"))
    result = log.verify(asked)
    assert [(c["entry"], c["verdict"]) for c in result.details["children"]] == [
        (n, "verified") for n in (3, 4, 5)
    ]
    assert result.details["superseded_by"] == children[1]["capsule_id"]
    assert "same signer" in log.verify(children[1]).warnings[0]
    assert "different operators" in log.verify(children[2]).warnings[0]
    assert log.verify(children[3]).warnings == []
    assert log.audit().details["open_items"] == [{"capsule_id": waiting["capsule_id"], "entry": 1}]

    with log.records() as records:
        records[5]["envelopes"] = []
    assert statuses(log.verify(asked))["trail"] == "failed"


def test_an_audit_catches_a_hidden_child_in_any_shard(log):
    capsules = [parent := capsule(), *(capsule(parent=parent, by=None) for _ in range(1030))]
    log.add(*capsules)
    assert log.audit()
    deeper = log.site / "index" / parent["capsule_id"][0] / f"{parent['capsule_id'][1]}.txt"
    deeper.write_text(deeper.read_text().replace(" 1030 followed-by", " 1030 cited-by"))
    assert "hides a line" in log.audit().reason


@pytest.mark.parametrize("relation", ["", " superseded-by"])
def test_an_audit_catches_an_index_padded_with_false_lines(log, relation):
    log.add(one := capsule(), *(capsule() for _ in range(70)))
    with (log.site / "index" / f"{one['capsule_id'][0]}.txt").open("a") as shard:
        # Up to the last entry, since a shard that stops short of a true line may only be old.
        shard.writelines(f"{one['capsule_id']} {entry}{relation}\n" for entry in range(1, 71))
    assert log.verify(one).details["entries"] == [0]
    assert "has a false one" in log.audit().reason


def test_every_disclosure_in_the_input_is_checked(log, tmp_path):
    log.add(one := capsule(input="true"))
    true, forged = ({"capsule": one, "disclosures": {"agent_input": v}} for v in ("true", "no"))
    odd = {"capsule": one, "disclosures": ["no"]}
    verdicts = [
        log.verify(ledger(tmp_path / "d", rows)).verdict for rows in ([true], [true, forged], [odd])
    ]
    assert verdicts == ["verified", "failed", "incomplete"]


def test_a_fork_leaves_evidence_that_anyone_can_confirm(log, tmp_path):
    log.add(first := capsule())
    twin = log.copy("twin")
    log.add(capsule())
    held = log.keep_checkpoint()
    with another_machine():
        twin.add(capsule(), capsule())
    result = cli_json(
        "verify", first["capsule_id"], "--log", twin.site, "--log-key", log.vkey, "--since", held
    )
    assert result["verdict"] == "failed"

    file = tmp_path / "fork.json"
    file.write_text(json.dumps(result["fork"]))
    assert "two histories" in cli("verify", file, "--log-key", log.vkey, status=1).stdout
    assert capsulelog.verify(file).verdict == "incomplete"
    for lie in ({"root": result["fork"]["bridge"]["proof"][0]}, {"proof": []}):
        file.write_text(json.dumps(result["fork"] | {"bridge": result["fork"]["bridge"] | lie}))
        assert "does not show a fork" in capsulelog.verify(file, log_key=log.vkey).reason


def test_since(log, tmp_path):
    empty = log.keep_checkpoint("empty")
    log.add(one := capsule())
    held = log.keep_checkpoint()
    log.add(capsule())
    held.write_bytes(b"\xef\xbb\xbf" + held.read_bytes().replace(b"\n", b"\r\n"))
    assert [statuses(log.verify(one, since=s))["history"] for s in (empty, held)] == ["passed"] * 2
    foreign = Log(tmp_path / "other").keep_checkpoint()
    assert log.verify(one, since=foreign).verdict == "incomplete"


def test_a_store_fails_when_the_log_holds_a_later_capsule_even_if_the_index_hides_it(log, tmp_path):
    capsules = chain(5)
    log.add(*capsules, other := capsule())

    def check(held):
        return log.verify(ledger(tmp_path / "store.jsonl", held))

    assert check(capsules)
    assert check(capsules[2:])
    assert check(capsules[:1]).verdict == check(capsules[:2] + capsules[3:]).verdict == "failed"
    assert check([*capsules, capsule()]).verdict == "incomplete"
    assert check([*capsules[:4], capsules[4] | {"operator": "edited"}]).verdict == "failed"
    (tmp_path / "one.json").write_text(json.dumps(capsules[1]))
    assert log.verify(tmp_path / "one.json")

    for shard in (log.site / "index").glob("*.txt"):
        lines = shard.read_text().splitlines(keepends=True)
        shard.write_text("".join(line for line in lines if line.split()[1] != "4"))
    assert capsules[4]["capsule_id"] in check(capsules[:4]).reason
    with log.records() as records:
        del records[4]["capsule"]["chain"]
    assert check(capsules[:4]).verdict == "failed"
    with log.records() as records:
        records[4]["capsule"] = None
    assert check([*capsules[:4], other]).verdict == "failed"  # Its entry still names its parent.


def test_evidence_works_with_the_log_gone(log, tmp_path):
    capsules = chain(40)
    log.add(*capsules[:3])
    held = log.keep_checkpoint()
    log.add(*capsules[3:])
    assert capsulelog.export(39, tmp_path / "out", log=log.site, log_key=log.vkey)
    file = tmp_path / "out" / "evidence.json"
    assert capsulelog.verify(file, log=log.site, log_key=log.vkey, since=held)
    assert log.verify(tmp_path / "out")
    shutil.rmtree(log.site)

    result = cli_json("verify", file, "--log-key", log.vkey)
    assert (result["verdict"], result["ancestors_checked"]) == ("verified", 32)
    assert capsulelog.verify(file).verdict == "incomplete"
    for options in ({"full_chain": True}, {"since": held}):
        assert capsulelog.verify(file, log_key=log.vkey, **options).verdict == "incomplete"
    assert capsulelog.verify(file, log_key=Log(tmp_path / "other").vkey).verdict == "failed"

    evidence = json.loads(file.read_text())
    for change, verdict in (
        ({"entries": evidence["entries"][:1]}, "incomplete"),
        ({"entries": [evidence["entries"][0] | {"index": 38}]}, "failed"),
        ({"consistency": {}}, "incomplete"),
        ({"witnesses": None}, "incomplete"),
        ({"evidence": "capsulelog/capsule/v2"}, "incomplete"),
    ):
        file.write_text(json.dumps(evidence | change))
        assert capsulelog.verify(file, log_key=log.vkey).verdict == verdict
    file.write_text(json.dumps(evidence)[:-99])
    assert "cannot be read: line 1: not JSON" in capsulelog.verify(file, log_key=log.vkey).reason


@pytest.mark.parametrize(
    ("name", "content", "verdict"),
    [
        ("input", '\ufeff{\r\n "b": [1], "a": "é"\r\n}', "verified"),
        ("input", '{"a": "é", "b": [2]}', "failed"),
        ("input", '{"a": "é", "b": [1.0]}', "failed"),
        ("output", "Dear Sir,\r\nNo.\r\n", "verified"),
        ("reason", '"too dear"', "verified"),
        ("request", "{}", "incomplete"),
        (
            "envelope",
            '{"capsule": {}, "disclosures": {"agent_output": "Dear Sir,\\nNo."}}',
            "verified",
        ),
        ("envelope", '{"capsule": {}, "disclosures": {"agent_output": "Yes."}}', "failed"),
        ("envelope", '{"capsule": {}, "disclosures": {"reason": "too dear"}}', "incomplete"),
    ],
)
def test_disclosure(log, tmp_path, name, content, verdict):
    log.add(capsule(input={"a": "é", "b": [1]}, output="Dear Sir,\nNo.", reason="too dear"))
    (tmp_path / "value").write_bytes(content.encode())
    assert log.verify(0, disclose={name: tmp_path / "value"}).verdict == verdict


@pytest.mark.parametrize(
    "arguments",
    [
        ["verify", "0"],
        ["verify", "abc", "--log", "site"],
        ["verify", "0", "--log", "nowhere"],
        ["verify", "0", "--log", "site", "--log-key", "junk"],
        ["verify", "0", "--log", "site", "--since", "site/log.json"],
        ["verify", "0", "--log", "site", "--policy", "site/log.json"],
        ["verify", "0", "--log", "site", "--producer-key", "log.key"],
        ["verify", "0", "--log", "site", "--disclose", "mood=site/log.json"],
        ["verify", "http://127.0.0.1/log/"],
        ["verify", "http://127.0.0.1/log/verify/#id=1&id=2"],
        ["export", "0", "--log", "site", "-o", "out"],
        ["verify-receipt", "log.key", "--service-key", "log.key", "--leaf", "00"],
        ["verifier", "-o", "nowhere/v.html"],
        ["check", "nowhere"],
        ["serve", "nowhere"],
    ],
    ids=" ".join,
)
def test_unusable_arguments_exit_2_with_one_line(log, arguments):
    done = cli(*arguments, cwd=log.home, status=2)
    assert done.stdout == ""
    assert done.stderr.startswith("error: ")
    assert done.stderr.count("\n") == 1
    assert "PRIVATE+KEY+log" not in done.stderr
