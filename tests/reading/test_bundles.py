"""Bundles through the commands and the page."""

import json
import subprocess
import sys
from base64 import b64encode

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.keys.signatures import verify_here
from capsulelog.reader.remote import Fetcher
from capsulelog.system.loop import wait
from capsuleverify.capsule.canonical import json_digest
from capsuleverify.gather.site import Site
from capsuleverify.ports import quiet
from capsuleverify.present import bundle_view, page
from capsuleverify.scitt.keys import ed25519_pem
from support import cli, cli_json, snapshot, statuses
from support.bundles import (
    LOG,
    LOG_KEY,
    ORDER,
    WITNESS,
    LocalLog,
    b64url,
    link,
    orders,
    spki,
    whole,
    witnessed,
)
from support.logs import PRODUCER, STRANGER

CASES_KEY = "03ba1ee7c3064715effd908caf4f2417ff25932f702bd5baad57f833a310c2f7"
CASES = {
    "whole.json": "verified",
    "false-disclosure.json": "failed",
    "false-proof.json": "failed",
    "scoped.json": "incomplete",
    "permalink.txt": "verified",
    "disclose-out.json": "incomplete",
}


def no_fetch(log):
    async def fetch(path, limit):
        raise AssertionError(f"{log}{path} was fetched")

    return Site(fetch)


def on_the_page(data, key, **more):
    files = [{"name": "given", "data": b64encode(data).decode()}] if data else []
    request = {"url": "https://log.example/verify/", "files": files, "pasted": key} | more
    return wait(page.answer(request, no_fetch, verify_here, quiet))


@pytest.mark.parametrize("name", CASES)
def test_the_known_cases(corpus, name):
    file = corpus.parent / "cases" / "bundles" / name
    keyless = CASES[name].replace("verified", "incomplete")
    for key, expected in (CASES_KEY, CASES[name]), (None, keyless):
        assert capsulelog.verify(file, log_key=key).verdict == expected
        assert on_the_page(file.read_bytes(), key or "")["report"]["verdict"] == expected
    assert capsulelog.check(file).verdict == CASES[name]


@pytest.mark.parametrize(
    "key",
    [
        LOG_KEY.upper(),
        ed25519_pem(LOG.public),
        json.dumps({"kty": "OKP", "crv": "Ed25519", "x": b64url(LOG.public)}, indent=1),
    ],
)
def test_the_key_in_each_form(key, tmp_path):
    bundle, file = whole(), tmp_path / "key"
    file.write_bytes(b"\xef\xbb\xbf" + key.replace("\n", "\r\n").encode())
    assert capsulelog.verify(bundle, log_key=key)
    assert capsulelog.verify(bundle, log_key=file)
    assert on_the_page(None, key, link=link(bundle))["report"]["verdict"] == "verified"
    assert page_says({"validate": "trust", "text": key}) == {}


def page_says(request):
    return wait(page.answer(request, None, verify_here, quiet))


def test_a_live_log_needs_its_vkey(log):
    log.add(*orders(1))
    bare = log.signer.public.hex()
    with pytest.raises(CapsulelogError, match="give its vkey"):
        log.verify(0, log_key=bare)
    request = {"url": f"https://log.example/verify/#id=0&key={log.vkey}", "pasted": bare}
    answer = wait(page.answer(request, lambda _: Site(Fetcher(log.site)), verify_here, quiet))
    assert "give its vkey" in answer["error"]


def test_the_command_shows_trails_and_true_disclosures(tmp_path):
    bundle, file = whole(), tmp_path / "bundle.json"
    file.write_bytes(b"\xef\xbb\xbf" + json.dumps(bundle, indent=2).replace("\n", "\r\n").encode())
    text = cli("verify", file, "--log-key", LOG_KEY).stdout
    assert "5 capsules in 2 trails" in text
    assert text.index("order-3") < text.index("order-0"), "the root's trail comes first"
    assert '"for": "Zoë <b>"' in text
    assert json_digest(ORDER) in text
    result = cli_json("verify", link(bundle), "--log-key", LOG_KEY)
    assert result["bundle"]["records"][0]["disclosures"] == {"agent_input": ORDER}

    next(iter(bundle["disclosures"].values()))["agent_input"]["amount"] = "9,999"
    failed = cli("verify", "-", "--log-key", LOG_KEY, input=json.dumps(bundle), status=1).stdout
    assert "9,999" not in failed
    assert "order-0" not in failed
    assert "not the value" in cli("check", "-", input=json.dumps(bundle), status=1).stdout


