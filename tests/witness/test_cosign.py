import shutil
import subprocess

import pytest

import capsulelog
from capsuleverify.tlog.note import MAX_SIGNATURES, SignatureLine
from support import cli, snapshot, tool
from support.logs import Log, capsule, chain
from witness.parties import (
    Host,
    Posts,
    QuantumWitness,
    Witness,
    add_line,
    checkpoint_at,
    cosign,
    fork_of,
    save,
    signers_at,
    write_policy,
)


def test_static_mirrors(log, serve, witness, tmp_path):
    bob = Witness(tmp_path, "bob").host(serve)
    log.add(first := capsule())
    assert "takes no requests" in cosign(log, witness.host(serve)).warnings[0]
    assert bob.mirror(log)
    log.add(capsule())
    assert witness.mirror(log)

    policy = write_policy(tmp_path, log, [witness, bob])
    done = cli("cosign", log.site, "--policy", policy, status=3)
    assert "“bob” did not cosign: it is still at 1 entry" in done.stderr
    assert "not yet witnessed: 1 of 2" in done.stdout
    assert signers_at(log.site)[1:] == ["ada.example"]

    assert bob.mirror(log)
    assert capsulelog.cosign(log.site, policy).details["cosigners"] == ["ada", "bob"]
    before = snapshot(log.site)
    for each in (witness, bob):
        each.server.stop()
    assert capsulelog.cosign(log.site, policy).warnings == []
    assert snapshot(log.site) == before
    assert log.verify(first, policy=policy)

    log.add(capsule())
    assert signers_at(log.site)[1:] == []


def test_a_password_in_the_policy_stays_out_of_the_site(log, live, witness):
    plain, witness.url = live.url, live.url.replace("://", "://ada:hunter2@")
    cosign(log, live, witness, threshold="any")
    assert (log.site / "log.json").read_text().count(plain) == 2
    assert not any(b"hunter2" in data for data in snapshot(log.site).values())


def test_a_live_witness_is_given_a_proof_from_its_own_size(log, live):
    assert cosign(log, live)
    log.add(*chain(3))
    assert cosign(log, live)
    log.add(*(more := chain(4)))
    assert cosign(log, live)
    assert live.olds == [0, 0, 3]
    result = log.verify(more[-1], policy=log.home / "policy")
    assert (result.verdict, result.warnings) == ("verified", [])


def test_the_size_that_a_witness_shows_saves_a_round(log, live):
    log.add(*chain(3))
    assert cosign(log, live)
    live.folder(log).mkdir(parents=True)
    shutil.copy(log.site / "checkpoint", live.folder(log))
    shutil.rmtree(log.site / "witnessed")
    log.add(capsule())
    assert cosign(log, live)
    assert live.olds == [0, 3]


def test_each_refusal_is_explained_and_changes_nothing(log, live, witness):
    log.add(*chain(2))
    head = checkpoint_at(log.site)
    line = live.line(head)
    elsewhere = live.line(head._replace(note=head.note._replace(text="another\n")))
    for reply, reason in [
        ((200, b""), "no valid cosignature"),
        ((200, b"<html>\xff\xfe</html>\n"), "no valid cosignature"),
        ((200, str(elsewhere).encode()), "no valid cosignature"),
        ((200, str(line._replace(value=line.value[:-1])).encode()), "no valid cosignature"),
        ((200, str(head.note.lines[0]).encode()), "no valid cosignature"),
        ((200, b"x" * 300_000), "larger than"),
        ((400,), "malformed"),
        ((403,), "does not accept this log's key"),
        ((404,), "does not know this log"),
        ((409, b"1\n"), "kept answering 409"),
        ((409, b"3\n"), "more than this site has"),
        ((409, b"-1\n"), "409 with no size"),
        ((422,), "rejected the consistency proof"),
        ((418,), "answered 418"),
        ((503,), "answered 503"),
    ]:
        live.server.answer = lambda _, reply=reply: reply
        result = cosign(log, live)
        assert result.verdict == "incomplete", reply
        assert reason in result.warnings[0]
        assert checkpoint_at(log.site) == head
    assert "no web address" in cosign(log, witness).warnings[0]


def test_only_the_valid_line_of_an_answer_is_kept(log, live):
    log.add(capsule())
    line = live.line(checkpoint_at(log.site))
    lines = ["junk\n", line._replace(value=bytes(72)), line._replace(name="stranger"), line]
    live.server.answer = lambda _: (200, "".join(map(str, lines)).encode())
    assert cosign(log, live)
    assert checkpoint_at(log.site).note.lines[1:] == (line,)


