"""Links and evidence files that show one reader one action."""

import base64
import json
import random
import textwrap
import zlib

import pytest

import capsulelog
from capsulelog.keys.signatures import verify_here
from capsulelog.storage.directory import Directory
from capsulelog.system.loop import wait
from capsuleverify.gather.site import Site
from capsuleverify.log.enclosure import MAX_CHARACTERS, enclose, open_enclosure
from capsuleverify.log.permalink import parse_address, permalink
from capsuleverify.ports import quiet
from capsuleverify.present import page
from capsuleverify.present.given import sort_given
from support import cli, cli_json
from support.browser import pages
from support.logs import PRODUCER, Log, capsule, chain, ledger
from support.private import REFUND, emitted, private_log
from support.trails import step, story

HOME = "https://log.example/agents"


def visit(log, url):
    """The page's answer, and the paths that it fetched."""
    fetched = []

    async def fetch(path, limit):
        fetched.append(path)
        return await Directory(log.site).fetch(path, limit)

    def site_at(address):
        fetched.append(address)
        return Site(fetch)

    return wait(page.answer({"url": url}, site_at, verify_here, quiet)), fetched


def link(log, one, **options):
    return capsulelog.link(log.site, one["capsule_id"], **options)


def showing(log, one, capsules, values=None):
    return permalink(HOME, one["capsule_id"], log.vkey, enclose(capsules, values))


def packed(data):
    return base64.urlsafe_b64encode(zlib.compress(data)).decode().rstrip("=")


def as_json(value):
    return json.dumps(value).encode()


@pytest.fixture
def refund(tmp_path):
    return emitted(tmp_path)


@pytest.fixture
def log(tmp_path, refund):
    return private_log(tmp_path, capsule("another customer"), *refund)


@pytest.fixture
def url(log, refund):
    return link(log, refund[2], texts=refund, disclose={"input": as_json(REFUND)})


@pytest.mark.parametrize("salted", [False, True])
def test_a_customer_reads_their_refund_in_a_short_link(tmp_path, salted):
    refund = emitted(tmp_path, salted=salted)
    log = private_log(tmp_path, *refund)
    (values := tmp_path / "values.jsonl").write_text(f'{{"amount": "7.00"}}\n{json.dumps(REFUND)}')
    options = "--texts", tmp_path / "ledger", "--values", values
    made = cli("link", log.site, refund[2]["capsule_id"], *options)
    url = made.stdout.strip()
    assert len(url) <= 2000
    assert made.stderr.count("disclosed the capsule") == 3
    assert "amount: 49.90" in made.stderr
    assert "7.00" not in made.stderr

    answer, fetched = visit(log, url)
    assert (answer["report"]["verdict"], answer["report"]["warnings"]) == ("verified", [])
    assert (answer["trail"]["state"], answer["trail"]["human"]) == ("confirmed", "A human approved")
    assert answer["trail"]["as_of"].startswith("Nothing later")
    [value] = answer["trail"]["values"]
    assert ["amount", "49.90"] in value["fields"]
    assert value["notes"] == [
        "A human approved this very input, in entry 1.",
        "The action ran on this input, in entry 2.",
    ]
    kept = json.dumps([fetched, answer["seen"], answer["trust"], answer["log"]])
    assert parse_address(url).show[:20] not in kept
    assert "49.90" not in kept

    assert "  amount: 49.90\n" in cli("verify", url, "--log", log.site).stdout
    assert cli_json("verify", url, "--log", log.site)["values"][0]["value"] == REFUND


def test_values_show_that_another_input_ran_under_salted_digests(tmp_path):
    more = REFUND | {"amount": "4990.00"}
    refund = emitted(tmp_path, salted=True, paid=more)
    log = private_log(tmp_path, *refund)
    values = ledger(tmp_path / "values.jsonl", [REFUND, more])
    trail = visit(log, link(log, refund[0], texts=refund, values=values))[0]["trail"]
    assert "approved a different input" in trail["summary"]
    assert [len(value["notes"]) for value in trail["values"]] == [1, 1]


