"""The page's panels as lines of text. Tables and folded parts are left to `--json`."""

from collections.abc import Iterable

from capsuleverify.present.panels import Panel

from .terminal import say


def say_panels(panels: Iterable[Panel]) -> None:
    """Each panel under its title, with a blank line after it."""
    for panel in panels:
        say(panel.title)
        for line in (*panel.text, *panel.cautions):
            say(f"  {line}")
        for label, value in panel.rows:
            say(f"  {label}: {value if isinstance(value, str) else value.text}")
        say()
