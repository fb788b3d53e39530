"""The commands and programs that the docs show really run, and print what the docs say.

A `console` block holds commands after `$ ` and their output, where a line of `...` stands for any
lines. A `python` block is run. A block whose info string has `file=NAME` is saved under that name.
"""

import os
import re
import shlex
import subprocess
import sys
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support import ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND_AND_OUTPUT = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
SLOW_PAGES = {"ge.md", "tflite.md", "verifying.md"}
"""Pages that start pyanalyzer from a shell, for a pipe or a list of commands, or that start an interpreter."""


def needs_a_shell(command):
    """Say whether a command is more than one call of pyanalyzer with plain arguments."""
    unquoted = re.sub(r"'[^']*'", "", command)
    return not command.startswith("pyanalyzer ") or re.search(r"[|&;<>$*`]", unquoted)


def output_of(command, folder):
    """Run a command, in this process if it can be, and return its results and messages."""
    without_redirection = command.removesuffix(" > /dev/null")
    if not needs_a_shell(without_redirection):
        _program, *arguments = shlex.split(without_redirection)
        if without_redirection != command:
            return cli(*arguments, cwd=folder).stderr
        return cli(*arguments, cwd=folder, merge_streams=True).stdout
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        command,
        shell=True,
        text=True,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return done.stdout


def fits(shown, printed):
    pattern = "".join("(?:.*\n)*" if line == "...\n" else re.escape(line) for line in shown.splitlines(True))
    return re.fullmatch(pattern, printed)


def pages_with_examples():
    """Yield the pages to run. One with a Python program is slow, since that gets a process of its own."""
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        if "```console" in text:
            is_slow = page.name in SLOW_PAGES or "```python\n" in text
            yield pytest.param(page, id=page.name, marks=[pytest.mark.slow] if is_slow else [])


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_examples(page, tmp_path):
    if page.name == "torch.md":
        pytest.importorskip("executorch")
    if page.name == "tflite.md":
        pytest.importorskip("tflite_micro")
    (tmp_path / "facts").symlink_to(ROOT / "facts")
    for language, file, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if file:
            (tmp_path / file).parent.mkdir(exist_ok=True)
            (tmp_path / file).write_text(text, encoding="utf-8")
        elif language == "python":
            subprocess.run([sys.executable, "-c", text], cwd=tmp_path, check=True)
        elif language == "console":
            for command, shown in COMMAND_AND_OUTPUT.findall(text):
                printed = output_of(command, tmp_path)
                assert fits(shown, printed), f"$ {command}\n{printed}"


def test_the_relation_reference_is_current():
    assert (ROOT / "docs" / "relations.md").read_text(encoding="utf-8") == cli(
        "rules", "list", "--markdown"
    ).stdout, "run make docs"


def anchors_of(page):
    """Return the anchors that GitHub makes from the headings of a page."""
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    headings = [text.content for opening, text in pairwise(tokens) if opening.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def local_links_of(page):
    """Yield the target of each link or image of a page that stays inside the project."""
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        for child in token.children or []:
            target = child.attrGet("href") or child.attrGet("src")
            if target and "://" not in target:
                yield target


def test_every_link_leads_to_a_file_and_a_heading():
    anchors = cache(anchors_of)
    links = [(page, link) for page in [*PAGES, ROOT / "CHANGELOG.md"] for link in local_links_of(page)]
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.name}: {link}")
    assert links and broken == []


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text(encoding="utf-8"))) == {
        page.name for page in PAGES[1:]
    }
