"""Dims that are stated by others or by their place, sizes that contradict each other, and what infer asks."""

import json

import onnx
import pytest
from support import cli, model, rows

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.core.dim_formulas import dims_among

pytestmark = pytest.mark.usefixtures("in_tmp")

CACHED = """g (float[seq,4] x, float[past,4] cache, float[total,1] mask) => (float[?,4] y) {
    keys = Concat<axis=0>(cache, x)  masked = Add(keys, mask)  y = Tanh(masked) }"""
TOTAL = {"total": "seq+past"}


def shape_of(name, text=CACHED, **options):
    row = pyanalyzer.load(model(text), **options).shapes().set_index("value").loc[name]
    return row["shape"], row["most_bytes"]


@pytest.mark.parametrize(
    "options",
    [
        {"dims": {**TOTAL, "seq": 3, "past": 6}},
        {"dims": {"total": 9, "seq": "past // 2", "past": "2 * (total - 6)"}},
        {"dims": {"mask[0]": "x[0] + 'past'", "x[0]": 3, "past": 6}},
        {"dims": TOTAL, "shapes": {"x": (3, 4), "cache": (6, 4), "mask": (9, 1)}},
    ],
)
def test_a_formula_gives_a_dim_its_size(options):
    assert shape_of("mask", **options) == ((9, 1), 36)
    assert shape_of("y", **options) == ((9, 4), 144)


def test_a_formula_stays_symbolic_and_takes_the_bounds_of_its_dims():
    shape, most_bytes = shape_of("y", dims=TOTAL, bounds={"seq": 3, "past": 6})
    assert sorted(shape[0].split("+")) == ["past", "seq"] and most_bytes == 144


def test_a_bound_on_a_sum_bounds_its_parts():
    options = {"dims": {**TOTAL, "past": 6}, "bounds": {"total": 9}}
    assert shape_of("x", **options) == (("seq", 4), 48)
    assert shape_of("y", **options)[1] == 144


def test_a_bound_holds_for_a_formula_that_cannot_carry_it():
    assert shape_of("mask", dims={"total": "seq*past"}, bounds={"total": 9}) == (("total", 1), 36)
    assert shape_of("mask", dims={"total": "seq//2"}, bounds={"seq": 19}) == (("total", 1), 36)


def test_a_nameless_axis_gets_a_size_by_its_place():
    text = "g (float[?,4] x, float[?,4] z) => (float[?,4] y) { y = Concat<axis=0>(x, z) }"
    assert shape_of("y", text, dims={"x[0]": 2, "z[0]": "3*x[0]"}) == ((8, 4), 128)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--dim total=seq+pats", "no dim called 'pats' (did you mean 'past'?)"),
        ("--dim total=seq/2", "the size of total must be a whole number or a formula"),
        ("--dim total=open('x')", "the size of total must be a whole number or a formula"),
        ("--dim total=-1", "the size of total must be a whole number"),
        ("--dim total=", "expected --dim NAME=N"),
        ("--dim total=seq+past --dim seq=total-past", "a dim cannot be stated by itself"),
        ("--dim past=total-seq --dim total=2 --dim seq=3", "past=total-seq comes to -1"),
        ("--dim past=total-9 --bound total=2", "past=total-9 is below 0 at any size"),
        ("--dim total=seq//past --dim past=0", "total=seq//past divides by zero"),
        ("--dim total=seq+past --dim total=9", "--dim gives total both seq+past and 9"),
        ("--dim seq=2 --dim x[0]=3", "x[0] is the dim seq, which cannot be both 2 and 3"),
        ("--dim x[1]=3", "the model fixes it at 4"),
        ("--dim seq=9 --bound seq=8", "seq=9 is above the bound on seq, 8"),
        ("--shape x=9,4 --bound seq=8", "seq=9 is above the bound on seq, 8"),
        ("--dim total=seq+past --dim past=9 --bound total=8", "at least 9, is above the bound on total, 8"),
        ("--dim seq=9 --bound x[0]=8", "'x' is float32[9,4], above the bound of 8 on axis 0"),
        ("--dim seq=2 --shape x=3,4", "does not fit 'x', which is float32[seq,4] with seq=2"),
        (
            "--dim total=2*seq --dim seq=2 --shape mask=5,1",
            "which is 4, contradicts the shape that gives it 5",
        ),
        ("--dim total=5 --dim seq=3 --dim past=6", "inference fails at masked"),
    ],
)
def test_sizes_that_cannot_hold_get_one_line(options, message):
    onnx.save(model(CACHED), "m.onnx")
    result = cli("infer", "m.onnx", *options.split())
    assert result.returncode == 2 and message in result.stderr and result.stderr.count("\n") == 1


