"""ONNX's protobuf classes, without importing the onnx package.

That import takes longer than pruning a large model, so it waits until something needs more than the
classes. protobuf keeps one class per message type, so these are the very classes that onnx has.
"""

import runpy
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

__all__ = [
    "AttributeProto",
    "FunctionProto",
    "GraphProto",
    "ModelProto",
    "NodeProto",
    "SparseTensorProto",
    "TensorProto",
    "TypeProto",
    "ValueInfoProto",
]

if TYPE_CHECKING:
    from onnx import (
        AttributeProto,
        FunctionProto,
        GraphProto,
        ModelProto,
        NodeProto,
        SparseTensorProto,
        TensorProto,
        TypeProto,
        ValueInfoProto,
    )
else:
    _generated = runpy.run_path(str(Path(find_spec("onnx").origin).with_name("onnx_ml_pb2.py")))
    globals().update({name: _generated[name] for name in __all__})
