"""Both engines, bound queries, the exported program and every explanation, against a naive evaluator."""

import subprocess
from functools import cache, partial
from random import Random

import pytest
from random_programs import DOMAIN, evaluate, holds, matches, random_program, rules_of, value
from support import Given, program_of

from pyanalyzer.datalog.explain.explanation import explain
from pyanalyzer.datalog.explain.questions import Subject
from pyanalyzer.datalog.explain.steps import Absence, Proof, ProofWording
from pyanalyzer.datalog.goals import with_goal
from pyanalyzer.datalog.syntax import Atom, Wildcard
from pyanalyzer.engines import clingo_engine, souffle_engine
from pyanalyzer.engines.export import export_program
from pyanalyzer.engines.solver import Solver

SEEDS = range(60)
QUICK_SEEDS = range(8)


def seeds(numbers=SEEDS):
    """Run a test on each seed, all but the first few only among the slow tests."""
    cases = [seed if seed in QUICK_SEEDS else pytest.param(seed, marks=pytest.mark.slow) for seed in numbers]
    return pytest.mark.parametrize("seed", cases)


@cache
def sample(seed):
    """Return a random program as text and as checked rules, its derived relations, and their true rows."""
    text, strata = random_program(Random(seed))
    return text, program_of(text), [name for names in strata for name in names], evaluate(text, strata)


def subject_of(program, engine):
    return Subject(program, Given(), Solver(engine).solve, ProofWording(program, None))


def questions(seed):
    """Rows that hold, the deepest among them, and rows that probably do not."""
    _, program, names, expected = sample(seed)
    random = Random(seed)
    for name in names[-2:]:
        if expected[name]:
            yield name, max(expected[name], key=expected[name].get)
        yield name, tuple(random.choice([*DOMAIN, None]) for _ in program.relations[name].columns)


def test_the_random_programs_are_accepted_and_derive_rows():
    """The other tests would prove nothing on programs that are refused, or whose relations are empty."""
    has_rows = []
    for seed in SEEDS[:12]:
        _, program, names, _ = sample(seed)  # raises if the program is refused
        has_rows += map(bool, Solver("clingo").solve(program, Given(), names).values())
    assert sum(has_rows) >= len(has_rows) / 2


@seeds()
def test_rows(engine, seed):
    text, program, names, expected = sample(seed)
    found = Solver(engine).solve(program, Given(), names)
    assert {name: sorted(found[name]) for name in names} == {
        name: sorted(expected[name]) for name in names
    }, text


@seeds()
def test_wide_numbers_give_the_same_rows_on_clingo(seed, monkeypatch):
    monkeypatch.setattr(
        clingo_engine, "_translated", partial(clingo_engine.ClingoText, has_wide_numbers=True)
    )
    test_rows("clingo", seed)


@seeds()
def test_bound_arguments_give_the_same_rows(engine, seed):
    text, program, names, expected = sample(seed)
    random, starts = Random(seed), {a for a, _ in expected["f"]}
    for name in (name for name in names if len(program.relations[name].columns) == 2):
        pairs, k, s = set(expected[name]), random.choice(DOMAIN), {x for (x,) in expected["s"]}
        for goal, wanted in {
            f"{name}({k}, X)": {(b,) for a, b in pairs if a == k},
            f"{name}(X, {k})": {(a,) for a, b in pairs if b == k},
            f"s(X), {name}(Y, X)": {(b, a) for a, b in pairs if b in s},
            f"s(X), {name}(X, Y), f(Y, _)": {(a, b) for a, b in pairs if a in s and b in starts},
            f"f(X, Y), {name}(X, Y)": pairs & set(expected["f"]),
            f"{name}({k}, X), {name}(X, Y), s(Y)": {(a, b) for a, b in pairs if (k, a) in pairs and b in s},
            f"s(X), !{name}(X, {k})": {(x,) for x in s if (x, k) not in pairs},
            f"s(X), N = count : {name}(X, _)": {(x, sum(a == x for a, _ in pairs)) for x in s},
        }.items():
            extended, relation = with_goal(program, goal)
            found = Solver(engine).solve(extended, Given(), [relation.name])[relation.name]
            assert set(found) == wanted, f"{goal}\n{text}"


@seeds([seed for seed in SEEDS[::2] if "sum T" not in random_program(Random(seed))[0]])
def test_plain_souffle_runs_the_export(souffle, seed, tmp_path):
    """Plain Soufflé aborts on a sum of values that are computed from an outer variable."""
    text, program, names, expected = sample(seed)
    (tmp_path / "flat.dl").write_text(export_program(program, names))
    subprocess.run(
        [souffle_engine.executable(), "--no-preprocessor", "-w", "flat.dl"], cwd=tmp_path, check=True
    )
    for name in names:
        lines = (tmp_path / f"{name}.csv").read_text().splitlines()
        assert {tuple(map(int, line.split())) for line in lines} == set(expected[name]), text


def replay(proof, rules, tables):
    """The height of `proof`, once each of its steps is found to be an instance of a written rule."""
    if proof.rule is None:
        assert tables[proof.relation][proof.row] == 0
        return 0
    (rule,) = (rule for rule in rules if rule.place.line == proof.rule.place.line)
    env, heights = proof.bindings, [0]
    assert (rule.head.relation, tuple(value(arg, env, tables) for arg in rule.head.args)) == proof.fact
    for literal, premise in zip(rule.body, proof.premises, strict=True):
        assert holds(literal, env, tables)
        assert isinstance(premise, Proof) == (isinstance(literal, Atom) and not literal.negated)
        if isinstance(literal, Atom):
            wanted = [None if arg == Wildcard() else value(arg, env, tables) for arg in literal.args]
            assert premise.relation == literal.relation and matches(wanted, premise.row)
        if isinstance(premise, Proof):
            heights.append(replay(premise, rules, tables))
    return 1 + max(heights)


def check_absence(absence, rules, tables):
    assert not any(matches(absence.row, row) for row in tables[absence.relation])
    for miss in absence.misses or ():
        assert miss.rule.head.relation == absence.relation
        if isinstance(miss.failed, Proof):
            replay(miss.failed, rules, tables)
        elif isinstance(miss.failed, Absence) and "_" not in miss.failed.text:
            check_absence(miss.failed, rules, tables)


@seeds()
def test_proofs_replay_and_are_shortest(engine, seed):
    text, program, _, expected = sample(seed)
    for name, pattern in questions(seed):
        root = explain(subject_of(program, engine), (name, pattern)).root
        heights = [height for row, height in expected[name].items() if matches(pattern, row)]
        assert root.holds == bool(heights), text
        if heights:
            assert replay(root, rules_of(text), expected) == min(heights), text
        else:
            check_absence(root, rules_of(text), expected)


@seeds(SEEDS[::2])
def test_engines_explain_alike(souffle, seed):
    program = sample(seed)[1]
    for question in questions(seed):
        one, other = (explain(subject_of(program, engine), question) for engine in ("clingo", souffle))
        assert (one.data(), one.text()) == (other.data(), other.text())
