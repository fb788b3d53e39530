"""Build the nodes that edits add to an ONNX model, with the functions and opsets that those need."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from pyanalyzer.core.edits import NewNode, NodeTemplate, OutlineNodes, ReplaceNodes, Tensor
from pyanalyzer.core.pattern import ABSENT
from pyanalyzer.errors import RewriteError
from pyanalyzer.formats.onnx.bodies import Body, domain_of, opsets_of
from pyanalyzer.formats.onnx.constants import tensor_proto
from pyanalyzer.formats.onnx.facts import OnnxFacts, Scope
from pyanalyzer.formats.onnx.protos import AttributeProto, FunctionProto, ModelProto, NodeProto
from pyanalyzer.formats.onnx.uses import ValueUses
from pyanalyzer.util.names import fresh_name

OUTLINED_DOMAIN = "pyanalyzer"
"""The domain of the functions that outlining makes."""

_SCALAR_FIELDS: Mapping[int, tuple[str, Callable[[str], Any]]] = {
    AttributeProto.INT: ("i", int),
    AttributeProto.FLOAT: ("f", float),
    AttributeProto.STRING: ("s", str.encode),
}
_LIST_FIELDS: Mapping[int, tuple[str, Callable[[str], Any]]] = {
    AttributeProto.INTS: ("ints", int),
    AttributeProto.FLOATS: ("floats", float),
    AttributeProto.STRINGS: ("strings", str.encode),
}


class VersionedNode(NamedTuple):
    """A node of a replacement, with the opset version that it was written for."""

    proto: NodeProto
    version: int


class OnnxNodeBuilder:
    """Builds new nodes for `copy`, a copy of the exported model. Call `import_opsets` after the last one."""

    def __init__(self, export: OnnxFacts, copy: ModelProto, uses: ValueUses) -> None:
        self._export, self._copy, self._uses = export, copy, uses
        self._outlined: dict[tuple[str, bytes], str] = {}
        """The name of each outlined function, by its wanted name and its content."""
        self._function_names = {function.name for function in copy.functions}
        self._opsets: dict[Body | None, dict[str, int]] = {}
        """The opsets that the new nodes of each function need. None stands for the model."""

    def node(self, scope: Scope, new: NewNode) -> NodeProto:
        """Build a nameless node for `scope`."""
        if new.template:
            node = self._from_template(new.template)
            version = new.template.native.version
        else:
            domain, _, op_type = new.op.rpartition(".")
            node = NodeProto(op_type=op_type, domain=domain or None)
            node.attribute.extend(new_attribute(name, value) for name, value in new.attributes.items())
            version = 1
        node.input[:] = [self._uses.input_name(scope, value) for value in new.inputs]
        node.output[:] = [self._uses.output_name(value) for value in new.outputs]
        self._need_opset(scope, domain_of(node), version)
        return node

    def replacement(self, edit: ReplaceNodes) -> list[NodeProto]:
        """Build the nodes that take the place of others."""
        scope = self._export.scope_of_node(edit.root)
        nodes = [self.node(scope, new) for new in edit.new_nodes]
        self._inherit(nodes, edit.root, edit.nodes)
        return nodes

    def call(self, edit: OutlineNodes) -> NodeProto:
        """Add a function that holds the outlined nodes, and build its call. Equal functions are shared."""
        scope = self._export.scope_of_node(edit.root)
        nodes = list(map(self._export.written, edit.nodes))
        produced = {name for node in nodes for name in node.output}
        read = dict.fromkeys(name for node in nodes for name in node.input)
        inputs = [name for name in read if name and name not in produced]
        outputs = list(map(self._export.name_of, edit.outputs))
        function = _function_of(nodes, inputs, outputs, scope.opsets)
        key = edit.function_name, function.SerializeToString()
        if key not in self._outlined:
            function.name = self._outlined[key] = fresh_name(edit.function_name, self._function_names)
            self._copy.functions.append(function)
        self._need_opset(scope, OUTLINED_DOMAIN, 1)
        call = NodeProto(op_type=self._outlined[key], domain=OUTLINED_DOMAIN, output=outputs)
        call.input.extend(self._uses.input_name(scope, scope[name]) for name in inputs)
        for name, type in _referenced_attributes(nodes).items():
            call.attribute.add(name=name, ref_attr_name=name, type=type)
        self._inherit([call], edit.root, edit.nodes)
        return call

    def import_opsets(self) -> None:
        """Make the model and its functions import the domains that their new nodes use."""
        model_versions = {**self._opsets.get(None, {}), **self._export.main.opsets}
        for function, needed in self._opsets.items():
            holder = self._copy if function is None else function.locate(self._copy)
            for domain in sorted(needed.keys() - opsets_of(holder).keys()):
                holder.opset_import.add(domain=domain, version=model_versions[domain])

    def _need_opset(self, scope: Scope, domain: str, version: int) -> None:
        holders: list[Body | None] = [None]
        if scope.function is not None:
            holders.append(scope.function.body)
        for holder in holders:
            needed = self._opsets.setdefault(holder, {})
            needed[domain] = max(version, needed.get(domain, 0))

    def _from_template(self, template: NodeTemplate) -> NodeProto:
        written: NodeProto = template.native.proto
        node = deepcopy(written)
        node.ClearField("name")
        del node.attribute[:]
        for attribute in written.attribute:
            if not attribute.ref_attr_name:
                node.attribute.append(attribute)
            elif template.bindings[attribute.ref_attr_name].text != ABSENT:
                node.attribute.append(self._bound_attribute(attribute, template))
        return node

    def _bound_attribute(self, attribute: AttributeProto, template: NodeTemplate) -> AttributeProto:
        """Give an attribute the value of its variable.

        The matched node's attribute is copied where there is one, since its text may have lost detail.
        """
        variable = attribute.ref_attr_name
        binding = template.bindings[variable]
        if binding.node is not None:
            scope = self._export.scope_of_node(binding.node)
            for written in self._export.written(binding.node).attribute:
                source = scope.resolved(written) if written.name == binding.attribute else None
                if source and source.type == attribute.type:
                    bound = deepcopy(source)
                    bound.name = attribute.name
                    return bound
        try:
            return _parsed_attribute(attribute, binding.text)
        except (KeyError, ValueError):
            raise RewriteError(
                f"the replacement of {template.pattern} does not fit: {variable} is {binding.text}, "
                f"which is no value for the attribute {attribute.name}"
            ) from None

    def _inherit(self, nodes: Sequence[NodeProto], root: int, replaced: Sequence[int]) -> None:
        """Give new nodes the metadata of those that they replace, and names made from the root's."""
        old_nodes = [self._export.written(node) for node in (root, *replaced)]
        # The root comes first, so its entries win.
        metadata = {entry.key: entry.value for old in reversed(old_nodes) for entry in old.metadata_props}
        doc_string = next((old.doc_string for old in old_nodes if old.doc_string), None)
        for node in nodes:
            if node.op_type == "Constant":
                continue
            for key, value in metadata.items():
                node.metadata_props.add(key=key, value=value)
            if doc_string:
                node.doc_string = doc_string
        self._name_after(nodes, old_nodes[0])

    def _name_after(self, nodes: Sequence[NodeProto], root: NodeProto) -> None:
        """Give the root's name to the first node that takes over an output of it, and others a longer one."""
        if not root.name:
            return
        root_outputs = set(filter(None, root.output))
        heir = next((node for node in nodes if not root_outputs.isdisjoint(node.output)), None)
        for node in nodes:
            if node is heir:
                node.name = root.name
            else:
                node.name = fresh_name(f"{root.name}/{node.op_type}", self._node_names)

    @cached_property
    def _node_names(self) -> set[str]:
        return {node.name for body in self._export.bodies.all() for node in body.nodes}


