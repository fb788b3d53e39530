"""What `simplify` does to small models, and what it leaves alone."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from simplify_checks import checked, operators
from support import function, model, rows, run

import pyanalyzer

X = np.float32([[0.0, -0.0, np.nan, 2], [np.inf, -1, 0.5, 3]])
FEEDS = [{"x": X[:n], "flag": n == 1, "trips": n} for n in (0, 1, 2)]
BODY = "body (int64 i, bool c, float[n,4] a, float[n,4] b) => (bool d, float[n,4] p, float[n,4] q)"


def on_matrix(nodes, outputs="float[n,4] y", stored="", opset=18):
    return model(f"g (float[n,4] x, bool flag, int64 trips) => ({outputs}) <{stored}> {{ {nodes} }}", opset)


def with_weights(proto, **shapes):
    """Add positive random initializers of the given shapes."""
    generator = np.random.default_rng(0)
    for name, shape in shapes.items():
        array = generator.uniform(0.5, 2, shape).astype(np.float32)
        proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return proto


def reasons(graph):
    return {note.op: note.reason for note in graph.simplifications.unfolded}


@pytest.mark.parametrize(
    ("nodes", "stored", "left"),
    [
        ("c = Constant<value_float=4.0>() r = Sqrt(c) y = Mul(x, r)", "", "Mul"),
        ("a = Exp(x) b = Exp(x) y = Sub(a, b)", "", "Exp Sub"),
        ("a = Add(x, c) b = Add(x, d) y = Mul(a, b)", "float c = {2}, float d = {2}", "Add Mul"),
        ("a = Mul(x, c) b = Mul(x, d) y = Sub(a, b)", "float c = {0.0}, float d = {-0.0}", "Mul Mul Sub"),
        ("a = Neg(x) y = Add(a, c)", "float c = {0.0}", "Add Neg"),
        ("a = Neg(x) y = Add(a, c)", "float c = {-0.0}", "Neg"),
        ("y = Sub(x, x)", "", "Sub"),
        ("s = Shape(x) a = Expand(x, s) b = Cast<to=1>(a) c = Pad(b, p) d = Reshape(c, s) y = Neg(d)", "int64[4] p = {0,0,0,0}", "Neg"),
        ("a = Slice(x, s, e) y = Neg(a)", "int64[1] s = {0}, int64[1] e = {9223372036854775807}", "Neg"),
        ("a = Slice(x, s, e) y = Neg(a)", "int64[1] s = {0}, int64[1] e = {1}, float[n,4] a", "Neg Slice"),
        ("a = Transpose(x) b = Transpose(a) y = Neg(b)", "", "Neg"),
        ("a = Neg(x) s = Shape(a) t = Shape(x) p = ConstantOfShape(s) q = ConstantOfShape(t) r = Div(a, p) y = Max(r, q)", "", "ConstantOfShape Div Max Neg Shape"),
        ("s = Shape<end=1>(x) t = Concat<axis=0>(s, c) a = Reshape(x, t) b = Softmax(a) y = Flatten(b)", "int64[2] c = {2,2}", "Flatten Reshape Softmax"),
        ("s = SplitToSequence<axis=1>(x, two) a = SequenceAt(s, last) b = SequenceAt(s, first) y = Concat<axis=1>(a, b)", "int64 two = {2}, int64 last = {-1}, int64 first = {0}", "Concat Split"),
        (f'y, z = Loop(none, "", a0, x) <body = {BODY} {{ d = Identity(c) p = Exp(a) q = Exp(b) }}>'.replace("y, z", "a0 = Neg(x) y, z"), "int64 none = {0}", "Neg"),
    ],
)  # fmt: skip
def test_only_the_needed_nodes_are_left(nodes, stored, left):
    graph = checked(on_matrix(nodes, "float[?,4] y", stored), *FEEDS)
    assert operators(graph.to_onnx()) == left.split()


def test_a_state_that_never_changes_is_passed_as_a_plain_value():
    nodes = f'u, v = Loop(trips, "", x, x) <body = {BODY} {{ d = Identity(c) p = Add(a, b) q = Identity(b) }}> y = Mul(u, v)'
    loop, _ = checked(on_matrix(nodes), *FEEDS).to_onnx().graph.node
    assert len(loop.output) == 1


def test_a_loop_that_never_runs_still_gives_its_empty_scan_output():
    body = "body (int64 i, bool c, float[n,4] a) => (bool d, float[n,4] p, int64 q) { d = Identity(c) p = Exp(a) q = Neg(i) }"
    proto = on_matrix(
        f'y, z = Loop(none, "", x) <body = {body}>', "float[n,4] y, int64[?] z", "int64 none = {0}"
    )
    checked(proto, *FEEDS)


def test_nested_branches_with_clashing_names_are_inlined():
    def branches(then, result):
        return f"<then_branch = a () => (float[n,4] {result}) {{ {then} }}, else_branch = b () => (float[n,4] {result}) {{ {result} = Abs(x) }}>"

    inner = branches("t = Exp(x) r = Neg(t)", "r")
    first = branches(f"u = If(yes) {inner} t = Sin(u) r = Cos(t)", "r")
    nodes = (
        f"p = If(yes) {first} q = If(yes) {branches('t = Tanh(x) r = Erf(t)', 'r')} t = Add(p, q) y = Relu(t)"
    )
    graph = checked(on_matrix(nodes, stored="bool yes = {1}"), *FEEDS)
    assert operators(graph.to_onnx()) == ["Add", "Cos", "Erf", "Exp", "Neg", "Relu", "Sin", "Tanh"]


def test_a_function_is_folded_only_where_all_its_calls_agree():
    proto = model(
        "g (float[n,4] x) => (float[n,4] y) <float p = {1}, float q = {3}> { a = local.f(x, p) y = local.f(a, q) }"
        + function("f (a, c) => (y) { b = Identity(a) d = Sqrt(c) y = Mul(b, d) }")
    )
    assert operators(checked(proto, *FEEDS).to_onnx()) == ["Mul", "Sqrt", "f", "f"]


def test_a_model_of_ir_version_3_gets_no_initializer_that_is_not_an_input():
    proto = onnx.parser.parse_model(
        """<ir_version: 3, opset_import: ["" : 8]> g (float[n,4] x, float[1] w = {3}) => (float[n,4] y) {
        c = Constant<value=float[1]{4}>() r = Sqrt(c) s = Add(r, w) y = Mul(x, s) }"""
    )
    assert operators(checked(proto, *FEEDS).to_onnx()) == ["Constant", "Mul"]


def test_random_draws_are_neither_merged_nor_folded():
    proto = model(
        "g () => (float[2] y) { a = RandomNormal<shape=[2]>() b = RandomNormal<shape=[2]>() y = Sub(a, b) }"
    )
    assert operators(checked(proto).to_onnx()) == operators(proto)


def test_a_default_that_the_caller_can_override_is_no_constant():
    proto = model(
        "g (float[2] x, float[1] w = {1}) => (float[2] y) { a = Abs(w) b = Mul(x, w) y = Mul(b, a) }"
    )
    assert operators(checked(proto).to_onnx()) == operators(proto)


@pytest.mark.parametrize(
    ("nodes", "stored", "op", "reason"),
    [
        ("c = ConstantOfShape<value=float[1]{2}>(s) y = MatMul(x, c)", "int64[2] s = {4, 999}", "ConstantOfShape", "grow"),
        ("t = Transpose(w) a = MatMul(x, w) y = MatMul(a, t)", "", "Transpose", "grow"),
        ("c = DequantizeLinear(q, s) y = Mul(x, c)", "int8[4] q = {1,2,3,4}, float s = {0.5}", "DequantizeLinear", "integers"),
        ("c = Softsign(s) y = Mul(x, c)", "float s = {0.5}", "Softsign", "cannot be evaluated"),
        ("c = Log(s) y = Mul(x, c)", "float s = {-1}", "Log", "evaluating it fails"),
    ],
)  # fmt: skip
def test_a_node_that_is_not_folded_has_a_reason(nodes, stored, op, reason):
    graph = checked(with_weights(on_matrix(nodes, "float[n,?] y", stored), w=(4, 32)), *FEEDS)
    assert op in operators(graph.to_onnx())
    assert reason in reasons(graph)[op]


def test_metadata_stays():
    proto = on_matrix("a = Identity(x) y = Neg(a)")
    proto.doc_string, proto.producer_name, proto.model_version = "about", "maker", 7
    proto.graph.doc_string = proto.graph.node[1].doc_string = "kept"
    for owner in (proto, proto.graph, proto.graph.node[1]):
        owner.metadata_props.add(key="origin", value="here")
    result = checked(proto).to_onnx()
    del proto.graph.node[0]
    proto.graph.node[0].input[0] = "x"
    assert result == proto


# The product, the shapes of x, w and b, and the shape of a factor with one entry for each channel.
PRODUCTS = {
    "conv": ("Conv<group=2, pads=[1,0], strides=[2]>", (2, 4, 5), (6, 2, 3), (6,), (6, 1)),
    "transposed": ("ConvTranspose<strides=[2], output_padding=[1]>", (2, 6, 5), (6, 6, 3), (6,), (1, 6, 1)),
    "gemm": ("Gemm<alpha=0.5>", (6, 6), (6, 6), (6,), (6,)),
    "gemm_trans_b": ("Gemm<transA=1, transB=1, beta=1.0>", (6, 6), (6, 6), (1, 6), (1, 6)),
    "matmul": ("MatMul", (6, 6), (6, 6), None, (6,)),
    "transposed_groups": ("ConvTranspose<group=2>", (2, 4, 5), (4, 3, 3), (6,), (6, 1)),
    "gemm_beta": ("Gemm<beta=0.5>", (6, 6), (6, 6), (6,), (6,)),
    "gemm_no_beta": ("Gemm<beta=0.0>", (6, 6), (6, 6), (6, 6), (6,)),
}
SCALINGS = {
    "norm": "BatchNormalization<epsilon=0.25>(p, scale, shift, mean, variance)",
    "mul": "Mul(factor, p)",
    "div": "Div(p, factor)",
}


def scaled_product(product, scaling, has_bias, factor_shape=None):
    """Simplify a product that is followed by a scaling, and return the operators that are left."""
    node, x, w, b, per_channel = PRODUCTS[product]
    shapes = {"w": w, "b": b} if has_bias and b else {"w": w}
    nodes = f"p = {node}(x, {', '.join(shapes)}) y = {scaling}"
    if "factor" in scaling:
        shapes["factor"] = per_channel if factor_shape is None else factor_shape
    else:
        shapes |= dict.fromkeys(["scale", "shift", "mean", "variance"], (6,))
    proto = model(f"g (float{list(x)} x) => (float[{','.join('?' * len(x))}] y) {{ {nodes} }}")
    feed = {"x": np.random.default_rng(1).normal(size=x).astype(np.float32)}
    return operators(checked(with_weights(proto, **shapes), feed, tolerance=1e-4).to_onnx())


@pytest.mark.parametrize("has_bias", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("scaling", ["norm", "mul", pytest.param("div", marks=pytest.mark.slow)])
@pytest.mark.parametrize("product", PRODUCTS)
def test_a_scale_is_folded_into_the_weights(product, scaling, has_bias):
    assert len(scaled_product(product, SCALINGS[scaling], has_bias)) == 1


def test_a_bias_with_an_entry_for_each_row_is_not_widened():
    proto = model("g (float[6,6] x) => (float[6,6] y) { p = Gemm(x, w, b) y = Mul(p, factor) }")
    graph = checked(with_weights(proto, w=(6, 6), b=(6, 1), factor=(6,)))
    assert reasons(graph) == {"Mul": "the bias of the product would grow"}


def test_a_scale_that_overflows_stays_with_its_reason_and_the_others_are_folded():
    nodes = "p = MatMul(x, w) q = Div(p, tiny) r = MatMul(q, v) y = Mul(r, factor)"
    proto = with_weights(on_matrix(nodes, "float[n,32] y"), w=(4, 32), v=(32, 32), factor=(32,))
    proto.graph.initializer.append(numpy_helper.from_array(np.float32(1e-39), "tiny"))
    graph = checked(proto, {**FEEDS[1], "x": np.full((1, 4), 1e-30, np.float32)}, tolerance=1e-5)
    assert operators(graph.to_onnx()) == ["Div", "MatMul", "MatMul"]
    assert "scaling the weights fails: overflow" in reasons(graph)["Div"]
    assert "scale_refused.failure" in str(pyanalyzer.load(proto).why('scale_refused("q", _)'))


def test_scales_in_a_row_are_folded_inside_a_branch():
    then = "a () => (float[n,4] r) { p = MatMul(x, w) q = BatchNormalization(p, f, f, f, f) r = Mul(q, f) }"
    proto = on_matrix(
        f"y = If(flag) <then_branch = {then}, else_branch = b () => (float[n,4] r) {{ r = Abs(x) }}>"
    )
    graph = checked(
        with_weights(proto, w=(4, 4), f=(4,)), {**FEEDS[1], "x": X[1:, 1:2].repeat(4, 1)}, tolerance=1e-5
    )
    assert operators(graph.to_onnx()) == ["Abs", "Gemm", "If"]


@pytest.mark.parametrize("product", ["conv", "transposed_groups"])
def test_a_single_factor_is_folded(product):
    assert len(scaled_product(product, SCALINGS["div"], has_bias=True, factor_shape=())) == 1


@pytest.mark.parametrize(("scaling", "shape"), [("Div(factor, p)", (6,)), ("Mul(p, factor)", (6, 1))])
def test_what_is_no_scale_of_the_channels_stays(scaling, shape):
    assert len(scaled_product("gemm", scaling, has_bias=True, factor_shape=shape)) == 2


def test_a_normalisation_in_training_mode_is_not_computed_from_its_stored_statistics():
    proto = model(
        """g () => (float[2,1] y) <float[2,1] c = {1, 5}, float[1] one = {1}, float[1] zero = {0}> {
        y, mean, variance = BatchNormalization<training_mode=1>(c, one, zero, zero, one) }"""
    )
    proto.graph.node[0].output[1:] = ["", ""]
    assert "BatchNormalization" in operators(pyanalyzer.load(proto).simplify().to_onnx())


@pytest.fixture
def external(tmp_path):
    """A model whose weights lie in the side file `weights`."""
    proto = with_weights(
        on_matrix("t = Transpose(w) a = Identity(x) y = MatMul(a, t)", "float[n,64] y"), w=(64, 4)
    )
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    return tmp_path / "m.onnx"


def test_external_weights_are_folded(external, tmp_path):
    graph = pyanalyzer.load(external).simplify()
    graph.save(tmp_path / "out.onnx")
    assert rows(graph, "node_op(_, Op)") == {"MatMul"}
    np.testing.assert_array_equal(run(tmp_path / "out.onnx", **FEEDS[2]), run(external, **FEEDS[2]))


def test_absent_weights_are_not_folded(external, tmp_path):
    (tmp_path / "weights").unlink()
    graph = pyanalyzer.load(external).simplify()
    assert rows(graph, "node_op(_, Op)") == {"MatMul", "Transpose"}
    assert reasons(graph) == {"Transpose": "its weights are absent"}


@pytest.mark.parametrize(("most_held", "left"), [(1023, {"MatMul", "Transpose"}), (1024, {"MatMul"})])
def test_the_rules_limit_how_many_external_weights_are_folded(external, tmp_path, most_held, left, engine):
    (tmp_path / "limits.dl").write_text(
        ".override weight_limits\n.decl weight_limits(small_model: Bytes, most_held: Bytes)\n"
        f"weight_limits(1000, {most_held})."
    )
    graph = pyanalyzer.load(external, rules=[tmp_path / "limits.dl"], engine=engine)
    result = graph.simplify()
    assert rows(result, "node_op(_, Op)") == left
    if "Transpose" in left:
        assert reasons(result) == {"Transpose": "its weights are too large to be held in memory"}
        assert "oversized.beyond" in str(graph.why('fold_refused("t", _)'))


@pytest.mark.parametrize(("opset", "bias"), [(9, ", b"), (11, "")])
def test_a_gemm_is_scaled_in_the_oldest_opsets_that_allow_its_form(opset, bias):
    proto = on_matrix(f"p = Gemm(x, w{bias}) y = Mul(p, factor)", "float[n,32] y", opset=opset)
    graph = checked(with_weights(proto, w=(4, 32), b=(32,), factor=(32,)), *FEEDS, tolerance=1e-5)
    assert operators(graph.to_onnx()) == ["Gemm"]


def test_a_declared_shape_is_no_evidence():
    proto = on_matrix("a = Neg(x) y = Shape(a)", "int64[2] y", "float[1,4] a")
    result = pyanalyzer.load(proto).simplify().to_onnx()
    assert "Shape" in operators(result)


def test_a_very_small_model_does_not_grow_either():
    graph = checked(model("g () => (float y, float z) <float c = {2}> { y = Neg(c) z = Sqrt(c) }"), {})
    assert reasons(graph) == dict.fromkeys(["Neg", "Sqrt"], "removing it would make the file grow")
