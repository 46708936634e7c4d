"""Registered producers, forbidden fields and takedowns with a reason."""

import io
import json
import shutil

import pytest

import capsulelog
from capsulelog import CapsulelogError, Refused
from capsulelog.keys import Signer
from capsulelog.storage.directory import Directory
from capsuleverify.gather.site import Site
from capsuleverify.log import notice
from support import cli, cli_json, snapshot, statuses
from support.logs import PRODUCER, STRANGER, capsule, signed

SECOND = Signer(b"2" * 32)


def register(log, signer=PRODUCER, **options):
    return capsulelog.add_producer(log.site, signer.public.hex(), key=log.key, **options)


def retire(log, signer=PRODUCER, **options):
    return capsulelog.retire_producer(log.site, signer.public.hex(), key=log.key, **options)


def withhold(log, one, reason="Erasure request 7"):
    return capsulelog.withhold(log.site, one["capsule_id"], reason=reason, key=log.key)


def listed(log):
    return capsulelog.list_producers(log.site, log_key=log.vkey).details


def codes(result):
    return [one["findings"][-1]["code"] for one in result.details["refused"]]


def test_publish_admits_only_what_a_producer_was_given(log):
    log.add(early := capsule(by=STRANGER))
    register(log, name="Billing", agents="agent 1", operators=["Example Co"])
    stranger = capsule(by=STRANGER)
    batch = [stranger, capsule(by=None), capsule(developer="agent 2"), capsule(operator="Other")]
    result = log.publish(
        *batch, capsule(parent=stranger), early, good := capsule(), keep_going=True
    )
    assert codes(result) == [
        *["producer_not_registered"] * 2,
        *["producer_not_allowed"] * 2,
        "chain_parent_refused",
    ]
    assert (result.details["added"], result.details["already_logged"]) == (1, 1)
    assert codes(log.publish(signed(good, STRANGER))) == ["producer_not_registered"]
    assert codes(log.publish(stranger, dry_run=True)) == ["producer_not_registered"]
    assert log.verify(early)
    assert (
        statuses(log.verify(good))["registered"] == statuses(log.audit())["registered"] == "passed"
    )


def test_names_are_shown_as_text(log):
    register(log, name="<b>Billing</b>")
    log.add(one := capsule())
    assert log.verify(one).details["producers"][0]["name"] == "<b>Billing</b>"
    shown = cli("verify", one["capsule_id"], "--log", log.site, "--log-key", log.vkey).stdout
    assert "<b>Billing</b>" in shown
    pages = snapshot(log.site)
    for path in ("index.html", "list/000.html"):
        assert b"&lt;b&gt;Billing" in pages[path]
        assert b"<b>Billing" not in pages[path]
    capsulelog.rebuild(log.site)
    assert snapshot(log.site) == pages


def test_a_retired_producers_capsules_stand(log):
    register(log)
    log.add(old := capsule())
    retire(log)
    assert codes(log.publish(capsule(), capsule(by=STRANGER), old)) == [
        "producer_retired",
        "producer_not_registered",
    ]
    assert log.verify(old)
    assert log.audit()
    register(log)
    log.add(capsule())


def test_a_compromised_producers_capsules_are_in_doubt(log):
    log.add(early := capsule(), signed(early, STRANGER))
    register(log, name="Billing")
    register(log, SECOND)
    log.add(shared := capsule(by=SECOND), child := capsule(parent=early, by=SECOND))
    log.add(signed(shared, PRODUCER))
    retire(log, compromised=True)

    for result in (log.verify(early), log.verify(child), log.audit()):
        assert result.verdict == "incomplete"
        assert "“Billing”" in result.reason
        assert "declared compromised on 20" in result.reason
    assert log.verify(shared)
    own = log.verify(early, producer_keys=[PRODUCER.public.hex()])
    assert own
    assert any("compromised" in warning for warning in own.warnings)
    assert log.audit(producer_keys=[PRODUCER.public.hex(), SECOND.public.hex()])
    with pytest.raises(Refused, match="not used again"):
        register(log)
    assert retire(log).details["entry"] is None

    log.add(signed(early, SECOND))
    assert log.verify(early)
    assert log.audit()