def test_a_position_beyond_its_table_is_a_failure():
    text = """g (float[n] x, float[8,2] table) => (float[?,2] y) <int64 zero = {0}, int64 one = {1}> {
        length = Size(x)  positions = Range(zero, length, one)  y = Gather(table, positions) }"""
    assert shape_of("y", text, dims={"n": 8})[0] == (8, 2)
    with pytest.raises(InputError, match="the index 8 lies outside an axis of 8"):
        shape_of("y", text, dims={"n": 9})


def test_verification_runs_at_sizes_that_keep_the_formula():
    summary = pyanalyzer.load(model(CACHED), dims={**TOTAL, "past": 7}).prune().verify()
    assert "seq=2, past=7, total=9" in summary and "seq=5, past=7, total=12" in summary


@pytest.mark.slow
def test_a_simplification_does_not_rely_on_a_formula():
    text = "g (float[a] x, float[b] z) => (int64[1] y) { m = Shape(x)  n = Shape(z)  y = Sub(m, n) }"
    simplified = pyanalyzer.load(model(text), dims={"a": "b"}).simplify()
    assert "Sub" in rows(simplified, "node_op(_, Op)")


def test_a_zoo_keeps_for_each_model_the_formulas_that_it_can_use():
    dims = {"total": "seq+past", "past": 6, "width": "height"}
    assert dims_among(dims, {"total", "seq", "width"}) == {"total": "seq + 6"}


@pytest.mark.slow
def test_a_batch_takes_formulas(tmp_path):
    onnx.save(model(CACHED), "cached.onnx")
    onnx.save(model("g (float[total] x) => (float[total] y) { y = Neg(x) }"), "plain.onnx")
    (tmp_path / "zoo.toml").write_text('dims = { total = "seq+past", seq = 3, past = 6 }')
    run = pyanalyzer.run_batch(["cached.onnx", "plain.onnx"], "run", config=tmp_path / "zoo.toml", jobs=1)
    shapes = run["value_shape"]
    assert set(shapes[shapes["value"] == "y"]["shape"]) == {"9,4", "9"}


SELECTS = """g (float[n] x, int64[1] length) => (int64[?,?] y) {
    hits = NonZero(x)  filler = ConstantOfShape<value = int64[1] {1}>(length)
    columns = Transpose(hits)  y = Add(columns, filler) }"""


@pytest.mark.parametrize(
    ("bounds", "advice"),
    [
        ({}, {"give it one with --dim n=N", "bound it with --bound length=N"}),
        ({"n": 5}, {"bound it with --bound length=N"}),
        ({"length": 5}, {"give it one with --dim n=N"}),
        ({"n": 5, "length": 5}, set()),
    ],
)
def test_infer_asks_only_for_what_leaves_a_size_unbounded(bounds, advice):
    report = pyanalyzer.load(model(SELECTS), bounds=bounds).inference_report()
    assert {each["advice"] for each in report["causes"]} == advice
    assert any("NonZero" in each["cause"] for each in report["bounded_causes"]) == ("n" in bounds)


def test_infer_says_where_a_numbered_dim_stands():
    onnx.save(model("g (float[batch,s70] ids) => (float[?,?] y) { y = Neg(ids) }"), "m.onnx")
    assert "the dim s70 has no size (it is axis 1 of ids)" in cli("infer", "m.onnx").stdout
    assert "s70 is axis 1 of ids" in cli("infer", "m.onnx", "--bound", "s70=4").stdout
    assert json.loads(cli("infer", "m.onnx", "--json").stdout)["numbered_dims"] == {"s70": "axis 1 of ids"}
