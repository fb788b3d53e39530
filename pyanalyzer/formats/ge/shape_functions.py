"""Inference on GE graphs.

A tensor has an origin shape, as the framework gave it, and a storage shape in the device's layout.
Functions take and return origin shapes, and the relations hold storage shapes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyanalyzer.analyses.shapes.dims import Unknown, broadcast
from pyanalyzer.analyses.shapes.functions import Function, NodeReader, NodeView, Split, UserFunction
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions, as_info
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.core.edits import ValueType
from pyanalyzer.formats.ge.descriptors import origin_of, shape_of, type_of
from pyanalyzer.formats.ge.model import GeModel
from pyanalyzer.formats.ge.nodes import Node
from pyanalyzer.formats.ge.schema import is_list_of
from pyanalyzer.formats.ge.storage_shapes import storage_shape

_PREDICATES = {
    "Equal", "Greater", "GreaterEqual", "Less", "LessEqual", "LogicalAnd", "LogicalNot", "LogicalOr",
    "NotEqual",
}  # fmt: skip
_ELEMENTWISE = _PREDICATES | {
    "Abs", "Add", "AddN", "AddV2", "Ceil", "Cos", "Div", "Erf", "Exp", "Floor", "Gelu", "Identity",
    "LeakyRelu", "Log", "Maximum", "Minimum", "Mul", "Neg", "Pow", "RealDiv", "Reciprocal", "Relu", "Relu6",
    "Rsqrt", "Sigmoid", "Sign", "Sin", "Sqrt", "Square", "SquaredDifference", "Sub", "Tanh",
}  # fmt: skip


class GeNodeReader(NodeReader):
    """Reads the attributes of GE nodes as Python values."""

    model: GeModel

    def attributes(self, node: int) -> Mapping[str, Any]:
        """Return the attributes of a node by name."""
        return self.model.export.nodes[node].attributes


class GeShapeFunctions(ShapeFunctions):
    """The inference functions for one GE model. Its descriptors declare the types."""

    declarations_stand = True

    def __init__(self, model: GeModel) -> None:
        super().__init__(model)
        self.node_reader = GeNodeReader(model)
        self.export = model.export
        self._inferred_ops = set(_ELEMENTWISE)
        """The operators that have a shape function, whether ours or the user's."""

    def functions(self, op: str) -> Mapping[tuple[str, str], Function]:
        """Return the built-in functions of an operator, by kind and source."""
        functions: dict[tuple[str, str], Function] = {("format", "operator"): self._layouts}
        if op in _ELEMENTWISE:
            functions["shape", "operator"] = self._infer_elementwise
            functions["verify", "operator"] = self._verify_elementwise
            functions["slice", "operator"] = _elementwise_splits
        return functions

    def _infer_elementwise(self, view: NodeView) -> Any:
        """Broadcast the inputs. If they do not broadcast, a complete descriptor stands all the same."""
        try:
            return self._on_origin_shapes(_broadcast_inputs)(view)
        except ValueError:
            if all(
                as_info(type).bytes is not None for type in self._output_types(self.export.nodes[view.id])
            ):
                return None
            raise

    def _verify_elementwise(self, view: NodeView) -> list[str]:
        try:
            self._on_origin_shapes(_broadcast_inputs)(view)
        except ValueError as error:
            return [str(error)]
        return []

    def adapt(self, function: UserFunction) -> UserFunction:
        """Make a user's shape function work on origin shapes."""
        if function.kind != "shape":
            return function
        op = function.op or self.export.nodes[self.model.id_of("Node", function.node or "")].type
        self._inferred_ops.add(op)
        return replace(function, function=self._on_origin_shapes(function))

    def declared(self) -> Mapping[int, TensorInfo]:
        """Return the types that the descriptors of the outputs declare."""
        types = {
            node.first_value + port: type
            for node in self.export.nodes
            for port, type in enumerate(self._output_types(node))
        }
        return {value: as_info(type) for value, type in types.items() if type.dtype or type.shape is not None}

    def required_shapes(self) -> Mapping[int, Sequence[int | None]]:
        """Return the shapes that `_preset_output_shapes` fixes."""
        return {
            node.first_value + port: shape
            for node in self.export.nodes
            for port, preset in enumerate(node.attributes.get("_preset_output_shapes") or ())
            if (shape := shape_of(preset)) is not None
        }

    def _output_types(self, node: Node) -> list[ValueType]:
        """Return the declared type of each output, from its descriptor and its preset shape."""
        presets = _preset_shapes(node)
        has_function = node.type in self._inferred_ops
        types = []
        for port, descriptor in enumerate(node.proto.output_desc):
            declared = type_of(descriptor)
            # Before GE has inferred anything, a descriptor looks like that of a scalar.
            if declared.shape == () and (presets or has_function) and _is_blank(descriptor):
                declared = ValueType((), "" if has_function else declared.dtype, None)
            if presets:
                declared = _with_preset(declared, shape_of(presets[port]))
            types.append(declared)
        return types

    def _on_origin_shapes(self, function: Function) -> Function:
        """Wrap a shape function, converting its inputs to origin shapes and its results to storage shapes."""

        def wrapped(view: NodeView) -> Any:
            node = self.export.nodes[view.id]
            inputs: list[TensorInfo | None] = []
            for info, source in zip(view.inputs, node.inputs, strict=False):
                if info and source:
                    producer, port = source
                    inputs.append(_as_origin(info, producer.proto.output_desc[port]))
                else:
                    inputs.append(info)
            results = function(replace(view, inputs=inputs))
            if results is None:
                return None
            if not isinstance(results, list):
                results = [results]
            # Surplus results are passed on, so that the caller reports their number.
            return [*map(_as_stored, results, node.proto.output_desc), *results[len(node.ports) :]]

        return wrapped

    def _layouts(self, view: NodeView) -> dict[str, list[str | None]]:
        """Return the layout of each output.

        One in ND takes the first other origin layout among the outputs, or else among the inputs.
        """
        proto = self.export.nodes[view.id].proto
        origins = map(origin_of, (*proto.output_desc, *proto.input_desc))
        default = next((layout for _, layout in origins if layout != "ND"), None)
        layouts = [default if each.layout in ("", "ND") else each.layout for each in proto.output_desc]
        return {"outputs": layouts}


