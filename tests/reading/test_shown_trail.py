"""The trail that comes with one verified capsule."""

import pytest

import capsulelog
from capsulelog.extras.server import PagesServer
from capsulelog.result import report_of
from capsuleverify.present.card import card_of
from capsuleverify.present.trail_words import permalink_trail
from support import cli, statuses
from support.forger import write_format_2
from support.logs import PRODUCER, STRANGER, Log, capsule
from support.trails import step, story


def view(log, target, **options):
    return permalink_trail(report_of(log.verify(target, **options)))


def test_every_member_leads_to_the_whole_trail_and_to_nothing_that_only_follows(log):
    before = capsule()
    asked = step("asked", before, "follows")
    refused, rival = step("refused", asked), step("approved", asked)
    done = step("confirmed", rival, "confirms")
    members = [asked, refused, rival, done, step("reverted", done)]
    log.add(before, *members, capsule(parent=done))
    [row] = capsulelog.query(log.site, log_key=log.vkey, state="reverted").trails
    for member in members:
        result = log.verify(member)
        assert result.details["trail"] == {
            name: getattr(row, name) for name in ("trail", "capsules", "state", "human", "findings")
        } | {"complete": True}
        steps = permalink_trail(report_of(result)).steps
        assert [s.capsule_id for s in steps if s.here] == [member["capsule_id"]]
        assert {s.verdict for s in steps} == {"verified"}


def test_the_command_tells_the_outcome_apart_from_the_verdict(log):
    log.add(*story("asked", "refused", "confirmed"))
    lines = cli("verify", 0, "--log", log.site, "--log-key", log.vkey).stdout.splitlines()
    assert lines[0].endswith("A human refused it, yet it went ahead and was confirmed.")
    assert lines[1:3] == [
        "Outcome: Confirmed. A human refused.",
        "Finding: The action went ahead after a human had refused it.",
    ]
    assert [line[:9] for line in lines[3:6]] == ["> entry 0", "  entry 1", "  entry 2"]
    assert "nothing later" in "".join(lines[6:]).lower()
    assert lines[-1] == "verified"


def test_a_member_that_does_not_verify_tells_nothing(log):
    asked = step("asked")
    log.add(asked, step("approved", asked, by=STRANGER))
    assert view(log, asked).summary.endswith("claims that a human approved it.")
    strict = view(log, asked, producer_keys=[PRODUCER.public.hex()])
    old = Log(log.home / "old")
    write_format_2(old, asked, step("approved", asked))
    for spoilt in (log, old):
        with spoilt.records() as records:
            records[1]["envelopes"] = []
    assert statuses(log.verify(asked))["trail"] == "failed"
    for shown in (strict, view(old, asked)):
        assert (shown.state, shown.human) == ("unknown", "Whether a human decided is not known")
        assert [(s.label, s.verdict) for s in shown.steps][1] == ("Not shown", "failed")
    assert view(log, 1) is None


@pytest.mark.parametrize("trouble", ["too long", "altered", "no index"])
def test_a_trail_that_is_not_all_there_claims_no_ending(log, monkeypatch, trouble):
    members, target = story("asked", "approved", "sent", "confirmed"), 0
    if trouble == "too long":
        log.add(*members)
    else:  # In format 3 these bear on the verdict itself.
        write_format_2(log, *members)
    assert view(log, target).state == "confirmed"
    if trouble == "too long":
        monkeypatch.setattr("capsuleverify.kernel.links.MAX_MEMBERS", 3)
    elif trouble == "altered":
        with log.records() as records:
            records[3]["capsule"]["effect"]["status"] = "failed"
    else:
        (log.site / f"index/{members[0]['capsule_id'][0]}.txt").write_text("<html>")
    assert (log.verify(target).verdict, view(log, target).state) == ("verified", "unknown")


def test_a_trail_reaches_further_back_than_the_ancestors_that_a_verdict_covers(log, monkeypatch):
    log.add(*story("asked", "approved", "sent", "confirmed"))
    monkeypatch.setattr("capsuleverify.kernel.capsule.NEAREST", 1)
    assert (view(log, 3).state, len(view(log, 3).steps)) == ("confirmed", 4)


def test_one_capsule_does_not_speak_for_its_trail():
    _, approved, done = map(card_of, story("asked", "approved", "confirmed"))
    assert "human’s approval" in approved.sentence
    assert "this step alone" in dict(dict(done.sections)["Decision"])["Made by a human"]


def test_what_no_witness_has_seen_is_neither_told_nor_called_complete(log, serve, tmp_path):
    asked, approved = story("asked", "approved")
    log.add(asked)
    witness, copy = capsulelog.witness_key("w.example", tmp_path / "w.key"), tmp_path / "copy"
    assert capsulelog.mirror(log.site, copy, log_key=log.vkey, witness_key=tmp_path / "w.key")
    policy = f"log {log.vkey}\nwitness w {witness} {serve(PagesServer(copy, 0)).url}\nquorum w\n"
    assert capsulelog.query(log.site, policy=policy, cache=tmp_path / "cache")
    log.add(approved)
    assert log.verify(asked, policy=policy)
    shown = view(log, asked, policy=policy)
    assert (shown.state, shown.steps[1].reason) == ("unknown", "not yet witnessed")
    for _ in range(2):
        answer = capsulelog.query(
            log.site, policy=policy, cache=tmp_path / "cache", report=tmp_path / "report.html"
        )
        assert (answer.verdict, answer.trails[0].human) == ("incomplete", "approved")
    assert policy.strip() in (tmp_path / "report.html").read_text()


def test_a_desk_is_named_once_it_is_registered(log):
    asked = step("asked")
    refused = step("refused", cites=[asked], by=STRANGER)
    log.add(refused)
    log.add(asked, step("confirmed", asked, "confirms"))
    claimed = view(log, refused)
    assert claimed.summary.endswith(
        f"{STRANGER.public.hex()[:12]}, claims that a human refused it."
    )
    assert claimed.findings[0].startswith("If that key is right")
    capsulelog.add_producer(log.site, STRANGER.public.hex(), name="Desk", key=log.key)
    registered = view(log, asked)
    assert "A human at “Desk” refused it, yet" in registered.summary
    assert registered.steps[1].signed.startswith("Signed by “Desk”")


def test_what_is_linked_but_of_another_action_is_related(log):
    before, basis = capsule(), capsule()
    typed = {"type": "agent-action-capsule", "digest_alg": "SHA-256"}
    sent = step("sent", before, "follows", references=[typed | {"digest": basis["capsule_id"]}])
    citing = capsule(references=[typed | {"digest": sent["capsule_id"]}])
    log.add(before, basis, sent, capsule(parent=sent), citing)
    log.add(step("sent", sent, "confirms", of="send_message"), step("confirmed", sent, "confirms"))
    assert [(one.entry, one.how) for one in view(log, sent).related] == [
        (0, "comes before this record"),
        (1, "is cited by this record"),
        (3, "follows this record"),
        (4, "cites this record"),
        (5, "follows this record"),
    ]


def test_a_capsule_in_two_trails_leads_with_the_alarm_and_tells_the_other(log):
    first, second = step("asked"), step("asked")
    both = step("refused", cites=[first, second])
    log.add(first, second, both, step("confirmed", second, "confirms"))
    shown = view(log, both)
    assert "yet it went ahead" in shown.summary
    [other] = shown.related
    assert (other.entry, other.says.endswith("nothing is recorded as sent.")) == (0, True)
    assert [one["state"] for one in log.verify(both).details["other_trails"]] == ["refused"]
