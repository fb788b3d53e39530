"""Send an engine only the facts near possible matches. Most of a model is far from any."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.semijoins import needed_facts
from pyanalyzer.datalog.stored_rows import Facts
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.engines.solver import Solver
from pyanalyzer.engines.worker import Meanwhile


def near_matches(reasoner: Reasoner) -> Reasoner:
    """Return a reasoner with the same answers, which is faster for rules that look at a few places."""
    return replace(reasoner, solver=_NeighbourhoodSolver(reasoner.solver.engine, reasoner.solver.limits))


class _NeighbourhoodSolver(Solver):
    """Cuts the facts down with semi-joins before each run."""

    def solve(
        self, program: Program, facts: Facts, outputs: Sequence[str], meanwhile: Meanwhile = None
    ) -> dict[str, Rows]:
        needed = needed_facts(program, facts, outputs)
        empty: dict[str, Rows] = {name: [] for name in outputs}
        return empty | super().solve(program, needed, needed.outputs, meanwhile)
