"""One operator, three witnesses on their own ports and a 2-of-3 policy, in the CLI and the page."""

import json
import re
import shutil
from datetime import UTC, datetime
from uuid import uuid4

import pytest

import capsulelog
from capsuleverify.log.permalink import page_path
from support import cli, cli_json, statuses
from support.browser import after, fragment, paste, shown_checks, visit
from support.logs import Log, capsule
from witness.parties import (
    Host,
    QuantumWitness,
    Witness,
    add_line,
    checkpoint_at,
    fork_of,
    save,
    write_policy,
)


class World:
    """All three witnesses have seen `first`."""

    def __init__(self, home, serve):
        self.home, self.log = home, Log(home)
        self.host = serve(Host(self.log.site))
        self.witnesses = [Witness(home, name).host(serve) for name in ("ada", "bob", "cyd")]
        self.ada, self.bob, self.cyd = self.witnesses
        self.policy = write_policy(home, self.log, self.witnesses, 2)
        self.first = self.add(seen_by=self.witnesses)

    def add(self, seen_by, **options):
        self.log.add(sealed := capsule(**options))
        for witness in seen_by:
            assert witness.mirror(self.log)
        return sealed

    def link(self, sealed):
        return self.host.url + page_path(sealed["capsule_id"])

    def verify(self, sealed):
        return self.log.verify(sealed, policy=self.policy)

    def judge(self, page, sealed):
        """The command's result, once the page is seen to agree with it check by check."""
        result = cli_json("verify", self.link(sealed), "--policy", self.policy)
        asking = fragment(
            log=self.host.url, id=sealed["capsule_id"], policy=self.policy.read_text()
        )
        assert ask(page, asking) == result["verdict"]
        assert shown_checks(page).items() >= statuses(result).items()
        return result

    def export(self, sealed):
        capsulelog.export(sealed["capsule_id"], self.home, log=self.host.url, policy=self.policy)
        return self.home / "evidence.json"


@pytest.fixture
def world(tmp_path, serve):
    return World(tmp_path, serve)


@pytest.fixture(scope="module")
def tab(chromium, tmp_path_factory):
    """The one-file verifier, shared because its start is slow. Each test's log has its own key."""
    capsulelog.verifier(file := tmp_path_factory.mktemp("verifier") / "verifier.html")
    with chromium.new_context() as context:
        errors, tab = [], context.new_page()
        context.on("weberror", lambda error: errors.append(error.error))
        tab.goto(file.as_uri())
        yield tab
    assert not errors


def ask(tab, asking):
    """The fragment differs each time, so that the tab checks again and keeps its runtime."""
    return visit(tab, f"{tab.url.partition('#')[0]}{asking}&n={uuid4().hex}")


def counting(result):
    details = result if isinstance(result, dict) else result.details
    return [witness["name"] for witness in details["witnesses"] if witness["counts"]]


def said_of(page, name):
    return page.locator(".parties li", has_text=f"Witness {name}").inner_text()


def test_all_honest(world, tab):
    result = world.judge(tab, world.first)
    assert (result["verdict"], result["warnings"]) == ("verified", [])
    assert counting(result) == ["ada", "bob", "cyd"]
    said = cli("verify", world.link(world.first), "--policy", world.policy).stdout
    for witness in world.witnesses:
        stamp = checkpoint_at(witness.folder(world.log)).note.lines[1].value[:8]
        time = datetime.fromtimestamp(int.from_bytes(stamp), UTC)
        assert re.search(f"witness {witness.name} cosigned 1 entr.* at {time:%F %T} UTC", said)
        assert "Cosigned the log at 1 entry." in said_of(tab, witness.name)
        assert f"{time:%H:%M}" in said_of(tab, witness.name)
    assert world.log.audit(policy=world.policy)


def test_one_down_and_then_two(world, tab):
    world.bob.server.stop()
    result = world.judge(tab, world.first)
    assert (result["verdict"], counting(result)) == ("verified", ["ada", "cyd"])
    assert "“bob” was not checked" in result["warnings"][0]
    assert "Not checked" in said_of(tab, "bob")

    world.cyd.server.stop()
    result = world.judge(tab, world.first)
    assert result["verdict"] == "incomplete"
    assert result["reason"].startswith("not yet witnessed: 1 of 3")


