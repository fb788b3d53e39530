"""Apply edits to a model that is only facts. Positions keep their numbers, so removed ones leave gaps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pyanalyzer.core.edits import (
    AddControlEdges,
    AddInputs,
    Edit,
    NarrowSignatures,
    RemoveFunctions,
    RemoveInitializers,
    RemoveInputs,
    RemoveNodes,
    SetOperator,
    SetOutputs,
    SetTypes,
    StubNodes,
    ValueType,
    of_kind,
)
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import Relation, Rows
from pyanalyzer.errors import InputError

SUPPORTED_EDITS = (
    AddControlEdges,
    AddInputs,
    NarrowSignatures,
    RemoveFunctions,
    RemoveInitializers,
    RemoveInputs,
    RemoveNodes,
    SetOperator,
    SetOutputs,
    SetTypes,
    StubNodes,
)

_Tables = dict[str, Rows]
_Entity = tuple[str, int]
"""A node, a value or a graph, as its kind and its id."""


def edited_tables(model: Model, edits: Sequence[Edit], relations: Mapping[str, Relation]) -> _Tables:
    """Return the model's rows for `relations` with the edits applied. The ids are still the old ones."""
    tables = {name: model.rows(name) for name in relations}
    for new_inputs in of_kind(edits, AddInputs):  # first, so that they do not go with their producers
        _add_inputs(tables, new_inputs.types, model)
    removed = _removed_entities(tables, edits)
    if removed:
        for name, rows in tables.items():
            kinds = relations[name].kinds
            tables[name] = [row for row in rows if removed.isdisjoint(zip(kinds, row, strict=True))]
        tables["node_place"] = []  # the stored order no longer holds
    for edit in edits:
        match edit:
            case NarrowSignatures():
                _remove_positions(tables, edit)
            case SetOutputs():
                tables["model_output"] = [(value,) for value in edit.values]
            case StubNodes():
                stubs = set(edit.nodes)
                tables["node_input"] = _without_nodes(tables["node_input"], stubs)
                tables["node_op"] = _with_operator(tables["node_op"], stubs, "NoOp")
            case AddControlEdges():
                tables["control_edge"] = [*tables["control_edge"], *edit.edges]
                tables["node_place"] = []
            case SetOperator():
                tables["node_op"] = _with_operator(tables["node_op"], {edit.node}, edit.op)
                tables["node_attribute"] = _without_nodes(tables["node_attribute"], {edit.node})
                tables["inference_outcome"] = []  # the stored answers no longer hold
            case SetTypes():
                _set_types(tables, edit.types)
    _update_definitions(tables, model)
    return tables


def _add_inputs(tables: _Tables, types: Mapping[int, ValueType], model: Model) -> None:
    for value in types:
        if model.is_inner(VALUE, value):
            name = model.names(VALUE)[value]
            raise InputError(
                f"{name} lies in a function, and facts cannot get a new one; cut the model itself"
            )
    ports = {(node, port) for node, port, value in tables["node_output"] if value in types}
    for name in ("node_output", "output_aliases"):
        tables[name] = [row for row in tables[name] if row[:2] not in ports]
    for name in ("initializer", "frozen_input", "stored_bytes", "stored_piece", "possible_view"):
        tables[name] = [row for row in tables[name] if row[0] not in types]
    tables["model_input"] = list(dict.fromkeys([*tables["model_input"], *zip(types)]))
    tables["inference_outcome"] = []  # the stored answers assume the old producers
    _set_types(tables, types)


def _removed_entities(tables: _Tables, edits: Sequence[Edit]) -> set[_Entity]:
    """Collect what the edits remove, with its copies in other calls and all that it holds."""
    nodes = {node for edit in of_kind(edits, RemoveNodes) for node in edit.nodes}
    nodes |= {copy for copy, definition in tables["node_definition"] if definition in nodes}

    values = {value for edit in of_kind(edits, RemoveInitializers) for value in edit.values}
    values |= {value for edit in of_kind(edits, RemoveInputs) for value in edit.values}
    values |= {copy for copy, definition in tables["value_definition"] if definition in values}
    for edit in of_kind(edits, NarrowSignatures):
        ports, parameters = set(edit.ports), set(edit.parameters)
        values |= {value for node, port, value in tables["node_output"] if (node, port) in ports}
        values |= {value for graph, at, value in tables["graph_parameter"] if (graph, at) in parameters}

    functions = {name for edit in of_kind(edits, RemoveFunctions) for name in edit.functions}
    graphs = {graph for graph, function in tables["function_graph"] if function in functions}

    named = [(NODE, id) for id in nodes] + [(VALUE, id) for id in values] + [(GRAPH, id) for id in graphs]
    return reachable(_contents(tables), named)


def _contents(tables: _Tables) -> dict[_Entity, list[_Entity]]:
    """Map each node and graph to what cannot exist without it."""
    contents: dict[_Entity, list[_Entity]] = defaultdict(list)
    for node, _, value in tables["node_output"]:
        contents[NODE, node].append((VALUE, value))
    for node, _, graph in tables["subgraph"]:
        contents[NODE, node].append((GRAPH, graph))
    for node, graph in tables["node_scope"]:
        contents[GRAPH, graph].append((NODE, node))
    for value, graph in tables["value_scope"]:
        contents[GRAPH, graph].append((VALUE, value))
    for graph, _, value in tables["graph_parameter"]:
        contents[GRAPH, graph].append((VALUE, value))
    return contents


def _remove_positions(tables: _Tables, edit: NarrowSignatures) -> None:
    # The first two columns of each of these relations are a node or a graph, and a position.
    positions = {
        "node_input": edit.slots,
        "node_output": edit.ports,
        "graph_parameter": edit.parameters,
        "parameter_slot": edit.parameters,
        "parameter_sliced": edit.parameters,
        "graph_result": edit.results,
        "result_port": edit.results,
        "result_carried": edit.results,
    }
    for name, listed in positions.items():
        removed = set(listed)
        tables[name] = [row for row in tables[name] if row[:2] not in removed]


def _without_nodes(rows: Rows, nodes: set[int]) -> Rows:
    """Drop the rows whose first column is one of `nodes`."""
    return [row for row in rows if row[0] not in nodes]


def _with_operator(node_ops: Rows, nodes: set[int], new_op: str) -> Rows:
    return [(node, new_op if node in nodes else op) for node, op in node_ops]


def _set_types(tables: _Tables, types: Mapping[int, ValueType | None]) -> None:
    dtypes: dict[int, str | None] = dict(tables["value_dtype"])
    shapes: dict[int, str | None] = dict(tables["value_shape"])
    for value, type in types.items():
        dtypes[value], shapes[value] = type.texts() if type else (None, None)
    tables["value_dtype"] = [(value, text) for value, text in dtypes.items() if text is not None]
    tables["value_shape"] = [(value, text) for value, text in shapes.items() if text is not None]


def _update_definitions(tables: _Tables, model: Model) -> None:
    """Make the next call of a function its definition, where the first call is gone."""
    for kind in ("node", "value", "graph"):
        remaining = {id for (id,) in tables[kind]}
        new_definitions: dict[int, int] = {}
        rows = []
        for copy, old_definition in model.rows(f"{kind}_definition"):
            if copy in remaining:
                rows.append((copy, new_definitions.setdefault(old_definition, copy)))
        tables[f"{kind}_definition"] = rows
