"""Raising the opset keeps what a model computes, and all that need not change."""

from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import defs, helper, numpy_helper
from support import function, model, run

import pyanalyzer
from pyanalyzer.analyses.shapes.results import value_types
from pyanalyzer.errors import InputError, RewriteError
from pyanalyzer.formats.onnx.facts import OnnxFacts
from pyanalyzer.formats.onnx.opset_steps import NEWEST, steps_between
from pyanalyzer.formats.onnx.opsets import converted_proto, raise_ir_version
from pyanalyzer.graph import state_of

X = np.random.default_rng(0).normal(size=(2, 4, 5, 6)).astype(np.float32)
TOP = 21  # onnxruntime has no kernel for RoiAlign-22


def build(nodes, opset, stored="", functions=(), result="float"):
    """`y` is flattened, so that a case need not declare its shape."""
    text = f"g (float[2,4,5,6] x) => ({result}[?,?] z) <{stored}> {{ {nodes} z = Flatten<axis=0>(y) }}"
    return model(
        text.replace("<>", "") + "".join(function(each).replace(": 18", f": {opset}") for each in functions),
        opset,
    )


def convert(proto, version=TOP, typed=True):
    types = value_types(state_of(pyanalyzer.load(proto)).session) if typed else {}
    return converted_proto(OnnxFacts(proto), version, types)


def check(proto, version=TOP, expected=None, typed=True):
    new = convert(proto, version, typed)
    onnx.checker.check_model(new, full_check=True)
    assert {each.opset_import[0].version for each in (new, *new.functions)} == {version}
    expected = run(proto, x=X)[0] if expected is None else expected.reshape(1, -1)
    np.testing.assert_allclose(run(new, x=X)[0], expected, rtol=1e-5, atol=1e-5)
    return new


def ops(body):
    return [node.op_type for node in body.node]


CHANNELS = "float[4] c = {1, 2, 3, 4}"
RUNNING = [
    (7, "y = Upsample<scales=[1.0, 1.0, 1.5, 2.5]>(x)", ""),
    (9, 'y = Upsample<mode="linear">(x, s)', "float[4] s = {1, 1, 1.5, 2}"),
    (10, "y = Resize(x, s)", "float[4] s = {1, 1, 0.7, 0.6}"),
    (10, "y = Resize(x, s)", "float[4] s = {1, 1, 2.3, 0.6}"),
    (10, 'y = Resize<mode="linear">(x, s)', "float[4] s = {1, 1, 1.7, 0.6}"),
    (11, "y = Resize(x, e, e, s)", "float[0] e = {}, int64[4] s = {2, 4, 7, 3}"),
    (9, "y = Slice<starts=[1], ends=[-1], axes=[2]>(x)", ""),
    (9, "y, i = TopK<k=2, axis=1>(x)", ""),
    (9, "y, mask = Dropout<ratio=0.3>(x)", ""),
    (9, "y = Scatter(c, i, u)", CHANNELS + ", int64[1] i = {2}, float[1] u = {9}"),
    (7, "y = BatchNormalization<spatial=1>(x, c, c, c, c)", CHANNELS),
    (
        9,
        "y, m, v, sm, sv = BatchNormalization(x, c, c, d, e)",
        CHANNELS + ", float[4] d = {1, 2, 3, 4}, float[4] e = {1, 2, 3, 4}",
    ),
    (10, "y = Clip<max=0.5>(x)", ""),
    (10, "y = Pad<pads=[0, 0, 1, 0, 0, 0, 2, 1], value=1.5>(x)", ""),
    (10, 'y = Pad<pads=[0, 0, 1, 0, 0, 0, 2, 1], mode="reflect">(x)', ""),
    (11, "y = Softmax(x)", ""),
    (11, "y = LogSoftmax<axis=-2>(x)", ""),
    (11, "y = Hardmax<axis=2>(x)", ""),
    (11, "u = Unsqueeze<axes=[0, 5]>(x) s = Squeeze<axes=[0]>(u) y = Squeeze(s)", ""),
    (11, "s = ReduceSum<axes=[1]>(x) m = ReduceMax<axes=[-1], keepdims=0>(s) y = ReduceL2(m)", ""),
    (11, "a, b = Split<axis=1, split=[1, 3]>(x) c, y, d = Split<axis=1>(b)", ""),
    (
        10,
        "y = RoiAlign<output_height=2, output_width=2>(x, r, i)",
        "float[1,4] r = {0, 1, 3, 4}, int64[1] i = {1}",
    ),
    (17, "r = Reshape(x, s) y = DFT(r)", "int64[4] s = {2, 4, 15, 2}"),
    (16, 'y = GridSample<mode="bicubic">(x, g)', "float[2,1,1,2] g = {0.1, 0.3, -0.7, 0.2}"),
    (18, "y = GroupNormalization<num_groups=2>(x, s, s)", "float[2] s = {2, 3}"),
]


