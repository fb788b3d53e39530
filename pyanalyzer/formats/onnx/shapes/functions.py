"""Which built-in functions an ONNX operator has, and the model's declared and stored types."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

from onnx import AttributeProto, GraphProto

from pyanalyzer.analyses.shapes.functions import Function, NodeView
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import Body, text
from pyanalyzer.formats.onnx.borders import scan_states
from pyanalyzer.formats.onnx.facts import Scope
from pyanalyzer.formats.onnx.model import OnnxModel
from pyanalyzer.formats.onnx.shapes import (
    contents,
    contrib,
    layouts,
    operators,
    ranges,
    splits,
    symbolic,
    verification,
)
from pyanalyzer.formats.onnx.shapes.entry_uses import entry_uses
from pyanalyzer.formats.onnx.shapes.node_reader import OnnxNodeReader
from pyanalyzer.formats.onnx.shapes.types import info_of_tensor, info_of_type
from pyanalyzer.util.messages import one_line

_ERROR_PREFIXES = r"\[\w+Error\] |\(op_type:[^)]*\): "
"""What the onnx package puts before the cause in its messages."""


class OnnxShapeFunctions(ShapeFunctions):
    """The inference functions for one ONNX model."""

    disputing_parties = "ONNX's schema and ONNX Runtime"
    node_reader: OnnxNodeReader

    def __init__(self, model: OnnxModel) -> None:
        super().__init__(model)
        self.node_reader = OnnxNodeReader(model)
        self._export = model.export
        self._functions: dict[str, dict[tuple[str, str], Function]] = {}

    def describe_error(self, error: Exception) -> str:
        """Put an error into one line. One from the onnx package is a verdict, and needs no class name."""
        is_from_onnx = type(error).__module__.startswith("onnx")
        message = one_line(error) if is_from_onnx else super().describe_error(error)
        return re.sub(_ERROR_PREFIXES, "", message)

    def functions(self, op: str) -> Mapping[tuple[str, str], Function]:
        """Return the built-in functions of an operator, by kind and source."""
        if op not in self._functions:
            self._functions[op] = self._find_functions(op)
        return self._functions[op]

    @cached_property
    def _first_node_of_op(self) -> dict[str, int]:
        return {op: node for node, op in reversed(self.model.rows("node_op"))}

    def _find_functions(self, op: str) -> dict[tuple[str, str], Function]:
        schema: Any = self.node_reader.schema(self._first_node_of_op[op])
        # A function of the model may have the name of a known operator, and yet do something else.
        is_defined_by_model = op in self._export.bodies.functions
        found: dict[tuple[str, str], Function] = {}
        if not is_defined_by_model:
            if schema and (schema.has_type_and_shape_inference_function or op in symbolic.SHAPES):
                found["shape", "operator"] = operators.infer
            elif op in contrib.SHAPES:
                found["shape", "operator"] = contrib.SHAPES[op]
        if schema and (schema.has_function or schema.has_context_dependent_function):
            found["shape", "body"] = operators.infer_from_body
        if schema and op in contents.EVALUATED:
            found["shape", "evaluation"] = contents.infer_by_evaluating
        if op in ranges.RANGES:
            found["range", "operator"] = ranges.RANGES[op]
        if op in layouts.OPERATORS:
            found["format", "operator"] = layouts.fixed_layouts
        is_runtime_extension = schema is None and op in contrib.SHAPES
        if verification.is_standard(op) and not is_defined_by_model and not is_runtime_extension:
            found["verify", "operator"] = verification.verify
        if splits.finder_of(op):
            found["slice", "operator"] = splits.find_splits
        return found

    def signatures(self) -> Sequence[Hashable]:
        """Number the nodes from 1, so that those with the same operator and attributes share a number."""
        numbers: dict[Hashable, int] = {}
        numbers_of_body: dict[Body, list[int]] = {}
        signatures: list[int] = []
        for scope in self._export.scopes:
            # Inside a function, the attributes can differ from call to call.
            if scope.body not in numbers_of_body or scope.function is not None:
                numbers_of_body[scope.body] = [
                    numbers.setdefault(key, len(numbers) + 1) for key in self._signature_keys(scope)
                ]
            signatures += numbers_of_body[scope.body]
        return signatures

    def _signature_keys(self, scope: Scope) -> Iterator[Hashable]:
        body, opsets = scope.body, tuple(scope.opsets.items())
        serialize = AttributeProto.SerializeToString
        attribute_lists: Iterable[Iterable[AttributeProto]]
        if scope.function is None:
            attribute_lists = (node.attribute[:] for node in body.nodes)  # a slice is faster to walk
        else:
            nodes = range(scope.first_node, scope.first_node + len(body.nodes))
            attribute_lists = map(self.node_reader.resolved_attributes, nodes)
        for op, outputs, attributes in zip(body.ops, body.outputs, attribute_lists, strict=True):
            used_ports = tuple(map(bool, outputs)) if "" in outputs else None
            yield op, opsets, len(outputs), used_ports, *map(serialize, attributes)

    def stored(self) -> Mapping[int, TensorInfo]:
        """Return what is known of each initializer. Raises InputError if one is damaged."""
        infos = {}
        for scope in self._export.scopes:
            graph = scope.body.proto
            if not isinstance(graph, GraphProto):
                continue
            tensors: list[Any] = [*graph.initializer, *graph.sparse_initializer]
            for name, tensor in zip(scope.body.initializers, tensors, strict=True):
                value = scope[name]
                try:
                    infos[value] = info_of_tensor(tensor, partial(self.node_reader.stored_data, value))
                except ValueError as error:
                    raise InputError(
                        f"the initializer {text(name)!r} is damaged: {one_line(error)}"
                    ) from None
        return infos

    def declared(self) -> Mapping[int, TensorInfo]:
        """Return the declared types, except in functions, where exporters write the shapes of one call."""
        info_of_bytes: dict[bytes, TensorInfo] = {}
        declared = {}
        for scope in self._export.scopes:
            graph = scope.body.proto
            if not isinstance(graph, GraphProto) or scope.function is not None:
                continue
            for entry in chain(graph.value_info, graph.output, graph.input):
                key = entry.type.SerializeToString()
                if key not in info_of_bytes:
                    info_of_bytes[key] = info_of_type(entry.type, dim_for_name=str)
                info = info_of_bytes[key]
                # A later declaration of the same value counts, unless it lacks a shape.
                if entry.name in scope and (info.shape is not None or scope[entry.name] not in declared):
                    declared[scope[entry.name]] = info
        return {value: info for value, info in declared.items() if info.dtype or info.shape is not None}

    def slice_axis(self, node: int, slot: int) -> int:
        """Return the axis along which a Scan slices one of its inputs."""
        return self._scan_axis(node, "scan_input_axes", slot)

    def stack_axis(self, node: int, port: int) -> int:
        """Return the axis along which a Scan stacks one of its outputs."""
        return self._scan_axis(node, "scan_output_axes", port)

    def _scan_axis(self, node: int, attribute: str, position: int) -> int:
        axes = self.node_reader.attributes(node).get(attribute)
        if not axes:
            return 0
        return int(axes[position - scan_states(self.node_reader.proto(node))])

    def entry_uses(self, node: NodeView) -> Iterable[Row]:
        """Say what a node does with the entries of shapes."""
        return entry_uses(node)

    def transposed_axes(self, node: int, op: str, rank: int) -> Iterable[Row]:
        """Pair each axis of a Transpose's output with the axis of the input that it is."""
        if op != "Transpose":
            return ()
        return enumerate(splits.permutation(self.node_reader.attributes(node), rank))
