"""What depends on the stored rows: how they reach an engine, and which slices and translations are reused."""

from random import Random

import pytest
from support import Given, program_of, solve

from pyanalyzer.core.rulebook import load_rules
from pyanalyzer.datalog.goals import with_goal
from pyanalyzer.datalog.program_slice import make_job
from pyanalyzer.engines.clingo_hints import RowStatistics
from pyanalyzer.engines.copies import without_copies
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError

GRAPH = """
.decl kind(node: number, kind: symbol)
.decl edge(from: number, slot: number, to: number)
.decl barred(node: number)
.input kind, edge, barred
.decl out(from: number, to: number)
"""
RED_EDGES = GRAPH + 'out(A, B) :- kind(A, "red"), edge(A, _, B), kind(B, Kind), Kind != "blue", !barred(B).'


def random_graph(random):
    size = random.choice([3, 150, 333])
    kinds = random.sample(["red", "blue", "green", "grey"], random.choice([1, 3, 4]))
    return Given(
        kind=[(node, random.choice(kinds)) for node in range(size)],
        edge=[(random.randrange(size), slot, random.randrange(size)) for slot in range(size)],
        barred=[(node,) for node in random.sample(range(size), random.choice([0, 2]))],
    )


@pytest.mark.parametrize("count", [199, 200, 203])
@pytest.mark.parametrize("largest", [7, 2**40])
def test_every_row_of_a_large_relation_arrives(engine, count, largest):
    text = """
    .type Bytes <: number
    .decl row(number: number, text: symbol, size: Bytes)
    .input row
    .decl out(number: number, text: symbol, size: Bytes)
    out(Number, Text, Size) :- row(Number, Text, Size).
    """
    rows = [(largest - i, f"%s ({i % 9}),", i << 50) for i in range(count)]
    assert solve(engine, text, row=rows) == set(rows)


def test_one_program_gives_each_set_of_facts_its_own_answer(engine):
    program, random, answers = program_of(RED_EDGES), Random(0), []
    for _ in range(16):
        given = random_graph(random)
        kinds = dict(given["kind"])
        edges = [(a, b) for a, _, b in given["edge"] if (b,) not in given["barred"]]
        expected = {(a, b) for a, b in edges if kinds[a] == "red" and kinds[b] != "blue"}
        assert set(Solver(engine).solve(program, given, ["out"])["out"]) == expected
        answers.append(bool(expected))
    assert set(answers) == {True, False}


def test_a_slice_is_reused_until_a_relation_gains_its_first_row():
    program = program_of(RED_EDGES)

    def rules(node, barred):
        given = Given(kind=[(node, "red")], edge=[(node, 0, node)], barred=barred)
        return make_job(program, given, ["out"]).rules

    assert rules(1, []) is rules(2, [])
    assert rules(1, []) != rules(1, [(5,)])


def test_a_name_in_a_rule_is_looked_up_in_each_model(engine):
    class Named(Given):
        def id_of(self, kind, name):
            return self[name]

    program, relation = with_goal(load_rules("onnx"), 'node_op("first", Op)')
    for node, op in enumerate(["Add", "Mul"]):
        given = Named(node_op=[(0, "Add"), (1, "Mul")], first=node)
        assert Solver(engine).solve(program, given, [relation.name]) == {relation.name: [(op,)]}


def test_an_error_names_the_line_of_its_own_program():
    rule = "out(A, 1 / B) :- edge(A, _, B)."
    for blank_lines, line in (("", 7), ("\n\n", 9)):
        with pytest.raises(InputError, match=f"file1.dl:{line}: division by zero"):
            solve("clingo", GRAPH + blank_lines + rule, edge=[(1, 0, 0)])


def test_a_copy_is_not_derived_and_its_readers_get_the_same_rows(engine):
    text = f"""{GRAPH}
    .decl turned(to: number, slot: number, from: number)
    turned(B, Slot, A) :- edge(A, Slot, B).
    .decl again(to: number, slot: number, from: number)
    again(B, Slot, A) :- turned(B, Slot, A).
    out(A, N) :- again(A, _, _), !again(_, _, A), N = count : {{ turned(A, _, _) }}.
    """
    edges = [(1, 0, 2), (2, 0, 3), (1, 1, 3)]
    assert solve(engine, text, edge=edges) == {(3, 2)}
    job = without_copies(make_job(program_of(text), Given(edge=edges), ["out"]))
    assert [rule.head.relation for rule in job.rules] == ["out"]


def test_one_large_group_keeps_columns_from_counting_as_a_key():
    """Without the projection, a join would be repeated for each row of that group."""
    program = program_of(GRAPH + "out(A, B) :- edge(A, Slot, B), Slot >= 0.")
    chain = [(node, 0, node + 1) for node in range(300)]
    fan = [(0, slot, 1) for slot in range(1, 50)]
    for edges, expected in ((chain, True), (chain + fan, False)):
        statistics = RowStatistics(make_job(program, Given(edge=edges), ["out"]))
        assert statistics.is_nearly_a_key("edge", (0, 2)) is expected


@pytest.mark.parametrize(
    "ids",
    [range(300), range(1, 301), [*range(100), 500, *range(101, 300)], [*range(299, -1, -1)]],
    ids=["all", "from 1", "one is missing", "backwards"],
)
def test_a_long_list_of_ids_arrives_whole(ids):
    program, goal = with_goal(load_rules("onnx"), "node(N), !node_scope(N, _)")
    rows = [(id,) for id in ids]
    found = Solver("clingo").solve(program, Given(node=rows, node_scope=[(1000, 0)]), [goal.name])
    assert sorted(found[goal.name]) == sorted(rows)
