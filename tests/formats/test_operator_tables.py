"""What the tables say of ONNX operators, checked against onnxruntime; and weights that share storage."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from support import function, model, rows, run

import pyanalyzer

ATTRIBUTES = {
    "BitShift": [{"direction": "LEFT"}],
    "Cast": [{"to": 6}],
    "Gelu": [{}, {"approximate": "tanh"}],
    "Mod": [{"fmod": 1}],
}
SHAPE = (2, 3, 67)


def kernel_case(op, attributes):
    """A model of one node, and inputs for it."""
    schema, random = onnx.defs.get_schema(op, 24), np.random.default_rng(0)
    dtype = "bool" if op in ("And", "Not", "Or", "Xor") else "uint32" if op.startswith("Bit") else "float32"
    feeds = {}
    for slot in range(schema.min_input if schema.max_input < 9 else 3):
        shape = SHAPE[1:2] if op == "BatchNormalization" and slot else SHAPE
        numbers = random.uniform(-3, 3, shape) if dtype == "float32" else random.integers(0, 4, shape)
        feeds[f"in{slot}"] = numbers > 0 if (op, slot) == ("Where", 0) else numbers.astype(dtype)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), data.shape)
        for name, data in feeds.items()
    ]
    node = helper.make_node(op, list(feeds), ["y"], **attributes)
    graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name="y")])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 24)]), feeds


def is_right_in_place(proto, feeds, overwritten):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    (expected,), feeds = session.run(None, feeds), {name: data.copy() for name, data in feeds.items()}
    if expected.nbytes != feeds[overwritten].nbytes:
        return True  # the rules allow no such pair
    binding = session.io_binding()
    for name, data in feeds.items():
        binding.bind_input(name, "cpu", 0, data.dtype, data.shape, data.ctypes.data)
    binding.bind_output("y", "cpu", 0, expected.dtype, expected.shape, feeds[overwritten].ctypes.data)
    session.run_with_iobinding(binding)
    return np.array_equal(feeds[overwritten].view(expected.dtype), expected, equal_nan=True)


def test_of_the_kernels_in_the_table_only_the_tanh_gelu_is_wrong_in_place():
    table, wrong = rows(pyanalyzer.load(model("g (float x) => (float y) { y = Neg(x) }")), "op_in_place"), []
    for op, slot in sorted(table):
        for attributes in ATTRIBUTES.get(op, [{}]):
            if not is_right_in_place(*kernel_case(op, attributes), f"in{slot}"):
                wrong.append((op, attributes))
    assert wrong == [("Gelu", {"approximate": "tanh"})]


@pytest.mark.parametrize(
    ("form", "kernels", "is_in_place"), [("none", True, True), ("tanh", True, False), ("tanh", "Gelu", True)]
)
def test_the_tanh_gelu_is_in_place_only_on_the_users_word(form, kernels, is_in_place):
    text = f'g (float[4] x) => (float[4] y) {{ a = Neg(x) y = Gelu <approximate = "{form}"> (a) }}'
    graph = pyanalyzer.load(model(text, 20))
    plan = graph.plan(in_place=kernels)
    assert bool(plan.in_place) == is_in_place and graph.check(plan)


@pytest.mark.parametrize(
    ("node", "opset", "is_random"),
    [
        ("Dropout(w, rate, on)", 18, True),
        ("Dropout(w, rate, off)", 18, False),
        ("Dropout(w, rate)", 18, False),
        ("Dropout(w)", 6, True),
        ("Dropout <is_test = 1> (w)", 6, False),
        ('com.microsoft.BiasDropout(w, w, "", rate, on)', 18, True),
        ('com.microsoft.BitmaskBiasDropout(w, w, "", rate, on)', 18, True),
        ("com.microsoft.BitmaskDropout(w, rate, on)", 18, True),
        ("com.microsoft.BitmaskDropout(w, rate, off)", 18, False),
    ],
)
def test_a_dropout_of_a_weight_is_in_the_arena_if_it_trains(node, opset, is_random):
    proto = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : {opset}, "com.microsoft" : 1]> g (float[2] x) => (float[2] y)
        <float[2] w = {{1, 1}}, float rate = {{0.5}}, bool on = {{1}}, bool off = {{0}}, float[2] m>
        {{ m = {node} y = Mul(x, m) }}"""
    )
    assert ("m" in [each.name for each in pyanalyzer.load(proto).plan().tensors]) == is_random


