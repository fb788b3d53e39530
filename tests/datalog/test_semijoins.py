"""The facts that semi-joins keep give the same outputs as all the facts do, and are few."""

import re
from random import Random

import pytest
from random_programs import BASE, DOMAIN, random_program
from support import Given, program_of

from pyanalyzer.datalog.semijoins import needed_facts
from pyanalyzer.engines.solver import Solver

DECLARATIONS = """
.decl kind(x: number, kind: symbol)
.decl edge(x: number, y: number)
.decl marked(x: number)
.input kind, edge, marked
.decl out(x: number)
"""


def narrowed(rules, **given):
    """Return the facts that `out` needs, after checking that they give the rows that all facts do."""
    program, facts = program_of(DECLARATIONS + rules), Given(given)
    needed = needed_facts(program, facts, ["out"])
    whole = Solver("clingo").solve(program, facts, ["out"])["out"]
    assert sorted(Solver("clingo").solve(program, needed, ["out"])["out"]) == sorted(whole)
    assert "out" in needed.outputs or not whole
    return needed


def test_only_the_rows_near_a_constant_are_kept():
    needed = narrowed(
        'out(X) :- kind(X, "red"), edge(X, Y), !marked(Y).',
        kind=[(1, "red"), (2, "red"), (3, "blue"), (4, "red")],
        edge=[(1, 5), (2, 6), (3, 7)],
        marked=[(6,), (7,)],
    )
    assert needed.rows("kind") == [(1, "red"), (2, "red")]
    assert needed.rows("edge") == [(1, 5), (2, 6)]
    assert needed.rows("marked") == [(6,)]


def test_an_output_that_cannot_hold_needs_nothing():
    needed = narrowed('out(X) :- kind(X, "red"), edge(X, _).', kind=[(1, "red")], edge=[(2, 3)])
    assert (needed.outputs, needed.rows("kind"), needed.rows("edge")) == ([], (), ())


def test_a_wildcard_needs_one_row_and_an_aggregate_all():
    given = {"marked": [(1,)], "edge": [(1, 2), (1, 3), (1, 4)]}
    assert len(narrowed("out(X) :- marked(X), edge(X, _).", **given).rows("edge")) == 1
    assert len(narrowed("out(N) :- marked(X), N = count : edge(X, _).", **given).rows("edge")) == 3


@pytest.mark.parametrize(("start", "edges"), [(3, 3), (90, 100)])
def test_a_short_recursion_is_followed_and_a_long_one_gets_every_row(start, edges):
    needed = narrowed(
        """
        .decl reached(x: number)
        reached(X) :- marked(X).
        reached(Y) :- reached(X), edge(X, Y).
        out(X) :- kind(X, "red"), !reached(X).
        """,
        kind=[(start, "red")],
        edge=[(x, x + 1) for x in range(100)],
        marked=[(0,)],
    )
    assert len(needed.rows("edge")) == edges


def test_a_computation_keeps_the_rows_that_guard_it():
    """The edge from 0 is needed for the second rule. Without its mark, `share` would divide by it."""
    needed = narrowed(
        """
        .decl share(x: number, part: number)
        share(X, 6 / X) :- edge(X, _), !marked(X).
        out(Part) :- kind(X, "red"), share(X, Part).
        out(Y) :- edge(_, Y).
        """,
        kind=[(2, "red")],
        edge=[(0, 7), (2, 8)],
        marked=[(0,)],
    )
    assert needed.rows("marked") == [(0,)]


def random_seeds():
    return [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 60))]


@pytest.mark.parametrize("seed", random_seeds())
def test_random_programs_give_the_same_rows(seed):
    random = Random(seed)
    text, strata = random_program(random)
    facts = Given(program_of(text).facts)
    rules = re.sub(rf"^({'|'.join(BASE)})\(.*\)\.$", "", text, flags=re.MULTILINE)
    relations = program_of(text).relations
    for name in (name for names in strata for name in names):
        others = "".join(f", {random.choice(['_', 'Y'])}" for _ in relations[name].columns[1:])
        constant = random.choice(DOMAIN)
        program = program_of(
            f"""{rules}
            .input {", ".join(BASE)}
            .decl holds(x: number)
            holds(X) :- e({constant}, X), {name}(X{others}).
            .decl fails(x: number)
            fails(X) :- f(X, {constant}), !{name}(X{others.replace("Y", "X")}).
            """
        )
        for output in ("holds", "fails"):
            needed = needed_facts(program, facts, [output])
            whole, part = (
                Solver("clingo").solve(program, each, [output])[output] for each in (facts, needed)
            )
            assert sorted(part) == sorted(whole), f"{name} in {output}\n{text}"
            assert output in needed.outputs or not whole
