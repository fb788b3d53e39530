"""Plans for TensorFlow Lite Micro are judged by its real interpreter."""

import json

import numpy as np
import pytest
import tflite_models as models
from seeding import seeds
from support import ROOT, cli, rows
from tflite_runs import load, micro

from pyanalyzer import InputError
from pyanalyzer.core.edits import SetOffsets, SetOutputs
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.runtime import RunError
from pyanalyzer.formats.tflite import runtime
from pyanalyzer.formats.tflite.model import TfliteModel

EXAMPLE = ROOT / "facts" / "examples" / "detector.tflite"
TAIL_TOLERANCE = 0.015
slow = pytest.mark.slow


def planned_right(model, folder, **options):
    """Plan a model, and require the same outputs, the predicted sizes and a valid file."""
    source, target = model.save(folder / "in.tflite"), folder / "out.tflite"
    plan = load(source).plan(**options)
    plan.save(target)
    for runs in ((0,), (0, 1, 3)):
        (expected, greedy, tail), (outputs, head, _) = micro(source, runs), micro(target, runs)
        assert outputs == expected
    assert head == plan.arena_bytes <= greedy == plan.runtime.own_planner_bytes
    assert plan.runtime.estimated_persistent_bytes == pytest.approx(tail, rel=TAIL_TOLERANCE)
    assert load(target).check()
    return plan


def test_the_example_is_what_its_builder_makes():
    assert micro(EXAMPLE)[0] and EXAMPLE.read_bytes() == models.detector().content()


@slow
def test_a_better_order_shrinks_the_head(tmp_path):
    plan = planned_right(models.detector(), tmp_path)
    # One wide branch at a time, beside its input and its result.
    assert plan.is_reordered and plan.is_optimal and plan.arena_bytes == 24 * 24 * (96 + 8 + 8)
    assert "image" in {tensor.name for tensor in plan.tensors}


@pytest.mark.parametrize("seed", seeds(12, quick=1))
def test_each_inner_tensor_is_right_when_it_is_written(seed, tmp_path):
    """Cut the planned model off after each operator, with the same offsets, and compare that operator's output."""
    model = models.detector() if seed == 0 else models.random_network(seed)
    planned_right(model, tmp_path, time_limit=0)
    original, table = TfliteModel.from_file(tmp_path / "in.tflite"), models.unpacked(tmp_path / "out.tflite")
    model.table, graph = table, table.subgraphs[0]
    table.signatureDefs = None
    while graph.operators:
        graph.outputs = graph.operators[-1].outputs
        original.edited([SetOutputs(list(graph.outputs))]).save(tmp_path / "reference.tflite")
        (found,) = micro(model.save(tmp_path / "cut.tflite"), [0])[0]
        assert [found] == micro(tmp_path / "reference.tflite", [0])[0]
        assert seed or len(set(found)) > 4, "the tensor is saturated, and so shows nothing"
        graph.operators.pop()


@pytest.mark.parametrize("shares_loop", [False, pytest.param(True, marks=slow)])
def test_subgraphs_are_planned(shares_loop, tmp_path):
    plan = planned_right(models.control_flow(shares_loop=shares_loop), tmp_path)
    assert ("body/mixed" in {tensor.name for tensor in plan.tensors}) != shares_loop


def test_only_the_uses_of_one_variable_keep_their_order(tmp_path):
    plan = planned_right(models.accumulators(), tmp_path)
    names = [plan.model.names("Node")[node] for node in plan.steps]
    for name in "ab":
        steps = map(names.index, ["CALL_ONCE", f"old_{name}", f"{name}/ASSIGN_VARIABLE", f"again_{name}"])
        assert (steps := list(steps)) == sorted(steps)
    assert plan.arena_bytes < 2 * 256


@slow
def test_a_variable_tensor_is_left_to_the_runtime(tmp_path):
    assert "state" not in {tensor.name for tensor in planned_right(models.recurrent(), tmp_path).tensors}


def with_inner_variable():
    """The variable has index 1 in its subgraph, as `shaped` has in the main one."""
    model = models.recurrent()
    inner, graph = model.main, models.Graph(model, "outer")
    model.table.subgraphs.reverse()
    x = graph.input("input", (16,))
    shaped = graph.apply("shaped", "RESHAPE", x, shape=(2, 8))
    other = models.Graph(model, "other")
    other.input("ignored", (2, 8))
    other.returns(other.random("fixed", (2, 6)))
    inputs, output = [graph.constant("yes", [True], "bool"), shaped], graph.tensor("output", (2, 6))
    assert inner.table.tensors[shaped].isVariable
    return graph.returns(
        graph.add("IF", inputs, [output], kind="IfOptions", thenSubgraphIndex=1, elseSubgraphIndex=2)
    )


