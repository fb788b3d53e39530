"""The sure and the doubtful rows of a program, against every way to fill in what its input lacks."""

from itertools import product
from random import Random

import pytest
from support import Given, program_of

from pyanalyzer.datalog.doubts import DoubtTable, with_doubts
from pyanalyzer.engines.solver import Solver

GIVEN = """
.decl item(x: number) .decl edge(x: number, y: number) .decl size(x: number, s: number)
.input item, edge, size
"""
FACTS = {"item": [(1,), (2,), (3,), (4,)], "edge": [(1, 2), (2, 3), (3, 4)], "size": [(1, 1), (3, 3)]}
UNKNOWN, BOUNDED = DoubtTable("size", (0,)), DoubtTable("size", (0,), bounded=(1,))
LACKING = {UNKNOWN: [(2, "why"), (4, "why")]}
PARTLY_BOUNDED = {UNKNOWN: [(2, "why")], BOUNDED: [(4, 1, "why")]}


def judged(text, engine="clingo", lacking=LACKING):
    """Return the sure rows of `out`, and its doubtful ones with None for an unknown cell."""
    program = program_of(GIVEN + text)
    rewritten = with_doubts(program, ["out"], list(lacking), settled=())
    tables = rewritten.tables.get("out", ())
    given = Given(FACTS, **{table.name: rows for table, rows in lacking.items()})
    rows = Solver(engine).solve(rewritten.program, given, ["out", *(table.name for table in tables)])
    width = len(program.relations["out"].columns)
    doubtful = set()
    for table in tables:
        for *cells, cause in rows[table.name]:
            assert cause == "why"
            doubtful.add(tuple(map(dict(zip(table.known, cells, strict=False)).get, range(width))))
    return set(rows["out"]), doubtful


BIG = ".decl big(x: number) big(X) :- size(X, S), S > 2."
OUT, PAIR = ".decl out(x: number)", ".decl out(x: number, y: number)"


@pytest.mark.parametrize(
    ("text", "sure", "doubtful"),
    [
        (f"{PAIR} out(X, S + 1) :- size(X, S), S > 2.", [(3, 4)], [(2, None), (4, None)]),
        (f"{OUT} out(X) :- size(X, S), S > 2, X != 2, X != 4.", [(3,)], []),
        (f"{BIG} {OUT} out(X) :- item(X), !big(X).", [(1,)], [(2,), (4,)]),
        (f"{BIG} {OUT} out(X) :- item(X), big(X). out(2).", [(2,), (3,)], [(4,)]),
        (f"{OUT} out(T) :- T = sum S : {{ size(_, S) }}.", [], [(None,)]),
        (f"{PAIR} out(X, T) :- edge(X, _), T = sum S : {{ edge(X, Y), size(Y, S) }}.", [(2, 3)], [(1, None), (3, None)]),
        (f"{BIG} {OUT} out(N) :- N = count : {{ item(X), X < 2, !big(X) }}.", [(1,)], []),
        (f"{OUT} out(X) :- item(X), !size(X, _).", [(2,), (4,)], []),
        (f".decl bare(x: number) bare(X) :- item(X), !size(X, _). {OUT} out(X) :- item(X), !bare(X).", [(1,), (3,)], [(2,), (4,)]),
        (f"{BIG} {OUT} out(X) :- big(X). out(Y) :- out(X), edge(X, Y).", [(3,), (4,)], [(2,)]),
    ],
)  # fmt: skip
def test_only_the_rows_that_rest_on_an_unknown_cell_are_in_doubt(text, sure, doubtful):
    assert judged(text) == (set(sure), set(doubtful))


@pytest.mark.parametrize("test", ["S > 1", "2 <= S", "S = 3", "edge(S, 3)"])
def test_a_bound_rules_a_row_out_through_other_relations(test):
    text = f".decl copy(x: number, s: number) copy(X, S) :- size(X, S). {OUT} out(X) :- copy(X, S), {test}."
    assert judged(text, lacking=PARTLY_BOUNDED)[1] == {(2,)}


def test_a_rule_with_very_many_uncertain_conditions_stays_in_doubt():
    body = ", ".join(f"size(X, S{i}), S{i} > 2" for i in range(12))
    assert judged(f"{OUT} out(X) :- {body}.") == ({(3,)}, {(2,), (4,)})


def random_program(random):
    """Write layers of binary relations, each from those below it. The top one never asks `!size(X, _)`."""
    names, lines = ["size", "size", "edge"], []
    for name in ("first", "second", "out"):
        lines.append(f".decl {name}(x: number, y: number)")
        for _ in range(random.randint(1, 2)):
            one, other = random.choice(names), random.choice(names[-2:])
            aggregate = random.choice(["sum Z", "min Z", "max Z", "count"])
            test = random.choice(["Y > 1", "Y = 1", "Y != 3", "Y < X", "X <= Y", "X < 4"])
            bodies = [
                f"{one}(X, Y), {test}",
                f"{one}(X, Z), {other}(Z, Y)",
                f"{one}(X, Z), {other}(X, W), Y = Z + W, {test}",
                f"{one}(X, Y), !{other}(X, Y)",
                f"{one}(X, Y), !{other}(Y, 1)",
                f"{one}(X, Y), !{other}(X + 1, {3 if other == 'size' else '_'})",
                f"item(X), Y = {aggregate} : {{ {other}(X, Z) }}, {test}",
                f"{one}(X, L), Y = {aggregate} : {{ {other}(W, Z), Z > L, W <= X }}",
                f"item(X), Y = {aggregate} : {{ {one}(W, Z), !{other}(X, Z) }}",
                f"{name}(X, Z), {other}(Z, Y)",
            ]
            lines.append(f"{name}(X, Y) :- {random.choice(bodies)}.")
        names.append(name)
    return "\n".join(lines)


def assert_bounds_every_completion(seed, engine):
    text = random_program(Random(seed))
    sure, doubtful = judged(text, engine, PARTLY_BOUNDED)
    program = program_of(GIVEN + text)
    for one, other in product((0, 1, 3), (0, 1)):
        facts = Given(FACTS, size=[*FACTS["size"], (2, one), (4, other)])
        rows = set(Solver("clingo").solve(program, facts, ["out"])["out"])
        assert sure <= rows, text
        for x, y in rows - sure:
            assert doubtful & {(x, y), (x, None), (None, y), (None, None)}, text


@pytest.mark.parametrize("seed", range(8))
def test_every_completion_has_the_sure_rows_and_otherwise_only_doubtful_ones(seed):
    assert_bounds_every_completion(seed, "clingo")


@pytest.mark.slow
def test_the_same_holds_for_many_more_programs(engine):
    for seed in range(8, 70):
        assert_bounds_every_completion(seed, engine)
