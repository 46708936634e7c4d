"""Evidence Bundles and their witnesses' receipts, as the reference implementations write them."""

import json
import os
import subprocess
import sys
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import sha256
from types import SimpleNamespace

import cbor2
from agent_action_capsule.witness import checkpoint_digest
from cll.checkpoint import CheckpointRecord, MemoryNodeStore, core, encode_checkpoint_claims
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from scitt_cose import build_receipt

from capsulelog.keys import Signer
from capsulelog.keys.signatures import verify_here
from capsulelog.system.loop import wait
from capsuleverify.capsule.canonical import json_digest
from capsuleverify.foreign.bundles import verify_bundle as verify_bundle_file
from capsuleverify.kernel.question import Question
from capsuleverify.kernel.trust import Trust
from capsuleverify.scitt import cose
from capsuleverify.scitt.keys import ed25519_pem, from_spki
from capsuleverify.text import b64
from capsuleverify.tlog import merkle
from support.logs import bare, capsule
from support.reference import build_evidence_bundle, verify_bundle

LOG = Signer(b"l" * 32)
LOG_KEY = LOG.public.hex()
ORDER = {"order": "PO-1", "amount": "120.00", "for": "Zoë <b>"}

WITNESS = ed25519.Ed25519PrivateKey.from_private_bytes(b"w" * 32)
REKOR = ec.derive_private_key(7, ec.SECP256R1())


def b64url(data):
    return urlsafe_b64encode(data).decode().rstrip("=")


def link(bundle):
    return f"https://viewer.example/bundle#{b64url(json.dumps(bundle).encode())}"


def orders(count, **more):
    """Trails of three capsules. The first of each commits to `ORDER`."""
    attestation = {"compute_attestation": {"agent_input_digest": json_digest(ORDER)}}
    capsules = []
    for number in range(count):
        step = {"parent": capsules[-1]} if number % 3 else {"model_attestation": attestation}
        capsules.append(capsule(f"order-{number}", relation="confirms", **step, **more))
    return capsules


def padding(nonce="ab" * 32):
    content = {"record_type": "padding", "epistemic_type": "producer_claim", "store_nonce": nonce}
    return content | {"capsule_id": json_digest(content)}


def sign_checkpoint(claims, size, signer=LOG, **headers):
    protected = {
        1: -8,
        3: "application/cll-checkpoint+cbor",
        4: signer.public,
        15: {1: "orders", 2: f"orders#{size}"},
    }
    protected = cbor2.dumps(protected | {int(k[1:]): value for k, value in headers.items()})
    payload = cbor2.dumps(claims, canonical=True)
    return cose.serialize(
        protected, {}, payload, signer.sign(cose.to_be_signed(protected, payload))
    )


class LocalLog:
    """The reference's `ProofSource`. Its checkpoint follows one of `earlier` entries."""

    def __init__(self, entries, earlier=0):
        self.entries, self.nodes = entries, MemoryNodeStore()
        for entry in self.leaves():
            core.add_leaf(self.nodes, core.leaf_hash(entry))
        self.size, before = self.nodes.size(), core.node_count(earlier)
        now, then = (list(map(self.nodes.node, core.peaks(n))) for n in (self.size, before))
        self.root = core.root_from_peaks(now).hex()
        previous = before, core.root_from_peaks(then).hex() if before else ""
        signed = LOG_KEY, "2026-03-04T06:00:00Z", ""
        self.claims = encode_checkpoint_claims(
            CheckpointRecord(
                1, "mmr_checkpoint", "orders", self.size, self.root, *previous, *signed
            ),
            now,
            prev_peak_hashes=then,
            consistency_proof=core.consistency_proof(self.nodes, before, self.size)
            if before
            else None,
        )

    def checkpoint(self):
        return sign_checkpoint(self.claims, self.size)

    def leaves(self):
        return [bytes.fromhex(entry["capsule_id"]) for entry in self.entries]

    def record(self, capsule_id):
        for entry in self.entries:
            if entry["capsule_id"] == capsule_id and "action_id" in entry:
                envelope = bytes.fromhex(entry.get("signature", ""))
                text = json.dumps(bare(entry)).encode()
                return SimpleNamespace(capsule=text, producer_envelope=envelope)
        return None

    def inclusion_proof(self, seq):
        return json.loads(json.dumps(vars(core.inclusion_proof(self.nodes, seq - 1, self.size))))

    def range_proof(self, first):
        last = len(self.entries)
        proof = core.range_proof(self.nodes, first - 1, last - 1, self.size)
        ends = {"from_seq": first, "to_seq": last, "from_index": first - 1, "to_index": last - 1}
        return ends | {"size": self.size, "witness": list(proof.witness)}

    def bundle(self, first=1, root=-1, **options):
        root = self.entries[root]["capsule_id"]
        return build_evidence_bundle(self, root=root, interval_from=first, **options)


