"""Stands in for `pyodide/_package_loader.py`. The verifier never installs a package."""


class _Folder:
    """Pyodide's JavaScript calls `__str__`, which a plain string would lose on the way there."""

    def __str__(self) -> str:
        return "/lib"


SITE_PACKAGES = DSO_DIR = _Folder()


def init_loaded_packages() -> None:
    pass
