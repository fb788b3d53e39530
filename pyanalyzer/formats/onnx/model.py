"""An ONNX model behind the interface that every format has."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from pyanalyzer.core.edits import Edit, Tensor, ValueType
from pyanalyzer.core.model import Model
from pyanalyzer.core.parts import RunInParts
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.core.structure import check_acyclic
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx import codec, contexts, outputs, provenance, tensors, weights, writer
from pyanalyzer.formats.onnx import names as naming
from pyanalyzer.formats.onnx.bodies import text
from pyanalyzer.formats.onnx.editor import SUPPORTED_EDITS, edited_proto
from pyanalyzer.formats.onnx.facts import OnnxFacts
from pyanalyzer.formats.onnx.protos import AttributeProto, ModelProto, TensorProto, TypeProto
from pyanalyzer.formats.onnx.tied import tied_pieces
from pyanalyzer.util.files import uncompressed_name

# The relations that are costly to export, so that they wait until a rule reads them.
_EXPORTED_ON_REQUEST = {
    "stored_bytes": tensors.stored_bytes,
    "stored_piece": tied_pieces,
    "node_attribute": tensors.node_attributes,
    "op_default": tensors.op_defaults,
    "node_module": provenance.node_modules,
    "node_source": provenance.node_sources,
}
_PLAN_AND_REPORT_SUFFIXES = (".h", ".html")


class OnnxModel(Model):
    """An ONNX model. `source` is its file, if it has one; external weights lie in that file's folder."""

    format_name = operators = "onnx"
    supported_edits = (*SUPPORTED_EDITS, RunInParts)

    def __init__(self, proto: ModelProto, source: Path | None) -> None:
        self.proto, self.source = proto, source
        self._holders = cache(tensors.holders)
        self.description = f"an ONNX model of IR version {proto.ir_version}"

    @classmethod
    def from_file(cls, path: Path) -> OnnxModel:
        """Read a model in binary or text form. Raises InputError if it is damaged."""
        return cls(codec.read_proto(path), path.absolute()).checked(str(path))

    @classmethod
    def from_proto(cls, proto: Any) -> OnnxModel:
        """Copy a ModelProto, so that the caller's later changes to it have no effect here."""
        return cls(deepcopy(proto), None).checked("the ModelProto")

    def checked(self, label: str) -> OnnxModel:
        """Return the model itself. Raises InputError, with `label` as its name, if it is damaged."""
        proto = self.proto
        if not proto.HasField("graph") or (proto.ir_version >= 3 and not proto.opset_import):
            raise InputError(f"{label} is not an ONNX model, or is cut short: it has no graph or no opset")
        if not proto.graph.output:
            raise InputError(f"{label}: the graph has no outputs")
        try:
            check_acyclic(self)
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
        return self

    @cached_property
    def export(self) -> OnnxFacts:
        """The model's facts, with what leads from an id back to the protobuf."""
        return OnnxFacts(self.proto)

    def table(self, relation: str) -> Rows:
        tables = self.export.tables
        if relation in _EXPORTED_ON_REQUEST and relation not in tables:
            tables[relation] = _EXPORTED_ON_REQUEST[relation](self.export)
        return tables.get(relation, ())

    def count(self, kind: str) -> int:
        export = self.export
        counts = {NODE: export.node_count, VALUE: export.value_count, GRAPH: export.graph_count}
        return counts[kind]

    def names(self, kind: str) -> Sequence[str]:
        if kind == VALUE:
            return self._value_names
        node_names, graph_names = self._node_and_graph_names
        return graph_names if kind == GRAPH else node_names

    @cached_property
    def _node_and_graph_names(self) -> tuple[list[str], list[str]]:
        return naming.node_and_graph_names(self.export)

    @cached_property
    def _value_names(self) -> list[str]:
        # Naming the graphs names all nodes too, which a model with one graph can do without.
        graph_names = list(self.names(GRAPH)) if self.count(GRAPH) else []
        return naming.value_names(self.export, graph_names)

    def dim_names(self) -> Sequence[str]:
        dims = (dim for value in self.proto.graph.input for dim in value.type.tensor_type.shape.dim)
        return list(dict.fromkeys(dim.dim_param for dim in dims if dim.dim_param))

    def lifted(self, name: str) -> tuple[OnnxModel, str]:
        value = self.id_of(VALUE, name)
        full_name = self.names(VALUE)[value]
        return OnnxModel(outputs.lifted_proto(self.export, value, full_name), self.source), full_name

    def lacking_types(self, values: Sequence[int]) -> list[int]:
        names = [self.export.main.defined[value] for value in values]
        declarations = outputs.declared_outputs(self.proto.graph, names)
        pairs = zip(values, declarations, strict=True)
        return [value for value, declaration in pairs if not _suits_an_output(declaration.type)]

    def apply_edits(self, edits: Sequence[Edit]) -> OnnxModel:
        try:
            if edits and isinstance(edits[0], RunInParts):
                from pyanalyzer.formats.onnx.parts.writer import proto_in_parts  # this imports onnx

                return OnnxModel(proto_in_parts(self.export, edits[0].main), self.source)
            return OnnxModel(edited_proto(self.export, edits), self.source)
        except UnicodeDecodeError as error:  # protobuf keeps such a name, but will not set it
            raise InputError(f"cannot edit {text(error.object)!r}, a name that is not UTF-8") from None

    def with_opset(self, version: int, types: Mapping[int, ValueType]) -> OnnxModel:
        from pyanalyzer.formats.onnx.opsets import converted_proto  # this imports onnx, which is slow

        return OnnxModel(converted_proto(self.export, version, types), self.source)

    def with_functions_inlined(self) -> OnnxModel:
        from onnx.inliner import inline_local_functions  # slow to import

        return OnnxModel(inline_local_functions(self.proto), self.source)

    def stored_tensor(self, value: int) -> TensorProto | None:
        """Return the dense tensor of an initializer or a Constant node, or None for any other value."""
        scope = self.export.scope_of_value(value)
        stored: Any = self._holders(scope.body).get(self.export.name_of(value))
        if isinstance(stored, AttributeProto):  # the value of a Constant node
            attribute = scope.resolved(stored)
            return tensors.constant_tensor(attribute) if attribute else None
        return stored if isinstance(stored, TensorProto) else None

    def tensor(self, value: int) -> Tensor | None:
        stored = self.stored_tensor(value)
        if not stored:
            return None
        read_external = partial(weights.external_bytes, self.source) if self.source else None
        return tensors.plain_tensor(stored, read_external)

    def in_memory(self, library: str) -> Any:
        if library == "ONNX":
            return deepcopy(self.proto)
        return super().in_memory(library)

    def data_files(self) -> list[Path]:
        if not self.source:
            return []
        locations = [extent.location for _, extent in weights.external_extents(self.export.bodies)]
        locations += contexts.context_locations(self.export.bodies)
        # No file has a NUL in its name, and pathlib raises on one.
        return [self.source.parent / each for each in dict.fromkeys(locations) if "\0" not in each]

    def refuse_name(self, path: Path, foreign_suffixes: Collection[str]) -> None:
        suffix = uncompressed_name(path).suffix.lower()
        if suffix == ".txt":  # text files are told apart by their content
            return
        if suffix in foreign_suffixes or suffix in _PLAN_AND_REPORT_SUFFIXES:
            raise InputError(f"an ONNX model is saved as .onnx or .onnxtxt, not as {path}")

    def save(self, path: Path) -> list[str]:
        return writer.save(self.proto, self.source, path)


def _suits_an_output(type: TypeProto) -> bool:
    """Say whether ONNX's checker accepts this type for an output. A tensor needs a rank for that."""
    return type.tensor_type.HasField("shape") or type.WhichOneof("value") not in (None, "tensor_type")