def test_an_unread_batch_normalization_that_trains_stays():
    proto = model(
        """g (float[2,2] x) => (float[2,2] y) <float[2] s = {1, 1}, float[2] mean = {0, 0}, float[2] var = {2, 2}> {
        unread, new_mean, new_var = BatchNormalization <training_mode = 1> (x, s, s, mean, var)
        y = BatchNormalization(x, s, s, mean, var) }"""
    )
    graph = pyanalyzer.load(proto)
    assert not graph.prune().changes.nodes and graph.check(graph.plan())
    assert rows(graph, "is_written") == {"mean", "var", "new_mean", "new_var"}
    session, feeds = (
        onnxruntime.InferenceSession(proto.SerializeToString()),
        {"x": np.float32([[1, 2], [3, 9]])},
    )
    assert not np.array_equal(session.run(None, feeds), session.run(None, feeds))


def with_external(offsets):
    """The weights a, b and c, of 16 bytes each, lie at these offsets of one file."""
    proto = model(
        "g (float[4] x) => (float[4] p, float[4] q, float[4] r) { p = Add(x, a) q = Add(x, b) r = Add(x, c) }"
    )
    for name, offset in zip("abc", offsets, strict=True):
        tensor = proto.graph.initializer.add(name=name, data_type=1, dims=[4], data_location=1)
        tensor.external_data.add(key="location", value="./w.bin" if name == "b" else "w.bin")
        tensor.external_data.add(key="offset", value=str(offset))
    return proto


@pytest.mark.parametrize(
    ("offsets", "total", "freed_with_a", "freed_with_both"),
    [((0, 16, 32), 48, 16, 32), ((0, 0, 16), 32, 0, 16), ((0, 0, 0), 16, 0, 0), ((0, 4, 12), 28, 4, 12)],
)
def test_external_weights_count_each_byte_once(offsets, total, freed_with_a, freed_with_both, engine):
    graph = pyanalyzer.load(with_external(offsets), engine=engine)
    assert graph.analyze()["model"]["initializer_bytes"] == graph.plan().outside["weights"] == total
    assert graph.prune(drop="p").changes.weight_bytes == freed_with_a
    assert graph.prune(keep="r").changes.weight_bytes == freed_with_both


def test_the_constant_of_a_function_counts_once_for_all_calls():
    proto = model(
        "g (float[2] x) => (float[2] y) { a = local.F(x) y = local.F(a) }"
        + function("F (p) => (q) { k = Constant <value = float[2] {1, 2}> () q = Add(p, k) }")
    )
    assert pyanalyzer.load(proto).plan().outside["weights"] == 8


@pytest.mark.parametrize(("second_file", "total", "freed"), [("w.bin", 32, 0), ("other.bin", 64, 32)])
def test_ge_constants_in_one_side_file_count_once(second_file, total, freed, tmp_path):
    output = "output_desc { dtype: DT_FLOAT shape { dim: 8 } size: 32 }"
    constants = "".join(
        f'op {{ name: "{name}" type: "FileConstant" {output} attr {{ key: "location" value {{ s: "{file}" }} }} }}'
        for name, file in (("used", "w.bin"), ("unused", second_file))
    )
    path = tmp_path / "g.txt"
    path.write_text(
        f"""graph {{ name: "g" {constants} op {{ name: "neg" type: "Neg" input: "used:0" input_desc {{}} {output} }}
        op {{ name: "out" type: "NetOutput" input: "neg:0" input_desc {{}} }} }}"""
    )
    graph = pyanalyzer.load(path)
    assert (graph.plan().outside["weights"], graph.prune().changes.weight_bytes) == (total, freed)


CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}, int64[1] rest = {-1},
    int64[2] open = {-1, -1}, int64[2] ones = {1, 1}, float[1,1] unit = {2}, bool yes = {1}>"""
ROWS = "s = Shape(x) rows = Gather(s, zero)"
LENGTHS = {
    "a mean": ("n = Size(x) f = Cast <to = 1> (n) y = Div(x, f)", set()),
    "a division by the rows": (f"{ROWS} f = CastLike(rows, x) y = Div(x, f)", {1}),
    "a division by the columns": ("s = Shape <start = -1> (x) f = Cast <to = 1> (s) y = Div(x, f)", {0}),
    "the length of a later value": (
        "t = Transpose(x) s = Shape(t) n = Slice(s, first, second) f = Cast <to = 1> (n) y = Div(x, f)",
        {0},
    ),
    "a condition": (
        f"""{ROWS} many = Greater(rows, one) f = If(many) <
        then_branch = t () => (float a) {{ a = Constant <value_float = 1.0> () }},
        else_branch = e () => (float b) {{ b = Constant <value_float = 2.0> () }}> y = Mul(x, f)""",
        {1},
    ),
    "a trip count": (
        f"""{ROWS} f = Loop(rows, yes, unit) <body = b (int64 i, bool c, float[1,1] a) => (bool d, float[1,1] r)
        {{ d = Identity(c) r = Add(a, a) }}> y = Mul(x, f)""",
        {1},
    ),
    "counted ones": (
        """s = Shape <end = 1> (x) o = ConstantOfShape <value = float[1] {1}> (s) n = ReduceSum(o) y = Div(x, n)""",
        {1},
    ),
    "positions": (
        f"{ROWS} p = Range(zero, rows, one) f = Cast <to = 1> (p) u = Unsqueeze(f, second) y = Add(x, u)",
        {1},
    ),
    "a shape for Reshape": (
        f"{ROWS} u = Unsqueeze(rows, first) to = Concat <axis = 0> (u, rest) e = Exp(x) y = Reshape(e, to)",
        {0, 1},
    ),
    "a shape for Expand": (
        "s = Shape(x) is = Equal(s, open) to = Where(is, ones, s) e = Expand(unit, to) y = Add(x, e)",
        {0, 1},
    ),
    "repeats for Tile": ("s = Shape(x) e = Tile(unit, s) y = Add(x, e)", {0, 1}),
}


@pytest.mark.parametrize("dims", ["4,6", "n,6"])
@pytest.mark.parametrize("name", LENGTHS)
def test_an_axis_is_splittable_unless_its_length_is_computed_with(name, dims):
    nodes, axes = LENGTHS[name]
    graph = pyanalyzer.load(model(f"g (float[{dims}] x) => (float[?,?] y) {CONSTANTS} {{ {nodes} }}"))
    assert rows(graph, 'splittable("x", Axis)') == axes
    any_size = model(f"g (float[n,m] x) => (float[?,?] y) {CONSTANTS} {{ {nodes} }}")
    x = np.arange(1, 25, dtype=np.float32).reshape(4, 6)
    for axis in (0, 1):
        parts = [run(any_size, x=np.ascontiguousarray(part))[0] for part in np.split(x, [1], axis)]
        assert np.allclose(np.concatenate(parts, axis), run(any_size, x=x)[0]) == (axis in axes)


def test_the_length_of_a_mask_that_is_cut_too_blocks():
    proto = model(
        """g (float[4] x, bool[4] mask) => (float[4] y)
        { m = Cast <to = 1> (mask) n = Size(mask) f = Cast <to = 1> (n) a = Mul(x, m) [mean] y = Div(a, f) }"""
    )
    assert rows(pyanalyzer.load(proto), 'split_blocker("x", 0, Node, _)') == {"mean"}


def test_a_constant_shape_that_parts_must_change_is_listed():
    proto = model(
        "g (float[4,6] x) => (float[4,2,3] y) <int64[3] to = {4, 2, 3}> { [view] y = Reshape(x, to) }"
    )
    assert rows(pyanalyzer.load(proto), "split_resized") == {("x", 0, "view", 0)}
