"""Write the patterns that move a scale or a BatchNormalization in front of a product's weights.

Each joins one product, with or without its bias, to one way of scaling. The replacement computes the new
weights with ordinary nodes, which simplifying then folds.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from onnx import ModelProto, parser

_CONVOLUTION = (
    "auto_pad = @auto_pad, dilations = @dilations, kernel_shape = @kernel_shape, pads = @pads, "
    "strides = @strides"
)


class _Product(NamedTuple):
    attributes: str
    new_weights: str
    """Computes `new_w` from `w` and the vector `factors`. APPLY stands for Mul or Div."""


_PRODUCTS = {
    "Conv": _Product(
        f"<{_CONVOLUTION}, group = @group>",
        """rows = Flatten <axis = 1> (w)
           column = Flatten <axis = 1> (factors)
           scaled = APPLY(rows, column)
           sizes = Shape(w)
           new_w = Reshape(scaled, sizes)""",
    ),
    # The output channels are the second axis of these weights, and with groups they are spread over two.
    "ConvTranspose": _Product(
        f"<{_CONVOLUTION}, output_padding = @output_padding, output_shape = @output_shape>",
        """target = Constant <value = int64[3] {0, 0, -1}> ()
           rows = Reshape(w, target)
           column = Flatten <axis = 1> (factors)
           scaled = APPLY(rows, column)
           sizes = Shape(w)
           new_w = Reshape(scaled, sizes)""",
    ),
    # Flattening gives a row if the weights are not transposed, and a column if they are.
    "Gemm": _Product(
        "<alpha = @alpha, transA = @transA, transB = @transB>",
        """line = Flatten <axis = @transB> (factors)
           new_w = APPLY(w, line)""",
    ),
    "MatMul": _Product("", "new_w = APPLY(w, factors)"),
}

_FLAT = "flat = Constant <value = int64[1] {-1}> ()"
# A normalisation is linear, so it gives its own factors and offsets when it is run on ones and zeros.
_NORMALISATION_TERMS = """
    zeros = Sub(mean, mean)
    zero_row = Flatten <axis = 0> (zeros)
    one_row = Exp(zero_row)
    factor = BatchNormalization <epsilon = @epsilon> (one_row, scale, zeros, zeros, variance)
    offset = BatchNormalization <epsilon = @epsilon> (zero_row, scale, shift, mean, variance)
    offsets = Reshape(offset, flat)"""


def weight_patterns(product_op: str, scaling_op: str) -> Iterator[ModelProto]:
    """Yield the patterns in which a node of `scaling_op` reads the result of one of `product_op`."""
    if product_op not in _PRODUCTS:
        return
    yield _pattern(product_op, scaling_op, has_bias=False)
    if product_op != "MatMul":
        yield _pattern(product_op, scaling_op, has_bias=True)


def _pattern(product_op: str, scaling_op: str, *, has_bias: bool) -> ModelProto:
    product = _PRODUCTS[product_op]
    operands = "x, w, b" if has_bias else "x, w"
    new_op, new_bias = product_op, ""
    if scaling_op == "BatchNormalization":
        constants, apply, terms = "scale, shift, mean, variance", "Mul", _NORMALISATION_TERMS
        scaling = "BatchNormalization <epsilon = @epsilon, momentum = @_>"
        new_bias = "new_b = Identity(offsets)"
        if has_bias:
            new_bias = "scaled_b = Mul(b, factors)  new_b = Add(scaled_b, offsets)"
        if product_op == "MatMul":
            new_op = "Gemm"
    else:
        constants, apply, terms, scaling = "factor", scaling_op, "", scaling_op
        if has_bias:
            new_bias = f"new_b = {apply}(b, factors)"
    name = f"{product_op}_bias_{scaling_op}" if has_bias else f"{product_op}_{scaling_op}"
    new_operands = "x, new_w, new_b" if new_bias else "x, new_w"
    opset = 11 if new_op == "Gemm" and not new_bias else 7  # before that, a Gemm must have a bias
    return parser.parse_model(f"""
        <opset_import: ["" : {opset}]>
        {name.lower()} ({operands}, {constants}) => (y) {{
            product = {product_op} {product.attributes} ({operands})
            y = {scaling} (product, {constants})
        }}
        replacement ({operands}, {constants}) => (y) {{
            {_FLAT}
            {terms}
            factors = Reshape(factor, flat)
            {product.new_weights.replace("APPLY", apply)}
            {new_bias}
            y = {new_op} {product.attributes} ({new_operands})
        }}""")
