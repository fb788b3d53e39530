"""What all commands, and all methods of a graph, have in common."""

import os
import pty
import re
import signal
import subprocess
import sys
from inspect import signature
from types import SimpleNamespace

import numpy as np
import pytest
from support import COMMAND, EXAMPLE, GE_EXAMPLE, chain, cli, interruptible
from test_names_stay_text import rest_of

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.cli import progress


def test_an_argument_of_the_wrong_type_is_an_input_error(in_tmp):
    graph = pyanalyzer.load(chain(3))
    calls = {
        pyanalyzer.load: {"source": chain(3)},
        graph.query: {"goal": "node"},
        graph.why: {"atom": 'live_node("n0")'},
        graph.report: {},
        graph.prune: {},
        graph.can_reuse: {"value": "v2", "other": "v1"},
        graph.check: {},
        graph.plan: {},
        graph.reordered: {},
        graph.match: {"pattern": "identity"},
        graph.rewrite: {"pattern": "identity"},
        graph.with_op: {"node": "n0", "op": "Abs"},
        graph.save: {},
        graph.save_facts: {},
        graph.report().save: {},
        graph.plan().save: {},
        graph.match("identity").why_not: {},
        graph.match("identity").query: {},
        pyanalyzer.open_run: {},
    }
    for function, others in calls.items():
        for name in signature(function).parameters:
            for wrong in (object(), [3], {3: 3}):
                with pytest.raises(InputError):
                    function(**others | {name: wrong})
    with pytest.raises(InputError, match=r"query\(\) takes a string as goal, not None"):
        graph.query(None)
    with pytest.raises(InputError, match="takes one or more paths"):
        pyanalyzer.run_batch(3, "run")
    with pytest.raises(InputError, match="takes a path as old"):
        pyanalyzer.audit_rules(None, "default")
    with pytest.raises(InputError, match=r"saved as \.onnx"):
        graph.save("m.pt2")
    with pytest.raises(InputError, match=r"prune\(\) or rewrite\(\)"):
        graph.verify()


def test_numpy_numbers_and_iterators_are_arguments_too():
    assert (
        pyanalyzer.load(EXAMPLE, dims={"batch": np.int64(1)}).plan(alignment=np.int64(8), time_limit=0).fits
    )
    assert pyanalyzer.load(chain(3), shapes={"v0": np.array([2])}).prune(iter(["v2"])).changes.nodes == ["n2"]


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
def test_a_bad_output_is_refused_before_the_work(arguments, cause, tmp_path):
    (tmp_path / "broken.py").touch()
    no_work = "from pyanalyzer.engines.solver import Solver; Solver.solve = None"
    done = subprocess.run(after(no_work, *arguments), cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


def after(setup, *arguments):
    """The command, in a process that first runs `setup`."""
    script = f"{setup}\nfrom pyanalyzer.cli.main import main; main()"
    return [sys.executable, "-c", script, *map(str, arguments)]


def test_an_export_says_what_it_wrote(tmp_path):
    assert cli("rules", "export", "dead_node", "-o", "p.dl", cwd=tmp_path).stderr == "wrote p.dl\n"


def test_help_cuts_no_sentence_short():
    assert not re.search(r"\w,?\.\.\.$", cli("--help").stdout + cli("rules", "--help").stdout, re.MULTILINE)


@pytest.mark.parametrize("arguments", [["--help"], ["rules", "list"], ["analyze", EXAMPLE]])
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


def screen_of(output):
    """What stays to be seen, once each carriage return has had its effect."""
    lines = []
    for line in output.split("\n"):
        seen = ""
        for piece in line.split("\r"):
            seen = piece + seen[len(piece) :]
        lines.append(seen.rstrip())
    return "\n".join(lines)


def test_long_work_shows_progress_on_a_terminal_and_leaves_no_trace(tmp_path):
    # The command waits twice for the test, which goes on when it sees the spinner.
    (tmp_path / "slow.py").write_text(
        """import sys, pyanalyzer
sys.stdin.readline(); print("a message", file=sys.stderr); sys.stdin.readline()
@pyanalyzer.infers("Unused")
def unused(node): ..."""
    )
    ours, theirs = pty.openpty()
    command = after(
        "from pyanalyzer.cli import progress; progress.QUIET_SECONDS = 0",
        *("analyze", EXAMPLE, "--functions", tmp_path / "slow.py"),
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=theirs, stderr=theirs, bufsize=0) as process:
        os.close(theirs)
        output = b""
        for sign in (rb"\d s", rb"(?s)a message.*\d s"):
            while not re.search(sign, output):
                output += os.read(ours, 4096)
            process.stdin.write(b"\n")
        output += rest_of(ours)
    assert screen_of(output.decode()) == "a message\n" + cli("analyze", EXAMPLE).stdout


def test_many_models_show_a_bar(monkeypatch):
    monkeypatch.setattr(progress, "_spinner", SimpleNamespace())
    progress.show_count(250, 1000)
    assert progress._spinner.note == "[######..................] 250 of 1,000"
