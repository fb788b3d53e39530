"""Apply edits to facts. Positions keep their numbers, so removed ones leave gaps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from pyanalyzer.core.edits import Edits
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import Relation, Rows

Thing = tuple[str, int]


def edited_tables(model: Model, edits: Edits, relations: Mapping[str, Relation]) -> dict[str, Rows]:
    tables = {name: model.rows(name) for name in relations}
    gone = _things_gone(tables, edits)
    positions = {"node_input": edits.slots, "node_output": edits.ports}
    positions |= dict.fromkeys(("parameter_slot", "parameter_sliced", "graph_parameter"), edits.parameters)
    positions |= dict.fromkeys(("result_port", "result_carried", "graph_result"), edits.results)
    for name, rows in tables.items():
        dropped, kinds = set(positions.get(name, ())), relations[name].kinds
        tables[name] = [
            row for row in rows if row[:2] not in dropped and gone.isdisjoint(zip(kinds, row, strict=True))
        ]
    if edits.new_outputs is not None:
        tables["model_output"] = list(zip(edits.new_outputs))
    stubs = set(edits.stubs)
    tables["node_input"] = [row for row in tables["node_input"] if row[0] not in stubs]
    tables["control_edge"] = [*tables["control_edge"], *edits.control_edges]
    tables["node_op"] = [(node, "NoOp" if node in stubs else op) for node, op in tables["node_op"]]
    if gone or edits.control_edges:  # the stored order no longer holds
        tables["node_place"] = []
    if edits.new_ops:
        tables["node_op"] = [(node, edits.new_ops.get(node, op)) for node, op in tables["node_op"]]
        tables["node_attribute"] = [row for row in tables["node_attribute"] if row[0] not in edits.new_ops]
        tables["inference_outcome"] = []  # the stored answers no longer hold
    for name, part in (("value_dtype", 0), ("value_shape", 1)):
        texts = dict(tables[name]) | {
            value: type and type.texts()[part] for value, type in edits.types.items()
        }
        tables[name] = [(value, text) for value, text in texts.items() if text is not None]
    _redefine(tables, model)
    return tables


def _things_gone(tables: Mapping[str, Rows], edits: Edits) -> set[Thing]:
    """What the edits name, with its copies in other calls and all that it holds."""
    holds: dict[Thing, list[Thing]] = defaultdict(list)
    for name, holder, part in (
        ("node_output", (NODE, 0), (VALUE, 2)),
        ("subgraph", (NODE, 0), (GRAPH, 2)),
        ("node_scope", (GRAPH, 1), (NODE, 0)),
        ("value_scope", (GRAPH, 1), (VALUE, 0)),
        ("graph_parameter", (GRAPH, 0), (VALUE, 2)),
    ):
        for row in tables[name]:
            holds[holder[0], row[holder[1]]].append((part[0], row[part[1]]))
    nodes, values = set(edits.nodes), {*edits.initializers, *edits.inputs}
    ports, parameters = set(edits.ports), set(edits.parameters)
    nodes |= {copy for copy, definition in tables["node_definition"] if definition in nodes}
    values |= {copy for copy, definition in tables["value_definition"] if definition in values}
    values |= {row[2] for row in tables["node_output"] if row[:2] in ports}
    values |= {row[2] for row in tables["graph_parameter"] if row[:2] in parameters}
    graphs = {graph for graph, function in tables["function_graph"] if function in edits.functions}
    return reachable(
        holds, [(kind, id) for kind, ids in ((NODE, nodes), (VALUE, values), (GRAPH, graphs)) for id in ids]
    )


def _redefine(tables: dict[str, Rows], model: Model) -> None:
    """Where the first call of a function is gone, the next one becomes the definition."""
    for kind in (NODE, VALUE, GRAPH):
        name, left, first = f"{kind.lower()}_definition", set(tables[kind.lower()]), dict[int, int]()
        tables[name] = [
            (copy, first.setdefault(old, copy)) for copy, old in model.rows(name) if (copy,) in left
        ]
