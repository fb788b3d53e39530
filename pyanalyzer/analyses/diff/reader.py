"""Turn the facts and the details of a model into parts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from pyanalyzer.analyses.diff.contents import content_text
from pyanalyzer.analyses.diff.interface import Interface, inferred_types
from pyanalyzer.analyses.diff.parts import (
    CONTENT,
    NAME,
    OPERATOR,
    POSITION,
    SCOPE,
    TYPE,
    Kind,
    Part,
    Source,
    type_text,
)
from pyanalyzer.core.details import Details, opset_properties
from pyanalyzer.core.edits import ValueType
from pyanalyzer.core.rulebook import GRAPH, NAME_RELATIONS, NODE, VALUE, providers_of, schema
from pyanalyzer.core.session import Session
from pyanalyzer.datalog.syntax import Relation

MODEL_PART = 0
_PORTS = "output ports"
_CALL = "call of a function"

# Every relation that a model gives is compared, so that a new one cannot be forgotten. The
# following sets have those that `_add_relation` does not take as plain properties.
_READ_BY_NAME = {
    *("node", "value", "graph", "node_op", "node_input", "node_output", "node_attribute", "control_edge"),
    *("model_input", "model_output", "model_opset", "model_ir_version", "buffer_life"),
    *("initializer", "frozen_input", "stored_bytes", "stored_piece"),
    *("subgraph", "node_scope", "value_scope", "graph_parameter", "graph_result", "parameter_slot"),
    *("result_port", "node_definition", "value_definition", "graph_definition"),
}
_NAMES_AND_SOURCES = {*NAME_RELATIONS.values(), "function_graph", "node_module", "node_source"}
"""They say what something is called, or where in a program it came from."""
_REPEATING_OTHERS = {"possible_view", "declared_attribute", "parameter_sliced", "result_carried"}
"""They follow from what else is compared, and their rows depend on the order of the file."""
_LAYOUT = {
    *("placement", "reservation", "arena_size", "space_size", "stated_total", "arena_region", "outside_plan"),
    *("unsized_value", "strided_value", "value_origin", "laid_after", "shifted_read"),
}
"""They are derived from the rest of the model, as types are."""
_OPERATOR_TABLE_PREFIX = "op_"


class Shared(NamedTuple):
    """What the reader of one model must know of both."""

    dim_names: Collection[str]
    input_names: Collection[str]
    output_names: Collection[str]
    defaults: Collection[tuple[str, str]]
    """The operators and attributes for which both models know a default."""
    versions: Collection[str]
    """The relations about versions of which both models have rows. A program in memory may state none."""
    has_details: bool
    """Whether the models are stored in the same format, so that their details can be compared."""


def read_both(old: Session, new: Session) -> tuple[list[Part], list[Part]]:
    """Read two models as lists of parts. The first part of each stands for the whole model."""
    has_details = old.model.format_name == new.model.format_name
    first, second = Interface(old, as_declared=has_details), Interface(new, as_declared=has_details)
    shared = Shared(
        dim_names=first.dim_names & second.dim_names,
        input_names=first.input_names & second.input_names,
        output_names=first.output_names & second.output_names,
        defaults={row[:2] for row in old.rows("op_default")} & {row[:2] for row in new.rows("op_default")},
        versions=[name for name in ("model_opset", "model_ir_version") if old.rows(name) and new.rows(name)],
        has_details=has_details,
    )
    return _Reader(old, first, shared).parts, _Reader(new, second, shared).parts


class _Reader:
    """Reads one model. Its parts are the model, the nodes, the subgraphs, other values, and the outputs."""

    def __init__(self, session: Session, interface: Interface, shared: Shared) -> None:
        self.session, self.interface, self.shared = session, interface, shared
        self.model = model = session.model
        self.rows = model.rows
        self.format = session.formats.named(model.operators)
        self.value_names = model.names(VALUE)
        self.parts = [Part(Kind.MODEL, "model", properties={"format": self.format.title})]
        self.first_node = self._add_parts(Kind.NODE, NODE)
        self.first_graph = self._add_parts(Kind.GRAPH, GRAPH)
        self.ports: dict[int, tuple[int, int]] = {}
        """The part and the port of each value."""
        details = session.format.details(model)
        self._add_versions()
        self._add_values()
        self._add_nodes(details)
        self._add_graphs()
        self._add_definitions()
        self._add_contents(details)
        self._add_interface()
        self._add_types()
        for relation in self._other_relations():
            self._add_relation(relation)
        if model.buffers:
            self._add_buffers()
        if shared.has_details:
            self._add_details(details)
        else:
            self.parts[MODEL_PART].set("all that only one of the two formats holds", None)

    def _add_parts(self, kind: Kind, id_kind: str) -> int:
        first = len(self.parts)
        self.parts += [Part(kind, name) for name in self.model.names(id_kind)]
        return first

    def _node(self, node: int) -> Part:
        return self.parts[self.first_node + node]

    def _graph(self, graph: int) -> Part:
        return self.parts[self.first_graph + graph]

    def _holder(self, value: int) -> Part:
        """Return the part that is a value, or produces it."""
        return self.parts[self.ports[value][0]]

    def _read(self, slot: str, value: int, *, carries_data: bool = True) -> Source:
        part, port = self.ports[value]
        return Source(slot, part, port, self.value_names[value], carries_data)

    def _link(self, slot: str, part: int) -> Source:
        return Source(slot, part, 0, self.parts[part].name, carries_data=False)

    def _add_versions(self) -> None:
        model = self.parts[MODEL_PART]
        if "model_ir_version" in self.shared.versions:
            model.set("IR version", ", ".join(str(version) for (version,) in self.rows("model_ir_version")))
        if "model_opset" in self.shared.versions:
            model.properties |= opset_properties(self.model, self.rows("model_opset"))

    def _add_values(self) -> None:
        """Find the port of each value, and make a part of each that no node produces."""
        ports = defaultdict(list)
        for node, port, value in self.rows("node_output"):
            self.ports[value] = self.first_node + node, port
            ports[node].append(port)
        for node in range(self.model.count(NODE)):
            self._node(node).set(_PORTS, ",".join(map(str, sorted(ports[node]))))
        kinds = {value: Kind.WEIGHT for (value,) in self.rows("initializer")}
        kinds |= dict.fromkeys(self.interface.inputs, Kind.INPUT)
        kinds |= {value: Kind.PARAMETER for _, _, value in self.rows("graph_parameter")}
        for value, name in enumerate(self.value_names):
            if value not in self.ports:
                self.ports[value] = len(self.parts), 0
                self.parts.append(Part(kinds.get(value, Kind.BUFFER), name))

    def _add_nodes(self, details: Details) -> None:
        # The body of a call has the call's attributes filled in, and the name of a function is only a name.
        functions = {graph for graph, _ in self.rows("function_graph")}
        calls = {node for node, _, graph in self.rows("subgraph") if graph in functions}
        defaults: dict[str, dict[str, str]] = defaultdict(dict)
        for op, name, text in self.rows("op_default"):
            defaults[op][name] = text
        for node, op in self.rows("node_op"):
            part = self._node(node)
            part.op = op
            part.set(OPERATOR, _CALL if node in calls else op)
            for name, text in defaults[op].items():
                if (op, name) in self.shared.defaults:
                    part.set(name, text)
        ignored = set(details.ignored_attributes()) if self.shared.has_details else set()
        for node, name, text in self.rows("node_attribute"):
            part = self._node(node)
            if node not in calls and (node, name) not in ignored and text != defaults[part.op].get(name):
                part.set(name, text)
        returned = set(self.rows("returns_slot"))  # the outputs and the results have these edges
        for node, slot, value in self.rows("node_input"):
            if (node, slot) not in returned:
                self._node(node).sources.append(self._read(_input_slot(slot), value))
        for node, _ in returned:
            self._node(node).set("role", "returns")
        for before, after in self.rows("control_edge"):
            self._node(after).sources.append(self._link("control inputs", self.first_node + before))

    def _add_graphs(self) -> None:
        counts: Counter[int] = Counter()
        for node, role, graph in sorted(self.rows("subgraph"), key=lambda row: row[2]):
            slot = f"subgraph {counts[node]}" if self.format.roles_are_free_names else role
            counts[node] += 1
            self._node(node).sources.append(
                Source(slot, self.first_graph + graph, 0, self._graph(graph).name)
            )
            self._graph(graph).outer = self.first_node + node
        result_ports = {(graph, position): port for graph, position, port in self.rows("result_port")}
        for graph, position, value in self.rows("graph_result"):
            port = result_ports.get((graph, position), position)
            slot = f"result {position}" if port == position else f"result {position} for port {port}"
            self._graph(graph).sources.append(self._read(slot, value))
        members = [(self._node(node), graph) for node, graph in self.rows("node_scope")]
        members += [(self._holder(value), graph) for value, graph in self.rows("value_scope")]
        for part, graph in members:
            part.outer = self.first_graph + graph
            part.sources.append(
                self._link("parameter of" if part.kind == Kind.PARAMETER else SCOPE, part.outer)
            )
        slots = {(graph, position): slot for graph, position, slot in self.rows("parameter_slot")}
        for graph, position, value in self.rows("graph_parameter"):
            self._holder(value).set(POSITION, str(slots.get((graph, position), position)))

    def _add_definitions(self) -> None:
        for node, first in self.rows("node_definition"):
            self._node(node).definition = self.first_node + first
        for value, first in self.rows("value_definition"):
            self._holder(value).definition = self.ports[first][0]
        first_graphs: dict[int, int] = dict(self.rows("graph_definition"))
        for graph, first in first_graphs.items():
            self._graph(graph).definition = self.first_graph + first
        parameters = {(graph, position): value for graph, position, value in self.rows("graph_parameter")}
        for (graph, position), value in parameters.items():
            if (first := parameters.get((first_graphs.get(graph), position))) is not None:
                self._holder(value).definition = self.ports[first][0]

    def _add_contents(self, details: Details) -> None:
        sizes: dict[int, int] = dict(self.rows("stored_bytes"))
        facts = self.session.reasoner.program.facts
        constant_ops = {op for (op,) in (*facts.get("op_constant", ()), *self.rows("op_constant"))}
        stored = {value for (value,) in self.rows("initializer")} | sizes.keys()
        stored |= {
            value for node, _, value in self.rows("node_output") if self._node(node).op in constant_ops
        }
        texts: dict[int, str | None] = {}
        for value in sorted(stored):
            part, content = self._holder(value), details.content(value)
            if part.kind == Kind.WEIGHT:  # its partner may be a node that holds a constant
                part.shown[OPERATOR] = "a weight"
                part.set(_PORTS, "0")
            if content is None:
                part.set(CONTENT, None)
                if not self.shared.has_details:  # the other model may state the type with the content
                    part.set(TYPE, None)
                elif value in sizes:
                    part.set("bytes", str(sizes[value]))
                continue
            # The calls of a function share its large tensors. A small one may be an attribute of the call.
            key = part.definition if part.definition is not None and value in sizes else self.ports[value][0]
            if key not in texts:
                texts[key] = content_text(content)
            part.set(TYPE, type_text(ValueType((), content.dtype, content.shape)))
            part.set(CONTENT, texts[key])
        for value, _, _ in self.rows("stored_piece"):
            self._holder(value).layout["shares its storage"] = "yes"

    def _add_interface(self) -> None:
        interface, shared = self.interface, self.shared
        inputs = interface.inputs
        are_nodes = any(self._holder(value).kind == Kind.NODE for value in inputs)
        if are_nodes:  # such nodes state their own positions, whatever the order of the file
            inputs = sorted(inputs, key=lambda value: sorted(self._holder(value).properties.items()))
        for position, value in enumerate(inputs):
            part = self._holder(value)
            if not are_nodes:
                part.set(POSITION, str(position))
            part.kind = Kind.INPUT
            part.sources.append(self._link("input of", MODEL_PART))
            self._describe_end(part, value, shared.input_names)
        for value in interface.optional_inputs:
            self._holder(value).set("is an input too", "yes")
            self._describe_end(self._holder(value), value, shared.input_names)
        for position, value in enumerate(interface.outputs):
            sources = [self._read("value", value), self._link("output of", MODEL_PART)]
            self.parts.append(Part(Kind.OUTPUT, self.value_names[value], sources=sources))
            self.parts[-1].set(POSITION, str(position))
            self._describe_end(self.parts[-1], value, shared.output_names)

    def _describe_end(self, part: Part, value: int, shared_names: Collection[str]) -> None:
        """Give an input or an output its type. A name that both models use must stay where it is."""
        if stored_type := part.properties.get(TYPE):
            part.set("stored type", stored_type)
        self.interface.describe(part, value, self.shared.dim_names)
        if self.format.callers_use_names:
            name = self.value_names[value]
            part.shown[NAME] = name
            if name in shared_names:
                part.set(NAME, name)

    def _add_types(self) -> None:
        for value, type in inferred_types(self.session).items():
            part, port = self.ports[value]
            self.parts[part].types[port] = type

    def _other_relations(self) -> list[Relation]:
        providers = providers_of(self.model.operators)
        skipped = _READ_BY_NAME | _NAMES_AND_SOURCES | _REPEATING_OTHERS
        return [
            relation
            for name, relation in schema(self.model.operators).items()
            if providers[name] == "model"
            and name not in skipped
            and not name.startswith(_OPERATOR_TABLE_PREFIX)
        ]

    def _add_relation(self, relation: Relation) -> None:
        """Make each row a property of what it names first, or an edge from that to what else it names."""
        id_columns = [column for column, kind in enumerate(relation.kinds) if kind in NAME_RELATIONS]
        texts = defaultdict(list)
        for row in self.rows(relation.name):
            ends = [self._port_of(relation.kinds[column], row[column]) for column in id_columns]
            (part, port), *others = ends or [(MODEL_PART, 0)]
            name = f"{relation.name} of output {port}" if port else relation.name
            text = " ".join(str(cell) for column, cell in enumerate(row) if column not in id_columns)
            if others and relation.name not in _LAYOUT:
                slot = f"{name} {text}".rstrip()
                self.parts[part].sources += [
                    self._link(slot, other)._replace(port=at) for other, at in others
                ]
            else:
                texts[part, name].append(text or "yes")
        for (part, name), cells in texts.items():
            target = self.parts[part].layout if relation.name in _LAYOUT else self.parts[part].properties
            target[name] = ", ".join(sorted(cells))

    def _port_of(self, kind: str, id: int) -> tuple[int, int]:
        firsts: Mapping[str, int] = {NODE: self.first_node, GRAPH: self.first_graph}
        return self.ports[id] if kind == VALUE else (firsts[kind] + id, 0)

    def _add_buffers(self) -> None:
        assert self.model.buffers
        lowers, uppers, sizes, _ = self.model.buffers
        for value, (lower, upper, size) in enumerate(zip(lowers, uppers, sizes, strict=True)):
            part = self._holder(value)
            part.properties |= {"lower": str(lower), "upper": str(upper), "size": str(size)}
            part.layout.clear()  # it repeats the size and the offset

    def _add_details(self, details: Details) -> None:
        for name, text in details.of_model():
            self.parts[MODEL_PART].set(name, text)
        for part_of, listed in (
            (self._graph, details.of_graphs()),
            (self._node, details.of_nodes()),
            (self._holder, details.of_values()),
        ):
            for id, name, text in listed:
                part_of(id).set(name, text)
        for node, name, text in details.layouts():
            self._node(node).layout[name] = text or ""
        for node, role, graph in details.calls():
            self._node(node).sources.append(self._link(role, self.first_graph + graph))
        for updated, content in details.updates():
            self._holder(updated).sources.append(self._read("new content", content, carries_data=False))


@cache
def _input_slot(slot: int) -> str:
    return f"input {slot}"
