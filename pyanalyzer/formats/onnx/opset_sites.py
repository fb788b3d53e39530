"""The tools with which a step of an opset conversion examines and edits one node.

A node in a function is written once and may be called many times, so a step can use only what holds in
every call.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from onnx import helper, numpy_helper

from pyanalyzer.core.edits import ValueType
from pyanalyzer.errors import RewriteError
from pyanalyzer.formats.onnx.bodies import Body, text
from pyanalyzer.formats.onnx.facts import OnnxFacts, Scope
from pyanalyzer.formats.onnx.names import node_and_graph_names
from pyanalyzer.formats.onnx.protos import AttributeProto, ModelProto, NodeProto, TensorProto
from pyanalyzer.util.messages import one_line
from pyanalyzer.util.names import fresh_name

Step = Callable[["Site"], object]
"""Edits a node so that it keeps its meaning across one change of its operator, or refuses."""

_UNBOUND = object()
"""The value of an attribute that a call would have to give, in a function that nothing calls."""
_CONSTANT_FORMS = {
    AttributeProto.INT: "value_int",
    AttributeProto.INTS: "value_ints",
    AttributeProto.FLOAT: "value_float",
    AttributeProto.FLOATS: "value_floats",
}


class Conversion:
    """The conversion of one model to the opset `version`: what all of its sites share."""

    def __init__(self, facts: OnnxFacts, version: int, types: Mapping[int, ValueType]) -> None:
        self.facts = facts
        self.version = version
        self.types = types

    @cached_property
    def read_values(self) -> set[int]:
        """The values that a node, a graph's results or training uses."""
        tables = self.facts.tables
        values = {value for _, _, value in tables.get("node_input", ())}
        values.update(value for _, _, value in tables.get("graph_result", ()))
        values.update(value for (value,) in tables.get("model_output", ()))
        values.update(value for (value,) in tables.get("pinned_value", ()))
        return values

    @cached_property
    def taken_names(self) -> set[str]:
        """The names that a new node or value cannot have."""
        names: set[str] = set()
        for body in self.facts.bodies.all():
            names.update(body.parameters, body.initializers, *body.outputs)
            names.update(node.name for node in body.nodes)
            names.update(value.name for value in body.proto.value_info)
        return names


