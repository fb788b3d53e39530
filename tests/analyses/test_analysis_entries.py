"""An analysis is one package and one entry, and the entry says truly what the analysis reads."""

import json
import os
import re
import runpy
import shutil
from pathlib import Path
from tempfile import mkdtemp

import onnx
import pytest
from ge_graphs import op
from planted_faults import edited
from support import EXAMPLE, GE_EXAMPLE, ROOT, chain, cli, cli_process, model
from warm_workers import warm_workers  # noqa: F401

import pyanalyzer
from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.batch import runner, worker
from pyanalyzer.batch.config import Config
from pyanalyzer.batch.digests import rules_for
from pyanalyzer.batch.executors import start_workers
from pyanalyzer.batch.progress import Progress
from pyanalyzer.batch.request import BatchRequest
from pyanalyzer.core.analysis import AnalysisInput
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.engines.solver import Solver
from pyanalyzer.graph import state_of

TOY = Path(__file__).with_name("toy")
FUSIBLE = """g (float[4] x) => (float[4] y) <float one = {1}> {
    a = Identity(x)  b = Mul(a, one)  c = Relu(b)  y = Relu(c)  unused = Neg(x) }"""


@pytest.fixture
def in_this_process(monkeypatch):
    """Make batch runs do their work here, where a test can watch it."""

    def run_task(task):
        folder = Path(mkdtemp(dir=task.staging))
        return {**worker.work(task, folder), "seconds": 0.0, "folder": folder}

    monkeypatch.setattr(runner, "run_task", run_task)


def test_a_registered_analysis_reaches_the_summary_the_page_and_a_run(in_tmp, monkeypatch, in_this_process):
    monkeypatch.setattr(ANALYSES, "entries", [*ANALYSES, runpy.run_path(str(TOY / "entry.py"))["TOY"]])
    onnx.save(chain(2), "m.onnx")
    result = cli("analyze", "m.onnx", "--rules", TOY, "--html", "m.html")
    assert re.search("Negations +n0, n1", result.stdout)
    assert '<section id="toy">n0 &amp; n1</section>' in Path("m.html").read_text()
    run = pyanalyzer.run_batch("m.onnx", "run", analyses="toy", write="positive", rules=TOY, jobs=1)
    assert run["toy_name"].values.tolist() == [["m.onnx", "n0", 2], ["m.onnx", "n1", 2]]
    assert run.summary[["negations", "positive_nodes"]].values.tolist() == [[2, 2]]
    assert {node.op_type for node in onnx.load(Path("run", run.summary["positive"][0])).graph.node} == {"Abs"}


@pytest.mark.parametrize("metric", ANALYSES.metrics, ids=lambda metric: metric.name)
def test_each_metric_can_be_measured(metric):
    graph = pyanalyzer.load(model(FUSIBLE))
    value = metric.measure(AnalysisInput(graph, state_of(graph).session, patterns=["double_relu"]))
    assert value and not metric.obstacle(value)
    assert json.loads(json.dumps(value)) == value


@pytest.mark.slow
def test_a_package_and_a_line_in_the_registry_are_all_that_an_analysis_needs(in_tmp):
    home = edited(in_tmp / "checkout")
    shutil.copytree(ROOT / "pyanalyzer", home / "pyanalyzer")
    shutil.copytree(TOY, home / "pyanalyzer/analyses/toy")
    shutil.copy(TOY / "toy.dl", home / "logic")
    with (home / "pyanalyzer/analyses/registry.py").open("a") as registry:
        registry.write("from pyanalyzer.analyses.toy.entry import TOY; ANALYSES.entries.append(TOY)\n")
    onnx.save(chain(2), "m.onnx")
    Path("fewer.dl").write_text('.override toy_negation\ntoy_negation(N) :- node_name(N, "n0").')

    def command(*arguments):
        return cli_process(*arguments, env={**os.environ, "PYTHONPATH": str(home)}).stdout

    assert json.loads(command("analyze", "m.onnx", "--json"))["toy"] == {"names": ["n0", "n1"]}
    assert "1 analysed" in command("batch", "m.onnx", "-o", "run", "--write", "positive")
    assert "1 analysed" in command(
        "batch", "m.onnx", "-o", "run", "--write", "positive", "--rules", "fewer.dl"
    )
    assert "Neg" in {node.op_type for node in onnx.load(next(Path("run/models").rglob("m.onnx"))).graph.node}
    report = command("audit", "default", "fewer.dl", "m.onnx", "--cache", "cache")
    assert "RISKY the positive model differs: Abs 2 -> 1, Neg 0 -> 1" in report


def test_every_provider_is_the_model_the_request_or_a_registered_computation():
    files = [*ROOT.glob("facts/**/*.dl"), *ROOT.glob("logic/**/*.dl")]
    named = {name for path in files for name in re.findall(r'provider\s*=\s*"?(\w+)', path.read_text())}
    assert named == {"model", "request", *(each.name for each in ANALYSES.computations)}


