"""Give the rules the arithmetic of each node, the nesting of modules, and the memory plan.

Every command imports this module, so it imports the rest of the package late.
"""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise

from pyanalyzer.analyses.memory import reads as memory_reads
from pyanalyzer.analyses.shapes import reads as shape_reads
from pyanalyzer.core.provenance import enclosing_modules
from pyanalyzer.core.rulebook import providers_of
from pyanalyzer.core.session import Computation, Session
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError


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

        _refuse_cycle(self._session, ARITHMETIC)
        return list(arithmetic_by_node(self._session).items())


class ModuleProvider:
    """Gives `module_parent`."""

    def __init__(self, session: Session) -> None:
        self._model = session.model

    def rows(self, relation: str) -> Rows:
        """Return the rows of the relation that is declared with `provider=modules`."""
        innermost = {module for _, module in self._model.rows("node_module")}
        return sorted({pair for module in innermost for pair in pairwise(enclosing_modules(module))})


class PlanProvider:
    """Gives the relations of facts/plan.dl. It plans the model once, when the first of them is asked for."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def rows(self, relation: str) -> Rows:
        """Return the rows of a relation that is declared with `provider=planner`."""
        return self._tables.get(relation, ())

    @cached_property
    def _tables(self) -> dict[str, Rows]:
        from pyanalyzer.analyses.costs.plan_rows import plan_tables

        _refuse_cycle(self._session, PLANNER)
        return plan_tables(self._session)


def _refuse_cycle(session: Session, computation: Computation) -> None:
    """Refuse rules that make what a computation reads depend on what it gives."""
    providers = providers_of(session.model.operators)
    for name in sorted(reachable(session.reasoner.program.uses, computation.reads)):
        if providers.get(name) == computation.name:
            raise InputError(f"{name} cannot be worked out, since a rule that it rests on reads it")


OPERATOR_TABLES = ("op_arithmetic", "op_elementwise", "op_view", "op_stores", "op_constant", "op_calls")
ARITHMETIC = Computation("arithmetic", (*OPERATOR_TABLES, *shape_reads.ALL), ArithmeticProvider)
MODULES = Computation("modules", (), ModuleProvider)
# A fact folder can be planned again, and a search would make every export slow.
PLANNER = Computation(
    "planner", (*memory_reads.PLAN, *shape_reads.ALL), PlanProvider, is_exported=False, is_compared=False
)
