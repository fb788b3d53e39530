"""The dead code of a model, as `analyze` reports it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from pyanalyzer.analyses.prune.pruner import Changes, declaration_of_purity
from pyanalyzer.core.analysis import AnalysisInput, Figures, SummaryLine
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.core.session import Session
from pyanalyzer.util.messages import counted, size_text

_NOUNS = {
    "dead_nodes": "node",
    "dead_initializers": "initializer",
    "dead_functions": "function",
    "dead_inner_parameters": "inner parameter",
    "dead_inner_results": "inner result",
}


def figures(session: Session) -> Figures:
    """Count what pruning would remove, and the operators that no table lists."""
    changes = Changes.of(session.reasoner)
    unknown = Counter(row.op for row in sorted(session.reasoner.read("unknown_op")["unknown_op"]))
    return {
        "dead_nodes": len(changes.nodes),
        "dead_initializers": len(changes.initializers),
        "dead_functions": len(changes.functions),
        "dead_inner_parameters": len(changes.inner_parameters),
        "dead_inner_results": len(changes.inner_results),
        "dead_weight_bytes": changes.weight_bytes,
        "unknown_operators": dict(unknown.most_common()),
    }


def lines(liveness: Figures) -> Iterator[SummaryLine]:
    """Put the figures into words."""
    dead = [counted(liveness[key], noun) for key, noun in _NOUNS.items() if liveness[key]]
    if dead:
        yield "Dead code", f"{', '.join(dead)}; {size_text(liveness['dead_weight_bytes'])} of weights"
    else:
        yield "Dead code", "none"
    for op, number in liveness["unknown_operators"].items():
        remedy = declaration_of_purity(op)
        yield "Unknown", f"{op} ({counted(number, 'node')}) may have an effect; if it has none: {remedy}"


def page_variables(given: AnalysisInput) -> dict[str, Any]:
    """List everything that is dead by name, with its operator or else its kind."""
    model = given.session.model
    node_names = model.names(NODE)
    ops = {node_names[node]: op for node, op in model.rows("node_op")}
    dead = []
    for kind, names in Changes.of(given.session.lenient.reasoner).by_kind().items():
        for name in names:
            dead.append({"name": name, "what": ops[name] if kind == "node" else kind})
    return {"dead": dead}
