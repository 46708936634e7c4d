from itertools import combinations

import pytest

from capsulelog.keys import NoteKey
from capsuleverify.problems import Malformed
from capsuleverify.tlog.note import COSIGNATURE_V1, ED25519, ML_DSA_44, VerifierKey
from capsuleverify.tlog.policy import key_policy, parse_policy
from support import cli
from support.logs import capsule
from witness.parties import PlainLog, QuantumWitness, add_line, checkpoint_at


def vkey(name, number, kind=COSIGNATURE_V1):
    return str(NoteKey(name, kind, number.to_bytes(32)).vkey)


KEYS = {
    "L": vkey("log.example", 1, ED25519),
    "L2": vkey("other.example", 2, ED25519),
    "L_RENAMED": vkey("renamed.example", 1, ED25519),
    "A_RENAMED": vkey("renamed.example", 3),
    "Q": str(VerifierKey("quantum.example", ML_DSA_44, bytes(1312))),
    "SECRET": NoteKey("log.example").line(),
    **{name: vkey(f"{name}.example", number) for number, name in enumerate("ABCD", 3)},
}
ABC = "witness a {A}\nwitness b {B}\nwitness c {C}\n"


def parse(text):
    return parse_policy(text.format(**KEYS))


# Each row has the smallest sets of witnesses that are a quorum.
@pytest.mark.parametrize(
    ("text", "quorums"),
    [
        ("quorum none\n", [""]),
        ("quorum none", [""]),
        ("log {L}\nlog {L2} https://other.example/\nquorum none\n", [""]),
        (ABC + "quorum none\n", [""]),
        (ABC + "quorum b\n", ["b"]),
        ("witness a {Q}\nquorum a\n", ["a"]),
        ("witness a {A}\nquorum a\nlog {L}\nwitness b {B}\n", ["a"]),
        ("\n \t\n# note\n  #log x\n\t witness \t a  {A} \t\n quorum\ta \n", ["a"]),
        ("# ünï\u2028\x85 quorum none\nwitness a {A} https://bücher.example\nquorum a\n", ["a"]),
        (ABC + "group g any a b c\nquorum g\n", ["a", "b", "c"]),
        (ABC + "group g all a b c\nquorum g\n", ["abc"]),
        (ABC + "group g 1 a\nquorum g\n", ["a"]),
        (ABC + "group g 2 a b c\nquorum g\n", ["ab", "ac", "bc"]),
        (ABC + "group g 03 a b c\nquorum g\n", ["abc"]),
        (ABC + "group g any a b\nquorum a\n", ["a"]),
        (ABC + "group g any a b\ngroup h all g c\nquorum h\n", ["ac", "bc"]),
        (
            ABC + "witness d {D}\ngroup g all a b\ngroup h all c d\ngroup i any g h\nquorum i\n",
            ["ab", "cd"],
        ),
        (ABC + "group all any a b\ngroup 2 all all c\nquorum 2\n", ["ac", "bc"]),
        (ABC + "group K any a\ngroup \u212a any b\nquorum \u212a\n", ["b"]),
        (ABC + "group x\xa0#y any c\nquorum x\xa0#y\n", ["c"]),
    ],
)
def test_who_makes_a_quorum(text, quorums):
    policy = parse(text)
    for count in range(5):
        for names in combinations("abcd", count):
            assert policy.is_met(names) == any(set(q) <= set(names) for q in quorums), names


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "exactly one quorum"),
        ("log {L}\n", "exactly one quorum"),
        ("quorum none\nquorum none\n", "exactly one quorum"),
        ("quorum\n", "line 1: it is not a well-formed"),
        ("quorum none # why\n", "well-formed"),
        ("Quorum none\n", "well-formed"),
        ("quorum\xa0none\n", "well-formed"),
        ("mirror m {A}\n", "well-formed"),
        ("log\n", "well-formed"),
        ("log {L} one two\n", "well-formed"),
        ("witness {A}\n", "well-formed"),
        ("witness a {A} one two\n", "well-formed"),
        (ABC + "group g any\n", "line 4: it is not a well-formed"),
        ("quorum none\r\n", "control character"),
        ("quorum\vnone\n", "control character"),
        ("# \0\n", "control character"),
        ("# \x7f\n", "control character"),
        ("log nonsense\n", "form name"),
        ("log x{L}\n", "id does not match"),
        ("log {SECRET}\n", "private key"),
        ("log {A}\n", "type for a log"),
        ("witness a {L}\n", "type for a witness"),
        ("log {L}\nlog {L}\n", "listed already"),
        ("log {L}\nlog {L_RENAMED}\n", "listed already"),
        ("witness a {A}\nwitness b {A}\n", "listed already"),
        ("witness a {A}\nwitness b {A_RENAMED}\n", "listed already"),
        ("witness a {A}\nwitness a {B}\n", "is taken"),
        ("witness none {A}\n", "is taken"),
        (ABC + "group none any a\n", "is taken"),
        (ABC + "group a any b\n", "is taken"),
        (ABC + "group g any a\nwitness g {D}\n", "is taken"),
        ("quorum a\nwitness a {A}\n", "not defined yet"),
        (ABC + "quorum A\n", "not defined yet"),
        (ABC + "group g any d\nwitness d {D}\n", "not defined yet"),
        (ABC + "group g any g\n", "not defined yet"),
        (ABC + "group g any a none\n", "not defined yet"),
        (ABC + "group g 2 a a\n", "in a group already"),
        (ABC + "group g any a\ngroup h any a\n", "in a group already"),
        (ABC + "group g any a\ngroup h any g\ngroup i any g\n", "in a group already"),
        *(
            (f"{ABC}group g {threshold} a b\n", "from 1 to 2")
            for threshold in ("0", "3", "-1", "+1", "1.0", "0x1", "\u0661", "ALL", "9" * 5000)
        ),
        ("#" * 2**20 + "\nquorum none\n", "1 MiB"),
    ],
    ids=lambda value: ascii(value[-40:]),
)
def test_a_malformed_policy_is_refused(text, fault):
    with pytest.raises(Malformed, match=fault):
        parse(text)


