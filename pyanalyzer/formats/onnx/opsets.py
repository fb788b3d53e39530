"""Raise the opset and the IR version of a model. Whatever need not change stays as it is."""

from __future__ import annotations

from pyanalyzer.formats.onnx.bodies import Bodies
from pyanalyzer.formats.onnx.protos import ModelProto
from pyanalyzer.formats.protobuf import remove_items


def raise_ir_version(proto: ModelProto, least: int) -> None:
    if proto.ir_version >= least:
        return
    if proto.ir_version < 3 <= least and not proto.opset_import:
        proto.opset_import.add(domain="", version=1)
    if proto.ir_version < 4 <= least:
        # From version 4 on, an initializer that is also an input is only a default.
        for body in Bodies(proto).all():
            stored = set(body.initializers)
            remove_items(body.proto.input, {i for i, name in enumerate(body.parameters) if name in stored})
    proto.ir_version = least