def test_one_lagging_and_then_two(world, tab):
    second = world.add(seen_by=[world.ada, world.bob])
    third = world.add(seen_by=[world.ada])
    assert counting(world.verify(world.first)) == ["ada", "bob", "cyd"]
    result = world.judge(tab, second)
    assert (result["verdict"], counting(result)) == ("verified", ["ada", "bob"])
    assert "too early to count" in said_of(tab, "cyd")
    result = world.judge(tab, third)
    assert (result["verdict"], counting(result)) == ("incomplete", ["ada"])
    assert world.log.audit(policy=world.policy).verdict == "incomplete"


def test_a_child_is_not_called_verified_before_it_is_witnessed(world):
    world.add(seen_by=[world.ada, world.bob], parent=world.first, relation="confirms")
    world.add(seen_by=[world.ada], parent=world.first, relation="confirms")
    result = world.verify(world.first)
    assert result
    assert [child["verdict"] for child in result.details["children"]] == ["verified", "incomplete"]


def test_a_split_view_fails_although_the_quorum_is_met(world, tab):
    fork = fork_of(world.log, capsule(), capsule())
    assert world.cyd.mirror(fork)
    second = world.add(seen_by=[world.ada, world.bob])
    for _ in ("the witness is ahead", "level", "behind"):
        result = world.verify(second)
        assert (result.verdict, counting(result)) == ("failed", ["ada", "bob"])
        evidence = save(world.home / "fork.json", result.details["fork"])
        assert capsulelog.verify(evidence, policy=world.policy).verdict == "failed"
        world.add(seen_by=[])
    assert "witness “cyd”: the log signed two histories" in world.judge(tab, second)["reason"]

    world.host.root = fork.site
    assert capsulelog.verify(1, log=world.host.url, policy=world.policy).verdict == "failed"


def test_a_cut_tail(world, tab):
    short = world.log.copy("short")
    cut = world.add(seen_by=world.witnesses)
    world.host.root = short.site
    result = world.judge(tab, world.first)
    assert result["verdict"] == "verified"
    assert "“ada” holds 2 entries, but the host shows only 1" in result["warnings"][0]

    assert world.judge(tab, cut)["verdict"] == "incomplete"
    assert "may be on that witness's mirror" in tab.inner_text("body")
    audit = cli_json("audit", world.host.url, "--policy", world.policy)
    assert (audit["verdict"], statuses(audit)["current"]) == ("incomplete", "not_checked")
    asking = fragment(log=world.host.url, audit=1, policy=world.policy.read_text())
    assert ask(tab, asking) == "incomplete"

    rescue = world.ada.url + world.ada.folder(world.log).name
    assert world.log.verify(cut, log=rescue, policy=world.policy)


def test_evidence_verifies_the_quorum_offline(world, page):
    second = world.add(seen_by=[world.ada])
    world.host.root = world.log.copy("behind").site
    world.add(seen_by=[world.bob])
    evidence, offline = world.export(second), world.home / "verifier.html"
    for server in (world.host, *(witness.server for witness in world.witnesses)):
        server.stop()
    result = cli_json("verify", evidence, "--policy", world.policy)
    assert (result["verdict"], counting(result)) == ("verified", ["ada", "bob"])
    assert [witness["size"] for witness in result["witnesses"]] == [2, 3, 1]

    capsulelog.verifier(offline)
    page.goto(offline.as_uri() + fragment(policy=world.policy.read_text()))
    chooser = page.get_by_label("Choose files")
    assert after(page, lambda: chooser.set_input_files(evidence)) == "verified"
    assert "Cosigned the log at 3 entries." in said_of(page, "bob")


