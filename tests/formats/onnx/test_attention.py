"""The replacements of `attention`, which its rules choose for each match, and when they refuse one."""

import re
from dataclasses import replace

import numpy as np
import onnx
import pytest
from library_cases.notation import (
    DOUBLE,
    LIBRARY,
    Case,
    feeds,
)
from support import cli, run

import pyanalyzer
from pyanalyzer.errors import InputError, RewriteError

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
    "three axes": (
        Case("s = MatMul(q, k) w = Softmax(s) y = MatMul(w, q)", "T[2, 3, 4] q, T[2, 4, 3] k"),
        "four axes",
    ),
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
