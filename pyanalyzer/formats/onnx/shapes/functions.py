"""Which built-in functions an ONNX operator has, and the model's declared and stored types."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

from onnx import AttributeProto, GraphProto, TensorProto, helper

from pyanalyzer.analyses.shapes.functions import Function, NodeView
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import Body, text
from pyanalyzer.formats.onnx.borders import scan_states
from pyanalyzer.formats.onnx.facts import Scope
from pyanalyzer.formats.onnx.model import OnnxModel
from pyanalyzer.formats.onnx.shapes import contents, contrib, layouts, operators, ranges, schemas, slices
from pyanalyzer.formats.onnx.shapes.lengths import entry_uses
from pyanalyzer.formats.onnx.shapes.types import info_of_tensor, info_of_type
from pyanalyzer.util.messages import one_line


class OnnxShapeFunctions(ShapeFunctions):
    def __init__(self, model: OnnxModel) -> None:
        super().__init__(model)
        self.export, self.ir_version = model.export, model.proto.ir_version
        self._functions: dict[str, dict[tuple[str, str], Function]] = {}

    def scope(self, node: int) -> Scope:
        return self.export.scope_of_node(node)

    def resolved_attributes(self, node: int) -> list[AttributeProto]:
        return [
            each
            for each in map(self.scope(node).resolved, self.export.written(node).attribute)
            if each is not None
        ]

    def attributes(self, node: int) -> Mapping[str, Any]:
        values = {
            text(each.name): helper.get_attribute_value(each) for each in self.resolved_attributes(node)
        }
        return {name: text(value) if isinstance(value, bytes) else value for name, value in values.items()}

    @cached_property
    def _first_nodes(self) -> dict[str, int]:
        return {op: node for node, op in reversed(self.model.rows("node_op"))}

    def functions(self, op: str) -> Mapping[tuple[str, str], Function]:
        if op not in self._functions:
            schema: Any = schemas.schema_of(self, self._first_nodes[op])
            has_inference = schema is not None and (
                schema.has_type_and_shape_inference_function or op in operators.SHAPES
            )
            has_body = schema is not None and (schema.has_function or schema.has_context_dependent_function)
            offered: dict[tuple[str, str], Any] = {
                ("shape", "operator"): operators.infer if has_inference else contrib.SHAPES.get(op),
                ("shape", "body"): has_body and operators.infer_from_body,
                ("shape", "evaluation"): schema and op in contents.EVALUATED and contents.infer_by_evaluating,
                ("range", "operator"): ranges.RANGES.get(op),
                ("format", "operator"): layouts.FORMATS.get(op),
                ("verify", "operator"): schemas.is_standard(op)
                and op not in self.export.bodies.functions
                and (schema is not None or op not in contrib.SHAPES)
                and schemas.verify,
                ("slice", "operator"): slices.SLICES.get(op),
            }
            self._functions[op] = {key: function for key, function in offered.items() if function}
        return self._functions[op]

    def signatures(self) -> Sequence[Hashable]:
        numbers: dict[Hashable, int] = {}
        known: dict[Body, list[int]] = {}
        result: list[int] = []
        for scope in self.export.scopes:
            body, opsets = scope.body, tuple(scope.opsets.items())
            if body not in known or scope.function is not None:
                known[body] = [
                    numbers.setdefault(
                        (op, opsets, len(outputs), "" in outputs and tuple(map(bool, outputs)), *attributes),
                        len(numbers) + 1,
                    )
                    for op, outputs, attributes in zip(
                        body.ops, body.outputs, self._attribute_bytes(scope), strict=True
                    )
                ]
            result += known[body]
        return result

    def _attribute_bytes(self, scope: Scope) -> Iterable[Iterable[bytes]]:
        serialised = AttributeProto.SerializeToString
        if scope.function is None:
            return (map(serialised, node.attribute) for node in scope.body.nodes)
        nodes = range(scope.first_node, scope.first_node + len(scope.body.nodes))
        return (map(serialised, self.resolved_attributes(node)) for node in nodes)

    def stored(self) -> Mapping[int, TensorInfo]:
        infos = {}
        for scope in self.export.scopes:
            if isinstance(graph := scope.body.proto, GraphProto):
                tensors: list[Any] = [*graph.initializer, *graph.sparse_initializer]
                for name, tensor in zip(scope.body.initializers, tensors, strict=True):
                    try:
                        infos[scope[name]] = info_of_tensor(tensor, partial(self._data, scope[name]))
                    except ValueError as error:
                        raise InputError(
                            f"the initializer {text(name)!r} is damaged: {one_line(error)}"
                        ) from None
        return infos

    def constant(self, node: int, tensor: TensorProto) -> TensorInfo:
        """The output of a Constant that holds `tensor`."""
        return info_of_tensor(
            tensor, lambda: self._data(self.scope(node)[self.export.written(node).output[0]])
        )

    def _data(self, value: int) -> bytes | None:
        """None where a side file is absent or may not be read. Shapes that need it then stay unknown."""
        try:
            tensor = self.model.tensor(value)
            return tensor.read() if tensor else None
        except (InputError, OSError):
            return None

    def declared(self) -> Mapping[int, TensorInfo]:
        """What a function declares is left out: exporters write there the shapes of one call."""
        infos: dict[bytes, TensorInfo] = {}
        declared = {}
        for scope in self.export.scopes:
            if isinstance(graph := scope.body.proto, GraphProto) and scope.function is None:
                for value in chain(graph.value_info, graph.output, graph.input):
                    if (key := value.type.SerializeToString()) not in infos:
                        infos[key] = info_of_type(value.type, str)
                    if value.name in scope and (
                        infos[key].shape is not None or scope[value.name] not in declared
                    ):
                        declared[scope[value.name]] = infos[key]
        return {value: info for value, info in declared.items() if info.dtype or info.shape is not None}

    def _scan_axis(self, node: int, attribute: str, position: int) -> int:
        axes = self.attributes(node).get(attribute)
        return int(axes[position - scan_states(self.export.written(node))]) if axes else 0

    def slice_axis(self, node: int, slot: int) -> int:
        return self._scan_axis(node, "scan_input_axes", slot)

    def stack_axis(self, node: int, port: int) -> int:
        return self._scan_axis(node, "scan_output_axes", port)

    def entry_uses(self, node: NodeView) -> Iterable[Row]:
        return entry_uses(node)

    def transposed_axes(self, node: int, op: str, rank: int) -> Iterable[Row]:
        return (
            enumerate(self.attributes(node).get("perm") or reversed(range(rank))) if op == "Transpose" else ()
        )
