"""Cutting a model at inner values, which become its inputs."""

import json
from random import Random

import numpy as np
import onnx
import pytest
from random_models import random_model
from support import EXAMPLE, GE_EXAMPLE, cli, function, model, rows, run

import pyanalyzer
from pyanalyzer import InputError, RewriteError
from pyanalyzer.formats.onnx import editor

pytestmark = pytest.mark.usefixtures("in_tmp")

CHAIN = """g (float[n,2] x, float[2] bias) => (float[n,2] y) <float[2] w = {2, 3}> {
    a = Mul(x, w)  b = Exp(a)  c = Add(b, bias)  y = Add(c, x) }"""
CAPTURES = """g (float[2] x, bool flag) => (float[2] y) {
    a = Neg(x)
    y = If(flag) <then_branch = t () => (float[2] r) { r = Abs(a) },
                  else_branch = e () => (float[2] s) { s = Relu(a) }> }"""
CALLS = (
    "g (float[2] x) => (float[2] y) { [first] a = local.Outer(x)  [second] y = local.Outer(a) }"
    + function("Outer (p) => (r) { [inner] q = local.Inner(p)  r = Add(q, p) }")
    + function("Inner (u) => (w) { v = Neg(u)  w = Mul(v, v) }")
)
X = np.float32([1, 2])


def checked(graph):
    proto = graph.to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    return proto


def input_names(proto):
    return [each.name for each in proto.graph.input]


def test_the_part_between_two_values_is_what_onnx_extracts():
    onnx.save(model(CHAIN), "m.onnx")
    onnx.utils.extract_model("m.onnx", "theirs.onnx", ["bias", "a"], ["c"])
    theirs = onnx.load("theirs.onnx").graph
    ours = checked(pyanalyzer.load("m.onnx").prune("c", inputs="a")).graph
    for field in ("input", "node", "initializer", "output"):
        assert list(getattr(ours, field)) == list(getattr(theirs, field))


def test_an_input_that_leads_around_the_cut_stays_and_is_named():
    onnx.save(model(CHAIN), "m.onnx")
    result = cli("prune", "m.onnx", "--input", "b", "-o", "out.onnx", "--verify")
    assert result.returncode == 0 and "1 of 1 outputs are identical" in result.stderr
    assert result.stdout.endswith(
        "2 nodes, 1 initializer; 8 bytes of weights.\nThe inputs are now x, bias, b.\n"
    )
    assert run("out.onnx", x=[X], bias=X, b=[10 * X])[0].tolist() == [[12, 24]]


def test_a_branch_captures_the_new_input():
    proto = checked(pyanalyzer.load(model(CAPTURES)).prune(inputs="a"))
    assert input_names(proto) == ["flag", "a"] and run(proto, flag=True, a=-X)[0].tolist() == [1, 2]


def test_a_producer_stays_for_its_other_output():
    text = "g (float[4] x) => (float[2] y) { a, b = Split<num_outputs=2>(x)  y = Sub(a, b) }"
    proto = checked(pyanalyzer.load(model(text)).prune(inputs="a"))
    assert run(proto, x=np.float32([0, 0, 1, 1]), a=X)[0].tolist() == [0, 1]


@pytest.mark.parametrize("ir_version", [3, 10])
def test_a_weight_becomes_an_input(ir_version):
    inputs = "float[2] x, float[2] w" if ir_version == 3 else "float[2] x"
    proto = model(f"g ({inputs}) => (float[2] y) <float[2] w = {{2, 3}}> {{ y = Mul(x, w) }}", opset=8)
    proto.ir_version = ir_version
    cut = pyanalyzer.load(proto).prune(inputs="w")
    assert run(checked(cut), x=X, w=X)[0].tolist() == [1, 4] and "1 of 1 outputs" in cut.verify()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("second/inner/v", [102, 406]),
        ("second/inner/w", [12, 26]),
        pytest.param("second/inner/u", [102, 406], marks=pytest.mark.slow),
        pytest.param("first/inner/v", [101 * 102, 402 * 403], marks=pytest.mark.slow),
    ],
)
def test_a_value_of_a_function_is_replaced_in_that_call_alone(value, expected):
    cut = pyanalyzer.load(model(CALLS)).prune(inputs=value)
    assert run(checked(cut), x=X, **{value: 10 * X})[0].tolist() == expected
    assert "identical" in cut.verify()


@pytest.mark.slow
def test_both_ends_can_lie_in_functions():
    cut = pyanalyzer.load(model(CALLS)).prune("second/q", inputs="second/inner/v")
    proto = checked(cut)
    assert input_names(proto) == ["second/inner/v"]
    assert run(proto, **{"second/inner/v": X})[0].tolist() == [1, 4] and "identical" in cut.verify()