@pytest.mark.parametrize(("opset", "nodes", "stored"), RUNNING)
def test_operators_keep_their_results(opset, nodes, stored):
    for version in (11, 13, 18, TOP):
        if version > opset:
            check(build(nodes, opset, stored), version)


PER_CHANNEL = np.arange(1, 5, dtype=np.float32).reshape(4, 1, 1)


@pytest.mark.parametrize(
    ("opset", "nodes", "expected"),
    [
        (6, "y = Mul<broadcast=1, axis=1>(x, c)", X * PER_CHANNEL),
        (6, "y = PRelu(x, c)", np.where(X < 0, X * PER_CHANNEL, X)),
        (1, "y = Concat(x, x)", np.concatenate([X, X], 1)),
        (1, "r = Relu<consumed_inputs=[0]>(x) y = Reshape<shape=[8, 30]>(r)", np.maximum(X, 0)),
        (1, 'i = Cast<to="INT32">(x) y = Cast<to="FLOAT">(i)', np.trunc(X)),
        (1, "y = Upsample<height_scale=2.0, width_scale=1.0>(x)", X.repeat(2, 2)),
        (6, "y = Dropout<is_test=1>(x)", X),
    ],
)
def test_operators_too_old_for_onnxruntime(opset, nodes, expected):
    for version in (9, TOP):
        check(build(nodes, opset, CHANNELS), version, expected)


def test_unknown_types_need_no_guess():
    proto = build("c = Clip<min=0.1>(x) y = Softmax<axis=3>(c)", 10)
    assert ops(check(proto).graph) == ["Constant", "Clip", "Softmax", "Flatten"]
    assert "CastLike" in ops(check(proto, typed=False).graph)
    with pytest.raises(RewriteError, match="type of its input is not known"):
        convert(proto, 13, typed=False)


def test_new_names_are_unique_across_subgraphs():
    branch = "t () => (float[?,?,?,?] {0}) {{ y_constant = Neg(x) {0} = ReduceMean<axes=[1]>(y_constant) }}"
    nodes = f"y = ReduceMean<axes=[0]>(x) w = If<then_branch={branch.format('a')}, else_branch={branch.format('b')}>(c)"
    check(build(nodes, 13, "bool c = {1}"))


def test_references_stay_references():
    inner = "inner <a, n, low> (p) => (q) { s = Softmax<axis: int=@n>(p) c = Clip<min: float=@low>(s) q = ReduceMean<axes: ints=@a>(c) }"
    outer = "outer <b> (p) => (q) { q = local.inner<a: ints=@b, n=1, low=0.01>(p) }"
    spare = "spare <a> (p) => (q) { q = Unsqueeze<axes: ints=@a>(p) }"
    nodes = "u = local.outer<b=[1]>(x) y = local.inner<a=[2], n=2, low=0.02>(u)"
    new = check(build(nodes, 10, functions=[inner, outer, spare]))
    assert new.functions[2].node[0].attribute[0].ref_attr_name == "a"


