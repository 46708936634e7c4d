"""Files in the formats that have been released. They are never regenerated."""

import json
import shutil

import capsulelog
from capsulelog.keys import NoteKey
from capsuleverify.text import b64
from support import ROOT, snapshot, statuses
from support.logs import capsule, ledger

FROZEN = ROOT / "tests" / "format-1"
SECOND = ROOT / "tests" / "format-2"
THIRD = ROOT / "tests" / "format-3"
REVERTED = "366c930fb0752712e069f71fe7f4f215e5a2a408727b971e958de3d0babf1f8a"
WITHHELD_ANSWER = "05078780ca29ddea891a2d7fbab18a9c42c85d9afc3db59da36d0030688fdfe8"
VKEY = "log.example/agents+dd0cf06b+AQOhB7/zzhC+HXDdGOdLwJln5NYwm6UNXx3chmQSVTG4"
CAPSULE = "73d5898fd7f2a0a12d67eec1ada1592d96d81cfb4babd988d71617e9017a30db"


def write_first_key(path):
    name_and_id = VKEY.rsplit("+", VKEY.count("+") - 1)[0]
    path.write_text(f"PRIVATE+KEY+{name_and_id}+{b64(bytes([1, *range(32)]))}\n")
    return path


def test_a_format_1_site_verifies_and_grows(tmp_path):
    site = shutil.copytree(FROZEN / "site", tmp_path / "site")
    assert capsulelog.verify(CAPSULE, log=site, log_key=VKEY).details["entries"] == [1, 3]
    assert "withheld" in capsulelog.audit(site, log_key=VKEY).reason

    write_first_key(tmp_path / "key")
    child = capsule(parent={"capsule_id": CAPSULE})
    assert capsulelog.publish(site, ledger(tmp_path / "new.jsonl", [child]), key=tmp_path / "key")
    since = FROZEN / "site" / "checkpoint"
    assert capsulelog.verify(child["capsule_id"], log=site, log_key=VKEY, since=since)
    assert (site / "c" / CAPSULE[:2] / f"{CAPSULE}.html").is_file()


def test_format_1_evidence():
    assert capsulelog.verify(FROZEN / "evidence.json", log_key=VKEY)
    assert "two histories" in capsulelog.verify(FROZEN / "fork.json", log_key=VKEY).reason


def test_a_format_1_site_takes_its_first_notice(tmp_path):
    site, key = (
        shutil.copytree(FROZEN / "site", tmp_path / "site"),
        write_first_key(tmp_path / "key"),
    )
    new = capsulelog.rotate(site, tmp_path / "new.key", key=key).details["vkey"]
    assert json.loads((site / "log.json").read_text())["format"] == 3
    assert snapshot(FROZEN / "site" / "tile").items() < snapshot(site / "tile").items()
    for vkey in (VKEY, new):
        assert capsulelog.verify(
            CAPSULE, log=site, log_key=vkey, since=FROZEN / "site" / "checkpoint"
        )


def test_a_format_2_site_verifies_and_grows(tmp_path):
    """It is the format-1 site, after notices of each kind."""
    site = shutil.copytree(SECOND / "site", tmp_path / "site")
    key = NoteKey("log.example/agents", seed=b"3" * 32)
    for vkey in (VKEY, str(key.vkey)):
        result = capsulelog.verify(
            CAPSULE, log=site, log_key=vkey, since=FROZEN / "site" / "checkpoint"
        )
        assert result, result.reason
        assert [change["recovered"] for change in result.details["handovers"]] == [False, True]
    audit = capsulelog.audit(site, log_key=VKEY, accept_withheld=True)
    assert [name for name, status in statuses(audit).items() if status != "passed"] == [
        "registered"
    ]
    assert "“Billing” (" in audit.reason
    listed = capsulelog.list_producers(site, log_key=VKEY).details
    assert [(one["name"], one["agents"], one["standing"]) for one in listed["producers"]] == [
        ("Orders", ["agent 1"], "active"),
        ("Billing", [], "compromised"),
    ]
    assert listed["forbidden_fields"] == ["email"]

    assert capsulelog.publish(site, [child := capsule(parent={"capsule_id": CAPSULE})], key=key)
    since = SECOND / "site" / "checkpoint"
    assert capsulelog.verify(child["capsule_id"], log=site, log_key=VKEY, since=since)


def test_format_2_evidence():
    assert capsulelog.verify(SECOND / "evidence.json", log_key=VKEY).details["producers"]
    assert capsulelog.verify(SECOND / "evidence.json", log_key=VKEY)
    assert "after it handed over" in capsulelog.verify(SECOND / "fork.json", log_key=VKEY).reason


def test_a_format_3_site_verifies_and_grows(tmp_path):
    """It is the format-2 site, after two trails, two amendments and a takedown."""
    site = shutil.copytree(THIRD / "site", tmp_path / "site")
    trust = {"log": site, "log_key": VKEY, "since": SECOND / "site" / "checkpoint"}
    trail = capsulelog.verify(REVERTED, **trust).details["trail"]
    assert (trail["state"], trail["human"], trail["complete"]) == ("reverted", "approved", True)
    assert capsulelog.verify(WITHHELD_ANSWER, **trust).details["trail"]["state"] == "unknown"
    listed = capsulelog.list_producers(site, log_key=VKEY).details
    assert [one["name"] for one in listed["producers"]] == ["Orders", "Billing", "Desk"]
    assert listed["forbidden_fields"] == ["email", "phone"]

    key = NoteKey("log.example/agents", seed=b"3" * 32)
    for _ in range(2):
        audit = capsulelog.audit(site, log_key=VKEY, accept_withheld=True)
        assert statuses(audit)["index"] == "passed"
        assert capsulelog.publish(site, [one := capsule()], key=key)
        assert capsulelog.verify(one["capsule_id"], **trust).details["trail"]["complete"]


def test_format_3_evidence():
    result = capsulelog.verify(THIRD / "evidence.json", log_key=VKEY)
    trail = result.details["trail"]
    assert (result.verdict, trail["state"], trail["complete"]) == ("verified", "reverted", True)


def test_a_private_site_with_its_link_and_evidence(tmp_path):
    site = shutil.copytree(THIRD / "private" / "site", tmp_path / "site")
    key = NoteKey("log.example/private", seed=b"4" * 32)
    trust = {"log_key": str(key.vkey)}
    assert capsulelog.publish(site, [capsule("a-secret")], key=key)
    assert not any(b"a-secret" in data for data in snapshot(site).values())
    for result in (
        capsulelog.verify((THIRD / "private" / "link.txt").read_text().strip(), log=site, **trust),
        capsulelog.verify(THIRD / "private" / "evidence.json", **trust),
    ):
        trail = result.details["trail"]
        assert (result.verdict, trail["state"], trail["complete"]) == (
            "verified",
            "confirmed",
            True,
        )
        assert "49.90" in json.dumps(result.details["values"])
