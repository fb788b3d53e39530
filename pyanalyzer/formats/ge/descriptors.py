"""Read and write GE's tensor descriptors as plain types, shapes and sizes."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import sha256
from math import prod
from typing import Any

from google.protobuf.message import Message

from pyanalyzer.core.edits import Tensor, ValueType
from pyanalyzer.core.model import check_rank
from pyanalyzer.formats.ge.schema import DTYPES, attributes, is_list_of
from pyanalyzer.util.dtypes import byte_size
from pyanalyzer.util.messages import joined_list

_RENAMED_DTYPES = {"UNDEFINED": "", "FLOAT": "float32", "DOUBLE": "float64", "BF16": "bfloat16"}
_DTYPE_NAMES = [_RENAMED_DTYPES.get(name, name.lower().replace("_e", "e")) for name in DTYPES]
UNKNOWN_RANK = [-2]
_PADDING = 32


def field_of(descriptor: Any, name: str) -> Any:
    """Return an integer field of a descriptor. An attribute with the field's name overrides it."""
    override = attributes(descriptor).get(name)
    return override if isinstance(override, int) else getattr(descriptor, name)


def shape_of(dims: Sequence[int]) -> tuple[int | None, ...] | None:
    """Convert GE's dims to a shape. An unknown dim is None, and so is a shape of unknown rank."""
    check_rank(dims)
    if list(dims) == UNKNOWN_RANK:
        return None
    return tuple(dim if dim >= 0 else None for dim in dims)


def origin_of(descriptor: Any) -> tuple[list[int] | None, str]:
    """Return the dims, if they are set, and the layout that a tensor had before GE chose how to store it."""
    stated = attributes(descriptor)
    dims = stated.get("origin_shape")
    layout = str(stated.get("origin_format") or descriptor.layout or "ND")
    if is_list_of(dims, int) and stated.get("origin_shape_initialized", bool(dims)):
        return dims, layout
    return None, layout


def type_of(descriptor: Any) -> ValueType:
    """Return the type of a tensor as it is stored. A descriptor with no shape falls back on its origin's."""
    if descriptor.HasField("shape"):
        dims = descriptor.shape.dim
    else:
        dims, _ = origin_of(descriptor)
    shape = None if dims is None else shape_of(dims)
    return ValueType(containers=(), dtype=_DTYPE_NAMES[descriptor.dtype], shape=shape)


def rounded_up(size: int, alignment: int) -> int:
    """Round a size up to a multiple of `alignment`."""
    return -(-size // alignment) * alignment


def shape_bytes(descriptor: Any, first_axis: int = 0) -> int:
    """Return the bytes of the elements, leaving out the axes before `first_axis`; 0 if unknown."""
    _, dtype, shape = type_of(descriptor)
    if shape is None or None in shape:
        return 0
    return byte_size(dtype, prod(shape[first_axis:])) or 0  # type: ignore[arg-type]


def padded_size(size: int) -> int:
    """Return the `size` that GE states for so many bytes of elements."""
    return rounded_up(size, _PADDING) + _PADDING if size else 0


def size_of(descriptor: Any, *, padded: bool) -> int:
    """Return the bytes of a tensor, with or without GE's padding; 0 if neither size nor shape is known."""
    stated = max(int(field_of(descriptor, "size")), 0)
    if padded:
        return stated or padded_size(shape_bytes(descriptor))
    from_shape = shape_bytes(descriptor)
    if stated and from_shape:
        return min(stated, from_shape)
    return stated or from_shape


def tensor_of(node_attributes: dict[str, Any]) -> Tensor | None:
    """Return the tensor that a constant holds in its attribute `value`, if it holds one."""
    tensor: Any = node_attributes.get("value")
    if not hasattr(tensor, "desc"):
        return None
    shape = tuple(tensor.desc.shape.dim)

    def read() -> bytes | None:
        data: bytes = tensor.data
        is_absent = not data and 0 not in shape  # a dump may leave the weights out
        return None if is_absent else data

    return Tensor(_DTYPE_NAMES[tensor.desc.dtype], shape, read)


def attribute_text(value: Any) -> str:
    """Write an attribute as text. A list is joined by commas, and a message becomes a digest."""
    if isinstance(value, list):
        return joined_list(value, attribute_text)
    data = value.SerializeToString() if isinstance(value, Message) else value
    return sha256(data).hexdigest()[:32] if isinstance(data, bytes) else str(value)


def set_type(descriptor: Any, type: ValueType | None) -> None:
    """Write a type into a descriptor. None makes both its dtype and its rank unknown."""
    type = type or ValueType(containers=(), dtype="", shape=None)
    if type == type_of(descriptor):
        return
    descriptor.dtype = _DTYPE_NAMES.index(type.dtype) if type.dtype in _DTYPE_NAMES else 0
    dims = UNKNOWN_RANK
    if type.shape is not None:
        dims = [dim if isinstance(dim, int) else -1 for dim in type.shape]
    descriptor.shape.SetInParent()
    descriptor.shape.dim[:] = dims
    _, origin_layout = origin_of(descriptor)
    if origin_layout == (descriptor.layout or "ND"):
        for entry in descriptor.attr:
            if entry.key == "origin_shape":
                entry.value.list.i[:] = dims
