"""Rewriting: the choice among matches, replacements, outlining, and what must survive."""

import json
from random import Random

import numpy as np
import onnx
import pytest
from ge_graphs import op
from random_models import feeds, random_model
from support import cli, function, model, rows, run

import pyanalyzer
from pyanalyzer import InputError, RewriteError

SILU = "s = Sigmoid(p) q = Mul(p, s)"


def pattern(text):
    return onnx.parser.parse_model(f'<opset_import: ["" : 18]> {text}')


def rewritten(text, patterns, opset=18, **options):
    graph = pyanalyzer.load(model(text, opset)).rewrite(patterns, **options)
    onnx.checker.check_model(graph.to_onnx(), full_check=True)
    assert graph.verify()
    return graph


def ops(graph):
    return [node.op_type for node in graph.to_onnx().graph.node]


def test_the_best_set_is_chosen_where_the_first_match_would_not_do():
    first = pattern(
        "first (a) => (c) { b = Abs(a) c = Neg(b) } replacement (a) => (c) { b = Abs(a) c = Neg(b) }"
    )
    text = "g (float[2] x) => (float[2] y) { a = Abs(x) b = Neg(a) c = Neg(b) y = Relu(c) }"
    graph = rewritten(
        text,
        [
            pattern(
                "three (a) => (d) { b = Neg(a) c = Neg(b) d = Relu(c) } replacement (a) => (d) { d = Relu(a) }"
            ),
            first,
        ],
    )
    assert ops(graph) == ["Abs", "Relu"]
    assert [(each.pattern, each.reason) for each in graph.rewrites.passed_over] == [
        ("first", "it overlaps three at y")
    ]


def test_rounds_go_on_to_a_fixpoint_or_the_limit():
    chain = " ".join(f"v{i + 1} = Relu(v{i})" for i in range(8))
    text = f"g (float[2] v0) => (float[2] v8) {{ {chain} }}"
    done, cut = (rewritten(text, "double_relu", max_rounds=most) for most in (9, 1))
    assert (ops(done), done.rewrites.rounds, done.rewrites.is_finished) == (["Relu"], 3, True)
    assert (len(ops(cut)), cut.rewrites.is_finished) == (4, False)


def test_two_legal_matches_that_would_form_a_cycle_are_not_both_fused():
    both = "pair (s, a, b) => (c, d) { c = Sub(s, a) d = Div(s, b) }"
    text = """g (float[2] x, float[2] z) => (float[2] d1, float[2] d2) {
        c1 = Sub(x, z) c2 = Sub(z, x) e1 = Exp(c1) e2 = Exp(c2) d1 = Div(x, e2) d2 = Div(z, e1) }"""
    assert len(pyanalyzer.load(model(text)).match(pattern(both))) == 2
    graph = rewritten(text, pattern(both), outline=True)
    assert ops(graph).count("pair") == 1 and "form a cycle" in graph.rewrites.passed_over[0].reason
    assert any("would make a cycle" in each.reason for each in graph.rewrites.blocked)


def test_names_and_metadata_are_kept_and_what_died_goes():
    proto = model("""g (float[2] x) => (float[2] y, float[2] z) <float one = {1}> {
        [gate] s = Sigmoid(x) [act] y = Mul(x, s) t = Mul(y, one) u = Identity(t) n = Neg(u) z = Neg(n) }""")
    proto.graph.node[0].metadata_props.add(key="from", value="gate")
    proto.graph.node[1].metadata_props.add(key="layer", value="3")
    graph = pyanalyzer.load(proto).rewrite("all", opset=24)
    swish, alias = graph.to_onnx().graph.node
    assert (swish.name, swish.output, alias.op_type, alias.input, alias.output) == (
        "act",
        ["y"],
        "Identity",
        ["y"],
        ["z"],
    )
    assert {each.key: each.value for each in swish.metadata_props} == {"from": "gate", "layer": "3"}
    assert not graph.to_onnx().graph.initializer and graph.verify()


def test_a_replacement_that_needs_a_newer_opset_is_blocked_and_the_rest_go_ahead(in_tmp):
    onnx.save(
        model(
            "g (float[2] x) => (float[2] y) { i = Identity(x) y = local.F(i) }"
            + function(f"F (p) => (q) {{ {SILU} }}")
        ),
        "m.onnx",
    )
    report = json.loads(cli("rewrite", "m.onnx", "all", "-o", "o.onnx", "--json").stdout)
    assert [each["pattern"] for each in report["replaced"]] == ["identity"]
    assert "needs opset 24; --opset 24" in report["blocked"][0]["reason"]
    assert (
        "equal but for rounding"
        in cli("rewrite", "m.onnx", "all", "-o", "o.onnx", "--opset", 24, "--verify").stderr
    )
    assert [node.op_type for node in onnx.load("o.onnx").functions[0].node] == ["Swish"]


