"""Find the shapes in an exported fact folder that may have come from stale declarations.

Facts without `declarations_checked` were written by an inference that let a declared size narrow a symbolic
one. Facts hold too little to infer the shapes again, so the doubtful sizes are given up.
"""

from __future__ import annotations

from collections import defaultdict

from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import load_rules
from pyanalyzer.formats.onnx.shapes.groups import SELECTING


def narrowed_values(model: Model) -> list[int]:
    """List the declared results that lack a symbolic size which their node was given, or made."""
    rows = model.rows
    if not rows("inference_outcome") or rows("declarations_checked"):
        return []
    dim_names: dict[int, set[str]] = defaultdict(set)
    for value, _, name in rows("value_dim_name"):
        dim_names[value].add(name)
    input_dim_names: dict[int, set[str]] = defaultdict(set)
    for node, _, value in rows("node_input"):
        input_dim_names[node] |= dim_names[value]
    ops: dict[int, str] = dict(rows("node_op"))
    declared = {value for (value,) in rows("declared_value")} & {value for value, _ in rows("value_rank")}
    results = [(node, value) for node, _, value in rows("node_output") if value in declared]
    # A dim that was put into the inputs by hand is in no declared result.
    added_by_hand = set(model.dim_names()).difference(*(dim_names[value] for _, value in results))
    shape_readers = {op for op, slot in load_rules(model.operators).facts["op_reads_shape"] if slot == 0}

    def is_narrowed(node: int, value: int) -> bool:
        if ops[node] in shape_readers:  # their results are meant to have a fixed size
            return False
        if not dim_names[value]:
            return bool(input_dim_names[node]) or ops[node] in SELECTING
        # A name can be a formula, such as 2*batch, so it is searched as text.
        expected = added_by_hand & input_dim_names[node]
        return any(all(dim not in name for name in dim_names[value]) for dim in expected)

    return [value for node, value in results if is_narrowed(node, value)]
