"""Inference on GE graphs. Functions work on origin shapes, and the results are stored ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyanalyzer.analyses.shapes.dims import Unknown, broadcast
from pyanalyzer.analyses.shapes.functions import Function, NodeView, Split, UserFunction
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions, as_info
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.core.edits import ValueType
from pyanalyzer.formats.ge.descriptors import origin_of, shape_of, type_of
from pyanalyzer.formats.ge.model import GeModel
from pyanalyzer.formats.ge.nodes import Node
from pyanalyzer.formats.ge.schema import is_list_of
from pyanalyzer.formats.ge.storage_shapes import storage_shape

_ELEMENTWISE = """
Abs Add AddN AddV2 Ceil Cos Div Erf Exp Floor Gelu Identity LeakyRelu Log Maximum Minimum Mul
    Neg Pow RealDiv Reciprocal Relu Relu6 Rsqrt Sigmoid Sign Sin Sqrt Square SquaredDifference Sub Tanh"""
_COMPARING = "Equal Greater GreaterEqual Less LessEqual LogicalAnd LogicalNot LogicalOr NotEqual"


class GeShapeFunctions(ShapeFunctions):
    declarations_stand = True

    def __init__(self, model: GeModel) -> None:
        super().__init__(model)
        self.export = model.export
        self._elementwise = {*_ELEMENTWISE.split(), *_COMPARING.split()}
        self._inferred = set(self._elementwise)

    def functions(self, op: str) -> Mapping[tuple[str, str], Function]:
        functions: dict[tuple[str, str], Function] = {("format", "operator"): self._formats}
        if op in self._elementwise:
            functions["shape", "operator"] = self._elementwise_shape
            functions["verify", "operator"] = self._elementwise_findings
            functions["slice", "operator"] = _elementwise_splits
        return functions

    def _elementwise_shape(self, view: NodeView) -> Any:
        """Where the inputs do not broadcast, a whole descriptor stands all the same."""
        try:
            return self._on_origin_shapes(_elementwise)(view)
        except ValueError:
            if all(as_info(type).bytes is not None for type in self._types(self.export.nodes[view.id])):
                return None
            raise

    def _elementwise_findings(self, view: NodeView) -> list[str]:
        try:
            self._on_origin_shapes(_elementwise)(view)
        except ValueError as error:
            return [str(error)]
        return []

    def adapted(self, function: UserFunction) -> UserFunction:
        if function.kind != "shape":
            return function
        self._inferred.add(
            function.op or self.export.nodes[self.model.id_of("Node", function.node or "")].type
        )
        return replace(function, function=self._on_origin_shapes(function))

    def attributes(self, node: int) -> Mapping[str, Any]:
        return self.export.nodes[node].attributes

    def declared(self) -> Mapping[int, TensorInfo]:
        types = {
            node.first_value + port: type
            for node in self.export.nodes
            for port, type in enumerate(self._types(node))
        }
        return {value: as_info(type) for value, type in types.items() if type.dtype or type.shape is not None}

    def required_shapes(self) -> Mapping[int, Sequence[int | None]]:
        return {
            node.first_value + port: shape
            for node in self.export.nodes
            for port, preset in enumerate(node.attributes.get("_preset_output_shapes") or ())
            if (shape := shape_of(preset)) is not None
        }

    def _types(self, node: Node) -> list[ValueType]:
        """A preset fills in what the descriptor leaves open, and wins where the two differ."""
        descriptors = node.proto.output_desc
        presets = node.attributes.get("_preset_output_shapes")
        if presets is not None and not (
            isinstance(presets, list)
            and len(presets) == len(descriptors)
            and all(is_list_of(each, int) for each in presets)
        ):
            raise node.error(
                f"needs one shape in _preset_output_shapes for each of its {len(descriptors)} outputs"
            )
        types = []
        for port, descriptor in enumerate(descriptors):
            type = type_of(descriptor)
            # Before GE has inferred anything, a descriptor looks like that of a scalar.
            if (
                type.shape == ()
                and not descriptor.size
                and origin_of(descriptor)[0] is None
                and (presets or node.type in self._inferred)
            ):
                type = ValueType((), "" if node.type in self._inferred else type.dtype, None)
            if presets and (preset := shape_of(presets[port])) is not None:
                old = type.shape if type.shape is not None and len(type.shape) == len(preset) else preset
                type = type._replace(
                    shape=tuple(b if a is None else a for a, b in zip(preset, old, strict=True))
                )
            types.append(type)
        return types

    def _on_origin_shapes(self, function: Function) -> Function:
        def adapted(view: NodeView) -> Any:
            node = self.export.nodes[view.id]
            sources = [source and source[0].proto.output_desc[source[1]] for source in node.inputs]
            inputs = [
                _as_origin(info, each) if info and each else info
                for info, each in zip(view.inputs, sources, strict=False)
            ]
            results = function(replace(view, inputs=inputs))
            if results is None:
                return None
            results = results if isinstance(results, list) else [results]
            return [*map(_as_stored, results, node.proto.output_desc), *results[len(node.ports) :]]

        return adapted

    def _formats(self, view: NodeView) -> dict[str, list[str | None]]:
        """An output in ND takes the first other origin format among the outputs, or else among the inputs."""
        proto = self.export.nodes[view.id].proto
        origins = (origin_of(each)[1] for each in (*proto.output_desc, *proto.input_desc))
        default = next((format for format in origins if format != "ND"), None)
        return {
            "outputs": [
                each.layout if each.layout not in ("", "ND") else default for each in proto.output_desc
            ]
        }


def _as_origin(info: TensorInfo, descriptor: Any) -> TensorInfo:
    dims, format = origin_of(descriptor)
    if descriptor.layout in ("", "ND", format):
        return info
    return as_info(ValueType((), info.dtype, None if dims is None else shape_of(dims)))


def _as_stored(result: Any, descriptor: Any) -> TensorInfo:
    dtype, shape = (result.dtype, result.shape) if isinstance(result, TensorInfo) else result
    dtype = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    if shape is None:
        return TensorInfo(dtype)
    dims = [Unknown() if dim is None else int(dim) if isinstance(dim, np.integer) else dim for dim in shape]
    return TensorInfo(dtype, storage_shape(dims, dtype, origin_of(descriptor)[1], descriptor.layout or "ND"))


def _elementwise(node: NodeView) -> TensorInfo | None:
    inputs = list(filter(None, node.inputs))
    if not inputs or node.output_count != 1:
        return None
    shapes = [info.shape for info in inputs if info.shape is not None]
    dtype = "bool" if node.op in _COMPARING.split() else inputs[0].dtype
    return TensorInfo(dtype, broadcast(*shapes) if len(shapes) == len(inputs) else None)


def _elementwise_splits(node: NodeView) -> list[Split]:
    """Where nothing broadcasts."""
    shape = node.outputs[0].shape if node.outputs else None
    if not shape or any(info is None or info.shape != shape for info in node.inputs):
        return []
    return [
        Split(axis, dict.fromkeys(range(len(node.inputs)), axis))
        for axis, dim in enumerate(shape)
        if dim != 1
    ]