def test_a_public_log_s_link_carries_a_blinded_value_alone(tmp_path):
    draft = {"action_id": "refund", "action_type": "decide", "operator": "Co", "developer": "a"}
    sealed = capsulelog.seal(
        draft | {"agent_input": REFUND, "timestamp": "2026-03-04T05:06:07Z"},
        PRODUCER.seed,
        values=tmp_path / "v",
    )
    (log := Log(tmp_path)).add(sealed)
    url = link(log, sealed, values=tmp_path / "v")
    assert not open_enclosure(parse_address(url)).texts
    [value] = visit(log, url)[0]["trail"]["values"]
    assert dict(value["fields"]) == REFUND
    with pytest.raises(capsulelog.CapsulelogError, match="blinded"):
        link(log, sealed, disclose={"input": as_json(REFUND)})
    # Wherever it is cut, it does not pass for a link that shows less.
    for end in range(url.index("#") + 2, len(url), 7):
        assert log.verify(url[:end]).code == "damaged_link"


def test_a_link_that_is_cut_or_altered_is_never_verified(log, url):
    start, end = url.index("show=") + 5, url.index("&key=")
    result = capsulelog.verify(url[: end - 40], log=log.site)
    assert (result.verdict, result.code) == ("incomplete", "damaged_link")
    assert "cut short" in result.reason
    whole = open_enclosure(parse_address(url))
    for at in range(start, end):
        changed = url[:at] + ("A" if url[at] != "A" else "B") + url[at + 1 :]
        for spoilt in (changed, url[:at] + url[end:], url[:at] + url[at + 1 :]):
            opened = open_enclosure(parse_address(spoilt))
            # Deflate has a few bits that mean nothing.
            assert isinstance(opened, Exception) or (
                (list(opened.texts), opened.values) == (list(whole.texts), whole.values)
            )


def test_a_link_verifies_as_email_leaves_it(log, url):
    wrapped = "\r\n> ".join(textwrap.wrap(url, 76, break_on_hyphens=False))
    for text in (f"See {url}.", f"<{url}>", url.replace("&", "&amp;"), f"> {wrapped}\r\n\r\nYours"):
        assert log.verify(text).details["values"][0]["value"] == REFUND


def test_a_report_has_nothing_of_a_link_that_named_the_log(log, url, serve, tmp_path):
    served = url.replace(HOME, serve(pages(log.site)).url.rstrip("/"))
    capsulelog.query(served, report=tmp_path / "report.html")
    assert parse_address(url).show[:20] not in (tmp_path / "report.html").read_text()


def test_the_folder_in_which_seal_keeps_values_is_not_shown_unasked(log, refund, tmp_path):
    ledger(tmp_path / "values.jsonl", [REFUND])
    (tmp_path / "capsulelog.toml").write_text('site = "site"\nvalues = "values.jsonl"\n')
    made = cli("link", refund[0]["capsule_id"], "--texts", "ledger", cwd=tmp_path)
    assert not open_enclosure(parse_address(made.stdout)).values


@pytest.mark.parametrize("gap", ["\n", "\r\n> ", " "])
def test_a_wrapped_link_is_pasted_whole_and_its_texts_stay_out_of_the_address(log, gap):
    show = enclose([], {"a" * 64: random.Random(1).randbytes(6000).hex()})
    start, fragment = permalink(HOME, "b" * 64, log.vkey, show).split("show=")
    for width in range(60, 80):
        lines = (fragment[at : at + width] for at in range(0, len(fragment), width))
        found = sort_given(f"See {start}show={gap.join(lines)}. Many thanks", [], None)
        assert (found.show, found.linked) == (show, [fragment.partition("&")[2]])


def test_all_that_a_link_carries_must_be_used_and_hold(log, refund, url):
    [digest] = open_enclosure(parse_address(url)).values
    changed = [*refund[:2], refund[2] | {"operator": "Another"}]
    cases = [
        (refund, {digest: REFUND | {"amount": "4990.00"}}, "failed", "other_value"),
        (refund, {"0" * 64: REFUND}, "incomplete", "unused"),
        (changed, {}, "incomplete", "unused"),
        ([*refund, capsule()], {}, "incomplete", "unused"),
        (refund[1:], {}, "incomplete", "no_text"),
    ]
    for capsules, values, *expected in cases:
        result = log.verify(showing(log, refund[2], capsules, values))
        assert [result.verdict, result.code] == expected
        assert not result.details.get("values")
    audit = f"{HOME}/verify/index.html#audit=1&{url.partition('#')[2]}"
    assert visit(log, audit)[0]["report"]["verdict"] == "incomplete"


