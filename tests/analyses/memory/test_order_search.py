"""The order search and its bound, held against trying every order of small graphs."""

from functools import cache
from itertools import product
from random import Random

import numpy as np
import pytest
from planted_faults import edited
from random_models import random_model
from seeding import seeds
from support import EXAMPLE, model

import pyanalyzer
from pyanalyzer.analyses.memory.ordering.exact_search import ExactOrderSearch
from pyanalyzer.analyses.memory.ordering.graph_steps import GraphSteps
from pyanalyzer.analyses.memory.ordering.min_cut import least_live
from pyanalyzer.analyses.memory.ordering.problem import Lifetime, OrderProblem, Overwrite, inverse
from pyanalyzer.analyses.memory.ordering.search import OrderSearch
from pyanalyzer.analyses.memory.planning import clocks, plan_search
from pyanalyzer.analyses.memory.planning.arrangement import Arrangement
from pyanalyzer.analyses.memory.planning.planner import MemoryPlanner
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.cli.output.plans import capacity_line, plan_lines
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.core.structure import sibling_edges
from pyanalyzer.graph import state_of

# Moving one block at a time off the peak does not find the best order of this graph.
TRAP = [("x", 256), ("x", 128), (0, 128), (0, 16), (2, 64), (0, 16), (2, 128)]
SIZES = "<" + ", ".join(f"int64[1] s{n} = {{{n}}}" for n in (16, 32, 64, 128, 256)) + ">"


def orders(earlier, done=()):
    """Every order in which each step follows those that it waits for."""
    if len(done) == len(earlier):
        yield done
    for step, sources in enumerate(earlier):
        if step not in done and all(each in done for each in sources):
            yield from orders(earlier, (*done, step))


class Network:
    """A random ONNX graph of vectors, with an account of its memory that shares no code with the planner."""

    def __init__(self, random, count):
        self.lengths, self.reads, self.elementwise, lines = [], [], set(), []
        for node in range(count):
            sources = random.choices(range(-1, node), k=2)
            names = [f"v{each}" if each >= 0 else "x" for each in sources]
            first, second = (self.lengths[each] if each >= 0 else 16 for each in sources)
            if random.random() < 0.5:
                first, sources = random.choice((16, 32, 64, 128, 256)), sources[:1]
                lines.append(f'v{node} = Resize({names[0]}, "", "", s{first})')
            elif first == second:
                self.elementwise.add(node)
                lines.append(f"v{node} = Add({', '.join(names)})")
            else:
                lines.append(f'v{node} = Einsum <equation = "i,j->i"> ({", ".join(names)})')
            self.lengths.append(first)
            self.reads.append({each for each in sources if each >= 0})
        self.outputs = set(range(count)).difference(*self.reads)
        outputs = ", ".join(f"float[{self.lengths[each]}] v{each}" for each in sorted(self.outputs))
        self.proto = model(f"g (float[16] x) => ({outputs}) {SIZES} {{ {' '.join(lines)} }}")

    def peak(self, order):
        most = 0
        for at, node in enumerate(order):
            needed = self.outputs.union(*(self.reads[each] for each in order[at + 1 :]))
            live = {node} | self.reads[node] | (needed & set(order[:at]))
            if node in self.elementwise and self.reads[node] - needed:
                live.remove(node)
            most = max(most, 4 * sum(self.lengths[each] for each in live))
        return most

    def least_peak(self):
        return min(map(self.peak, orders(self.reads)))

    def largest_conflict(self):
        """The most bytes of tensors of which no two can share memory if nodes run whenever they are ready."""
        nodes, before = range(len(self.reads)), []
        for sources in self.reads:
            before.append(sources.union(*(before[each] for each in sources)))

        def ends_before(one, other):
            users = {one, *(node for node in nodes if one in self.reads[node])}
            return one not in self.outputs and users <= before[other]

        @cache
        def most(left):
            if not left:
                return 0
            first, *rest = left
            near = tuple(each for each in rest if not ends_before(first, each))
            return max(most(tuple(rest)), 4 * self.lengths[first] + most(near))

        return most(tuple(nodes))


