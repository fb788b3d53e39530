"""The work of planning, checking and reuse grows in step with the graph, and the short cuts change no answer."""

import resource
from importlib import import_module
from itertools import product
from random import Random

import clingo
import pytest
from random_streams import Sample
from seeding import seeds
from support import chain, cli, model

import pyanalyzer
from pyanalyzer.analyses.memory.checker import under_test
from pyanalyzer.analyses.memory.checking import clashes
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.engines import worker
from pyanalyzer.engines.limits import Limits
from pyanalyzer.graph import state_of


@pytest.fixture
def atoms_of(monkeypatch):
    """Give a function that does some work with clingo in this process, and counts the atoms of all runs."""
    controls = []

    class Control(clingo.Control):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            controls.append(self)

    def call(module, function, arguments, *_):
        return getattr(import_module(module), function)(*arguments)

    def count(work):
        controls.clear()
        work()
        return sum(len(control.symbolic_atoms) for control in controls)

    monkeypatch.setattr(clingo, "Control", Control)
    monkeypatch.setattr(worker, "call", call)
    return count


def load(source, **options):
    return pyanalyzer.load(source, engine="clingo", **options)


def listed(template, count, separator=" "):
    return separator.join(template.format(i=i, next=i + 1) for i in range(count))


def many_readers(count):
    """Each reader of `h` could overwrite it, and a Concat waits for them all."""
    readers, names = listed("r{i} = Neg(h)", count), listed("r{i}", count, ",")
    return model(f"g (float[16] x) => (float[n] y) {{ h = Relu(x) {readers} y = Concat<axis=0>({names}) }}")


def many_neighbours(count):
    """`h` has many readers, and then many small outputs take its memory."""
    return model(f"""g (float[16] x) => ({listed("float[16] t{i}", count, ",")}) {{
        h = Concat<axis=0>({listed("x", count, ",")}) {listed("r{i} = ReduceMax(h)", count)}
        s = Sum({listed("r{i}", count, ",")}) {listed("t{i} = Add(s, x)", count)} }}""")


def loops(count):
    loop = """v{next} = Loop<body = b (int64 i, bool c, float[16] p) => (bool d, float[16] q) {{
        d = Identity(c) q = Neg(p) }}>(n, "", v{i})"""
    body = f"v0 = Relu(x) {listed(loop, count)} a = Neg(v{count}) y = Neg(a)"
    return model(f"g (float[16] x, int64 n) => (float[16] y) {{ {body} }}")


def reshapes(count):
    body = f"v0 = Relu(x) {listed('v{next} = Reshape(v{i}, s)', count)} y = Neg(v{count})"
    return model(f"g (float[16] x) => (float[16] y) <int64[1] s = {{16}}> {{ {body} }}")


def nested(depth, length):
    """Nest Ifs `depth` deep, with a chain of `length` nodes in each."""

    def body(level, source):
        nodes = f"n{level}_0 = Neg({source}) " + listed(f"n{level}_{{next}} = Neg(n{level}_{{i}})", length)
        last = f"n{level}_{length}"
        if level == depth:
            return f"{nodes} y{level} = Abs({last})"
        return f"""{nodes} y{level} = If<
            then_branch = t () => (float[16] y{level + 1}) {{ {body(level + 1, last)} }},
            else_branch = e () => (float[16] e{level}) {{ e{level} = Abs({last}) }}>(c)"""

    return model(f"g (float[16] x, bool c) => (float[16] y0) {{ {body(0, 'x')} }}")


@pytest.mark.parametrize(
    ("make", "schedule"),
    [
        pytest.param(many_readers, "any", marks=pytest.mark.slow),
        pytest.param(many_neighbours, None, marks=pytest.mark.slow),
        (many_readers, None),
        pytest.param(many_neighbours, "any", marks=pytest.mark.slow),
    ],
)
def test_planning_a_wide_graph_takes_linear_work(atoms_of, make, schedule):
    def atoms(count):
        return atoms_of(lambda: load(make(count), schedule=schedule).plan(time_limit=0))

    assert atoms(160) < 2.3 * atoms(80)


def test_the_inputs_of_a_wide_concat_are_not_compared_pair_by_pair():
    """That work would lie inside an aggregate, where it makes no atoms."""
    graph = load(many_readers(128), schedule="any")
    assert len(graph.query("next_wait_place")) == len(graph.query("next_wait")) == 127
    assert len(graph.query("later_wait")) < 128 * 8


@pytest.mark.parametrize("make", [loops, pytest.param(reshapes, marks=pytest.mark.slow)])
def test_reuse_along_a_chain_of_aliases_takes_linear_work(atoms_of, make):
    def atoms(count):
        return atoms_of(lambda: load(make(count)).can_reuse(f"v{count}", "v0"))

    assert atoms(80) < 2.1 * atoms(40)


def test_a_long_refusal_is_cut_short():
    verdict = load(reshapes(150)).can_reuse("v150", "v0")
    assert len(verdict.details["conflicts"]) == 100 and verdict.details["more_conflicts"] == 52
    assert "and 147 more such pairs" in verdict.reason and " = ... = v0)" in verdict.reason


@pytest.mark.slow
def test_depth_adds_little_to_the_work_for_each_node(atoms_of):
    def atoms(depth, length):
        return atoms_of(lambda: load(nested(depth, length)).plan(time_limit=0))

    assert atoms(23, 40) < 1.5 * atoms(2, 330)


