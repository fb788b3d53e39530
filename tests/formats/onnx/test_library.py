"""The shipped patterns: each spelling fires and keeps the result, and its near misses do not fire."""

import re
from dataclasses import dataclass, replace

import numpy as np
import onnx
import pytest
from support import ROOT, cli, run

import pyanalyzer
from pyanalyzer.errors import InputError, RewriteError

LIBRARY = ROOT / "facts" / "onnx" / "patterns"
OPERAND = re.compile(r"(?:(?<=\()|(?<=, ))(-?\d[\d.e-]*|\[[-\d., ]*\])(?::(\w+))?(?=[,)][^<>]*(?:<|$))")


@dataclass(frozen=True)
class Case:
    """A model that computes `y`. The type T is `dtype`.

    An operand such as 0.5 or [0.5] is an initializer of type T, and [1, 2] one of int64, unless `:type` follows.
    """

    body: str
    inputs: str = "T[2, 4] x"
    dtype: str = "float"
    opset: int = 24
    overridable: bool = False

    def but(self, *edits, **fields):
        """Each edit is `old -> new`, in the body or the inputs."""
        case = replace(self, **fields)
        for old, new in (edit.split(" -> ") for edit in edits):
            assert old in case.body + case.inputs, old
            case = replace(case, body=case.body.replace(old, new), inputs=case.inputs.replace(old, new))
        return case

    def proto(self):
        tensors = []

        def stored(found):
            is_list = found[1].startswith("[")
            dtype = found[2] or ("int64" if is_list and "." not in found[1] else self.dtype)
            type = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(dtype.upper()))
            numbers = np.array([float(each) for each in found[1].strip("[]").split(",") if each]).astype(type)
            tensors.append(
                onnx.numpy_helper.from_array(numbers if is_list else numbers[0], f"k{len(tensors)}")
            )
            return tensors[-1].name

        body, inputs = OPERAND.sub(stored, self.body), re.sub(r"\bT\b", self.dtype, self.inputs)
        head = f'<ir_version: 12, opset_import: ["" : {self.opset}]>'
        # Were y an output, a rewrite could not remove its node, and its rank would have to be declared.
        ends = "flat = Flatten <axis = 0> (y) dims = Shape(y)"
        proto = onnx.parser.parse_model(f"{head} g ({inputs}) => (flat, int64[?] dims) {{ {body} {ends} }}")
        proto.graph.initializer.extend(tensors)
        for each in tensors * self.overridable:
            proto.graph.input.append(onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims))
        flat = onnx.shape_inference.infer_shapes(proto).graph.output[0].type.tensor_type.elem_type
        proto.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("flat", flat, [1, None]))
        onnx.checker.check_model(proto, full_check=True)
        return proto


def feeds(proto, open_size=3):
    generator, found = np.random.default_rng(0), {}
    for each in proto.graph.input:
        tensor = each.type.tensor_type
        shape = [dim.dim_value if dim.HasField("dim_value") else open_size for dim in tensor.shape.dim]
        numbers = np.asarray(generator.normal(0, 2, shape))
        type = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if type.kind == "O":
            found[each.name] = numbers.astype(str).astype(object)
        else:
            found[each.name] = (numbers > 0 if type.kind == "b" else numbers).astype(type)
    return found


