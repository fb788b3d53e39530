"""GE's tensor descriptors, from and to plain types."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import sha256
from math import prod
from typing import Any

from google.protobuf.message import Message

from pyanalyzer.core.edits import ValueType
from pyanalyzer.core.model import Tensor, check_rank
from pyanalyzer.formats.ge.schema import DTYPES, attributes, is_list_of
from pyanalyzer.util.dtypes import byte_size
from pyanalyzer.util.messages import joined_list

_RENAMED = {"UNDEFINED": "", "FLOAT": "float32", "DOUBLE": "float64", "BF16": "bfloat16"}
_NAMES = [_RENAMED.get(name, name.lower().replace("_e", "e")) for name in DTYPES]
UNKNOWN_RANK = [-2]
_PADDING = 32


def field_of(descriptor: Any, name: str) -> Any:
    """An attribute with a field's name overrides that field."""
    override = attributes(descriptor).get(name)
    return override if isinstance(override, int) else getattr(descriptor, name)


def shape_of(dims: Sequence[int]) -> tuple[int | None, ...] | None:
    check_rank(dims)
    return None if list(dims) == UNKNOWN_RANK else tuple(dim if dim >= 0 else None for dim in dims)


def origin_of(descriptor: Any) -> tuple[list[int] | None, str]:
    """The shape, if one is set, and the format that the tensor had before GE chose how to store it."""
    found = attributes(descriptor)
    dims, format = found.get("origin_shape"), found.get("origin_format") or descriptor.layout or "ND"
    is_set = is_list_of(dims, int) and found.get("origin_shape_initialized", bool(dims))
    return dims if is_set else None, str(format)


def type_of(descriptor: Any) -> ValueType:
    """As it is stored. With no shape of its own, a descriptor falls back on its origin's."""
    dims = descriptor.shape.dim if descriptor.HasField("shape") else origin_of(descriptor)[0]
    return ValueType((), _NAMES[descriptor.dtype], None if dims is None else shape_of(dims))


def rounded_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def shape_bytes(descriptor: Any, first_axis: int = 0) -> int:
    """The bytes of the elements, leaving out the axes before `first_axis`; 0 if they are unknown."""
    _, dtype, shape = type_of(descriptor)
    if shape is None or None in shape:
        return 0
    return byte_size(dtype, prod(shape[first_axis:])) or 0  # type: ignore[arg-type]


def padded_size(size: int) -> int:
    """The `size` that GE states for so many bytes of elements."""
    return rounded_up(size, _PADDING) + _PADDING if size else 0


def size_of(descriptor: Any, *, padded: bool) -> int:
    """The stated size, or else the one that the shape gives; 0 if both are unknown."""
    stated = max(int(field_of(descriptor, "size")), 0)
    if padded:
        return stated or padded_size(shape_bytes(descriptor))
    return min(filter(None, (stated, shape_bytes(descriptor))), default=0)


def tensor_of(found: dict[str, Any]) -> Tensor | None:
    """The `value` among the attributes of a constant."""
    held: Any = found.get("value")
    if not hasattr(held, "desc"):
        return None
    shape = tuple(held.desc.shape.dim)
    return Tensor(_NAMES[held.desc.dtype], shape, lambda: held.data or (b"" if 0 in shape else None))


def attribute_text(value: Any) -> str:
    """Lists are joined by commas, and a message is a digest."""
    if isinstance(value, list):
        return joined_list(value, attribute_text)
    data = value.SerializeToString() if isinstance(value, Message) else value
    return sha256(data).hexdigest()[:32] if isinstance(data, bytes) else str(value)


def set_type(descriptor: Any, type: ValueType | None) -> None:
    type = type or ValueType((), "", None)
    if type == type_of(descriptor):
        return
    descriptor.dtype = _NAMES.index(type.dtype) if type.dtype in _NAMES else 0
    dims = UNKNOWN_RANK if type.shape is None else [dim if isinstance(dim, int) else -1 for dim in type.shape]
    descriptor.shape.SetInParent()
    descriptor.shape.dim[:] = dims
    if origin_of(descriptor)[1] == (descriptor.layout or "ND"):
        for entry in (entry for entry in descriptor.attr if entry.key == "origin_shape"):
            entry.value.list.i[:] = dims