@slow
def test_a_variable_in_a_subgraph_still_gets_memory(tmp_path):
    planned_right(with_inner_variable(), tmp_path)
    bad = with_inner_variable().with_plan(shaped=0).save(tmp_path / "bad.tflite")
    assert "without memory" in load(bad).check().reason
    with pytest.raises(RunError, match="crashed"):
        micro(bad)


@pytest.mark.parametrize("model", [pytest.param(model, id=name) for name, model in models.scratch_users()])
def test_scratch_and_persistent_memory_are_as_predicted(model, tmp_path):
    path = model.save(tmp_path / "model.tflite")
    loaded, (_, head, tail) = TfliteModel.from_file(path), micro(path, seeds=())
    arena = loaded.runtime_arena({})
    assert loaded.rows("workspace") and arena.bytes == head
    assert arena.persistent_bytes == pytest.approx(tail, rel=TAIL_TOLERANCE)


@slow
def test_every_kernel_that_runs_in_place_by_default_is_right(tmp_path):
    declared = rows(load(EXAMPLE), "op_in_place")
    binary = {op for op, slot in declared if slot == 1} | {"PRELU"}
    kinds = {
        "SOFTMAX": {"kind": "SoftmaxOptions", "beta": 1.0},
        "LEAKY_RELU": {"kind": "LeakyReluOptions", "alpha": 0.1},
    }
    kinds |= {op: {"kind": f"{op.title()}Options"} for op in ("ADD", "DIV", "MUL", "SUB")}
    tried = set()
    for op, slot in sorted(declared):
        for dtype, other_shape in ((t, s) for t in ("float32", "int8", "int16") for s in ((2, 3, 7), (7,))):
            graph = models.Model().main
            scales = None if dtype == "float32" else [1 / 256]
            operands = [graph.input("x", (2, 3, 7), dtype, scales=scales)]
            if op in binary:
                operands.insert(1 - slot, graph.input("other", other_shape, dtype, scales=scales))
            is_offset = dtype == "int8" and op in ("SOFTMAX", "LOGISTIC", "QUANTIZE")
            y = graph.tensor(
                "y",
                (2, 3, 7),
                "int32" if op == "CAST" and not scales else dtype,
                scales=scales,
                zero_point=-128 if is_offset else 0,
            )
            model = graph.returns(graph.add(op, operands, [y], **kinds.get(op, {})))
            try:
                expected = micro(model.save(tmp_path / "apart.tflite"))[0]
            except RunError:  # the kernel does not take this type
                continue
            in_place = model.with_plan(x=0, y=0, other=256).save(tmp_path / "in_place.tflite")
            assert micro(in_place)[0] == expected, (op, dtype)
            tried.add((op, slot))
    assert tried == declared


@slow
def test_a_squeeze_is_a_view_only_on_request(tmp_path):
    graph = models.Model().main
    expanded = graph.apply(
        "expanded",
        "EXPAND_DIMS",
        graph.input("x", (64,)),
        graph.constant("axis", [0], "int32"),
        shape=(1, 64),
    )
    model = graph.returns(graph.apply("y", "SQUEEZE", expanded, shape=(64,), kind="SqueezeOptions"))
    assert load(model.save(tmp_path / "in.tflite")).plan().views == [("expanded", "x")]
    assert planned_right(model, tmp_path, in_place="SQUEEZE").arena_bytes == 256
    assert not load(model.with_plan(x=0, expanded=0, y=0).save(tmp_path / "undeclared.tflite")).check()


def test_the_runtimes_own_offsets_are_taken_if_they_are_better(tmp_path):
    """The runtime frees an input that nothing reads before the first operator, and our planner never does."""
    graph = models.Model().main
    x, _ = graph.input("x", (4,)), graph.input("unread", (64,))
    wide = graph.apply("wide", "CONCATENATION", *[x] * 8, shape=(32,), kind="ConcatenationOptions")
    assert planned_right(graph.returns(wide), tmp_path).arena_bytes == 16 + 256


