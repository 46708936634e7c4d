"""Files in the formats that have been released. They are never regenerated."""

import shutil

import capsulelog
from capsuleverify.text import b64
from support import ROOT
from support.logs import capsule, ledger

FROZEN = ROOT / "tests" / "format-1"
VKEY = "log.example/agents+dd0cf06b+AQOhB7/zzhC+HXDdGOdLwJln5NYwm6UNXx3chmQSVTG4"
CAPSULE = "73d5898fd7f2a0a12d67eec1ada1592d96d81cfb4babd988d71617e9017a30db"


def test_a_format_1_site_verifies_and_grows(tmp_path):
    site = shutil.copytree(FROZEN / "site", tmp_path / "site")
    assert capsulelog.verify(CAPSULE, log=site, log_key=VKEY).details["entries"] == [1, 3]
    assert "withheld" in capsulelog.audit(site, log_key=VKEY).reason

    name_and_id = VKEY.rsplit("+", VKEY.count("+") - 1)[0]
    (tmp_path / "key").write_text(f"PRIVATE+KEY+{name_and_id}+{b64(bytes([1, *range(32)]))}\n")
    child = capsule(parent={"capsule_id": CAPSULE})
    assert capsulelog.publish(site, ledger(tmp_path / "new.jsonl", [child]), key=tmp_path / "key")
    since = FROZEN / "site" / "checkpoint"
    assert capsulelog.verify(child["capsule_id"], log=site, log_key=VKEY, since=since)
    assert (site / "c" / CAPSULE[:2] / f"{CAPSULE}.html").is_file()


def test_format_1_evidence():
    assert capsulelog.verify(FROZEN / "evidence.json", log_key=VKEY)
    assert "two histories" in capsulelog.verify(FROZEN / "fork.json", log_key=VKEY).reason
