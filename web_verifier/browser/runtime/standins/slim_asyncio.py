"""Stands in for `asyncio/__init__.py`. A browser has no sockets or pipes to load code for."""

from importlib import import_module

for _name in ("coroutines", "events", "exceptions", "futures", "tasks"):
    _module = import_module(f"asyncio.{_name}")
    globals().update({name: getattr(_module, name) for name in _module.__all__})
DefaultEventLoopPolicy = import_module("asyncio.events")._BaseDefaultEventLoopPolicy


def run(*_: object) -> None:
    """Pyodide keeps this name's value before it replaces it."""
    raise NotImplementedError
