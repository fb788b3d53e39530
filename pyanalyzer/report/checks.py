"""The verdict on a plan, which can draw itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pyanalyzer.analyses.memory.messages import Verdict
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.report.page import Page, rendered
from pyanalyzer.util.messages import printable


@dataclass(frozen=True, kw_only=True)
class PlanVerdict(Verdict):
    title: str = field(repr=False)
    reasoner: Reasoner = field(repr=False, compare=False)
    protected: Sequence[Path] = field(repr=False)

    def report(self) -> Page:
        """The map of the plan, with its clashes and faults marked."""
        from pyanalyzer.report.arena import map_of_check

        clashes, faults = self.details["clashes"], self.details["faults"]
        marks = {
            "clashes": [
                [printable(x["earlier"]), printable(x["later"]), x["start"], x["end"]] for x in clashes
            ],
            "faults": [[printable(each["tensor"]), each["fault"]] for each in faults],
        }
        html = rendered("check.html", title=self.title, verdict=self, map=map_of_check(self.reasoner) | marks)
        return Page(html, self.protected)
