"""The figures that `analyze` reports: those of the model itself, and the sections of each analysis."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import Any

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.core.session import Session


def summarise(session: Session, requested: Collection[str] = ()) -> dict[str, Any]:
    """Compute the summary that `analyze --json` prints. `requested` names the costly sections to add."""
    sections = [each for each in ANALYSES.summary_sections if each.key in requested or not each.is_on_request]
    tasks = [section.early_task(session) for section in sections if section.early_task]
    # Relations that are asked for together share one run of the engine.
    relations = [name for section in sections for name in section.reads]
    session.reasoner.derive("tied_bytes", *relations, meanwhile=lambda: [task() for task in tasks])
    summary: dict[str, Any] = {"model": _model_figures(session.reasoner)}
    for section in sections:
        summary[section.key] = section.figures(session)
    return summary


def _model_figures(reasoner: Reasoner) -> dict[str, Any]:
    model = reasoner.model
    initializers = {value for (value,) in model.rows("initializer")}
    functions = model.rows("function_graph")
    # Each call of a function has its own copy of the function's values.
    copies = {value for value, definition in model.rows("value_definition") if value != definition}
    sizes: dict[int, int] = dict(model.rows("stored_bytes"))
    sizes.update(reasoner.derive("tied_bytes")["tied_bytes"])
    return {
        "description": model.description,
        "nodes": model.count(NODE),
        "values": model.count(VALUE),
        "inputs": sum(value not in initializers for (value,) in model.rows("model_input")),
        "outputs": len(model.rows("model_output")),
        "subgraphs": model.count(GRAPH) - len(functions),
        "functions": len({function for _, function in functions}),
        "initializers": len(initializers - copies),
        "initializer_bytes": sum(sizes.get(value, 0) for value in initializers),
        "operators": dict(Counter(op for _, op in model.rows("node_op")).most_common()),
    }
