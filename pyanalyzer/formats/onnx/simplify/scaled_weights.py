"""Fold a Mul, a Div or a BatchNormalization into the weights and the bias of the product before it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyanalyzer.analyses.shapes.tensor_info import Array
from pyanalyzer.analyses.simplify.evaluator import EvaluationError, ScaledProduct
from pyanalyzer.formats.onnx.simplify.nodes import ResolvedNode
from pyanalyzer.formats.onnx.simplify.operators import (
    checked_arithmetic,
    normalisation_factors,
    require_computed_form,
)


def scaled_product(
    product: ResolvedNode, operands: Sequence[Array], scaling: ResolvedNode, constants: Sequence[Array]
) -> ScaledProduct:
    """Join a product, whose `operands` are its weights and any bias, to a scaling by `constants`."""
    require_computed_form(scaling)
    with checked_arithmetic():
        if scaling.op == "BatchNormalization":
            return _normalised_product(product, operands, scaling, constants)
        if scaling.op not in ("Mul", "Div"):
            raise EvaluationError(f"{scaling.op} is no known way of scaling")
        apply = np.multiply if scaling.op == "Mul" else np.divide
        (weights, *biases), factors = operands, constants[0].reshape(-1)
        scaled_biases = [apply(bias, factors) for bias in biases]
        return ScaledProduct([_scaled_weights(product, weights, apply, factors), *scaled_biases])


def _normalised_product(
    product: ResolvedNode, operands: Sequence[Array], scaling: ResolvedNode, constants: Sequence[Array]
) -> ScaledProduct:
    (weights, *biases), (scale, shift, mean, variance) = operands, constants
    factors = normalisation_factors(scaling, scale, variance)
    if not np.isfinite(factors).all():
        raise EvaluationError("a factor is infinite or NaN")
    # A Gemm multiplies its bias by `beta`, which must not apply to the shift as well.
    beta = product.number("beta", 1.0)
    bias = beta * biases[0].astype(np.float64) if biases and beta != 0 else np.zeros(())
    new_bias = ((bias - mean) * factors + shift).astype(weights.dtype)
    new_weights = _scaled_weights(product, weights, np.multiply, factors.astype(weights.dtype))
    return ScaledProduct(
        operands=[new_weights, new_bias],
        new_op="Gemm" if product.op == "MatMul" else None,  # a MatMul takes no bias
        dropped_attributes=["beta"] if beta != 1 else [],
    )


def _scaled_weights(product: ResolvedNode, weights: Array, apply: np.ufunc, factors: Array) -> Array:
    """Apply to the weights of each output channel its factor. A single factor serves all channels."""
    if product.op == "ConvTranspose" and factors.size > 1:
        # The groups divide the first axis, and the second holds the output channels of one group.
        groups = product.integer("group", 1)
        grouped = weights.reshape(groups, -1, *weights.shape[1:])
        scaled = apply(grouped, factors.reshape(groups, 1, -1, *[1] * (weights.ndim - 2)))
    elif product.op in ("Conv", "ConvTranspose") or product.integer("transB"):
        scaled = apply(weights, factors.reshape(-1, *[1] * (weights.ndim - 1)))
    elif product.op in ("Gemm", "MatMul"):
        scaled = apply(weights, factors)
    else:
        raise EvaluationError(f"the layout of the weights of {product.op} is not known")
    result: Array = scaled.reshape(weights.shape)
    return result
