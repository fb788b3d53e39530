"""Pruned ONNX models are valid, compute the same, and have nothing dead left."""

from random import Random

import numpy as np
import onnx
import pytest
from random_models import feeds, random_model
from support import EXAMPLE, chain, function, model, rows, run

import pyanalyzer
from pyanalyzer import InputError, RewriteError
from pyanalyzer.core.rulebook import providers_of
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.graph import state_of

X = np.float32([1, 2])


@pytest.mark.parametrize("seed", range(50))
def test_random_models_keep_their_results(seed):
    original = random_model(Random(seed))
    graph = pyanalyzer.load(original, engine="clingo")
    pruned = graph.prune()
    onnx.checker.check_model(pruned.to_onnx(), full_check=True)
    for inputs in feeds():
        np.testing.assert_array_equal(run(pruned.to_onnx(), **inputs), run(original, **inputs))
    assert not rows(pruned, "dead_node")


@pytest.mark.parametrize("seed", [2, *(pytest.param(n, marks=pytest.mark.slow) for n in range(20) if n != 2)])
def test_engines_and_fact_folders_agree_on_random_models(souffle, seed, tmp_path):
    one, other = (
        pyanalyzer.load(random_model(Random(seed)), engine=engine) for engine in ("clingo", souffle)
    )
    one.save_facts(tmp_path / "facts")
    folder = pyanalyzer.load(tmp_path / "facts")
    program = state_of(one).reasoner.program
    # Relations over all pairs of nodes are too large to derive whole.
    names = [name for name in program.derived if "magic" not in program.relations[name].hints]
    for graph in (one, other, folder):
        state_of(graph).reasoner.derive(*names)
    for name in names:
        expected = state_of(one).reasoner.ask(name).rows
        assert state_of(other).reasoner.ask(name).rows == expected, name
        # A fact folder has no weights to compare or to fold.
        if "simplifier" not in map(providers_of("onnx").get, reachable(program.uses, [name])):
            assert state_of(folder).reasoner.ask(name).rows == expected, name
    assert not rows(one, "violation_dangling_read")
    folder.prune().save(tmp_path / "pruned")
    again = pyanalyzer.load(tmp_path / "pruned")
    for name in ("node", "dead_node", "graph_parameter", "function_graph"):
        assert len(again.query(name)) == len(one.prune().query(name))


def test_the_example_loses_its_dead_head_and_the_original_stays(engine):
    graph = pyanalyzer.load(EXAMPLE, engine=engine)
    before = graph.to_onnx()
    changes = graph.prune().changes
    assert changes.nodes == [
        "aux_head",
        "aux_softmax",
        "gate/then_branch/squared",
        "gate/else_branch/negated",
    ]
    assert (changes.initializers, changes.weight_bytes) == (["aux_w"], 24)
    assert graph.to_onnx() == before
    assert "2 of 2 outputs are identical" in graph.prune().verify()


