"""Order, reuse and plan checks against a plain closure and against simulated runs."""

from itertools import combinations, permutations
from random import Random

import pytest
from random_streams import Sample, corrupts, waits_for
from seeding import seeds
from support import rows

import pyanalyzer


def closure(sample):
    before = {}
    for node in sample.main.nodes:
        before[node] = {each for other in waits_for(sample.main, node) for each in (other, *before[other])}
    return {(other.name, node.name) for node in before for other in before[node]}


@pytest.mark.parametrize("streams", [(0, 1, 2, 3), (0, 1, -1), (-1,), (0,)], ids=str)
@pytest.mark.parametrize("seed", seeds(4, quick=1))
def test_clocks_agree_with_a_closure(engine, seed, streams):
    sample = Sample(Random(seed), nested=False, streams=streams, size=14)
    graph, expected = pyanalyzer.load(sample.tables, engine=engine), closure(sample)
    assert (
        rows(graph, "finishes_before") == rows(graph, "node(A), node(B), finishes_before(A, B)") == expected
    )


@pytest.mark.parametrize("seed", seeds(30, quick=2))
def test_a_yes_never_corrupts_a_read(engine, seed):
    sample = Sample(Random(seed), nested=True)
    blocks, traces = sample.blocks(), [sample.trace() for _ in range(30)]
    traces += [sample.trace([name]) for name, _ in sample.tables["node_op"] for _ in range(3)]
    for value, other in rows(
        pyanalyzer.load(sample.tables, engine=engine), "value(A), value(B), may_reuse(A, B)"
    ):
        assert blocks[value] != blocks[other]
        assert not any(corrupts(trace, blocks[value], blocks[other]) for trace in traces), (value, other)


@pytest.mark.parametrize("seed", seeds(20, quick=2))
def test_on_a_flat_graph_each_no_has_a_run_that_corrupts(seed):
    sample = Sample(Random(seed), nested=False)
    blocks, names = sample.blocks(), [node.name for node in sample.main.nodes]
    traces = [sample.trace(slow) for slow in combinations(names, 2)]
    allowed = rows(pyanalyzer.load(sample.tables), "may_reuse")
    for value, other in permutations(names, 2):
        if blocks[value] != blocks[other] and (value, other) not in allowed and (other, value) not in allowed:
            assert any(corrupts(trace, blocks[value], blocks[other]) for trace in traces), (value, other)


@pytest.mark.parametrize("seed", seeds(20, quick=2))
def test_check_reports_exactly_the_overlaps_that_may_not_reuse(seed):
    random = Random(seed)
    sample = Sample(random, nested=False, views=False, size=12)
    spans = {node.name: (64 * random.randrange(12), 64 * random.randint(1, 3)) for node in sample.main.nodes}
    graph = pyanalyzer.load(
        {**sample.tables, "placement": [(name, "main", *span) for name, span in spans.items()]}
    )
    allowed = rows(graph, "may_reuse")
    overlaps = [
        (a, b)
        for a, b in combinations(spans, 2)
        if max(spans[a][0], spans[b][0]) < min(sum(spans[a]), sum(spans[b]))
    ]
    reported = {(each["earlier"], each["later"]) for each in graph.check().details["clashes"]}
    assert reported == {(a, b) for a, b in overlaps if (b, a) not in allowed}


@pytest.mark.slow
def test_a_plan_that_passes_never_corrupts_a_read():
    verdicts = []
    for seed in range(40):
        random = Random(seed)
        sample = Sample(random, nested=True, streams=(0, 0, 1), size=4)
        blocks = sample.blocks()
        offsets = {block: 64 * random.randrange(10) for block in sorted(set(blocks.values()), key=min)}
        placement = [(name, "main", offsets[block], 64) for name, block in blocks.items()]
        verdicts.append(bool(pyanalyzer.load({**sample.tables, "placement": placement}).check()))
        shared = [pair for pair in combinations(offsets, 2) if offsets[pair[0]] == offsets[pair[1]]]
        assert not (
            verdicts[-1] and any(corrupts(sample.trace(), *pair) for pair in shared for _ in range(40))
        ), seed
    assert 3 < sum(verdicts) < 37
