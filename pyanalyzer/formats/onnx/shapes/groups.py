"""Groups of standard operators that inference treats alike."""

from functools import cache

from pyanalyzer.core.rulebook import load_rules

_LEFT_TO_THE_SCHEMA = {"BitCast", "Expm1", "GeGLU", "Log1p", "RegexFullMatch", "StringConcat", "SwiGLU"}
"""Elementwise operators that get no symbolic broadcast and no splits, since neither is tested for them."""
REDUCING = frozenset(
    f"Reduce{name}"
    for name in ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
)
"""These combine the elements along some axes into one."""
SELECTING = frozenset(["Compress", "NonMaxSuppression", "NonZero", "Unique"])
"""The sizes of the outputs depend on the data."""
REARRANGING = {
    "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Reshape", "Slice", "Split",
    "Squeeze", "Tile", "Transpose", "Unsqueeze",
}  # fmt: skip
"""Each element of an output is an element of the first input."""


def is_elementwise(op: str) -> bool:
    """Say whether each element of an operator's output comes from the same place in its inputs."""
    return op in _operators_in("op_elementwise")


def is_broadcasting(op: str) -> bool:
    """Say whether an operator is elementwise over several inputs, which broadcast to the output's shape."""
    return op in _operators_in("op_combines_inputs")


@cache
def _operators_in(relation: str) -> set[str]:
    return {op for (op,) in load_rules("onnx").facts[relation]} - _LEFT_TO_THE_SCHEMA