def traps(copies):
    """`TRAP` again and again, each copy reading the sum of the last."""
    lines, source = [], "x"
    for copy in range(copies):
        names = [f"v{copy}_{node}" for node in range(len(TRAP))]
        for name, (read, length) in zip(names, TRAP, strict=True):
            lines.append(f'{name} = Resize({source if read == "x" else names[read]}, "", "", s{length})')
        source = f"y{copy}"
        ends = ", ".join(names[each] for each in (3, 1, 4, 5, 6))
        lines.append(f'{source} = Einsum <equation = "i,j,k,l,m->i"> ({ends})')
    return model(f"g (float[16] x) => (float[16] {source}) {SIZES} {{ {' '.join(lines)} }}")


def random_problem(random, count):
    """With steps of several moments, blocks of several writers, and blocks that are there before or last."""
    earlier = [
        sorted(set(random.choices(range(step), k=random.randint(0, 2)))) if step else []
        for step in range(count)
    ]
    scratch = [[random.randint(0, 3) for _ in range(random.choice((1, 1, 3)))] for _ in earlier]
    blocks, overwrites = [], []
    for step in (*range(count), *random.choices(range(count), k=2)):
        readers = [each for each in range(count) if step in earlier[each] and random.random() < 0.8]
        starts = {step: random.randrange(len(scratch[step]))}
        ends = {each: random.randrange(len(scratch[each])) for each in readers} | {
            step: len(scratch[step]) - 1
        }
        starts |= {each: ends[each] for each in readers if random.random() < 0.2}
        kind = random.random()
        blocks.append(
            Lifetime(random.randint(1, 20), {} if kind < 0.1 else starts, {} if kind > 0.8 else ends)
        )
    for input, output in product(range(count), repeat=2):
        read, written = blocks[input], blocks[output]
        if input != output and output in read.ends and read.ends[output] == written.starts.get(output):
            overwrites.append(
                Overwrite(output, read.ends[output], min(read.size, written.size), input, output)
            )
    return OrderProblem(earlier, scratch, blocks, overwrites)