def _preset_shapes(node: Node) -> list[list[int]] | None:
    """Return the attribute that fixes the shapes of the outputs. Raises InputError if it is malformed."""
    presets, count = node.attributes.get("_preset_output_shapes"), len(node.proto.output_desc)
    if presets is None:
        return None
    if isinstance(presets, list) and len(presets) == count and all(is_list_of(each, int) for each in presets):
        return presets
    raise node.error(f"needs one shape in _preset_output_shapes for each of its {count} outputs")


def _with_preset(declared: ValueType, preset: Sequence[int | None] | None) -> ValueType:
    """Apply a preset shape. The descriptor only fills in the sizes that it leaves open."""
    if preset is None:
        return declared
    if declared.shape is None or len(declared.shape) != len(preset):
        return declared._replace(shape=tuple(preset))
    pairs = zip(preset, declared.shape, strict=True)
    return declared._replace(shape=tuple(described if fixed is None else fixed for fixed, described in pairs))


def _is_blank(descriptor: Any) -> bool:
    origin_dims, _ = origin_of(descriptor)
    return not descriptor.size and origin_dims is None


def _as_origin(info: TensorInfo, descriptor: Any) -> TensorInfo:
    """Convert an input from its storage shape to its origin shape."""
    dims, origin_layout = origin_of(descriptor)
    if descriptor.layout in ("", "ND", origin_layout):
        return info
    return as_info(ValueType((), info.dtype, None if dims is None else shape_of(dims)))


def _as_stored(result: Any, descriptor: Any) -> TensorInfo:
    """Convert what a function returned for one output to its storage shape."""
    dtype, shape = (result.dtype, result.shape) if isinstance(result, TensorInfo) else result
    dtype = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    if shape is None:
        return TensorInfo(dtype)
    _, origin_layout = origin_of(descriptor)
    dims = list(map(_as_dim, shape))
    return TensorInfo(
        dtype, storage_shape(dims, dtype, origin=origin_layout, layout=descriptor.layout or "ND")
    )


def _as_dim(dim: Any) -> Any:
    if dim is None:
        return Unknown()
    return int(dim) if isinstance(dim, np.integer) else dim


def _broadcast_inputs(node: NodeView) -> TensorInfo | None:
    inputs = list(filter(None, node.inputs))
    if not inputs or node.output_count != 1:
        return None
    shapes = [info.shape for info in inputs if info.shape is not None]
    dtype = "bool" if node.op in _PREDICATES else inputs[0].dtype
    return TensorInfo(dtype, broadcast(*shapes) if len(shapes) == len(inputs) else None)


def _elementwise_splits(node: NodeView) -> list[Split]:
    """Split every axis, provided that no input broadcasts."""
    shape = node.outputs[0].shape if node.outputs else None
    if not shape or any(info is None or info.shape != shape for info in node.inputs):
        return []
    return [
        Split(axis, dict.fromkeys(range(len(node.inputs)), axis))
        for axis, dim in enumerate(shape)
        if dim != 1
    ]
