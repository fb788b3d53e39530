"""Goals that a run does not hold, goals for a folder, and the options of many models."""

import shutil
from pathlib import Path

import onnx
import pytest
from support import EXAMPLE, ROOT, chain, cli, model
from warm_workers import warm_workers  # noqa: F401

import pyanalyzer
from pyanalyzer import InputError

DOWNSTREAM = 'reaches("to_float", N)'
FEATURES = 'value_dim("features", 0, Size)'


@pytest.fixture(autouse=True)
def zoo(in_tmp):
    Path("zoo").mkdir()
    shutil.copy(EXAMPLE, "zoo/a.onnxtxt")
    onnx.save(chain(2), "zoo/c.onnx")


def batch(**options):
    return pyanalyzer.run_batch("zoo", "run", jobs=1, **options)


def query(*arguments):
    result = cli("query", *arguments, "-j", "1", "--format", "csv")
    return result.returncode, result.stdout.splitlines()[1:], result.stderr


def test_a_default_run_holds_the_operators_and_fetches_the_rest_with_its_options():
    run = batch(dims={"batch": 5})
    assert run.query(DOWNSTREAM).values.tolist() == [["zoo/a.onnxtxt", "softmax"]]
    assert query("run", FEATURES) == (0, ["zoo/a.onnxtxt,5"], "")
    goal = 'planned_tensor(V, _, B, _, _, _), node_output("to_half", _, V)'
    assert query("run", goal) == (0, ["zoo/a.onnxtxt,half,20"], "")
    assert "did you mean 'live_node'" in query("run", "live_nod")[2]
    shutil.rmtree("zoo")
    assert len(run.query('node_op(N, "Softmax")')) == 2


@pytest.mark.slow
def test_a_run_finds_its_models_and_rules_after_a_move_and_refuses_changed_ones():
    Path("my.dl").write_text('.decl last(node: Node) magic\nlast(N) :- node_output(N, _, "v2").')
    batch(rules="my.dl", analyses="liveness")
    Path("moved").mkdir()
    for name in ("zoo", "run", "my.dl"):
        shutil.move(name, "moved")
    assert query("moved/run", "last") == (0, ["zoo/c.onnx,n1"], "")
    onnx.save(chain(3), "moved/zoo/c.onnx")
    status, rows, message = query("moved/run", DOWNSTREAM)
    assert (status, rows) == (3, ["zoo/a.onnxtxt,softmax"]) and "zoo/c.onnx: the model has changed" in message
    with pytest.raises(InputError, match="has changed since the run"):
        pyanalyzer.open_run("moved/run").query(DOWNSTREAM)
    Path("moved/my.dl").write_text("")
    assert "my.dl has changed or gone" in query("moved/run", DOWNSTREAM)[2]


def test_a_run_of_the_release_fetches_what_it_lacks_and_keeps_its_own_rows():
    shutil.copytree(ROOT / "tests" / "samples" / "format1" / "run", "run")
    shutil.copy(EXAMPLE, "zoo")
    shutil.copy(EXAMPLE.with_name("two_streams.txt"), "zoo")
    status, rows, message = query(
        "run", 'node_op("to_half", Op), node_output("to_half", _, V), value_bytes(V, B)'
    )
    assert (status, rows) == (0, ["zoo/classifier.onnxtxt,Cast,half,256"])
    assert "does not record its options" in message


@pytest.mark.slow
def test_code_that_a_run_names_is_run_only_when_the_user_names_it_too():
    Path("f.py").write_text(
        'import pyanalyzer\n@pyanalyzer.infers("vendor.Op")\ndef f(node): return "int8", [7]'
    )
    onnx.save(model("g (float[2] x) => (float[2] y) { a = vendor.Op(x) y = Neg(x) }"), "zoo/c.onnx")
    options = ["--functions", "f.py", "--shape", "features=3,4", "--schedule", "any", "--analysis", "shapes"]
    assert cli("batch", "zoo", "-o", "run", "-j", "1", *options).returncode == 0
    goal = f'{FEATURES} ; value_dim("a", 0, Size)'
    status, _, message = query("run", goal)
    assert status == 2 and "name them again with --functions" in message
    assert query("run", goal, "--functions", "f.py")[:2] == (0, ["zoo/a.onnxtxt,3", "zoo/c.onnx,7"])
    assert query("run", DOWNSTREAM)[0] == 0


