"""`fit` on ONNX models: what it gains, what it keeps, and what it says."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from simplify_checks import operators
from support import GE_EXAMPLE, cli, function, model, rows, run

import pyanalyzer
from pyanalyzer.analyses.slicing import search
from pyanalyzer.analyses.slicing.targets import TargetSearch
from pyanalyzer.operations import fitting

ATTENTION = "t = Transpose<perm=[0,2,1]>({x}) s = MatMul({x}, t) p = Softmax<axis=2>(s) {y} = MatMul(p, {x})"
ATTEND = ATTENTION.format(x="x", y="y")


def with_weights(proto, **shapes):
    for name, shape in shapes.items():
        numbers = np.random.default_rng(len(name)).normal(size=shape) / 8
        proto.graph.initializer.append(onnx.numpy_helper.from_array(numbers.astype(np.float32), name))
    return proto


def attention(shape="1,127,8", opset=18):
    return model(f"g (float[{shape}] x) => (float[{shape}] y) {{ {ATTEND} }}", opset)


def convolutions():
    text = """g (float[1,2,64,32] x) => (float[1,2,16,8] y) {
        a = Conv<pads=[1,1,1,1]>(x, w) b = Relu(a) c = Conv<pads=[1,1,1,1]>(b, v) d = Relu(c)
        y = Conv<strides=[4,4]>(d, u) }"""
    return with_weights(model(text), w=(16, 2, 3, 3), v=(16, 16, 3, 3), u=(2, 16, 4, 4))


def assert_same(original, fitted, *shapes):
    proto = fitted.to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    for shape in shapes:
        x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        for got, wanted in zip(run(proto, x=x), run(original, x=x), strict=True):
            assert got.shape == wanted.shape
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def test_attention_becomes_a_scan_whose_plan_has_the_reported_size():
    fitted = pyanalyzer.load(attention()).fit()
    assert_same(attention(), fitted, (1, 127, 8))
    report, plan = fitted.fitting, fitted.plan()
    assert [(each.result, each.axis, each.form) for each in report.regions] == [("y", 1, "a loop")]
    assert report.after.bytes == plan.arena_bytes + plan.outside["constants"] < report.before.bytes / 8
    assert "Scan" in report.new_operators


def test_a_capacity_is_met_with_few_parts_and_a_model_that_fits_is_not_sliced():
    graph = pyanalyzer.load(attention())
    report = graph.fit("80KiB").fitting
    assert report.fits and [each.parts for each in report.regions] == [2]
    assert not graph.fit("1MiB").fitting.regions


def test_a_model_that_gains_nothing_is_left_unsliced():
    proto = model("g (float[64,64] x) => (float[64,64] y) { a = Neg(x) y = Exp(a) }")
    assert operators(pyanalyzer.load(proto).fit().to_onnx()) == ["Exp", "Neg"]


@pytest.mark.slow
@pytest.mark.parametrize("unroll", [False, True])
def test_a_bounded_model_is_right_at_every_size_and_refuses_a_larger_one(unroll):
    proto = attention("batch,seq,8")
    fitted = pyanalyzer.load(proto, bounds={"batch": 3, "seq": 100}).fit(unroll=unroll)
    assert fitted.fitting.after.bytes < fitted.fitting.before.bytes / 4
    assert ("Scan" in operators(fitted.to_onnx())) != unroll
    assert_same(proto, fitted, *((batch, seq, 8) for batch in (0, 1, 3) for seq in (0, 1, 2, 37, 99, 100)))
    with pytest.raises(Exception, match="out of data bounds"):
        run(fitted.to_onnx(), x=np.ones((3, 101, 8), np.float32))


@pytest.mark.slow
def test_given_dims_are_fixed_in_the_inputs():
    fitted = pyanalyzer.load(attention("1,seq,8"), dims={"seq": 50}).fit()
    assert_same(attention("1,seq,8"), fitted, (1, 50, 8))
    with pytest.raises(Exception, match="invalid dimensions"):
        run(fitted.to_onnx(), x=np.ones((1, 49, 8), np.float32))


@pytest.mark.slow
def test_rows_are_sliced_within_the_batch():
    fitted = pyanalyzer.load(attention("4,256,8")).fit("48KiB").fitting
    assert [(each.depth, each.axis) for each in fitted.regions] == [(0, 0), (1, 1)]


@pytest.mark.slow
def test_halos_are_kept_where_recomputing_them_is_over_the_limit_on_arithmetic():
    graph = pyanalyzer.load(convolutions())
    for limit in (0, 0.1, 5):
        fitted = graph.fit("64KiB", extra_arithmetic=limit)
        report = fitted.fitting
        assert_same(convolutions(), fitted, (1, 2, 64, 32))
        assert report.fits and report.after.operations <= report.before.operations * (1 + limit)
        assert len(fitted.to_onnx().graph.initializer) < report.after.nodes  # the stripes share the weights
        if not limit:
            assert {each.form for each in report.regions} == {"stripes that keep their halos"}


@pytest.mark.slow
def test_stripes_may_end_before_a_view_that_flattens_them():
    proto = convolutions()
    proto.graph.node.append(onnx.helper.make_node("Flatten", ["y"], ["flat"]))
    proto.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("flat", onnx.TensorProto.FLOAT, [1, 256])
    )
    fitted = pyanalyzer.load(proto).fit("64KiB")
    assert fitted.fitting.fits
    assert_same(proto, fitted, (1, 2, 64, 32))


@pytest.mark.slow
def test_a_long_chain_is_sliced_without_trying_every_start(monkeypatch):
    monkeypatch.setattr(search, "_MODEST_EFFORT", 1000)
    monkeypatch.setattr(search, "_MOST_EFFORT", 20_000)
    chain = " ".join(f"v{n + 1} = Softmax(v{n})" for n in range(200))
    text = f"g (float[256,4] x) => (float[256,4] y) {{ v0 = MatMul(x, w) {chain} y = MatMul(v200, back) }}"
    report = pyanalyzer.load(with_weights(model(text), w=(4, 512), back=(512, 4))).fit("256KiB").fitting
    assert [each.nodes for each in report.regions] == [202]


@pytest.mark.slow
def test_a_mask_is_computed_for_each_part_and_not_kept_whole():
    layers = " ".join(
        f"""t{n} = Transpose(x{n}) s{n} = MatMul(x{n}, t{n}) m{n} = Add(s{n}, mask) p{n} = Softmax(m{n})
            x{n + 1} = MatMul(p{n}, x{n})"""
        for n in range(3)
    )
    proto = model(f"""g (float[200,8] x) => (float[200,8] x3)
        <int64 zero = {{0}}, int64 one = {{1}}, int64 end = {{200}}, int64[1] last = {{1}}, float on = {{0}}, float off = {{-99}}> {{
        x0 = Tanh(x) columns = Range(zero, end, one) rows = Unsqueeze(columns, last)
        seen = LessOrEqual(columns, rows) mask = Where(seen, on, off) {layers} }}""")
    fitted = pyanalyzer.load(proto).fit()
    assert_same(proto, fitted, (200, 8))
    assert fitted.fitting.before.constant_bytes > 200 * 200 * 4 > 4 * fitted.fitting.after.bytes


@pytest.mark.slow
def test_a_peak_inside_a_branch_or_a_function_is_sliced():
    branches = f"""g (float[1,127,8] x) => (float[1,127,8] y) <float zero = {{0}}> {{
        sum = ReduceSum<keepdims=0>(x) c = Less(sum, zero)
        y = If(c) <then_branch = a () => (float[1,127,8] u) {{ {ATTENTION.format(x="x", y="u")} }},
                   else_branch = b () => (float[1,127,8] v) {{ n = Neg(x) {ATTENTION.format(x="n", y="v")} }}> }}"""
    calls = "g (float[1,127,8] x) => (float[1,127,8] y) { a = local.F(x) y = local.F(a) }"
    for text in (branches, calls + function(f"F (x) => (y) {{ {ATTEND} }}")):
        fitted = pyanalyzer.load(model(text)).fit()
        assert len(fitted.fitting.regions) == 2
        assert fitted.fitting.after.bytes < fitted.fitting.before.bytes / 4
        assert "outputs are" in fitted.verify()


@pytest.mark.slow
def test_fixing_a_size_does_not_pile_up_constants():
    steps = " ".join(f"c{n + 1} = Sin(c{n})" for n in range(6))
    proto = model(f"""g (float[n,n] x) => (float[n,n] y) {{
        shape = Shape(x) zeros = ConstantOfShape(shape) c0 = Cos(zeros) {steps} y = MatMul(x, c6) }}""")
    fitted = pyanalyzer.load(proto, dims={"n": 100}).fit()
    assert fitted.fitting.after.bytes <= fitted.fitting.before.bytes
    assert [dim.dim_value for dim in fitted.to_onnx().graph.input[0].type.tensor_type.shape.dim] == [100, 100]
    assert "n=100" in fitted.verify()


@pytest.mark.slow
def test_a_transposed_copy_of_tied_weights_is_computed_in_parts():
    text = "g (float[1,64] x) => (float[1,64] y) { t = Transpose(w) a = MatMul(x, t) y = MatMul(a, w) }"
    proto = with_weights(model(text), w=(512, 64))
    fitted = pyanalyzer.load(proto).fit()
    assert_same(proto, fitted, (1, 64))
    assert fitted.fitting.after.bytes < fitted.fitting.before.constant_bytes / 8


@pytest.mark.slow
def test_a_formula_over_a_bounded_dim_stays_open():
    proto = model("""g (float[seq,8] x, float[total,8] k) => (float[seq,8] y) {
        t = Transpose(k) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, k) }""")
    fitted = pyanalyzer.load(proto, dims={"total": "2*seq"}, bounds={"seq": 100}).fit()
    assert fitted.fitting.regions and fitted.to_onnx().graph.input == proto.graph.input
    assert "seq=100, total=200" in fitted.verify()


@pytest.mark.slow
def test_a_stale_declaration_does_not_break_the_loop():
    proto = attention("1,seq,8")
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("t", onnx.TensorProto.FLOAT, [1, 8, 1]))
    fitted = pyanalyzer.load(proto, bounds={"seq": 100}).fit()
    assert fitted.fitting.regions
    assert_same(attention("1,seq,8"), fitted, (1, 37, 8))


@pytest.mark.slow
def test_new_values_avoid_the_names_of_declarations_that_are_left_over():
    proto = attention()
    for name in ("fit.1", "fit.2", "s.1", "y.1", "part.1"):
        proto.graph.value_info.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.BOOL, [3]))
    fitted = pyanalyzer.load(proto).fit()
    assert fitted.fitting.regions
    assert_same(proto, fitted, (1, 127, 8))


@pytest.mark.slow
def test_equal_parts_need_no_extra_arithmetic():
    report = pyanalyzer.load(attention("1,128,8")).fit(extra_arithmetic=0).fitting
    assert report.regions and report.after.operations == report.before.operations


@pytest.mark.slow
@pytest.mark.parametrize("limit", [0.0015, 0.002, 0.003])
def test_the_arithmetic_on_positions_counts_towards_the_limit(limit):
    report = pyanalyzer.load(attention("1,seq,8"), bounds={"seq": 100}).fit(extra_arithmetic=limit).fitting
    assert report.after.operations <= report.before.operations * (1 + limit)


@pytest.mark.slow
def test_a_branch_takes_a_length_from_an_input_that_it_does_not_read():
    proto = model("""g (float[n] x) => (float[n,1] y) <float zero = {0}, int64[1] one = {1}, int64[1] wide = {300}> {
        sum = ReduceSum<keepdims=0>(x) c = Less(sum, zero) s = Shape(x) to = Concat<axis=0>(s, wide)
        y = If(c) <then_branch = a () => (float[n,1] u) { e = Expand(sum, to) f = Sin(e) u = ReduceMax(f, one) },
                   else_branch = b () => (float[n,1] v) { g = Expand(sum, to) h = Cos(g) v = ReduceMax(h, one) }> }""")
    fitted = pyanalyzer.load(proto, bounds={"n": 100}).fit()
    assert len(fitted.fitting.regions) == 2
    assert_same(proto, fitted, (1,), (37,), (100,))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["s[0]", "same[0]", "hits"])
def test_a_bound_on_an_inner_value_still_holds_in_the_result(name):
    proto = model("""g (float[200,4] x) => (float[?,4] y) <int64[1] one = {1}, float zero = {0}, float[hits,hits] s> {
        sums = ReduceSum<keepdims=0>(x, one) keep = Less(sums, zero) c = Compress<axis=0>(x, keep) same = Identity(c)
        t = Transpose(same) s = MatMul(same, t) p = Softmax(s) y = MatMul(p, same) }""")
    fitted = pyanalyzer.load(proto, bounds={name: 130}).fit()
    assert fitted.fitting.regions and fitted.plan().arena_bytes < fitted.fitting.before.bytes
    assert_same(proto, fitted, (200, 4))


@pytest.mark.slow
def test_an_old_opset_gets_stripes_in_place_of_a_loop():
    fitted = pyanalyzer.load(attention(opset=9)).fit()
    assert [each.form for each in fitted.fitting.regions] == ["stripes"]
    assert_same(attention(opset=9), fitted, (1, 127, 8))


@pytest.mark.parametrize(
    ("op", "reason"),
    [("RandomNormalLike", "it draws random numbers"), ("vendor.Odd", "nothing is known of its operator")],
)
def test_a_random_or_unknown_node_stays_whole_and_is_named(op, reason):
    proto = model(f"""g (float[64,1] x) => (float[64,1] y) <int64[2] wide = {{64,256}}, float[64,256] r> {{
        e = Expand(x, wide) r = {op}(e) a = Abs(r) y = ReduceMax(a, one) }}""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([1]), "one"))
    graph = pyanalyzer.load(proto)
    assert rows(graph, 'region_blocker("y", 0, Node, Reason)') == {("r", reason)}
    assert reason in str(graph.why('region_node("y", 0, "r", 0)'))
    fitted = graph.fit(capacity=1000)
    assert operators(fitted.to_onnx()).count(op.rpartition(".")[2]) == 1
    assert fitted.fitting.fits is False
    assert f"r has no parts along axis 0 or 1, since {reason}" in fitted.fitting.advice