def test_a_false_compromise_can_be_taken_back(log):
    register(log)
    log.add(one := capsule())
    retire(log, compromised=True)
    register(log, reinstate=True)
    assert log.verify(one)


def test_a_cached_query_follows_the_notices(log):
    def query(**options):
        return capsulelog.query(log.site, log_key=first, cache=log.home / "cache", **options)

    first = log.vkey
    register(log, name="Billing")
    log.add(capsule(), gone := capsule())
    assert [row.producers for row in query().trails] == [["Billing"]] * 2
    for form in ("table", "csv", "jsonl"):
        query(output=(output := io.BytesIO()), format=form)
        assert output.getvalue().count(b"Billing") == 2
    withhold(log, gone)
    log.rotate("second.key")
    assert capsulelog.query(log.site, log_key=first).verdict == "incomplete"
    assert query(accept_withheld=True)
    assert query().verdict == "incomplete"
    assert query(accept_withheld=True)
    retire(log, compromised=True)
    for _ in range(2):
        assert "compromised" in query(accept_withheld=True).reason


def test_a_store_is_held_to_the_notices(log):
    register(log)
    log.add(*(store := [capsule(), capsule()]))
    assert log.verify(store)
    retire(log, compromised=True)
    assert "compromised" in log.verify(store).reason


def test_evidence_carries_the_notices(log):
    register(log)
    log.add(one := capsule())
    retire(log, compromised=True)
    capsulelog.export(one["capsule_id"], log.home / "out", log=log.site, log_key=log.vkey)
    whole = json.loads((path := log.home / "out" / "evidence.json").read_text())
    assert "compromised" in capsulelog.verify(path, log_key=log.vkey).reason
    for cut in ({**whole, "notices": whole["notices"][:-1]}, {**whole, "notices": None}):
        path.write_text(
            json.dumps({name: value for name, value in cut.items() if value is not None})
        )
        assert capsulelog.verify(path, log_key=log.vkey).verdict == "incomplete"


def test_adding_again_changes_only_what_is_given(log):
    register(log, name="Billing", agents=["b", "a"])
    assert register(log).details["entry"] is None
    register(log, name="Invoices")
    [one] = listed(log)["producers"]
    assert (one["name"], one["agents"], one["standing"]) == ("Invoices", ["a", "b"], "active")


def test_a_forbidden_field_never_reaches_the_site(log):
    capsulelog.forbid_fields(log.site, ["email", "people[].phone"], key=log.key)
    bad = [capsule(extra={"email": "secret"}), capsule(people=[{"phone": "secret"}])]
    assert codes(log.publish(*bad, capsule(by=None), keep_going=True)) == ["field_forbidden"] * 2
    assert not any(b"secret" in data for data in snapshot(log.site / "records").values())
    capsulelog.forbid_fields(log.site, "email", lift=True, key=log.key)
    log.add(bad[0])
    assert listed(log)["forbidden_fields"] == ["people.phone"]
    assert log.audit()


def test_bad_arguments_log_nothing(log):
    log.add(one := capsule())
    files = snapshot(log.site)
    for attempt, words in [
        (lambda: register(log, name=" "), "from 1 to 200"),
        (lambda: register(log, agents=["x" * 201]), "from 1 to 200"),
        (lambda: register(log, name="\udc80"), "not UTF-8"),
        (lambda: register(log, agents=[f"{n:0200}" for n in range(400)]), "over the limit"),
        (lambda: retire(log), "not a registered producer"),
        (lambda: capsulelog.forbid_fields(log.site, "a..b", key=log.key), "joined by dots"),
        (lambda: capsulelog.forbid_fields(log.site, "a", lift=True, key=log.key), "not forbidden"),
        (lambda: withhold(log, one, "x" * 501), "from 1 to 500"),
        (lambda: withhold(log, capsule()), "not in the log"),
        (lambda: capsulelog.withhold(log.site, one["capsule_id"], reason="r"), "there is no key"),
        (lambda: capsulelog.withhold(log.site, one["capsule_id"], key=log.key), "--reason"),
    ]:
        with pytest.raises(CapsulelogError, match=words):
            attempt()
    assert snapshot(log.site) == files


