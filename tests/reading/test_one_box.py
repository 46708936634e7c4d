"""The core's side of the page: what each piece is, what is still needed, and the words for it."""

import io
import json
import zipfile
from base64 import b64encode
from urllib.parse import quote

import pytest

import capsulelog
from capsulelog.keys.signatures import verify_here
from capsulelog.storage.directory import Directory
from capsulelog.system.loop import wait
from capsuleverify.gather.site import Site
from capsuleverify.log.permalink import permalink
from capsuleverify.ports import quiet
from capsuleverify.present import page
from capsuleverify.problems import Unproven
from capsuleverify.scitt.keys import ed25519_pem
from capsuleverify.tlog.checkpoint import origin_hash
from capsuleverify.tlog.note import COSIGNATURE_V1, VerifierKey
from support.bundles import LOG_KEY, whole
from support.logs import STRANGER, Log, another_machine, capsule, chain
from support.services import Notary

URL, ID = "https://log.example/agents/", "ab" * 32
VKEY = str(VerifierKey("log.example/agents", 1, b"\xfb\xff" * 16))
LINK, PEM = permalink(URL, ID, VKEY), ed25519_pem(STRANGER.public)
IN_LINK, POLICY = [LINK.partition("#")[2]], f"log {VKEY}\nquorum none"


def ask(log=None, url="file:///v.html", **request):
    async def offline(path, limit):
        raise Unproven("no network", "no_answer")

    for member in {"files", "kept_reports", "disclosed"} & request.keys():
        request[member] = [
            {"name": name, "data": b64encode(d if isinstance(d, bytes) else d.encode()).decode()}
            for name, d in request[member].items()
        ]
    fetch = Directory(log.site).fetch if log else offline
    return wait(page.answer({"url": url, **request}, lambda _: Site(fetch), verify_here, quiet))


def pieces(text="", wanted=None, **files):
    found = ask(sort=text, files=files, wanted=wanted)
    return found.get("error") or {name: value for name, value in found["sorted"].items() if value}


def outcome(answer):
    return answer["report"]["verdict"], answer["needs"] and answer["needs"]["want"]


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Here it is: {LINK}.\nAnn", {"log": URL, "record": ID, "linked": IN_LINK}),
        (LINK[:-5], {"log": URL, "record": ID, "linked": ["key="]}),
        (f"{URL}index.html", {"log": URL}),
        ("log.example/agents", {"log": URL}),
        (f"{URL}\n{VKEY}\n12", {"log": URL, "key": VKEY, "record": "12"}),
        (f"{URL}verify/#audit=1", {"log": URL, "audit": True}),
        (ID.upper(), {"record": ID}),
        ("Entry 1,024", {"record": "1024"}),
        ("id:123456", {"record": "id:123456"}),
        (VKEY, {"key": VKEY}),
        (f"#{IN_LINK[0]}", {"key": VKEY}),
        (quote(VKEY, safe=""), {"key": VKEY}),
        (f"Our key is “{VKEY}”.", {"key": VKEY}),
        (f"{VKEY[:50]}\n{VKEY[50:]}", {"key": VKEY}),
        (POLICY.replace("\n", "\r\n"), {"key": POLICY}),
        (f"#policy={quote(POLICY)}", {"key": POLICY}),
        (PEM, {"key": PEM.strip()}),
        ('{"capsule_id": 1}', {"as_file": "evidence"}),
    ],
)
def test_what_text_is(text, expected):
    assert pieces(text) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("PO 10-02", "use Explore"),
        (f"log {VKEY} witness w w+0123abcd+BAAA quorum w", "several keys"),
        (VKEY[:-4], "cut short"),
        (f"PRIVATE+KEY+{VKEY}", "Keep it secret"),
        (f"log {VKEY}\nquorum two", "policy line 2"),
        ("https://filter.example/s/AbC?domain=log.example", "mail filter"),
        (f"{LINK}\n{LINK.replace(ID, 'cd' * 32)}", "one at a time"),
    ],
)
def test_text_that_cannot_be_used_says_why(text, words):
    assert words in pieces(text)
    assert VKEY[-20:] not in pieces(text)