@pytest.mark.parametrize(
    ("show", "code"),
    [
        (packed(b" " * 10_000_000), "too_large"),
        ("A" * (MAX_CHARACTERS + 1), "too_large"),
        (packed(b'{"capsules":[],"later":1}'), "unsupported"),
        (packed(b'{"capsules":[{"a":1,"a":2}]}'), "damaged_link"),
        (packed(b'{"capsules":[{"a":1.5}]}'), "damaged_link"),
        (packed(b'{"capsules":[{"signature":"d2"}]}'), "damaged_link"),
        (packed(b'{"values":{"input":1}}'), "damaged_link"),
        (packed(b"[" * 5000), "damaged_link"),
        ("é", "damaged_link"),
    ],
    ids=range(9),
)
def test_a_link_past_a_limit_or_out_of_form_is_refused(log, refund, show, code):
    result = log.verify(permalink(HOME, refund[2]["capsule_id"], log.vkey, show))
    assert (result.verdict, result.code) == ("incomplete", code)


def test_a_later_step_makes_an_old_link_unknown(log, refund, url):
    log.add(step("reverted", refund[2], of="send_payment"))
    answer = visit(log, url)[0]
    assert (answer["report"]["code"], answer["trail"]["state"]) == ("no_text", "unknown")
    assert "ask the sender for a new link" in answer["meaning"]
    assert not answer["trail"]["as_of"]
    with pytest.warns(UserWarning, match="whose text you did not give"):
        link(log, refund[2], texts=refund)


def test_a_link_can_be_made_before_its_capsules_are_logged(log):
    capsules = story("asked", "approved", "sent")
    url = link(log, capsules[1], texts=[*capsules, capsule()])
    assert log.verify(url).code == "absent"
    log.add(*capsules)
    assert log.verify(url).verdict == "verified"


def test_no_link_is_made_that_could_not_hold(log, refund):
    for options, why in [
        ({"texts": [*refund[:2], refund[2] | {"operator": "x"}]}, "not the text that was logged"),
        ({"texts": capsule()}, "is not at hand"),
        ({"texts": refund, "disclose": {"input": b"{}"}}, "not the value"),
    ]:
        with pytest.raises(capsulelog.CapsulelogError, match=why):
            link(log, refund[2], **options)
    large = capsule(note=random.Random(1).randbytes(20_000).hex())
    with pytest.raises(capsulelog.CapsulelogError, match="send an evidence file"):
        link(log, large, texts=large)


def test_a_value_is_shown_as_text(tmp_path):
    value = {"to\x1b[2J": ["<b>\u202e", ""], "many": list(range(300))}
    log = private_log(tmp_path, one := capsule(agent_input=value))
    url = link(log, one, texts=one, disclose={"input": as_json(value)})
    [shown] = visit(log, url)[0]["trail"]["values"]
    assert shown["fields"][0] == ["many / 1", "0"]
    assert shown["notes"] == ["It has 102 more fields, which the evidence file holds."]
    del value["many"]
    log.add(one := capsule(agent_input=value))
    url = link(log, one, texts=one, disclose={"input": as_json(value)})
    assert visit(log, url)[0]["trail"]["values"][0]["fields"] == [
        ["to⟨U+001B⟩[2J / 1", "<b>⟨U+202E⟩"],
        ["to⟨U+001B⟩[2J / 2", '""'],
    ]


@pytest.fixture
def sequence():
    """Another customer's action comes first, and an adapter has joined the two."""
    other = step("sent", of="send_email", name="of another customer")
    return [other, step("sent", other, "confirms", name="ours")]


