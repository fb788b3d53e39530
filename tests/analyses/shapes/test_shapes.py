"""Shapes, bounds and their causes."""

import json
import tracemalloc
from random import Random

import numpy as np
import onnx
import pandas as pd
import pytest
from random_models import random_model
from support import EXAMPLE, cli, function, model, rows, run

import pyanalyzer
from pyanalyzer import InputError


def shapes_of(text, opset=18, **options):
    table = pyanalyzer.load(model(text, opset), **options).shapes()
    return dict(zip(table["value"], table["shape"], strict=True))


def causes_of(text, key="causes", **options):
    return [
        (each["cause"], each["advice"])
        for each in pyanalyzer.load(model(text), **options).inference_report()[key]
    ]


HEADS = """g (float[batch,seq,8] x) => (float[?,?,?] y) <int64[1] first = {0}, int64[1] two = {2}, int64[2] tail = {2, -1}, int64[2] flat = {-1, 8}> {
    dims = Shape(x)  lead = Slice(dims, first, two)  target = Concat <axis = 0> (lead, tail)  heads = Reshape(x, target)
    rows = Reshape(heads, flat)  back = Reshape(rows, dims)  y = Concat <axis = 1> (back, x) }"""


def test_dims_stay_symbolic_through_shape_arithmetic():
    shapes = shapes_of(HEADS)
    assert (shapes["heads"], shapes["rows"], shapes["y"]) == (
        ("batch", "seq", 2, 4),
        ("batch*seq", 8),
        ("batch", "2*seq", 8),
    )
    assert shapes_of(HEADS, dims={"seq": 5})["y"] == ("batch", 10, 8)
    assert shapes_of(HEADS, shapes={"x": (3, 5, 8)})["rows"] == (15, 8)


def test_nameless_dims_are_never_equal():
    graph = pyanalyzer.load(
        model("g (float[?] a, float[?] b) => (float[?] c, float[?] d) { c = Add(a, b) d = Add(a, a) }")
    )
    assert rows(graph, "value_dim_name(V, _, Name)") == {
        ("a", "a[0]"),
        ("b", "b[0]"),
        ("c", "c[0]"),
        ("d", "a[0]"),
    }


def test_the_table_has_bytes_for_every_width():
    table = pyanalyzer.load(
        model("g (int4[3,3] q, string[2] s, bfloat16[n] h, bool f) => (int4[3,3] y) { y = Identity(q) }", 21)
    ).shapes()
    assert list(table["dtype"]) == ["int4", "string", "bfloat16", "bool", "int4"]
    assert list(table["bytes"]) == [5, pd.NA, pd.NA, 1, 5]


def test_a_6_gib_tensor_is_sized_summed_and_never_built(engine):
    text = """g (float[1] x) => (float[?,?] y, int64[?] r) <int64[2] size = {49152, 32768}, int64 zero = {0}, int64 one = {1}, int64 many = {4000000000}>
        { big = ConstantOfShape(size) y = Add(big, x) r = Range(zero, many, one) }"""
    graph = pyanalyzer.load(model(text), engine=engine)
    assert rows(graph, "value_bytes(V, B), B > 4 * 1024 ^ 3") == {
        ("big", 6 << 30),
        ("y", 6 << 30),
        ("r", 32 * 10**9),
    }
    assert rows(graph, 'Total = sum B : { value_bytes(V, B), value_dtype(V, "float32") }') == {(12 << 30) + 4}


def test_each_call_of_a_function_has_its_own_shapes():
    shapes = shapes_of(
        "g (float[2,3] x) => (float[?,?] y) { [one] a = local.F <along = 0> (x) [two] y = local.F <along = 1> (a) }"
        + function("F <along> (p) => (q) { q = Concat <axis: int = @along> (p, p) }")
    )
    assert (shapes["one/q"], shapes["two/q"], shapes["y"]) == ((4, 3), (4, 6), (4, 6))


LOOP = """g (float[1,3] x, int64 n) => (float[?,?] grown, float[?,?] kept, float[?,?,?] history) <int64 five = {5}> {
    grown, kept, history = Loop(%s, "", x, x) <body = b (int64 i, bool go, float[?,?] a, float[?,?] k) => (bool again, float[?,?] a2, float[?,?] k2, float[?,?] row)
    { again = Identity(go) a2 = Concat <axis = 0> (a, x) k2 = Neg(k) row = Abs(k) }> }"""


