"""The entry point: how long to search, and what to tell the caller."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyanalyzer.errors import InputError
from pyanalyzer.packing.greedy import Greedy
from pyanalyzer.packing.incumbent import Incumbent
from pyanalyzer.packing.kernels import Runner, Steps
from pyanalyzer.packing.layout import checked, lay_out
from pyanalyzer.packing.neighbourhood_search import improve
from pyanalyzer.packing.problem import Buffers, Ints, Packing

DEFAULT_WORK = 1_000_000_000


def pack(
    buffers: Buffers,
    *,
    capacity: int | None = None,
    seconds: float | None = None,
    progress: Callable[[Packing], None] | None = None,
) -> Packing:
    """The smallest packing found. The search ends early once it is optimal or `capacity` is decided.

    By default the effort is a fixed amount of work, so the result depends on the input alone. `seconds`
    times the same sequence instead, and 0 leaves its greedy opening, which then ends within 1% of the bound.
    `progress` hears of each better arena or bound. Ctrl-C returns the best packing so far, and is raised only
    if there is none yet.
    """
    if seconds is not None and not seconds >= 0:
        raise InputError(f"the time to search must be 0 seconds or more, not {seconds}")
    buffers = checked(buffers)
    given = np.maximum(buffers.fixed, 0)
    least_arena = int((given + buffers.size).max(initial=0))
    if not buffers.size.any():
        return Packing(given, least_arena, least_arena)
    best = Incumbent(lay_out(buffers), least_arena, capacity)
    reported = (best.arena, best.bound)
    try:
        for _ in _steps(best, seconds, capacity is not None):
            if progress and best.has_packing and reported != (best.arena, best.bound):
                reported = (best.arena, best.bound)
                progress(_packing(best, buffers, given))
            if best.is_settled:
                break
    except KeyboardInterrupt:
        if not best.has_packing:
            raise
        return replace(_packing(best, buffers, given), interrupted=True)
    return _packing(best, buffers, given)


def _steps(best: Incumbent, seconds: float | None, has_capacity: bool) -> Steps:
    runner = Runner()
    greedy = Greedy(best, runner)
    for work in greedy.opening():
        yield work
        if seconds == 0 and not has_capacity and best.has_packing and best.arena <= best.bound * 1.01:
            return
    steps, spent = improve(best, greedy, runner), 0
    if seconds is not None:
        while runner.elapsed() < seconds:
            yield next(steps)
    else:
        while spent < DEFAULT_WORK:
            work = next(steps)
            spent += work
            yield work


def _packing(best: Incumbent, buffers: Buffers, given: Ints) -> Packing:
    offsets = given.copy()
    offsets[best.layout.rows] = best.offsets * best.layout.unit
    return Packing(offsets, int((offsets + buffers.size).max()), best.bound)
