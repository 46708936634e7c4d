import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

import capsulelog
from plimsoll.builder import KEY, SESSION, STRANGER, Bundle, one_call, public, refusal, run_import

TWO_CALLS = Bundle().call(session=SESSION).call(session=SESSION).close().checkpoint()
OPTIONS = {
    "--harness-key": "harness.pub",
    "--operator": "Acme",
    "--developer": "acme/agent",
    "--imported-at": "2024-01-01T00:00:00Z",
    "-o": "out",
}


def command(folder, bundle, options=OPTIONS):
    (folder / "harness.pub").write_bytes(public(KEY))
    if bundle:
        (folder / "bundle.jsonl").write_bytes(bytes(bundle))
    words = [word for option in options.items() for word in option]
    argv = [sys.executable, "-m", "capsulelog", "import", "plimsoll", "bundle.jsonl", *words]
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def layout(capsules):
    names = {f"capsules/{capsule['capsule_id']}.json" for capsule in capsules}
    return names | {"envelopes.jsonl", "producer.pub"}


def is_sound(out):
    return capsulelog.check(out, producer_keys=[out / "producer.pub"]).verdict == "verified"


def test_the_command_prints_the_ids_and_signs_with_the_given_key(tmp_path):
    (tmp_path / "secret").write_text(STRANGER.private_bytes_raw().hex())
    done = command(tmp_path, TWO_CALLS, OPTIONS | {"--producer-secret": "secret"})
    assert done.returncode == 0
    assert (tmp_path / "out/producer.pub").read_bytes() == public(STRANGER)
    assert is_sound(tmp_path / "out")
    assert done.stdout.split() == [c["capsule_id"] for c in run_import(tmp_path, TWO_CALLS)]


@pytest.mark.parametrize(
    ("bundle", "omitted", "status", "cause"),
    [
        (Bundle().call(), None, 1, "error: line 1 of the bundle: the last line is no checkpoint"),
        (None, None, 2, "error: bundle.jsonl: No such file"),
        *((TWO_CALLS, name, 2, name) for name in ("--operator", "--developer", "--imported-at")),
    ],
)
def test_a_failed_command_writes_nothing(tmp_path, bundle, omitted, status, cause):
    done = command(tmp_path, bundle, {k: v for k, v in OPTIONS.items() if k != omitted})
    assert (done.returncode, done.stdout) == (status, "")
    assert cause in done.stderr
    assert not (tmp_path / "out").exists()


def test_other_commands_do_not_pay_for_protobuf():
    probe = "import sys, capsulelog.cli; print('google.protobuf' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "False\n"


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("operator", " ", "operator cannot be empty"),
        ("developer", "\udcff", "the developer: "),
        *(
            ("imported_at", time, "not an RFC 3339 time")
            for time in [
                "now", "2024-01-01", "2024-01-01T00:00:00", "2024-13-01T00:00:00Z",
                "9999-12-31T23:59:59-01:00", datetime(2024, 1, 1),
            ]
        ),
        ("harness_key", "absent.pem", "No such file"),
        ("harness_key", "bundle.jsonl", "not a PEM public key"),
        ("harness_key", "p256.pem", "a harness key is Ed25519"),
        ("producer_secret", "harness.pub", "not an unencrypted Ed25519 private key"),
        ("producer_secret", b"short", "32 bytes"),
    ],
)  # fmt: skip
def test_a_bad_argument_is_not_a_refusal(tmp_path, monkeypatch, name, value, cause):
    monkeypatch.chdir(tmp_path)
    Path("p256.pem").write_bytes(public(ec.derive_private_key(7, ec.SECP256R1())))
    with pytest.raises(capsulelog.CapsulelogError, match=cause) as caught:
        run_import(tmp_path, one_call(), **{name: value})
    assert caught.value.exit_code == 2
    assert not Path("out").exists()


def test_another_harness_key_is_a_refusal(tmp_path):
    (tmp_path / "other.pub").write_bytes(public(STRANGER))
    assert "names the key" in refusal(tmp_path, one_call(), harness_key=tmp_path / "other.pub")


def test_a_fresh_key_changes_the_signatures_alone_and_is_not_kept(tmp_path):
    capsules, first = run_import(tmp_path, TWO_CALLS), contents(tmp_path / "out")
    run_import(tmp_path, TWO_CALLS)
    second = contents(tmp_path / "out")
    assert set(first) == set(second) == layout(capsules)
    assert {n for n in first if first[n] != second[n]} == {"envelopes.jsonl", "producer.pub"}


def test_a_second_import_replaces_the_first_and_nothing_else(tmp_path):
    out = tmp_path / "out"
    run_import(tmp_path, TWO_CALLS)
    mine = {"notes.txt": b"mine", "capsules/a.json": b"{}", f"capsules/{'0' * 64}.json": b"{}"}
    for name, data in mine.items():
        (out / name).write_bytes(data)
    capsules = run_import(tmp_path, one_call())
    assert set(contents(out)) == layout(capsules) | set(mine)
    assert mine.items() <= contents(out).items()


def test_a_second_import_restores_a_deleted_capsule(tmp_path):
    capsules = run_import(tmp_path, TWO_CALLS)
    (tmp_path / f"out/capsules/{capsules[0]['capsule_id']}.json").unlink()
    assert run_import(tmp_path, TWO_CALLS) == capsules
    assert is_sound(tmp_path / "out")


def test_a_refusal_leaves_the_earlier_import(tmp_path):
    run_import(tmp_path, TWO_CALLS)
    before = contents(tmp_path / "out")
    with pytest.raises(capsulelog.Refused):
        run_import(tmp_path, one_call("module"))
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("name", "data"), [("envelopes.jsonl", b'{"mine":1}\n'), ("producer.pub", public(STRANGER))]
)
def test_a_file_of_the_same_name_is_not_overwritten(tmp_path, name, data):
    run_import(tmp_path, TWO_CALLS)
    (tmp_path / "out" / name).write_bytes(data)
    before = contents(tmp_path / "out")
    with pytest.raises(capsulelog.CapsulelogError, match=f"{name} is not from an earlier import"):
        run_import(tmp_path, one_call())
    assert contents(tmp_path / "out") == before


def test_the_output_cannot_be_a_file(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(capsulelog.CapsulelogError, match="out: "):
        run_import(tmp_path, one_call())
    assert (tmp_path / "out").read_text() == "mine"


@pytest.mark.parametrize("steps", range(7))
def test_an_interrupted_import_is_no_mix_and_can_be_run_again(tmp_path, monkeypatch, steps):
    out = tmp_path / "out"
    run_import(tmp_path, TWO_CALLS)
    old, allowed = contents(out).items(), iter(range(steps))

    def faltering(operation):
        def step(*arguments):
            if next(allowed, None) is None:
                raise KeyboardInterrupt
            return operation(*arguments)

        return step

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", faltering(Path.unlink))
        patch.setattr(Path, "replace", faltering(Path.replace))
        with pytest.raises(KeyboardInterrupt):
            run_import(tmp_path, one_call())
    left = contents(out).items()
    assert left <= old or left.isdisjoint(old)
    assert layout(run_import(tmp_path, one_call(policy="third"))) == set(contents(out))
    assert is_sound(out)
