"""Rewriting: the choice among matches, replacements, outlining, and what must survive."""

import json
from random import Random

import numpy as np
import onnx
import pytest
from ge_graphs import TENSOR, op
from random_models import feeds, random_model
from support import chain, cli, function, model, rows, run

import pyanalyzer
from pyanalyzer import InputError, RewriteError
from pyanalyzer.formats.ge.codec import read_proto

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


def test_the_nodes_before_a_rewrite_are_those_of_the_loaded_model():
    # Opset 13 takes the axis of a Softmax in another sense, so the conversion puts more nodes around it.
    text = "g (float[2,3,4] x) => (float[2,3,4] y) { a = Neg(x) b = Neg(a) y = Softmax <axis = 1> (b) }"
    graph = rewritten(text, "double_negation", opset=11).rewrite("double_negation", opset=13)
    assert len(ops(graph)) > 1 and graph.rewrites.nodes_before == 1
    report = pyanalyzer.load(model(text, 11)).rewrite("double_negation", opset=13).rewrites
    assert (report.nodes_before, report.nodes_after) == (3, len(ops(graph)))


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


@pytest.mark.parametrize("factor", ["w", "k"])
def test_what_training_changes_is_no_constant(factor):
    proto = model(
        f"g (float[2] x) => (float[2] y) <float w = {{1}}> {{ k = Abs(w) t = Mul(x, {factor}) y = Exp(t) }}"
    )
    assert pyanalyzer.load(proto).match("times_one")
    training = proto.training_info.add(
        algorithm=onnx.parser.parse_graph("g () => (float new) { new = Neg(w) }")
    )
    training.update_binding.add(key="w", value="new")
    assert not pyanalyzer.load(proto).match("times_one")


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
        graph.rewrite("matmul_add")


def test_why_explains_the_refusal_of_a_changed_type():
    graph = pyanalyzer.load(model("g (float[2] x) => (float[2] y) { t = Neg(x) y = Exp(t) }"))
    text = "p (a) => (b) { b = Neg(a) } replacement (a) => (b) { b = %s(a) }"
    proof = str(graph.match(pattern(text % "ReduceSum")).why('replacement_refused("t")'))
    assert "replacement.size" in proof and '"before"' in proof and '"after"' in proof
    assert graph.match(pattern(text % "Sign")).query("replacement_refused").empty


def test_the_rules_decide_whether_a_type_may_change(tmp_path):
    (tmp_path / "lax.dl").write_text(".override replacement_refused\n")
    graph = pyanalyzer.load(
        model("g (float[2] x) => (y) { t = Neg(x) y = Exp(t) }"), rules=tmp_path / "lax.dl"
    )
    summed = pattern("p (a) => (b) { b = Neg(a) } replacement (a) => (b) { b = ReduceSum(a) }")
    assert ops(graph.rewrite(summed)) == ["ReduceSum", "Exp"]


def test_facts_are_refused_before_any_match_is_sought(tmp_path):
    pyanalyzer.load(chain(1)).save_facts(tmp_path / "facts")
    graph = pyanalyzer.load(tmp_path / "facts")
    with pytest.raises(InputError, match="no weights or attributes to build a replacement"):
        graph.rewrite("identity")


def test_alike_matches_share_one_outlined_function():
    text = "g (float[2, 2] x) => (float[2, 2] y) { a = MatMul(x, x) b = Add(a, x) c = MatMul(b, b) y = Add(c, b) }"
    graph = rewritten(text, "matmul_add", outline=True)
    assert (
        ops(graph) == ["matmul_add"] * 2
        and len(graph.to_onnx().functions) == 1
        and graph.rewrites.is_finished
    )


def test_a_replacement_can_read_a_constant_of_the_pattern():
    moved = pattern("""p (a) => (c) { k = Constant() b = Mul(a, k) c = Neg(b) }
        replacement (a, k) => (c) { m = Neg(k) c = Mul(a, m) }""")
    graph = rewritten("g (float[2] x) => (float[2] y) <float w = {2}> { t = Mul(x, w) y = Neg(t) }", moved)
    assert [node.input for node in graph.to_onnx().graph.node] == [["w"], ["x", "y/m"]]


