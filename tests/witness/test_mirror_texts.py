"""A text that the host lacked is copied once it appears. One that the keeper withheld never is."""

from contextlib import contextmanager, nullcontext

import pytest

import capsulelog
from capsulelog.site.deriver import Deriver
from support import snapshot, statuses
from support.logs import STRANGER, another_machine, capsule, signed
from witness.parties import Host, folder_of, shown


@contextmanager
def absent(log, position):
    """For a while, the host shows an entry without its text."""
    with log.records() as records:
        text, records[position]["capsule"] = records[position]["capsule"], None
    yield
    with log.records() as records:
        records[position]["capsule"] = text


def mentions(witness, name):
    return [path for path, data in shown(witness.top).items() if name in data]


@pytest.mark.parametrize("more", [0, 1, 256])
def test_a_text_that_appears_is_copied(log, witness, serve, tmp_path, more):
    asked = capsule(verdict="hitl_dispatched")
    log.add(asked, late := capsule(parent=asked, relation="supersedes"), capsule())
    with absent(log, 1):
        assert witness.mirror(log)
        assert witness.mirror(log).warnings == []
    log.add(*(capsule(by=None) for _ in range(more)))
    with another_machine():
        result = witness.mirror(log)
    assert result.warnings == ["1 text that was absent has appeared, and been copied."]
    assert log.verify(late, log=witness.folder(log))

    assert capsulelog.mirror(log.site, tmp_path / "whole", log_key=log.vkey)
    ours, whole = snapshot(witness.folder(log)), snapshot(folder_of(tmp_path / "whole", log.vkey))
    differing = {path for path in ours | whole if ours.get(path) != whole.get(path)}
    assert {p for p in differing if ".p/" not in p} == {"checkpoint", "index.html", "log.json"}


def test_a_mirror_that_lacks_nothing_reads_no_old_records(log, witness, serve):
    log.add(*(capsule(by=None) for _ in range(257)))
    with absent(log, 0):
        assert witness.mirror(log)
    assert witness.mirror(log)
    host = serve(Host(log.site))
    assert witness.mirror(log, host.url)
    assert "records/000.json" not in host.asked


def test_a_false_text_is_not_copied(log, witness):
    log.add(capsule())
    with absent(log, 0):
        assert witness.mirror(log)
    with log.records() as records:
        records[0]["capsule"]["operator"] = "PLANTED"
    result = witness.mirror(log)
    assert (statuses(result)["record"], result.details["cosigned"]) == ("failed", False)
    assert not mentions(witness, b"PLANTED")


def test_old_records_that_are_missing_stop_nothing(log, witness):
    log.add(*(capsule(by=None) for _ in range(257)))
    with absent(log, 0):
        assert witness.mirror(log)
    (log.site / "records/000.json").unlink()
    result = witness.mirror(log)
    assert result.details["cosigned"]
    assert "could not be looked for" in result.warnings[0]


def test_a_run_that_dies_while_it_fills_in_is_finished(log, witness, monkeypatch):
    log.add(capsule("late"))
    with absent(log, 0):
        assert witness.mirror(log)
    with monkeypatch.context() as patch:
        patch.setattr(Deriver, "take", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            witness.mirror(log)
    with absent(log, 0):
        assert witness.mirror(log)
    assert [path for path in mentions(witness, b"action-late") if "/c/" in path]


@pytest.mark.parametrize("had_it", [True, False])
def test_what_the_keeper_withheld_never_comes_back(log, witness, had_it):
    log.add(private := capsule("private"), late := capsule())
    with absent(log, 1), nullcontext() if had_it else absent(log, 0):
        assert witness.mirror(log)
    capsulelog.withhold(witness.folder(log), private["capsule_id"])
    log.add(signed(private, STRANGER))  # This entry's record has the text too.
    assert witness.mirror(log)
    assert not mentions(witness, b"action-private")
    assert log.verify(late, log=witness.folder(log))
