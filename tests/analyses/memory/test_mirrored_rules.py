"""Where a search mirrors a rule for speed, these tests hold the two equal."""

from itertools import islice, permutations
from math import inf
from random import Random

import clingo
import clingo.ast
import numpy as np
import pytest
from random_models import random_model
from random_streams import Sample
from seeding import seeds
from support import model, rows

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.analyses.memory.blocks import distinct_blocks
from pyanalyzer.analyses.memory.checker import under_test
from pyanalyzer.analyses.memory.checking.clashes import find_clashes
from pyanalyzer.analyses.memory.planning.clocks import VectorClocks
from pyanalyzer.analyses.memory.planning.planner import MemoryPlanner
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.core.rulebook import HOME, VALUE, search_program
from pyanalyzer.core.schedule import NO_STREAM, Schedule
from pyanalyzer.core.structure import sibling_edges
from pyanalyzer.graph import state_of


def planner_for(source, **options):
    graph = pyanalyzer.load(source, engine="clingo")
    return graph, MemoryPlanner(state_of(graph).session.safe_reasoner, PlanRequest(**options), Schedule())


def flat_planner(seed, streams):
    """Plan a random graph with no views, in which every node runs and writes 64 bytes."""
    sample = Sample(Random(seed), nested=False, views=False, streams=streams, size=12)
    reservations = [(name, "main", 64) for name, _ in sample.tables["node_op"]]
    return planner_for({**sample.tables, "reservation": reservations}, in_place=(), keep_order=True)


def pairs_that_may_share(graph, planner, blocks):
    """List the pairs of indices of blocks, each of one value, that `may_reuse` lets share memory."""
    names, allowed = planner.model.names(VALUE), rows(graph, "may_reuse")
    labels = [names[min(block.members)] for block in blocks]
    return {
        (i, j)
        for i, j in permutations(range(len(blocks)), 2)
        if (labels[i], labels[j]) in allowed or (labels[j], labels[i]) in allowed
    }


@pytest.mark.parametrize("seed", seeds(12, quick=2))
def test_lifetimes_on_one_stream_are_apart_where_the_rules_allow_reuse(seed):
    graph, planner = flat_planner(seed, streams=(0,))
    blocks = distinct_blocks(planner.block_of)
    lower, upper = planner.timeline.lifetimes(blocks)
    pairs = permutations(range(len(blocks)), 2)
    apart = {(i, j) for i, j in pairs if upper[i] <= lower[j] or upper[j] <= lower[i]}
    assert apart and apart == pairs_that_may_share(graph, planner, blocks)


@pytest.mark.parametrize("seed", seeds(12, quick=2))
def test_lifetimes_on_several_streams_are_apart_where_the_rules_allow_reuse(seed):
    graph, planner = flat_planner(seed, streams=(0, 1, 2))
    blocks = distinct_blocks(planner.block_of)
    lifetimes = VectorClocks(planner.reasoner, planner.timeline).lifetimes(blocks)
    everything = np.ones(len(blocks), bool)
    pairs = permutations(range(len(blocks)), 2)
    apart = {(i, j) for i, j in pairs if j not in lifetimes.overlapping(i, everything)}
    assert apart and apart == pairs_that_may_share(graph, planner, blocks)


@pytest.mark.parametrize("seed", seeds(20, quick=3))
def test_the_search_for_clashes_finds_all_that_comparing_every_pair_does(seed):
    """On one stream the search looks only within `clash_intervals`."""
    rng = Random(seed)
    sample = Sample(rng, nested=seed % 2 == 0, streams=(0,), size=8)
    blocks = sample.blocks()
    offsets = {block: 64 * rng.randrange(2) for block in sorted(set(blocks.values()), key=min)}
    placement = [(name, "main", offsets[block], 64) for name, block in blocks.items()]
    graph = pyanalyzer.load({**sample.tables, "placement": placement}, engine="clingo")
    reasoner = under_test(state_of(graph).session.reasoner, None, None)
    address_map = reasoner.providers["geometry"].address_map
    every_pair = set(address_map.overlapping({row[0]: (-inf, inf) for row in reasoner.rows("placement")}))
    expected = reasoner.assuming(memory_neighbour=list(every_pair)).derive("plan_clash")["plan_clash"]
    assert expected and find_clashes(reasoner, address_map) == (sorted(expected), True)


@pytest.mark.parametrize("seed", seeds(10, quick=2))
def test_the_edges_that_an_order_must_keep_are_those_of_the_rules(seed):
    reasoner = state_of(pyanalyzer.load(random_model(Random(seed)), engine="clingo")).session.reasoner
    expected = {(row.before, row.after) for row in reasoner.read("follows")["follows"]}
    assert set(sibling_edges(reasoner.model)) == expected


@pytest.mark.parametrize("stride", [5, pytest.param(1, marks=pytest.mark.slow)])
def test_the_planner_may_choose_exactly_the_orders_that_the_checker_takes(stride):
    draws = " ".join(f"{name} = RandomUniformLike(x)" for name in "abc")
    graph, planner = planner_for(
        model(f"g (float[4] x) => (float[4] y) {{ {draws} d = Neg(x) y = Sum(a, b, c, d) }}")
    )
    tensors = [{"name": name, "offset": 64 * index} for index, name in enumerate("abcdy")]
    outcomes = set()
    for start in islice(permutations(range(4)), 0, None, stride):
        order = [*start, 4]
        is_choosable = all(
            order.index(before) < order.index(after) for before, after in planner.order_edges()
        )
        plan = {"format": 1, "tensors": tensors, "order": order}
        if is_choosable:
            assert graph.check(plan)
        else:
            with pytest.raises(InputError, match="may change what they do"):
                graph.check(plan)
        outcomes.add(is_choosable)
    assert outcomes == {True, False}


@pytest.mark.parametrize("seed", range(4))
def test_the_graphs_that_an_audit_invents_get_the_order_that_python_gives(seed):
    """graphs.lp restates `OrderProvider`, with its default stream, for graphs that exist only in clingo."""
    rng, nodes = Random(seed), range(7)
    streams = [(node, rng.choice((1, NO_STREAM))) for node in nodes if rng.random() < seed / 4]
    ordering = ("node_place", "on_stream", "stream_next", "stream_next_anywhere", "is_sequential")
    statements = []
    clingo.ast.parse_string(search_program(HOME, "graphs.lp").read_text(), statements.append)
    heads = (*ordering, "lies(", "siblings(")
    rules = [text for text in map(str, statements) if text.startswith(heads)]
    facts = [f"node(0..{nodes[-1]}).", *(f"node_stream{row}." for row in streams)]
    control = clingo.Control(["--warn=none"])
    control.add("\n".join([*rules, *facts]))
    control.ground([("base", [])])

    tables = {
        "node_op": [(f"n{node}", "Neg") for node in nodes],
        "node_input": [],
        "node_output": [(f"n{node}", 0, f"v{node}") for node in nodes],
        "model_output": ["v0"],
        "node_stream": [(f"n{node}", stream) for node, stream in streams],
    }
    reasoner = state_of(pyanalyzer.load(tables, engine="clingo")).session.reasoner
    for relation in ordering:
        atoms = control.symbolic_atoms.by_signature(
            relation, len(reasoner.program.relations[relation].columns)
        )
        derived = {tuple(each.number for each in atom.symbol.arguments) for atom in atoms}
        assert derived == set(reasoner.rows(relation))
