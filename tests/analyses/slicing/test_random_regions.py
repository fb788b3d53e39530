"""Any region that the rules allow, in any form and any number of parts, computes what the original does."""

import random

import numpy as np
import onnx
import pytest
from random_regions import KINDS, random_choices, random_model
from seeding import seeds
from support import run

import pyanalyzer
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.analyses.slicing.assembly import Assembler
from pyanalyzer.analyses.slicing.forms import FormChoice
from pyanalyzer.analyses.slicing.model_steps import ModelSteps
from pyanalyzer.core.parts import PartSupport, RunInParts
from pyanalyzer.graph import state_of

BOUNDS = {"batch": 5, "rows": 11}
OPEN_SHAPES = [(5, 2, 11, 6), (1, 2, 1, 6), (3, 2, 7, 6), (4, 2, 10, 6)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", seeds(24, quick=2))
def test_random_regions_give_the_same_outputs(seed, kind):
    chance = random.Random(seed)
    proto = random_model(chance, kind)
    bounds = BOUNDS if kind == "open" else {}
    graph = pyanalyzer.load(proto, bounds=bounds)
    session = state_of(graph).session
    steps = ModelSteps(session, graph.plan(time_limit=0), PlanRequest())
    shapes = OPEN_SHAPES if bounds else [steps.main.parameters[0].shape]
    feeds = [np.random.default_rng(seed).normal(size=shape).astype(np.float32) for shape in shapes]
    expected = [run(proto, x=x) for x in feeds]
    region_count = 0
    for unroll in (False, False, False, True):
        forms = FormChoice(steps.may_loop, unroll, steps.folds_constants, PartSupport())
        assembler = Assembler(session.model, forms)
        edit = RunInParts(assembler.sliced(steps.main, random_choices(chance, steps.main, forms)))
        sliced = session.model.edited([edit]).proto
        region_count += len(assembler.regions)
        onnx.checker.check_model(sliced, full_check=True)
        assert not unroll or "Scan" not in {node.op_type for node in sliced.graph.node}
        for x, outputs in zip(feeds, expected, strict=True):
            for got, wanted in zip(run(sliced, x=x), outputs, strict=True):
                assert got.shape == wanted.shape, assembler.regions
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, err_msg=str(assembler.regions))
    assert region_count
    assert pyanalyzer.load(sliced, bounds=bounds).plan(time_limit=0).arena_bytes
