"""Functions that are written once and run either as plain Python or compiled, with equal results.

Kernels allocate nothing and keep their state in NamedTuples of arrays, so they can stop and go on.
They count their work, in units of very roughly a nanosecond of compiled code.
"""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

# Each item is the work done since the one before. Between items the caller may stop.
Steps = Iterator[int]

Array = Any  # an int64 array, or a list where only plain Python reads it

STEP_WORK = 4_000_000
_MOST_PLAIN_SECONDS = 0.3
NEVER = 2**63 - 1

KERNELS: list[Callable[..., Any]] = []


def kernel(function: Function) -> Function:
    """Lets compiled code call `function`, which itself stays plain."""
    KERNELS.append(function)
    return function


@kernel
def round_up(value: int, multiple: int) -> int:
    return value if multiple == 1 else -(-value // multiple) * multiple


def shift(values: Array, start: int, stop: int, by: int) -> None:
    """Moves a slice. The compiler has a form of this that needs no copy."""
    values[start + by : stop + by] = values[start:stop]


def is_compiler_loaded() -> bool:
    return "pyanalyzer.packing.compiler" in sys.modules


class Runner:
    """Runs compiled kernels, and keeps a clock that stands still while they load."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._plain_seconds = 0.0
        self._loaded: dict[Callable[..., int], Callable[..., int]] = {}

    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    def run(self, function: Callable[..., int], *arguments: Any) -> int:
        if function not in self._loaded:
            before = time.perf_counter()
            from pyanalyzer.packing.compiler import compiled

            self._loaded[function] = compiled(function, arguments)
            self._start += time.perf_counter() - before
        return self._loaded[function](*arguments)

    def run_small(self, function: Callable[..., int], *arguments: Any) -> int:
        """For short calls: stays in plain Python until they add up to a good part of numba's start."""
        if is_compiler_loaded() or self._plain_seconds > _MOST_PLAIN_SECONDS:
            return self.run(function, *arguments)
        before = time.perf_counter()
        result = function(*arguments)
        self._plain_seconds += time.perf_counter() - before
        return result
