"""Users' own inference functions, and the order in which functions are picked."""

import numpy as np
import onnx
import pytest
from support import cli, model, rows

import pyanalyzer
from pyanalyzer import InputError, RunAgain, Split, infers

TEXT = "g (float[n,4] x) => (float[?,?] y) { [first] a = vendor.Pool(x) [second] b = vendor.Pool(a) [last] y = Relu(b) }"


@infers("vendor.Pool")
def halve(node):
    rows, width = node.inputs[0].shape
    return np.float32, (rows, width // 2)


def shape(graph, value):
    (text,) = rows(graph, f'value_shape("{value}", S)')
    return text


def test_a_custom_function_comes_first_and_an_attached_one_next():
    attached = [infers(node=name)(lambda node: ("float32", (7, 7))) for name in ("first", "last")]
    graph = pyanalyzer.load(model(TEXT), functions=[halve, *attached])
    assert (shape(graph, "b"), shape(graph, "y")) == ("n,1", "7,7")
    assert rows(graph, 'picked_function(N, "shape", S)') == {
        ("first", "custom"),
        ("second", "custom"),
        ("last", "attached"),
    }
    refusal = graph.why('picked_function("first", "shape", "attached")').text(full=True)
    assert 'precedes("custom", "attached")' in refusal


def test_rules_decide_the_order(tmp_path):
    (tmp_path / "order.dl").write_text(
        '.override precedence precedence("operator", 1). precedence("attached", 2).'
    )
    attached = infers(node="y")(lambda node: ("float32", (7,)))
    graph = pyanalyzer.load(
        model("g (float[2] x) => (float[?] y) { y = Relu(x) }"), functions=attached, rules=tmp_path
    )
    assert shape(graph, "y") == "2"


def test_the_four_outcomes():
    def late(node):
        if node.round < 2:
            raise RunAgain
        return node.inputs[0]

    def never(node):
        raise RunAgain

    text = "g (float[2] x) => (float[?] y) { a = vendor.Late(x) y = Neg(a) s = vendor.Skip(x) f = vendor.Fail(x) %s }"
    functions = [
        infers("vendor.Late")(late),
        infers("vendor.Skip")(lambda node: None),
        infers("vendor.Fail")(lambda node: 1 / 0),
    ]
    graph = pyanalyzer.load(model(text % ""), functions=functions, keep_going=True)
    assert rows(graph, "inference_outcome") == {
        ("a", "success"),
        ("y", "success"),
        ("s", "skipped"),
        ("f", "failure"),
    }
    assert shape(graph, "y") == "2" and "ZeroDivisionError" in str(rows(graph, "inference_failure"))
    with pytest.raises(InputError, match="still asks to run again"):
        pyanalyzer.load(model(TEXT), functions=infers("vendor.Pool")(never)).shapes()


def test_every_kind_can_be_the_users():
    functions = [
        infers("vendor.Op")(lambda node: ("int64", (2, 3))),
        infers("vendor.Op", kind="range")(lambda node: [(0, node.attributes["most"])]),
        infers("vendor.Op", kind="format")(lambda node: {"outputs": ["NC"]}),
        infers("vendor.Op", kind="verify")(lambda node: [f"{node.name} is too small"]),
        infers("vendor.Op", kind="slice")(lambda node: [Split(0, {0: 0})]),
    ]
    graph = pyanalyzer.load(
        model("g (float[2,3] x) => (int64[2,3] y) { a = vendor.Op <most = 9> (x) y = Neg(a) }"),
        functions=functions,
    )
    assert rows(graph, "value_range") == {("a", 0, 9), ("y", -9, 0)}
    assert rows(graph, "value_format") == {("a", "NC"), ("y", "NC")}
    assert rows(graph, "verify_finding") == {("a", "a is too small")}
    assert rows(graph, "splittable") == {("x", 0)}


def test_another_operator_resets_what_was_inferred_declared_and_attached():
    text = "g (float[2,3] x) => (float[2,3] y) <float[2,3] a> { [node] a = Relu(x) y = Identity(a) }"
    graph = pyanalyzer.load(model(text), functions=infers(node="node")(lambda node: node.inputs[0]))
    assert shape(graph, "y") == "2,3"
    changed = graph.with_op("node", "Shape")
    assert (shape(changed, "y"), shape(graph, "y")) == ("2", "2,3")
    onnx.checker.check_model(changed.to_onnx(), full_check=True)


def test_functions_load_on_the_command_line(in_tmp):
    onnx.save(model(TEXT), "m.onnx")
    (in_tmp / "mine.py").write_text(
        'import pyanalyzer\n\n@pyanalyzer.infers("vendor.Pool")\ndef pool(node):\n    return node.inputs[0]\n'
    )
    assert "4 of 4 values known" in cli("infer", "m.onnx", "--dim", "n=1", "--functions", "mine.py").stdout
    (in_tmp / "mine.py").write_text("import pyanalyzer\nundefined\n")
    done = cli("infer", "m.onnx", "--functions", "mine.py")
    assert done.returncode == 2 and "mine.py:2: NameError" in done.stderr