def test_64_digits_are_whatever_was_asked_for():
    assert pieces(ID, "bundle_key") == {"key": ID}
    assert pieces(ID, "statement") == {"leaf": ID}
    assert pieces(ID, "key") == {"record": ID}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_or_a_checkpoint_in_a_file(log, encoding):
    assert pieces(key=f"{VKEY}\r\n".encode(encoding)) == {"key": VKEY, "roles": ["read"]}
    assert pieces(**{"p.txt": POLICY.replace("\n", "\r").encode(encoding)})["key"] == POLICY
    seen = (log.site / "checkpoint").read_text().replace("\n", "\r\n").encode(encoding)
    assert pieces(seen=seen) == {"roles": ["kept"]}
    assert ask(log, f"{URL}verify/#key={log.vkey}", kept_reports={"seen": seen})["report"]


def test_a_key_that_came_with_the_evidence_is_not_the_readers():
    assert pieces(**{"out/key.txt": VKEY}) == {"roles": ["evidence"]}
    assert pieces(**{"log-key.pem": PEM, "evidence.json": "{}"}) == {"roles": ["evidence"] * 2}


def test_it_asks_for_one_thing_at_a_time(log):
    log.add(one := capsule())
    assert ask(pasted=log.vkey)["needs"]["want"] == "record"
    assert ask(url="file:///v.html#id=0")["needs"]["want"] == "log"
    files = {"one.json": json.dumps(one)}
    assert outcome(ask(files=files)) == ("incomplete", "log")
    assert outcome(ask(log, f"{URL}verify/", files=files)) == ("incomplete", "key")
    assert outcome(ask(log, f"{URL}verify/", files=files, pasted=log.vkey)) == ("verified", None)
    assert outcome(ask(files={"b.json": json.dumps(whole(1))})) == ("incomplete", "bundle_key")


def test_a_link_that_was_cut_short_says_so_and_takes_the_readers_key(log):
    log.add(one := capsule())
    link = permalink(URL, one["capsule_id"], log.vkey)[:-7]
    assert outcome(answer := ask(log, link)) == ("incomplete", "key")
    assert "cut short" in answer["meaning"]
    for own in ({"pasted": log.vkey}, {"memory": {"saved": {URL: log.vkey}}}):
        assert outcome(ask(log, link, **own)) == ("verified", None)


def test_a_key_belongs_to_its_log(log, tmp_path):
    log.add(one := capsule())
    link, other = permalink(URL, one["capsule_id"], log.vkey), "https://other.example/"
    theirs = Log(tmp_path / "other", other).vkey
    assert outcome(ask(log, link, pasted=theirs, left_over=True)) == ("verified", None)
    assert outcome(answer := ask(log, link, pasted=theirs)) == ("incomplete", "key")
    assert "is for another log" in answer["trust"]["conflict"]
    # One of the same name is still held against it.
    assert outcome(ask(log, link, pasted=VKEY, left_over=True)) == ("failed", None)

    bundle = {"b.json": json.dumps(whole(1))}
    assert outcome(ask(files=bundle, pasted=PEM, left_over=True)) == ("incomplete", "bundle_key")
    assert outcome(ask(files=bundle, pasted=PEM)) == ("failed", None)

    service, producer = json.dumps(Notary().jwk()), STRANGER.public.hex()
    assert outcome(ask(log, link, memory={"services": service}))[0] == "verified"
    assert outcome(ask(files=bundle, pasted=LOG_KEY, memory={"services": service}))[0] == "verified"
    capsulelog.export(0, tmp_path / "out", log=log.site, log_key=log.vkey)
    evidence = {"files": {"e.json": (tmp_path / "out" / "evidence.json").read_text()}}
    for keys, verdict in (
        ({"services": service}, "incomplete"),
        ({"producers": producer}, "failed"),
    ):
        for place, expected in ((URL, verdict), (other, "verified")):
            memory = {"required": {place: keys}}
            assert outcome(ask(log, link, memory=memory))[0] == expected
            assert outcome(ask(pasted=log.vkey, memory=memory, **evidence))[0] == expected