def test_a_long_bundle_is_cut_short_for_the_eye_alone(monkeypatch):
    monkeypatch.setattr(bundle_view, "MAX_SHOWN", 3)
    answer = on_the_page(json.dumps(whole(8)).encode(), LOG_KEY)
    about, *trails = answer["panels"]
    assert "Only 3 capsules" in about["cautions"][0]
    assert [len(trail["parts"]) for trail in trails] == [2, 1]
    assert len(answer["report"]["bundle"]["records"]) == 8


def test_what_else_a_reader_may_ask(log, tmp_path):
    bundle = LocalLog(orders(1)).bundle()

    def verdict(**asked):
        return capsulelog.verify(bundle, log_key=LOG_KEY, **asked).verdict

    assert verdict(producer_keys=[PRODUCER.public.hex()]) == "verified"
    assert verdict(producer_keys=[STRANGER.public.hex()]) == "failed"
    assert verdict(disclose={"input": json.dumps(ORDER).encode()}) == "verified"
    assert verdict(disclose={"input": b"{}"}) == "failed"
    assert verdict(since=log.site / "checkpoint") == "incomplete"

    bundle, key = witnessed(bundle, ""), tmp_path / "witness.pem"
    key.write_bytes(spki(WITNESS))
    assert (verdict(), verdict(service_keys=[key])) == ("incomplete", "verified")
    answer = on_the_page(None, LOG_KEY, link=link(bundle), memory={"services": key.read_text()})
    assert answer["report"]["verdict"] == "verified"


def test_publish_takes_the_capsules_and_a_reader_finds_them(log):
    source = LocalLog(orders(3))
    false = source.bundle(disclosures={source.entries[0]["capsule_id"]: {"agent_input": ORDER}})
    next(iter(false["disclosures"].values()))["agent_input"]["order"] = "SECRET"
    assert capsulelog.publish(log.site, false, key=log.key).details["added"] == 3
    assert not any(b"SECRET" in data for n, data in snapshot(log.site).items() if "verif" not in n)
    assert capsulelog.verify(false, log=log.site, log_key=log.vkey).verdict == "failed"

    middle = source.bundle(None, root=1, closure_depth=0)
    result = capsulelog.verify(middle, log=log.site, log_key=log.vkey)
    assert (result.verdict, statuses(result)["inclusion"]) == ("incomplete", "passed")
    assert capsulelog.check(middle).verdict == "incomplete"


def test_a_false_bundle_is_found_wherever_it_lies(tmp_path):
    true, false = whole(2), whole(3)
    false["completeness_certificate"]["body_digests"].reverse()
    (tmp_path / "a.json").write_text(json.dumps(true))
    assert capsulelog.verify(tmp_path, log_key=LOG_KEY)
    (tmp_path / "b.jsonl").write_text(f"{json.dumps(true)}\n{json.dumps([[false]])}\n")
    for result in capsulelog.check(tmp_path), capsulelog.verify(tmp_path, log_key=LOG_KEY):
        assert result.verdict == "failed"
        assert "b.jsonl:2" in result.reason


def test_a_bundle_that_is_not_json_says_so(log):
    damaged = json.dumps(whole(1)).encode()[:-1] + b",}"
    assert "not JSON" in capsulelog.verify(damaged, log_key=LOG_KEY).reason
    assert "not JSON" in on_the_page(damaged, LOG_KEY)["report"]["reason"]
    assert capsulelog.publish(log.site, damaged, key=log.key).details["refused"]


def test_a_permalink_loads_no_bundle_code():
    code = "import sys, capsuleverify.present.page; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "capsuleverify.present.page" in loaded
    assert not [name for name in loaded.split() if "bundle" in name or "export" in name]