def test_a_takedown_is_told_from_a_missing_text(log):
    log.add(gone := capsule(developer="top-secret"), lost := capsule(), capsule())
    assert withhold(log, gone) == withhold(log, gone) == [0]
    assert not any(b"top-secret" in data for data in snapshot(log.site).values())
    result = log.verify(gone)
    assert (result.verdict, result.details["log"]["size"]) == ("incomplete", 4)
    assert result.details["takedown"]["reason"] == "Erasure request 7"
    assert "taken down on 20" in result.reason
    assert b"Erasure request 7" in (log.site / "index.html").read_bytes()
    assert log.audit().verdict == "incomplete"
    assert log.audit(accept_withheld=True)

    capsulelog.withhold(log.site, lost["capsule_id"])
    assert "entry 1" in log.audit(accept_withheld=True).reason
    # A host points one capsule at the other's notice.
    hints = [log.site / notice.takedown_path(one["capsule_id"]) for one in (gone, lost)]
    hints[1].parent.mkdir(exist_ok=True)
    shutil.copy(*hints)
    assert "takedown" not in log.verify(lost).details
    withhold(log, lost, "Court order")
    shutil.rmtree(log.site / "withheld")
    assert cli_json("audit", log.site, "--log-key", log.vkey, "--accept-withheld")["withheld"]
    assert log.audit(accept_withheld=True)


def test_a_permalinks_fetches_do_not_grow_with_notices(log, monkeypatch):
    capsulelog.rebuild(log.site, pages=False)
    log.add(*(capsules := [capsule(by=None) for _ in range(8)]))
    fetched, fetch = [], Directory.fetch

    def spy(self, path, limit):
        fetched.append(path)
        return fetch(self, path, limit)

    proved, read = [], Site.entry
    monkeypatch.setattr(Directory, "fetch", spy)
    monkeypatch.setattr(
        "capsuleverify.gather.site.Site.entry",
        lambda self, position: proved.append(position) or read(self, position),
    )
    costs = set()
    for number, one in enumerate(capsules[:4]):
        withhold(log, one)
        register(log, Signer(bytes([number + 1]) * 32))
        fetched.clear(), proved.clear()
        assert "takedown" in log.verify(capsules[0]).details
        costs.add((len(fetched), len(proved)))
    assert len(costs) == 1


def test_a_notice_at_the_end_of_a_bundle(log):
    capsulelog.rebuild(log.site, pages=False)
    log.add(*(capsule(by=None) for _ in range(255)))
    register(log)
    register(log, SECOND)
    log.add(one := capsule())
    assert log.verify(one)
    assert log.audit()
    files = snapshot(log.site)
    assert b"001.html" in files["list/000.html"]
    capsulelog.rebuild(log.site)
    assert snapshot(log.site) == files


def test_the_commands(log):
    key, public = ["--key", log.key], PRODUCER.public.hex()
    cli("producers", "add", log.site, public, "--name", "Billing", "--agent", "a", *key)
    cli("producers", "forbid", log.site, "email", *key)
    cli("producers", "retire", log.site, public, "--compromised", *key)
    shown = cli("producers", "list", log.site, "--log-key", log.vkey).stdout
    assert all(word in shown for word in (public, "compromised on 20", "Billing", "email"))
    assert cli_json("producers", "list", log.site)["verdict"] == "incomplete"