def test_ml_dsa_is_collected_and_not_passed_on(log, live, serve, tmp_path):
    log.add(sealed := capsule())
    quantum, host = QuantumWitness(), serve(Host(tmp_path / "nothing", Posts))
    host.answer = lambda _: (200, str(quantum.line(checkpoint_at(log.site))).encode())
    quantum.url = host.url
    assert cosign(log, quantum)
    assert cosign(log, quantum, live)
    assert len(live.offered.note.lines) == 1
    assert log.verify(sealed, policy=tmp_path / "policy")


def test_a_witness_that_is_down_stops_nobody(log, live, witness, serve):
    log.add(capsule())
    witness.host(serve).server.stop()
    result = cosign(log, witness, live, threshold="any")
    assert (result.verdict, result.details["cosigners"]) == ("verified", ["live"])
    assert "“ada” did not cosign" in result.warnings[0]


def test_publishing_goes_on_while_a_witness_thinks(log, live):
    log.add(capsule())

    def answer(request):
        log.add(capsule())
        return live.answer(request)

    live.server.answer = answer
    result = cosign(log, live)
    assert (result.verdict, result.details["size"]) == ("incomplete", 2)
    assert result.warnings == ["The log grew meanwhile, so run `cosign` again."]
    assert signers_at(log.site)[1:] == []
    assert log.audit()


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_mirror_of_another_history_fails_with_evidence(log, witness, serve, length):
    fork = fork_of(log, *chain(length))
    log.add(*chain(2))
    assert witness.host(serve).mirror(fork)
    result = cosign(log, witness)
    assert (result.verdict, signers_at(log.site)[1:]) == ("failed", [])
    assert log.verify(save(log.home / "fork.json", result.details["fork"])).verdict == "failed"


def test_a_checkpoint_that_the_log_did_not_sign_is_no_fork(log, witness, serve, tmp_path):
    log.add(capsule())
    (impostor := Log(tmp_path / "impostor")).add(capsule())
    assert witness.host(serve).mirror(impostor)
    assert cosign(log, witness).verdict == "incomplete"


def test_a_checkpoint_never_outgrows_what_readers_accept(log, live):
    for number in range(MAX_SIGNATURES - 1):
        add_line(log.site, SignatureLine(f"retired-{number}", b"1234", b"5"))
    with pytest.raises(capsulelog.CapsulelogError, match="no room"):
        cosign(log, live)
    assert log.audit()


def test_the_wrong_policy_or_a_damaged_site_is_refused(log, live, plain):
    with pytest.raises(capsulelog.CapsulelogError, match="does not list this site's key"):
        capsulelog.cosign(log.site, write_policy(log.home, plain, [live]))
    add_line(log.site, checkpoint_at(log.site).note.lines[0]._replace(value=bytes(64)))
    with pytest.raises(capsulelog.Refused, match="is damaged"):
        cosign(log, live)
    assert live.olds == []


def test_with_push_the_remotes_checkpoint_is_the_one_offered(live, tmp_path):
    def git(*arguments):
        who = "-c", "user.name=t", "-c", "user.email=t@localhost", "-c", "core.compression=0"
        command = [tool("git"), *who, *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout

    git("init", "--bare", "-b", "main", "remote")
    git("clone", "remote", "one")
    log = Log(tmp_path, site=tmp_path / "one" / "site")
    shutil.rmtree(log.site / "verify")
    git("-C", "one", "add", ".")
    git("-C", "one", "commit", "-m", "Start")
    git("-C", "one", "push", "origin", "HEAD:main")
    git("clone", "remote", "two")
    log.add(capsule(), push=True)
    log.site = tmp_path / "two" / "site"
    assert cosign(log, live, push=True).details["size"] == live.size == 1
    assert "— live.example".encode() in git("-C", "remote", "show", "main:site/checkpoint")
    assert b"site/witnessed/" in git("-C", "remote", "ls-tree", "-r", "main")


def test_cosign_follows_a_handover(log, live, witness, serve):
    log.add(one := capsule())
    policy = write_policy(log.home, log, [live, witness.host(serve)])
    assert witness.mirror(log)
    assert capsulelog.cosign(log.site, policy)
    log.rotate("second.key")

    live.server.answer = lambda request: (403, b"")
    warnings = capsulelog.cosign(log.site, policy).warnings
    assert any(f"must be told that the log's key is now {log.vkey}" in text for text in warnings)
    assert any("“ada” did not cosign: it is still at 1 entry" in text for text in warnings)

    live.server.answer = live.answer
    assert witness.mirror(log, policy=policy)
    assert capsulelog.cosign(log.site, policy)
    assert [line.name for line in live.offered.note.lines] == ["log.example/agents"]
    assert signers_at(log.site)[1:] == ["capsulelog/succession", "live.example", "ada.example"]
    assert log.verify(one, policy=policy)
