"""The commands and programs that the docs show really run, and print what the docs say.

A `console` block holds commands after `$ ` and their output, where a line of `...` stands for any
lines. A `python` block is run. A block whose info string has `file=NAME` is saved under that name.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_block(language, text, folder):
    """Yields each command with the output that is shown and the output that it gives."""
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    if language == "python":
        subprocess.run([sys.executable, "-c", text], cwd=folder, check=True)
    for command, shown in re.findall(
        r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text if language == "console" else "", re.M
    ):
        options = {"cwd": folder, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        yield command, shown, subprocess.run(command, shell=True, text=True, **options).stdout


def run_page(page, folder):
    (folder / "facts").symlink_to(ROOT / "facts")
    for language, file, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if file:
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(text, encoding="utf-8")
        else:
            yield from run_block(language, text, folder)


def fits(shown, printed):
    pattern = "".join("(?:.*\n)*" if line == "...\n" else re.escape(line) for line in shown.splitlines(True))
    return re.fullmatch(pattern, printed)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```console" in page.read_text(encoding="utf-8")],
    ids=lambda page: page.name,
)
def test_examples(page, tmp_path):
    if page.name == "torch.md":
        pytest.importorskip("executorch")
    for command, shown, printed in run_page(page, tmp_path):
        assert fits(shown, printed), f"$ {command}\n{printed}"


def test_the_relation_reference_is_current():
    assert (ROOT / "docs" / "relations.md").read_text(encoding="utf-8") == cli(
        "rules", "list", "--markdown"
    ).stdout, "run make docs"


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text(encoding="utf-8"))) == {
        page.name for page in PAGES[1:]
    }
