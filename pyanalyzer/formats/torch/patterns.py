"""Read a torch program as a pattern. Its weights match any constant, and it has no replacement."""

from __future__ import annotations

from collections import defaultdict

from pyanalyzer.core.model import Model
from pyanalyzer.core.pattern import Pattern, PatternConstant, PatternNode, Spelling
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.errors import InputError


def read_pattern(model: Model, name: str, source: str) -> Pattern:
    """Read a pattern that is called `name`. `source` is what messages call its file."""
    if model.rows("subgraph"):
        raise InputError("it has a subgraph")
    attributes: dict[int, dict[str, str]] = defaultdict(dict)
    for node, key, text in model.rows("node_attribute"):
        attributes[node][key] = text
    inputs, outputs = _names_by_node(model, "node_input"), _names_by_node(model, "node_output")
    nodes = []
    for node, op in model.rows("node_op"):
        # Export adds assertions of its own, which have no outputs.
        if outputs[node]:
            nodes.append(PatternNode(op, inputs[node], outputs[node], attributes[node]))
    spelling = Spelling(
        inputs=_value_names(model, "model_input"),
        outputs=_value_names(model, "model_output"),
        nodes=nodes,
        constants=dict.fromkeys(_value_names(model, "initializer"), PatternConstant()),
    )
    return Pattern(name, source, spellings=[spelling], replacements=[])


def _names_by_node(model: Model, relation: str) -> dict[int, list[str]]:
    """List the names of each node's inputs or outputs, with an empty name for a position that has none."""
    value_names = model.names(VALUE)
    lists: dict[int, list[str]] = defaultdict(list)
    for node, position, value in model.rows(relation):
        names = lists[node]
        while len(names) < position:
            names.append("")
        names.append(value_names[value])
    return lists


def _value_names(model: Model, relation: str) -> list[str]:
    return [model.names(VALUE)[value] for (value,) in model.rows(relation)]