@pytest.mark.parametrize(
    ("offsets", "relation", "expected"),
    [
        ({"x": 0, "grown": 0}, "plan_clash", {("x", "grown")}),
        ({"x": 0, "grown": 64, "negated": 80}, "plan_clash", {("grown", "negated")}),
        ({"x": 4}, 'plan_fault(V, "is misaligned")', {"x"}),
        ({"x": -16}, "total_fault(T, _)", {"the plan in the model"}),
    ],
)
def test_check_finds_what_the_runtime_accepts(offsets, relation, expected, tmp_path):
    verdict = load(models.chain().with_plan(**offsets).save(tmp_path / "bad.tflite")).check()
    assert not verdict and rows(verdict, relation) >= expected


@slow
def test_check_refuses_a_variable_with_an_offset_and_a_plan_of_another_length(tmp_path):
    path = models.recurrent().with_plan(state=1024).save(tmp_path / "bad.tflite")
    assert [fault["tensor"] for fault in load(path).check().details["faults"]] == ["state"]
    model = models.chain().with_plan()
    assert load(model.save(path)).check()
    model.main.tensor("extra", (1,))
    assert cli("check", model.save(path)).returncode == 1
    assert cli("check", EXAMPLE).returncode == 2


def compiled(**offsets):
    """A model as Vela writes one, with a scratch tensor that spans the arena."""
    graph = models.Model().main
    x, scratch = graph.input("x", (16,)), graph.tensor("scratch", (256,), "uint8")
    kept = graph.apply("kept", "NEG", x)
    graph.apply("dead", "NEG", x)
    code = graph.constant("code", [1, 2], "uint8")
    result = graph.add("ethos-u", [code, scratch, scratch, x], [graph.like("result", x)])
    y = graph.apply("y", "CONCATENATION", result, kept, shape=(32,), kind="ConcatenationOptions")
    return graph.returns(y).with_plan(
        **{"scratch": 0, "x": 0, "result": 16, "kept": 96, "dead": 160, "y": 160, **offsets}
    )


def test_velas_plans_are_checked_and_never_replaced(tmp_path):
    graph = load(compiled().save(tmp_path / "vela.tflite"))
    assert graph.check() and graph.check().details["bytes"] == 288
    assert rows(graph.prune(), 'placement("result", _, Offset, _)') == {16}
    with pytest.raises(InputError, match="compiled by Vela"):
        graph.plan()
    assert rows(load(compiled(result=48).save(tmp_path / "bad.tflite")).check(), "plan_clash") == {
        ("kept", "result")
    }


def test_the_command_verifies_and_prints_both_sizes(tmp_path):
    source, target = models.chain().save(tmp_path / "in.tflite"), tmp_path / "out.tflite"
    done = cli("plan", source, "-o", target, "-o", tmp_path / "plan.json", "--verify")
    data = json.loads((tmp_path / "plan.json").read_text())
    assert done.returncode == 0 and "identical" in done.stderr
    assert f"{micro(source)[1]} bytes" in done.stdout and f"{micro(target)[1]} bytes" in done.stdout
    assert load(source).check(data)
    assert cli("plan", source, "--alignment", "4").returncode == 2


@slow
def test_verification_refuses_a_kernel_that_cannot_run_in_place(tmp_path):
    graph = models.Model().main
    source = graph.returns(
        graph.convolve("y", graph.input("x", (1, 8, 8, 4), "int8", scales=[0.02]), 4)
    ).save(tmp_path / "in.tflite")
    done = cli("plan", source, "-o", tmp_path / "out.tflite", "--in-place", "CONV_2D", "--verify")
    assert done.returncode == 1 and not (tmp_path / "out.tflite").exists()


@slow
def test_a_plan_that_hangs_the_interpreter_is_survived(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "LEAST_SECONDS", 2)
    original = TfliteModel.from_file(models.control_flow().save(tmp_path / "in.tflite"))
    micro_runtime = runtime.MicroRuntime(original)
    # The loop's counter is then overwritten by a negative float in every iteration.
    offsets = {original.id_of(VALUE, name): 0 for name in ("body/next", "body/mixed")}
    loaded = micro_runtime.open(original.edited([SetOffsets(offsets, {})]), ["y"])
    with pytest.raises(RunError, match="did not finish"):
        loaded.run({"x": np.full((4, 8), -1, "float32"), "flag": [False]})
    assert micro(tmp_path / "in.tflite")[0]
