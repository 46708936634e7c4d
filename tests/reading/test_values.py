"""`--values`: a value is found by its digest, however it was kept."""

import gzip
import json
from contextlib import contextmanager
from hashlib import sha256

import pytest

from capsulelog import CapsulelogError, seal
from capsulelog.reader.values import open_values
from capsuleverify.capsule.canonical import jcs, json_digest
from capsuleverify.capsule.disclosure import Digest, digests_of
from capsuleverify.inputs import values as core
from support.trails import step

ORDER = {"order": "004417", "amount": "2.50", "note": None}
PLAIN = Digest(json_digest(ORDER))
SALTED = Digest(sha256(b'{"amount":"2.50","order":"004417"}|5a17').hexdigest(), "5a17")
PRUNED = {"order": "004417", "amount": "2.50"}


@pytest.fixture(params=["memory", "disk"])
def values_in(request, tmp_path):
    @contextmanager
    def opened(files):
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        if request.param == "disk":
            with open_values(tmp_path) as values:
                yield values
        else:
            values = core.Values()
            for name in files:
                with (tmp_path / name).open("rb") as stream:
                    values.read(name, stream)
            yield values

    return opened


LINES = f'"other"\n\n{json.dumps(ORDER)}\r\n[1]'
LAYOUTS = {
    "one.json": json.dumps(ORDER),
    "indented.JSON": "\ufeff" + json.dumps(ORDER, indent=2),
    "indented.jsonl": json.dumps(ORDER, indent=2) + "\n7",
    "deep/list.json": json.dumps([1, ORDER], indent=1),
    "long.json": json.dumps([{"pad": "x" * 2000, "n": n} for n in range(600)] + [ORDER]),
    "lines.jsonl": LINES,
    "lines.json": LINES,
    "lines.ndjson.gz": gzip.compress(LINES.encode()),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_plain_and_salted_values(values_in, name):
    with values_in({name: LAYOUTS[name]}) as values:
        assert values.find(PLAIN) == (ORDER, ORDER)
        assert values.find(SALTED) == (PRUNED, ORDER)
        assert values.find(SALTED._replace(salt="other")) is None
        assert values.find(Digest("0" * 64)) is None
        assert values.warnings == []


def envelope(value):
    compute = {"agent_input_digest": SALTED.hex, "digest_salt": SALTED.salt}
    capsule = {"model_attestation": {"compute_attestation": compute}}
    return json.dumps({"capsule": capsule, "disclosures": {"agent_input": value}})


def test_an_envelope_needs_no_search(values_in, monkeypatch):
    monkeypatch.setattr(core, "MAX_TRIALS", 0)
    with values_in({"a.json": envelope(ORDER)}) as values:
        assert values.find(SALTED).value == PRUNED


def test_a_search_stops_at_its_limit_and_says_so(values_in, monkeypatch):
    monkeypatch.setattr(core, "MAX_TRIALS", 1)
    with values_in({"lines.jsonl": LINES}) as values:
        assert values.find(SALTED) is None
        assert "stopped at its limit" in values.warnings[0]
    with values_in({f"{SALTED.hex}.json": json.dumps(ORDER)}) as values:
        assert values.find(SALTED).value == PRUNED


def test_a_value_that_is_passed_off_as_another_is_never_given(values_in):
    other = ORDER | {"amount": "250"}
    files = {"a.json": envelope(other), f"sha256/{PLAIN.hex}.json": json.dumps(other)}
    with values_in(files) as values:
        assert (values.find(PLAIN), values.find(SALTED)) == (None, None)
        assert PLAIN.hex in values.impostor(PLAIN)
        assert "a.json" in values.impostor(SALTED)
        assert values.impostor(Digest("0" * 64)) is None
    with values_in({"true.json": json.dumps(ORDER)}) as values:
        assert values.find(PLAIN).value == ORDER


def test_a_bad_line_costs_no_other(values_in):
    with values_in({"v.jsonl": f'{{"torn\n{{"amount": 2.5}}\n{json.dumps(ORDER)}'}) as values:
        assert values.find(PLAIN).value == ORDER
        [warning] = values.warnings
        assert "line 1: not JSON" in warning
        assert "line 2: a floating-point number" in warning


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("within", ["", "sha256"])
def test_what_seal_keeps(tmp_path, plain, within):
    draft = step("asked") | {"input": ORDER}
    capsule = seal(draft, bytes(32), values=tmp_path, plain_digests=plain)
    with open_values(tmp_path / within) as values:
        [(name, kept)] = values.of(capsule).items()
    assert (name, kept.value) == ("agent_input", ORDER)
    assert sha256(jcs(kept.disclosed)).hexdigest() == digests_of(capsule)[name].hex


def test_a_place_with_no_values_is_an_error(tmp_path):
    (tmp_path / "notes.txt").write_text("{}")
    for place, words in ((tmp_path, "holds no values"), (tmp_path / "absent", "absent: No such")):
        with pytest.raises(CapsulelogError, match=words), open_values(place):
            pass
