"""What `analyze`, `batch` and the report know of a model's costs."""

from pyanalyzer.analyses.costs.provider import ARITHMETIC
from pyanalyzer.core.analysis import Analysis

COSTS = Analysis(name="costs", computations=[ARITHMETIC], size_inputs=["node_arithmetic"])
