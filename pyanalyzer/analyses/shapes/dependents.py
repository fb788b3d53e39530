"""Find the values whose shapes follow from those of others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from pyanalyzer.core.model import Model
from pyanalyzer.datalog.strata import reachable


def computed_from(model: Model, values: Collection[int]) -> set[int]:
    """Return `values`, and all the values whose shapes may follow from theirs."""
    if not values:
        return set()
    owners = {graph: node for node, _, graph in model.rows("subgraph")}
    # A node gives shapes to its outputs, and to the parameters of its graphs.
    shaped_by: dict[int | None, list[int]] = defaultdict(list)
    for node, _, value in model.rows("node_output"):
        shaped_by[node].append(value)
    for graph, _, value in model.rows("graph_parameter"):
        shaped_by[owners.get(graph)].append(value)
    dependents: dict[int, list[int]] = defaultdict(list)
    for node, _, value in model.rows("node_input"):
        dependents[value] += shaped_by[node]
    for graph, _, value in model.rows("graph_result"):
        dependents[value] += shaped_by[owners.get(graph)]
    return reachable(dependents, values)
