"""What `analyze`, `batch` and the report know of a model's costs."""

from pathlib import Path

from pyanalyzer.analyses.costs.module_tree import page_variables
from pyanalyzer.analyses.costs.provider import ARITHMETIC, MODULES, PLANNER
from pyanalyzer.analyses.costs.summary import READS, cost_figures
from pyanalyzer.analyses.costs.summary_lines import cost_lines
from pyanalyzer.core.analysis import Analysis, PageSection, SummarySection

COSTS = Analysis(
    name="costs",
    computations=[ARITHMETIC, MODULES, PLANNER],
    summary=[SummarySection(key="costs", figures=cost_figures, lines=cost_lines, reads=READS)],
    page=[PageSection(Path(__file__).with_name("section.html"), page_variables)],
    size_inputs=[
        "node_arithmetic",
        "plan_arena",
        "plan_unknown",
        "plan_offset",
        "plan_space",
        "plan_lifetime",
        "plan_step",
        "plan_live_bytes",
        "plan_peak",
    ],
)