class Site:
    """One node that is being converted, with all the scopes in which it is used."""

    def __init__(self, conversion: Conversion, scopes: Sequence[Scope], index: int, node: NodeProto) -> None:
        self.conversion = conversion
        self.version = conversion.version
        """The opset to convert to."""
        self.scopes = scopes
        self.index = index
        """The position of the node in its body."""
        self.original = scopes[0].body.nodes[index]
        self.node = node
        """The copy of `original` that the steps edit in place."""
        self.before: list[NodeProto] = []
        """New nodes to put before it. They are written for the final opset, and so need no steps."""
        self.after: list[NodeProto] = []
        """New nodes to put after it."""

    def apply(self, steps: Iterable[Step]) -> None:
        """Run the steps in turn. A node that is too malformed for one of them is refused."""
        try:
            for step in steps:
                step(self)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            self.refuse(f"it does not fit its schema ({one_line(error)})")

    def refuse(self, cause: str) -> NoReturn:
        """Stop the conversion with an error that names this node."""
        node_names, _ = node_and_graph_names(self.conversion.facts)
        name = node_names[self.scopes[0].first_node + self.index]
        op = text(self.original.op_type)
        raise RewriteError(f"cannot convert the {op} node {name!r} to opset {self.version}: {cause}")

    # Attributes

    def attribute(self, name: str) -> AttributeProto | None:
        """Return an attribute of the node as it is written, if the node has it."""
        return next((attribute for attribute in self.node.attribute if attribute.name == name), None)

    def is_reference(self, name: str) -> bool:
        """Say whether an attribute takes its value from the calls of the enclosing function."""
        attribute = self.attribute(name)
        return attribute is not None and bool(attribute.ref_attr_name)

    def values(self, name: str, default: Any = None) -> list[Any]:
        """List the values that an attribute has in the calls."""
        attribute = self.attribute(name)
        if attribute is None:
            return [default]
        if not attribute.ref_attr_name:
            return [helper.get_attribute_value(attribute)]
        values = []
        for scope in self.scopes:
            if resolved := scope.resolved(attribute):
                values.append(helper.get_attribute_value(resolved))
            elif _is_uncalled(scope):
                values.append(_UNBOUND)
            else:
                values.append(default)
        return values

    def value(self, name: str, default: Any = None) -> Any:
        """Return the value of an attribute, and refuse unless that is the same in every call."""
        values = self.values(name, default)
        if _UNBOUND in values:
            self.refuse(f"its attribute {name!r} comes from a function that is never called")
        if any(other != values[0] for other in values[1:]):
            self.refuse(f"its attribute {name!r} differs between the calls of its function")
        return values[0]

    def pop(self, name: str, default: Any = None) -> Any:
        """Remove an attribute, and return what `value` would have."""
        value = self.value(name, default)
        self.drop(name)
        return value

    def drop(self, name: str) -> None:
        """Remove an attribute, if the node has it."""
        if (attribute := self.attribute(name)) is not None:
            self.node.attribute.remove(attribute)

    def set(self, **attributes: Any) -> None:
        """Add or replace attributes."""
        for name, value in attributes.items():
            if (present := self.attribute(name)) is None:
                self.node.attribute.append(helper.make_attribute(name, value))
            else:
                present.CopyFrom(helper.make_attribute(name, value, present.doc_string))

    # Inputs and outputs

    def dtype(self, slot: int) -> Any:
        """Return the element type of an input, or None unless all calls are known to agree on it."""
        return self._common_to_calls(slot, lambda type: type.dtype or None)

    def rank(self, slot: int) -> Any:
        """Return the rank of an input, or None unless all calls are known to agree on it."""
        return self._common_to_calls(slot, lambda type: None if type.shape is None else len(type.shape))

    def size(self, slot: int, axis: int) -> Any:
        """Return one dim of an input, or None unless all calls are known to agree on it."""
        return self._common_to_calls(slot, lambda type: type.shape[axis] if type.shape else None)

    def _common_to_calls(self, slot: int, property_of: Callable[[ValueType], Any]) -> Any:
        name = self.original.input[slot]
        if not name:
            return None
        types = [self.conversion.types.get(scope[name]) for scope in self.scopes]
        found = {None if type is None else property_of(type) for type in types}
        return found.pop() if len(found) == 1 else None

    def has_input(self, slot: int) -> bool:
        """Say whether an optional input is given, and refuse if that differs between the calls."""
        name = self.node.input[slot] if slot < len(self.node.input) else ""
        given = {_is_given(scope, name) for scope in self.scopes}
        if len(given) > 1:
            self.refuse(f"only some calls of its function give its input {text(name)!r}")
        return given.pop()

    def is_read(self, port: int) -> bool:
        """Say whether anything uses an output, in any call."""
        name = self.node.output[port] if port < len(self.node.output) else ""
        return bool(name) and any(scope[name] in self.conversion.read_values for scope in self.scopes)

    def contents(self, slot: int) -> Any:
        """Return an input as an array if it is a constant in the model's own file, and otherwise None."""
        name = self.original.input[slot]
        tensor = _constant_tensor(
            name, _defining_scope(self.scopes[0], name).body, self.conversion.facts.model
        )
        if tensor is None or tensor.data_location == TensorProto.EXTERNAL:
            return None
        return numpy_helper.to_array(tensor)

    def set_input(self, slot: int, name: str) -> None:
        """Make a slot read `name`. Any missing slots before it are added as left out."""
        while len(self.node.input) <= slot:
            self.node.input.append("")
        self.node.input[slot] = name

    # New nodes

    def new_value(self, role: str) -> str:
        """Reserve a name for a new value, made of the node's first output and `role`."""
        first_output = text(next(filter(None, self.original.output), ""))
        return fresh_name(f"{first_output}_{role}", self.conversion.taken_names)

    def add_before(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Put a node before this one, and return the name of its output."""
        output = self.new_value(op.lower())
        self.before.append(self._new_node(op, inputs, output, attributes))
        return output

    def add_after(self, op: str, *inputs: str, **attributes: Any) -> None:
        """Pass the first output through one more node, which takes over its name."""
        output = self.node.output[0]
        self.node.output[0] = self.new_value(self.node.op_type.lower())
        self.after.insert(0, self._new_node(op, [self.node.output[0], *inputs], output, attributes))

    def constant(self, value: Any, dtype: str = "int64") -> str:
        """Put a Constant before this node, and return the name of its output."""
        if dtype == "int64" and self.version < 9:
            self.refuse("it needs a Constant of integers, which came with opset 9")
        with np.errstate(over="ignore"):
            return self.add_before("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def attribute_to_input(
        self, name: str, *, slot: int, dtype: str | None = "int64", default: Any = None
    ) -> None:
        """Turn an attribute into an input. If `dtype` is None, it gets the type of the first input."""
        attribute = self.attribute(name)
        wanted_dtype = dtype or self.dtype(0)
        # From opset 12 a Constant can hold the reference, so the calls need not agree.
        if attribute and attribute.ref_attr_name and self.version >= 12 and None not in self.values(name):
            constant_dtype = dtype or "float32"
            source = self._constant_from_reference(attribute)
            self.drop(name)
        else:
            value = self.pop(name, default)
            if value is None:
                return
            constant_dtype = wanted_dtype or "float32"
            source = self.constant(value, constant_dtype)
        if wanted_dtype is None:
            if self.version < 15:
                self.refuse("the type of its input is not known; from opset 15 on it need not be")
            source = self.add_before("CastLike", source, self.node.input[0])
        elif wanted_dtype != constant_dtype:
            source = self.add_before(
                "Cast", source, to=helper.np_dtype_to_tensor_dtype(np.dtype(wanted_dtype))
            )
        self.set_input(slot, source)

    def _constant_from_reference(self, attribute: AttributeProto) -> str:
        output = self.add_before("Constant")
        constant = self.before[-1]
        constant.attribute.append(attribute)
        constant.attribute[0].name = _CONSTANT_FORMS[attribute.type]
        return output

    def _new_node(
        self, op: str, inputs: Sequence[str], output: str, attributes: Mapping[str, Any]
    ) -> NodeProto:
        name = None
        if self.node.name:
            name = fresh_name(f"{text(self.node.name)}_{op}", self.conversion.taken_names)
        return helper.make_node(op, inputs, [output], name, domain=self.node.domain or None, **attributes)


def _defining_scope(scope: Scope, name: str) -> Scope:
    """Return the scope that defines a name which `scope` can see."""
    while name not in scope and scope.visible is not None:
        scope = scope.visible
    return scope


def _constant_tensor(name: str, body: Body, model: ModelProto) -> TensorProto | None:
    """Return the tensor of a Constant, or of an initializer that neither a caller nor training can change."""
    if [name] in body.outputs:
        producer = body.outputs.index([name])
        if body.ops[producer] == "Constant":
            return next((each.t for each in body.nodes[producer].attribute if each.HasField("t")), None)
    if model.training_info or (name in body.parameters and model.ir_version >= 4):
        return None
    return next((tensor for tensor in getattr(body.proto, "initializer", ()) if tensor.name == name), None)


def _is_uncalled(scope: Scope) -> bool:
    """Say whether a scope lies in a function that nothing calls."""
    while scope.caller is not None:
        scope = scope.caller
    return scope.is_function


def _is_given(scope: Scope, name: str) -> bool:
    """Say whether an input is present. A call may leave out one of its function's, for all who read it."""
    if not name:
        return False
    scope = _defining_scope(scope, name)
    if not scope.is_function or name not in scope.body.parameters or scope.caller is None:
        return True
    assert scope.owner is not None
    call_inputs = scope.caller.body.inputs[scope.owner - scope.caller.first_node]
    position = scope.body.parameters.index(name)
    return position < len(call_inputs) and _is_given(scope.caller, call_inputs[position])
