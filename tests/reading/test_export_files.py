"""Everything that `export` writes is read back, by the command and by the page alike."""

import shutil
from base64 import b64encode

import pytest

import capsulelog
from capsulelog.keys.signatures import verify_here
from capsulelog.system.loop import wait
from capsuleverify.ports import quiet
from capsuleverify.present import page
from capsuleverify.scitt.keys import ed25519_pem
from capsuleverify.tlog.cosignature import make_cosignature
from capsuleverify.tlog.note import COSIGNATURE_V1, VerifierKey
from capsuleverify.tlog.proof import parse_tlog_proof
from support import cli_json, snapshot, statuses
from support.logs import PRODUCER, STRANGER, Log, capsule, chain, envelope

FILES = [
    "capsule.json", "envelope-0.cose", "statement.cose", "receipt.cose",
    "transparent-statement.cose", "entry.tlog-proof", "log-key.pem", "evidence.json",
]  # fmt: skip


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A log, with exports of its entries 1 and 2, and of 1 again once the log has grown."""
    log = Log(tmp_path_factory.mktemp("export"))
    log.capsules = chain(3)
    log.add(*log.capsules)
    for name, entry in ("one", 1), ("two", 2), ("again", 1):
        if name == "again":
            log.keep_checkpoint()
            log.add(capsule())
        capsulelog.export(entry, log.home / name, log=log.site, log_key=log.vkey)
    yield log
    shutil.rmtree(log.home)


@pytest.fixture
def out(made, tmp_path):
    return shutil.copytree(made.home / "one", tmp_path / "out")


def both(path, key):
    """The command's result, once the page is seen to give the same verdict."""
    result = capsulelog.verify(path, log_key=key)
    found = snapshot(path) if path.is_dir() else {path.name: path.read_bytes()}
    files = [{"name": name, "data": b64encode(data).decode()} for name, data in found.items()]
    request = {"url": "file:///v.html", "files": files, "pasted": key or ""}
    assert (
        wait(page.answer(request, None, verify_here, quiet))["report"]["verdict"] == result.verdict
    )
    return result


def keep(folder, *names):
    for name in set(FILES) - set(names):
        (folder / name).unlink()
    return folder


def test_the_folder(made, out):
    assert sorted(snapshot(out)) == sorted(FILES)
    result = cli_json("verify", out, "--log-key", made.vkey)
    assert (result["verdict"], result["warnings"]) == ("verified", [])
    assert result["capsule_id"] == made.capsules[1]["capsule_id"]
    assert statuses(result).items() >= {"exported": "passed", "input": "passed"}.items()
    assert both(out, made.vkey).capsule
    assert both(out, (out / "log-key.pem").read_text())
    assert made.verify(out)
    assert both(out, None).verdict == "incomplete"
    assert both(out, STRANGER.public.hex()).verdict == "failed"


def test_several_folders(made, tmp_path):
    for name in ("one", "two"):
        shutil.copytree(made.home / name, tmp_path / name)
    assert capsulelog.verify(tmp_path, log_key=made.vkey)
    shutil.copy(tmp_path / "one/receipt.cose", tmp_path / "two")
    assert "two/receipt.cose" in capsulelog.verify(tmp_path, log_key=made.vkey).reason


