"""Lints the JavaScript with Biome, and checks its JSDoc types. `--write` also formats it."""

import runpy
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent


def lint(biome_options: list[str]) -> bool:
    """Whether both tools, at their pinned versions, find nothing."""
    install = runpy.run_path(str(HERE / "build_runtime.py"))["install"]
    install(HERE)  # The types of Pyodide and esbuild come with them.
    node, tools = install(HERE / "lint"), HERE / "lint" / "node_modules"
    commands: list[list[Path | str]] = [
        [tools / "@biomejs/biome/bin/biome", "check", "--error-on-warnings", *biome_options],
        [tools / "typescript/bin/tsc"],
    ]
    statuses = [subprocess.run([*node, *one], cwd=HERE, check=False).returncode for one in commands]
    return not any(statuses)


if __name__ == "__main__":
    sys.exit(0 if lint(sys.argv[1:]) else 1)
