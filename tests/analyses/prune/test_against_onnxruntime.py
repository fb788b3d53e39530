"""Shapes, bounds and data slices, checked by running them."""

import numpy as np
import onnx
import pytest
from onnx import helper
from support import function, model, rows, run

import pyanalyzer
from pyanalyzer.graph import state_of


def one_node(op, inputs, outputs=1, **attributes):
    """Each input is a shape of random floats, an array that becomes a constant, or None."""
    random, names = np.random.default_rng(0), [f"in{i}" * (each is not None) for i, each in enumerate(inputs)]
    feeds = {
        name: random.uniform(0.5, 2, each).astype(np.float32)
        for name, each in zip(names, inputs, strict=True)
        if isinstance(each, tuple)
    }
    constants = [
        onnx.numpy_helper.from_array(np.asarray(each), name)
        for name, each in zip(names, inputs, strict=True)
        if name and name not in feeds
    ]
    domain, _, op = op.rpartition(".")
    node = helper.make_node(op, names, [f"out{i}" for i in range(outputs)], domain=domain, **attributes)
    listed = [helper.make_tensor_value_info(name, 1, None) for name in feeds]
    graph = helper.make_graph(
        [node], "g", listed, [onnx.ValueInfoProto(name=name) for name in node.output], constants
    )
    proto = helper.make_model(
        graph,
        ir_version=10,
        opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)],
    )
    return proto, feeds, pyanalyzer.load(proto, shapes={name: data.shape for name, data in feeds.items()})


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "axes"),
    [
        ("Tanh", [(4, 6)], {}, {0, 1}),
        ("Add", [(4, 1, 6), (2, 6)], {}, {0, 1, 2}),
        ("MatMul", [(2, 4, 3), (3, 6)], {}, {0, 1, 2}),
        ("Gemm", [(3, 4), (6, 3), (6,)], {"transA": 1, "transB": 1}, {0, 1}),
        (
            "Conv",
            [(2, 3, 12, 12), (4, 3, 3, 1), (4,)],
            {"strides": [2, 1], "dilations": [2, 1]},
            {0, 1, 2, 3},
        ),
        ("Conv", [(2, 4, 12), (4, 2, 3)], {"group": 2, "pads": [1, 1]}, {0, 2}),
        ("MaxPool", [(2, 4, 9)], {"kernel_shape": [3], "strides": [2]}, {0, 1, 2}),
        ("ReduceSum", [(4, 3, 6), np.int64([1])], {"keepdims": 0}, {0, 1}),
        ("ArgMax", [(4, 3, 6)], {"axis": -1}, {0, 1}),
        ("Softmax", [(4, 3, 6)], {"axis": 1}, {0, 2}),
        ("LayerNormalization", [(4, 2, 6), (6,), (6,)], {}, {0, 1}),
        ("BatchNormalization", [(2, 4, 6), (4,), (4,), (4,), (4,)], {}, {0, 1, 2}),
        ("InstanceNormalization", [(2, 4, 6), (4,), (4,)], {}, {0, 1}),
        ("Transpose", [(2, 4, 6)], {"perm": [2, 0, 1]}, {0, 1, 2}),
        ("Reshape", [(4, 6, 2), np.int64([0, 2, 3, -1])], {}, {0, 3}),
        ("Concat", [(2, 4), (2, 6)], {"axis": 1}, {0}),
        ("Gather", [(4, 3, 6), np.int64([2])], {"axis": 1}, {0, 2}),
        ("Slice", [(4, 6), np.int64([1]), np.int64([3]), np.int64([1])], {}, {0}),
    ],
)
def test_the_halves_of_a_node_join_to_the_whole(op, inputs, attributes, axes):
    proto, feeds, graph = one_node(op, inputs, **attributes)
    (whole,) = run(proto, **feeds)
    assert rows(graph, "node_split(_, Axis)") == axes
    for axis in axes:
        ((size, stride, pad),) = rows(graph, f"split_window(_, {axis}, Size, Stride, Pad)") or {(1, 1, 0)}
        middle = whole.shape[axis] // 2
        # The second half starts early by its padding, so that the outputs that see the padding can be dropped.
        for start, end, skipped in ((0, middle, 0), (middle, whole.shape[axis], pad)):
            first, last = (start - skipped) * stride, (end - 1) * stride - pad + size
            cut = dict(feeds)
            for slot, along in rows(graph, f"split_input(_, {axis}, Slot, Along)"):
                cut[f"in{slot}"] = np.split(feeds[f"in{slot}"], [first, last], along)[1]
            part = np.take(run(proto, **cut)[0], range(skipped, skipped + end - start), axis)
            np.testing.assert_allclose(part, np.take(whole, range(start, end), axis), rtol=1e-5, atol=1e-6)


