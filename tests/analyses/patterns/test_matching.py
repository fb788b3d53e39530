"""Matching: what fits, what is blocked, and why not."""

from itertools import product
from random import Random

import onnx
import pytest
from support import cli, function, model, rows

import pyanalyzer
from pyanalyzer import InputError


def pattern(text):
    return onnx.parser.parse_model(text)


def found(body, text, stored="", opset=18, inputs="float[2, 2] x, float[2, 2] z", **options):
    graph = pyanalyzer.load(model(f"g ({inputs}) => (y) {stored and f'<{stored}>'} {{ {body} }}", opset))
    return graph.match(pattern(text), **options)


@pytest.mark.parametrize(
    ("node", "wanted", "opset", "count"),
    [
        ("Softmax(x)", "Softmax <axis = -1>", 13, 1),
        ("Softmax(x)", "Softmax <axis = -1>", 11, 0),
        ("Softmax <axis = -1> (x)", "Softmax", 13, 1),
        ("Softmax <axis = 0> (x)", "Softmax", 13, 0),
        ("Softmax <axis = 0> (x)", "Softmax <axis = @_>", 13, 1),
        ("vendor.Softmax(x)", "Softmax", 13, 0),
        ("vendor.Op <t = float[1] {0.0}> (x)", "vendor.Op <t = float[1] {0.0}>", 13, 1),
        ("vendor.Op <t = float[1] {0.0}> (x)", "vendor.Op <t = float[1] {-0.0}>", 13, 0),
        ('vendor.Op <s = ["a", "b"]> (x)', 'vendor.Op <s = ["a", "b"]>', 13, 1),
        ('vendor.Op <s = ["a,b"]> (x)', 'vendor.Op <s = ["a", "b"]>', 13, 0),
    ],
)
def test_attributes_have_the_defaults_of_the_models_opset(node, wanted, opset, count):
    assert len(found(f"y = {node}", f"p (a) => (b) {{ b = {wanted} (a) }}", opset=opset)) == count


def test_a_variable_is_bound_once():
    text = "p (a) => (c) { b = Softmax <axis = @k> (a) c = LogSoftmax <axis = @k> (b) }"
    assert found("t = Softmax(x) y = LogSoftmax <axis = -1> (t)", text)[0].variables == {"k": "-1"}
    assert not found("t = Softmax(x) y = LogSoftmax <axis = 0> (t)", text)
    assert found("t = Softmax <axis = 0> (x) y = Neg(t)", "p (a) => (b) { b = Softmax(a) }", attributes=False)


MANY = ", ".join(["0.5"] * 39)


@pytest.mark.parametrize(
    ("stored", "wanted", "options", "count"),
    [
        ("float w = {0.0}", "float c = {0.0}", {}, 1),
        ("float w = {-0.0}", "float c = {0.0}", {}, 0),
        ("float[1] w = {0.0}", "float c = {0.0}", {}, 0),
        ("double w = {0.0}", "float c = {0.0}", {}, 0),
        ("float w = {1.001}", "float c = {1.0}", {}, 0),
        ("float w = {1.001}", "float c = {1.0}", {"tolerance": 0.01}, 1),
        ("float w = {7.0}", "float c = {1.0}", {"const_values": False}, 1),
        (f"float[40] w = {{{MANY}, 1}}", f"float[40] c = {{{MANY}, 1}}", {}, 1),
        (f"float[40] w = {{{MANY}, 2}}", f"float[40] c = {{{MANY}, 1}}", {}, 0),
    ],
)
def test_constants_go_by_shape_type_and_bytes(stored, wanted, options, count):
    assert (
        len(
            found(
                "y = vendor.Op(x, w)", f"p (a) => (b) <{wanted}> {{ b = vendor.Op(a, c) }}", stored, **options
            )
        )
        == count
    )


def test_where_a_constant_may_come_from():
    text, two = "p (a) => (b) <float c = {2}> { b = Pow(a, c) }", "float w = {2}"
    assert len(found("w = Constant <value_float = 2.0> () t = Pow(x, w) y = Pow(t, w)", text)) == 2
    assert not found("y = Pow(x, w)", text, two, inputs="float[2] x, float w")
    branch = "g () => (r) { r = Pow(x, w) }"
    body, inputs = f"y = If(c) <then_branch = {branch}, else_branch = {branch}>", "float[2] x, bool c"
    assert [each.root for each in found(body, text, two, inputs=inputs)] == [
        "y/then_branch/r",
        "y/else_branch/r",
    ]
    assert not found(body, text, two, inputs=inputs, cross_subgraph=False)


