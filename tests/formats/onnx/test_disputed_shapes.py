"""What inference claims must hold in onnxruntime, at every size, and cover the specification too."""

from itertools import product
from random import Random

import numpy as np
import onnx
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as runtime
from support import model, rows, run

import pyanalyzer
from pyanalyzer.graph import state_of

REJECTIONS = (runtime.Fail, runtime.InvalidArgument, runtime.RuntimeException)
LARGEST = 2**63 - 1


def refutations(graph, proto, feeds, sizes):
    """The claims about the outputs that a run refutes. None if onnxruntime rejects the inputs."""
    try:
        arrays = run(proto, **feeds)
    except REJECTIONS:
        return None
    real = {
        state_of(graph).reasoner.id_of("Value", output.name): array
        for output, array in zip(proto.graph.output, arrays, strict=True)
    }
    named = {}

    def size_of(name, actual):
        return named.setdefault(name, actual) if "[" in name or "#" in name else eval(name, {}, sizes)

    holds = {
        "value_rank": lambda array, rank: array.ndim == rank,
        "value_dim": lambda array, axis, size: array.shape[axis] == size,
        "value_dim_bound": lambda array, axis, most: array.shape[axis] <= most,
        "value_dim_name": lambda array, axis, name: array.shape[axis] == size_of(name, array.shape[axis]),
        "value_most_bytes": lambda array, most: array.nbytes <= most,
        "value_range": lambda array, low, high: ((low <= array) & (array <= high)).all(),
        "value_content": lambda array, text: text == ",".join(str(int(each)) for each in array.flat),
    }
    return [
        (relation, row, real[value].shape, sizes)
        for relation, test in holds.items()
        for value, *row in state_of(graph).session.rows(relation)
        if value in real and not test(real[value], *row)
    ]


def ones(*shape):
    return np.ones(shape, np.float32)


def loop(row):
    return (
        f'r = Loop(k, "") <body = b (int64 i, bool c) => (bool d, {row}) {{ d = Identity(c) row = Neg(x) }}>'
    )


DISPUTES = {
    "backward slice": ((9,), "r = Slice(x, last, end, first, last)", 36),
    "backward slice of a constant": (
        (1,),
        "s = Slice(three, last, end, first, last)  r = Cast <to = 1> (s)",
        12,
    ),
    "empty axes": ((1, 4), "s = Squeeze(x, none)  r = ReduceSum <keepdims = 0> (s, first)", 16),
    "keepdims": ((4, 3), "s = SplitToSequence <keepdims = 0> (x, one)  r = SequenceAt(s, one)", 12),
    "large slope": ((1, 3), "s = Concat <axis = 0> (x, x)  r = PRelu(x, s)", 24),
    "dilated pool": (
        (1, 1, 7),
        'r = MaxPool <auto_pad = "SAME_UPPER", kernel_shape = [3], dilations = [2]> (x)',
        28,
    ),
    "rows with no rank": ((2, 3), loop("row"), 48),
    "rows with no sizes": ((2, 3), loop("float[?,?] row"), 48),
    "stale rows": ((2, 3), loop("float[1,3] row"), 48),
    "default attribute": ((2, 2, 2, 2), "r = MeanVarianceNormalization(x)", 64),
}


@pytest.mark.parametrize("case", DISPUTES)
def test_a_plan_takes_the_larger_size_and_nothing_false_is_claimed(case):
    shape, nodes, most = DISPUTES[case]
    proto = model(f"""g (float{list(shape)} x, int64 k) => (y) <int64[1] last = {{-1}}, int64[1] first = {{0}},
        int64[1] end = {{{LARGEST}}}, int64[0] none = {{}}, int64 one = {{1}}, int64[3] three = {{1, 2, 3}}>
        {{ {nodes}  y = Exp(r) }}""")
    graph = pyanalyzer.load(proto, bounds={"k": 2}, engine="clingo")
    assert rows(graph, 'value_most_bytes("y", Most)') == {most}
    for trips in (0, 2):
        assert refutations(graph, proto, {"x": ones(*shape), "k": np.int64(trips)}, {}) == []