def assert_same_result(before, after):
    onnx.checker.check_model(after, full_check=True)
    inputs = feeds(before)
    (old, old_shape), (new, new_shape) = run(before, **inputs), run(after, **inputs)
    assert list(new_shape) == list(old_shape)
    tolerance = {"float16": 2e-2, "float32": 1e-5}.get(old.dtype.name)
    if tolerance:
        assert (new.dtype, new.shape) == (old.dtype, old.shape)
        np.testing.assert_allclose(new, old, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(new, old, strict=True)


DOUBLE, HALF = {"dtype": "double"}, {"dtype": "float16"}
UNRANKED = "T[2, 4] raw, int64[k] target"
OF_ANY_RANK = "x = Reshape(raw, target) "

# The cases that fire, by pattern and spelling, and the near misses, by pattern.
FIRES, MISSES = {}, {}


def table(pattern, fires, misses):
    """A key of `fires` starts with the name of a spelling. That of the first spelling is the pattern's."""
    FIRES.update({(pattern, name): case for name, case in fires.items()})
    MISSES.update({(pattern, name): case for name, case in misses.items()})


def unranked(case):
    return replace(case, body=OF_ANY_RANK + case.body, inputs=case.inputs.replace("T[2, 4] x", UNRANKED))


def each(cases, why, *edits, **fields):
    """The same change to every spelling."""
    return {f"{name}, {why}": case.but(*edits, **fields) for name, case in cases.items()}


attention = Case(
    "s = MatMul(q, k) w = Softmax(s) y = MatMul(w, v)",
    "T[2, 3, 4] q, T[2, 4, 3] k, T[2, 3, 4] v, T[3, 3] m, bool[3, 3] hide",
)
guarded = attention.but("w = Softmax(s) -> a = Add(s, m) e = Softmax(a) n = IsNaN(e) w = Where(n, 0.0, e)")
table(
    "attention",
    {
        "attention": attention,
        "attention, old": attention.but(
            "w = Softmax(s) -> d = Div(s, 2.0) a = Add(m, d) w = Softmax <axis = 2> (a)", opset=11
        ),
        "attention, bias and mask": attention.but(
            "w = Softmax(s) -> d = Mul(s, 0.5) b = Add(d, m) a = Add(b, m) w = Softmax(a)"
        ),
        "guarded": guarded,
        "attention, filled": attention.but("w = Softmax(s) -> f = Where(hide, -1e4, s) w = Softmax(f)"),
        "attention, widened": attention.but(
            "w = Softmax(s) -> c = Cast <to = 1> (s) e = Softmax(c) n = Cast <to = 10> (e) w = Identity(n)",
            **HALF,
        ),
    },
    {
        "axis": attention.but("Softmax -> Softmax <axis = 1>"),
        "old default axis": attention.but(opset=11),
        "NaN becomes 1": guarded.but("0.0 -> 1.0"),
        "logarithm": attention.but("Softmax -> LogSoftmax"),
        "weights on the right": attention.but("MatMul(w, v) -> MatMul(k, w)"),
    },
)

transposes = Case("t = Transpose <perm = [1, 2, 0]> (x) y = Transpose <perm = [2, 0, 1]> (t)", "T[3, 3, 3] x")
table(
    "cancel_transposes",
    {
        "cancel_transposes": transposes,
        "cancel_transposes, by default": Case("t = Transpose(x) y = Transpose(t)", "T[n, 2, 4] x"),
    },
    {
        "same turn twice": transposes.but("[2, 0, 1] -> [1, 2, 0]"),
        "one by default": transposes.but("<perm = [2, 0, 1]> -> "),
    },
)


def casts(first, *rest):
    wide, narrow = (onnx.TensorProto.DataType.Value(name.upper()) for name in (*rest, first)[:2])
    return Case(f"w = Cast <to = {wide}> (x) y = Cast <to = {narrow}> (w)", dtype=first)


EXACT = ["float16 float", "float double", "bool float16", "uint8 int64", "int32 double"]
LOSSY = [
    "float float16", "float int64", "int32 float", "int64 double", "int8 uint8", "uint32 int32", "int8 bool",
    "float16 bfloat16", "bfloat16 float16", "float16 float8e4m3fn", "float string", "float16 float double",
]  # fmt: skip
table(
    "cast_round_trip",
    {f"cast_round_trip, {types}": casts(*types.split()) for types in EXACT},
    {types: casts(*types.split()) for types in LOSSY},
)

reshapes = Case("r = Reshape(x, [4, 2]) y = Reshape(r, [2, -1, 2])")
table(
    "chained_reshapes",
    {
        "chained_reshapes": reshapes.but(opset=7),
        "chained_reshapes, 0 in the first": reshapes.but("[4, 2] -> [0, 2, 2]"),
        "chained_reshapes, allowzero": reshapes.but("Reshape -> Reshape <allowzero = 1>"),
        "chained_reshapes, empty": Case("r = Reshape(x, [-1]) y = Reshape(r, [-1, 10])", "T[0, 4] x"),
        "chained_reshapes, to a scalar": Case("r = Reshape(x, [1]) y = Reshape(r, [])", "T[1, 1] x"),
    },
    {
        "0 first": reshapes.but("[2, -1, 2] -> [0, -1]"),
        "0 last": reshapes.but("[2, -1, 2] -> [-1, 0]"),
        "allowzero": Case("r = Reshape(x, [-1]) y = Reshape <allowzero = 1> (r, [4, 0])", "T[0, 4] x"),
        "computed shape": Case("r = Reshape(x, [-1]) s = Shape(z) y = Reshape(r, s)", "T[n, m] x, T[m, n] z"),
        "overridable": reshapes.but(overridable=True),
    },
)

negations = Case("n = Neg(x) y = Neg(n)")
table(
    "double_negation",
    {
        "double_negation": negations,
        "double_negation, integers": negations.but(dtype="int8"),
        "logical": negations.but("Neg -> Not", dtype="bool"),
    },
    {
        "Abs": negations.but("Neg(x) -> Abs(x)"),
        "bits": negations.but("Neg(x) -> BitwiseNot(x)", dtype="int32"),
        "one Not": Case("n = And(x, x) y = Not(n)", dtype="bool"),
    },
)

relus = Case("r = Relu(x) y = Relu(r)")
table(
    "double_relu",
    {"double_relu": relus.but(opset=7), "double_relu, integers": relus.but(dtype="int32")},
    {
        "leaky": relus.but("Relu(x) -> LeakyRelu(x)"),
        "read twice": relus.but("y = Relu(r) -> t = Relu(r) y = Sub(t, r)"),
    },
)

ERF = "s = Div(x, 1.41421356) e = Erf(s) r = Add(1.0, e) "
TANH = (
    "c = Pow(x, 3.0) w = Mul(0.044715, c) i = Add(x, w) s = Mul(i, 0.79788456) e = Tanh(s) r = Add(1.0, e) "
)
HALF_LAST, HALF_FIRST = "p = Mul(x, r) y = Mul(p, 0.5)", "p = Mul(0.5, x) y = Mul(p, r)"
SHARE_FIRST = "p = Mul(0.5, r) y = Mul(x, p)"
gelus = {
    "gelu": Case(ERF + HALF_LAST, opset=20),
    "half_first": Case(ERF + HALF_FIRST),
    "share_first": Case(ERF + SHARE_FIRST),
    "by_product": Case(ERF + HALF_FIRST).but("Div(x, 1.41421356) -> Mul(x, 0.70710678)"),
}
gelu = gelus["gelu"]
table(
    "gelu",
    gelus | {"gelu, float16": gelu.but(**HALF), "gelu, scalar": gelu.but("T[2, 4] -> T")},
    each(gelus, "a quarter", "0.5 -> 0.25")
    | {
        "root": gelu.but("1.41421356 -> 1.414"),
        "divided the other way": gelu.but("x, 1.41421356 -> 1.41421356, x"),
        "another factor": gelu.but("Mul(x, r) -> Mul(s, r)"),
        "a vector that raises the rank": gelu.but("0.5 -> [0.5]", "T[2, 4] -> T"),
        "overridable": gelu.but(overridable=True),
        "float64": gelu.but(**DOUBLE),
    },
)

tanhs = {
    "gelu_tanh": Case(TANH + HALF_FIRST, opset=20),
    "share_first": Case(TANH + SHARE_FIRST),
    "by_product": Case(TANH + HALF_LAST).but("c = Pow(x, 3.0) -> q = Mul(x, x) c = Mul(x, q)"),
}
tanh = tanhs["gelu_tanh"]
table(
    "gelu_tanh",
    tanhs
    | {"gelu_tanh, float16": tanh.but(**HALF), "gelu_tanh, integer exponent": tanh.but("3.0 -> 3:int64")},
    each(tanhs, "weight", "0.044715 -> 0.045")
    | {"exponent": tanh.but("3.0 -> 2.0"), "float64": tanh.but(**DOUBLE)},
)

dense = Case("p = MatMul(x, w) y = Add(b, p)", "T[2, 4] x, T[4, 3] w, T[3] b")
batch = dense.but("[2, 4] -> [n, 4]")
table(
    "gemm",
    {
        "gemm": dense.but(opset=7),
        "gemm, float16": dense.but(**HALF),
        "gemm, scalar bias": dense.but("T[3] b -> T b"),
        "gemm, column": batch.but("T[3] b -> T[n, 1] b"),
        "gemm, empty sum": dense.but("4 -> 0"),
    },
    {
        "three axes": dense.but("[2, 4] -> [1, 2, 4]"),
        "vector": dense.but("[4, 3] -> [4]", "T[3] b -> T[2] b"),
        "bias raises the rank": dense.but("T[3] b -> T[1, 1, 3] b"),
        "bias adds rows": dense.but("[2, 4] -> [1, 4]", "T[3] b -> T[2, 3] b"),
        "bias may add rows": batch.but("T[3] b -> T[2, 3] b"),
        "unnamed dims": dense.but("[2, 4] -> [?, 4]", "T[3] b -> T[?, 3] b"),
        "its own bias": dense.but("Add(b, p) -> Add(p, p)"),
        "unknown rank": unranked(dense),
        "integers": dense.but(dtype="int32"),
    },
)
table(
    "matmul_add",
    {"matmul_add": dense.but("[2, 4] -> [n, 2, 4]"), "matmul_add, integers": dense.but(dtype="int32")},
    {"Sub": dense.but("Add -> Sub"), "read twice": dense.but("y = Add(b, p) -> t = Add(b, p) y = Mul(t, p)")},
)

hard = Case("g = HardSigmoid <alpha = 0.16666667> (x) y = Mul(g, x)", opset=14)
clipped = Case("r = Add(x, 3.0) g = Clip(r, 0.0, 6.0) p = Mul(x, g) y = Div(p, 6.0)", "T[8, 4] x")
table(
    "hard_swish",
    {"hard_swish": hard, "hard_swish, float16": hard.but(**HALF), "by_clip": clipped},
    {
        "default alpha": hard.but("<alpha = 0.16666667> -> "),
        "beta": hard.but("alpha -> beta = 0.6, alpha"),
        "float64": hard.but(**DOUBLE),
        "lower top": clipped.but("0.0, 6.0 -> 0.0, 5.0"),
        "no top": clipped.but("0.0, 6.0 -> 0.0"),
        "integers": clipped.but(dtype="int32"),
    },
)

table(
    "identity",
    {
        "identity": Case("y = Identity(x)", opset=7),
        "identity, strings": Case("y = Identity(x)", dtype="string"),
        "identity, sequence": Case("s = SequenceConstruct(x) t = Identity(s) y = SequenceAt(t, 0:int64)"),
        "identity, optional": Case("s = Optional(x) t = Identity(s) y = OptionalGetElement(t)"),
    },
    {"Dropout in training": Case("y = Dropout(x, 0.5, 1:bool)")},
)

layer = Case(
    "m = ReduceMean(x, [-1]) c = Sub(x, m) s = Pow(c, 2.0) v = ReduceMean(s, [1]) p = Add(v, 0.25) "
    "d = Sqrt(p) n = Div(c, d) t = Mul(w, n) y = Add(t, b)",
    "T[4, 4] x, T[4] w, T[4] b",
)
layers = {"layer_norm": layer, "by_product": layer.but("Pow(c, 2.0) -> Mul(c, c)")}
table(
    "layer_norm",
    layers
    | {
        "layer_norm, axes as attributes": layer.but(
            "(x, [-1]) -> <axes = [1]> (x)", "(s, [1]) -> <axes = [-1]> (s)", opset=17
        ),
        "layer_norm, float16": layer.but(**HALF),
        "layer_norm, no rows": layer.but("[4, 4] -> [0, 4]"),
    },
    each(layers, "axis of the mean", "[-1] -> [0]")
    | {
        "axis of the variance": layer.but("[1] -> [-2]"),
        "two axes": layer.but("[-1] -> [0, 1]"),
        "all axes": layer.but("(x, [-1]) -> (x)"),
        "keepdims": layer.but("ReduceMean(x -> ReduceMean <keepdims = 0> (x"),
        "exponent": layer.but("2.0 -> 4.0"),
        "scale by row": layer.but("T[4] w -> T[4, 1] w"),
        "bias raises the rank": layer.but("T[4] b -> T[1, 1, 4] b"),
        "scale widens": layer.but("[4, 4] -> [4, 1]"),
        "scale may widen": layer.but("[4, 4] -> [4, n]"),
        "epsilon per column": layer.but("0.25 -> [0.1, 0.2, 0.3, 0.4]"),
        "epsilon varies": layer.but("0.25 -> e", "T[4] b -> T[4] b, T e"),
        "empty last axis": layer.but("[4, 4] -> [4, 0]", "T[4] -> T[0]"),
        "float64": layer.but(**DOUBLE),
    },
)

instance = Case(
    "m = ReduceMean(x, [2]) c = Sub(x, m) s = Pow(c, 2.0) v = ReduceMean(s, [-1]) p = Add(v, 0.25) "
    "d = Sqrt(p) y = Div(c, d)",
    "T[2, 4, 5] x",
)
instances = {"instance_norm": instance, "by_product": instance.but("Pow(c, 2.0) -> Mul(c, c)")}
table(
    "instance_norm",
    instances
    | {
        "instance_norm, any length": instance.but("[2, 4, 5] -> [b, 4, n]"),
        "instance_norm, length 1": instance.but("[2, 4, 5] -> [2, 4, 1]"),
        "instance_norm, length 0": instance.but("[2, 4, 5] -> [2, 4, 0]"),
        "instance_norm, no rows": instance.but("[2, 4, 5] -> [0, 4, 5]"),
        "instance_norm, axes as attributes": instance.but(
            "(x, [2]) -> <axes = [2]> (x)", "(s, [-1]) -> <axes = [2]> (s)", opset=12
        ),
    },
    each(instances, "axis of the mean", "[2] -> [1]")
    | {
        "axis of the variance": instance.but("[-1] -> [0]"),
        "four axes": instance.but("[2, 4, 5] -> [2, 4, 5, 3]", "[2] -> [3]"),
        "unknown channels": instance.but("[2, 4, 5] -> [2, n, 5]"),
        "no channels": instance.but("[2, 4, 5] -> [2, 0, 5]"),
        "epsilon is a vector": instance.but("0.25 -> [0.25]"),
        "a layer norm": instance.but("y = Div(c, d) -> n = Div(c, d) y = Mul(n, w)", "5] x -> 5] x, T[5] w"),
        "float64": instance.but(**DOUBLE),
    },
)

minus, plus = Case("y = Sub(x, 0.0)"), Case("y = Add(-0.0, x)")
table(
    "minus_zero",
    {"minus_zero": minus, "by_addition": plus}
    | each({"minus_zero": minus, "by_addition": plus}, "float64", **DOUBLE)
    | {"by_addition, integers": Case("y = Add(x, 0)", dtype="int64")},
    {
        "minus -0.0": minus.but("0.0 -> -0.0"),
        "plus 0.0": plus.but("-0.0 -> 0.0"),
        "from zero": minus.but("x, 0.0 -> 0.0, x"),
        "minus what is 0 in 32 bits": minus.but("0.0 -> 1e-60", **DOUBLE),
        "plus what is -0 in 32 bits": plus.but("0.0 -> 1e-60", **DOUBLE),
        "raises the rank": minus.but("0.0 -> [0.0]", "T[2, 4] -> T"),
        "overridable": minus.but(overridable=True),
    },
)

mish = Case("s = Softplus(x) g = Tanh(s) y = Mul(g, x)", opset=18)
table(
    "mish",
    {"mish": mish, "mish, float16": mish.but(**HALF)},
    {
        "Softsign": mish.but("Softplus -> Softsign"),
        "another factor": mish.but("g, x -> g, s"),
        "float64": mish.but(**DOUBLE),
    },
)

cast, like = Case("y = Cast <to = 1> (x)"), Case("y = CastLike(x, z)", "T[2, 4] x, float[3] z")
table(
    "noop_cast",
    {
        "noop_cast": cast.but(opset=7),
        "noop_cast, strings": cast.but("1 -> 8", dtype="string"),
        "noop_cast, float8": Case(
            "a = Cast <to = 17> (x) b = Cast <to = 17, saturate = 0> (a) y = Cast <to = 1> (b)"
        ),
    },
    {"from float64": cast.but(**DOUBLE), "saturates infinity": cast.but("1 -> 19", dtype="float8e5m2")},
)
table(
    "noop_cast_like",
    {"noop_cast_like": like.but(opset=15)},
    {
        "from float64": like.but(**DOUBLE),
        "saturates infinity": like.but("float[3] -> T[3]", dtype="float8e5m2"),
    },
)

concat = Case("y = Concat <axis = 1> (x)")
table(
    "noop_concat",
    {"noop_concat": concat},
    {
        "twice": concat.but("(x) -> (x, x)"),
        "a sequence": Case("s = SequenceConstruct(x, x) y = ConcatFromSequence <axis = 1> (s)"),
    },
)

expand, expand_as = Case("y = Expand(x, [2, 4])"), Case("s = Shape(z) y = Expand(x, s)", "T[n] x, T[n] z")
table(
    "noop_expand",
    {
        "noop_expand": expand,
        "noop_expand, ones": Case("y = Expand(x, [1])", "T[n, m] x"),
        "noop_expand, named": expand_as,
    },
    {
        "widens": expand.but("T[2, 4] -> T[1, 4]"),
        "may widen": expand.but("T[2, 4] -> T[n, 4]"),
        "a name like a size": expand.but('T[2, 4] -> T["2", 4]'),
        "raises the rank": expand.but("[2, 4]) -> [1, 2, 4])"),
        "empties": Case("y = Expand(x, [0])", "T[1] x"),
        "another name": expand_as.but("T[n] z -> T[m] z"),
        "unnamed dims": expand_as.but("[n] -> [?]"),
        "overridable": Case("y = Expand(x, [1])", "T[1] x", overridable=True),
        "unknown rank": unranked(expand),
    },
)

reshape, reshape_as = (
    Case("y = Reshape(x, [2, 4])"),
    Case("s = Shape(z) y = Reshape(x, s)", "T[n, m] x, T[m, n] z"),
)
table(
    "noop_reshape",
    {
        "noop_reshape": reshape,
        "noop_reshape, copied and inferred": Case("y = Reshape(x, [0, -1])", "T[n, 4] x"),
        "noop_reshape, allowzero": Case("y = Reshape <allowzero = 1> (x, [0, 4])", "T[0, 4] x"),
    },
    {
        "turned": reshape.but("[2, 4]) -> [4, 2])"),
        "raises the rank": reshape.but("[2, 4]) -> [2, 4, 1])"),
        "allowzero": Case("y = Reshape <allowzero = 1> (x, [0, 0])", "T[0, 4] x"),
        "names turned": reshape_as,
        "unnamed dims": reshape_as.but("[n, m] -> [?, ?]", "[m, n] -> [?, ?]"),
        "overridable": reshape.but(overridable=True),
        "unknown rank": unranked(reshape),
    },
)

transpose = Case("y = Transpose <perm = [0, 1]> (x)", "T[3, 3] x")
table(
    "noop_transpose",
    {"noop_transpose": transpose, "noop_transpose, vector": Case("y = Transpose(x)", "T[n] x")},
    {
        "square": transpose.but("0, 1 -> 1, 0"),
        "by default": transpose.but("<perm = [0, 1]> -> "),
        "first axis stays": transpose.but("0, 1 -> 0, 2, 1", "3, 3 -> 3, 3, 3"),
        "unknown rank": unranked(Case("y = Transpose(x)")),
    },
)

rms = Case(
    "s = Pow(x, 2.0) v = ReduceMean(s, [-1]) p = Add(v, 0.25) d = Sqrt(p) i = Reciprocal(d) n = Mul(x, i) y = Mul(w, n)",
    "T[4, 4] x, T[4] w",
    opset=23,
)
norms = {
    "rms_norm": rms,
    "one_over": rms.but("Reciprocal(d) -> Div(1.0, d)"),
    "by_division": rms.but("i = Reciprocal(d) n = Mul(x, i) -> n = Div(x, d)"),
}
WIDENED = (
    "(x, -> (f,",
    "s = Pow -> f = Cast <to = 1> (x) s = Pow",
    "y = Mul(w, n) -> h = Cast <to = 10> (n) y = Mul(w, h)",
    "0.25 -> 0.25:float",
)
widened = rms.but(*WIDENED, **HALF)
table(
    "rms_norm",
    norms
    | {
        "rms_norm, widened": widened,
        "one_over, widened": norms["one_over"].but(*WIDENED, "1.0 -> 1.0:float", **HALF),
        "by_division, widened": norms["by_division"].but(*WIDENED, **HALF),
        "rms_norm, float16": rms.but(**HALF),
    },
    each(norms, "axis", "[-1] -> [0]")
    | {
        "exponent": rms.but("2.0 -> 4.0"),
        "keepdims": rms.but("ReduceMean -> ReduceMean <keepdims = 0>"),
        "no reduction": rms.but("(s, [-1]) -> <noop_with_empty_axes = 1> (s)"),
        "two over": norms["one_over"].but("1.0 -> 2.0"),
        "scale by row": rms.but("T[4] w -> T[4, 1] w"),
        "narrowed to another type": widened.but("T[4] w -> bfloat16[4] w", "to = 10 -> to = 16"),
        "empty last axis": rms.but("[4, 4] -> [4, 0]", "T[4] -> T[0]"),
        "unknown rank": unranked(rms.but("[4, 4] -> [2, 4]")),
        "overridable": rms.but(overridable=True),
        "float64": rms.but(**DOUBLE),
    },
)

silu = Case("g = Sigmoid(x) y = Mul(g, x)")
table(
    "silu",
    {"silu": silu, "silu, float16": silu.but(**HALF), "silu, empty": silu.but("[2, 4] -> [0, 4]")},
    {
        "another factor": silu.but("g, x -> g, z", "T[2, 4] x -> T[2, 4] x, T[2, 4] z"),
        "float64": silu.but(**DOUBLE),
    },
)

times, over = Case("y = Mul(1.0, x)"), Case("y = Div(x, 1.0)")
ones = {"times_one": times, "by_division": over}
table(
    "times_one",
    ones | {"times_one, float64": times.but(**DOUBLE), "by_division, integers": over.but(dtype="int32")},
    each(ones, "1 in 32 bits", "1.0 -> 1.00000001", **DOUBLE)
    | {
        "nearly 1": times.but("1.0 -> 1.0000002"),
        "one over": over.but("x, 1.0 -> 1.0, x"),
        "widens": times.but("1.0 -> [1.0, 1.0]", "[2, 4] -> [1]"),
        "overridable": times.but(overridable=True),
    },
)

turned = Case("t = Transpose <perm = [1, 0]> (w) y = Gemm(x, t)", "T[3, 3] x, T[3, 3] w, T[3] b", opset=11)
table(
    "transposed_gemm",
    {
        "transposed_gemm": turned,
        "transposed_gemm, attributes": turned.but(
            "(x, t) -> <alpha = 0.3, beta = -2.0, transA = 1> (x, t, b)"
        ),
        "transposed_gemm, empty slot": turned.but('(x, t) -> (x, t, "")'),
        "by_default": turned.but("<perm = [1, 0]> -> ", "(x, t) -> (x, t, b)"),
    },
    {
        "not turned": turned.but("1, 0 -> 0, 1"),
        "turned again": turned.but("Gemm -> Gemm <transB = 1>"),
        "first factor": turned.but("(x, t) -> (t, x)"),
        "both factors": turned.but("(x, t) -> (t, t)"),
        "also the bias": turned.but("(x, t) -> (x, t, t)"),
    },
)


def spellings(pattern):
    names = re.findall(r"^(\w+) \(", (LIBRARY / f"{pattern}.onnxtxt").read_text(), re.MULTILINE)
    return [name for name in names if not name.startswith("replacement")]


def test_every_spelling_has_a_case_and_every_pattern_a_near_miss():
    patterns = {path.stem for path in LIBRARY.glob("*.onnxtxt")}
    assert {pattern for pattern, _ in MISSES} == patterns
    assert {(pattern, name.split(",")[0]) for pattern, name in FIRES} == {
        (pattern, name) for pattern in patterns for name in spellings(pattern)
    }


@pytest.mark.parametrize(("pattern", "name"), FIRES)
def test_it_fires_and_keeps_the_result(pattern, name):
    before = FIRES[pattern, name].proto()
    graph = pyanalyzer.load(before)
    if name in spellings(pattern)[1:]:
        matches = graph.match(pattern)
        matcher = matches.matcher
        compiled = matcher.candidates[matches[0].id].compiled
        assert compiled is matcher.compilation.spellings[spellings(pattern).index(name)]
    result = graph.rewrite(pattern, outline=True)
    (match,), after = result.rewrites.replaced, result.to_onnx()
    new_nodes = 4 if pattern == "instance_norm" else 1  # it makes its own scale and bias
    assert len(after.graph.node) <= len(before.graph.node) - max(len(match.nodes) - new_nodes, 1)
    assert_same_result(before, after)


@pytest.mark.parametrize(("pattern", "name"), MISSES)
def test_a_near_miss_does_not_fire(pattern, name):
    assert not pyanalyzer.load(MISSES[pattern, name].proto()).match(pattern)


# --- The replacements of attention, which its rules choose for each match ---

HEADS = "T[b, 2, l, 4] q, T[b, 2, 4, n] k, T[b, 2, n, 6] v, T[b, 1, l, n] m, bool[l, n] keep, T f"
unmasked = Case("s = MatMul(q, k) t = Mul(s, 0.3) w = Softmax(t) y = MatMul(w, v)", HEADS, opset=23)
masked = unmasked.but("w = Softmax(t) -> a = Add(t, m) w = Softmax(a)")
chosen_mask = masked.but("a = Add(t, m) -> c = Where(keep, 0.0, -3.4028235e38) a = Add(c, t)")
guarded_heads = masked.but("w = Softmax(a) -> e = Softmax(a) u = IsNaN(e) w = Where(u, [0.0], e)")
DIVIDED, PADDING = "Mul(s, 0.3) -> Div(s, 3.0)", "T[b, 1, l, n] m -> T[b, 1, 1, n] m"
reshaped_keys = guarded_heads.but(
    "T[b, 2, 4, n] k -> T[b, 2, n, 4] raw",
    "s = MatMul(q, k) -> all = Shape(raw) lead = Slice(all, [0], [2]) length = Slice(all, [2], [3]) "
    "flat_size = Concat <axis = 0> ([-1], length, [4]) merged = Reshape(raw, flat_size) "
    "turned = Transpose <perm = [0, 2, 1]> (merged) size = Concat <axis = 0> (lead, [4], length) "
    "split = Reshape(turned, size) k = Mul(split, [0.5]) s = MatMul(q, k)",
)
FUSED = {
    "unmasked": unmasked,
    "unscaled": unmasked.but("t = Mul(s, 0.3) -> t = Cast <to = 1> (s)"),
    "divided": unmasked.but(DIVIDED),
    "full mask": masked,
    "finite mask": chosen_mask,
    "infinite mask": chosen_mask.but("-3.4028235e38 -> hidden", "c = -> hidden = Log(0.0) c ="),
    "padding mask": masked.but(PADDING),
    "mask of one axis": masked.but("T[b, 1, l, n] m -> T[n] m"),
    "mask of one column": masked.but("T[b, 1, l, n] m -> T[2, l, 1] m"),
    "divided and masked": masked.but(DIVIDED, PADDING),
    "guarded": guarded_heads,
    "guarded padding mask": guarded_heads.but(PADDING),
    "keys transposed between Reshapes": reshaped_keys,
}
UNFUSED = {
    "three axes": (attention, "four axes"),
    "shared keys": (unmasked.but("T[b, 2, 4, n] k -> T[1, 2, 4, n] k"), "same batch"),
    "shared query": (unmasked.but("T[b, 2, l, 4] q -> T[b, 1, l, 4] q"), "same batch"),
    "keys of another batch": (reshaped_keys.but("T[b, 2, n, 4] raw -> T[c, 2, n, 4] raw"), "same batch"),
    "no queries": (unmasked.but("2, l, 4 -> 2, 0, 4"), "empty"),
    "float64": (unmasked.but(**DOUBLE), "float32"),
    "rounded weights": (
        unmasked.but("w = Softmax(t) -> e = Softmax(t) h = Cast <to = 10> (e) w = Cast <to = 1> (h)"),
        "float32",
    ),
    "negative scale": (unmasked.but("0.3 -> -0.3"), "scale"),
    "zero scale": (unmasked.but("0.3 -> 0.0"), "scale"),
    "scale varies": (unmasked.but("0.3 -> f"), "scale"),
    "scale can be overridden": (unmasked.but(overridable=True), "scale"),
    "scale per key": (unmasked.but("0.3 -> [0.3, 0.5]", ", n -> , 2"), "scale"),
    "squared scores": (unmasked.but("0.3 -> s"), "themselves"),
    "mask may widen": (masked.but("T[b, 1, l, n] m -> T[b, 1, r, n] m"), "mask"),
    "mask of five axes": (masked.but("T[b, 1, l, n] m -> T[3, b, 1, l, n] m"), "more than four"),
    "two masks": (masked.but("a = Add(t, m) -> z = Add(t, m) a = Add(z, m)"), "both"),
    "filled": (masked.but("Add(t, m) -> Where(keep, -1e4, t)"), "overwrites"),
    "old opset": (masked.but(opset=22), "--opset 23"),
}


def attention_feeds(proto, sizes, hidden):
    """Draw inputs in which the first row of each mask hides every key, by the number `hidden`."""
    generator, found = np.random.default_rng(0), {}
    for each in proto.graph.input:
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in each.type.tensor_type.shape.dim]
        found[each.name] = np.asarray(generator.normal(size=shape), np.float32)
    found["keep"] = found["keep"] > 0
    found["keep"][0] = False
    found["m"][found["m"] < -0.5] = hidden
    found["m"].reshape(-1, found["m"].shape[-1])[0] = hidden
    return found


