"""Every contrib shape function, against what onnxruntime makes of random nodes."""

from functools import cache
from random import Random

import numpy as np
import onnx
import pytest
from contrib_cases import MAKERS, OTHER_ATTRIBUTES
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime
from support import run

import pyanalyzer
from pyanalyzer.formats.onnx.shapes.contrib import SHAPES

TRIES = 60
REJECTIONS = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)


@cache
def schemas():
    """Of the operators that have a function. Those of the standard domain are onnxruntime's first versions."""
    named = {
        f"{each.domain}.{each.name}".lstrip("."): each
        for each in runtime.get_all_operator_schema()
        if each.domain or each.since_version == 1
    }
    return {op.rpartition(".")[2]: named[op] for op in SHAPES}


def random_node(op, number):
    random, schema = Random(f"{op} {number}"), schemas()[op]
    inputs, outputs, attributes = MAKERS[op](random)
    for name in sorted(OTHER_ATTRIBUTES.keys() & schema.attributes.keys() - attributes.keys()):
        attributes[name] = random.choice([None, *OTHER_ATTRIBUTES[name]])
    names = ["" if each is None else f"in{number}_{slot}" for slot, each in enumerate(inputs)]
    node = helper.make_node(
        op, names, [f"out{number}_{port}" for port in range(outputs)], domain=schema.domain, **attributes
    )
    arrays = {name: np.asarray(each) for name, each in zip(names, inputs, strict=True) if name}
    return node, [numpy_helper.from_array(array, name) for name, array in arrays.items()]


def model_of(nodes, constants):
    outputs = [onnx.ValueInfoProto(name=name) for node in nodes for name in node.output]
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(
        helper.make_graph(nodes, "g", [], outputs, constants), ir_version=10, opset_imports=opsets
    )


def test_every_function_that_a_cpu_can_run_is_tried():
    kernels = {
        each.op_name for each in runtime.get_all_opkernel_def() if each.provider == "CPUExecutionProvider"
    }
    assert MAKERS.keys() >= schemas().keys() & kernels - {"NhwcFusedConv"}  # which only ARM has


@pytest.mark.parametrize("op", sorted(MAKERS))
def test_a_function_agrees_with_onnxruntime(op):
    nodes, constants, results = [], [], {}
    for number in range(TRIES):
        node, tensors = random_node(op, number)
        try:
            results.update(zip(node.output, run(model_of([node], tensors)), strict=True))
        except REJECTIONS:
            continue
        nodes.append(node)
        constants += tensors
    assert nodes
    assert {each.name for node in nodes for each in node.attribute} == schemas()[op].attributes.keys()

    table = pyanalyzer.load(model_of(nodes, constants), engine="clingo").shapes().set_index("value")
    for name, real in results.items():
        if real is None:  # an optional output that the kernel leaves out
            continue
        found = table.loc[name]
        assert found["dtype"] == real.dtype.name, name
        if found["shape"] is not None:
            assert all(dim in (size, None) for dim, size in zip(found["shape"], real.shape, strict=True)), (
                name
            )
        assert found["most_bytes"] >= real.nbytes, name
