"""A node whose opset is being raised: what holds for it in every call, and the ways to edit it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from onnx import helper, numpy_helper

from pyanalyzer.core.edits import ValueType
from pyanalyzer.errors import RewriteError
from pyanalyzer.formats.onnx.bodies import text
from pyanalyzer.formats.onnx.facts import OnnxFacts, Scope
from pyanalyzer.formats.onnx.names import node_and_graph_names
from pyanalyzer.formats.onnx.protos import AttributeProto, NodeProto, TensorProto
from pyanalyzer.util.messages import one_line

Step = Callable[["Site"], object]
OPEN = object()
"""The value of an attribute that is left to the callers of a function which has none."""

_CONSTANT_FORMS = {
    AttributeProto.INT: "value_int",
    AttributeProto.INTS: "value_ints",
    AttributeProto.FLOAT: "value_float",
    AttributeProto.FLOATS: "value_floats",
}


class Conversion:
    """What all the sites of one model share."""

    def __init__(self, export: OnnxFacts, version: int, types: Mapping[int, ValueType]) -> None:
        self.export, self.version, self.types = export, version, types
        self._counts: Counter[str] = Counter()

    @cached_property
    def read_values(self) -> set[object]:
        relations = ("node_input", "graph_result", "model_output", "pinned_value")
        return {row[-1] for relation in relations for row in self.export.tables.get(relation, ())}

    @cached_property
    def _taken(self) -> set[str]:
        names: set[str] = set()
        for body in self.export.bodies.all():
            names.update(body.parameters, body.initializers, *body.outputs)
            names.update([each.name for items in (body.nodes, body.proto.value_info) for each in items])
        return names

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name


class Site:
    """`node` is edited in place. The nodes `before` and `after` it are written for the final opset."""

    def __init__(self, conversion: Conversion, scopes: Sequence[Scope], index: int, node: NodeProto) -> None:
        self.conversion, self.scopes, self.index, self.node = conversion, scopes, index, node
        self.version, self.original = conversion.version, scopes[0].body.nodes[index]
        self.before: list[NodeProto] = []
        self.after: list[NodeProto] = []

    def apply(self, steps: Iterable[Step]) -> None:
        try:
            for step in steps:
                step(self)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            self.refuse(f"it does not fit its schema ({one_line(error)})")

    def refuse(self, cause: str) -> NoReturn:
        name = node_and_graph_names(self.conversion.export)[0][self.scopes[0].first_node + self.index]
        op = text(self.original.op_type)
        raise RewriteError(f"cannot convert the {op} node {name!r} to opset {self.version}: {cause}")

    def attribute(self, name: str) -> AttributeProto | None:
        return next((each for each in self.node.attribute if each.name == name), None)

    def is_reference(self, name: str) -> bool:
        return (attribute := self.attribute(name)) is not None and bool(attribute.ref_attr_name)

    def values(self, name: str, default: Any = None) -> list[Any]:
        """Of an attribute, in each call."""
        if (attribute := self.attribute(name)) is None:
            return [default]
        if not attribute.ref_attr_name:
            return [helper.get_attribute_value(attribute)]
        return [
            helper.get_attribute_value(found) if found else OPEN if _is_uncalled(scope) else default
            for scope in self.scopes
            for found in [scope.resolved(attribute)]
        ]

    def value(self, name: str, default: Any = None) -> Any:
        first, *others = values = self.values(name, default)
        if OPEN in values:
            self.refuse(f"its attribute {name!r} comes from a function that is never called")
        if any(other != first for other in others):
            self.refuse(f"its attribute {name!r} differs between the calls of its function")
        return first

    def pop(self, name: str, default: Any = None) -> Any:
        value = self.value(name, default)
        self.drop(name)
        return value

    def drop(self, name: str) -> None:
        if (attribute := self.attribute(name)) is not None:
            self.node.attribute.remove(attribute)

    def set(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            if (present := self.attribute(name)) is None:
                self.node.attribute.append(helper.make_attribute(name, value))
            else:
                present.CopyFrom(helper.make_attribute(name, value, present.doc_string))

    def _of_input(self, slot: int, part: Callable[[ValueType], Any]) -> Any:
        """None unless it is known, and the same in every call."""
        name = self.original.input[slot]
        types = [self.conversion.types.get(scope[name]) for scope in self.scopes if name]
        found = {None if each is None else part(each) for each in types}
        return found.pop() if len(found) == 1 else None

    def dtype(self, slot: int) -> Any:
        return self._of_input(slot, lambda type: type.dtype or None)

    def rank(self, slot: int) -> Any:
        return self._of_input(slot, lambda type: None if type.shape is None else len(type.shape))

    def size(self, slot: int, axis: int) -> Any:
        return self._of_input(slot, lambda type: type.shape[axis] if type.shape else None)

    def has_input(self, slot: int) -> bool:
        name = self.node.input[slot] if slot < len(self.node.input) else ""
        given = {_is_given(scope, name) for scope in self.scopes}
        if len(given) > 1:
            self.refuse(f"only some calls of its function give its input {text(name)!r}")
        return given.pop()

    def is_read(self, port: int) -> bool:
        name = self.node.output[port] if port < len(self.node.output) else ""
        return bool(name) and any(scope[name] in self.conversion.read_values for scope in self.scopes)

    def contents(self, slot: int) -> Any:
        """Of an input that is a constant stored in the model's own file; None otherwise."""
        name, scope = self.original.input[slot], self.scopes[0]
        while name not in scope and scope.visible is not None:
            scope = scope.visible
        body, model = scope.body, self.conversion.export.model
        tensors = [each for each in getattr(body.proto, "initializer", ()) if each.name == name]
        if model.training_info or (name in body.parameters and model.ir_version >= 4):
            tensors = []
        if [name] in body.outputs and body.ops[index := body.outputs.index([name])] == "Constant":
            tensors = [each.t for each in body.nodes[index].attribute if each.HasField("t")]
        is_here = tensors and tensors[0].data_location != TensorProto.EXTERNAL
        return numpy_helper.to_array(tensors[0]) if is_here else None

    def fresh(self, role: str) -> str:
        return self.conversion.fresh(f"{text(next(filter(None, self.original.output), ''))}_{role}")

    def _new(self, op: str, inputs: Sequence[str], output: str, attributes: Mapping[str, Any]) -> NodeProto:
        name = self.conversion.fresh(f"{text(self.node.name)}_{op}") if self.node.name else None
        domain = self.node.domain or None
        return helper.make_node(op, inputs, [output], name, domain=domain, **attributes)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Put a node before this one, and give its output."""
        self.before.append(self._new(op, inputs, self.fresh(op.lower()), attributes))
        return self.before[-1].output[0]

    def follow(self, op: str, *inputs: str, **attributes: Any) -> None:
        """Pass the first output through one more node, which takes over its name."""
        output, self.node.output[0] = self.node.output[0], self.fresh(self.node.op_type.lower())
        self.after.insert(0, self._new(op, [self.node.output[0], *inputs], output, attributes))

    def constant(self, value: Any, dtype: str = "int64") -> str:
        if dtype == "int64" and self.version < 9:
            self.refuse("it needs a Constant of integers, which came with opset 9")
        with np.errstate(over="ignore"):
            return self.add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def set_input(self, slot: int, name: str) -> None:
        self.node.input.extend([""] * (slot + 1 - len(self.node.input)))
        self.node.input[slot] = name

    def move(self, name: str, slot: int, dtype: str | None = "int64", default: Any = None) -> None:
        """Turn an attribute into an input. Without a `dtype` it gets that of the first input."""
        attribute, wanted = self.attribute(name), dtype or self.dtype(0)
        # From opset 12 a Constant can hold the reference, so the calls need not agree.
        if attribute and attribute.ref_attr_name and self.version >= 12 and None not in self.values(name):
            made, source = dtype or "float32", self.add("Constant")
            self.before[-1].attribute.append(attribute)
            self.before[-1].attribute[0].name = _CONSTANT_FORMS[attribute.type]
            self.drop(name)
        elif (value := self.pop(name, default)) is None:
            return
        else:
            made = wanted or "float32"
            source = self.constant(value, made)
        if wanted is None:
            if self.version < 15:
                self.refuse("the type of its input is not known; from opset 15 on it need not be")
            source = self.add("CastLike", source, self.node.input[0])
        elif wanted != made:
            source = self.add("Cast", source, to=helper.np_dtype_to_tensor_dtype(np.dtype(wanted)))
        self.set_input(slot, source)


def _is_uncalled(scope: Scope) -> bool:
    while scope.caller is not None:
        scope = scope.caller
    return scope.is_function


def _is_given(scope: Scope, name: str) -> bool:
    """A call may leave out an input of its function, which is then left out wherever the body names it."""
    while name and name not in scope and scope.visible is not None:
        scope = scope.visible
    if not scope.is_function or name not in scope.body.parameters or scope.caller is None:
        return bool(name)
    assert scope.owner is not None
    given = scope.caller.body.inputs[scope.owner - scope.caller.first_node]
    position = scope.body.parameters.index(name)
    return position < len(given) and _is_given(scope.caller, given[position])
