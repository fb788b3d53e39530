"""Groups of standard operators that inference treats alike."""

BROADCASTING = {
    "Add", "And", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Equal", "Greater",
    "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Mean", "Min", "Mod", "Mul", "Or", "PRelu", "Pow", "Sub",
    "Sum", "Where", "Xor",
}  # fmt: skip
"""These work element by element, on inputs that broadcast to the shape of the output."""
POINTWISE = {
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "BitwiseNot", "Cast", "CastLike", "Ceil",
    "Celu", "Clip", "Cos", "Cosh", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish",
    "Identity", "IsInf", "IsNaN", "LeakyRelu", "Log", "Mish", "Neg", "Not", "Reciprocal", "Relu", "Round",
    "Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Swish", "Tan",
    "Tanh", "ThresholdedRelu",
}  # fmt: skip
"""Each element of the output comes from the same element of the first input."""
REDUCING = frozenset(
    f"Reduce{name}"
    for name in ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
)
"""These combine the elements along some axes into one."""
SELECTING = frozenset(["Compress", "NonMaxSuppression", "NonZero", "Unique"])
"""The sizes of the outputs depend on the data."""
WINDOWED = frozenset(["AveragePool", "Conv", "ConvInteger", "LpPool", "MaxPool", "QLinearConv"])
"""These slide a window over the spatial axes."""
REARRANGING = {
    "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Reshape", "Slice", "Split",
    "Squeeze", "Tile", "Transpose", "Unsqueeze",
}  # fmt: skip
"""Each element of an output is an element of the first input."""


def is_elementwise(op: str) -> bool:
    """Say whether each element of an operator's output comes from the same place in its inputs."""
    return op in POINTWISE or op in BROADCASTING


def is_broadcasting(op: str) -> bool:
    """Say whether an operator is elementwise over several inputs, which broadcast to the output's shape."""
    return op in BROADCASTING
