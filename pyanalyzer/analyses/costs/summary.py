"""The arithmetic, weights and peak memory of a model and of each of its modules, for `analyze`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyanalyzer.analyses.memory.summary import _quick_plan
from pyanalyzer.core.analysis import Figures
from pyanalyzer.core.model import Model
from pyanalyzer.core.provenance import enclosing_modules, modules_by_node
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.core.session import Session

READS = ("weight_bytes",)
_OUTERMOST = ""
"""Stands for the module of a node that has none."""


@dataclass
class Costs:
    """What some nodes cost together."""

    nodes: int = 0
    operations: int = 0
    uncounted_nodes: int = 0
    """The nodes whose arithmetic is unknown, and so is not in `operations`."""
    weight_bytes: int = 0
    peak_bytes: int | None = None
    """The most live bytes while one of the nodes runs, or None if no plan runs any of them."""

    def add(self, other: Costs) -> None:
        """Count the nodes of `other` too."""
        self.nodes += other.nodes
        self.operations += other.operations
        self.uncounted_nodes += other.uncounted_nodes
        self.weight_bytes += other.weight_bytes
        if other.peak_bytes is not None:
            self.peak_bytes = max(self.peak_bytes or 0, other.peak_bytes)


def cost_figures(session: Session) -> Figures:
    """Give the costs of the whole model, and under "modules" those of each module with all inside it."""
    total = Costs()
    by_module: dict[str, Costs] = defaultdict(Costs)
    for innermost, costs in _own_costs(session).items():
        total.add(costs)
        for module in reversed(list(enclosing_modules(innermost))):
            by_module[module].add(costs)
    modules: dict[str, Any] = {module: vars(costs) for module, costs in by_module.items()}
    return {**vars(total), "modules": modules}


def _own_costs(session: Session) -> dict[str, Costs]:
    """Add up what lies directly in each module, in the order of the model."""
    model = session.model
    modules = modules_by_node(model)
    operations: dict[int, int] = dict(session.lenient.rows("node_arithmetic"))
    live_bytes = _live_bytes_by_node(session)
    own: dict[str, Costs] = defaultdict(Costs)
    for node in range(model.count(NODE)):
        costs = own[modules.get(node, _OUTERMOST)]
        costs.nodes += 1
        if node in operations:
            costs.operations += operations[node]
        else:
            costs.uncounted_nodes += 1
        if node in live_bytes:
            costs.peak_bytes = max(costs.peak_bytes or 0, live_bytes[node])
    weights: dict[int, int] = dict(session.reasoner.derive(*READS)["weight_bytes"])
    users = _modules_of_weights(model, modules, weights) if modules else {}
    for value, size in weights.items():
        own[users.get(value, _OUTERMOST)].weight_bytes += size
    return own


def _live_bytes_by_node(session: Session) -> dict[int, int]:
    from pyanalyzer.analyses.costs.plan_rows import live_bytes_by_step

    plan = _quick_plan(session)
    if isinstance(plan, str):
        return {}
    live_bytes = live_bytes_by_step(plan)
    return {node: live_bytes[step] for step, node in enumerate(plan.steps)}


def _modules_of_weights(
    model: Model, modules: Mapping[int, str], weights: Mapping[int, int]
) -> dict[int, str]:
    """Give each weight the module of its first reader.

    Exporters and quantisers prepare weights with nodes that have no module, such as a Transpose. Those are
    looked through.
    """
    inputs, outputs = defaultdict(list), defaultdict(list)
    for node, _, value in model.rows("node_input"):
        inputs[node].append(value)
    for node, _, value in model.rows("node_output"):
        outputs[node].append(value)
    users: dict[int, str] = {}
    behind = {value: {value} for value in weights}  # the weights that each prepared value is made from
    for node in sorted(inputs):
        read = [behind[value] for value in inputs[node] if value in behind]
        if not read:
            continue
        unclaimed = {
            weight for weights_of_input in read for weight in weights_of_input if weight not in users
        }
        if node not in modules and len(read) == len(inputs[node]):
            behind.update(dict.fromkeys(outputs[node], unclaimed))
        else:
            users.update(dict.fromkeys(unclaimed, modules.get(node, _OUTERMOST)))
    return users
