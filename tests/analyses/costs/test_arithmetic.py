"""The arithmetic of each node, against counts that are worked out by hand."""

import pytest
from support import model, rows

import pyanalyzer
from pyanalyzer.analyses.costs.arithmetic import arithmetic_by_node
from pyanalyzer.analyses.costs.formulas import parsed
from pyanalyzer.core.rulebook import load_rules, operator_tables
from pyanalyzer.graph import state_of


def counts(text, opset=18, **options):
    """Return the operations by operator."""
    session = state_of(pyanalyzer.load(model(text, opset), **options)).session
    ops = dict(session.rows("node_op"))
    return {ops[node]: count for node, count in arithmetic_by_node(session).items()}


@pytest.mark.parametrize(
    ("inputs", "call", "expected"),
    [
        ("float[1,8,9,9] x, float[6,4,3,3] w", "Conv<group=2>(x, w)", 6 * 7 * 7 * 4 * 9),
        ("float[1,8,5] x, float[8,3,4] w", "ConvTranspose<strides=[2]>(x, w)", 8 * 5 * 3 * 4),
        ("float[7,2,3] x, float[3,5] w", "MatMul(x, w)", 7 * 2 * 3 * 5),
        ("float[3,2] x, float[5,3] w", "Gemm<transA=1, transB=1>(x, w)", 2 * 3 * 5),
        ("float[7,2,3] x, float[1,3,5] w", 'Einsum<equation="...ij,...jk->...ik">(x, w)', 7 * 2 * 3 * 5),
        ("float[2,3] a, float[3,5] b, float[5,7] c", 'Einsum<equation="ij,jk,kl">(a, b, c)', 30 + 70),
        ("float[2,3] x", 'Einsum<equation="ij->ji">(x)', 0),
        ("float[1,2,5,4] q, float[1,2,7,4] k, float[1,2,7,3] v", "Attention(q, k, v)", 2 * 5 * 7 * (4 + 3)),
        ("float[5,2,3] x, float[1,16,3] w, float[1,16,4] r", "LSTM<hidden_size=4>(x, w, r)", 5 * 2 * 16 * 7),
        ("float[1,2,4,4] x", "MaxPool<kernel_shape=[3,3]>(x)", 2 * 2 * 2 * 9),
        ("float[4,1] x, float[5] w", "Add(x, w)", 20),
        ("float[4,5] x", "ReduceSum(x)", 20),
        ("float[4,5] x", "Transpose(x)", 0),
        ("float[n,5] x", "Flatten(x)", 0),
        ("float[n,5] x", "Relu(x)", None),
        ("float[4,5] x", "vendor.Op(x)", None),
    ],
)
def test_operators_are_counted_by_their_formulas(inputs, call, expected):
    found = counts(f"g ({inputs}) => (float[] y) {{ y = {call} }}", opset=23)
    assert next(iter(found.values()), None) == expected


def test_a_bounded_size_counts_at_its_bound():
    text = "g (float[n,3] x, float[3,5] w) => (float[n,5] y) { y = MatMul(x, w) }"
    assert counts(text, bounds={"n": 10}) == {"MatMul": 150}


LOOP = """g (float[4] x, int64 n) => (float[4] y) <int64 three = {3}, bool go = {1}> {
    y = Loop(TRIPS, go, x) <body = b (int64 i, bool c, float[4] s) => (bool d, float[4] t) {
        d = Identity(c)  t = Neg(s) }> }"""


def test_a_node_in_a_loop_counts_every_trip():
    assert counts(LOOP.replace("TRIPS", "three")) == {"Loop": 0, "Identity": 0, "Neg": 12}
    assert counts(LOOP.replace("TRIPS", "n")) == {"Loop": 0, "Identity": 0}
    for trips, expected in ((2**40, {"Neg": 2**42}), (2**63 - 1, {})):
        text = LOOP.replace("TRIPS", "three").replace("{3}", f"{{{trips}}}")
        assert counts(text) == {"Loop": 0, "Identity": 0, **expected}
    scan = """g (float[4,5] x) => (float[5,4] y) { y = Scan(x) <num_scan_inputs = 1, scan_input_axes = [1],
        body = b (float[4] s) => (float[4] t) { t = Neg(s) }> }"""
    assert counts(scan) == {"Scan": 0, "Neg": 20}


def test_a_fact_folder_gives_the_same_counts(tmp_path):
    graph = pyanalyzer.load(model("g (float[n,3] x) => (float[n,3] y) { [a] y = Relu(x) }"), bounds={"n": 2})
    graph.save_facts(tmp_path / "facts")
    assert rows(pyanalyzer.load(tmp_path / "facts"), "node_arithmetic") == {("a", 6)}


def test_a_user_can_add_a_formula_or_replace_one(tmp_path):
    path = tmp_path / "mine.dl"
    path.write_text(
        """op_arithmetic("vendor.Op", "size(x0) * number('taps')"). op_arithmetic("Softmax", "5")."""
    )
    text = "g (float[4] x) => (float[4] y) { a = Softmax(x)  y = vendor.Op<taps=3>(a) }"
    assert counts(text, rules=path) == {"Softmax": 5, "vendor.Op": 12}


@pytest.mark.parametrize("formula", ["size(", "open('x')", "x0.shape", "2 ** 9", "x0", "size(3)", "'a' * 3"])
def test_a_bad_formula_is_refused(tmp_path, formula):
    path = tmp_path / "mine.dl"
    path.write_text(f'op_arithmetic("Neg", "{formula}").')
    with pytest.raises(pyanalyzer.InputError, match=r"the formula .* of op_arithmetic"):
        counts("g (float[4] x) => (float[4] y) { y = Neg(x) }", rules=path)


@pytest.mark.parametrize("operators", operator_tables())
def test_each_operator_has_one_valid_formula(operators):
    table = load_rules(operators).facts.get("op_arithmetic", [])
    assert len(dict(table)) == len(table)
    for _, formula in table:
        parsed(formula)
