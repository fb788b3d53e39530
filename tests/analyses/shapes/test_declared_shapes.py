"""Inference wins over what a model declares, for every consumer of shapes."""

import onnx
import pytest
from onnx import numpy_helper
from support import model, rows

import pyanalyzer
from pyanalyzer import InputError, infers

STALE = """g (float[n,4] x, bool c) => (float[1,4] y, float[1,?] at, float[1,4] z)
    <float[1,4] h, int32[n,4] typed, float[4] ranked, int64[2,3] hits> {
    h = Relu(x)  typed = Neg(h)  ranked = Abs(typed)  y = Exp(ranked)  hits = NonZero(x)  at = Cast <to = 1> (hits)
    z = Loop("", c, x) <body = b (int64 i, bool go, float[1,4] state) => (bool again, float[1,4] next)
        { again = Not(go)  next = Neg(state) }> }"""


def load(text, **options):
    return pyanalyzer.load(model(text), engine="clingo", **options)


def shape(graph, value):
    return next(iter(rows(graph, f'value_shape("{value}", S)')), None)


def stale(graph):
    return {each["value"] for each in graph.inference_report()["findings"]}


@pytest.mark.parametrize("options", [{"dims": {"n": 8}}, {"bounds": {"n": 8}}])
def test_stale_sizes_ranks_and_dtypes_are_findings_and_stop_nothing(options):
    graph = load(STALE, **options)
    sizes = dict(rows(graph, "value_most_bytes"))
    assert {sizes[name] for name in ("h", "typed", "ranked", "y", "z", "z/body/state")} == {8 * 4 * 4}
    assert sizes["at"] == 2 * 32 * 4
    assert stale(graph) == {"h", "typed", "ranked", "y", "hits", "at", "z", "z/body/state", "z/body/next"}


def test_infer_mends_every_stale_declaration():
    mended = load(STALE).infer()
    assert stale(mended) == set()
    onnx.checker.check_model(mended.to_onnx(), full_check=True)


@pytest.mark.parametrize("value", ["h", "typed", "ranked"])
def test_a_kept_value_gets_its_inferred_type(value):
    (output,) = load(STALE).prune(keep=value).to_onnx().graph.output
    assert onnx.helper.printable_type(output.type) == "FLOAT, nx4"


@pytest.mark.parametrize(
    "node", ["r = Reshape(h, row)", "r = Expand(h, wide)", "r = Cast <to = 6> (h)", "r = CastLike(h, like)"]
)
def test_no_node_is_removed_on_the_word_of_a_declaration(node):
    declared = "int32[2,4]" if "Cast" in node else "float[2,4]"
    graph = load(f"""g (float[n,4] x) => (y) <{declared} h, int64[2] row = {{2, -1}}, int64[2] wide = {{2, 4}},
        int32 like = {{0}}> {{ h = Relu(x)  {node}  y = Abs(r) }}""")
    assert not graph.rewrite(["noop_reshape", "noop_expand", "noop_cast", "noop_cast_like"]).rewrites.replaced


@pytest.mark.parametrize(
    ("declared", "nodes", "expected"),
    [
        ("float[n,7] y", "y = vendor.Op(x)", "n,7"),
        ("float[3,7] y", "u = vendor.Op(x)  y = Relu(u)", "3,7"),
        ("float[n,4] y", "u = vendor.Op(x)  y = Add(u, x)", "n,4"),
        ("float[1,4] y", "u = vendor.Op(x)  y = Add(u, x)", "?,?"),
        ("int64[2,3] y", "u = vendor.Op(x)  y = NonZero(u)", "2,?"),
        ("float[1,7] y", "h = Relu(x)  y = vendor.Op(h)", "?,7"),
        ("float[1,4] y", "y = Relu(loose)", None),
        ("float[n,4] y", "y = Squeeze(x)", None),
        ("float[2,2] y", "y = Reshape(x, target)", "?,?"),
    ],
)
def test_a_declaration_fills_in_only_what_inference_cannot_know(declared, nodes, expected):
    text = f"g (float[n,4] x, float[] loose, int64[2] target) => ({declared}) <float[1,4] h> {{ {nodes} }}"
    assert shape(load(text), "y") == expected


@pytest.mark.parametrize("result", [None, ("float32", (None, 7))])
def test_a_declaration_fills_in_what_a_users_function_leaves_open(result):
    function = infers("vendor.Op")(lambda node: result)
    assert (
        shape(load("g (float[n] x) => (float[3,7] y) { y = vendor.Op(x) }", functions=function), "y") == "3,7"
    )


@pytest.mark.parametrize("name", ["None", '"?"'])
def test_a_placeholder_is_no_name(name):
    text = f"g (float[{name},{name}] x, float[{name}] z) => (y) {{ y = Transpose(x) }}"
    assert len(rows(load(text), "model_input(_V), value_dim_name(_V, _, Name)")) == 3
    sized = load(text, shapes={"x": (2, 3)})
    assert (shape(sized, "y"), shape(sized, "z")) == ("3,2", "?")


def test_a_dim_that_is_named_like_a_formula_equals_no_computed_one():
    graph = load('g (float[n] x, float["2*n"] z) => (y) { y = Concat <axis = 0> (x, x) }')
    assert rows(graph, 'value_dim_name("y", 0, Name), value_dim_name("z", 0, Name)') == set()


def test_small_external_tensors_are_read_where_the_file_is_there(tmp_path):
    proto = model("""g (float[12] x) => (float[?,?] y, float[?,?] z) <int64[2] stored = {3, 4}>
        { held = Constant <value = int64[2] {2, 6}> ()  y = Reshape(x, stored)  z = Reshape(x, held) }""")
    for tensor in (proto.graph.initializer[0], proto.graph.node[0].attribute[0].t):
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    path = tmp_path / "m.onnx"
    onnx.save(
        proto, path, save_as_external_data=True, location="data", size_threshold=0, convert_attribute=True
    )
    graph = pyanalyzer.load(path)
    assert (shape(graph, "y"), shape(graph, "z")) == ("3,4", "2,6")
    (tmp_path / "data").unlink()
    assert shape(pyanalyzer.load(path), "y") == "?,?"


def test_exported_facts_hold_the_inferred_shapes_and_the_findings(tmp_path):
    graph = load(STALE)
    graph.save_facts(tmp_path)
    assert stale(pyanalyzer.load(tmp_path)) == stale(graph)
    assert shape(pyanalyzer.load(tmp_path, dims={"n": 8}), "y") == "8,4"


@pytest.mark.parametrize("options", [{}, {"dims": {"n": 8}}])
def test_facts_that_may_hold_narrowed_sizes_are_not_planned(options):
    tables = {
        "node_op": [("relu", "Relu"), ("exp", "Exp")],
        "node_input": [("relu", 0, "x"), ("exp", 0, "h")],
        "node_output": [("relu", 0, "h"), ("exp", 0, "y")],
        "model_input": [("x",)],
        "model_output": [("y",)],
        "inference_outcome": [("relu", "success"), ("exp", "success")],
        "declared_value": [("x",), ("h",)],
        "value_dtype": [(name, "float32") for name in "xhy"],
        "value_rank": [(name, 1) for name in "xhy"],
        "value_shape": [("x", "n"), ("h", "1"), ("y", "1")],
        "value_dim_name": [("x", 0, "n")],
        "value_most_bytes": [("h", 4), ("y", 4)],
    }
    graph = pyanalyzer.load(tables, **options)
    assert rows(graph, "value_most_bytes(V, _)") <= {"x"}
    assert stale(graph) == {"h"}
    with pytest.raises(InputError):
        graph.plan()
