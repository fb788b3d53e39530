"""Find the tensors of a model that equal the constants of a pattern.

This is arithmetic alone. The rules decide whether such a tensor counts as a constant.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np

from pyanalyzer.core.edits import Tensor
from pyanalyzer.core.pattern import PatternConstant
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.datalog.syntax import Row

_TensorsWithValues = Iterator[tuple[Tensor, list[int]]]
"""Tensors, each with the values that hold it."""


def fitting_constants(
    reasoner: Reasoner, constants: Mapping[str, PatternConstant], tolerance: float
) -> list[Row]:
    """Return the rows of `constant_fits`: each value, with the key of each constant that it equals."""
    if not constants:
        return []
    contents: dict[int, str] = dict(reasoner.rows("value_content"))
    rows: list[Row] = []
    for tensor, values in chain(_inferred_tensors(reasoner, contents), _stored_tensors(reasoner, contents)):
        for key, constant in constants.items():
            if _fits(tensor, constant, tolerance):
                rows += [(value, key) for value in values]
    return rows


def _inferred_tensors(reasoner: Reasoner, contents: Mapping[int, str]) -> _TensorsWithValues:
    """Yield the small tensors whose elements inference knows. Equal ones are compared only once."""
    dtypes: dict[int, str] = dict(reasoner.rows("value_dtype"))
    shapes: dict[int, str] = dict(reasoner.rows("value_shape"))
    equal_values = defaultdict(list)
    for value, text in contents.items():
        equal_values[dtypes.get(value, ""), shapes.get(value, ""), text].append(value)
    for (dtype, shape, text), values in equal_values.items():
        dims = tuple(int(dim) for dim in shape.split(",") if dim)
        yield Tensor(dtype, dims, cache(partial(_bytes_of_text, dtype, text))), values


def _stored_tensors(reasoner: Reasoner, contents: Mapping[int, str]) -> _TensorsWithValues:
    """Yield the other initializers and constants. Their bytes are read only if a type and a shape fit."""
    constant_ops = {op for (op,) in reasoner.program.facts.get("op_constant", ())}
    constant_nodes = {node for node, op in reasoner.rows("node_op") if op in constant_ops}
    values = [value for (value,) in reasoner.rows("initializer")]
    values += [value for node, _, value in reasoner.rows("node_output") if node in constant_nodes]
    for value in values:
        if value not in contents and (tensor := reasoner.model.tensor(value)):
            yield tensor._replace(read=cache(tensor.read)), [value]


def _fits(tensor: Tensor, constant: PatternConstant, tolerance: float) -> bool:
    if constant.tensor is not None:
        return _equals_tensor(tensor, constant.tensor, tolerance)
    if constant.number is not None and not tensor.shape:
        return _equals_number(tensor, constant.number, tolerance)
    return False


def _equals_tensor(tensor: Tensor, wanted: Tensor, tolerance: float) -> bool:
    if wanted.dtype != tensor.dtype or len(wanted.shape) != len(tensor.shape):
        return False
    for dims in zip(wanted.shape, tensor.shape, strict=True):
        if dims[0] != dims[1] and -1 not in dims:
            return False
    data = tensor.read()
    if data is not None and data == wanted.read():
        return True
    if tolerance and "float" in tensor.dtype:
        return _are_close(_elements(tensor), _elements(wanted), tolerance)
    return False


def _equals_number(scalar: Tensor, number: float, tolerance: float) -> bool:
    """Say whether a scalar is `number`, rounded to the scalar's type."""
    found = _elements(scalar)
    if found is None or found.size != 1 or scalar.dtype == "bool":
        return False
    if "float" not in scalar.dtype:
        return bool(found.item() == number)
    # A pattern's number has 32 bits. A wider scalar may hold those, or the decimal that they stand for.
    with np.errstate(over="ignore"):
        exact = np.array([number]).astype(found.dtype)
        decimal = np.array([float(str(np.float32(number)))]).astype(found.dtype)
    if found.tobytes() in (exact.tobytes(), decimal.tobytes()):
        return True
    return tolerance > 0 and _are_close(found, exact, tolerance)


def _are_close(found: np.ndarray | None, wanted: np.ndarray | None, tolerance: float) -> bool:
    if found is None or wanted is None or found.size != wanted.size:
        return False
    return bool(np.allclose(found.astype(float), wanted.astype(float), rtol=tolerance, atol=0))


def _elements(tensor: Tensor) -> np.ndarray | None:
    """Return a tensor as a flat array, or None if its bytes are missing or numpy cannot read them."""
    type, data = _numpy_type(tensor.dtype), tensor.read()
    if type is None or data is None or not type.itemsize or len(data) % type.itemsize:
        return None
    return np.frombuffer(data, type)


def _bytes_of_text(dtype: str, text: str) -> bytes | None:
    """Turn the text of `value_content` into the bytes of a tensor, or None if its elements are no numbers."""
    type = _numpy_type(dtype)
    if type is None or (type.kind not in "iubf" and dtype != "bfloat16"):
        return None
    parse = int if type.kind in "iub" else float
    return np.array([parse(element) for element in text.split(",") if element], type).tobytes()


def _numpy_type(dtype: str) -> np.dtype[Any] | None:
    if dtype not in np.sctypeDict:
        import ml_dtypes  # noqa: F401 - gives numpy bfloat16 and the like, and is slow to import
    try:
        return np.dtype(dtype)
    except TypeError:
        return None
