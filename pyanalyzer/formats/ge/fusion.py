"""Put a replacement in the place of each match. This goes by name, since other edits have moved the nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from pyanalyzer.core.edits import Fusion, fresh_name, last_name
from pyanalyzer.core.pattern import ABSENT
from pyanalyzer.errors import InputError, RewriteError
from pyanalyzer.formats.ge.continuous import FUSED_DISTANCES, INPUT_STARTS, OUTPUT_STARTS
from pyanalyzer.formats.ge.facts import GeFacts, side_files
from pyanalyzer.formats.ge.nodes import CONTROL, Node, Port
from pyanalyzer.formats.ge.patterns import variable_of
from pyanalyzer.formats.ge.spaces import MAIN, space_of
from pyanalyzer.formats.protobuf import remove_items


def fuse(copy: Any, export: GeFacts, fusions: Sequence[Fusion]) -> None:
    """The nodes of each graph of `copy` are listed in their order, and stay so."""
    ports = {node.first_value + port: (node, port) for node in export.nodes for port in node.ports}
    by_graph = defaultdict(list)
    for fusion in fusions:
        if fusion.replacement is None:
            raise InputError("GE has no local functions, so a match cannot be outlined")
        for node in fusion.nodes:
            _refuse_fixed_layout(export.nodes[node])
        by_graph[export.nodes[fusion.root].graph.proto.name].append(fusion)
    for graph in (graph for graph in copy.graph if graph.name in by_graph):
        _Graph(graph, export, ports).fuse(by_graph[graph.name])


def _entry(port: Port) -> str:
    return f"{port[0].proto.name}:{port[1]}"


class _Graph:
    def __init__(self, proto: Any, export: GeFacts, ports: dict[int, Port]) -> None:
        self.proto, self.nodes, self.ports = proto, export.nodes, ports
        self.taken = {op.name for op in proto.op}
        self.moved: dict[str, str] = {}
        """The new port that stands for an old one."""
        self.forwarded: dict[str, str] = {}
        """The old port that stands for an old one."""

    def fuse(self, fusions: Sequence[Fusion]) -> None:
        made = {self.nodes[max(each.nodes)].proto.name: self._ops(each) for each in fusions}
        for fusion, ops in zip(fusions, made.values(), strict=True):
            waits = [f"{self.nodes[node].proto.name}:{CONTROL}" for node in fusion.awaits]
            for op in ops:
                op.input.extend(waits)
        # Whatever waited for a part of a match waits for all that replaces it.
        standing = {
            self.nodes[node].proto.name: [op.name for op in ops]
            for fusion, ops in zip(fusions, made.values(), strict=True)
            for node in fusion.nodes
        }
        ops = [
            new
            for op in self.proto.op
            for new in (made.get(op.name, ()) if op.name in standing else [deepcopy(op)])
        ]
        for op in ops:
            data = [self._now(entry) for entry in op.input if not entry.endswith(f":{CONTROL}")]
            before = [entry.rpartition(":")[0] for entry in op.input if entry.endswith(f":{CONTROL}")]
            controls = dict.fromkeys(new for name in before for new in standing.get(name, [name]))
            op.input[:] = [*data, *(f"{name}:{CONTROL}" for name in controls)]
        self.proto.output[:] = list(map(self._now, self.proto.output))
        del self.proto.op[:]
        self.proto.op.extend(ops)

    def _now(self, entry: str) -> str:
        entry = last_name(entry, self.forwarded)
        return self.moved.get(entry, entry).removeprefix("\0")

    def _ops(self, fusion: Fusion) -> list[Any]:
        """An entry that names a new node is marked, since that may have the name of an old one."""
        graph, root = fusion.replacement.graph, self.nodes[fusion.root]
        outputs = dict(zip(graph.outputs, map(self.ports.__getitem__, fusion.outputs), strict=True))
        ops, entries, heirs = {}, {}, set()
        for name, values in fusion.inputs.items():
            sources = [None if value is None else self.ports[value] for value in values]
            entries[name] = [(_entry(x), x[0].proto.output_desc[x[1]]) if x else ("", None) for x in sources]
        for node in graph.nodes:
            if side_files(node):
                raise node.error("of the replacement has its weight in a side file; give it a value")
            op = ops[node] = deepcopy(node.proto)
            # A pattern may be cut from another dump, whose plan means nothing here.
            for field in ("input_i", "output_i", "workspace", "src_name", "dst_name"):
                op.ClearField(field)
            replaced = [
                outputs[name][0] for port in node.ports if (name := graph.name_of(node, port)) in outputs
            ]
            heir = next((each for each in replaced if each not in heirs), None)
            heirs.add(heir)
            op.name = heir.proto.name if heir else fresh_name(f"{root.proto.name}/{op.name}", self.taken)
            op.stream_id = root.proto.stream_id
            self._fill(op, node, fusion)
            for port in node.ports:
                if old := outputs.get(name := graph.name_of(node, port)):
                    op.output_desc[port].CopyFrom(old[0].proto.output_desc[old[1]])
                    self.moved[_entry(old)] = f"{op.name}:{port}"
                entries[name] = [(f"\0{op.name}:{port}", op.output_desc[port])]
        for node, op in ops.items():
            _connect(op, [each for name in graph.reads(node) for each in entries.get(name, [("", None)])])
        identities = []
        for (name, old), value in zip(outputs.items(), fusion.outputs, strict=True):
            if name in fusion.inputs and value not in fusion.identities:
                self.forwarded[_entry(old)] = entries[name][0][0]
            elif name in fusion.inputs:
                own = old[0].proto.name if old[0] not in heirs else fresh_name(old[0].proto.name, self.taken)
                heirs.add(old[0])
                op = type(root.proto)(name=own, type="Identity", stream_id=root.proto.stream_id)
                op.output_desc.append(old[0].proto.output_desc[old[1]])
                _connect(op, entries[name])
                self.moved[_entry(old)] = f"{own}:0"
                identities.append(op)
        return [*ops.values(), *identities]

    def _fill(self, op: Any, node: Node, fusion: Fusion) -> None:
        absent = set()
        for index, entry in enumerate(op.attr):
            if not (variable := variable_of(node.attributes[entry.key])):
                continue
            text = fusion.variables[variable]
            if text == ABSENT:
                absent.add(index)
            elif variable in fusion.sources:
                source, name = fusion.sources[variable]
                entry.value.CopyFrom(next(x.value for x in self.nodes[source].proto.attr if x.key == name))
            else:
                is_number = text.removeprefix("-").isdecimal()
                entry.value.CopyFrom(
                    type(entry.value)(**{"i": int(text)} if is_number else {"s": text.encode()})
                )
        remove_items(op.attr, absent)


def _refuse_fixed_layout(node: Node) -> None:
    """A compiler has told such a node where to read or write, and its replacement would not know."""
    names = [name for name in (FUSED_DISTANCES, OUTPUT_STARTS, INPUT_STARTS) if node.attributes.get(name)]
    for name in ("_input_memory_type", "_output_memory_type"):
        if any(space_of(memory_type) != MAIN for memory_type in node.listed(name, int)):
            names.append(name)
    if names:
        raise RewriteError(
            f"{node.proto.name} cannot be replaced, since {names[0]} fixes where its tensors lie"
        )


def _connect(op: Any, sources: Sequence[tuple[str, Any]]) -> None:
    op.input[:] = [entry for entry, _ in sources]
    del op.input_desc[:]
    for _, descriptor in sources:
        added = op.input_desc.add()
        if descriptor:
            added.MergeFrom(descriptor)
