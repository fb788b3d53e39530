"""Kernels are functions that are written once and run as plain Python or compiled, with equal results.

They allocate nothing and keep their state in NamedTuples of arrays, so they can stop and go on. They count
their work, in units of very roughly a nanosecond of compiled code.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

Array = Any
"""An int64 array, or a list where only plain Python reads it."""

STEP_WORK = 4_000_000
"""The work after which a kernel returns, so that its caller can look at the clock and notice Ctrl-C."""
NEVER = 2**63 - 1
"""A number above every offset, time and size."""

KERNELS: list[Callable[..., Any]] = []
"""The kernels that the compiler has not been told of yet."""


def kernel(function: Function) -> Function:
    """Mark `function` as one that compiled code may call. It stays a plain function."""
    KERNELS.append(function)
    return function


@kernel
def round_up(value: int, multiple: int) -> int:
    """Return the lowest multiple of `multiple` that is `value` or more."""
    return value if multiple == 1 else -(-value // multiple) * multiple


def shift(values: Array, start: int, stop: int, by: int) -> None:
    """Move `values[start:stop]` up by `by` positions. The compiler has a form of this that needs no copy."""
    values[start + by : stop + by] = values[start:stop]