@pytest.mark.parametrize("name", FILES[:-1])
@pytest.mark.parametrize("without", [None, "evidence.json"])
def test_no_change_to_any_file_is_verified(made, out, name, without):
    if without:
        (out / without).unlink()
    assert both(out, made.vkey)
    data = (out / name).read_bytes()
    for at in {0, len(data) - 3, *range(1, len(data) - 3, 1 + len(data) // 12)}:
        (out / name).write_bytes(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
        assert not both(out, made.vkey), at
    (out / name).write_bytes(b"")
    assert not both(out, made.vkey)


def test_a_corrupt_receipt_fails_and_is_named(made, out):
    receipt = (out / "receipt.cose").read_bytes()
    (out / "receipt.cose").write_bytes(receipt[:-40] + bytes(8) + receipt[-32:])
    result = both(out, made.vkey)
    assert result.verdict == "failed"
    assert "receipt.cose" in result.reason


@pytest.mark.parametrize("name", FILES[:-2])
def test_a_file_of_another_capsule(made, out, name):
    shutil.copy(made.home / "two" / name, out)
    assert both(out, made.vkey).verdict == "incomplete"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes.txt", b"Approved by the board"),
        ("log-key.pem", ed25519_pem(STRANGER.public).encode()),
        ("envelope-1.cose", None),
    ],
)
def test_what_the_log_did_not_sign_is_named(made, out, name, content):
    (out / name).write_bytes(content or envelope(made.capsules[1], STRANGER))
    result = both(out, made.vkey)
    assert result.verdict == "incomplete"
    assert (name if content else STRANGER.public.hex()) in result.reason


@pytest.mark.parametrize("name", ["entry.tlog-proof", "transparent-statement.cose"])
def test_a_file_alone(made, out, name):
    file = out / name
    result = both(file, made.vkey)
    assert (result.verdict, result.capsule_id) == ("verified", made.capsules[1]["capsule_id"])
    assert result.capsule is None
    assert both(file, made.signer.public.hex())
    assert both(file, None).verdict == "incomplete"
    assert not both(file, STRANGER.public.hex())
    assert made.verify(file).capsule

    for asked in ({"producer_keys": [PRODUCER.public.hex()]}, {"full_chain": True}):
        unanswered = capsulelog.verify(file, log_key=made.vkey, **asked)
        assert (unanswered.verdict, unanswered.code) == ("incomplete", "not_answered")
        assert made.verify(file, **asked)
    since = capsulelog.verify(file, log_key=made.vkey, since=made.site / "checkpoint")
    assert statuses(since)["history"] == "not_checked"

    data = file.read_bytes()
    for at in range(0, len(data), 5):
        file.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        files = [{"name": name, "data": b64encode(file.read_bytes()).decode()}]
        request = {"url": "file:///v.html", "files": files, "pasted": made.vkey}
        answer = wait(page.answer(request, None, verify_here, quiet))
        assert "error" in answer or answer["report"]["verdict"] != "verified", at


def test_a_statement_needs_a_receipt_or_a_proof(made, out):
    assert "no receipt or proof" in both(out / "statement.cose", made.vkey).reason
    assert both(out / "receipt.cose", made.vkey).verdict == "incomplete"
    assert both(keep(out, "statement.cose", "receipt.cose"), made.vkey)


def test_a_proof_as_earlier_releases_wrote_it(made, out):
    file = out / "entry.tlog-proof"
    file.write_bytes(str(parse_tlog_proof(file.read_bytes())).encode())
    assert "does not hold its entry" in both(file, made.vkey).reason
    assert made.verify(file)
    assert both(out, made.vkey)
    assert both(keep(out, "statement.cose", "entry.tlog-proof"), made.vkey)


def test_a_proof_from_another_day(made, out):
    shutil.copy(made.home / "again/entry.tlog-proof", out)
    assert both(out, made.vkey).verdict == "incomplete"
    assert made.verify(out)


def test_text_files_as_windows_saves_them(made, out):
    for name in ("capsule.json", "entry.tlog-proof", "log-key.pem", "evidence.json"):
        data = (out / name).read_bytes()
        (out / name).write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))
    assert both(out, made.vkey)
    assert both(out / "entry.tlog-proof", made.vkey)


def test_a_proofs_cosignatures_count_for_a_policy(made, out):
    file, key = out / "entry.tlog-proof", VerifierKey("ada", COSIGNATURE_V1, STRANGER.public)
    policy = f"log {made.vkey}\nwitness ada {key}\nquorum ada\n"
    for lone in (file, out / "transparent-statement.cose"):
        assert statuses(capsulelog.verify(lone, policy=policy))["witnesses"] == "not_checked"
    checkpoint = parse_tlog_proof(file.read_bytes()).checkpoint
    honest = file.read_bytes()
    for signer, verdict in (STRANGER, "verified"), (PRODUCER, "failed"):
        file.write_bytes(honest + str(make_cosignature(checkpoint, 1, key, signer.sign)).encode())
        assert capsulelog.verify(file, policy=policy).verdict == verdict


def test_an_export_from_before_a_change_of_key(log, tmp_path):
    log.add(capsule())
    old = log.vkey
    new = capsulelog.rotate(log.site, tmp_path / "next.key", key=log.key).details["vkey"]
    capsulelog.export(0, out := tmp_path / "out", log=log.site, log_key=new)
    for key in (old, new):
        assert both(out, key)
        assert both(out / "entry.tlog-proof", key)
    statement = out / "transparent-statement.cose"
    assert (both(statement, old).verdict, both(statement, new).verdict) == (
        "verified",
        "incomplete",
    )
    assert capsulelog.verify(statement, log=log.site, log_key=new)
    (out / "evidence.json").unlink()
    assert both(out, new)
