"""The offline file, and a site's own verifier page."""

import gzip
import threading

import pytest

import capsulelog
from support.browser import after, fragment, pages, shown_checks, verdict, visit
from support.hostile import Host
from support.logs import Log, another_machine, capsule, chain, ledger


@pytest.fixture
def offline(tmp_path):
    capsulelog.verifier(tmp_path / "verifier.html")
    return (tmp_path / "verifier.html").as_uri()


def choose(page, *files):
    return after(page, lambda: page.locator("input[type=file]").set_input_files(files))


def test_evidence_verifies_with_no_network(page, log, offline, tmp_path):
    log.add(*chain(3, **{"\ufffd": 1, "\U0001f600": 2}))
    capsulelog.export(2, tmp_path / "out", log=log.site, log_key=log.vkey)
    evidence = tmp_path / "out" / "evidence.json"
    page.context.set_offline(True)
    page.goto(offline)
    assert choose(page, evidence) == "incomplete"
    page.get_by_label("if your link has none").fill(log.vkey)
    assert choose(page, evidence) == "verified"
    assert "came from this host" not in page.inner_text("#banner")

    drop = """text => { const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([text], "evidence.json"));
      document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true})); }"""
    edited = evidence.read_text().replace("Example Co", "Other Co")
    assert after(page, lambda: page.evaluate(drop, edited)) == "failed"


def test_one_sites_verifier_checks_another_log_and_capsule_files(page, log, serve, tmp_path):
    other, capsules = Log(tmp_path / "other", "https://other.example"), chain(3)
    other.add(*capsules, capsule(verdict="blocked"))
    page.goto(serve(pages(log.site)).url + "verify/")
    theirs = serve(pages(other.site, "/")).url
    page.get_by_label("A permalink").fill(
        f"{theirs}c/ab/{capsules[1]['capsule_id']}.html#key={other.vkey}"
    )
    assert after(page, page.get_by_role("button", name="Verify").click) == "verified"
    assert choose(page, ledger(tmp_path / "whole.jsonl", capsules)) == "verified"
    (packed := tmp_path / "whole.gz").write_bytes(
        gzip.compress((tmp_path / "whole.jsonl").read_bytes())
    )
    assert choose(page, packed) == "verified"
    assert choose(page, ledger(tmp_path / "cut.jsonl", capsules[:2])) == "failed"
    assert shown_checks(page)["tail"] == "failed"

    capsulelog.withhold(other.site, capsules[2]["capsule_id"])
    assert after(page, page.get_by_role("button", name="Audit").click) == "incomplete"
    assert page.locator(".figures li").all_inner_texts() == [
        "4\nentries",
        "4\ncapsules",
        "1\nopen",
        "1\nwithheld",
    ]


def test_an_audit_shows_progress_and_can_be_stopped(page, log, serve, offline):
    log.add(capsule())
    host, release = serve(Host(type("World", (), {"honest": log.site}))), threading.Event()
    host.changes["records/000.json"] = lambda: [b""] * release.wait(60)
    page.goto(offline + fragment(log=host.url, audit=1, key=log.vkey))
    page.get_by_text("Auditing: 0 of 1").wait_for()
    assert after(page, page.get_by_role("button", name="Stop").click) == "incomplete"
    release.set()
    host.reset()
    assert after(page, page.get_by_role("button", name="Audit").click) == "verified"


@pytest.mark.parametrize(
    "values", [{"id": "xyz"}, {"id": 0, "key": "junk"}, {"id": 0, "log": "javascript:1"}]
)
def test_an_unusable_link_checks_nothing(page, offline, values):
    assert visit(page, offline + fragment(**{"log": "http://127.0.0.1/"} | values)) == "incomplete"
    assert "Nothing was checked" in page.inner_text("#banner")


def test_another_services_receipt(page, offline, corpus):
    case = corpus / "receipts" / "v1" / "valid-ccf-vds2"
    page.goto(offline)
    page.get_by_text("Check a receipt from another").click()
    for label, name in (
        ("Receipt", "receipt.cose"),
        ("The service's public key (PEM)", "log-key.pub"),
        ("Statement", "statement.cose"),
    ):
        page.get_by_label(label, exact=True).set_input_files(case / name)
    page.get_by_role("button", name="Check the receipt").click()
    assert verdict(page) == "verified"
    assert "SHA-256 of the statement" in page.inner_text("#banner")


def test_a_key_saved_for_one_log_does_not_speak_for_a_log_of_its_name(
    page, log, serve, offline, tmp_path
):
    impostor = Log(tmp_path / "impostor")
    impostor.add(capsule())
    capsulelog.export(0, tmp_path / "out", log=impostor.site, log_key=impostor.vkey)
    assert (
        visit(
            page, offline + fragment(log=serve(pages(impostor.site)).url, id=0, key=impostor.vkey)
        )
        == "verified"
    )
    after(page, page.get_by_role("button", name="Save this key").click)
    page.goto(offline + "#")
    page.locator("#banner").wait_for(state="hidden")
    assert choose(page, tmp_path / "out" / "evidence.json") == "incomplete"


def test_evidence_is_held_to_the_remembered_checkpoint(page, log, serve, offline, tmp_path):
    twin = log.copy("twin")
    log.add(capsule(), capsule())
    with another_machine():
        twin.add(capsule())
    capsulelog.export(0, tmp_path / "out", log=twin.site, log_key=log.vkey)
    evidence = tmp_path / "out" / "evidence.json"
    assert (
        visit(page, offline + fragment(log=serve(pages(log.site)).url, id=0, key=log.vkey))
        == "verified"
    )
    assert choose(page, evidence) == "failed"
    page.goto(offline + fragment(key=log.vkey))
    page.locator("#banner").wait_for(state="hidden")
    assert choose(page, evidence) == "verified"
    assert "could not compare" in page.inner_text(".warnings")


def test_a_links_key_stays_with_its_log_and_full_storage_is_admitted(
    page, log, serve, offline, tmp_path
):
    other = Log(tmp_path / "other", "https://other.example")
    log.add(capsule()), other.add(capsule())
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    assert (
        visit(page, offline + fragment(log=serve(pages(log.site)).url, id=0, key=log.vkey))
        == "verified"
    )
    assert "storage is full" in page.inner_text(".warnings")
    assert after(page, page.get_by_role("button", name="Verify").click) == "verified"
    assert "history" in shown_checks(page)
    page.get_by_label("The log's address").fill(serve(pages(other.site)).url)
    assert after(page, page.get_by_role("button", name="Verify").click) == "incomplete"
