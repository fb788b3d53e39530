"""The verdict on a plan, which can draw itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pyanalyzer.analyses.memory.messages import Verdict
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.settings import Settings
from pyanalyzer.report.made_with import made_with
from pyanalyzer.report.page import Page, rendered
from pyanalyzer.util.messages import printable


@dataclass(frozen=True, kw_only=True)
class PlanVerdict(Verdict):
    """Whether a plan is safe, with what `report` needs to draw it."""

    title: str = field(repr=False)
    settings: Settings = field(repr=False, compare=False)
    capacity: int | None = field(repr=False)
    reasoner: Reasoner = field(repr=False, compare=False)
    protected: Sequence[Path] = field(repr=False)

    def report(self) -> Page:
        """Return a page with the map of the plan, and its clashes and faults marked."""
        from pyanalyzer.report.arena import map_of_check

        clashes = [
            [printable(clash["earlier"]), printable(clash["later"]), clash["start"], clash["end"]]
            for clash in self.details["clashes"]
        ]
        faults = [[printable(fault["tensor"]), fault["fault"]] for fault in self.details["faults"]]
        marks = {"clashes": clashes, "faults": faults}
        html = rendered(
            "check.html",
            title=self.title,
            made_with=made_with(self.settings),
            verdict=self,
            map=map_of_check(self.reasoner, self.capacity) | marks,
        )
        return Page(html, self.protected)
