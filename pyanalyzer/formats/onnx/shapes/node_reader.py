"""Read the parts of an ONNX node that its inference functions need."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, cast

from onnx import AttributeProto, NodeProto, TensorProto, helper
from onnx.defs import OpSchema, SchemaError, get_schema

from pyanalyzer.analyses.shapes.functions import NodeReader, NodeView
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import domain_of, text
from pyanalyzer.formats.onnx.model import OnnxModel
from pyanalyzer.formats.onnx.shapes.types import info_of_tensor

_shared_schema = lru_cache(maxsize=1024)(get_schema)
"""Each call of `get_schema` is slow, and many nodes ask for the same schema."""


class OnnxNodeReader(NodeReader):
    """Finds the protobuf, the opsets, the schema and the attributes of a node by its id."""

    def __init__(self, model: OnnxModel) -> None:
        super().__init__(model)
        self._export = model.export

    def proto(self, node: int) -> NodeProto:
        """Return the node as the model has it. In a function, its attributes may refer to the call's."""
        return self._export.written(node)

    def opsets(self, node: int) -> Mapping[str, int]:
        """Return the version of each domain that applies to a node."""
        return self._export.scope_of_node(node).opsets

    def schema(self, node: int) -> OpSchema | None:
        """Return the node's schema, or None if the onnx package has none for it."""
        proto = self.proto(node)
        domain = domain_of(proto)
        try:
            return _shared_schema(proto.op_type, self.opsets(node)[domain], domain)
        except (SchemaError, KeyError, TypeError):
            return None

    def resolved_attributes(self, node: int) -> list[AttributeProto]:
        """Return the attributes, with the call's values in place of references to them."""
        resolved = map(self._export.scope_of_node(node).resolved, self.proto(node).attribute)
        return [attribute for attribute in resolved if attribute is not None]

    def attributes(self, node: int) -> Mapping[str, Any]:
        """Return the attributes as Python values, by name."""
        attributes = {}
        for attribute in self.resolved_attributes(node):
            value = helper.get_attribute_value(attribute)
            attributes[text(attribute.name)] = text(value) if isinstance(value, bytes) else value
        return attributes

    def constant(self, node: int, tensor: TensorProto) -> TensorInfo:
        """Describe the output of a Constant node that holds `tensor`."""

        def read_external() -> bytes | None:
            output = self._export.scope_of_node(node)[self.proto(node).output[0]]
            return self.stored_data(output)

        return info_of_tensor(tensor, read_external)

    def stored_data(self, value: int) -> bytes | None:
        """Read a stored tensor. Returns None if its file is absent or may not be read."""
        try:
            tensor = self.model.tensor(value)
            return tensor.read() if tensor else None
        except (InputError, OSError):
            return None


def reader_of(node: NodeView) -> OnnxNodeReader:
    """Return the reader behind a node of an ONNX model."""
    return cast(OnnxNodeReader, node.reader)


def opset_of(node: NodeView) -> int:
    """Return the version of the standard domain that applies to a node."""
    return reader_of(node).opsets(node.id).get("", 1)
