"""What a reader or witness has seen of a log's notices cannot be taken back from them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import capsulelog
from capsulelog.keys import NoteKey, load_log_key
from capsulelog.keys.signatures import verify_here
from capsulelog.result import report_of
from capsulelog.system.loop import wait
from capsuleverify.inputs.export_files import verify_evidence
from capsuleverify.kernel.question import Question
from capsuleverify.kernel.trust import TrustState
from capsuleverify.log.permalink import parse_address
from capsuleverify.present.browser_memory import Memory, Pasted
from capsuleverify.tlog.checkpoint import parse_checkpoint
from support import statuses
from support.forger import Forger
from support.logs import PRODUCER, STRANGER, another_machine, capsule
from support.notices import ORIGIN, handover


@pytest.mark.parametrize("rotated", [False, True])
def test_a_replaced_recovery_key_cannot_go_on_from_the_true_tree(log, rotated):
    log.add(capsule())
    leaked, thief = log.home / "leaked.key", NoteKey(ORIGIN)
    capsulelog.recovery_key(log.site, leaked, key=log.key)
    if rotated:
        log.rotate("second.key")
    before = Forger(log)
    capsulelog.recovery_key(log.site, log.home / "safe.key", key=log.key, replacing=leaked)
    seen, copy, verifier = (
        log.keep_checkpoint(),
        log.home / "mirror",
        capsulelog.Verifier(log.site, log_key=log.vkey),
    )
    assert verifier.verify(0)
    assert capsulelog.mirror(log.site, copy, log_key=log.vkey)
    assert capsulelog.audit(next(copy.glob("*/checkpoint")).parent, log_key=log.vkey, since=seen)

    forger, chain = Forger(log), before.succession
    place = {"size": forger.edge.size, "root": forger.root, "heads": before.author.heads}
    theft = handover(thief, load_log_key(leaked, ORIGIN), chain.notices[-1], **place)
    forger.key, forger.succession = thief, chain.then(theft)
    forger.append(theft.data)
    forged = forger.capsule(capsule(), key=thief.public, sign=thief.sign, heads=theft.heads_after)
    for result in (log.verify(forged, since=seen), verifier.verify(forged)):
        assert (result.verdict, "was replaced" in result.reason) == ("failed", True)


def test_a_checkpoint_without_the_line_for_a_replacement_is_incomplete(log):
    log.add(capsule())
    old = log.home / "old.key"
    capsulelog.recovery_key(log.site, old, key=log.key)
    capsulelog.recovery_key(log.site, log.home / "new.key", key=log.key, replacing=old)
    seen = log.keep_checkpoint()
    (log.site / "checkpoint").write_text(seen.read_text().partition("— capsulelog/")[0])
    result = log.verify(0, since=seen)
    assert (result.verdict, "lost its succession line" in result.reason) == ("incomplete", True)


@pytest.fixture
def exports(log):
    """Of the true log, and of a thief's that ends before the size at which his key handed over."""
    first, empty = log.vkey, log.copy("thief")
    log.add(capsule(), capsule())
    capsulelog.export(0, log.home / "true", log=log.site, log_key=first)
    log.rotate("second.key")
    capsulelog.export(0, log.home / "later", log=log.site, log_key=first)
    with another_machine():
        empty.add(capsule())
    capsulelog.export(0, log.home / "stolen", log=empty.site, log_key=first)
    return first


def test_a_retired_keys_evidence_is_joined_to_the_handover(log, exports):
    with capsulelog.Verifier(log.site, log_key=exports) as verifier:
        assert verifier.verify(0)
        assert verifier.verify(log.home / "true" / "evidence.json")
        assert verifier.verify(log.home / "stolen" / "evidence.json").verdict == "failed"


def test_without_the_log_a_retired_keys_files_are_incomplete(log, exports):
    memory = Memory({})
    memory.remember(report_of(log.verify(0)))
    trust, _ = memory.choose(parse_address("https://reader.example/"), ORIGIN, Pasted(exports))
    question = Question(trust, verify_here)
    for name, verdict in [("stolen", "incomplete"), ("later", "verified")]:
        data = (log.home / name / "evidence.json").read_bytes()
        report = wait(verify_evidence(data, question, None))
        assert (report.verdict, "seen hand over" in report.reason) == (verdict, name == "stolen")

    with capsulelog.Verifier(log_key=exports) as verifier:
        head = parse_checkpoint((log.site / "checkpoint").read_bytes())
        verifier._state = TrustState((head,))
        assert verifier.verify(log.home / "later" / "entry.tlog-proof")
        result = verifier.verify(log.home / "stolen" / "entry.tlog-proof")
        assert (result.verdict, "seen hand over" in result.reason) == ("incomplete", True)


def test_a_verifier_keeps_a_handover_though_another_thread_was_quicker(log):
    log.add(capsule())
    before = log.copy("before")
    log.rotate("second.key")
    with another_machine():
        (thief := before.copy("thief")).add(capsule(), capsule())
    host = log.home / "host"
    host.symlink_to(log.site)
    verifier = capsulelog.Verifier(host, log_key=before.vkey)

    def showing(site):
        host.unlink()
        host.symlink_to(site)

    def meanwhile(*_):
        showing(before.site)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(verifier.verify, 0).result()
        showing(log.site)

    assert verifier.audit(progress=meanwhile)
    showing(thief.site)
    assert verifier.verify(2).verdict == "failed"


@pytest.fixture
def full_bundle(log):
    """256 entries, of which the last admits one producer alone."""
    log.add(*(capsule() for _ in range(255)))
    capsulelog.add_producer(log.site, PRODUCER.public.hex(), key=log.key)
    return log


@pytest.mark.parametrize("hide", ["junk", "capsule"])
def test_notices_that_are_hidden_from_the_next_bundle_on(full_bundle, hide):
    log, forger = full_bundle, Forger(full_bundle)
    followers = (
        lambda: capsulelog.mirror(log.site, log.home / "mirror", log_key=log.vkey),
        lambda: capsulelog.query(log.site, log_key=log.vkey, cache=log.home / "cache"),
    )
    assert all(follow() for follow in followers)
    if hide == "junk":
        forger.append(*(b"junk %d" % number for number in range(256)))
    else:
        forger.capsule(capsule(by=STRANGER), by=STRANGER, heads={})
    assert statuses(log.audit())["notices"] == "failed"
    for follow in followers:
        assert statuses(follow())["notices"] == "failed"
    assert b"\n256\n" in next((log.home / "mirror").glob("*/checkpoint")).read_bytes()
