"""Run one ONNX node on constants, with onnx's reference implementation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto

from pyanalyzer.analyses.shapes.tensor_info import Array
from pyanalyzer.analyses.simplify.evaluator import EvaluationError
from pyanalyzer.formats.onnx.reference_limits import disputed_case
from pyanalyzer.formats.onnx.simplify.nodes import ResolvedNode
from pyanalyzer.util.messages import one_line

COMPUTED_DTYPES = frozenset(
    [
        "bool",
        "float16",
        "float32",
        "float64",
        *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)),
    ]
)
_FIRST_OPSET = {"Softmax": 13}
"""The reference computes the earlier versions of these as it does the later ones, which differ."""


def evaluate(node: ResolvedNode, inputs: Sequence[Array | None]) -> Sequence[Array]:
    """Run one node. The caller must check the types and shapes, which the reference can get wrong."""
    require_computed_form(node)
    if node.op == "BatchNormalization":
        return [_normalised(node, *inputs)]
    if case := disputed_case(node.op, inputs):
        raise EvaluationError(f"runtimes disagree about {case}")
    arrays = _run_reference(node, inputs)
    if any(array.dtype.name not in COMPUTED_DTYPES for array in arrays):
        raise EvaluationError("its result is of a type that is not computed")
    return arrays


def require_computed_form(node: ResolvedNode) -> None:
    """Raise EvaluationError for a version or a mode of an operator that is not computed here."""
    is_normalisation = node.op == "BatchNormalization"
    is_per_element = is_normalisation and not node.integer("spatial", 1)
    if is_per_element or node.opset < _FIRST_OPSET.get(node.op, 7):
        raise EvaluationError("this old form of the operator is not computed")
    if is_normalisation and (len(node.proto.output) > 1 or node.integer("training_mode")):
        raise EvaluationError("it is in training mode")


@contextmanager
def checked_arithmetic() -> Iterator[None]:
    """Raise EvaluationError where numpy overflows, makes a NaN, or finds that shapes do not fit."""
    try:
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            yield
    except (ValueError, FloatingPointError) as error:
        raise EvaluationError(one_line(error, 120)) from None


def normalisation_factors(node: ResolvedNode, scale: Array, variance: Array) -> Array:
    """Return what a BatchNormalization multiplies each channel by, in 64 bits."""
    factors: Array = scale / np.sqrt(variance.astype(np.float64) + node.number("epsilon", 1e-5))
    return factors


def _normalised(node: ResolvedNode, *inputs: Any) -> Array:
    """Compute an inference BatchNormalization. The reference takes one with a momentum to be training."""
    data = inputs[0]
    per_channel = (-1, *[1] * (data.ndim - 2))
    with checked_arithmetic():
        scale, bias, mean, variance = (each.astype(np.float64).reshape(per_channel) for each in inputs[1:])
        result: Array = (data - mean) * normalisation_factors(node, scale, variance) + bias
        return result.astype(data.dtype)


def _run_reference(node: ResolvedNode, inputs: Sequence[Array | None]) -> list[Array]:
    from onnx.reference import ReferenceEvaluator  # slow to import, and many models need none

    feeds = {f"x{slot}": array for slot, array in enumerate(inputs) if array is not None}
    names = [f"x{slot}" if array is not None else "" for slot, array in enumerate(inputs)]
    outputs = [f"y{port}" for port in range(len(node.proto.output))]
    plain = NodeProto(op_type=node.op, input=names, output=outputs, attribute=node.attributes.values())
    # Given a bare node, the evaluator would ignore the opset.
    graph = GraphProto(node=[plain], output=[{"name": name} for name in outputs])
    try:
        with checked_arithmetic():
            results: Any = ReferenceEvaluator(graph, opsets={"": node.opset}).run(None, feeds)
    except Exception as error:  # the reference lacks some versions and cases, and raises anything
        raise EvaluationError(one_line(error, 120) or type(error).__name__) from None
    return [np.asarray(result) for result in results]