@pytest.mark.parametrize("name", FUSED)
def test_attention_is_replaced_and_keeps_the_result_of_wholly_masked_rows(name):
    before = FUSED[name].proto()
    after = pyanalyzer.load(before).rewrite("attention").to_onnx()
    onnx.checker.check_model(after, full_check=True)
    ops = [node.op_type for node in after.graph.node]
    assert "Attention" in ops and "Softmax" not in ops
    for sizes in ({"b": 1, "l": 1, "n": 1}, {"b": 3, "l": 5, "n": 7}):
        for hidden in (-np.inf, np.finfo(np.float32).min, -1e9):
            inputs = attention_feeds(before, sizes, hidden)
            for old, new in zip(run(before, **inputs), run(after, **inputs), strict=True):
                np.testing.assert_allclose(new, old, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", UNFUSED)
def test_attention_that_the_operator_cannot_compute_is_blocked(name):
    case, reason = UNFUSED[name]
    report = pyanalyzer.load(case.proto()).rewrite("attention").rewrites
    (match,) = report.blocked
    assert not report.replaced and reason in match.reason


def fixed_but(*open_dims):
    """Unmasked attention in which every size is fixed, apart from `open_dims`."""
    inputs = re.sub(r"\b[bln]\b", lambda dim: dim[0] if dim[0] in open_dims else "3", HEADS)
    return replace(unmasked, inputs=inputs).proto()


@pytest.mark.parametrize("dim", ["b", "l", "n"])
def test_all_keeps_a_model_running_on_an_empty_input(dim):
    before = fixed_but(dim)
    result = pyanalyzer.load(before, dims={dim: 2}).rewrite("all")
    (match,) = result.rewrites.blocked
    assert "may be 0" in match.reason and "name `attention`" in match.reason
    inputs = {name: np.ones_like(array) for name, array in feeds(before, open_size=0).items()}
    for old, new in zip(run(before, **inputs), run(result.to_onnx(), **inputs), strict=True):
        np.testing.assert_array_equal(new, old, strict=True)


@pytest.mark.parametrize(
    ("open_dims", "patterns"), [((), ["all"]), (("b",), ["all", "attention"]), (("b",), ["attention", "all"])]
)
def test_attention_is_replaced_if_its_sizes_are_fixed_or_it_is_named(open_dims, patterns):
    report = pyanalyzer.load(fixed_but(*open_dims)).rewrite(patterns).rewrites
    assert [match.pattern for match in report.replaced] == ["attention"]


@pytest.mark.slow
@pytest.mark.parametrize(("pattern", "is_fused"), [("all", False), ("attention", True)])
def test_a_batch_run_too_replaces_attention_with_open_sizes_only_by_name(tmp_path, pattern, is_fused):
    onnx.save(fixed_but("b"), tmp_path / "m.onnx")
    done = cli("batch", "m.onnx", "-o", "run", "--write", "rewritten", "--pattern", pattern, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (written,) = (tmp_path / "run" / "models").rglob("*.onnx")
    assert ("Attention" in [node.op_type for node in onnx.load(written).graph.node]) == is_fused


@pytest.mark.parametrize(("second_factor", "replaced"), [("0.5", 1), ("0.25", 0), ("-0.5", 0)])
def test_attention_in_a_function_is_replaced_only_if_all_calls_agree(second_factor, replaced, engine):
    proto = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 23, "local" : 1]>
        g (float[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y) <float one = {{0.5}}, float two = {{{second_factor}}}> {{
            h = local.block(x, one)
            y = local.block(h, two)
        }}
        <domain: "local", opset_import: ["" : 23]>
        block (x, factor) => (y) {{ s = MatMul(x, x) t = Mul(s, factor) w = Softmax(t) y = MatMul(w, x) }}
    """)
    result = pyanalyzer.load(proto, engine=engine).rewrite("attention")
    assert len(result.rewrites.replaced) == replaced
    assert bool(result.rewrites.blocked) != bool(replaced)
    np.testing.assert_allclose(*(run(each, **feeds(proto)) for each in (proto, result.to_onnx())), atol=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("attention_replacement_input", "other_name", "must declare attention_replacement_input"),
        ('(Id, "unmasked")', '(Id, "misspelt")', "choose 0 replacements"),
        ('(Id, "scale", Text)', '(Id, "misspelt", Text)', "nothing binds scale"),
    ],
)
def test_a_slip_in_the_rules_that_choose_a_replacement_is_reported(tmp_path, old, new, message):
    for name in ("attention.onnxtxt", "attention.dl", "common.dl"):
        (tmp_path / name).write_text((LIBRARY / name).read_text().replace(old, new))
    with pytest.raises((InputError, RewriteError), match=message):
        pyanalyzer.load(unmasked.proto()).rewrite(tmp_path / "attention.onnxtxt")
