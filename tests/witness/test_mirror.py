"""Mirroring any tiled log."""

import shutil
import threading
from collections import Counter
from types import SimpleNamespace

import pytest

import capsulelog
from capsulelog.reader import web
from capsuleverify.tlog.note import SignatureLine
from support import cli, cli_json, snapshot, statuses
from witness.parties import (
    Host,
    PlainLog,
    Witness,
    add_line,
    checkpoint_at,
    flip,
    folder_of,
    shown,
    signers_at,
    write_policy,
)


@pytest.fixture
def pauses(monkeypatch):
    """The waits between tries, which take no time."""
    taken = []

    async def sleep(seconds):
        taken.append(seconds)

    monkeypatch.setattr(web, "asyncio", SimpleNamespace(**vars(web.asyncio) | {"sleep": sleep}))
    return taken


def test_the_public_log_at_each_of_its_sizes(corpus, serve, witness):
    source = corpus / "tiles" / "log"
    log, host = SimpleNamespace(vkey=(source / "vkey").read_text().strip()), serve(Host(source))
    for size in range(16):
        note = (source / f"checkpoint.{size}").read_bytes()
        host.interfere = lambda path, note=note: path == "checkpoint" and (200, note)
        result = witness.mirror(log, host.url)
        assert result, result.reason
        assert (result.details["size"], result.details["new_entries"]) == (size, min(size, 1))
        assert (witness.folder(log) / "checkpoint").read_bytes().startswith(note)
        assert signers_at(witness.folder(log))[1:] == ["ada.example"]
    assert snapshot(witness.folder(log) / "tile") == snapshot(source / "tile")
    assert {path.name for path in witness.folder(log).glob("[!.]*")} == {"checkpoint", "tile"}


def test_growth_across_each_kind_of_tile_boundary(plain, witness):
    for size in (0, 1, 255, 256, 257, 512, 65_535, 65_536, 65_800):
        shutil.rmtree(plain.site, ignore_errors=True)
        assert witness.mirror(plain.show(size)).details["size"] == size
        held = snapshot(witness.folder(plain) / "tile")
        assert snapshot(plain.site / "tile").items() <= held.items()
        assert not [path for path in held if ".p/" in path and path.partition(".p/")[0] in held]
    assert not (witness.top / ".staging").exists()


def test_only_what_is_new_is_fetched(plain, serve, witness):
    host = serve(Host(plain.show(600).site))
    assert witness.mirror(plain, host.url)
    assert max(Counter(host.asked).values()) == 1

    before, host.asked = snapshot(witness.top), []
    assert witness.mirror(plain, host.url).details["new_entries"] == 0
    assert host.asked == ["checkpoint"]
    assert snapshot(witness.top) == before

    host.asked = []
    assert witness.mirror(plain.show(800), host.url).details["new_entries"] == 200
    assert sorted(host.asked) == [
        "checkpoint",
        "tile/0/002",
        "tile/0/003.p/32",
        "tile/1/000.p/3",
        "tile/entries/002",
        "tile/entries/003.p/32",
    ]


def test_bundles_are_fetched_in_parallel(plain, serve, witness):
    host, together = serve(Host(plain.show(1024).site)), threading.Barrier(4, timeout=60)
    host.interfere = lambda path: path.startswith("tile/entries/") and together.wait() < 0
    assert witness.mirror(plain, host.url)
    assert not together.broken


def test_a_full_tile_stands_in_for_a_partial_one_that_is_gone(plain, witness):
    early = (plain.show(10).site / "checkpoint").read_bytes()
    shutil.rmtree(plain.site)
    (plain.show(256).site / "checkpoint").write_bytes(early)
    assert witness.mirror(plain)
    assert set(snapshot(witness.folder(plain) / "tile")) == {"0/000.p/10", "entries/000.p/10"}


@pytest.mark.parametrize("status", [429, 500, 502, 503, 504, 522])
def test_a_busy_host_is_tried_again(plain, serve, witness, pauses, status):
    host = serve(Host(plain.show(3).site))
    host.interfere = lambda path: host.asked.count(path) < 3 and (status,)
    assert witness.mirror(plain, host.url)
    assert set(Counter(host.asked).values()) == {3}


def test_the_waits_grow_and_the_tries_end(plain, serve, witness, pauses):
    host = serve(Host(plain.show(3).site))
    host.interfere = lambda path: (503,)
    result = witness.mirror(plain, host.url)
    assert (result.verdict, len(host.asked)) == ("incomplete", 6)
    assert "503" in result.reason
    assert pauses == sorted(pauses)
    assert pauses[-1] > 8 * pauses[0]


def test_retry_after_is_obeyed(plain, serve, witness, pauses):
    host = serve(Host(plain.show(3).site))
    host.interfere = lambda path: len(host.asked) == 1 and (429, b"", {"Retry-After": "7"})
    assert witness.mirror(plain, host.url)
    assert pauses == [7]


