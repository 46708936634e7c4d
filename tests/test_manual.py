"""The manual's commands run, and its references are complete."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import capsulelog
from capsulelog.cli import app
from support import ROOT, tool
from support.browser import pages
from support.logs import chain

BLOCK = re.compile(r"<!-- run -->\n```(sh|python)\n(.*?)```", re.DOTALL)
GUIDES = [page for page in sorted((ROOT / "docs").glob("*.md")) if BLOCK.search(page.read_text())]


def test_the_main_guides_have_commands_to_run():
    assert {guide.stem for guide in GUIDES} >= {"operator", "reader", "witness", "python"}


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_guide(guide, log, serve, tmp_path):
    tool("curl"), tool("openssl")
    log.add(*chain(3))
    (folder := tmp_path / "empty").mkdir()
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "LOG": serve(pages(log.site)).url,
        "LOG_KEY": log.vkey,
        "SITE": str(log.site),
    }
    languages, blocks = zip(*BLOCK.findall(guide.read_text()), strict=True)
    command = ["bash", "-euo", "pipefail"] if set(languages) == {"sh"} else [sys.executable]
    done = subprocess.run(
        [*command, "-c", "".join(blocks)],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_command_and_option_is_listed():
    manual = (ROOT / "docs" / "commands.md").read_text().replace("TRUST", "--log-key --policy")
    commands = dict(typer.main.get_command(app).commands)
    commands["import plimsoll"] = commands.pop("import").commands["plimsoll"]
    commands |= {f"producers {n}": one for n, one in commands.pop("producers").commands.items()}
    for name, command in commands.items():
        [row] = re.findall(rf"^\| `{name} .*", manual, re.MULTILINE)
        for option in command.params:
            spellings = [s for s in (*option.opts, *option.secondary_opts) if s.startswith("-")]
            assert spellings in ([], ["--json"]) or any(s in row for s in spellings), (
                name,
                spellings,
            )


def test_every_public_function_is_listed_with_its_arguments():
    manual = (ROOT / "docs" / "python.md").read_text()
    for name in capsulelog.__all__:
        if inspect.isfunction(function := getattr(capsulelog, name)):
            [listed] = re.findall(rf"^\| `{name}\((.*?)\)`", manual, re.MULTILINE)
            assert listed.replace("*, ", "").split(", ") == list(
                inspect.signature(function).parameters
            )
