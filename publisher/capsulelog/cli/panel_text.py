"""The page's panels as lines of text. Their folded parts are left to `--json`."""

from collections.abc import Iterable

from capsuleverify.present.panels import Cell, Panel

from .terminal import say


def _text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell.text


def say_panels(panels: Iterable[Panel]) -> None:
    """Each panel under its title, with a blank line after it."""
    for panel in panels:
        say(panel.title)
        for line in (*panel.text, *panel.cautions):
            say(f"  {line}")
        for label, value in panel.rows:
            say(f"  {label}: {_text(value)}")
        if panel.table:
            grid = [panel.table.headings, *(list(map(_text, line)) for line in panel.table.lines)]
            widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
            for cells in grid:
                say(f"  {'  '.join(map(str.ljust, cells, widths))}".rstrip())
        say()