@pytest.mark.parametrize("held", [0, 100])
@pytest.mark.parametrize(
    "path",
    [
        "tile/0/001",
        "tile/0/002.p/88",
        "tile/1/000.p/2",
        "tile/entries/001",
        "tile/entries/002.p/88",
    ],
)
@pytest.mark.parametrize(
    ("spoil", "verdict"),
    [
        (flip, "failed"),
        (lambda path: path.unlink(), "incomplete"),
        (lambda path: path.write_text("<!doctype html>"), "incomplete"),
    ],
    ids=["flipped", "missing", "web page"],
)
def test_nothing_is_shown_if_any_file_is_bad(plain, witness, held, path, spoil, verdict):
    if held:
        assert witness.mirror(plain.show(held))
    before = shown(witness.top)
    spoil(plain.show(600).site / path)
    result = witness.mirror(plain)
    assert (result.verdict, result.details["cosigned"]) == (verdict, False)
    assert "fork" not in result.details
    assert shown(witness.top) == before
    assert witness.mirror(plain.show(600)).details["new_entries"] == 600 - held


def test_a_checkpoint_by_another_key_is_not_mirrored(plain, witness):
    impostor = PlainLog(plain.site, seed=b"i" * 32).show(3)
    assert witness.mirror(plain).verdict == "failed"
    assert not shown(witness.top)

    assert witness.mirror(plain.show(2))
    result = witness.mirror(impostor.show(3))
    assert result.verdict == "incomplete"
    assert result.code == "other_log"
    assert checkpoint_at(witness.folder(plain)).size == 2


def test_a_damaged_copy_is_neither_cosigned_nor_blamed_on_the_log(plain, witness):
    assert capsulelog.mirror(plain.show(3).site, witness.top, log_key=plain.vkey)
    flip(witness.folder(plain) / "tile/entries/000.p/3")
    with pytest.raises(capsulelog.Refused, match=f"{witness.folder(plain)} is damaged"):
        witness.mirror(plain)
    assert "ada.example" not in signers_at(witness.folder(plain))


def test_a_host_that_is_behind_changes_nothing(plain, witness):
    assert witness.mirror(plain.show(300))
    before = snapshot(witness.top)
    result = witness.mirror(plain.show(7))
    assert (result.verdict, statuses(result)["history"]) == ("incomplete", "passed")
    assert "has signed 300 entries, but the host shows 7" in result.reason
    assert snapshot(witness.top) == before


def test_only_verified_signature_lines_are_kept(plain, witness, tmp_path):
    bob = Witness(tmp_path, "bob")
    assert bob.mirror(plain.show(3))
    add_line(plain.site, checkpoint_at(bob.folder(plain)).note.lines[1])
    forged = SignatureLine("ada.example", bytes.fromhex(witness.vkey.split("+")[1]), bytes(72))
    add_line(plain.site, forged)
    assert witness.mirror(plain)
    assert signers_at(witness.folder(plain)) == ["plain.example/log", "ada.example"]
    assert forged not in checkpoint_at(witness.folder(plain)).note.lines

    assert witness.mirror(plain, policy=write_policy(tmp_path, plain, [bob]))
    assert signers_at(witness.folder(plain))[1:] == ["bob.example", "ada.example"]
    result = bob.mirror(plain, policy=write_policy(tmp_path, plain, [witness]))
    assert (result.verdict, result.details["cosigned"]) == ("failed", False)


def test_a_reader_is_told_of_a_missing_quorum_but_a_witness_does_not_wait(plain, witness, serve):
    home = plain.show(3).site.parent
    policy = write_policy(home, plain, [witness.host(serve)])
    result = capsulelog.mirror(plain.site, home / "copy", policy=policy)
    assert (result.verdict, result.details["size"]) == ("incomplete", 3)
    assert "not yet witnessed" in result.reason
    assert witness.mirror(plain, policy=policy)
    assert capsulelog.mirror(plain.site, home / "copy", policy=policy)


def test_one_directory_holds_several_logs(plain, witness, tmp_path):
    other = PlainLog(tmp_path / "other", "other.example")
    assert witness.mirror(plain.show(5))
    assert witness.mirror(other.show(2))
    assert [checkpoint_at(witness.folder(log)).size for log in (plain, other)] == [5, 2]


def test_the_command_without_a_witness_key(plain, tmp_path):
    result = cli_json("mirror", plain.show(3).site, tmp_path / "m", "--log-key", plain.vkey)
    assert (result["verdict"], result["new_entries"], result["cosigned"]) == ("verified", 3, False)
    assert checkpoint_at(folder_of(tmp_path / "m", plain.vkey)) == checkpoint_at(plain.site)


def test_bad_arguments_are_explained(plain, witness, tmp_path):
    (tmp_path / "log.key").write_text(plain.show(1).signer.line())
    for directory, options, fault in [
        (witness.top, {"log_key": None}, "say which log you trust"),
        ("s3://bucket/mirror", {}, "kept in a directory"),
        (tmp_path, {"witness_key": witness.key}, "which is public"),
        (witness.top, {"witness_key": tmp_path / "log.key"}, "not a witness key"),
        (witness.top, {"witness_key": tmp_path / "absent"}, "No such file"),
    ]:
        with pytest.raises(capsulelog.CapsulelogError, match=fault):
            capsulelog.mirror(plain.site, directory, **{"log_key": plain.vkey} | options)
    cli("mirror", plain.site, witness.key, "--log-key", plain.vkey, status=2)


def test_the_key_command(tmp_path):
    command = "witness-key", "--key", tmp_path / "key", "--name"
    assert "space" in cli(*command, "two words", status=2).stderr
    [vkey] = cli(*command, "w.example").stdout.splitlines()
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600
    assert capsulelog.witness_key("w.example", tmp_path / "key") == vkey
    with pytest.raises(capsulelog.CapsulelogError, match="already holds"):
        capsulelog.witness_key("other.example", tmp_path / "key")