def test_one_stream_needs_no_edges_or_clocks(atoms_of):
    assert atoms_of(lambda: load(chain(500)).plan()) < 100 * 500


@pytest.mark.parametrize("seed", seeds(20, quick=2))
def test_the_order_on_one_stream_is_that_of_the_general_rules(seed):
    tables = dict(Sample(Random(seed), nested=True, streams=(0,)).tables)
    if seed % 2:
        tables["branch_graph"] = []  # so the graphs of each If may overlap
    reasoner = state_of(load(tables)).reasoner
    assert reasoner.rows("is_sequential")
    general = reasoner.with_provider("order", WithoutSequence(reasoner))
    found, expected = (each.derive("finishes_before")["finishes_before"] for each in (reasoner, general))
    assert found and set(found) == set(expected)


class WithoutSequence:
    def __init__(self, reasoner):
        self.reasoner = reasoner

    def rows(self, relation):
        return () if relation == "is_sequential" else self.reasoner.rows(relation)


@pytest.mark.parametrize(
    "changes",
    [
        {"node_stream": [("b", 1)]},
        {"node_stream": [("b", -1)]},
        {"subgraph": [], "entry_graph": ["g"]},
        {
            "node_place": [("a", 0), ("b", 1), ("inner", 2)],
            "on_stream": [("a", 0), ("b", 0), ("inner", 0)],
        },
    ],
)
def test_places_stand_for_the_order_only_in_one_tree_on_one_stream(changes):
    names = ("a", "inner", "b")
    tables = {
        "node_op": [(name, "Neg") for name in names],
        "node_input": [],
        "node_output": [(name, 0, name) for name in names],
        "model_output": ["b"],
        "subgraph": [("a", "body", "g")],
        "node_scope": [("inner", "g")],
    }
    assert state_of(load(tables)).reasoner.rows("is_sequential")
    assert not state_of(load(tables | changes)).reasoner.rows("is_sequential")


@pytest.mark.parametrize("seed", seeds(20, quick=1))
def test_the_short_cuts_for_many_waits_neighbours_and_origins_change_no_answer(seed, tmp_path):
    rng = Random(seed)
    sample = Sample(rng, nested=seed % 2 == 0, streams=rng.choice([(0,), (0, 1, -1), (-1,)]), size=8)
    blocks = sample.blocks()
    offsets = {block: 64 * rng.randrange(3) for block in sorted(set(blocks.values()), key=min)}
    tables = {**sample.tables, "placement": [(name, "main", offsets[b], 64) for name, b in blocks.items()]}
    (tmp_path / "always.dl").write_text("has_many_waits(N) :- node(N). in_large_block(V) :- asked_value(V).")
    plain, short = (
        under_test(state_of(load(tables, rules=rules)).reasoner, None, None)
        for rules in ((), tmp_path / "always.dl")
    )
    values = [(value,) for value in range(plain.model.count(VALUE))]
    every_pair = [(one, other) for (one,), (other,) in product(values, values) if one != other]
    plain = plain.assuming(memory_neighbour=every_pair)
    short = short.assuming(memory_neighbour=every_pair, has_many_neighbours=values, asked_value=values)
    compared = ("finishes_before", "may_reuse", "in_the_way")
    found, expected = short.derive(*compared), plain.derive(*compared)
    for relation in compared:
        assert set(found[relation]) == set(expected[relation]), relation


def test_pairs_that_are_spread_over_several_runs_give_the_same_clashes(monkeypatch):
    graph = load(many_readers(4))
    names = ["h", "r0", "r1", "r2", "r3", "y"]
    plan = {"format": 1, "tensors": [{"name": name, "offset": 0} for name in names]}
    expected = graph.check(plan).problems
    monkeypatch.setattr(clashes, "_PAIRS_PER_RUN", 4)
    assert len(expected) == 14 and graph.check(plan).problems == expected


@pytest.mark.parametrize(
    ("command", "task"),
    [
        (["plan", "--schedule", "any"], "making a plan"),
        (["reuse", "v2", "v1"], "deciding on reuse"),
        (["check", "--plan", "plan.json"], "checking a plan"),
    ],
)
def test_a_limit_is_explained_in_terms_of_the_command(in_tmp, monkeypatch, command, task):
    graph = load(chain(3))
    graph.save_facts("facts")  # a fact folder has its sizes, so only the command needs an engine
    graph.plan().save("plan.json")

    def call(_module, _function, _arguments, limits, *_):
        raise limits.out_of_time()

    monkeypatch.setattr(worker, "call", call)
    name, *arguments = command
    result = cli(name, "facts", *arguments, "--engine", "clingo")
    assert result.returncode == 3
    assert f"time limit of 60 s (--max-seconds); {task} for 3 nodes needs more" in result.stderr
    assert ("--schedule" in result.stderr) == (name == "plan") and "bind" not in result.stderr


def test_a_lower_limit_of_the_system_is_named(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1 << 30, 1 << 30))
    assert str(Limits().out_of_memory()).endswith("of 1024 MB (ulimit -v)")
    assert str(Limits(megabytes=512).out_of_memory()).endswith("of 512 MB (--max-memory)")