def test_loop_state_keeps_what_never_changes():
    shapes = shapes_of(LOOP % "five")
    assert (shapes["grown"], shapes["grown/body/a"], shapes["kept"], shapes["history"]) == (
        (None, 3),
        (None, 3),
        (1, 3),
        (5, 1, 3),
    )
    graph = pyanalyzer.load(model(LOOP % "n"), bounds={"n": 7})
    assert rows(graph, "value_dim_bound(V, 0, Most)") == {("history", 7)}
    assert rows(graph, 'value_most_bytes("history", Most)') == {7 * 3 * 4}


def test_branches_agree_or_bound_each_other_and_a_constant_picks_one():
    text = """g (float[2] a, float[5] b, bool c) => (float[?] y) <bool no = {0}> { y = If(%s)
        <then_branch = t () => (float[?] r) { r = %s }, else_branch = e () => (float[?] s) { s = Neg(b) }> }"""
    assert rows(
        pyanalyzer.load(model(text % ("c", "Neg(a)"))), 'value_most_bytes("y", B), !value_bytes("y", _)'
    ) == {20}
    assert shapes_of(text % ("c", "Abs(b)"))["y"] == shapes_of(text % ("no", "Add(a, b)"))["y"] == (5,)


@pytest.mark.parametrize("seed", range(25))
def test_random_control_flow_is_complete(seed):
    graph = pyanalyzer.load(random_model(Random(seed)))
    assert rows(graph.prune(), "value(V), !value_bytes(V, _)") == set()
    assert rows(graph, "model_output(_V), value_shape(_V, S)") == {"2"}


def test_sequences_are_followed_item_by_item():
    shapes = shapes_of(
        """g (float[7,2] x) => (float[?,?] last, float[?,?] y) <int64 three = {3}, int64 end = {-1}> {
        parts = SplitToSequence(x, three) last = SequenceAt(parts, end) more = SequenceInsert(parts, last) y = ConcatFromSequence <axis = 0> (more) }"""
    )
    assert (shapes["last"], shapes["y"]) == ((1, 2), (8, 2))


DATA = """g (float[4,5] x, int64[1] k, uint8 n) => (int64[2,found] at, float[4,?] best, int64[?] steps) <int64 zero = {0}, int64 one = {1}> {
    at = NonZero(x)  turned = Transpose(at)  best, order = TopK(x, k)  wide = Cast <to = 7> (n)  end = Add(wide, one)  steps = Range(zero, end, one) }"""


def test_ranges_bound_the_dims_that_depend_on_data():
    graph = pyanalyzer.load(model(DATA))
    bounds = {("at", 20), ("turned", 20), ("best", 5), ("order", 5), ("steps", 256)}
    assert rows(graph, "value_dim_bound(V, _, Most)") == bounds
    assert {("at", 0, 4), ("order", 0, 4), ("end", 1, 256), ("steps", 0, 255)} <= rows(graph, "value_range")


@pytest.mark.parametrize("name", ["found", "at[1]", "turned[0]"])
def test_the_user_can_state_a_tighter_bound(name):
    graph = pyanalyzer.load(model(DATA), bounds={name: 6, "k": 2})
    assert {("at", 96), ("turned", 96), ("best", 32)} <= rows(graph, "value_most_bytes")


def test_causes_are_ranked_and_say_what_to_do():
    causes = causes_of(
        """g (float[n] x, float[?] z, float[4] w) => (float[?] y) { a = Neg(x) b = Neg(a) y = Neg(b)
        u = vendor.Op(w) v = Neg(u) t = Neg(v) at = NonZero(w) later = Neg(z) }"""
    )
    assert causes == [
        ("the dim n has no size", "give it one with --dim n=N"),
        (
            "no function infers the shapes of vendor.Op",
            "register one with --functions, or declare its outputs",
        ),
        ("the input z has no full shape", "give it one with --shape z=N,N,..."),
    ]


def test_a_declared_shape_fills_in_what_inference_cannot_know():
    shapes = shapes_of(
        """g (float[4,8] x, float[n] z) => (float[?,8] y) <float[4,8] u, float[n,2] named, int64[2,3] at>
        { y = Neg(x) u = vendor.Op(x) v = Transpose(u) named = vendor.Op(z) at = NonZero(x) }""",
        dims={"n": 6},
    )
    assert (shapes["y"], shapes["v"], shapes["named"], shapes["at"]) == ((4, 8), (8, 4), (6, 2), (2, None))


