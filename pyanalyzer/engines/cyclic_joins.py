"""Split rules whose joins form a cycle, since clingo picks its own join order and may pick a costly one.

In `out(A) :- p(A, B), q(B, C), r(C, A).`, the atom `r` closes a cycle. What comes before it becomes a
relation, so that both of its variables are looked up at once:

    prefix(A, C) :- p(A, B), q(B, C).
    out(A)       :- prefix(A, C), r(C, A).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyanalyzer.datalog.join_order import needs, order_steps
from pyanalyzer.datalog.program_slice import Job
from pyanalyzer.datalog.strata import recursive_components
from pyanalyzer.datalog.syntax import Atom, Literal, Rule, Variable, is_computed, positive_atoms, variables
from pyanalyzer.engines.join_plans import unselective_variables


def split_cyclic_joins(job: Job) -> Job:
    """Split each rule that is not recursive before every join that closes a cycle."""
    components = recursive_components(job.rules)
    kinds = dict(job.kinds)
    rules = []
    for rule in job.rules:
        while rule.uses.isdisjoint(components[rule.head.relation]):
            prefix = _prefix_before_cycle(rule)
            if not prefix:
                break
            rest = [literal for literal in rule.body if not any(literal is each for each in prefix)]
            used_later = set(variables([rule.head, *rest]))
            names = [name for name in dict.fromkeys(variables(prefix)) if name in used_later]
            relation = f"{rule.head.relation}#prefix{len(kinds)}"
            head = Atom(relation, tuple(map(Variable, names)), place=rule.place)
            kinds[relation] = tuple(rule.kinds[name] for name in names)
            rules.append(replace(rule, head=head, body=tuple(prefix)))
            rule = replace(rule, body=(head, *rest))
        rules.append(rule)
    return replace(job, kinds=kinds, rules=rules)


def _prefix_before_cycle(rule: Rule) -> Sequence[Literal]:
    """Return the literals before the first atom whose bound variables no single earlier atom has."""
    if len(positive_atoms(rule.body)) < 3:
        return []
    uncomputed = [literal for literal in rule.body if not is_computed([literal])]
    order, _ = order_steps(uncomputed, unselective=unselective_variables(rule.kinds))
    earlier_atoms: list[frozenset[str]] = []
    for index, literal in enumerate(order):
        if isinstance(literal, Atom) and not literal.negated:
            keys = needs(literal).intersection(variables(order[:index]))
            if len(earlier_atoms) > 1 and not any(keys <= each for each in earlier_atoms):
                return order[:index]
            earlier_atoms.append(needs(literal))
    return []
