"""The chain of a log's keys: who may appoint whom, and what a checkpoint proves of it."""

import pytest

from capsulelog.keys.signatures import verify_here
from capsulelog.system.loop import wait
from capsuleverify.log import succession as chain
from capsuleverify.log.notice import Consent
from capsuleverify.log.succession import Succession, authenticate, follow, missed_revocation
from capsuleverify.problems import Contradiction
from capsuleverify.tlog.checkpoint import make_checkpoint, parse_checkpoint
from capsuleverify.tlog.note import MAX_NOTE_BYTES
from support.notices import ORIGIN, handover, key, notice, recovery

K0, K1, K2, R0, R1, THIEF = map(key, ["k0", "k1", "k2", "r0", "r1", "thief"])
NAMED = recovery(R0, K0)  # entry 5
ROTATED = handover(K1, K0, NAMED)  # entry 10
REPLACED = recovery(R1, K1, R0, ROTATED)  # entry 15
RECOVERED = handover(K2, R1, REPLACED)  # entry 20
LIFE = [NAMED, ROTATED, REPLACED, RECOVERED]


def followed(*notices):
    return wait(follow(ORIGIN, notices, verify_here))


def checkpoint(by, *notices, size=30):
    plain = make_checkpoint(size, b"r" * 32, by.vkey, by.sign)
    signed = Succession(K0.vkey, notices).signed(plain, by.sign)
    return parse_checkpoint(str(signed).encode())


def accepted(signed, *trusted):
    return wait(authenticate(signed, [one.vkey for one in trusted], verify_here))


def test_each_key_has_its_term():
    life = followed(*LIFE)
    assert life.keys == [K0.vkey, K1.vkey, K2.vkey]
    assert life.recovery_key == R1.public
    terms = [life.key_at(position) for position in (0, 9, 10, 19, 20, 99)]
    assert terms == [K0.vkey, K0.vkey, K1.vkey, K1.vkey, K2.vkey, K2.vkey]


def test_the_recovery_key_takes_the_log_back_from_a_thief():
    stolen = handover(THIEF, K0, NAMED)
    assert followed(NAMED, stolen, handover(K1, R0, stolen)).key == K1.vkey


def _with_consent(original, by, consent):
    return notice(original.body._replace(consent=consent), by, original.position)


@pytest.mark.parametrize(
    ("notices", "fault"),
    [
        ([NAMED, recovery(THIEF, K0, None, NAMED)], "consent of the recovery key"),
        ([NAMED, recovery(THIEF, K0, K0, NAMED)], "consent of the recovery key"),
        ([NAMED, recovery(R1, THIEF, R0, NAMED)], "not signed by the log key"),
        ([recovery(R0, K0, K0)], "consent of the recovery key"),
        ([NAMED, handover(THIEF, THIEF, NAMED)], "consent of neither"),
        ([NAMED, handover(THIEF, None, NAMED)], "consent of neither"),
        ([handover(THIEF, None)], "used before"),
        ([NAMED, ROTATED, handover(THIEF, K0, ROTATED)], "consent of neither"),
        ([*LIFE[:3], handover(THIEF, R0, REPLACED)], "consent of neither"),
        ([NAMED, ROTATED, handover(K0, K1, ROTATED)], "used before"),
        ([NAMED, handover(R0, K0, NAMED)], "used before"),
        ([recovery(K0, K0)], "used before"),
        ([ROTATED], "does not follow"),
        ([NAMED, ROTATED, RECOVERED], "does not follow"),
        ([NAMED, REPLACED, ROTATED], "does not follow"),
        ([NAMED, ROTATED, ROTATED], "does not follow"),
        ([NAMED, handover(K1, K0, NAMED, size=5)], "does not follow"),
        # A real handover behind a false past, whose recovery key would then take over.
        ([recovery(THIEF, K0), ROTATED], "does not follow"),
        ([recovery(R0, K0, issuer="https://other.example/")], "another log"),
        ([NAMED, _with_consent(ROTATED, K1, Consent(K0.public, b"x" * 64))], "not valid"),
        (
            [NAMED, _with_consent(handover(THIEF, K0, NAMED), THIEF, ROTATED.body.consent)],
            "not valid",
        ),
        (
            [NAMED, _with_consent(handover(K1, K0, NAMED, size=11), K1, ROTATED.body.consent)],
            "not valid",
        ),
        ([NAMED._replace(signature=NAMED.signature._replace(value=b"x" * 64))], "not valid"),
    ],
)
def test_a_chain_that_breaks_a_rule(notices, fault):
    with pytest.raises(Contradiction, match=fault):
        followed(*notices)


