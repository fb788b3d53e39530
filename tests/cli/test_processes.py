"""Engines run in a worker that has limits, can be interrupted, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import time

import pytest
from support import (
    COMMAND,
    EXAMPLE,
    Given,
    chain,
    cli_process,
    interruptible,
    processes_with,
    program_of,
    solve,
    wait_until,
)

import pyanalyzer
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.solver import Solver

ENDLESS = ".decl n(x: number) n(0). n(X + 1) :- n(X).\n.output n\n"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and a limit on address space")


def test_an_endless_recursion_stops_and_the_engine_still_works(engine):
    with pytest.raises(pyanalyzer.LimitError, match=r"time limit of 0.3 s.*rule at file1.dl:1 ends"):
        Solver(engine, Limits(seconds=0.3)).solve(program_of(ENDLESS), Given(), ["n"])
    assert solve(engine, ".decl a(x: number) a(1). .decl out(x: number) out(X) :- a(X).") == {(1,)}


@linux_only
@pytest.mark.slow
def test_a_closure_stops_at_the_memory_limit_and_says_what_to_bind(engine):
    graph = pyanalyzer.load(chain(3000), engine=engine, max_memory=256)
    with pytest.raises(pyanalyzer.LimitError, match=r"limit of 256 MB.*bind its source or target"):
        graph.query("reaches")
    for goal in ('reaches("n0", N)', 'reaches(N, "n2999")', 'node(N), !reaches(N, "n0"), N != "n0"'):
        assert len(graph.query(goal)) == 2999
    assert len(graph.query('depends_on(V, "v0")')) == len(graph.query('depends_on("v3000", V)')) == 3000


@pytest.mark.parametrize(
    ("goal", "rows"),
    [
        ('model_input(I), depends_on("v6000", V), depends_on(V, I)', 5999),
        ('depends_on("v6000", V), depends_on(V, I), model_input(I)', 5999),
        ("model_output(O), depends_on(O, V), model_input(I), depends_on(V, I)", 5999),
        ('node_name(A, "n0"), node_name(Z, "n5999"), reaches(A, N), reaches(N, Z)', 5998),
        ('node_op(N, "Neg"), node_output(N, _, V), model_output(O), depends_on(O, V)', 5999),
        ('node_op(N, "Neg"), node_output(N, _, V), model_input(I), !depends_on(V, I)', 0),
        ("live_value(V), wanted_output(O), depends_on(O, V)", 6000),
    ],
)
def test_a_closure_is_walked_from_the_end_with_fewer_values(engine, goal, rows):
    assert len(pyanalyzer.load(chain(6000), engine=engine, max_memory=256).query(goal)) == rows


def test_a_limit_names_the_way_a_users_closure_is_written(tmp_path):
    (tmp_path / "my.dl").write_text(
        """.decl tc(a: Node, b: Node) .decl dist(a: Node, b: Node, d: number)
        tc(A, B), dist(A, B, 1) :- feeds(A, B).
        tc(A, C) :- tc(A, B), tc(B, C).
        dist(A, C, D + 1) :- dist(A, B, D), feeds(B, C)."""
    )
    graph = pyanalyzer.load(chain(6000), rules=tmp_path, max_seconds=0.2)
    with pytest.raises(pyanalyzer.LimitError, match=r"write the rule at \S*my.dl:3 with one tc"):
        graph.why('tc("n0", "n5999")')
    with pytest.raises(pyanalyzer.LimitError, match=r"dist is large: bind its a, .*my.dl:4"):
        graph.query('dist(A, "n5999", D)')


@linux_only
@pytest.mark.parametrize(
    "number",
    [
        signal.SIGKILL,
        *(pytest.param(each, marks=pytest.mark.slow) for each in (signal.SIGINT, signal.SIGTERM)),
    ],
)
def test_a_signal_leaves_no_process_and_no_file(engine, number, tmp_path):
    (tmp_path / "p.dl").write_text(ENDLESS)
    (scratch := tmp_path / "scratch").mkdir()
    process = subprocess.Popen(
        [*COMMAND, "rules", "run", "p.dl", "--engine", engine],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=interruptible,
    )
    running = b"program.dl" if engine == "souffle" else b"worker_loop"
    wait_until(lambda: any(running in line for line in processes_with(str(scratch))))
    time.sleep(0.2)
    process.send_signal(number)
    assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode != 0
    wait_until(lambda: not processes_with(str(scratch)))
    assert not list(scratch.iterdir())


@pytest.mark.slow
def test_it_works_with_no_main_guard_in_threads_and_in_a_pool(tmp_path):
    (tmp_path / "script.py").write_text(
        f"""
import multiprocessing.pool, pyanalyzer
def count(_):
    return len(pyanalyzer.load({str(EXAMPLE)!r}, engine="clingo").query("dead_node"))
print(count(0), multiprocessing.pool.ThreadPool(3).map(count, range(3)))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(count, range(3)), count(0))
"""
    )
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=60
    )
    assert done.stdout == "4 [4, 4, 4]\n[4, 4, 4] 4\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "cause"), [(None, "cannot find Soufflé"), ("echo Word size: 32 bits", "64-bit")]
)
def test_a_missing_or_narrow_souffle_is_not_used(script, cause, tmp_path):
    fake = tmp_path / "souffle"
    if script:
        fake.write_text(f"#!/bin/sh\n{script}\n")
        fake.chmod(0o755)
    environment = {**os.environ, "PYANALYZER_SOUFFLE": str(fake)}
    asked = cli_process("query", EXAMPLE, "dead_node", "--engine", "souffle", env=environment)
    assert (
        asked.returncode == 2 and cause in asked.stderr and "souffle-lang.github.io/install" in asked.stderr
    )
    (tmp_path / "m.onnx").write_bytes(chain(4000).SerializeToString())
    assert cli_process("query", tmp_path / "m.onnx", "dead_node", env=environment).stdout == "node\n"


def test_help_imports_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"onnx", "numpy", "pandas", "lark", "clingo", "rich"}
