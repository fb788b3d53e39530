"""Check what a user's shape function returns, and turn it into TensorInfo."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyanalyzer.analyses.shapes.dims import Dim, Polynomial, Unknown
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.util.dtypes import element_bits


def read_user_result(returned: Any, output_count: int) -> list[TensorInfo] | None:
    """Convert a result that has, per output, one of the inputs or a pair of dtype and shape.

    Raises ValueError if it has the wrong length or an unknown dtype.
    """
    if returned is None:
        return None
    results = returned if isinstance(returned, list) else [returned]
    if len(results) != output_count:
        raise ValueError(f"its function returned {len(results)} types for {output_count} outputs")
    return [each.without_content() if isinstance(each, TensorInfo) else _read_type(*each) for each in results]


def _read_type(dtype: Any, shape: Sequence[Any] | None) -> TensorInfo:
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    if name != "string" and element_bits(name) is None:
        raise ValueError(f"its function returned the unknown dtype {name!r}; write one such as float32")
    if shape is None:
        return TensorInfo(name)
    return TensorInfo(name, tuple(map(_read_dim, shape)))


def _read_dim(dim: Any) -> Dim:
    if dim is None:
        return Unknown()
    if isinstance(dim, Polynomial | Unknown):
        return dim
    return operator.index(dim)
