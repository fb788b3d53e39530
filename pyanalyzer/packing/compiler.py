"""The only module that imports numba."""

import zlib
from bisect import bisect_right
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba import extending

from pyanalyzer.packing.kernels import KERNELS, Array, shift

# Kernels allocate nothing, and counting references to the arrays in their tuples would outweigh their work.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True}

_njit: Any = numba.njit
_typeof: Any = numba.typeof
_overload: Any = extending.overload
_register: Any = extending.register_jitable

_compiled: dict[Callable[..., int], Callable[..., int]] = {}


def _bisect_right(values: Array, value: int, start: int, stop: int) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] <= value:
            start = middle + 1
        else:
            stop = middle
    return start


def _shift(values: Array, start: int, stop: int, by: int) -> None:
    source, target = values[start:stop], values[start + by : stop + by]
    if by < 0:
        for i in range(len(source)):
            target[i] = source[i]
    else:
        for i in range(len(source) - 1, -1, -1):
            target[i] = source[i]


def _substitute(original: Callable[..., Any], replacement: Callable[..., Any]) -> None:
    _overload(original, jit_options=_INNER_OPTIONS, strict=False)(lambda *_: replacement)


_substitute(bisect_right, _bisect_right)
_substitute(shift, _shift)


def compiled(function: Callable[..., int], arguments: tuple[Any, ...]) -> Callable[..., int]:
    """`function` as machine code, for arguments of these types."""
    if function not in _compiled:
        while KERNELS:
            _register(**_INNER_OPTIONS)(KERNELS.pop())
        # numba's cache notices edits only to the function's own file, so the name vouches for the others.
        sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
        renamed = FunctionType(function.__code__, function.__globals__)
        renamed.__qualname__ = f"{function.__name__}_{zlib.crc32(sources):08x}"
        try:
            dispatcher = _njit(cache=True, **_OPTIONS)(renamed)
        except RuntimeError:  # no folder for the cache can be written
            dispatcher = _njit(**_OPTIONS)(renamed)
        # The entry point skips the dispatcher, which is slow to work out the types of a large tuple.
        _compiled[function] = dispatcher.compile(tuple(map(_typeof, arguments)))
    return _compiled[function]