BROKEN = "g (float[4,8] x, float[3] b) => (float[?,?] y, float[?,?] z, float[4,8] fine) { y = Mul(x, b) s = Add(x, b) z = Neg(s) fine = Abs(x) }"


def test_failures_stop_unless_told_to_keep_going(in_tmp):
    with pytest.raises(
        InputError,
        match=r"at y \(and 1 more\): Incompatible dimensions",
    ):
        shapes_of(BROKEN)
    graph = pyanalyzer.load(model(BROKEN), keep_going=True)
    assert rows(graph, "inference_outcome") == {
        ("y", "failure"),
        ("s", "failure"),
        ("z", "skipped"),
        ("fine", "success"),
    }
    assert rows(graph, "value_bytes(V, _)") == {"x", "b", "fine"}
    onnx.save(model(BROKEN), "m.onnx")
    stopped = cli("infer", "m.onnx", "-o", "out.onnx")
    assert (
        stopped.returncode == 2
        and stopped.stdout.count("Failure") == 2
        and not (in_tmp / "out.onnx").exists()
    )
    assert (
        cli("infer", "m.onnx", "-o", "out.onnx", "--keep-going").returncode
        == cli("analyze", "m.onnx").returncode
        == 0
    )


def test_verify_lists_every_finding():
    text = """g (float[2] x, int64[2] i) => (float[2] y) { [a] p = Relu <slope = 1> (x, x) [b] q = Add(x, i)
        [c] r = Cast(x) [d] s = Sin(i) [e] t = Gelu(x) [f] y = Neg(x) }"""
    assert rows(pyanalyzer.load(model(text)), "verify_finding") == {
        ("a", "Relu has no attribute slope"),
        ("a", "it has 2 inputs, where Relu takes at most 1"),
        ("b", "its input B is int64, where an earlier one is float32"),
        ("c", "it lacks the attribute to"),
        ("d", "its input input cannot be of type int64"),
        ("e", "opset 18 has no operator Gelu"),
    }


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--dim=btch=1", "no dim called 'btch' (did you mean 'batch'?); its dims are batch"),
        ("--dim=batch=-1", "whole numbers"),
        ("--shape=features=1,5", "does not fit 'features', which is float32[batch,4]"),
        ("--shape=logits=1,2", "not an input"),
        ("--bound=ghost=3", "cannot bound ghost"),
        ("--bound=logits[7]=3", "cannot bound axis 7"),
    ],
)
def test_bad_sizes(option, cause):
    done = cli("infer", EXAMPLE, option)
    assert done.returncode == 2 and cause in done.stderr and done.stderr.count("\n") == 1


def test_infer_writes_shapes_that_the_checker_and_a_runtime_accept(in_tmp):
    assert (
        json.loads(cli("infer", EXAMPLE, "--dim", "batch=3", "-o", "out.onnx", "--json").stdout)["causes"]
        == []
    )
    written = onnx.load("out.onnx")
    onnx.checker.check_model(written, full_check=True)
    sizes = {
        each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim]
        for each in written.graph.value_info
    }
    assert sizes["logits"] == [3, 2] and sizes["spread"] == [3, 3]
    assert run(written, features=np.ones((3, 4), np.float32), sharpen=True)[0].shape == (3, 2)


def test_a_fact_folder_has_the_same_shapes_and_takes_dims(tmp_path):
    graph = pyanalyzer.load(model(HEADS))
    graph.save_facts(tmp_path)
    assert pyanalyzer.load(tmp_path).shapes().equals(graph.shapes())
    assert pyanalyzer.load(tmp_path).inference_report() == graph.inference_report()
    dims = {"batch": 2, "seq": 3}
    assert (
        pyanalyzer.load(tmp_path, dims=dims)
        .shapes()
        .equals(pyanalyzer.load(model(HEADS), dims=dims).shapes())
    )


def test_formats_spread_through_transposes(engine):
    text = """g (float[1,8,8,3] image, float[4,3,1,1] w) => (float[1,8,8,4] y) { x = Transpose <perm = [0,3,1,2]> (image)
        c = Conv(x, w) r = Relu(c) y = Transpose <perm = [0,2,3,1]> (r) flat = Flatten(r) }"""
    formats = {("image", "NHWC"), ("x", "NCHW"), ("c", "NCHW"), ("r", "NCHW"), ("y", "NHWC")}
    assert rows(pyanalyzer.load(model(text), engine=engine), "value_format") == formats


