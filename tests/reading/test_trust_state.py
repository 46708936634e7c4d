"""Every kind of reader holds a log to all that it has been given, and forgets no fork."""

import ast
import json
from base64 import b64encode

import pytest

import capsulelog
from capsulelog.keys import NoteKey
from capsulelog.keys.signatures import verify_here
from capsulelog.storage.directory import Directory
from capsulelog.system.loop import wait
from capsuleverify.gather.site import Site
from capsuleverify.kernel.trust import Fork, TrustState
from capsuleverify.ports import quiet
from capsuleverify.present import page
from capsuleverify.tlog.checkpoint import make_checkpoint
from support import ROOT, cli, statuses
from support.logs import PRODUCER, STRANGER, Log, another_machine, capsule, signed


@pytest.fixture
def forked(log):
    """A log, and a copy that went another way after the first entry."""
    log.add(capsule())
    fork = log.copy("fork")
    log.add(capsule(), capsule())
    with another_machine():
        fork.add(capsule())
    return log, fork


def export(log, target, name="out"):
    assert capsulelog.export(target, log.home / name, log=log.site, log_key=log.vkey)
    return log.home / name


@pytest.mark.parametrize("given", ["evidence.json", ".", "entry.tlog-proof"])
def test_files_from_a_fork_fail_beside_the_true_log(forked, given):
    log, fork = forked
    files = export(fork, 0) / given
    assert capsulelog.verify(files, log_key=log.vkey)
    result = log.verify(files)
    assert (result.verdict, result.code, result.capsule) == ("failed", "fork", None)
    assert capsulelog.verify(result.details["fork"], log_key=log.vkey).verdict == "failed"


def test_a_folder_that_is_no_log_verifies_no_evidence(log, tmp_path):
    log.add(capsule())
    (empty := tmp_path / "empty").mkdir()
    result = capsulelog.verify(export(log, 0), log=empty, log_key=log.vkey)
    assert (result.verdict, result.code) == ("incomplete", "missing")


def test_old_evidence_beside_the_log_hears_of_a_stolen_key(log):
    capsulelog.add_producer(log.site, PRODUCER.public.hex(), key=log.key)
    log.add(capsule())
    files = export(log, 1)
    capsulelog.retire_producer(log.site, PRODUCER.public.hex(), compromised=True, key=log.key)
    assert capsulelog.verify(files, log_key=log.vkey)
    assert (log.verify(files).verdict, log.verify(files).code) == ("incomplete", "compromised")


def test_evidence_beside_the_log_keeps_a_text_that_was_taken_down(log):
    log.add(one := capsule())
    files = export(log, 0)
    capsulelog.withhold(log.site, one["capsule_id"])
    assert log.verify(files).capsule["capsule_id"] == one["capsule_id"]


def test_evidence_without_its_notices_speaks_only_of_its_own_time(log):
    log.add(capsule())
    capsulelog.add_producer(log.site, PRODUCER.public.hex(), key=log.key)
    capsulelog.retire_producer(log.site, PRODUCER.public.hex(), compromised=True, key=log.key)
    capsulelog.export(0, log.home / "out", log=log.site, log_key=log.vkey)
    evidence = json.loads((log.home / "out" / "evidence.json").read_text())
    assert capsulelog.verify(evidence, log_key=log.vkey).code == "compromised"
    del evidence["notices"]
    assert capsulelog.verify(evidence, log_key=log.vkey).code == "evidence_lacks"


def test_a_report_keeps_both_checkpoints_and_the_fork(forked):
    log, fork = forked
    march, april = log.home / "march.html", log.home / "april.html"
    assert fork.audit(report=march)
    assert log.audit(since=march, report=april).verdict == "failed"
    for shown in forked:
        result = shown.audit(since=april)
        assert (result.verdict, result.code) == ("failed", "fork")


def test_a_report_keeps_a_checkpoint_that_it_could_not_join(forked):
    log, fork = forked
    march, april = log.home / "march.html", log.home / "april.html"
    assert log.audit(report=march)
    (fork.site / "checkpoint").rename(log.home / "aside")
    assert fork.audit(since=march, report=april).verdict == "incomplete"
    (log.home / "aside").rename(fork.site / "checkpoint")
    with another_machine():
        fork.add(capsule(), capsule())
    assert fork.audit(since=april).code == "fork"


def test_a_verifier_goes_on_failing_a_log_that_switches_back(forked):
    log, fork = forked
    (host := log.home / "host").symlink_to(fork.site)
    with capsulelog.Verifier(host, log_key=log.vkey) as verifier:
        assert verifier.verify(0)
        for site in (log.site, fork.site, log.home):
            host.unlink()
            host.symlink_to(site)
            assert verifier.verify(0).code == "fork"


