"""The list of analyses."""

from pyanalyzer.analyses.memory.checker import GEOMETRY
from pyanalyzer.analyses.memory.schedule import ORDER
from pyanalyzer.analyses.patterns import reads as pattern_reads
from pyanalyzer.analyses.shapes.provider import SHAPES
from pyanalyzer.core.session import Computation

COMPUTATIONS = (SHAPES, ORDER, GEOMETRY, Computation("matcher", pattern_reads.CONSTANTS, None))
