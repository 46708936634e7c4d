"""A policy that lists two keys of one origin gives one result, in either order."""

import pytest

from capsulelog.keys import NoteKey
from capsuleverify.tlog.checkpoint import parse_checkpoint
from capsuleverify.tlog.note import SignatureLine
from support.logs import capsule


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("valid", "verdict"), [(True, "verified"), (False, "failed")])
def test_both_keys_have_a_line_on_the_checkpoint(log, seed, valid, verdict):
    log.add(capsule())
    other = NoteKey(log.signer.vkey.name, seed=bytes([seed]) * 32)
    signed = parse_checkpoint((log.site / "checkpoint").read_bytes())
    value = other.sign(signed.note.text.encode() if valid else b"")
    line = SignatureLine(other.vkey.name, other.vkey.id, value)
    (log.site / "checkpoint").write_bytes(str(signed.signed_also(line)).encode())
    for first, second in [(log.vkey, other.vkey), (other.vkey, log.vkey)]:
        (policy := log.home / "policy").write_text(f"log {first}\nlog {second}\nquorum none\n")
        result = log.verify(0, policy=policy)
        assert result.verdict == verdict, result.reason
        assert not valid or result.details["log"]["vkey"] == log.vkey
