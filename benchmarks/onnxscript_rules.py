"""Twenty patterns of the library, written for onnxscript's rewriter."""

import math

import onnx_ir as ir
from onnxscript.rewriter import pattern
from onnxscript.rewriter.pattern import OrValue

FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16)


def constant(value):
    """Return a value's contents as an array, or None if it is not a constant."""
    tensor = ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def rank(value):
    return None if value.shape is None else len(value.shape)


def either(tag, *values):
    """Match any one of `values`. `tag` names the choice for onnxscript."""
    return OrValue(values, tag_var=tag)


def mean(op, x, name):
    return op.ReduceMean(x, _allow_other_inputs=True, _outputs=[name])


def is_over_last_axis(value):
    node = value.producer()
    axes = constant(node.inputs[1])
    return node.attributes.get_int("keepdims", 1) == 1 and axes is not None and axes.tolist() == [-1]


def rms_norm(op, x, scale, epsilon):
    root = op.Sqrt(op.Add(mean(op, op.Pow(x, 2.0), "average"), epsilon))
    normal = either(
        "quotient", op.Mul(x, either("inverse", op.Reciprocal(root), op.Div(1.0, root))), op.Div(x, root)
    )
    return op.Mul(scale, either("cast", op.Cast(normal), normal))


def layer_norm(op, x, scale, bias, epsilon):
    centred = op.Sub(x, mean(op, x, "average"))
    deviation = op.Sqrt(op.Add(mean(op, op.Pow(centred, 2.0), "variance"), epsilon))
    return op.Add(op.Mul(op.Div(centred, deviation), scale), bias)


def is_norm(context, scale, epsilon, average, variance=None, **_):
    """Say whether a match has a vector scale and a constant epsilon, and averages over the last axis."""
    means = [average, variance or average]
    return rank(scale) == 1 and constant(epsilon) is not None and all(map(is_over_last_axis, means))


def gelu(op, x):
    return op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, math.sqrt(2))), 1.0)), 0.5)


def gelu_tanh(op, x):
    inner = op.Mul(op.Add(x, op.Mul(op.Pow(x, 3.0), 0.044715)), math.sqrt(2 / math.pi))
    return op.Mul(op.Mul(x, 0.5), op.Add(op.Tanh(inner), 1.0))


def is_float(context, x, **_):
    return x.dtype in FLOATS


def is_inner(context, **_):
    """Say whether the matched result is not an output of the graph."""
    return not context.output_values[0].is_graph_output()


def forward(op, x, **_):
    """Replace a match by its input."""
    return x


def rules():
    """Return the rules by their names in the library. Each has a pattern, a replacement and a condition."""
    table = {
        "identity": (lambda op, x: op.Identity(x), forward, is_inner),
        "noop_cast": (
            lambda op, x, to: op.Cast(x, to=to),
            forward,
            lambda context, x, to: x.dtype == to.value and is_inner(context),
        ),
        "noop_concat": (lambda op, x: op.Concat(x), forward, is_inner),
        "noop_transpose": (
            lambda op, x, perm: op.Transpose(x, perm=perm),
            forward,
            lambda context, x, perm: list(perm.value) == sorted(perm.value),
        ),
        "cancel_transposes": (
            lambda op, x, one, two: op.Transpose(op.Transpose(x, perm=one), perm=two),
            forward,
            lambda context, x, one, two: [one.value[axis] for axis in two.value] == sorted(two.value),
        ),
        "cast_round_trip": (
            lambda op, x: op.Cast(op.Cast(x, to=1), to=10),
            forward,
            lambda context, x: x.dtype == ir.DataType.FLOAT16,
        ),
        "chained_reshapes": (
            lambda op, x, first, shape: op.Reshape(op.Reshape(x, first), shape),
            lambda op, x, shape, **_: op.Reshape(x, shape),
            lambda context, shape, **_: (dims := constant(shape)) is not None and 0 not in dims,
        ),
        "times_one": (lambda op, x: op.Mul(x, 1), forward, is_inner),
        "minus_zero": (lambda op, x: op.Sub(x, 0), forward, is_inner),
        "double_negation": (lambda op, x: op.Neg(op.Neg(x)), forward, None),
        "double_relu": (lambda op, x: op.Relu(op.Relu(x)), lambda op, x: op.Relu(x), None),
        "gemm": (
            lambda op, a, b, c: op.Add(op.MatMul(a, b), c),
            lambda op, a, b, c: op.Gemm(a, b, c),
            lambda context, a, b, c: rank(a) == rank(b) == 2 and rank(c) in (0, 1),
        ),
        "transposed_gemm": (
            lambda op, a, b, c: op.Gemm(a, op.Transpose(b, perm=[1, 0]), c, _allow_other_attributes=False),
            lambda op, a, b, c: op.Gemm(a, b, c, transB=1),
            None,
        ),
        "silu": (lambda op, x: op.Mul(x, op.Sigmoid(x)), lambda op, x: op.Swish(x), is_float),
        "mish": (lambda op, x: op.Mul(x, op.Tanh(op.Softplus(x))), lambda op, x: op.Mish(x), is_float),
        "hard_swish": (
            lambda op, x: op.Mul(x, op.HardSigmoid(x, alpha=1 / 6)),
            lambda op, x: op.HardSwish(x),
            is_float,
        ),
        "gelu": (gelu, lambda op, x: op.Gelu(x), is_float),
        "gelu_tanh": (gelu_tanh, lambda op, x: op.Gelu(x, approximate="tanh"), is_float),
        "rms_norm": (
            rms_norm,
            lambda op, x, scale, epsilon, **_: op.RMSNormalization(
                x, scale, epsilon=float(constant(epsilon))
            ),
            is_norm,
        ),
        "layer_norm": (
            layer_norm,
            lambda op, x, scale, bias, epsilon, **_: op.LayerNormalization(
                x, scale, bias, epsilon=float(constant(epsilon))
            ),
            is_norm,
        ),
    }
    return {name: pattern.RewriteRule(*parts, name=name) for name, parts in table.items()}
