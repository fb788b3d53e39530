"""Find the shapes in an exported fact folder that may have come from stale declarations.

Facts without `declarations_checked` were written by an inference that let a declared size narrow a symbolic
one. Facts hold too little to infer the shapes again, so the doubtful sizes are given up.
"""

from __future__ import annotations

from collections import defaultdict

from pyanalyzer.core.model import Model
from pyanalyzer.formats.onnx.shapes.groups import SELECTING

_MEASURING = ("Shape", "Size")


def narrowed_values(model: Model) -> list[int]:
    """The declared results that lack a symbolic size which their node was given, or made."""
    rows = model.rows
    if not rows("inference_outcome") or rows("declarations_checked"):
        return []
    names: dict[int, set[str]] = defaultdict(set)
    for value, _, name in rows("value_dim_name"):
        names[value].add(name)
    given: dict[int, set[str]] = defaultdict(set)
    for node, _, value in rows("node_input"):
        given[node] |= names[value]
    ops: dict[int, str] = dict(rows("node_op"))
    declared = {value for (value,) in rows("declared_value")} & {value for value, _ in rows("value_rank")}
    results = [(node, value) for node, _, value in rows("node_output") if value in declared]
    # A dim that was put into the inputs by hand is in no declared result.
    added = set(model.dim_names()).difference(*(names[value] for _, value in results))

    def is_narrowed(node: int, value: int) -> bool:
        if not names[value]:
            return bool(given[node]) or ops[node] in SELECTING
        return any(all(dim not in name for name in names[value]) for dim in added & given[node])

    return [value for node, value in results if ops[node] not in _MEASURING and is_narrowed(node, value)]
