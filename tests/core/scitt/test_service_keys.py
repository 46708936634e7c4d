"""Service keys are read in every form in which services publish them."""

import base64
import json
from contextlib import suppress
from datetime import datetime

import cbor2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from hypothesis import given
from hypothesis import strategies as st

from capsuleverify.problems import Malformed
from capsuleverify.scitt.service_keys import is_named, parse_service_keys
from support.services import Notary, digest

ISSUER = Notary("ES256", seed=9)


def certificate(notary, encoding, name="CCF Service"):
    subject = x509.Name([x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, name)])
    day = datetime(2025, 4, 4)
    builder = x509.CertificateBuilder(subject, subject, notary.private.public_key(), 7, day, day)
    return builder.sign(ISSUER.private, hashes.SHA256()).public_bytes(encoding)


def forms(notary):
    der, rsa = certificate(notary, Encoding.DER), {"kty": "RSA", "n": "AQAB", "e": "AQAB"}
    documents = [
        notary.jwk(),
        {"keys": [rsa, notary.jwk(), ISSUER.jwk() | {"use": "enc"}]},
        {"verificationMethod": [{"publicKeyJwk": notary.jwk()}]},
        {"parameters": [{"serviceCertificate": base64.b64encode(der).decode()}]},
    ]
    texts = [
        notary.public(),
        certificate(notary, Encoding.PEM),
        *(json.dumps(document, indent=1).encode() for document in documents),
    ]
    return [
        *texts,
        *(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") for text in texts),
        notary.public(Encoding.DER),
        der,
        cbor2.dumps(notary.cose_key()),
        cbor2.dumps([{1: 3, -1: b"n", -2: b"e"}, notary.cose_key()]),
    ]


@pytest.mark.parametrize("algorithm", ["Ed25519", "ES256", "ES384", "ES512"])
def test_every_form_gives_the_same_key(algorithm):
    notary = Notary(algorithm)
    for data in forms(notary):
        [key] = parse_service_keys(data)
        assert (key.algorithm, key.kid in (b"", b"key-1")) == (algorithm, True)
        assert key.fingerprint == digest(notary.public(Encoding.DER)).hex()


def test_a_key_answers_to_its_own_id_and_to_those_derived_from_it():
    notary = Notary()
    [key] = parse_service_keys(cbor2.dumps(notary.cose_key()))
    thumbprint = digest(cbor2.dumps(notary.point, canonical=True))
    assert all(is_named(key, kid) for kid in (b"key-1", key.fingerprint.encode(), thumbprint))
    assert not is_named(key, b"key-2")
    assert not is_named(key._replace(kid=b""), b"")


def test_a_key_hidden_in_a_certificates_name_is_not_its_key():
    notary, hidden = Notary(), Notary("Ed25519").public(Encoding.DER)
    data = certificate(notary, Encoding.DER, "x" * len(hidden)).replace(b"x" * len(hidden), hidden)
    assert parse_service_keys(data) == parse_service_keys(notary.public())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (
            ISSUER.private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
            "private",
        ),
        (json.dumps(ISSUER.jwk() | {"d": "AA"}).encode(), "private"),
        (cbor2.dumps(ISSUER.cose_key() | {-4: b"d"}), "private"),
        (ISSUER.public().decode().encode("utf-16"), "UTF-8"),
        (json.dumps({"keys": [ISSUER.jwk() | {"kid": str(n)} for n in range(65)]}).encode(), "64"),
        (b" " * 300_000, "256 KiB"),
        (b"", "holds no"),
    ],
    ids=range(7),
)
def test_what_is_refused(data, cause):
    with pytest.raises(Malformed, match=cause):
        parse_service_keys(data)


@given(
    st.sampled_from(forms(Notary())), st.integers(0, 500), st.integers(0, 3), st.binary(max_size=3)
)
def test_a_damaged_file_is_read_or_refused(data, at, dropped, added):
    at %= len(data)
    with suppress(Malformed):
        assert parse_service_keys(data[:at] + added + data[at + dropped :])
