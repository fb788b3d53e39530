"""Random models are renamed, shuffled and edited, and a diff must show just the edit."""

from copy import deepcopy
from random import Random

import pytest
from onnx import helper
from planted_edits import EDITS, disguised, layered_model
from random_models import random_model
from seeding import seeds
from support import chain

import pyanalyzer
from pyanalyzer.analyses.diff.comparison import compare
from pyanalyzer.graph import state_of


def session_of(proto):
    return state_of(pyanalyzer.load(proto)).session


def check_every_edit(proto, random):
    old = session_of(proto)
    same = compare(old, session_of(disguised(proto, random)))
    assert (same.changes, same.types, same.uncompared) == ([], [], [])
    for edit in EDITS:
        edited = deepcopy(proto)
        planted = edit(edited, random)
        if not planted:
            continue
        action, name = planted
        changes = compare(old, session_of(disguised(edited, random))).changes
        assert [change.action for change in changes] == [action], edit.__name__
        # Of two like nodes in a row, nothing says which was removed. A rewired node can have a twin too.
        if name and edit.__name__ not in ("remove_node", "rewire"):
            assert changes[0].old == name


@pytest.mark.parametrize("seed", seeds(30, quick=2))
def test_one_edit_among_identical_layers_shows_alone(seed):
    random = Random(seed)
    check_every_edit(layered_model(random, random.randint(2, 10), random.randint(2, 9)), random)


@pytest.mark.parametrize("seed", seeds(15, quick=1))
def test_one_edit_among_branches_loops_and_functions_shows_alone(seed):
    random = Random(seed)
    check_every_edit(random_model(random), random)


@pytest.mark.slow
def test_one_edit_in_8000_nodes_shows_alone():
    random = Random(0)
    check_every_edit(layered_model(random, layers=800, width=9), random)


@pytest.mark.parametrize("seed", seeds(4, quick=1))
def test_edits_that_lie_far_apart_show_each_by_itself(seed):
    random = Random(seed)
    proto = layered_model(random, layers=40, width=5)
    edited = deepcopy(proto)
    names = {"l5", "l18", "l33"}
    for node in edited.graph.node:
        if node.name in names:
            node.op_type = "Div"
    changes = compare(session_of(proto), session_of(disguised(edited, random))).changes
    assert {change.old for change in changes} == names


def test_a_node_inserted_into_a_chain_of_its_like_does_not_shift_the_rest():
    edited = chain(60, dead_ends=True)
    edited.graph.node[30].input[0] = "new"
    edited.graph.node.insert(30, helper.make_node("Neg", ["v30"], ["new"]))
    changes = compare(session_of(chain(60, dead_ends=True)), session_of(disguised(edited, Random(0)))).changes
    assert [(change.action, change.op) for change in changes] == [("added", "Neg")]


@pytest.mark.parametrize("seed", seeds(8, quick=2))
def test_dead_twins_that_differ_only_in_how_they_are_joined_are_told_apart(seed):
    """Every Abs has the same surroundings, whether it lies in a ring of three or of six."""

    def with_rings(*sizes):
        proto = chain(1)
        for ring, size in enumerate(sizes):
            names = [f"r{ring}_{i}" for i in range(size)]
            proto.graph.node.extend(helper.make_node("Abs", ["v0"], [name]) for name in names)
            for i, name in enumerate(names):
                proto.graph.node.append(helper.make_node("Sub", [name, names[i - 1]], [f"{name}_sub"]))
        return proto

    old = session_of(with_rings(3, 6, 3))
    assert not compare(old, session_of(disguised(with_rings(3, 6, 3), Random(seed)))).changes
    assert compare(old, session_of(with_rings(6, 6))).changes
