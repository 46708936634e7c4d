"""The permalink pages of one bundle."""

from typing import Any

from markupsafe import escape

from capsuleverify.log.permalink import page_path
from capsuleverify.log.records import records_path
from capsuleverify.present.card import Card, card_of
from capsuleverify.strictjson import JsonObject
from capsuleverify.trails.trail import Member

from .pieces import definitions
from .theme import Theme

# A card never holds a control character, so these can stand for the parts that differ.
_ID, _SENTENCE = "\5", "\6"
_SECTIONS: list[tuple[str, list[tuple[str, str]]]] = [("\7", [])]
_SECTIONS_HTML = definitions(_SECTIONS).encode()


class Permalinks:
    """Most pages differ only in their text, so each kind of page goes through Jinja once."""

    def __init__(self, theme: Theme, bundle: int) -> None:
        self._theme, self._records = theme, records_path(bundle)
        self._framed = not theme.has_templates
        self._frames: dict[tuple[Any, ...], bytes] = {}

    def _render(self, capsule_id: str, card: Card | None) -> bytes:
        values = {"id": capsule_id, "card": card, "records": self._records}
        return self._theme.render("capsule.html", page_path(capsule_id), **values)

    def render(self, member: Member, capsule: JsonObject | None) -> bytes:
        """A capsule's page. `capsule` is None if it is withheld."""
        capsule_id = member.capsule_id
        card = card_of(capsule, outline=member.outline) if capsule else None
        if not (card and self._framed):
            return self._render(capsule_id, card)
        kind = (card.label, *card.cautions, *card.assurance)
        if kind not in self._frames:
            blank = card._replace(sentence=_SENTENCE, sections=_SECTIONS)
            self._frames[kind] = self._render(_ID, blank)
        page = self._frames[kind].replace(_ID.encode(), capsule_id.encode())
        page = page.replace(_SENTENCE.encode(), escape(card.sentence).encode())
        return page.replace(_SECTIONS_HTML, definitions(card.sections).encode())
