"""Which tensors of a model equal the constants of a pattern. This is arithmetic alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import ml_dtypes  # noqa: F401 - gives numpy bfloat16 and the like
import numpy as np

from pyanalyzer.core.model import Tensor
from pyanalyzer.core.pattern import PatternConstant
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.datalog.syntax import Row


def fitting(reasoner: Reasoner, constants: Mapping[str, PatternConstant], tolerance: float) -> list[Row]:
    """The rows of `constant_fits`."""
    return [
        (value, name)
        for tensor, values in (_tensors(reasoner) if constants else ())
        for name, constant in constants.items()
        if _fits(tensor, constant, tolerance)
        for value in values
    ]


def _tensors(reasoner: Reasoner) -> Iterator[tuple[Tensor, list[int]]]:
    """Inference knows the small ones, and gives equal ones the same text. The rest are read if need be."""
    rows, alike = reasoner.rows, defaultdict(list)
    contents: dict[int, str] = dict(rows("value_content"))
    dtypes: dict[int, str] = dict(rows("value_dtype"))
    shapes: dict[int, str] = dict(rows("value_shape"))
    for value, text in contents.items():
        alike[dtypes.get(value, ""), shapes.get(value, ""), text].append(value)
    for (dtype, shape, text), values in alike.items():
        dims = tuple(int(dim) for dim in shape.split(",") if dim)
        yield Tensor(dtype, dims, cache(lambda dtype=dtype, text=text: _parsed(dtype, text))), values
    ops = {op for (op,) in reasoner.program.facts.get("op_constant", ())}
    nodes = {node for node, op in rows("node_op") if op in ops}
    stored = [
        *(value for (value,) in rows("initializer")),
        *(value for node, _, value in rows("node_output") if node in nodes),
    ]
    for value in stored:
        if value not in contents and (tensor := reasoner.model.tensor(value)):
            yield tensor._replace(read=cache(tensor.read)), [value]


def _numpy_type(dtype: str) -> np.dtype[Any] | None:
    try:
        return np.dtype(dtype)
    except TypeError:
        return None


def _parsed(dtype: str, text: str) -> bytes | None:
    type = _numpy_type(dtype)
    if type is None or (type.kind not in "iubf" and dtype != "bfloat16"):
        return None
    return np.array(
        [(int if type.kind in "iub" else float)(each) for each in text.split(",") if text], type
    ).tobytes()


def _numbers(tensor: Tensor) -> np.ndarray | None:
    type, data = _numpy_type(tensor.dtype), tensor.read()
    is_whole = type is not None and data is not None and type.itemsize and not len(data) % type.itemsize
    return np.frombuffer(data, type) if is_whole and data is not None else None


def _fits(tensor: Tensor, constant: PatternConstant, tolerance: float) -> bool:
    wanted = constant.tensor
    if wanted is None:
        return (
            constant.number is not None
            and not tensor.shape
            and _is_number(tensor, constant.number, tolerance)
        )
    if wanted.dtype != tensor.dtype or len(wanted.shape) != len(tensor.shape):
        return False
    if any(
        dim != other and -1 not in (dim, other) for dim, other in zip(wanted.shape, tensor.shape, strict=True)
    ):
        return False
    if tensor.read() is not None and tensor.read() == wanted.read():
        return True
    return (
        bool(tolerance)
        and "float" in tensor.dtype
        and _is_near(_numbers(tensor), _numbers(wanted), tolerance)
    )


def _is_number(tensor: Tensor, number: float, tolerance: float) -> bool:
    """The pattern holds 32 bits. A wider tensor may hold those, or the decimal that they stand for."""
    found = _numbers(tensor)
    if found is None or found.size != 1 or tensor.dtype == "bool":
        return False
    if "float" not in tensor.dtype:
        return bool(found.item() == number)
    with np.errstate(over="ignore"):
        wanted = np.array([number, float(str(np.float32(number)))]).astype(found.dtype)
    is_equal = found.tobytes() in (wanted[:1].tobytes(), wanted[1:].tobytes())
    return is_equal or (bool(tolerance) and _is_near(found, wanted[:1], tolerance))


def _is_near(found: np.ndarray | None, wanted: np.ndarray | None, tolerance: float) -> bool:
    if found is None or wanted is None or found.size != wanted.size:
        return False
    return bool(np.allclose(found.astype(float), wanted.astype(float), rtol=tolerance, atol=0))
