"""Stand-ins for other transparency services, built from their drafts."""

import base64
import json
from hashlib import sha256

import cbor2
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils

CURVES = {
    "ES256": (ec.SECP256R1(), hashes.SHA256(), -7, 1, "P-256"),
    "ES384": (ec.SECP384R1(), hashes.SHA384(), -35, 2, "P-384"),
    "ES512": (ec.SECP521R1(), hashes.SHA512(), -36, 3, "P-521"),
}
RFC9162, CCF, MMR = 1, 2, 3


def digest(data):
    return sha256(data).digest()


def sign1(protected, unprotected, payload, signature):
    return cbor2.dumps(cbor2.CBORTag(18, [protected, unprotected, payload, signature]))


def statement(unprotected=None, payload=b"an artefact", subject="widget"):
    """As Microsoft's tools write one: with a tagged time, and an RSA signature."""
    claims = {1: "did:example:maker", 2: subject, 6: cbor2.CBORTag(1, 1_766_437_887)}
    return sign1(cbor2.dumps({1: -38, 15: claims}), unprotected or {}, payload, b"s" * 384)


def _rfc9162(entries, index):
    if len(entries) == 1:
        return digest(b"\0" + entries[0]), []
    half = 1 << (len(entries) - 1).bit_length() - 1
    left, left_path = _rfc9162(entries[:half], index)
    right, right_path = _rfc9162(entries[half:], index - half)
    path = [*left_path, right] if index < half else [*right_path, left]
    return digest(b"\1" + left + right), path


def mountain_range(leaves, number):
    """The peak over one leaf, its index, and its path, by building every node."""
    nodes, peaks, index = [], [], None
    for at, leaf in enumerate(leaves):
        index = len(nodes) if at == number else index
        nodes.append(leaf)
        peaks.append((0, leaf, [] if at == number else None))
        while len(peaks) > 1 and peaks[-1][0] == peaks[-2][0]:
            (_, right, right_path), (height, left, left_path) = peaks.pop(), peaks.pop()
            nodes.append(digest((len(nodes) + 1).to_bytes(8) + left + right))
            path = None if right_path is None else [*right_path, left]
            peaks.append(
                (height + 1, nodes[-1], path if left_path is None else [*left_path, right])
            )
    return next((peak, index, path) for _, peak, path in peaks if path is not None)


def prove(tree, entry, number=2, size=7):
    """A root, and the proof of `entry` among made-up neighbours."""
    entries = [entry if at == number else digest(bytes([at])) for at in range(size)]
    if tree == RFC9162:
        root, path = _rfc9162(entries, number)
        return root, [size, number, path]
    if tree == MMR:
        root, index, path = mountain_range(entries, number)
        return root, [index, path]
    writes, left, right = digest(b"writes"), digest(b"left"), digest(b"right")
    leaf = digest(writes + digest(b"ce:2.18:ab") + entry)
    proof = {1: [writes, "ce:2.18:ab", entry], 2: [[True, left], [False, right]]}
    return digest(digest(left + leaf) + right), proof


class Notary:
    """A service's key, and the receipts that it signs."""

    def __init__(self, algorithm="ES256", kid=b"key-1", seed=1):
        self.algorithm, self.kid = algorithm, kid
        if algorithm == "Ed25519":
            self.private = ed25519.Ed25519PrivateKey.from_private_bytes(bytes([seed]) * 32)
            self.label, self.point = (
                -8,
                {1: 1, -1: 6, -2: self.private.public_key().public_bytes_raw()},
            )
        else:
            curve, _, self.label, number, _ = CURVES[algorithm]
            self.private = ec.derive_private_key(seed + 1000, curve)
            point, self.width = self.private.public_key().public_numbers(), -(-curve.key_size // 8)
            x, y = (value.to_bytes(self.width) for value in (point.x, point.y))
            self.point = {1: 2, -1: number, -2: x, -3: y}

    def public(self, encoding=serialization.Encoding.PEM):
        form = serialization.PublicFormat.SubjectPublicKeyInfo
        return self.private.public_key().public_bytes(encoding, form)

    def cose_key(self):
        return self.point | {2: self.kid}

    def jwk(self):
        coordinates = {
            name: base64.urlsafe_b64encode(self.point[label]).rstrip(b"=").decode()
            for name, label in (("x", -2), ("y", -3))
            if label in self.point
        }
        kind = ("EC", CURVES[self.algorithm][4]) if "y" in coordinates else ("OKP", "Ed25519")
        return {"kty": kind[0], "crv": kind[1], "kid": self.kid.decode(), **coordinates}

    def key_file(self, folder):
        path = folder / f"{digest(self.public()).hex()[:8]}.jwks"
        path.write_text(json.dumps({"keys": [self.jwk()]}))
        return path

    def sign(self, message):
        if self.algorithm == "Ed25519":
            return self.private.sign(message)
        scheme = ec.ECDSA(CURVES[self.algorithm][1], deterministic_signing=True)
        halves = utils.decode_dss_signature(self.private.sign(message, scheme))
        return b"".join(half.to_bytes(self.width) for half in halves)

    def receipt(self, entry, tree=RFC9162, header=None, proofs=None, attached=False, **place):
        root, proof = prove(tree, entry, **place)
        claims = {1: "notary.example", 6: 1_766_437_888}
        named = {4: self.kid} if self.kid else {}
        protected = cbor2.dumps({1: self.label, 15: claims, 395: tree} | named | (header or {}))
        signature = self.sign(cbor2.dumps(["Signature1", protected, b"", root]))
        listed = proofs(proof) if proofs else {-1: [cbor2.dumps(proof)]}
        return sign1(protected, {396: listed}, root if attached else None, signature)
