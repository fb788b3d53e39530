"""Doubt about the cell that ends a recursion does not make that recursion endless."""

import pytest
from support import model

import pyanalyzer

COUNTING = """
.decl axis_of(value: Value, axis: number)
axis_of(V, 0) :- model_input(V).
axis_of(V, Axis + 1) :- axis_of(V, Axis), value_rank(V, Rank), Axis + 1 < Rank.
"""


def test_counting_up_to_an_unknown_rank_ends_with_a_note():
    graph = pyanalyzer.load(
        model("g (float[] x) => (float[] y) { y = Neg(x) }"), rules=COUNTING, max_seconds=5
    )
    with pytest.warns(UserWarning, match="x has no full shape"):
        assert list(graph.query("axis_of")["axis"]) == [0]