def test_the_sizes_of_the_original_carry_over():
    text = """g (float[n,?] x) => (float[?] y) <int64[1] flat = {-1}> {
        a = Reshape(x, flat)  y = Neg(a) }"""
    for sizes in ({"shapes": {"x": (4, 8)}}, {"bounds": {"n": 4, "x[1]": 8}}):
        cut = pyanalyzer.load(model(text), **sizes).prune(inputs="a")
        assert rows(cut, 'value_most_bytes("y", Bytes)') == {128}
        assert not checked(cut).graph.input[0].type.tensor_type.shape.dim[0].HasField("dim_value")


@pytest.mark.slow
def test_verification_notices_a_cut_at_the_wrong_place(monkeypatch):
    add_inputs = editor.add_inputs

    def miswired(export, copy, edit):
        add_inputs(export, copy, edit)
        copy.graph.node[0].input[0] = "x"

    monkeypatch.setattr(editor, "add_inputs", miswired)
    with pytest.raises(RewriteError, match="the output 'y' has changed"):
        pyanalyzer.load(model(CHAIN)).prune(inputs="b").verify()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--input scaled", "gate/then_branch/scaled cannot be an input, since it lies in a subgraph"),
        ("--input embeding", "no value called 'embeding' (did you mean 'embedding'?)"),
        ("--input embedding --keep shifted", "embedding would be an input with no use"),
        ("--input embedding --from head", "not with --keep, --drop or --input"),
    ],
)
def test_bad_requests_get_one_line(options, message):
    result = cli("prune", EXAMPLE, "--dry-run", *options.split())
    assert result.returncode == 2 and message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.slow
def test_the_new_inputs_of_a_ge_graph_come_last():
    result = cli("prune", GE_EXAMPLE, "--input", "early:0", "--dry-run")
    assert result.stdout.endswith("The inputs would be input:0, early:0.\n")


@pytest.mark.slow
def test_an_audit_tries_edits_to_the_refusals_under_the_request(tmp_path):
    (tmp_path / "old.dl").write_text('input_refused(V, "no") :- new_input(V), model_output(V).')
    (tmp_path / "new.dl").write_text("")
    audit = pyanalyzer.audit_rules("old.dl", "new.dl", [], search=1)
    assert audit.is_risky


def test_a_ge_graph_gets_a_data_node_and_a_safe_plan():
    result = cli("prune", GE_EXAMPLE, "--input", "view:0", "--input", "early:0", "-o", "out.txt", "--json")
    assert json.loads(result.stdout)["new_inputs"] == ["view:0", "early:0"]
    cut = pyanalyzer.load("out.txt")
    assert rows(cut, 'node_op(N, "Data"), node_attribute(N, "index", I)') == {("view", "0"), ("early", "1")}
    assert rows(cut, "node(N)") == {"view", "early", "side", "late", "sum", "output"}
    assert rows(cut, 'node_input("side", 0, V), value_shape(V, S)') == {("view:0", "1,120")}
    assert cut.check() and len(rows(cut, "placement(V, _, _, _)")) == 5


@pytest.mark.slow
def test_facts_are_cut_as_their_model_is():
    graph = pyanalyzer.load(EXAMPLE)
    graph.save_facts("facts")
    pyanalyzer.load("facts").prune("scores", inputs="embedding").save("cut")
    from_facts, from_model = pyanalyzer.load("cut"), graph.prune("scores", inputs="embedding")
    for goal in ("model_input(V), value_shape(V, S)", "node_op(N, Op)", "node_output(N, _, V)"):
        assert rows(from_facts, goal) == rows(from_model, goal)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_any_cut_of_a_random_model_computes_the_same(seed):
    random = Random(seed)
    graph = pyanalyzer.load(random_model(random))
    # Only a value that an output needs, and that no branch or loop holds, can be an input.
    needed = rows(graph, "live_value(V), node_output(_, _, V)")
    in_control_flow = rows(graph, "made_in(V, _G), !function_graph(_G, _)")
    value = random.choice(sorted(needed - in_control_flow))
    try:
        cut = graph.prune(inputs=value)
    except InputError as error:
        # A value of a function can be live only because another call of that function needs it.
        assert "/" in value and "with no use" in str(error)
        return
    onnx.checker.check_model(cut.to_onnx())
    assert "identical" in cut.verify()
    assert not rows(cut, "removed_node(N)")
