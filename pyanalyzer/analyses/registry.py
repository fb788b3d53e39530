"""The list of analyses. `analyze`, `batch`, `audit` and the report learn of an analysis only from here."""

from pyanalyzer.analyses.costs.entry import COSTS
from pyanalyzer.analyses.memory.entry import MEMORY
from pyanalyzer.analyses.patterns.entry import PATTERNS
from pyanalyzer.analyses.prune.entry import PRUNE
from pyanalyzer.analyses.shapes.entry import SHAPE_INFERENCE
from pyanalyzer.analyses.simplify.entry import SIMPLIFY
from pyanalyzer.core.analysis import AnalysisRegistry

ANALYSES = AnalysisRegistry(PRUNE, SIMPLIFY, SHAPE_INFERENCE, MEMORY, COSTS, PATTERNS)
COMPUTATIONS = ANALYSES.computations
