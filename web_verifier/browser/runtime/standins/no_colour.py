"""Stands in for `_colorize`, which `traceback` imports and which is slow to load."""


class _Theme:
    def __getattr__(self, name: str) -> "_Theme | str":
        return self if name == "traceback" else ""


def can_colorize(**_: object) -> bool:
    return False


def get_theme(**_: object) -> _Theme:
    return _Theme()