def new_attribute(name: str, value: Any) -> AttributeProto:
    """Make an attribute from a number, a string, a list of those, or a Tensor."""
    from onnx.helper import make_attribute  # slow to import, and most edits need no attribute

    if isinstance(value, Tensor):
        value = tensor_proto(value)
    return make_attribute(name, value)


def _parsed_attribute(declared: AttributeProto, text: str) -> AttributeProto:
    """Make an attribute of the declared name and type from a text. Raises KeyError or ValueError."""
    value: Any
    if declared.type in _LIST_FIELDS:
        field, parse = _LIST_FIELDS[declared.type]
        value = [parse(item) for item in text.split(",") if item]
    else:
        field, parse = _SCALAR_FIELDS[declared.type]
        value = parse(text)
    return AttributeProto(name=declared.name, type=declared.type, **{field: value})


def _function_of(
    nodes: Sequence[NodeProto], inputs: Sequence[str], outputs: Sequence[str], opsets: Mapping[str, int]
) -> FunctionProto:
    """Make a nameless function of nodes. Its values are numbered, so that alike nodes give equal bytes."""
    produced = [name for node in nodes for name in node.output if name]
    local_names = {"": ""}
    local_names |= {name: f"x{number}" for number, name in enumerate(inputs)}
    local_names |= {name: f"v{number}" for number, name in enumerate(produced)}
    function = FunctionProto(
        domain=OUTLINED_DOMAIN,
        input=[local_names[name] for name in inputs],
        output=[local_names[name] for name in outputs],
        attribute=_referenced_attributes(nodes),
    )
    for node in nodes:
        function.node.add(
            op_type=node.op_type,
            domain=node.domain,
            overload=node.overload or None,
            input=[local_names[name] for name in node.input],
            output=[local_names[name] for name in node.output],
            attribute=sorted(node.attribute, key=attrgetter("name")),
        )
    for domain in dict.fromkeys(map(domain_of, nodes)):
        function.opset_import.add(domain=domain, version=opsets.get(domain, 1))
    return function


def _referenced_attributes(nodes: Sequence[NodeProto]) -> dict[str, Any]:
    """Return the types of the enclosing function's attributes that the nodes refer to.

    Those may differ between its calls, so an outlined function must take them as attributes too.
    """
    attributes = (attribute for node in nodes for attribute in node.attribute)
    return {attribute.ref_attr_name: attribute.type for attribute in attributes if attribute.ref_attr_name}