@pytest.mark.parametrize(
    ("node", "wanted", "count"),
    [
        ("Clip(x, , z)", "Clip(a, b)", 0),
        ("Clip(x, , z)", "Clip(a, , b)", 1),
        ("Clip(x, z, z)", "Clip(a, , b)", 0),
        ("Concat <axis = 0> (x, z, z)", "Concat <axis = 0> (a, b)", 0),
        ("Concat <axis = 0> (x, z, z)", "Concat <axis = 0> (a, b, b)", 1),
        ("Concat <axis = 0> (x, z, z)", 'Concat <axis = 0> (a, "...")', 1),
    ],
)
def test_optional_and_variadic_slots(node, wanted, count):
    assert len(found(f"y = {node}", f"p (a, b) => (c) {{ c = {wanted} }}")) == count


def test_either_way_round_counts_once_and_as_written():
    assert [each.inputs for each in found("y = Add(z, x)", "p (a, b) => (c) { c = Add(a, b) }")] == [
        {"a": "z", "b": "x"}
    ]
    text = "p (a, b) => (c) { n = Neg(a) c = %s(n, b) }"
    assert found("t = Neg(x) y = Add(z, t)", text % "Add") and not found(
        "t = Neg(x) y = Sub(z, t)", text % "Sub"
    )


@pytest.mark.parametrize(
    ("rest", "outputs", "reason"),
    [
        ("y = Add(s, t)", "y", "t is needed outside the match; y reads a value inside the match"),
        ("y = Neg(s)", "y, t", "t is an output of the model"),
        (
            "y = If(c) <then_branch = g () => (r) { r = Neg(t) }, else_branch = g () => (r) { r = Neg(s) }>",
            "y",
            "y/then_branch/r reads",
        ),
    ],
)
def test_an_inner_value_may_not_escape(engine, rest, outputs, reason):
    graph = pyanalyzer.load(
        model(f"g (float[2] x, bool c) => ({outputs}) {{ t = Abs(x) s = Relu(t) {rest} }}"), engine=engine
    )
    matches = graph.match(pattern("p (a) => (c) { b = Abs(a) c = Relu(b) }"))
    assert not matches and reason in matches.blocked[0].reason and reason in matches.why_not("t")


def test_matches_are_relations(in_tmp):
    proto = model(
        "g (float[2] x) => (y) { a = local.F(x) y = local.F(a) }"
        + function("F (p) => (q) { s = Sigmoid(p) q = Mul(s, p) }")
    )
    matches = pyanalyzer.load(proto).match("silu")
    assert (
        rows(matches, 'legal_match(_M), candidate(_M, "silu", Root)')
        == {"a/q", "y/q"}
        == set(matches.frame()["root"])
    )
    onnx.save(proto, "m.onnx")
    assert cli("facts", "m.onnx", "-o", "facts").returncode == 0
    assert cli("match", "facts", "silu").stdout == cli("match", "m.onnx", "silu").stdout
    assert (
        '"a/s" runs the operator "Sigmoid"'
        in cli("why", "m.onnx", 'found_silu("a/q", _, _, _)', "--pattern", "silu").stdout
    )


def test_conditions_are_rules(in_tmp):
    (in_tmp / "wide.onnxtxt").write_bytes(b"\xef\xbb\xbfp (a) => (b) {\r\n b = Neg(a) }\r\n")
    graph = pyanalyzer.load(model("g (float[2] x, float[9] z) => (a, b) { a = Neg(x) b = Neg(z) }"))
    for least, count in ((5, 1), (1, 2)):
        (in_tmp / "wide.dl").write_text(
            f".decl wide_where(a: Value, size: number)\nwide_where(A, N) :- value_dim(A, 0, N), N > {least}."
        )
        matches = graph.match("wide.onnxtxt")
        assert len(matches) == count and matches[-1].variables == {"size": "9"}
    (in_tmp / "veto.dl").write_text('match_blocked(M, "is vetoed") :- candidate(M, _, "a").')
    assert (
        pyanalyzer.load(graph.to_onnx(), rules="veto.dl").match("wide.onnxtxt").blocked[0].reason
        == "it is vetoed"
    )


