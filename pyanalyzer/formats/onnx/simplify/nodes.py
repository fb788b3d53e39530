"""Read a node's attributes and opset as they are in one call of its function."""

from __future__ import annotations

from onnx import AttributeProto

from pyanalyzer.formats.onnx.model import OnnxModel


class ResolvedNode:
    """A node as it is written, with each reference among its attributes replaced by what the call gives."""

    def __init__(self, model: OnnxModel, node: int) -> None:
        scope = model.export.scope_of_node(node)
        self.proto = model.export.written(node)
        self.op: str = self.proto.op_type
        self.opset = scope.opsets.get("", 0)
        self.attributes: dict[str, AttributeProto] = {}
        for written in self.proto.attribute:
            if (attribute := scope.resolved(written)) is not None:
                self.attributes[written.name] = attribute

    def integer(self, name: str, default: int = 0) -> int:
        """Return an attribute that is an integer."""
        return self.attributes[name].i if name in self.attributes else default

    def number(self, name: str, default: float) -> float:
        """Return an attribute that is a float."""
        return self.attributes[name].f if name in self.attributes else default