def ge_pattern():
    """Replace an Abs by two nodes, so that the model's memory is planned anew."""
    old = op("x", "Data") + op("a", "Abs", "x:0") + op("out", "NetOutput", "a:0", outputs=())
    new = (
        op("x", "Data")
        + op("n", "Neg", "x:0")
        + op("r", "Relu", "n:0")
        + op("out", "NetOutput", "r:0", outputs=())
    )
    Path("pattern.txt").write_text(f'graph {{ name: "pattern" {old} }} graph {{ name: "replacement" {new} }}')
    return str(Path("pattern.txt").absolute())


@pytest.mark.parametrize("has_patterns", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("operators", ["onnx", "ge"])
def test_each_part_of_a_run_declares_all_that_it_derives(
    in_tmp, monkeypatch, in_this_process, operators, has_patterns
):
    onnx.save(model(FUSIBLE), "fusible.onnx")
    models = {"onnx": [EXAMPLE, "fusible.onnx"], "ge": [GE_EXAMPLE]}[operators]
    patterns = []
    if has_patterns:
        patterns = ["all" if operators == "onnx" else ge_pattern()]
    rules, derived, solve = rules_for(operators, "default", (), patterns), set(), Solver.solve

    def recording(solver, program, facts, outputs, *rest, **options):
        derived.update(reachable(program.uses, outputs))
        return solve(solver, program, facts, outputs, *rest, **options)

    monkeypatch.setattr(Solver, "solve", recording)
    choices = [part for parts in ANALYSES.batch_choices.values() for part in parts]
    for part in dict.fromkeys([*choices, *ANALYSES.reads]):
        entry = ANALYSES.written_models.get(part) or ANALYSES.data_sets.get(part)
        if entry and entry.needs_patterns and not patterns:
            continue
        derived.clear()
        request = BatchRequest([part], rules=(), patterns=patterns, profile="default", engine="clingo")
        config, progress = Config(None, {"dims": {"batch": 2}}), Progress()
        with start_workers(1, None) as workers:
            runner.run(request, list(map(str, models)), config, Path(part), workers, progress)
        assert not progress.failures
        assert derived or (part, operators) == ("simplified", "ge")  # such a model is only copied
        # A relation that no rule defines is given by the model, or made up for one query.
        undeclared = (derived & rules.program.uses.keys()) - rules.relations_behind(part)
        assert not undeclared, f"{part} derives these without declaring them"


@pytest.fixture
def renamed(in_tmp):
    """A copy of the rules in which each file has another name, in reverse order."""
    home = edited(in_tmp / "renamed")
    files = sorted([*home.glob("facts/**/*.dl"), *home.glob("logic/**/*.dl")], reverse=True)
    for number, path in enumerate(files):
        # schema.dl marks a folder as a set of rules, and users name profiles and patterns by their files.
        if path.name != "schema.dl" and path.parent.name not in ("profiles", "patterns"):
            path.rename(path.with_name(f"file{number:03}.dl"))
    return home


@pytest.mark.parametrize(
    "source", [pytest.param(EXAMPLE, marks=pytest.mark.slow), GE_EXAMPLE], ids=["onnx", "ge"]
)
def test_renaming_the_rule_files_changes_no_answer(renamed, source):
    def answers(rules):
        graph = pyanalyzer.load(source, rules=rules, dims={"batch": 2} if source == EXAMPLE else {})
        tables = [graph.query(goal) for goal in ("value_shape", "dead_node", "may_reuse")]
        tables.append(graph.prune().query("node_op"))
        assert not tables[0].empty
        matches = (
            [(each.pattern, each.root) for each in graph.match("double_negation")]
            if source == EXAMPLE
            else []
        )
        return graph.analyze(), graph.plan().data, matches, [table.values.tolist() for table in tables]

    assert answers([renamed]) == answers([])


@pytest.mark.slow
def test_a_resumed_run_notices_an_edited_pruning_rule_in_a_renamed_file(renamed):
    onnx.save(chain(2, dead_ends=True), "m.onnx")

    def batch(rules):
        progress = Progress()
        run = pyanalyzer.run_batch("m.onnx", "run", write="pruned", rules=rules, jobs=1, progress=progress)
        return progress.worked_on, run.summary["pruned_nodes"][0]

    assert batch([]) == (1, 2)
    assert batch([renamed]) == (0, 2)
    (path,) = (each for each in renamed.rglob("*.dl") if ".decl removed_node(" in each.read_text())
    path.write_text(
        re.sub(r"(?m)^removed_node\((\w+)\) :-", r'\g<0> !node_name(\1, "d0"),', path.read_text())
    )
    assert batch([renamed]) == (1, 3)