def test_a_model_splits_along_the_batch_and_attention_forbids_the_sequence(engine):
    proto = model(
        """g (float[batch,seq,4] x) => (float[seq,batch,4] y) { [block] a = local.Attend(x) y = Transpose <perm = [1,0,2]> (a) }"""
        + function(
            "Attend (p) => (q) { k = Transpose <perm = [0,2,1]> (p) scores = MatMul(p, k) w = Softmax(scores) q = MatMul(w, p) }"
        )
    )
    graph, x = (
        pyanalyzer.load(proto, engine=engine),
        np.random.default_rng(0).normal(size=(4, 6, 4)).astype(np.float32),
    )
    assert rows(graph, "splittable") == {("x", 0)}
    assert ("block/scores", "its inputs are cut along different axes") in rows(
        graph, 'split_blocker("x", 1, Node, Why)'
    )
    (along,) = rows(graph, 'split_value("x", 0, "y", Along)')
    halves = [run(proto, x=half)[0] for half in np.split(x, 2, 0)]
    np.testing.assert_allclose(np.concatenate(halves, along), run(proto, x=x)[0], rtol=1e-5)


HIDDEN, SCALE, ZERO = (2, 3, 16), np.float32(0.1), np.uint8(0)


def quantized(*shape):
    return [np.ones(shape, np.uint8), SCALE, ZERO]


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "attributes"),
    [
        ("BiasGelu", [HIDDEN, (16,)], 1, {}),
        ("FusedMatMul", [(2, 4, 3), (5, 4)], 1, {"transA": 1, "transB": 1}),
        ("FusedMatMul", [(3, 2, 4), (2, 4, 5)], 1, {"transBatchA": 1}),
        ("FusedGemm", [(3, 4), (5, 4)], 1, {"transB": 1, "activation": "Relu"}),
        ("FusedConv", [(1, 3, 9, 9), (4, 3, 3, 3)], 1, {"strides": [2, 2], "activation": "Relu"}),
        ("SkipLayerNormalization", [HIDDEN, HIDDEN, (16,), (16,)], 1, {}),
        (
            "EmbedLayerNormalization",
            [np.zeros((2, 3), np.int32), None, (9, 16), (9, 16), None, (16,), (16,)],
            2,
            {},
        ),
        ("Attention", [HIDDEN, (16, 24), (24,), None, (2, 2, 2, 5, 4)], 2, {"num_heads": 2}),
        ("MultiHeadAttention", [HIDDEN, HIDDEN, (2, 3, 8)], 3, {"num_heads": 2}),
        (
            "MultiHeadAttention",
            [HIDDEN, HIDDEN, HIDDEN, None, None, None, (2, 2, 5, 8), (2, 2, 5, 8)],
            3,
            {"num_heads": 2},
        ),
        (
            "GroupQueryAttention",
            [(1, 1, 32), (1, 1, 16), (1, 1, 16), (1, 2, 5, 8), (1, 2, 5, 8), np.int32([5]), np.int32(6)],
            3,
            {"num_heads": 4, "kv_num_heads": 2},
        ),
        (
            "MatMulNBits",
            [HIDDEN, np.ones((5, 1, 8), np.uint8), (5,)],
            1,
            {"K": 16, "N": 5, "bits": 4, "block_size": 16},
        ),
        ("DynamicQuantizeMatMul", [HIDDEN, *quantized(16, 5)], 1, {}),
        ("MatMulIntegerToFloat", [quantized(2, 4)[0], quantized(4, 5)[0], SCALE, SCALE], 1, {}),
        ("QGemm", [*quantized(2, 4), *quantized(4, 5), None, SCALE, ZERO], 1, {}),
        ("QLinearAdd", [*quantized(2, 1), *quantized(5), SCALE, ZERO], 1, {}),
        ("QLinearConcat", [SCALE, ZERO, *quantized(2, 1), *quantized(2, 5)], 1, {"axis": 1}),
        ("QLinearGlobalAveragePool", [*quantized(1, 4, 4, 3), SCALE, ZERO], 1, {"channels_last": 1}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_contrib_operators(op, inputs, outputs, attributes):
    proto, feeds, graph = one_node(f"com.microsoft.{op}", inputs, outputs, **attributes)
    table = graph.shapes().set_index("value")
    del proto.graph.input[:]
    proto.graph.input.extend(
        helper.make_tensor_value_info(name, 1, data.shape) for name, data in feeds.items()
    )
    for port, real in enumerate(run(proto, **feeds)):
        found = table.loc[f"out{port}"]
        assert (found["dtype"], found["most_bytes"]) == (real.dtype.name, real.nbytes)
        assert all(dim in (size, None) for dim, size in zip(found["shape"], real.shape, strict=True))


def false_claims(proto, feeds, **options):
    """The rows about the main graph that a run refutes, and any failures."""
    reasoner = state_of(pyanalyzer.load(proto, keep_going=True, engine="clingo", **options)).reasoner
    names = [name for node in proto.graph.node for name in node.output]
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    arrays = dict(zip(names, run(proto, **feeds), strict=True)) | feeds
    real = {
        reasoner.id_of("Value", name): each for name, each in arrays.items() if not isinstance(each, list)
    }
    sizes = {}
    holds = {
        "value_rank": lambda array, rank: array.ndim == rank,
        "value_dim": lambda array, axis, size: array.shape[axis] == size,
        "value_dim_bound": lambda array, axis, most: array.shape[axis] <= most,
        "value_dim_name": lambda array, axis, name: (
            array.shape[axis] == sizes.setdefault(name, array.shape[axis])
        ),
        "value_most_bytes": lambda array, most: array.nbytes <= most,
    }
    return [
        *(
            (relation, reasoner.model.names("Value")[value], *row)
            for relation, test in holds.items()
            for value, *row in reasoner.rows(relation)
            if value in real and not test(real[value], *row)
        ),
        *reasoner.rows("inference_failure"),
        *reasoner.rows("verify_finding"),
    ]


CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 three = {3}, int64[1] second = {1}, int64[1] far = {99},
    float two = {2}, float half = {0.5}, float tenth = {0.1}, float most = {0.6}, bool yes = {1}, bool[1] go = {1},
    float[3] scales = {1, 1, 0.7}, int64[2] box = {3, 3}>"""
TRAPS = {
    "two floats made from one dim": (
        "float[n] x",
        """s = Shape(x) f = Cast <to = 1> (s) a = Mul(f, two) b = Mul(f, half) i = Cast <to = 7> (a)
        j = Cast <to = 7> (b) p = ConstantOfShape(i) y = ConstantOfShape(j)""",
        {"x": (4,)},
    ),
    "sizes of two unknown ranks": (
        "float[n] x",
        """a = Squeeze(x) v = Concat <axis = 0> (x, x) b = Squeeze(v) i = Size(a) j = Size(b)
        p = Range(zero, i, one) y = Range(zero, j, one)""",
        {"x": (4,)},
    ),
    "a first iteration repeated outside its loop": (
        "float[n] x",
        """p = Loop(three, yes, x) <body = b (int64 i, bool c, float[?] a) => (bool d, float[?] r)
        { d = Identity(c) r = Slice(a, second, far) }> y = Slice(x, second, far)""",
        {"x": (9,)},
    ),
    "parts of a sequence": (
        "float[n] x, int64[9] k",
        "s = SplitToSequence(x, k) p = SequenceAt(s, zero) y = SequenceAt(s, one)",
        {"x": (10,), "k": np.int64([2] + [1] * 8)},
    ),
    "a counter and a condition as vectors": (
        "float[n] x",
        """y = Loop(far, go) <body = b (int64[1] i, bool[1] c) => (bool[1] d, int64[1] r)
        { d = Identity(c) r = Identity(i) }>""",
        {"x": (1,)},
    ),
    "dims named ?": ('float["?"] x, float["?"] w', "y = Neg(x)", {"x": (2,), "w": (3,)}),
    "a cast like a symbolic size": ("float[n] x", "s = Size(x) y = CastLike(two, s)", {"x": (2,)}),
    "an uneven split": ("float[7,n] x", "p, y = Split <num_outputs = 2> (x)", {"x": (7, 2)}),
    "an uneven split of a bounded dim": ("float[m] x", "p, q, y = Split <num_outputs = 3> (x)", {"x": (2,)}),
    "an einsum that broadcasts": (
        "float[n,2] x, float[3,2] w",
        'y = Einsum <equation = "ij,ij->ij"> (x, w) p = Einsum <equation = "...j,...j"> (x, w)',
        {"x": (1, 2), "w": (3, 2)},
    ),
    "a scale that rounds": ("float[1,1,10] x", 'y = Resize(x, "", scales)', {"x": (1, 1, 10)}),
    "a kept aspect ratio": (
        "float[1,1,6,m] x",
        'y = Resize <axes = [2, 3], keep_aspect_ratio_policy = "not_smaller"> (x, "", "", box)',
        {"x": (1, 1, 6, 1)},
    ),
    "a range of floats": ("float[n] x", "y = Range(tenth, most, tenth)", {"x": (1,)}),
    "a window past the end": (
        "float[1,1,5] x",
        "y = MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1> (x)",
        {"x": (1, 1, 5)},
    ),
    "the non-zeros of a scalar": ("float x", "y = NonZero(x)", {"x": ()}),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_a_run_refutes_nothing(trap):
    inputs, nodes, given = TRAPS[trap]
    feeds = {
        name: np.ones(each, np.float32) if isinstance(each, tuple) else each for name, each in given.items()
    }
    proto = model(f"g ({inputs}) => (y) {CONSTANTS} {{ {nodes} }}")
    assert false_claims(proto, feeds, bounds={"m": 2} if "m]" in inputs else {}) == []


def test_a_bound_in_a_branch_says_nothing_of_the_input():
    proto = model("""g (float[n] x, bool c) => (y) { y = If(c)
        <then_branch = t () => (float[?] r) { r = Neg(x) }, else_branch = e () => (float[?] s) { s = Abs(x) }> }""")
    bounds = {"y/then_branch/r[0]": 2}
    assert rows(pyanalyzer.load(proto, bounds=bounds), "value_most_bytes") == {
        ("c", 1),
        ("y/then_branch/r", 8),
    }
    assert false_claims(proto, {"x": np.ones(9, np.float32), "c": np.array(False)}, bounds=bounds) == []


def test_layer_normalization_before_it_had_a_schema():
    proto = model("g (float[n,4] x, float[4] s) => (y) { y = LayerNormalization(x, s) }", 13)
    assert rows(pyanalyzer.load(proto), 'value_shape("y", Shape)') == {"n,4"}
    assert false_claims(proto, {"x": np.ones((3, 4), np.float32), "s": np.ones(4, np.float32)}) == []


def test_dividing_by_the_length_forbids_cutting_it():
    graph = pyanalyzer.load(
        model(
            """g (float[n,m] x) => (y) { s = Shape <end = 1> (x) f = Cast <to = 1> (s) [mean] y = Div(x, f) }"""
        )
    )
    assert rows(graph, "splittable") == {("x", 1)}
    assert rows(graph, 'split_blocker("x", 0, Node, _)') == {"mean"}