@pytest.mark.slow
def test_a_stored_answer_has_the_notes_too():
    Path("my.dl").write_text(
        ".decl big(value: Value)\nbig(V) :- value_bytes(V, B), B > 99.\n"
        ".decl heavy(value: Value)\nheavy(V) :- initializer(V), value_bytes(V, B), B > 99."
    )
    batch(rules="my.dl")
    assert "for zoo/a.onnxtxt, since something is unknown: the dim batch" in query("run", "big")[2]
    assert "for zoo/a.onnxtxt, since something is unknown" in query("run", "value_bytes")[2]
    assert query("run", "heavy") == (0, [], "")
    assert "did you mean 'MatMul'" in query("run", 'node_op(N, "Matmul")')[2]


def test_a_run_keeps_rules_that_were_text_and_takes_more():
    last = "// " + "long " * 80 + '\n.decl last(node: Node) magic\nlast(N) :- node_output(N, _, "v2").'
    batch(rules=last, analyses="liveness")
    run = pyanalyzer.open_run("run", rules=".decl before(node: Node) before(N) :- feeds(N, L), last(L).")
    assert run["before"].values.tolist() == [["zoo/c.onnx", "n0"]]


def test_types_get_a_note_only_where_one_is_unknown():
    batch(analyses="shapes")
    assert query("run", 'value_dtype(V, "float16")') == (0, ["zoo/a.onnxtxt,half"], "")
    onnx.save(model("g (float[2] x) => (float[2] y) { a = vendor.Op(x) y = Neg(x) }"), "zoo/c.onnx")
    batch(analyses="shapes")
    assert "for zoo/c.onnx, since something is unknown: no function infers" in query("run", "value_dtype")[2]


def test_a_folder_or_a_glob_is_asked_model_by_model():
    assert query("zoo", FEATURES, "--dim", "batch=2") == (0, ["zoo/a.onnxtxt,2"], "")
    assert query("zoo/*.onnx", "model_input") == (0, ["zoo/c.onnx,v0"], "")
    assert "the dim batch has no size" in query("zoo", FEATURES)[2]
    assert "no model has a node called 'haed' (did you mean 'head'?)" in query("zoo", 'dead_node("haed")')[2]
    assert cli("query", "zoo", "node", "-o", "zoo/c.onnx", "--format", "csv").returncode == 2
    Path("zoo/bad.onnx").write_text("broken")
    status, rows, message = query("zoo", DOWNSTREAM)
    assert (status, rows) == (3, ["zoo/a.onnxtxt,softmax"]) and "no rows for zoo/bad.onnx" in message


@pytest.mark.slow
def test_a_pattern_of_one_format_has_no_rows_in_another():
    shutil.copy(EXAMPLE.with_name("two_streams.txt"), "zoo")
    status, rows, message = query("zoo", "found_double_negation", "--pattern", "double_negation")
    assert (status, [row.split(",")[0] for row in rows], message) == (0, ["zoo/c.onnx"], "")


def test_a_size_that_no_model_has_is_warned_of_also_when_nothing_is_redone():
    for _ in range(2):
        with pytest.warns(UserWarning) as caught:
            batch(analyses="liveness", dims={"batch": 1, "bach": 1}, shapes={"v0": [2]}, bounds={"zzz": 1})
        assert [str(each.message) for each in caught] == [
            "no model has a dim or a value called 'zzz'",
            "no model has a dim called 'bach' (did you mean 'batch'?)",
        ]
