"""Rendering templates, with the operator's overrides."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from capsuleverify.log.permalink import page_path
from capsuleverify.text import visible
from capsuleverify.tlog.tiles import spell

from ..errors import CapsulelogError
from ..settings import Settings
from ..storage.base import Storage
from ..system import utc
from .pieces import definitions, short, table_rows

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the templates. A checkout has them at its top.
TEMPLATES = next(
    folder
    for folder in (_PACKAGE / "_templates", _PACKAGE.parents[1] / "site_templates")
    if folder.is_dir()
)


def _utc(time: int, pattern: str = "%Y-%m-%d %H:%M UTC") -> str:
    return utc(time).strftime(pattern)


@lru_cache(maxsize=4)
def environment(overrides: tuple[tuple[str, str], ...] = ()) -> jinja2.Environment:
    """Overrides are read from the site by a process that holds the key, so they run sandboxed."""
    built_in = jinja2.FileSystemLoader(TEMPLATES)
    loaders = [
        jinja2.DictLoader(dict(overrides)),
        built_in,
        jinja2.PrefixLoader({"default": built_in}),
    ]
    templated = any(not name.endswith(".css") for name, _ in overrides)
    jinja = (ImmutableSandboxedEnvironment if templated else jinja2.Environment)(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters |= {"spell": spell, "utc": _utc, "visible": visible, "number": "{:,}".format}
    jinja.filters |= {"definitions": definitions, "short": short, "table_rows": table_rows}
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

    @property
    def has_templates(self) -> bool:
        """Whether it overrides more than styles."""
        return any(not name.endswith(".css") for name in self.overrides)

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
