"""The offline file, and a site's own verifier page."""

import gzip
import shutil
import threading

import pytest

import capsulelog
from support.browser import after, choose, fragment, hold, pages, paste, shown_checks, visit
from support.hostile import Host
from support.logs import Log, another_machine, capsule, chain, ledger


@pytest.fixture
def offline(tmp_path):
    capsulelog.verifier(tmp_path / "verifier.html")
    return (tmp_path / "verifier.html").as_uri()


def test_evidence_verifies_with_no_network(page, log, offline, tmp_path):
    log.add(*chain(3, **{"\ufffd": 1, "\U0001f600": 2}))
    capsulelog.export(2, tmp_path / "out", log=log.site, log_key=log.vkey)
    evidence = tmp_path / "out" / "evidence.json"
    page.context.set_offline(True)
    page.goto(offline)
    assert choose(page, evidence) == "incomplete"
    assert "host" not in page.inner_text("#banner")
    (tmp_path / "key.txt").write_text(log.vkey)
    assert choose(page, tmp_path / "key.txt") == "verified"
    assert (
        choose(page, shutil.make_archive(tmp_path / "sent", "zip", tmp_path / "out")) == "verified"
    )
    assert "host" not in page.inner_text("#banner")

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
    link = f"{theirs}c/ab/{capsules[1]['capsule_id']}.html#key={other.vkey}"
    assert paste(page, f"See <{link[:70]}\n{link[70:]}>.") == "verified"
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
        "4\nrecords",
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
    assert after(page, page.get_by_role("button", name="Try again").click) == "verified"

    with page.expect_download() as download:
        page.get_by_role("button", name="Download a report").click()
    log.add(capsule())
    page.goto(offline + fragment(key=log.vkey))
    page.reload()
    assert choose(page, download.value.path()) == "verified"
    assert "still has all that it had" in page.inner_text("#banner")


@pytest.mark.parametrize("values", [{"id": "xyz"}, {"id": 0, "log": "javascript:1"}])
def test_an_unusable_link_checks_nothing(page, offline, values):
    assert visit(page, offline + fragment(**{"log": "http://127.0.0.1/"} | values)) == "incomplete"
    assert "Nothing was checked" in page.inner_text("#banner")


def test_another_services_receipt(page, offline, corpus):
    case = corpus / "receipts" / "v1" / "valid-ccf-vds2"
    page.goto(offline)
    for name, asked in (
        ("receipt.cose", "What is this receipt for"),
        ("statement.cose", "service's key"),
    ):
        assert choose(page, case / name) == "incomplete"
        assert asked in page.inner_text(".asking")
    assert choose(page, case / "log-key.pub") == "verified"
    assert "SHA-256 of the statement" in page.text_content(".checks")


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
    evidence, url = tmp_path / "out" / "evidence.json", serve(pages(log.site)).url
    assert visit(page, offline + fragment(log=url, id=0, key=log.vkey)) == "verified"
    page.goto(offline + fragment(key=log.vkey))
    page.locator("#banner").wait_for(state="hidden")
    assert choose(page, evidence) == "verified"
    assert "only the log's tiles can join" in page.inner_text(".warnings")
    assert paste(page, url) == "failed"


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
    assert paste(page, "0") == "verified"
    assert "history" in shown_checks(page)
    hold(page, serve(pages(other.site)).url)
    assert paste(page, "0") == "incomplete"
    assert "came from the host" in page.inner_text("#banner")