@pytest.mark.parametrize("opset", [19, 22])
@pytest.mark.parametrize("op", ["AveragePool", "ConvTranspose", "LpPool", "MaxPool"])
def test_windows(op, opset):
    random, ran = Random(op), 0
    for _ in range(25):
        size, kernel, stride, dilation = (random.randint(1, most) for most in (9, 3, 4, 2))
        is_pool = op.endswith("Pool")
        more = (
            f"ceil_mode = {random.randint(0, 1)}"
            if is_pool
            else f"output_padding = [{random.randrange(stride)}]"
        )
        mode, dim = random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]), random.choice([size, "n"])
        proto = model(
            f"""g (float[1,1,{dim}] x, float[1,1,{kernel}] w) => (y) {{ y = {op} <auto_pad = "{mode}", {more},
            kernel_shape = [{kernel}], strides = [{stride}], dilations = [{dilation}]> ({"x" if is_pool else "x, w"}) }}""",
            opset,
        )
        bounds = {"n": size} if dim == "n" else {}
        graph = pyanalyzer.load(proto, bounds=bounds, keep_going=True, engine="clingo")
        found = refutations(graph, proto, {"x": ones(1, 1, size), "w": ones(1, 1, kernel)}, {"n": size})
        assert not found, onnx.printer.to_text(proto)
        ran += found is not None
    assert ran > 10


def reshape_of(source, target, allowzero):
    return model(f"""g (float[n] a, float[m] b) => (y) <int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] rest = {{-1}}> {{
        n = Shape(a)  m = Shape(b)  nm = Mul(n, m)  less = Sub(n, one)  twice = Add(n, n)
        from = Concat <axis = 0> ({source})  x = ConstantOfShape(from)
        to = Concat <axis = 0> ({target})  y = Reshape <allowzero = {allowzero}> (x, to) }}""")


@pytest.mark.parametrize("seed", range(40))
def test_a_reshape_at_every_size(seed):
    random = Random(seed)
    groups = random.choice(
        [
            ["n, m, two", "nm, two", "m, twice", "two, m, n"],
            ["n, two", "twice", "two, n, one"],
            ["less, m", "m, less"],
        ]
    )
    target = random.choice(groups).split(", ")
    if random.random() < 0.5:
        target[random.randrange(len(target))] = "rest"
    proto = reshape_of(random.choice(groups), ", ".join(target), random.randint(0, 1))
    graph = pyanalyzer.load(proto, bounds=random.choice([{}, {"n": 2, "m": 2}]), engine="clingo")
    found = [
        refutations(graph, proto, {"a": ones(n), "b": ones(m)}, {"n": n, "m": m})
        for n, m in product(range(3), repeat=2)
    ]
    assert [] in found and not any(found)


@pytest.mark.parametrize(
    ("source", "target", "shape"),
    [("n, m, two", "n, m, one, two", "n,m,1,2"), ("two, n", "n, two", "n,2"), ("two, n", "n, rest", "?,?")],
)
def test_a_reshape_keeps_the_sizes_that_hold_at_zero(source, target, shape):
    assert rows(pyanalyzer.load(reshape_of(source, target, 0)), 'value_shape("y", Shape)') == {shape}


@pytest.mark.parametrize(("outputs", "shape"), [("y, flat", "n,m,4"), ("y", "n,?,4")])
def test_a_dim_is_not_zero_if_a_node_that_runs_would_fail(outputs, shape):
    proto = model(f"""g (float[n,m,4] x) => ({outputs}) <int64[2] list = {{-1, 4}}, int64[2] batch = {{0, -1}}>
        {{ dims = Shape(x)  rows = Reshape(x, list)  y = Reshape(rows, dims)  flat = Reshape(x, batch) }}""")
    assert rows(pyanalyzer.load(proto), 'value_shape("y", Shape)') == {shape}


@pytest.mark.parametrize(
    "nodes",
    [
        "more = Add(k, one)  y = Greater(more, k)",
        "a = Max(k, zero)  more = Add(a, one)  y = Greater(more, zero)",
        "s = Shape(x)  more = Add(s, end)  y = Greater(more, zero)",
        "s = Shape(x)  narrow = Cast <to = 6> (s)  back = Cast <to = 7> (narrow)  y = Equal(s, back)",
        "s = Shape <start = 1> (x)  square = Mul(s, s)  y = GreaterOrEqual(square, zero)",
        "a = Max(many, zero)  more = Add(a, one)  y = Min(more, one)",
        "y = Slice(x, zero, most32, one)",
    ],
)
def test_arithmetic_that_may_overflow(nodes):
    proto = model(f"""g (float[0,n] x, int64[1] k, int64[9] many) => (y) <int64[1] zero = {{0}}, int64[1] one = {{1}},
        int64[1] end = {{{LARGEST}}}, int64[1] most32 = {{{2**31 - 1}}}> {{ {nodes} }}""")
    n = 3_100_000_000
    feeds = {"x": ones(0, n), "k": np.int64([LARGEST]), "many": np.full(9, LARGEST)}
    assert refutations(pyanalyzer.load(proto, engine="clingo"), proto, feeds, {"n": n}) == []
