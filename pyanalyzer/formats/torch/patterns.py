"""A torch program as a pattern. Its weights stand for any constant, and it has no replacement."""

from __future__ import annotations

from collections import defaultdict

from pyanalyzer.core.model import Model
from pyanalyzer.core.pattern import Pattern, PatternConstant, PatternNode, Spelling
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.errors import InputError


def read_pattern(model: Model, name: str, source: str) -> Pattern:
    if model.rows("subgraph"):
        raise InputError("it has a subgraph")
    names = model.names(VALUE)
    attributes: dict[int, dict[str, str]] = defaultdict(dict)
    for node, key, text in model.rows("node_attribute"):
        attributes[node][key] = text
    inputs: dict[int, list[str]] = defaultdict(list)
    outputs: dict[int, list[str]] = defaultdict(list)
    for lists, relation in ((inputs, "node_input"), (outputs, "node_output")):
        for node, position, value in model.rows(relation):
            lists[node] += [*[""] * (position - len(lists[node])), names[value]]
    # Export adds assertions of its own, which have no outputs.
    nodes = [
        PatternNode(op, inputs[x], outputs[x], attributes[x]) for x, op in model.rows("node_op") if outputs[x]
    ]
    given, returned, constants = (
        [names[value] for (value,) in model.rows(relation)]
        for relation in ("model_input", "model_output", "initializer")
    )
    return Pattern(
        name, source, [Spelling(given, returned, nodes, dict.fromkeys(constants, PatternConstant()))], []
    )