@pytest.mark.parametrize("trusted", [K0, K1, K2])
def test_any_log_key_authenticates_the_latest_checkpoint(trusted):
    assert accepted(checkpoint(K2, *LIFE), trusted) == followed(*LIFE)


@pytest.mark.parametrize(
    ("signed", "trusted"),
    [
        (checkpoint(K2, *LIFE), THIEF),
        (checkpoint(K2, *LIFE), R1),
        (checkpoint(K2), K0),
        (checkpoint(K0), K1),
        (checkpoint(K1, *LIFE), K0),
        (checkpoint(K2, *LIFE, size=20), K0),
        (checkpoint(THIEF, NAMED, handover(THIEF, K0, NAMED)), K1),
    ],
)
def test_a_checkpoint_that_the_trusted_key_does_not_reach(signed, trusted):
    with pytest.raises(Contradiction):
        accepted(signed, trusted)


def test_a_handover_that_was_never_logged_cannot_be_attached():
    abandoned = checkpoint(K1, NAMED, handover(K1, K0, NAMED, size=8), size=9).note.lines[1]
    with pytest.raises(Contradiction, match="not its own"):
        accepted(checkpoint(K1, NAMED, ROTATED).signed_also(abandoned), K0)


@pytest.mark.parametrize("value", [b"\x00", b"\x82\x80\x40", b"\x82\x81\x01\x40", b"\xff"])
def test_a_malformed_line(value):
    good = checkpoint(K1, NAMED, ROTATED)
    with pytest.raises(Contradiction):
        accepted(good.signed_also(good.note.lines[1]._replace(value=value)), K0)


def test_a_recovery_key_alone_leaves_the_checkpoint_as_it_was():
    assert checkpoint(K0, NAMED) == checkpoint(K0)


def test_which_checkpoints_go_against_a_handover():
    life, stolen = followed(*LIFE), followed(NAMED, handover(THIEF, K0, NAMED))
    assert missed_revocation(10, life, Succession(K0.vkey)) is None
    assert missed_revocation(11, life, Succession(K0.vkey)) == ROTATED
    assert missed_revocation(20, life, Succession(K1.vkey)) is None
    assert missed_revocation(15, life, followed(NAMED, ROTATED)) is None
    assert missed_revocation(16, life, followed(NAMED, ROTATED)) == REPLACED
    assert missed_revocation(21, life, followed(NAMED, ROTATED, REPLACED)) == RECOVERED
    assert missed_revocation(30, life, Succession(K2.vkey)) is None
    assert missed_revocation(30, life, stolen) == ROTATED


def test_a_thief_cannot_use_up_the_chain_and_the_longest_fits_in_a_checkpoint():
    holder, notices = K0, [NAMED]
    heads = dict.fromkeys(["producers", "withheld", "recovery", "handover"], 2**33)

    def hand_over(consenting):
        following, size = key(f"n{len(notices)}"), 2**34 + len(notices)
        return following, handover(following, consenting, notices[-1], size=size, heads=heads)

    for limit, by in [(chain.MAX_WITHOUT_RECOVERY, None), (chain.MAX_KEY_NOTICES, R0)]:
        while len(notices) < limit:
            holder, latest = hand_over(by or holder)
            notices.append(latest)
        with pytest.raises(Contradiction, match="limit"):
            followed(*notices, hand_over(by or holder)[1])
    assert Succession(K0.vkey, tuple(notices)).key == holder.vkey
    longest_url = 200 * chain.MAX_KEY_NOTICES * 4 // 3
    assert len(str(checkpoint(holder, *notices))) + longest_url < MAX_NOTE_BYTES - 64 * 1024