def judged(value, key=LOG_KEY, services=(WITNESS, REKOR), **asked):
    """The core's report on a bundle, with no recogniser or publisher around it."""
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    services = services if b'"ts_url"' in data else ()  # A key asks for a receipt.
    keys = tuple(from_spki(spki(one, serialization.Encoding.DER)) for one in services)
    trust = Trust(bare_keys=frozenset([bytes.fromhex(key)] if key else []), services=keys)
    return wait(verify_bundle_file(data, Question(trust, verify_here, **asked)))


def whole(count=5, earlier=0, first=1, **options):
    """A bundle of a log from `first`, which discloses that record's input."""
    log = LocalLog(orders(count), earlier)
    disclosed = {log.entries[first - 1]["capsule_id"]: {"agent_input": dict(ORDER)}}
    return log.bundle(first, disclosures=disclosed, **options)


def reference_verdict(bundle):
    der = spki(REKOR, serialization.Encoding.DER)
    key_ids = [WITNESS.public_key().public_bytes_raw().hex()]
    rekor = {"key_ids": [sha256(der).hexdigest()], "public_keys": [b64(der)]}
    directory = [
        {"endpoint": "https://witness.example", "binding": binding, "key_ids": key_ids} | more
        for binding, more in [("cll", {}), ("scrapi", {}), ("rekor", rekor)]
    ]
    return verify_bundle(bundle, strict=True, witness_directory=directory).verdict


def spki(key, encoding=serialization.Encoding.PEM):
    return key.public_key().public_bytes(encoding, serialization.PublicFormat.SubjectPublicKeyInfo)


def stamp(checkpoint, signed, binding=""):
    """A witness's receipt for a JSON checkpoint whose COSE form is `signed`."""
    entry = sha256(bytes.fromhex(checkpoint_digest(checkpoint))).hexdigest()
    if binding == "rekor+":
        receipt, place = json.dumps(rekor_entry(signed)).encode(), (41, 2)
    else:
        leaf, place = (sha256(signed).hexdigest(), (0, 0)) if binding else (entry, (1, 2))
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        receipt = build_receipt(
            leaf_entry_hex=leaf,
            leaf_index=1,
            tree_entries_hex=["00", leaf],
            alg="EdDSA",
            log_private_key_pem=WITNESS.private_bytes(*form, serialization.NoEncryption()),
            kid=WITNESS.public_key().public_bytes_raw(),
        )
    return {
        "ts_url": f"{binding}https://witness.example",
        "entry_hash": entry,
        "receipt_b64": b64(receipt),
        **dict(zip(("leaf_index", "tree_size"), place, strict=True)),
    }


