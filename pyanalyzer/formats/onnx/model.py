"""An ONNX model behind the interface that every format has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from pyanalyzer.core.edits import Edits, ValueType
from pyanalyzer.core.model import Model, Tensor
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.core.structure import check_acyclic
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx import codec, contexts, outputs, tensors, weights, writer
from pyanalyzer.formats.onnx import names as naming
from pyanalyzer.formats.onnx.bodies import text
from pyanalyzer.formats.onnx.editor import edited_proto
from pyanalyzer.formats.onnx.facts import OnnxFacts
from pyanalyzer.formats.onnx.protos import AttributeProto, ModelProto, TypeProto
from pyanalyzer.formats.onnx.tied import tied_pieces
from pyanalyzer.util.files import uncompressed_name

_ON_REQUEST = {
    "stored_bytes": tensors.stored_bytes,
    "stored_piece": tied_pieces,
    "node_attribute": tensors.node_attributes,
    "op_default": tensors.op_defaults,
}

_OTHER_SUFFIXES = (".air", ".csv", ".h", ".html", ".om", ".pt2", ".tsv")


class OnnxModel(Model):
    """`source` is the file whose folder holds the external weights, if the model came from one."""

    format_name = operators = "onnx"

    def __init__(self, proto: ModelProto, source: Path | None) -> None:
        self.proto, self.source = proto, source
        self._holders = cache(tensors.holders)
        self.description = f"an ONNX model of IR version {proto.ir_version}"

    @classmethod
    def from_file(cls, path: Path) -> OnnxModel:
        return cls(codec.read_proto(path), path.absolute())._checked(str(path))

    @classmethod
    def from_proto(cls, proto: Any) -> OnnxModel:
        return cls(deepcopy(proto), None)._checked("the ModelProto")

    def _checked(self, label: str) -> OnnxModel:
        proto = self.proto
        if not proto.HasField("graph") or (proto.ir_version >= 3 and not proto.opset_import):
            raise InputError(f"{label} is not an ONNX model, or is cut short: it has no graph or no opset")
        try:
            if not proto.graph.output:
                raise InputError("the graph has no outputs")
            check_acyclic(self)
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
        return self

    @cached_property
    def export(self) -> OnnxFacts:
        return OnnxFacts(self.proto)

    def table(self, relation: str) -> Rows:
        tables = self.export.tables
        if relation in _ON_REQUEST and relation not in tables:
            tables[relation] = _ON_REQUEST[relation](self.export)
        return tables.get(relation, ())

    def count(self, kind: str) -> int:
        return {NODE: self.export.node_count, VALUE: self.export.value_count, GRAPH: self.export.graph_count}[
            kind
        ]

    def names(self, kind: str) -> Sequence[str]:
        return self._value_names if kind == VALUE else self._node_and_graph_names[kind == GRAPH]

    @cached_property
    def _node_and_graph_names(self) -> tuple[list[str], list[str]]:
        return naming.node_and_graph_names(self.export)

    @cached_property
    def _value_names(self) -> list[str]:
        return naming.value_names(self.export, self._node_and_graph_names[1] if self.count(GRAPH) else [])

    def dim_names(self) -> Sequence[str]:
        dims = (dim.dim_param for value in self.proto.graph.input for dim in value.type.tensor_type.shape.dim)
        return list(dict.fromkeys(filter(None, dims)))

    def lifted(self, name: str) -> tuple[OnnxModel, str]:
        value = self.id_of(VALUE, name)
        name = self.names(VALUE)[value]
        return OnnxModel(outputs.lifted_proto(self.export, value, name), self.source), name

    def lacking_types(self, values: Sequence[int]) -> list[int]:
        declared = outputs.declared_outputs(
            self.proto.graph, [self.export.main.defined[value] for value in values]
        )
        return [value for value, each in zip(values, declared, strict=True) if not _is_whole(each.type)]

    def edited(self, edits: Edits) -> OnnxModel:
        try:
            return OnnxModel(edited_proto(self.export, edits), self.source)
        except UnicodeDecodeError as error:  # protobuf keeps such a name, but will not set it
            raise InputError(f"cannot edit {text(error.object)!r}, a name that is not UTF-8") from None

    def with_opset(self, version: int, types: Mapping[int, ValueType]) -> OnnxModel:
        from pyanalyzer.formats.onnx.opsets import converted_proto

        return OnnxModel(converted_proto(self.export, version, types), self.source)

    def tensor(self, value: int) -> Tensor | None:
        scope = self.export.scope_of_value(value)
        held: Any = self._holders(scope.body).get(self.export.name_of(value))
        if isinstance(held, AttributeProto):
            held = (attribute := scope.resolved(held)) and tensors.constant_tensor(attribute)
        external = partial(weights.external_bytes, self.source) if self.source else None
        return tensors.plain_tensor(held, external) if held else None

    def in_memory(self, library: str) -> Any:
        return deepcopy(self.proto) if library == "ONNX" else super().in_memory(library)

    def data_files(self) -> list[Path]:
        if not self.source:
            return []
        locations = [extent.location for _, extent in weights.external_extents(self.export.bodies)]
        locations += contexts.context_locations(self.export.bodies)
        return [self.source.parent / each for each in dict.fromkeys(locations) if "\0" not in each]

    def refuse_name(self, path: Path) -> None:
        if uncompressed_name(path).suffix.lower() in _OTHER_SUFFIXES:
            raise InputError(f"an ONNX model is saved as .onnx or .onnxtxt, not as {path}")

    def save(self, path: Path) -> list[str]:
        return writer.save(self.proto, self.source, path)


def _is_whole(type: TypeProto) -> bool:
    """Whether ONNX's checker accepts it for an output, which it does not for a tensor of unknown rank."""
    return type.tensor_type.HasField("shape") or type.WhichOneof("value") not in (None, "tensor_type")
