"""What an ONNX model holds beyond its facts: the bytes of tensors, and rare kinds of attributes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from itertools import chain

from pyanalyzer.core.details import Chunks, Content, Detail, Details, digest_of, file_chunks, opset_properties
from pyanalyzer.core.model import data_file
from pyanalyzer.formats.onnx import contexts, weights
from pyanalyzer.formats.onnx.bodies import Body, opsets_of, text
from pyanalyzer.formats.onnx.facts import Scope
from pyanalyzer.formats.onnx.model import OnnxModel
from pyanalyzer.formats.onnx.protos import AttributeProto, SparseTensorProto, TensorProto, TypeProto
from pyanalyzer.formats.onnx.tensors import attribute_text, plain_tensor, tensor_bytes
from pyanalyzer.formats.onnx.value_types import dtype_name

_TENSOR_TYPES = (
    AttributeProto.TENSOR,
    AttributeProto.TENSORS,
    AttributeProto.SPARSE_TENSOR,
    AttributeProto.SPARSE_TENSORS,
)


class OnnxDetails(Details):
    """The details of one ONNX model. External data is read piece by piece."""

    model: OnnxModel

    def __init__(self, model: OnnxModel) -> None:
        super().__init__(model)
        self._sparse_tensors = cache(_sparse_tensors)

    def content(self, value: int) -> Content | None:
        export = self.model.export
        stored: TensorProto | SparseTensorProto | None = self.model.stored_tensor(value)
        if stored is None:
            stored = self._sparse_tensors(export.scope_of_value(value).body).get(export.name_of(value))
        return None if stored is None else self._content_of(stored)

    def of_model(self) -> Iterator[tuple[str, str | None]]:
        proto = self.model.proto
        if proto.training_info:
            yield "training bindings", None
        if proto.configuration:
            yield "device configurations", None
        locations = contexts.context_locations(self.model.export.bodies)
        for location in locations:
            yield f"compiled context {location}", digest_of(self._file(location))

    def of_graphs(self) -> Iterator[Detail]:
        of_model = opsets_of(self.model.proto)
        for scope in self.model.export.scopes:
            if scope.is_function and scope.graph is not None:
                # A version that is the model's would show a new opset once more for each function.
                own = [each for each in scope.opsets.items() if each not in of_model.items()]
                for name, version in opset_properties(self.model, own).items():
                    yield Detail(scope.graph, name, version)

    def of_nodes(self) -> Iterator[Detail]:
        export = self.model.export
        for scope in export.scopes:
            for index, op in enumerate(scope.body.ops):
                node = scope.first_node + index
                if op == "Split" and "" in scope.body.outputs[index]:  # an unnamed part still takes its share
                    yield Detail(node, "parts", str(len(scope.body.outputs[index])))
                if op == "Constant":
                    continue
                for attribute in scope.body.nodes[index].attribute:
                    # The body of a call shows the call's other attributes.
                    if op not in export.bodies.functions or attribute.type == AttributeProto.GRAPH:
                        yield from self._attribute_details(node, attribute, scope)

    def of_values(self) -> Iterator[Detail]:
        for entry in self.model.proto.graph.input:
            if form := _special_form(entry.type):
                yield Detail(self.model.export.main[entry.name], "form", form)

    def _attribute_details(self, node: int, written: AttributeProto, scope: Scope) -> Iterator[Detail]:
        """Yield what `node_attribute` does not show of an attribute."""
        attribute = scope.resolved(written)
        if attribute is None:
            return
        name = text(attribute.name)
        if attribute.type in _TENSOR_TYPES:
            yield Detail(node, name, self._tensors_text(attribute))
        elif written.ref_attr_name and attribute_text(attribute) is None:  # a graph that the call passes in
            yield Detail(node, name, f"@{text(written.ref_attr_name)}")
        elif not attribute.type and not attribute.HasField("g") and not attribute.graphs:
            yield Detail(node, name, digest_of([attribute.SerializeToString()]))  # old models state no type

    def _tensors_text(self, attribute: AttributeProto) -> str | None:
        """Write the tensors of an attribute by their contents, wherever and however those are stored."""
        tensors: list[TensorProto | SparseTensorProto] = [*attribute.tensors, *attribute.sparse_tensors]
        tensors += [
            getattr(attribute, field) for field in ("t", "sparse_tensor") if attribute.HasField(field)
        ]
        texts = []
        for dtype, shape, chunks in map(self._content_of, tensors):
            digest = digest_of(chunks())
            if digest is None:
                return None
            texts.append(f"{dtype}{list(shape)} {digest}")
        return ", ".join(texts)

    def _content_of(self, tensor: TensorProto | SparseTensorProto) -> Content:
        if isinstance(tensor, TensorProto):
            return Content(dtype_name(tensor.data_type), tuple(tensor.dims), partial(self._chunks, tensor))

        def sparse_chunks() -> Chunks | None:
            values, indices = self._chunks(tensor.values), self._chunks(tensor.indices)
            return None if values is None or indices is None else chain(values, indices)

        return Content(f"sparse<{dtype_name(tensor.values.data_type)}>", tuple(tensor.dims), sparse_chunks)

    def _chunks(self, tensor: TensorProto) -> Chunks | None:
        if tensor.data_location != TensorProto.EXTERNAL:
            return Content.of(plain_tensor(tensor, external=None)).chunks()
        if self.model.source is None:
            return None
        location, offset, length = weights.extent_of(tensor)
        return file_chunks(data_file(self.model.source, location), offset, min(length, tensor_bytes(tensor)))

    def _file(self, location: str) -> Chunks | None:
        if self.model.source is None:
            return None
        path = data_file(self.model.source, location)
        return file_chunks(path, 0, path.stat().st_size) if path.is_file() else None


def _sparse_tensors(body: Body) -> dict[str, SparseTensorProto]:
    """Find the sparse initializers and constants of a body, by name."""
    found = {each.values.name: each for each in getattr(body.proto, "sparse_initializer", ())}
    for node, op, outputs in zip(body.nodes, body.ops, body.outputs, strict=True):
        if op == "Constant" and outputs and node.attribute and node.attribute[0].HasField("sparse_tensor"):
            found[outputs[0]] = node.attribute[0].sparse_tensor
    return found


def _special_form(type: TypeProto) -> str:
    """Say what the text of a type leaves out: that a tensor is sparse, or what the keys of a map are."""
    match type.WhichOneof("value"):
        case "sparse_tensor_type":
            return "sparse"
        case "map_type":
            return f"map from {dtype_name(type.map_type.key_type)}"
        case "sequence_type" | "optional_type" as container:
            return _special_form(getattr(type, container).elem_type)
    return ""
