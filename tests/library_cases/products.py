"""Cases for the patterns around matrix products."""

from library_cases.notation import HALF, Case, CaseTable, unranked

CASES = CaseTable()

attention = Case(
    "s = MatMul(q, k) w = Softmax(s) y = MatMul(w, v)",
    "T[2, 3, 4] q, T[2, 4, 3] k, T[2, 3, 4] v, T[3, 3] m, bool[3, 3] hide",
)
guarded = attention.but("w = Softmax(s) -> a = Add(s, m) e = Softmax(a) n = IsNaN(e) w = Where(n, 0.0, e)")
CASES.add(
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

dense = Case("p = MatMul(x, w) y = Add(b, p)", "T[2, 4] x, T[4, 3] w, T[3] b")
batch = dense.but("[2, 4] -> [n, 4]")
CASES.add(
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
CASES.add(
    "matmul_add",
    {"matmul_add": dense.but("[2, 4] -> [n, 2, 4]"), "matmul_add, integers": dense.but(dtype="int32")},
    {"Sub": dense.but("Add -> Sub"), "read twice": dense.but("y = Add(b, p) -> t = Add(b, p) y = Mul(t, p)")},
)

turned = Case("t = Transpose <perm = [1, 0]> (w) y = Gemm(x, t)", "T[3, 3] x, T[3, 3] w, T[3] b", opset=11)
CASES.add(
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