class Browser:
    """The page's side of a visit, with what it stores between visits."""

    def __init__(self, vkey):
        self.vkey, self.seen = vkey, {}

    def visit(self, log, **more):
        url = f"https://host.example/verify/#id=0&key={self.vkey}"
        request = json.loads(json.dumps({"url": url, "memory": {"seen": self.seen}, **more}))
        self.answer = wait(
            page.answer(request, lambda _: Site(Directory(log.site).fetch), verify_here, quiet)
        )
        self.seen = self.answer["seen"]
        return self.answer["report"]["verdict"]

    def clear(self):
        self.seen = {k: v for k, v in self.seen.items() if k not in self.answer["fork_kept"]}


def test_a_browser_keeps_a_fork_until_its_reader_clears_it(forked):
    log, fork = forked
    browser = Browser(log.vkey)
    assert [browser.visit(one) for one in (fork, log, fork)] == ["verified", "failed", "failed"]
    proof = json.dumps(browser.answer["report"]["fork"]).encode()
    browser.clear()
    assert browser.visit(fork) == "verified"

    browser = Browser(log.vkey)
    dropped = [{"name": "fork.json", "data": b64encode(proof).decode()}]
    assert (browser.visit(log, files=dropped), browser.visit(log)) == ("failed", "failed")


def test_an_impostors_fork_neither_fails_the_log_nor_displaces_what_was_seen(forked, tmp_path):
    log, fork = forked
    impostor = Log(tmp_path / "impostor")
    impostor.add(capsule())
    other = impostor.copy("other")
    impostor.add(capsule())
    with another_machine():
        other.add(capsule())
    browser = Browser(log.vkey)
    assert browser.visit(fork) == "verified"
    browser.vkey = impostor.vkey
    assert (browser.visit(impostor), browser.visit(other)) == ("verified", "failed")
    browser.vkey = log.vkey
    assert (browser.visit(fork), browser.visit(log)) == ("verified", "failed")


@pytest.mark.parametrize("also_signs_the_parent", [False, True])
def test_only_a_stores_own_signers_show_a_removed_tail(log, also_signs_the_parent):
    log.add(ours := capsule())
    log.add(capsule(parent=ours, relation="confirms", by=STRANGER))
    if also_signs_the_parent:
        log.add(signed(ours, STRANGER))
    store = log.home / "ledger.jsonl"
    store.write_text(json.dumps(ours) + "\n")
    assert log.verify(store, complete=True)
    log.add(capsule(parent=ours, relation="confirms"))
    assert statuses(log.verify(store))["tail"] == "failed"


def test_export_replaces_only_an_earlier_export(log):
    log.add(one := capsule(), capsule())
    log.add(signed(one, STRANGER))
    out = export(log, 0)
    (own := out / "envelope-7.cose").write_text("mine")
    export(log, 1)
    assert (own.read_text(), (out / "envelope-1.cose").exists()) == ("mine", False)
    (out / "capsule.json").write_text("mine too")
    done = cli("export", 0, "--log", log.site, "--log-key", log.vkey, "-o", out, status=2)
    assert ("capsule.json" in done.stderr, (out / "capsule.json").read_text()) == (True, "mine too")


def test_every_problem_that_the_core_raises_has_a_code():
    for path in (ROOT / "web_verifier" / "capsuleverify").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in (
                "Contradiction",
                "Unproven",
            ):
                assert len(node.args) == 2, f"{path}:{node.lineno}"


def test_a_later_keys_checkpoint_without_its_succession_line_is_no_fork(log):
    first = log.vkey
    log.add(capsule())
    log.rotate("second.key")
    earlier = (log.site / "checkpoint").read_text()
    log.rotate("third.key")
    stripped = "".join((log.site / "checkpoint").read_text().splitlines(True)[:5])
    claim = {"evidence": "capsulelog/fork/v1", "vkey": first, "checkpoints": [earlier, stripped]}
    with capsulelog.Verifier(log.site, log_key=first) as verifier:
        assert verifier.verify(0)
        assert verifier.verify(claim).code == "no_fork"
        assert verifier.verify(0)


def test_another_keys_fork_of_the_same_roots_displaces_no_proof():
    real, other = (NoteKey("log.example", seed=seed * 32) for seed in (b"1", b"2"))
    forks = [
        Fork(*(make_checkpoint(5, r * 32, key.vkey, key.sign) for r in (b"a", b"b")), None, "")
        for key in (real, other)
    ]
    state = TrustState(forks=(forks[0],)) | TrustState(forks=(forks[1],))
    assert wait(state.observe(None, [real.vkey], {}, verify_here)).state.forks
