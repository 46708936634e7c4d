"""A link verifies in whatever state email leaves it, and one that was cut short says so."""

import base64
import textwrap
from urllib.parse import quote

import pytest

import capsulelog
from capsuleverify.log.emailed import find_link
from capsuleverify.log.permalink import parse_address, permalink
from capsuleverify.problems import Malformed
from capsuleverify.tlog.note import VerifierKey
from support import cli_json
from support.browser import pages
from support.logs import capsule

VKEY, ID = str(VerifierKey("log.example/a", 1, b"\xfb\xff" * 16)), "0123456789abcdef" * 4
LINK = permalink("https://log.example/a", ID, VKEY)


def wrapped(text, width=72, joint="\n"):
    return joint.join(textwrap.wrap(text, width, break_on_hyphens=False))


def proofpoint_2(link):
    spelt = quote(link, safe="/").replace("-", "%2D").replace("_", "%5F")
    return f"https://filter.example/v2/url?u={spelt.replace('%', '-').replace('/', '_')}&d=Dw"


def proofpoint_3(link):
    removed = base64.urlsafe_b64encode("".join(c for c in link if c in "#%").encode()).decode()
    starred = link.replace("#", "*").replace("%", "*")
    return f"https://filter.example/v3/__{starred}__;{removed.rstrip('=')}!!Ab!cd$"


def filtered(link):
    return f"https://filter.example/?url={quote(link, safe='')}&amp;data=05%7C02&reserved=0"


MAILED = {
    "a full stop": "{}.".format,
    "brackets": "({}),".format,
    "angle brackets": "<{}>".format,
    "a sentence": "Hello,\n\nthe record is at {} and it shows the refund.\nAnn".format,
    "a name on the next line": "{}\nThanks".format,
    "Markdown": lambda link: f"[{link}]({link})",
    "Outlook's plain text": lambda link: f"{link}<{filtered(link)}>",
    "wrapped": wrapped,
    "wrapped and quoted": lambda link: "> > " + wrapped(link, 60, "\r\n> > ") + " is it.",
    "wrapped in angle brackets": lambda link: f"<{wrapped(link, 20, ' ')}>",
    "unseen breaks": lambda link: wrapped(link, 30, "\u200b"),
    "an encoded #": lambda link: link.replace("#", "%23"),
    "a filter": filtered,
    "two filters, wrapped": lambda link: wrapped(filtered(filtered(link))),
    "a filter's path": lambda link: f"https://filter.example/1x/{quote(link, safe='')}",
    "a filter that leaves the fragment": lambda link: "#".join(
        [filtered(link.partition("#")[0]), link.partition("#")[2]]
    ),
    "Proofpoint 2": proofpoint_2,
    "Proofpoint 3": proofpoint_3,
}


@pytest.mark.parametrize("name", MAILED)
def test_what_email_does_is_undone(name):
    assert parse_address(find_link(MAILED[name](LINK))[0]) == parse_address(LINK)


@pytest.mark.parametrize("width", range(30, 100))
def test_a_link_may_wrap_anywhere(width):
    assert find_link(wrapped(LINK, width))[0] == LINK


@pytest.mark.parametrize("end", [".", ").", "%3E", "%20"])
def test_a_browser_may_open_a_link_with_its_punctuation(end):
    assert parse_address(LINK + end) == parse_address(LINK)


def test_a_key_or_an_id_under_an_address_is_not_joined_to_it():
    for more in (VKEY, ID, "Thanks"):
        link, rest = find_link(f"https://log.example/a/\n{more}")
        assert (link, rest.strip()) == ("https://log.example/a/", more)


def test_a_link_may_be_cut_anywhere():
    start, page = LINK.index(ID), LINK.partition("#")[0]
    whole = {page, page + "#", page.removesuffix(".html")}
    for end in range(start, len(LINK)):
        if end < start + 6:
            with pytest.raises(Malformed, match="cut short"):
                parse_address(LINK[:end])
            continue
        address = parse_address(LINK[:end])
        assert ID.startswith(address.target)
        assert (address.trust, address.damaged) == (None, LINK[:end] not in whole), end


def test_a_cut_policy_does_not_leave_its_key_to_speak_alone():
    link = f"{LINK}&policy={quote(f'log {VKEY}{chr(10)}quorum none')}"
    assert parse_address(link + ".").policy.endswith("quorum none")
    for end in range(len(LINK) + 2, len(link)):
        assert parse_address(link[:end]).trust is None


def test_the_commands(log, serve):
    log.add(one := capsule())
    link = permalink(serve(pages(log.site)).url, one["capsule_id"], log.vkey)
    assert cli_json("verify", f"<{wrapped(filtered(link))}>.")["verdict"] == "verified"
    assert capsulelog.audit(f"({link}).")
    for cut in (link[:-9], link.partition(".html")[0][:-9]):
        for key, verdict in ((None, "incomplete"), (log.vkey, "verified")):
            result = capsulelog.verify(cut, log_key=key)
            assert result.verdict == verdict
            assert "cut short" in result.warnings[0]
