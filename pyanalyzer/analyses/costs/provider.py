"""Give the rules the arithmetic of each node. Every command imports this module, so it imports late."""

from __future__ import annotations

from functools import cached_property

from pyanalyzer.analyses.shapes import reads as shape_reads
from pyanalyzer.core.session import Computation, Session
from pyanalyzer.datalog.syntax import Rows


class ArithmeticProvider:
    """Gives `node_arithmetic`."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def rows(self, relation: str) -> Rows:
        """Return the rows of the relation that is declared with `provider=arithmetic`."""
        return self._counts

    @cached_property
    def _counts(self) -> Rows:
        from pyanalyzer.analyses.costs.arithmetic import arithmetic_by_node

        return list(arithmetic_by_node(self._session).items())


OPERATOR_TABLES = ("op_arithmetic", "op_elementwise", "op_view", "op_stores", "op_constant", "op_calls")
ARITHMETIC = Computation("arithmetic", (*OPERATOR_TABLES, *shape_reads.ALL), ArithmeticProvider)
