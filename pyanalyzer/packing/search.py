"""Packs buffers whose lifetimes are intervals. It decides how long to search, and what to tell the caller."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyanalyzer.errors import InputError
from pyanalyzer.packing.greedy import GreedyPacker
from pyanalyzer.packing.incumbent import Incumbent
from pyanalyzer.packing.portfolio import improve
from pyanalyzer.packing.problem import FREE, Buffers, Ints, Packing
from pyanalyzer.packing.runner import KernelRunner
from pyanalyzer.packing.scaled import Rectangles, scale, validated
from pyanalyzer.packing.skyline import fill_valleys
from pyanalyzer.packing.work import Resumable, limit_work

DEFAULT_WORK = 1_000_000_000
_GOOD_ENOUGH = 1.01
"""With no time to search, the greedy opening stops at this multiple of the bound."""


def pack(
    buffers: Buffers,
    *,
    capacity: int | None = None,
    seconds: float | None = None,
    progress: Callable[[Packing], None] | None = None,
) -> Packing:
    """Return the smallest packing found. The search ends early once it is optimal or `capacity` is decided.

    By default the effort is a fixed amount of work, so the result depends on the input alone. `seconds`
    times the same sequence instead, and 0 leaves its greedy opening, which then ends within 1% of the bound.
    `progress` hears of each better arena or bound. Ctrl-C returns the best packing so far, and is raised only
    if there is none yet.
    """
    if seconds is not None and not seconds >= 0:
        raise InputError(f"the time to search must be 0 seconds or more, not {seconds}")
    buffers = validated(buffers)
    fixed_offsets = np.maximum(buffers.fixed, 0)
    least_arena = int((fixed_offsets + buffers.size).max(initial=0))
    if not buffers.size.any():
        return Packing(fixed_offsets, arena=least_arena, lower_bound=least_arena)
    best = Incumbent(scale(buffers), least_arena, capacity)
    reported = (best.arena, best.bound)
    try:
        for _ in _search(best, seconds, has_capacity=capacity is not None):
            if progress and best.has_packing and reported != (best.arena, best.bound):
                reported = (best.arena, best.bound)
                progress(_packing(best, buffers, fixed_offsets))
            if best.is_settled:
                break
    except KeyboardInterrupt:
        if not best.has_packing:
            raise
        return replace(_packing(best, buffers, fixed_offsets), interrupted=True)
    return _packing(best, buffers, fixed_offsets)


def load_compiled_code() -> None:
    """Load numba and a first kernel now, which takes some tenths of a second that a search would wait."""
    one = np.ones(1, np.int64)
    rectangle = Rectangles(first=one - 1, stop=one, size=one, alignment=one, fixed=one * FREE)
    list(fill_valleys(rectangle, one - 1, KernelRunner()))


def _search(best: Incumbent, seconds: float | None, has_capacity: bool) -> Resumable:
    """Run the greedy opening, and then the portfolio for as long as the effort lasts."""
    runner = KernelRunner()
    greedy = GreedyPacker(best, runner)
    for work in greedy.opening():
        yield work
        if seconds == 0 and not has_capacity and best.has_packing and best.arena <= best.bound * _GOOD_ENOUGH:
            return
    improvement = improve(best, greedy, runner)
    if seconds is None:
        yield from limit_work(improvement, DEFAULT_WORK)
    else:
        while runner.elapsed() < seconds:
            yield next(improvement)


def _packing(best: Incumbent, buffers: Buffers, fixed_offsets: Ints) -> Packing:
    """Restate the best packing in bytes, for the caller's buffers."""
    offsets = fixed_offsets.copy()
    offsets[best.scaled.rows] = best.offsets * best.scaled.unit
    return Packing(offsets, arena=int((offsets + buffers.size).max()), lower_bound=best.bound)