def finished(steps):
    """What a generator returns."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


def planner_of(proto):
    return MemoryPlanner(
        state_of(pyanalyzer.load(proto, engine="clingo")).session.safe_reasoner, PlanRequest(), Schedule()
    )


@pytest.mark.parametrize("seed", seeds(60, quick=20))
def test_each_search_and_bound_agrees_with_trying_every_order(seed):
    random = Random(seed)
    problem = random_problem(random, 6)
    runs = [np.array(order) for order in orders(problem.earlier)]
    lives = [problem.live(inverse(order)) for order in runs]
    least = min(live.max() for live in lives)

    for backwards in (False, True):
        exact = ExactOrderSearch(problem, floor=0, ceiling=10**6, backwards=backwards)
        finished(exact.run())
        assert exact.level == least == problem.live(inverse(np.array(exact.order))).max()
        assert tuple(exact.order) in map(tuple, runs)

    search = OrderSearch(problem, random.choice(runs))
    finished(search.run())
    assert search.bound == search.peak == least and any((search.order == run).all() for run in runs)

    for step in range(len(problem)):
        cut = finished(least_live(problem, inverse(random.choice(runs)), step))
        fewest = min(live[inverse(run)[step]] for run, live in zip(runs, lives, strict=True))
        is_plain = len(problem.scratch[step]) == 1 and len(problem.overwrites_at.get(step, ())) < 2
        assert cut.bytes == fewest if is_plain else cut.bytes <= fewest

    relaxed = ExactOrderSearch(
        problem.relaxed(random.sample(range(len(problem.blocks)), 4)), floor=0, ceiling=10**6
    )
    finished(relaxed.run())
    assert relaxed.level <= least
    assert (problem.window(inverse(runs[-1]), range(1, 5)).live(np.arange(4)) == lives[-1][1:5]).all()


@pytest.mark.parametrize("seed", seeds(25, quick=3))
def test_a_small_graph_gets_the_best_of_all_orders(seed):
    network = Network(Random(seed), 7)
    graph, least = pyanalyzer.load(network.proto, engine="clingo"), network.least_peak()
    plan = graph.plan()
    assert plan.lower_bound_bytes == plan.arena_bytes == plan.peak["bytes"] == least
    assert network.peak(plan.order) == least


@pytest.mark.parametrize("seed", seeds(20, quick=3))
def test_the_bound_and_the_assumed_in_place_operators_hold_in_subgraphs(seed):
    """The second half is what lets the search use `Timeline.coming_last` in place of the rule."""
    planner = planner_of(random_model(Random(seed)))
    graph = GraphSteps(planner.timeline, planner.block_of, planner.options, sibling_edges(planner.model))
    bound, timelines = planner.search()[1]["main"].lower_bound, []
    for order in orders(graph.problem.earlier):
        timelines.append(timeline := graph.timeline(np.array(order, np.int64)))
        legal = timeline.coming_last(planner.options, planner.block_of)
        least = timeline.least_peak(planner.block_of, legal)
        for choice in (legal, legal[::-1], legal[::2], []):
            assert bound <= least <= Arrangement.of(timeline, choice, planner.block_of, 64).peak
    timeline = Random(seed).choice(timelines)
    assert timeline.coming_last(planner.options, planner.block_of) == planner.legal_options_in(timeline)


def test_a_result_of_one_branch_holds_the_work_of_the_next():
    branch = "g () => (float[64] {0}) {{ t = Neg(x) u = Exp(t) {0} = Sin(u) }}"
    branches = f"then_branch = {branch.format('a')}, else_branch = {branch.format('b')}"
    graph = pyanalyzer.load(model(f"g (float[64] x, bool c) => (float[64] y) {{ y = If(c) <{branches}> }}"))
    for plan in (graph.plan(), graph.plan(keep_order=True)):
        assert plan.arena_bytes == plan.lower_bound_bytes == 256


@pytest.mark.slow
def test_a_long_chain_of_small_parts_is_solved_part_by_part():
    graph = pyanalyzer.load(traps(40), engine="clingo")
    plan = graph.plan()
    assert plan.is_optimal and plan.arena_bytes == pyanalyzer.load(traps(2)).plan().arena_bytes
    assert plan.arena_bytes < graph.plan(keep_order=True).arena_bytes


@pytest.fixture
def no_effort(monkeypatch):
    """The order search gets one turn, as if the graph were too hard for its default effort."""
    for name in ("_QUICK_WORK", "_QUICK_WORK_PER_STEP", "_DEFAULT_WORK", "_CAPACITY_WORK", "_VARIANT_WORK"):
        monkeypatch.setattr(plan_search, name, 0)


@pytest.mark.slow
def test_what_is_not_settled_is_not_claimed_and_time_settles_it(no_effort):
    graph, told = pyanalyzer.load(traps(6), engine="clingo"), []
    best = graph.plan(time_limit=60, progress=lambda *figures: told.append(figures))
    assert best.is_optimal and told[-1] == (best.arena_bytes, best.arena_bytes)
    hasty = graph.plan(capacity=best.arena_bytes)
    assert hasty.fits is None and not hasty.is_optimal and hasty.gap > 0
    assert graph.analyze()["arena"]["lower_bound_bytes"] <= best.arena_bytes
    assert graph.plan(capacity=best.arena_bytes, time_limit=60).fits
    assert graph.plan(capacity=best.arena_bytes - 1, time_limit=60).fits is False


def test_ctrl_c_keeps_the_best_plan(no_effort):
    def interrupt(arena, bound):
        raise KeyboardInterrupt

    for schedule in (None, "any"):
        plan = pyanalyzer.load(traps(2), schedule=schedule, engine="clingo").plan(
            time_limit=60, progress=interrupt
        )
        assert plan.is_interrupted and plan.lower_bound_bytes <= plan.arena_bytes


def test_a_written_model_gets_the_bound_of_all_orders():
    graph = pyanalyzer.load(traps(1), engine="clingo")
    least = graph.plan(alignment=256).arena_bytes
    ordered, plan = graph.reordered_with_plan(alignment=256, capacity=least)
    assert plan.fits and plan.is_optimal and plan.order == list(range(8)) and ordered.check(plan)
    assert "Bound      2,048 bytes in any order: the plan is optimal" in plan_lines(plan)
    assert graph.reordered_with_plan(alignment=256, capacity=least - 1)[1].fits is False
    kept = graph.plan(alignment=256, capacity=least, keep_order=True)
    assert capacity_line(kept).endswith("it cannot fit in this order")


def test_the_rules_decide_what_runs_in_place(in_tmp):
    text = "g (float[64] x) => (float[64] y) { a = Neg(x) b = Exp(a) y = Sin(b) }"
    declaration = ".override may_run_in_place\n"
    only_exp = """may_run_in_place(Node, Input, Output) :-
        in_place_option(Node, Input, Output), !in_place_waits(Node, Input, _), node_op(Node, "Exp")."""
    for rules, expected in ((declaration, []), (declaration + only_exp, [("b", "b", "a")])):
        (in_tmp / "mine.dl").write_text(rules)
        graph = pyanalyzer.load(model(text), rules="mine.dl", engine="clingo")
        assert graph.plan().in_place == graph.plan(keep_order=True).in_place == expected


def test_rows_from_a_users_file_can_forbid_running_in_place(in_tmp):
    text = "g (float[64] x) => (float[64] y) { a = Softmax(x) b = Exp(a) y = Neg(b) }"
    (in_tmp / "mine.dl").write_text(".input in_place_waits")
    (in_tmp / "in_place_waits.facts").write_text("b\ta\ta\n")
    graph = pyanalyzer.load(model(text), rules="mine.dl", engine="clingo")
    assert graph.plan().in_place == [("y", "y", "b")]


def test_a_profile_that_rejects_a_safe_plan_is_named():
    graph = pyanalyzer.load(EXAMPLE, dims={"batch": 2}, profile="ge", engine="clingo")
    with pytest.raises(pyanalyzer.InputError, match="is safe, but the profile ge rejects it: aux_logits"):
        graph.plan()


def test_an_edited_copy_of_the_rules_is_asked_about_the_new_order(tmp_path):
    # Shrinking `a` before `b` is made lowers the peak, so the planner moves Exp from its place, 2.
    text = """g (float[256] x) => (float[2] y) {
        a = Neg(x) b = Abs(x) c = Exp(a) d = ReduceMax(c) e = ReduceMin(b) y = Concat<axis=0>(d, e) }"""
    condition = "!in_place_waits(Node, Input, _)"
    rules = edited(tmp_path, ("memory/in_place", f"{condition}.", f"{condition}, node_place(Node, 2)."))
    graph = pyanalyzer.load(model(text), rules=rules, engine="clingo")
    plan = graph.plan()
    assert plan.is_reordered and plan.in_place == []
    assert graph.check(plan)


def assert_peak_adds_up(graph):
    plan = graph.plan(alignment=1, time_limit=0)
    sizes = {each.name: each.bytes for each in plan.tensors}
    assert sum(sizes[name] for name in plan.peak["tensors"]) == plan.peak["bytes"]
    assert plan.lower_bound_bytes <= plan.peak["bytes"] <= plan.arena_bytes


def test_the_tensors_at_the_peak_add_up_to_it():
    chain = model("g (float[64] x) => (float[64] y) { a = Neg(x) b = Exp(x) c = Add(a, b) y = Sin(c) }")
    assert_peak_adds_up(pyanalyzer.load(chain, engine="clingo"))
    assert_peak_adds_up(pyanalyzer.load(EXAMPLE, dims={"batch": 64}, engine="clingo"))


@pytest.mark.parametrize("seed", seeds(6, quick=1))
def test_the_tensors_at_the_peak_of_a_random_model_add_up_to_it(seed):
    assert_peak_adds_up(pyanalyzer.load(random_model(Random(seed)), engine="clingo"))


@pytest.mark.parametrize("seed", seeds(8, quick=2))
def test_the_bound_for_any_schedule_counts_only_true_conflicts(monkeypatch, seed):
    monkeypatch.setattr(clocks, "_CLOCK_ROWS", 0)  # too few chains for the clocks to see all the order
    network = Network(Random(seed), 24)
    plan = pyanalyzer.load(network.proto, schedule="any", engine="clingo").plan(in_place=False)
    assert plan.lower_bound_bytes <= network.largest_conflict() <= plan.arena_bytes


def test_time_closes_the_gap_on_several_streams():
    graph = pyanalyzer.load(Network(Random(18), 30).proto, schedule="any", engine="clingo")
    quick, patient = graph.plan(time_limit=0), graph.plan(time_limit=60)
    assert patient.is_optimal and patient.arena_bytes < quick.arena_bytes
