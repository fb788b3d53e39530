"""Verification fails for wrong edits, says why, and claims nothing that it did not compare."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import cli, function, model

import pyanalyzer
from pyanalyzer import InputError, RewriteError, UnverifiedError
from pyanalyzer.analyses.verify.comparison import Tolerance, difference
from pyanalyzer.formats.onnx import weights

NEG_TO_ABS = "p (a) => (b) { b = Neg(a) } replacement (a) => (b) { b = Abs(a) }"
SMALL_ERROR = """p (a) => (b) { b = Neg(a) }
    replacement (a) => (b) { k = Constant <value_float = -%s> ()  b = Mul(a, k) }"""


def pattern(text):
    return onnx.parser.parse_model(f'<opset_import: ["" : 18]> {text}')


def rewritten(text, replacement, **options):
    graph = pyanalyzer.load(model(text), **options).rewrite(pattern(replacement), max_rounds=1)
    assert graph.rewrites.replaced
    return graph


def pruned(text, **options):
    return pyanalyzer.load(model(text), **options).prune()


def removing(op):
    return f"p (a) => (b) {{ b = {op}(a) }} replacement (a) => (b) {{ b = Identity(a) }}"


@pytest.mark.parametrize(
    ("text", "replacement"),
    [
        ("g (float[n,m] x) => (float[?,?] y) { y = Transpose(x) }", removing("Transpose")),
        ("g (float[?,?] x) => (float[?,?] y) { y = Transpose(x) }", removing("Transpose")),
        ("g (int64[n] x) => (int64[n] y) { y = Abs(x) }", removing("Abs")),
        ("g (uint8[4] x) => (uint8[4] y) { y = Sign(x) }", removing("Sign")),
        ("g (float x) => (float y) { y = Relu(x) }", removing("Relu")),
        ("g (float[64] x) => (float[1] y) { l = Log(x)  s = ReduceSum(l)  y = Neg(s) }", removing("Neg")),
        (
            "g (float[8] x) => (float[8] y) <float lo = {0}, float hi = {6}> { y = Clip(x, lo, hi) }",
            "p (a, l, h) => (b) { b = Clip(a, l, h) } replacement (a, l, h) => (b) { b = Relu(a) }",
        ),
        (
            "g (bool[n] keep, float[n] x, float[n] z) => (float[n] y) { y = Where(keep, x, z) }",
            """p (k, a, c) => (b) { b = Where(k, a, c) } replacement (k, a, c) => (b)
               { i = Constant <value_int = 0> ()  first = Gather(k, i)  b = Where(first, a, c) }""",
        ),
        (
            "g (int64[b,n] mask, int64[b,n] x) => (int64[b,n] y) { y = Mul(mask, x) }",
            "p (a, c) => (b) { b = Mul(a, c) } replacement (a, c) => (b) { b = Max(c, c) }",
        ),
        (
            """g (int64[n] ids, int64[n] kind) => (int64[n] y) <int64[2] kinds = {5, 7}>
               { k = Gather(kinds, kind)  s = Abs(ids)  y = Add(s, k) }""",
            removing("Abs"),
        ),
        (
            "g (bool p, bool q) => (bool y) { y = Xor(p, q) }",
            "p (a, c) => (b) { b = Xor(a, c) } replacement (a, c) => (b) { b = Or(a, c) }",
        ),
        (
            "g (bfloat16[8] x) => (bfloat16[8] y) { f = Cast <to = 1> (x)  n = Neg(f)  y = Cast <to = 16> (n) }",
            NEG_TO_ABS,
        ),
        ("g (float[8] x) => (float[8] y) { r = RandomNormalLike(x)  n = Neg(x)  y = Add(n, r) }", NEG_TO_ABS),
        (
            "g (float[8] x) => (float[8] y) { r = RandomNormalLike(x)  s = RandomNormalLike(x)  y = Sub(r, s) }",
            "p (a, c) => (b) { b = Sub(a, c) } replacement (a, c) => (b) { b = Sub(a, a) }",
        ),
        (
            "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 1}> { y = Pow(x, w) }",
            "p (a, c) => (b) { b = Pow(a, c) } replacement (a, c) => (b) { b = Identity(a) }",
        ),
    ],
    ids=["dims", "nameless", "negative", "bytes", "scalar", "nan", "clip", "flags", "mask", "tables", "switches", "bfloat16", "random", "merged", "default"],
)  # fmt: skip
def test_generated_inputs_expose(text, replacement):
    with pytest.raises(RewriteError, match="the output 'y' has changed"):
        rewritten(text, replacement).verify()


@pytest.mark.parametrize(
    "text",
    [
        "g (float[?,?] x, float[?,?] z) => (float[?,?] y) { y = Add(x, z) }",
        "g (float[?,?] x) => (float[?,?] y) { y = MatMul(x, x) }",
        "g (float[1,1,h,w] x) => (float[1,?,?,?] y) { y = SpaceToDepth <blocksize = 16> (x) }",
        "g (int64[n] x, int64[n] z) => (int64[n] y, int64[n] r) { y = Div(x, z)  r = Mod(x, z) }",
        "g (bfloat16[n] x) => (bfloat16[n] y, float[n] f) { y = Identity(x)  f = Cast <to = 1> (x) }",
        "g (string[n] x, seq(float[n]) s) => (string[n] y, seq(float[n]) t) { y = Identity(x)  t = Identity(s) }",
        "g (float[8] x) => (float[8] y) { unread = RandomUniformLike(x)  y = RandomUniformLike(x) }",
        """g (float[64] x, bool on) => (float[64] y) <float rate = {0.5}>
           { unread = Dropout(x, rate, on)  y = Dropout(x, rate, on) }""",
        """g (float[8] x, int64[1] i) => (float[1] y) <float[2] t = {1, 2}>
           { r = RandomNormalLike <seed = 3.0> (x)  k = Gather(t, i)  s = ReduceSum(r)  y = Add(s, k) }""",
    ],
    ids=["agreeing", "square", "image", "division", "bfloat16", "sequence", "random", "dropout", "seeded"],
)  # fmt: skip
def test_a_right_edit_passes(text):
    assert "outputs are identical" in pruned(text).verify()


def test_an_outlined_random_node_keeps_its_seed():
    graph = pyanalyzer.load(model("g (float[8] x) => (float[8] y) { r = RandomNormalLike(x)  y = Neg(r) }"))
    noise = pattern("p (a) => (b) { r = RandomNormalLike(a)  b = Neg(r) }")
    assert graph.rewrite(noise, outline=True).verify()


def test_the_settings_are_printed_and_those_of_the_user_hold():
    text = "g (float[n,m] x) => (float[n,m] y) { y = Neg(x) }"
    assert pruned(text).verify().endswith("with n=2, m=3 and with n=5, m=7")
    assert pruned(text, dims={"n": 1}, bounds={"m": 4}).verify().endswith("n=1, m=3 and with n=1, m=4")
    assert pruned(text, shapes={"x": [9, 8]}).verify().endswith("onnxruntime, with n=9, m=8")


def test_rejected_inputs_name_the_option_that_helps():
    text = "g (float[%s] x) => (float[11] y) <int64[1] s = {11}> { y = Reshape(x, s) }"
    with pytest.raises(InputError, match=r"rejects the generated inputs at n=2.*--dim n=N.*--inputs"):
        pruned(text % "n").verify()
    with pytest.raises(InputError, match="--shape"):
        pruned(text % "?").verify()
    assert pruned(text % "n", dims={"n": 11}).verify()


@pytest.mark.parametrize(
    "nodes",
    ["a = Abs(x)  e = Exp(a)  n = Neg(e)  y = Log(n)", "none = IsNaN(x)  y = Compress(x, none)"],
    ids=["nan", "empty"],
)
def test_an_output_with_no_numbers_is_not_verified(nodes):
    with pytest.raises(UnverifiedError, match="'y' is empty, NaN or infinite"):
        pruned(f"g (float[4] x) => (float[4] fine, float[?] y) {{ fine = Neg(x)  {nodes} }}").verify()


def test_a_chain_is_compared_with_what_was_loaded():
    wrong = rewritten("g (float[8] x) => (float[8] y) { a = Neg(x)  b = Exp(a)  y = Tanh(b) }", NEG_TO_ABS)
    for graph in (wrong.prune(), wrong.infer().prune(keep="b"), wrong.rewrite("all", opset=20)):
        with pytest.raises(RewriteError, match="the pattern p at 'a'"):
            graph.verify()
    with pytest.raises(RewriteError, match="the change of 'b' to Sin"):
        pruned("g (float[8] x) => (float[8] y) { b = Exp(x)  y = Tanh(b) }").with_op("b", "Sin").verify()


def test_a_value_that_the_original_lacks_is_not_verified():
    graph = rewritten("g (float[8] x) => (float[8] y) { y = Neg(x) }", SMALL_ERROR % "1.0")
    with pytest.raises(UnverifiedError, match="no such value"):
        graph.prune(keep="y/k").verify()


def test_a_kept_value_of_a_function_is_compared():
    text = "g (float[2] x) => (float[2] y) { y = local.F(x) }"
    graph = pyanalyzer.load(model(text + function("F (p) => (q) { h = Neg(p)  q = Exp(h) }")))
    assert graph.prune(keep="y/h").verify()


def test_a_failure_names_the_one_wrong_match_among_right_ones():
    graph = rewritten(
        """g (float[8] x) => (float[8] y) { e = Exp(x)  right = Abs(e)  s = Sin(x)  wrong = Abs(s)
           t = Tanh(wrong)  u = Add(t, right)  y = Abs(u) }""",
        removing("Abs"),
    )
    expected = (
        r"elements differ, by up to \d.*pattern p at 'wrong'\. The first value that diverges is 'wrong'"
    )
    with pytest.raises(RewriteError, match=expected):
        graph.verify()


def test_amplified_rounding_is_told_from_a_wrong_result():
    graph = rewritten(
        "g (float[64] x) => (float[64] y) <float big = {1e6}> { a = Neg(x)  b = Mul(a, big)  y = Sin(b) }",
        SMALL_ERROR % "1.000001",
    )
    with pytest.raises(RewriteError, match=r"diverges is 'y'.*own result 'a' is within the tolerance"):
        graph.verify()


def test_tolerances():
    graph = rewritten("g (float[8] x) => (float[8] y) { y = Neg(x) }", SMALL_ERROR % "1.01")
    assert "equal within rtol 0.02" in graph.verify(rtol=0.02)
    assert graph.verify(rtol=0, atol=1)
    for options in ({}, {"rtol": 0.001}, {"atol": 1e-6}):
        with pytest.raises(RewriteError):
            graph.verify(**options)
    for bad in (-1, float("nan"), float("inf"), "1"):
        with pytest.raises(InputError, match="rtol"):
            graph.verify(rtol=bad)


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ([1, np.nan, np.inf], [1, np.nan, np.inf], True),
        ([1, 2], [1, np.nan], False),
        ([1, np.inf], [1, 3], False),
        ([-1e9, -1e9, -1e9, 1], [-1e9, -1e9, -1e9, 2], False),
        ([0, 0, 0, 1], [0, 0, 1e-6, 1], True),
        ([100, 3], [100.5, 3], None),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_comparing_floats(old, new, is_same, dtype):
    """None stands for an error that only 16 bits excuse."""
    found = difference(np.array(old, dtype), np.array(new, dtype), Tolerance(is_exact=False))
    assert (found is None) == (dtype is not np.float32 if is_same is None else is_same)


def test_given_inputs_in_every_form(in_tmp):
    graph = rewritten("g (float[n] x) => (float[n] y) { y = Neg(x) }", NEG_TO_ABS)
    hiding, showing = np.float32([-1, -2]), np.float32([1, 2])
    np.savez("hiding.npz", x=hiding.astype(float))
    np.savez("showing.npz", x=showing)
    for number, array in enumerate((hiding, showing)):
        Path(f"data/test_data_set_{number}").mkdir(parents=True)
        onnx.save_tensor(numpy_helper.from_array(array), f"data/test_data_set_{number}/input_0.pb")
    for inputs in ("hiding.npz", "data/test_data_set_0", {"x": hiding}):
        assert "in 1 run of onnxruntime, with the given inputs" in graph.verify(inputs=inputs)
    for inputs in ("showing.npz", "data", [{"x": hiding}, {"x": showing}]):
        with pytest.raises(RewriteError):
            graph.verify(inputs=inputs)


def test_bad_inputs_get_a_clear_error(in_tmp):
    graph = pruned("g (int32[2] x) => (int32[2] y) { y = Neg(x) }")
    Path("text.npz").write_text("x = 1")
    np.savez("pickled.npz", x=np.array([{}, {}]))
    Path("data").mkdir()
    Path("data/input_0.pb").write_text("x = 1")
    for inputs, message in [
        ("absent.npz", "no inputs at"),
        ("text.npz", "no .npz file"),
        ("pickled.npz", "cannot read"),
        (".", "no input_0.pb"),
        ("data", "not an ONNX TensorProto"),
        ({"X": [1, 2]}, "did you mean 'x'"),
        ({}, "lacks the input 'x'"),
        ({"x": [0.5, 1]}, "do not fit its type"),
        ({"x": [2**40, 1]}, "do not fit its type"),
        ({"x": [1, 2, 3]}, "rejects the given inputs"),
        ([], "must be a path"),
        (3, "must be a path"),
    ]:
        with pytest.raises(InputError, match=message):
            graph.verify(inputs=inputs)


def test_a_fault_in_writing_is_caught(in_tmp, monkeypatch):
    proto = model("g (float[64] x) => (float[64] y) { a = Add(x, u)  y = Mul(a, w) }")
    proto.graph.initializer.extend(numpy_helper.from_array(np.full(64, ord(x), "f"), x) for x in "uw")
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    append = weights._append
    monkeypatch.setattr(weights, "_append", lambda *arguments: append(*arguments) * 0)
    with pytest.raises(RewriteError, match="the file as it is written"):
        pyanalyzer.load("m.onnx").prune().verify()


def test_the_command_writes_only_what_is_verified(in_tmp):
    onnx.save(model("g (float[2] x) => (float[2] y) { n = Neg(x)  y = Sqrt(n) }"), "m.onnx")
    onnx.save(pattern(NEG_TO_ABS), "wrong.onnx")
    np.savez("positive.npz", x=np.float32([1, 2]))
    before = set(in_tmp.iterdir())
    for line, status in [
        ("rewrite m.onnx wrong.onnx --verify -o out.onnx", 1),
        ("prune m.onnx --verify --inputs positive.npz -o out.onnx", 3),
        ("prune m.onnx --rtol 0.1 -o out.onnx", 2),
    ]:
        assert cli(*line.split()).returncode == status
    assert set(in_tmp.iterdir()) == before
