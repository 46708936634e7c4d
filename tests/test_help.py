"""What `--help` shows."""

import re

import typer

from capsulelog.cli import app
from support import cli


def test_every_command_is_listed_once_under_who_uses_it():
    _, *groups = re.split(r"^For ", cli("--help").stdout, flags=re.MULTILINE)
    listed = {
        group.split()[0]: re.findall(r"^  ([a-z-]+) ", group, re.MULTILINE) for group in groups
    }
    names = [name for group in listed.values() for name in group]
    assert sorted(names) == sorted(typer.main.get_command(app).commands)
    assert "publish" in listed["operators,"]
    assert "verify" in listed["readers"]