def test_a_value_is_used_where_the_calls_agree():
    top = "top <k> (p) => (q) { q, i = TopK<k: int=@k>(p) }"
    check(build("u = local.top<k=2>(x) y = local.top<k=2>(u)", 9, functions=[top]))
    with pytest.raises(RewriteError, match=r"TopK node 'u/q'.*'k' differs between the calls"):
        convert(build("u = local.top<k=3>(x) y = local.top<k=2>(u)", 9, functions=[top]))
    with pytest.raises(RewriteError, match="never called"):
        convert(build("y = Neg(x)", 9, functions=[top]))


def test_an_input_that_calls_leave_out():
    halve = "halve (p, sizes) => (q) { q, r = Split<axis=1>(p, sizes) }"
    check(build("y = local.halve(x)", 13, functions=[halve]), expected=X[:, :2])
    with pytest.raises(RewriteError, match="only some calls"):
        convert(build("u = local.halve(x) y = local.halve(u, s)", 13, "int64[2] s = {1, 1}", [halve]))


@pytest.mark.parametrize(
    ("opset", "nodes", "cause"),
    [
        (7, "y = BatchNormalization<spatial=0>(x, x, x, x, x)", "spatial=0"),
        (9, "a, b, c, y, d = BatchNormalization(x, x, x, x, x)", "saved mean"),
        (6, "y = Dropout(x)", "is_test"),
        (9, "d, y = Dropout(x)", "mask is read"),
        (6, "y = Add<broadcast=1, axis=1>(x, x)", "ranks"),
        (11, 'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn">(x, x, x)', "tf_half"),
        (10, "s = Constant<value=float[4] {1, 1, 1.05, 0.5}>() y = Resize(x, s)", "shrinks one axis"),
        (10, "y = Resize(x, x)", "scales are not known"),
        (13, "y = Gelu(x)", "no such operator"),
        (9, "y = TopK(x)", "does not fit its schema"),
    ],
)
def test_refusals_name_the_node_and_the_cause(opset, nodes, cause):
    with pytest.raises(RewriteError, match=f"^cannot convert the .* node '.*' to opset {TOP}: .*{cause}.*$"):
        convert(build(nodes, opset), typed=False)


def test_versions():
    proto = build("y = Neg(x)", 13)
    assert convert(proto, 13) == proto
    for version in (12, defs.onnx_opset_version() + 1):
        with pytest.raises(InputError):
            convert(proto, version)


def test_everything_else_stays():
    proto = build("[mean] m = ReduceMean<axes=[1]>(x) y = vendor.Softmax(m, w)", 13)
    proto.graph.node[0].doc_string = "doc"
    proto.graph.node[0].metadata_props.add(key="k", value="v")
    weight = proto.graph.initializer.add(name="w", data_type=1, dims=[2], data_location=1)
    weight.external_data.add(key="location", value="absent.bin")
    before = proto.SerializeToString()
    new = convert(proto, 18, typed=False)
    assert proto.SerializeToString() == before
    del new.graph.node[0], new.graph.node[0].input[1]
    new.graph.node[0].attribute.append(helper.make_attribute("axes", [1]))
    new.opset_import[0].version = 13
    assert new == proto


def test_old_initializers_stay_constants():
    proto = build("y = Add(x, w)", 8)
    proto.ir_version = 3
    proto.graph.initializer.append(numpy_helper.from_array(np.float32(2), "w"))
    proto.graph.input.append(helper.make_tensor_value_info("w", 1, []))
    new = check(proto, 13)
    assert (new.ir_version, len(new.graph.input)) == (7, 1)
    proto.ir_version = 4
    raise_ir_version(proto, 7)
    assert (proto.ir_version, len(proto.graph.input)) == (7, 2)


def test_every_lost_attribute_or_changed_default_has_a_step():
    schemas = [each for each in defs.get_all_schemas_with_history() if not each.domain]
    for old, new in pairwise(sorted(schemas, key=lambda each: (each.name, each.since_version))):
        if old.name == new.name and 6 < new.since_version <= NEWEST:
            kept = {name: each.default_value for name, each in new.attributes.items()}
            if any(kept.get(name) != each.default_value for name, each in old.attributes.items()):
                assert steps_between(new.name, new.since_version - 1, new.since_version), new.name
