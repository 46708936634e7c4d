"""Ordinary writing is shown as it is, and what could deceive is spelt out."""

# ruff: noqa: RUF001
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsuleverify.text import quoted, visible
from support import cli
from support.logs import capsule

JAPANESE = "山田\u3000太郎"
PERSIAN = "می\u200cخواهم"
ARABIC = "شركة\u200f 12 \u200eAcme"


@pytest.mark.parametrize(
    "text",
    [
        JAPANESE,
        PERSIAN,
        ARABIC,
        "Société\xa0Générale\u202f!",
        "क्\u200dष",
        "ภาษา\u200bไทย",
        "👩\u200d💻 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3",
        "葛\U000e0100城",
    ],
)
def test_ordinary_writing_is_left_alone(text):
    assert visible(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ad\u200cmin", "ad⟨U+200C⟩min"),
        ("ad\u200bmin\xad", "ad⟨U+200B⟩min⟨U+00AD⟩"),
        ("pay 100\u200f 900", "pay 100⟨U+200F⟩ 900"),
        ("שלום\u202egpj.exe", "שלום⟨U+202E⟩gpj.exe"),
        ("\u2069שלום\u2068", "⟨U+2069⟩שלום⟨U+2068⟩"),
        ("שלום \u2068a\u2069", "שלום ⟨U+2068⟩a⟨U+2069⟩"),
        ("a\u3164\ufe0f", "a⟨U+3164⟩\ufe0f"),
        ("a\ufe0f\U000e0041", "a⟨U+FE0F⟩⟨U+E0041⟩"),
        ("a\u2028\x1b\ud800", "a⟨U+2028⟩⟨U+001B⟩⟨U+D800⟩"),
    ],
)
def test_what_could_deceive_is_spelt_out(text, shown):
    assert visible(text) == shown


@given(st.text("aم 1👩\u2066\u2067\u2068\u2069\u202b\u202c\u200f\u200d\n", max_size=12))
def test_a_quoted_value_moves_nothing_around_it_and_survives_the_terminal(text):
    line = f"{quoted(text, 8)} for {quoted('Acme')}"
    assert visible(line) == line
    depth = 0
    for kind in map(unicodedata.bidirectional, line):
        depth += {"FSI": 1, "PDI": -1}.get(kind, 0)
        assert depth >= (kind in ("R", "AL"))
        assert kind not in ("LRI", "RLI", "RLE", "PDF", "B")
    assert depth == 0


def test_the_terminal_and_static_pages_show_names_as_written(log):
    log.add(one := capsule(operator=JAPANESE, developer=PERSIAN, action_id=ARABIC))
    printed = cli("verify", 0, "--log", log.site, "--log-key", log.vkey).stdout
    [page] = log.site.glob(f"c/*/{one['capsule_id']}.html")
    for text in (printed, page.read_text("utf-8")):
        assert f"“\u2068{PERSIAN}\u2069”" in text
        assert JAPANESE in text
        assert "⟨U+" not in text
    assert "⟨U+" not in (log.site / "index.html").read_text("utf-8")