def test_windows_are_composed_along_a_region():
    graph = pyanalyzer.load(convolutions())
    assert rows(graph, 'region_window("y", 2, "x", 2, Size, Stride, Pad, 1)') == {(8, 4, 2)}


def test_ctrl_c_keeps_the_best_model_so_far(monkeypatch):
    keep = TargetSearch._keep

    def interrupted(targets, candidate):
        keep(targets, candidate)
        if candidate.choices:
            raise KeyboardInterrupt

    monkeypatch.setattr(TargetSearch, "_keep", interrupted)
    fitted = pyanalyzer.load(attention()).fit()
    assert fitted.fitting.is_interrupted and [each.parts for each in fitted.fitting.regions] == [2]
    assert_same(attention(), fitted, (1, 127, 8))


@pytest.mark.slow
def test_ctrl_c_while_the_result_is_checked_does_not_lose_it(monkeypatch):
    confirm = fitting.confirm

    def interrupted(*_):
        monkeypatch.setattr(fitting, "confirm", confirm)
        raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "confirm", interrupted)
    assert pyanalyzer.load(attention()).fit().fitting.regions


@pytest.mark.slow
def test_ctrl_c_between_two_attempts_keeps_the_first(monkeypatch):
    attempts = fitting._attempts

    def interrupted(*arguments):
        yield next(attempts(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "_attempts", interrupted)
    report = pyanalyzer.load(attention()).fit().fitting
    assert report.is_interrupted and report.regions


def test_a_capacity_out_of_reach_writes_the_best_model_and_names_the_floor(in_tmp):
    proto = attention()
    proto.graph.node[-1].name = "<b>"
    onnx.save(proto, "m.onnx")
    done = cli("fit", "m.onnx", "-o", "out.onnx", "--capacity", "1KiB", "--html", "fit.html")
    assert done.returncode == 1 and "Scan" in operators(onnx.load("out.onnx"))
    assert re.search(r"Floor +outputs such as y hold 4\.0 KiB", done.stdout)
    page = Path("fit.html").read_text()
    assert page.count("<polygon") == 2 and "<b>" not in page


@pytest.mark.slow
def test_verification_runs_at_the_bound_and_measures_the_runtime(in_tmp):
    onnx.save(attention("1,seq,8"), "m.onnx")
    done = cli("fit", "m.onnx", "-o", "out.onnx", "--bound", "seq=1500", "--verify", "--json")
    assert done.returncode == 0 and "seq=1500" in done.stderr and "seq=1001" in done.stderr
    before, after = re.search(r"peak went from ([\d.]+) MiB to (\S+ \w+), and a run", done.stderr).groups()
    assert float(before) > 8 and (
        after.endswith(("KiB", "bytes")) or float(after.split()[0]) < float(before) / 2
    )
    assert json.loads(done.stdout)["regions"][0]["length"] == 1500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["m.onnx", "-o", "out.onnx"], "--dim seq=N"),
        (["m.onnx", "--dim", "seq=9", "-o", "out.onnx", "--extra-arithmetic", "-1"], "0 or more"),
        (["m.onnx", "--dim", "seq=9", "-o", "out.onnx", "--schedule", "any"], "takes no schedule"),
        ([GE_EXAMPLE, "-o", "out.txt"], "cannot run nodes in parts"),
    ],
)
def test_bad_input_is_refused_with_its_cause(in_tmp, arguments, message):
    onnx.save(attention("1,seq,8"), "m.onnx")
    done = cli("fit", *arguments)
    assert done.returncode == 2 and message in done.stderr
    assert not list(Path().glob("out.*"))
