from capsulelog.keys.signatures import verify_here
from capsulelog.system.loop import wait
from support import vectors


def test_every_public_vector_gives_its_expected_result(corpus):
    vectors.check(wait(vectors.run(vectors.pack(corpus), verify_here)))


def test_openssl_gives_the_same_answers_under_the_ed25519_rule(corpus):
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    def openssl(signature):
        try:
            Ed25519PublicKey.from_public_bytes(signature.key).verify(
                signature.value, signature.message
            )
        except InvalidSignature:
            return False
        return True

    async def verify(batch):
        return list(map(openssl, batch))

    async def disagreements():
        files = {"ed25519-edge-cases.json": (corpus / "ed25519-edge-cases.json").read_bytes()}
        return [name async for name, got, wanted in vectors.ed25519(files, verify) if got != wanted]

    assert wait(disagreements()) == []
