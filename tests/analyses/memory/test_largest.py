"""The largest size that fits into a capacity."""

import json

import onnx
import pytest
from ge_graphs import op
from support import cli, model

import pyanalyzer
from pyanalyzer import InputError

pytestmark = pytest.mark.usefixtures("in_tmp")

# The scores and their softmax are live together, so the arena grows with the square of seq.
ATTENTION = """g (float[seq,4] x) => (float[seq,4] y) {
    keys = Transpose(x)  scores = MatMul(x, keys)  weights = Softmax(scores)  y = MatMul(weights, x) }"""
CACHED = """g (float[seq,16] x, float[past,16] cache, float[total,1] mask) => (float[?,16] y) {
    keys = Concat<axis=0>(cache, x)  y = Add(keys, mask) }"""
POSITIONS = """g (float[n] x, float[100,16] table) => (float[?,16] y) <int64 zero = {0}, int64 one = {1}> {
    length = Size(x)  positions = Range(zero, length, one)  y = Gather(table, positions) }"""


def blocks_of(size):
    """Make a model that only takes multiples of `size`, and needs 64 bytes for each element."""
    return model(f"""g (float[n,16] x) => (float[?,?] y) <int64[2] to = {{-1, {16 * size}}}> {{
        blocks = Reshape(x, to)  y = Neg(blocks) }}""")


def test_the_size_fits_and_the_next_does_not():
    found = pyanalyzer.load(model(ATTENTION)).largest("seq", "1MB")
    arenas = [pyanalyzer.load(model(ATTENTION), dims={"seq": n}).plan().arena_bytes for n in (353, 354)]
    assert arenas[0] <= 10**6 < arenas[1]
    assert found.size == 353 and found.plan.arena_bytes == arenas[0] and found.graph.check(found.plan)
    assert len(found.arenas) <= 4 and found.reason == f"seq=354 needs at least {arenas[1]:,} bytes"


@pytest.mark.slow
@pytest.mark.parametrize("multiple", [14, 32])
def test_sizes_that_the_model_cannot_take_are_skipped(multiple):
    found = pyanalyzer.load(blocks_of(multiple)).largest("n", 64 * 1000)
    assert found.size == 1000 // multiple * multiple
    assert found.reason.startswith(
        f"n={found.size + multiple}, the next size that the model was found to take,"
    )


@pytest.mark.slow
def test_the_end_of_a_table_ends_the_search():
    found = pyanalyzer.load(model(POSITIONS)).largest("n", "1.5GiB")
    assert found.size == 100 and "at 101, inference fails at y: the index 100" in found.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "size", "reason"),
    [
        ({}, 90, "seq=91 needs at least"),
        ({"bounds": {"seq": 50}}, 50, "that is its bound"),
        ({"bounds": {"total": 50}}, 40, "total=51 is above the bound on total, 50"),
    ],
)
def test_formulas_and_bounds_follow_the_size(options, size, reason):
    graph = pyanalyzer.load(model(CACHED), dims={"total": "seq+past", "past": 10}, **options)
    found = graph.largest("seq", 64 * 100)
    assert found.size == size and reason in found.reason


@pytest.mark.slow
def test_a_given_size_is_where_the_search_starts():
    with pytest.raises(InputError, match="--dim gives a size to start from"):
        pyanalyzer.load(blocks_of(75)).largest("n", "1MB")
    assert pyanalyzer.load(blocks_of(75), dims={"n": 75}).largest("n", 64 * 100).size == 75
    assert pyanalyzer.load(model(ATTENTION), dims={"seq": 5000}).largest("seq", "1MB").size == 353


@pytest.mark.slow
def test_a_dim_that_costs_nothing_is_not_called_the_largest():
    found = pyanalyzer.load(model("g (float[n] x) => (float[1] y) { y = ReduceSum(x) }")).largest("n", "1kB")
    assert (found.size, found.reason) == (2**31 - 1, "no larger size was tried")


@pytest.mark.slow
def test_ctrl_c_keeps_the_best_size(monkeypatch):
    plan, sizes = pyanalyzer.Graph.plan, []

    def interrupted_plan(graph, **options):
        sizes.append(graph)
        if len(sizes) > 1:
            raise KeyboardInterrupt
        return plan(graph, **options)

    monkeypatch.setattr(pyanalyzer.Graph, "plan", interrupted_plan)
    found = pyanalyzer.load(model(ATTENTION)).largest("seq", "1MB")
    assert found.size == 1 and "a larger one may fit" in found.reason


@pytest.mark.slow
def test_a_nameless_axis_of_a_ge_graph_is_searched(load):
    open_rows = 'dtype: DT_FLOAT shape { dim: -1 dim: 128 } layout: "ND"'
    ops = [
        op("x", "Data", outputs=(open_rows,)),
        op("y", "Relu", "x:0", outputs=(open_rows,)),
        op("out", "NetOutput", "y:0", outputs=()),
    ]
    found = load(*ops).largest("x:0[0]", "1MiB")
    larger = load(*ops, dims={"x:0[0]": found.size + 1}).plan()
    assert found.plan.arena_bytes <= 2**20 < larger.arena_bytes


@pytest.mark.slow
def test_the_command_writes_the_plan_and_the_model_for_that_size():
    onnx.save(model(ATTENTION), "m.onnx")
    options = ["--capacity", "1MB", "--largest", "seq", "-o", "p.json", "--write-model", "out.onnx", "--json"]
    result = cli("plan", "m.onnx", *options)
    assert result.returncode == 0 and json.loads(result.stdout)["largest"]["size"] == 353
    assert (
        cli("check", "out.onnx", "--dim", "seq=353", "--plan", "p.json", "--capacity", "1MB").returncode == 0
    )


def test_the_status_is_1_if_no_size_fits():
    onnx.save(model(ATTENTION), "m.onnx")
    result = cli("plan", "m.onnx", "--capacity", "100", "--largest", "seq")
    assert result.returncode == 1 and "no seq was found to fit: seq=1 needs at least" in result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--largest seq", "--largest needs --capacity"),
        ("--capacity 1MB --largest sq", "no dim called 'sq' (did you mean 'seq'?)"),
        ("--capacity 1MB --largest seq --bound sq=4", "pyanalyzer: cannot bound sq"),
        ("--capacity 1M --largest seq", "the capacity '1M' is ambiguous"),
        ("--capacity 1MB --largest total --dim total=seq+past", "total is stated as seq+past"),
        ("--capacity 1MB --largest seq --shape x=2,16", "the shape given for x fixes seq"),
    ],
)
def test_bad_options_get_one_line(options, message):
    onnx.save(model(CACHED), "m.onnx")
    result = cli("plan", "m.onnx", *options.split())
    assert result.returncode == 2 and message in result.stderr and result.stderr.count("\n") == 1
