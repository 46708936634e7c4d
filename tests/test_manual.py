"""The manual's commands run, and its references are complete."""

import inspect
import re
import typing

import pytest
import typer

import capsulelog
from capsulelog.cli import app
from support import ROOT, tool
from support.browser import pages
from support.logs import chain
from support.manual import BLOCK, GUIDE, follow

RUNNABLE = [page for page in (ROOT / "docs").glob("*.md") if BLOCK.search(page.read_text())]


def test_the_main_pages_have_commands_to_run():
    assert {page.stem for page in RUNNABLE} >= {"guide", "operator", "reader", "witness", "python"}


def test_the_guide_gives_the_answers_that_it_promises(tmp_path):
    printed = follow(GUIDE, tmp_path / "empty")
    assert "Confirmed" in printed
    assert "A human approved" in printed
    site = tmp_path / "empty" / "site"
    vkey = (tmp_path / "empty" / "vkey").read_text().strip()
    answer = capsulelog.query(site, log_key=vkey)
    assert answer, answer.reason
    assert sorted((row.state, row.human, len(row.capsules)) for row in answer.trails) == [
        ("confirmed", "approved", 3),
        ("refused", "refused", 2),
    ]
    assert not any(row.findings for row in answer.trails)


@pytest.mark.parametrize("page", sorted(set(RUNNABLE) - {GUIDE}), ids=lambda page: page.stem)
def test_the_commands_of_a_page_run(page, log, serve, tmp_path):
    tool("curl"), tool("openssl")
    log.add(*chain(3))
    url = serve(pages(log.site)).url
    follow(page, tmp_path / "empty", LOG=url, LOG_KEY=log.vkey, SITE=str(log.site))


def test_every_command_and_option_is_listed():
    manual = (ROOT / "docs" / "commands.md").read_text()
    [question] = re.findall("^QUESTION is `(.*)`", manual, re.MULTILINE)
    manual = manual.replace("QUESTION", question).replace("TRUST", "--log-key --policy")
    manual = manual.replace("SIGNING", "--key --push --against --first-deployment")
    commands = dict(typer.main.get_command(app).commands)
    commands["import plimsoll"] = commands.pop("import").commands["plimsoll"]
    commands |= {f"producers {n}": one for n, one in commands.pop("producers").commands.items()}
    for name, command in commands.items():
        [row] = re.findall(rf"^\| `{name} .*", manual, re.MULTILINE)
        for option in command.params:
            spellings = [s for s in (*option.opts, *option.secondary_opts) if s.startswith("-")]
            assert spellings in ([], ["--json"], ["--config"]) or any(
                s in row for s in spellings
            ), (
                name,
                spellings,
            )


def arguments_of(function):
    """The positional ones in order, and the keywords, with `**options` spelt out."""
    by_position, by_name = [], set()
    for parameter in inspect.signature(function).parameters.values():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            by_name |= {*typing.get_args(parameter.annotation)[0].__annotations__}
        elif parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
            by_name.add(parameter.name)
        else:
            by_position.append(parameter.name)
    return by_position, by_name


def test_every_public_function_is_listed_with_its_arguments():
    manual = (ROOT / "docs" / "python.md").read_text()
    for name in capsulelog.__all__:
        if inspect.isfunction(function := getattr(capsulelog, name)):
            [listed] = re.findall(rf"^\| `{name}\((.*?)\)`", manual, re.MULTILINE)
            by_position, _, by_name = (re.findall(r"\w+", part) for part in listed.partition("*"))
            assert (by_position, set(by_name)) == arguments_of(function), name
