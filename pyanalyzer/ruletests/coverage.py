"""Find the rules that fire in a case."""

from __future__ import annotations

from typing import NamedTuple

from pyanalyzer.datalog.explain.questions import Extension
from pyanalyzer.datalog.syntax import Place, Rule
from pyanalyzer.engines.solver import Solver
from pyanalyzer.ruletests.cases import Case


class WrittenRule(NamedTuple):
    """Identifies a rule across the programs of different formats and profiles.

    The place is needed since rules compare equal by their content alone.
    """

    place: Place
    rule: Rule

    @classmethod
    def of(cls, rule: Rule) -> WrittenRule:
        """Pair a rule with its place."""
        return cls(rule.place, rule)


def fired_rules(case: Case, solver: Solver) -> set[WrittenRule]:
    """Return the rules whose bodies hold in a case, among those that its expected relations depend on."""
    extension = Extension()
    probes: dict[str, Rule] = {}
    for number, rule in enumerate(case.program.rules_for(case.expect)):
        if not rule.is_fact:
            # A probe is a relation with no columns, which holds if the rule's body does.
            probe = extension.record(f"#fired {number}", rule, [], rule.body)
            probes[probe.relation] = rule
    rows = extension.run(case.reasoner(solver).subject, list(probes))
    return {WrittenRule.of(rule) for name, rule in probes.items() if rows[name]}
