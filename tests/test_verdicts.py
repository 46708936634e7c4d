"""Every kind of input, through every command that reads it and through the page.

Green means that everything was checked, and red means a contradiction.
"""

import json
import shutil
import threading
from types import SimpleNamespace

import pytest

import capsulelog
from support import ROOT, need
from support.browser import after, fragment, pages
from support.bundles import whole
from support.logs import STRANGER, Log, another_machine, bare, capsule, chain, envelope, signed

V, F, I, UNREADABLE = "verified", "failed", "incomplete", "exit 2"  # noqa: E741
CHAIN, LONE, UNSIGNED = chain(3), capsule(input="true"), capsule(by=None)
FIRST = CHAIN[0]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    home = tmp_path_factory.mktemp("world")
    log = Log(home)
    log.add(*CHAIN, LONE, UNSIGNED)
    for name, entry in (("out", 2), ("other", 3)):
        capsulelog.export(entry, home / name, log=log.site, log_key=log.vkey)
    capsulelog.verifier(home / "verifier.html")
    yield SimpleNamespace(home=home, log=log)
    shutil.rmtree(home)


def lines(*rows):
    return "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows)


def rows(*values):
    return lambda _: {"ledger.jsonl": lines(*values)}


def file(name, content):
    return lambda _: {name: content if isinstance(content, bytes | str) else json.dumps(content)}


def evidence(edit=lambda value, other: None):
    def files(world):
        value, other = (
            json.loads((world.home / name / "evidence.json").read_text())
            for name in ("out", "other")
        )
        edit(value, other)
        return {"evidence.json": json.dumps(value, indent=1)}

    return files


def two_evidence_files(world):
    return {f"{n}.json": (world.home / n / "evidence.json").read_text() for n in ("out", "other")}


def one_of_two_altered(world):
    files = two_evidence_files(world)
    return files | {"other.json": files["other.json"].replace("Example Co", "Other Co")}


def forged_entry(value, other):
    [entry] = other["entries"]
    entry["record"]["capsule"]["operator"] = "Other Co"
    value["entries"].append(entry)


def export(**changed):
    def files(world):
        written = {path.name: path.read_bytes() for path in (world.home / "out").iterdir()}
        return written | {f"{n}.cose": edit(written[f"{n}.cose"]) for n, edit in changed.items()}

    return files


def emit_ledger(*, mounted):
    segments = [{"name": "seg-1.jsonl", "mounted": mounted}, {"name": "seg-2.jsonl"}]
    return lambda _: {
        "manifest.json": json.dumps({"active_segment": "seg-2.jsonl", "segments": segments}),
        **({"segments/seg-1.jsonl": lines(LONE)} if mounted else {}),
        "segments/seg-2.jsonl": lines(*CHAIN, {"kind": "checkpoint_stamp"}),
    }


def shared(name):
    def files(_):
        path = ROOT.parent / "shared" / "cases" / name
        need(path.is_file(), "the cases in ../shared")
        return {path.name: path.read_bytes()}

    return files


def disclosed(value):
    return file("disclosed.json", {"capsule": LONE, "disclosures": {"agent_input": value}})


