"""An audit passes only what it has checked, and says what would settle the rest."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from planted_faults import edited
from support import EXAMPLE, chain, cli, model
from warm_workers import warm_workers  # noqa: F401

import pyanalyzer
from pyanalyzer.audit import comparison, pairs
from pyanalyzer.audit.invariants import break_invariants
from pyanalyzer.audit.sides import Side
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import EngineError, LimitError

SQUARE = "g (float[n,n] x) => (float[n,n] y) { a = Exp(x)  b = MatMul(a, x)  y = Exp(b) }"
IN_PLACE = 'op_in_place("MatMul", 0).'


@pytest.fixture(autouse=True)
def square(in_tmp):
    onnx.save(model(SQUARE), "m.onnx")


def rules(text, name="my.dl"):
    Path(name).write_text(text)
    return name


def audit(new, *paths, old="default", **options):
    return pyanalyzer.audit_rules(old, new, paths, cache="cache", jobs=1, **options)


def remedies(found):
    """Also requires that no form of the report passes the edit."""
    assert found.data["risky"] is None and found.data["changed"] and not found.data["settled"]
    for text in (str(found), found.markdown(), found.report().html):
        assert "a risky change is not ruled out" in text and "To settle it" in text
        assert "No change" not in text and "none in a risky" not in text
    return " ".join(gap.remedy for gap in found.unsettled)


@pytest.mark.slow
def test_one_pair_among_millions_is_found():
    proto = chain(2000)
    proto.graph.node[1234].op_type = "Tanh"
    onnx.save(proto, "long.onnx")
    rule = 'may_reuse(New, Old) :- node_op(N, "Tanh"), node_output(N, 0, New), node_input(N, 0, Old).'
    (change,) = audit(rules(rule), "long.onnx").changes
    (row,) = change.rows
    assert (row.rows, row.is_risky, row.is_complete) == ([("v1235", "v1234")], True, True)


@pytest.mark.slow
def test_a_permission_to_write_an_input_is_no_risk():
    found = audit(rules("may_reuse(A, B) :- model_input(A), value(B)."), "m.onnx", search=1)
    assert found.has_effect and found.is_cleared


@pytest.mark.slow
def test_an_in_place_kernel_needs_sizes_or_a_search():
    assert "--dim" in remedies(audit(rules(IN_PLACE), "m.onnx"))
    assert audit(rules(IN_PLACE), "m.onnx", dims={"n": 4}).is_risky
    assert audit(rules(IN_PLACE), search=2).is_risky


def test_a_rule_about_sizes_is_cleared_neither_by_unknown_sizes_nor_by_a_search():
    text = ".decl big(v: Value)\nbig(V) :- value(V), !small(V).\n.decl small(v: Value)\n"
    old, new = (
        rules(f"{text}small(V) :- value_bytes(V, B), B < {most}.", f"{most}.dl") for most in (100, 1000)
    )
    assert any("sizes" in gap.cause for gap in audit(new, "m.onnx", old=old).unsettled)
    searched = audit(new, old=old, search=1)
    assert not searched.is_settled and "There is none among all" not in str(searched)


@pytest.mark.parametrize(
    "text",
    [
        'may_reuse(A, B) :- node_op(N, "Rare"), node_input(N, 2, B), node_output(N, 0, A).',
        'may_reuse(A, B) :- node_attribute(N, "axis", _), node_input(N, 0, B), node_output(N, 0, A).',
        'op_prunable("MatMul"). op_normalises("MatMul").',
        "alternatives(A, B) :- value(A), value(B).",
    ],
)
@pytest.mark.slow
def test_what_neither_models_nor_graphs_can_show_is_not_settled(text):
    assert "rule test" in remedies(audit(rules(text), "m.onnx", dims={"n": 4}, search=2))


@pytest.mark.slow
def test_an_edit_of_the_invariants_is_not_settled():
    new = edited(Path("new"), ("logic/invariants/reuse.dl", "model_output(Other).", "pinned_value(Other)."))
    assert "rules search" in remedies(audit(new, "m.onnx", search=1))


@pytest.mark.slow
def test_an_edited_replacement_is_not_settled():
    new = edited(Path("new"), ("facts/onnx/patterns/double_relu.onnxtxt", "y = Relu(x) }", "y = Abs(x) }"))
    assert "--verify" in remedies(audit(new, "m.onnx", dims={"n": 4}))


@pytest.mark.parametrize(
    ("text", "fail_on", "status"),
    [
        (IN_PLACE, "risky", 3),
        (IN_PLACE, "change", 1),
        ('op_pure("vendor.Absent").', "risky", 3),
        ('op_pure("vendor.Absent").', "change", 3),
        ('.decl hot(n: Node) hot(N) :- node_op(N, "Rare").', "risky", 0),
    ],
)
def test_the_status(text, fail_on, status):
    result = cli("audit", "default", rules(text), "m.onnx", "--fail-on", fail_on, "-j", 1, "--cache", "cache")
    assert result.returncode == status


def compared(text):
    old, new = Side("old", "default", (), ()), Side("new", "default", (rules(text),), ())
    return comparison.compare(
        comparison.AuditedModel(
            source="m.onnx", options={"dims": {"n": 4}}, old=old, new=new, engine="clingo"
        )
    )


@pytest.mark.parametrize("error", [KeyError((7, 8)), EngineError("it died"), LimitError("too slow")])
def test_an_internal_error_or_a_limit_on_one_side_is_no_finding(monkeypatch, error):
    plan = pyanalyzer.Graph.plan

    def failing(graph, **options):
        if not graph.query('op_in_place("MatMul", _)').empty:
            raise error
        return plan(graph, **options)

    monkeypatch.setattr(pyanalyzer.Graph, "plan", failing)
    found = compared(IN_PLACE)
    assert found.old_error is found.new_error is None and found.rows
    assert str(error) in found.gaps[0].cause


def test_a_limit_in_the_search_for_pairs_is_a_gap(monkeypatch):
    solve = Solver.solve

    def limited(solver, program, facts, outputs):
        if isinstance(facts, pairs._BothSides):
            raise LimitError("too slow")
        return solve(solver, program, facts, outputs)

    monkeypatch.setattr(Solver, "solve", limited)
    assert "max_seconds" in compared("may_reuse(A, B) :- value(A), value(B).").gaps[0].remedy


@pytest.mark.slow
def test_a_plan_that_a_profile_rejects_is_no_failure():
    (change,) = audit("ge", EXAMPLE, dims={"batch": 2}).changes
    assert change.rows and not change.new_error


@pytest.mark.parametrize(
    ("body", "unexercised"),
    [
        ("node_input(N, 2, _)", ["node_input(_, 2, _)"]),
        ("node_output(N, _, V), placement(V, _, _, _)", ["placement(_, _, _, _)"]),
        ("node_output(N, _, V), value_bytes(V, B), B > 1000", ["value_bytes"]),
        ("dead_node(N), live_node(N)", []),
    ],
)
def test_a_search_claims_no_invariant_that_it_cannot_exercise(body, unexercised):
    text = f".decl odd(n: Node) odd(N) :- {body}. .decl violation_odd(n: Node) violation_odd(N) :- odd(N)."
    found = break_invariants(2, "onnx", "default", [Path(rules(text))], 60, None)
    assert (found.graph, found.unexercised, found.is_settled) == (None, unexercised, not unexercised)


# Pruning keeps more, which is safe. But `prune --from` may now delete an Exp that writes its input.
CUTS_MORE = """.decl hot(n: Node)
hot(N) :- node_op(N, "Exp"), %s.
live_node(N) :- hot(N).
prunable(N) :- hot(N)."""
# No model shows this, since all its nodes are live. With --keep, what only y needs would go on one side.
KEEPS_LESS = 'live_node(N) :- node_op(N, "Exp")%s.'


@pytest.mark.parametrize(
    ("old", "new", "option"),
    [
        (CUTS_MORE % "node_input(N, 1, _)", CUTS_MORE % "node_input(N, 0, _)", "prune --from"),
        (KEEPS_LESS % "", KEEPS_LESS % ", node_output(N, _, V), model_output(V)", "prune --keep"),
    ],
    ids=["from", "keep"],
)
def test_a_risk_that_needs_a_request_is_not_cleared_by_a_model(old, new, option):
    found = audit(rules(new), "m.onnx", old=rules(old, "old.dl"), dims={"n": 4})
    assert "--search" in remedies(found) and any(option in gap.cause for gap in found.unsettled)


@pytest.mark.slow
def test_the_search_tries_requests():
    found = audit(rules('prunable(N) :- node_op(N, "Exp"), node_writes(N, _).'), search=1)
    assert any(
        each.relation == "cut_node" and each.is_risky
        for search in found.searches
        if search.change
        for each in search.change.rows
    )
    harmless = audit(rules('prunable(N) :- node_op(N, "Exp"), cut_start(N), !does_more(N).'), search=2)
    assert harmless.is_cleared and "cut_start" in harmless.searches[0].bounds


def test_the_page_replaces_no_input_of_the_audit(in_tmp, monkeypatch):
    heavy = model("g (float[600] x) => (float[600] y) { y = Add(x, w) }")
    heavy.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(600, np.float32), "w"))
    onnx.save(heavy, "heavy.onnx", save_as_external_data=True, location="heavy.bin")
    for name, text in (("ops.facts", "Add\n"), ("hot.inc", ".decl hot(n: Node)"), ("zoo.toml", "")):
        Path(name).write_text(text)
    new = rules('.include "hot.inc"\n.decl ops(op: symbol)\n.input ops\nhot(N) :- node_op(N, Op), ops(Op).')
    page = audit(new, "heavy.onnx", config="zoo.toml").report()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    for name in ("heavy.onnx", "heavy.bin", "my.dl", "hot.inc", "ops.facts", "zoo.toml"):
        Path(f"{name}.html").symlink_to(in_tmp / name)
        with pytest.raises(pyanalyzer.InputError, match="input that is in use"):
            page.save(f"{name}.html")
    for _ in range(2):
        page.save("page.html")
