"""Cases for the patterns that remove nodes which do nothing, or which undo or repeat each other."""

import onnx

from library_cases.notation import (
    DOUBLE,
    Case,
    CaseTable,
    each,
    unranked,
)

CASES = CaseTable()


transposes = Case("t = Transpose <perm = [1, 2, 0]> (x) y = Transpose <perm = [2, 0, 1]> (t)", "T[3, 3, 3] x")
CASES.add(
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
CASES.add(
    "cast_round_trip",
    {f"cast_round_trip, {types}": casts(*types.split()) for types in EXACT},
    {types: casts(*types.split()) for types in LOSSY},
)

reshapes = Case("r = Reshape(x, [4, 2]) y = Reshape(r, [2, -1, 2])")
CASES.add(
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
CASES.add(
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
CASES.add(
    "double_relu",
    {"double_relu": relus.but(opset=7), "double_relu, integers": relus.but(dtype="int32")},
    {
        "leaky": relus.but("Relu(x) -> LeakyRelu(x)"),
        "read twice": relus.but("y = Relu(r) -> t = Relu(r) y = Sub(t, r)"),
    },
)

CASES.add(
    "identity",
    {
        "identity": Case("y = Identity(x)", opset=7),
        "identity, strings": Case("y = Identity(x)", dtype="string"),
        "identity, sequence": Case("s = SequenceConstruct(x) t = Identity(s) y = SequenceAt(t, 0:int64)"),
        "identity, optional": Case("s = Optional(x) t = Identity(s) y = OptionalGetElement(t)"),
    },
    {"Dropout in training": Case("y = Dropout(x, 0.5, 1:bool)")},
)

minus, plus = Case("y = Sub(x, 0.0)"), Case("y = Add(-0.0, x)")
CASES.add(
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

cast, like = Case("y = Cast <to = 1> (x)"), Case("y = CastLike(x, z)", "T[2, 4] x, float[3] z")
CASES.add(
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
CASES.add(
    "noop_cast_like",
    {"noop_cast_like": like.but(opset=15)},
    {
        "from float64": like.but(**DOUBLE),
        "saturates infinity": like.but("float[3] -> T[3]", dtype="float8e5m2"),
    },
)

concat = Case("y = Concat <axis = 1> (x)")
CASES.add(
    "noop_concat",
    {"noop_concat": concat},
    {
        "twice": concat.but("(x) -> (x, x)"),
        "a sequence": Case("s = SequenceConstruct(x, x) y = ConcatFromSequence <axis = 1> (s)"),
    },
)

expand, expand_as = Case("y = Expand(x, [2, 4])"), Case("s = Shape(z) y = Expand(x, s)", "T[n] x, T[n] z")
CASES.add(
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
CASES.add(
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
CASES.add(
    "noop_transpose",
    {"noop_transpose": transpose, "noop_transpose, vector": Case("y = Transpose(x)", "T[n] x")},
    {
        "square": transpose.but("0, 1 -> 1, 0"),
        "by default": transpose.but("<perm = [0, 1]> -> "),
        "first axis stays": transpose.but("0, 1 -> 0, 2, 1", "3, 3 -> 3, 3, 3"),
        "unknown rank": unranked(Case("y = Transpose(x)")),
    },
)

times, over = Case("y = Mul(1.0, x)"), Case("y = Div(x, 1.0)")
ones = {"times_one": times, "by_division": over}
CASES.add(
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
