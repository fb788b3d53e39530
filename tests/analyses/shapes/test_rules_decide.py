"""Changing a rule changes the shapes, and the Python that mirrors a rule gives the same rows."""

from dataclasses import replace
from random import Random

import pytest
from random_models import random_model
from support import EXAMPLE, GE_EXAMPLE, function, model, rows

import pyanalyzer
from pyanalyzer import InputError, infers
from pyanalyzer.analyses.shapes import always_computed, dispatch
from pyanalyzer.analyses.shapes.mirrors import has_exactly
from pyanalyzer.analyses.shapes.wiring import Wiring
from pyanalyzer.core.rulebook import load_rules, operator_tables
from pyanalyzer.graph import state_of

MIXED = """g (float[2] x, bool c) => (y) <float[2] declared> {
    [relu] a = Relu(x)  [call] b = local.F(x)  [vendor] declared = vendor.Op(x)  [neg] d = Neg(x)
    [branch] y = If(c) <then_branch = t () => (r) { r = Abs(x) }, else_branch = e () => (s) { s = Exp(x) }>
}""" + function("F (p) => (q) { q = Neg(p) }")
OUTPUTS = {"a", "b", "declared", "d", "y"}


@pytest.fixture
def load(tmp_path):
    """Load a model's text with some rules of the user's."""

    def with_rules(text, rules, **options):
        (tmp_path / "mine.dl").write_text(rules)
        return pyanalyzer.load(model(text), rules=tmp_path, engine="clingo", **options)

    return with_rules


@pytest.mark.parametrize(
    ("rules", "unknown"),
    [
        ("", set()),
        (".override picked_function", OUTPUTS - {"declared"}),
        (
            '.override picked_function picked_function(N, "shape", "operator") :- node_op(N, "Relu").',
            OUTPUTS - {"declared", "a"},
        ),
        ('picked_function("relu", "shape", "unknown").', {"a"}),
        ('picked_function("call", "shape", "unknown").', {"b"}),
        ('picked_function("branch", "shape", "unknown").', {"y"}),
        ('picked_function(N, "shape", "unknown") :- node_op(N, "vendor.Op").', {"declared"}),
    ],
)
def test_picked_function_decides_which_shapes_are_known(load, rules, unknown):
    assert OUTPUTS - rows(load(MIXED, rules), "value_shape(V, _)") == unknown


def test_an_added_pick_counts_before_the_built_in_one(load):
    attached = infers(node="relu")(lambda node: ("float32", (7,)))
    graph = load(MIXED, 'picked_function("relu", "shape", "operator").', functions=attached)
    assert rows(graph, 'value_shape("a", S)') == {"2"}


def test_two_added_picks_are_an_error(load):
    rules = 'picked_function("relu", "shape", "unknown"). picked_function("relu", "shape", "body").'
    with pytest.raises(InputError, match=r"2 shape functions for relu \(body, unknown\)"):
        load(MIXED, rules).shapes()


def test_a_pick_cannot_depend_on_shapes(load):
    rules = 'picked_function(N, "shape", "unknown") :- node_output(N, _, V), value_rank(V, 1).'
    with pytest.raises(InputError, match="depend on what the functions compute"):
        load(MIXED, rules).shapes()


def test_a_function_of_the_model_is_not_taken_for_the_operator_of_its_name():
    text = """g (float[2] x) => (y) { y = com.microsoft.Gelu(x) }
        <domain: "com.microsoft", opset_import: ["" : 18]> Gelu (p) => (q) { q = Concat <axis = 0> (p, p) }"""
    graph = pyanalyzer.load(model(text), engine="clingo")
    assert rows(graph, 'picked_function("y", "shape", Source), value_shape("y", Shape)') == {("body", "4")}


@pytest.mark.parametrize(("rules", "shape"), [("", "n,m,4"), (".override always_computed", "n,?,4")])
def test_always_computed_decides_which_dims_cannot_be_zero(load, rules, shape):
    text = """g (float[n,m,4] x) => (y, flat) <int64[2] list = {-1, 4}, int64[2] batch = {0, -1}>
        { dims = Shape(x)  rows = Reshape(x, list)  y = Reshape(rows, dims)  flat = Reshape(x, batch) }"""
    assert rows(load(text, rules), 'value_shape("y", Shape)') == {shape}


@pytest.mark.parametrize(("rules", "shape"), [("", "5"), (".override branch_ruled_out", "?")])
def test_branch_ruled_out_decides_what_a_constant_condition_excludes(load, rules, shape):
    text = """g (float[2] a, float[5] b) => (y) <bool no = {0}> { y = If(no)
        <then_branch = t () => (r) { r = Neg(a) }, else_branch = e () => (s) { s = Neg(b) }> }"""
    assert rows(load(text, rules), 'value_shape("y", Shape)') == {shape}


@pytest.mark.parametrize("operators", operator_tables())
@pytest.mark.parametrize("mirror", [dispatch, always_computed])
def test_the_mirrors_were_written_from_the_built_in_rules(mirror, operators):
    """If this fails, results are still right but slow. Update the Python, and then its MIRRORED_RULES."""
    program = load_rules(operators)
    assert has_exactly(program, mirror.MIRRORED_RULES)
    edited = [rule for rule in program.rules if rule.id not in ("pick.op", "computed.input")]
    assert not has_exactly(replace(program, rules=edited), mirror.MIRRORED_RULES)


@pytest.mark.parametrize("source", [model(MIXED), EXAMPLE, GE_EXAMPLE], ids=["mixed", "onnx", "ge"])
def test_dispatch_equals_picked_function(source):
    plain = pyanalyzer.load(source, engine="clingo")
    nodes, ops = zip(*sorted(rows(plain, "node_op")), strict=True)
    functions = [infers(node=node)(lambda _: None) for node in nodes[::2]]
    functions += [infers(ops[0])(lambda _: None), infers(ops[1], kind="range")(lambda _: None)]
    reasoner = state_of(pyanalyzer.load(source, functions=functions, engine="clingo")).reasoner
    ops = Wiring(reasoner.model).ops
    picks = dispatch.Dispatch(reasoner.providers["shapes"].inference._function_table, ops, reasoner)
    mirrored = {
        (node, kind, picks.source(node, kind))
        for node in range(len(ops))
        for kind in ("shape", "range", "format", "verify", "slice")
        if picks.source(node, kind)
    }
    derived = reasoner.read("picked_function")["picked_function"]
    assert mirrored == {row for row in derived if row.source not in ("declared", "unknown")}


@pytest.mark.parametrize("seed", range(12))
def test_the_walk_equals_always_computed(seed):
    proto = random_model(Random(seed))
    reasoner = state_of(pyanalyzer.load(proto, engine="clingo")).reasoner
    first_result = reasoner.id_of("Value", proto.graph.node[0].output[0])
    for asked in (
        reasoner,
        reasoner.assuming(kept_value=[(first_result,)]),
        reasoner.assuming(dropped_output=reasoner.rows("model_output")[:1]),
    ):
        derived = {row.value for row in asked.read("always_computed")["always_computed"]}
        assert always_computed.always_computed(Wiring(asked.model), asked) == derived
