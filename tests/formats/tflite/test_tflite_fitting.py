"""Stripes of stock operators give the same bytes in the real interpreter."""

import random

import numpy as np
import pytest
import tflite_models as models
from random_regions import random_choices
from seeding import seeds
from support import cli
from tflite_models import SAME, VALID
from tflite_runs import litert, load, micro

from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.analyses.slicing.assembly import Assembler
from pyanalyzer.analyses.slicing.forms import FormChoice
from pyanalyzer.analyses.slicing.model_steps import ModelSteps
from pyanalyzer.core.parts import RunInParts
from pyanalyzer.graph import state_of


def pool(chance, graph, name, x):
    batch, height, width, depth = graph.shape(x)
    size, stride, padding = chance.choice([2, 3]), chance.choice([1, 2]), chance.choice([SAME, VALID])
    lengths = [-(-(each - (size - 1 if padding == VALID else 0)) // stride) for each in (height, width)]
    options = {
        "filterHeight": size,
        "filterWidth": size,
        "strideH": stride,
        "strideW": stride,
        "padding": padding,
    }
    op = chance.choice(["MAX_POOL_2D", "AVERAGE_POOL_2D"])
    return graph.apply(name, op, x, shape=(batch, *lengths, depth), kind="Pool2DOptions", **options)


def convolution(chance, graph, name, x):
    is_depthwise = chance.random() < 0.5
    channels = graph.shape(x)[3] if is_depthwise else 4
    size, stride = chance.choice([1, 2, 3, 5]), chance.choice([1, 1, 2])
    return graph.convolve(name, x, channels, size=size, stride=stride, is_depthwise=is_depthwise)


def residual(chance, graph, name, x):
    inner = graph.convolve(f"{name}/inner", x, graph.shape(x)[3])
    return graph.apply(name, "ADD", x, inner, kind="AddOptions")


def pad(chance, graph, name, x):
    amounts = np.array([[0, 0], [chance.choice([0, 3]), 1], [1, chance.choice([0, 3])], [0, 0]])
    shape = graph.shape(x) + amounts.sum(axis=1)
    return graph.apply(name, "PAD", x, graph.constant(f"{name}/amounts", amounts, "int32"), shape=shape)


def transpose(chance, graph, name, x):
    order = graph.constant(f"{name}/order", [0, 2, 1, 3], "int32")
    return graph.apply(name, "TRANSPOSE", x, order, shape=np.take(graph.shape(x), [0, 2, 1, 3]))


def reshapes(chance, graph, name, x):
    batch, height, width, depth = graph.shape(x)
    for suffix, shape in (("/flat", (batch, height * width, depth)), ("", (batch, height, width, depth))):
        x = graph.apply(
            name + suffix, "RESHAPE", x, graph.constant(f"{name}{suffix}/shape", shape, "int32"), shape=shape
        )
    return x


def resize(chance, graph, name, x):
    batch, height, width, depth = graph.shape(x)
    size = graph.constant(f"{name}/size", [2 * height, width], "int32")
    options = {"kind": "ResizeNearestNeighborOptions", "halfPixelCenters": chance.random() < 0.5}
    return graph.apply(
        name, "RESIZE_NEAREST_NEIGHBOR", x, size, shape=(batch, 2 * height, width, depth), **options
    )


def channels(chance, graph, name, x):
    *leading, depth = graph.shape(x)
    joined = graph.apply(
        f"{name}/joined",
        "CONCATENATION",
        x,
        x,
        shape=(*leading, 2 * depth),
        kind="ConcatenationOptions",
        axis=3,
    )
    start, end = graph.constant(f"{name}/start", [0, 0, 0, 1], "int32"), [*leading, depth + 1]
    if chance.random() < 0.5:
        size = graph.constant(f"{name}/size", [*leading, depth], "int32")
        return graph.apply(name, "SLICE", joined, start, size, shape=graph.shape(x))
    operands = (
        start,
        graph.constant(f"{name}/end", end, "int32"),
        graph.constant(f"{name}/steps", [1] * 4, "int32"),
    )
    return graph.apply(
        name, "STRIDED_SLICE", joined, *operands, shape=graph.shape(x), kind="StridedSliceOptions"
    )


def centre(chance, graph, name, x):
    axis = graph.constant(f"{name}/axis", [3], "int32")
    mean = graph.apply(
        f"{name}/mean", "MEAN", x, axis, shape=(*graph.shape(x)[:3], 1), kind="ReducerOptions", keepDims=True
    )
    return graph.apply(name, "SUB", x, mean, kind="SubOptions")


def random_network(chance):
    """Build an int8 image model that also returns inner tensors, since its last one might saturate."""
    graph = models.Model(chance.randrange(100)).main
    tensors = [graph.input("x", (1, 61, 40, 2), "int8", scales=[0.02], zero_point=chance.choice([0, -20]))]
    steps = [convolution, convolution, pool, residual, pad, transpose, reshapes, resize, channels, centre]
    while len(tensors) < 7 and min(graph.shape(tensors[-1])[1:3]) > 5:
        tensors.append(chance.choice(steps)(chance, graph, f"t{len(tensors)}", tensors[-1]))
    return graph.returns(*dict.fromkeys([tensors[-1], *chance.sample(tensors[1:], 2)])).with_signature(
        "run", graph
    )


@pytest.mark.parametrize("seed", seeds(30, quick=1))
def test_random_stripes_give_the_same_bytes(tmp_path, seed):
    chance = random.Random(seed)
    source, target = random_network(chance).save(tmp_path / "in.tflite"), tmp_path / "out.tflite"
    graph = load(source)
    session = state_of(graph).session
    steps = ModelSteps(session, graph.plan(time_limit=0), PlanRequest())
    forms = FormChoice(
        steps.may_loop, False, steps.folds_constants, session.format.part_support(session.model)
    )
    expected = micro(source)[0]
    assert all(len(set(output)) > 4 for output in expected)
    for _ in range(4):
        assembler = Assembler(session.model, forms)
        sliced = assembler.sliced(steps.main, random_choices(chance, steps.main, forms, most_parts=24))
        session.model.edited([RunInParts(sliced)]).save(target)
        assert assembler.regions and micro(target)[0] == expected, assembler.regions
    assert litert(target).keys() == litert(source).keys()


@pytest.mark.slow
def test_fit_stores_a_plan_and_predicts_the_whole_arena(tmp_path):
    source, target = models.detector().save(tmp_path / "in.tflite"), tmp_path / "out.tflite"
    fitted = load(source).fit()
    fitted.save(target)
    report, (outputs, head, tail) = fitted.fitting, micro(target)
    assert outputs == micro(source)[0] and litert(target) == litert(source)
    assert head == report.after.plan.arena_bytes and tail == pytest.approx(
        report.after.persistent_bytes, rel=0.02
    )
    assert head + tail < 0.85 * report.before.bytes
    assert {"CONCATENATION", "SLICE"} <= set(report.new_operators)
    assert cli("check", target).returncode == 0


@pytest.mark.slow
def test_a_model_with_control_flow_or_state_comes_out_right(tmp_path):
    for build in (models.control_flow, models.accumulators, models.recurrent):
        source = build().save(tmp_path / "in.tflite")
        assert "identical" in load(source).fit().verify()


@pytest.mark.slow
def test_stripes_may_end_in_the_result_of_a_branch(tmp_path):
    model = models.Model()
    graph, image = model.main, ((1, 64, 32, 1), "int8", [0.02])
    x, flag = graph.input("x", *image), graph.input("flag", (1,), "bool")
    branches = {}
    for name in ("then", "else"):
        branch = models.Graph(model, name)
        branch.returns(branch.convolve("narrow", branch.convolve("wide", branch.input("v", *image), 48), 1))
        branches[f"{name}SubgraphIndex"] = branch.index
    graph.returns(graph.add("IF", [flag, x], [graph.like("y", x)], kind="IfOptions", **branches))
    source, target = model.save(tmp_path / "in.tflite"), tmp_path / "out.tflite"
    fitted = load(source).fit()
    fitted.save(target)
    assert (
        len(fitted.fitting.regions) == 2 and fitted.fitting.after.bytes < 0.75 * fitted.fitting.before.bytes
    )
    assert all(micro(target, [seed])[0] == micro(source, [seed])[0] for seed in (0, 1))
