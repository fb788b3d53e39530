"""The page of `fit --html`, which draws the live bytes before and after."""

from __future__ import annotations

from itertools import accumulate
from typing import NamedTuple

from pyanalyzer.analyses.memory.plan import MemoryPlan
from pyanalyzer.analyses.slicing.report import Fitting
from pyanalyzer.analyses.slicing.report_lines import summary_lines
from pyanalyzer.report.made_with import made_with
from pyanalyzer.report.page import rendered

_COLUMNS, _HEIGHT = 1000, 100


class Chart(NamedTuple):
    """The live bytes of one plan, as the corners of an SVG polygon."""

    name: str
    points: str
    peak: int
    steps: int


def fit_html(title: str, fitting: Fitting) -> str:
    """Render the page."""
    curves = {"Before": _live_bytes(fitting.before.plan), "After": _live_bytes(fitting.after.plan)}
    top = max(1, *(size for live in curves.values() for size in live))
    capacity_y = None
    if fitting.capacity is not None:
        room = fitting.capacity - fitting.after.lasting_bytes
        capacity_y = round(_HEIGHT * (1 - room / top), 2) if 0 <= room <= top else None
    return rendered(
        "fit.html",
        title=title,
        made_with=made_with(fitting.settings),
        fitting=fitting,
        lines=list(summary_lines(fitting)),
        charts=[Chart(name, _points(live, top), max(live), len(live)) for name, live in curves.items()],
        view_box=f"0 0 {_COLUMNS} {_HEIGHT}",
        capacity_y=capacity_y,
    )


def _live_bytes(plan: MemoryPlan) -> list[int]:
    changes = [0] * (max(len(plan.steps), 1) + 1)
    for buffer in plan.buffers:
        changes[buffer.lower] += buffer.bytes
        changes[buffer.upper] -= buffer.bytes
    return list(accumulate(changes))[:-1]


def _points(live: list[int], top: int) -> str:
    """Draw the steps as columns. Where several share a column, the highest counts, so no peak is lost."""
    columns = min(len(live), _COLUMNS)
    corners = [f"0,{_HEIGHT}"]
    for column in range(columns):
        highest = max(live[column * len(live) // columns : (column + 1) * len(live) // columns])
        y = _HEIGHT * (1 - highest / top)
        corners += [f"{edge * _COLUMNS / columns:.1f},{y:.2f}" for edge in (column, column + 1)]
    return " ".join([*corners, f"{_COLUMNS},{_HEIGHT}"])
