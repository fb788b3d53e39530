"""Batch runs: results, isolation, resuming, and a cluster."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path
from random import Random

import duckdb
import onnx
import pandas as pd
import pytest
from support import (
    COMMAND,
    EXAMPLE,
    GE_EXAMPLE,
    chain,
    cli,
    cli_process,
    interruptible,
    model,
    processes_with,
    wait_until,
)
from warm_workers import warm_workers  # noqa: F401

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.batch.progress import Progress

HOT = (
    '.decl hot(node: Node)\nhot(N) :- node_op(N, "%s").\n.decl fed(value: Value)\nfed(V) :- model_input(V).\n'
)
TROUBLE = """import os, time, pathlib, pyanalyzer
@pyanalyzer.infers("vendor.Hang")
def hang(node): pathlib.Path(__file__).with_name("hanging").touch(); time.sleep(600)
@pyanalyzer.infers("vendor.Die")
def die(node): os.kill(os.getpid(), 9)
@pyanalyzer.infers("vendor.Grow")
def grow(node): bytearray(8 << 30)
"""


@pytest.fixture
def zoo(in_tmp):
    (in_tmp / "zoo" / "ge").mkdir(parents=True)
    (in_tmp / "zoo" / "a.onnxtxt").write_text(EXAMPLE.read_text())
    (in_tmp / "zoo" / "ge" / "b.txt").write_text(GE_EXAMPLE.read_text())
    (in_tmp / "zoo" / "notes.txt").write_text("no model")
    onnx.save(chain(3, dead_ends=True), "zoo/c.onnx")
    return in_tmp / "zoo"


def batch(*paths, **options):
    progress = Progress()
    return pyanalyzer.run_batch(paths or "zoo", "run", progress=progress, jobs=1, **options), progress


def contents(folder):
    """Every row of a run, less what depends on the machine."""
    tables = {each.name: pd.read_parquet(each) for each in Path(folder, "relations").iterdir()}
    tables["summary"] = pd.read_parquet(Path(folder, "summary.parquet")).drop(
        columns=["seconds", "peak_memory_bytes"]
    )
    return {
        name: sorted(table.astype(str).itertuples(index=False, name=None), key=str)
        for name, table in tables.items()
    }


def stamps(relation):
    return {each.name: each.stat().st_ino for each in Path("run/relations", relation).glob("*-*")}


@pytest.mark.slow
def test_a_zoo_becomes_tables_that_other_tools_read(zoo):
    pyanalyzer.load(zoo / "c.onnx").save_facts(zoo / "d")
    Path("run.toml").write_bytes(
        b'\xef\xbb\xbfdims = {seq = 3}\r\n[models."./zoo/a.*"]\r\ndims = {batch = 64}\r\n[models.x]\r\n'
    )
    result = cli("batch", "zoo/*", "-o", "run", "--config", "run.toml")
    assert (result.returncode, result.stdout) == (0, "4 models: 4 analysed, 0 up to date, 0 failed.\n")
    assert 'no model is covered by [models."x"]' in result.stderr
    run = pyanalyzer.open_run("run")
    summary = run.summary.set_index("model")
    assert list(summary["dead_nodes"].items()) == [
        ("zoo/a.onnxtxt", 4),
        ("zoo/c.onnx", 3),
        ("zoo/d", 3),
        ("zoo/ge/b.txt", 0),
    ]
    assert (
        summary["arena_bytes"]["zoo/a.onnxtxt"]
        == pyanalyzer.load(EXAMPLE, dims={"batch": 64}).plan().arena_bytes
    )
    assert (summary["shape_coverage"] == 1).all() and (summary["seconds"] > 0).all()
    assert sys.platform != "linux" or (summary["peak_memory_bytes"] > 10**7).all()
    by_duckdb = duckdb.sql("FROM 'run/relations/dead_node/*.parquet'").fetchall()
    assert (
        sorted(by_duckdb)
        == contents("run")["dead_node"]
        == sorted(run["dead_node"].itertuples(index=False, name=None))
    )
    assert ("zoo/a.onnxtxt", "aux_head") in by_duckdb and run.manifest["inputs"].keys() == set(summary.index)


def test_a_goal_is_asked_of_each_model_by_itself(zoo):
    run, _ = batch(relations=["node_op", "dead_node"])
    goal = 'N = count : { node_op(X, _), !dead_node(X) }, !dead_node("d0")'
    assert run.query(goal).values.tolist() == [["zoo/a.onnxtxt", 10], ["zoo/ge/b.txt", 8]]
    assert json.loads(cli("query", "run", 'node_op(N, "Abs"), !dead_node(N)', "--json").stdout) == [
        {"model": "zoo/ge/b.txt", "N": "late"}
    ]
    assert "wrote 7 rows" in cli("query", "run", "dead_node", "-o", "out.parquet").stderr
    assert pd.read_parquet("out.parquet").equals(run["dead_node"])


@pytest.mark.slow
def test_patterns_and_written_models(zoo):
    onnx.save(model("g (float[2] x) => (float[2] y) { a = Identity(x) y = Neg(a) }"), "zoo/e.onnx")
    run, _ = batch(patterns="identity", write=["pruned", "rewritten"], relations="found_identity")
    row = run.summary.set_index("model").loc["zoo/e.onnx"]
    assert (row["matches"], row["pruned_nodes"], row["rewritten_nodes"]) == (1, 2, 1)
    assert [node.op_type for node in onnx.load(Path("run", row["rewritten"])).graph.node] == ["Neg"]
    assert ["zoo/e.onnx", "identity", "a", ""] in run["pattern_match"].values.tolist()
    assert len(run["found_identity"]) == 2 and list(run.summary["status"]) == ["ok"] * 4


def test_only_what_changed_is_redone_and_nothing_lingers(zoo):
    rules = Path("my.dl")
    rules.write_text(HOT % "Neg")
    assert batch(rules=rules, analyses="liveness")[1].worked_on == 3
    before = {name: stamps(name) for name in ("dead_node", "fed")}
    rules.write_text("// A comment changes nothing.\n" + HOT % "Neg")
    (zoo / "c.onnx").touch()
    assert batch(rules=rules, analyses="liveness")[1].worked_on == 0
    rules.write_text(HOT % "Exp")
    run, _ = batch(rules=rules, analyses="liveness")
    assert list(run["hot"]["node"]) == ["side"] and before == {name: stamps(name) for name in before}
    onnx.save(chain(2), "zoo/c.onnx")
    (zoo / "a.onnxtxt").unlink()
    run, progress = batch(rules=rules, analyses="liveness")
    assert progress.worked_on == 1 and pd.read_parquet("run/relations/dead_node").empty
    assert batch(analyses="liveness")[1].worked_on == 0 and contents("run").keys() == {"dead_node", "summary"}


@pytest.mark.parametrize(
    ("part", "rule"),
    [
        pytest.param("value_bytes", ".override op_pick\n", marks=pytest.mark.slow),
        pytest.param("planned_tensor", ".override op_in_place\n", marks=pytest.mark.slow),
        ("pattern_match", 'match_blocked(M, "is vetoed") :- candidate(M, _, _).'),
    ],
)
def test_a_rule_that_python_asks_about_counts_too(zoo, part, rule):
    Path("my.dl").write_text("")
    options = {"rules": "my.dl", "relations": part, "patterns": "double_negation"}
    batch("zoo/c.onnx", **options)
    before = contents("run")[part]
    Path("my.dl").write_text(rule)
    batch("zoo/c.onnx", **options)
    assert before != contents("run")[part]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
@pytest.mark.slow
def test_one_bad_model_costs_one_row(zoo):
    Path("trouble.py").write_text(TROUBLE)
    for op in ("Hang", "Die", "Grow"):
        onnx.save(model(f"g (float[2] x) => (float[2] y) {{ y = vendor.{op}(x) }}"), f"zoo/{op}.onnx")
    (zoo / "cut.onnx").write_bytes((zoo / "c.onnx").read_bytes()[:30])
    Path("run.toml").write_text('functions = ["trouble.py"]\n[models."Hang.onnx"]\nmax_seconds = 0.5')
    result = cli("batch", "zoo", "-o", "run", "--config", "run.toml", "--analysis", "shapes")
    summary = pyanalyzer.open_run("run").summary.set_index("model")
    assert result.returncode == 1 and "3 analysed, 0 up to date, 4 failed" in result.stdout
    for name, status, cause in (
        ("Hang", "limit", "time limit of 0.5 s"),
        ("Die", "crashed", "signal 9"),
        ("Grow", "limit", "memory limit"),
        ("cut", "failed", "cut short"),
    ):
        assert (
            summary["status"][f"zoo/{name}.onnx"] == status and cause in summary["error"][f"zoo/{name}.onnx"]
        )


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("ending", ["limit", signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_no_souffle_outlives_its_worker(zoo, souffle, ending, monkeypatch):
    Path("endless.dl").write_text(".decl n(x: number) n(0). n(X + 1) :- n(X).")
    monkeypatch.setenv("MARKER", marker := f"batch-{zoo}")
    command = [*COMMAND, "batch", "zoo/c.onnx", "-o", "run", "--rules", "endless.dl", "--engine", souffle]
    with subprocess.Popen(
        [*command, "--max-seconds", "3" if ending == "limit" else "600"],
        stderr=subprocess.DEVNULL,
        preexec_fn=interruptible,
    ) as process:
        wait_until(lambda: any(b"program.dl" in line for line in processes_with(marker)))
        if ending != "limit":
            assert "another run is writing" in cli("batch", "zoo", "-o", "run").stderr
            process.send_signal(ending)
    wait_until(lambda: not processes_with(marker))


def many_models(count):
    Path("many").mkdir()
    for number in range(count):
        onnx.save(chain(20 + number, dead_ends=True), f"many/m{number}.onnx")
    return ["batch", "many", "--analysis", "liveness", "--relation", "node_op", "--write", "pruned", "-o"]


@pytest.mark.slow
def test_a_run_that_is_killed_at_random_ends_like_any_other(in_tmp):
    arguments, random = many_models(60), Random(0)
    assert cli(*arguments, "whole").returncode == 0
    for turn, ending in enumerate([signal.SIGKILL, signal.SIGINT, signal.SIGKILL]):
        goal = 12 * turn + random.randint(1, 10)
        with subprocess.Popen(
            [*COMMAND, *arguments, "run"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            preexec_fn=interruptible,
        ) as process:
            wait_until(lambda goal=goal: len(stamps("node_op")) >= goal, pause=0.001)
            time.sleep(random.random() / 100)
            process.send_signal(ending)
            assert b"Traceback" not in process.stderr.read()
    assert "0 failed" in cli(*arguments, "run").stdout and contents("run") == contents("whole")
    files = [{path.relative_to(name) for path in Path(name).rglob("*")} for name in ("run", "whole")]
    assert files[0] == files[1]


@pytest.mark.slow
def test_a_run_that_could_not_write_is_finished_by_the_next(in_tmp):
    arguments = many_models(12)
    full = cli_process(
        *arguments, "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
    )
    assert full.returncode == 3 and "Traceback" not in full.stderr
    with pytest.raises(InputError, match="not finished"):
        pyanalyzer.open_run("run")
    assert [cli(*arguments, name).returncode for name in ("run", "whole")] == [0, 0]
    assert contents("run") == contents("whole")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"relations": "dead_nod"}, "did you mean 'dead_node'"),
        ({"patterns": "sillu"}, "did you mean 'silu'"),
        ({"analyses": "speed"}, "unknown analysis"),
        ({"write": "rewritten"}, "needs a pattern"),
        ({"dim": {"batch": 1}}, "did you mean 'dims'"),
        ({"dims": {"batch": -1}}, "whole number"),
        ({"functions": ["absent.py"]}, "cannot read"),
        ({"time_limit": -1}, "0 seconds or more"),
        ({"max_seconds": True}, "wrong type"),
        ({"config": "zoo/notes.txt"}, "is not TOML"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_written(zoo, options, cause):
    with pytest.raises(InputError, match=cause):
        batch(**options)
    assert not Path("run").exists()


def test_a_folder_that_is_no_run_is_left_alone(zoo):
    before = sorted(zoo.rglob("*"))
    result = cli("batch", "zoo/c.onnx", "-o", "zoo")
    assert (
        result.returncode == 2 and "is not a batch run" in result.stderr and before == sorted(zoo.rglob("*"))
    )


def test_written_models_are_neither_read_back_nor_removed_as_inputs(zoo):
    for _ in range(2):
        run = pyanalyzer.run_batch("zoo/**/*.onnx", "zoo/run", write="pruned", jobs=1)
    assert run.models == ["zoo/c.onnx"]
    with pytest.raises(InputError, match="would remove it"):
        pyanalyzer.run_batch("zoo/run/models/*", "zoo/run")
    assert Path("zoo/run", run.summary["pruned"][0]).exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs any bytes in a file's name")
def test_a_query_finds_the_rows_of_a_model_whose_name_is_not_utf8(zoo):
    path = (zoo / "c.onnx").rename(os.fsdecode(b"caf\xe9.onnx"))
    assert len(batch(path, analyses="liveness")[0]["dead_node"]) == 3


@pytest.mark.slow
def test_the_parent_does_without_pandas(zoo):
    code = "import sys, pyanalyzer; pyanalyzer.run_batch('zoo/c.onnx', 'run'); exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    assert duckdb.sql("FROM 'run/relations/value_bytes/schema.parquet'").types == [
        "VARCHAR",
        "VARCHAR",
        "BIGINT",
    ]


def test_a_pipe_among_the_models_costs_one_row(zoo):
    os.mkfifo(zoo / "pipe.onnx")
    assert list(batch(analyses="liveness")[1].failures) == ["zoo/pipe.onnx"]


@pytest.mark.slow
def test_a_cluster_gives_the_same_results_though_a_worker_dies(in_tmp):
    distributed = pytest.importorskip("distributed")
    arguments = many_models(40)
    assert cli(*arguments, "whole").returncode == 0
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        start = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            address,
            "--nthreads=1",
            "--no-nanny",
            "--no-dashboard",
            "--host=127.0.0.1",
        ]
        workers = [subprocess.Popen(start, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=60)
            with subprocess.Popen([*COMMAND, *arguments, "run", "--scheduler", address]) as process:
                wait_until(lambda: len(stamps("node_op")) >= 5, pause=0.001)
                workers[0].kill()
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert process.returncode == 0 and contents("run") == contents("whole")