def test_keys_and_addresses_are_kept():
    policy = parse("log {L} https://l.example\nwitness a {A} https://a.example\nquorum a\n")
    parties = [*policy.logs, policy.witnesses["a"]]
    assert [(str(party.key), party.url) for party in parties] == [
        (KEYS["L"], "https://l.example"),
        (KEYS["A"], "https://a.example"),
    ]


def test_only_witnesses_count_as_cosigners():
    assert not parse(ABC + "group g 2 a b c\nquorum g\n").is_met(["g", "none", "a", "a"])


def test_the_limit_on_definitions_is_exact():
    lines = [f"witness w{n} {vkey('w', n + 1)}\n" for n in range(257)]
    assert len(parse("".join(lines[:256]) + "quorum w0\n").witnesses) == 256
    with pytest.raises(Malformed, match="at most 256"):
        parse("".join(lines) + "quorum w0\n")


def test_a_bare_key_must_be_a_logs():
    assert key_policy(f" {KEYS['L']}\n").is_met([])
    with pytest.raises(Malformed, match="type for a log"):
        key_policy(KEYS["A"])


def test_the_command_names_the_file_and_line(tmp_path):
    (tmp_path / "policy").write_text("# ours\nquorum friends\n")
    done = cli("audit", tmp_path, "--policy", tmp_path / "policy", status=2)
    assert "policy: policy line 2: “friends” is not defined yet" in done.stderr


@pytest.mark.parametrize("both", [False, True])
def test_a_log_may_sign_with_ml_dsa(tmp_path, witness, both):
    quantum, plain = QuantumWitness(), PlainLog(tmp_path / "plain", origin="quantum.example")
    policy = f"log {quantum.vkey}\n" + f"log {plain.vkey}\n" * both + "quorum none\n"
    for size in (3, 5):
        add_line(plain.site, line := quantum.line(checkpoint_at(plain.show(size).site)))
        assert witness.mirror(plain, policy=policy).details["size"] == size
        assert line in checkpoint_at(witness.folder(plain)).note.lines
    add_line(plain.show(6).site, line)
    assert "signature is not valid" in witness.mirror(plain, policy=policy).reason
    add_line(plain.site, quantum.line(checkpoint_at(plain.show(6, forked_at=1).site)))
    assert "two histories" in witness.mirror(plain, policy=policy).reason


def test_another_logs_ml_dsa_key_is_no_obstacle(log):
    log.add(sealed := capsule())
    assert log.verify(sealed, policy=f"log {KEYS['Q']}\nlog {log.vkey}\nquorum none\n")
    assert log.verify(sealed, policy=f"log {KEYS['Q']}\nquorum none\n").verdict == "incomplete"