def test_altered_evidence_is_not_verified(world):
    fork = fork_of(world.log, capsule(), capsule())
    assert world.cyd.mirror(fork)
    world.cyd.server.stop()
    second = world.add(seen_by=[world.ada])
    world.add(seen_by=[world.bob])
    value = json.loads(world.export(second).read_text())
    ada, bob = value["witnesses"]
    cyd = {"checkpoint": str(checkpoint_at(world.cyd.folder(fork))), "bridge": None}
    for witnesses, verdict in [
        ([ada, bob], "verified"),
        ([bob, bob], "incomplete"),
        ([ada | {"bridge": None}, bob], "incomplete"),
        ([ada | {"bridge": ada["bridge"] | {"proof": []}}, bob], "failed"),
        ([ada | {"checkpoint": ada["checkpoint"].replace("\n2\n", "\n3\n")}, bob], "incomplete"),
        ([cyd, bob], "failed"),
    ]:
        altered = save(world.home / "altered.json", value | {"witnesses": witnesses})
        assert capsulelog.verify(altered, policy=world.policy).verdict == verdict


def test_one_witness_cannot_spoil_anothers_evidence(world):
    second = world.add(seen_by=[world.ada, world.bob])
    true = checkpoint_at(world.bob.folder(world.log)).note.lines[1]
    add_line(world.ada.folder(world.log), true._replace(value=bytes(72)))
    assert world.verify(second)
    assert capsulelog.verify(world.export(second), policy=world.policy)


def test_junk_from_a_witness_neither_counts_nor_accuses(world):
    (impostor := Log(world.home / "impostor")).add(capsule())
    theirs, folder = checkpoint_at(world.ada.folder(world.log)), world.ada.folder(world.log)
    for junk in [
        "<html>",
        checkpoint_at(impostor.site),
        checkpoint_at(world.log.site),
        checkpoint_at(world.bob.folder(world.log)),
        theirs.signed_also(theirs.note.lines[1]._replace(value=bytes(72))),
    ]:
        (folder / "checkpoint").write_text(str(junk))
        result = world.verify(world.first)
        assert (result.verdict, counting(result)) == ("verified", ["bob", "cyd"])
        assert "“ada” was not checked" in result.warnings[0]


def test_a_witness_that_is_ahead_counts_only_with_tiles_that_prove_it(world):
    short = world.log.copy("short")
    world.add(seen_by=[world.ada, world.bob])
    for witness in (world.ada, world.bob):
        shutil.rmtree(witness.folder(world.log) / "tile")
    result = short.verify(world.first, policy=world.policy)
    assert (result.verdict, counting(result)) == ("incomplete", ["cyd"])


def test_collected_cosignatures_need_no_witness_to_be_up(world):
    assert capsulelog.cosign(world.log.site, world.policy)
    for witness in world.witnesses:
        witness.server.stop()
    result = world.verify(world.first)
    assert counting(result) == ["ada", "bob", "cyd"]
    assert "“ada” has cosigned, but its latest checkpoint was not checked" in result.warnings[0]

    add_line(world.log.site, checkpoint_at(world.log.site).note.lines[1]._replace(value=bytes(72)))
    assert world.verify(world.first).verdict == "failed"


def test_a_pasted_policy_and_a_witness_with_no_cors_header(world, page):
    world.ada.server.cors = False
    assert visit(page, world.link(world.first)) == "incomplete"
    assert paste(page, world.policy.read_text()) == "verified"
    assert re.search("Not checked: .* no CORS header", said_of(page, "ada"))

    world.bob.server.cors = False
    assert after(page, lambda: page.evaluate("location.hash = 'again'")) == "incomplete"
    assert shown_checks(page)["witnesses"] == "not_checked"
    assert world.verify(world.first)


def test_ml_dsa_beside_ed25519(world, tab):
    quantum = QuantumWitness()
    write_policy(world.home, world.log, [world.ada, quantum])
    assert world.verify(world.first).verdict == "incomplete"
    add_line(world.log.site, line := quantum.line(checkpoint_at(world.log.site)))
    result = world.judge(tab, world.first)
    assert (result["verdict"], counting(result)) == ("verified", ["ada", "quantum"])
    assert "2023" in said_of(tab, "quantum")
    for value in (bytes(8) + line.value[8:], line.value[:-1]):
        add_line(world.log.site, line._replace(value=value))
        assert world.judge(tab, world.first)["verdict"] == "failed"
