"""What all commands have in common."""

import os
import re
import signal
import subprocess
import sys

import pytest
from support import COMMAND, EXAMPLE, GE_EXAMPLE, cli, interruptible

from pyanalyzer.engines.solver import Solver


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["prune", EXAMPLE, "-o", "no/m.onnx"], "the folder no does not exist"),
        (["prune", GE_EXAMPLE, "-o", "m.onnx"], "saved as .txt or .air"),
        (["rewrite", EXAMPLE, "all", "-o", "m.pt2"], "saved as .onnx"),
        (["infer", EXAMPLE, "-o", "."], "it is a folder"),
        (["plan", EXAMPLE, "--write-model", "no/m.onnx"], "does not exist"),
        (["analyze", EXAMPLE, "--html", "no/p.html"], "does not exist"),
        (["query", EXAMPLE, "node", "-o", "no/r.csv"], "does not exist"),
        (["facts", EXAMPLE, "-o", "broken.py/facts"], "broken.py is a file"),
        (["why", EXAMPLE, "node(1)", "--format", "dot", "--json"], "contradict"),
        (["query", EXAMPLE, "node", "--format", "csv", "--json"], "contradict"),
        (["audit", "no", "such", "--html", "no/p.html"], "does not exist"),
        (["rules", "search", 1, "-o", "broken.py"], "broken.py is a file"),
    ],
)
def test_a_bad_output_is_refused_before_the_work(arguments, cause, tmp_path, monkeypatch):
    (tmp_path / "broken.py").touch()
    monkeypatch.delattr(Solver, "solve")
    done = cli(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


def after(setup, *arguments):
    """Return the command line of a process that runs the code `setup`, and then the command."""
    script = f"{setup}\nfrom pyanalyzer.cli.main import main; main()"
    return [sys.executable, "-c", script, *map(str, arguments)]


def test_an_export_says_what_it_wrote(tmp_path):
    assert cli("rules", "export", "dead_node", "-o", "p.dl", cwd=tmp_path).stderr == "wrote p.dl\n"


def test_help_cuts_no_sentence_short():
    assert not re.search(r"\w,?\.\.\.$", cli("--help").stdout + cli("rules", "--help").stdout, re.MULTILINE)


@pytest.mark.parametrize(
    "arguments", [["--help"], ["rules", "list"], pytest.param(["analyze", EXAMPLE], marks=pytest.mark.slow)]
)
def test_a_closed_pipe_is_neither_a_traceback_nor_a_no(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, *arguments], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


@pytest.mark.parametrize("module", ["typer", "numpy"])
def test_ctrl_c_during_an_import_is_no_traceback(module):
    setup = f"""import signal, sys
sys.addaudithook(lambda event, about: event == "import" and about[0] == {module!r} and signal.raise_signal(2))"""
    done = subprocess.run(after(setup, "analyze", EXAMPLE), capture_output=True, preexec_fn=interruptible)
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, b"")
