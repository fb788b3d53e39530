"""Find the shapes that could be put together from sizes which the model has already."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.analyses.simplify.edges import Edges
from pyanalyzer.datalog.syntax import Row


def shape_pieces(edges: Edges, infos: Sequence[TensorInfo], shape_ops: Collection[str]) -> Iterator[Row]:
    """Give the rows of `shape_piece`, for the main graph. `shape_ops` are the operators that read a shape."""
    holders: dict[object, int] = {}
    """For each size that is not fixed, the first vector that holds it and nothing else."""
    for node in edges.order.get(None, ()):
        output = edges.first_output(node)
        if output is None or not infos[output].is_symbolic:
            continue
        info = infos[output]
        entries = info.entries() or []
        if info.dtype != "int64" or info.shape != (len(entries),):
            continue
        if len(entries) == 1:
            holders.setdefault(entries[0], output)
        elif edges.ops[node] in shape_ops and all(isinstance(x, int) or x in holders for x in entries):
            for position, entry in enumerate(entries):
                if isinstance(entry, int):
                    yield node, position, output, str(entry)
                else:
                    yield node, position, holders[entry], ""
