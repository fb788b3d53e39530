"""What must hold between any model and its simplified form."""

import numpy as np
import onnx
from support import run

import pyanalyzer


def graphs_in(graph):
    """Yield a graph or a function, and every graph inside it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def operators(proto):
    """List the operators of a model in sorted order, with those of its subgraphs and functions."""
    bodies = [graph for top in (proto.graph, *proto.functions) for graph in graphs_in(top)]
    return sorted(node.op_type for body in bodies for node in body.node)


def is_same(got, expected, rtol=0.0, atol=0.0):
    """Compare two arrays. The signs of zeros count, and NaN equals NaN."""
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return False
    if got.dtype.kind != "f":
        return np.array_equal(got, expected)
    zeros = (got == 0) & (expected == 0)
    signs_agree = np.array_equal(np.signbit(got[zeros]), np.signbit(expected[zeros]))
    return signs_agree and np.allclose(got, expected, rtol=rtol, atol=atol, equal_nan=True)


def checked(proto, *feeds, tolerance=0.0):
    """Simplify a model, compare it with the original on each of `feeds`, and return the graph."""
    graph = pyanalyzer.load(proto).simplify()
    result = graph.to_onnx()
    onnx.checker.check_model(result, full_check=True)
    assert (result.graph.input, result.graph.output) == (proto.graph.input, proto.graph.output)
    assert (result.ir_version, result.opset_import) == (proto.ir_version, proto.opset_import)
    assert result.ByteSize() <= proto.ByteSize()
    for feed in feeds:
        for got, expected in zip(run(result, **feed), run(proto, **feed), strict=True):
            assert is_same(got, expected, tolerance, tolerance), (got, expected, onnx.printer.to_text(result))
    return graph