@pytest.mark.parametrize(("second", "left"), [("one", 1), ("two", 2)])
def test_a_function_changes_only_if_every_call_matches(second, left):
    text = f"g (float[2] x) => (float[2] y) <float one = {{1}}, float two = {{2}}> {{ a = local.F(x, one) y = local.F(a, {second}) }}"
    graph = rewritten(text + function("F (p, k) => (q) { t = Mul(p, k) q = Exp(t) }"), "times_one")
    assert len(graph.to_onnx().functions[0].node) == left
    assert ["every call" in each.reason for each in graph.rewrites.blocked] == [True] * (left - 1)


def test_variables_and_the_rest_of_the_inputs_reach_the_replacement():
    inner = pattern("""nested (a, b, "more...") => (d) { c = Concat <axis = @k> (a, b) d = Concat <axis = @k> (c, "more...") }
        replacement (a, b, "more...") => (d) { d = Concat <axis = @k> (a, b, "more...") }""")
    graph = rewritten(
        "g (float[1, 2] x) => (float[1, 8] y) { n = Neg(x) c = Concat <axis = 1> (x, n) y = Concat <axis = 1> (c, n, x) }",
        inner,
    )
    assert graph.to_onnx().graph.node[1].input == ["x", "n", "n", "x"]


def test_sizes_that_the_user_gives_do_not_license_a_rewrite():
    proto = model(
        "g (float[n, 2] x) => (float[m, 2] y) <int64[2] s = {3, 2}> { e = Expand(x, s) y = Neg(e) }"
    )
    graph = pyanalyzer.load(proto, dims={"n": 3})
    assert graph.match("noop_expand") and not graph.rewrite("noop_expand").rewrites.replaced


def test_a_wrong_replacement_is_caught():
    graph = pyanalyzer.load(model("g (float[2] x) => (float[2] y) { t = Neg(x) y = Exp(t) }"))
    wrong = "p (a) => (b) { b = Neg(a) } replacement (a) => (b) { b = %s(a) }"
    with pytest.raises(RewriteError, match=r"does not fit t: it was float32\[2\] and would be float32\[1\]"):
        graph.rewrite(pattern(wrong % "ReduceSum"))
    with pytest.raises(RewriteError, match="the output 'y' has changed"):
        graph.rewrite(pattern(wrong % "Sign")).verify()
    with pytest.raises(InputError, match="has no replacement; add one, or use --outline"):
        graph.rewrite("attention")


def test_alike_matches_share_one_outlined_function():
    text = "g (float[2, 2] x) => (float[2, 2] y) { a = MatMul(x, x) b = Add(a, x) c = MatMul(b, b) y = Add(c, b) }"
    graph = rewritten(text, "matmul_add", outline=True)
    assert (
        ops(graph) == ["matmul_add"] * 2
        and len(graph.to_onnx().functions) == 1
        and graph.rewrites.is_finished
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_models_keep_their_outputs(seed):
    proto = random_model(Random(seed))
    pair = pattern("pair (a, b) => (d, c) { c = Sin(a) d = Add(c, b) }")
    result = pyanalyzer.load(proto).rewrite(["identity", pair], outline=True).to_onnx()
    onnx.checker.check_model(result)
    for inputs in feeds():
        np.testing.assert_array_equal(run(result, **inputs), run(proto, **inputs))


def test_a_ge_match_is_replaced_with_its_control_edges(load, tmp_path):
    variable = 'attr { key: "alpha" value { s: "@k" } }'
    end = op("out", "NetOutput", "b:0", outputs=())
    old = op("x", "Data") + op("a", "Abs", "x:0") + op("b", "Scale", "a:0", more=variable) + end
    new = op("x", "Data") + op("b", "AbsScale", "x:0", more=variable) + end
    (tmp_path / "p.txt").write_text(f'graph {{ name: "p" {old} }} graph {{ name: "replacement" {new} }}')
    graph = load(
        op("in", "Data"),
        op("first", "Send"),
        op("abs", "Abs", "in:0", "first:-1"),
        op("scale", "Scale", "abs:0", alpha=3),
        op("last", "Recv", "scale:-1"),
        op("out", "NetOutput", "scale:0", outputs=()),
    )
    graph.rewrite(tmp_path / "p.txt").save(tmp_path / "new.txt")
    result = pyanalyzer.load(tmp_path / "new.txt")
    assert rows(result, 'node_op(N, "AbsScale"), node_input(N, 0, In), node_attribute(N, "alpha", K)') == {
        ("scale", "in:0", "3")
    }
    assert rows(result, "control_edge") == {("first", "scale"), ("scale", "last")}
    assert rows(result, "model_output") == {"scale:0"} and len(result.query("node")) == 5
