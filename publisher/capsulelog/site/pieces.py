"""The HTML that is written for every capsule, and for which a template would be too slow."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

if TYPE_CHECKING:
    from .from_entries import Row

_LONGEST = 60
_TAGS = "<h2>", "</h2><dl><dt>", "<dt>", "<dd>", "</dl>"


def short(name: str) -> str:
    """A name as a table has room for it."""
    return name if len(name) <= _LONGEST else f"{name[:_LONGEST]}…"


def definitions(sections: list[tuple[str, list[tuple[str, str]]]]) -> Markup:
    """A card's sections, escaped in one pass.

    The separators are control characters, which a card never holds.
    """
    text = "".join(
        [f"\0{heading}\1{chr(2).join(map(chr(3).join, rows))}\4" for heading, rows in sections]
    )
    html = str(escape(text))
    for separator, tags in zip("\0\1\2\3\4", _TAGS, strict=True):
        html = html.replace(separator, tags)
    return Markup(html)


def table_rows(rows: Iterable["Row"], root: str, link: Callable[[str], str]) -> Markup:
    """The rows of a listing, newest first.

    `listing/filters.js` reads these cells by their order, and the attributes where a name is cut.
    """
    html = lru_cache(lambda text: str(escape(text)))  # Most of a row is as in some other row.
    lines = []
    for row in reversed(list(rows)):
        names = (("agent", row.agent), ("operator", row.operator))
        whole = [f' data-{of}="{html(name)}"' for of, name in names if len(name) > _LONGEST]
        signer = row.producer and (
            f'<br><span class="small">Signed by <bdi>{html(short(row.producer))}</bdi>, says the '
            "log's operator.</span>"
        )
        lines.append(
            f'<tr{"".join(whole)}><td><a href="{escape(root + link(row.capsule_id))!s}">'
            f"{int(row.position)}</a><td>{html(row.time)}"
            f'<td><b class="{html(row.group)}">{html(row.label)}</b>'
            f'<td><bdi class="action">{escape(short(row.action))!s}</bdi> {html(row.phrase)}'
            f"{signer}<td>{html(short(row.agent))}<td>{html(short(row.operator))}\n"
        )
    return Markup("".join(lines))