def rekor_entry(signed, key=LOG.public):
    def sign(text):
        return REKOR.sign(text.encode(), ec.ECDSA(hashes.SHA256(), deterministic_signing=True))

    spec = {
        "payloadHash": {"algorithm": "sha256", "value": sha256(signed).hexdigest()},
        "signatures": [{"signature": "", "verifier": b64(ed25519_pem(key).encode())}],
    }
    body = json.dumps({"apiVersion": "0.0.1", "kind": "dsse", "spec": spec}).encode()
    log_id, leaf = sha256(spki(REKOR, serialization.Encoding.DER)).digest(), merkle.leaf_hash(body)
    entry = {"body": b64(body), "integratedTime": 1772604000, "logID": log_id.hex(), "logIndex": 41}
    root = merkle.root_from_inclusion(1, 2, leaf, [bytes(32)])
    text = f"rekor.example - 1\n2\n{b64(root)}\n"
    proof = {
        "checkpoint": f"{text}\n— rekor.example {b64(log_id[:4] + sign(text))}\n",
        "hashes": [bytes(32).hex()],
        "logIndex": 1,
        "rootHash": root.hex(),
        "treeSize": 2,
    }
    promise = b64(sign(json.dumps(entry, separators=(",", ":"))))
    proofs = {"inclusionProof": proof, "signedEntryTimestamp": promise}
    return entry | {"uuid": f"{1:016x}{leaf.hex()}", "verification": proofs}


def witnessed(bundle, *bindings):
    checkpoint = bundle["checkpoint"]
    signed = urlsafe_b64decode(checkpoint["cose"] + "==")
    stamps = [stamp(checkpoint, signed, binding) for binding in bindings]
    return bundle | {"checkpoint": checkpoint | {"witnesses": stamps}}


_EMIT = """
import json, pathlib
from capsule_emit import push, seal
from capsule_emit.cli import main
from capsule_emit.disclose import disclose
who = dict(operator="Example Foods", developer="buyer 1", action="write_order")
ids = [seal({"po": n}, **who).capsule_id for n in range(3)]
push()
main(["bundle", "capsule-ledger", "--all", "-o", "bundle.json"])
ids += [seal({"po": n}, confirms=ids[0], **who).capsule_id for n in (3, 4)]
push()
for name, selector, shown in [("first", "{0}..{1}", 0), ("later", "{3}..{4}", 3),
                              ("across", "{2}..{3}", 2), ("chosen", "{0},{1}", 0)]:
    reveal = {ids[shown]: {"agent_input": {"po": shown}}}
    made = disclose("capsule-ledger", selector.format(*ids), audience="auditor",
                    payloads="selected", reveal=reveal)
    pathlib.Path(f"{name}.json").write_text(json.dumps(made.to_dict(), indent=2))
"""


def emitted(folder):
    """What capsule-emit itself writes, by name. Its stub witness reaches no network."""
    environment = os.environ | {"CAPSULE_WITNESS": "stub"}
    subprocess.run([sys.executable, "-c", _EMIT], cwd=folder, env=environment, check=True)
    return {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}


def changes(value, random):
    """`(path, copy)` for each way to change one hash, number or member of a JSON value."""
    if isinstance(value, dict):
        yield ("+",), value | {"added": 1}
        for name, item in value.items():
            yield (name, "-"), {other: value[other] for other in value if other != name}
            yield from (((name, *at), value | {name: new}) for at, new in changes(item, random))
    elif isinstance(value, list):
        yield ("+",), [*value, value[-1] if value else "0" * 64]
        for place, item in enumerate(value):
            before, after = value[:place], value[place + 1 :]
            yield (place, "-"), before + after
            yield from (((place, *at), [*before, new, *after]) for at, new in changes(item, random))
    elif isinstance(value, bool):
        yield from [(("not",), not value), (("int",), int(value))]
    elif isinstance(value, int):
        for new in (value + 1, value - 1, float(value), str(value), value == 1, 2**53):
            yield (repr(new),), new
    elif isinstance(value, str) and value:
        at = random.randrange(len(value))
        yield ("letter",), value[:at] + "10"[value[at] == "1"] + value[at + 1 :]
        yield ("space",), f"{value} "
        if value.upper() != value:
            yield ("upper",), value.upper()
    other = random.choice([None, [], {}, "", "x", 0])
    if other != value:
        yield (repr(other),), other