def test_a_zip_is_read_as_its_folder_is(log, tmp_path):
    log.add(capsule())
    capsulelog.export(0, tmp_path / "out", log=log.site, log_key=log.vkey)
    files = {f"out/{one.name}": one.read_bytes() for one in (tmp_path / "out").iterdir()}
    data = zipped(files | {"__MACOSX/out/._evidence.json": "x", "out/.DS_Store": "x"})
    assert outcome(ask(files={"a.zip": data}, pasted=log.vkey)) == ("verified", None)
    assert outcome(answer := ask(files={"a.zip": data})) == ("incomplete", "key")
    assert "host" not in answer["meaning"] + answer["trust"]["said"]
    assert "damaged" in ask(files={"a.zip": data[:-30]})["error"]
    assert "limit" in ask(files={"a.zip": zipped({"big": bytes(65 << 20)})})["error"]
    with pytest.raises(capsulelog.CapsulelogError, match="Unpack it"):
        capsulelog.verify(data, log_key=log.vkey)


def test_the_page_reads_its_own_report(log):
    log.add(capsule())
    twin = log.copy("twin")
    log.add(capsule())
    with another_machine():
        twin.add(capsule())
    kept = {"audit.html": ask(log, f"{URL}verify/#audit=1", pasted=log.vkey)["file"]}
    assert pieces(**kept) == {"log": URL, "roles": ["kept"]}
    for one, verdict in ((log, "verified"), (twin, "failed")):
        assert outcome(ask(one, f"{URL}verify/", pasted=log.vkey, kept_reports=kept))[0] == verdict


def test_a_wrong_value_is_not_blamed_on_the_record(log):
    log.add(capsule(input={"po": 7}))
    url = f"{URL}verify/#id=0&key={log.vkey}"
    answer = ask(log, url, disclosed={"input": '{"po": 8}'})
    assert (outcome(answer)[0], answer["only_the_value"]) == ("failed", True)
    assert "No fault was found in the record" in answer["not_shown"][1]
    assert "agent_input" not in answer["meaning"] + str(answer["compared"])
    with log.records() as records:
        records[0]["capsule"]["operator"] = "Edited Co"
    answer = ask(log, url, disclosed={"input": '{"po": 8}'})
    assert (answer["only_the_value"], "capsule_id_" in answer["meaning"]) == (False, False)


def test_what_a_ledger_lacks_is_told_with_its_verdict(log):
    log.add(*(capsules := [*chain(2), capsule()]))
    for held, words in ((capsules, ""), (capsules[:2], "Your files lack 1 record")):
        files = {"l.jsonl": "".join(json.dumps(one) + "\n" for one in held)}
        answer = ask(log, f"{URL}verify/#key={log.vkey}", files=files)
        assert (outcome(answer)[0], answer["left_out"][:24]) == ("verified", words)


def test_an_absent_host_may_pass_and_asks_for_nothing():
    answer = ask(url=LINK)
    assert (outcome(answer), answer["may_pass"]) == (("incomplete", None), True)


def test_the_readers_witnesses_are_offered_as_verifiers(log):
    log.add(capsule())
    one, two = (VerifierKey("w.example", COSIGNATURE_V1, bytes([n]) * 32) for n in (1, 2))
    witnesses = f"witness a {one} https://w.example/\nwitness b {two} javascript:1"
    answer = ask(log, f"{URL}verify/#id=0", pasted=f"log {log.vkey}\n{witnesses}\nquorum none")
    folder = origin_hash("log.example/agents")
    assert answer["verifiers"] == [("a", f"https://w.example/{folder}/verify/index.html")]
