"""What we export satisfies the reference, and what others issue satisfies us."""

import json
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import cbor2
import pytest
from agent_action_capsule import verify as reference_verify
from agent_action_capsule.producer_envelope import verify_producer_envelope

import capsulelog
from capsuleverify.scitt import cose
from capsuleverify.scitt.keys import ed25519_pem
from capsuleverify.scitt.receipt import Inclusion, make_receipt, with_receipts
from capsuleverify.tlog import merkle
from capsuleverify.tlog.proof import parse_tlog_proof
from support import cli
from support.logs import PRODUCER, capsule, chain, envelope


@pytest.mark.parametrize("position", [0, 6])
def test_the_reference_calls_an_export_anchored(log, tmp_path, position):
    capsules, out = chain(9), tmp_path / "out"
    log.add(*capsules)
    capsule_id = capsules[position]["capsule_id"]
    cli("export", capsule_id, "--log", log.site, "--log-key", log.vkey, "-o", out)
    statement, key = (out / "statement.cose").read_bytes(), out / "log-key.pem"

    command = [Path(sys.executable).with_name("agent-action-capsule"), "verify", "--transparent"]
    options = ["--issuer-key", key, "--log-key", key, "--leaf-entry-hex", statement.hex(), "--json"]
    done = subprocess.run(
        [*command, out / "transparent-statement.cose", *options], capture_output=True
    )
    assert json.loads(done.stdout)["attestation_tier"] == "anchored", done
    assert reference_verify(json.loads((out / "capsule.json").read_text())).ok
    assert verify_producer_envelope(capsule_id, (out / "envelope-0.cose").read_bytes()).ok

    index, path, checkpoint = parse_tlog_proof((out / "entry.tlog-proof").read_bytes())
    assert (index, str(checkpoint)) == (position, (log.site / "checkpoint").read_text())
    merkle.check_inclusion(index, 9, merkle.leaf_hash(statement), path, checkpoint.root)
    own = cli(
        "verify-receipt",
        out / "receipt.cose",
        "--statement",
        out / "statement.cose",
        "--service-key",
        key,
    )
    assert "the statement's bytes" in own.stdout


def test_nothing_is_exported_for_a_capsule_that_fails(log, tmp_path):
    log.add(capsule())
    with log.records() as records:
        records[0]["envelopes"] = []
    cli("export", 0, "--log", log.site, "--log-key", log.vkey, "-o", tmp_path / "out", status=1)
    assert not (tmp_path / "out").exists()


STATEMENT = envelope(capsule())
SIGNED = cose.to_be_signed(cose.parse(STATEMENT).protected_bytes, cose.parse(STATEMENT).payload)


def check_receipt(folder, leaf, statement=STATEMENT, edit=lambda receipt: receipt):
    root = merkle.leaf_hash(leaf)
    receipt = make_receipt("x", Inclusion(1, 0, []), root, "s", 1, PRODUCER.public, PRODUCER.sign)
    files = {"r": edit(receipt), "s": statement, "k": ed25519_pem(PRODUCER.public).encode()}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return capsulelog.verify_receipt(folder / "r", statement=folder / "s", service_key=folder / "k")


@pytest.mark.parametrize(
    ("leaf", "statement", "named"),
    [
        (STATEMENT, STATEMENT, "the statement's bytes"),
        (sha256(STATEMENT).digest(), STATEMENT, "the SHA-256 of the statement"),
        (sha256(SIGNED).digest(), STATEMENT, "the SHA-256 of the statement's Sig_structure"),
        (
            STATEMENT,
            with_receipts(STATEMENT, [b"r"]),
            "the statement without its unprotected header",
        ),
        (b"something else", STATEMENT, None),
    ],
    ids=range(5),
)
def test_verify_receipt_says_which_leaf_held(tmp_path, leaf, statement, named):
    result = check_receipt(tmp_path, leaf, statement)
    assert (result.verdict, result.details.get("leaf")) == (
        "verified" if named else "failed",
        named,
    )


def test_a_critical_header_that_is_not_understood_is_not_verified(tmp_path):
    def with_critical(receipt):
        message = cose.parse(receipt)
        protected = cbor2.dumps(message.protected | {2: [999], 999: 1})
        value = PRODUCER.sign(cose.to_be_signed(protected, merkle.leaf_hash(STATEMENT)))
        return cose.serialize(protected, message.unprotected, None, value)

    assert check_receipt(tmp_path, STATEMENT, edit=with_critical).verdict == "incomplete"


def test_a_ccf_receipt_from_the_command_line(corpus):
    case = corpus / "receipts" / "v1" / "valid-ccf-vds2"
    command = ["verify-receipt", case / "receipt.cose", "--service-key", case / "log-key.pub"]
    assert (
        "SHA-256 of the statement" in cli(*command, "--statement", case / "statement.cose").stdout
    )
    cli(*command, "--leaf", "00" * 32, status=1)
