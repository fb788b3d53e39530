"""Move the contents of an If's branch into the graph that holds the If."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

from pyanalyzer.formats.onnx.bodies import Bodies, Body
from pyanalyzer.formats.onnx.constants import constant_node
from pyanalyzer.formats.onnx.protos import AttributeProto, GraphProto, NodeProto
from pyanalyzer.util.names import fresh_name


class BranchInliner:
    """Inlines branches of one model. A name that any other graph also has is changed on the way."""

    def __init__(self, bodies: Bodies) -> None:
        self._definitions = Counter(name for body in bodies.all() for name in _defined_in(body))
        self._value_names = set(self._definitions)
        self._node_name_counts = Counter(node.name for body in bodies.all() for node in body.nodes)
        self._node_names = set(self._node_name_counts)

    def inline(self, branch: Body, outputs: Sequence[str], parent: Any) -> list[NodeProto]:
        """Return the nodes that compute `outputs` as the branch does. What it stores goes into `parent`."""
        graph: Any = deepcopy(branch.proto)
        clashing = [name for name in _defined_in(branch) if self._definitions[name] > 1]
        names = {name: fresh_name(name, self._value_names) for name in clashing}
        # A result takes the name of its output if it can. Otherwise it is copied there.
        unclaimed = {name for produced in branch.outputs for name in produced}
        copies = []
        for result, output in zip(branch.results, outputs, strict=False):
            if output and result in unclaimed and self._definitions[output] == 1:
                names[result] = output
                unclaimed.remove(result)
            elif output:
                copies.append((result, output))
        _rename(graph, names)
        for node in graph.node:
            if node.name and self._node_name_counts[node.name] > 1:
                node.name = fresh_name(node.name, self._node_names)
        nodes = list(graph.node)
        for result, output in copies:
            nodes.append(NodeProto(op_type="Identity", input=[names.get(result, result)], output=[output]))
        if not isinstance(parent, GraphProto):  # a function can store nothing
            return [*_as_constant_nodes(graph), *nodes]
        parent.initializer.extend(graph.initializer)
        parent.sparse_initializer.extend(graph.sparse_initializer)
        parent.quantization_annotation.extend(graph.quantization_annotation)
        parent.value_info.extend(value for value in graph.value_info if value.name not in outputs)
        return nodes


def _defined_in(body: Body) -> list[str]:
    produced = [name for outputs in body.outputs for name in outputs if name]
    return list(dict.fromkeys([*body.parameters, *body.initializers, *produced]))


def _rename(graph: GraphProto, names: Mapping[str, str]) -> None:
    """Rename values wherever a graph, or one inside it, mentions them."""
    sparse = [tensor.values for tensor in graph.sparse_initializer]
    named: list[Any] = [*graph.initializer, *sparse, *graph.value_info, *graph.output]
    for each in named:
        each.name = names.get(each.name, each.name)
    for annotation in graph.quantization_annotation:
        annotation.tensor_name = names.get(annotation.tensor_name, annotation.tensor_name)
        for entry in annotation.quant_parameter_tensor_names:
            entry.value = names.get(entry.value, entry.value)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for inner in _graphs_of(node):
            own = {value.name for value in inner.input} | {tensor.name for tensor in inner.initializer}
            own.update(name for inner_node in inner.node for name in inner_node.output)
            _rename(inner, {old: new for old, new in names.items() if old not in own})


def _graphs_of(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def _as_constant_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for tensor in graph.initializer:
        yield constant_node(tensor.name, tensor)
    for sparse in graph.sparse_initializer:
        value = AttributeProto(name="sparse_value", type=AttributeProto.SPARSE_TENSOR, sparse_tensor=sparse)
        yield NodeProto(op_type="Constant", output=[sparse.values.name], attribute=[value])