def test_an_outlined_function_gets_the_attributes_that_differ_between_calls():
    text = "g (float[2] x) => (float[2] y) { a = local.F <k = 0.5> (x) b = local.F(a) y = local.F <k = 4.0> (b) }"
    text += function("F <k> (p) => (q) { s = Sin(p) t = HardSigmoid <alpha: float = @k> (s) q = Neg(t) }")
    graph = rewritten(
        text, pattern("p (a) => (c) { b = HardSigmoid <alpha = @_> (a) c = Neg(b) }"), outline=True
    )
    assert len(graph.rewrites.replaced) == 1 and not graph.rewrites.blocked


@pytest.mark.parametrize(
    ("body", "text", "reason"),
    [
        ("t = Neg(x) y = Exp(t) }", "p (a) => (b, c) { b = Neg(a) c = Neg(a) }", "one value for two outputs"),
        (
            "y = If(c) <then_branch = g () => (r) { r = Neg(x) }, else_branch = g () => (r) { r = Abs(x) }> }",
            "p (a) => (b) { b = If <then_branch = @_, else_branch = @_> (a) }",
            "holds a graph",
        ),
        (
            "y = Neg(x) }" + function("F (p) => (q) { q = Neg(p) }"),
            'p (a) => (b) { b = Neg(a) } <opset_import: ["local" : 1]> replacement (a) => (b) { b = local.F(a) }',
            "calls F, a function of the model",
        ),
        (
            "k = Abs(x) y = local.F(x, k) }" + function("F (p, unused) => (q) { q = Neg(p) }"),
            "p (a, k) => (b) { b = local.F(a, k) } replacement (a, k) => (b) { b = Sub(k, a) }",
            "loses an unused input",
        ),
    ],
)
def test_a_match_that_would_give_a_broken_model_is_blocked(body, text, reason):
    graph = pyanalyzer.load(model(f"g (float[2] x, bool c) => (float[2] y) {{ {body}"))
    done = graph.rewrite(pattern(text), outline=True).rewrites
    assert not done.replaced and reason in done.blocked[0].reason


def test_the_search_for_cycles_grows_with_the_model_and_no_faster():
    matches = pyanalyzer.load(chain(60)).match(pattern("p (a) => (c, b) { b = Neg(a) c = Neg(b) }"))
    assert len(matches) == len(matches.query("stretch_edge")) == 59 and matches.query("downstream").empty


@pytest.mark.parametrize("seed", range(20))
def test_matches_with_several_outputs_are_fused_without_a_cycle(seed):
    random, values, nodes = Random(seed), ["x", "z"], []
    for number in range(16):
        nodes.append(f"v{number} = {random.choice(['Sub', 'Max'])}({', '.join(random.sample(values, 2))})")
        values.append(f"v{number}")
    outputs = ", ".join(f"float[2] {name}" for name in values[2:])
    pair = pattern("""p (s, a, b) => (c, d) { c = Sub(s, a) d = Max(s, b) }""")
    graph = rewritten(
        f"g (float[2] x, float[2] z) => ({outputs}) {{ {' '.join(nodes)} }}", pair, outline=True
    )
    assert graph.rewrites.is_finished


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


def ge_pattern(path, *replacement, result="b:0"):
    data, end = op("x", "Data"), op("out", "NetOutput", result, outputs=())
    old = data + op("a", "Abs", "x:0") + end.replace(result, "a:0")
    path.write_text(
        f'graph {{ name: "p" {old} }} graph {{ name: "replacement" {data}{"".join(replacement)}{end} }}'
    )
    return path


def test_a_ge_replacement_is_put_in_order_and_its_readers_name_its_port(load, tmp_path):
    last = op("b", "Roots", "a:0", outputs=(TENSOR, TENSOR))
    path = ge_pattern(tmp_path / "p.txt", last, op("a", "Square", "x:0"), result="b:1")
    end = op("out", "NetOutput", "abs:0", outputs=(), more='src_name: "abs" src_index: 0')
    load(op("in", "Data"), op("abs", "Abs", "in:0"), end).rewrite(path).save(tmp_path / "new.txt")
    _, first, second, end = read_proto(tmp_path / "new.txt").graph[0].op
    assert (first.type, second.type, end.input, end.src_index) == ("Square", "Roots", ["abs:1"], [1])


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([op("a", "Sin", "b:0"), op("b", "Cos", "a:0")], "it has a cycle"),
        ([op("input0", "Sin", "x:0"), op("b", "Cos", "input0:0")], "input0 is the name of an input"),
    ],
)
def test_a_bad_ge_replacement_is_refused(load, tmp_path, nodes, cause):
    with pytest.raises(InputError, match=f"p.txt.*{cause}"):
        load(op("in", "Data")).match(ge_pattern(tmp_path / "p.txt", *nodes))
