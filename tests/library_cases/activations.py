"""Cases for the patterns that fuse an activation."""

from library_cases.notation import DOUBLE, HALF, Case, CaseTable, each

CASES = CaseTable()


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
CASES.add(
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
CASES.add(
    "gelu_tanh",
    tanhs
    | {"gelu_tanh, float16": tanh.but(**HALF), "gelu_tanh, integer exponent": tanh.but("3.0 -> 3:int64")},
    each(tanhs, "weight", "0.044715 -> 0.045")
    | {"exponent": tanh.but("3.0 -> 2.0"), "float64": tanh.but(**DOUBLE)},
)

hard = Case("g = HardSigmoid <alpha = 0.16666667> (x) y = Mul(g, x)", opset=14)
clipped = Case("r = Add(x, 3.0) g = Clip(r, 0.0, 6.0) p = Mul(x, g) y = Div(p, 6.0)", "T[8, 4] x")
CASES.add(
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

mish = Case("s = Softplus(x) g = Tanh(s) y = Mul(g, x)", opset=18)
CASES.add(
    "mish",
    {"mish": mish, "mish, float16": mish.but(**HALF)},
    {
        "Softsign": mish.but("Softplus -> Softsign"),
        "another factor": mish.but("g, x -> g, s"),
        "float64": mish.but(**DOUBLE),
    },
)

silu = Case("g = Sigmoid(x) y = Mul(g, x)")
CASES.add(
    "silu",
    {"silu": silu, "silu, float16": silu.but(**HALF), "silu, empty": silu.but("[2, 4] -> [0, 4]")},
    {
        "another factor": silu.but("g, x -> g, z", "T[2, 4] x -> T[2, 4] x, T[2, 4] z"),
        "float64": silu.but(**DOUBLE),
    },
)
