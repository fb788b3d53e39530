"""Runs kernels, as plain Python or compiled. numba is imported only when a compiled one is first needed."""

import sys
import time
from collections.abc import Callable
from typing import Any

_MOST_PLAIN_SECONDS = 0.3


def is_compiler_loaded() -> bool:
    """Say whether numba has been imported already, so that compiled code costs little more."""
    return "pyanalyzer.packing.compiler" in sys.modules


class KernelRunner:
    """Runs kernels, and keeps a clock that stands still while compiled code loads."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._plain_seconds = 0.0
        self._loaded: dict[Callable[..., int], Callable[..., int]] = {}

    def elapsed(self) -> float:
        """Return the seconds since this runner was made, without those spent on loading."""
        return time.perf_counter() - self._start

    def run(self, function: Callable[..., int], *arguments: Any) -> int:
        """Run a kernel as compiled code."""
        if function not in self._loaded:
            before = time.perf_counter()
            from pyanalyzer.packing.compiler import compiled

            self._loaded[function] = compiled(function, arguments)
            self._start += time.perf_counter() - before
        return self._loaded[function](*arguments)

    def run_small(self, function: Callable[..., int], *arguments: Any) -> int:
        """Run a short call as plain Python, until such calls add up to a good part of numba's start-up."""
        if is_compiler_loaded() or self._plain_seconds > _MOST_PLAIN_SECONDS:
            return self.run(function, *arguments)
        before = time.perf_counter()
        result = function(*arguments)
        self._plain_seconds += time.perf_counter() - before
        return result