def test_a_condition_counts_although_another_pattern_includes_it_first(in_tmp):
    for name, text in (
        ("one", '.include "two.dl"'),
        ("two", ".decl two_where(a: Value)\ntwo_where(A) :- value_rank(A, 3)."),
    ):
        (in_tmp / f"{name}.onnxtxt").write_text("p (a) => (b) { b = Neg(a) }")
        (in_tmp / f"{name}.dl").write_text(text)
    matches = pyanalyzer.load(model("g (float[2] x) => (y) { y = Neg(x) }")).match(
        ["one.onnxtxt", "two.onnxtxt"]
    )
    assert [each.pattern for each in matches] == ["one"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (".decl p_where(a: Value)\np_where(A) :- value(A).", "call its condition neg_where"),
        (".decl neg_where(b: Node)\nneg_where(B) :- node(B).", "b must be of the type Value"),
        (
            ".decl neg_where(a: Value)\nneg_where(A) :- candidate_input(_, A).",
            "cannot depend on candidate_input",
        ),
    ],
)
def test_a_bad_condition_is_refused_with_its_line(in_tmp, text, cause):
    (in_tmp / "neg.onnxtxt").write_text("p (a) => (b) { b = Neg(a) }")
    (in_tmp / "neg.dl").write_text(text)
    with pytest.raises(InputError, match=f"neg.dl:1: .*{cause}"):
        pyanalyzer.load(model("g (float[2] x) => (y) { y = Neg(x) }")).match("neg.onnxtxt")


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("s = Tanh(x) y = Mul(x, s)", 'Found: "s" runs the operator "Tanh"'),
        ("s = HardSigmoid(x) y = Mul(x, s)", 'Found: The attribute "alpha" of "s" is "0.2"'),
        ("y = Neg(x)", "y runs Neg, which no pattern requires"),
    ],
)
def test_why_not(body, said):
    graph = pyanalyzer.load(model(f"g (float[2] x) => (y) {{ {body} }}"))
    assert said in graph.match("hard_swish").why_not("y")


CAST_BETWEEN = "p (a) => (d) { b = Abs(a) [optional] c = Cast <to = 1> (b) d = Neg(c) }"


@pytest.mark.parametrize(
    ("body", "text", "node", "said"),
    [
        (
            "y = Mul(z, w)",
            "p (a) => (b) <float c = {2}> { b = Mul(a, c) }",
            "y",
            "w is a float32[] with the elements 3",
        ),
        ("y = Pow(x, z)", "p (a) => (b) <float c = {2}> { b = Pow(a, c) }", "y", 'Needed: "z" is a constant'),
        (
            "b = Abs(x) c = Cast <to = 7> (b) y = Neg(c)",
            CAST_BETWEEN,
            "y",
            'optional c, it fails at attribute("c", "to"',
        ),
        ("b = Exp(x) c = Cast <to = 1> (b) y = Neg(c)", CAST_BETWEEN, "c", "Ask about a node that reads it"),
    ],
)
def test_why_not_on_constants_and_optional_nodes(body, text, node, said):
    assert said in found(body, text, "float w = {3}").why_not(node)


def test_the_nearest_attempt_is_the_one_that_is_wired_furthest():
    graph = pyanalyzer.load(
        model("""g (float[2] x) => (y) <float three = {3}, float e = {0.1}, int64[1] axes = {-1}> {
            m = ReduceMean(x, axes) d = Sub(x, m) p = Pow(d, three) v = ReduceMean(p, axes) a = Add(v, e)
            s = Sqrt(a) n = Div(d, s) o = Mul(n, x) y = Add(o, x) }""")
    )
    assert "a scalar that is 2.\nFound: three is" in graph.match(["layer_norm", "minus_zero"]).why_not("y")


def test_a_constant_before_an_absent_optional_node_is_still_a_constant():
    text = "p (a) => (c) { k = Constant() [optional] b = Neg(k) c = Pow(a, b) }"
    assert found("y = Pow(x, w)", text, "float w = {3}") and not found("y = Pow(x, z)", text)


def test_an_optional_node_passes_on_an_input_rather_than_a_constant():
    text = "p (a) => (c) { k = Constant() [optional] b = Mul(k, a) c = Neg(b) }"
    assert found("t = Mul(w, x) y = Neg(t)", text, "float w = {3}")[0].inputs == {"a": "x"}


