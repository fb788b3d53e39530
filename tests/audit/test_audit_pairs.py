"""The pairs that an audit finds from an edit, against both sides' relations derived whole."""

import pytest
from planted_faults import FAULTS, REFACTORINGS, edited
from support import EXAMPLE, GE_EXAMPLE

import pyanalyzer
from pyanalyzer.audit import pairs
from pyanalyzer.audit.difference import difference
from pyanalyzer.audit.sides import Side
from pyanalyzer.graph import state_of

FAULTY = ("clobber.write", "lasts.output", "reuse.blocked", "chain.other")
ADDED = [
    'may_reuse(New, Old) :- node_op(N, "Relu"), node_output(N, 0, New), node_input(N, 0, Old).',
    'finishes_before(A, B) :- node_op(B, "Exp"), node(A).',
    "leads_to(A, B) :- node_place(A, P), node_place(B, P - 1).",
    'linked(A, B) :- node_op(N, "Relu"), node_input(N, 0, A), node_output(N, 0, B).',
    'op_view("Relu").',
]
PATHS = """.decl edge(a: Node, b: Node) no_magic
edge(A, B) :- node_output(A, _, V), node_input(B, _, V).
.decl path(a: Node, b: Node)
path(A, B) :- edge(A, B).
path(A, C) :- path(A, B), edge(B, C).
.decl far(a: Node, b: Node, n: number)
far(A, B, N) :- path(A, B), !edge(A, B), node_place(B, P), N = P + 1.
.decl busy(a: Node, b: Node)
busy(A, B) :- path(A, B), 2 < count : path(_, B).
"""
ALTERED = [
    ("node_input(B, _, V)", "node_input(B, 0, V)"),
    ("path(A, B) :- edge(A, B)", "path(X, Y) :- edge(X, Y), node_op(Y, Op), op_in_place(Op, _)"),
    ("path(A, B), edge(B, C)", "edge(A, B), path(B, C), !dead_node(C)"),
    ("path(A, B) :- edge(A, B)", "path(B, A) :- edge(A, B)"),
    ("N = P + 1", "N = P + 1, P != 2, 6 / (P - 2) > 1"),
    ("!edge(A, B),", "!edge(A, _),"),
    ("2 < count", "3 < count"),
    (
        "path(A, B) :- edge(A, B).",
        ".decl hop(a: Node, b: Node) hop(A, B) :- edge(A, B), live_node(B). path(A, B) :- hop(A, B).",
    ),
]


@pytest.fixture(autouse=True)
def in_several_rounds(monkeypatch):
    monkeypatch.setattr(pairs, "_PAIRS_IN_FIRST_ROUND", 0)
    monkeypatch.setattr(pairs, "_FEWEST_IN_FIRST_ROUND", 1)
    monkeypatch.setattr(pairs, "_MOST_LISTED", 10**9)


def first_is_quick(cases):
    """Mark every case but the first as slow."""
    first, *others = cases
    return [first, *(pytest.param(case, marks=pytest.mark.slow) for case in others)]


def changes_agree(*sides):
    """Check the changed pairs on both example models, and return whether there are any."""
    is_changed = False
    for path in (EXAMPLE, GE_EXAMPLE):
        reasoners = [
            state_of(pyanalyzer.load(path, rules=x.paths, profile=x.profile)).reasoner for x in sides
        ]
        found = difference(reasoners[0].model.operators, *sides)
        old, new = (
            {name: set(rows) for name, rows in each.derive(*found.comparable).items()} for each in reasoners
        )
        wanted = found.comparable & found.pairwise
        expected = {(name, "gained"): new[name] - old[name] for name in wanted}
        expected |= {(name, "lost"): old[name] - new[name] for name in wanted}
        tables = [{name: each[name] for name in each.keys() - wanted} for each in (old, new)]
        actual = pairs.changed_pairs(found, reasoners, tables, wanted)
        assert actual.rows == {change: rows for change, rows in expected.items() if rows}
        assert not actual.unfinished
        is_changed |= bool(actual.rows)
    return is_changed


def side(path=None, text=None, profile="default"):
    if text:
        path.write_text(text)
    return Side("rules", profile, (str(path),) if path else (), patterns=())


@pytest.mark.slow
@pytest.mark.parametrize("edit", [*(x for x in FAULTS if x[-1] in FAULTY), *REFACTORINGS[3:]])
def test_an_edit_of_our_rules(tmp_path, edit):
    is_changed = changes_agree(side(), side(edited(tmp_path, edit)))
    assert not (is_changed and edit in REFACTORINGS)


@pytest.mark.parametrize("rule", first_is_quick(ADDED))
def test_an_added_rule(tmp_path, rule):
    assert changes_agree(side(), side(tmp_path / "my.dl", rule))


@pytest.mark.parametrize(("before", "after"), ALTERED)
def test_recursion_negation_and_aggregates(tmp_path, before, after):
    assert changes_agree(
        side(tmp_path / "old.dl", PATHS), side(tmp_path / "new.dl", PATHS.replace(before, after))
    )


@pytest.mark.slow
def test_a_whole_profile():
    assert changes_agree(side(), side(profile="ge"))
