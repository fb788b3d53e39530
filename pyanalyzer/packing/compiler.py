"""Compiles kernels with numba. No other module imports numba.

The comments that start with "Private" mark all that relies on numba's internals. They are the reason for the
upper bound on its version, and the places to look at before raising it.
"""

import zlib
from bisect import bisect_right
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba import extending

from pyanalyzer.packing.kernels import KERNELS, Array, shift

# Private: these options are not in numba's documentation.
# Kernels allocate nothing, and counting references to the arrays in their tuples would outweigh their work.
_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
_INNER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True}  # for functions that only compiled code calls

# These have no type annotations.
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
    """Make compiled code run `replacement` wherever a kernel calls `original`."""
    _overload(original, jit_options=_INNER_OPTIONS, strict=False)(lambda *_: replacement)


_substitute(bisect_right, _bisect_right)
_substitute(shift, _shift)


def compiled(function: Callable[..., int], arguments: tuple[Any, ...]) -> Callable[..., int]:
    """Return `function` as machine code, for arguments of these types."""
    if function not in _compiled:
        while KERNELS:
            _register(**_INNER_OPTIONS)(KERNELS.pop())
        copy = _named_after_sources(function)
        try:
            dispatcher = _njit(cache=True, **_OPTIONS)(copy)
        except RuntimeError:  # no folder for the cache can be written
            dispatcher = _njit(**_OPTIONS)(copy)
        # Private: `compile` returns the entry point. Calling that skips the dispatcher, which is slow to work
        # out the types of a large tuple.
        _compiled[function] = dispatcher.compile(tuple(map(_typeof, arguments)))
    return _compiled[function]


def _named_after_sources(function: Callable[..., int]) -> FunctionType:
    """Copy `function` under a name that changes whenever a file of this package does.

    numba's cache notices edits only to the function's own file, and not to the kernels that it calls.
    """
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    copy = FunctionType(function.__code__, function.__globals__)
    # Private: numba names its cache files after __qualname__.
    copy.__qualname__ = f"{function.__name__}_{zlib.crc32(sources):08x}"
    return copy