def test_a_match_does_not_reach_into_a_branch():
    branch = "g () => (r) { t = Abs(x) r = Exp(t) }"
    matches = found(
        f"n = Neg(x) y = If(c) <then_branch = {branch}, else_branch = g () => (r) {{ r = Exp(n) }}>",
        "p (a) => (b, c) { b = Neg(a) c = Abs(a) }",
        inputs="float[2] x, bool c",
    )
    assert not matches and matches.blocked[0].reason == "y/then_branch/t lies in another graph"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("p (a) => () { b = Neg(a) }", "it has no output"),
        ("p (a) => (a) { }", "the output a comes from no operator"),
        ("p (a, b) => (c, d) { c = Neg(a) d = Neg(b) }", "disconnected: d shares no value with c"),
        ("p (a) => (c) { c = Neg(a) d = Neg(a) }", "disconnected: no output depends on d"),
        ("p (a) => (c) { c = Add(a, d) d = Neg(c) }", "it has a cycle"),
        ("p (a) => (c) { c = Neg(b) }", "c reads b, which has no producer"),
        ("p (a) => (c) { [optional] c = Neg(a) }", "c cannot be optional"),
        ("p (a) => (c) { c = If(a) <then_branch = g () => (a) {}> }", "its If has a subgraph"),
        (
            "p (a) => (c) { c = Neg(a) } replacement (a) => (c, d) { c = Abs(a) d = Abs(a) }",
            "it has 2 outputs",
        ),
        ("p (a) => (c) { c = Neg(a) } replacement (b) => (c) { c = Abs(b) }", "b is no input"),
        ("p (a) => (c) { c = Neg(a) } replacement (a) => (c) { c = Asb(a) }", "No Op registered for Asb"),
        (
            "p (a) => (c) { c = Neg(a) } replacement (a) => (c) { c = Elu <alpha = @k> (a) }",
            "nothing binds @k",
        ),
        ("p (a) => (c, c) { c = Neg(a) }", "the output c is listed twice"),
        ("p (a) => (c) { k = Constant() k = Constant() c = Mul(a, k) }", "k is defined twice"),
        ("p (a) => (c) { c = Elu <alpah = 1.0> (a) }", "Elu has no attribute alpah"),
        ("p (a) => (c) { c = Elu <alpha = 1> (a) }", "alpha of Elu must be of the type float"),
        ("p (a) => (c) { [optional] b = Elu <alpha = @k> (a) c = Elu <alpha = @k> (b) }", "it shares @k"),
        ('p ("m...") => (c) { c = Sum("m...") } replacement ("m...") => ("m...") { }', "needs a producer"),
        ("p (a) => (c) { c = Neg(a", "is not an ONNX model"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_file(in_tmp, text, cause):
    (in_tmp / "bad.onnxtxt").write_text(f'<opset_import: ["" : 18]> {text}')
    with pytest.raises(InputError, match=f"bad.onnxtxt.*{cause}"):
        pyanalyzer.load(model("g (float[2] x) => (y) { y = Neg(x) }")).match("bad.onnxtxt")


def random_nodes(random, inputs, count):
    values, nodes = list(inputs), []
    for number in range(count):
        op = random.choice(["Neg", "Add", "Add", "Sub"])
        nodes.append((f"v{number}", op, [random.choice(values[-3:]) for _ in range(1 if op == "Neg" else 2)]))
        values.append(nodes[-1][0])
    return nodes


def spelled(nodes):
    return " ".join(f"{name} = {op}({', '.join(reads)})" for name, op, reads in nodes)


def brute_force(target, results, small, outputs):
    """The roots of the legal matches, from every map of pattern nodes to nodes and every way round."""
    roots = set()
    for images, swaps in product(product(target, repeat=len(small)), product((1, -1), repeat=len(small))):
        bound = {node[0]: image[0] for node, image in zip(small, images, strict=True)}
        made, ends = set(bound.values()), {bound[name] for name in outputs}
        if not all(
            op == other
            and (way == 1 or op == "Add")
            and all(bound.setdefault(a, b) == b for a, b in zip(reads, given[::way], strict=True))
            for (_, op, reads), (_, other, given), way in zip(small, images, swaps, strict=True)
        ):
            continue
        outside = [node for node in target if node[0] not in made]
        read_outside = {*results, *(name for *_, reads in outside for name in reads)}
        tainted = set(made)
        for name, _, reads in outside:
            tainted.update([name] if tainted.intersection(reads) else ())
        if not (made - ends) & read_outside and tainted.isdisjoint(
            bound[name] for name in "ab" if name in bound
        ):
            roots.add(bound[outputs[0]])
    return roots


@pytest.mark.parametrize("seed", range(20))
def test_the_matcher_agrees_with_brute_force(seed):
    random = Random(seed)
    target = random_nodes(random, ["x", "z"], 12)
    results = [target[-1][0], random.choice(target[:-1])[0]]
    graph = pyanalyzer.load(model(f"g (float x, float z) => ({', '.join(results)}) {{ {spelled(target)} }}"))
    patterns, expected = [], set()
    for number in range(12):
        small = random_nodes(random, "ab", random.randint(1, 3))
        read = {name for *_, reads in small for name in reads}
        outputs = [name for name, *_ in reversed(small) if name not in read or random.random() < 0.3]
        if len(small) < 3 or len(outputs) < 3:
            proto = pattern(f"p{number} (a, b) => ({', '.join(outputs)}) {{ {spelled(small)} }}")
            if all(
                len(small) == 1 or {a[0], *a[2]} & {x for b in small if b is not a for x in (b[0], *b[2])}
                for a in small
            ):
                patterns.append(proto)
                expected |= {(f"p{number}", root) for root in brute_force(target, results, small, outputs)}
    matches = graph.match(patterns)
    assert expected and sorted((each.pattern, each.root) for each in matches) == sorted(expected)
