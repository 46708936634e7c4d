"""What every command would otherwise load for itself. `warm` forks from a process that has this."""

from contextlib import redirect_stdout, suppress
from importlib import import_module
from io import StringIO

import capsulelog
from capsulelog.cli import app
from capsulelog.site.pages import environment

# httpx imports the first two at its first request. Each fork loads pytest's script.
for module in ("anyio._backends._asyncio", "httpcore", "pytest"):
    import_module(module)
for module in capsulelog._MODULES:
    import_module(f"capsulelog.{module}")
for template in environment().list_templates(["html", "xml"]):
    environment().get_template(template)
with suppress(SystemExit), redirect_stdout(StringIO()):
    app(["--version"])  # Typer loads its parsers only now.
