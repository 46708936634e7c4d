"""Rendering pages from the templates, with the operator's overrides."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

from capsuleverify.log.permalink import page_path
from capsuleverify.text import visible
from capsuleverify.tlog.tiles import spell

from ..errors import CapsulelogError
from ..storage.base import Storage
from ..system import utc
from .settings import Settings

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the templates. A checkout has them at its top.
TEMPLATES = next(
    folder
    for folder in (_PACKAGE / "_templates", _PACKAGE.parents[1] / "site_templates")
    if folder.is_dir()
)
_LONGEST_NAME = 60


class Row(NamedTuple):
    """A line of a listing."""

    position: int
    capsule_id: str
    logged_at: int
    group: str = "other"
    label: str = "Withheld"
    phrase: str = "its text is withheld"
    day: str = ""
    time: str = ""
    agent: str = ""
    operator: str = ""
    action: str = ""
    producer: str = ""


# The templates' filters. The HTML that is repeated for every capsule is written here, since a
# template's loops would slow bulk publishing down.


def _utc(time: int, pattern: str = "%Y-%m-%d %H:%M UTC") -> str:
    return utc(time).strftime(pattern)


def short(name: str) -> str:
    """A name as a table has room for it."""
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"


def escaped(text: str) -> str:
    """As Jinja escapes it, in a third of the time."""
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return text.replace('"', "&#34;").replace("'", "&#39;")


_recurring = lru_cache(maxsize=1024)(escaped)


@lru_cache(maxsize=1024)
def _definition(row: tuple[str, str]) -> str:
    """Most rows recur from one capsule to the next."""
    return f"<dt>{_recurring(row[0])}<dd>{escaped(row[1])}"


def definitions(sections: Iterable[tuple[str, Iterable[tuple[str, str]]]]) -> Markup:
    """A card's sections, each as a heading and a definition list."""
    html = [
        f"<h2>{_recurring(heading)}</h2><dl>{''.join(map(_definition, rows))}</dl>"
        for heading, rows in sections
    ]
    return Markup("".join(html))


def cells(rows: Iterable[Iterable[str]]) -> Markup:
    """The rows of a table that holds only text."""
    return Markup("".join(["<tr><td>" + "<td>".join(map(_recurring, row)) for row in rows]))


def table_rows(rows: Iterable[Row], root: str, link: Callable[[str], str]) -> Markup:
    """The rows of a listing, newest first.

    `listing/filters.js` reads these cells by their order, and the attributes where a name is cut.
    """
    lines = []
    for row in reversed(list(rows)):
        names = (("agent", row.agent), ("operator", row.operator))
        whole = [
            f' data-{of}="{_recurring(name)}"' for of, name in names if len(name) > _LONGEST_NAME
        ]
        signer = row.producer and (
            f'<br><span class="small">Signed by <bdi>{_recurring(short(row.producer))}</bdi>, says '
            "the log's operator.</span>"
        )
        lines.append(
            f'<tr{"".join(whole)}><td><a href="{escaped(root + link(row.capsule_id))}">'
            f"{int(row.position)}</a><td>{_recurring(row.time)}"
            f'<td><b class="{_recurring(row.group)}">{_recurring(row.label)}</b>'
            f"<td><bdi>{escaped(short(row.action))}</bdi> {_recurring(row.phrase)}"
            f"{signer}<td>{_recurring(short(row.agent))}<td>{_recurring(short(row.operator))}"
        )
    return Markup("".join(lines))


def _any_template(names: Iterable[str]) -> bool:
    return any(not name.endswith(".css") for name in names)


@lru_cache(maxsize=4)
def environment(overrides: tuple[tuple[str, str], ...] = ()) -> jinja2.Environment:
    """Overrides are read from the site by a process that holds the key, so they run sandboxed."""
    built_in = jinja2.FileSystemLoader(TEMPLATES)
    loaders = [
        jinja2.DictLoader(dict(overrides)),
        built_in,
        jinja2.PrefixLoader({"default": built_in}),
    ]
    templated = _any_template(dict(overrides))
    jinja = (ImmutableSandboxedEnvironment if templated else jinja2.Environment)(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        auto_reload=False,
        cache_size=-1,  # A plain dictionary, which is quicker than the default.
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters |= {"spell": spell, "utc": _utc, "visible": visible, "number": "{:,}".format}
    jinja.filters |= {"short": short, "definitions": definitions, "cells": cells}
    jinja.filters |= {"table_rows": table_rows}
    jinja.globals.clear()  # They are copied at every render.
    return jinja


@dataclass(frozen=True)
class Theme:
    """A site's settings, with its overrides of templates and styles."""

    settings: Settings
    overrides: Mapping[str, str]

    @classmethod
    def load(cls, storage: Storage, settings: Settings) -> Self:
        """With the overrides that the site holds."""
        files = {name: storage.read(f"theme/{name}") for name in settings.theme}
        return cls(
            settings, {n: data.decode(errors="replace") for n, data in files.items() if data}
        )

    def link(self, capsule_id: str) -> str:
        """From the site's root. Never with a key: a key that the host gives proves nothing."""
        return (
            page_path(capsule_id) if self.settings.pages else f"verify/index.html#id={capsule_id}"
        )

    def render(self, template: str, path: str, **values: Any) -> bytes:
        """An override that fails on some capsule must not hold up the log, so ours stands in."""
        context = {
            "site": self.settings,
            "title": visible(self.settings.title, 120),
            "root": "../" * path.count("/"),
            "link": self.link,
            **values,
        }
        if self.overrides:
            try:
                return self._environment.get_template(template).render(context).encode()
            except Exception:
                pass
        return environment().get_template(template).render(context).encode()

    @property
    def has_templates(self) -> bool:
        """Whether the operator has changed more than styles."""
        return _any_template(self.overrides)

    @property
    def _environment(self) -> jinja2.Environment:
        return environment(tuple(sorted(self.overrides.items())))

    def try_out(self) -> None:
        """Refuse an override that has an unknown name or does not compile."""
        for name in self.overrides:
            if name != "custom.css" and not (TEMPLATES / name).is_file():
                raise CapsulelogError(
                    f"the theme's {name} is neither custom.css nor a template's name"
                )
            try:
                if not name.endswith(".css"):
                    self._environment.get_template(name)
            except jinja2.TemplateSyntaxError as error:
                raise CapsulelogError(f"the theme's {name}, line {error.lineno}: {error}") from None

    def stylesheet(self) -> bytes:
        """The site's CSS, with the operator's additions."""
        own = (TEMPLATES / "site.css").read_text(encoding="utf-8")
        return (self.overrides.get("site.css", own) + self.overrides.get("custom.css", "")).encode()