def test_a_model_with_nothing_dead_is_written_byte_for_byte(tmp_path):
    data = chain(3).SerializeToString() + b"\xf8\x07\x01"  # a field of some later version
    (tmp_path / "in.onnx").write_bytes(data)
    pyanalyzer.load(tmp_path / "in.onnx").prune().save(tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == data


def test_keep_cuts_to_an_intermediate_value_and_drops_unused_inputs():
    cut = pyanalyzer.load(EXAMPLE).prune(keep=["shifted", "encoder_b"])
    proto = cut.to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    assert [value.name for value in proto.graph.input] == ["features"]
    assert [value.name for value in proto.graph.output] == ["shifted", "encoder_b"]
    assert cut.verify()


def test_keep_reaches_into_one_call_of_nested_functions():
    original = model(
        "g (float[2] x) => (float[2] y) { [one] a = local.Outer(x) [two] y = local.Outer(a) }"
        + function("Outer (p) => (q) { [leaf] t = local.Leaf(p) q = Abs(t) }")
        + function("Leaf (u) => (v) { doubled = Add(u, u) v = Neg(doubled) }")
    )
    cut = pyanalyzer.load(original).prune(keep="two/leaf/doubled").to_onnx()
    onnx.checker.check_model(cut, full_check=True)
    assert cut.graph.output[0].name == "two/leaf/doubled"
    np.testing.assert_array_equal(run(cut, x=X)[0], X * 4)


def test_drop_takes_what_only_that_output_needs():
    pruned = pyanalyzer.load(EXAMPLE).prune(drop="scores")
    assert rows(pruned, "node") == {"encoder", "bias", "activation"}
    assert rows(pruned, "model_input") == {"features", "sharpen"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": "logit"}, r"no value called 'logit' \(did you mean 'logits'"),
        ({"keep": "scaled"}, "lies in a branch"),
        ({"drop": "logits"}, "not an output"),
        ({"drop": ["scores", "embedding"]}, "every output"),
        ({"keep": "logits", "drop": "scores"}, "not both"),
    ],
)
def test_bad_requests(options, cause):
    with pytest.raises(InputError, match=cause):
        pyanalyzer.load(EXAMPLE).prune(**options)


def test_an_unknown_operator_stays_until_declared_pure(tmp_path):
    original = model(
        """g (float[2] x, bool c) => (float[2] y) { y = Neg(x) a = Abs(x) g = com.microsoft.Gelu(x)
        z = If(c) <then_branch = t () => (float[2] r) { log = vendor.Log(a) r = Neg(x) },
                   else_branch = e () => (float[2] s) { s = Neg(x) }> }"""
    )
    changes = pyanalyzer.load(original).prune().changes
    assert (changes.nodes, changes.kept_unknown) == (["g"], {"vendor.Log": ["z/then_branch/log"]})
    (tmp_path / "pure.dl").write_text('op_pure("vendor.Log").')
    assert rows(pyanalyzer.load(original, rules=tmp_path / "pure.dl").prune(), "node") == {"y"}


def test_overloads_are_separate_functions():
    original = model(
        "g (float[2] x) => (float[2] y) { y = local.F:b(x) }"
        + "".join(
            f'<domain: "local", overload: "{each}", opset_import: ["" : 18]> F (p) => (q) {{ q = Neg(p) }}'
            for each in "ab"
        )
    )
    assert [each.overload for each in pyanalyzer.load(original).prune().to_onnx().functions] == ["b"]


@pytest.mark.parametrize("opset", [10, 18])
def test_a_loop_whose_only_state_is_dead_stays_valid(opset):
    original = model(
        """g (float[2] x, int64 n) => (float[N,2] y) { end, y = Loop(n, "", x)
        <body = b (int64 i, bool go, float[2] s) => (bool again, float[2] next, float[2] row)
        { again = Identity(go) next = Neg(s) row = Abs(x) }> }""",
        opset,
    )
    pruned = pyanalyzer.load(original).prune().to_onnx()
    onnx.checker.check_model(pruned, full_check=True)
    assert len(pruned.graph.node[0].output) == (2 if opset < 11 else 1)
    np.testing.assert_array_equal(run(pruned, x=X, n=2)[0], [X, X])


def test_verify_notices_a_wrong_rule_and_seeds_random_nodes(tmp_path):
    (tmp_path / "wrong.dl").write_text('removed_slot("y", 1).')
    original = model("g (float[2] x) => (float[2] y, float[2] r) { y = Sum(x, x) r = RandomUniformLike(x) }")
    with pytest.raises(RewriteError, match="'y' has changed"):
        pyanalyzer.load(original, rules=tmp_path / "wrong.dl").prune().verify()
    assert pyanalyzer.load(original).prune().verify()


@pytest.mark.parametrize(
    ("rule", "outputs"),
    [('dropped_output("scores").', ["embedding"]), ('kept_value("shifted").', ["shifted"])],
)
def test_rules_can_choose_the_outputs(tmp_path, rule, outputs):
    (tmp_path / "my.dl").write_text(rule)
    proto = pyanalyzer.load(EXAMPLE, rules=tmp_path).prune().to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    assert [value.name for value in proto.graph.output] == outputs


def test_rules_that_would_break_the_model_are_refused(tmp_path):
    (tmp_path / "my.dl").write_text('.override live_node live_node("softmax").')
    with pytest.raises(RewriteError, match="violation_dangling_read holds for 'softmax', 'rounded'"):
        pyanalyzer.load(EXAMPLE, rules=tmp_path).prune()


def test_an_effect_keeps_no_port_where_another_stays():
    original = model(
        """g (float[2] x, bool c) => (float[2] y) { side, y = If(c)
        <then_branch = t () => (float[2] a, float[2] b) { log = vendor.Log(x) a = Abs(x) b = Neg(x) },
         else_branch = e () => (float[2] d, float[2] f) { d = Abs(x) f = Neg(x) }> waste = Neg(side) }"""
    )
    assert rows(pyanalyzer.load(original).prune(), "node_op(_, Op)") == {"If", "vendor.Log", "Neg"}


def test_a_function_that_only_a_default_graph_calls_stays():
    original = model(
        "g (bool c) => (float y) { y = local.Pick(c) }"
        + function("One () => (r) { r = Constant <value_float = 1.0> () }")
        + function(
            """Pick <branch: graph = b () => (float one) { one = local.One() }> (c) => (r)
            { r = If(c) <then_branch: graph = @branch, else_branch: graph = @branch> }"""
        )
    )
    assert len(pyanalyzer.load(original).prune().to_onnx().functions) == 2


def test_a_kept_value_needs_a_known_rank():
    with pytest.raises(InputError, match="needs a type and a rank"):
        pyanalyzer.load(model("g (float[2] x) => (float[2] y) { u = vendor.Op(x) y = Neg(u) }")).prune(
            keep="u"
        )


@pytest.mark.slow
def test_a_long_chain_hits_no_recursion_limit():
    pruned = pyanalyzer.load(chain(200_000)).prune(keep="v200000")
    assert len(pruned.to_onnx().graph.node) == 200_000


def test_the_operator_table_covers_the_standard():
    schemas = onnx.defs.get_all_schemas()
    listed = rows(pyanalyzer.load(EXAMPLE), "op_pure")
    assert {
        f"{each.domain}.{each.name}".lstrip(".") for each in schemas if each.since_version <= 29
    } <= listed
    holders = {each.name for each in schemas if any("GRAPH" in a.type.name for a in each.attributes.values())}
    assert not holders & pyanalyzer.formats.onnx.bodies.ops_without_graphs()
