"""The capsules' own pages.

Running a template takes longer than signing, and these pages differ only in a few values. So the
built-in template is run once, with a gap for each value. A theme's may do anything with a value,
and is run for every capsule.
"""

from functools import cached_property

from markupsafe import Markup

from capsuleverify.capsule.outline import Outline
from capsuleverify.log.permalink import page_path
from capsuleverify.present.card import Card, card_of, cautions
from capsuleverify.present.outcome import outcome_in, sentence_of
from capsuleverify.strictjson import JsonObject

from .pages import Theme, escaped

_EDGE = "\0"
"""It stands on both sides of the name of a gap. A title cannot bring one, being `visible`."""


class Permalinks:
    """Renders the pages of the capsules that one records file holds."""

    def __init__(self, theme: Theme, records: str) -> None:
        self._theme, self._records = theme, records

    def card(self, capsule: JsonObject, outline: Outline) -> Card:
        """The built-in page leaves the members to the script and the raw JSON. A theme may not."""
        if self._theme.has_templates:
            return card_of(capsule, outline=outline)
        group, label, phrase = outcome_in(outline)
        return Card(group, label, sentence_of(outline, phrase), "", cautions(capsule), [], [])

    def page(self, capsule_id: str, card: Card | None) -> bytes:
        """There is no card if the capsule's text is withheld or private."""
        if self._theme.has_templates:
            return self._render(capsule_id, card, _details(card) if card else "")
        html = {"id": escaped(capsule_id)}
        if card:
            html["group"], html["label"] = escaped(card.group), escaped(card.label)
            html["sentence"], html["details"] = escaped(card.sentence), _details(card)
        pieces = (self._with_card if card else self._without_card).copy()
        pieces[1::2] = map(html.__getitem__, pieces[1::2])
        return "".join(pieces).encode()

    @cached_property
    def _with_card(self) -> list[str]:
        """The page's own HTML and the names of its gaps, by turns."""
        card = Card(_gap("group"), _gap("label"), _gap("sentence"), "", [], [], [])
        return self._render(_gap("id"), card, _gap("details")).decode().split(_EDGE)

    @cached_property
    def _without_card(self) -> list[str]:
        return self._render(_gap("id"), None, "").decode().split(_EDGE)

    def _render(self, capsule_id: str, card: Card | None, details: str) -> bytes:
        values = {"id": capsule_id, "card": card, "details": Markup(details)}
        path = page_path(capsule_id)
        return self._theme.render("capsule.html", path, records=self._records, **values)


def _gap(name: str) -> str:
    return f"{_EDGE}{name}{_EDGE}"


def _details(card: Card) -> str:
    """What the page says after a card's sentence, as HTML."""
    return "".join([f"<p class=caution>{escaped(text)}" for text in card.cautions])
