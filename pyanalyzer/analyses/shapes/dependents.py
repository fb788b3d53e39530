"""Find the values whose shapes follow from those of others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from pyanalyzer.core.model import Model
from pyanalyzer.datalog.strata import reachable


def computed_from(model: Model, values: Collection[int]) -> set[int]:
    """`values`, and all whose shapes may follow from theirs."""
    if not values:
        return set()
    rows = model.rows
    owners = {graph: node for node, _, graph in rows("subgraph")}
    made: dict[int | None, list[int]] = defaultdict(list)
    for node, _, value in rows("node_output"):
        made[node].append(value)
    for graph, _, value in rows("graph_parameter"):
        made[owners.get(graph)].append(value)
    followers: dict[int, list[int]] = defaultdict(list)
    for node, _, value in rows("node_input"):
        followers[value] += made[node]
    for graph, _, value in rows("graph_result"):
        followers[value] += made[owners.get(graph)]
    return reachable(followers, values)
