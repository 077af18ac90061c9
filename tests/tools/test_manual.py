"""The manual's links lead somewhere, and its commands are ones that `perdure` takes."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest

from runtime.tools.main import perdure as group
from tests.support.commands import perdure

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    named = re.findall(r"`((?:tests|runtime|eventstore|tools)/[\w/.]*)`", text)
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_no_page_holds_an_unfinished_merge():
    assert [p.name for p in PAGES if re.search(r"^[<>]{7} ", p.read_text(), re.MULTILINE)] == []


def test_the_recipes_are_commands_that_parse():
    page = (ROOT / "docs/operations.md").read_text()
    blocks = "".join(re.findall(r"```\w+\n(.*?)```", page, re.DOTALL))
    unit, manifest = (
        ROOT / "deploy" / n for n in ("perdure-dispatcher.service", "kubernetes.yaml")
    )
    blocks += unit.read_text() + re.sub(r"\]\s+args: \[", ", ", manifest.read_text())
    lines = re.findall(r"perdure,? ([a-z][^\n&\]]*)", blocks)
    assert len(lines) >= 6
    for line in lines:
        line = line.replace(", ", " ").replace("$(POD_IP)", "10.0.0.7")
        command, arguments = group, shlex.split(line, comments=True)
        while isinstance(command, click.Group):
            command = command.get_command(None, arguments.pop(0))
        command.make_context("perdure", arguments)


def test_the_recipe_for_tls_works(servers, sqlite_journal, tmp_path):
    (script,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/access.md").read_text(), re.DOTALL)
    shell = ["bash", "-ec", f"{script}env | grep ^PERDURE_"]
    made = subprocess.check_output(shell, cwd=tmp_path, text=True, env={"PATH": os.environ["PATH"]})
    env = dict(line.split("=", 1) for line in made.splitlines())
    server = servers("worker", sqlite_journal, env=env).start()
    del env["PERDURE_TLS_CERT"], env["PERDURE_TLS_KEY"]
    assert "0 sessions" in perdure("status", server.address, env=env).stdout
