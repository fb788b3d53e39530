"""Take in a model of the library onnx_ir. This module is imported only when such a model is given."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx_ir

from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.model import OnnxModel
from pyanalyzer.util.messages import one_line

_FILE_NAME = "<onnx_ir.Model>"
"""A model finds its weights beside its file. This stands for the file that it does not have."""


def from_ir(model: Any) -> OnnxModel:
    """Serialize an onnx_ir.Model. Its external tensors stay in their files, and are not read."""
    folder = _folder_of_weights(model)
    try:
        proto = onnx_ir.to_proto(model)
    except onnx_ir.serde.SerdeError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise InputError(f"onnx_ir cannot serialize this model: {one_line(cause)}") from error
    return OnnxModel(proto, folder and folder / _FILE_NAME).checked("the onnx_ir.Model")


def _folder_of_weights(model: Any) -> Path | None:
    """Return the folder that the locations of the external tensors start from, if there are any."""
    tensors = [tensor for tensor in _tensors(model) if isinstance(tensor, onnx_ir.ExternalTensor)]
    if not tensors:
        return None
    for tensor in tensors:
        if not tensor.valid():
            raise InputError(f"the file of the tensor {tensor.name!r} was overwritten; load the model again")
    # onnx_ir.load gives no folder to the tensors in functions, nor to any if the file is in the current one.
    folders = {Path(tensor.base_dir).resolve() for tensor in tensors if tensor.base_dir} or {Path.cwd()}
    if len(folders) > 1:
        first, second, *_ = sorted(folders)
        raise InputError(
            f"the model's weights lie in several folders, such as {first} and {second}; "
            "gather them with onnx_ir.save(model, path, external_data=...)"
        )
    return folders.pop()


def _tensors(model: Any) -> Iterator[Any]:
    """Yield the tensors of all initializers and attributes, in subgraphs and functions too."""
    graphs = [model.graph, *model.functions.values()]
    for graph in graphs:  # the list grows as the loop runs
        for value in getattr(graph, "initializers", {}).values():
            yield value.const_value
        for node in graph:
            for attribute in node.attributes.values():
                items = attribute.value if isinstance(attribute.value, list | tuple) else [attribute.value]
                yield from items
                graphs += [item for item in items if isinstance(item, onnx_ir.Graph)]
