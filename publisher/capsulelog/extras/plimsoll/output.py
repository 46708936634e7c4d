"""The folder that an import writes: `capsules/<id>.json`, `envelopes.jsonl` and `producer.pub`.

An earlier import there is replaced as a whole, and no other file is touched. Files arrive in the
order above and leave in reverse, so an interrupted run leaves part of one import, which the next
run recognises.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from capsuleverify import strictjson
from capsuleverify.capsule.canonical import LOCAL_ONLY, jcs, without
from capsuleverify.capsule.class1 import MAX_CAPSULE_BYTES
from capsuleverify.capsule.envelope import parse_envelope
from capsuleverify.problems import Malformed
from capsuleverify.scitt.keys import ed25519_pem
from capsuleverify.strictjson import JsonObject
from capsuleverify.text import b64, is_digest, unb64

from ...errors import CapsulelogError, about
from ...files import read_bytes
from .mapping import BATCH_PREFIX

_CAPSULES, _ENVELOPES, _KEY = "capsules", "envelopes.jsonl", "producer.pub"


def write_import(folder: Path, sealed: list[JsonObject]) -> None:
    """Write the capsules, envelopes and key, in place of any earlier import."""
    files = {
        f"{_CAPSULES}/{capsule['capsule_id']}.json": jcs(without(capsule, *LOCAL_ONLY)) + b"\n"
        for capsule in sealed
    }
    files[_ENVELOPES] = b"".join(map(_envelope_row, sealed))
    files[_KEY] = ed25519_pem(bytes.fromhex(sealed[0]["key_id"])).encode()

    with about(folder):
        earlier = _earlier_import(folder, {capsule["capsule_id"] for capsule in sealed})
        for name in (_ENVELOPES, _KEY):
            path = folder / name
            if path.exists() and path not in earlier and path.read_bytes() != files[name]:
                raise CapsulelogError(
                    f"{path} is not from an earlier import; move it, or choose another folder"
                )
        (folder / _CAPSULES).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".import-", dir=folder) as stage:
            Path(stage, _CAPSULES).mkdir()
            for name, data in files.items():
                Path(stage, name).write_bytes(data)
            for path in reversed(earlier):
                path.unlink()
            for name in files:
                Path(stage, name).replace(folder / name)


def _envelope_row(capsule: JsonObject) -> bytes:
    envelope = b64(bytes.fromhex(capsule["signature"]))
    return jcs({"capsule_id": capsule["capsule_id"], "cose_sign1": envelope}) + b"\n"


def _earlier_import(folder: Path, new_ids: set[str]) -> list[Path]:
    """Imported capsules, their envelopes if those sign nothing else, and the key that made them."""
    capsules = [path for path in (folder / _CAPSULES).glob("*.json") if _is_imported(path)]
    envelopes, key = folder / _ENVELOPES, folder / _KEY
    ids = new_ids | {path.stem for path in capsules}
    signer = _signer(envelopes, ids) if envelopes.is_file() else None
    if signer is None:
        return capsules
    if key.is_file() and read_bytes(key) == ed25519_pem(signer).encode():
        return [*capsules, envelopes, key]
    return [*capsules, envelopes]


def _is_imported(path: Path) -> bool:
    return (
        is_digest(path.stem)
        and path.is_file()
        and path.stat().st_size <= MAX_CAPSULE_BYTES + 1
        and f'"import_batch":"{BATCH_PREFIX}'.encode() in path.read_bytes()
    )


def _signer(envelopes: Path, capsule_ids: set[str]) -> bytes | None:
    """The one key in a file of envelopes, if the file signs nothing but these capsules."""
    keys = set()
    with envelopes.open("rb") as rows:
        for row in rows:
            try:
                envelope = parse_envelope(unb64(strictjson.loads(row)["cose_sign1"]))
            except (Malformed, KeyError, TypeError):
                return None
            if envelope.capsule_id not in capsule_ids:
                return None
            keys.add(envelope.signature.key)
    return keys.pop() if len(keys) == 1 else None
