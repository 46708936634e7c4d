"""Stands in for `_pyodide/docstring.py`, which documents JavaScript's proxies as Python starts."""


def dedent_docstring(docstring: str) -> str:
    return docstring


def get_cmeth_docstring(_: object) -> str:
    return ""