def test_the_advice_on_growing_loop_state_bounds_it():
    text = """g (float[1] x, int64 k) => (y) { y = Loop(k, "", x)
        <body = b (int64 i, bool c, float[?] a) => (bool d, float[?] r) { d = Identity(c) r = Concat <axis = 0> (a, x) }> }"""
    cause = "axis 0 of y/body/a changes from one iteration to the next"
    assert causes_of(text) == [(cause, "bound it with --bound 'y/body/a[0]=N'")]
    bounds = {"y/body/a[0]": 9}
    assert rows(pyanalyzer.load(model(text), bounds=bounds), 'value_most_bytes("y", Most)') == {40}
    assert causes_of(text, "bounded_causes", bounds=bounds) == [
        (cause, "nothing more to do, as it is at most 9")
    ]


def test_a_bound_holds_for_a_sum_of_unknowns():
    text = """g (int64[1] a, int64[1] b) => (y) { total = Add(a, b) y = ConstantOfShape(total) }"""
    assert rows(pyanalyzer.load(model(text), bounds={"total": 5}), 'value_most_bytes("y", Most)') == {20}


def test_bounds_pass_through_an_operator_that_only_has_a_body():
    proto = model("g (float[n] a, float[m] b) => (y) { y = GreaterOrEqual(a, b) }", 13)
    assert rows(pyanalyzer.load(proto, bounds={"n": 3, "m": 5}), 'value_most_bytes("y", Most)') == {5}


def test_a_disputed_size_is_only_bounded():
    text = 'g (float[10] x) => (float[%s] y) <float[1] scales = {0.7}> { y = Resize(x, "", scales) }'
    assert rows(pyanalyzer.load(model(text % "?")), "value_dim_bound") == {("y", 0, 7)}
    assert "give different sizes at y (Resize)" in causes_of(text % "?", "bounded_causes")[0][0]
    assert (shapes_of(text % 6)["y"], shapes_of(text % 7)["y"]) == ((None,), (None,))


def test_an_empty_result_is_not_built_by_way_of_a_large_one():
    text = "g () => (y) <int64[1,1] x = {1}, int64[2] times = {4000000, 0}> { y = Tile(x, times) }"
    shapes_of(text)  # so that imports are not measured
    tracemalloc.start()
    shape = shapes_of(text)["y"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert shape == (4000000, 0)
    assert peak < 16_000_000


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Transpose <perm = 1> (x)",
        "y = Scan <num_scan_inputs = 1, scan_input_axes = [7], body = b (a) => (r) { r = Neg(a) }> (x)",
    ],
)
def test_a_broken_node_is_one_failure_and_the_other_kinds_go_on(nodes):
    graph = pyanalyzer.load(model(f"g (float[2,2] x) => (float[2,2] y) {{ {nodes} }}"), keep_going=True)
    assert rows(graph, "inference_failure(Node, _)") == {"y"}
    assert rows(graph, "verify_finding(Node, _)") <= {"y"}
    assert rows(graph, "splittable") == rows(graph, "value_format") == set()


def test_a_bound_passes_through_a_range_of_floats():
    text = """g (float[n] x) => (y) <float zero = {0}, float one = {1}>
        { size = Size(x) end = Cast <to = 1> (size) y = Range(zero, end, one) }"""
    graph = pyanalyzer.load(model(text), bounds={"n": 7})
    assert rows(graph, 'value_dim_bound("y", 0, Most)') == {8}
    assert rows(graph, 'value_range("end", _, High)') == set()


def test_bounds_and_ranges_go_beyond_32_bits(engine):
    text = "g (int8[n] x) => (y) { y = Size(x) }"
    graph = pyanalyzer.load(model(text), bounds={"n": 2**40 + 1}, engine=engine)
    assert rows(graph, 'value_dim_bound("x", 0, Most), Most > 7') == {2**40 + 1}
    assert rows(graph, 'value_range("y", _, High), High > 7') == {2**40 + 1}


def test_a_gemm_of_a_vector_has_no_splits():
    proto = model("g (float[5] a, float[7,5] b, float[7] c) => (y) { y = Gemm <transB = 1> (a, b, c) }", 29)
    graph = pyanalyzer.load(proto, engine="clingo")
    assert rows(graph, 'value_shape("y", Shape)') == {"7"}
    assert rows(graph, "node_split") == set()
