"""Read, hash and measure the tensors that an ONNX model stores, in itself or in side files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np
from google.protobuf.unknown_fields import UnknownFieldSet
from onnx import GraphProto, ModelProto, TensorProto

from pyanalyzer.analyses.shapes.tensor_info import Array
from pyanalyzer.analyses.simplify.evaluator import EvaluationError
from pyanalyzer.core.model import data_file
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx import weights
from pyanalyzer.formats.onnx.model import OnnxModel
from pyanalyzer.formats.onnx.simplify.operators import COMPUTED_DTYPES

_CHUNK_BYTES = 2**22


class StoredTensors:
    """The initializers and Constants of one model. External ones are read only on request."""

    def __init__(self, model: OnnxModel) -> None:
        self.model = model

    def unreadable(self) -> Mapping[int, str]:
        """Map each value that is sparse or absent to that reason."""
        reasons = {value: "are sparse" for value, tensor in self._stored.items() if tensor is None}
        for value, extent in self.external.items():
            if self._file_of(extent) is None:
                reasons[value] = "are absent"
        return reasons

    def read(self, value: int) -> Array:
        """Return the elements of an initializer or a Constant. Raises EvaluationError."""
        tensor = self.model.tensor(value)
        if tensor is None or tensor.dtype not in COMPUTED_DTYPES:
            raise EvaluationError("an input is sparse, or of a type that is not computed")
        data, dtype = tensor.read(), np.dtype(tensor.dtype)
        if data is None or len(data) != dtype.itemsize * np.prod(tensor.shape, dtype=np.int64):
            raise EvaluationError("the data of an input is absent or damaged")
        return np.frombuffer(data, dtype).reshape(tensor.shape)

    def external_digest(self, value: int, most_bytes: int | None) -> bytes | None:
        """Hash an external value, or its first `most_bytes`, in chunks. Returns None if it is absent."""
        extent = self.external[value]
        path = self._file_of(extent)
        if path is None:
            return None
        digest = sha256()
        for chunk in _chunks(path, extent.offset, min(extent.length, most_bytes or extent.length)):
            digest.update(chunk)
        return digest.digest()

    @cached_property
    def file_bytes(self) -> int:
        """The size of the protobuf and of its external data."""
        external_bytes = sum(extent.length for extent in set(self.external.values()))
        return _encoded_bytes(self.model.proto) + external_bytes

    @cached_property
    def _stored(self) -> dict[int, TensorProto | None]:
        """The tensor of each initializer and Constant, or None for a sparse one."""
        return {value: self.model.stored_tensor(value) for value, _ in self.model.rows("stored_bytes")}

    @cached_property
    def external(self) -> dict[int, weights.Extent]:
        """Where the data of each external initializer or constant lies."""
        extents = {}
        for value, tensor in self._stored.items():
            if tensor is not None and tensor.data_location == TensorProto.EXTERNAL:
                extents[value] = weights.extent_of(tensor)
        return extents

    def _file_of(self, extent: weights.Extent) -> Path | None:
        """Return the side file that holds an extent, if it is there and long enough."""
        try:
            path = data_file(self.model.source, extent.location) if self.model.source else None
        except InputError:
            return None
        if path is None or not path.is_file() or extent.offset + extent.length > path.stat().st_size:
            return None
        return path


def _encoded_bytes(message: ModelProto | GraphProto) -> int:
    """Measure a model or its graph field by field.

    `ByteSize` serialises all into one growing buffer, which takes far longer if the weights are large.
    """
    if UnknownFieldSet(message):  # only protobuf can measure those
        return message.ByteSize()
    total = 0
    for field, value in message.ListFields():
        tag_bytes = _varint_bytes(field.number << 3)
        if isinstance(value, int):
            total += tag_bytes + _varint_bytes(value)
            continue
        if isinstance(value, str | bytes):
            sizes = [len(value.encode() if isinstance(value, str) else value)]
        elif isinstance(value, GraphProto):
            sizes = [_encoded_bytes(value)]
        else:
            sizes = [item.ByteSize() for item in value]
        total += tag_bytes * len(sizes) + sum(map(_varint_bytes, sizes)) + sum(sizes)
    return total


def _varint_bytes(number: int) -> int:
    """Count the bytes in which protobuf writes a 64-bit integer, at seven bits to a byte."""
    return max(1, ((number % 2**64).bit_length() + 6) // 7)


def _chunks(path: Path, offset: int, length: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(offset)
        for done in range(0, length, _CHUNK_BYTES):
            yield file.read(min(_CHUNK_BYTES, length - done))