# name: (its files, `check`, `verify` and the page, whether `publish` takes it, words of the reason)
INPUTS = {
    "a whole ledger": (rows(*CHAIN, LONE, UNSIGNED), V, V, True, ""),
    "one capsule": (file("one.json", CHAIN[1]), V, V, False, ""),
    "an edited capsule": (rows(FIRST | {"operator": "B"}), F, F, False, "changed after sealing"),
    "a capsule that was never logged": (rows(capsule()), V, I, True, "not in the log"),
    "a chain without its end": (rows(*CHAIN[:2]), V, F, True, "your files lack"),
    "a chain whose end is damaged": (
        rows(*CHAIN[:2], json.dumps(CHAIN[2])[:-1] + ",}"),
        *(I, I, False, "not JSON"),
    ),
    "a chain that was cut short": (
        file("ledger.jsonl", lines(*CHAIN)[:-50]),
        *(I, I, True, ""),
    ),
    "a stray comma": (file("one.json", json.dumps(LONE)[:-1] + ",}"), I, I, False, "not JSON"),
    "a Markdown fence": (
        file("one.json", f"```json\n{json.dumps(LONE, indent=1)}\n```\n"),
        *(V, V, True, ""),
    ),
    "a bundle that was cut short": (
        file("bundle.json", json.dumps(whole(1), indent=1)[:-50]),
        *(I, I, False, "not JSON"),
    ),
    "a later format": (rows(FIRST | {"format_version": "5"}), I, I, False, "newer capsulelog"),
    "a half-written last line": (
        file("ledger.jsonl", lines(*CHAIN) + json.dumps(LONE)[:50]),
        *(I, I, True, "half written"),
    ),
    "a row that is not understood": (rows(*CHAIN, {"paid": True}), I, I, True, "ledger.jsonl:4"),
    "a member beside a list": (
        file("all.json", {"ledger": CHAIN, "approved_by": "the board"}),
        *(I, I, True, "approved_by"),
    ),
    "a member beside a capsule": (
        file("one.json", {"capsule": LONE, "amount": 5}),
        *(I, I, True, "amount"),
    ),
    "an envelope for no capsule given": (rows(*CHAIN, envelope(LONE).hex()), V, V, True, ""),
    "a false envelope for no capsule given": (
        rows(*CHAIN, envelope(LONE).hex()[:-4] + "0000"),
        *(I, I, True, "signature is not valid"),
    ),
    "a true disclosure": (disclosed("true"), V, V, True, ""),
    "a false disclosure": (disclosed("false"), F, F, True, "not the value"),
    "a capsule-emit ledger": (emit_ledger(mounted=True), V, V, True, ""),
    "an archived segment": (emit_ledger(mounted=False), I, I, True, "seg-1.jsonl"),
    "a PDF": (
        file("report.pdf", b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n1 0 obj\n<<>>\nendobj\n"),
        *(UNREADABLE, UNREADABLE, False, "it is a PDF"),
    ),
    "a letter": (
        file("letter.txt", "dear auditor,\nall is well\n"),
        *(UNREADABLE, UNREADABLE, False, "not a kind of file"),
    ),
    "other JSON": (file("a.json", {"name": "x"}), UNREADABLE, UNREADABLE, False, "no capsule"),
    "evidence": (evidence(), None, V, False, ""),
    "evidence with an added member": (
        evidence(lambda value, _: value.update(approved=True)),
        *(None, I, False, "approved"),
    ),
    "evidence with a member added to an entry": (
        evidence(lambda value, _: value["entries"][0].update(note="paid")),
        *(None, I, False, "note"),
    ),
    "evidence with a member added to a record": (
        evidence(lambda value, _: value["entries"][1]["record"].update(note="paid")),
        *(None, I, False, "note"),
    ),
    "evidence with an extra forged entry": (evidence(forged_entry), None, F, False, "entry 3"),
    "evidence with an extra proof": (
        evidence(lambda value, other: value["consistency"].update(other["consistency"])),
        *(None, I, False, "size 4"),
    ),
    "evidence with a witness's checkpoint that the log never signed": (
        evidence(
            lambda value, _: value["witnesses"].append(
                {"checkpoint": value["checkpoint"].replace("\n5\n", "\n9\n"), "bridge": None}
            )
        ),
        *(None, I, False, "witness"),
    ),
    "two evidence files": (two_evidence_files, None, V, False, ""),
    "two evidence files, one altered": (one_of_two_altered, None, F, False, "other.json"),
    "an export": (export(), None, V, False, ""),
    "an export with a corrupt receipt": (
        export(receipt=lambda data: data[:-1] + bytes([data[-1] ^ 1])),
        *(None, F, False, "receipt.cose"),
    ),
    "a bundle with a false disclosure": (shared("bundles/false-disclosure.json"), F, F, True, ""),
    "a bundle with a false proof": (shared("bundles/false-proof.json"), F, F, True, ""),
    "a bundle that leaves records out": (shared("bundles/scoped.json"), I, I, None, ""),
}


@pytest.fixture(params=INPUTS)
def case(request, world, tmp_path):
    make, check, verify, published, words = INPUTS[request.param]
    files = []
    for name, content in make(world).items():
        files.append(path := tmp_path / "input" / name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    given = files[0] if len(files) == 1 else tmp_path / "input"
    return SimpleNamespace(**locals())


def outcome(command, *arguments, **options):
    try:
        result = command(*arguments, **options)
    except capsulelog.CapsulelogError as error:
        return f"exit {error.exit_code}", str(error)
    return result.verdict, result.reason


def test_the_commands(case, world, tmp_path):
    verdict, reason = outcome(world.log.verify, case.given)
    assert verdict == case.verify, reason
    assert case.words in reason
    verdict, reason = outcome(capsulelog.check, case.given)
    # With no key, `check` can never vouch for evidence of a log.
    assert verdict == case.check if case.check else verdict != V, reason
    if case.published is not None:
        empty = Log(tmp_path, pages=False)
        with another_machine():
            verdict, reason = outcome(capsulelog.publish, empty.site, case.given, dry_run=True)
        assert (verdict == V) == case.published, reason


@pytest.fixture(scope="module")
def tab(chromium, world):
    with pages(world.log.site) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        page = chromium.new_page()
        verifier = (world.home / "verifier.html").as_uri()
        page.goto(verifier + fragment(log=server.url, key=world.log.vkey))
        yield page
        server.shutdown()


def test_the_page(case, tab):
    shown = after(tab, lambda: tab.get_by_label("Choose files").set_input_files(case.files))
    banner = tab.inner_text("#banner")
    assert shown == (I if case.verify == UNREADABLE else case.verify), banner
    assert case.words.lower() in (banner + tab.text_content("#columns")).lower()
    assert ("Nothing was checked" in banner) == (case.verify == UNREADABLE)


def test_the_users_copy_is_held_to_the_producer_keys_too(world):
    accepted = {"producer_keys": [FIRST["key_id"]]}
    assert world.log.verify([*CHAIN], **accepted)
    for copy, difference in (
        (list(map(bare, CHAIN)), "your copy lacks the logged signature"),
        (
            [signed(one, STRANGER) for one in CHAIN],
            f"your copy is signed by {STRANGER.public.hex()}",
        ),
    ):
        for given in (copy, copy[-1:]):
            result = world.log.verify(given, **accepted)
            assert (result.verdict, "producer_not_accepted" in result.reason) == (F, True)
            assert difference in str(world.log.verify(given).warnings)