def test_a_link_has_no_other_action_unless_asked(tmp_path, sequence):
    log, ours = private_log(tmp_path, *sequence), sequence[1]["capsule_id"]
    options = "link", log.site, ours, "--texts", ledger(tmp_path / "all.jsonl", sequence)
    made = cli(*options)
    assert "--other-actions" in made.stderr
    assert [t.capsule_id for t in open_enclosure(parse_address(made.stdout)).texts] == [ours]
    assert log.verify(made.stdout.strip()).details["trail"]["state"] == "unknown"
    made = cli(*options, "--other-actions")
    assert "of another customer" in made.stderr
    assert log.verify(made.stdout.strip()).details["trail"]["state"] == "unconfirmed"


def test_no_text_is_shown_that_only_an_unread_capsule_joins(tmp_path):
    ours = step("sent")
    unread = step("sent", ours, "confirms", of="send_email")
    theirs = step("failed", unread, of="send_email")
    log = private_log(tmp_path, ours, unread, theirs)
    with pytest.warns(UserWarning, match="unknown"):
        url = link(log, ours, texts=[ours, theirs])
    assert len(open_enclosure(parse_address(url)).texts) == 1


def export(log, one, output, **options):
    return capsulelog.export(one["capsule_id"], output, log=log.site, log_key=log.vkey, **options)


@pytest.mark.parametrize("name", ["dispute.json", "folder"])
def test_evidence_tells_the_same_story_offline(log, refund, url, tmp_path, name):
    output = tmp_path / name
    assert export(log, refund[2], output, texts=refund, disclose={"input": as_json(REFUND)})
    live, offline = log.verify(url), capsulelog.verify(output, log_key=log.vkey)
    assert offline.verdict == log.verify(output).verdict == "verified"
    for member in ("trail", "values"):
        assert offline.details[member] == live.details[member] == log.verify(output).details[member]
    assert offline.details["trail"]["complete"]

    file = output / "evidence.json" if output.is_dir() else output
    file.write_text(file.read_text().replace("49.90", "4990.00"))
    assert capsulelog.verify(output, log_key=log.vkey).code == "other_value"
    assert log.verify(output).code == "other_value"


def test_one_file_says_where_to_open_it_and_replaces_only_its_like(log, refund, tmp_path):
    output, texts = tmp_path / "dispute.json", tmp_path / "ledger"
    command = "export", 1, "--log", log.site, "--log-key", log.vkey, "-o", output
    assert "wrote nothing" in cli(*command, status=3).stdout
    for _ in range(2):
        done = cli(*command, "--texts", texts)
        assert f"{HOME}/verify/" in done.stdout
        assert done.stderr.count("disclosed the capsule") == 3
    output.write_text("{}")
    assert "no export wrote it" in cli(*command, "--texts", texts, status=2).stderr
    assert output.read_text() == "{}"


@pytest.mark.parametrize(("private", "name"), [(True, "f.json"), (True, "f"), (False, "f.json")])
def test_evidence_has_no_text_of_an_ancestor(tmp_path, private, name):
    earlier = chain(2, operator="Another Customer")
    capsules = [*earlier, capsule(parent=earlier[-1])]
    log = private_log(tmp_path, *capsules) if private else Log(tmp_path)
    if not private:
        log.add(*capsules)
    output = tmp_path / name
    assert export(log, capsules[2], output, texts=capsules)
    assert (
        "Another Customer" not in (output / "evidence.json" if name == "f" else output).read_text()
    )
    result = capsulelog.verify(output, log_key=log.vkey)
    assert result.verdict == log.verify(output, full_chain=True).verdict == "verified"
    [check] = (check for check in result.details["checks"] if check["name"] == "chain")
    assert "the text of 2 was not seen" in check["detail"]
    assert bool(capsulelog.verify(output, log_key=log.vkey, full_chain=True)) == private


def test_one_file_from_a_public_log_has_no_other_action_unless_asked(tmp_path, sequence):
    (log := Log(tmp_path)).add(*sequence)
    result = export(log, sequence[1], output := tmp_path / "one.json")
    assert "--other-actions" in result.warnings[-1]
    assert "of another customer" not in output.read_text()
    offline = capsulelog.verify(output, log_key=log.vkey)
    assert (offline.code, offline.details["trail"]["state"]) == ("no_text", "unknown")
    assert log.verify(output).verdict == "verified"
    export(log, sequence[1], output, other_actions=True)
    assert capsulelog.verify(output, log_key=log.vkey).details["trail"]["state"] == "unconfirmed"
